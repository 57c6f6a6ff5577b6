"""Taking a batch's last axes as one event."""

from __future__ import annotations

from typing import Any

from gluonic.gluon.probability.distributions.constraint import dependent_property
from gluonic.gluon.probability.distributions.distribution import Distribution
from gluonic.gluon.probability.distributions.utils import KEEP, Size, Tensor, as_shape, sum_right_most


class Independent(Distribution):
    """The joint distribution of the last `reinterpreted_batch_ndims` axes of a batch.

    The `size` of `sample` includes those axes.
    """

    def __init__(
        self, base_distribution: Distribution, reinterpreted_batch_ndims: int, validate_args: bool | None = None
    ) -> None:
        if reinterpreted_batch_ndims < 0:
            raise ValueError(f"Independent: reinterpreted_batch_ndims is {reinterpreted_batch_ndims}: give 0 or more.")
        self.base_dist, self.reinterpreted_batch_ndims = base_distribution, reinterpreted_batch_ndims
        self.has_grad = base_distribution.has_grad
        self.has_enumerate_support = base_distribution.has_enumerate_support and not reinterpreted_batch_ndims
        super().__init__(base_distribution.event_dim + reinterpreted_batch_ndims, validate_args)

    def __repr__(self) -> str:
        return f"Independent({self.base_dist!r}, {self.reinterpreted_batch_ndims})"

    @dependent_property
    def support(self) -> Any:
        return self.base_dist.support

    @property
    def mean(self) -> Tensor:
        return self.base_dist.mean

    @property
    def variance(self) -> Tensor:
        return self.base_dist.variance

    def sample(self, size: Size = None) -> Tensor:
        return self.base_dist.sample(size)

    def sample_n(self, size: Size = None) -> Tensor:
        return self.base_dist.sample_n(size)

    def entropy(self) -> Tensor:
        return self._joint(self.base_dist.entropy())

    def enumerate_support(self) -> Tensor:
        if self.reinterpreted_batch_ndims:
            raise NotImplementedError("Independent does not enumerate the product of supports: ask its base_dist.")
        return self.base_dist.enumerate_support()

    def broadcast_to(self, batch_shape: Size) -> Independent:
        axes = self.reinterpreted_batch_ndims
        base = self.base_dist.broadcast_to(as_shape(batch_shape) + (KEEP,) * axes)
        return Independent(base, axes, self._validate_args)

    def _joint(self, terms: Tensor) -> Tensor:
        """Add up a term for each part of an event. One that the parts share counts once for each."""
        terms = terms + self.base_dist._zeros() if self.base_dist._parameters() else terms
        return sum_right_most(terms, self.reinterpreted_batch_ndims)

    def _operand(self, value: Tensor) -> Tensor:
        return self.base_dist._operand(value)

    def _log_prob(self, value: Tensor) -> Tensor:
        return sum_right_most(self.base_dist.log_prob(value), self.reinterpreted_batch_ndims)
