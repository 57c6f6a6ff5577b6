"""Products of `np`, beside `dot` and `matmul`."""

import numbers
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.arranging import stacked
from gluonic._operators.binding import Family
from gluonic._operators.helpers import distinct_axes, one_axis, product, promoted
from gluonic._operators.numpy.calling import as_vector, np_operator, require_value
from gluonic._operators.rearranging import interleaved
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value
from gluonic._primitives.steering import unstack


@front_end("np.dot")
def dot(family: Family, a: Any, b: Any, out: Any = None) -> Any:
    """Contract the last axis of `a` with the last but one of `b`."""
    return family["_np_dot"](family.convert(a), family.convert(b), out=out)


@front_end("np.matmul")
def matmul(family: Family, a: Any, b: Any, out: Any = None) -> Any:
    """Multiply stacks of matrices, which broadcast. A vector counts as a row on the left and a column on the right."""
    return family["_npi_matmul"](family.convert(a), family.convert(b), out=out)


@operator("_npi_tensordot", precision="widest")
def contracted(a: Value, b: Value, *, a_axes_summed: Shape, b_axes_summed: Shape) -> Value:
    """Sum products over pairs of axes. The other axes of `a` come first, then those of `b`. A 0-d array just scales."""
    if not (a.ndim and b.ndim):
        return p.f.multiply(*promoted(a, b))
    left, right = distinct_axes(a_axes_summed, a.shape), distinct_axes(b_axes_summed, b.shape)
    require_value(
        [a.shape[axis] for axis in left] == [b.shape[axis] for axis in right],
        f"axes {a_axes_summed} of {a.shape} and axes {b_axes_summed} of {b.shape} must have the same sizes.",
    )
    a = a.transpose(*(axis for axis in range(a.ndim) if axis not in left), *left)
    b = b.transpose(*right, *(axis for axis in range(b.ndim) if axis not in right))
    kept = a.ndim - len(left)
    return product(a.as_matrix(kept), b.as_matrix(len(right))).reshape(*a.shape[:kept], *b.shape[len(right) :])


@operator("_npi_tensordot_int_axes", precision="widest")
def contracted_at_the_ends(a: Value, b: Value, *, axes: int) -> Value:
    """Sum products over the last `axes` axes of `a` and the first of `b`."""
    require_value(0 <= axes <= min(a.ndim, b.ndim), f"axes is {axes}, which {a.shape} and {b.shape} do not have.")
    return contracted(a, b, a_axes_summed=tuple(range(-axes, 0)), b_axes_summed=tuple(range(axes)))


@front_end("np.tensordot", "np.linalg.tensordot")
def tensordot(family: Family, a: Any, b: Any, axes: Any = 2) -> Any:
    """Sum products over the last `axes` axes of `a` and the first of `b`, or over two lists of axes."""
    a, b = family.convert(a), family.convert(b)
    if isinstance(axes, numbers.Integral):
        return family["_npi_tensordot_int_axes"](a, b, axes)
    require_value(len(axes) == 2, f"tensordot: axes {axes} must be a count, or the axes of a and those of b.")
    return family["_npi_tensordot"](a, b, *axes)


@front_end("np.inner")
def inner(family: Family, a: Any, b: Any) -> Any:
    """Sum products over the last axis of each array."""
    return tensordot(family, a, b, (-1, -1))


@front_end("np.outer", "np.linalg.outer")
def outer(family: Family, a: Any, b: Any) -> Any:
    """Multiply each element of `a`, down the rows, by each of `b`."""
    return family["_npi_multiply"](family["_np_reshape"](family.convert(a), (-1, 1)), as_vector(family, b))


@front_end("np.vdot")
def vdot(family: Family, a: Any, b: Any) -> Any:
    """Sum the products of two arrays' elements, both flattened."""
    return family["_np_dot"](as_vector(family, a), as_vector(family, b))


@np_operator("_npi_kron", functions="np.kron", precision="float32")
def kron(a: Value, b: Value) -> Value:
    """Return the Kronecker product: a block for each element of `a`, which holds `b` times that element."""
    a, b = promoted(a, b)
    ones = (1,) * max(a.ndim, b.ndim)
    blocks, within = (ones[x.ndim :] + x.shape for x in (a, b))
    spread = a.reshape(*interleaved(blocks, ones)) * b.reshape(*interleaved(ones, within))
    return spread.reshape(*(count * size for count, size in zip(blocks, within, strict=True)))


@operator("_npi_cross", precision="float32")
def cross_product(a: Value, b: Value, *, axisa: int = -1, axisb: int = -1, axisc: int = -1) -> Value:
    """Return cross products of vectors of 3 or 2 components. Two of 2 give only the third component."""
    dtype, axes = dtypes.promote(a.dtype, b.dtype), (one_axis(axisa, a.shape), one_axis(axisb, b.shape))
    require_value(
        {a.shape[axisa], b.shape[axisb]} <= {2, 3},
        f"axis {axisa} of {a.shape} and axis {axisb} of {b.shape} must have 2 or 3 components.",
    )
    wide = dtypes.working(dtype)
    u, v = (unstack(x.astype(dtype).astype(wide), axis) for x, axis in zip((a, b), axes, strict=True))
    if len(u) == len(v) == 2:
        return (u[0] * v[1] - u[1] * v[0]).astype(dtype)
    u, v = ([*components, p.constant(0, wide)][:3] for components in (u, v))
    result = stacked([u[i] * v[j] - u[j] * v[i] for i, j in ((1, 2), (2, 0), (0, 1))])
    return result.move_axis(-1, one_axis(axisc, result.shape)).astype(dtype)


@front_end("np.cross")
def cross(
    family: Family, a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None
) -> Any:
    """Return cross products of vectors along `axisa` and `axisb`, along `axisc`. `axis` stands for all three."""
    axes = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    return family["_npi_cross"](family.convert(a), family.convert(b), *axes)
