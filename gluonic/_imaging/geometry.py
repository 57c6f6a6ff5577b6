"""Resizing, cropping, padding and warping. Sizes are (width, height), and boxes (left, top, width, height)."""

import math
from collections.abc import Sequence
from random import Random
from typing import Any, TypeAlias

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._ext import pixels
from gluonic._imaging.libraries import Picture, opencv

Box: TypeAlias = tuple[int, int, int, int]

NEAREST, LINEAR, CUBIC, AREA, LANCZOS, AUTOMATIC, RANDOM = 0, 1, 2, 3, 4, 9, 10
_OPENCV_DTYPES = tuple(map(np.dtype, ("uint8", "uint16", "int16", "float32", "float64")))
_BORDERS = ("constant", "edge", "symmetric", "wrap", "reflect")  # NumPy's names, in the order of OpenCV's codes


def size_of(picture: Any) -> tuple[int, int]:
    if len(picture.shape) != 3 or not all(picture.shape):
        raise MXNetError(f"An image has the shape (height, width, channels), none of them 0, not {picture.shape}.")
    return picture.shape[1], picture.shape[0]


def interpolation(code: int, old: Sequence[int], new: Sequence[int], generator: Random) -> int:
    """Return one of the five filters, also for the codes that choose by the sizes, or at random."""
    if code == RANDOM:
        return generator.randint(NEAREST, LANCZOS)
    if code == AUTOMATIC:
        changes = {(after > before) - (after < before) for before, after in zip(old, new, strict=True)}
        return CUBIC if changes <= {1} else AREA if changes == {-1} else LINEAR
    if code not in range(LANCZOS + 1):
        raise ValueError(
            f"The interpolation is {code!r}: use 0 (nearest), 1 (linear), 2 (cubic), 3 (area), 4 (Lanczos), "
            "9 (by the sizes) or 10 (at random)."
        )
    return code


def with_short_side(size: Sequence[int], length: int) -> tuple[int, int]:
    return length * size[0] // min(size), length * size[1] // min(size)


def fitted(outer: Sequence[int], size: Sequence[int]) -> tuple[int, int]:
    """Return `size`, shrunk in proportion if it does not fit in `outer`."""
    width: float = size[0]
    height: float = size[1]
    if height > outer[1]:
        width, height = width * outer[1] / height, outer[1]
    if width > outer[0]:
        width, height = outer[0], height * outer[0] / width
    return int(width), int(height)


def central_box(outer: Sequence[int], size: Sequence[int]) -> Box:
    width, height = (max(side, 1) for side in fitted(outer, size))
    return (outer[0] - width) // 2, (outer[1] - height) // 2, width, height


def random_box(outer: Sequence[int], size: Sequence[int], generator: Random) -> Box:
    _, _, width, height = central_box(outer, size)
    return generator.randint(0, outer[0] - width), generator.randint(0, outer[1] - height), width, height


def random_sized_box(
    outer: Sequence[int], areas: Sequence[float], ratios: Sequence[float], generator: Random
) -> Box | None:
    """Draw a share of the area, and a ratio of width to height. Return None if ten draws do not fit."""
    for _ in range(10):
        area = generator.uniform(*areas) * outer[0] * outer[1]
        ratio = math.exp(generator.uniform(*map(math.log, ratios)))
        width, height = round(math.sqrt(area * ratio)), round(math.sqrt(area / ratio))
        if 0 < width <= outer[0] and 0 < height <= outer[1]:
            return random_box(outer, (width, height), generator)
    return None


def cropped(picture: Any, box: Sequence[int]) -> Any:
    left, top, width, height = box
    return picture[top : top + height, left : left + width]


def mirrored(picture: Picture) -> Picture:
    """Exchange left and right. NumPy takes far longer to copy a reversed view than OpenCV takes for this."""
    if (cv2 := opencv()) and picture.dtype in _OPENCV_DTYPES and picture.size and picture.shape[2] <= 4:
        return cv2.flip(picture, 1).reshape(picture.shape)
    return picture.take(np.arange(picture.shape[1])[::-1], axis=1)


def resized(picture: Picture, size: Sequence[int], method: int) -> Picture:
    """Resize with one of OpenCV's five filters. A picture that has the size already is returned as it is."""
    size = tuple(map(int, size))
    if len(size) != 2 or min(size) < 1 or method not in range(LANCZOS + 1):
        raise MXNetError(
            f"Cannot resize {picture.shape} to {size} by method {method}: give a positive width and height, and 0 to 4."
        )
    if size == size_of(picture):
        return picture
    if (cv2 := opencv()) and picture.dtype in _OPENCV_DTYPES and picture.shape[2] <= 4:
        try:
            return cv2.resize(picture, size, interpolation=method).reshape(size[1], size[0], -1)
        except cv2.error as error:
            raise MXNetError(f"Cannot resize {picture.shape} to {size}: {error}") from None
    shrinks = size[0] <= picture.shape[1] and size[1] <= picture.shape[0]
    taps = [_taps(picture.shape[axis], count, method, shrinks) for axis, count in enumerate(reversed(size))]
    if picture.dtype == np.uint8:
        return pixels.resampled(picture, *taps)
    result = _resampled(_resampled(picture, 0, *taps[0]), 1, *taps[1])
    return as_dtype(result, picture.dtype)


def as_dtype(values: Picture, dtype: np.dtype[Any]) -> Picture:
    """Convert, rounding and saturating for integers."""
    if dtype.kind in "iu" and values.dtype != dtype:
        values = np.clip(np.rint(values), np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype, copy=False)


def _taps(length: int, count: int, method: int, shrinks: bool) -> tuple[Picture, Picture]:
    """Return the positions from which each of `count` pixels is mixed, and their weights."""
    scale, turns = 1 / (count / length), np.arange(count)[:, np.newaxis]  # OpenCV's rounding
    if method == NEAREST:
        positions, weights = np.floor(turns * scale), np.ones((count, 1))
    elif method == AREA:  # each source pixel counts by how much of it the target pixel covers
        positions = np.floor(turns * scale) + np.arange(math.ceil(scale) + 1 if shrinks else 2)
        ends = positions + 1 if shrinks else positions + np.array([1, np.inf])
        weights = np.maximum(np.minimum(ends, (turns + 1) * scale) - np.maximum(positions, turns * scale), 0)
    else:
        reach, centres = {LINEAR: 1, CUBIC: 2, LANCZOS: 4}[method], (turns + 0.5) * scale - 0.5
        positions = np.floor(centres) + np.arange(1 - reach, reach + 1)
        d = np.abs(positions - centres)
        if method == CUBIC:
            weights = np.where(d <= 1, (1.25 * d - 2.25) * d * d + 1, ((-0.75 * d + 3.75) * d - 6) * d + 3)
        else:
            weights = 1 - d if method == LINEAR else np.sinc(d) * np.sinc(d / reach)
    return np.clip(positions, 0, length - 1).astype(np.intp), weights / weights.sum(axis=1, keepdims=True)


def _resampled(picture: Picture, axis: int, positions: Picture, weights: Picture) -> Picture:
    if positions.shape[1] == 1:
        return picture.take(positions[:, 0], axis)
    dtype = np.float32 if picture.dtype.itemsize < 4 or picture.dtype == np.float32 else np.float64
    # Weights that are spelled out over the channels keep NumPy's inner loops long.
    spread = weights.T[..., None, None] if axis == 0 else weights.T[..., None].repeat(picture.shape[2], axis=2)
    terms = (picture.take(tap, axis) * weight for tap, weight in zip(positions.T, spread.astype(dtype), strict=True))
    total = next(terms)
    for term in terms:
        total += term
    return total


def bordered(picture: Picture, top: int, bottom: int, left: int, right: int, kind: int, fill: Any) -> Picture:
    """Add a border of one of OpenCV's kinds. For kind 0, `fill` is a number, or one for each channel."""
    width, height = size_of(picture)
    if min(top, bottom, left, right) < 0 or kind not in range(len(_BORDERS)):
        raise MXNetError(
            f"Cannot add borders {top, bottom, left, right} of type {kind}: none may be negative, and the type is "
            "0 (constant), 1 (replicate), 2 (reflect), 3 (wrap) or 4 (reflect without the edge)."
        )
    if kind:
        mode: Any = _BORDERS[kind]
        return np.pad(picture, ((top, bottom), (left, right), (0, 0)), mode)
    row = np.empty((left + width + right, picture.shape[2]), picture.dtype)
    row[:] = as_dtype(np.asarray(fill, np.float64), picture.dtype)
    canvas = row[np.newaxis].repeat(top + height + bottom, axis=0)
    canvas[top : top + height, left : left + width] = picture
    return canvas


def warped(picture: Picture, matrix: Picture, size: tuple[int, int], method: int, fill: int) -> Picture:
    """Move each pixel (x, y) of a uint8 picture to `matrix @ (x, y, 1)`."""
    if cv2 := opencv():
        result = cv2.warpAffine(picture, matrix, size, flags=method, borderValue=(fill,) * 4)
        return result.reshape(size[1], size[0], -1)
    from PIL import Image

    back = np.linalg.inv(np.vstack([matrix, (0, 0, 1)]))[:2]
    back[:, 2] += 0.5 - back[:, :2].sum(axis=1) / 2  # Pillow's pixels lie at halves
    filters = Image.Resampling
    kind = {NEAREST: filters.NEAREST, LINEAR: filters.BILINEAR, AREA: filters.BILINEAR}.get(method, filters.BICUBIC)
    planes = (Image.fromarray(plane) for plane in picture.transpose(2, 0, 1))
    moved = [
        plane.transform(size, Image.Transform.AFFINE, back.ravel().tolist(), kind, fillcolor=fill) for plane in planes
    ]
    return np.stack([np.asarray(plane) for plane in moved], axis=2)
