"""The functions of `nd.random`. A parameter is a number, or an array, whose shape then precedes `shape`."""

import math
from typing import Any

from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family
from gluonic._operators.helpers import require
from gluonic._operators.registry import front_end


def _is_array(value: Any) -> bool:
    return hasattr(value, "_family")


def _draw(
    family: Family, name: str, given: dict[str, Any], shape: Any, dtype: Any, ctx: Any, out: Any, options: Any
) -> Any:
    """Call a sampler, taking the shape and dtype that were not given from `out`."""
    dtype = out.dtype if dtype is None and out is not None else dtype
    if all(map(is_number, given.values())):
        shape = out.shape if shape is None and out is not None else shape
        return family[f"_random_{name}"](**given, shape=shape, dtype=dtype, ctx=ctx, out=out, **options)
    is_valid = all(is_number(value) or _is_array(value) for value in given.values())
    require(is_valid, f"{name}: {' and '.join(given)} must be numbers or arrays.")
    like = next(filter(_is_array, given.values()))
    arrays = (like.astype("float64").ones_like() * value if is_number(value) else value for value in given.values())
    return family[f"_sample_{name}"](*arrays, shape=shape, dtype=dtype, ctx=ctx, out=out, **options)


@front_end("nd.random.uniform")
def uniform(
    family: Family,
    low: Any = 0,
    high: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw from the uniform distribution on [low, high)."""
    return _draw(family, "uniform", {"low": low, "high": high}, shape, dtype, ctx, out, options)


@front_end("nd.random.normal")
def normal(
    family: Family,
    loc: Any = 0,
    scale: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw from the normal distribution with mean `loc` and standard deviation `scale`."""
    return _draw(family, "normal", {"loc": loc, "scale": scale}, shape, dtype, ctx, out, options)


@front_end("nd.random.exponential")
def exponential(
    family: Family,
    scale: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw from the exponential distribution with mean `scale`."""
    return _draw(
        family,
        "exponential",
        {"lam": math.inf if is_number(scale) and scale == 0 else 1.0 / scale},
        shape,
        dtype,
        ctx,
        out,
        options,
    )


@front_end("nd.random.gamma")
def gamma(
    family: Family,
    alpha: Any = 1,
    beta: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw from the gamma distribution with shape `alpha` and scale `beta`."""
    return _draw(family, "gamma", {"alpha": alpha, "beta": beta}, shape, dtype, ctx, out, options)


@front_end("nd.random.poisson")
def poisson(
    family: Family, lam: Any = 1, shape: Any = None, dtype: Any = None, ctx: Any = None, out: Any = None, **options: Any
) -> Any:
    """Draw from the Poisson distribution with mean `lam`."""
    return _draw(family, "poisson", {"lam": lam}, shape, dtype, ctx, out, options)


@front_end("nd.random.binomial")
def binomial(
    family: Family,
    n: Any = 1,
    p: Any = 0.5,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw the number of successes in `n` trials of probability `p`."""
    return _draw(family, "binomial", {"n": n, "p": p}, shape, dtype, ctx, out, options)


@front_end("nd.random.negative_binomial")
def negative_binomial(
    family: Family,
    k: Any = 1,
    p: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw the number of failures before the `k`-th success, in trials of probability `p`."""
    return _draw(family, "negative_binomial", {"k": k, "p": p}, shape, dtype, ctx, out, options)


@front_end("nd.random.generalized_negative_binomial")
def generalized_negative_binomial(
    family: Family,
    mu: Any = 1,
    alpha: Any = 1,
    shape: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw counts with mean `mu` and variance `mu + alpha * mu ** 2`."""
    return _draw(family, "generalized_negative_binomial", {"mu": mu, "alpha": alpha}, shape, dtype, ctx, out, options)


@front_end("nd.random.randn")
def randn(family: Family, *shape: int, **options: Any) -> Any:
    """Draw from the standard normal distribution, or that of `loc` and `scale`."""
    return normal(family, shape=shape or None, **options)


@front_end("nd.random.categorical")
def categorical(
    family: Family,
    data: Any,
    shape: Any = None,
    get_prob: bool | None = None,
    out: Any = None,
    dtype: Any = "int32",
    **options: Any,
) -> Any:
    """Draw classes in proportion to the last axis of `data`.

    `get_prob`, the default for symbols, adds an output: the logarithm of each drawn class's entry in `data`.
    """
    get_prob = type(family) is not Family if get_prob is None else get_prob
    return family["_sample_multinomial"](data, shape=shape, get_prob=get_prob, out=out, dtype=dtype, **options)


@front_end("nd.random.multinomial")
def multinomial(family: Family, *args: Any, **kwargs: Any) -> Any:
    """Act as `categorical`. Or, given the arrays `n` and `p`, draw how many of n trials fall in each class."""
    draws_counts = kwargs.keys() & {"n", "p"} or (len(args) > 1 and _is_array(args[1]))
    return (_counts if draws_counts else categorical)(family, *args, **kwargs)


@front_end("nd.sample_multinomial")
def sample_multinomial(
    family: Family, data: Any = None, *args: Any, n: Any = None, p: Any = None, **kwargs: Any
) -> Any:
    """Draw classes from the distributions in `data`. Or draw how many of `n` trials fall in each class of `p`."""
    count = 1 if args and _is_array(args[0]) else 0
    arrays = [array for array in (data, *args[:count], n, p) if array is not None]
    by_position = dict(zip(("shape", "get_prob", "dtype"), args[count:], strict=False))
    return family["sample_multinomial"](*arrays, **by_position, **kwargs)


def _counts(
    family: Family,
    n: Any,
    p: Any,
    shape: Any = None,
    dtype: Any = "float32",
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    return family["_sample_multinomial"](n, p, shape=shape, dtype=dtype, ctx=ctx, out=out, **options)


@front_end("nd.contrib.rand_zipfian")
def rand_zipfian(family: Family, true_classes: Any, num_sampled: int, range_max: int, ctx: Any = None) -> Any:
    """Draw classes below `range_max`, class c with probability log((c + 2) / (c + 1)) / log(range_max + 1).

    Return them, and how often each of the true classes and each of the drawn ones is expected in such a sample.
    """
    require(range_max >= 1, f"rand_zipfian: range_max must be positive, not {range_max}.")
    span = math.log(range_max + 1)
    exponents = uniform(family, 0, span, shape=num_sampled, dtype="float64", ctx=ctx)
    drawn = family["_minimum_scalar"](exponents.exp().astype("int64"), range_max) - 1
    expected = (
        (1 / (classes.astype("float64") + 1)).log1p() * (num_sampled / span) for classes in (true_classes, drawn)
    )
    return drawn, *expected
