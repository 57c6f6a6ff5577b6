"""Shapes and dtypes of a graph, found by running the operators' bodies. They deduce their parameters' shapes too."""

import ast
from collections.abc import Sequence
from typing import Any

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError
from gluonic._graph.nodes import Entry, Node, depth_first
from gluonic._operators.registry import Undecided
from gluonic._primitives import Shape, Value


class OpenValue(Value):
    """A variable whose shape is unknown, or has unknown sizes (below 1), until `expect_shape` settles it."""

    __slots__ = ("is_settled", "partial")

    def __init__(self, partial: Shape | None, dtype: DType) -> None:
        self.partial, self.dtype, self.node, self.is_settled = partial, dtype, None, False

    def __getattr__(self, name: str) -> Any:  # reached only while the `shape` slot is empty
        raise Undecided if name == "shape" else AttributeError(name)

    def expect_shape(self, shape: Shape, name: str, reason: str) -> Value:
        known = self.partial
        if known is not None and (
            len(known) != len(shape) or any(old > 0 and old != new for old, new in zip(known, shape, strict=True))
        ):
            raise MXNetError(f"{name} has shape {known}, expected {shape}: {reason}")
        self.shape, self.partial, self.is_settled = shape, shape, True
        return self


def declared_type(variable: Node) -> tuple[Shape | None, DType | None]:
    """Return what a variable's attributes say of its shape and dtype."""
    try:
        shape = ast.literal_eval(variable.notes.get("__shape__", "None").replace("L", ""))
        code = int(variable.notes.get("__dtype__", -1))
        return tuple(map(int, shape)) if shape else None, dtypes.from_code(code) if code >= 0 else None
    except (ValueError, SyntaxError, TypeError, IndexError):
        raise MXNetError(
            f"{variable.label} has a __shape__ or __dtype__ that is not valid: {variable.notes}."
        ) from None


class Inference:
    """The types found so far. More variables may be declared, and more entries asked for, at any time."""

    def __init__(self) -> None:
        self._types: dict[Node, list[Value]] = {}
        self._open: dict[Node, OpenValue] = {}

    def declare(self, variable: Node, shape: Shape | None, dtype: DType | None, is_complete: bool = False) -> None:
        """Unless the shape `is_complete`, sizes below 1 are unknown."""
        if shape is not None and (is_complete or min(shape, default=1) > 0):
            self._types[variable] = [Value(shape, dtype or dtypes.float32)]
        elif variable not in self._types:
            self._open[variable] = OpenValue(shape, dtype or dtypes.float32)

    def known(self, entry: Entry) -> Value | None:
        return self._types[entry.node][entry.output] if entry.node in self._types else None

    def solve(self, entries: Sequence[Entry]) -> list[Value | None]:
        """Return each entry's type, or None where the declarations do not decide it."""
        pending = depth_first(entries, skip=self._types)
        while pending:
            remaining = [node for node in pending if not self._settle(node)]
            if len(remaining) == len(pending):
                break
            pending = remaining
        return [self.known(entry) for entry in entries]

    def _settle(self, node: Node) -> bool:
        if node.operator is None:
            if node not in self._types and node not in self._open:
                self.declare(node, *declared_type(node))
            return node in self._types
        values = [self.known(entry) or self._open.get(entry.node) for entry in node.inputs]
        if not all(values):
            return False
        try:
            outputs = node.apply(values).outputs  # type: ignore[arg-type]
            self._types[node] = [Value(*output.type) for output in outputs]
        except Undecided:
            pass
        for entry, value in zip(node.inputs, values, strict=True):
            if isinstance(value, OpenValue) and value.is_settled:
                self.declare(entry.node, value.shape, value.dtype, is_complete=True)
        return node in self._types
