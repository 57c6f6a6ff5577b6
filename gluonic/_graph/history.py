"""The graph of what the tape has recorded."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._ext import tape
from gluonic._ext.array import Array, Spec, Tracked
from gluonic._ext.dispatch import ScalarSlot
from gluonic._graph import nodes
from gluonic._graph.cached import Outline
from gluonic._graph.nodes import Entry, Node
from gluonic._operators.registry import Operator


def recorded_graph(array: Array) -> Entry:
    """Marked arrays, and arrays that were not recorded, become variables."""
    head, output = tape.place_of(array)
    made: dict[Any, list[Entry]] = {}
    pending = [head]
    while pending:
        step = pending[-1]
        gradient, words, parents = tape.contents(step)
        if waiting := [parent for parent, _ in parents if parent is not None and parent not in made]:
            pending += reversed(waiting)
        elif pending.pop() not in made:
            inputs = [_variable() if parent is None else made[parent][index] for parent, index in parents]
            made[step] = _entries(gradient, words, inputs)
    return made[head][output]


def recorded_operators(arrays: Iterable[Array]) -> set[Operator]:
    """Return the operators that `backward` would pass on its way from these arrays."""
    pending = [tape.place_of(array)[0] for array in arrays if array._is_tracked]
    seen, found = set(pending), set()
    while pending:
        gradient, _, parents = tape.contents(pending.pop())
        function = (getattr(gradient, "call", None) or (None,))[0]
        for user in function.nodes if isinstance(function, Outline) else [function]:
            found.add(getattr(user, "operator", None))
        unseen = {parent for parent, _ in parents if parent is not None} - seen
        seen |= unseen
        pending += unseen
    return set(filter(None, found))


def _variable() -> Entry:
    return Entry(Node(nodes.node_name(None, "var")), 0)


def _entries(gradient: Any, words: bytes, inputs: list[Entry]) -> list[Entry]:
    if isinstance(gradient, tape.Variable):
        return inputs or [_variable()]
    function, args, kwargs = getattr(gradient, "call", None) or (None, (), {})
    if isinstance(function, Outline):
        return nodes.copied(function.nodes, function.outputs, dict(zip(function.inputs, inputs, strict=True)))
    if function is None or not function.operator.is_registered:
        raise MXNetError("get_symbol: the recording holds a step that is no operator, or backward has freed it.")
    unused, offset = iter(inputs), 0

    def restored(argument: Any) -> Any:
        nonlocal offset
        if not isinstance(argument, ScalarSlot):
            return next(unused) if isinstance(argument, Spec | Tracked) else argument
        numbers = np.frombuffer(words, argument.dtype, argument.shape[0] if argument.shape else 1, offset)
        offset += 8 * numbers.size
        return numbers.reshape(argument.shape).tolist()

    operands, attrs = function.operator.bind([*map(restored, args)], {k: restored(v) for k, v in kwargs.items()})
    attrs = function.operator.implied_by(operands, attrs)
    return nodes.compose(function.operator, operands, attrs, nodes.node_name(None, function.__name__), {}).entries
