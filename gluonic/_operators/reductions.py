"""Reductions in `nd`'s conventions."""

from collections.abc import Callable

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.helpers import (
    as_nd_result,
    distinct_axes,
    in_floats,
    numbered_outputs,
    one_axis,
    power_in_norm,
    require,
)
from gluonic._operators.registry import operator
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.ordering import running_sum

MEANINGS = {"sum": "sum", "mean": "mean", "prod": "product", "max": "maximum", "min": "minimum"}


def reduced(kind: str, data: Value, axes: Shape, keepdims: bool) -> Value:
    if kind == "mean":
        result = p.mean(data.astype(dtypes.working(data.dtype)), axes).astype(data.dtype)
    else:
        result = p.reduce(kind, data, axes)
    return result if keepdims else result.reshape(*(n for axis, n in enumerate(data.shape) if axis not in axes))


def _nd_axes(data: Value, axis: Shape | None, exclude: bool = False) -> Shape:
    if not axis:
        return tuple(range(data.ndim))
    named = distinct_axes(axis, data.shape)
    return tuple(index for index in range(data.ndim) if (index in named) != exclude)


def _in_nd(kind: str, of: str = "", terms: Callable[[Value], Value] = lambda x: x) -> Callable[..., Value]:
    def body(data: Value, *, axis: Shape | None = None, keepdims: bool = False, exclude: bool = False) -> Value:
        total = reduced(kind, terms(data), _nd_axes(data, axis, exclude), keepdims)
        return as_nd_result(total.astype(data.dtype))

    body.__doc__ = f"Return the {MEANINGS[kind]}{of} over `axis` (by default all), or with `exclude` the other axes."
    return body


for _kind, _names in (
    ("sum", "sum sum_axis"),
    ("mean", "mean"),
    ("prod", "prod"),
    ("max", "max max_axis"),
    ("min", "min min_axis"),
):
    operator(*_names.split(), precision="any" if _kind in ("max", "min") else "float32")(_in_nd(_kind))
operator("nansum", precision="float32")(_in_nd("sum", " of all but NaN", lambda x: f.where(f.isnan(x), 0, x)))
operator("nanprod", precision="float32")(_in_nd("prod", " of all but NaN", lambda x: f.where(f.isnan(x), 1, x)))
operator("_square_sum", precision="float32")(
    _in_nd("sum", " of squares", lambda x: f.square(x.astype(dtypes.working(x.dtype))))
)


@operator("moments", outputs=lambda attrs: numbered_outputs(2), precision="float32")
def moments(data: Value, *, axes: Shape | None = None, keepdims: bool = False) -> list[Value]:
    """Return the mean and the biased variance over `axes`, by default over all."""
    dtype, (x,) = in_floats(data)
    axes = _nd_axes(data, axes)
    mean = p.mean(x, axes)
    variance = reduced("mean", f.square(x - mean), axes, keepdims)
    return [as_nd_result(moment.astype(dtype)) for moment in (mean.reshape(*variance.shape), variance)]


def terms_of(a: Value, dtype: DType | None) -> tuple[Value, DType]:
    """Return what NumPy's sums and products accumulate, and the result's dtype. Floats round only at the end."""
    dtype = dtype or (dtypes.int64 if a.dtype == dtypes.bool_ else a.dtype)
    a = a.astype(dtypes.working(dtypes.promote(a.dtype, dtype)) if dtypes.is_float(dtype) else dtype)
    return a.astype(dtypes.working(a.dtype)), dtype


@operator("_np_cumsum", "cumsum", "_npi_cumsum", precision="float32")
def cumsum(a: Value, *, axis: int | None = None, dtype: DType | None = None) -> Value:
    """Return the running sums along `axis`, by default those of the flattened array."""
    terms, dtype = terms_of(a.flatten() if axis is None or not a.ndim else a, dtype)
    in_float16 = a.dtype == dtype == dtypes.float16  # as in NumPy and MXNet, each result is the last plus a term
    return running_sum(terms, axis=one_axis(axis or 0, terms.shape), in_float16=in_float16).astype(dtype)


def _position(kind: str) -> Callable[..., Value]:
    def body(data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
        axes = tuple(range(data.ndim)) if axis is None else (one_axis(axis, data.shape),)
        return as_nd_result(reduced(kind, data, axes, keepdims).astype(data.dtype))

    meaning = MEANINGS[kind[3:]]
    body.__doc__ = f"Return the index of the first {meaning} along `axis`, or of all elements, in the input's dtype."
    return body


for _kind in ("argmax", "argmin"):
    operator(_kind, precision="exact")(_position(_kind))


@operator("argmax_channel", precision="exact")
def argmax_channel(data: Value) -> Value:
    """Return the index of the first maximum along axis 1, in the input's dtype."""
    return as_nd_result(reduced("argmax", data, (one_axis(1, data.shape),), False).astype(data.dtype))


@operator("norm", "_npx_norm", precision="float32")
def norm(
    data: Value, *, ord: int = 2, axis: Shape | None = None, out_dtype: DType | None = None, keepdims: bool = False
) -> Value:
    """Return the L1 or L2 norm over `axis`, by default over all axes."""
    require(ord in (1, 2), f"ord must be 1 or 2, not {ord}.")
    dtype, (x,) = in_floats(data)
    x = x.astype(dtypes.promote(x.dtype, out_dtype or dtype))
    total = reduced("sum", f.abs(x) if ord == 1 else f.square(x), _nd_axes(data, axis), keepdims)
    return as_nd_result((total if ord == 1 else power_in_norm(total, 0.5)).astype(out_dtype or dtype))
