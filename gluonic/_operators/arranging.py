"""Small rearrangements and checks that the network operators share."""

from collections.abc import Sequence

from gluonic import _primitives as p
from gluonic._base.dtypes import DType
from gluonic._operators.helpers import require
from gluonic._primitives import Shape, Value, f


def sizes_of(value: Value, name: str, *axes: str | int) -> Shape:
    """Return the shape, which must have these axes. A number fixes a size, and a word only describes one."""
    fits = value.ndim == len(axes) and all(
        isinstance(axis, str) or axis == size for axis, size in zip(axes, value.shape, strict=True)
    )
    require(fits, f"{name} has shape {value.shape}, expected ({', '.join(map(str, axes))}).")
    return value.shape


def image_sizes(data: Value, name: str = "data") -> Shape:
    return sizes_of(data, name, "batch", "channels", "height", "width")


def positive_pair(sizes: Shape, name: str) -> Shape:
    require(len(sizes) == 2 and min(sizes) > 0, f"{name} must be a positive height and width, not {sizes}.")
    return sizes


def positions(size: int, dtype: DType, trailing_axes: int = 0) -> Value:
    """Return 0, 1, 2 and so on, shaped to broadcast along the axis that has `trailing_axes` after it."""
    return p.iota(size=size).astype(dtype).reshape(size, *(1,) * trailing_axes)


def stacked(parts: Sequence[Value], axis: int = -1) -> Value:
    """Broadcast values against each other, and join them along a new axis."""
    shape = p.broadcast_shapes(*(part.shape for part in parts))
    axis %= len(shape) + 1
    return p.concatenate(*(x.broadcast_to(shape).reshape(*shape[:axis], 1, *shape[axis:]) for x in parts), axis=axis)


def padded(x: Value, axis: int, before: int, after: int, value: float = 0) -> Value:
    if not (before or after):
        return x
    head, tail = (p.full(p.with_size(x.shape, axis, size), value, x.dtype) for size in (before, after))
    return p.concatenate(head, x, tail, axis=axis)


def clamped(x: Value, low: Value | float, high: Value | float) -> Value:
    return f.minimum(f.maximum(x, low), high)


def is_within(x: Value, low: Value | float, end: Value | float) -> Value:
    return f.logical_and(f.greater_equal(x, low), f.less(x, end))
