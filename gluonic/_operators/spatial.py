"""Convolution and pooling. The primitives are channels-last; the transposes around them cost nothing."""

import functools
import math
from typing import Literal, get_args

import numpy as np

from gluonic import _primitives as p
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import in_floats, require
from gluonic._operators.products import omits_bias
from gluonic._operators.registry import operator
from gluonic._primitives import Geometry, Shape, Value, f

Layout = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]
_MOST_POSITIONS = 1 << 31  # along one axis, padding included


def _channel_axis(data: Value, layout: str | None) -> int:
    fitting = [name for name in get_args(Layout) if len(name) == data.ndim]
    require(fitting, f"data has shape {data.shape}, but needs a batch axis, a channel axis and 1 to 3 spatial axes.")
    require(layout in (None, *fitting), f"data has shape {data.shape}, which does not fit layout {layout}.")
    return (layout or fitting[0]).index("C")


def _geometry(in_size: Shape, kernel: Shape, stride: Shape, pad: Shape, dilate: Shape, rounding: str) -> Geometry:
    rank = len(in_size)
    stride, pad, dilate = stride or (1,) * rank, pad or (0,) * rank, dilate or (1,) * rank
    for name, sizes, least in (("kernel", kernel, 1), ("stride", stride, 1), ("pad", pad, 0), ("dilate", dilate, 1)):
        require(
            len(sizes) == rank and least <= min(sizes) and max(sizes) < _MOST_POSITIONS,
            f"{name} is {sizes}, but the spatial size {in_size} needs {rank} numbers from {least} to 2**31.",
        )
    out_size = []
    for size, width, step, margin, spacing in zip(in_size, kernel, stride, pad, dilate, strict=True):
        room = size + 2 * margin - (width - 1) * spacing - 1
        require(
            room >= 0 or rounding == "same",
            f"the kernel {kernel}, dilated by {dilate}, exceeds the spatial size {in_size} padded by {pad}.",
        )
        out_size.append({"valid": room // step + 1, "full": -(-room // step) + 1, "same": -(-size // step)}[rounding])
    return Geometry(in_size, tuple(out_size), kernel, stride, pad, dilate)


@operator("Convolution", "_npx_convolution", omits=omits_bias)
def convolution(
    data: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel: Shape,
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: Count,
    num_group: Count = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    cudnn_tune: Literal["off", "limited_workspace", "fastest"] | None = None,
    cudnn_off: bool = False,
    layout: Layout | None = None,
) -> Value:
    """Cross-correlate 1-D, 2-D or 3-D data with `num_filter` filters. `workspace` and `cudnn_` are hints."""
    axis = _channel_axis(data, layout)
    x = data.move_axis(axis, -1)
    geometry = _geometry(x.shape[1:-1], kernel, stride, pad, dilate, "valid")
    channels = x.shape[-1]
    require(
        channels % num_group == num_filter % num_group == 0,
        f"num_group {num_group} must divide the data's {channels} channels and num_filter {num_filter}.",
    )
    weight.expect_shape(
        (num_filter, *kernel[: axis - 1], channels // num_group, *kernel[axis - 1 :]),
        "weight",
        f"there are {num_filter} filters of {kernel} in {num_group} groups, and data {data.shape} has {channels} "
        "channels. Leave in_channels unset to have it deduced.",
    )
    biases = [bias.expect_shape((num_filter,), "bias", "that is num_filter.")] if bias else []
    dtype, (x, weight, *biases) = in_floats(x, weight, *biases)
    out = p.convolution(x, weight.move_axis(axis, 1), geometry=geometry, groups=num_group)
    return sum(biases, out).astype(dtype).move_axis(-1, axis)


def _window_areas(geometry: Geometry, count_padding: bool) -> np.ndarray:
    """Return how many positions each window averages. The overhang of the 'full' convention never counts."""
    lengths = []
    for size, count, width, step, margin, _ in zip(*geometry, strict=True):
        starts = np.arange(count) * step - margin
        low, high = (-margin, size + margin) if count_padding else (0, size)
        length = np.maximum(np.minimum(starts + width, high) - np.maximum(starts, low), 1)
        lengths.append(length[:1] if (length == length[:1]).all() else length)
    return functools.reduce(np.multiply.outer, lengths)[..., None]


@operator("Pooling", "_npx_pooling")
def pooling(
    data: Value,
    *,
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
    output_size: Shape | None = None,
) -> Value:
    """Reduce each window, or with `global_pool` all positions. The convention rounds the output size down or up."""
    require(output_size is None, "output_size (adaptive pooling) is not available.")
    axis = _channel_axis(data, layout)
    dtype, (x,) = in_floats(data.move_axis(axis, -1))
    if global_pool:
        kernel, stride, pad, pooling_convention = x.shape[1:-1], (), (), "valid"
    require(pooling_convention != "same" or not any(pad), f"pooling_convention 'same' takes no pad, but got {pad}.")
    geometry = _geometry(x.shape[1:-1], kernel, stride, pad, (), pooling_convention)
    require(math.prod(kernel) < _MOST_POSITIONS, f"the kernel {kernel} has more than 2**31 positions.")

    def window_sums(terms: Value) -> Value:
        return (
            p.reduce("sum", terms, tuple(range(1, x.ndim - 1))) if global_pool else p.sum_pool(terms, geometry=geometry)
        )

    if pool_type == "max":
        out = p.max_pool(x, geometry=geometry)[0]
    elif pool_type == "avg":
        out = window_sums(x) / p.constant(_window_areas(geometry, count_include_pad is not False), x.dtype)
    elif pool_type == "lp" and p_value != 1:
        require(p_value, "pool_type 'lp' needs p_value.")
        total = window_sums(f.power(x, p_value))
        out = f.sign(total) * f.power(f.abs(total), 1 / (p_value or 1))
    else:
        out = window_sums(x)
    return out.astype(dtype).move_axis(-1, axis)
