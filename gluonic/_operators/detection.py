"""The anchors, training targets and detections of SSD, and the proposals of Faster R-CNN. None has a gradient."""

import functools
import math
from typing import Any

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.arranging import clamped, positions, sizes_of, stacked
from gluonic._operators.attributes import Count
from gluonic._operators.boxes import Boxes, matched, ranked, survivors, taken, where_rows
from gluonic._operators.helpers import in_floats, require
from gluonic._operators.registry import operator
from gluonic._primitives import Value, f
from gluonic._primitives.steering import unstack

Floats = tuple[float, ...]
_VARIANCES = (0.1, 0.1, 0.2, 0.2)


def _variances(variances: Floats, like: Value) -> Value:
    require(len(variances) == 4, f"variances must have 4 numbers, not {variances}.")
    return p.constant(variances, like.dtype)


def _require_positive(**lists: Floats) -> None:
    for name, numbers in lists.items():
        require(
            numbers and all(0 < number < math.inf for number in numbers), f"{name} must be positive, not {numbers}."
        )


def _best(scores: Value, axis: int) -> tuple[Value, Value]:
    """Return the place and the value of the greatest score along an axis."""
    place, score = (p.reduce(kind, scores, (axis,)) for kind in ("argmax", "max"))
    return place.reshape(*p.with_size(scores.shape, axis)), score.reshape(*p.with_size(scores.shape, axis))


def _counts(mask: Value) -> Value:
    return p.reduce("sum", mask.astype(dtypes.int64), (1,))


@operator("_contrib_MultiBoxPrior", "_npx_multibox_prior", precision="exact")
def multibox_prior(
    data: Value,
    *,
    sizes: Floats = (1,),
    ratios: Floats = (1,),
    clip: bool = False,
    steps: Floats = (-1, -1),
    offsets: Floats = (0.5, 0.5),
) -> Value:
    """Return corners of anchors at each pixel: each size in the first ratio, then the first size in the other ratios.

    The image spans 0 to 1. `steps` and `offsets` give y before x, and a step that is not positive is one pixel.
    """
    require(data.ndim >= 4, f"data has shape {data.shape}, expected (batch, channels, height, width).")
    height, width = data.shape[2:4]
    _require_positive(sizes=sizes, ratios=ratios, data=(height, width))
    require(len(steps) == len(offsets) == 2, f"steps {steps} and offsets {offsets} must have 2 numbers each.")
    dtype, (like,) = in_floats(data)
    y, x = (
        (positions(count, like.dtype, 2 - axis) + offsets[axis]) * (steps[axis] if steps[axis] > 0 else 1 / count)
        for axis, count in enumerate((height, width))
    )
    shapes = [*((size, ratios[0]) for size in sizes), *((sizes[0], ratio) for ratio in ratios[1:])]
    widths = p.constant([size * math.sqrt(ratio) * height / width for size, ratio in shapes], like.dtype)
    heights = p.constant([size / math.sqrt(ratio) for size, ratio in shapes], like.dtype)
    corners = stacked(Boxes.around(x, y, widths, heights)).reshape(1, height * width * len(shapes), 4)
    return (clamped(corners, 0, 1) if clip else corners).astype(dtype)


@operator(
    "_contrib_MultiBoxTarget",
    "_npx_multibox_target",
    outputs=lambda attrs: ["loc_target", "loc_mask", "cls_target"],
    precision="exact",
)
def multibox_target(
    anchor: Value,
    label: Value,
    cls_pred: Value,
    *,
    overlap_threshold: float = 0.5,
    ignore_label: float = -1,
    negative_mining_ratio: float = -1,
    negative_mining_thresh: float = 0.5,
    minimum_negative_samples: int = 0,
    variances: Floats = _VARIANCES,
) -> list[Value]:
    """Match anchors to labels, rows of a class and corners, and return their offsets, a mask, and their classes + 1.

    Each label takes its best anchor, and others that overlap one by more than `overlap_threshold` join it. The rest
    are background, 0; with negative mining only those most wrongly predicted are, and the others get `ignore_label`.
    """
    count = sizes_of(anchor, "anchor", 1, "anchors", 4)[1]
    batch, objects, width = sizes_of(label, "label", "batch", "objects", "class and corners")
    classes = sizes_of(cls_pred, "cls_pred", batch, "classes", count)[1]
    require(objects and classes and width >= 5, f"label {label.shape} needs rows of 5, and cls_pred a class.")
    dtype, (anchor, label, cls_pred) = in_floats(*map(p.stop_gradient, (anchor, label, cls_pred)))
    kinds, corners = unstack(label, 2)[0], p.slice_along(label, 2, 1, 5)
    index = p.iota(size=objects)
    present = p.reduce("min", f.where(f.equal(kinds, -1), index, objects), (1,))  # the first -1 ends the list
    overlaps = Boxes.read(anchor.reshape(count, 1, 4)).overlap(Boxes.read(corners.reshape(batch, 1, objects, 4)))
    overlaps = f.where(f.less(index, present).reshape(batch, 1, objects), overlaps, -1)
    partner, _ = matched(overlaps, f.greater(overlaps, 1e-6))
    nearest, best_overlap = _best(overlaps, 2)
    if overlap_threshold > 0:
        partner = f.where(
            f.logical_and(f.less(partner, 0), f.greater(best_overlap, overlap_threshold)), nearest, partner
        )
    is_positive, partner = f.greater_equal(partner, 0), f.maximum(partner, 0)

    is_negative = f.greater(present, 0).broadcast_to(partner.shape)
    if negative_mining_ratio > 0:
        is_far = f.logical_and(f.logical_not(is_positive), f.less(best_overlap, negative_mining_thresh))
        background = unstack(p.softmax(cls_pred.T, log=False), 2)[0]
        places, _ = ranked(-background, is_far)
        ranks, _ = ranked(-places.astype(dtypes.float64), p.full(places.shape, 1, dtypes.bool_))
        quota = f.floor(_counts(is_positive).astype(label.dtype) * negative_mining_ratio)
        is_hard = f.less(ranks.astype(label.dtype), f.maximum(quota, minimum_negative_samples))
        is_negative = f.logical_and(is_negative, f.logical_and(is_far, is_hard))

    offsets = Boxes.read(anchor).offsets_to(Boxes.read(taken(corners, partner))) / _variances(variances, anchor)
    others = f.where(is_negative, p.constant(0, label.dtype), ignore_label)
    targets = [where_rows(is_positive, x, 0).as_matrix(1) for x in (offsets, p.full(offsets.shape, 1, label.dtype))]
    return [out.astype(dtype) for out in (*targets, f.where(is_positive, taken(kinds, partner) + 1, others))]


@operator("_contrib_MultiBoxDetection", "_npx_multibox_detection", precision="exact")
def multibox_detection(
    cls_prob: Value,
    loc_pred: Value,
    anchor: Value,
    *,
    clip: bool = True,
    threshold: float = 0.01,
    background_id: int = 0,
    nms_threshold: float = 0.5,
    force_suppress: bool = False,
    variances: Floats = _VARIANCES,
    nms_topk: int = -1,
) -> Value:
    """Return rows of a class, a score and corners, best first. Classes are numbered without the background.

    A row that is suppressed, or not among the best `nms_topk`, has class -1. One below `threshold` is all -1.
    """
    batch, classes, count = sizes_of(cls_prob, "cls_prob", "batch", "classes", "anchors")
    require(classes > 1 and 0 <= background_id < classes, f"{classes} classes must include background_id and another.")
    loc_pred.expect_shape((batch, 4 * count), "loc_pred", f"cls_prob has shape {cls_prob.shape}.")
    anchor.expect_shape((1, count, 4), "anchor", f"cls_prob has shape {cls_prob.shape}.")
    dtype, (chances, offsets, anchor) = in_floats(*map(p.stop_gradient, (cls_prob, loc_pred, anchor)))
    foreground = p.constant(np.delete(np.arange(classes), background_id), dtypes.int64)
    kinds, scores = _best(p.gather(chances, foreground, axis=1), 1)
    corners = stacked(Boxes.read(anchor).moved(offsets.reshape(batch, count, 4) * _variances(variances, anchor)))
    corners = clamped(corners, 0, 1) if clip else corners
    suppresses = 0 < nms_threshold <= 1
    places, is_valid = ranked(
        scores if suppresses else p.full(scores.shape, 0, scores.dtype), f.greater_equal(scores, threshold)
    )
    kinds, scores, corners = (taken(x, places) for x in (kinds, scores, corners))
    if suppresses:
        eligible = f.logical_and(is_valid, f.less(p.iota(size=count), nms_topk if nms_topk > 0 else count))
        reached = math.nextafter(nms_threshold, 0)  # here an overlap that equals the threshold suppresses
        kinds = f.where(survivors(corners, None if force_suppress else kinds, eligible, reached), kinds, -1)
    return where_rows(is_valid, stacked([kinds.astype(scores.dtype), scores, *unstack(corners, 2)]), -1).astype(dtype)


def _pixel_anchors(height: int, width: int, stride: int, scales: Floats, ratios: Floats, like: Value) -> Boxes:
    """Return anchors of (height, width, shapes), whose right and bottom lie just past their last pixels."""
    sides = []
    for ratio in ratios:
        across = math.floor(math.sqrt(stride * stride // ratio) + 0.5)
        sides += [(across * scale, math.floor(across * ratio + 0.5) * scale) for scale in scales]
    x, y = ((positions(count, like.dtype, axes) + 0.5) * stride for count, axes in ((width, 1), (height, 2)))
    return Boxes.around(x, y, *(p.constant(side, like.dtype) for side in zip(*sides, strict=True)))


_proposal_operator = functools.partial(
    operator, precision="exact", outputs=lambda attrs: ["output", "score"][: 1 + attrs["output_score"]]
)


@_proposal_operator("_contrib_MultiProposal")
def multi_proposal(
    cls_prob: Value,
    bbox_pred: Value,
    im_info: Value,
    *,
    rpn_pre_nms_top_n: int = 6000,
    rpn_post_nms_top_n: Count = 300,
    threshold: float = 0.7,
    rpn_min_size: int = 16,
    scales: Floats = (4, 8, 16, 32),
    ratios: Floats = (0.5, 1, 2),
    feature_stride: Count = 16,
    output_score: bool = False,
    iou_loss: bool = False,
) -> list[Value]:
    """Return the best `rpn_post_nms_top_n` regions of each image after suppression, repeated if they are too few.

    `im_info` has each image's height, width and scale. With `iou_loss`, `bbox_pred` moves the corners directly.
    """
    _require_positive(scales=scales, ratios=ratios)
    shapes = len(scales) * len(ratios)
    batch, _, height, width = sizes_of(cls_prob, "cls_prob", "batch", 2 * shapes, "height", "width")
    require(height and width, f"cls_prob has shape {cls_prob.shape}, so there are no anchors.")
    bbox_pred.expect_shape((batch, 4 * shapes, height, width), "bbox_pred", f"cls_prob has shape {cls_prob.shape}.")
    im_info.expect_shape((batch, 3), "im_info", "each image has a height, a width and a scale.")
    dtype, (chances, offsets, im_info) = in_floats(*map(p.stop_gradient, (cls_prob, bbox_pred, im_info)))
    image_height, image_width, zoom = unstack(im_info.reshape(batch, 1, 1, 1, 3), -1)
    offsets = offsets.move_axis(1, -1).reshape(batch, height, width, shapes, 4)
    anchors = _pixel_anchors(height, width, feature_stride, scales, ratios, offsets)
    moved = Boxes(*map(f.add, anchors, unstack(offsets, -1))) if iou_loss else anchors.moved(offsets)
    left, top, right, bottom = (
        clamped(edge - (index > 1), 0, (image_height if index % 2 else image_width) - 1)
        for index, edge in enumerate(moved)
    )
    least = rpn_min_size * zoom
    is_small = f.less(f.minimum(right - left, bottom - top) + 1, least)
    margin = f.where(is_small, least / 2, 0)
    corners = stacked([left - margin, top - margin, right + margin, bottom + margin])
    is_outside = f.logical_or(
        f.greater_equal(positions(height, zoom.dtype, 2), f.floor(image_height / feature_stride)),
        f.greater_equal(positions(width, zoom.dtype, 1), f.floor(image_width / feature_stride)),
    )
    scores = p.slice_along(chances, 1, shapes, 2 * shapes).move_axis(1, -1)
    scores = f.where(f.logical_or(is_small, is_outside), -1, scores).as_matrix(1)

    places, eligible = ranked(scores, p.full(scores.shape, 1, dtypes.bool_), rpn_pre_nms_top_n)
    corners = corners.reshape(*scores.shape, 4)
    covered = taken(corners, places) + p.constant([0, 0, 1, 1], zoom.dtype)
    is_kept = survivors(covered, None, eligible, threshold, rpn_post_nms_top_n)
    kept, _ = ranked(p.full(is_kept.shape, 0, zoom.dtype), is_kept, rpn_post_nms_top_n)
    places = taken(places, taken(kept, f.mod(p.iota(size=rpn_post_nms_top_n), _counts(is_kept))))
    regions = stacked([positions(batch, zoom.dtype, 1), *unstack(taken(corners, places), 2)]).as_matrix(2)
    return [out.astype(dtype) for out in (regions, taken(scores, places).as_matrix(2))][: 1 + output_score]


@_proposal_operator("_contrib_Proposal")
@functools.wraps(multi_proposal, assigned=())
def proposal(*inputs: Value, **attrs: Any) -> list[Value]:
    """Return the regions that `MultiProposal` does. In MXNet this name takes only a batch of one."""
    return multi_proposal(*inputs, **attrs)
