"""Random integers and shuffles."""

from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.binding import Family
from gluonic._operators.helpers import as_nd_result, require
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value


@operator("_random_randint", "random_randint", "_npi_random_randint")
def randint(*, low: int, high: int, shape: Shape | None = None, dtype: DType | None = None) -> Value:
    """Draw integers from [low, high), int32 by default."""
    dtype = dtype or dtypes.int32
    require(dtype in (dtypes.int32, dtypes.int64), f"dtype must be int32 or int64, not {dtype}.")
    limit = 1 << 8 * dtype.itemsize - 1
    require(-limit <= low < high <= limit, f"low {low} must be below high {high}, and both must fit {dtype}.")
    require(min(shape or (0,)) >= 0, f"shape {shape} must have no negative size.")
    drawn = p.random_integers(p.random_state(), p.constant(high - low, dtypes.uint64), shape=shape or ())
    result = (drawn.astype(dtypes.int64) + low).astype(dtype)
    return as_nd_result(result) if shape is None else result


@operator("_shuffle", "shuffle", "_npi_shuffle")
def shuffle(data: Value) -> Value:
    """Return the rows in random order."""
    require(data.ndim, "a 0-d array has no rows to shuffle.")
    return p.gather(data, p.permutation(p.random_state(), size=data.shape[0]), axis=0)


@front_end("nd.random.randint")
def nd_random_randint(
    family: Family,
    low: int,
    high: int,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw integers from [low, high), int32 by default."""
    if out is not None:
        shape, dtype = out.shape if shape is None else shape, out.dtype if dtype is None else dtype
    return family["_random_randint"](low=low, high=high, shape=shape, dtype=dtype, ctx=ctx, out=out, **options)


@front_end("nd.random.shuffle")
def nd_random_shuffle(family: Family, data: Any, **options: Any) -> Any:
    """Return the rows in random order."""
    return family["_shuffle"](data, **options)
