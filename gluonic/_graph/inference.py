"""Shapes and dtypes of a graph, found by running the operators' bodies. They deduce their parameters' shapes too."""

import ast
from collections.abc import Hashable, Sequence

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError, MXNetShapeError
from gluonic._graph.nodes import Entry, Node, depth_first
from gluonic._operators.registry import Undecided
from gluonic._primitives import Shape, Value

UNKNOWN = -1  # a size in a partial shape


class OpenValue(Value):
    """A value whose shape is unknown, or has unknown sizes, until `expect_shape` settles it."""

    __slots__ = ("partial", "source")

    def __init__(self, partial: Shape | None, dtype: DType, source: Value | None = None) -> None:
        super().__init__(None, dtype)  # asking for the shape raises Undecided
        self.partial, self.source = partial, source

    def expect_shape(self, shape: Shape, name: str, reason: str) -> Value:
        self.shape = self.partial = merged(self.partial, shape, name, reason)
        if self.source is not None:
            self.source.expect_shape(shape, name, reason)
        return self

    def settle_axis(self, axis: int, other: Value, other_axis: int) -> None:
        axis = max(len(self.partial or ()) + axis, 0) if axis < 0 else axis
        if self.partial and self.partial[axis] == UNKNOWN and self.partial.count(UNKNOWN) == 1 and other.ndim:
            shape = (*self.partial[:axis], other.shape[max(other_axis, -other.ndim)], *self.partial[axis + 1 :])
            self.expect_shape(shape, "an operand", "its axis is contracted with the other's.")

    def astype(self, dtype: DType) -> Value:
        """What is deduced of the result holds for this value too."""
        if dtype == self.dtype or _is_complete(self):
            return super().astype(dtype)
        return OpenValue(self.partial, dtype, self)


def merged(known: Shape | None, shape: Shape, name: str, reason: str) -> Shape:
    """Return what two partial shapes say together."""
    if known is None:
        return shape
    if len(known) != len(shape) or any(UNKNOWN != a != b != UNKNOWN for a, b in zip(known, shape, strict=True)):
        raise MXNetShapeError(f"{name} has shape {known}, expected {shape}: {reason}")
    return tuple(map(max, known, shape))


EMPTY_NOTE = "__is_empty__"  # marks a declared size of 0 as real, where 1.x means an unknown one


def as_partial(shape: Sequence[int] | None, zero_is_unknown: bool = True) -> Shape | None:
    if shape is None or (zero_is_unknown and not shape):
        return None
    return tuple(UNKNOWN if size < zero_is_unknown else int(size) for size in shape)


def declared_type(variable: Node) -> tuple[Shape | None, DType | None]:
    """Return what a variable's attributes say of its shape and dtype."""
    try:
        shape = ast.literal_eval(variable.notes.get("__shape__", "None").replace("L", ""))
        code = int(variable.notes.get("__dtype__", -1))
        partial = as_partial((shape,) if isinstance(shape, int) else shape, EMPTY_NOTE not in variable.notes)
        return partial, dtypes.from_code(code) if code >= 0 else None
    except (ValueError, SyntaxError, TypeError, IndexError):
        raise MXNetError(f"{variable.label} has an invalid __shape__ or __dtype__: {variable.notes}.") from None


class Inference:
    """What is known of each entry so far. More may be declared, and more entries asked for, at any time."""

    def __init__(self) -> None:
        self.shapes: dict[Entry, Shape] = {}  # partial ones
        self.dtypes: dict[Entry, DType] = {}
        self._settled: set[Node] = set()
        # Trying every unsettled node at each `solve` would make tracing quadratic, so they rest until there is news.
        self._resting: set[Node] = set()
        self._awaited: set[Entry] = set()  # their inputs and outputs
        self._passed_over: set[Node] = set()  # the settled and the resting
        self._declared: set[Node] = set()
        self._runs: dict[Hashable, tuple[list[Value], Sequence[Value]]] = {}  # operands and results

    def declare(self, variable: Node, shape: Shape | None, dtype: DType | None) -> None:
        """Give the partial shape and the dtype of a variable, or of a constant, in place of its attributes."""
        self._declared.add(variable)
        if dtype is not None:
            self.dtypes[Entry(variable, 0)] = dtype
        if shape is not None:
            self.learn(Entry(variable, 0), shape)

    def learn(self, entry: Entry, shape: Shape) -> bool:
        """Merge in a partial shape, and return whether it was news."""
        before = self.shapes.get(entry)
        if before == shape:
            return False
        name = entry.node.output_names[entry.output]
        self.shapes[entry] = merged(before, shape, name, "its operator and its users disagree.")
        if (is_news := self.shapes[entry] != before) and entry in self._awaited:
            self._passed_over -= self._resting - self._settled
            self._resting, self._awaited = set(), set()
        return is_news

    def known(self, entry: Entry) -> Value | None:
        shape = self.shapes.get(entry)
        return None if shape is None or UNKNOWN in shape else Value(shape, self.dtypes.get(entry, dtypes.float32))

    def operand(self, entry: Entry) -> Value:
        return self.known(entry) or OpenValue(self.shapes.get(entry), self.dtypes.get(entry, dtypes.float32))

    def unsettled(self, entries: Sequence[Entry]) -> list[Node]:
        return depth_first(entries, skip=self._settled)

    def solve(self, entries: Sequence[Entry]) -> list[Value | None]:
        """Return each entry's type, or None where running the bodies does not decide it."""
        self._runs.clear()  # the modes, which bodies read, may have changed since the last call
        while pending := depth_first(entries, skip=self._passed_over):
            resting = self._resting
            pending = self._left_unsettled(pending)
            if resting is self._resting:  # or else others were woken, and may now help these
                self._resting.update(pending)
                self._passed_over.update(pending)
                self._awaited.update(entry for node in pending for entry in (*node.inputs, *node.entries))
                break
        return [self.known(entry) for entry in entries]

    def _left_unsettled(self, pending: list[Node]) -> list[Node]:
        while pending:
            news = len(self.shapes), len(pending)
            pending = [node for node in pending if not self._settle(node)]
            if news == (len(self.shapes), len(pending)) and not any(map(self._is_known_variable, pending)):
                break
        return pending

    def _is_known_variable(self, node: Node) -> bool:
        return node in self._declared and self.known(Entry(node, 0)) is not None

    def _settle(self, node: Node) -> bool:
        if node.operator is None and node not in self._declared:
            self.declare(node, *declared_type(node))
        is_settled = self._is_known_variable(node) if node in self._declared else self._run(node)
        if is_settled:
            self._settled.add(node)
            self._passed_over.add(node)
        return is_settled

    def _run(self, node: Node) -> bool:
        key = node.kind, *((self.shapes.get(entry), self.dtypes.get(entry)) for entry in node.inputs)
        if key not in self._runs:
            values = [self.operand(entry) for entry in node.inputs]
            try:
                self._runs[key] = values, _outputs(node, values)
            except Undecided:
                self._runs[key] = values, ()
        values, outputs = self._runs[key]
        for entry, value in zip(node.inputs, values, strict=True):
            if isinstance(value, OpenValue) and value.partial is not None:
                self.learn(entry, value.partial)
        if not outputs or any(isinstance(output, OpenValue) and not _is_complete(output) for output in outputs):
            return False
        for entry, output in zip(node.entries, outputs, strict=True):
            self.learn(entry, output.shape)
            self.dtypes[entry] = output.dtype
        return all(entry.node in self._settled or self._settle_input(entry) for entry in node.inputs)

    def _settle_input(self, entry: Entry) -> bool:
        return not entry.node.inputs and self._settle(entry.node)


def _outputs(node: Node, operands: Sequence[Value]) -> Sequence[Value]:
    if node.is_eager or any(isinstance(operand, OpenValue) for operand in operands):
        return node.apply(operands).outputs
    graph, updated = node.kind.body(node.apply, operands)
    return graph.outputs[: len(graph.outputs) - len(updated)]


def _is_complete(value: OpenValue) -> bool:
    return value.partial is not None and UNKNOWN not in value.partial
