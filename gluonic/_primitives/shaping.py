"""Primitives that rearrange elements. Most cost nothing: the back end reads through them by strides."""

import functools
import math
from collections.abc import Sequence
from typing import Any

from gluonic import _primitives as p
from gluonic._base.errors import MXNetError
from gluonic._ext.graph import Node
from gluonic._primitives.core import Primitive, Shape, Type, Value, common_dtype, no_gradient


@Primitive
def boundary(x: Value) -> Type:
    """Marks an operator's input, so that a graph sums gradients in the groups and the order that the tape does."""
    return x.type


boundary.vjp(lambda grad, out, x: (grad,))


@Primitive
def stop_gradient(x: Value) -> Type:
    return x.type


stop_gradient.vjp(no_gradient)


@Primitive
def reshape(x: Value, *, shape: Shape) -> Type:
    if math.prod(shape) != x.size or min(shape, default=0) < 0:
        raise MXNetError(f"cannot reshape {x.shape}, which has {x.size} elements, into {shape}.")
    return shape, x.dtype


reshape.vjp(lambda grad, out, x, shape: (grad.reshape(*x.shape),))


@reshape.shortcut
def _merge_reshapes(x: Value, *, shape: Shape) -> Value | None:
    if x.shape == shape:
        return x
    earlier = x.made_by(reshape)
    return earlier.inputs[0].reshape(*shape) if earlier else None


@Primitive
def transpose(x: Value, *, axes: Shape) -> Type:
    shape = x.shape
    if sorted(axes) != list(range(len(shape))):
        raise MXNetError(f"axes {axes} must name each axis of {shape} once.")
    return tuple([shape[axis] for axis in axes]), x.dtype


def inverse(axes: Sequence[int]) -> Shape:
    return tuple(sorted(range(len(axes)), key=axes.__getitem__))


transpose.vjp(lambda grad, out, x, axes: (grad.transpose(*inverse(axes)),))


@transpose.shortcut
def _merge_transposes(x: Value, *, axes: Shape) -> Value | None:
    if (earlier := x.made_by(transpose)) is None:
        return x if axes == tuple(range(x.ndim)) else None
    merged = _composed(earlier.attrs["axes"], axes)
    return transpose(earlier.inputs[0], axes=merged) if merged else earlier.inputs[0]


@functools.lru_cache(maxsize=1024)
def _composed(first: Shape, second: Shape) -> Shape | None:
    """Return the order of the axes after two transposes, unless they cancel."""
    merged = [first[axis] for axis in second]
    return None if merged == sorted(merged) else tuple(merged)


def broadcast_shapes(*shapes: Shape) -> Shape:
    if shapes.count(longest := max(shapes, key=len)) + shapes.count(()) >= len(shapes):
        return longest
    rank = max(map(len, shapes))
    sizes = [set(column) - {1} for column in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)]
    if any(len(column) > 1 for column in sizes):
        raise MXNetError(
            f"shapes {' and '.join(map(str, shapes))} cannot be broadcast together: "
            "counting from the last axis, sizes must be equal or 1."
        )
    return tuple(column.pop() if column else 1 for column in sizes)


@Primitive
def broadcast(x: Value, *, shape: Shape) -> Type:
    stretchable = not x.shape or all(old in (1, new) for old, new in zip(x.shape[::-1], shape[::-1], strict=False))
    if x.ndim > len(shape) or not stretchable or min(shape, default=0) < 0:
        raise MXNetError(f"cannot broadcast {x.shape} to {shape}: only axes of size 1 stretch.")
    return shape, x.dtype


@broadcast.vjp
def _broadcast_vjp(grad: Value, out: Value, x: Value, *, shape: Shape) -> tuple[Value]:
    padded = (1,) * (len(shape) - x.ndim) + x.shape
    stretched = tuple(axis for axis, size in enumerate(shape) if size != padded[axis])
    return (p.reduce("sum", grad, stretched).reshape(*x.shape),)


@broadcast.shortcut
def _skip_broadcast(x: Value, *, shape: Shape) -> Value | None:
    return x if x.shape == shape else None


def _check_window(shape: Shape, starts: Shape, sizes: Shape, steps: Shape) -> None:
    for length, start, size, step in zip(shape, starts, sizes, steps, strict=True):
        if size < 0 or (all(sizes) and not (0 <= start < length and 0 <= start + (size - 1) * step < length)):
            raise MXNetError(f"a window of {sizes} from {starts} in steps of {steps} does not fit in {shape}.")


@Primitive
def window(x: Value, *shift: Value, starts: Shape, sizes: Shape, steps: Shape) -> Type:
    """A strided slice. `shift`, a run-time scalar, moves it by that many elements of row-major `x`."""
    _check_window(x.shape, starts, sizes, steps)
    return sizes, x.dtype


@window.vjp
def _window_vjp(grad: Value, out: Value, x: Value, *shift: Value, sizes: Shape, **place: Shape) -> tuple[Value]:
    return (update_window(p.full(x.shape, 0, x.dtype), grad, *shift, **place),)


@window.shortcut
def _skip_window(x: Value, *shift: Value, starts: Shape, sizes: Shape, steps: Shape) -> Value | None:
    return x if sizes == x.shape and all(step == 1 for step in steps) else None


def slice_along(x: Value, axis: int, start: int, stop: int) -> Value:
    starts = tuple(start if index == axis else 0 for index in range(x.ndim))
    return window(x, starts=starts, sizes=with_size(x.shape, axis, stop - start), steps=(1,) * x.ndim)


def flip(x: Value, *axes: int) -> Value:
    starts = tuple(size - 1 if axis in axes and x.size else 0 for axis, size in enumerate(x.shape))
    return window(x, starts=starts, sizes=x.shape, steps=tuple(-1 if start else 1 for start in starts))


def with_size(shape: Shape, axis: int, *sizes: int) -> Shape:
    """Return the shape with one axis replaced by any number of others."""
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@Primitive
def update_window(base: Value, update: Value, *shift: Value, starts: Shape, steps: Shape) -> Type:
    """`base` with one of its windows replaced."""
    _check_window(base.shape, starts, update.shape, steps)
    return base.shape, common_dtype(base, update)


@update_window.vjp
def _update_window_vjp(grad: Value, out: Value, base: Value, update: Value, *shift: Value, **place: Any) -> list[Value]:
    hole = p.full(update.shape, 0, update.dtype)
    return [update_window(grad, hole, *shift, **place), window(grad, *shift, sizes=update.shape, **place)]


@Primitive
def concatenate(*parts: Value, axis: int) -> Type:
    if len({(part.ndim, with_size(part.shape, axis)) for part in parts}) > 1:
        raise MXNetError(f"shapes {', '.join(str(part.shape) for part in parts)} must be equal but for axis {axis}.")
    return with_size(parts[0].shape, axis, sum(part.shape[axis] for part in parts)), common_dtype(*parts)


@concatenate.vjp
def _concatenate_vjp(grad: Value, out: Value, *parts: Value, axis: int) -> list[Value]:
    gradients, start = [], 0
    for part in parts:
        gradients.append(slice_along(grad, axis, start, start + part.shape[axis]))
        start += part.shape[axis]
    return gradients


def behind_views(value: Value) -> tuple[Value, list[Node]]:
    """Return what the value is a reshaped or transposed view of, and the nodes that lead from there to it."""
    views: list[Node] = []
    while node := value.made_by(reshape) or value.made_by(transpose):
        views.insert(0, node)
        value = node.inputs[0]
    return value, views


def viewed(value: Value, views: list[Node]) -> Value:
    for view in views:
        value = view.primitive(value, **view.attrs)
    return value
