"""Boxes as NumPy rows of (left, top, right, bottom, ...), in pixels. Sizes are (width, height)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic._imaging import boxes, geometry
from gluonic._imaging.libraries import Picture
from gluonic.random import augmentation_generator

__all__ = [
    "bbox_clip_xyxy",
    "bbox_crop",
    "bbox_flip",
    "bbox_iou",
    "bbox_random_crop_with_constraints",
    "bbox_resize",
    "bbox_translate",
    "bbox_xywh_to_xyxy",
    "bbox_xyxy_to_xywh",
]

_SSD_CONSTRAINTS = (0.1, None), (0.3, None), (0.5, None), (0.7, None), (0.9, None), (None, 1)


def _copied(bbox: Any) -> Picture:
    rows = np.array(bbox)
    if rows.ndim != 2 or rows.shape[1] < 4:
        raise ValueError(f"Boxes are rows of at least 4 numbers, but these have the shape {rows.shape}.")
    return rows


def bbox_translate(bbox: Picture, x_offset: float = 0, y_offset: float = 0) -> Picture:
    """Move boxes."""
    rows = _copied(bbox)
    rows[:, :4] = rows[:, :4] + (x_offset, y_offset) * 2
    return rows


def bbox_flip(bbox: Picture, size: Sequence[int], flip_x: bool = False, flip_y: bool = False) -> Picture:
    """Mirror boxes with their image."""
    rows = _copied(bbox)
    for axis, (flips, length) in enumerate(zip((flip_x, flip_y), size, strict=True)):
        if flips:
            rows[:, [axis, axis + 2]] = length - rows[:, [axis + 2, axis]]
    return rows


def bbox_resize(bbox: Picture, in_size: Sequence[int], out_size: Sequence[int]) -> Picture:
    """Scale boxes with their image."""
    rows = _copied(bbox).astype(np.float64)
    rows[:, :4] *= np.tile(np.divide(out_size, in_size), 2)
    return rows


def bbox_crop(bbox: Picture, crop_box: Sequence[Any] | None = None, allow_outside_center: bool = True) -> Picture:
    """Return what (left, top, width, height) shows of boxes, from its corner. None there is no limit."""
    rows = _copied(bbox)
    if crop_box is None:
        return rows
    left, top = (start or 0 for start in crop_box[:2])
    width, height = (length or math.inf for length in crop_box[2:])
    window = left, top, left + width, top + height
    common = boxes.intersections(rows, window)
    stays = (boxes.areas(common) > 0) & (allow_outside_center | boxes.has_centre_in(rows, window))
    rows[:, :4] = common
    return bbox_translate(rows[stays], -left, -top)


def bbox_iou(bbox_a: Picture, bbox_b: Picture, offset: float = 0) -> Picture:
    """Return the intersection over the union for each pair. `offset` is added to every width and height."""
    first, second = _copied(bbox_a)[:, np.newaxis], _copied(bbox_b)
    common = boxes.intersections(first, second)
    shared = boxes.areas(common, offset) * (boxes.areas(common) > 0)
    return shared / (boxes.areas(first, offset) + boxes.areas(second, offset) - shared)


def _by_columns(box: Any, change: Any) -> Any:
    """Apply a function of four numbers to one box, which gives a tuple, or to an array of them."""
    if not isinstance(box, tuple | list | np.ndarray):
        raise TypeError(f"Give a box as a tuple or list, or boxes as a NumPy array, not {type(box).__name__}.")
    if np.shape(box)[-1:] != (4,):
        raise IndexError(f"A box has 4 numbers, but the shape given is {np.shape(box)}.")
    if isinstance(box, np.ndarray):
        return np.stack(change(*np.moveaxis(box, -1, 0)), axis=-1)
    return tuple(np.array(change(*box)).tolist())


def bbox_xywh_to_xyxy(xywh: Any) -> Any:
    """Turn (left, top, width, height) into corners, both of which are pixels of the box."""
    return _by_columns(xywh, lambda x, y, w, h: (x, y, x + np.maximum(w - 1, 0), y + np.maximum(h - 1, 0)))


def bbox_xyxy_to_xywh(xyxy: Any) -> Any:
    """Undo `bbox_xywh_to_xyxy`."""
    return _by_columns(xyxy, lambda x, y, right, bottom: (x, y, right - x + 1, bottom - y + 1))


def bbox_clip_xyxy(xyxy: Any, width: int, height: int) -> Any:
    """Move corners that lie outside an image to its edge."""
    limits = (width - 1, height - 1) * 2
    return _by_columns(xyxy, lambda *sides: [np.clip(side, 0, top) for side, top in zip(sides, limits, strict=True)])


def bbox_random_crop_with_constraints(
    bbox: Picture,
    size: Sequence[int],
    min_scale: float = 0.3,
    max_scale: float = 1,
    max_aspect_ratio: float = 2,
    constraints: Sequence[tuple[float | None, float | None]] | None = None,
    max_trial: int = 50,
) -> tuple[Picture, geometry.Box]:
    """Crop as SSD does (Liu et al., 2016). Return the boxes that stay, and the crop's (left, top, width, height).

    The choice is among the whole image, and a crop for each constraint: the least and the greatest IoU with any box.
    """
    generator, whole = augmentation_generator(), (0, 0, size[0], size[1])
    candidates = [whole]
    for low, high in _SSD_CONSTRAINTS if constraints is None else constraints:
        for _ in range(max_trial):
            scale = generator.uniform(min_scale, max_scale)
            ratio = generator.uniform(max(1 / max_aspect_ratio, scale**2), min(max_aspect_ratio, scale**-2))
            sides = max(int(size[0] * scale * math.sqrt(ratio)), 1), max(int(size[1] * scale / math.sqrt(ratio)), 1)
            crop = left, top, width, height = geometry.random_box(size, sides, generator)
            if not len(bbox):
                return bbox, crop
            overlaps = bbox_iou(bbox, np.array([[left, top, left + width, top + height]]))
            if overlaps.min() >= (low or 0) and (high is None or overlaps.max() <= high):
                candidates.append(crop)
                break
    for crop in generator.sample(candidates, len(candidates)):
        if len(kept := bbox_crop(bbox, crop, allow_outside_center=False)):
            return kept, crop
    return bbox, whole
