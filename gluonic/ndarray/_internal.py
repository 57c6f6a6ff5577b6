"""The operators whose names start with an underscore."""

from gluonic._operators.binding import ND as _ND

_ND.fill(globals(), "nd._internal")
