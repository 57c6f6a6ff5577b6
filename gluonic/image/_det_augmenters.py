"""Augmenters of an image and its objects: NumPy rows of (class, left, top, right, bottom, ...), from 0 to 1."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gluonic._imaging import boxes, geometry
from gluonic.image import _functions as functions
from gluonic.image._augmenters import Augmenter, Described, ForceResizeAug, ResizeAug, colour_augmenters
from gluonic.random import augmentation_generator

__all__ = [
    "CreateDetAugmenter",
    "CreateMultiRandCropAugmenter",
    "DetAugmenter",
    "DetBorrowAug",
    "DetHorizontalFlipAug",
    "DetRandomCropAug",
    "DetRandomPadAug",
    "DetRandomSelectAug",
]


class DetAugmenter(Described):
    """The base of augmenters for detection. A subclass defines `__call__`, which returns the image and its label."""

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __call__().")


class DetBorrowAug(DetAugmenter):
    """Applies an `Augmenter` that leaves the objects where they are."""

    def __init__(self, augmenter: Augmenter) -> None:
        if not isinstance(augmenter, Augmenter):
            raise TypeError(f"DetBorrowAug takes an Augmenter, not {type(augmenter).__name__}.")
        super().__init__()
        self.augmenter = augmenter

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), self.augmenter.dumps()]

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        return self.augmenter(src), label


class DetRandomSelectAug(DetAugmenter):
    """Applies one of `aug_list` at random, or with probability `skip_prob` none."""

    def __init__(self, aug_list: Any, skip_prob: float = 0) -> None:
        super().__init__()
        self.aug_list, self.skip_prob = aug_list if isinstance(aug_list, list | tuple) else [aug_list], skip_prob
        if not all(isinstance(augmenter, DetAugmenter) for augmenter in self.aug_list):
            raise ValueError("DetRandomSelectAug takes DetAugmenters: wrap an Augmenter in DetBorrowAug.")

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [augmenter.dumps() for augmenter in self.aug_list]]

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        generator = augmentation_generator()
        if not self.aug_list or generator.random() < self.skip_prob:
            return src, label
        return generator.choice(self.aug_list)(src, label)


class DetHorizontalFlipAug(DetAugmenter):
    """Exchanges left and right, with probability `p`."""

    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=p)

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        flips = augmentation_generator().random() < self.p
        return (functions.mirror(src), boxes.mirrored(label)) if flips else (src, label)


class _Reframing(DetAugmenter):
    """Shows the image through a window of random proportions, whose area is a random multiple of the image's."""

    aspect_ratio_range: Any
    area_range: Any
    max_attempts: int

    def _keep(self, **options: Any) -> None:
        for name in ("aspect_ratio_range", "area_range"):
            bounds = options[name] = options[name] if np.iterable(options[name]) else (options[name],) * 2
            if len(bounds) != 2 or not 0 <= bounds[0] <= bounds[1] or not bounds[1]:
                raise ValueError(f"{type(self).__name__}: {name} is {bounds}: give a rising pair of positive numbers.")
        super()._keep(**options)

    def _sizes(self, size: tuple[int, int], encloses: bool) -> Iterator[tuple[int, int]]:
        """Yield the sizes of the attempts whose window can enclose the image, or else fit in it."""
        generator = augmentation_generator()
        for _ in range(self.max_attempts):
            ratio = max(generator.uniform(*self.aspect_ratio_range), 1e-9)
            low, high = (math.sqrt(share * size[0] * size[1] / ratio) for share in self.area_range)
            if encloses:
                low = max(low, size[1] + 2, (size[0] + 2) / ratio)
            else:
                low, high = max(low, 1, 1 / ratio), min(high, size[1], size[0] / ratio)
            if round(low) <= round(high):
                height = generator.randint(round(low), round(high))
                width = max(round(height * ratio), 1)
                yield max(width, size[0]) if encloses else min(width, size[0]), height


class DetRandomCropAug(_Reframing):
    """Crops so that each object that shows keeps more than `min_object_covered` of its area.

    Objects with no more than `min_eject_coverage` left are dropped. If no attempt keeps one, nothing changes.
    """

    min_object_covered: float
    min_eject_coverage: float

    def __init__(
        self,
        min_object_covered: float = 0.1,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (0.05, 1.0),
        min_eject_coverage: float = 0.3,
        max_attempts: int = 50,
    ) -> None:
        self._keep(
            min_object_covered=min_object_covered,
            aspect_ratio_range=aspect_ratio_range,
            area_range=area_range,
            min_eject_coverage=min_eject_coverage,
            max_attempts=max_attempts,
        )

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        outer = geometry.size_of(src)
        for size in self._sizes(outer, encloses=False):
            box = geometry.random_box(outer, size, augmentation_generator())
            window = boxes.window_of(box, outer)
            shown = boxes.coverages(label[:, 1:5], window)
            stays = shown > max(self.min_eject_coverage, 0)
            if stays.any() and shown[shown > 0].min() > self.min_object_covered:
                return functions.fixed_crop(src, *box), boxes.seen_through(label[stays], window)
        return src, label


class DetRandomPadAug(_Reframing):
    """Puts the image at a random place on a larger canvas of the colour `pad_val`."""

    pad_val: Any

    def __init__(
        self,
        aspect_ratio_range: Any = (0.75, 1.33),
        area_range: Any = (1.0, 3.0),
        max_attempts: int = 50,
        pad_val: Any = (128, 128, 128),
    ) -> None:
        self._keep(
            aspect_ratio_range=aspect_ratio_range, area_range=area_range, max_attempts=max_attempts, pad_val=pad_val
        )

    def __call__(self, src: Any, label: Any) -> tuple[Any, Any]:
        size = geometry.size_of(src)
        for width, height in self._sizes(size, encloses=True):
            left, top, *_ = geometry.random_box((width, height), size, augmentation_generator())
            fill = np.resize(self.pad_val, src.shape[2]).tolist()
            padded = functions.copyMakeBorder(
                src, top, height - size[1] - top, left, width - size[0] - left, values=fill
            )
            return padded, boxes.seen_through(label, boxes.window_of((-left, -top, width, height), size))
        return src, label


def CreateMultiRandCropAugmenter(
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 1.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    skip_prob: float = 0,
) -> DetRandomSelectAug:
    """Return a random choice among `DetRandomCropAug`s. An option that is a list has a value for each."""
    given = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
    columns = [option if isinstance(option, list) else [option] for option in given]
    count = max(map(len, columns))
    if any(len(column) not in (1, count) for column in columns):
        raise ValueError(f"The lists of options must be equally long, but have {[len(c) for c in columns]} values.")
    return DetRandomSelectAug([*map(DetRandomCropAug, *(c * (count // len(c)) for c in columns))], skip_prob)


def CreateDetAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    min_object_covered: Any = 0.1,
    aspect_ratio_range: Any = (0.75, 1.33),
    area_range: Any = (0.05, 3.0),
    min_eject_coverage: Any = 0.3,
    max_attempts: Any = 50,
    pad_val: Any = (127, 127, 127),
) -> list[DetAugmenter]:
    """Return the usual steps for detection. `rand_crop` and `rand_pad` are probabilities."""
    steps: list[DetAugmenter] = [DetBorrowAug(ResizeAug(resize, inter_method))] if resize > 0 else []
    if rand_crop > 0:
        options = min_object_covered, aspect_ratio_range, area_range, min_eject_coverage, max_attempts
        steps.append(CreateMultiRandCropAugmenter(*options, skip_prob=1 - rand_crop))
    if rand_mirror:
        steps.append(DetHorizontalFlipAug(0.5))
    if rand_pad > 0:
        pad = DetRandomPadAug(aspect_ratio_range, (1.0, max(area_range[1], 1.0)), max_attempts, pad_val)
        steps.append(DetRandomSelectAug([pad], 1 - rand_pad))
    colours = colour_augmenters(mean, std, (brightness, contrast, saturation), hue, pca_noise, rand_gray)
    return [*steps, *map(DetBorrowAug, [ForceResizeAug((data_shape[2], data_shape[1]), inter_method), *colours])]
