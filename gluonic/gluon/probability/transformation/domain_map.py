"""Transformations from unconstrained numbers to the set of a constraint."""

import functools
from collections.abc import Callable
from typing import Any

from gluonic.gluon.probability.distributions import constraint as sets
from gluonic.gluon.probability.distributions.constraint import Constraint
from gluonic.gluon.probability.transformation.transformation import (
    AffineTransform,
    ComposeTransform,
    ExpTransform,
    SigmoidTransform,
    SoftmaxTransform,
    Transformation,
)


class domain_map:
    """A registry that gives the transformation for a constraint, by the nearest of its classes."""

    def __init__(self) -> None:
        self._factories: dict[type, Callable[[Any], Transformation]] = {}

    def register(self, constraint: Any, factory: Callable[[Any], Transformation] | None = None) -> Any:
        """Have `factory(constraint)` serve a class of constraints. Without `factory`, return a decorator."""
        kind = constraint if isinstance(constraint, type) else type(constraint)
        if not issubclass(kind, Constraint):
            raise TypeError(f"register takes a Constraint or a subclass of it, not {constraint!r}.")
        if factory is None:
            return functools.partial(self.register, kind)
        self._factories[kind] = factory
        return factory

    def __call__(self, constraint: Constraint) -> Transformation:
        for kind in type(constraint).__mro__:
            if kind in self._factories:
                return self._factories[kind](constraint)
        raise NotImplementedError(
            f"No transformation is registered for {constraint!r}. Pass an instance of a constraint that has one, "
            "or add one with register()."
        )


def _from_lower_bound(constraint: Any) -> Transformation:
    return ComposeTransform([ExpTransform(), AffineTransform(constraint._lower_bound, 1)])


def _from_upper_bound(constraint: Any) -> Transformation:
    return ComposeTransform([ExpTransform(), AffineTransform(constraint._upper_bound, -1)])


def _between_bounds(constraint: Any) -> Transformation:
    low, high = constraint._lower_bound, constraint._upper_bound
    return ComposeTransform([SigmoidTransform(), AffineTransform(low, high - low)])


biject_to = domain_map()  # its transformations are invertible
transform_to = domain_map()  # these need not be
transform_to.register(sets.Simplex, lambda constraint: SoftmaxTransform())

_BIJECTIONS: dict[type, Callable[[Any], Transformation]] = {
    sets.Real: lambda constraint: ComposeTransform([]),
    sets.Positive: lambda constraint: ExpTransform(),
    sets.UnitInterval: lambda constraint: SigmoidTransform(),
    **dict.fromkeys((sets.GreaterThan, sets.GreaterThanEq), _from_lower_bound),
    **dict.fromkeys((sets.LessThan, sets.LessThanEq), _from_upper_bound),
    **dict.fromkeys((sets.Interval, sets.HalfOpenInterval, sets.OpenInterval), _between_bounds),
}
for _kind, _factory in _BIJECTIONS.items():
    biject_to.register(_kind, _factory)
    transform_to.register(_kind, _factory)
