"""Reductions and running totals, in NumPy's conventions."""

import math
from collections.abc import Callable
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetValueError
from gluonic._base.signatures import show_parameters
from gluonic._operators import binary
from gluonic._operators.attributes import Scalar
from gluonic._operators.binding import Family
from gluonic._operators.helpers import default_float, distinct_axes, one_axis, require
from gluonic._operators.reductions import MEANINGS, reduced, terms_of
from gluonic._operators.registry import PUBLIC, front_end, operator
from gluonic._primitives import Shape, Value

_COMBINED_BY = {"sum": "add", "prod": "multiply", "max": "maximum", "min": "minimum"}
_NEUTRAL = {"sum": 0, "prod": 1, "mean": 0, "all": True, "any": False}


def reduced_axes(a: Value, axis: Shape | None) -> Shape:
    """Return the axes that `axis` names: all for None. As in NumPy, a 0-d array may be reduced over axis 0 or -1."""
    if axis is None or (not a.ndim and axis in ((0,), (-1,))):
        return tuple(range(a.ndim))
    return distinct_axes(axis, a.shape)


def count_over(a: Value, axes: Shape) -> int:
    return math.prod(a.shape[axis] for axis in axes)


def float_result(a: Value, dtype: DType | None = None) -> DType:
    return dtype or (a.dtype if dtypes.is_float(a.dtype) else default_float())


def _total(kind: str) -> Callable[..., Value]:
    def body(
        a: Value,
        *,
        axis: Shape | None = None,
        dtype: DType | None = None,
        keepdims: bool = False,
        initial: Scalar | None = None,
    ) -> Value:
        axes = reduced_axes(a, axis)
        terms, dtype = terms_of(a, dtype) if kind in ("sum", "prod") else (a.astype(dtype or a.dtype), dtype or a.dtype)
        if initial and not count_over(a, axes):
            return initial.astype(dtype).broadcast_to(reduced("sum", terms, axes, keepdims).shape)
        result = reduced(kind, terms, axes, keepdims)
        return (p.apply(_COMBINED_BY[kind], result, initial.astype(result.dtype)) if initial else result).astype(dtype)

    body.__doc__ = f"Return the {MEANINGS[kind]} over `axis`, by default over all axes."
    return body


operator("_np_sum", "_npi_sum", precision="float32")(_total("sum"))
operator("_np_prod", "_npi_prod", "_np_product", precision="float32")(_total("prod"))
operator("_np_max", "_npi_max", "_np_amax", "_npi_amax")(_total("max"))
operator("_np_min", "_npi_min", "_np_amin", "_npi_amin")(_total("min"))


@operator("_npi_mean", precision="float32")
def mean(
    a: Value,
    *,
    axis: Shape | None = None,
    dtype: DType | None = None,
    keepdims: bool = False,
    initial: Scalar | None = None,
) -> Value:
    """Return the mean over `axis`, by default over all axes. That of integers is float32, unless `dtype` is given."""
    require(initial is None, "a mean takes no initial value.")
    axes, dtype = reduced_axes(a, axis), float_result(a, dtype)
    if dtypes.is_float(a.dtype):
        total = reduced("sum", a.astype(dtypes.working(dtypes.promote(a.dtype, dtype))), axes, keepdims)
    else:  # as in NumPy, a sum in an integer dtype wraps around
        terms = a.astype(dtypes.float64 if dtypes.is_float(dtype) else dtype)
        total = reduced("sum", terms, axes, keepdims).astype(dtypes.float64)
    return (total / count_over(a, axes)).astype(dtype)


def _truth(kind: str, data: Value, axis: Shape | None, keepdims: bool) -> Value:
    terms = data.astype(dtypes.float32) if data.dtype.itemsize < 8 else data  # the quickest loops; no 0 comes or goes
    return reduced(kind, terms, reduced_axes(data, axis), keepdims).astype(dtypes.bool_)


@operator("_np_any", "_npi_any", "_np_sometrue")
def any_is_true(data: Value, *, axis: Shape | None = None, keepdims: bool = False) -> Value:
    """Return whether some element over `axis` is not zero, by default over all axes."""
    return _truth("any", data, axis, keepdims)


@operator("_np_all", "_npi_all")
def all_are_true(data: Value, *, axis: Shape | None = None, keepdims: bool = False) -> Value:
    """Return whether no element over `axis` is zero, by default over all axes."""
    return _truth("all", data, axis, keepdims)


def _by_name(kind: str, given: tuple[Any, ...]) -> dict[str, Any]:
    """Name the arguments that follow `axis`. 1.9.1 had `keepdims` before `out`, so a bool there is `keepdims`."""
    first = ["dtype"] if kind in ("sum", "prod", "mean") else []
    is_old_order = len(given) > len(first) and isinstance(given[len(first)], bool)
    old_rest = ["keepdims", "initial", "out"] if first else ["keepdims", "out"]
    names = first + (old_rest if is_old_order else ["out", "keepdims", "initial", "where"])
    if len(given) > len(names):
        raise TypeError(f"{kind} takes at most {len(names) + 2} arguments by position, not {len(given) + 2}.")
    return dict(zip(names, given, strict=False))


def _reduction(kind: str, operator_name: str, *names: str) -> None:
    def reduction(family: Family, a: Any, axis: Any = None, *rest: Any, **options: Any) -> Any:
        options = {**_by_name(kind, rest), **options} if rest else options
        a, mask = family.convert(a), options.pop("where", None)
        if mask is None or mask is True:
            return family[operator_name](a, axis=axis, **options)
        if (neutral := _NEUTRAL.get(kind, options.get("initial"))) is None:
            raise MXNetValueError(f"{kind}: where= needs initial=, since it may leave no element.")
        mask = family.convert(mask)
        a = family["_npi_where_rscalar"](mask, a, scalar=neutral)
        if kind != "mean":
            return family[operator_name](a, axis=axis, **options)
        out, counted = options.pop("out", None), family["_npi_where_rscalar"](mask, family["ones_like"](a), scalar=0)
        means = (family[operator_name](terms, axis=axis, **options) for terms in (a, counted))
        return binary.combine(family, "divide", *means, out=out)

    typed = {"dtype": None} if kind in ("sum", "prod", "mean") else {}
    show_parameters(reduction, ("family", "a"), {"axis": None, **typed, "out": None, "keepdims": False})
    reduction.__name__ = reduction.__qualname__ = kind
    result = f"the {MEANINGS[kind]}" if kind in MEANINGS else f"whether {kind} of the elements are true"
    reduction.__doc__ = f"Return {result} over `axis`, by default over all axes. The other arguments are NumPy's."
    front_end(*(f"np.{name}" for name in (kind, *names)))(reduction)


_reduction("sum", "_np_sum")
_reduction("prod", "_np_prod", "product")
_reduction("mean", "_npi_mean")
_reduction("max", "_np_max", "amax")
_reduction("min", "_np_min", "amin")
_reduction("all", "_np_all", "alltrue")
_reduction("any", "_np_any", "sometrue")


def _position(kind: str) -> None:
    def body(data: Value, *, axis: int | None = None, keepdims: bool = False) -> Value:
        return reduced(kind, data, reduced_axes(data, None if axis is None else (axis,)), keepdims)

    def position(family: Family, a: Any, axis: int | None = None, out: Any = None, keepdims: bool = False) -> Any:
        out, keepdims = (None, out) if isinstance(out, bool) else (out, keepdims)
        return family[f"_npi_{kind}"](family.convert(a), axis, keepdims, out=out)

    position.__name__ = position.__qualname__ = kind
    position.__doc__ = f"Return the index of the first {MEANINGS[kind[3:]]} along `axis`, or of all elements, as int64."
    body.__doc__ = position.__doc__
    operator(f"_npi_{kind}", precision="exact")(body)
    front_end(f"np.{kind}")(position)


_position("argmax")
_position("argmin")


@front_end("np.ptp")
def ptp(family: Family, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    """Return the maximum less the minimum over `axis`, by default over all axes."""
    extremes = (family[name](family.convert(a), axis=axis, keepdims=keepdims) for name in ("_np_max", "_np_min"))
    return binary.combine(family, "subtract", *extremes, out=out)


@front_end("np.count_nonzero")
def count_nonzero(family: Family, a: Any, axis: Any = None, keepdims: bool = False) -> Any:
    """Return how many elements over `axis` are not zero, by default over all axes."""
    return family["_np_sum"](family["_npi_cast"](family.convert(a), dtype=dtypes.bool_), axis=axis, keepdims=keepdims)


@front_end("np.cumsum")
def cumsum(family: Family, a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """Return the running sums along `axis`, by default those of the flattened array."""
    return family["_np_cumsum"](family.convert(a), axis, dtype, out=out)


@operator("_npi_cumprod", precision="float32")
def running_product(a: Value, *, axis: int | None = None, dtype: DType | None = None) -> Value:
    """Return the running products along `axis`, by default those of the flattened array. Integers give 64 bits."""
    dtype = dtype or (a.dtype if dtypes.is_float(a.dtype) else dtypes.working(a.dtype))
    products, dtype = terms_of(a.flatten() if axis is None or not a.ndim else a, dtype)
    axis = one_axis(axis or 0, products.shape)
    size, reach = products.shape[axis], 1
    while reach < size:  # multiplications alone, so that derivatives of every order are right at zeros
        later = p.slice_along(products, axis, reach, size) * p.slice_along(products, axis, 0, size - reach)
        products, reach = p.concatenate(p.slice_along(products, axis, 0, reach), later, axis=axis), 2 * reach
    return products.astype(dtype)


@front_end("np.cumprod")
def cumprod(family: Family, a: Any, axis: int | None = None, dtype: Any = None, out: Any = None) -> Any:
    """Return the running products along `axis`, by default those of the flattened array."""
    return family["_npi_cumprod"](family.convert(a), axis, dtype, out=out)


def _skipping_nan(name: str, neutral: int) -> None:
    def function(family: Family, a: Any, *args: Any, **kwargs: Any) -> Any:
        a = family.convert(a)
        return family.public("np", name)(
            family["_npi_where_lscalar"](family["_npi_isnan"](a), a, scalar=neutral), *args, **kwargs
        )

    function.__name__ = function.__qualname__ = f"nan{name}"
    vars(function)["__wrapped__"] = PUBLIC["np"][name]  # whose parameters `help` shows
    function.__doc__ = f"Return `{name}`, with each NaN taken for {neutral}."
    front_end(f"np.nan{name}")(function)


for _name, _neutral in (("sum", 0), ("cumsum", 0), ("prod", 1), ("cumprod", 1)):
    _skipping_nan(_name, _neutral)
