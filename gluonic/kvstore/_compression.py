"""Gradients rounded to one or two bits an element. What rounding drops joins the next gradient."""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from gluonic import autograd
from gluonic import ndarray as nd
from gluonic._base.errors import MXNetError
from gluonic.ndarray.ndarray import NDArray


class Compression:
    """'2bit' gives `threshold`, `-threshold` or 0. '1bit' gives 1 above `threshold`, and -1 otherwise."""

    def __init__(self, settings: Mapping[str, Any]) -> None:
        self._kind, self._threshold = settings.get("type"), float(settings.get("threshold", 0.5))
        is_valid = self._kind in ("none", "1bit") or (self._kind == "2bit" and self._threshold > 0)
        if not is_valid or settings.keys() - {"type", "threshold"}:
            raise MXNetError(
                f"Cannot compress gradients by {dict(settings)}: give a 'type' of '1bit' or '2bit', and optionally a "
                "'threshold', which for '2bit' is positive."
            )
        self._residuals: dict[Hashable, NDArray] = {}
        self.is_on, self.settings = self._kind != "none", (self._kind, self._threshold)

    def __call__(self, source: Hashable, grad: NDArray) -> NDArray:
        if not self.is_on:
            return grad
        if grad.stype != "default":
            raise MXNetError(f"Cannot compress a {grad.stype} gradient: use dense ones, or no compression.")
        with autograd.pause():
            total, limit = grad.as_nd_ndarray() + self._residuals.get(source, 0), self._threshold
            sent = 2 * (total > limit) - 1 if self._kind == "1bit" else nd.sign(total) * (abs(total) >= limit) * limit
            self._residuals[source] = total - sent
        return sent

    def packed(self, source: Hashable, grad: NDArray) -> np.ndarray:
        """Return the rounded gradient as it travels: a row of bits for the positive elements, and in '2bit' one for
        the negative.
        """
        sent = self(source, grad).asnumpy().ravel()
        return np.packbits([sent > 0, sent < 0] if self._kind == "2bit" else [sent > 0], axis=1)

    def unpacked(self, bits: np.ndarray, like: NDArray) -> NDArray:
        signs = np.unpackbits(bits, axis=1, count=like.size).view(np.int8)
        steps, size = (signs[0] - signs[1], self._threshold) if self._kind == "2bit" else (2 * signs[0] - 1, 1)
        return (nd.array(steps, like.context, np.int8).astype(like.dtype) * size).reshape(like.shape)
