"""Variances, weighted averages and quantiles."""

import math
from collections.abc import Callable
from typing import Any, Literal, TypeAlias

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetValueError
from gluonic._operators.attributes import Scalar
from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family
from gluonic._operators.helpers import float_to_compute_in, in_floats, numbered_outputs, power_in_norm, require
from gluonic._operators.numpy.reductions import count_over, float_result, reduced_axes
from gluonic._operators.reductions import reduced
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.ordering import order

Interpolation: TypeAlias = Literal["linear", "lower", "higher", "midpoint", "nearest"]


def _spread(name: str, meaning: str, from_variance: Callable[[Value], Value]) -> None:
    def body(
        a: Value, *, axis: Shape | None = None, dtype: DType | None = None, ddof: float = 0, keepdims: bool = False
    ) -> Value:
        axes, dtype = reduced_axes(a, axis), float_result(a, dtype)
        x = a.astype(dtypes.promote(float_to_compute_in(a.dtype), dtype))
        squares = reduced("sum", f.square(x - p.mean(x, axes)), axes, keepdims)
        return from_variance(squares / max(count_over(a, axes) - ddof, 0)).astype(dtype)

    def function(
        family: Family,
        a: Any,
        axis: Any = None,
        dtype: Any = None,
        out: Any = None,
        ddof: float = 0,
        keepdims: bool = False,
        *,
        correction: float = 0,
    ) -> Any:
        if ddof and correction:
            raise MXNetValueError(f"{name}: ddof and correction are one argument: give either.")
        return family[f"_npi_{name}"](family.convert(a), axis, dtype, ddof or correction, keepdims, out=out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = body.__doc__ = f"Return the {meaning} over `axis`. The divisor is the count less `ddof`."
    operator(f"_npi_{name}", precision="float32")(body)
    front_end(f"np.{name}")(function)


_spread("var", "variance", lambda variance: variance)
_spread("std", "standard deviation", lambda variance: power_in_norm(variance, 0.5))


@operator(
    "_npi_average",
    omits=lambda attrs: [] if attrs["weighted"] else ["weights"],
    outputs=lambda attrs: numbered_outputs(1 + attrs["returned"]),
    precision="float32",
)
def weighted_mean(
    a: Value,
    weights: Value | None = None,
    *,
    axis: Shape | None = None,
    returned: bool = False,
    weighted: bool = True,
    keepdims: bool = False,
) -> list[Value]:
    """Return the weighted mean over `axis`, and if `returned` the sum of the weights."""
    axes = reduced_axes(a, axis)
    if weights is None:
        dtype, (x,) = in_floats(a)
        total = reduced("sum", x, axes, keepdims)
        scale = p.full(total.shape, count_over(a, axes), x.dtype)
    else:
        dtype, (x, w) = in_floats(a, weights)
        if w.shape != x.shape:
            reason = f"it has the shape {x.shape} of the data, or that of the axes {axes} to average over."
            w = w.expect_shape(tuple(x.shape[axis] for axis in axes), "weights", reason)
            w = w.transpose(*p.inverse(axes)).reshape(*(n if i in axes else 1 for i, n in enumerate(x.shape)))
        total = reduced("sum", x * w, axes, keepdims)
        scale = reduced("sum", w, axes, keepdims).broadcast_to(total.shape)
    dtype = dtype if dtypes.is_float(dtype) else float_result(a)
    return [result.astype(dtype) for result in (total / scale, scale)[: 1 + returned]]


@front_end("np.average")
def average(
    family: Family,
    a: Any,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    out: Any = None,
    *,
    keepdims: bool = False,
) -> Any:
    """Return the weighted mean over `axis`, and if `returned` the sum of the weights too."""
    arrays = [family.convert(x) for x in (a, weights) if x is not None]
    options = {"keepdims": True} if keepdims else {}  # MXNet's operator lacks it
    result = family["_npi_average"](*arrays, axis=axis, returned=returned, weighted=len(arrays) > 1, out=out, **options)
    return (result[0], result[1]) if returned else result


def _quantiles(a: Value, fractions: Value, axes: Shape, interpolation: Interpolation, failure: str) -> Value:
    """Return a matrix with a row for each fraction, and a column for each line of the data."""
    others = [axis for axis in range(a.ndim) if axis not in axes]
    lines = a.astype(float_to_compute_in(a.dtype)).transpose(*others, *axes).as_matrix(len(others))
    count, size = lines.shape
    if not size:
        return p.full((fractions.size, count), math.nan, lines.dtype)
    ranked, starts = order(lines, k=size, descending=False), p.iota(size=count) * size
    is_valid = f.logical_and(f.greater_equal(fractions, 0), f.less_equal(fractions, 1))
    places = f.where(is_valid, fractions * (size - 1), size)  # the kernel refuses a rank past the end

    def at(ranks: Value) -> Value:
        columns = p.gather(ranked, p.stop_gradient(ranks).astype(dtypes.int64), axis=1, failure=failure)
        return p.gather(lines.flatten(), (columns.T + starts).flatten(), axis=0).reshape(ranks.size, count)

    if rounding := {"lower": f.floor, "higher": f.ceil, "nearest": f.rint}.get(interpolation):
        result = at(rounding(places))
    else:
        below, above = at(f.floor(places)), at(f.ceil(places))
        if interpolation == "linear":
            share = (places - f.floor(places)).astype(lines.dtype).reshape(places.size, 1)
            between = below * (1 - share) + above * share
        else:  # NumPy's formula, whose gap has the data's precision
            gap = (above - below).astype(float_result(a)).astype(lines.dtype)
            between = f.where(f.isinf(gap), below / 2 + above / 2, above - gap / 2)
        result = f.where(f.equal(below, above), below, between)
    largest = at(p.constant([size - 1], dtypes.int64))
    return f.where(f.isnan(largest), math.nan, result)


def _quantile(name: str, whole: int) -> None:
    complaint = f"{name}: q must lie between 0 and {whole}"

    def body(
        a: Value,
        q: Value | None = None,
        *,
        axis: Shape | None = None,
        interpolation: Interpolation = "linear",
        keepdims: bool = False,
        q_scalar: Scalar | None = None,
    ) -> Value:
        q, axes = q or q_scalar, reduced_axes(a, axis)
        assert q is not None
        require(q.ndim <= 1, f"q must be a number or a vector, but has shape {q.shape}.")
        matrix = _quantiles(a, q.flatten().astype(dtypes.float64) / whole, axes, interpolation, f"{complaint}.")
        kept = (1 if axis in axes else size for axis, size in enumerate(a.shape) if keepdims or axis not in axes)
        return matrix.astype(float_result(a)).reshape(*q.shape, *kept)

    def function(
        family: Family,
        a: Any,
        q: Any,
        axis: Any = None,
        out: Any = None,
        overwrite_input: bool | None = None,
        interpolation: str = "linear",
        keepdims: bool = False,
        *,
        method: str | None = None,
    ) -> Any:
        if not hasattr(q, "_family") and not ((np.asarray(q) >= 0) & (np.asarray(q) <= whole)).all():
            raise MXNetValueError(f"{complaint}, but is {q}.")
        if is_number(q):
            given = {"q_scalar": q}
        else:
            given = {"q": q if hasattr(q, "_family") else family.convert(np.asarray(q, np.float64))}
        options = {"axis": axis, "interpolation": method or interpolation, "keepdims": keepdims}
        return family[f"_npi_{name}"](family.convert(a), **given, **options, out=out)

    function.__name__ = function.__qualname__ = name
    function.__doc__ = body.__doc__ = f"Return the {name}s `q`, from 0 to {whole}, over `axis`. Their axis comes first."
    operator(f"_npi_{name}", omits=lambda attrs: ["q"] if attrs["q_scalar"] else [], precision="float32")(body)
    front_end(f"np.{name}")(function)


_quantile("percentile", 100)
_quantile("quantile", 1)  # an operator of its own: 100 q / 100 may fall on another rank than q


@front_end("np.median")
def median(
    family: Family,
    a: Any,
    axis: Any = None,
    out: Any = None,
    overwrite_input: bool | None = None,
    keepdims: bool = False,
) -> Any:
    """Return the median over `axis`, by default over all axes. The input is never overwritten."""
    return family["_npi_percentile"](family.convert(a), axis=axis, keepdims=keepdims, q_scalar=50, out=out)
