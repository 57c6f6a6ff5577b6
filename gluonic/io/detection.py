"""`ImageDetRecordIter`: batches of augmented images, with their objects' boxes."""

import dataclasses
import math
from random import Random
from typing import Any, Literal, NamedTuple

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._imaging import boxes, colour, geometry
from gluonic._imaging.libraries import Picture
from gluonic._operators.attributes import Count
from gluonic.io.records import ImageRecords
from gluonic.io.sources import iterator_of

__all__ = ["ImageDetRecordIter"]

_PREFIX = 4  # channels, height, width, and the length of the label


class _CropSampler(NamedTuple):
    """Ranges, as (lowest, highest)."""

    scales: Any
    aspect_ratios: Any
    overlaps: Any
    sample_coverages: Any
    object_coverages: Any
    trials: int


@dataclasses.dataclass(kw_only=True, eq=False)
class _Detected(ImageRecords):
    """Iterate over a RecordIO file of images and their objects, whose boxes run from 0 to 1.

    A row of labels is the image's channels, height and width, the label's length, the label, and `label_pad_value`.
    Each image is resized, recoloured, mirrored, padded, cropped, fitted to `data_shape` and normalized, in that order.
    """

    path_imgrec: str = "./data/imgrec.rec"
    aug_seq: Literal["det_aug_default"] = "det_aug_default"
    label_width: int = -1
    label_pad_width: int = 0
    label_pad_value: float = -1
    max_random_hue: int = 0
    random_hue_prob: float = 0
    max_random_saturation: int = 0
    random_saturation_prob: float = 0
    max_random_illumination: int = 0
    random_illumination_prob: float = 0
    max_random_contrast: float = 0
    random_contrast_prob: float = 0
    rand_mirror_prob: float = 0
    rand_pad_prob: float = 0
    max_pad_scale: float = 1
    fill_value: int = 127
    rand_crop_prob: float = 0
    num_crop_sampler: Count = 1
    min_crop_scales: tuple[float, ...] = (0,)
    max_crop_scales: tuple[float, ...] = (1,)
    min_crop_aspect_ratios: tuple[float, ...] = (1,)
    max_crop_aspect_ratios: tuple[float, ...] = (1,)
    min_crop_overlaps: tuple[float, ...] = (0,)
    max_crop_overlaps: tuple[float, ...] = (1,)
    min_crop_sample_coverages: tuple[float, ...] = (0,)
    max_crop_sample_coverages: tuple[float, ...] = (1,)
    min_crop_object_coverages: tuple[float, ...] = (0,)
    max_crop_object_coverages: tuple[float, ...] = (1,)
    max_crop_trials: tuple[int, ...] = (25,)
    crop_emit_mode: Literal["center", "overlap"] = "center"
    emit_overlap_thresh: float = 0.3
    resize_mode: Literal["fit", "force", "shrink"] = "force"

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return self.data_shape, (_PREFIX + self._label_room,)

    def _prepare(self) -> None:
        longest = max((len(self._record(number)[1]) for number in range(len(self._places))), default=0)
        if 0 < self.label_pad_width < longest:
            raise MXNetError(f"label_pad_width is {self.label_pad_width}, but a label has {longest} numbers. Raise it.")
        self._label_room = max(longest, self.label_pad_width)
        ranges = (
            zip(self._for_each_sampler(f"min_crop_{name}"), self._for_each_sampler(f"max_crop_{name}"), strict=True)
            for name in _CropSampler._fields[:-1]
        )
        self._samplers = list(map(_CropSampler, *ranges, self._for_each_sampler("max_crop_trials")))

    def _for_each_sampler(self, option: str) -> tuple[Any, ...]:
        values = getattr(self, option)
        if len(values) not in (1, self.num_crop_sampler):
            raise MXNetError(f"{option} is {values}: give one number, or num_crop_sampler ({self.num_crop_sampler}).")
        return values * (self.num_crop_sampler // len(values))

    def _fill(self, picture: Picture, labels: Any, generator: Random, planes: Picture, label_row: Picture) -> None:
        if self.label_width > 0 and len(labels) != self.label_width:
            raise MXNetError(f"it has {len(labels)} labels, but label_width is {self.label_width}. Leave that unset.")
        header, objects = boxes.split_label(labels)
        picture = self._recoloured(picture, generator)
        if generator.random() < self.rand_mirror_prob:
            picture, objects = geometry.mirrored(picture), boxes.mirrored(objects)
        if generator.random() < self.rand_pad_prob and self.max_pad_scale > 1:
            picture, objects = self._padded(picture, objects, generator)
        if generator.random() < self.rand_crop_prob:
            picture, objects = self._cropped(picture, objects, generator)
        picture = self._resized(picture, self._final_size(geometry.size_of(picture)), generator)
        height, width, channels = picture.shape
        if (width, height) != self._size:
            planes[...] = 0
        self._write(picture, planes[:, :height, :width])
        row = [channels, height, width, header.size + objects.size, *header, *objects.ravel()]
        label_row[: len(row)], label_row[len(row) :] = row, self.label_pad_value

    def _recoloured(self, picture: Picture, generator: Random) -> Picture:
        def draw(span: float, chance: float) -> float:
            return generator.uniform(-span, span) if generator.random() < chance else 0

        shifts = (
            draw(self.max_random_hue / 180, self.random_hue_prob),
            draw(self.max_random_illumination / 255, self.random_illumination_prob),
            draw(self.max_random_saturation / 255, self.random_saturation_prob),
        )
        picture = colour.with_hls_shifted(picture, *shifts) if any(shifts) else picture
        gain = draw(self.max_random_contrast, self.random_contrast_prob)  # MXNet's contrast here scales the pixels
        return colour.with_brightness(picture, 1 + gain) if gain else picture

    def _padded(self, picture: Picture, objects: Picture, generator: Random) -> tuple[Picture, Picture]:
        size, scale = geometry.size_of(picture), generator.uniform(1, self.max_pad_scale)
        width, height = (int(side * scale) for side in size)
        left, top, *_ = geometry.random_box((width, height), size, generator)
        picture = geometry.bordered(
            picture, top, height - size[1] - top, left, width - size[0] - left, 0, self.fill_value
        )
        return picture, boxes.seen_through(objects, boxes.window_of((-left, -top, width, height), size))

    def _cropped(self, picture: Picture, objects: Picture, generator: Random) -> tuple[Picture, Picture]:
        """Take the first crop that suits a sampler and keeps an object. The samplers have their turns at random."""
        size, corners = geometry.size_of(picture), objects[:, 1:5]
        for sampler in generator.sample(self._samplers, len(self._samplers)):
            for _ in range(sampler.trials):
                box = _draw_box(sampler, size, generator)
                window = boxes.window_of(box, size)
                if self.crop_emit_mode == "center":
                    stays = boxes.has_centre_in(corners, window)
                else:
                    stays = boxes.coverages(corners, window) > self.emit_overlap_thresh
                if not len(objects) or (stays.any() and _suits(sampler, corners, window)):
                    return geometry.cropped(picture, box), boxes.seen_through(objects[stays], window)
        return picture, objects

    def _final_size(self, size: tuple[int, int]) -> tuple[int, int]:
        if self.resize_mode == "force":
            return self._size
        if self.resize_mode == "shrink" and size[0] <= self._size[0] and size[1] <= self._size[1]:
            return size
        if self._size[0] * size[1] < self._size[1] * size[0]:
            return self._size[0], max(size[1] * self._size[0] // size[0], 1)
        return max(size[0] * self._size[1] // size[1], 1), self._size[1]


def _draw_box(sampler: _CropSampler, size: tuple[int, int], generator: Random) -> geometry.Box:
    side = generator.uniform(*sampler.scales) * math.sqrt(size[0] * size[1])
    stretch = math.sqrt(max(generator.uniform(*sampler.aspect_ratios), 1e-9))
    width, height = (
        min(max(int(side * factor), 1), limit) for factor, limit in ((stretch, size[0]), (1 / stretch, size[1]))
    )
    return geometry.random_box(size, (width, height), generator)


def _suits(sampler: _CropSampler, corners: Picture, window: tuple[float, ...]) -> bool:
    """Whether some object meets all three of the sampler's conditions."""
    common, own, crop = (
        boxes.areas(boxes.intersections(corners, window)),
        boxes.areas(corners),
        boxes.areas(np.array(window)),
    )
    measures = common / (own + crop - common), common / crop, boxes.coverages(corners, window)
    ranges = sampler.overlaps, sampler.sample_coverages, sampler.object_coverages
    meets = [(low <= values) & (values <= high + 1e-6) for values, (low, high) in zip(measures, ranges, strict=True)]
    return bool(np.all(meets, axis=0).any())


ImageDetRecordIter = iterator_of("ImageDetRecordIter", _Detected)
