"""Work on inputs that seldom change, such as weights in inference, which is done once for each version of them."""

import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

from gluonic import _primitives as p
from gluonic._compiler.graph import Graph, is_view
from gluonic._ext.array import Spec, spec_of
from gluonic._ext.executable import Derived, Executable
from gluonic._primitives import Node, Value

_SLACK = 4096  # elements by which a kept array may exceed its sources


class Steady:
    """The positions of a function's steady inputs, and the arrays derived from them, which all its plans share."""

    def __init__(self, positions: Collection[int]) -> None:
        self.positions = positions
        self._derived: weakref.WeakValueDictionary[Any, Derived] = weakref.WeakValueDictionary()

    def values(self, graph: Graph) -> set[Value]:
        """Return the values that depend on nothing but steady inputs and constants."""
        steady = {graph.inputs[position] for position in self.positions}
        for node in graph.nodes:
            if steady.issuperset(node.inputs) and node.primitive is not p.scalar:
                steady.update(node.outputs)
        return steady

    def hoist(
        self, graph: Graph, specs: Sequence[Spec], compile_: Callable[[Graph, Sequence[Spec]], Executable]
    ) -> tuple[Graph, list[Spec], tuple[Derived, ...]]:
        """Make each result of steady work a further input. Return the graph, its inputs' specs, and their makers."""
        steady = self.values(graph)
        places = {value: position for position, value in enumerate(graph.inputs)}
        users = [node.inputs for node in graph.nodes if node.outputs[0] not in steady]
        needed = (_unviewed(value) for values in (*users, graph.outputs) for value in values if value in steady)
        hoisted: dict[Value, Derived] = {}
        for value in dict.fromkeys(needed):
            if value.node is None:
                continue
            sources: dict[Value, None] = {}
            key = _recipe(value, places, specs, sources, {})
            is_small = value.size <= _SLACK + sum(source.size for source in sources) or value.made_by(p.panels)
            if sources and len(value.node.outputs) == 1 and is_small:
                if (derived := self._derived.get(key)) is None:
                    positions = tuple(places[source] for source in sources)
                    executable = compile_(Graph(list(sources), [value]), [specs[place] for place in positions])
                    derived = self._derived[key] = Derived(executable, positions)
                hoisted[value] = derived
        if not hoisted:
            return graph, list(specs), ()
        more_specs = [spec_of(*value.type) for value in hoisted]
        return Graph([*graph.inputs, *hoisted], graph.outputs), [*specs, *more_specs], tuple(hoisted.values())


def _unviewed(value: Value) -> Value:
    while value.node is not None and is_view(value.node):
        value = value.node.inputs[0]
    return value


def _recipe(
    value: Value, places: dict[Value, int], specs: Sequence[Spec], sources: dict[Value, None], steps: dict[Node, int]
) -> tuple[Any, ...]:
    """Return what identifies a value from one graph to the next, and add the inputs that it stems from to `sources`."""
    recipe: list[Any] = []
    for node in Graph([], [value]).nodes:
        operands: list[Any] = []
        for operand in node.inputs:
            if operand.node is None:
                sources[operand] = None
                operands.append((places[operand], specs[places[operand]]))
            else:
                operands.append((steps[operand.node], operand.node.outputs.index(operand)))
        steps[node] = len(steps)
        recipe.append((node.primitive, *operands, *node.attrs.items()))
    return tuple(recipe)
