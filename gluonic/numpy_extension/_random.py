"""The samplers of `npx.random`."""

from gluonic._operators.binding import NP as _NP

_NP.fill(globals(), "npx.random")
