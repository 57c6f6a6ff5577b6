"""The functions of `np` that are operators, or pick among them."""

from gluonic._operators.binding import NP as _NP

_NP.fill(globals(), "np")
