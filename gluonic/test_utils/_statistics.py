"""Statistical tests of samplers. A `generator` takes a count, and returns that many samples."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gluonic.test_utils._comparison import on_host

__all__ = ["chi_square_check", "gen_buckets_probs_with_ppf", "mean_check", "var_check", "verify_generator"]

Generator = Callable[[int], Any]


def _draw(generator: Generator, count: int) -> np.ndarray:
    return on_host(generator(count)).astype(float).ravel()


def gen_buckets_probs_with_ppf(ppf: Callable[[float], float], nbuckets: int) -> tuple[list[Any], list[float]]:
    """Return equally likely intervals and their probabilities, given a distribution's quantile function."""
    edges = [ppf(index / nbuckets) for index in range(nbuckets + 1)]
    return list(itertools.pairwise(edges)), [1 / nbuckets] * nbuckets


def mean_check(generator: Generator, mu: float, sigma: float, nsamples: int = 1000000) -> bool:
    """Return whether the samples' mean is within three standard errors of `mu`."""
    return bool(abs(_draw(generator, nsamples).mean() - mu) < 3 * sigma / math.sqrt(nsamples))


def var_check(generator: Generator, sigma: float, nsamples: int = 1000000) -> bool:
    """Return whether normal samples' variance is within three standard errors of `sigma ** 2`."""
    return bool(abs(_draw(generator, nsamples).var(ddof=1) - sigma**2) < 3 * sigma**2 * math.sqrt(2 / (nsamples - 1)))


def _chi_square_tail(statistic: float, freedom: int) -> float:
    """Return Q(freedom / 2, statistic / 2), by the recurrence Q(a + 1, x) = Q(a, x) + x^a e^-x / Γ(a + 1)."""
    x = statistic / 2
    if not 0 < x < math.inf:
        return float(x == 0)
    orders = np.arange(freedom % 2 / 2, freedom / 2)
    start = math.erfc(math.sqrt(x)) if freedom % 2 else 0.0
    return start + sum(math.exp(order * math.log(x) - x - math.lgamma(order + 1)) for order in orders)


def chi_square_check(
    generator: Generator, buckets: Sequence[Any], probs: Sequence[float], nsamples: int = 1000000
) -> tuple[float, np.ndarray, np.ndarray]:
    """Return the p-value of Pearson's test, and the observed and expected counts.

    A bucket is a value, or an interval `(low, high)` that includes only its lower end.
    """
    if len(buckets) != len(probs):
        raise ValueError(f"There are {len(buckets)} buckets, but {len(probs)} probabilities.")
    samples = _draw(generator, nsamples)
    hits = ((each[0] <= samples) & (samples < each[1]) if np.ndim(each) else samples == each for each in buckets)
    observed, expected = np.array([*map(np.count_nonzero, hits)]), nsamples * np.asarray(probs, float)
    with np.errstate(all="ignore"):
        terms = np.where(observed == expected, 0, (observed - expected) ** 2 / expected)
    return _chi_square_tail(terms.sum(), len(buckets) - 1), observed, expected


def verify_generator(
    generator: Generator,
    buckets: Sequence[Any],
    probs: Sequence[float],
    nsamples: int = 1000000,
    nrepeat: int = 5,
    success_rate: float = 0.2,
    alpha: float = 0.05,
) -> list[float]:
    """Assert that the p-value is above `alpha` in the share `success_rate` of `nrepeat` tests. Return the p-values."""
    trials = [chi_square_check(generator, buckets, probs, nsamples) for _ in range(nrepeat)]
    p_values = [trial[0] for trial in trials]
    if sum(value > alpha for value in p_values) < nrepeat * success_rate:
        raise AssertionError(
            f"The samples do not fit: the p-values are {p_values}. The last test counted {trials[-1][1]} in the "
            f"buckets {buckets}, and expected {trials[-1][2]}."
        )
    return p_values
