"""From the operator graph to the primitive graph. Layers that repeat run their body only once."""

import itertools
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gluonic import _primitives as p
from gluonic._compiler.function import Result
from gluonic._compiler.graph import Graph
from gluonic._graph.nodes import Entry, Node
from gluonic._primitives import Value


class _Call(NamedTuple):
    node: Node
    label: str
    kind: int | None  # a number for the nodes that compute one function, or None if no other node does
    operands: list[int]  # places in the list of all values
    output_count: int


class _Body(NamedTuple):
    """What an operator made of inputs of certain types. The graph's last outputs are the `updated` inputs' contents."""

    graph: Graph
    updated: list[int]


class Expansion:
    """Runs the nodes' bodies in turn, on a value for each of `inputs`."""

    def __init__(self, inputs: Sequence[Entry], nodes: Sequence[Node], outputs: Sequence[Entry]) -> None:
        entries = itertools.chain(inputs, *(node.entries for node in nodes))
        places = {entry: place for place, entry in enumerate(entries)}
        counts = Counter(node.kind for node in nodes)
        kinds = {kind: number for number, (kind, count) in enumerate(counts.items()) if count > 1}
        self._calls = [
            _Call(node, node.label, kinds.get(node.kind), [places[x] for x in node.inputs], len(node.output_names))
            for node in nodes
        ]
        self._outputs = [places[entry] for entry in outputs]

    def __call__(self, inputs: Sequence[Value], words: p.Words, orders_sums: bool) -> Result:
        values = list(inputs)
        bodies: dict[Hashable, _Body] = {}
        for node, label, kind, places, count in self._calls:
            operands = [p.boundary(values[i]) for i in places] if orders_sums else [values[i] for i in places]
            if kind is None:
                outputs, updated = _apply(node, operands)
            else:
                key = kind, *[operand.type for operand in operands]
                if (body := bodies.get(key)) is None:
                    draws, body = words.draws, _body(node, operands)
                    if words.draws == draws:  # or else each node needs random numbers of its own
                        bodies[key] = body
                p.provenance.operator = label
                outputs, updated = body.graph.applied_to(operands), body.updated
            assert len(outputs) == count + len(updated), label
            values += outputs[:count]
            for position, new in zip(updated, outputs[count:], strict=True):  # later nodes see the new state
                values[places[position]] = p.stop_gradient(new)
        changed = {old: new for old, new in zip(inputs, values, strict=False) if new is not old}
        return Result([values[place] for place in self._outputs], changed)


def _apply(node: Node, operands: list[Value]) -> tuple[list[Value], list[int]]:
    """Return the outputs followed by the new states, and the positions of the operands that those replace."""
    outputs, updates = node.apply(operands)
    updated = [position for position, operand in enumerate(operands) if operand in updates] if updates else []
    return [*outputs, *[updates[operands[position]] for position in updated]], updated


def _body(node: Node, operands: list[Value]) -> _Body:
    stand_ins = [Value(operand.shape, operand.dtype) for operand in operands]
    outputs, updated = _apply(node, stand_ins)
    return _Body(Graph(stand_ins, outputs), updated)
