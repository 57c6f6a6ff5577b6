"""What `hybridize` keeps for a block: its traced graphs, by the form of the call."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterator
from typing import Any

from gluonic._base.collector import collector_paused
from gluonic._base.context import Context, current_context
from gluonic._base.errors import MXNetError
from gluonic._base.once import first_calls
from gluonic._ext import modes
from gluonic._ext.array import placeholder
from gluonic._ext.dispatch import array_class
from gluonic._graph import nodes, tracing
from gluonic._graph.cached import Monitor, graph_function
from gluonic._graph.deduction import deduce
from gluonic._graph.nodes import Entry
from gluonic._graph.open_sources import closed
from gluonic._graph.tracing import Trace
from gluonic.gluon.parameter import values_on
from gluonic.ndarray.ndarray import NDArray
from gluonic.numpy.multiarray import ndarray
from gluonic.symbol.symbol import Symbol

GRAPHS_KEPT = 256
_ARRAY_CLASSES = frozenset((NDArray, ndarray))


def map_arrays(function: Callable[[Any], Any], nested: Any) -> Any:
    """Apply a function to the arrays and symbols in nested lists, tuples and dicts, and keep all else."""
    if isinstance(nested, NDArray | Symbol):
        return function(nested)
    if isinstance(nested, dict):
        return {key: map_arrays(function, item) for key, item in nested.items()}
    if isinstance(nested, list | tuple):
        items = [map_arrays(function, item) for item in nested]
        return type(nested)(*items) if hasattr(nested, "_fields") else type(nested)(items)
    return nested


def arrays_in(nested: Any) -> list[Any]:
    found: list[Any] = []
    map_arrays(found.append, nested)
    return found


def as_placeholders(operand: Any) -> Any:
    """Return a symbol as the array, or the list of arrays, that the same call gives imperatively."""
    if isinstance(operand, NDArray):
        return operand
    arrays = [placeholder(array_class(operand._is_np), entry) for entry in operand._entries]
    return arrays[0] if len(arrays) == 1 else arrays


def as_symbol(operand: Any) -> Symbol:
    if isinstance(operand, Symbol):
        return operand
    symbol = Symbol([modes.current_trace().entry(operand)])
    return symbol.as_np_ndarray() if tracing.is_np(operand) else symbol


def _form(nested: Any) -> Any:
    """Return all that a trace may depend on in its arguments, but for the arrays' shapes and dtypes."""
    if isinstance(nested, NDArray):
        return type(nested)
    if isinstance(nested, dict):
        return dict, *((key, _form(item)) for key, item in nested.items())
    return (type(nested), *map(_form, nested)) if isinstance(nested, list | tuple) else (type(nested), nested)


@collector_paused()
def trace_call(body: Callable[..., Any], args: Any, kwargs: Any) -> tuple[Trace, list[Entry], Any]:
    """Run `body` on placeholders for the arrays, and give deferred parameters the shapes that it implies."""
    arrays = arrays_in((args, kwargs))
    trace = Trace(arrays[0].context if arrays else current_context())
    names = ["data"] if len(arrays) == 1 else [f"data{index}" for index in range(len(arrays))]
    inputs = [trace.input(name, array.shape, array._dtype) for name, array in zip(names, arrays, strict=True)]
    unused = iter(inputs)
    args, kwargs = map_arrays(lambda array: placeholder(type(array), next(unused)), (args, kwargs))
    with tracing.current(trace):
        outputs = map_arrays(as_placeholders, body(*args, **kwargs))
        outputs = map_arrays(lambda array: placeholder(type(array), trace.entry(array)), outputs)
    deduce(trace.inference, [array._entry for array in arrays_in(outputs)])
    for variable, parameter in trace.parameters.items():
        if parameter._deferred_init and (value := trace.inference.known(Entry(variable, 0))):
            parameter.shape = value.shape
    return trace, inputs, outputs


def _nesting(nested: Any) -> Any:
    """Return what `_flatten` gives as the format: nested lists, with 0 for an array and -1 for what is none."""
    return [*map(_nesting, nested)] if isinstance(nested, list | tuple) else 0 if isinstance(nested, NDArray) else -1


class TracedGraph:
    """A block's graph, and where each of its variables comes from."""

    def __init__(
        self, trace: Trace, args: Any, inputs: list[Entry], outputs: Any, name: str, monitor: Monitor | None
    ) -> None:
        self.in_format, self.out_format = _nesting(args), _nesting(outputs)
        self.inputs = [entry.node for entry in inputs]
        self.input_dtypes = [trace.inference.dtypes[entry] for entry in inputs]
        self.input_shapes = [trace.inference.shapes[entry] for entry in inputs]
        traced = [array._entry for array in arrays_in(outputs)]
        self.outputs = closed(traced, trace.inference)
        trace.depends_on_shapes |= self.outputs is not traced
        used = nodes.variables(self.outputs)
        self.parameters = {variable: trace.parameters[variable] for variable in used if variable in trace.parameters}
        self.constants = {variable: trace.constants[variable] for variable in used if variable in trace.constants}
        variables = [*self.inputs, *self.parameters, *self.constants]
        if free := set(used).difference(variables):
            raise MXNetError(f"{name} uses {free.pop().label}, which is neither an input nor a parameter.")
        for parameter in self.parameters.values():
            parameter._finish_deferred_init()
        self._function = graph_function(variables, self.outputs, name, monitor)
        self._template = outputs
        self._only_output = type(outputs) if isinstance(outputs, NDArray) else None

    def __call__(self, arrays: Any, context: Context | None) -> Any:
        parameters = values_on(self.parameters.values(), context)  # what a subclass adds to `data` is in the graph
        results = self._function(*arrays, *parameters, *self.constants.values())
        if type(results) is self._only_output:
            return results
        unused: Iterator[NDArray] = iter(results if isinstance(results, list) else [results])
        return map_arrays(lambda like: next(unused)._alias(type(like), True), self._template)


class GraphCache:
    """A graph for each form of call and mode, and for each set of shapes if the block looked at those."""

    def __init__(self) -> None:
        self._graphs: dict[Any, TracedGraph] = {}
        self._dependents: weakref.WeakSet[GraphCache] = weakref.WeakSet()
        self.latest: TracedGraph | None = None
        self.monitor: Monitor | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return GraphCache, ()  # a copy of the block traces itself anew

    def clear(self) -> None:
        """Drop the graphs, and those of the blocks that this one is part of."""
        for cache in (self, *self._dependents):
            cache._graphs.clear()
            cache.latest = None
        self._dependents.clear()

    def run(self, body: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], name: str) -> Any:
        arrays: Any = args
        form = tuple(map(type, args))
        if kwargs or not _ARRAY_CLASSES.issuperset(form):
            arrays, form = arrays_in((args, kwargs)), _form((args, kwargs))
        key = body.__name__, form, modes.trace_flags()
        try:
            graph = self._graphs.get(key)
        except TypeError as error:
            raise MXNetError(f"{name} is hybridized, so its arguments must be arrays or constants ({error}).") from None
        if graph is None:
            exact_key = key, *((array.shape, array._dtype) for array in arrays)
            with first_calls:
                graph = self._graphs.get(key) or self._graphs.get(exact_key)
                if graph is None:
                    trace, inputs, outputs = trace_call(body, args, kwargs)
                    graph = TracedGraph(trace, args, inputs, outputs, name, self.monitor)
                    self._remember(exact_key if trace.depends_on_shapes else key, graph, trace)
        self.latest = graph
        return graph(arrays, arrays[0].context if arrays else None)

    def _remember(self, key: Any, graph: TracedGraph, trace: Trace) -> None:
        if len(self._graphs) >= GRAPHS_KEPT:
            del self._graphs[next(iter(self._graphs))]
        self._graphs[key] = graph
        for cache in trace.participants:
            cache._dependents.add(self)
