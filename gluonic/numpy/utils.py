"""Constants, dtypes, and the functions that describe arrays without computing on them."""

from math import e, inf, nan, pi
from typing import Any

import numpy as onp
from numpy import (
    bool_,
    dtype,
    float16,
    float32,
    float64,
    int8,
    int16,
    int32,
    int64,
    newaxis,
    promote_types,
    uint8,
    uint16,
    uint32,
    uint64,
)

from gluonic._base import dtypes
from gluonic._operators.binary import dtype_beside, is_number
from gluonic.ndarray import _sharing
from gluonic.ndarray.ndarray import NDArray

# fmt: off
__all__ = [  # noqa: RUF022
    "NAN", "NINF", "NZERO", "NaN", "PINF", "PZERO", "e", "inf", "nan", "newaxis", "pi",
    "bool_", "dtype", "float16", "float32", "float64", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32",
    "uint64", "boolean_dtypes", "floating_dtypes", "integer_dtypes", "numeric_dtypes",
    "can_cast", "finfo", "iinfo", "promote_types", "result_type", "set_printoptions",
    "may_share_memory", "ndim", "shape", "shares_memory", "size",
]
# fmt: on

NAN = NaN = nan
PINF, NINF, PZERO, NZERO = inf, -inf, 0.0, -0.0

boolean_dtypes = [dtypes.bool_]
integer_dtypes = [dtype(kind) for kind in (int8, int16, int32, int64, uint8, uint16, uint32, uint64)]
floating_dtypes = [dtypes.float16, dtypes.float32, dtypes.float64]
numeric_dtypes = [*integer_dtypes, *floating_dtypes]


def _dtype_of(given: Any) -> dtypes.DType:
    is_array = hasattr(given, "_family") or isinstance(given, onp.ndarray | onp.generic)
    return dtypes.as_dtype(given.dtype if is_array else given)


def finfo(dtype: Any) -> Any:
    """Return the limits of a float dtype, or of an array's: `bits`, `eps`, `max`, `min`, `smallest_normal` and more."""
    return dtypes.float_limits(_dtype_of(dtype))


def iinfo(dtype: Any) -> Any:
    """Return the limits of an integer dtype, or of an array's: `bits`, `max` and `min`."""
    return onp.iinfo(_dtype_of(dtype))


def can_cast(from_: Any, to: Any, casting: Any = "safe") -> bool:
    """Return whether NumPy's rule allows a cast from a dtype, or an array's, to another."""
    return onp.can_cast(_dtype_of(from_), _dtype_of(to), casting)


def result_type(*arrays_and_dtypes: Any) -> dtypes.DType:
    """Return the dtype that operands are converted to: the widest, where any float outranks any integer."""
    numbers = [given for given in arrays_and_dtypes if is_number(given)]
    typed = [_dtype_of(given) for given in arrays_and_dtypes if not is_number(given)]
    if not typed:
        return onp.result_type(*numbers)
    result = dtypes.promote(*typed)
    if dtypes.is_float(result) and not any(map(dtypes.is_float, typed)):
        raise TypeError("result_type: no integer dtype holds both uint64 and signed integers. Cast one of them.")
    for number in numbers:
        result = dtype_beside(result, onp.asarray(number).dtype)
    return result


def set_printoptions(precision: int | None = None, threshold: int | None = None, **kwarg: Any) -> None:
    """Set how arrays are printed. The options are NumPy's, and apply to its arrays too."""
    onp.set_printoptions(precision, threshold, **kwarg)


def shape(a: Any) -> tuple[int, ...]:
    """Return the size of each axis."""
    return a.shape if hasattr(a, "_family") else onp.shape(a)


def ndim(a: Any) -> int:
    """Return the number of axes."""
    return len(shape(a))


def size(a: Any, axis: int | None = None) -> int:
    """Return the number of elements, or the size of one axis."""
    if axis is not None:
        return shape(a)[axis]
    return a.size if hasattr(a, "_family") else onp.size(a)


def _memory_of(array: Any) -> Any:
    return _sharing.numpy_view(array) if isinstance(array, NDArray) else array


def shares_memory(a: Any, b: Any, max_work: int | None = None) -> bool:
    """Return whether two arrays, ours or NumPy's, have an element in the same memory. The answer is always exact."""
    return onp.shares_memory(_memory_of(a), _memory_of(b))


def may_share_memory(a: Any, b: Any, max_work: int | None = None) -> bool:
    """Return whether the memory of two arrays overlaps. For arrays of ours, that is `shares_memory`."""
    return onp.may_share_memory(_memory_of(a), _memory_of(b))
