"""Functions of `np` that take differences, interpolate, evaluate polynomials and make histograms."""

import numbers
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.attributes import Scalar
from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family
from gluonic._operators.helpers import one_axis
from gluonic._operators.numpy.calling import as_doubles, each_output, np_operator, require_value
from gluonic._operators.numpy.joining import concatenate
from gluonic._operators.ordering import argsort
from gluonic._operators.registry import Attributes, front_end, operator
from gluonic._primitives import Value, f
from gluonic._primitives.ordering import last_at_most
from gluonic._primitives.steering import unstack


@operator("_npi_diff")
def differences(a: Value, *, n: int = 1, axis: int = -1) -> Value:
    """Subtract from each element along `axis` the one before it, `n` times over."""
    require_value(n >= 0, f"n must not be negative, but is {n}.")
    axis = one_axis(axis, a.shape)
    x = a if a.dtype == dtypes.bool_ else a.astype(dtypes.working(a.dtype))
    for size in range(a.shape[axis], 0, -1)[:n]:
        later, earlier = p.slice_along(x, axis, 1, size), p.slice_along(x, axis, 0, size - 1)
        x = f.not_equal(later, earlier) if a.dtype == dtypes.bool_ else later - earlier
    return x.astype(a.dtype)


@front_end("np.diff")
def diff(family: Family, a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    """Subtract from each element along `axis` the one before it, `n` times over, after joining on any ends."""
    a = family.convert(a)
    if n and not (prepend is None and append is None):
        edge = p.with_size(a.shape, one_axis(axis, a.shape), 1)
        parts = [family.convert(part) for part in (prepend, a, append) if part is not None]
        a = concatenate(family, [x if x.ndim else family["_npi_broadcast_to"](x, edge) for x in parts], axis)
    return family["_npi_diff"](a, n, axis)


def _omits_ends(attrs: Attributes) -> list[str]:
    return [end for end in ("to_begin", "to_end") if not attrs[f"{end}_arr_given"]]


@operator("_npi_ediff1d", omits=_omits_ends)
def flat_differences(
    ary: Value,
    to_begin: Value | None = None,
    to_end: Value | None = None,
    *,
    to_begin_arr_given: bool = False,
    to_end_arr_given: bool = False,
    to_begin_scalar: Scalar | None = None,
    to_end_scalar: Scalar | None = None,
) -> Value:
    """Return the differences of consecutive elements, between two optional ends: arrays or numbers."""
    parts = to_begin or to_begin_scalar, differences(ary.flatten()), to_end or to_end_scalar
    return p.concatenate(*(part.flatten().astype(ary.dtype) for part in parts if part), axis=0)


@front_end("np.ediff1d")
def ediff1d(family: Family, ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    """Return the differences of consecutive elements of the flattened array, between two optional ends."""
    ends: dict[str, Any] = {}
    for name, end in (("to_begin", to_begin), ("to_end", to_end)):
        if is_number(end):
            ends[f"{name}_scalar"] = end
        elif end is not None:
            ends |= {name: family.convert(end), f"{name}_arr_given": True}
    return family["_npi_ediff1d"](family.convert(ary), **ends)


@np_operator("_npi_polyval", functions="np.polyval", precision="float32")
def polyval(p: Value, x: Value) -> Value:
    """Evaluate at `x` the polynomial whose coefficients, highest power first, lie along the first axis of `p`."""
    require_value(p.ndim, "p must have an axis of coefficients.")
    dtype = dtypes.promote(p.dtype, x.dtype)
    return _by_horners_rule(*(value.astype(dtype).astype(dtypes.working(dtype)) for value in (p, x))).astype(dtype)


def _by_horners_rule(coefficients: Value, x: Value) -> Value:
    total, *terms = unstack(coefficients, 0) if coefficients.shape[0] else [p.constant(0, x.dtype)]
    for term in terms:
        total = total * x + term
    return total.broadcast_to(p.broadcast_shapes(total.shape, x.shape))


def _over_one_period(xp: Value, fp: Value, period: float) -> tuple[Value, Value]:
    """Return the points in order, between the last of the period before and the first of the one after."""
    xp, count = f.mod(xp, period), xp.size
    order = argsort(xp, dtype=dtypes.int64)
    order = p.concatenate(p.slice_along(order, 0, count - 1, count), order, p.slice_along(order, 0, 0, 1), axis=0)
    shifts = p.constant([-period, *[0] * count, period], dtypes.float64)
    return p.gather(xp, order, axis=0) + shifts, p.gather(fp, order, axis=0)


@operator("_npi_interp", omits=lambda attrs: ["x"] if attrs["x_is_scalar"] else [], precision="float32")
def interpolated(
    xp: Value,
    fp: Value,
    x: Value | None = None,
    *,
    left: Scalar | None = None,
    right: Scalar | None = None,
    period: float | None = None,
    x_scalar: Scalar = 0,
    x_is_scalar: bool = False,
) -> Value:
    """Interpolate linearly, in float64, between the points (xp, fp). `left` and `right` are the values outside."""
    require_value(xp.ndim == 1 and xp.size, f"xp {xp.shape} must be a vector, and not empty.")
    require_value(period != 0, "period must not be 0.")
    fp.expect_shape(xp.shape, "fp", "there is a value for each of xp.")
    shape = (x or x_scalar).shape
    at, xp, fp = (value.flatten().astype(dtypes.float64) for value in (x or x_scalar, xp, fp))
    if period is not None:
        at, (xp, fp), left, right = f.mod(at, abs(period)), _over_one_period(xp, fp, abs(period)), None, None
    below, last = last_at_most(xp, at), xp.size - 1
    x0, f0, x1, f1 = (p.gather(y, i, axis=0) for i in (below, f.minimum(below + 1, last)) for y in (xp, fp))
    is_flat = f.logical_or(f.less(at, x0), f.equal(below, last))  # beyond the ends
    slope = f.where(is_flat, 0, f1 - f0) / f.where(is_flat, 1, x1 - x0)
    rise = slope * (at - x0)
    values = f.where(f.logical_and(f.isnan(rise), f.logical_or(f.equal(at, x0), f.isinf(at))), f0, f0 + rise)  # 0 * inf
    for is_outside, given in ((f.less(at, x0), left), (f.greater(at, x1), right)):
        values = f.where(is_outside, given.astype(dtypes.float64), values) if given else values
    return values.reshape(*shape)


@front_end("np.interp")
def interp(
    family: Family, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: float | None = None
) -> Any:
    """Interpolate linearly, in float64, between the points (xp, fp), where xp ascends unless there is a `period`."""
    at = {"x_scalar": x, "x_is_scalar": True} if is_number(x) else {"x": as_doubles(family, x)}
    points = (as_doubles(family, values) for values in (xp, fp))
    return family["_npi_interp"](*points, **at, left=left, right=right, period=period)


@front_end("np.histogram")
def histogram(
    family: Family,
    a: Any,
    bins: Any = 10,
    range: Any = None,
    normed: bool | None = None,
    weights: Any = None,
    density: bool | None = None,
) -> tuple[Any, Any]:
    """Return the counts and the edges of `bins`: edges, or a number of equal parts of `range`.

    `weights` are added up in place of ones. `density`, or `normed`, scales the counts so that their integral is 1.
    """
    require_value(not isinstance(bins, str), f"histogram: bins={bins!r} is not available. Give a count or the edges.")
    a = family.convert(a)
    given = {"bin_cnt": bins, "range": range} if isinstance(bins, numbers.Integral) else {"bins": family.convert(bins)}
    counts, edges = each_output(family["_npi_histogram"](a, **given))
    if weights is not None:
        counts = _weighed(family, a, family.convert(weights), counts, edges)
    if density or normed:
        counts = counts / (diff(family, edges) * counts.sum())
    return counts, edges


def _weighed(family: Family, a: Any, weights: Any, counts: Any, edges: Any) -> Any:
    """Add up the weights of each bin. Once the data is sorted, a bin's elements follow those of the bin before."""
    require_value(a.shape == weights.shape, f"histogram: weights {weights.shape} must have the data's shape {a.shape}.")
    order = family["argsort"](a, None, True, dtypes.int64)
    ordered = family["cast"](family["take"](family["_np_reshape"](weights, -1), order), dtypes.float64)
    zero = family["_npi_zeros"](1, dtypes.int64)
    ends, totals = (family["_np_cumsum"](concatenate(family, (zero, terms))) for terms in (counts, ordered))
    return family["cast"](diff(family, family["take"](totals, ends + (a < edges[0]).sum())), weights.dtype)
