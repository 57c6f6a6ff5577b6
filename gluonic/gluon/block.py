"""The three kinds of block, under the path that MXNet gave them."""

from gluonic.gluon._naming import BlockScope as _BlockScope
from gluonic.gluon._naming import class_scope as _block_scope
from gluonic.gluon.base_block import Block, _flatten, _regroup
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.symbol_block import SymbolBlock

__all__ = ["Block", "HybridBlock", "SymbolBlock", "_BlockScope", "_block_scope", "_flatten", "_regroup"]
