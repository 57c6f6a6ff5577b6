"""The operators behind the functions of `np`, without their `_npi_` prefix."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic._operators.binding import NP as _NP

_NP.fill(globals(), "np._internal")

_ON_HOST = ("imdecode", "imread", "imresize")
__getattr__ = _lazy_attributes(__name__, {f"cv{name}": f"ndarray._pictures:{name}" for name in _ON_HOST})
