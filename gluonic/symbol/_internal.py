"""The operators whose names start with an underscore, on symbols."""

from gluonic.symbol.symbol import SYM as _SYM

_SYM.fill(globals(), "nd._internal")
