"""The operators of `sparse`, on symbols."""

from gluonic.symbol.symbol import SYM as _SYM

_SYM.fill(globals(), "nd.sparse")
