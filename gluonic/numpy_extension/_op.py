"""The operators of `npx`."""

from gluonic._operators.binding import NP as _NP

_NP.fill(globals(), "npx")
