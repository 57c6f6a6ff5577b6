"""Operators that address elements by their coordinates, and that count them in bins."""

import math
import numbers
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.attributes import Count
from gluonic._operators.binding import Family
from gluonic._operators.helpers import as_nd_result, numbered_outputs, require
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value, f, variates
from gluonic._primitives.ordering import last_at_most


def _each_coordinate(coordinates: Value) -> list[Value]:
    whole = p.stop_gradient(coordinates).astype(dtypes.int64)
    return [p.slice_along(whole, 0, axis, axis + 1).flatten() for axis in range(coordinates.shape[0])]


def rows_at(indices: Value, shape: Shape) -> tuple[Value, Shape]:
    """Return the row that each coordinate names in an array's leading axes, and the shape of what they select."""
    require(
        indices.ndim and 1 <= indices.shape[0] <= len(shape),
        f"the first axis of indices {indices.shape} must hold a coordinate for 1 to {len(shape)} axes of {shape}.",
    )
    rows, valid = p.constant(0, dtypes.int64), p.constant(True, dtypes.bool_)
    for index, size in zip(_each_coordinate(indices), shape, strict=False):
        valid = f.logical_and(valid, f.logical_and(f.greater_equal(index, -size), f.less(index, size)))
        rows = rows * size + f.where(f.less(index, 0), index + size, index)
    depth = indices.shape[0]
    rows = f.where(valid, rows, math.prod(shape[:depth]))  # the kernel refuses a row past the end
    return rows, (*indices.shape[1:], *shape[depth:])


def out_of_range(name: str, shape: Shape) -> str:
    return f"{name}: an index is out of range for an array of shape {shape}."


@operator("gather_nd", "_npi_gather_nd", "_npx_gather_nd")
def gather_nd(data: Value, indices: Value) -> Value:
    """Return `data[indices[0], indices[1], ...]`: the coordinates run down the first axis of `indices`."""
    rows, shape = rows_at(indices, data.shape)
    taken = p.gather(data.as_matrix(indices.shape[0]), rows, axis=0, failure=out_of_range("gather_nd", data.shape))
    return as_nd_result(taken.reshape(*shape))


def _updates(data: Value, indices: Value, shape: Shape) -> tuple[Value, Value]:
    """Return the data as a matrix, and the row of an array of `shape` for which each of its rows is meant."""
    require(min(shape, default=0) >= 0, f"shape {shape} must have no negative size.")
    rows, selected = rows_at(indices, shape)
    if selected or data.size != 1:
        data.expect_shape(selected, "the data", f"that is what indices {indices.shape} select from {shape}.")
    return data.reshape(rows.size, math.prod(shape[indices.shape[0] :])), rows


def _scattered(base: Value, data: Value, indices: Value, name: str) -> Value:
    updates, rows = _updates(data, indices, base.shape)
    matrix, failure = base.as_matrix(indices.shape[0]), out_of_range(name, base.shape)
    return p.scatter_set(matrix, updates.astype(base.dtype), rows, axis=0, failure=failure).reshape(*base.shape)


@operator("scatter_nd")
def scatter_nd(data: Value, indices: Value, *, shape: Shape) -> Value:
    """Return zeros of `shape`, with the data at the coordinates that `gather_nd` reads. Of duplicates the last wins."""
    require(min(shape, default=0) >= 0, f"shape {shape} must have no negative size.")
    return _scattered(p.full(shape, 0, data.dtype), data, indices, "scatter_nd")


@operator("_scatter_set_nd", "_npi_scatter_set_nd", precision="widest")
def scatter_set_nd(lhs: Value, rhs: Value, indices: Value, *, shape: Shape) -> Value:
    """Return `lhs`, with `rhs` at the coordinates that `gather_nd` reads."""
    return _scattered(lhs.expect_shape(shape, "lhs", "that is the attribute shape."), rhs, indices, "_scatter_set_nd")


@operator("_backward_gather_nd")
def scatter_add_nd(data: Value, indices: Value, *, shape: Shape) -> Value:
    """Return what `scatter_nd` does, but with the sum of duplicates."""
    updates, rows = _updates(data, indices, shape)
    size, failure = math.prod(shape[: indices.shape[0]]), out_of_range("_backward_gather_nd", shape)
    totals = p.scatter_add(updates.astype(dtypes.working(data.dtype)), rows, axis=0, size=size, failure=failure)
    return totals.astype(data.dtype).reshape(*shape)


@operator("_ravel_multi_index", "ravel_multi_index", precision="exact")
def ravel_multi_index(data: Value, *, shape: Shape) -> Value:
    """Turn coordinates, which run down the first axis, into row-major places in `shape`, whose first size may be -1."""
    require(
        shape and data.shape[:1] == (len(shape),) and min(shape[1:], default=1) > 0,
        f"the first axis of data {data.shape} must hold a coordinate for each of the positive sizes {shape}.",
    )
    places, *others = _each_coordinate(data)
    for index, size in zip(others, shape[1:], strict=True):
        places = places * size + index
    return as_nd_result(places.astype(data.dtype).reshape(*data.shape[1:]))


@operator("_unravel_index", "unravel_index", precision="exact")
def unravel_index(data: Value, *, shape: Shape) -> Value:
    """Turn row-major places in `shape`, whose first size may be -1, into coordinates down a new first axis."""
    require(shape and min(shape[1:], default=1) > 0, f"shape {shape} must have positive sizes.")
    rest, coordinates = p.stop_gradient(data).astype(dtypes.int64).reshape(1, *data.shape), []
    for size in shape[:0:-1]:
        coordinates.append(f.mod(rest, size))
        rest = f.floor_divide(rest, size)
    return p.concatenate(rest, *reversed(coordinates), axis=0).astype(data.dtype)


def _bin_counts(values: Value, edges: Value) -> Value:
    """A last, extra bin takes NaN and whatever is out of range."""
    count = edges.size - 1
    ascend = f.less_equal(p.slice_along(edges, 0, 0, count), p.slice_along(edges, 0, 1, count + 1))
    edges = variates.checked(edges, ascend, "histogram: the edges must ascend. With NaN in the data, give a range.")
    found = f.minimum(last_at_most(edges, values), count - 1)
    low, high = p.slice_along(edges, 0, 0, 1), p.slice_along(edges, 0, count, count + 1)
    found = f.where(f.logical_and(f.greater_equal(values, low), f.less_equal(values, high)), found, count)
    return p.slice_along(
        p.scatter_add(p.full(found.shape, 1, dtypes.int64), found, axis=0, size=count + 1), 0, 0, count
    )


@operator(
    "_histogram",
    "_npi_histogram",
    omits=lambda attrs: ["bins"] if attrs["bin_cnt"] else [],
    outputs=lambda attrs: numbered_outputs(2),
    precision="exact",
)
def count_in_bins(
    data: Value, bins: Value | None = None, *, bin_cnt: Count | None = None, range: tuple[float, ...] | None = None
) -> list[Value]:
    """Return int64 counts and the bins' edges: `bins`, which ascend, or those of `bin_cnt` equal parts of `range`.

    The parts span the data by default. Each bin has its left edge, and the last has both.
    """
    values = p.stop_gradient(data).flatten().astype(dtypes.float64)
    if bins:
        require(bins.ndim == 1 and bins.size > 1, f"bins {bins.shape} must be a vector of at least two edges.")
        require(range is None, "range goes with bin_cnt: edges that are given need none.")
        edges = p.stop_gradient(bins)
        return [_bin_counts(values, edges.astype(dtypes.float64)), edges]
    assert bin_cnt is not None
    range = (0, 1) if range is None and not values.size else range
    if range is None:
        low, high = (p.reduce(kind, values, (0,)) for kind in ("min", "max"))
    else:
        require(len(range) == 2 and -math.inf < range[0] <= range[1] < math.inf, f"range {range} must be (low, high).")
        low, high = (p.constant([bound], dtypes.float64) for bound in range)
    margin = f.equal(low, high).astype(dtypes.float64) / 2
    low, high = low - margin, high + margin
    edges = p.concatenate(p.iota(size=bin_cnt).astype(dtypes.float64) * ((high - low) / bin_cnt) + low, high, axis=0)
    return [_bin_counts(values, edges), edges.astype(data.dtype if dtypes.is_float(data.dtype) else dtypes.float64)]


@front_end("nd.histogram")
def histogram(family: Family, a: Any, bins: Any = 10, range: Any = None, **options: Any) -> Any:
    """Return the counts and the edges of `bins`: an array of edges, or a number of equal parts of `range`."""
    given = {"bin_cnt" if isinstance(bins, numbers.Integral) else "bins": bins}
    return family["_histogram"](a, range=range, **given, **options)
