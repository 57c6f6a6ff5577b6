"""Work on inputs that seldom change, such as weights in inference, which is done once for each version of them."""

import itertools
import weakref
from collections.abc import Callable, Collection, Hashable, Sequence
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
        self._latest: tuple[Hashable, list[Derived | None]] = None, []

    def values(self, graph: Graph) -> set[Value]:
        """Return the values that depend on nothing but steady inputs and constants."""
        return graph.determined_by([graph.inputs[position] for position in self.positions], p.scalar)

    def hoist(
        self, graph: Graph, specs: Sequence[Spec], target: type[Schedule], compile_: Callable[..., Executable]
    ) -> tuple[Graph, list[Spec], tuple[Derived, ...]]:
        """Make each result of steady work a further input. Return the graph, its inputs' specs, and their makers."""
        needed = dict.fromkeys(map(_unviewed, graph.leaving(self.values(graph))))
        made = [value for value in needed if value.node is not None and len(value.node.outputs) == 1]
        places = dict(zip(graph.inputs, itertools.count()))

        def identified(values: Sequence[Value]) -> tuple[Hashable, list[Value], tuple[int, ...]]:
            """Return what identifies some values from one graph to the next, their sources, and the places of those."""
            recipe, sources = Graph((), values).recipe()
            positions = tuple(map(places.__getitem__, sources))
            return (target, recipe, positions, *map(specs.__getitem__, positions)), sources, positions

        def derive(value: Value) -> Derived | None:
            key, sources, positions = identified([value])
            if (derived := self._derived.get(key)) is None and _is_worth_keeping(value, sources):
                executable = compile_(Graph(sources, [value]), [specs[position] for position in positions], target)
                derived = self._derived[key] = Derived(executable, positions)
            return derived

        work, (latest_work, makers) = identified(made)[0], self._latest
        if work != latest_work:  # a new size of input seldom changes it
            makers = [*map(derive, made)]
            self._latest = work, makers
        hoisted = {value: derived for value, derived in zip(made, makers, strict=True) if derived is not None}
        if not hoisted:
            return graph, list(specs), ()
        more_specs = [spec_of(value.shape, value.dtype) for value in hoisted]
        return Graph([*graph.inputs, *hoisted], graph.outputs), [*specs, *more_specs], tuple(hoisted.values())


def _unviewed(value: Value) -> Value:
    while value.node is not None and is_view(value.node):
        value = value.node.inputs[0]
    return value


def _is_worth_keeping(value: Value, sources: Sequence[Value]) -> bool:
    is_small = value.size <= _SLACK + sum(source.size for source in sources)
    return bool(sources and (is_small or value.made_by(p.panels)))
