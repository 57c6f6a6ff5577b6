"""From the operator graph to the primitive graph. A body runs once for each kind of node and types of operands."""

import itertools
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from gluonic import _primitives as p
from gluonic._compiler.function import Result
from gluonic._compiler.graph import Graph
from gluonic._ext.modes import trace_flags
from gluonic._graph.nodes import Entry, Node
from gluonic._primitives import Value

_BODIES_KEPT = 2048  # for each graph


class _Call(NamedTuple):
    node: Node
    label: str
    kind: int  # equal for nodes that compute one function
    operands: list[int]  # places in the list of all values
    output_count: int


class _Body(NamedTuple):
    """What an operator makes of inputs of certain types. The graph's last outputs replace the `updated` inputs."""

    graph: Graph
    updated: list[int]


class Expansion:
    """Applies the nodes in turn, to a value for each of `inputs`.

    Networks repeat their layers, and after a stride, inputs of different sizes often meet in one. So most nodes copy
    the primitives that an earlier one made, in this call or another.
    """

    def __init__(self, inputs: Sequence[Entry], nodes: Sequence[Node], outputs: Sequence[Entry]) -> None:
        entries = itertools.chain(inputs, *(node.entries for node in nodes))
        places = {entry: place for place, entry in enumerate(entries)}
        kinds: dict[Hashable, int] = {}
        self._calls = []
        for node in nodes:
            kind, operands = kinds.setdefault(node.kind, len(kinds)), [places[entry] for entry in node.inputs]
            self._calls.append(_Call(node, node.label, kind, operands, len(node.output_names)))
        self._outputs = [places[entry] for entry in outputs]
        self._bodies: dict[Hashable, _Body] = {}

    def __call__(self, inputs: Sequence[Value], words: p.Words, orders_sums: bool) -> Result:
        values, flags = list(inputs), trace_flags()
        for node, label, kind, places, count in self._calls:
            operands = [p.boundary(values[i]) for i in places] if orders_sums else [values[i] for i in places]
            key = kind, flags, *[operand.type for operand in operands]
            graph, updated = self._bodies.get(key) or self._run(key, node, operands, words)
            p.provenance.operator = label
            outputs = graph.applied_to(operands)
            values += outputs[:count]
            for index, position in enumerate(updated, count):  # later nodes see the new state
                values[places[position]] = p.stop_gradient(outputs[index])
        changed = {old: new for old, new in zip(inputs, values, strict=False) if new is not old}
        return Result([values[place] for place in self._outputs], changed)

    def _run(self, key: Hashable, node: Node, operands: list[Value], words: p.Words) -> _Body:
        stand_ins, draws = [Value(operand.shape, operand.dtype) for operand in operands], words.draws
        outputs, updates = node.apply(stand_ins)
        assert len(outputs) == len(node.output_names), node.label
        body = _Body(Graph(stand_ins, [*outputs, *updates.values()]), [*map(stand_ins.index, updates)])
        if words.draws == draws:  # or else each node needs random numbers of its own
            if len(self._bodies) >= _BODIES_KEPT:
                self._bodies.clear()
            self._bodies[key] = body
        return body
