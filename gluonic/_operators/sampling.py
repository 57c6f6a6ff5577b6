"""Random integers and shuffles, and the functions of `np.random`."""

from collections.abc import Callable
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators import distributions
from gluonic._operators.attributes import Scalar
from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family
from gluonic._operators.distributions import Draw
from gluonic._operators.helpers import as_nd_result, or_np_default, require
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value


@operator("_npi_uniform")
def np_uniform(*, low: Scalar = 0, high: Scalar = 1, size: Shape | None = None, dtype: DType | None = None) -> Value:
    """Draw from the uniform distribution on [low, high)."""
    return Draw("uniform", size or (), dtype).samples(distributions.uniform, low, high)


@operator("_npi_normal")
def np_normal(*, loc: Scalar = 0, scale: Scalar = 1, size: Shape | None = None, dtype: DType | None = None) -> Value:
    """Draw from the normal distribution with mean `loc` and standard deviation `scale`."""
    return Draw("normal", size or (), dtype).samples(distributions.normal, loc, scale)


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


def _draw(
    function: Callable[..., Any], names: tuple[str, str, str], values: tuple[Any, Any, Any], **options: Any
) -> Any:
    """Call a sampler, taking the shape and dtype that were not given from `out`."""
    first, second, shape = values
    require(is_number(first) and is_number(second), f"{function.__name__}: {names[0]} and {names[1]} must be numbers.")
    if (out := options.get("out")) is not None:
        shape = out.shape if shape is None else shape
        options["dtype"] = out.dtype if options.get("dtype") is None else options["dtype"]
    return function(**dict(zip(names, (first, second, shape), strict=True)), **options)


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
    return _draw(
        family["_random_randint"],
        ("low", "high", "shape"),
        (low, high, shape),
        dtype=dtype,
        ctx=ctx,
        out=out,
        **options,
    )


@front_end("nd.random.shuffle")
def nd_random_shuffle(family: Family, data: Any, **options: Any) -> Any:
    """Return the rows in random order."""
    return family["_shuffle"](data, **options)


@front_end("np.random.uniform")
def np_random_uniform(
    family: Family,
    low: Any = 0.0,
    high: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    device: Any = None,
) -> Any:
    """Draw from the uniform distribution on [low, high)."""
    return _draw(
        family["_npi_uniform"],
        ("low", "high", "size"),
        (low, high, size),
        dtype=dtype if out is not None else or_np_default(dtype),
        ctx=ctx,
        device=device,
        out=out,
    )


@front_end("np.random.normal")
def np_random_normal(
    family: Family,
    loc: Any = 0.0,
    scale: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    device: Any = None,
) -> Any:
    """Draw from the normal distribution with mean `loc` and standard deviation `scale`."""
    return _draw(
        family["_npi_normal"],
        ("loc", "scale", "size"),
        (loc, scale, size),
        dtype=dtype if out is not None else or_np_default(dtype),
        ctx=ctx,
        device=device,
        out=out,
    )


@front_end("np.random.randint")
def np_random_randint(
    family: Family,
    low: int,
    high: int | None = None,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    device: Any = None,
) -> Any:
    """Draw integers from [low, high), or from [0, low), int64 by default."""
    bounds = (0, low) if high is None else (low, high)
    if out is None:
        size, dtype = () if size is None else size, dtype or dtypes.int64
    return _draw(
        family["_npi_random_randint"],
        ("low", "high", "shape"),
        (*bounds, size),
        dtype=dtype,
        ctx=ctx,
        device=device,
        out=out,
    )


@front_end("np.random.rand")
def np_random_rand(family: Family, *size: int, **options: Any) -> Any:
    """Draw from the uniform distribution on [0, 1)."""
    return np_random_uniform(family, size=size, **options)


@front_end("np.random.randn")
def np_random_randn(family: Family, *size: int, **options: Any) -> Any:
    """Draw from the standard normal distribution."""
    return np_random_normal(family, size=size, **options)


@front_end("np.random.shuffle")
def np_random_shuffle(family: Family, x: Any) -> None:
    """Put the rows of an array in random order, in place."""
    family["_npi_shuffle"](x, out=x)
