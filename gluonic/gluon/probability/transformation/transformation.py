"""Functions that know their inverse, and how they stretch volume."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

from gluonic import numpy as np
from gluonic import numpy_extension as npx
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.probability.distributions.utils import (
    Tensor,
    as_floats,
    inside_unit,
    softplus,
    sum_right_most,
    xlogy,
)


class Transformation:
    """The base of transformations. A subclass defines `_forward_compute`, `_inverse_compute` and `log_det_jacobian`.

    It acts on the last `event_dim` axes together, and on the others element by element.
    """

    bijective = False
    event_dim = 0

    def __call__(self, x: Tensor) -> Tensor:
        return self._forward_compute(x)

    @property
    def inv(self) -> Transformation:
        return _Inverse(self)

    @property
    def sign(self) -> Tensor:
        """1 where the function rises, and -1 where it falls."""
        raise NotImplementedError(f"{type(self).__name__} has no sign, which cdf and icdf need.")

    def log_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        """Return the logarithm of the Jacobian's absolute determinant, for each event `x` and its image `y`."""
        raise NotImplementedError(f"{type(self).__name__} has no log_det_jacobian, which log_prob needs.")

    def _forward_compute(self, x: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _forward_compute(x).")

    def _inverse_compute(self, y: Tensor) -> Tensor:
        raise NotImplementedError(f"{type(self).__name__} must define _inverse_compute(y).")


class _Inverse(Transformation):
    def __init__(self, original: Transformation) -> None:
        self._original, self.bijective, self.event_dim = original, original.bijective, original.event_dim

    @property
    def inv(self) -> Transformation:
        return self._original

    @property
    def sign(self) -> Tensor:
        return self._original.sign

    def log_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return -self._original.log_det_jacobian(y, x)

    def _forward_compute(self, x: Tensor) -> Tensor:
        return self._original._inverse_compute(x)


class TransformBlock(Transformation, HybridBlock):
    """A transformation that has parameters and child blocks, such as a layer of a normalizing flow."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        HybridBlock.__init__(self, *args, **kwargs)


class ComposeTransform(Transformation):
    """Transformations applied in turn."""

    def __init__(self, parts: Iterable[Transformation]) -> None:
        self._parts = list(parts)
        for part in self._parts:
            if not isinstance(part, Transformation):
                raise TypeError(f"Expected a Transformation, such as ExpTransform(), but got {part!r}.")
        self.bijective = all(part.bijective for part in self._parts)
        self.event_dim = max((part.event_dim for part in self._parts), default=0)

    @property
    def sign(self) -> Tensor:
        return math.prod(part.sign for part in self._parts)

    def log_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        terms = []
        for number, part in enumerate(self._parts, 1):
            image = y if number == len(self._parts) else part(x)
            terms.append(sum_right_most(part.log_det_jacobian(x, image), self.event_dim - part.event_dim))
            x = image
        return sum(terms[1:], terms[0]) if terms else np.zeros_like(*as_floats(x))

    def _forward_compute(self, x: Tensor) -> Tensor:
        for part in self._parts:
            x = part(x)
        return x

    def _inverse_compute(self, y: Tensor) -> Tensor:
        for part in reversed(self._parts):
            y = part.inv(y)
        return y


class AffineTransform(Transformation):
    """`loc + scale * x`."""

    bijective = True

    def __init__(self, loc: Tensor, scale: Tensor, event_dim: int = 0) -> None:
        self._loc, self._scale, self.event_dim = loc, scale, event_dim

    @property
    def sign(self) -> Tensor:
        return np.sign(*as_floats(self._scale))

    def log_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        x, scale = as_floats(x, self._scale)
        return sum_right_most(np.log(np.abs(scale)) + np.zeros_like(x), self.event_dim)

    def _forward_compute(self, x: Tensor) -> Tensor:
        x, loc, scale = as_floats(x, self._loc, self._scale)
        return loc + scale * x

    def _inverse_compute(self, y: Tensor) -> Tensor:
        y, loc, scale = as_floats(y, self._loc, self._scale)
        return (y - loc) / scale


class ExpTransform(Transformation):
    bijective = True
    sign = 1

    def log_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        return as_floats(x)[0]

    def _forward_compute(self, x: Tensor) -> Tensor:
        return np.exp(*as_floats(x))

    def _inverse_compute(self, y: Tensor) -> Tensor:
        return np.log(*as_floats(y))


class PowerTransform(Transformation):
    """`x ** exponent`, for positive `x`."""

    bijective = True

    def __init__(self, exponent: Tensor) -> None:
        self._exponent = exponent

    @property
    def sign(self) -> Tensor:
        return np.sign(*as_floats(self._exponent))

    def log_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        x, exponent = as_floats(x, self._exponent)
        return np.log(np.abs(exponent)) + xlogy(exponent - 1, np.abs(x))

    def _forward_compute(self, x: Tensor) -> Tensor:
        return np.power(*as_floats(x, self._exponent))

    def _inverse_compute(self, y: Tensor) -> Tensor:
        y, exponent = as_floats(y, self._exponent)
        return np.power(y, 1 / exponent)


class SigmoidTransform(Transformation):
    """The logistic function. Its results never round to 0 or 1, so that the inverse is finite."""

    bijective = True
    sign = 1

    def log_det_jacobian(self, x: Tensor, y: Tensor) -> Tensor:
        (x,) = as_floats(x)
        return -softplus(x) - softplus(-x)

    def _forward_compute(self, x: Tensor) -> Tensor:
        return inside_unit(npx.sigmoid(*as_floats(x)))

    def _inverse_compute(self, y: Tensor) -> Tensor:
        y = inside_unit(*as_floats(y))
        return np.log(y) - np.log1p(-y)


class SoftmaxTransform(Transformation):
    """The softmax along the last axis. Its `inv` is the logarithm, one of many inverses."""

    event_dim = 1

    def _forward_compute(self, x: Tensor) -> Tensor:
        return npx.softmax(*as_floats(x))

    def _inverse_compute(self, y: Tensor) -> Tensor:
        return np.log(*as_floats(y))


class AbsTransform(Transformation):
    """The magnitude. Its `inv` gives the positive one of the two inverses."""

    def _forward_compute(self, x: Tensor) -> Tensor:
        return np.abs(*as_floats(x))

    def _inverse_compute(self, y: Tensor) -> Tensor:
        return y
