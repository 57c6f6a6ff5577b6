"""`HybridBlock`: a block that can be traced into a graph, compiled and exported."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable
from typing import Any

from gluonic import autograd
from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._base import dtypes
from gluonic._base.context import current_context
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic._base.once import first_calls
from gluonic._ext.modes import current_trace
from gluonic._graph import nodes, tracing
from gluonic._graph.casts import as_saved, without_casts
from gluonic._graph.portability import spelled_out
from gluonic.gluon._compiled import (
    GraphCache,
    arrays_in,
    as_placeholders,
    as_symbol,
    map_arrays,
    trace_call,
)
from gluonic.gluon._op_hooks import OpHook
from gluonic.gluon.base_block import Block
from gluonic.gluon.parameter import DeferredInitializationError
from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol, check_backend

# Plans always have their memory laid out and their launches in bulk, so these have nothing left to tune.
_HINTS = (
    "static_alloc",
    "static_shape",
    "inline_limit",
    "forward_bulk_size",
    "backward_bulk_size",
    "partition_if_dynamic",
)


class HybridBlock(Block):
    """A block that `hybridize()` compiles. Define 1.9.1's `hybrid_forward(F, x, **params)`, or 2.0's `forward`."""

    _active = False
    _is_sizing = False
    _traces_forward = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        # The style is that of the nearest class that has a body. One that has both follows 1.9.1.
        nearest = next(vars(base) for base in cls.__mro__ if vars(base).keys() & {"forward", "hybrid_forward"})
        cls._traces_forward = "hybrid_forward" not in nearest

    _has_named_nodes = False

    def __init__(self, prefix: str | None = None, params: Any = None) -> None:
        self._graphs = GraphCache()
        super().__init__(prefix, params)

    def hybridize(self, active: bool = True, backend: str | None = None, clear: bool = True, **kwargs: Any) -> None:
        """Compile the block from its next call on, or stop doing so. MXNet's tuning flags are accepted as hints."""
        if unknown := kwargs.keys() - _HINTS:
            raise MXNetError(f"hybridize has no option {', '.join(sorted(unknown))}. It takes {', '.join(_HINTS)}.")
        check_backend(backend)
        self._active = active
        if clear:
            self._clear_cached_op()
        super().hybridize(active, **kwargs)

    def optimize_for(self, x: Any, *args: Any, backend: str | None = None, clear: bool = False, **kwargs: Any) -> None:
        """Hybridize the block and trace it on these inputs, unless it has a graph, so that it can be exported.

        `backend` may name MXNet's CPU library, as a hint: fusion always applies.
        """
        check_backend(backend)
        if not self._active or clear or kwargs:
            self.hybridize(True, clear=clear, **kwargs)
        if self._graphs.latest is None:
            with autograd.pause():
                self(x, *args)

    def register_op_hook(self, callback: Callable[[Any, Any, NDArray], Any], monitor_all: bool = False) -> None:
        self._graphs.monitor = OpHook(callback, monitor_all, self._has_named_nodes)
        self._clear_cached_op()
        super().register_op_hook(callback, monitor_all)

    register_op_hook.__doc__ = Block.register_op_hook.__doc__

    def hybrid_forward(self, F: Any, *args: Any, **kwargs: Any) -> Any:
        """Compute the outputs with `F`, which is `nd` or `sym`. The block's own parameters come as keywords."""
        raise NotImplementedError(f"{type(self).__name__} must define forward() or hybrid_forward().")

    def forward(self, *args: Any, **kwargs: Any) -> Any:
        """Run `hybrid_forward`: on arrays, on symbols, or compiled."""
        first = args[0] if args else None
        if not isinstance(first, NDArray):
            first = next(iter(arrays_in((args, kwargs))), None)
        if isinstance(first, Symbol) or current_trace():
            return self._with_symbols(*args, **kwargs)
        if self._active:
            return self._graphs.run(self._with_symbols, args, kwargs, type(self).__name__)
        if self._reg_params:
            context = None if first is None else first.context
            try:
                params = {name: parameter.data(context) for name, parameter in self._reg_params.items()}
            except DeferredInitializationError:
                self._settle_shapes(args, kwargs)
                params = {name: parameter.data(context) for name, parameter in self._reg_params.items()}
            return self.hybrid_forward(nd, *args, **kwargs, **params)
        return self.hybrid_forward(nd, *args, **kwargs)

    def infer_shape(self, *args: Any, **kwargs: Any) -> None:
        """Give deferred parameters their shapes. By default they are deduced from the operators that use them."""
        args, kwargs = map_arrays(as_placeholders, (args, kwargs))
        trace_call(self._with_placeholders if self._traces_forward else self._with_symbols, args, kwargs)

    def infer_type(self, *args: Any) -> None:
        """Give the parameters that were declared with `dtype=None` the dtype of the first floating-point input."""
        given = [array.dtype for array in arrays_in(args) if dtypes.is_float(array._dtype)]
        for parameter in self._all_parameters():
            if parameter.dtype is None:
                parameter.cast(given[0] if given else "float32")

    def export(self, path: FilePath | None, epoch: int = 0, remove_amp_cast: bool = True) -> tuple[Any, Any]:
        """Write `path-symbol.json` and `path-EPOCH.params`, and return their names. For None, return the contents."""
        graph = self._graphs.latest
        if graph is None:
            raise MXNetError(f"{type(self).__name__} has no graph to export: call hybridize(), then run it once.")
        shown: dict[Any, str] = {parameter: key for key, parameter in reversed(list(self.collect_params().items()))}
        values = {variable: parameter._reduce() for variable, parameter in graph.parameters.items()} | graph.constants
        states = nodes.auxiliary_states(graph.outputs)
        taken = {variable.name for variable in graph.inputs}
        renamed, arrays = {}, {}
        for variable, array in values.items():
            name = shown.get(graph.parameters.get(variable), variable.name)
            while name in taken:
                name += "_"
            taken.add(name)
            (renamed[variable],) = sym.var(
                name, shape=array.shape, dtype=array.dtype, attr=_training_notes(variable)
            )._entries
            arrays[f"{'aux' if variable in states else 'arg'}:{name}"] = array
        entries: Any = nodes.substituted(graph.outputs, renamed)
        if path is None:
            return Symbol(without_casts(entries) if remove_amp_cast else entries), arrays
        types = {name.partition(":")[2]: (array.shape, array._dtype) for name, array in arrays.items()}
        types |= {
            v.name: (shape, dtype)
            for v, shape, dtype in zip(graph.inputs, graph.input_shapes, graph.input_dtypes, strict=True)
        }
        symbol = Symbol(spelled_out(as_saved(entries, remove_amp_cast), types))
        symbol_file, params_file = f"{os.fspath(path)}-symbol.json", f"{os.fspath(path)}-{epoch:04d}.params"
        self._save_arrays(params_file, arrays)
        symbol.save(symbol_file, remove_amp_cast=False)
        return symbol_file, params_file

    @property
    def _in_format(self) -> Any:
        """How the latest call's arguments nest. GluonTS saves this and `_out_format` beside an exported graph."""
        return self._graphs.latest and self._graphs.latest.in_format

    @property
    def _out_format(self) -> Any:
        return self._graphs.latest and self._graphs.latest.out_format

    def _needs_input(self) -> bool:
        if self._traces_forward:
            return super()._needs_input()
        _, *parameters = inspect.signature(self.hybrid_forward).parameters
        return not set(parameters) <= self._reg_params.keys()

    def _clear_cached_op(self) -> None:
        self._graphs.clear()

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        if not self._traces_forward:
            return self.forward(*args, **kwargs)
        if current_trace():
            return self._with_placeholders(*args, **kwargs)
        if not (args and isinstance(args[0], NDArray)) and _has_symbols(args, kwargs):
            return self._on_free_symbols(args, kwargs)
        if self._active:
            return self._graphs.run(self._with_placeholders, args, kwargs, type(self).__name__)
        if self._is_deferred():
            self._settle_shapes(args, kwargs)
        return self.forward(*args, **kwargs)

    def _is_deferred(self) -> bool:
        return any(parameter._deferred_init for parameter in self._reg_params.values())

    def _settle_shapes(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        with first_calls:
            if self._is_deferred():
                self._is_sizing = True  # an override may call the default, which traces this block
                try:
                    self.infer_shape(*args, **kwargs)
                finally:
                    self._is_sizing = False
            with tracing.current(None):
                for parameter in self._reg_params.values():
                    if parameter._shape_is_known() or not self._traces_forward:  # `forward` may not need the others
                        parameter._finish_deferred_init()

    def _join_trace(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        current_trace().participants.append(self._graphs)
        if type(self).infer_shape is not HybridBlock.infer_shape and not self._is_sizing and self._is_deferred():
            self._settle_shapes(*map_arrays(as_placeholders, (args, kwargs)))

    def _with_symbols(self, *args: Any, **kwargs: Any) -> Any:
        """Add `hybrid_forward` to a graph, and answer in the kind of operand that the caller used."""
        trace = current_trace()
        if trace is None:
            params: dict[str, Any] = {name: parameter.var() for name, parameter in self._reg_params.items()}
            if any(map(tracing.is_np, arrays_in((args, kwargs)))):
                params = {name: variable.as_np_ndarray() for name, variable in params.items()}
            with self.name_scope():
                return self.hybrid_forward(sym, *args, **kwargs, **params)
        self._join_trace(args, kwargs)
        params = {name: parameter.data(trace.context) for name, parameter in self._reg_params.items()}
        return self._bridged(
            as_symbol, lambda *given, **named: self.hybrid_forward(sym, *given, **named), args, kwargs | params
        )

    def _with_placeholders(self, *args: Any, **kwargs: Any) -> Any:
        """Add `forward` to the current trace, and answer in the kind of operand that the caller used."""
        self._join_trace(args, kwargs)
        return self._bridged(as_placeholders, self.forward, args, kwargs)

    def _bridged(self, convert: Callable[[Any], Any], body: Callable[..., Any], args: Any, kwargs: Any) -> Any:
        answer = as_symbol if _has_symbols(args, kwargs) else as_placeholders
        args = [_converted(convert, argument) for argument in args]
        with self.name_scope():
            return _converted(answer, body(*args, **_converted(convert, kwargs)))

    def _on_free_symbols(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        trace = tracing.Trace(current_context())
        with tracing.current(trace):
            outputs = self._with_placeholders(*args, **kwargs)
        if trace.constants:
            raise MXNetError(f"{type(self).__name__} was given symbols, but uses an array: make that a gluon.Constant.")
        return outputs


def _converted(convert: Callable[[Any], Any], nested: Any) -> Any:
    """A list with nothing to convert stays the same object, since a block may edit its caller's list."""
    if isinstance(nested, list | tuple | dict) and all(convert(operand) is operand for operand in arrays_in(nested)):
        return nested
    return map_arrays(convert, nested)


def _has_symbols(args: Any, kwargs: Any) -> bool:
    return any(isinstance(operand, Symbol) for operand in arrays_in((args, kwargs)))


def _training_notes(variable: nodes.Node) -> dict[str, str]:
    return {key: value for key, value in variable.notes.items() if key not in ("__shape__", "__dtype__")}
