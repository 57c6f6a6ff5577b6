"""Layers that trade channels for resolution."""

import math
from typing import Any

from gluonic.gluon.nn._common import _Sizes, _Windowed

__all__ = ["PixelShuffle1D", "PixelShuffle2D", "PixelShuffle3D"]

_KEEP, _INFER, _KEEP_REST, _MERGE, _SPLIT = 0, -1, -2, -3, -4  # the codes of `Reshape`


class _PixelShuffle(_Windowed):
    def __init__(self, factor: _Sizes, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._factors = self._per_axis("factor", factor)
        if min(self._factors) < 1:
            raise ValueError(f"{type(self).__name__}: factor is {factor}: it must be positive.")

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        rank = len(self._factors)
        if rank < 3:
            return self._spread(F, x, 0, rank)
        for axis in reversed(range(rank)):  # all at once takes 8 axes, and a real MXNet transposes at most 6
            x = self._spread(F, x, axis, axis + 1)
        return x

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._factors if len(self._factors) > 1 else self._factors[0]})"

    def _spread(self, F: Any, x: Any, start: int, stop: int) -> Any:
        """Split one or two factors off the channels, and merge each into its spatial axis."""
        factors, rank = self._factors[start:stop], len(self._factors)
        x = F.reshape(x, shape=(_KEEP, _SPLIT, _INFER, math.prod(factors), _KEEP_REST))
        if len(factors) == 2:
            x = F.reshape(x, shape=(_KEEP, _KEEP, _SPLIT, *factors, _KEEP_REST))
        order, codes = [0, 1], [_KEEP, _KEEP]
        for axis in range(rank):
            grows = start <= axis < stop
            order += [2 + len(factors) + axis, *[2 + axis - start] * grows]
            codes.append(_MERGE if grows else _KEEP)
        return F.reshape(F.transpose(x, axes=tuple(order)), shape=tuple(codes))


class PixelShuffle1D(_PixelShuffle):
    """Rearranges `(N, C·f, W)` into `(N, C, W·f)`."""

    _spatial_axes = "W"


class PixelShuffle2D(_PixelShuffle):
    """Rearranges `(N, C·f1·f2, H, W)` into `(N, C, H·f1, W·f2)`."""

    _spatial_axes = "HW"


class PixelShuffle3D(_PixelShuffle):
    """Rearranges `(N, C·f1·f2·f3, D, H, W)` into `(N, C, D·f1, H·f2, W·f3)`."""

    _spatial_axes = "DHW"
