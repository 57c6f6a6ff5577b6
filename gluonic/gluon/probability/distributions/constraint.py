"""Sets in which parameters and samples must lie."""

import functools
import itertools
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from gluonic import numpy as np
from gluonic.gluon.probability.distributions.utils import Tensor, as_array, as_floats, checked


class Constraint:
    """The base of constraints. A subclass defines `check`."""

    _meaning = ""

    def check(self, value: Tensor) -> Tensor:
        """Return the value, or raise ValueError if any of it lies outside the set."""
        return self._checked(value, "The value")

    def _checked(self, value: Tensor, subject: str) -> Tensor:
        operand = value if isinstance(value, numbers.Real) else as_array(value)
        return checked(operand, self._holds(as_array(operand)), f"{subject} must be {self._meaning}.")

    def _holds(self, value: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define check(value).")


def check_named(constraint: Any, value: Tensor, subject: str) -> Tensor:
    """Check a value. The constraints that do not define their own `check` name the subject in their error."""
    is_plain = type(constraint).check is Constraint.check
    return constraint._checked(value, subject) if is_plain else constraint.check(value)


class _Dependent(Constraint):
    def check(self, value: Tensor) -> Tensor:
        raise ValueError("This constraint depends on a distribution's parameters: take it from an instance.")


class dependent_property(property, _Dependent):
    """A property that gives a constraint. Read from the class, it counts as one that `is_dependent`."""


def is_dependent(constraint: Any) -> bool:
    return isinstance(constraint, _Dependent)


class Real(Constraint):
    """Anything but NaN."""

    _meaning = "a number, not NaN"

    def _holds(self, value: Tensor) -> Tensor:
        return value == value


class Boolean(Constraint):
    _meaning = "0 or 1"

    def _holds(self, value: Tensor) -> Tensor:
        return np.logical_or(value == 0, value == 1)


class _Bounded(Constraint):
    """Numbers between bounds, which may be arrays. `_brackets` tells which belong, as in '[)'."""

    _brackets = "[]"
    _is_integer = False
    _lower_bound: Tensor = None
    _upper_bound: Tensor = None

    @property
    def _meaning(self) -> str:  # type: ignore[override]
        low, high = (
            default if bound is None else f"{bound:g}" if isinstance(bound, numbers.Real) else name
            for bound, default, name in ((self._lower_bound, "-inf", "low"), (self._upper_bound, "inf", "high"))
        )
        return f"{'an integer ' * self._is_integer}in {self._brackets[0]}{low}, {high}{self._brackets[1]}"

    def _holds(self, value: Tensor) -> Tensor:
        tests = [value == np.floor(value)] if self._is_integer else []
        if self._lower_bound is not None:
            tests.append(_compare(self._lower_bound, value, self._brackets[0] == "["))
        if self._upper_bound is not None:
            tests.append(_compare(value, self._upper_bound, self._brackets[1] == "]"))
        return functools.reduce(np.logical_and, tests)


def _compare(lesser: Tensor, greater: Tensor, may_be_equal: bool) -> Tensor:
    return (np.less_equal if may_be_equal else np.less)(*as_floats(lesser, greater))


class _Between(_Bounded):
    def __init__(self, lower_bound: Tensor, upper_bound: Tensor) -> None:
        self._lower_bound, self._upper_bound = lower_bound, upper_bound


class _Above(_Bounded):
    def __init__(self, lower_bound: Tensor) -> None:
        self._lower_bound = lower_bound


class _Below(_Bounded):
    def __init__(self, upper_bound: Tensor) -> None:
        self._upper_bound = upper_bound


class Interval(_Between):
    """Both bounds belong to it."""


class OpenInterval(_Between):
    _brackets = "()"


class HalfOpenInterval(_Between):
    _brackets = "[)"


class GreaterThan(_Above):
    _brackets = "()"


class GreaterThanEq(_Above):
    _brackets = "[)"


class LessThan(_Below):
    _brackets = "()"


class LessThanEq(_Below):
    _brackets = "(]"


class IntegerInterval(_Between):
    _is_integer = True


class IntegerOpenInterval(_Between):
    _brackets, _is_integer = "()", True


class IntegerHalfOpenInterval(_Between):
    _brackets, _is_integer = "[)", True


class IntegerGreaterThan(_Above):
    _brackets, _is_integer = "()", True


class IntegerGreaterThanEq(_Above):
    _brackets, _is_integer = "[)", True


class IntegerLessThan(_Below):
    _brackets, _is_integer = "()", True


class IntegerLessThanEq(_Below):
    _brackets, _is_integer = "(]", True


class UnitInterval(Interval):
    def __init__(self) -> None:
        super().__init__(0, 1)


class Positive(GreaterThan):
    def __init__(self) -> None:
        super().__init__(0)


class NonNegative(GreaterThanEq):
    def __init__(self) -> None:
        super().__init__(0)


class PositiveInteger(IntegerGreaterThan):
    def __init__(self) -> None:
        super().__init__(0)


class NonNegativeInteger(IntegerGreaterThanEq):
    def __init__(self) -> None:
        super().__init__(0)


def _slack(value: Tensor) -> float:
    """How far rounding may take a value from an equation. Doubles are often made from singles."""
    return 1e-2 if value._dtype.itemsize == 2 else 1e-5


class Simplex(Constraint):
    """Vectors of probabilities, along the last axis."""

    _meaning = "non-negative, and add up to 1 along the last axis"

    def _holds(self, value: Tensor) -> Tensor:
        return np.logical_and(np.all(value >= 0, -1), np.abs(value.sum(-1) - 1) < _slack(value))


class _OneHot(Constraint):
    _meaning = "0 but for one 1 along the last axis"

    def _holds(self, value: Tensor) -> Tensor:
        return np.logical_and(np.all(Boolean()._holds(value), -1), value.sum(-1) == 1)


class LowerTriangular(Constraint):
    _meaning = "lower triangular"

    def _holds(self, value: Tensor) -> Tensor:
        return np.all(np.tril(value) == value, (-2, -1))


class LowerCholesky(Constraint):
    _meaning = "lower triangular, with a positive diagonal"

    def _holds(self, value: Tensor) -> Tensor:
        return np.logical_and(LowerTriangular()._holds(value), np.all(np.diagonal(value, 0, -2, -1) > 0, -1))


class PositiveDefinite(Constraint):
    _meaning = "symmetric and positive definite"

    def _holds(self, value: Tensor) -> Tensor:
        skew, size = (np.max(np.abs(matrix), (-2, -1)) for matrix in (value - np.swapaxes(value, -1, -2), value))
        return np.logical_and(skew <= _slack(value) * size, np.all(np.linalg.eigvalsh(value) > 0, -1))


class Cat(Constraint):
    """A constraint for each stretch of an axis. The stretches have `lengths`, 1 by default."""

    def __init__(
        self, constraint_seq: Iterable[Constraint], axis: int = 0, lengths: Sequence[int] | None = None
    ) -> None:
        self._constraint_seq, self._axis = list(constraint_seq), axis
        self._lengths = [1] * len(self._constraint_seq) if lengths is None else list(lengths)
        if len(self._lengths) != len(self._constraint_seq):
            raise ValueError(f"Cat got {len(self._lengths)} lengths for {len(self._constraint_seq)} constraints.")

    def check(self, value: Tensor) -> Tensor:
        parts = zip(self._constraint_seq, _stretches(value, self._axis, self._lengths), strict=True)
        return np.concatenate([constraint.check(part) for constraint, part in parts], self._axis)


class Stack(Constraint):
    """A constraint for each index along an axis."""

    def __init__(self, constraint_seq: Iterable[Constraint], axis: int = 0) -> None:
        self._constraint_seq, self._axis = list(constraint_seq), axis

    def check(self, value: Tensor) -> Tensor:
        axis, constraints = self._axis, self._constraint_seq
        parts = zip(constraints, _stretches(value, axis, [1] * len(constraints)), strict=True)
        return np.stack([constraint.check(np.squeeze(part, axis)) for constraint, part in parts], axis)


def _stretches(value: Tensor, axis: int, lengths: list[int]) -> list[Tensor]:
    value = as_array(value)
    if value.shape[axis] != sum(lengths):
        raise ValueError(f"The constraints cover {sum(lengths)} places of axis {axis}, but the shape is {value.shape}.")
    return np.split(value, list(itertools.accumulate(lengths[:-1])), axis) if len(lengths) > 1 else [value]
