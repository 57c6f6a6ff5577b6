"""The operators of `nd`, and the functions that pick among them."""

from gluonic._operators.binding import ND as _ND

_ND.fill(globals(), "nd")
