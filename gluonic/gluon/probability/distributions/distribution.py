"""The base of distributions: parameters, shapes and validation."""

from __future__ import annotations

import copy
import functools
import math
from collections.abc import Callable
from typing import Any, ClassVar, TypeVar

from gluonic import numpy as np
from gluonic._base import dtypes
from gluonic._base.errors import MXNetError, MXNetValueError
from gluonic.gluon.probability.distributions.constraint import Constraint, check_named, is_dependent
from gluonic.gluon.probability.distributions.utils import (
    KEEP,
    Size,
    Tensor,
    as_array,
    as_floats,
    as_shape,
    cast,
    with_axes,
)

_Self = TypeVar("_Self", bound="Distribution")


class Distribution:
    """A batch of distributions of one kind. The last `event_dim` axes of a sample make one event.

    A subclass sets the attributes that its `arg_constraints` names, calls `__init__`, and overrides what it offers.
    With `validate_args`, a parameter or value outside its constraint raises ValueError.
    """

    has_grad = False  # whether gradients reach the parameters through a sample
    has_enumerate_support = False
    arg_constraints: ClassVar[dict[str, Constraint]] = {}
    support: Any = None
    _validate_args = False
    _given: tuple[str, ...] = ()  # the names of the parameters, in case a subclass lists others
    _ends: Any = None, None  # of a density's support, beyond which it is 0

    def __init__(self, event_dim: int | None = None, validate_args: bool | None = None) -> None:
        self.event_dim = event_dim or 0
        if validate_args is not None:
            self._validate_args = validate_args
        if self._validate_args:
            for name, constraint in self.arg_constraints.items():
                if name in vars(self) and not is_dependent(constraint):
                    setattr(self, name, check_named(constraint, vars(self)[name], f"{type(self).__name__}: {name}"))

    def __repr__(self) -> str:
        shapes = (f"{name}: {getattr(value, 'shape', value)}" for name, value in self._parameters().items())
        return f"{type(self).__name__}({', '.join(shapes)})"

    @staticmethod
    def set_default_validate_args(value: bool) -> None:
        """Set what holds for every distribution that is not given `validate_args`."""
        if value not in (True, False):
            raise ValueError(f"set_default_validate_args takes True or False, not {value!r}.")
        Distribution._validate_args = value

    def sample(self, size: Size = None) -> Tensor:
        """Draw once from each distribution, after broadcasting the batch to `size`."""
        shape = as_shape(size)
        if shape[:1] == (KEEP,):
            return self.sample_n(shape[1:])
        return self._draw(self._zeros_of(shape) if shape else self._zeros())

    def sample_n(self, size: Size = None) -> Tensor:
        """Draw many times from each distribution: the axes of `size` come before those of the batch."""
        zeros, shape = self._zeros(), as_shape(size)
        return self._draw(
            zeros + np.zeros(shape + (1,) * zeros.ndim, zeros._dtype, ctx=zeros.context) if shape else zeros
        )

    def log_prob(self, value: Tensor) -> Tensor:
        """Return the logarithm of the density, or of the probability, of each event."""
        return self._between_ends(self._log_prob, self._event(value), -math.inf, -math.inf)

    def pdf(self, value: Tensor) -> Tensor:
        return np.exp(self.log_prob(value))

    def cdf(self, value: Tensor) -> Tensor:
        """Return the probability of a sample that is at most `value`."""
        return self._between_ends(self._cdf, self._event(value), 0, 1)

    def icdf(self, value: Tensor) -> Tensor:
        """Return the quantile: the inverse of `cdf`."""
        return self._icdf(self._operand(value))

    @property
    def mean(self) -> Tensor:
        raise self._lacks("mean")

    @property
    def variance(self) -> Tensor:
        raise self._lacks("variance")

    @property
    def stddev(self) -> Tensor:
        return np.sqrt(self.variance)

    def entropy(self) -> Tensor:
        raise self._lacks("entropy")

    def perplexity(self) -> Tensor:
        return np.exp(self.entropy())

    def enumerate_support(self) -> Tensor:
        """Return every possible event along a new first axis, for each distribution."""
        raise self._lacks("enumerate_support")

    def broadcast_to(self: _Self, batch_shape: Size) -> _Self:
        """Return the same distributions in a larger batch."""
        zeros = self._zeros_of(as_shape(batch_shape))
        return self._with(lambda name, value: value + with_axes(zeros, self._event_axes_of(name)))

    def _draw(self, zeros: Tensor) -> Tensor:
        """Return an event for each of the zeros, to whose shape the batch broadcasts."""
        raise self._lacks("this way of sampling")

    def _log_prob(self, value: Tensor) -> Tensor:
        raise self._lacks("log_prob")

    def _cdf(self, value: Tensor) -> Tensor:
        raise self._lacks("cdf")

    def _icdf(self, value: Tensor) -> Tensor:
        raise self._lacks("icdf")

    def _lacks(self, what: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} does not implement {what}.")

    def _set_up(self, validate_args: bool | None, event_dim: int = 0, **parameters: Tensor) -> None:
        """Keep the parameters as arrays of one dtype, and validate them."""
        vars(self).update(zip(parameters, as_floats(*parameters.values()), strict=True))
        self._given = tuple(parameters)
        Distribution.__init__(self, event_dim, validate_args)

    def _parameters(self) -> dict[str, Tensor]:
        """The parameters in the form that they were given in. All else is computed on use, and so stays current."""
        return {name: vars(self)[name] for name in self._given or self.arg_constraints if name in vars(self)}

    def _event_axes_of(self, parameter: str) -> int:
        return self.event_dim

    def _with(self: _Self, change: Callable[[str, Tensor], Tensor]) -> _Self:
        """Return a copy with each parameter changed."""
        twin = copy.copy(self)
        vars(twin).update({name: change(name, as_array(value)) for name, value in self._parameters().items()})
        return twin

    def _zeros(self) -> Tensor:
        """Return zeros of the batch's shape. They stand in for that shape, which an exported graph must not fix."""
        parts = []
        for name, value in self._parameters().items():
            zeros, axes = np.zeros_like(as_array(value)), self._event_axes_of(name)
            parts.append(zeros.sum(tuple(range(-axes, 0))) if axes else zeros)
        if not parts:
            raise NotImplementedError(f"{type(self).__name__} must define this method, or its arg_constraints.")
        return functools.reduce(np.add, parts)

    def _zeros_of(self, shape: tuple[int, ...]) -> Tensor:
        zeros = self._zeros()
        try:
            return np.broadcast_to(zeros, shape)
        except (MXNetError, ValueError):
            raise MXNetValueError(
                f"{type(self).__name__}: a batch of shape {zeros.shape} cannot be broadcast to {shape}. "
                "To draw several times from each distribution, use sample_n."
            ) from None

    def _operand(self, value: Tensor) -> Tensor:
        """Return a value as an array of floats, as wide as the parameters at least."""
        return as_floats(value, *list(self._parameters().values())[:1])[0]

    def _event(self, value: Tensor) -> Tensor:
        return self._validate_samples(self._operand(value)) if self._validate_args else self._operand(value)

    def _validate_samples(self, value: Tensor) -> Tensor:
        support = self.support
        return value if support is None else check_named(support, value, f"{type(self).__name__}: the value")

    def _between_ends(self, formula: Callable[[Tensor], Tensor], value: Tensor, below: float, above: float) -> Tensor:
        """Apply a formula that holds on the support. It never sees other values, whose gradients would be NaN."""
        low, high = self._ends
        if low is None:
            return formula(value)
        if high is None:
            return np.where(value < low, below, formula(np.where(value < low, low + 1, value)))
        inside = formula(np.where(np.logical_or(value < low, value > high), (low + high) / 2, value))
        return np.where(value < low, below, np.where(value > high, above, inside))


class ExponentialFamily(Distribution):
    """The base of the distributions whose log-density is linear in their natural parameters."""


def in_doubles(formula: Callable[..., Tensor]) -> Callable[..., Tensor]:
    """Compute a function of distributions and arrays in float64, as its terms nearly cancel, and round the result."""

    @functools.wraps(formula)
    def rounded(*operands: Any) -> Tensor:
        seen = []

        def widened(name: str, array: Tensor) -> Tensor:
            seen.append(array._dtype)
            return cast(array, dtypes.float64)

        result = formula(*(x._with(widened) if isinstance(x, Distribution) else widened("", x) for x in operands))
        return cast(result, dtypes.promote(*seen))

    return rounded
