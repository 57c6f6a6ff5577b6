"""The functions that MXNet writes to symbol files as `Custom` nodes, because it runs them in NumPy."""

import math
from collections.abc import Callable

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.custom import BUILT_IN
from gluonic._operators.numpy.calling import compiled
from gluonic._operators.numpy.linalg import cholesky_factor
from gluonic._operators.numpy.sets import unravelled
from gluonic._operators.products import matmul
from gluonic._operators.registry import Operator
from gluonic._primitives import Shape, Value, f


def _built_in(body: Callable[..., Value]) -> None:
    BUILT_IN[body.__name__] = Operator(body, ["Custom"], eager=compiled(body))


@_built_in
def resize_fallback(a: Value, *, op_type: str, new_shape: Shape) -> Value:
    if not a.size:
        return p.full(new_shape, 0, a.dtype)
    return p.gather(a.flatten(), f.mod(p.iota(size=max(math.prod(new_shape), 0)), a.size), axis=0).reshape(*new_shape)


@_built_in
def unravel_index_fallback(indices: Value, *, op_type: str, shape: Shape) -> Value:
    return unravelled(indices, shape=shape)


@_built_in
def empty_like_fallback(
    prototype: Value,
    *,
    op_type: str,
    dtype: DType | None = None,
    order: str = "C",
    subok: bool = False,
    shape: Shape | None = None,
) -> Value:
    return p.full(prototype.shape if shape is None else shape, 0, dtype or prototype.dtype)


@_built_in
def mvn_fallback(mean: Value, cov: Value, *, op_type: str, size: Shape | None = None) -> Value:
    factor = cholesky_factor(cov)
    shape = (size or ()) + p.broadcast_shapes(mean.shape, factor.shape[:-1])
    noise = p.normal(p.random_state(), shape=(*shape, 1), dtype=dtypes.working(factor.dtype))
    return mean + matmul(factor, noise).reshape(*shape).astype(mean.dtype)
