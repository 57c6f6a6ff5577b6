"""Primitives that go through an axis in turn: sorting, and running sums."""

from gluonic._base import dtypes
from gluonic._primitives.core import Primitive, Type, Value, common_dtype, no_gradient
from gluonic._primitives.reductions import WORKING
from gluonic._primitives.shaping import flip


@Primitive
def order(x: Value, *, k: int, descending: bool) -> Type:
    """The columns of the first `k` elements of each row, once sorted. Ties keep their order, and NaN is the largest."""
    common_dtype(x, among=WORKING)
    return (x.shape[0], k), dtypes.int64


order.vjp(no_gradient)


@Primitive
def running_sum(x: Value, *, axis: int, in_float16: bool = False) -> Type:
    """With `in_float16`, each float32 sum is rounded to float16 before the next. Those of the gradient are not."""
    return x.shape, common_dtype(x, among=WORKING)


running_sum.vjp(lambda grad, out, x, axis, **rounding: (flip(running_sum(flip(grad, axis), axis=axis), axis),))


@Primitive
def true_places(mask: Value) -> list[Type]:
    """The row-major places of a bool array's true elements, followed by arbitrary numbers; and their count."""
    common_dtype(mask, among=(dtypes.bool_,))
    return [((mask.size,), dtypes.int64), ((), dtypes.int64)]


true_places.vjp(no_gradient)


@Primitive
def last_at_most(edges: Value, values: Value) -> Type:
    """For each value, the index of the last of the ascending edges that is not above it, or else 0."""
    common_dtype(edges, values, among=(dtypes.float64,))
    return values.shape, dtypes.int64


last_at_most.vjp(no_gradient)
