"""From the operator graph to the primitive graph."""

import itertools
from collections.abc import Sequence

from gluonic import _primitives as p
from gluonic._compiler.function import Result
from gluonic._graph.nodes import Entry, Node
from gluonic._primitives import Value


class Expansion:
    """Applies the nodes in turn, to a value for each of `inputs`. Each entry has a place in one list of values."""

    def __init__(self, inputs: Sequence[Entry], nodes: Sequence[Node], outputs: Sequence[Entry]) -> None:
        entries = itertools.chain(inputs, *(node.entries for node in nodes))
        places = {entry: place for place, entry in enumerate(entries)}
        self._calls = [(node, node.label, [places[entry] for entry in node.inputs]) for node in nodes]
        self._outputs = [places[entry] for entry in outputs]

    def __call__(self, inputs: Sequence[Value], wants_gradients: bool) -> Result:
        values = list(inputs)
        idle = None if wants_gradients else p.stop_gradient
        for node, label, places in self._calls:
            operands = [p.boundary(values[i]) for i in places] if wants_gradients else [values[i] for i in places]
            graph, updated = node.kind.body(node.apply, operands)
            p.provenance.operator = label
            outputs = graph.applied_to(operands, idle)
            for position in reversed(updated):  # later nodes see the new state
                values[places[position]] = p.stop_gradient(outputs.pop())
            assert len(outputs) == len(node.output_names), label
            values += outputs
        changed = {old: new for old, new in zip(inputs, values, strict=False) if new is not old}
        return Result([values[place] for place in self._outputs], changed)
