"""Gluon: networks as Python classes, which `hybridize()` compiles."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic.gluon import block, data, loss, metric, nn, parameter, trainer, utils
from gluonic.gluon.block import Block, HybridBlock, SymbolBlock
from gluonic.gluon.parameter import Constant, DeferredInitializationError, Parameter, tensor_types
from gluonic.gluon.parameter_dict import ParameterDict
from gluonic.gluon.trainer import Trainer

__all__ = [
    "Block",
    "Constant",
    "DeferredInitializationError",
    "HybridBlock",
    "Parameter",
    "ParameterDict",
    "SymbolBlock",
    "Trainer",
    "block",
    "contrib",
    "data",
    "loss",
    "metric",
    "model_zoo",
    "nn",
    "parameter",
    "probability",
    "rnn",
    "tensor_types",
    "trainer",
    "utils",
]

__getattr__ = _lazy_attributes(__name__, {name: f"gluon.{name}" for name in __all__ if name not in globals()})
