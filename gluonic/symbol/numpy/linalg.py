"""The functions of `np.linalg`, on symbols."""

from gluonic.symbol.symbol import NP_SYM as _NP_SYM

_NP_SYM.fill(globals(), "np.linalg")
