"""A symbol's `infer_shape` and `infer_type` methods."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gluonic._base import dtypes
from gluonic._base.collector import collector_paused
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError
from gluonic._base.tracebacks import short_traceback
from gluonic._ext.modes import is_np_shape
from gluonic._graph import nodes
from gluonic._graph.deduction import deduce, infer_dtypes
from gluonic._graph.inference import UNKNOWN, Inference, as_partial, declared_type
from gluonic._graph.nodes import Entry, Node
from gluonic._graph.open_sources import declare_open_shapes
from gluonic._graph.tracing import Outputs
from gluonic._primitives import Shape


@short_traceback
@collector_paused()
def infer(entries: Sequence[Entry], shapes: Mapping[Node, Shape | None], types: Mapping[Node, DType]) -> Inference:
    """Return all that the given partial shapes and dtypes, and the variables' attributes, imply."""
    inference = Inference()
    variables = nodes.variables(entries)
    all_are_typed = all(variable in types for variable in variables)
    found = {} if all_are_typed else infer_dtypes(entries, types, dtypes.float32)
    for variable in variables:
        shape = shapes.get(variable)
        dtype = types.get(variable) or found[Entry(variable, 0)]
        inference.declare(variable, declared_type(variable)[0] if shape is None else shape, dtype)
    declare_open_shapes(inference, nodes.depth_first(entries))
    deduce(inference, entries)
    return inference


def partial_shape(shape: Any) -> Shape | None:
    return as_partial((shape,) if isinstance(shape, int) else shape, zero_is_unknown=not is_np_shape())


class Inferring(Outputs):
    __slots__ = ()

    def _arguments_and_states(self) -> tuple[list[Node], list[Node]]:
        found, states = nodes.variables(self._entries), nodes.auxiliary_states(self._entries)
        return [variable for variable in found if variable not in states], [v for v in found if v in states]

    def _by_variable(self, args: Sequence[Any], kwargs: Mapping[str, Any], convert: Callable[[Any], Any]) -> dict:
        """Return what was given for the arguments by position, or for any variables by name."""
        arguments, states = self._arguments_and_states()
        names = [variable.name for variable in (*arguments, *states)]
        if len(args) > len(arguments) or kwargs.keys() - set(names):
            raise MXNetError(f"Got {len(args)} values and {list(kwargs)}, but the symbol's variables are {names}.")
        given = {
            **dict(zip(arguments, args, strict=False)),
            **{v: kwargs[v.name] for v in (*arguments, *states) if v.name in kwargs},
        }
        return {variable: convert(value) for variable, value in given.items() if value is not None}

    def _grouped(self, describe: Callable[[Entry], Any]) -> tuple[list[Any], list[Any], list[Any]]:
        arguments, states = ([describe(Entry(v, 0)) for v in group] for group in self._arguments_and_states())
        return arguments, [describe(entry) for entry in self._entries], states

    def _inferred_shapes(self, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Inference:
        return infer(self._entries, self._by_variable(args, kwargs, partial_shape), {})

    def infer_shape(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        """Return the shapes of the arguments, outputs and auxiliary states, or three Nones if too few are given."""
        inference = self._inferred_shapes(args, kwargs)
        if not all(map(all, self._grouped(inference.known))):
            return None, None, None
        return self._grouped(inference.shapes.get)

    def infer_shape_partial(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        """Return what is known of the shapes. Unknown is () or a size of 0, and under `np_shape` None or -1."""
        shapes = self._inferred_shapes(args, kwargs).shapes
        if is_np_shape():
            return self._grouped(shapes.get)
        return self._grouped(lambda entry: tuple(0 if size == UNKNOWN else size for size in shapes.get(entry, ())))

    def infer_type(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        """Return the dtypes of the arguments, outputs and auxiliary states, or three Nones if too few are given."""
        groups = self.infer_type_partial(*args, **kwargs)
        return groups if all(map(all, groups)) else (None, None, None)

    def infer_type_partial(self, *args: Any, **kwargs: Any) -> tuple[Any, Any, Any]:
        """Return what is known of the dtypes, with None for the others."""
        found = infer_dtypes(self._entries, self._by_variable(args, kwargs, dtypes.as_dtype), None)
        return self._grouped(lambda entry: found[entry].type if entry in found else None)
