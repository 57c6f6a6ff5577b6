"""Functions of `np` that sort, search and count. Where a size depends on the data, only that size is waited for."""

import math
from typing import Any, NamedTuple

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators import coordinates
from gluonic._operators.arranging import is_within
from gluonic._operators.binding import NP, Family
from gluonic._operators.helpers import numbered_outputs, one_axis
from gluonic._operators.masks import places_of
from gluonic._operators.numpy.calling import as_vector, compiled, each_output, require_value
from gluonic._operators.registry import Attributes, Undecided, front_end, operator
from gluonic._primitives import Shape, Value, f, variates
from gluonic._primitives.ordering import running_sum


def _is_ascending(descending: Any, stable: Any, kind: str | None, order: Any) -> bool:
    """1.9.1 has `kind` and `order` in the places of 2.0's `descending` and `stable`. Every sort here is stable."""
    if isinstance(descending, str):
        descending, kind = False, descending
    require_value(kind in (None, "quicksort", "mergesort", "heapsort", "stable"), f"there is no {kind!r} sort.")
    require_value(order is None and not isinstance(stable, str | list), "arrays have no fields to give an order to.")
    return not descending


@front_end("np.sort")
def sort(
    family: Family,
    a: Any,
    axis: int | None = -1,
    descending: Any = False,
    stable: Any = True,
    *,
    kind: str | None = None,
    order: Any = None,
) -> Any:
    """Return the elements in order along an axis, or for None, all of them. NaN counts as the largest."""
    return family["_npi_sort"](family.convert(a), axis, _is_ascending(descending, stable, kind, order))


@front_end("np.argsort")
def argsort(
    family: Family,
    a: Any,
    axis: int | None = -1,
    descending: Any = False,
    stable: Any = True,
    *,
    kind: str | None = None,
    order: Any = None,
) -> Any:
    """Return the int64 indices that put the elements in order along an axis. Ties keep their order."""
    is_ascending = _is_ascending(descending, stable, kind, order)
    return family["_npi_argsort"](family.convert(a), axis, is_ascending, dtypes.int64)


@front_end("np.msort")
def msort(family: Family, a: Any) -> Any:
    """Sort along the first axis."""
    return sort(family, a, 0)


def rows_of(family: Family, array: Any, count: int) -> tuple[Any, ...]:
    """Return the slices along the first axis, of which there are `count`."""
    parts = each_output(family["_npi_split"](array, indices=(), axis=0, sections=count))
    return tuple(family["_np_squeeze"](part, 0) for part in parts)


@operator("_npi_unravel_index")
def unravelled(data: Value, *, shape: Shape) -> Value:
    """Turn row-major places in `shape` into int64 coordinates down a new first axis."""
    places = data.astype(dtypes.int64)
    failure = f"unravel_index: an index is out of range for shape {shape}."
    places = variates.checked(places, is_within(places, 0, math.prod(shape)), failure)
    return coordinates.unravel_index(places, shape=tuple(size or 1 for size in shape))


@front_end("np.unravel_index")
def unravel_index(family: Family, indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    """Turn places in a flattened array into its coordinates, an array for each axis."""
    require_value(order in ("C", "F"), f"unravel_index: order must be 'C' or 'F', not {order!r}.")
    direction = 1 if order == "C" else -1
    sizes = (tuple(shape) if hasattr(shape, "__len__") else (shape,))[::direction]
    return rows_of(family, family["_npi_unravel_index"](family.convert(indices), sizes), len(sizes))[::direction]


@compiled
def _coordinates_in_rows(places: Value, *, shape: Shape) -> Value:
    return coordinates.unravel_index(places, shape=tuple(size or 1 for size in shape) or (1,)).T


def _nonzero(a: Any) -> Any:
    return _coordinates_in_rows(places_of(a.astype(dtypes.bool_, copy=False)), a.shape)


@operator("_npx_nonzero", "_npi_nonzero", eager=_nonzero)
def coordinates_of_nonzero(a: Value) -> Value:
    """Return a row of int64 coordinates for each element that is not zero. A 0-d array counts as a vector."""
    raise Undecided


@front_end("np.argwhere")
def argwhere(family: Family, a: Any) -> Any:
    """Return a row of coordinates for each element that is not zero."""
    a = family.convert(a)
    found = family["_npx_nonzero"](a)
    return family["slice_axis"](found, 1, 0, 0) if getattr(a, "ndim", None) == 0 else found


@front_end("np.nonzero")
def nonzero(family: Family, a: Any) -> tuple[Any, ...]:
    """Return the indices of the elements that are not zero, a vector for each axis."""
    a = family.convert(a)
    return rows_of(family, family["_np_transpose"](family["_npx_nonzero"](a)), max(a.ndim, 1))


@front_end("np.flatnonzero")
def flatnonzero(family: Family, a: Any) -> Any:
    """Return the places of the elements that are not zero, in the flattened array."""
    return family["_np_reshape"](family["_npx_nonzero"](as_vector(family, a)), -1)


@compiled
def _runs(rows: Value, order: Value, *, merges_nan: bool) -> list[Value]:
    """Given the order that sorts the rows, return where in it each run of equal ones starts, and each row's run."""
    count = order.size
    ordered = p.gather(rows, order, axis=0)
    earlier, later = p.slice_along(ordered, 0, 0, max(count - 1, 0)), p.slice_along(ordered, 0, min(count, 1), count)
    differs = f.not_equal(earlier, later)
    differs = f.logical_and(differs, f.logical_not(f.isnan(earlier))) if merges_nan else differs  # NaN sorts last
    changes = p.reduce("sum", differs.astype(dtypes.int64), (1,)).flatten()
    is_first = p.concatenate(p.full((min(count, 1),), True, dtypes.bool_), changes.astype(dtypes.bool_), axis=0)
    runs = running_sum(is_first.astype(dtypes.int64), axis=0) - 1
    bounds = p.concatenate(is_first, p.full((1,), True, dtypes.bool_), axis=0)
    return [bounds, p.scatter_set(runs, runs, order, axis=0)]


def _unique(data: Any, *, return_index: bool, return_inverse: bool, return_counts: bool, axis: int | None) -> list[Any]:
    source = as_vector(NP, data) if axis is None else data
    along = one_axis(axis or 0, source.shape)
    rows = NP["Flatten"](NP["_np_moveaxis"](source.detach(), along, 0))
    order = NP["_arange"](len(rows), dtype=dtypes.int64, ctx=data.context)
    for column in reversed(range(rows.shape[1])):  # stable sorts, from the least significant key
        order = NP["take"](order, argsort(NP, NP["take"](rows[:, column], order)))
    marks, inverse = _runs(rows, order, source.ndim == 1)
    bounds = places_of(marks).as_np_ndarray()
    first = NP["take"](order, bounds[:-1])
    extras = (first, return_index), (inverse, return_inverse), (bounds[1:] - bounds[:-1], return_counts)
    return [NP["take"](source, first, along), *(extra for extra, is_wanted in extras if is_wanted)]


def _unique_outputs(attrs: Attributes) -> list[str]:
    return numbered_outputs(1 + attrs["return_index"] + attrs["return_inverse"] + attrs["return_counts"])


@operator("_npi_unique", outputs=_unique_outputs, eager=_unique)
def distinct(
    data: Value,
    *,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> list[Value]:
    """Return the distinct elements in order, or the distinct slices along `axis`, and what else is asked for."""
    raise Undecided


@front_end("np.unique")
def unique(
    family: Family,
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: int | None = None,
) -> Any:
    """Return the distinct elements in order, or the distinct slices along `axis`.

    The flags add: where each first occurs, which one each element of the input is, and how often each occurs.
    """
    results = each_output(family["_npi_unique"](family.convert(ar), return_index, return_inverse, return_counts, axis))
    return tuple(results) if len(results) > 1 else results[0]


class UniqueAllResult(NamedTuple):
    values: Any
    indices: Any
    inverse_indices: Any
    counts: Any


class UniqueInverseResult(NamedTuple):
    values: Any
    inverse_indices: Any


@front_end("np.unique_all")
def unique_all(family: Family, x: Any) -> UniqueAllResult:
    """Return all that `unique` can, as a named tuple."""
    return UniqueAllResult(*unique(family, x, True, True, True))


@front_end("np.unique_inverse")
def unique_inverse(family: Family, x: Any) -> UniqueInverseResult:
    """Return the distinct elements, and which one each element of the flattened input is."""
    return UniqueInverseResult(*unique(family, x, return_inverse=True))


@front_end("np.unique_values")
def unique_values(family: Family, x: Any) -> Any:
    """Return the distinct elements in order."""
    return unique(family, x)


@compiled
def _extremes(x: Value) -> Value:
    padded = p.concatenate(x.astype(dtypes.int64) + 1, p.full((1,), 1, dtypes.int64), axis=0)
    return p.concatenate(*(p.reduce(kind, padded, (0,)) for kind in ("min", "max")), axis=0) - 1


@compiled
def _totals(x: Value, weights: Value, *, size: int) -> Value:
    dtype = dtypes.int64 if weights.dtype == dtypes.bool_ else weights.dtype
    terms = weights.expect_shape(x.shape, "weights", "there is one for each element.").astype(dtypes.working(dtype))
    return p.scatter_add(terms, x.astype(dtypes.int64), axis=0, size=size).astype(dtype)


def _bincount(data: Any, weights: Any, *, minlength: int, has_weights: bool) -> Any:
    require_value(data.ndim == 1, f"the input {data.shape} must be a vector.")
    data = data.detach()
    least, greatest = _extremes(data).tolist()
    require_value(min(least, minlength) >= 0, f"the input and minlength must not be negative: {least}, {minlength}.")
    weights = weights if has_weights else NP["_npi_full_like"](data, 1, dtypes.int64)
    return _totals(data, weights, max(minlength, greatest + 1 if data.size else 0))


@operator("_npi_bincount", omits=lambda attrs: [] if attrs["has_weights"] else ["weights"], eager=_bincount)
def occurrences(data: Value, weights: Value | None = None, *, minlength: int = 0, has_weights: bool = False) -> Value:
    """Count how often each integer from 0 up occurs, or add up its weights."""
    raise Undecided


@front_end("np.bincount")
def bincount(family: Family, x: Any, weights: Any = None, minlength: int = 0) -> Any:
    """Count how often each integer from 0 up occurs, or add up its weights."""
    weights = None if weights is None else family.convert(weights)
    return family["_npi_bincount"](family.convert(x), weights, minlength, weights is not None)
