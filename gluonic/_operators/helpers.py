"""What many operators share: axes, promotion, and `nd`'s lack of 0-d arrays."""

import math
from collections.abc import Iterable, Sized
from typing import Any

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError, MXNetValueError
from gluonic._ext.modes import is_np_default_dtype, is_np_shape
from gluonic._primitives import Shape, Value, f

MAX_OUTPUTS = 1 << 20


def or_np_default(dtype: Any) -> Any:
    """Return the dtype, or in place of None float64 if `np_default_dtype` asks for it."""
    return dtypes.float64 if dtype is None and is_np_default_dtype() else dtype


def default_float() -> DType:
    """Return the dtype that `np` gives where integers yield fractions."""
    return dtypes.float64 if is_np_default_dtype() else dtypes.float32


def require(condition: object, message: str) -> None:
    if not condition:
        raise MXNetError(message)


def require_count(name: str, count: int | None, arrays: Sized) -> None:
    require(count in (None, len(arrays)), f"{name} is {count}, but there are {len(arrays)} arrays.")


def require_outputs(count: int) -> None:
    require(count <= MAX_OUTPUTS, f"{count:,} outputs are too many: an operator has at most {MAX_OUTPUTS:,}.")


def always_numbered(count: int) -> list[str]:
    require_outputs(count)
    return [f"output{index}" for index in range(count)]


def numbered_outputs(count: int) -> list[str]:
    return always_numbered(count) if count > 1 else ["output"]


def one_axis(axis: int, shape: Shape, extra: int = 0) -> int:
    """Return an axis counted from 0. `extra` counts the axes that the operator adds."""
    rank = len(shape) + extra
    if not -rank <= axis < rank:
        raise MXNetValueError(f"axis {axis} is out of range for shape {shape}.")
    return axis % rank


def distinct_axes(axes: Iterable[int], shape: Shape) -> Shape:
    resolved = tuple(one_axis(axis, shape) for axis in axes)
    if len(set(resolved)) < len(resolved):
        raise MXNetValueError(f"axes {axes} name an axis of {shape} twice.")
    return resolved


def as_nd_result(value: Value) -> Value:
    """`nd` gives shape (1,) for a single number, unless NumPy's shape rules are on."""
    return value if value.shape or is_np_shape() else value.reshape(1)


def promoted(*values: Value) -> list[Value]:
    dtype = dtypes.promote(*(value.dtype for value in values))
    return [value.astype(dtype) for value in values]


def float_to_compute_in(dtype: DType) -> DType:
    return dtypes.working(dtype) if dtypes.is_float(dtype) else dtypes.float64


def in_floats(*values: Value) -> tuple[DType, list[Value]]:
    """Return the dtype of the result, and the values in the float to compute it in. So the operator rounds once."""
    dtype = dtypes.promote(*[value.dtype for value in values])
    working = float_to_compute_in(dtype)
    return dtype, [value.astype(dtype).astype(working) for value in values]


def power_in_norm(size: Value, exponent: float) -> Value:
    """Raise what is not negative to a power. At 0 the gradient is 0, where an infinite slope would make it NaN."""
    is_zero = f.equal(size, 0)
    size = f.where(is_zero, 1, size)
    return f.where(
        is_zero, 0 if exponent > 0 else math.inf, f.sqrt(size) if exponent == 0.5 else f.power(size, exponent)
    )


def product(a: Value, b: Value, bias: Value | None = None) -> Value:
    """Multiply matrices of any dtypes, and add a bias before rounding."""
    operands = promoted(a, b, *filter(None, [bias]))
    dtype = operands[0].dtype
    a, b, *rest = (x.astype(dtypes.working(dtype) if dtypes.is_float(dtype) else dtypes.int64) for x in operands)
    return (a @ b + rest[0] if rest else a @ b).astype(dtype)
