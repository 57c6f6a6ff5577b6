"""`ImageRecordIter`: batches of augmented images, for classification."""

import dataclasses
import math
import warnings
from random import Random
from typing import Any, Literal

import numpy as np

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._imaging import colour, geometry
from gluonic._imaging.libraries import Picture
from gluonic._operators.attributes import Count
from gluonic.io.records import ImageRecords
from gluonic.io.sources import iterator_of

__all__ = [
    "ImageRecordInt8Iter",
    "ImageRecordIter",
    "ImageRecordIter_v1",
    "ImageRecordUInt8Iter",
    "ImageRecordUInt8Iter_v1",
]

_NO_LIMIT = 1e10


@dataclasses.dataclass(kw_only=True, eq=False)
class _Classified(ImageRecords):
    """Iterate over a RecordIO file of images, in RGB batches of `data_shape`, which threads make ahead of time.

    Each image is resized, warped, padded, cropped, recoloured, mirrored and normalized, in that order.
    `docs/data.md` describes the options.
    """

    label_width: Count = 1
    aug_seq: Literal["aug_default"] = "aug_default"
    rotate: int = -1
    max_rotate_angle: int = 0
    max_shear_ratio: float = 0
    min_random_scale: float = 1
    max_random_scale: float = 1
    min_aspect_ratio: float | None = None
    max_aspect_ratio: float = 0
    min_img_size: float = 0
    max_img_size: float = _NO_LIMIT
    pad: int = 0
    fill_value: int = 255
    rand_crop: bool = False
    min_crop_size: int = -1
    max_crop_size: int = -1
    random_resized_crop: bool = False
    min_random_area: float = 1
    max_random_area: float = 1
    brightness: float = 0
    contrast: float = 0
    saturation: float = 0
    random_h: int = 0
    random_s: int = 0
    random_l: int = 0
    pca_noise: float = 0
    mirror: bool = False
    rand_mirror: bool = False
    max_random_contrast: float = 0
    max_random_illumination: float = 0

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return self.data_shape, () if self.label_width == 1 else (self.label_width,)

    def _prepare(self) -> None:
        low, high = self.min_aspect_ratio, self.max_aspect_ratio
        self._ratios = (1 - high, 1 + high) if low is None else (low, high)
        self._scales = self.min_random_scale, self.max_random_scale
        self._areas = self.min_random_area, self.max_random_area
        self._has_crop_size = (self.min_crop_size, self.max_crop_size) != (-1, -1)
        ranges: dict[str, Any] = {
            "aspect_ratio": self._ratios,
            "random_scale": self._scales,
            "random_area": self._areas,
        }
        if self._has_crop_size:
            ranges["crop_size"] = self.min_crop_size, self.max_crop_size
        for name, bounds in ranges.items():
            if not 0 <= bounds[0] <= bounds[1] < math.inf or not bounds[1]:
                raise MXNetError(f"min_{name} and max_{name} give {bounds}: make it a range of positive numbers.")
        if self.random_resized_crop and (self.rand_crop or self._has_crop_size or self._scales != (1, 1)):
            raise MXNetError("random_resized_crop chooses the crop: leave rand_crop, its sizes and the scales unset.")
        turns = self.rotate > 0 or self.max_rotate_angle or self.max_shear_ratio
        stretches = not self.random_resized_crop and (self._scales, self._ratios) != ((1, 1), (1, 1))
        self._warps = turns or stretches or (self.min_img_size, self.max_img_size) != (0, _NO_LIMIT)
        scales = (self.std_r, self.std_g, self.std_b, self.scale) != (1,) * 4
        centres = self.mean_img or self.mean_r or self.mean_g or self.mean_b
        if not dtypes.is_float(self.data_dtype) and (scales or (centres and self.data_dtype == np.uint8)):
            message = f"Pixels of {self.data_dtype} are not scaled, and only int8 loses a mean: normalize them later."
            warnings.warn(message, stacklevel=5)

    def _fill(self, picture: Picture, labels: Any, generator: Random, planes: Picture, label_row: Picture) -> None:
        if len(labels) != self.label_width:
            raise MXNetError(f"it has {len(labels)} labels, but label_width is {self.label_width}. Make them agree.")
        label_row[:] = labels
        if self._warps:
            picture = self._warped(picture, generator)
        if self.pad > 0:
            picture = geometry.bordered(picture, self.pad, self.pad, self.pad, self.pad, 0, self.fill_value)
        picture = self._recoloured(self._cropped(picture, generator), generator)
        mirrors = self.mirror or (self.rand_mirror and generator.random() < 0.5)
        contrast = 1 + self.max_random_contrast * generator.uniform(-1, 1)
        self._write(picture, planes, mirrors, contrast, self.max_random_illumination * generator.uniform(-1, 1))

    def _warped(self, picture: Picture, generator: Random) -> Picture:
        """Scale, stretch, shear and rotate about the centre, on a canvas that only the scale changes."""
        angle = (
            self.rotate
            if self.rotate > 0
            else generator.randint(*sorted([-self.max_rotate_angle, self.max_rotate_angle]))
        )
        cos, sin = math.cos(math.radians(angle)), math.sin(math.radians(angle))
        scale, ratio = (1 if self.random_resized_crop else generator.uniform(*r) for r in (self._scales, self._ratios))
        stretch = np.diag([1, ratio]) * (2 * scale / (1 + ratio))
        shear = np.array([[1, self.max_shear_ratio * generator.uniform(-1, 1)], [0, 1]])
        linear = shear @ stretch @ np.array([[cos, sin], [-sin, cos]])
        old = geometry.size_of(picture)
        exact = np.clip(np.multiply(old, scale), max(self.min_img_size, 1), max(self.max_img_size, 1))
        matrix, size = np.column_stack([linear, (exact - linear @ old) / 2]), (int(exact[0]), int(exact[1]))
        method = geometry.interpolation(self.inter_method, old, size, generator)
        return geometry.warped(picture, matrix, size, method, self.fill_value)

    def _cropped(self, picture: Picture, generator: Random) -> Picture:
        size, box = self._size, None
        if self.random_resized_crop and (self._areas, self._ratios) != ((1, 1), (1, 1)):
            box = self._random_sized_box(geometry.size_of(picture), generator)
        elif self._has_crop_size:
            size = (max(generator.randint(self.min_crop_size, self.max_crop_size), 1),) * 2
        if box is None:
            width, height = geometry.size_of(picture)
            if height < size[1]:
                width, height = size[1] * width // height, size[1]
            if width < size[0]:
                width, height = size[0], size[0] * height // width
            picture, outer = self._resized(picture, (width, height), generator), (width, height)
            box = geometry.random_box(outer, size, generator) if self.rand_crop else geometry.central_box(outer, size)
        return self._resized(geometry.cropped(picture, box), self._size, generator)

    def _random_sized_box(self, outer: tuple[int, int], generator: Random) -> geometry.Box | None:
        """Unlike the transforms, this draws the ratio itself uniformly, and turns half of the boxes upright."""
        for _ in range(10):
            area = generator.uniform(*self._areas) * outer[0] * outer[1]
            ratio = max(generator.uniform(*self._ratios), 1e-9) ** generator.choice((1, -1))
            width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
            if 0 < width <= outer[0] and 0 < height <= outer[1]:
                return geometry.random_box(outer, (width, height), generator)
        return None

    def _recoloured(self, picture: Picture, generator: Random) -> Picture:
        if self.brightness or self.contrast or self.saturation:
            picture = colour.with_jitter(picture, generator, self.brightness, self.contrast, self.saturation)
        if self.random_h or self.random_s or self.random_l:  # in OpenCV's units: 180 to a turn, 255 for the others
            spans = self.random_h / 180, self.random_l / 255, self.random_s / 255
            picture = colour.with_hls_shifted(picture, *(generator.uniform(-span, span) for span in spans))
        return colour.with_random_lighting(picture, self.pca_noise, generator) if self.pca_noise else picture


ImageRecordIter = ImageRecordIter_v1 = iterator_of("ImageRecordIter", _Classified)
ImageRecordUInt8Iter = ImageRecordUInt8Iter_v1 = iterator_of("ImageRecordUInt8Iter", _Classified, dtype="uint8")
ImageRecordInt8Iter = iterator_of("ImageRecordInt8Iter", _Classified, dtype="int8")
