"""Transforms that move pixels. A size is (width, height), or one number for both.

`interpolation` is 0 (nearest), 1 (linear), 2 (cubic), 3 (area) or 4 (Lanczos), and outside a graph also 9 (by the
sizes) or 10 (at random).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic import image
from gluonic._base.errors import MXNetError
from gluonic._imaging import geometry
from gluonic._imaging.libraries import Picture
from gluonic.gluon.base_block import Block
from gluonic.gluon.data.vision.transforms._base import Transform, pair
from gluonic.random import augmentation_generator

__all__ = [
    "CenterCrop",
    "CropResize",
    "RandomCrop",
    "RandomFlipLeftRight",
    "RandomFlipTopBottom",
    "RandomResizedCrop",
    "RandomRotation",
    "Resize",
    "Rotate",
]


def _resized(picture: Picture, size: Sequence[int], interpolation: int) -> Picture:
    if interpolation > geometry.LANCZOS:
        interpolation = geometry.interpolation(interpolation, geometry.size_of(picture), size, augmentation_generator())
    return geometry.resized(picture, size, interpolation)


class Resize(Transform):
    """Resizes to `size`. With `keep_ratio`, one number is the shorter side."""

    _takes_batches_apart = True

    def __init__(self, size: Any, keep_ratio: bool = False, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._keep, self._interpolation = size, keep_ratio, interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.resize(x, size=self._size, keep_ratio=self._keep, interp=self._interpolation)

    def _on_host(self, picture: Picture) -> Picture:
        size = tuple(self._size) if np.iterable(self._size) else (self._size,)
        if len(size) == 1:
            size = geometry.with_short_side(geometry.size_of(picture), size[0]) if self._keep else (size[0],) * 2
        return _resized(picture, size, self._interpolation)


class CropResize(Transform):
    """Cuts out the rectangle whose top left corner is (x, y), and resizes it if there is a `size`."""

    _takes_batches_apart = True

    def __init__(
        self, x: int, y: int, width: int, height: int, size: Any = None, interpolation: int | None = None
    ) -> None:
        super().__init__()
        self._box, self._size = (x, y, width, height), None if size is None else pair(size)
        self._interpolation = geometry.LINEAR if interpolation is None else interpolation

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        part = F.image.crop(x, *self._box)
        return part if self._size is None else F.image.resize(part, size=self._size, interp=self._interpolation)

    def _on_host(self, picture: Picture) -> Picture:
        part = geometry.cropped(picture, self._box)
        if min(self._box) < 0 or not part.size or part.shape[1::-1] != self._box[2:]:
            raise MXNetError(f"CropResize: (x, y, width, height) = {self._box} does not fit in {picture.shape}.")
        return part if self._size is None else _resized(part, self._size, self._interpolation)


class _Crop(Transform):
    """From an image that is too small, a similar rectangle is cut and enlarged."""

    def __init__(self, size: Any, interpolation: int = 1) -> None:
        super().__init__()
        self._size, self._interpolation = pair(size), interpolation
        if len(self._size) != 2 or min(self._size) < 1:
            raise ValueError(f"{type(self).__name__}: size is {size}: give one positive number, or (width, height).")

    def _options(self) -> dict[str, int]:
        return {"width": self._size[0], "height": self._size[1], "interp": self._interpolation}

    def _cut(self, picture: Picture, box: geometry.Box | None) -> Picture:
        box = box or geometry.central_box(geometry.size_of(picture), self._size)
        return _resized(geometry.cropped(picture, box), self._size, self._interpolation)


class CenterCrop(_Crop):
    """Cuts out the centre."""

    _takes_batches_apart = True

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_crop(x, xrange=(0.5, 0.5), yrange=(0.5, 0.5), **self._options())

    def _on_host(self, picture: Picture) -> Picture:
        return self._cut(picture, None)


class RandomCrop(_Crop):
    """Cuts out a rectangle at a random place, after padding with `pad_value`.

    `pad` is one number for all four sides, or pairs of (before, after): one, or those of the height and the width.
    """

    def __init__(self, size: Any, pad: Any = None, pad_value: float = 0, interpolation: int = 1) -> None:
        super().__init__(size, interpolation)
        widths = np.ravel(0 if pad is None else pad)
        widths = widths[:4] if len(widths) == 6 and not widths[4:].any() else widths  # the channels' pair
        if len(widths) not in (1, 2, 4) or widths.min() < 0:
            raise ValueError(f"RandomCrop: pad is {pad}: give a number from 0, or ((top, bottom), (left, right)).")
        self._pad, self._pad_value = np.resize(widths, 4).tolist(), pad_value

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        for axis, widths in ((-3, self._pad[:2]), (-2, self._pad[2:])):
            if any(widths):
                edge = F.zeros_like(F.slice_axis(x, axis=axis, begin=0, end=1)) + self._pad_value
                x = F.concat(*[edge] * widths[0], x, *[edge] * widths[1], dim=axis)
        return F.image.random_crop(x, **self._options())

    def _on_host(self, picture: Picture) -> Picture:
        if any(self._pad):
            top, bottom, left, right = self._pad
            picture = geometry.bordered(picture, top, bottom, left, right, 0, self._pad_value)
        return self._cut(picture, geometry.random_box(geometry.size_of(picture), self._size, augmentation_generator()))


class RandomResizedCrop(_Crop):
    """Cuts out a random share `scale` of the area, with a random `ratio` of width to height, and resizes it."""

    def __init__(
        self, size: Any, scale: Any = (0.08, 1.0), ratio: Sequence[float] = (3 / 4, 4 / 3), interpolation: int = 1
    ) -> None:
        super().__init__(size, interpolation)
        self._scale, self._ratio = tuple(scale) if np.iterable(scale) else (scale, 1), tuple(ratio)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_resized_crop(x, area=self._scale, ratio=self._ratio, **self._options())

    def _on_host(self, picture: Picture) -> Picture:
        outer = geometry.size_of(picture)
        return self._cut(picture, geometry.random_sized_box(outer, self._scale, self._ratio, augmentation_generator()))


class _Flip(Transform):
    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p


class RandomFlipLeftRight(_Flip):
    """Exchanges left and right, with probability `p`."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_flip_left_right(x, p=self.p)

    def _on_host(self, picture: Picture) -> Picture:
        return geometry.mirrored(picture) if augmentation_generator().random() < self.p else picture


class RandomFlipTopBottom(_Flip):
    """Exchanges top and bottom, with probability `p`."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_flip_top_bottom(x, p=self.p)

    def _on_host(self, picture: Picture) -> Picture:
        return picture[::-1] if augmentation_generator().random() < self.p else picture


class Rotate(Block):
    """Applies `image.imrotate`, to float32 whose channels come first."""

    def __init__(self, rotation_degrees: float, zoom_in: bool = False, zoom_out: bool = False) -> None:
        super().__init__()
        self._args = rotation_degrees, zoom_in, zoom_out

    def forward(self, x: Any, *args: Any) -> Any:
        out = image.imrotate(x, *self._args)
        return (out, *args) if args else out


class RandomRotation(Block):
    """Applies `image.random_rotate` with probability `rotate_with_proba`, to float32 whose channels come first."""

    def __init__(
        self,
        angle_limits: Sequence[float],
        zoom_in: bool = False,
        zoom_out: bool = False,
        rotate_with_proba: float = 1.0,
    ) -> None:
        super().__init__()
        if not (angle_limits[0] < angle_limits[1] and 0 <= rotate_with_proba <= 1):
            raise ValueError(
                f"RandomRotation: give rising angle_limits and a probability from 0 to 1, not {angle_limits} and "
                f"{rotate_with_proba}."
            )
        self._args, self._rotate_with_proba = (angle_limits, zoom_in, zoom_out), rotate_with_proba

    def forward(self, x: Any, *args: Any) -> Any:
        out = image.random_rotate(x, *self._args) if augmentation_generator().random() < self._rotate_with_proba else x
        return (out, *args) if args else out
