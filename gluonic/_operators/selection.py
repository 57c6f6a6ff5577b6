"""Operators that select elements by slices or by arrays of indices."""

from typing import Any, Literal

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetIndexError
from gluonic._operators.attributes import Bounds, Count, Scalar
from gluonic._operators.binding import Family
from gluonic._operators.helpers import as_nd_result, distinct_axes, one_axis, require
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value, f


def _window(shape: Shape, begin: Bounds, end: Bounds, step: Bounds) -> dict[str, Shape]:
    step = step or (None,) * len(begin)
    require(
        len(begin) == len(end) == len(step) <= len(shape),
        f"begin {begin}, end {end} and step must be equally long, and no longer than the shape {shape}.",
    )
    require(0 not in step, f"step {step} must have no zero.")
    cuts = [*map(slice, begin, end, step), *(slice(None) for _ in shape[len(begin) :])]
    ranges = [range(size)[cut] for size, cut in zip(shape, cuts, strict=True)]
    return {
        "starts": tuple(taken.start for taken in ranges),
        "sizes": tuple(map(len, ranges)),
        "steps": tuple(taken.step for taken in ranges),
    }


@operator("slice", "crop", "_npi_slice", "_npx_slice")
def slice_operator(data: Value, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Value:
    """Return `data[begin[0]:end[0]:step[0], ...]`, where None means what it does in Python."""
    return p.window(data, **_window(data.shape, begin, end, step))


@operator("slice_axis")
def slice_axis(data: Value, *, axis: int, begin: int, end: int | None = None) -> Value:
    """Return the range from `begin` to `end` along one axis."""
    axis = one_axis(axis, data.shape)
    size = data.shape[axis]
    if not size:  # as in MXNet, any range of an empty axis is empty
        return data
    start, stop = (bound + size if bound < 0 else bound for bound in (begin, size if end is None else end))
    require(0 <= start <= stop <= size, f"the range {begin}:{end} does not lie within axis {axis} of {data.shape}.")
    return p.slice_along(data, axis, start, stop)


@operator("slice_like", "_npx_slice_like")
def slice_like(data: Value, shape_like: Value, *, axes: Shape = ()) -> Value:
    """Cut the given axes, by default all, down to the sizes that they have in `shape_like`."""
    require(axes or data.ndim == shape_like.ndim, f"{data.shape} and {shape_like.shape} differ in rank: give axes.")
    sizes = list(data.shape)
    for axis in distinct_axes(axes or range(data.ndim), data.shape):
        sizes[axis] = shape_like.shape[one_axis(axis, shape_like.shape)]
        require(sizes[axis] <= data.shape[axis], f"axis {axis} of {data.shape} is shorter than in {shape_like.shape}.")
    return p.window(data, starts=(0,) * data.ndim, sizes=tuple(sizes), steps=(1,) * data.ndim)


@operator("_slice_assign", "_crop_assign", "_npi_slice_assign", precision="widest")
def slice_assign(lhs: Value, rhs: Value, *, begin: Bounds, end: Bounds, step: Bounds = ()) -> Value:
    """Return `lhs`, with `rhs` in the place that `slice` reads."""
    place = _window(lhs.shape, begin, end, step)
    rhs.expect_shape(place.pop("sizes"), "rhs", "that is the shape of the slice.")
    return p.update_window(lhs, rhs.astype(lhs.dtype), **place)


@operator("_slice_assign_scalar", "_crop_assign_scalar", "_npi_slice_assign_scalar")
def slice_assign_scalar(data: Value, *, scalar: Scalar = 0, begin: Bounds, end: Bounds, step: Bounds = ()) -> Value:
    """Return the data, with a number all over the place that `slice` reads."""
    filling = scalar.astype(data.dtype).broadcast_to(_window(data.shape, begin, end, step)["sizes"])
    return slice_assign(data, filling, begin=begin, end=end, step=step)


def within(indices: Value, size: int, mode: str) -> Value:
    """Return the indices as a flat int64 vector, clipped or wrapped into range."""
    if size == 0 and indices.size:
        raise MXNetIndexError(f"cannot take {indices.size} elements from an axis of size 0.")
    indices = p.stop_gradient(indices).flatten()
    if mode == "clip" and dtypes.is_float(indices.dtype):  # first, so that huge ones keep their sign
        indices = f.minimum(indices.astype(dtypes.working(indices.dtype)), 2.0**62)
    indices = indices.astype(dtypes.int64)
    if mode == "clip":
        return f.minimum(f.maximum(indices, 0), size - 1)
    return f.mod(indices, size) if mode == "wrap" else indices


@operator("take", "_npi_take")
def take(a: Value, indices: Value, *, axis: int = 0, mode: Literal["clip", "wrap", "raise"] = "clip") -> Value:
    """Select along an axis by an array of indices. `mode` says what to do with one that is out of range."""
    axis = one_axis(axis, a.shape)
    failure = f"take: an index is out of range for axis {axis} of {a.shape}." if mode == "raise" else None
    taken = p.gather(a, within(indices, a.shape[axis], mode), axis=axis, failure=failure)
    return taken.reshape(*p.with_size(a.shape, axis, *indices.shape))


@operator("Embedding", "_npx_embedding", is_sparse=lambda attrs: attrs["sparse_grad"], exact_inputs=("data",))
def embedding(
    data: Value,
    weight: Value,
    *,
    input_dim: Count,
    output_dim: Count,
    dtype: DType | None = None,
    sparse_grad: bool = False,
) -> Value:
    """Look up a row of `weight` for each index. Indices out of range are clipped.

    With `sparse_grad`, the gradient is row-sparse: it has only the rows that were looked up.
    """
    weight.expect_shape((input_dim, output_dim), "weight", "those are input_dim and output_dim.")
    return take(weight, data)  # `dtype` tells a symbol the weight's, which here is known


@operator("pick", "choose_element_0index", "_npx_pick")
def pick(
    data: Value, index: Value, *, axis: int = -1, keepdims: bool = False, mode: Literal["clip", "wrap"] = "clip"
) -> Value:
    """Choose one element along `axis` for each position of the other axes."""
    axis = one_axis(axis, data.shape)
    squeezed, kept = p.with_size(data.shape, axis), p.with_size(data.shape, axis, 1)
    if type(index) is not Value or index.shape != kept:
        index.expect_shape(squeezed, "index", f"that is the data's {data.shape} without axis {axis}.")
    picked = p.pick(data.move_axis(axis, -1).as_matrix(-1), within(index, data.shape[axis], mode))
    return as_nd_result(picked.reshape(*(kept if keepdims else squeezed)))


@operator("batch_take")
def batch_take(a: Value, indices: Value) -> Value:
    """Take one element along the last axis for each index. Indices out of range are clipped."""
    require(a.ndim >= 2, f"a {a.shape} must have at least two axes.")
    rows = a.as_matrix(-1)
    if type(indices) is not Value or indices.size != rows.shape[0]:
        indices.expect_shape(a.shape[:-1], "indices", f"there is one for each row of {a.shape}.")
    return p.pick(rows, within(indices, rows.shape[1], "clip")).reshape(*indices.shape)


@operator("fill_element_0index", precision="exact")
def fill_element_0index(lhs: Value, mhs: Value, rhs: Value) -> Value:
    """Return the matrix `lhs` with, in each row, that row's element of `mhs` in the column that `rhs` gives."""
    require(lhs.ndim == 2, f"lhs {lhs.shape} must be a matrix.")
    for name, vector in (("mhs", mhs), ("rhs", rhs)):
        vector.expect_shape(lhs.shape[:1], name, "there is one element for each row of lhs.")
    is_chosen = f.equal(within(rhs, lhs.shape[1], "clip").as_matrix(1), p.iota(size=lhs.shape[1]))
    return f.where(is_chosen, mhs.astype(lhs.dtype).as_matrix(1), lhs)


@operator("one_hot", "_npx_one_hot")
def one_hot(
    indices: Value, *, depth: int, on_value: Scalar = 1, off_value: Scalar = 0, dtype: DType = dtypes.float32
) -> Value:
    """Add a last axis of size `depth`, with `on_value` at each index. An index out of range leaves its row off."""
    require(depth >= 0, f"depth must not be negative, but is {depth}.")
    is_on = f.equal(indices.astype(dtypes.int64).reshape(*indices.shape, 1), p.iota(size=depth))
    return f.where(is_on, on_value.astype(dtype), off_value.astype(dtype))


@operator("_onehot_encode", precision="exact")
def one_hot_like(lhs: Value, rhs: Value) -> Value:
    """Return the one-hot rows of the indices `lhs`, in the shape and dtype of the matrix `rhs`."""
    require(rhs.ndim == 2, f"rhs {rhs.shape} must be a matrix.")
    lhs.expect_shape(rhs.shape[:1], "lhs", "there is one index for each row of rhs.")
    on, off = (p.constant(value, rhs.dtype) for value in (1, 0))
    return one_hot(lhs, depth=rhs.shape[1], on_value=on, off_value=off, dtype=rhs.dtype)


@front_end("nd.onehot_encode")
def onehot_encode(family: Family, indices: Any, out: Any) -> Any:
    """Fill the matrix `out` with the one-hot rows of a vector of indices."""
    return family["_onehot_encode"](indices, out, out=out)
