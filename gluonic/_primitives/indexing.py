"""Primitives that read and write along one axis at a vector of int64 indices. A negative one counts from the end.

The kernels check every index. `failure` is the message for one out of range, or None where none can be.
"""

from gluonic._base import dtypes
from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.pointwise import f
from gluonic._primitives.reductions import WORKING
from gluonic._primitives.shaping import with_size
from gluonic._primitives.sources import full, iota


@Primitive
def gather(x: Value, indices: Value, *, axis: int, failure: str | None = None) -> Type:
    return with_size(x.shape, axis, indices.size), x.dtype


@gather.vjp
def _gather_vjp(grad: Value, out: Value, x: Value, indices: Value, *, axis: int, failure: str | None = None) -> list:
    wide = grad.astype(dtypes.working(grad.dtype))
    return [scatter_add(wide, indices, axis=axis, size=x.shape[axis], failure=failure).astype(x.dtype)]


@Primitive
def scatter_add(updates: Value, indices: Value, *, axis: int, size: int, failure: str | None = None) -> Type:
    """Zeros, with the updates added at their indices."""
    return with_size(updates.shape, axis, size), common_dtype(updates, among=WORKING)


scatter_add.vjp(lambda grad, out, updates, indices, size, **where: (gather(grad, indices, **where),))


@Primitive
def scatter_set(base: Value, updates: Value, indices: Value, *, axis: int, failure: str | None = None) -> Type:
    """`base`, with the updates written at their indices. Of several for one index, the last wins."""
    updates.expect_shape(with_size(base.shape, axis, indices.size), "the value", "it must match the indices.")
    return base.shape, common_dtype(base, updates)


@scatter_set.vjp
def _scatter_set_vjp(
    grad: Value, out: Value, base: Value, updates: Value, indices: Value, *, axis: int, failure: str | None = None
) -> list[Value]:
    turns = iota(size=indices.size)
    last_turn = scatter_set(full((base.shape[axis],), 0, dtypes.int64), turns, indices, axis=0, failure=failure)
    won = f.equal(gather(last_turn, indices, axis=0, failure=failure), turns)
    return [
        scatter_set(grad, full(updates.shape, 0, grad.dtype), indices, axis=axis, failure=failure),
        f.where(
            won.reshape(*with_size((1,) * base.ndim, axis, indices.size)),
            gather(grad, indices, axis=axis, failure=failure),
            0,
        ),
    ]


@Primitive
def pick(x: Value, columns: Value) -> Type:
    """From each row of a matrix, the element in the given column, which must be in range."""
    return columns.expect_shape(x.shape[:1], "index", "there is one for each row.").shape, x.dtype


def _flat_places(columns: Value, width: int) -> Value:
    return iota(size=columns.size) * width + columns


@pick.decomposition
def _pick(x: Value, columns: Value) -> Value:
    return gather(x.flatten(), _flat_places(columns, x.shape[1]), axis=0)


def spread(values: Value, columns: Value, width: int) -> Value:
    """Return a matrix of zeros, with each row's value in the given column."""
    wide = values.flatten().astype(dtypes.working(values.dtype))
    flat = scatter_add(wide, _flat_places(columns, width), axis=0, size=columns.size * width)
    return flat.reshape(columns.size, width).astype(values.dtype)


pick.vjp(lambda grad, out, x, columns: (spread(grad, columns, x.shape[1]),))
