"""`NDArray`, the array of MXNet 1.x."""

from __future__ import annotations

import importlib
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.context import Context, current_context, require_usable
from gluonic._base.errors import MXNetError, MXNetShapeError, MXNetValueError
from gluonic._ext import modes, tape
from gluonic._ext.arithmetic import Arithmetic
from gluonic._ext.array import from_host, spec_of
from gluonic._ext.dispatch import array_class, register_class
from gluonic._ext.executable import view
from gluonic._formats.sparse import STORAGE_TYPES
from gluonic._operators import attributes
from gluonic._operators.binding import ND
from gluonic._operators.methods import ND_METHODS, NdMethods, one_tuple
from gluonic._operators.shapes import decode_shape
from gluonic.ndarray import _sharing, _subscripts

py_slice = slice  # programs import it, since `slice` is an operator in `nd`
_STORAGE_TYPE_STR_TO_ID = {"undefined": -1, **{stype: code for code, stype in enumerate(STORAGE_TYPES)}}
_parse_shape = attributes.parser_for(tuple[int, ...])[0]


class NDArray(NdMethods, Arithmetic):
    """An n-dimensional array. Operations on it return at once, and the engine computes them in the background."""

    __slots__ = ()
    _family = ND

    def __init__(self, handle: None = None, writable: bool = True) -> None:
        if handle is not None or not writable:
            raise MXNetError("NDArray is not made directly: use functions such as `array` and `zeros`.")

    @property
    def dtype(self) -> Any:
        """The NumPy class of the elements."""
        return self._dtype.type

    @property
    def ctx(self) -> Context:
        """The device that holds the array."""
        return self.context

    device = ctx

    @property
    def stype(self) -> str:
        """The storage type: 'default', which is dense, 'row_sparse' or 'csr'."""
        return "default"

    def tostype(self, stype: str) -> Any:
        """Return a copy with a storage type: 'default', 'row_sparse' or 'csr'."""
        return self._family["cast_storage"](self, stype=stype)

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("A 0-d array has no length.")
        return self.shape[0]

    def __iter__(self) -> Iterator[Any]:
        return (self[row] for row in range(len(self)))

    def __repr__(self) -> str:
        if self._entry is not None:
            return f"<traced array {self._entry.node.name}>"
        return f"\n{self.asnumpy()}\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"

    __getitem__ = _subscripts.get_item
    __setitem__ = _subscripts.set_item
    _basic_indexing_slice_is_contiguous = staticmethod(_subscripts.gives_view)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        if copy is False:
            raise ValueError("An array of gluonic cannot become a NumPy array without a copy.")
        return self.asnumpy() if dtype is None else self.asnumpy().astype(dtype, copy=False)

    __dlpack__ = to_dlpack_for_read = to_dlpack_for_write = _sharing.to_dlpack
    __dlpack_device__ = _sharing.dlpack_device
    __cuda_array_interface__ = property(_sharing.cuda_array_interface)

    def asscalar(self) -> Any:
        """Return the only element, as a NumPy scalar."""
        if self.size != 1:
            raise ValueError(f"An array of shape {self.shape} is not a single number.")
        return self.asnumpy().reshape(())[()]

    def item(self, *index: Any) -> Any:
        """Return the only element, or the one at an index, as a Python number."""
        return self.asnumpy().item(*index)

    def tolist(self) -> Any:
        """Return the elements as nested lists of Python numbers."""
        return self.asnumpy().tolist()

    def __bool__(self) -> bool:
        if self.size > 1:
            raise ValueError(f"The truth of an array of shape {self.shape} is ambiguous: reduce it first.")
        return bool(self.size and self.asscalar())

    def __float__(self) -> float:
        return float(self.asscalar())

    def __int__(self) -> int:
        return int(self.asscalar())

    def _as_operand(self, other: Any) -> Any:
        """Convert the other side of an arithmetic operator, if it is host data."""
        if not isinstance(other, np.ndarray | list | tuple):
            return NotImplemented
        return from_data(type(self), other, self.context, None)

    def _may_view(self) -> bool:
        """Whether a view may stand for an operator's result: a graph or a tape would not see it."""
        return not (modes.current_trace() or (self._is_tracked and modes.is_recording()))

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        """Return a view with another shape, by the codes of the `reshape` operator."""
        if modes.current_trace() or not kwargs.keys() <= {"shape", "reverse"} or bool(shape) == ("shape" in kwargs):
            return _subscripts.as_view(super().reshape(*shape, **kwargs))
        codes = _parse_shape(one_tuple(shape) if shape else kwargs["shape"])
        sizes = decode_shape(codes, self.shape, kwargs.get("reverse", False))
        if math.prod(sizes) != self.size or min(sizes, default=0) < 0:
            raise MXNetValueError(
                f"reshape: cannot reshape {self.shape}, which has {self.size} elements, into {codes}."
            )
        return _recorded_view(self, sizes)

    def _reshaped_by(self, operator: str, inplace: bool, **kwargs: Any) -> Any:
        result = self._family[operator](self, **kwargs)
        return view(self, result.shape) if inplace and self._may_view() else result

    def flatten(self, inplace: bool = False) -> Any:
        """Keep the first axis, and merge the others. With `inplace`, the result is a view."""
        return self._reshaped_by("flatten", inplace)

    def expand_dims(self, axis: int, inplace: bool = False) -> Any:
        """Insert an axis of size 1. With `inplace`, the result is a view."""
        return self._reshaped_by("expand_dims", inplace, axis=axis)

    def squeeze(self, axis: Any = None, inplace: bool = False) -> Any:
        """Remove axes of size 1. With `inplace`, the result is a view."""
        return self._reshaped_by("squeeze", inplace, axis=axis)

    def broadcast_like(self, other: Any, *args: Any, **kwargs: Any) -> Any:
        """Stretch axes of size 1 to the shape of `other`."""
        return self._family["broadcast_like"](self, other, *args, **kwargs)

    def slice_assign(self, rhs: NDArray, begin: Any, end: Any, step: Any) -> Any:
        """Write `rhs` to the place that `slice` reads, and return this array."""
        return self._family["_slice_assign"](self, rhs, begin, end, step, out=self)

    def slice_assign_scalar(self, value: float, begin: Any, end: Any, step: Any) -> Any:
        """Fill the place that `slice` reads with a number, and return this array."""
        return self._family["_slice_assign_scalar"](self, value, begin, end, step, out=self)

    def astype(self, dtype: Any, copy: bool = True) -> Any:  # type: ignore[override]
        """Convert to another dtype. Without `copy`, an array that has it already is returned itself."""
        dtype = dtypes.as_dtype(dtype)
        return self if not copy and dtype == self._dtype else self._family["cast"](self, dtype=dtype)

    def copy(self) -> Any:
        """Return a copy on the same device."""
        return self._family["identity"](self)

    def copyto(self, other: NDArray | Context) -> Any:
        """Copy into an array of the same shape, converting the dtype, or to a new array on a device."""
        if isinstance(other, Context):
            return self._family["identity"](self, ctx=require_usable(other))
        if not isinstance(other, NDArray):
            raise TypeError(f"copyto takes an array or a device, not {type(other).__name__}.")
        return self._family["identity"](self, out=other)

    def as_in_context(self, context: Context) -> Any:
        """Return the array itself if it is on that device, else a copy there."""
        return self if context == self.context else self.copyto(require_usable(context))

    def as_in_ctx(self, ctx: Context) -> Any:
        """Return the array itself if it is on that device, else a copy there."""
        return self.as_in_context(ctx)

    def to_device(self, device: Context) -> Any:
        """Return the array itself if it is on that device, else a copy there."""
        return self.as_in_context(device)

    def as_nd_ndarray(self) -> Any:
        """Return an `nd` array that shares this one's memory and gradient."""
        return self._alias(NDArray, True) if self._family.is_np else self

    def as_np_ndarray(self) -> Any:
        """Return an `np` array that shares this one's memory and gradient."""
        return self if self._family.is_np else self._alias(np_class(), True)

    def detach(self) -> Any:
        """Return an array on the same memory, through which no gradient flows."""
        return self._family["stop_gradient"](self) if modes.current_trace() else self._alias(type(self), False)

    def attach_grad(self, grad_req: str = "write", stype: str | None = None) -> None:
        """Give the array a `grad`, which `backward` overwrites ('write') or adds to ('add').

        Its storage type is `stype`, by default the array's own.
        """
        mark_variable(self, self.detach()._zeros_as(stype or self.stype), grad_req)

    def _zeros_as(self, stype: str) -> Any:
        if stype == self.stype:
            return self.zeros_like()
        return importlib.import_module("gluonic.ndarray.sparse").zeros(stype, self.shape, self.context, self._dtype)

    def drop_grad(self) -> None:
        """Free the array's `grad`, which `backward` then no longer computes."""
        if (variable := tape.variable_of(self)) is not None:
            variable.grad = None

    @property
    def grad(self) -> Any:
        """The gradient that `backward` computed, or None without `attach_grad`."""
        variable = tape.variable_of(self)
        if variable is None or variable.grad is None:
            return None
        is_np = self._family.is_np and variable.grad.stype == "default"
        return variable.grad.as_np_ndarray() if is_np else variable.grad.as_nd_ndarray()

    @property
    def _fresh_grad(self) -> bool:
        variable = tape.variable_of(self)
        return variable is not None and variable.is_fresh

    @_fresh_grad.setter
    def _fresh_grad(self, is_fresh: bool) -> None:
        if (variable := tape.variable_of(self)) is not None:
            variable.is_fresh = is_fresh

    def backward(self, out_grad: NDArray | None = None, retain_graph: bool = False, train_mode: bool = True) -> None:
        """Compute the gradients of all marked arrays that this one was recorded from. `out_grad` defaults to ones."""
        differentiate([self], [out_grad], None, retain_graph, False, train_mode)

    def _to_host(self) -> Any:
        """Return the form that files hold."""
        return self.asnumpy()

    def __copy__(self) -> Any:
        return self.detach().copy()

    def __deepcopy__(self, memo: Any) -> Any:
        return self.detach().copy()

    def __reduce__(self) -> tuple[Any, ...]:
        from gluonic._formats.arrays import encode_record

        state = {"handle": bytearray(encode_record(self.asnumpy()))}
        if self.context != Context("cpu"):
            state["context"] = self.context  # type: ignore[assignment]
        return type(self), (None,), state

    def __setstate__(self, state: dict[str, Any]) -> None:
        from gluonic._formats.arrays import decode_record

        data = decode_record(state["handle"])
        if data is None:  # MXNet's null array, which is as blank as this one
            return
        if not isinstance(data, np.ndarray):
            raise MXNetError("Cannot load a pickled NDArray: it holds a sparse array.")
        restored = from_data(NDArray, data, state.get("context", Context("cpu")), data.dtype)
        if self._has_data and (self.shape, self._dtype) == (data.shape, data.dtype):
            restored.copyto(self)
        else:
            self._adopt(restored)


ND.add_methods(NDArray, "nd", (name for name in ND_METHODS if name not in vars(NDArray)))
register_class(NDArray, False)


def _recorded_view(array: NDArray, shape: tuple[int, ...]) -> NDArray:
    result = view(array, shape)
    if array._is_tracked and modes.is_recording():
        tape.record_call([array], [result], _ViewGradient(array, shape))
    return result


class _ViewGradient:
    """Gives a gradient the shape from before a view, again without a copy."""

    def __init__(self, array: NDArray, shape: tuple[int, ...]) -> None:
        self._before, self._after, self._dtype = array.shape, shape, array._dtype

    def __call__(self, gradients: list[NDArray]) -> list[NDArray]:
        dense = gradients[0] if gradients[0].stype == "default" else gradients[0].tostype("default")
        return [_recorded_view(dense.astype(self._dtype, copy=False), self._before)]

    @property
    def call(self) -> tuple[Any, ...]:
        """The operator call that `get_symbol` puts in its place."""
        return ND["reshape"], (spec_of(self._before, self._dtype),), {"shape": self._after}


def np_class() -> type[NDArray]:
    return array_class(True) or importlib.import_module("gluonic.numpy.multiarray").ndarray


def from_data(kind: type[NDArray], source: Any, context: Context | None, dtype: Any) -> Any:
    """Copy host data, or an array, to a new array. The dtype defaults to an array's own, else to float32."""
    if isinstance(source, NDArray):
        copy = source.detach().astype(source._dtype if dtype is None else dtype)
        return copy.as_in_context(context or current_context())._alias(kind, False)
    context = require_usable(context)
    dtype = dtypes.float32 if dtype is None else dtypes.as_dtype(dtype)
    try:
        data = np.asarray(source)
        if data.dtype.kind in "OV" and not dtypes.is_bfloat16(data.dtype):
            data = _from_objects(data, dtype)
        if not dtypes.is_real(data.dtype):
            raise TypeError(f"its elements are of dtype {data.dtype}")
    except (TypeError, ValueError, OverflowError) as error:
        raise _DataError(f"Cannot make an array of real numbers from this {type(source).__name__}: {error}") from None
    if isinstance(source, list | tuple) and data.dtype.kind == "f" and dtype in (dtypes.int64, dtypes.uint64):
        data = np.array(source, object).astype(dtype)  # NumPy reads a list of large and small integers as floats
    with np.errstate(all="ignore"):
        return from_host(kind, data, dtype, context)


def _from_objects(data: np.ndarray, dtype: dtypes.DType) -> np.ndarray:
    if data.dtype.kind == "V":
        return data.view(dtypes.as_dtype(data.dtype))
    if any(item is None or isinstance(item, str | bytes) for item in data.flat):
        raise TypeError("it holds None or text")
    return data.astype(dtype)


class _DataError(MXNetError, TypeError, ValueError):
    """Host data that is no array of numbers."""


def mark_variable(array: NDArray, grad: NDArray, grad_req: str) -> None:
    if grad_req not in ("write", "add", "null"):
        raise MXNetError(f"grad_req is {grad_req!r}: use 'write', 'add' or 'null'.")
    if grad.shape != array.shape:
        raise MXNetError(f"A gradient of shape {grad.shape} cannot belong to an array of shape {array.shape}.")
    tape.mark(array, None if grad_req == "null" else grad, grad_req == "add", modes.api_level() == 2)


def differentiate(
    heads: list[NDArray],
    head_grads: list[NDArray | None],
    variables: list[NDArray] | None,
    retain_graph: bool,
    create_graph: bool,
    train_mode: bool,
) -> Any:
    """Check the arguments of `backward` or `grad`, and run the tape."""
    if len(heads) != len(head_grads):
        raise MXNetError(f"backward: there are {len(heads)} heads, but {len(head_grads)} head gradients.")
    was_recording, was_training = modes.set_recording(False), modes.set_training(train_mode)
    try:
        seeds = [_seed(head, seed) for head, seed in zip(heads, head_grads, strict=True)]
        modes.set_recording(create_graph)
        found = tape.sweep(heads, seeds, variables, retain_graph, create_graph)
        return variables and [*map(_stored_like, found, variables)]
    finally:
        modes.set_recording(was_recording)
        modes.set_training(was_training)


def _stored_like(gradient: NDArray | None, variable: NDArray) -> NDArray | None:
    return gradient if gradient is None or gradient.stype == variable.stype else gradient.tostype(variable.stype)


def _seed(head: NDArray, given: NDArray | None) -> NDArray:
    if not (isinstance(head, NDArray) and head._is_tracked):
        raise MXNetError(
            "backward: this array is not on the tape. Compute it inside `with autograd.record():` from an array with "
            "attach_grad(), and pass retain_graph=True to differentiate it more than once."
        )
    if given is None:
        return head.ones_like()
    if not isinstance(given, NDArray) or (given.shape != head.shape and not given.size == head.size == 1):
        if isinstance(given, NDArray) and tape.is_constant(head):  # then nothing would read it
            return head.ones_like()
        shape = getattr(given, "shape", type(given).__name__)
        raise MXNetShapeError(f"backward: the head has shape {head.shape}, but its gradient is {shape}.")
    return given if given.shape == head.shape else view(given, head.shape)
