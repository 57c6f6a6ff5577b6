"""The three kinds of block, under the path that MXNet gave them."""

from gluonic.gluon.base_block import Block, _flatten, _regroup
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.symbol_block import SymbolBlock

__all__ = ["Block", "HybridBlock", "SymbolBlock", "_flatten", "_regroup"]
