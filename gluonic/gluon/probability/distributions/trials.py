"""Distributions of counts: of the successes and failures among independent trials, and of rare events."""

import math
import numbers

from gluonic import ndarray as nd
from gluonic import numpy as np
from gluonic import numpy_extension as npx
from gluonic._base import dtypes
from gluonic.gluon.probability.distributions.constraint import (
    Boolean,
    IntegerInterval,
    NonNegative,
    NonNegativeInteger,
    Real,
    UnitInterval,
    dependent_property,
)
from gluonic.gluon.probability.distributions.distribution import Distribution, ExponentialFamily, in_doubles
from gluonic.gluon.probability.distributions.utils import (
    Tensor,
    cast,
    derived,
    exactly_one,
    prob2logit,
    softplus,
    tiny,
    weighted,
    with_axes,
    xlogy,
)


def counting(count: int, zeros: Tensor) -> Tensor:
    """Return 0 to `count - 1` along a new first axis, for each of the zeros."""
    return with_axes(np.arange(count, dtype=zeros._dtype, ctx=zeros.context), zeros.ndim) + zeros


def _poisson(rate: Tensor) -> Tensor:
    return npx.reshape_like(npx.tensor_poisson(rate, dtype=rate._dtype), rate)


class Trials(Distribution):
    """The base of distributions that take the chance of a success as `prob`, or its log-odds as `logit`."""

    arg_constraints = {"prob": UnitInterval(), "logit": Real()}

    def __init__(self, prob: Tensor = None, logit: Tensor = None, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, **exactly_one(self, prob=prob, logit=logit))

    @derived
    def prob(self) -> Tensor:
        return npx.sigmoid(self.logit)

    @derived
    def logit(self) -> Tensor:
        return prob2logit(self.prob)

    @property
    def _failure(self) -> Tensor:
        return 1 - self.prob if "prob" in vars(self) else npx.sigmoid(-self.logit)

    def _log_chances(self) -> tuple[Tensor, Tensor]:
        """Return the logarithms for a success and a failure. A saturated sigmoid as `prob` leaves both finite."""
        if "logit" in vars(self):
            return -softplus(-self.logit), -softplus(self.logit)
        prob, least = self.prob, tiny(self.prob)
        is_certain = prob >= 1
        failure = np.where(is_certain, math.log(least), np.log1p(np.where(is_certain, 0, -prob)))
        return np.log(np.maximum(prob, least)), failure

    def _log_sequence(self, successes: Tensor, failures: Tensor) -> Tensor:
        """Return the log-probability of one sequence with so many of each."""
        success, failure = self._log_chances()
        return weighted(successes, success) + weighted(failures, failure)


class Bernoulli(Trials, ExponentialFamily):
    """1 with probability `prob`, and else 0. `log_prob` takes values between the two as well."""

    has_enumerate_support = True
    support = Boolean()

    @property
    def mean(self) -> Tensor:
        return self.prob

    @property
    def variance(self) -> Tensor:
        return self.prob * self._failure

    def entropy(self) -> Tensor:
        return -self._log_sequence(self.prob, self._failure)

    def enumerate_support(self) -> Tensor:
        return counting(2, self._zeros())

    def _draw(self, zeros: Tensor) -> Tensor:
        return npx.random.bernoulli(self.prob + zeros, dtype=zeros._dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._log_sequence(value, 1 - value)


class Geometric(Trials):
    """The number of failures before the first success."""

    support = NonNegativeInteger()
    _ends = 0, None

    @property
    def mean(self) -> Tensor:
        return self._failure / self.prob

    @property
    def variance(self) -> Tensor:
        return self.mean / self.prob

    def entropy(self) -> Tensor:
        return -self._log_sequence(self.prob, self._failure) / self.prob

    def _draw(self, zeros: Tensor) -> Tensor:
        wait = np.random.exponential(cast(zeros, dtypes.float64) + 1)
        return cast(npx.stop_gradient(np.floor(wait / -self._log_chances()[1])), zeros._dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        success, failure = self._log_chances()
        return success + weighted(value, failure)


class Binomial(Trials):
    """The number of successes in `n` trials."""

    arg_constraints = {"n": NonNegativeInteger(), **Trials.arg_constraints}
    n: Tensor

    def __init__(
        self, n: Tensor = 1, prob: Tensor = None, logit: Tensor = None, validate_args: bool | None = None
    ) -> None:
        self._set_up(validate_args, n=n, **exactly_one(self, prob=prob, logit=logit))
        self._common_n = int(n) if isinstance(n, numbers.Real) else None  # type: ignore[call-overload]
        self.has_enumerate_support = self._common_n is not None

    @dependent_property
    def support(self) -> IntegerInterval:
        return IntegerInterval(0, self.n)

    @property
    def mean(self) -> Tensor:
        return self.n * self.prob

    @property
    def variance(self) -> Tensor:
        return self.mean * self._failure

    def enumerate_support(self) -> Tensor:
        if self._common_n is None:
            raise NotImplementedError("Binomial enumerates its support only if n is a number, not an array.")
        return counting(self._common_n + 1, self._zeros())

    @property
    def _ends(self) -> tuple[Tensor, Tensor]:
        return 0, self.n

    def _draw(self, zeros: Tensor) -> Tensor:
        return npx.reshape_like(nd.sample_binomial(self.n + zeros, self.prob + zeros, dtype=zeros._dtype), zeros)

    @in_doubles
    def _log_prob(self, value: Tensor) -> Tensor:
        orders = npx.gammaln(self.n + 1) - npx.gammaln(value + 1) - npx.gammaln(self.n - value + 1)
        return orders + self._log_sequence(value, self.n - value)


class NegativeBinomial(Trials):
    """The number of successes before the `n`-th failure. `n` may be any positive number."""

    support = NonNegativeInteger()
    arg_constraints = {"n": NonNegative(), **Trials.arg_constraints}
    _ends = 0, None
    n: Tensor

    def __init__(self, n: Tensor, prob: Tensor = None, logit: Tensor = None, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, n=n, **exactly_one(self, prob=prob, logit=logit))

    @property
    def mean(self) -> Tensor:
        return self.n * self.prob / self._failure

    @property
    def variance(self) -> Tensor:
        return self.mean / self._failure

    def _draw(self, zeros: Tensor) -> Tensor:
        waits = npx.reshape_like(nd.sample_gamma(self.n + zeros, zeros + 1, dtype=zeros._dtype), zeros)
        return _poisson(waits * self.prob / self._failure)

    @in_doubles
    def _log_prob(self, value: Tensor) -> Tensor:
        n = np.where(value == 0, 1, self.n)  # there is one order of no successes, for an `n` of 0 too
        orders = npx.gammaln(n + value) - npx.gammaln(value + 1) - npx.gammaln(n)
        return orders + self._log_sequence(value, self.n)


class Poisson(ExponentialFamily):
    """The number of independent events, of which `rate` are expected."""

    support = NonNegativeInteger()
    arg_constraints = {"rate": NonNegative()}
    _ends = 0, None
    rate: Tensor

    def __init__(self, rate: Tensor = 1.0, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, rate=rate)

    @property
    def mean(self) -> Tensor:
        return self.rate

    @property
    def variance(self) -> Tensor:
        return self.rate

    def _draw(self, zeros: Tensor) -> Tensor:
        return _poisson(self.rate + zeros)

    @in_doubles
    def _log_prob(self, value: Tensor) -> Tensor:
        return xlogy(value, self.rate) - self.rate - npx.gammaln(value + 1)
