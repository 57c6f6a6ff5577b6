"""The operators of `contrib`."""

from gluonic._operators.binding import ND as _ND

_ND.fill(globals(), "nd.contrib")
