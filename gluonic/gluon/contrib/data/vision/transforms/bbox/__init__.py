"""Blocks from an image and its boxes to the same. A box is (left, top, right, bottom, ...), in pixels."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic import image
from gluonic._base.errors import MXNetError
from gluonic._imaging import geometry
from gluonic.gluon.base_block import Block
from gluonic.gluon.contrib.data.vision.transforms.bbox import utils
from gluonic.image._functions import mirror, resize_to
from gluonic.ndarray._pictures import array_of
from gluonic.ndarray.ndarray import NDArray
from gluonic.random import augmentation_generator

__all__ = [
    "ImageBboxCrop",
    "ImageBboxRandomCropWithConstraints",
    "ImageBboxRandomExpand",
    "ImageBboxRandomFlipLeftRight",
    "ImageBboxResize",
]


class _WithBoxes(Block):
    """With probability `p`, applies `_moved` to the image and the boxes' NumPy copy."""

    def __init__(self, p: float = 1) -> None:
        super().__init__()
        self.p = p

    def forward(self, img: Any, bbox: Any) -> tuple[Any, Any]:
        if augmentation_generator().random() >= self.p:
            return img, bbox
        img, rows = self._moved(
            img, bbox.asnumpy() if isinstance(bbox, NDArray) else np.asarray(bbox), geometry.size_of(img)
        )
        return img, array_of(rows.astype(np.float32), img)

    def _moved(self, img: Any, rows: Any, size: tuple[int, int]) -> tuple[Any, Any]:
        raise NotImplementedError


class ImageBboxRandomFlipLeftRight(_WithBoxes):
    """Exchanges left and right, with probability `p`."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__(p)

    def _moved(self, img: Any, rows: Any, size: tuple[int, int]) -> tuple[Any, Any]:
        return mirror(img), utils.bbox_flip(rows, size, flip_x=True)


class ImageBboxCrop(_WithBoxes):
    """Cuts out `crop`, which is (left, top, width, height)."""

    def __init__(self, crop: Sequence[int], allow_outside_center: bool = False) -> None:
        super().__init__()
        self._crop, self._allow_outside_center = tuple(crop), allow_outside_center

    def _moved(self, img: Any, rows: Any, size: tuple[int, int]) -> tuple[Any, Any]:
        left, top, width, height = self._crop
        if left + width > size[0] or top + height > size[1]:
            raise MXNetError(f"ImageBboxCrop: the crop {self._crop} does not fit in an image of shape {img.shape}.")
        return image.fixed_crop(img, left, top, width, height), utils.bbox_crop(
            rows, self._crop, self._allow_outside_center
        )


class ImageBboxRandomCropWithConstraints(_WithBoxes):
    """Applies `utils.bbox_random_crop_with_constraints`, with probability `p`."""

    def __init__(
        self,
        p: float = 0.5,
        min_scale: float = 0.3,
        max_scale: float = 1,
        max_aspect_ratio: float = 2,
        constraints: Any = None,
        max_trial: int = 50,
    ) -> None:
        super().__init__(p)
        self._args = min_scale, max_scale, max_aspect_ratio, constraints, max_trial

    def _moved(self, img: Any, rows: Any, size: tuple[int, int]) -> tuple[Any, Any]:
        rows, crop = utils.bbox_random_crop_with_constraints(rows, size, *self._args)
        return image.fixed_crop(img, *crop), rows


class ImageBboxRandomExpand(_WithBoxes):
    """With probability `p`, puts the image on a canvas of `fill` whose sides are up to `max_ratio` times as long."""

    def __init__(self, p: float = 0.5, max_ratio: float = 4, fill: Any = 0, keep_ratio: bool = True) -> None:
        super().__init__(p)
        self._max_ratio, self._fill, self._keep_ratio = max(max_ratio, 1), fill, keep_ratio

    def _moved(self, img: Any, rows: Any, size: tuple[int, int]) -> tuple[Any, Any]:
        generator = augmentation_generator()
        across = generator.uniform(1, self._max_ratio)
        down = across if self._keep_ratio else generator.uniform(1, self._max_ratio)
        width, height = int(size[0] * across), int(size[1] * down)
        left, top, *_ = geometry.random_box((width, height), size, generator)
        fill = np.resize(self._fill, img.shape[2]).tolist()
        img = image.copyMakeBorder(img, top, height - size[1] - top, left, width - size[0] - left, values=fill)
        return img, utils.bbox_translate(rows, left, top)


class ImageBboxResize(_WithBoxes):
    """Resizes. An `interp` of -1 chooses at random."""

    def __init__(self, width: int, height: int, interp: int = 1) -> None:
        super().__init__()
        self._size, self._interp = (width, height), geometry.RANDOM if interp == -1 else interp

    def _moved(self, img: Any, rows: Any, size: tuple[int, int]) -> tuple[Any, Any]:
        return resize_to(img, self._size, self._interp), utils.bbox_resize(rows, size, self._size)
