"""The operators whose names start with an underscore, and the base class of arrays."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic._ext.array import Array
from gluonic._operators.binding import ND as _ND

NDArrayBase = Array

_ND.fill(globals(), "nd._internal")

_ON_HOST = ("copyMakeBorder", "imdecode", "imread", "imresize")
__getattr__ = _lazy_attributes(__name__, {f"_cv{name}": f"ndarray._pictures:{name}" for name in _ON_HOST})
