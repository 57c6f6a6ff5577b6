"""The operators whose names start with an underscore, on symbols, and the base class of symbols."""

from gluonic._graph.tracing import Outputs
from gluonic.symbol.symbol import SYM as _SYM

SymbolBase = Outputs

_SYM.fill(globals(), "nd._internal")
