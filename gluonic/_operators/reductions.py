"""Reductions, in `nd`'s conventions and in NumPy's."""

from collections.abc import Callable
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.attributes import Scalar
from gluonic._operators.binding import Family
from gluonic._operators.helpers import as_nd_result, distinct_axes, in_floats, numbered_outputs, one_axis, require
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.ordering import running_sum

_MEANINGS = {"sum": "sum", "mean": "mean", "prod": "product", "max": "maximum", "min": "minimum"}
_WITH_INITIAL = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}


def _reduced(kind: str, data: Value, axes: Shape, keepdims: bool) -> Value:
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
        total = _reduced(kind, terms(data), _nd_axes(data, axis, exclude), keepdims)
        return as_nd_result(total.astype(data.dtype))

    body.__doc__ = f"Return the {_MEANINGS[kind]}{of} over `axis` (by default all), or with `exclude` the other axes."
    return body


def _in_np(kind: str) -> Callable[..., Value]:
    def body(
        a: Value,
        *,
        axis: Shape | None = None,
        dtype: DType | None = None,
        keepdims: bool = False,
        initial: Scalar | None = None,
    ) -> Value:
        axes = tuple(range(a.ndim)) if axis is None else distinct_axes(axis, a.shape)
        if kind == "mean":
            require(initial is None, "a mean takes no initial value.")
            result = _reduced(
                kind, in_floats(a)[1][0].astype(dtypes.promote(a.dtype, dtype or dtypes.float32)), axes, keepdims
            )
            return result.astype(dtype or (a.dtype if dtypes.is_float(a.dtype) else dtypes.float32))
        counts = a.dtype == dtypes.bool_ and kind in ("sum", "prod")
        result = _reduced(kind, a.astype(dtype or (dtypes.int64 if counts else a.dtype)), axes, keepdims)
        return p.apply(_WITH_INITIAL[kind], result, initial.astype(result.dtype)) if initial else result

    body.__doc__ = f"Return the {_MEANINGS[kind]} over `axis`, by default over all axes."
    return body


def _np_function(kind: str, name: str) -> Callable[..., Any]:
    def reduction(family: Family, a: Any, axis: Any = None, *rest: Any, **options: Any) -> Any:
        # NumPy's order is (dtype, out, keepdims), or (out, keepdims); 1.9.1 had keepdims first. A bool is keepdims.
        names = ["out"] if kind in ("max", "min") else ["dtype", "out"]
        for value in rest:
            options["keepdims" if isinstance(value, bool) or not names else names.pop(0)] = value
        return family[name](family.convert(a), axis=axis, **options)

    reduction.__name__ = reduction.__qualname__ = kind
    reduction.__doc__ = f"Return the {_MEANINGS[kind]} over `axis`. Also takes dtype, out, keepdims and initial."
    return reduction


for _kind, _nd, _np, _public in (
    ("sum", "sum sum_axis", "_np_sum _npi_sum", "np.sum"),
    ("mean", "mean", "_npi_mean", "np.mean"),
    ("prod", "prod", "_np_prod _npi_prod", "np.prod"),
    ("max", "max max_axis", "_np_max _npi_max", "np.max np.amax"),
    ("min", "min min_axis", "_np_min _npi_min", "np.min np.amin"),
):
    operator(*_nd.split())(_in_nd(_kind))
    operator(*_np.split())(_in_np(_kind))
    front_end(*_public.split())(_np_function(_kind, _np.split()[0]))


operator("nansum")(_in_nd("sum", " of all but NaN", lambda x: f.where(f.isnan(x), 0, x)))
operator("nanprod")(_in_nd("prod", " of all but NaN", lambda x: f.where(f.isnan(x), 1, x)))
operator("_square_sum")(_in_nd("sum", " of squares", lambda x: f.square(x.astype(dtypes.working(x.dtype)))))


@operator("moments", outputs=lambda attrs: numbered_outputs(2))
def moments(data: Value, *, axes: Shape | None = None, keepdims: bool = False) -> list[Value]:
    """Return the mean and the biased variance over `axes`, by default over all."""
    dtype, (x,) = in_floats(data)
    axes = _nd_axes(data, axes)
    mean = p.mean(x, axes)
    variance = _reduced("mean", f.square(x - mean), axes, keepdims)
    return [as_nd_result(moment.astype(dtype)) for moment in (mean.reshape(*variance.shape), variance)]


@operator("_np_cumsum", "cumsum", "_npi_cumsum", np="cumsum")
def cumsum(a: Value, *, axis: int | None = None, dtype: DType | None = None) -> Value:
    """Return the running sums along `axis`, by default those of the flattened array."""
    dtype = dtype or (dtypes.int64 if a.dtype == dtypes.bool_ else a.dtype)
    terms = (a.flatten() if axis is None or not a.ndim else a).astype(dtype).astype(dtypes.working(dtype))
    return running_sum(terms, axis=one_axis(axis or 0, terms.shape)).astype(dtype)


def _position(kind: str, is_np: bool) -> Callable[..., Value]:
    def body(data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
        axes = tuple(range(data.ndim)) if axis is None else (one_axis(axis, data.shape),)
        positions = _reduced(kind, data, axes, keepdims)
        return positions if is_np else as_nd_result(positions.astype(data.dtype))

    dtype = "as int64" if is_np else "in the input's dtype"
    body.__doc__ = f"Return the index of the first {_MEANINGS[kind[3:]]} along `axis`, or of all elements, {dtype}."
    return body


for _kind in ("argmax", "argmin"):
    operator(_kind)(_position(_kind, is_np=False))
    operator(f"_npi_{_kind}", np=_kind)(_position(_kind, is_np=True))


@operator("argmax_channel")
def argmax_channel(data: Value) -> Value:
    """Return the index of the first maximum along axis 1, in the input's dtype."""
    return as_nd_result(_reduced("argmax", data, (one_axis(1, data.shape),), False).astype(data.dtype))


@operator("norm", "_npx_norm")
def norm(
    data: Value, *, ord: int = 2, axis: Shape | None = None, out_dtype: DType | None = None, keepdims: bool = False
) -> Value:
    """Return the L1 or L2 norm over `axis`, by default over all axes."""
    require(ord in (1, 2), f"ord must be 1 or 2, not {ord}.")
    dtype, (x,) = in_floats(data)
    x = x.astype(dtypes.promote(x.dtype, out_dtype or dtype))
    total = _reduced("sum", f.abs(x) if ord == 1 else f.square(x), _nd_axes(data, axis), keepdims)
    return as_nd_result((total if ord == 1 else f.sqrt(total)).astype(out_dtype or dtype))
