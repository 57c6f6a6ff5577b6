"""Experimental interfaces."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes

_MODULES = {"autograd": "autograd", "ndarray": "ndarray", "nd": "ndarray", "symbol": "symbol", "sym": "symbol"}
_MODULES |= {"quant": "quantization"}
_MODULES |= {name: name for name in ("amp", "io", "quantization", "onnx", "svrg_optimization", "tensorboard", "text")}

__getattr__ = _lazy_attributes(__name__, {name: f"contrib.{module}" for name, module in _MODULES.items()})
