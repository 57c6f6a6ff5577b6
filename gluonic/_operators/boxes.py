"""Boxes: overlaps, offsets from anchors, non-maximum suppression and matching."""

import math
from typing import Literal, NamedTuple

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.arranging import padded, positions, sizes_of, stacked
from gluonic._operators.helpers import in_floats, require
from gluonic._operators.registry import operator
from gluonic._operators.selection import within
from gluonic._primitives import Value, f
from gluonic._primitives.greedy import match, suppress
from gluonic._primitives.ordering import order
from gluonic._primitives.steering import partition, unstack

Format = Literal["corner", "center"]


class Boxes(NamedTuple):
    left: Value
    top: Value
    right: Value
    bottom: Value

    @staticmethod
    def around(x: Value, y: Value, width: Value, height: Value) -> "Boxes":
        return Boxes(x - width / 2, y - height / 2, x + width / 2, y + height / 2)

    @staticmethod
    def read(array: Value, format: str = "corner") -> "Boxes":
        return (Boxes if format == "corner" else Boxes.around)(*unstack(array, -1))

    def centered(self) -> tuple[Value, Value, Value, Value]:
        """Return the centre's x and y, the width and the height."""
        return (
            (self.left + self.right) / 2,
            (self.top + self.bottom) / 2,
            self.right - self.left,
            self.bottom - self.top,
        )

    def area(self) -> Value:
        return f.relu(self.right - self.left) * f.relu(self.bottom - self.top)

    def overlap(self, other: "Boxes") -> Value:
        """Return the intersection over the union."""
        shared = Boxes(*map(f.maximum, self[:2], other[:2]), *map(f.minimum, self[2:], other[2:])).area()
        return shared / f.where(f.greater(shared, 0), self.area() + other.area() - shared, 1)

    def offsets_to(self, other: "Boxes") -> Value:
        """Return the moves of the centre, in units of the size, and the logarithms of the changes in size."""
        (x, y, width, height), (new_x, new_y, new_width, new_height) = self.centered(), other.centered()
        return stacked(
            [(new_x - x) / width, (new_y - y) / height, f.log(new_width / width), f.log(new_height / height)]
        )

    def moved(self, offsets: Value, most_growth: float = math.inf) -> "Boxes":
        """The inverse of `offsets_to`."""
        (x, y, width, height), (right, down, *growth) = self.centered(), unstack(offsets, -1)
        wider, taller = (f.exp(f.minimum(logarithm, most_growth)) for logarithm in growth)
        return Boxes.around(x + right * width, y + down * height, width * wider, height * taller)


def taken(rows: Value, places: Value) -> Value:
    """From each sample of (batch, count, ...), take the rows at its places, of (batch, k)."""
    batch, count = rows.shape[:2]
    flat = (places + positions(batch, dtypes.int64, 1) * count).flatten()
    return p.gather(rows.as_matrix(2), flat, axis=0).reshape(*places.shape, *rows.shape[2:])


def ranked(scores: Value, eligible: Value, most: int = -1) -> tuple[Value, Value]:
    """Return the places of each sample's best scores, ineligible ones last, and which of those are eligible."""
    count = scores.shape[1]
    places = order(f.where(eligible, scores, -math.inf), k=min(most, count) if most > 0 else count, descending=True)
    return places, taken(eligible, places)


def survivors(corners: Value, classes: Value | None, eligible: Value, threshold: float, limit: int = 0) -> Value:
    classes = classes.astype(dtypes.int64) if classes else p.full(eligible.shape, 0, dtypes.int64)
    return suppress(corners.astype(dtypes.float64), classes, eligible, threshold=threshold, limit=limit)


def where_rows(is_kept: Value, rows: Value, filler: float) -> Value:
    return f.where(is_kept.reshape(*is_kept.shape, 1), rows, filler)


def matched(scores: Value, eligible: Value, limit: int = 0) -> list[Value]:
    """Pair the rows and columns of (batch, rows, columns), best score first. Return each one's partner, or -1."""
    places, is_eligible = ranked(scores.as_matrix(1), eligible.as_matrix(1))
    return match(f.where(is_eligible, places, -1), rows=scores.shape[1], columns=scores.shape[2], limit=limit)


def _as_batch(data: Value) -> Value:
    require(data.ndim > 1, f"data must have at least 2 axes, but has shape {data.shape}.")
    return data.reshape(math.prod(data.shape[:-2]), *data.shape[-2:])


def _two_outputs(attrs: object) -> list[str]:
    return ["output0", "output1"]


@operator("_contrib_box_iou", "_npx_box_iou", precision="exact")
def box_iou(lhs: Value, rhs: Value, *, format: Format = "corner") -> Value:
    """Return the intersection over union of every box in `lhs` with every box in `rhs`."""
    require(lhs.shape[-1:] == rhs.shape[-1:] == (4,), f"{lhs.shape} and {rhs.shape} must both end in 4 coordinates.")
    dtype, (a, b) = in_floats(lhs, rhs)
    overlaps = Boxes.read(a.reshape(a.size // 4, 1, 4), format).overlap(Boxes.read(b.as_matrix(-1), format))
    return overlaps.reshape(*(lhs.shape[:-1] + rhs.shape[:-1] or (1,))).astype(dtype)


@operator(
    "_contrib_box_nms",
    "_contrib_box_non_maximum_suppression",
    "_npx_box_nms",
    outputs=lambda attrs: ["output0"],
    precision="exact",
)
def box_nms(
    data: Value,
    *,
    overlap_thresh: float = 0.5,
    valid_thresh: float = 0,
    topk: int = -1,
    coord_start: int = 2,
    score_index: int = 1,
    id_index: int = -1,
    background_id: int = -1,
    force_suppress: bool = False,
    in_format: Format = "corner",
    out_format: Format = "corner",
) -> Value:
    """Sort rows by score, and drop each that overlaps a better one of its class by more than `overlap_thresh`.

    Only the best `topk` above `valid_thresh`, and not of the background, take part. Rows of -1 fill the end.
    """
    dtype, (rows,) = in_floats(_as_batch(data))
    _, count, width = rows.shape
    require(
        0 <= coord_start <= width - 4 and 0 <= score_index < width and id_index < width,
        f"coord_start {coord_start}, score_index {score_index} and id_index {id_index} must lie in rows of {width}.",
    )
    columns = unstack(rows, 2)
    eligible = f.greater(columns[score_index], valid_thresh)
    if id_index >= 0:
        eligible = f.logical_and(eligible, f.not_equal(columns[id_index], background_id))
    places, eligible = ranked(columns[score_index], eligible, topk)
    rows = taken(rows, places)
    before, coordinates, after = partition(rows, axis=2, sizes=(coord_start, 4, width - coord_start - 4))
    boxes = Boxes.read(coordinates, in_format)
    classes = None if force_suppress or id_index < 0 else taken(columns[id_index], places)
    is_kept = survivors(stacked(boxes), classes, eligible, overlap_thresh)
    if out_format != in_format:
        rows = p.concatenate(before, stacked(boxes if out_format == "corner" else boxes.centered()), after, axis=2)
    places, is_kept = ranked(p.full(is_kept.shape, 0, rows.dtype), is_kept)
    rows = where_rows(is_kept, taken(rows, places), -1)
    return padded(rows, 1, 0, count - rows.shape[1], -1).reshape(*data.shape).astype(dtype)


@operator("_contrib_bipartite_matching", "_npx_bipartite_matching", outputs=_two_outputs, precision="exact")
def bipartite_matching(data: Value, *, is_ascend: bool = False, threshold: float, topk: int = -1) -> list[Value]:
    """Pair rows with columns greedily, while scores beat `threshold`. Return each row's and column's partner, or -1."""
    dtype, (scores,) = in_floats(_as_batch(data))
    scores, threshold = (-scores, -threshold) if is_ascend else (scores, threshold)
    partners = matched(scores, f.greater(scores, threshold), topk)
    return [x.reshape(*data.shape[:-2], x.shape[1]).astype(dtype) for x in partners]


@operator("_contrib_box_encode", "_npx_box_encode", outputs=_two_outputs, precision="exact")
def box_encode(samples: Value, matches: Value, anchors: Value, refs: Value, means: Value, stds: Value) -> list[Value]:
    """Return standardized offsets from anchors to their matches in `refs`, and a mask: 0 unless the sample is 1."""
    batch, count = sizes_of(samples, "samples", "batch", "anchors")
    require(sizes_of(refs, "refs", batch, "boxes", 4)[1], "refs must hold at least one box for each sample.")
    expected = {"matches": (matches, samples.shape), "anchors": (anchors, (batch, count, 4))}
    for name, (value, shape) in {**expected, "means": (means, (4,)), "stds": (stds, (4,))}.items():
        value.expect_shape(shape, name, f"samples has shape {samples.shape}.")
    dtype, (anchors, refs, means, stds) = in_floats(anchors, refs, means, stds)
    is_positive = f.greater(samples.astype(anchors.dtype), 0.5)
    targets = taken(refs, within(matches, refs.shape[1], "clip").reshape(batch, count))
    # Boxes that do not count may be empty, and their logarithms would put NaN into the gradient.
    is_used, unit = is_positive.reshape(batch, count, 1), p.constant([0, 0, 1, 1], anchors.dtype)
    offsets = Boxes.read(f.where(is_used, anchors, unit)).offsets_to(Boxes.read(f.where(is_used, targets, unit)))
    return [
        f.where(is_used, (offsets - means) / stds, 0).astype(dtype),
        is_used.broadcast_to(offsets.shape).astype(dtype),
    ]


@operator("_contrib_box_decode", "_npx_box_decode", precision="exact")
def box_decode(
    data: Value,
    anchors: Value,
    *,
    std0: float = 1,
    std1: float = 1,
    std2: float = 1,
    std3: float = 1,
    clip: float = -1,
    format: Format = "center",
) -> Value:
    """Apply offsets to anchors in `format`, and return corners. A positive `clip` bounds the logarithms of growth."""
    batch, count, _ = sizes_of(data, "data", "batch", "anchors", 4)
    if type(anchors) is not Value or anchors.shape != (batch, count, 4):
        anchors.expect_shape((1, count, 4), "anchors", f"data has shape {data.shape}.")
    dtype, (offsets, anchors) = in_floats(data, anchors)
    offsets = offsets * p.constant([std0, std1, std2, std3], offsets.dtype)
    return stacked(Boxes.read(anchors, format).moved(offsets, clip if clip > 0 else math.inf)).astype(dtype)
