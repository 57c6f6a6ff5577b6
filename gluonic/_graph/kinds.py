"""Kinds of operator nodes, and the primitives that each has been seen to make of operands of certain types.

Networks repeat their layers, a graph is inferred before it is compiled, and after a stride, inputs of different sizes
often meet in one. So most nodes need not run their operator's body.
"""

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, NamedTuple

from gluonic import _primitives as p
from gluonic._compiler.function import Result
from gluonic._compiler.graph import Graph
from gluonic._ext.modes import body_flags
from gluonic._operators.casting import Policy
from gluonic._operators.registry import Attributes, Operator
from gluonic._primitives import Value

_BODIES_KEPT = 128  # for each kind
_LITERAL_KEPT = 1024  # elements


class Body(NamedTuple):
    """The graph's outputs are the operator's, and then new contents for the inputs at the `updated` positions."""

    graph: Graph
    updated: list[int]


class Kind:
    """Shared by nodes that compute the same function of their inputs, as the steps of an unrolled cell do."""

    def __init__(self) -> None:
        self._bodies: dict[Hashable, Body] = {}

    def body(self, apply: Callable[[Sequence[Value]], Result], operands: Sequence[Value]) -> Body:
        """Return what `apply` makes of values like the operands, whose shapes must be known."""
        key = body_flags(), *[operand.type for operand in operands]
        return self._bodies.get(key) or self._run(apply, operands, key)

    def _run(self, apply: Callable[[Sequence[Value]], Result], operands: Sequence[Value], key: Hashable) -> Body:
        stand_ins = [Value(operand.shape, operand.dtype) for operand in operands]
        words = p.current_words.get() or p.Words()
        draws, token = words.draws, p.current_words.set(words)
        try:
            outputs, updates = apply(stand_ins)
        finally:
            p.current_words.reset(token)
        body = Body(Graph(stand_ins, [*outputs, *updates.values()]), [*map(stand_ins.index, updates)])
        is_large = any(node.outputs[0].size > _LITERAL_KEPT for node in body.graph.applying(p.literal))
        if words.draws == draws and not is_large:  # each node needs random numbers of its own
            if len(self._bodies) >= _BODIES_KEPT:
                self._bodies.clear()
            self._bodies[key] = body
        return body


def kind_of(operator: Operator | None, casting: Policy | None, parsed: Attributes) -> Kind:
    try:
        return _shared_kind(operator, casting, *map(_identity, parsed.values()))
    except TypeError:  # an attribute has no hash
        return Kind()


@functools.lru_cache(maxsize=512, typed=True)
def _shared_kind(*identity: Hashable) -> Kind:
    return Kind()


def _identity(attribute: Any) -> Hashable:
    if isinstance(attribute, Value):
        return Graph((), [attribute]).recipe()[0]
    return (attribute, repr(attribute)) if isinstance(attribute, float | tuple) else attribute  # -0.0 equals 0.0
