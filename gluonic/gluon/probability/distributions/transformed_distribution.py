"""Distributions whose samples are functions of another's."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any

from gluonic import numpy as np
from gluonic.gluon.probability.distributions.distribution import Distribution
from gluonic.gluon.probability.distributions.utils import Size, Tensor, as_array, sum_right_most
from gluonic.gluon.probability.transformation.transformation import ComposeTransform, Transformation


class TransformedDistribution(Distribution):
    """The distribution of a sample of `base_dist` after one transformation, or a list of them in turn."""

    def __init__(
        self,
        base_dist: Distribution,
        transforms: Transformation | Iterable[Transformation],
        validate_args: bool | None = None,
    ) -> None:
        self._base_dist = base_dist
        self._transforms = [transforms] if isinstance(transforms, Transformation) else list(transforms)
        self.has_grad = base_dist.has_grad
        super().__init__(max(base_dist.event_dim, ComposeTransform(self._transforms).event_dim), validate_args)

    def sample(self, size: Size = None) -> Tensor:
        base, transform = self._recipe()
        return transform(base.sample(size))

    def sample_n(self, size: Size = None) -> Tensor:
        base, transform = self._recipe()
        return transform(base.sample_n(size))

    def broadcast_to(self, batch_shape: Size) -> Any:
        twin = super().broadcast_to(batch_shape) if self._parameters() else self._with(lambda name, value: value)
        twin._base_dist = self._base_dist.broadcast_to(batch_shape)
        return twin

    def _recipe(self) -> tuple[Distribution, ComposeTransform]:
        return self._base_dist, ComposeTransform(self._transforms)

    def _operand(self, value: Tensor) -> Tensor:
        return super()._operand(value) if self._parameters() else self._base_dist._operand(value)

    def _log_prob(self, value: Tensor) -> Tensor:
        base, transform = self._recipe()
        stretch: Tensor = 0
        for part in reversed(transform._parts):
            source = part.inv(value)
            stretch = stretch + sum_right_most(part.log_det_jacobian(source, value), self.event_dim - part.event_dim)
            value = source
        return sum_right_most(base.log_prob(value), self.event_dim - base.event_dim) - stretch

    def _cdf(self, value: Tensor) -> Tensor:
        base, transform = self._recipe()
        return _mirrored(base.cdf(transform.inv(value)), transform.sign)

    def _icdf(self, value: Tensor) -> Tensor:
        base, transform = self._recipe()
        return transform(base.icdf(_mirrored(value, transform.sign)))


def _mirrored(share: Tensor, sign: Tensor) -> Tensor:
    """A falling transformation exchanges the tails."""
    return np.where(as_array(sign) > 0, share, 1 - share)


class Constructed(TransformedDistribution):
    """A transformed distribution with parameters of its own, from which `_construct` makes its parts on each use."""

    has_grad = True
    sample, sample_n, broadcast_to = Distribution.sample, Distribution.sample_n, Distribution.broadcast_to

    def _construct(self, zeros: Tensor) -> tuple[Distribution, list[Transformation]]:
        """Return a base with a distribution for each of the zeros, and its transformations."""
        raise NotImplementedError

    def _recipe(self) -> tuple[Distribution, ComposeTransform]:
        base, transforms = self._construct(self._zeros())
        return base, ComposeTransform(transforms)

    def _draw(self, zeros: Tensor) -> Tensor:
        base, transforms = self._construct(zeros)
        return ComposeTransform(transforms)(base.sample())
