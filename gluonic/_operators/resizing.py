"""Operators that change the size of feature maps."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.arranging import clamped, image_sizes, positions, positive_pair, stacked
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import in_floats, promoted, require
from gluonic._operators.registry import Attributes, operator
from gluonic._operators.spatial import Layout, adaptive_pooling, deconvolution
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.resampling import tap_sum


def _repeated(data: Value, size: Shape) -> Value:
    batch, channels, height, width = image_sizes(data)
    factor = size[0] // max(height, 1)
    require((height * factor, width * factor) == size, f"no whole factor enlarges {data.shape} to {size}.")
    x = data.move_axis(1, -1).reshape(batch, height, 1, width, 1, channels)
    return x.broadcast_to((batch, height, factor, width, factor, channels)).reshape(batch, *size, channels)


def _upsampling_omits(attrs: Attributes) -> list[str]:
    return ["weight"] if attrs["sample_type"] == "nearest" and attrs["num_args"] in (None, 1) else []


@operator(
    "UpSampling", omits=_upsampling_omits, input_attrs={"weight": {"__init__": '["bilinear", {}]'}}, precision="widest"
)
def upsampling(
    data: Value,
    weight: Value | None = None,
    *more: Value,
    scale: Count,
    num_filter: int = 0,
    sample_type: Literal["nearest", "bilinear"],
    multi_input_mode: Literal["concat", "sum"] = "concat",
    num_args: int | None = None,
    workspace: int = 512,
) -> Value:
    """Enlarge images `scale` times: 'bilinear' deconvolves each channel with `weight`, and 'nearest' repeats pixels.

    With 'nearest', all inputs are images. They are brought to the first one's new size, and joined or summed.
    """
    _, channels, height, width = image_sizes(data)
    if sample_type == "nearest":
        images = [_repeated(x, (height * scale, width * scale)) for x in promoted(data, *filter(None, [weight]), *more)]
        if multi_input_mode == "concat":
            return (p.concatenate(*images, axis=3) if weight else images[0]).move_axis(-1, 1)
        require(len({x.shape for x in images}) == 1, "inputs that are summed need equal batch sizes and channels.")
        return sum(images[1:], images[0]).move_axis(-1, 1)
    require(not more, "bilinear upsampling takes only data and weight.")
    require(channels and num_filter in (0, channels), f"num_filter {num_filter} must be data's {channels} channels.")
    assert weight
    kernel, stride, pad = ((size, size) for size in (2 * scale - scale % 2, scale, scale // 2))
    return deconvolution(data, weight, kernel=kernel, stride=stride, pad=pad, num_filter=channels, num_group=channels)


def _interpolated(x: Value, axis: int, size: int, align_corners: bool) -> Value:
    old = x.shape[axis]
    if size == old:
        return x
    new = positions(size, dtypes.float64)
    source = new * ((old - 1) / max(size - 1, 1)) if align_corners or size == 1 else (new + 0.5) * (old / size) - 0.5
    source = clamped(source, 0, old - 1)
    share, low = source - f.floor(source), source.astype(dtypes.int64)
    rows = x.reshape(math.prod(x.shape[:axis]), old, math.prod(x.shape[axis + 1 :]))
    indices = stacked([low, f.where(f.greater(share, 0), low + 1, -1)])
    return tap_sum(rows, stacked([1 - share, share]).astype(x.dtype), indices).reshape(
        *p.with_size(x.shape, axis, size)
    )


_PARITIES: dict[str, Callable[[int], int]] = {
    "to_even_down": lambda size: size - size % 2,
    "to_even_up": lambda size: size + size % 2,
    "to_odd_down": lambda size: size - 1 + size % 2,
    "to_odd_up": lambda size: size + 1 - size % 2,
}


@operator("_contrib_BilinearResize2D", omits=lambda attrs: [] if attrs["mode"] == "like" else ["like"])
def bilinear_resize(
    data: Value,
    like: Value | None = None,
    *,
    height: Count = 1,
    width: Count = 1,
    scale_height: float | None = None,
    scale_width: float | None = None,
    mode: Literal["size", "like", "odd_scale", "to_even_down", "to_even_up", "to_odd_down", "to_odd_up"] = "size",
    align_corners: bool = True,
) -> Value:
    """Interpolate images to a size that is given, scaled, that of `like`, or the nearest even or odd one.

    'odd_scale' takes an odd size n to (n - 1) * scale + 1, and scales an even one plainly.
    """

    def resized(old: int, given: int, scale: float | None) -> int:
        if mode in _PARITIES:
            return _PARITIES[mode](old)
        if scale is None:
            require(mode == "size", "mode 'odd_scale' needs scale_height and scale_width.")
            return given
        require(0 < scale < 2**31, f"a scale must be positive and below 2**31, not {scale}.")
        odd = old % 2 if mode == "odd_scale" else 0
        return int(np.float32(scale) * np.float32(old - odd)) + odd  # in float64, 0.7 * 90 falls short of 63

    old = positive_pair(image_sizes(data)[2:], "the size of data")
    new = (
        image_sizes(like, "like")[2:]
        if like
        else tuple(map(resized, old, (height, width), (scale_height, scale_width)))
    )
    positive_pair(new, "the new size")
    dtype, (x,) = in_floats(data.move_axis(1, -1))
    return (
        _interpolated(_interpolated(x, 2, new[1], align_corners), 1, new[0], align_corners)
        .astype(dtype)
        .move_axis(-1, 1)
    )


@operator("_contrib_AdaptiveAvgPooling2D")
def adaptive_avg_pooling(
    data: Value,
    *,
    output_size: Shape | None = (),
    kernel: Shape = (),
    pool_type: Literal["max", "avg", "sum", "lp"] = "max",
    global_pool: bool = False,
    cudnn_off: bool = False,
    pooling_convention: Literal["valid", "full", "same"] = "valid",
    stride: Shape = (),
    pad: Shape = (),
    p_value: Count | None = None,
    count_include_pad: bool | None = None,
    layout: Layout | None = None,
) -> Value:
    """Average images over windows that give `output_size`, by default (1, 1).

    The other attributes are those of `Pooling`, which MXNet 2.0 writes into its files. They must say nothing more.
    """
    image_sizes(data)
    is_plain = max((*kernel, *stride), default=1) == 1 and not any(pad) and pooling_convention == "valid"
    require(is_plain and pool_type in ("max", "avg") and not p_value, "output_size alone decides what is averaged.")
    return adaptive_pooling(data, (1,) if global_pool else output_size or (1,), layout)


@operator("Crop")
def crop(
    *data: Value, num_args: int | None = None, offset: Shape = (0, 0), h_w: Shape = (0, 0), center_crop: bool = False
) -> Value:
    """Cut the first array's images to the size `h_w`, or to that of a second array's: at `offset`, or in the middle."""
    require(len(data) <= 2 and num_args in (None, len(data)), f"{len(data)} arrays must be 1 or 2, and match num_args.")
    shape = image_sizes(data[0])
    size = image_sizes(data[1], "the second array")[2:] if data[1:] else positive_pair(h_w, "h_w")
    require(len(offset) == 2, f"offset must have 2 numbers, not {offset}.")
    start = tuple((old - new) // 2 for old, new in zip(shape[2:], size, strict=True)) if center_crop else offset
    return p.window(data[0], starts=(0, 0, *start), sizes=(*shape[:2], *size), steps=(1,) * 4)
