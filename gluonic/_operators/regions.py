"""Pooling over regions of interest. A region is a row of `rois`: its image's number, then x1, y1, x2, y2.

One whose image does not exist gives zeros. No gradient reaches the regions.
"""

import math

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.arranging import clamped, image_sizes, positions, positive_pair, sizes_of, stacked
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import in_floats, require
from gluonic._operators.registry import operator
from gluonic._operators.warping import bilinear
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.resampling import region_argmax, region_mean
from gluonic._primitives.steering import unstack

_MOST_SAMPLES = 1024  # along one side of a bin, so that an absurd region cannot take for ever


def _prepared(data: Value, rois: Value, columns: int = 5, trailing_axes: int = 2) -> tuple[Value, list[Value]]:
    """Return channels-last images, and the columns of `rois`, shaped to broadcast against the bins."""
    image_sizes(data)
    count, _ = sizes_of(rois, "rois", "regions", columns)
    _, (images,) = in_floats(data.move_axis(1, -1))
    rois = p.stop_gradient(rois).astype(images.dtype)
    return images, unstack(rois.reshape(count, *(1,) * trailing_axes, columns), -1)


def _split_by_bin(images: Value, grid: Shape, depth: int, classes: int = 1) -> Value:
    """Make a separate image of the channels of each class and cell of a grid, for position-sensitive pooling."""
    batch, height, width, channels = images.shape
    cells = math.prod(grid)
    require(channels == depth * cells, f"data has {channels} channels, but needs {depth} for each of {grid} bins.")
    split = images.reshape(batch, height, width, classes, depth // classes, cells).transpose(0, 3, 5, 1, 2, 4)
    return split.reshape(batch * classes * cells, height, width, depth // classes)


def _cell_of_bin(bins: Shape, grid: Shape) -> Value:
    row, column = (f.floor_divide(positions(bins[i], dtypes.int64, 1 - i) * grid[i], bins[i]) for i in (0, 1))
    return row * grid[1] + column


def _averaged(data: Value, images: Value, *lattice: Value | float) -> Value:
    fields = [x.astype(dtypes.float64) if isinstance(x, Value) else p.constant(x, dtypes.float64) for x in lattice]
    lattices = stacked(fields)
    out = region_mean(images, lattices.as_matrix(-1)).reshape(*lattices.shape[:-1], images.shape[-1])
    return out.astype(data.dtype).move_axis(-1, 1)


def _samples_along(
    start: Value, length: Value, bins: int, ratio: int, trailing_axes: int
) -> tuple[Value, Value, Value]:
    """Return the first sample of each bin, the distance between samples, and their number."""
    require(ratio <= _MOST_SAMPLES, f"a bin takes at most {_MOST_SAMPLES} samples along a side, not {ratio}.")
    size = length / bins
    count = p.constant(ratio, size.dtype) if ratio > 0 else f.minimum(f.ceil(size), _MOST_SAMPLES)
    return start + positions(bins, size.dtype, trailing_axes) * size + size / count / 2, size / count, count


def _bin_edges(start: Value, length: Value, bins: int, limit: int, trailing_axes: int) -> tuple[Value, Value]:
    """Return the first whole pixel of each bin, and the one after its last."""
    index, size = positions(bins, start.dtype, trailing_axes), length / bins
    return clamped(f.floor(index * size + start), 0, limit), clamped(f.ceil((index + 1) * size + start), 0, limit)


@operator("ROIPooling", "_npx_roi_pooling", precision="exact")
def roi_pooling(data: Value, rois: Value, *, pooled_size: Shape, spatial_scale: float) -> Value:
    """Cut each region, scaled and rounded to whole pixels, into `pooled_size` bins, and take each bin's maximum."""
    images, (image, *corners) = _prepared(data, rois)
    x1, y1, x2, y2 = (f.round(corner * spatial_scale) for corner in corners)
    rows, columns = positive_pair(pooled_size, "pooled_size")
    require(data.size, f"data has shape {data.shape}, so there is nothing to pool.")
    require(math.prod(data.shape[2:]) < 1 << 31, f"the images of data {data.shape} must have under 2**31 pixels.")
    top, bottom = _bin_edges(y1, f.maximum(y2 - y1 + 1, 1), rows, data.shape[2], 1)
    left, right = _bin_edges(x1, f.maximum(x2 - x1 + 1, 1), columns, data.shape[3], 0)
    cells = stacked([image, top, left, bottom, right]).astype(dtypes.int64)
    winners = region_argmax(images, cells.as_matrix(-1)).flatten()
    out = f.where(f.less(winners, 0), 0, p.gather(images.flatten(), winners, axis=0))
    return out.reshape(*cells.shape[:-1], data.shape[1]).astype(data.dtype).move_axis(-1, 1)


@operator("_contrib_ROIAlign", precision="exact")
def roi_align(
    data: Value,
    rois: Value,
    *,
    pooled_size: Shape,
    spatial_scale: float,
    sample_ratio: int = -1,
    position_sensitive: bool = False,
    aligned: bool = False,
) -> Value:
    """Cut each region into `pooled_size` bins, and average `sample_ratio` squared bilinear samples in each.

    By default samples are about a pixel apart. `aligned` puts pixel centres at halves, and `position_sensitive` gives
    each bin its own channels.
    """
    images, (image, *corners) = _prepared(data, rois)
    x1, y1, x2, y2 = (corner * spatial_scale - 0.5 * aligned for corner in corners)
    bins = positive_pair(pooled_size, "pooled_size")
    y, down, rows = _samples_along(y1, f.maximum(y2 - y1, 0 if aligned else 1), bins[0], sample_ratio, 1)
    x, across, columns = _samples_along(x1, f.maximum(x2 - x1, 0 if aligned else 1), bins[1], sample_ratio, 0)
    if position_sensitive:
        images = _split_by_bin(images, bins, data.shape[1] // math.prod(bins))
        image = image.astype(dtypes.int64) * math.prod(bins) + _cell_of_bin(bins, bins)
    return _averaged(data, images, image, y, x, down, 0, 0, across, rows, columns)


@operator("_contrib_RROIAlign", precision="exact")
def rotated_roi_align(
    data: Value, rois: Value, *, pooled_size: Shape, spatial_scale: float, sampling_ratio: int = -1
) -> Value:
    """Average bilinear samples in bins of rotated regions: rows of image, centre x and y, width, height, degrees."""
    images, (image, *box, degrees) = _prepared(data, rois, 6)
    center_x, center_y, width, height = (number * spatial_scale for number in box)
    width, height, bins = f.maximum(width, 1), f.maximum(height, 1), positive_pair(pooled_size, "pooled_size")
    y, down, rows = _samples_along(-height / 2, height, bins[0], sampling_ratio, 1)
    x, across, columns = _samples_along(-width / 2, width, bins[1], sampling_ratio, 0)
    cos, sin = f.cos(degrees * (math.pi / 180)), f.sin(degrees * (math.pi / 180))
    first = center_y + y * cos - x * sin, center_x + x * cos + y * sin
    return _averaged(data, images, image, *first, down * cos, down * sin, -across * sin, across * cos, rows, columns)


def _outer_corners(corners: list[Value], scale: float) -> tuple[Value, Value, Value, Value]:
    """Return the left, top, width and height of regions whose corners name the outermost pixels."""
    x1, y1, x2, y2 = ((f.round(corner) + (index > 1)) * scale for index, corner in enumerate(corners))
    return x1, y1, f.maximum(x2 - x1, 0.1), f.maximum(y2 - y1, 0.1)


@operator("_contrib_PSROIPooling", precision="exact")
def psroi_pooling(
    data: Value, rois: Value, *, spatial_scale: float, output_dim: Count, pooled_size: Count, group_size: int = 0
) -> Value:
    """Average each bin of each region over its own `output_dim` channels, of `group_size` squared such groups."""
    require(group_size >= 0, f"group_size must not be negative, but is {group_size}.")
    images, (image, *corners) = _prepared(data, rois)
    x1, y1, width, height = _outer_corners(corners, spatial_scale)
    top, bottom = _bin_edges(y1, height, pooled_size, data.shape[2], 1)
    left, right = _bin_edges(x1, width, pooled_size, data.shape[3], 0)
    grid = (group_size or pooled_size,) * 2
    images = _split_by_bin(images, grid, output_dim)
    image = image.astype(dtypes.int64) * math.prod(grid) + _cell_of_bin((pooled_size,) * 2, grid)
    return _averaged(data, images, image, top, left, 1, 0, 0, 1, bottom - top, right - left)


@operator(
    "_contrib_DeformablePSROIPooling", omits=lambda attrs: ["trans"] if attrs["no_trans"] else [], precision="exact"
)
def deformable_psroi_pooling(
    data: Value,
    rois: Value,
    trans: Value | None = None,
    *,
    spatial_scale: float,
    output_dim: Count,
    group_size: Count,
    pooled_size: Count,
    part_size: int = 0,
    sample_per_part: Count = 1,
    trans_std: float = 0,
    no_trans: bool = False,
) -> Value:
    """Pool like `PSROIPooling` from bilinear samples, with each bin moved by `trans * trans_std` of its region's size.

    `trans` has shape (regions, 2 * classes, part_size, part_size), with x before y.
    """
    images, (image, *corners) = _prepared(
        data, rois, trailing_axes=5
    )  # class, bin row and column, sample row and column
    left, top, width, height = _outer_corners(corners, spatial_scale)
    count, classes, bins = rois.shape[0], 1, (pooled_size,) * 2
    if trans:
        parts = (part_size or pooled_size,) * 2
        classes, odd = divmod(sizes_of(trans, "trans", count, "2 * classes", *parts)[1], 2)
        require(classes and not odd and output_dim % classes == 0, f"trans {trans.shape} does not fit output_dim.")
        moves = trans.astype(images.dtype).reshape(count, 2 * classes, math.prod(parts)) * trans_std
        moves = p.gather(moves, _cell_of_bin(bins, parts).flatten(), axis=2)
        right, down = unstack(moves.reshape(count, classes, 2, *bins, 1, 1), 2)
        left, top = left + right * width, top + down * height

    def along(axis: int, start: Value, length: Value) -> tuple[Value, Value]:
        steps = (
            positions(pooled_size, start.dtype, 3 - axis)
            + positions(sample_per_part, start.dtype, 1 - axis) / sample_per_part
        )
        place, last = start - 0.5 + steps * (length / pooled_size), data.shape[2 + axis] - 1
        return clamped(place, 0, last), f.less_equal(f.abs(place - last / 2), last / 2 + 0.5).astype(start.dtype)

    (y, row_counts), (x, column_counts) = along(0, top, height), along(1, left, width)
    counts = row_counts * column_counts
    images = _split_by_bin(images, (group_size,) * 2, output_dim, classes)
    image = (image.astype(dtypes.int64) * classes + positions(classes, dtypes.int64, 4)) * group_size**2
    image = image + _cell_of_bin(bins, (group_size,) * 2).reshape(*bins, 1, 1)
    samples = bilinear(images, image, y, x, counts / f.maximum(p.reduce("sum", counts, (4, 5)), 1))
    return p.reduce("sum", samples, (4, 5)).move_axis(-1, 2).reshape(count, output_dim, *bins).astype(data.dtype)
