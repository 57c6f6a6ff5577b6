"""The generated prefixes of 1.9.1, such as `resnet0_stage1_conv2_`. Model files and libraries depend on them."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING

from gluonic.gluon.parameter import Parameter
from gluonic.gluon.parameter_dict import ParameterDict
from gluonic.name import NameManager, Prefix

if TYPE_CHECKING:
    from gluonic.gluon.base_block import Block


class _Scope(threading.local):
    block: Block | None = None  # whose `name_scope` this thread is in


_scope = _Scope()


@contextlib.contextmanager
def name_scope(block: Block) -> Iterator[None]:
    if block._empty_prefix:  # its children are numbered along with its siblings
        yield
        return
    outer, _scope.block = _scope.block, block
    try:
        with Prefix(block._prefix):
            yield
    finally:
        _scope.block = outer


def name_new_block(hint: str, prefix: str | None, shared: Mapping[str, Parameter] | None) -> tuple[str, ParameterDict]:
    """Return a new block's whole prefix, and the dict in which it will make its parameters."""
    parent = _scope.block
    if parent is None:
        own = f"{NameManager.current.get(None, hint)}_" if prefix is None else prefix
        whole, params = own, ParameterDict(own)
    else:
        own = f"{hint}{_next_number(parent, hint)}_" if prefix is None else prefix
        # A parent that shares parameters names them after their first owner, and so must its children.
        whole, params = parent._prefix + own, ParameterDict(parent._params.prefix + own, parent._params._shared)
    return whole, params if shared is None else ParameterDict(getattr(shared, "prefix", ""), shared)


def _next_number(parent: Block, hint: str) -> int:
    number = parent._child_counts.get(hint, 0)
    parent._child_counts[hint] = number + 1
    return number
