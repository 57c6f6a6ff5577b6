"""The objects of a picture, as rows with a box of (left, top, right, bottom)."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._imaging.libraries import Picture


def split_label(label: Any) -> tuple[Picture, Picture]:
    """Return the header of a flat label, and its objects.

    The header starts with its own length and that of an object. An object is a class, a box, and anything more.
    """
    flat = np.array(label.asnumpy() if hasattr(label, "asnumpy") else label, np.float32).ravel()
    start, width = flat[:2].tolist() if flat.size >= 2 else (0, 0)
    if not (2 <= start <= flat.size and 5 <= width < 2**20) or start % 1 or width % 1 or (flat.size - start) % width:
        raise MXNetError(
            f"A label of {flat.size} numbers that starts with {flat[:2].tolist()} describes no objects. Give the "
            "header's length (2 or more), an object's length (5 or more), the rest of the header, then for each "
            "object its class, left, top, right and bottom."
        )
    return flat[: int(start)], flat[int(start) :].reshape(-1, int(width))


def areas(boxes: Picture, offset: float = 0) -> Picture:
    return np.maximum(boxes[..., 2:4] - boxes[..., :2] + offset, 0).prod(axis=-1)


def intersections(boxes: Picture, others: Any) -> Picture:
    """Return the common boxes, which are inside out where there are none."""
    others = np.asarray(others)
    corners = np.maximum(boxes[..., :2], others[..., :2]), np.minimum(boxes[..., 2:4], others[..., 2:4])
    return np.concatenate(corners, axis=-1)


def coverages(boxes: Picture, window: Sequence[float]) -> Picture:
    """Return the share of each box that lies in the window."""
    return areas(intersections(boxes, window)) / np.maximum(areas(boxes), 1e-12)


def has_centre_in(boxes: Picture, window: Sequence[float]) -> Picture:
    centres = (boxes[:, :2] + boxes[:, 2:4]) / 2
    return ((centres >= window[:2]) & (centres < window[2:])).all(axis=1)


def window_of(box: Sequence[int], size: Sequence[int]) -> tuple[float, ...]:
    """Return the corners of (left, top, width, height), as shares of a picture's size."""
    left, top, width, height = box
    return left / size[0], top / size[1], (left + width) / size[0], (top + height) / size[1]


def seen_through(objects: Picture, window: Sequence[float]) -> Picture:
    """Return objects, whose boxes follow their class, with those as shares of the window, and cut to it."""
    left, top, right, bottom = window
    moved = objects.copy()
    moved[:, 1:5] = np.clip((objects[:, 1:5] - (left, top) * 2) / ((right - left, bottom - top) * 2), 0, 1)
    return moved


def mirrored(objects: Picture) -> Picture:
    moved = objects.copy()
    moved[:, [1, 3]] = 1 - objects[:, [3, 1]]
    return moved
