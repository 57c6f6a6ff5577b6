"""`np.ndarray`, the array of MXNet 2.0, and the functions that make one from host data."""

import operator
from typing import Any

import numpy as onp

from gluonic import ndarray as nd
from gluonic._base import dtypes
from gluonic._base.context import Context, one_device
from gluonic._base.errors import MXNetError
from gluonic._ext.dispatch import register_class
from gluonic._ext.modes import api_level
from gluonic._operators.binding import NP
from gluonic._operators.helpers import or_np_default
from gluonic._operators.methods import NP_METHODS, NpMethods
from gluonic.ndarray.ndarray import NDArray, from_data


class ndarray(NpMethods, NDArray):  # type: ignore[misc]
    """An n-dimensional array with NumPy's interface, and gradients."""

    __slots__ = ()
    _family = NP

    @property
    def dtype(self) -> Any:
        """The NumPy dtype of the elements."""
        return self._dtype

    def __index__(self) -> int:
        if self.shape or self._dtype.kind not in "iu":
            raise TypeError("Only a 0-d array of integers can serve as an index.")
        return operator.index(self.item())

    def __repr__(self) -> str:
        if self._entry is not None:
            return super().__repr__()
        text = onp.array2string(self.asnumpy(), separator=", ", prefix="array(")
        if not self.size and self.ndim > 1:
            text += f", shape={self.shape}"
        return f"array({text}{'' if self._dtype in (dtypes.float32, dtypes.bool_) else f', dtype={self._dtype}'})"

    def __str__(self) -> str:
        return repr(self) if self._entry is not None else str(self.asnumpy())

    def __format__(self, specification: str) -> str:
        return (
            format(self.item(), specification) if specification and not self.shape else format(str(self), specification)
        )


def array(object: Any, dtype: Any = None, ctx: Context | None = None, device: Context | None = None) -> ndarray:
    """Copy data to a new array, float32 by default. An array keeps its dtype, and under API 1 so does NumPy's."""
    if dtype is None and isinstance(object, onp.ndarray) and object.dtype != onp.dtype("O") and api_level() == 1:
        dtype = object.dtype
    return from_data(
        ndarray, object, one_device(ctx, device), dtype if isinstance(object, NDArray) else or_np_default(dtype)
    )


def asarray(obj: Any, dtype: Any = None, device: Context | None = None) -> ndarray:
    """Return `array(obj)`, but without a copy if `obj` is such an array already."""
    if not isinstance(obj, NDArray):
        return array(obj, dtype, device)
    converted = obj.as_np_ndarray() if dtype is None else obj.as_np_ndarray().astype(dtype, copy=False)
    return converted if device is None else converted.to_device(device)


def empty(
    shape: Any, dtype: Any = None, order: str = "C", ctx: Context | None = None, device: Context | None = None
) -> ndarray:
    """Return an array with arbitrary contents, float32 by default."""
    if order != "C":
        raise MXNetError(f"empty: order={order!r} is not available: arrays are row-major.")
    return nd.empty(shape, one_device(ctx, device), or_np_default(dtype)).as_np_ndarray()


NP.add_methods(ndarray, "np", NP_METHODS)
NP.convert = lambda operand: operand if hasattr(operand, "_family") else array(operand)
register_class(ndarray, True)
