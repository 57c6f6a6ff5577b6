"""Changing the colours of RGB pictures, and turning pictures into tensors. Integers round and saturate."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from gluonic._ext.pixels import look_up_planes
from gluonic._imaging.geometry import as_dtype
from gluonic._imaging.libraries import Picture, opencv

LUMA = (0.299, 0.587, 0.114)
LEVELS = np.arange(256, dtype=np.float32)
IMAGENET_MEAN, IMAGENET_STD = (123.68, 116.28, 103.53), (58.395, 57.12, 57.375)
# The principal components of ImageNet's pixels, as columns, and their eigenvalues (Krizhevsky et al., 2012).
EIGENVECTORS = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]])
EIGENVALUES = np.array([55.46, 4.794, 1.148])


def planes_of(picture: Picture, table: Picture, out: Picture | None = None) -> Picture:
    """Return (channels, height, width) of `table[channel, level]`, for a uint8 picture that may be any view."""
    out = np.empty((picture.shape[2], *picture.shape[:2]), table.dtype) if out is None else out
    bits = f"u{table.itemsize}"
    look_up_planes(picture, table.view(bits), out.view(bits))
    return out


def _mixed(picture: Picture, matrix: Any, offset: Any = 0) -> Picture:
    """Return `matrix @ pixel + offset` for each pixel."""
    channels = picture.shape[2]
    if (cv2 := opencv()) and picture.dtype in (np.uint8, np.float32):
        affine = np.empty((channels, channels + 1))
        affine[:, :-1], affine[:, -1] = matrix, offset
        return cv2.transform(picture, affine).reshape(picture.shape)
    dtype: Any = np.float64 if picture.dtype == np.float64 else np.float32
    return as_dtype(
        np.matmul(picture.astype(dtype), np.asarray(matrix, dtype).T) + np.asarray(offset, dtype), picture.dtype
    )


def _luma_weights(picture: Picture) -> Sequence[float]:
    return (*LUMA, 0)[: picture.shape[2]] if picture.shape[2] >= 3 else (1,)


def _colours_times(picture: Picture, factor: float) -> Picture:
    return np.diag([factor, factor, factor, 1][: picture.shape[2]])  # alpha stays


def with_brightness(picture: Picture, factor: float) -> Picture:
    return _mixed(picture, _colours_times(picture, factor))


def with_contrast(picture: Picture, factor: float) -> Picture:
    means = picture.mean(axis=0, dtype=np.float32).mean(axis=0)
    grey = (1 - factor) * float(means @ _luma_weights(picture))
    return _mixed(picture, _colours_times(picture, factor), [grey, grey, grey, 0][: picture.shape[2]])


def with_saturation(picture: Picture, factor: float) -> Picture:
    matrix = _colours_times(picture, factor)
    matrix[:3] += (1 - factor) * np.array(_luma_weights(picture))
    return _mixed(picture, matrix)


def with_random_lighting(picture: Picture, deviation: float, generator: Random) -> Picture:
    """Add a normally distributed amount of each principal component of natural colours."""
    if picture.shape[2] < 3:
        return picture
    shift = EIGENVECTORS @ (EIGENVALUES * [generator.gauss(0, deviation) for _ in range(3)])
    return _mixed(picture, np.eye(picture.shape[2]), [*shift, 0][: picture.shape[2]])


def with_jitter(
    picture: Picture, generator: Random, brightness: float, contrast: float, saturation: float, hue: float = 0
) -> Picture:
    """Change each property by up to the given amount, in random order."""
    changes = [(with_brightness, 1, brightness), (with_contrast, 1, contrast), (with_saturation, 1, saturation)]
    steps: list[Any] = [step for step in (*changes, (with_hls_shifted, 0, hue)) if step[2]]
    generator.shuffle(steps)
    for change, usual, span in steps:
        picture = change(picture, usual + generator.uniform(-span, span))
    return picture


def with_hls_shifted(picture: Picture, turns: float, lightness: float = 0, saturation: float = 0) -> Picture:
    """Turn the hue, and add to the lightness and the saturation, both of which run from 0 to 1."""
    if picture.shape[2] < 3:
        return _mixed(picture, 1, 255 * lightness)
    rgb = picture[..., :3].astype(np.float32) / 255
    cv2 = opencv()
    hls = cv2.cvtColor(rgb, cv2.COLOR_RGB2HLS) if cv2 else _to_hls(rgb)
    hue = hls[..., 0] + np.float32(turns % 1 * 360)
    hls[..., 0] = hue - 360 * np.floor(hue / 360)
    for channel, shift in ((1, lightness), (2, saturation)):
        if shift:
            hls[..., channel] = np.clip(hls[..., channel] + shift, 0, 1)
    rgb = as_dtype((cv2.cvtColor(hls, cv2.COLOR_HLS2RGB) if cv2 else _from_hls(hls)) * 255, picture.dtype)
    return rgb if picture.shape[2] == 3 else np.concatenate([rgb, picture[..., 3:]], axis=2)


def _to_hls(rgb: Picture) -> Picture:
    red, green, blue = rgb.transpose(2, 0, 1)
    top, bottom = np.maximum(np.maximum(red, green), blue), np.minimum(np.minimum(red, green), blue)
    chroma, lightness = top - bottom, (top + bottom) / 2
    others = np.where(top == green, blue - red + 2 * chroma, red - green + 4 * chroma)
    hue = 60 * np.where(top == red, green - blue, others) / np.where(chroma == 0, 1, chroma)
    room = 1 - np.abs(2 * lightness - 1)
    return np.stack([hue, lightness, chroma / np.where(room == 0, 1, room)], axis=2)


def _from_hls(hls: Picture) -> Picture:
    hue, lightness, saturation = hls.transpose(2, 0, 1)
    reach = saturation * np.minimum(lightness, 1 - lightness)
    places = ((start + hue / 30) % 12 for start in (0, 8, 4))
    return np.stack([lightness - reach * np.clip(np.minimum(k - 3, 9 - k), -1, 1) for k in places], axis=2)
