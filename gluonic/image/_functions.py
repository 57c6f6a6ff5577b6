"""Resizing, cropping, normalizing and rotating."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic._base.errors import MXNetError
from gluonic._imaging import geometry
from gluonic.ndarray._pictures import array_of, copyMakeBorder, host_pixels, imdecode, imread, imresize, is_on_host
from gluonic.ndarray.ndarray import NDArray
from gluonic.random import augmentation_generator

__all__ = [
    "center_crop",
    "color_normalize",
    "copyMakeBorder",
    "fixed_crop",
    "imdecode",
    "imread",
    "imresize",
    "imrotate",
    "random_crop",
    "random_rotate",
    "random_size_crop",
    "resize_short",
    "scale_down",
]

Size = Sequence[int]


def _get_interp_method(interp: int, sizes: Sequence[int] = ()) -> int:
    """Turn 9 (by `sizes`: the old height and width, then the new) and 10 (at random) into a method from 0 to 4."""
    return geometry.interpolation(interp, sizes[:2], sizes[2:], augmentation_generator())


def resize_to(src: Any, size: Size, interp: int) -> Any:
    return imresize(src, size[0], size[1], _get_interp_method(interp, (*geometry.size_of(src), *size)))


def mirror(src: Any) -> Any:
    return array_of(geometry.mirrored(host_pixels(src, "mirror")), src) if is_on_host(src) else nd.flip(src, axis=1)


def scale_down(src_size: Size, size: Size) -> tuple[int, int]:
    """Return `size`, shrunk in proportion if it does not fit in `src_size`."""
    return geometry.fitted(src_size, size)


def resize_short(src: Any, size: int, interp: int = 2) -> Any:
    """Resize in proportion, so that the shorter side is `size`."""
    return resize_to(src, geometry.with_short_side(geometry.size_of(src), size), interp)


def fixed_crop(src: Any, x0: int, y0: int, w: int, h: int, size: Size | None = None, interp: int = 2) -> Any:
    """Cut out a rectangle, or what the image has of it, and resize that to `size`."""
    outer, box = geometry.size_of(src), (int(x0), int(y0), int(w), int(h))
    if not (0 <= box[0] < outer[0] and 0 <= box[1] < outer[1] and min(box[2:]) > 0):
        raise MXNetError(f"fixed_crop: a rectangle {w} wide and {h} high at ({x0}, {y0}) is not in {src.shape}.")
    if not is_on_host(src):
        part = geometry.cropped(src, box)
        return part if size is None or tuple(size) == box[2:] else resize_to(part, size, interp)
    part = geometry.cropped(host_pixels(src, "fixed_crop"), box)
    if size is not None and tuple(size) != box[2:]:
        part = geometry.resized(part, size, _get_interp_method(interp, (*box[2:], *size)))
    return array_of(part, src)


def center_crop(src: Any, size: Size, interp: int = 2) -> tuple[Any, geometry.Box]:
    """Cut out the centre, enlarging it if the image is too small. Also return its (x, y, width, height)."""
    box = geometry.central_box(geometry.size_of(src), size)
    return fixed_crop(src, *box, size, interp), box


def random_crop(src: Any, size: Size, interp: int = 2) -> tuple[Any, geometry.Box]:
    """Like `center_crop`, at a random place."""
    box = geometry.random_box(geometry.size_of(src), size, augmentation_generator())
    return fixed_crop(src, *box, size, interp), box


def random_size_crop(
    src: Any, size: Size, area: Any, ratio: Sequence[float], interp: int = 2, *, min_area: float | None = None
) -> tuple[Any, geometry.Box]:
    """Cut out a random share of the area, with a random `ratio` of width to height, and resize it.

    `area` is a range, or the least share, for which `min_area` is an older name. If no draw fits, the centre is taken.
    """
    area = area if min_area is None else min_area
    outer, areas = geometry.size_of(src), tuple(area) if np.iterable(area) else (area, 1)
    box = geometry.random_sized_box(outer, areas, ratio, augmentation_generator()) or geometry.central_box(outer, size)
    return fixed_crop(src, *box, size, interp), box


def color_normalize(src: Any, mean: Any, std: Any = None) -> Any:
    """Return `(src - mean) / std` as floats. Either may be None."""
    if isinstance(src, NDArray):
        src = src if src._dtype.kind == "f" else src.astype("float32")
        mean, std = (
            x if x is None or isinstance(x, NDArray) else nd.array(np.atleast_1d(x), src.context, src.dtype)
            for x in (mean, std)
        )
    src = src if mean is None else src - mean
    return src if std is None else src / std


def imrotate(src: Any, rotation_degrees: Any, zoom_in: bool = False, zoom_out: bool = False) -> Any:
    """Rotate float32 of (channels, height, width) anticlockwise, or a batch by one angle or by one for each image.

    `zoom_in` leaves no empty corner, and `zoom_out` loses none.
    """
    if zoom_in and zoom_out:
        raise ValueError("imrotate: choose at most one of zoom_in and zoom_out.")
    if src.dtype != np.float32:
        raise TypeError(f"imrotate takes float32, not {np.dtype(src.dtype)}: convert it, as ToTensor does.")
    if src.ndim not in (3, 4):
        raise ValueError(f"imrotate takes (channels, height, width) or a batch of such, not {src.shape}.")
    if src.ndim == 3 and not isinstance(rotation_degrees, numbers.Real):
        raise TypeError("imrotate: for a single image, rotation_degrees must be a number.")
    batch = src if src.ndim == 4 else src.expand_dims(0)
    angles = np.ravel(rotation_degrees.asnumpy() if isinstance(rotation_degrees, NDArray) else rotation_degrees)
    if len(angles) not in (1, len(batch)):
        raise ValueError(f"imrotate: there are {len(angles)} angles for {len(batch)} images.")
    maps = np.array([_rotation(angle, src.shape[-2:], zoom_in, zoom_out) for angle in np.resize(angles, len(batch))])
    grid = nd.GridGenerator(nd.array(maps, src.context), transform_type="affine", target_shape=src.shape[-2:])
    rotated = nd.BilinearSampler(batch, grid)
    return rotated if src.ndim == 4 else rotated[0]


def _rotation(degrees: float, shape: Size, zoom_in: bool, zoom_out: bool) -> list[float]:
    """Return the affine map from the result's coordinates to the source's, which run from -1 to 1."""
    height, width = shape
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    spread = abs(cos) + abs(sin) * max(height / width, width / height)  # of the turned corners, against the frame
    zoom = 1 / spread if zoom_in else spread if zoom_out else 1
    aspect = max(height - 1, 1) / max(width - 1, 1)
    return [zoom * cos, -zoom * sin * aspect, 0, zoom * sin / aspect, zoom * cos, 0]


def random_rotate(src: Any, angle_limits: Sequence[float], zoom_in: bool = False, zoom_out: bool = False) -> Any:
    """Apply `imrotate`, with an angle for each image that is drawn between the two limits."""
    generator = augmentation_generator()
    angles = [generator.uniform(*angle_limits) for _ in range(len(src) if src.ndim == 4 else 1)]
    return imrotate(src, angles if src.ndim == 4 else angles[0], zoom_in, zoom_out)
