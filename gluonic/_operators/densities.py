"""Probability densities. The parameters' shape is the start of the samples', and each serves the samples below it."""

import math
from collections.abc import Callable

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.binary import same_shape
from gluonic._operators.helpers import as_nd_result, require
from gluonic._operators.registry import operator
from gluonic._primitives import Value, f


def _density(name: str) -> Callable[[Callable[..., Value]], Callable[..., Value]]:
    return operator(f"_random_pdf_{name}", f"random_pdf_{name}", precision="float32")


def _aligned(sample: Value, *parameters: Value, event_axes: int = 0) -> tuple[DType, list[Value]]:
    """Return the result's dtype, and the arrays in float64, since the terms of a log-density nearly cancel."""
    shape = same_shape(*parameters)[0].shape
    split = len(shape) - event_axes
    batch, event, between = shape[:split], shape[split:], sample.ndim - len(shape)
    require(
        min(split, between) >= 0 and sample.shape[:split] + sample.shape[split + between :] == shape,
        f"samples of shape {sample.shape} do not fit parameters of shape {shape}.",
    )
    dtype = dtypes.promote(*(value.dtype for value in (sample, *parameters)))
    values = (sample, *(value.reshape(*batch, *(1,) * between, *event) for value in parameters))
    return dtype if dtypes.is_float(dtype) else dtypes.float32, [value.astype(dtypes.float64) for value in values]


def _finished(logarithm: Value, is_log: bool, dtype: DType, is_impossible: Value | None = None) -> Value:
    logarithm = f.where(is_impossible, -math.inf, logarithm) if is_impossible else logarithm
    return as_nd_result((logarithm if is_log else f.exp(logarithm)).astype(dtype))


def _log_power(base: Value, exponent: Value) -> Value:
    """Return log(base ** exponent), where 0 ** 0 is 1."""
    return exponent * f.log(f.where(f.logical_and(f.equal(base, 0), f.equal(exponent, 0)), 1, base))


@_density("uniform")
def uniform(sample: Value, low: Value, high: Value, *, is_log: bool = False) -> Value:
    """Return the density, or its logarithm, of the uniform distribution on [low, high]."""
    dtype, (x, low, high) = _aligned(sample, low, high)
    log_density = f.where(f.isnan(x), math.nan, -f.log(high - low))
    return _finished(
        log_density,
        is_log,
        dtype,
        f.logical_or(f.less(x, low), f.greater(x, high)),
    )


@_density("normal")
def normal(sample: Value, mu: Value, sigma: Value, *, is_log: bool = False) -> Value:
    """Return the density, or its logarithm, of the normal distribution."""
    dtype, (x, mu, sigma) = _aligned(sample, mu, sigma)
    return _finished(-0.5 * f.square((x - mu) / sigma) - f.log(sigma * math.sqrt(math.tau)), is_log, dtype)


@_density("exponential")
def exponential(sample: Value, lam: Value, *, is_log: bool = False) -> Value:
    """Return the density, or its logarithm, of the exponential distribution with rate `lam`."""
    dtype, (x, lam) = _aligned(sample, lam)
    return _finished(f.log(lam) - lam * x, is_log, dtype, f.less(x, 0))


@_density("gamma")
def gamma(sample: Value, alpha: Value, beta: Value, *, is_log: bool = False) -> Value:
    """Return the density, or its logarithm, of the gamma distribution. Unlike in its sampler, `beta` is the rate."""
    dtype, (x, alpha, beta) = _aligned(sample, alpha, beta)
    logarithm = alpha * f.log(beta) + _log_power(x, alpha - 1) - beta * x - f.gammaln(alpha)
    return _finished(logarithm, is_log, dtype, f.less(x, 0))


@_density("poisson")
def poisson(sample: Value, lam: Value, *, is_log: bool = False) -> Value:
    """Return the probability, or its logarithm, of each count under the Poisson distribution."""
    dtype, (x, lam) = _aligned(sample, lam)
    return _finished(_log_power(lam, x) - lam - f.gammaln(x + 1), is_log, dtype, f.less(x, 0))


def _log_negative_binomial(x: Value, k: Value, chance: Value) -> Value:
    return f.gammaln(x + k) - f.gammaln(x + 1) - f.gammaln(k) + k * f.log(chance) + _log_power(1 - chance, x)


@_density("negative_binomial")
def negative_binomial(sample: Value, k: Value, p: Value, *, is_log: bool = False) -> Value:
    """Return the probability, or its logarithm, of each number of failures before the `k`-th success."""
    dtype, (x, k, chance) = _aligned(sample, k, p)
    return _finished(_log_negative_binomial(x, k, chance), is_log, dtype, f.less(x, 0))


@_density("generalized_negative_binomial")
def generalized_negative_binomial(sample: Value, mu: Value, alpha: Value, *, is_log: bool = False) -> Value:
    """Return the probability, or its logarithm, of each count, given the mean `mu` and the dispersion `alpha`."""
    dtype, (x, mu, alpha) = _aligned(sample, mu, alpha)
    return _finished(_log_negative_binomial(x, 1 / alpha, 1 / (mu * alpha + 1)), is_log, dtype, f.less(x, 0))


@_density("dirichlet")
def dirichlet(sample: Value, alpha: Value, *, is_log: bool = False) -> Value:
    """Return the density, or its logarithm, of the Dirichlet distribution. The last axes hold the classes."""
    dtype, (x, alpha) = _aligned(sample, alpha, event_axes=1)
    terms, total = (p.reduce("sum", each, (-1,)) for each in (_log_power(x, alpha - 1) - f.gammaln(alpha), alpha))
    return _finished((terms + f.gammaln(total)).reshape(*x.shape[:-1]), is_log, dtype)
