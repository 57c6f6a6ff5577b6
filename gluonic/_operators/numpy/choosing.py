"""Functions that choose between values, or compare them with a tolerance, element by element."""

import math
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.errors import MXNetValueError
from gluonic._operators import binary
from gluonic._operators.attributes import Scalar
from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family
from gluonic._operators.helpers import default_float, float_to_compute_in
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Value, f


@operator("_npi_where_lscalar")
def where_number_or_array(condition: Value, x: Value, *, scalar: Scalar = 0) -> Value:
    """Take the number where `condition` is not zero, else `x`, with broadcasting."""
    return binary.np_where(condition, scalar.astype(binary.dtype_beside(x.dtype, scalar.dtype)), x)


@operator("_npi_where_rscalar")
def where_array_or_number(condition: Value, y: Value, *, scalar: Scalar = 0) -> Value:
    """Take `y` where `condition` is not zero, else the number, with broadcasting."""
    return binary.np_where(condition, y, scalar.astype(binary.dtype_beside(y.dtype, scalar.dtype)))


@operator("_npi_where_scalar2")
def where_numbers(condition: Value, *, x: Scalar = 0, y: Scalar = 0) -> Value:
    """Take the number `x` where `condition` is not zero, else `y`: as float32, unless both are bools."""
    dtype = dtypes.bool_ if x.dtype == y.dtype == dtypes.bool_ else default_float()
    return binary.np_where(condition, x.astype(dtype), y.astype(dtype))


@front_end("np.where")
def where(family: Family, condition: Any, x: Any = None, y: Any = None) -> Any:
    """Take `x` where `condition` is not zero, else `y`, with broadcasting. Without them, give `nonzero(condition)`."""
    if x is None and y is None:
        return family.public("np", "nonzero")(condition)
    if x is None or y is None:
        raise MXNetValueError("where: give both x and y, or neither.")
    condition = family.convert(condition)
    if is_number(x) and is_number(y):
        return family["_npi_where_scalar2"](condition, x=x, y=y)
    if is_number(x):
        return family["_npi_where_lscalar"](condition, family.convert(y), scalar=x)
    if is_number(y):
        return family["_npi_where_rscalar"](condition, family.convert(x), scalar=y)
    return family["_npi_where"](condition, family.convert(x), family.convert(y))


@front_end("np.clip")
def clip(
    family: Family, a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, *, min: Any = None, max: Any = None
) -> Any:
    """Limit the elements to [a_min, a_max]: numbers, arrays or None. The gradient passes at both bounds."""
    if (a_min is not None and min is not None) or (a_max is not None and max is not None):
        raise MXNetValueError("clip: a bound is given under both of its names.")
    low, high = min if a_min is None else a_min, max if a_max is None else a_max
    if low is None and high is None:
        raise MXNetValueError("clip: give a_min, a_max or both.")
    if all(bound is None or is_number(bound) for bound in (low, high)):
        if out is None and is_number(a):
            return np.clip(a, low, high)
        return family["_npi_clip"](family.convert(a), low, high, out=out)
    if high is None:
        return binary.combine(family, "maximum", a, low, out=out)
    raised = a if low is None else binary.combine(family, "maximum", a, low)
    return binary.combine(family, "minimum", raised, high, out=out)


@operator("_npi_nan_to_num")
def made_finite(
    data: Value, *, copy: bool = True, nan: Scalar = 0, posinf: Scalar | None = None, neginf: Scalar | None = None
) -> Value:
    """Replace NaN and the infinities, by default with 0 and the extreme finite numbers. `copy` is a hint."""
    if not dtypes.is_float(data.dtype):
        return data
    largest = float(dtypes.float_limits(data.dtype).max)
    result = f.where(f.isnan(data), nan.astype(data.dtype), data)
    for sign, given in ((1, posinf), (-1, neginf)):
        result = f.where(f.equal(data, sign * math.inf), given.astype(data.dtype) if given else sign * largest, result)
    return result


@front_end("np.nan_to_num")
def nan_to_num(
    family: Family,
    x: Any,
    copy: bool = True,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    **kwargs: Any,
) -> Any:
    """Replace NaN and the infinities, by default with 0 and the extreme finite numbers. Without `copy`, in place."""
    if is_number(x):
        return np.nan_to_num(x, nan=nan, posinf=posinf, neginf=neginf, **kwargs)
    x = family.convert(x)
    if not copy and getattr(x, "_has_data", False):
        kwargs["out"] = x
    return family["_npi_nan_to_num"](x, nan=nan, posinf=posinf, neginf=neginf, **kwargs)


@operator("_npi_isclose", precision="widest")
def close(a: Value, b: Value, *, rtol: Scalar = 1e-5, atol: Scalar = 1e-8, equal_nan: bool = False) -> Value:
    """Return whether |a - b| is at most atol + rtol |b|. An infinity is close only to itself."""
    dtype = float_to_compute_in(dtypes.promote(a.dtype, b.dtype))
    a, b, rtol, atol = (value.astype(dtype) for value in (a, b, rtol, atol))
    is_near = f.logical_and(f.less_equal(f.abs(a - b), atol + rtol * f.abs(b)), f.isfinite(b))
    is_close = f.logical_or(is_near, f.equal(a, b))
    return f.logical_or(is_close, f.logical_and(f.isnan(a), f.isnan(b))) if equal_nan else is_close


@front_end("np.isclose")
def isclose(family: Family, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    """Return whether |a - b| is at most atol + rtol |b|, element by element, with broadcasting."""
    a, b = (family.convert(x if hasattr(x, "_family") else np.asarray(x)) for x in (a, b))  # host data keeps its digits
    return family["_npi_isclose"](a, b, rtol=rtol, atol=atol, equal_nan=equal_nan)


@front_end("np.allclose")
def allclose(family: Family, a: Any, b: Any, rtol: float = 1e-5, atol: float = 1e-8, equal_nan: bool = False) -> Any:
    """Return whether all elements are `isclose`: a Python bool, or in a hybridized block a 0-d array."""
    verdict = family["_np_all"](isclose(family, a, b, rtol, atol, equal_nan))
    return bool(verdict) if getattr(verdict, "_has_data", False) else verdict
