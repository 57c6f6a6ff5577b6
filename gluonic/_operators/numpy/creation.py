"""Functions of `np` that make arrays. The dtype is float32 by default, and float64 under `np_default_dtype`."""

import math
import numbers
from typing import Any

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._ext.modes import api_level, is_np_default_dtype
from gluonic._operators import creation
from gluonic._operators.arranging import positions, stacked
from gluonic._operators.attributes import Exact, Scalar
from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family
from gluonic._operators.helpers import require
from gluonic._operators.methods import require_row_major
from gluonic._operators.numpy.calling import is_array, on_host, or_default_float, require_value
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value, f


@operator("_npi_zeros")
def filled_with_zeros(*, shape: Shape = (), dtype: DType | None = None) -> Value:
    """Return an array of zeros."""
    return creation.zeros(shape=shape, dtype=or_default_float(dtype))


@operator("_npi_ones")
def filled_with_ones(*, shape: Shape = (), dtype: DType | None = None) -> Value:
    """Return an array of ones."""
    return creation.ones(shape=shape, dtype=or_default_float(dtype))


def _chosen_number(value_type: int, *candidates: float) -> float:
    """2.0's files hold a number in one of three attributes: a signed, an unsigned and a double one."""
    require(0 <= value_type <= 2, f"value_type {value_type} must be 0, 1 or 2.")
    return candidates[value_type]


@operator("_npi_full")
def filled(
    *,
    shape: Shape = (),
    dtype: DType | None = None,
    value: Scalar | None = None,
    double_value: float = 0,
    int_value: int = 0,
    uint_value: Exact = 0,
    value_type: int = 2,
) -> Value:
    """Return an array of one value: `value`, or the signed, unsigned or double one for a `value_type` of 0, 1 or 2."""
    dtype = or_default_float(dtype)
    value = value or p.constant(_chosen_number(value_type, int_value, uint_value, double_value), dtype)
    return creation.full(shape=shape, dtype=dtype, value=value)


@operator("_npi_full_like")
def filled_like(a: Value, *, fill_value: Scalar, dtype: DType | None = None) -> Value:
    """Return one value, in the shape of `a` and by default in its dtype."""
    return fill_value.astype(dtype or a.dtype).broadcast_to(a.shape)


@front_end("np.zeros")
def zeros(family: Family, shape: Any, dtype: Any = None, order: str = "C", ctx: Any = None, **options: Any) -> Any:
    """Return an array of zeros."""
    require_row_major("zeros", order)
    return family["_npi_zeros"](on_host(shape), or_default_float(dtype), ctx=ctx, **options)


@front_end("np.ones")
def ones(family: Family, shape: Any, dtype: Any = None, order: str = "C", ctx: Any = None, **options: Any) -> Any:
    """Return an array of ones."""
    require_row_major("ones", order)
    return family["_npi_ones"](on_host(shape), or_default_float(dtype), ctx=ctx, **options)


def _dtype_to_fill_with(number: Any) -> DType | None:
    if isinstance(number, bool | np.bool_):
        return dtypes.bool_
    return dtypes.int64 if isinstance(number, numbers.Integral) and api_level() == 2 else None


@front_end("np.full")
def full(
    family: Family,
    shape: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Return an array of a number, or of an array broadcast. A bool gives bool, and under API 2 an integer int64."""
    require_row_major("full", order)
    if not is_number(fill_value):
        value = family.convert(fill_value if dtype is None or is_array(fill_value) else np.asarray(fill_value))
        value = value if dtype is None else family["cast"](value, dtype)
        return family["_npi_broadcast_to"](value, shape, ctx=ctx, out=out, **options)
    if dtype is None:
        dtype = _dtype_to_fill_with(fill_value) if out is None else out.dtype
    return family["_full"](shape, or_default_float(dtype), fill_value, ctx=ctx, out=out, **options)


@front_end("np.full_like")
def full_like(
    family: Family,
    a: Any,
    fill_value: Any,
    dtype: Any = None,
    order: str = "C",
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Return a number, or an array broadcast, in the shape of `a` and by default in its dtype."""
    require_row_major("full_like", order, "CKA")
    a = family.convert(a)
    if is_number(fill_value):
        return family["_npi_full_like"](a, fill_value, dtype, ctx=ctx, out=out, **options)
    return full(family, a.shape, fill_value, a.dtype if dtype is None else dtype, ctx=ctx, out=out, **options)


@front_end("np.zeros_like")
def zeros_like(
    family: Family, a: Any, dtype: Any = None, order: str = "C", ctx: Any = None, out: Any = None, **options: Any
) -> Any:
    """Return zeros in the shape of `a`, and by default in its dtype."""
    return full_like(family, a, 0, dtype, order, ctx, out, **options)


@front_end("np.ones_like")
def ones_like(
    family: Family, a: Any, dtype: Any = None, order: str = "C", ctx: Any = None, out: Any = None, **options: Any
) -> Any:
    """Return ones in the shape of `a`, and by default in its dtype."""
    return full_like(family, a, 1, dtype, order, ctx, out, **options)


@front_end("np.empty_like")
def empty_like(
    family: Family,
    prototype: Any,
    dtype: Any = None,
    order: Any = "C",
    subok: Any = False,
    shape: Any = None,
    *later: Any,
    **options: Any,
) -> Any:
    """Return an array with arbitrary contents, by default in the shape and dtype of `prototype`."""
    if not isinstance(order, str):  # 2.0 has the device here, and the rest a place later
        return empty_like(family, prototype, dtype, subok or "C", shape, *later, device=order, **options)
    require_value(not later, "empty_like: there are too many arguments.")
    if shape is None:
        return full_like(family, prototype, 0, dtype, order, **options)
    return zeros(family, shape, family.convert(prototype).dtype if dtype is None else dtype, order, **options)


@front_end("np.arange")
def arange(
    family: Family, start: Any, stop: Any = None, step: Any = 1, dtype: Any = None, ctx: Any = None, **options: Any
) -> Any:
    """Return evenly spaced values in [start, stop). Under `np_default_dtype`, integer arguments give int64."""
    bounds = [on_host(bound) for bound in (start, stop, step)]
    if dtype is None and is_np_default_dtype() and not any(isinstance(bound, float) for bound in bounds):
        dtype = dtypes.int64
    return family["_npi_arange"](*bounds, dtype=or_default_float(dtype), ctx=ctx, **options)


@operator("_npi_linspace")
def evenly_spaced(
    *,
    start: Exact | None = None,
    stop: Exact | None = None,
    num: int,
    endpoint: bool = True,
    dtype: DType | None = None,
    start_double: float = 0,
    stop_double: float = 0,
    start_int: int = 0,
    stop_int: int = 0,
    start_uint: Exact = 0,
    stop_uint: Exact = 0,
    value_type: int = 0,
) -> Value:
    """Return `num` evenly spaced values. The bounds are `start` and `stop`, or those that `value_type` picks."""
    start = _chosen_number(value_type, start_int, start_uint, start_double) if start is None else start
    stop = _chosen_number(value_type, stop_int, stop_uint, stop_double) if stop is None else stop
    dtype = or_default_float(dtype)
    origin = 0 if dtypes.is_float(dtype) or abs(start) < 2**53 else int(start)  # doubles could not tell the steps apart
    values = creation.linspace(
        start=start - origin, stop=stop - origin, num=num, endpoint=endpoint, dtype=dtypes.float64
    )
    if dtypes.is_float(dtype):
        return values.astype(dtype)
    return (f.floor(values).astype(dtypes.int64).astype(dtypes.working(dtype)) + origin).astype(dtype)


def _bounds_as_in_2(start: Any, stop: Any) -> dict[str, Any]:
    kinds, are_whole = ("int", "uint", "double"), all(isinstance(bound, numbers.Integral) for bound in (start, stop))
    chosen = int(max(start, stop) >= 2**63) if are_whole else 2
    unused = {f"{end}_{kind}": 0 for end in ("start", "stop") for kind in kinds}
    return unused | {f"start_{kinds[chosen]}": start, f"stop_{kinds[chosen]}": stop, "value_type": chosen}


@front_end("np.linspace")
def linspace(
    family: Family,
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
    ctx: Any = None,
    **options: Any,
) -> Any:
    """Return `num` evenly spaced values from `start` to `stop`, which may be arrays. `retstep` adds their spacing."""
    if is_number(start) and is_number(stop):
        require_value(axis in (0, -1), f"linspace: axis {axis} is out of range for a vector.")
        bounds = {"start": start, "stop": stop} if api_level() == 1 else _bounds_as_in_2(start, stop)
        values = family["_npi_linspace"](
            **bounds, num=num, endpoint=endpoint, dtype=or_default_float(dtype), ctx=ctx, **options
        )
    else:
        start, stop = family.convert(start), family.convert(stop)
        shares = linspace(family, 0, 1, num, endpoint, dtype=dtypes.float64, ctx=ctx, **options)
        first, last = (family["expand_dims"](bound, -1) for bound in (start, stop))
        values = family["_np_moveaxis"](first * (1 - shares) + last * shares, -1, axis)
        values = family["cast"](values, or_default_float(dtype))
    if not retstep:
        return values
    return values, (stop - start) / (num - endpoint) if num > endpoint else math.nan


@operator("_npi_logspace")
def powers(
    *, start: float, stop: float, num: int, endpoint: bool = True, base: float = 10, dtype: DType | None = None
) -> Value:
    """Return `base` to the power of `num` evenly spaced values."""
    exponents = creation.linspace(start=start, stop=stop, num=num, endpoint=endpoint, dtype=dtypes.float64)
    return f.power(base, exponents).astype(or_default_float(dtype))


@front_end("np.logspace")
def logspace(
    family: Family,
    start: Any,
    stop: Any,
    num: int = 50,
    endpoint: bool = True,
    base: float = 10.0,
    dtype: Any = None,
    axis: int = 0,
    ctx: Any = None,
    **options: Any,
) -> Any:
    """Return `base` to the power of `num` evenly spaced values from `start` to `stop`."""
    if is_number(start) and is_number(stop) and axis in (0, -1):
        return family["_npi_logspace"](start, stop, num, endpoint, base, or_default_float(dtype), ctx=ctx, **options)
    exponents = linspace(family, start, stop, num, endpoint, False, dtypes.float64, axis, ctx, **options)
    return family["cast"](base**exponents, or_default_float(dtype))


def _index_dtype() -> DType:
    return dtypes.int32 if api_level() == 1 else dtypes.int64


@operator("_npi_indices")
def coordinates(*, dimensions: Shape, dtype: DType | None = None) -> Value:
    """Return each element's coordinates in an array of the given shape, down a new first axis."""
    require(min(dimensions, default=0) >= 0, f"dimensions {dimensions} must have no negative size.")
    dtype = dtype or _index_dtype()
    rows = [positions(size, dtype, len(dimensions) - 1 - axis) for axis, size in enumerate(dimensions)]
    return stacked(rows, axis=0) if rows else p.full((0,), 0, dtype)


@front_end("np.indices")
def indices(family: Family, dimensions: Any, dtype: Any = None, ctx: Any = None, **options: Any) -> Any:
    """Return each element's coordinates in a shape, down a new first axis: int32 by default, and int64 under API 2."""
    return family["_npi_indices"](dimensions, _index_dtype() if dtype is None else dtype, ctx=ctx, **options)


@front_end("np.meshgrid")
def meshgrid(family: Family, *xi: Any, indexing: str = "xy", sparse: bool = False, copy: bool = True) -> list[Any]:
    """Spread each vector along an axis of its own. With `indexing='xy'`, the first two exchange theirs."""
    require_value(indexing in ("xy", "ij"), f"meshgrid: indexing must be 'xy' or 'ij', not {indexing!r}.")
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [
        family["_np_reshape"](family.convert(vector), p.with_size((1,) * len(xi), axis, -1))
        for axis, vector in zip(axes, xi, strict=True)
    ]
    return lines if sparse else family.public("np", "broadcast_arrays")(*lines)


def _window(name: str, *weights: float) -> None:
    def body(*, M: int, dtype: DType | None = None) -> Value:
        if M < 2:
            return p.full((max(M, 0),), 1, or_default_float(dtype))
        angles = (positions(M, dtypes.float64) * 2 + (1 - M)) * (math.pi / (M - 1))
        first, *others = (weight * f.cos(angles * turns) for turns, weight in enumerate(weights))
        return sum(others, first).astype(or_default_float(dtype))

    def function(family: Family, M: int, dtype: Any = None, ctx: Any = None, **options: Any) -> Any:
        return family[f"_npi_{name}"](M, or_default_float(dtype), ctx=ctx, **options)

    body.__doc__ = function.__doc__ = f"Return the {name.title()} window of `M` points."
    function.__name__ = function.__qualname__ = name
    operator(f"_npi_{name}")(body)
    front_end(f"np.{name}")(function)


_window("hanning", 0.5, 0.5)
_window("hamming", 0.54, 0.46)
_window("blackman", 0.42, 0.5, 0.08)
