"""The base of the transforms that can work both on the host and in a graph."""

from collections.abc import Sequence
from typing import Any, ClassVar

import numpy as np

from gluonic._imaging.libraries import Picture
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.ndarray._pictures import array_of, is_on_host
from gluonic.ndarray._sharing import numpy_view

_HOST_DTYPES = tuple(map(np.dtype, ("uint8", "float32", "float64")))


class Transform(HybridBlock):
    """`_on_host` transforms one picture at once, where each new size would cost the operators a plan.

    `hybrid_forward` does the same in graphs, on the tape and for batches. `_on_host` must not write to its picture.
    """

    _works_on_host: ClassVar[bool] = False
    _takes_batches_apart: ClassVar[bool] = False

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if vars(cls).keys() & {"forward", "hybrid_forward", "_on_host"}:  # a program's own body must not be bypassed
            cls._works_on_host = "_on_host" in vars(cls)

    def forward(self, x: Any, *args: Any) -> Any:
        if not (
            self._works_on_host and not self._active and suits_host(x, (3, 4) if self._takes_batches_apart else (3,))
        ):
            out = super().forward(x)
        elif x.ndim == 3:
            out = array_of(self._on_host(numpy_view(x)), x)
        else:
            out = array_of(np.stack([self._on_host(picture) for picture in numpy_view(x)]), x)
        return (out, *args) if args else out

    def _on_host(self, picture: Picture) -> Picture:
        raise NotImplementedError


def suits_host(x: Any, ranks: Sequence[int] = (3,)) -> bool:
    return is_on_host(x) and x.ndim in ranks and x._dtype in _HOST_DTYPES


def pair(size: Any) -> tuple[int, ...]:
    return tuple(size) if np.iterable(size) else (size, size)
