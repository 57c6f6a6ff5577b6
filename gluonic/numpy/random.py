"""Random arrays, with NumPy's interface."""

from gluonic._operators.binding import NP as _NP

_NP.fill(globals(), "np.random")
