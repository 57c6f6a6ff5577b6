"""Operators that read images at displaced or computed places."""

import math
from typing import Literal

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.arranging import (
    clamped,
    image_sizes,
    is_within,
    padded,
    positions,
    positive_pair,
    sizes_of,
    stacked,
)
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import in_floats, require
from gluonic._operators.products import omits_bias
from gluonic._operators.registry import operator
from gluonic._operators.spatial import filter_bank, window_geometry
from gluonic._primitives import Geometry, Shape, Value, f
from gluonic._primitives.resampling import tap_dots, tap_sum
from gluonic._primitives.steering import unstack


def bilinear(images: Value, image: Value, y: Value, x: Value, gain: Value | float = 1) -> Value:
    """Sample channels-last images, which are 0 outside. The int64 `image`, `y`, `x` and `gain` broadcast together."""
    count, height, width, channels = images.shape
    top, left = f.floor(y), f.floor(x)
    weights, indices = [], []
    for row, row_share in ((top, 1 - (y - top)), (top + 1, y - top)):
        for column, column_share in ((left, 1 - (x - left)), (left + 1, x - left)):
            is_inside = f.logical_and(is_within(row, 0, height), is_within(column, 0, width))
            place = (image * height + row.astype(image.dtype)) * width + column.astype(image.dtype)
            indices.append(f.where(is_inside, place, -1))
            weights.append(row_share * column_share * gain)
    places = stacked(indices)
    rows = images.reshape(1, count * height * width, channels)
    out = tap_sum(rows, stacked(weights).broadcast_to(places.shape).as_matrix(-1), places.as_matrix(-1))
    return out.reshape(*places.shape[:-1], channels)


def _normalized_positions(size: int, dtype: DType, trailing_axes: int) -> Value:
    return positions(size, dtype, trailing_axes) * (2 / max(size - 1, 1)) - 1


@operator("GridGenerator", precision="exact")
def grid_generator(data: Value, *, transform_type: Literal["affine", "warp"], target_shape: Shape = (0, 0)) -> Value:
    """Return the grid for `BilinearSampler` of affine maps of (batch, 6), or of flows of (batch, 2, height, width)."""
    dtype, (x,) = in_floats(data)
    if transform_type == "warp":
        _, _, height, width = sizes_of(data, "data", "batch", 2, "height", "width")
        across, down = unstack(x, 1)
        across = (across + positions(width, x.dtype)) / ((width - 1) / 2)
        return (stacked([across, (down + positions(height, x.dtype, 1)) / ((height - 1) / 2)], 1) - 1).astype(dtype)
    batch, _ = sizes_of(data, "data", "batch", 6)
    height, width = positive_pair(target_shape, "target_shape")
    by_x, by_y, shift = unstack(x.reshape(batch, 2, 1, 1, 3), -1)
    grid = by_x * _normalized_positions(width, x.dtype, 0) + by_y * _normalized_positions(height, x.dtype, 1) + shift
    return grid.astype(dtype)


@operator("BilinearSampler", precision="exact")
def bilinear_sampler(data: Value, grid: Value, *, cudnn_off: bool | None = None) -> Value:
    """Sample images at a grid's x and y, where -1 and 1 are the outermost pixels. Beyond those the images are 0."""
    batch, _, height, width = image_sizes(data)
    sizes_of(grid, "grid", batch, 2, "height", "width")
    dtype, (images, grid) = in_floats(data.move_axis(1, -1), grid)
    x, y = unstack(grid + 1, 1)
    out = bilinear(images, positions(batch, dtypes.int64, 2), y * ((height - 1) / 2), x * ((width - 1) / 2))
    return out.astype(dtype).move_axis(-1, 1)


@operator("SpatialTransformer", precision="exact")
def spatial_transformer(
    data: Value,
    loc: Value,
    *,
    target_shape: Shape = (0, 0),
    transform_type: Literal["affine"],
    sampler_type: Literal["bilinear"],
    cudnn_off: bool | None = None,
) -> Value:
    """Resample each image to `target_shape`, through the affine map whose six numbers are its row of `loc`."""
    loc.expect_shape((image_sizes(data)[0], 6), "loc", "each image has an affine map.")
    dtype, (x, loc) = in_floats(data, loc)
    return bilinear_sampler(x, grid_generator(loc, transform_type="affine", target_shape=target_shape)).astype(dtype)


@operator("Correlation", precision="float32")
def correlation(
    data1: Value,
    data2: Value,
    *,
    kernel_size: Count = 1,
    max_displacement: int = 1,
    stride1: Count = 1,
    stride2: Count = 1,
    pad_size: int = 0,
    is_multiply: bool = True,
) -> Value:
    """Compare patches of `data1`, `stride1` apart, with patches of `data2` that are displaced in steps of `stride2`.

    Each displacement gives a channel: the mean product, or without `is_multiply` the mean absolute difference.
    """
    batch, channels, height, width = image_sizes(data1, "data1")
    data2.expect_shape(data1.shape, "data2", "that is the shape of data1.")
    require(kernel_size % 2, f"kernel_size must be odd, not {kernel_size}.")
    require(min(max_displacement, pad_size) >= 0, "max_displacement and pad_size must not be negative.")
    dtype, images = in_floats(data1.move_axis(1, -1), data2.move_axis(1, -1))
    first, second = (padded(padded(x, 1, pad_size, pad_size), 2, pad_size, pad_size) for x in images)
    height, width = first.shape[1:3]
    size = height - 2 * max_displacement, width - 2 * max_displacement
    require(min(size) >= kernel_size, f"data of shape {data1.shape} is too small for the displacement and the kernel.")
    geometry = window_geometry(size, (kernel_size,) * 2, (stride1,) * 2, (), (), "valid")
    start = (0, max_displacement, max_displacement, 0)
    rows = p.window(first, starts=start, sizes=(batch, *size, channels), steps=(1,) * 4)
    rows = rows.reshape(1, batch * math.prod(size), channels)
    side = 2 * (max_displacement // stride2) + 1
    y = positions(size[0], dtypes.int64, 3) + positions(side, dtypes.int64, 1) * stride2 + max_displacement % stride2
    x = positions(size[1], dtypes.int64, 2) + positions(side, dtypes.int64) * stride2 + max_displacement % stride2
    places = ((positions(batch, dtypes.int64, 4) * height + y) * width + x).as_matrix(3)
    if is_multiply:
        scores = tap_dots(second.reshape(1, batch * height * width, channels), rows, places)
    else:
        displaced = p.gather(second.as_matrix(3), places.flatten(), axis=0).reshape(*places.shape, channels)
        difference = rows.move_axis(0, 1) - displaced
        scores = p.reduce("sum", f.maximum(difference, -difference), (2,))  # at a tie, MXNet's slope is 1
    totals = p.sum_pool(scores.reshape(batch, *size, side * side), geometry=geometry)
    return (totals / (kernel_size**2 * channels)).astype(dtype).move_axis(-1, 1)


def _deformed_patches(data: Value, offset: Value, mask: Value | None, geometry: Geometry, groups: int) -> Value:
    """Return what each window sees, as (batch, height, width, taps, channels)."""
    batch, channels, height, width = data.shape
    images = data.reshape(batch * groups, channels // groups, height, width).move_axis(1, -1)

    def by_window(values: Value) -> Value:
        return values.reshape(batch, groups, *geometry.kernel, *geometry.out_size).transpose(0, 4, 5, 2, 3, 1)

    shifts = unstack(offset.reshape(batch, offset.shape[1] // 2, 2, *geometry.out_size), 2)
    y, x = (
        by_window(shift)
        + (positions(count, data.dtype, 4 - axis) * step - margin + positions(taps, data.dtype, 2 - axis) * spacing)
        for axis, (shift, _, count, taps, step, margin, spacing) in enumerate(zip(shifts, *geometry, strict=True))
    )
    image = positions(batch, dtypes.int64, 5) * groups + positions(groups, dtypes.int64)
    if mask:
        seen = bilinear(images, image, y, x, by_window(mask))
    else:  # the unmodulated operator ends sharply at the first pixel, and stretches the last
        image = f.where(f.logical_and(is_within(y, 0, height), is_within(x, 0, width)), image, -1)
        seen = bilinear(images, image, clamped(y, 0, height - 1), clamped(x, 0, width - 1))
    return seen.reshape(batch, *geometry.out_size, math.prod(geometry.kernel), channels)


def _deformable(
    inputs: tuple[Value, Value, Value | None, Value, Value | None],
    window: tuple[Shape, Shape, Shape, Shape],
    filters: int,
    groups: int,
    offset_groups: int,
) -> Value:
    data, offset, mask, weight, bias = inputs
    batch, channels, *size = image_sizes(data)
    geometry = window_geometry(tuple(size), *window, "valid")
    taps = math.prod(geometry.kernel)
    require(channels % offset_groups == 0, f"num_deformable_group {offset_groups} must divide {channels} channels.")
    biases = filter_bank(data, 1, weight, bias, geometry.kernel, filters, groups)
    reason = f"each of the {geometry.out_size} windows has {taps} taps in each of {offset_groups} deformable groups."
    offset.expect_shape((batch, 2 * offset_groups * taps, *geometry.out_size), "offset", reason)
    masks = [mask.expect_shape((batch, offset_groups * taps, *geometry.out_size), "mask", reason)] if mask else []
    dtype, (data, offset, weight, *rest) = in_floats(data, offset, weight, *masks, *biases)
    patches = _deformed_patches(data, offset, rest.pop(0) if mask else None, geometry, offset_groups)
    windows, depth = math.prod(patches.shape[:3]), channels // groups
    rows = patches.reshape(windows, taps, groups, depth).move_axis(2, 0).reshape(groups, windows, taps * depth)
    out = rows @ weight.move_axis(1, -1).reshape(groups, filters // groups, taps * depth).T
    return sum(rest, out.move_axis(0, 1).reshape(*patches.shape[:3], filters)).astype(dtype).move_axis(-1, 1)


@operator("_contrib_DeformableConvolution", "_npx_deformable_convolution", omits=omits_bias, precision="exact")
def deformable_convolution(
    data: Value,
    offset: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel: Shape,
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: Count,
    num_group: Count = 1,
    num_deformable_group: Count = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    layout: Literal["NCHW"] | None = None,
) -> Value:
    """Convolve in 2-D, with each tap of each window moved by its own y and x in `offset`."""
    inputs = data, offset, None, weight, bias
    return _deformable(inputs, (kernel, stride, pad, dilate), num_filter, num_group, num_deformable_group)


@operator(
    "_contrib_ModulatedDeformableConvolution",
    "_npx_modulated_deformable_convolution",
    omits=omits_bias,
    precision="exact",
)
def modulated_deformable_convolution(
    data: Value,
    offset: Value,
    mask: Value,
    weight: Value,
    bias: Value | None = None,
    *,
    kernel: Shape,
    stride: Shape = (),
    dilate: Shape = (),
    pad: Shape = (),
    num_filter: Count,
    num_group: Count = 1,
    num_deformable_group: Count = 1,
    workspace: int = 1024,
    no_bias: bool = False,
    im2col_step: int = 64,
    layout: Literal["NCHW"] | None = None,
) -> Value:
    """Convolve in 2-D, with each tap of each window moved by `offset` and scaled by `mask`. `im2col_step` is a hint."""
    inputs = data, offset, mask, weight, bias
    return _deformable(inputs, (kernel, stride, pad, dilate), num_filter, num_group, num_deformable_group)
