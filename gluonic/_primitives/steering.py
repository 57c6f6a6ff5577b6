"""Primitives that compute nothing, but decide how gradients flow."""

from gluonic._primitives.core import Primitive, Rule, Type, Value
from gluonic._primitives.shaping import concatenate, slice_along, with_size
from gluonic._primitives.sources import full


@Primitive
def custom_gradient(result: Value, *inputs: Value, rule: Rule) -> Type:
    """`result`, but with `rule(grad, result, *inputs)` as the gradient of the first input, and none for the others.

    The rule must use no values but its arguments, since passes replace those of the graph.
    """
    return result.type


custom_gradient.decomposition(lambda result, *inputs, rule: result)
custom_gradient.vjp(lambda grad, out, result, *inputs, rule: (None, rule(grad, out, *inputs)))


@Primitive
def partition(x: Value, *, axis: int, sizes: tuple[int, ...]) -> list[Type]:
    """Consecutive slices that cover an axis. Their gradients are joined once, where each window's fills an array."""
    return [(with_size(x.shape, axis, size), x.dtype) for size in sizes]


@partition.decomposition
def _partition(x: Value, *, axis: int, sizes: tuple[int, ...]) -> list[Value]:
    parts, start = [], 0
    for size in sizes:
        parts.append(slice_along(x, axis, start, start + size))
        start += size
    return parts


@partition.vjp
def _partition_vjp(grad: list[Value | None], out: list[Value], x: Value, *, axis: int, sizes: object) -> list[Value]:
    if isinstance(grad, Value):
        return [grad]
    return [concatenate(*(g or full(part.shape, 0, x.dtype) for g, part in zip(grad, out, strict=True)), axis=axis)]


def equal_parts(x: Value, axis: int, count: int) -> list[Value]:
    return partition(x, axis=axis % x.ndim, sizes=(x.shape[axis] // count,) * count)


def unstack(x: Value, axis: int) -> list[Value]:
    return [part.reshape(*with_size(x.shape, axis % x.ndim)) for part in equal_parts(x, axis, x.shape[axis])]
