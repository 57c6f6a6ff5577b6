"""Operators that make arrays: constants and ranges."""

import math
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.attributes import Count, Exact, Scalar
from gluonic._operators.binding import Family
from gluonic._operators.helpers import require, require_count
from gluonic._operators.registry import front_end, labelled, operator
from gluonic._primitives import Shape, Value, f


@operator("_full")
def full(*, shape: Shape = (), dtype: DType | None = None, value: Scalar) -> Value:
    """Return an array of one value."""
    require(min(shape, default=0) >= 0, f"shape {shape} must have no negative size.")
    return value.astype(dtype or dtypes.float32).broadcast_to(shape)


@operator("_zeros", "_zeros_without_dtype")
def zeros(*, shape: Shape = (), dtype: DType | None = None) -> Value:
    """Return an array of zeros."""
    return full(shape=shape, dtype=dtype, value=p.constant(0, dtype or dtypes.float32))


@operator("_ones")
def ones(*, shape: Shape = (), dtype: DType | None = None) -> Value:
    """Return an array of ones."""
    return full(shape=shape, dtype=dtype, value=p.constant(1, dtype or dtypes.float32))


@operator("zeros_like")
def zeros_like(data: Value) -> Value:
    """Return zeros of the input's shape and dtype."""
    return p.full(data.shape, 0, data.dtype)


@operator("ones_like")
def ones_like(data: Value) -> Value:
    """Return ones of the input's shape and dtype."""
    return p.full(data.shape, 1, data.dtype)


@operator("_arange", "_npi_arange")
def arange(
    *,
    start: Exact,
    stop: Exact | None = None,
    step: Exact = 1,
    repeat: Count = 1,
    infer_range: bool = False,
    dtype: DType | None = None,
) -> Value:
    """Return evenly spaced values in [start, stop), each `repeat` times. For integers, start and step truncate."""
    require(stop is not None or not infer_range, "nothing here decides the length for infer_range: give stop.")
    start, stop = (0, start) if stop is None else (start, stop)
    require(step and math.isfinite((stop - start) / step), f"cannot count from {start} to {stop} in steps of {step}.")
    turns = f.floor_divide(p.iota(size=max(0, math.ceil((stop - start) / step)) * repeat), repeat)
    dtype = dtype or dtypes.float32
    if dtypes.is_float(dtype):
        return (turns.astype(dtypes.float64) * step + start).astype(dtype)
    return (turns * math.trunc(step) + math.trunc(start)).astype(dtype)


@operator("_linspace")
def linspace(*, start: float, stop: float, num: int, endpoint: bool = True, dtype: DType | None = None) -> Value:
    """Return `num` evenly spaced values from `start` to `stop`, which without `endpoint` is left out."""
    require(num >= 0, f"num must not be negative, but is {num}.")
    turns, intervals = p.iota(size=num), max(num - endpoint, 1)
    values = turns.astype(dtypes.float64) * ((stop - start) / intervals) + start
    return f.where(f.equal(turns, intervals), stop, values).astype(dtype or dtypes.float32)


@operator("_eye")
def eye(*, N: int, M: int = 0, k: int = 0, dtype: DType | None = None) -> Value:
    """Return an N by M matrix, square if M is 0, with ones on the `k`-th diagonal above the main one."""
    require(min(N, M) >= 0, f"N and M must not be negative, but are {N} and {M}.")
    return f.equal(p.iota(size=N).reshape(N, 1) + k, p.iota(size=M or N)).astype(dtype or dtypes.float32)


@front_end("nd.linspace")
def nd_linspace(
    family: Family,
    start: float,
    stop: float,
    num: int,
    endpoint: bool = True,
    ctx: Any = None,
    dtype: Any = None,
    **options: Any,
) -> Any:
    """Return `num` evenly spaced values from `start` to `stop`, float32 by default."""
    return family["_linspace"](start, stop, num, endpoint, dtype, ctx=ctx, **options)


@front_end("nd.eye")
def nd_eye(family: Family, N: int, M: int = 0, k: int = 0, ctx: Any = None, dtype: Any = None, **options: Any) -> Any:
    """Return an N by M matrix, square if M is 0, with ones on the `k`-th diagonal, float32 by default."""
    return family["_eye"](N, M, k, dtype, ctx=ctx, **options)


@front_end("nd._internal._set_value")
def set_value(family: Family, src: float, out: Any) -> Any:
    """Fill the array `out` with a number."""
    return family["_full"](shape=out.shape, dtype=out.dtype, value=src, out=out)


@front_end("nd.reset_arrays")
def reset_arrays(family: Family, *data: Any, num_arrays: int | None = None) -> list[Any]:
    """Fill each array with zeros, in place. There are no outputs."""
    with labelled("reset_arrays"):
        require_count("num_arrays", num_arrays, data)
    for array in data:
        family["zeros_like"](array, out=array)
    return []


@front_end("nd.zeros")
def nd_zeros(family: Family, shape: Any, ctx: Any = None, dtype: Any = None, stype: Any = None, **options: Any) -> Any:
    """Return an array of zeros, float32 by default."""
    if stype not in (None, "default"):
        return family["cast_storage"](family["_zeros"](shape=shape, ctx=ctx, dtype=dtype), stype=stype, **options)
    return family["_zeros"](shape=shape, ctx=ctx, dtype=dtype, **options)


@front_end("nd.ones")
def nd_ones(family: Family, shape: Any, ctx: Any = None, dtype: Any = None, **options: Any) -> Any:
    """Return an array of ones, float32 by default."""
    return family["_ones"](shape=shape, ctx=ctx, dtype=dtype, **options)


@front_end("nd.full")
def nd_full(
    family: Family, shape: Any, val: float, ctx: Any = None, dtype: Any = None, out: Any = None, **options: Any
) -> Any:
    """Return an array of one value, float32 by default."""
    dtype = out.dtype if dtype is None and out is not None else dtype
    return family["_full"](shape=shape, value=val, ctx=ctx, dtype=dtype, out=out, **options)


@front_end("nd.arange")
def nd_arange(
    family: Family,
    start: float,
    stop: float | None = None,
    step: float = 1.0,
    repeat: int = 1,
    infer_range: bool | None = None,
    ctx: Any = None,
    dtype: Any = None,
    **options: Any,
) -> Any:
    """Return evenly spaced values in [start, stop), each `repeat` times, float32 by default."""
    return family["_arange"](start, stop, step, repeat, infer_range, dtype, ctx=ctx, **options)
