"""`np.ndarray`, the array of MXNet 2.0, and the functions that make one from host data."""

import importlib
import operator
import os
from typing import Any

import numpy as onp

from gluonic import ndarray as nd
from gluonic._base import dtypes
from gluonic._base.context import Context, one_device
from gluonic._ext.dispatch import register_class
from gluonic._ext.modes import api_level, current_trace, is_recording
from gluonic._operators.binding import NP
from gluonic._operators.helpers import default_float, or_np_default
from gluonic._operators.methods import NpMethods, is_host_data, require_row_major, show_np_parameters
from gluonic.ndarray import _sharing
from gluonic.ndarray.ndarray import NDArray, from_data
from gluonic.numpy import _protocols

ARRAY_API_VERSIONS = ("2021.10", "2021.12")


def _in_place(name: str) -> Any:
    return lambda self, other: NP.public("np", name)(self, other, out=self)


class ndarray(NpMethods, NDArray):  # type: ignore[misc]
    """An n-dimensional array with NumPy's interface, and gradients."""

    __slots__ = ()
    _family = NP

    __array_ufunc__ = _protocols.array_ufunc
    __array_function__ = _protocols.array_function

    __iand__, __ior__, __ixor__ = map(_in_place, ("bitwise_and", "bitwise_or", "bitwise_xor"))
    __ilshift__, __irshift__, __imatmul__ = map(_in_place, ("bitwise_left_shift", "bitwise_right_shift", "matmul"))

    @property
    def dtype(self) -> Any:
        """The NumPy dtype of the elements."""
        return self._dtype

    @property
    def itemsize(self) -> int:
        """The number of bytes in an element."""
        return self._dtype.itemsize

    @property
    def nbytes(self) -> int:
        """The number of bytes in all elements."""
        return self.size * self.itemsize

    def _as_operand(self, other: Any) -> Any:
        return as_operand(other, self.context) if is_host_data(other) else NotImplemented

    def reshape_view(self, *shape: Any, **kwargs: Any) -> Any:
        """Return a view with another shape, by the codes of `nd.reshape`."""
        return NDArray.reshape(self, *shape, **kwargs)

    def fill(self, value: float) -> None:
        """Set every element to a number."""
        self[...] = value

    def __contains__(self, value: Any) -> bool:
        matches = self == value
        return matches is not False and bool(matches.any())

    def __index__(self) -> int:
        if self.shape or self._dtype.kind not in "iu":
            raise TypeError("Only a 0-d array of integers can serve as an index.")
        return operator.index(self.item())

    def __array_namespace__(self, api_version: str | None = None) -> Any:
        if api_version not in (None, *ARRAY_API_VERSIONS):
            raise ValueError(f"The array API's version {api_version!r} is not one of {', '.join(ARRAY_API_VERSIONS)}.")
        return importlib.import_module("gluonic.numpy")

    def __repr__(self) -> str:
        if self._entry is not None:
            return super().__repr__()
        text = onp.array2string(self.asnumpy(), separator=", ", prefix="array(")
        if not self.size and self.ndim > 1:
            text += f", shape={self.shape}"
        return f"array({text}{'' if self._dtype in (default_float(), dtypes.bool_) else f', dtype={self._dtype}'})"

    def __str__(self) -> str:
        return repr(self) if self._entry is not None else str(self.asnumpy())

    def __format__(self, specification: str) -> str:
        if specification and self.shape:
            raise TypeError(f"The format {specification!r} is for one number, but the array has shape {self.shape}.")
        return format(self.item(), specification) if specification else str(self)


def _holds_gradient(source: Any) -> bool:
    """Whether a detour through the host would cut something in nested lists out of a graph, or off the tape."""
    if isinstance(source, list | tuple):
        return any(map(_holds_gradient, source))
    return hasattr(source, "_family") and not (getattr(source, "_has_data", False) and not source._is_tracked)


def _stacked(source: Any) -> Any:
    return NP.public("np", "stack")([*map(as_operand, source)]) if isinstance(source, list | tuple) else source


def array(object: Any, dtype: Any = None, ctx: Context | None = None, device: Context | None = None) -> ndarray:
    """Copy data to a new array, float32 by default. An array keeps its dtype, and under API 1 so does NumPy's."""
    device = one_device(ctx, device)
    if not hasattr(object, "_family"):
        is_typed = isinstance(object, onp.ndarray) and object.dtype != onp.dtype("O") and api_level() == 1
        dtype = object.dtype if dtype is None and is_typed else dtype
        dtype = default_float() if dtype is None else dtype
    if (is_recording() or current_trace()) and _holds_gradient(object):
        source = _stacked(object)
        copy = NP["_npi_copy"](source) if dtype is None else NP["_npi_cast"](source, dtype=dtype)
        return copy if device is None else copy.to_device(device)
    return from_data(ndarray, object, device, dtype)


def as_operand(operand: Any, device: Context | None = None) -> Any:
    """Convert an argument of a function. Host data keeps its dtype, but Python's floats take the default one."""
    if hasattr(operand, "_family"):
        return operand
    if (is_recording() or current_trace()) and _holds_gradient(operand):
        return _stacked(operand)
    try:
        data = onp.asarray(operand)
    except ValueError:
        return array(operand)  # which says what is wrong
    is_typed = dtypes.is_real(data.dtype) and (data.dtype.kind != "f" or hasattr(operand, "dtype"))
    return from_data(ndarray, data, device, data.dtype if is_typed else default_float())


def asarray(obj: Any, dtype: Any = None, device: Context | None = None, copy: bool | None = None) -> ndarray:
    """Return `array(obj)`, but without a copy if `obj` is such an array already. A Python integer gives int64."""
    if isinstance(obj, NDArray) and not copy:
        converted = obj.as_np_ndarray()
        result = converted if dtype is None else converted.astype(dtype, copy=False)
        result = result if device is None else result.to_device(device)
        if copy is None or result is converted:
            return result
    if copy is False:
        raise ValueError("asarray: copy=False, but this conversion needs a copy. `from_dlpack` shares host memory.")
    return array(obj, type(obj) if dtype is None and type(obj) in (int, bool) else dtype, device)


def empty(
    shape: Any, dtype: Any = None, order: str = "C", ctx: Context | None = None, device: Context | None = None
) -> ndarray:
    """Return an array with arbitrary contents, float32 by default."""
    require_row_major("empty", order)
    return nd.empty(shape, one_device(ctx, device), or_np_default(dtype)).as_np_ndarray()


def from_dlpack(x: Any, *, copy: bool | None = None) -> ndarray:
    """Return an array on the memory of a DLPack capsule, or of another library's array. Strided host data is copied."""
    if isinstance(x, NDArray):
        return asarray(x.detach(), copy=copy)
    is_protected = isinstance(x, onp.ndarray) and not x.flags.writeable
    source, context = (x, Context("cpu")) if is_protected else _sharing.dlpack_to_numpy(x)
    if context.device_type == "gpu":
        shared = _sharing.on_memory_of(ndarray, source, context)
        return shared.copy() if copy else shared
    if copy is False or not (copy or is_protected or not (source.flags.c_contiguous and source.flags.aligned)):
        if is_protected:
            raise ValueError("from_dlpack: copy=False, but read-only memory cannot be shared.")
        return _sharing.on_memory_of(ndarray, source, context)
    return from_data(ndarray, source, context, source.dtype)


def genfromtxt(*args: Any, ctx: Context | None = None, device: Context | None = None, **kwargs: Any) -> ndarray:
    """Read a table of numbers with NumPy's `genfromtxt`, whose arguments and dtype this has. Files default to UTF-8."""
    if isinstance(args[0] if args else kwargs.get("fname"), str | os.PathLike):
        kwargs.setdefault("encoding", "utf-8-sig")  # or a byte order mark would turn the first number into NaN
    table = onp.genfromtxt(*args, **kwargs)
    if not dtypes.is_real(table.dtype):
        raise TypeError(f"genfromtxt: an array cannot hold {table.dtype}. Give one numeric dtype, and no names.")
    return from_data(ndarray, table, one_device(ctx, device), table.dtype)


NP.convert = as_operand
register_class(ndarray, True)

show_np_parameters(NP)
