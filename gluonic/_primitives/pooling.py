"""Pooling over channels-last arrays. Given the winners, all of it is linear, and each rule is a transpose."""

import math

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.products import WIDE_FLOATS, Geometry


def _pooled(x: Value, *winners: Value, geometry: Geometry) -> Type:
    return (x.shape[0], *geometry.out_size, x.shape[-1]), common_dtype(x, among=WIDE_FLOATS)


def _unpooled(grad: Value, *winners: Value, geometry: Geometry) -> Type:
    return (grad.shape[0], *geometry.in_size, grad.shape[-1]), common_dtype(grad, among=WIDE_FLOATS)


def winner_dtype(geometry: Geometry) -> DType:
    return dtypes.uint8 if math.prod(geometry.kernel) <= 255 else dtypes.int32


@Primitive
def max_pool(x: Value, *, geometry: Geometry) -> list[Type]:
    """Each window's maximum, and the winner's position in its window."""
    shape, dtype = _pooled(x, geometry=geometry)
    return [(shape, dtype), (shape, winner_dtype(geometry))]


pool_take = Primitive(_pooled, "pool_take")
max_unpool = Primitive(_unpooled, "max_unpool")
sum_pool = Primitive(_pooled, "sum_pool")
sum_unpool = Primitive(_unpooled, "sum_unpool")

max_pool.vjp(lambda grad, out, x, geometry: (grad[0] and max_unpool(grad[0], out[1], geometry=geometry),))
pool_take.vjp(lambda grad, out, x, winners, geometry: (max_unpool(grad, winners, geometry=geometry),))
max_unpool.vjp(lambda grad, out, x, winners, geometry: (pool_take(grad, winners, geometry=geometry),))
sum_pool.vjp(lambda grad, out, x, geometry: (sum_unpool(grad, geometry=geometry),))
sum_unpool.vjp(lambda grad, out, x, geometry: (sum_pool(grad, geometry=geometry),))
