"""The operators behind the functions of `np`, on symbols."""

from gluonic.symbol.symbol import NP_SYM as _NP_SYM

_NP_SYM.fill(globals(), "np._internal")
