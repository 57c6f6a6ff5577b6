"""The samplers of `npx.random`, on symbols."""

from gluonic.symbol.symbol import NP_SYM as _NP_SYM

_NP_SYM.fill(globals(), "npx.random")
