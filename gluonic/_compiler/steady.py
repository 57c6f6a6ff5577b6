"""Work on inputs that seldom change, such as weights in inference, which is done once for each version of them."""

import weakref
from collections.abc import Callable, Collection, Sequence
from typing import Any

from gluonic import _primitives as p
from gluonic._backends.schedule import Schedule
from gluonic._compiler.graph import Graph, is_view
from gluonic._ext.array import Spec, spec_of
from gluonic._ext.executable import Derived, Executable
from gluonic._primitives import Value

_SLACK = 4096  # elements by which a kept array may exceed its sources


class Steady:
    """The positions of a function's steady inputs, and the arrays derived from them, which all its plans share."""

    def __init__(self, positions: Collection[int]) -> None:
        self.positions = positions
        self._derived: weakref.WeakValueDictionary[Any, Derived] = weakref.WeakValueDictionary()

    def values(self, graph: Graph) -> set[Value]:
        """Return the values that depend on nothing but steady inputs and constants."""
        return graph.determined_by([graph.inputs[position] for position in self.positions], p.scalar)

    def hoist(
        self, graph: Graph, specs: Sequence[Spec], target: type[Schedule], compile_: Callable[..., Executable]
    ) -> tuple[Graph, list[Spec], tuple[Derived, ...]]:
        """Make each result of steady work a further input. Return the graph, its inputs' specs, and their makers."""
        steady = self.values(graph)
        places = {value: position for position, value in enumerate(graph.inputs)}
        used = [value for node in graph.nodes if node.outputs[0] not in steady for value in node.inputs]
        needed = [_unviewed(value) for value in (*used, *graph.outputs) if value in steady]
        hoisted: dict[Value, Derived] = {}
        for value in dict.fromkeys(needed):
            if value.node is None or len(value.node.outputs) > 1:
                continue
            recipe, sources = Graph((), [value]).recipe()
            positions = tuple([places[source] for source in sources])
            source_specs = [specs[position] for position in positions]
            key = target, recipe, positions, *source_specs
            if (derived := self._derived.get(key)) is None and _is_worth_keeping(value, sources):
                derived = self._derived[key] = Derived(
                    compile_(Graph(sources, [value]), source_specs, target), positions
                )
            if derived is not None:
                hoisted[value] = derived
        if not hoisted:
            return graph, list(specs), ()
        more_specs = [spec_of(*value.type) for value in hoisted]
        return Graph([*graph.inputs, *hoisted], graph.outputs), [*specs, *more_specs], tuple(hoisted.values())


def _unviewed(value: Value) -> Value:
    while value.node is not None and is_view(value.node):
        value = value.node.inputs[0]
    return value


def _is_worth_keeping(value: Value, sources: Sequence[Value]) -> bool:
    is_small = value.size <= _SLACK + sum(source.size for source in sources)
    return bool(sources and (is_small or value.made_by(p.panels)))
