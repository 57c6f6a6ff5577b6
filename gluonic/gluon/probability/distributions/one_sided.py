"""Folded, raised and exponentiated distributions, whose support has a lower end."""

import math
from collections.abc import Callable

from gluonic import numpy as np
from gluonic import numpy_extension as npx
from gluonic.gluon.probability.distributions.constraint import GreaterThanEq, NonNegative, Positive, dependent_property
from gluonic.gluon.probability.distributions.distribution import Distribution, in_doubles
from gluonic.gluon.probability.distributions.location_scale import Cauchy, Exponential, Normal
from gluonic.gluon.probability.distributions.transformed_distribution import Constructed
from gluonic.gluon.probability.distributions.utils import EULER, Tensor, if_above, xlogy
from gluonic.gluon.probability.transformation.transformation import (
    AbsTransform,
    AffineTransform,
    ExpTransform,
    PowerTransform,
    Transformation,
)


class _Folded(Constructed):
    """The magnitude of a sample that is symmetric about 0."""

    support = NonNegative()
    arg_constraints = {"scale": Positive()}
    _ends = 0, None
    _whole: Callable[..., Distribution]
    scale: Tensor

    def __init__(self, scale: Tensor = 1.0, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, scale=scale)

    def entropy(self) -> Tensor:
        return self._recipe()[0].entropy() - math.log(2)

    def _construct(self, zeros: Tensor) -> tuple[Distribution, list[Transformation]]:
        return self._whole(zeros, self.scale, validate_args=False), [AbsTransform()]

    def _log_prob(self, value: Tensor) -> Tensor:
        return self._recipe()[0].log_prob(value) + math.log(2)

    @in_doubles
    def _cdf(self, value: Tensor) -> Tensor:
        return 2 * self._recipe()[0].cdf(value) - 1

    @in_doubles
    def _icdf(self, value: Tensor) -> Tensor:
        return self._recipe()[0].icdf((value + 1) / 2)


class HalfNormal(_Folded):
    """The magnitude of a sample of `Normal(0, scale)`."""

    _whole = Normal

    @property
    def loc(self) -> Tensor:
        return self._zeros()

    @property
    def mean(self) -> Tensor:
        return self.scale * math.sqrt(2 / math.pi)

    @property
    def variance(self) -> Tensor:
        return np.square(self.scale) * (1 - 2 / math.pi)


class HalfCauchy(_Folded):
    """The magnitude of a sample of `Cauchy(0, scale)`. Mean and variance are infinite."""

    _whole = Cauchy

    @property
    def mean(self) -> Tensor:
        return self._zeros() + math.inf

    @property
    def variance(self) -> Tensor:
        return self.mean


class Weibull(Constructed):
    """`scale` times the `concentration`-th root of an exponential sample."""

    support = NonNegative()
    arg_constraints = {"concentration": Positive(), "scale": Positive()}
    _ends = 0, None
    concentration: Tensor
    scale: Tensor

    def __init__(self, concentration: Tensor, scale: Tensor = 1.0, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, concentration=concentration, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.scale * npx.gamma(1 + 1 / self.concentration)

    @property
    @in_doubles
    def variance(self) -> Tensor:
        return np.square(self.scale) * npx.gamma(1 + 2 / self.concentration) - np.square(self.mean)

    def entropy(self) -> Tensor:
        return EULER * (1 - 1 / self.concentration) + np.log(self.scale / self.concentration) + 1

    def _construct(self, zeros: Tensor) -> tuple[Distribution, list[Transformation]]:
        return Exponential(zeros + 1, False), [PowerTransform(1 / self.concentration), AffineTransform(0, self.scale)]

    def _log_prob(self, value: Tensor) -> Tensor:
        k, z = self.concentration, value / self.scale
        return np.log(k / self.scale) + xlogy(k - 1, z) - z**k


class Pareto(Constructed):
    """The distribution above `scale` whose tail falls as `x ** -alpha`."""

    arg_constraints = {"alpha": Positive(), "scale": Positive()}
    alpha: Tensor
    scale: Tensor

    def __init__(self, alpha: Tensor, scale: Tensor = 1.0, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, alpha=alpha, scale=scale)

    @dependent_property
    def support(self) -> GreaterThanEq:
        return GreaterThanEq(self.scale)

    @property
    def mean(self) -> Tensor:
        return if_above(self.alpha, 1, lambda a: self.scale * a / (a - 1), math.inf)

    @property
    def variance(self) -> Tensor:
        return if_above(self.alpha, 2, lambda a: np.square(self.scale / (a - 1)) * a / (a - 2), math.inf)

    def entropy(self) -> Tensor:
        return np.log(self.scale / self.alpha) + 1 / self.alpha + 1

    @property
    def _ends(self) -> tuple[Tensor, None]:
        return self.scale, None

    def _construct(self, zeros: Tensor) -> tuple[Distribution, list[Transformation]]:
        return Exponential(1 / self.alpha + zeros, False), [ExpTransform(), AffineTransform(0, self.scale)]
