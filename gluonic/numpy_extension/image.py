"""Operators on images."""

from gluonic._operators.binding import NP as _NP

_NP.fill(globals(), "npx.image")
