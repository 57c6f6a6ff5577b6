"""Linear maps whose few sources are named by arrays. Each derivative is another member of the family."""

from gluonic._base import dtypes
from gluonic._primitives.core import Primitive, Shape, Type, Value, common_dtype, no_gradient
from gluonic._primitives.products import WIDE_FLOATS


@Primitive
def tap_sum(x: Value, weights: Value, indices: Value) -> Type:
    """`out[o, m] = sum(weights[m, k] * x[o, indices[m, k]])`, for `x` of rank 3. An index out of range adds nothing."""
    weights.expect_shape(indices.shape, "the weights", "there is one for each index.")
    return (x.shape[0], indices.shape[0], x.shape[2]), common_dtype(x, weights, among=WIDE_FLOATS)


@Primitive
def tap_spread(rows: Value, weights: Value, indices: Value, *, size: int) -> Type:
    """The transpose of `tap_sum`."""
    return (rows.shape[0], size, rows.shape[2]), common_dtype(rows, weights, among=WIDE_FLOATS)


@Primitive
def tap_dots(x: Value, rows: Value, indices: Value) -> Type:
    """`out[m, k] = sum(x[:, indices[m, k]] * rows[:, m])`, or 0 for an index out of range."""
    return indices.shape, common_dtype(x, rows, among=WIDE_FLOATS)


tap_sum.vjp(lambda g, out, x, weights, at: (tap_spread(g, weights, at, size=x.shape[1]), tap_dots(x, g, at)))
tap_spread.vjp(lambda g, out, rows, weights, at, size: (tap_sum(g, weights, at), tap_dots(g, rows, at)))
tap_dots.vjp(lambda g, out, x, rows, at: (tap_spread(rows, g, at, size=x.shape[1]), tap_sum(x, g, at)))


@Primitive
def region_mean(images: Value, lattices: Value) -> Type:
    """Average bilinear samples of channels-last images over each lattice of points.

    A lattice is nine float64: the image, the first point's y and x, the y and x of a step down and of a step across,
    and the numbers of rows and of columns.
    """
    return (lattices.shape[0], images.shape[-1]), common_dtype(images, among=WIDE_FLOATS)


@Primitive
def region_spread(pooled: Value, lattices: Value, *, shape: Shape) -> Type:
    """The transpose of `region_mean`."""
    return shape, pooled.dtype


region_mean.vjp(lambda grad, out, images, lattices: (region_spread(grad, lattices, shape=images.shape),))
region_spread.vjp(lambda grad, out, pooled, lattices, shape: (region_mean(grad, lattices),))


@Primitive
def region_argmax(images: Value, cells: Value) -> Type:
    """The flat place of each channel's maximum, or -1, in each range of int64 (image, top, left, bottom, right)."""
    common_dtype(images, among=WIDE_FLOATS)
    return (cells.shape[0], images.shape[-1]), dtypes.int64


region_argmax.vjp(no_gradient)
