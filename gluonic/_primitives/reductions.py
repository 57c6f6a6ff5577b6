"""Reductions. They keep the reduced axes, with size 1."""

import math

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._primitives.core import Primitive, Shape, Type, Value, common_dtype, no_gradient
from gluonic._primitives.pointwise import f
from gluonic._primitives.shaping import concatenate, slice_along
from gluonic._primitives.sources import full

WORKING = (dtypes.float32, dtypes.float64, dtypes.int64, dtypes.uint64)


def _reduction(kind: str) -> Primitive:
    def type_rule(x: Value, *, axes: Shape) -> Type:
        dtype = common_dtype(x, among=WORKING)
        if kind not in ("sum", "prod", "all", "any") and any(x.shape[axis] == 0 for axis in axes):
            raise MXNetError(f"axes {axes} of {x.shape} hold no elements, so there is no {kind}.")
        return _kept(x.shape, axes), dtypes.int64 if kind.startswith("arg") else dtype

    return Primitive(type_rule, kind)


def _kept(shape: Shape, axes: Shape) -> Shape:
    return tuple(1 if axis in axes else size for axis, size in enumerate(shape))


REDUCTIONS = {kind: _reduction(kind) for kind in ("sum", "prod", "max", "min", "argmax", "argmin", "all", "any")}


def reduce(kind: str, x: Value, axes: Shape) -> Value:
    """Reduce any dtype: in the working one, with the result rounded once. The `arg` kinds count in row-major order."""
    is_position = kind.startswith("arg")
    if not axes and not is_position:
        return x
    result = REDUCTIONS[kind](x.astype(dtypes.working(x.dtype)), axes=tuple(sorted(axis % x.ndim for axis in axes)))
    return result if is_position else result.astype(x.dtype)


REDUCTIONS["sum"].vjp(lambda grad, out, x, axes: (grad.broadcast_to(x.shape),))
for _kind in ("argmax", "argmin", "all", "any"):  # the last two give 0 or 1
    REDUCTIONS[_kind].vjp(no_gradient)


@REDUCTIONS["max"].vjp
@REDUCTIONS["min"].vjp
def _extreme_vjp(grad: Value, out: Value, x: Value, *, axes: Shape) -> tuple[Value]:
    return (f.where(f.equal(x, out), grad, 0),)  # as in MXNet, each of several ties gets the whole gradient


@REDUCTIONS["prod"].decomposition
def _product_by_halves(x: Value, *, axes: Shape) -> Value:
    """Multiplications alone, so that derivatives of every order are right at zeros, where `out / x` is not."""
    others = [axis for axis in range(x.ndim) if axis not in axes]
    rows = x.transpose(*axes, *others).as_matrix(len(axes))
    while (count := rows.shape[0]) != 1:
        if count % 2 or count == 0:
            rows = concatenate(rows, full((1, rows.shape[1]), 1, x.dtype), axis=0)
        else:
            rows = slice_along(rows, 0, 0, count // 2) * slice_along(rows, 0, count // 2, count)
    return rows.reshape(*_kept(x.shape, axes))


def mean(x: Value, axes: Shape) -> Value:
    """Average in the dtype of `x`."""
    return reduce("sum", x, axes) / math.prod(x.shape[axis] for axis in axes)
