"""Augmenters: callables from an image to an image. Those that change colours return floats, and do not clip."""

import json
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic._imaging import colour
from gluonic.image import _functions as functions
from gluonic.image._functions import Size
from gluonic.ndarray.ndarray import NDArray
from gluonic.random import augmentation_generator

__all__ = [
    "Augmenter",
    "BrightnessJitterAug",
    "CastAug",
    "CenterCropAug",
    "ColorJitterAug",
    "ColorNormalizeAug",
    "ContrastJitterAug",
    "CreateAugmenter",
    "ForceResizeAug",
    "HorizontalFlipAug",
    "HueJitterAug",
    "LightingAug",
    "RandomCropAug",
    "RandomGrayAug",
    "RandomOrderAug",
    "RandomSizedCropAug",
    "ResizeAug",
    "SaturationJitterAug",
    "SequentialAug",
]

_TO_YIQ = np.array([colour.LUMA, (0.596, -0.274, -0.321), (0.211, -0.523, 0.311)])
_LUMINANCE = (0.21, 0.72, 0.07)


class Described:
    """Remembers its options."""

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = {name: value.tolist() if hasattr(value, "tolist") else value for name, value in kwargs.items()}

    def _keep(self, **options: Any) -> None:
        """Make each option an attribute, too."""
        Described.__init__(self, **options)
        vars(self).update(options)

    def dumps(self) -> Any:
        """Return the class's name and its options, as JSON."""
        return json.dumps([type(self).__name__.lower(), self._kwargs])


class Augmenter(Described):
    """The base of augmenters. A subclass defines `__call__`, and passes its options here for `dumps`."""

    def __call__(self, src: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __call__().")


class SequentialAug(Augmenter):
    """Applies the augmenters `ts` in order."""

    def __init__(self, ts: list[Any]) -> None:
        super().__init__()
        self.ts = ts

    def dumps(self) -> Any:
        return [type(self).__name__.lower(), [augmenter.dumps() for augmenter in self.ts]]

    def __call__(self, src: Any) -> Any:
        for augmenter in self._in_order():
            src = augmenter(src)
        return src

    def _in_order(self) -> list[Any]:
        return self.ts


class RandomOrderAug(SequentialAug):
    """Applies the augmenters `ts` in random order."""

    def _in_order(self) -> list[Any]:
        return augmentation_generator().sample(self.ts, len(self.ts))


class _Sized(Augmenter):
    size: Any
    interp: int

    def __init__(self, size: Any, interp: int = 2) -> None:
        self._keep(size=size, interp=interp)


class ResizeAug(_Sized):
    """Applies `resize_short`."""

    def __call__(self, src: Any) -> Any:
        return functions.resize_short(src, self.size, self.interp)


class ForceResizeAug(_Sized):
    """Resizes to `size`, whatever the proportions."""

    def __call__(self, src: Any) -> Any:
        return functions.resize_to(src, self.size, self.interp)


class CenterCropAug(_Sized):
    """Applies `center_crop`."""

    def __call__(self, src: Any) -> Any:
        return functions.center_crop(src, self.size, self.interp)[0]


class RandomCropAug(_Sized):
    """Applies `random_crop`."""

    def __call__(self, src: Any) -> Any:
        return functions.random_crop(src, self.size, self.interp)[0]


class RandomSizedCropAug(_Sized):
    """Applies `random_size_crop`."""

    area: Any
    ratio: Sequence[float]

    def __init__(
        self, size: Size, area: Any, ratio: Sequence[float], interp: int = 2, *, min_area: float | None = None
    ) -> None:
        self._keep(size=size, area=area if min_area is None else min_area, ratio=ratio, interp=interp)

    def __call__(self, src: Any) -> Any:
        return functions.random_size_crop(src, self.size, self.area, self.ratio, self.interp)[0]


class _Sometimes(Augmenter):
    p: float

    def __init__(self, p: float) -> None:
        self._keep(p=p)


class HorizontalFlipAug(_Sometimes):
    """Exchanges left and right, with probability `p`."""

    def __call__(self, src: Any) -> Any:
        return functions.mirror(src) if augmentation_generator().random() < self.p else src


class RandomGrayAug(_Sometimes):
    """Makes all three channels the luminance, with probability `p`."""

    def __call__(self, src: Any) -> Any:
        return _mixed(src, [_LUMINANCE] * 3) if augmentation_generator().random() < self.p else src


class CastAug(Augmenter):
    """Converts to the dtype `typ`."""

    def __init__(self, typ: Any = "float32") -> None:
        super().__init__(type=typ)
        self.typ = typ

    def __call__(self, src: Any) -> Any:
        return src.astype(self.typ)


def _floats(src: NDArray) -> Any:
    return src if src._dtype.kind == "f" else src.astype("float32")


def _mixed(src: NDArray, matrix: Any) -> Any:
    """Return `matrix @ pixel` for each pixel."""
    src = _floats(src)
    return nd.dot(src, nd.array(np.transpose(matrix), src.context, src.dtype))


def _factor(span: float) -> float:
    return 1 + augmentation_generator().uniform(-span, span)


class BrightnessJitterAug(Augmenter):
    """Scales the pixels by a factor within `brightness` of 1."""

    brightness: float

    def __init__(self, brightness: float) -> None:
        self._keep(brightness=brightness)

    def __call__(self, src: Any) -> Any:
        return _floats(src) * _factor(self.brightness)


class ContrastJitterAug(Augmenter):
    """Scales the pixels' distance from the mean grey by a factor within `contrast` of 1."""

    contrast: float

    def __init__(self, contrast: float) -> None:
        self._keep(contrast=contrast)

    def __call__(self, src: Any) -> Any:
        factor = _factor(self.contrast)
        return _floats(src) * factor + _mixed(src, [colour.LUMA]).mean() * (1 - factor)


class SaturationJitterAug(Augmenter):
    """Scales the pixels' distance from their own grey by a factor within `saturation` of 1."""

    saturation: float

    def __init__(self, saturation: float) -> None:
        self._keep(saturation=saturation)

    def __call__(self, src: Any) -> Any:
        factor = _factor(self.saturation)
        return _mixed(src, factor * np.eye(3) + (1 - factor) * np.array(colour.LUMA))


class HueJitterAug(Augmenter):
    """Turns the colours in YIQ space, by up to `hue` half turns."""

    hue: float

    def __init__(self, hue: float) -> None:
        self._keep(hue=hue)

    def __call__(self, src: Any) -> Any:
        angle = augmentation_generator().uniform(-self.hue, self.hue) * math.pi
        turn = np.array([[1, 0, 0], [0, math.cos(angle), -math.sin(angle)], [0, math.sin(angle), math.cos(angle)]])
        return _mixed(src, np.linalg.inv(_TO_YIQ) @ turn @ _TO_YIQ)


class ColorJitterAug(RandomOrderAug):
    """Changes the brightness, contrast and saturation in random order."""

    def __init__(self, brightness: float, contrast: float, saturation: float) -> None:
        spans = {BrightnessJitterAug: brightness, ContrastJitterAug: contrast, SaturationJitterAug: saturation}
        super().__init__([kind(span) for kind, span in spans.items() if span > 0])


class LightingAug(Augmenter):
    """Adds each column of `eigvec`, times its eigenvalue and a normal number of deviation `alphastd`."""

    alphastd: float
    eigval: Any
    eigvec: Any

    def __init__(self, alphastd: float, eigval: Any, eigvec: Any) -> None:
        self._keep(alphastd=alphastd, eigval=eigval, eigvec=eigvec)

    def __call__(self, src: Any) -> Any:
        generator, src = augmentation_generator(), _floats(src)
        amounts = np.multiply(self.eigval, [generator.gauss(0, self.alphastd) for _ in self.eigval])
        return src + nd.array(np.dot(self.eigvec, amounts), src.context, src.dtype)


class ColorNormalizeAug(Augmenter):
    """Applies `color_normalize`."""

    def __init__(self, mean: Any, std: Any) -> None:
        super().__init__(mean=mean, std=std)
        self.mean, self.std = (
            x if x is None or isinstance(x, NDArray) else nd.array(np.atleast_1d(x)) for x in (mean, std)
        )

    def __call__(self, src: Any) -> Any:
        return functions.color_normalize(src, self.mean, self.std)


def colour_augmenters(
    mean: Any, std: Any, jitter: tuple[float, float, float], hue: float, pca_noise: float, rand_gray: float
) -> list[Augmenter]:
    """Return the steps that end a pipeline, from the cast on."""
    mean, std = colour.IMAGENET_MEAN if mean is True else mean, colour.IMAGENET_STD if std is True else std
    mean, std = (None if value is False else value for value in (mean, std))
    steps = [
        CastAug(),
        any(jitter) and ColorJitterAug(*jitter),
        hue and HueJitterAug(hue),
        pca_noise > 0 and LightingAug(pca_noise, colour.EIGENVALUES, colour.EIGENVECTORS),
        rand_gray > 0 and RandomGrayAug(rand_gray),
        (mean is not None or std is not None) and ColorNormalizeAug(mean, std),
    ]
    return [step for step in steps if isinstance(step, Augmenter)]


def CreateAugmenter(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
) -> list[Augmenter]:
    """Return the usual steps for images of (channels, height, width). True is ImageNet's `mean` or `std`."""
    size = data_shape[2], data_shape[1]
    steps: list[Augmenter] = [ResizeAug(resize, inter_method)] if resize > 0 else []
    if rand_resize:
        steps.append(RandomSizedCropAug(size, 0.08, (3 / 4, 4 / 3), inter_method))
    else:
        steps.append((RandomCropAug if rand_crop else CenterCropAug)(size, inter_method))
    if rand_mirror:
        steps.append(HorizontalFlipAug(0.5))
    return steps + colour_augmenters(mean, std, (brightness, contrast, saturation), hue, pca_noise, rand_gray)
