"""`sym`: operator graphs, built by the same operators as `nd` has."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic.symbol import _internal, contrib, image, linalg, op, random, sparse, symbol
from gluonic.symbol.op import *  # noqa: F403
from gluonic.symbol.symbol import Group, Symbol, load, load_json, var

Variable = var
fromjson = load_json

__getattr__ = _lazy_attributes(__name__, {"np": "symbol.numpy", "npx": "symbol.numpy_extension"})
