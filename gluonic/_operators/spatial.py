"""Convolution and pooling. The primitives are channels-last; the transposes around them cost nothing."""

import functools
import math
from typing import Literal

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError
from gluonic._operators.arranging import is_within, padded, positions, sizes_of
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import in_floats, power_in_norm, require
from gluonic._operators.products import omits_bias
from gluonic._operators.registry import operator
from gluonic._primitives import Geometry, Shape, Value, f
from gluonic._primitives.resampling import tap_spread, tap_sum

Layout = Literal["NCW", "NCHW", "NCDHW", "NWC", "NHWC", "NDHWC"]
_MOST_POSITIONS = 1 << 31  # along one axis, padding included


def channel_axis_of(data: Value, layout: str | None) -> int:
    if not 3 <= data.ndim <= 5:
        raise MXNetError(
            f"data has shape {data.shape}, but needs a batch axis, a channel axis and 1 to 3 spatial axes."
        )
    if layout and len(layout) != data.ndim:
        raise MXNetError(f"data has shape {data.shape}, which does not fit layout {layout}.")
    return layout.index("C") if layout else 1


def window_geometry(in_size: Shape, kernel: Shape, stride: Shape, pad: Shape, dilate: Shape, rounding: str) -> Geometry:
    rank = len(in_size)
    stride, pad, dilate = stride or (1,) * rank, pad if any(pad) else (0,) * rank, dilate or (1,) * rank
    for name, sizes, least in (("kernel", kernel, 1), ("stride", stride, 1), ("pad", pad, 0), ("dilate", dilate, 1)):
        if len(sizes) != rank or min(sizes) < least or max(sizes) >= _MOST_POSITIONS:
            raise MXNetError(
                f"{name} is {sizes}, but the spatial size {in_size} needs {rank} numbers from {least} to 2**31."
            )
    out_size = []
    for size, width, step, margin, spacing in zip(in_size, kernel, stride, pad, dilate, strict=True):
        room = size + 2 * margin - (width - 1) * spacing - 1
        if room < 0 and rounding != "same":
            raise MXNetError(
                f"the kernel {kernel}, dilated by {dilate}, exceeds the spatial size {in_size} padded by {pad}."
            )
        out_size.append({"valid": room // step + 1, "full": -(-room // step) + 1, "same": -(-size // step)}[rounding])
    return Geometry(in_size, tuple(out_size), kernel, stride, pad, dilate)


def filter_bank(
    data: Value,
    axis: int,
    weight: Value,
    bias: Value | None,
    kernel: Shape,
    filters: int,
    groups: int,
    transposed: bool = False,
) -> list[Value]:
    """Check or deduce the shapes of a convolution's weight and bias. Return the bias, if any, in a list."""
    channels = data.shape[axis]
    require(
        channels % groups == filters % groups == 0,
        f"num_group {groups} must divide the data's {channels} channels and num_filter {filters}.",
    )
    outer, inner = (channels, filters) if transposed else (filters, channels)
    weight.expect_shape(
        (outer, *kernel[: axis - 1], inner // groups, *kernel[axis - 1 :]),
        "weight",
        f"there are {filters} filters of {kernel} in {groups} groups, and data {data.shape} has {channels} "
        "channels. Leave in_channels unset to have it deduced.",
    )
    return [bias.expect_shape((filters,), "bias", "that is num_filter.")] if bias else []


@operator("Convolution", "_npx_convolution", "Convolution_v1", omits=omits_bias, precision="low")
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
    axis = channel_axis_of(data, layout)
    x = data.move_axis(axis, -1)
    geometry = window_geometry(x.shape[1:-1], kernel, stride, pad, dilate, "valid")
    biases = filter_bank(data, axis, weight, bias, kernel, num_filter, num_group)
    dtype, (x, weight, *biases) = in_floats(x, weight, *biases)
    out = p.convolution(x, weight.move_axis(axis, 1), geometry=geometry, groups=num_group)
    return sum(biases, out).astype(dtype).move_axis(-1, axis)


@operator("Deconvolution", "_npx_deconvolution", omits=omits_bias, precision="low")
def deconvolution(
    data: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel: Shape,
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    adj: Shape = (),
    target_shape: Shape = (),
    num_filter: Count,
    num_group: Count = 1,
    workspace: int = 512,
    no_bias: bool = True,
    cudnn_tune: Literal["off", "limited_workspace", "fastest"] | None = None,
    cudnn_off: bool = False,
    layout: Layout | None = None,
) -> Value:
    """Apply the transpose of a convolution. `adj` lengthens the output; `target_shape` replaces it and `pad`."""
    axis = channel_axis_of(data, layout)
    x = data.move_axis(axis, -1)
    size = x.shape[1:-1]
    _, _, kernel, stride, pad, dilate = window_geometry(size, kernel, stride, pad, dilate, "same")
    adj = adj or (0,) * len(size)
    require(len(adj) == len(size) and min(adj) >= 0, f"adj is {adj}, but needs {len(size)} numbers from 0 up.")
    whole = tuple((n - 1) * s + (k - 1) * d + 1 for n, s, k, d in zip(size, stride, kernel, dilate, strict=True))
    if any(target_shape):
        excess = [most - wanted for most, wanted in zip(whole, target_shape, strict=False)]
        require(
            len(target_shape) == len(size) and min(excess) >= 0, f"target_shape {target_shape} must fit in {whole}."
        )
        pad, adj = tuple((n + 1) // 2 for n in excess), tuple(n % 2 for n in excess)
    out_size = tuple(n - 2 * margin + extra for n, margin, extra in zip(whole, pad, adj, strict=True))
    require(min(*size, *out_size) > 0, f"data of shape {data.shape}, less the pad {pad}, leaves no output.")
    geometry = window_geometry(out_size, kernel, stride, pad, dilate, "valid")
    biases = filter_bank(data, axis, weight, bias, kernel, num_filter, num_group, transposed=True)
    dtype, (x, weight, *biases) = in_floats(x, weight, *biases)
    for index, windows in enumerate(geometry.out_size, 1):  # an adj of a whole stride makes room for more windows
        x = padded(x, index, 0, windows - x.shape[index])
    out = p.convolution_data_gradient(x, weight.move_axis(axis, 1), geometry=geometry, groups=num_group)
    return sum(biases, out).astype(dtype).move_axis(-1, axis)


def _window_taps(geometry: Geometry, dtype: DType) -> tuple[Value, Value]:
    """Return the weights and flat places, -1 in the padding, for each kernel position and then each window."""
    rank, places = len(geometry.kernel), p.constant(0, dtypes.int64)
    for axis, (size, count, width, step, margin, spacing) in enumerate(zip(*geometry, strict=True)):
        along = positions(width, places.dtype, 2 * rank - 1 - axis) * spacing - margin
        along = along + positions(count, places.dtype, rank - 1 - axis) * step
        places = f.where(
            f.logical_and(is_within(along, 0, size), f.greater_equal(places, 0)), places * size + along, -1
        )
    return p.full((places.size, 1), 1, dtype), places.reshape(places.size, 1)


@operator("im2col")
def im2col(data: Value, *, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()) -> Value:
    """Copy each window into a column, giving (batch, channels * kernel positions, windows)."""
    channel_axis_of(data, None)
    geometry = window_geometry(data.shape[2:], kernel, stride, pad, dilate, "valid")
    dtype, (x,) = in_floats(data.as_matrix(2))
    columns = tap_sum(x.reshape(*x.shape, 1), *_window_taps(geometry, x.dtype))
    return columns.reshape(data.shape[0], data.shape[1] * math.prod(kernel), math.prod(geometry.out_size)).astype(dtype)


@operator("col2im")
def col2im(
    data: Value, *, output_size: Shape, kernel: Shape, stride: Shape = (), dilate: Shape = (), pad: Shape = ()
) -> Value:
    """Add the columns that `im2col` makes back into images of `output_size`."""
    require(min(output_size, default=0) > 0, f"output_size must hold positive sizes, not {output_size}.")
    geometry = window_geometry(output_size, kernel, stride, pad, dilate, "valid")
    batch, rows, windows = sizes_of(data, "data", "batch", "rows", math.prod(geometry.out_size))
    channels, rest = divmod(rows, math.prod(kernel))
    require(not rest, f"data has {rows} rows, which the size of the kernel {kernel} does not divide.")
    dtype, (x,) = in_floats(data.reshape(batch * channels, math.prod(kernel) * windows, 1))
    images = tap_spread(x, *_window_taps(geometry, x.dtype), size=math.prod(output_size))
    return images.reshape(batch, channels, *output_size).astype(dtype)


def adaptive_pooling(data: Value, output_size: Shape, layout: str | None) -> Value:
    """Average over windows that may differ in size by one, and overlap, so as to give `output_size`."""
    channel_axis = channel_axis_of(data, layout)
    dtype, (x,) = in_floats(data.move_axis(channel_axis, -1))
    old_sizes = x.shape[1:-1]
    new_sizes = output_size * len(old_sizes) if len(output_size) == 1 else output_size
    require(
        len(new_sizes) == len(old_sizes) and min(*new_sizes, *old_sizes) > 0,
        f"cannot pool the spatial size {old_sizes} to output_size {output_size}.",
    )
    for axis, (old, new) in enumerate(zip(old_sizes, new_sizes, strict=True), 1):
        index = positions(new, dtypes.int64, 1)
        start, end = f.floor_divide(index * old, new), f.floor_divide((index + 1) * old + (new - 1), new)
        places = start + p.iota(size=old // new + 2)
        weights = (1 / (end - start).astype(x.dtype)).broadcast_to(places.shape)
        rows = x.reshape(math.prod(x.shape[:axis]), old, math.prod(x.shape[axis + 1 :]))
        x = tap_sum(rows, weights, f.where(f.less(places, end), places, -1)).reshape(*p.with_size(x.shape, axis, new))
    return x.astype(dtype).move_axis(-1, channel_axis)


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
    """Reduce each window, or with `global_pool` all positions. The convention rounds the output size down or up.

    With `output_size`, the windows of an average are fitted to give that size.
    """
    if output_size and not global_pool:
        require(pool_type == "avg" and not any(pad), "output_size needs pool_type 'avg', and no pad.")
        return adaptive_pooling(data, output_size, layout)
    axis = channel_axis_of(data, layout)
    dtype, (x,) = in_floats(data.move_axis(axis, -1))
    if global_pool:
        kernel, stride, pad, pooling_convention = x.shape[1:-1], (), (), "valid"
    require(pooling_convention != "same" or not any(pad), f"pooling_convention 'same' takes no pad, but got {pad}.")
    if len(pad) == 2 * len(kernel) and len(set(pad)) == 1:  # one for each side, as GluonCV's DropBlock gives it
        pad = pad[: len(kernel)]
    geometry = window_geometry(x.shape[1:-1], kernel, stride, pad, (), pooling_convention)
    require(math.prod(kernel) < _MOST_POSITIONS, f"the kernel {kernel} has more than 2**31 positions.")

    def window_sums(terms: Value) -> Value:
        return (
            p.reduce("sum", terms, tuple(range(1, x.ndim - 1))) if global_pool else p.sum_pool(terms, geometry=geometry)
        )

    if pool_type == "max":
        out = p.max_pool(x, geometry=geometry)[0]
    elif pool_type == "avg":
        areas = math.prod(kernel) if global_pool else _window_areas(geometry, count_include_pad is not False)
        out = window_sums(x) / p.constant(areas, x.dtype)
    elif pool_type == "lp" and p_value != 1:
        require(p_value, "pool_type 'lp' needs p_value.")
        total = window_sums(f.power(x, p_value))
        out = f.sign(total) * power_in_norm(f.abs(total), 1 / (p_value or 1))
    else:
        out = window_sums(x)
    return out.astype(dtype).move_axis(-1, axis)


@operator("Pooling_v1")
def pooling_v1(
    data: Value,
    *,
    kernel: Shape = (),
    pool_type: Literal["max", "avg", "sum"] = "max",
    global_pool: bool = False,
    pooling_convention: Literal["valid", "full"] = "valid",
    stride: Shape = (),
    pad: Shape = (),
) -> Value:
    """Pool as early MXNet did: the padding is zeros, even for a maximum, and averages are over whole kernels."""
    if global_pool:
        return pooling(data, pool_type=pool_type, global_pool=True)
    channel_axis_of(data, None)
    dtype, (x,) = in_floats(data)
    for axis, margin in enumerate(window_geometry(x.shape[2:], kernel, stride, pad, (), "valid").pad, 2):
        x = padded(x, axis, margin, margin)
    kind: Literal["max", "sum"] = "max" if pool_type == "max" else "sum"
    out = pooling(x, kernel=kernel, pool_type=kind, pooling_convention=pooling_convention, stride=stride)
    return (out / math.prod(kernel) if pool_type == "avg" else out).astype(dtype)
