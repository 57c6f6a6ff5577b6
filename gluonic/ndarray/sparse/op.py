"""The operators of `nd.sparse`."""

from gluonic._operators.binding import ND as _ND

_ND.fill(globals(), "nd.sparse")
