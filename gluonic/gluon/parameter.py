"""A network's weights: their arrays on each device, their gradients, and when they get their first values."""

from __future__ import annotations

import contextlib
import operator
import warnings
import weakref
from collections.abc import Collection, Iterator, Sequence
from typing import Any, TypeAlias

import numpy as np

from gluonic import autograd, initializer
from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._base.context import Context, current_context, one_device, require_usable
from gluonic._base.dtypes import as_dtype
from gluonic._base.errors import MXNetError, MXNetValueError
from gluonic._base.once import first_calls
from gluonic._ext.array import spec_of, untouched_zeros
from gluonic._ext.modes import current_trace
from gluonic._formats.sparse import STORAGE_TYPES
from gluonic._graph import tracing
from gluonic.gluon import _display
from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol
from gluonic.util import api_level, is_np_array, is_np_shape, np_shape

__all__ = ["Constant", "DeferredInitializationError", "Parameter", "tensor_types"]

_Contexts: TypeAlias = Context | Sequence[Context] | None
_Shape: TypeAlias = tuple[int, ...]

tensor_types = (Symbol, NDArray)

_DEFAULT_INIT = initializer.Uniform()

_LARGE_GRADIENT = 1 << 16  # elements


class DeferredInitializationError(MXNetError):
    """A parameter was read before the first forward pass had told its shape."""


class _MismatchError(MXNetError, AssertionError, ValueError):
    """Values that do not fit a parameter. MXNet raised one or another of these types, and programs catch them."""


class Parameter:
    """An array that a block learns, with one copy and one gradient on each of its devices.

    A size of 0 or -1 in `shape` is unknown. With `allow_deferred_init`, such a parameter gets its values once the
    first forward pass has completed the shape.
    """

    _has_owner = False  # whether a block or a ParameterDict has given it a unique name
    _trainer_ref: weakref.ref[Any] | None = None
    _on_first_values: Any = None  # a function of the arrays, to call once when they are made
    _keeps_np = False  # whether its block last ran on `np` arrays while the `np` flags were off

    def __init__(
        self,
        name: str = "weight",
        grad_req: str = "write",
        shape: int | Sequence[int] | None = None,
        dtype: Any = np.float32,
        lr_mult: float = 1.0,
        wd_mult: float = 1.0,
        init: Any = None,
        allow_deferred_init: bool = False,
        differentiable: bool = True,
        stype: str = "default",
        grad_stype: str = "default",
    ) -> None:
        if not {stype, grad_stype} <= set(STORAGE_TYPES):
            raise _MismatchError(
                f"Parameter '{name}': stype is {stype!r} and grad_stype {grad_stype!r}: use {', '.join(STORAGE_TYPES)}."
            )
        self._unique_name = self._short_name = name
        self._data: list[NDArray] | None = None
        self._grad: list[NDArray] | None = None
        self._ctx_list: list[Context] | None = None
        self._ctx_map: dict[int, int] = {}
        self._np_views: dict[int, NDArray] = {}
        self._var: Symbol | None = None
        self._deferred_init: tuple[Any, ...] = ()  # (init, contexts, default_init, data), until the shape is known
        self._allow_deferred_init = allow_deferred_init
        self._differentiable = differentiable
        self._stype, self._grad_stype = stype, grad_stype
        self._shape = _as_shape(shape)
        self._dtype = dtype
        self._grad_req = "null"
        self.grad_req = grad_req
        self.lr_mult = lr_mult
        self.wd_mult = wd_mult
        self.init = init

    def __repr__(self) -> str:
        kind = "Constant" if isinstance(self, Constant) else "Parameter"
        label = kind if api_level() == 2 else f"{kind} {self.name}"
        return f"{label} (shape={self.shape}, dtype={self.dtype})"

    def _repr_html_(self) -> str:
        return _display.parameters_html({self.name: self})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_np_views": {}, "_trainer_ref": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        if self._data is not None and self._grad is not None:  # a copied array has forgotten its gradient
            autograd.mark_variables(self._data, self._grad, self._grad_req)

    @property
    def name(self) -> str:
        """`dense0_weight` as in 1.9.1, or under API 2 just `weight`."""
        return self._short_name if api_level() == 2 else self._unique_name

    @name.setter
    def name(self, name: str) -> None:
        self._unique_name = self._short_name = name
        self._var = None

    @property
    def shape(self) -> _Shape | None:
        """The sizes known so far. Assigning fills in unknown ones, and checks the others."""
        if self._shape is not None and is_np_shape():
            return tuple(size or -1 for size in self._shape)
        return self._shape

    @shape.setter
    def shape(self, shape: int | Sequence[int] | None) -> None:
        given = _as_shape(shape)
        if self._shape is None or given is None:
            self._shape = self._shape if given is None else given
        elif self._fits(given):
            self._shape = tuple(new if new > 0 else old for old, new in zip(self._shape, given, strict=True))
        else:
            raise _MismatchError(f"Parameter '{self.name}' has shape {self.shape}, so it cannot take shape {given}.")

    @property
    def dtype(self) -> Any:
        return self._dtype

    @dtype.setter
    def dtype(self, dtype: Any) -> None:
        self.cast(dtype)

    @property
    def grad_req(self) -> str:
        """What `backward` does with the gradient: 'write' it, 'add' to it, or 'null' to freeze the parameter."""
        return self._grad_req

    @grad_req.setter
    def grad_req(self, request: str) -> None:
        if request not in ("write", "add", "null"):
            raise _MismatchError(f"Parameter '{self.name}': grad_req is {request!r}: use 'write', 'add' or 'null'.")
        if self._differentiable and request != self._grad_req:
            self._grad_req = request
            if self._data is not None:
                with _off_the_record():
                    self._hold([array.detach() for array in self._data])

    def data(self, ctx: Context | None = None, *, device: Context | None = None) -> NDArray:
        """Return the values on a device: by default the only one, or else the current one."""
        if self._stype != "default":
            raise self._is_sparse()
        if (trace := current_trace()) is not None:
            return trace.parameter(self, ctx)
        array = self._check_and_get(self._data, ctx if device is None else one_device(ctx, device))
        return self._np_view(array) if self._keeps_np or is_np_array() else array

    def grad(self, ctx: Context | None = None, *, device: Context | None = None) -> NDArray:
        """Return the gradient on a device."""
        return self._in_flavour(self._check_and_get(self._gradients(), one_device(ctx, device)))

    def list_data(self) -> list[NDArray]:
        """Return the values on every device."""
        if self._stype != "default":
            raise self._is_sparse()
        return [self._in_flavour(array) for array in self._check_and_get(self._data, list)]

    def row_sparse_data(self, row_id: NDArray) -> NDArray:
        """Return some rows of a 'row_sparse' parameter, on the device of `row_id`."""
        return self._rows(self._check_and_get(self._data, row_id.context), row_id)

    def list_row_sparse_data(self, row_id: NDArray) -> list[NDArray]:
        """Return some rows of a 'row_sparse' parameter, on every device."""
        return [self._rows(array, row_id) for array in self._check_and_get(self._data, list)]

    def _rows(self, array: NDArray, row_id: NDArray) -> NDArray:
        if self._stype != "row_sparse":
            raise MXNetError(f"Parameter '{self.name}' is not row_sparse: read it with data().")
        with autograd.record(autograd.is_training()):  # programs fetch the rows before they start to record
            return array.retain(row_id)

    def _is_sparse(self) -> MXNetError:
        return MXNetError(f"Parameter '{self.name}' is {self._stype}: read the rows you need with row_sparse_data().")

    def list_grad(self) -> list[NDArray]:
        """Return the gradient on every device."""
        return [self._in_flavour(array) for array in self._check_and_get(self._gradients(), list)]

    def list_ctx(self) -> list[Context]:
        """Return the devices that hold the parameter, or that will once its shape is known."""
        if self._deferred_init:
            return list(self._deferred_init[1])
        if self._ctx_list is None:
            raise self._not_ready()
        return list(self._ctx_list)

    list_device = list_ctx

    def var(self) -> Symbol:
        """Return the variable that stands for the parameter in a graph."""
        if self._var is None:
            unknown = -1 if is_np_shape() else 0
            self._var = sym.var(
                self._unique_name,
                shape=self._shape and tuple(size if size > 0 else unknown for size in self._shape),
                dtype=self.dtype,
                lr_mult=self.lr_mult,
                wd_mult=self.wd_mult,
                init=self._init_attribute(),
                stype=None if self._stype == "default" else self._stype,
            )
        return self._var

    def initialize(
        self,
        init: Any = None,
        ctx: _Contexts = None,
        default_init: Any = _DEFAULT_INIT,
        force_reinit: bool = False,
        *,
        device: _Contexts = None,
    ) -> None:
        """Fill the parameter by `init`, else by its own initializer, else by `default_init`."""
        if self._data is not None and not force_reinit:
            warnings.warn(f"Parameter '{self.name}' keeps its values: force_reinit=True replaces them.", stacklevel=2)
            return
        if not self._shape_is_known() and not self._allow_deferred_init:
            raise ValueError(
                f"Cannot initialize Parameter '{self.name}': its shape {self.shape} is incomplete. "
                "Give every size, or pass allow_deferred_init=True."
            )
        contexts = _as_contexts(ctx, device) or _as_contexts(current_context())
        self._data = self._grad = None
        self._deferred_init = (self.init if init is None else init, contexts, default_init or _DEFAULT_INIT, None)
        if self._shape_is_known():
            self._finish_deferred_init()

    def set_data(self, data: Any) -> None:
        """Overwrite the values on every device."""
        if self._data is None and not self._deferred_init:
            raise self._not_ready()
        with _off_the_record():
            if not isinstance(data, NDArray):
                data = nd.array(data, dtype=self.dtype)
            self.shape = data.shape
            if self._data is None:
                self._deferred_init = (*self._deferred_init[:3], data.copy())
            else:
                for array in self._data:
                    data.copyto(array)
        self._tell_trainer()

    def zero_grad(self) -> None:
        """Set the gradient to zero on every device, as `grad_req='add'` needs between steps."""
        with _off_the_record():
            for gradient in self._grad or ():
                gradient[...] = 0

    def cast(self, dtype: Any) -> None:
        """Convert the values and gradients to another dtype."""
        wanted = as_dtype(dtype)
        self._dtype = dtype
        self._var = None
        if self._data is not None and as_dtype(self._data[0].dtype) != wanted:
            with _off_the_record():
                self._hold([array.astype(wanted) for array in self._data])

    def reset_ctx(self, ctx: _Contexts = None, *, device: _Contexts = None) -> None:
        """Move the parameter to other devices."""
        contexts = _as_contexts(ctx, device) or _as_contexts(current_context())
        if self._data is not None:
            self._init_impl(self._reduce(), contexts)
        elif self._deferred_init:
            init, _, default_init, data = self._deferred_init
            self._deferred_init = (init, contexts, default_init, data)
        else:
            raise MXNetValueError(*self._not_ready().args)

    reset_device = reset_ctx

    @property
    def _trainer(self) -> Any:
        """The latest trainer, or under API 2 a weak reference to it."""
        return self._trainer_ref if self._trainer_ref is None or api_level() == 2 else self._trainer_ref()

    @_trainer.setter
    def _trainer(self, trainer: Any) -> None:
        self._trainer_ref = trainer if isinstance(trainer, weakref.ref | None) else weakref.ref(trainer)

    def _set_trainer(self, trainer: Any) -> None:
        present = self._trainer_ref and self._trainer_ref()
        if self._stype != "default" and trainer is not None and present not in (None, trainer):
            raise MXNetError(f"Parameter '{self.name}' is {self._stype}, and has a Trainer already: use that one.")
        self._trainer = trainer

    def _tell_trainer(self) -> None:
        if trainer := self._trainer_ref and self._trainer_ref():
            trainer._values_replaced(self)

    def _check_and_get(self, arr_list: list[NDArray] | None, ctx: Any) -> Any:
        """Pick a device's array from `_data` or `_grad`; the class `list` in place of a device picks them all."""
        if arr_list is None:
            raise self._not_ready()
        if ctx is None:
            if len(arr_list) == 1:
                return arr_list[0]
            ctx = current_context()
        elif ctx is list:
            return arr_list
        try:
            return arr_list[self._ctx_map[_memory_of(ctx)]]
        except KeyError:
            raise MXNetError(
                f"Parameter '{self.name}' lives on {self._ctx_list}, not on {ctx}: "
                "move the input with as_in_context(), or the parameters with reset_ctx()."
            ) from None

    def _gradients(self) -> list[NDArray] | None:
        if self._data is not None and self._grad is None:
            raise MXNetError(f"Parameter '{self.name}' has no gradient, because its grad_req is 'null'.")
        return self._grad

    def _not_ready(self) -> MXNetError:
        if self._deferred_init:
            return DeferredInitializationError(
                f"Parameter '{self.name}' has no values yet, because its shape {self.shape} is completed by the first "
                "forward pass. Run the network once, or give the layer in_units or in_channels."
            )
        return MXNetError(
            f"Parameter '{self.name}' has not been initialized: call initialize() or load_parameters() on the network."
        )

    def _in_flavour(self, array: NDArray) -> NDArray:
        return self._np_view(array) if (self._keeps_np or is_np_array()) and array.stype == "default" else array

    def _np_view(self, array: NDArray) -> NDArray:
        view = self._np_views.get(id(array))
        return self._np_views.setdefault(id(array), array.as_np_ndarray()) if view is None else view

    def _init_attribute(self) -> str | None:
        """The initializer, as a graph's `__init__` attribute."""
        if isinstance(self.init, initializer.Initializer):
            with contextlib.suppress(TypeError):  # one that JSON cannot hold must not keep the block from running
                return self.init.dumps()
        return self.init if isinstance(self.init, str) else None

    def _shape_is_known(self) -> bool:
        return self._shape is not None and all(size > 0 for size in self._shape)

    def _fits(self, shape: _Shape) -> bool:
        return self._shape is None or (
            len(shape) == len(self._shape)
            and all(old <= 0 or new <= 0 or old == new for old, new in zip(self._shape, shape, strict=True))
        )

    def _finish_deferred_init(self) -> None:
        """Give the parameter the values that `initialize` promised, now that its shape is known."""
        with first_calls:
            if not self._deferred_init:
                return
            if not self._shape_is_known():
                raise _MismatchError(
                    f"Cannot initialize Parameter '{self.name}': its shape {self.shape} is still incomplete. "
                    "Give the layer in_units or in_channels, or set the shape in the block's infer_shape()."
                )
            init, contexts, default_init, data = self._deferred_init
            self._init_impl(self._draw(init, default_init) if data is None else data, contexts)
            self._deferred_init = ()

    def _draw(self, init: Any, default_init: Any) -> NDArray:
        fill = default_init if callable(default_init) else initializer.create(default_init)
        if init is None and isinstance(fill, initializer.Initializer):
            init = fill  # naming it keeps the end of the parameter's name from choosing another rule
        with _off_the_record():
            with np_shape(True):  # a scalar keeps its empty shape
                values = nd.zeros(self._shape, ctx=Context("cpu"), dtype=self.dtype)
            in_flavour = values.as_np_ndarray() if self._keeps_np or is_np_array() else values
            fill(initializer.InitDesc(self.name, {"__init__": init}), in_flavour)
        return values

    def _init_impl(self, data: NDArray, ctx_list: list[Context], is_spare: bool = False) -> None:
        """Copy `data` to each device. If nothing else uses it, it serves as one of the copies."""
        with _off_the_record():
            values = data.as_nd_ndarray().astype(self.dtype, copy=False)
            values = values if values.stype == self._stype else values.tostype(self._stype)
            self._ctx_list = list(ctx_list)
            self._ctx_map = {_memory_of(ctx): index for index, ctx in enumerate(ctx_list)}
            keeps = is_spare and ctx_list[0] == values.context
            self._hold([values] * keeps + [values.copyto(ctx) for ctx in ctx_list[keeps:]])
            if (function := vars(self).pop("_on_first_values", None)) is not None:
                function(self._data)
        self._tell_trainer()

    def _hold(self, arrays: list[NDArray]) -> None:
        """Make `arrays` the values, with fresh gradients."""
        self._grad = None
        if self._grad_req != "null":
            self._grad = [_gradient_for(array, self._grad_stype) for array in arrays]
            autograd.mark_variables(arrays, self._grad, self._grad_req)
        self._np_views = {}
        self._data = arrays  # last: another thread takes this as the sign that the parameter is ready

    def _reduce(self) -> NDArray:
        """Return the mean of the copies: running statistics differ from device to device."""
        first, *others = self._check_and_get(self._data, list)
        if not others or np.issubdtype(as_dtype(self.dtype), np.integer):
            return first
        with _off_the_record():  # summing differences keeps equal copies exact
            return first + nd.add_n(*(other.as_in_context(first.context) - first for other in others)) / (
                len(others) + 1
            )

    def _misfit(self, data: NDArray, cast_dtype: bool) -> str | None:
        """Say why saved values cannot be loaded, if they cannot."""
        if not self._fits(data.shape) or 0 in data.shape:
            return f"has shape {data.shape}, but the network needs {self.shape}"
        if not cast_dtype and self.dtype is not None and as_dtype(data.dtype) != as_dtype(self.dtype):
            saved, needed = as_dtype(data.dtype), as_dtype(self.dtype)
            return f"is {saved}, but the network needs {needed} (cast_dtype=True converts it)"
        return None

    def _load_init(
        self,
        data: NDArray,
        ctx: _Contexts,
        cast_dtype: bool = False,
        dtype_source: str = "current",
        is_spare: bool = False,
    ) -> None:
        """Take saved values, whether or not the parameter has been initialized."""
        if dtype_source not in ("current", "saved"):
            raise _MismatchError(f"dtype_source is {dtype_source!r}: use 'current' or 'saved'.")
        if misfit := self._misfit(data, cast_dtype):
            raise _MismatchError(f"Cannot load Parameter '{self.name}': the saved array {misfit}.")
        contexts = _as_contexts(ctx)
        if self.dtype is None or (cast_dtype and dtype_source == "saved"):
            self.cast(data.dtype)
        if self._data is not None and contexts in ([], self._ctx_list):
            self.set_data(data)
            return
        self.shape = data.shape
        self._init_impl(data, contexts or (self.list_ctx() if self._deferred_init else [current_context()]), is_spare)
        self._deferred_init = ()


def values_on(parameters: Collection[Parameter], context: Context | None) -> list[NDArray]:
    """Return `Parameter.data` of each. A network has hundreds, so the usual case makes few calls."""
    if context is not None and current_trace() is None:
        memory, wants_np = _memory_of(context), is_np_array()
        try:
            arrays = [each._data[each._ctx_map[memory]] for each in parameters if each._stype == "default"]  # type: ignore[index]
        except (KeyError, TypeError):  # not on this device, or not initialized: `data` says which
            arrays = []
        if len(arrays) == len(parameters):
            pairs = zip(parameters, arrays, strict=True)
            return [each._np_view(array) if wants_np or each._keeps_np else array for each, array in pairs]
    return [Parameter.data(each, context) for each in parameters]


class Constant(Parameter):
    """A parameter that keeps the value it is given: `Constant(value)`, or as in 1.9.1 `Constant(name, value)`."""

    def __init__(self, name: Any = "const", value: Any = None) -> None:
        if value is None:
            if isinstance(name, str):
                raise TypeError(f"Constant '{name}' needs a value.")
            name, value = "const", name
        if not isinstance(value, NDArray):
            value = nd.array(value)
            value = value.as_np_ndarray() if is_np_array() else value
        self.value = value
        init = initializer.Constant(value)
        super().__init__(name, "null", value.shape, value.dtype, init=init, differentiable=False)

    def _init_attribute(self) -> None:
        """None: the values belong in the parameter file, not in the graph's JSON."""


@contextlib.contextmanager
def _off_the_record() -> Iterator[None]:
    """Compute a parameter's values here and now, though the caller may be recording or tracing."""
    with autograd.pause(), tracing.current(None):
        yield


def _gradient_for(array: NDArray, stype: str) -> NDArray:
    """A large one takes no memory before `backward` writes it, so a network that only predicts never pays for it."""
    if stype == array.stype == "default" and array.context.device_type == "cpu" and array.size >= _LARGE_GRADIENT:
        return untouched_zeros(type(array), spec_of(array.shape, array._dtype), array.context)
    return array._zeros_as(stype)


def _as_shape(shape: Any) -> _Shape | None:
    if shape is None:
        return None
    return tuple(map(operator.index, shape)) if np.iterable(shape) else (operator.index(shape),)


def _as_contexts(ctx: Any, device: Any = None) -> list[Context]:
    """List the devices that an argument names, after checking that they can be used."""
    given: Any = one_device(ctx, device)
    if given is None:
        return []
    return [require_usable(context) for context in (given if isinstance(given, list | tuple) else [given])]


def _memory_of(ctx: Context) -> int:
    """Number the devices so that pinned and shared memory, whose type codes are odd too, count as the CPU's."""
    return 2 * ctx.device_id + (ctx.device_typeid & 1)


def __getattr__(name: str) -> type:
    if name != "ParameterDict":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from gluonic.gluon.parameter_dict import ParameterDict  # MXNet kept it here, but it imports this module

    return ParameterDict
