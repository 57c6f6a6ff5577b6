"""Rules for resizing, regions and boxes."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from gluonic._base import dtypes
from gluonic.onnx._import.building import Builder, Tensor, converts, supported
from gluonic.onnx._import.sizes import formula, has_formulas
from gluonic.symbol.symbol import Symbol

# Where an output position lies in the input: a factor and an offset, from the old size, the new one and the scale.
_PLACES: dict[str, Callable[[Any, Any, Any], tuple[Any, Any]]] = {
    "asymmetric": lambda old, new, scale: (scale, 0),
    "half_pixel": lambda old, new, scale: (scale, 0.5 / scale - 0.5),
    "tf_half_pixel_for_nn": lambda old, new, scale: (scale, 0.5 / scale),
    "pytorch_half_pixel": lambda old, new, scale: (
        scale,
        formula("where", formula("less", 1, new), 0.5 / scale - 0.5, 0),
    ),
    "half_pixel_symmetric": lambda old, new, scale: (scale, (old - new / scale) / 2 + 0.5 / scale - 0.5),
    "align_corners": lambda old, new, scale: (formula("max", new - 1, 1e-9) / formula("max", old - 1, 1e-9), 0),
}
_ROUNDINGS = {
    "floor": ("floor", 0),
    "ceil": ("ceil", 0),
    "round_prefer_floor": ("ceil", -0.5),
    "round_prefer_ceil": ("floor", 0.5),
}
_SLACK = 1e-9  # keeps a place that should be whole from rounding to its neighbour


def _cubic_weights(share: Symbol, a: float) -> list[Symbol]:
    def near(t: Symbol) -> Symbol:
        return ((a + 2) * t - (a + 3)) * t * t + 1

    def far(t: Symbol) -> Symbol:
        return ((a * t - 5 * a) * t + 8 * a) * t - 4 * a

    return [far(share + 1), near(share), near(1 - share), far(2 - share)]


@converts("Resize")
def _resize(
    b: Builder,
    x: Tensor,
    roi: Tensor | None = None,
    scales: Any = None,
    sizes: Tensor | None = None,
    *,
    mode: str = "nearest",
    coordinate_transformation_mode: str = "half_pixel",
    nearest_mode: str = "round_prefer_floor",
    cubic_coeff_a: float = -0.75,
    axes: Sequence[int] = (),
    exclude_outside: int = 0,
    antialias: int = 0,
    keep_aspect_ratio_policy: str = "stretch",
    extrapolation_value: float = 0,  # like `roi`, it serves only tf_crop_and_resize
) -> Any:
    transformation = coordinate_transformation_mode
    if b.opset < 11:
        scales, transformation, nearest_mode = roi or scales, "asymmetric", "floor"
    supported(transformation in _PLACES, transformation)
    supported(not antialias, "antialias")
    supported(not exclude_outside or mode != "cubic", "exclude_outside")
    supported(keep_aspect_ratio_policy == "stretch", "keep_aspect_ratio_policy")
    olds, places = b.shape(x), [axis % x.rank for axis in axes] or range(x.rank)
    if wanted := b.numbers(sizes, "sizes"):
        changes = {i: (new, new / olds[i]) for i, new in zip(places, wanted, strict=True) if new != olds[i]}
    else:
        factors = zip(places, b.numbers(scales, "scales"), strict=True)
        changes = {i: (formula("floor", olds[i] * scale), scale) for i, scale in factors if scale != 1}

    if x.rank == 4 and changes.keys() == {2, 3}:
        (height, scale), (width, other_scale) = changes[2], changes[3]
        is_whole = scale == other_scale and not has_formulas(scale) and scale == int(scale)
        if mode == "nearest" and is_whole and (transformation, nearest_mode) == ("asymmetric", "floor"):
            return b("UpSampling", x, scale=int(scale), sample_type="nearest")
        if mode == "linear" and (wanted or is_whole) and transformation in ("align_corners", "pytorch_half_pixel"):
            is_aligned = transformation == "align_corners"
            return b("_contrib_BilinearResize2D", x, height=height, width=width, align_corners=is_aligned)

    result: Any = x
    for axis, (new, scale) in changes.items():
        divisor, offset = _PLACES[transformation](olds[axis], new, scale)
        place = b(
            "_plus_scalar", b("_div_scalar", b.positions(new, dtype=dtypes.float64), scalar=divisor), scalar=offset
        )
        if mode == "nearest":
            rounding, shift = _ROUNDINGS[nearest_mode]
            result = b(
                "take", result, b(rounding, place + (shift + (_SLACK if rounding == "floor" else -_SLACK))), axis=axis
            )
            continue
        low = b("floor", place)
        share = b("Reshape", b.cast(place - low, x.dtype), shape=(-1, *(1,) * (x.rank - 1 - axis)))
        taps = enumerate(_cubic_weights(share, cubic_coeff_a), -1) if mode == "cubic" else enumerate([1 - share, share])
        terms = [b("broadcast_mul", b("take", result, low + step, axis=axis), weight) for step, weight in taps]
        result = functools.reduce(Symbol.__add__, terms)
    return result


@converts("Upsample")
def _upsample(b: Builder, x: Tensor, scales: Any, *, mode: str = "nearest") -> Any:
    return _resize(b, x, scales=scales, mode=mode.replace("bilinear", "linear"))


@converts("GridSample")
def _grid_sample(
    b: Builder, x: Tensor, grid: Tensor, *, mode: str = "linear", padding_mode: str = "zeros", align_corners: int = 0
) -> Symbol:
    supported(x.rank == 4 and mode.endswith("linear"), "anything but bilinear sampling of images")
    supported(padding_mode != "reflection", "reflection")
    sides = list(b("SliceChannel", b("transpose", grid, axes=(0, 3, 1, 2)), num_outputs=2, axis=1))
    if not align_corners:
        sides = [b("_mul_scalar", side, scalar=n / (n - 1)) for side, n in zip(sides, b.shape(x)[:1:-1], strict=True)]
    places = b("Concat", *sides, dim=1)
    return b("BilinearSampler", x, b("clip", places, a_min=-1, a_max=1) if padding_mode == "border" else places)


@converts("MaxRoiPool")
def _roi_pool(b: Builder, x: Tensor, rois: Tensor, *, pooled_shape: Sequence[int], spatial_scale: float = 1) -> Symbol:
    return b("ROIPooling", x, rois, pooled_size=tuple(pooled_shape), spatial_scale=spatial_scale)


@converts("RoiAlign")
def _roi_align(
    b: Builder,
    x: Tensor,
    rois: Tensor,
    images: Tensor,
    *,
    mode: str = "avg",
    output_height: int = 1,
    output_width: int = 1,
    sampling_ratio: int = 0,
    spatial_scale: float = 1,
    coordinate_transformation_mode: str = "half_pixel",
) -> Symbol:
    supported(mode == "avg", "the mode 'max'")
    rows = b("Concat", b("expand_dims", b.cast(images, rois.dtype), axis=1), rois, dim=1)
    is_aligned = b.opset >= 16 and coordinate_transformation_mode == "half_pixel"
    bins = {"pooled_size": (output_height, output_width), "sample_ratio": sampling_ratio or -1}
    return b("_contrib_ROIAlign", x, rows, spatial_scale=spatial_scale, aligned=is_aligned, **bins)


@converts("NonMaxSuppression")
def _non_max_suppression(
    b: Builder,
    boxes: Tensor,
    scores: Tensor,
    most: Tensor | None = None,
    iou_threshold: Tensor | None = None,
    score_threshold: Tensor | None = None,
    *,
    center_point_box: int = 0,
) -> Symbol:
    """Run `box_nms` for each sample and class, on rows that begin with the three numbers that ONNX returns."""
    corners = b("expand_dims", boxes, axis=1)
    if not center_point_box:  # any two opposite corners may be given
        first, second = b("SliceChannel", corners, num_outputs=2, axis=3)
        corners = b("Concat", b("_minimum", first, second), b("_maximum", first, second), dim=3)
    column, sizes = b("expand_dims", scores, axis=3), b.shape(scores)
    places = (b("broadcast_like", b.positions(n, 4, axis, scores.dtype), column) for axis, n in enumerate(sizes))
    rows = b("Concat", *places, column, b("_npi_broadcast_to", corners, shape=(*sizes, 4)), dim=3)
    form = "center" if center_point_box else "corner"
    thresholds = {
        "overlap_thresh": b.number(iou_threshold, "iou_threshold", 0),
        "valid_thresh": b.number(score_threshold, "score_threshold", -3e38),
    }
    kept = b("_contrib_box_nms", rows, score_index=3, coord_start=4, in_format=form, out_format=form, **thresholds)
    limit = formula("min", b.number(most, "max_output_boxes_per_class", 0), sizes[2])
    chosen = b("_np_reshape", b("slice", kept, begin=(0,) * 4, end=(None, None, limit, 3)), newshape=(-1, 3))
    is_filled = b("_np_reshape", b("slice_axis", chosen, axis=1, begin=0, end=1) >= 0, newshape=(-1,))
    return b.cast(b("_contrib_boolean_mask", chosen, is_filled), dtypes.int64)
