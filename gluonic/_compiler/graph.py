"""The primitive graph, and the one way to rewrite it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import cached_property
from operator import attrgetter

from gluonic._primitives import Node, Primitive, Value, provenance


class Graph:
    """The nodes that lead from `inputs` to `outputs`, in the order in which they were made."""

    def __init__(self, inputs: Sequence[Value], outputs: Sequence[Value]) -> None:
        self.inputs, self.outputs = inputs, outputs
        given = set(inputs)
        found: set[Node] = set()
        pending = list(outputs)
        while pending:
            value = pending.pop()
            if value.node is not None and value.node not in found and value not in given:
                found.add(value.node)
                pending += value.node.inputs
        self.nodes = sorted(found, key=attrgetter("serial"))

    @cached_property
    def users(self) -> dict[Value, list[Node | None]]:
        """The nodes that read each value, with None for each time that it is an output."""
        users: dict[Value, list[Node | None]] = defaultdict(list)
        for node in self.nodes:
            for value in node.inputs:
                users[value].append(node)
        for value in self.outputs:
            users[value].append(None)
        return users

    @cached_property
    def _primitives(self) -> set[Primitive]:
        return {node.primitive for node in self.nodes}

    def has(self, *primitives: Primitive) -> bool:
        return not self._primitives.isdisjoint(primitives)

    def sole_source(self, value: Value, primitive: Primitive, **attrs: object) -> Node | None:
        """Return the node that made a value, if it matches and the value has only one use."""
        node = value.made_by(primitive)
        if node is None or len(self.users[value]) != 1:
            return None
        return node if all(node.attrs.get(name) == wanted for name, wanted in attrs.items()) else None

    def sole_user(self, value: Value, primitive: Primitive, **attrs: object) -> Node | None:
        users = self.users[value]
        node = users[0] if len(users) == 1 else None
        if node is None or node.primitive is not primitive:
            return None
        return node if all(node.attrs.get(name) == wanted for name, wanted in attrs.items()) else None

    def rewritten(self, rule: Callable[[Node, dict[Value, Value]], bool]) -> Graph:
        """Return the graph with the rule applied to each node in turn, on inputs that nothing has made.

        `rule(node, new)` gets the map from old values to new ones. It returns True if it has seen to the node, or
        False to have it kept. A node whose first output is already in the map is skipped.
        """
        new = _Replacements({value: Value(*value.type) for value in self.inputs if value.node is not None})
        given, has_changed = set(new), bool(new)
        for node in self.nodes:
            provenance.operator = node.operator
            if (node.outputs[0] in new and node.outputs[0] not in given) or rule(node, new):
                has_changed = True
            elif has_changed:  # even if its inputs have not, so that the serials keep the order
                new.update(zip(node.outputs, node.with_inputs([new[value] for value in node.inputs]), strict=True))
        return Graph([new[x] for x in self.inputs], [new[x] for x in self.outputs]) if has_changed else self


class _Replacements(dict[Value, Value]):
    def __missing__(self, value: Value) -> Value:
        return value
