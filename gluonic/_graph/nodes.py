"""The operator graph. Nothing here recurses, so a graph may be of any depth."""

from __future__ import annotations

import itertools
from collections.abc import Container, Iterable, Mapping, Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from gluonic import name as naming
from gluonic._base.errors import MXNetError
from gluonic._base.once import cached_property
from gluonic._compiler.function import Result
from gluonic._ext.modes import casting_policy, current_watcher
from gluonic._graph.kinds import Kind, kind_of
from gluonic._operators.casting import Policy
from gluonic._operators.registry import Attributes, Operator, labelled
from gluonic._primitives import Value

_serials = itertools.count()


class Node:
    """An operator applied to entries, or without an operator, a variable. `notes` are the user's attributes."""

    origin: Any = None  # a watcher's note of where the node was made
    casting: Policy | None = None  # that of mixed precision, if it was on when the node was composed

    def __init__(
        self,
        name: str,
        operator: Operator | None = None,
        attrs: Attributes | None = None,
        inputs: Sequence[Entry] = (),
        notes: Mapping[str, str] | None = None,
    ) -> None:
        self.name, self.operator, self.attrs, self.inputs = name, operator, attrs or {}, inputs
        self.notes, self.serial = dict(notes or {}), next(_serials)

    def __reduce__(self) -> tuple[Any, ...]:
        arguments = self.name, self.operator, self.attrs, self.inputs, self.notes
        return _rebuilt, arguments, {"casting": self.casting}  # a copy takes a new serial

    def with_inputs(self, inputs: Sequence[Entry]) -> Node:
        twin = Node(self.name, self.operator, self.attrs, inputs, self.notes)
        twin.origin, twin.casting, twin.parsed = self.origin, self.casting, self.parsed
        return twin

    def rename(self, name: str) -> None:
        self.name = name
        vars(self).pop("output_names", None)

    @property
    def label(self) -> str:
        return f"{self.operator.name if self.operator else 'Variable'} {self.name!r}"

    @cached_property
    def parsed(self) -> Attributes:
        return self.operator.parse(self.attrs, self.label) if self.operator else {}

    @cached_property
    def kind(self) -> Kind:
        """An eager node shares none, since its body may run the user's code, and its attributes hold whole graphs."""
        return Kind() if self.is_eager else kind_of(self.operator, self.casting, self.parsed)

    @cached_property
    def output_names(self) -> list[str]:
        if self.operator is None:
            return [self.name]
        parsed = self.parsed
        with labelled(self.label):
            return [f"{self.name}_{kind}" for kind in self.operator.outputs(parsed)]

    @property
    def entries(self) -> list[Entry]:
        count = len(self.output_names)
        return [Entry(self, 0)] if count == 1 else [Entry(self, index) for index in range(count)]

    @cached_property
    def input_names(self) -> list[str]:
        """The names of the inputs that are present. Those of a variadic tail have none."""
        return self.operator.used_inputs(self.parsed) if self.operator else []

    @property
    def states(self) -> list[Entry]:
        if self.operator is None:
            return []
        named = [
            entry for name, entry in zip(self.input_names, self.inputs, strict=False) if name in self.operator.state
        ]
        return named + [self.inputs[position] for position in self.operator.state_positions(self.parsed)]

    @property
    def is_eager(self) -> bool:
        if self.operator is None:
            return False
        return bool(self.operator.eager or (self.operator.is_sparse and self.operator.is_sparse(self.parsed)))

    def in_positions(self, operands: Sequence[Any]) -> list[Any]:
        """Return the operator's arguments: the operands, with None for each absent input."""
        assert self.operator is not None
        named = dict(zip(self.input_names, operands, strict=False))
        return [*map(named.get, self.operator.input_names), *operands[len(self.input_names) :]]

    def apply(self, values: Sequence[Value]) -> Result:
        assert self.operator is not None
        return self.operator.apply(self.in_positions(values), self.attrs, self.label, self.parsed, self.casting)


class Entry(NamedTuple):
    """One output of a node."""

    node: Node
    output: int


def _rebuilt(name: str, operator: Operator | None, attrs: Attributes, *rest: Any) -> Node:
    return Node(name, operator and operator.specialized(attrs), attrs, *rest)


def compose(
    operator: Operator, inputs: Sequence[Entry | None], attrs: Attributes, name: str, notes: Mapping[str, str]
) -> Node:
    """Return a new node. Each input that it needs but was not given becomes a variable named after it."""
    attrs = {key: value for key, value in attrs.items() if key not in ("ctx", "device")}  # a graph runs anywhere
    if "num_args" in operator.attributes:
        attrs.setdefault("num_args", sum(entry is not None for entry in inputs))
    parsed = operator.parse(attrs, f"{operator.name} {name!r}")
    used = operator.used_inputs(parsed)
    present = []
    for input_name, entry in zip(operator.input_names, operator.placed(inputs, used), strict=False):
        if input_name in used:
            inherited = {**operator.input_attrs.get(input_name, {}), **notes}
            present.append(entry or Entry(Node(f"{name}_{input_name}", notes=inherited), 0))
        elif entry and input_name != "bias":
            raise MXNetError(f"{operator.name} {name!r}: {input_name} is given, but these attributes do not use it.")
    present += filter(None, inputs[len(operator.input_names) :])
    node = Node(name, operator, attrs, present, notes)
    node.casting, node.parsed = casting_policy(), parsed
    if watcher := current_watcher():
        node.origin = watcher.origin(operator.name)
    return node


def node_name(given: str | None, hint: str) -> str:
    return naming.current().get(given, hint.lower())


def depth_first(entries: Iterable[Entry], skip: Container[Node] = ()) -> list[Node]:
    """Return the nodes behind the entries, each after its inputs, in the order of MXNet's files and listings."""
    order: list[Node] = []
    seen: set[Node] = set()
    pending = [(entry.node, False) for entry in reversed(list(entries))]
    while pending:
        node, is_expanded = pending.pop()
        if is_expanded:
            order.append(node)
        elif node not in seen and node not in skip:
            seen.add(node)
            pending.append((node, True))
            pending += ((entry.node, False) for entry in reversed(node.inputs))
    return order


def as_made(entries: Iterable[Entry]) -> list[Node]:
    """Return the nodes in the order of the program that made them, which decides random draws and sums of gradients."""
    return sorted(depth_first(entries), key=attrgetter("serial"))


def variables(entries: Iterable[Entry]) -> list[Node]:
    return [node for node in depth_first(entries) if node.operator is None]


def auxiliary_states(entries: Iterable[Entry]) -> set[Node]:
    return {entry.node for node in depth_first(entries) for entry in node.states if entry.node.operator is None}


def copied(originals: Iterable[Node], outputs: Sequence[Entry], replacements: Mapping[Entry, Entry]) -> list[Entry]:
    """Copy operator nodes, in order, with some of the entries that they read replaced. Return the outputs' copies."""
    new = dict(replacements)
    for node in originals:
        twin = node.with_inputs([new.get(entry, entry) for entry in node.inputs])
        new.update(zip(node.entries, twin.entries, strict=True))
    return [new.get(entry, entry) for entry in outputs]


def substituted(entries: Sequence[Entry], replacements: Mapping[Node, Entry]) -> list[Entry]:
    """Return a copy of the graph, with entries in place of some of its variables."""
    operators = [node for node in as_made(entries) if node.operator]
    return copied(operators, entries, {Entry(variable, 0): entry for variable, entry in replacements.items()})
