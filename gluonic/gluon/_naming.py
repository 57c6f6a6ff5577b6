"""The generated prefixes of 1.9.1, such as `resnet0_stage1_conv2_`. Model files and libraries depend on them."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Mapping
from typing import TYPE_CHECKING

from gluonic.gluon.parameter import Parameter
from gluonic.gluon.parameter_dict import ParameterDict
from gluonic.name import NameManager, Prefix

if TYPE_CHECKING:
    from gluonic.gluon.base_block import Block


class _Scope(threading.local):
    block: Block | None = None  # whose `name_scope` this thread is in


_scope = _Scope()


class BlockScope(contextlib.ExitStack):
    """While it is entered, new blocks and symbols are named after the block."""

    def __init__(self, block: Block) -> None:
        super().__init__()
        self._block = block

    def __enter__(self) -> BlockScope:
        if not self._block._empty_prefix:  # else its children are numbered along with its siblings
            self.callback(setattr, _scope, "block", _scope.block)
            _scope.block = self._block
            self.enter_context(Prefix(self._block.prefix))
        return self

    @staticmethod
    def create(prefix: str | None, params: Mapping[str, Parameter] | None, hint: str) -> tuple[str, ParameterDict]:
        """Return a new block's whole prefix, and the dict in which it will make its parameters."""
        parent = _scope.block
        if parent is None:
            own = f"{NameManager.current.get(None, hint)}_" if prefix is None else prefix
            whole, made = own, ParameterDict(own)
        else:
            own = f"{hint}{_next_number(parent, hint)}_" if prefix is None else prefix
            # A parent that shares parameters names them after their first owner, and so must its children.
            whole, made = parent._prefix + own, ParameterDict(parent._params.prefix + own, parent._params._shared)
        return whole, made if params is None else ParameterDict(getattr(params, "prefix", ""), params)


def class_scope(block: object) -> Prefix:
    """Return 2.0's scope, in which symbols are named after the block's class."""
    return Prefix(f"{type(block).__name__.lower()}_")


def _next_number(parent: Block, hint: str) -> int:
    number = parent._child_counts.get(hint, 0)
    parent._child_counts[hint] = number + 1
    return number
