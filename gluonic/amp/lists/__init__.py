"""The operators of each precision class. An edit counts from the next `init`, `autocast` or conversion."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes

_MODULES = {"symbol_fp16": "symbol_fp16", "symbol_bf16": "symbol_bf16", "symbol": "symbol_fp16"}

__getattr__ = _lazy_attributes(__name__, {name: f"amp.lists.{module}" for name, module in _MODULES.items()})
