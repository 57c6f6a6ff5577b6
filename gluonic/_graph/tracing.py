"""Tracing: while a Trace is current, operator calls on arrays add nodes to a graph instead of running."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from gluonic._base import dtypes
from gluonic._base.context import Context
from gluonic._base.errors import MXNetError
from gluonic._ext import modes
from gluonic._ext.array import Array, Spec, placeholder, spec_of
from gluonic._ext.dispatch import array_class, has_np_flavour
from gluonic._graph.inference import Inference, as_partial
from gluonic._graph.nodes import Entry, Node, compose, node_name
from gluonic._operators.binding import Described


class Outputs:
    """The base of `Symbol`: some outputs of a graph."""

    __slots__ = ("_entries",)
    _is_np = False

    def __init__(self, handle: Sequence[Entry]) -> None:
        self._entries = handle

    @property
    def handle(self) -> Sequence[Entry]:
        """What the constructor takes, to make another symbol of the same outputs."""
        return self._entries


def is_np(operand: object) -> bool:
    return operand._is_np if isinstance(operand, Outputs) else has_np_flavour(operand)


def entry_of(operand: Any, operator: str, position: str = "an input") -> Entry:
    """Return the graph entry for a symbol with one output, or inside a trace, for an array too."""
    if isinstance(operand, Outputs):
        if len(operand._entries) != 1:
            raise MXNetError(f"{operator}: {position} is a symbol with {len(operand._entries)} outputs. Pick one.")
        return operand._entries[0]
    trace = modes.current_trace()
    if trace is None or not isinstance(operand, Array):
        wanted = "a symbol" if trace is None else "an array"
        raise MXNetError(f"{operator}: {position} must be {wanted}, not {type(operand).__name__}.")
    return operand._entry or trace.capture(operand)


def entries_of(inputs: Sequence[Any], operator: str) -> list[Entry | None]:
    return [None if x is None else entry_of(x, operator, f"input {index}") for index, x in enumerate(inputs)]


@contextlib.contextmanager
def current(trace: Trace | None) -> Iterator[None]:
    """Make a trace current in this thread, or with None, suspend tracing."""
    previous = modes.set_trace(trace)
    try:
        yield
    finally:
        modes.set_trace(previous)


class Trace:
    def __init__(self, context: Context) -> None:
        self.context = context
        self.inference = Inference()
        self.parameters: dict[Node, Any] = {}
        self.constants: dict[Node, Any] = {}
        self.depends_on_shapes = False  # else the graph serves inputs of any shape
        self.participants: list[Any] = []  # whatever must drop the graph when it changes
        self._captured: dict[int, Entry] = {}
        self._views: set[Entry] = set()

    def input(self, name: str, shape: tuple[int, ...], dtype: dtypes.DType) -> Entry:
        variable = Node(name)
        self.inference.declare(variable, shape, dtype)
        return Entry(variable, 0)

    def capture(self, array: Array) -> Entry:
        """An array from outside becomes a variable. The graph reads it anew on each call."""
        if id(array) not in self._captured:
            entry = self.input(f"constant{len(self.constants)}", array.shape, array._dtype)
            self._captured[id(array)], self.constants[entry.node] = entry, array
        return self._captured[id(array)]

    def parameter(self, parameter: Any, context: Context | None) -> Array:
        """Return the placeholder that `Parameter.data` gives."""
        (entry,) = parameter.var()._entries
        self.parameters[entry.node] = parameter
        shape = parameter.shape and as_partial(parameter.shape)
        self.inference.declare(entry.node, shape, dtypes.as_dtype(parameter.dtype or dtypes.float32))
        return placeholder(array_class(modes.is_np_array()), entry)

    def entry(self, operand: Any) -> Entry:
        return entry_of(operand, "A hybridized block")

    def spec(self, entry: Entry) -> Spec:
        self.depends_on_shapes = True
        (value,) = self.inference.solve([entry])
        if value is None:
            raise MXNetError(
                f"The shape of {entry.node.label} is not known yet. Give the block an infer_shape() method that sets "
                "the shapes of its parameters."
            )
        return spec_of(*value.type)

    def call(self, function: Described, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        operator = function.operator.specialized(kwargs)
        name = node_name(kwargs.pop("name", None), function.__name__)
        inputs, given = operator.bind(args, kwargs)
        if misplaced := [key for key, value in given.items() if isinstance(value, Array) and not value._has_data]:
            raise MXNetError(f"{function.__name__}: {misplaced[0]} is an attribute, and cannot be an array.")
        attrs = operator.implied_by(inputs, given)
        node = compose(operator, entries_of(inputs, function.__name__), attrs, name, {})
        return self.placeholders(node.entries, function.family.is_np, inputs)

    def placeholders(self, entries: Sequence[Entry], gives_np: bool, inputs: Sequence[Any]) -> Any:
        self.inference.solve(entries)  # so that a wrong shape raises at the call
        kind = array_class(gives_np or any(map(is_np, inputs)))
        results = [placeholder(kind, entry) for entry in entries]
        return results[0] if len(results) == 1 else results

    def mark_view(self, array: Array) -> None:
        """Note an array that outside a trace would share memory with another."""
        self._views.add(self.entry(array))

    def write(self, out: Any, results: Any) -> Any:
        """Stand in for `out=`: the placeholders there take on the results."""
        if out is None:
            return results
        targets = out if isinstance(out, list | tuple) else [out]
        for target, result in zip(targets, results if isinstance(results, list) else [results], strict=True):
            entry = getattr(target, "_entry", None)
            if entry is None or entry.node.operator is None or entry in self._views:
                raise MXNetError(
                    "A hybridized block cannot write to its inputs, its parameters, arrays from outside or views. "
                    "Make a new array instead: `x = x + y` for `x += y`."
                )
            if result.shape != target.shape:
                raise MXNetError(f"A result of shape {result.shape} cannot be written to shape {target.shape}.")
            target._entry = result.astype(target._dtype, copy=False)._entry
        return out
