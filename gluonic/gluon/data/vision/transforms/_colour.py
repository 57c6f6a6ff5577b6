"""Transforms of the pixels' values."""

from typing import Any

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._imaging import colour
from gluonic._imaging.libraries import Picture
from gluonic.gluon.data.vision.transforms._base import Transform
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.ndarray.ndarray import NDArray
from gluonic.random import augmentation_generator

__all__ = [
    "Cast",
    "Normalize",
    "RandomBrightness",
    "RandomColorJitter",
    "RandomContrast",
    "RandomGray",
    "RandomHue",
    "RandomLighting",
    "RandomSaturation",
    "ToTensor",
]

_GREY = (0.2989, 0.587, 0.114)


class Cast(HybridBlock):
    """Converts each argument to a dtype."""

    def __init__(self, dtype: Any = "float32") -> None:
        super().__init__()
        self._dtype = dtype

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        cast = tuple(F.cast(array, dtype=self._dtype) for array in (x, *args))
        return cast if args else cast[0]


class ToTensor(Transform):
    """Moves the channels before the height, and scales the pixels to float32 from 0 to 1."""

    def __init__(self) -> None:
        super().__init__()

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.to_tensor(x)

    def _on_host(self, picture: Picture) -> Picture:
        if picture.dtype == np.uint8:
            return colour.planes_of(picture, self._levels(picture.shape[2]))
        return np.divide(picture.transpose(2, 0, 1), 255, dtype=np.float32, order="C")

    @staticmethod
    def _levels(channels: int) -> Picture:
        return (colour.LEVELS / 255)[np.newaxis].repeat(channels, axis=0)


class Normalize(Transform):
    """Returns `(x - mean) / std` for (channels, height, width). Give one number, or one for each channel."""

    def __init__(self, mean: Any = 0.0, std: Any = 1.0) -> None:
        super().__init__()
        self._mean, self._std = (
            tuple(np.ravel(x.asnumpy() if isinstance(x, NDArray) else x).tolist()) for x in (mean, std)
        )

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.normalize(x, mean=self._mean, std=self._std)

    def _on_host(self, picture: Picture) -> Picture:
        if not {len(self._mean), len(self._std)} <= {1, len(picture)}:
            raise MXNetError(
                f"Normalize: mean is {self._mean} and std {self._std}, but the image has {len(picture)} channels. "
                "They come first, as ToTensor puts them."
            )
        dtype = np.result_type(picture.dtype, np.float32)
        mean, std = (np.array(numbers, dtype).reshape(-1, 1, 1) for numbers in (self._mean, self._std))
        with np.errstate(all="ignore"):
            return ((picture - mean) / std).astype(picture.dtype, copy=False)


def _coloured(picture: Picture) -> Picture:
    if picture.shape[2] not in (1, 3):
        raise MXNetError(f"An image has 1 or 3 channels, which come last, but this has the shape {picture.shape}.")
    return picture


class _Scaling(Transform):
    """Changes a property by a factor within `span` of 1."""

    def __init__(self, span: float) -> None:
        super().__init__()
        self._args = max(0, 1 - span), 1 + span

    def _factor(self) -> float:
        return augmentation_generator().uniform(*self._args)


class RandomBrightness(_Scaling):
    """Scales the pixels by a factor within `brightness` of 1."""

    def __init__(self, brightness: float) -> None:
        super().__init__(brightness)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_brightness(x, *self._args)

    def _on_host(self, picture: Picture) -> Picture:
        return colour.with_brightness(_coloured(picture), self._factor())


class RandomContrast(_Scaling):
    """Scales the pixels' distance from the mean grey by a factor within `contrast` of 1."""

    def __init__(self, contrast: float) -> None:
        super().__init__(contrast)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_contrast(x, *self._args)

    def _on_host(self, picture: Picture) -> Picture:
        return colour.with_contrast(_coloured(picture), self._factor())


class RandomSaturation(_Scaling):
    """Scales the pixels' distance from their own grey by a factor within `saturation` of 1."""

    def __init__(self, saturation: float) -> None:
        super().__init__(saturation)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_saturation(x, *self._args)

    def _on_host(self, picture: Picture) -> Picture:
        return colour.with_saturation(_coloured(picture), self._factor())


class RandomHue(_Scaling):
    """Turns the colour wheel by up to `hue` whole turns."""

    def __init__(self, hue: float) -> None:
        super().__init__(hue)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_hue(x, *self._args)

    def _on_host(self, picture: Picture) -> Picture:
        return colour.with_hls_shifted(_coloured(picture), self._factor())


class RandomColorJitter(Transform):
    """Changes the brightness, contrast, saturation and hue in random order, each by up to the given amount."""

    def __init__(self, brightness: float = 0, contrast: float = 0, saturation: float = 0, hue: float = 0) -> None:
        super().__init__()
        self._args = brightness, contrast, saturation, hue

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_color_jitter(x, *self._args)

    def _on_host(self, picture: Picture) -> Picture:
        return colour.with_jitter(_coloured(picture), augmentation_generator(), *self._args)


class RandomLighting(Transform):
    """Adds the principal components of natural colours, in normal amounts of deviation `alpha`."""

    def __init__(self, alpha: float) -> None:
        super().__init__()
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.image.random_lighting(x, self._alpha)

    def _on_host(self, picture: Picture) -> Picture:
        return colour.with_random_lighting(_coloured(picture), self._alpha, augmentation_generator())


class RandomGray(Transform):
    """Converts to float32, and with probability `p` makes all three channels the grey."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        self.p = p

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        x = F.cast(x, dtype="float32")
        red, green, blue = (F.slice_axis(x, axis=-1, begin=c, end=c + 1) * share for c, share in enumerate(_GREY))
        chosen = F.random.uniform(shape=(1,)) < self.p
        return F.broadcast_add(F.broadcast_mul(red + green + blue, chosen), F.broadcast_mul(x, 1 - chosen))

    def _on_host(self, picture: Picture) -> Picture:
        picture = _coloured(picture).astype(np.float32)
        if picture.shape[2] == 3 and augmentation_generator().random() < self.p:
            return picture @ np.array([_GREY] * 3, np.float32).T
        return picture
