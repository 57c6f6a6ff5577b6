"""Transforms made of others."""

import itertools
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gluonic._imaging import colour
from gluonic._imaging.libraries import Picture
from gluonic.gluon.base_block import Block
from gluonic.gluon.data.vision.transforms._base import Transform, suits_host
from gluonic.gluon.data.vision.transforms._colour import Normalize, ToTensor
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.nn.basic_layers import HybridSequential, Sequential
from gluonic.ndarray._pictures import array_of
from gluonic.ndarray._sharing import numpy_view
from gluonic.ndarray.ndarray import NDArray
from gluonic.random import augmentation_generator

__all__ = ["Compose", "HybridCompose", "HybridRandomApply", "RandomApply"]


class Compose(Sequential):
    """Applies blocks in order. Between those that work on the host, a picture is not copied into an array."""

    def __init__(self, transforms: Iterable[Block] = ()) -> None:
        super().__init__()
        self.add(*transforms)

    def forward(self, x: Any, *args: Any) -> Any:
        return _composed(self._children.values(), x, args)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        Block.hybridize(self, active, **kwargs)


class HybridCompose(HybridSequential):
    """A `Compose` of HybridBlocks, which `hybridize()` compiles as one."""

    def __init__(self, transforms: Iterable[HybridBlock] = ()) -> None:
        super().__init__()
        for transform in transforms:
            if not isinstance(transform, HybridBlock):
                raise ValueError(f"{type(transform).__name__} is no HybridBlock: put it in a Compose instead.")
            self.add(transform)

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        return _composed(self._children.values(), x, args)


def _composed(blocks: Iterable[Block], x: Any, args: Sequence[Any]) -> Any:
    for joins, group in itertools.groupby(blocks, _joins_on_host):
        steps: list[Any] = list(group)
        if joins and suits_host(x):
            x = array_of(_on_host(steps, numpy_view(x)), x)
            continue
        for step in steps:
            out = step(x, *args)
            x, *args = out if args and isinstance(out, list | tuple) else [out]
    return (x, *args) if args else x


def _joins_on_host(block: Block) -> bool:
    is_watched = block._forward_hooks or block._forward_pre_hooks
    return isinstance(block, Transform) and block._works_on_host and not block._active and not is_watched


def _on_host(steps: list[Any], picture: Picture) -> Picture:
    while steps:
        step = steps.pop(0)
        if type(step) is ToTensor and steps and type(steps[0]) is Normalize and picture.dtype == np.uint8:
            # Normalizing the 256 levels spares a pass over the pixels.
            table = steps.pop(0)._on_host(step._levels(picture.shape[2])[:, np.newaxis])
            picture = colour.planes_of(picture, table[:, 0])
        else:
            picture = step._on_host(picture)
    return picture


class RandomApply(Sequential):
    """Applies a transform with probability `p`."""

    def __init__(self, transforms: Any, p: float = 0.5) -> None:
        super().__init__()
        self.transforms, self.p = Compose(transforms) if isinstance(transforms, list | tuple) else transforms, p

    def forward(self, x: Any, *args: Any) -> Any:
        if augmentation_generator().random() < self.p:
            return self.transforms(x, *args)
        return (x, *args) if args else x


class HybridRandomApply(HybridSequential):
    """Applies a HybridBlock with probability `p`. In a graph it must keep the shape and the dtype."""

    def __init__(self, transforms: HybridBlock, p: float = 0.5) -> None:
        super().__init__()
        if not isinstance(transforms, HybridBlock):
            raise TypeError(f"{type(transforms).__name__} is no HybridBlock: put it in a RandomApply instead.")
        self.transforms, self.p = transforms, p

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        if isinstance(x, NDArray):
            out = self.transforms(x) if augmentation_generator().random() < self.p else x
        else:
            out = F.contrib.cond(
                F.random.uniform(shape=(1,)) < self.p, lambda: self.transforms(x), lambda: F.identity(x)
            )
        return (out, *args) if args else out
