"""Continuous stand-ins for discrete distributions, whose samples have gradients. They sharpen as `T` falls to 0.

These are the Concrete distributions of Maddison, Mnih and Teh (2017).
"""

import math

from gluonic import numpy as np
from gluonic import numpy_extension as npx
from gluonic.gluon.probability.distributions.categorical import Classes
from gluonic.gluon.probability.distributions.constraint import OpenInterval, Positive, Simplex
from gluonic.gluon.probability.distributions.distribution import Distribution
from gluonic.gluon.probability.distributions.location_scale import Gumbel, Uniform
from gluonic.gluon.probability.distributions.transformed_distribution import Constructed
from gluonic.gluon.probability.distributions.trials import Trials
from gluonic.gluon.probability.distributions.utils import Tensor, exactly_one, inside_unit, softplus, with_axes
from gluonic.gluon.probability.transformation.transformation import (
    AffineTransform,
    SigmoidTransform,
    SoftmaxTransform,
    Transformation,
)


class RelaxedBernoulli(Constructed, Trials):
    """A number between 0 and 1, which is above one half with probability `prob`."""

    support = OpenInterval(0, 1)
    arg_constraints = {"T": Positive(), **Trials.arg_constraints}
    _ends = 0, 1
    T: Tensor = None

    def __init__(self, T: Tensor, prob: Tensor = None, logit: Tensor = None, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, T=T, **exactly_one(self, prob=prob, logit=logit))

    def _construct(self, zeros: Tensor) -> tuple[Distribution, list[Transformation]]:
        sigmoid = SigmoidTransform()
        return Uniform(zeros, 1, False), [sigmoid.inv, AffineTransform(self.logit / self.T, 1 / self.T), sigmoid]

    def _draw(self, zeros: Tensor) -> Tensor:
        return inside_unit(npx.sigmoid(np.random.logistic(self.logit + zeros, 1) / self.T))

    def _log_prob(self, value: Tensor) -> Tensor:
        log_value, log_rest = np.log(value), np.log1p(-value)
        noise = self.T * (log_value - log_rest) - self.logit
        return np.log(self.T) - softplus(noise) - softplus(-noise) - log_value - log_rest


class RelaxedOneHotCategorical(Constructed, Classes):
    """A vector of probabilities, whose largest is at each class with that class's probability: the Gumbel softmax."""

    support = Simplex()
    arg_constraints = {"T": Positive(), **Classes.arg_constraints}
    T: Tensor = None
    _cdf, _icdf = Distribution._cdf, Distribution._icdf

    def __init__(
        self, T: Tensor, num_events: int, prob: Tensor = None, logit: Tensor = None, validate_args: bool | None = None
    ) -> None:
        self._set_up_classes(num_events, prob, logit, validate_args, 1, T=T)

    def _construct(self, zeros: Tensor) -> tuple[Distribution, list[Transformation]]:
        scores = Gumbel(self._log_chances() + with_axes(zeros, 1), 1, False)
        return scores, [AffineTransform(0, with_axes(1 / self.T, 1)), SoftmaxTransform()]

    def _draw(self, zeros: Tensor) -> Tensor:
        return inside_unit(super()._draw(zeros))

    def _log_prob(self, value: Tensor) -> Tensor:
        count, log_value = self.num_events, np.log(value)
        shares = npx.log_softmax(self._log_chances() - with_axes(self.T, 1) * log_value)
        return (shares - log_value).sum(-1) + (math.lgamma(count) + (count - 1) * np.log(self.T))
