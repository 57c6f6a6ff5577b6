"""Linear algebra, with NumPy's interface and gradients."""

from gluonic._operators.binding import NP as _NP

_NP.fill(globals(), "np.linalg")
