"""The operators of `npx.image`, on symbols."""

from gluonic.symbol.symbol import NP_SYM as _NP_SYM

_NP_SYM.fill(globals(), "npx.image")
