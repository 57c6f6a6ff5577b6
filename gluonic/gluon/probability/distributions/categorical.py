"""Distributions over classes, whose probabilities or logits lie along the last axis."""

import math
import numbers

from gluonic import numpy as np
from gluonic import numpy_extension as npx
from gluonic._base import dtypes
from gluonic.gluon.probability.distributions.constraint import (
    IntegerInterval,
    Real,
    Simplex,
    _OneHot,
    dependent_property,
)
from gluonic.gluon.probability.distributions.distribution import Distribution, in_doubles
from gluonic.gluon.probability.distributions.trials import counting
from gluonic.gluon.probability.distributions.utils import (
    Tensor,
    as_array,
    cast,
    derived,
    exactly_one,
    prob2logit,
    tiny,
    weighted,
    with_axes,
)


class Classes(Distribution):
    """The base of distributions that take the chances of `num_events` classes, as `prob` or as `logit`."""

    arg_constraints = {"prob": Simplex(), "logit": Real()}
    num_events: int

    @derived
    def prob(self) -> Tensor:
        return npx.softmax(self.logit)

    @derived
    def logit(self) -> Tensor:
        return prob2logit(self.prob, binary=False)

    def _set_up_classes(
        self, num_events: int, prob: Tensor, logit: Tensor, validate_args: bool | None, event_dim: int, **others: Tensor
    ) -> None:
        given = exactly_one(self, prob=prob, logit=logit)
        if not isinstance(num_events, numbers.Real) or num_events < 1 or num_events % 1:
            raise ValueError(f"{type(self).__name__}: num_events must be a positive integer, not {num_events!r}.")
        self.num_events = int(num_events)
        self._set_up(validate_args, event_dim, **given, **others)
        for name in given:
            if (shape := vars(self)[name].shape)[-1:] != (num_events,):
                raise ValueError(
                    f"{type(self).__name__}: {name} has shape {shape}, but its last axis must be num_events, "
                    f"{num_events}."
                )

    def _event_axes_of(self, parameter: str) -> int:
        return int(parameter in Classes.arg_constraints)

    def _chances(self) -> Tensor:
        return self.prob / self.prob.sum(-1, keepdims=True) if "prob" in vars(self) else self.prob

    def _log_chances(self) -> Tensor:
        """A saturated softmax as `prob` leaves them finite."""
        if "logit" in vars(self):
            return npx.log_softmax(self.logit)
        return np.log(np.maximum(self._chances(), tiny(self.prob)))

    def _entropy_of_a_draw(self) -> Tensor:
        return -weighted(self._chances(), self._log_chances()).sum(-1)

    def _draw_classes(self, zeros: Tensor) -> Tensor:
        return npx.reshape_like(npx.random.categorical(self.prob + with_axes(zeros, 1), dtype=dtypes.int64), zeros)


class Categorical(Classes):
    """The index of a class. Samples are int64."""

    has_enumerate_support = True

    def __init__(
        self, num_events: int, prob: Tensor = None, logit: Tensor = None, validate_args: bool | None = None
    ) -> None:
        self._set_up_classes(num_events, prob, logit, validate_args, 0)

    @dependent_property
    def support(self) -> IntegerInterval:
        return IntegerInterval(0, self.num_events - 1)

    def entropy(self) -> Tensor:
        return self._entropy_of_a_draw()

    def enumerate_support(self) -> Tensor:
        return counting(self.num_events, cast(self._zeros(), dtypes.int64))

    def _operand(self, value: Tensor) -> Tensor:
        return as_array(value)  # a narrow float would merge classes

    def _draw(self, zeros: Tensor) -> Tensor:
        return self._draw_classes(zeros)

    def _log_prob(self, value: Tensor) -> Tensor:
        classes = cast(value, dtypes.int64) + cast(self._zeros(), dtypes.int64)
        table = self._log_chances()
        picked = npx.pick(table + with_axes(np.zeros_like(classes), 1), classes, axis=-1, keepdims=True)
        is_class = np.logical_and(value == classes, np.logical_and(classes >= 0, classes < self.num_events))
        return np.where(is_class, np.squeeze(picked, -1), -math.inf)


class OneHotCategorical(Classes):
    """A vector of zeros with a 1 for the class drawn."""

    has_enumerate_support = True
    support = _OneHot()

    def __init__(
        self, num_events: int, prob: Tensor = None, logit: Tensor = None, validate_args: bool | None = None
    ) -> None:
        self._set_up_classes(num_events, prob, logit, validate_args, 1)

    @property
    def mean(self) -> Tensor:
        return self._chances()

    @property
    def variance(self) -> Tensor:
        chances = self._chances()
        return chances * (1 - chances)

    def entropy(self) -> Tensor:
        return self._entropy_of_a_draw()

    def enumerate_support(self) -> Tensor:
        zeros = self._zeros()
        return npx.one_hot(counting(self.num_events, cast(zeros, dtypes.int64)), self.num_events, dtype=zeros._dtype)

    def _draw(self, zeros: Tensor) -> Tensor:
        return npx.one_hot(self._draw_classes(zeros), self.num_events, dtype=zeros._dtype)

    def _log_prob(self, value: Tensor) -> Tensor:
        return weighted(value, self._log_chances()).sum(-1)


class Multinomial(Classes):
    """How many of `total_count` draws fall in each class. `log_prob` goes by the total of the counts given."""

    total_count: int

    def __init__(
        self,
        num_events: int,
        prob: Tensor = None,
        logit: Tensor = None,
        total_count: int = 1,
        validate_args: bool | None = None,
    ) -> None:
        if not isinstance(total_count, numbers.Real) or total_count < 0 or total_count % 1:
            raise ValueError(f"Multinomial: total_count must be one integer, 0 or more, not {total_count!r}.")
        self.total_count = total_count
        self._set_up_classes(num_events, prob, logit, validate_args, 1)

    @dependent_property
    def support(self) -> IntegerInterval:
        return IntegerInterval(0, self.total_count)

    @property
    def mean(self) -> Tensor:
        return self.total_count * self._chances()

    @property
    def variance(self) -> Tensor:
        return self.mean * (1 - self._chances())

    def _draw(self, zeros: Tensor) -> Tensor:
        trials = cast(zeros, dtypes.float64) + self.total_count
        return npx.random.multinomial(trials, self.prob + with_axes(zeros, 1), dtype=zeros._dtype)

    @in_doubles
    def _log_prob(self, value: Tensor) -> Tensor:
        return npx.gammaln(value.sum(-1) + 1) + (weighted(value, self._log_chances()) - npx.gammaln(value + 1)).sum(-1)
