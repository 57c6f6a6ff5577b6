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
def running_sum(x: Value, *, axis: int) -> Type:
    return x.shape, common_dtype(x, among=WORKING)


running_sum.vjp(lambda grad, out, x, axis: (flip(running_sum(flip(grad, axis), axis=axis), axis),))
