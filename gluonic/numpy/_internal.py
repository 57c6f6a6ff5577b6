"""The operators behind the functions of `np`, without their `_npi_` prefix."""

from gluonic._operators.binding import NP as _NP

_NP.fill(globals(), "np._internal")
