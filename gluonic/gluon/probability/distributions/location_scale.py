"""Continuous distributions that shift and stretch one standard form."""

import math

from gluonic import numpy as np
from gluonic import numpy_extension as npx
from gluonic.gluon.probability.distributions.constraint import (
    Interval,
    NonNegative,
    Positive,
    Real,
    dependent_property,
)
from gluonic.gluon.probability.distributions.distribution import Distribution, ExponentialFamily, in_doubles
from gluonic.gluon.probability.distributions.utils import EULER, LOG_TAU, Tensor, checked, inside_unit


class LocationScale(Distribution):
    """`loc + scale * z`, for a `z` that has no parameters."""

    has_grad = True
    support = Real()
    arg_constraints = {"loc": Real(), "scale": Positive()}
    loc: Tensor
    scale: Tensor

    def __init__(self, loc: Tensor = 0.0, scale: Tensor = 1.0, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, loc=loc, scale=scale)

    def _standard(self, value: Tensor) -> Tensor:
        return (value - self.loc) / self.scale


class Normal(LocationScale, ExponentialFamily):
    """The normal distribution with mean `loc` and standard deviation `scale`."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def stddev(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return np.square(self.scale)

    def entropy(self) -> Tensor:
        return np.log(self.scale) + (LOG_TAU + 1) / 2

    def _draw(self, zeros: Tensor) -> Tensor:
        return np.random.normal(self.loc + zeros, self.scale, dtype=zeros._dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        return -0.5 * np.square(self._standard(value)) - (np.log(self.scale) + LOG_TAU / 2)

    @in_doubles
    def _cdf(self, value: Tensor) -> Tensor:
        return (1 + npx.erf(self._standard(value) / math.sqrt(2))) / 2

    @in_doubles
    def _icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * math.sqrt(2) * npx.erfinv(2 * value - 1)


class Laplace(LocationScale):
    """The density falls by a factor of e for each `scale` from `loc`."""

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return 2 * np.square(self.scale)

    def entropy(self) -> Tensor:
        return 1 + np.log(2 * self.scale)

    def _draw(self, zeros: Tensor) -> Tensor:
        return np.random.laplace(self.loc + zeros, self.scale, dtype=zeros._dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        return -np.abs(self._standard(value)) - np.log(2 * self.scale)

    def _cdf(self, value: Tensor) -> Tensor:
        z = self._standard(value)
        tail = np.exp(np.where(z < 0, z, -z)) / 2  # `abs` would have no slope at the median
        return np.where(z < 0, tail, 1 - tail)

    def _icdf(self, value: Tensor) -> Tensor:
        z = np.log(2 * np.where(value < 0.5, value, 1 - value))
        return self.loc + self.scale * np.where(value < 0.5, z, -z)


class Cauchy(LocationScale):
    """The Cauchy distribution with median `loc` and quartiles at `scale` from it. Mean and variance are NaN."""

    @property
    def mean(self) -> Tensor:
        return self._zeros() + math.nan

    @property
    def variance(self) -> Tensor:
        return self.mean

    def entropy(self) -> Tensor:
        return np.log(4 * math.pi * self.scale)

    def _draw(self, zeros: Tensor) -> Tensor:
        return self._icdf(inside_unit(np.random.uniform(zeros, 1, dtype=zeros._dtype)))

    def _log_prob(self, value: Tensor) -> Tensor:
        return -2 * np.log(np.hypot(self._standard(value), 1)) - np.log(math.pi * self.scale)

    def _cdf(self, value: Tensor) -> Tensor:
        return np.arctan2(self.scale, self.loc - value) / math.pi

    @in_doubles
    def _icdf(self, value: Tensor) -> Tensor:
        return self.loc + self.scale * np.tan(math.pi * (value - 0.5))


class Gumbel(LocationScale):
    """The distribution of maxima, with mode `loc`."""

    def __init__(self, loc: Tensor, scale: Tensor = 1, validate_args: bool | None = None) -> None:
        super().__init__(loc, scale, validate_args)

    @property
    def mean(self) -> Tensor:
        return self.loc + EULER * self.scale

    @property
    def variance(self) -> Tensor:
        return np.square(math.pi * self.scale) / 6

    def entropy(self) -> Tensor:
        return np.log(self.scale) + (1 + EULER)

    def _draw(self, zeros: Tensor) -> Tensor:
        return np.random.gumbel(self.loc + zeros, self.scale)

    def _log_prob(self, value: Tensor) -> Tensor:
        z = self._standard(value)
        return -z - np.exp(-z) - np.log(self.scale)

    def _cdf(self, value: Tensor) -> Tensor:
        return np.exp(-np.exp(-self._standard(value)))

    def _icdf(self, value: Tensor) -> Tensor:
        return self.loc - self.scale * np.log(-np.log(value))


class Exponential(ExponentialFamily):
    """The exponential distribution with mean `scale`."""

    has_grad = True
    support = NonNegative()
    arg_constraints = {"scale": Positive()}
    _ends = 0, None
    scale: Tensor

    def __init__(self, scale: Tensor = 1.0, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, scale=scale)

    @property
    def rate(self) -> Tensor:
        return 1 / self.scale

    @property
    def mean(self) -> Tensor:
        return self.scale

    @property
    def variance(self) -> Tensor:
        return np.square(self.scale)

    def entropy(self) -> Tensor:
        return 1 + np.log(self.scale)

    def _draw(self, zeros: Tensor) -> Tensor:
        return np.random.exponential(self.scale + zeros)

    def _log_prob(self, value: Tensor) -> Tensor:
        return -value / self.scale - np.log(self.scale)

    def _cdf(self, value: Tensor) -> Tensor:
        return -np.expm1(-value / self.scale)

    def _icdf(self, value: Tensor) -> Tensor:
        return -self.scale * np.log1p(-value)


class Uniform(Distribution):
    """The uniform distribution between `low` and `high`."""

    has_grad = True
    arg_constraints = {"low": Real(), "high": Real()}
    low: Tensor
    high: Tensor

    def __init__(self, low: Tensor = 0.0, high: Tensor = 1.0, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, low=low, high=high)
        if self._validate_args:
            self.low = checked(self.low, self.low < self.high, "Uniform: low must be less than high.")

    @dependent_property
    def support(self) -> Interval:
        return Interval(self.low, self.high)

    @property
    def mean(self) -> Tensor:
        return (self.low + self.high) / 2

    @property
    def variance(self) -> Tensor:
        return np.square(self.high - self.low) / 12

    def entropy(self) -> Tensor:
        return np.log(self.high - self.low)

    @property
    def _ends(self) -> tuple[Tensor, Tensor]:
        return self.low, self.high

    def _draw(self, zeros: Tensor) -> Tensor:
        return np.random.uniform(self.low + zeros, self.high, dtype=zeros._dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        return 0 * value - self.entropy()  # NaN stays NaN

    def _cdf(self, value: Tensor) -> Tensor:
        return (value - self.low) / (self.high - self.low)

    def _icdf(self, value: Tensor) -> Tensor:
        return self.low + value * (self.high - self.low)
