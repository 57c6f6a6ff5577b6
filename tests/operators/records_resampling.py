"""Operators that resize, warp, or pool over regions."""

import math

import numpy as np
from record import Case, ints, record
from records_network import OVERHANGING, convolution, pooling, windows


def transpose_of(linear, shape, y):
    basis = np.eye(math.prod(shape)).reshape(-1, *shape)
    return np.tensordot(y, linear(basis), [range(1, y.ndim)] * 2).reshape(len(y), *shape)


def deconvolution(x, weight, bias=0, *, kernel, num_filter, adj=0, target_shape=None, layout=None, **steps):
    if layout:
        x, weight = np.moveaxis(x, -1, 1), np.moveaxis(weight, -1, 1)
    stride, dilate, pad = (np.array(steps.get(name, name != "pad"), int) for name in ("stride", "dilate", "pad"))
    whole = (np.array(x.shape[2:]) - 1) * stride + (np.array(kernel) - 1) * dilate + 1
    how = {**steps, "kernel": kernel, "num_filter": x.shape[1], "pad": (0,) * len(kernel), "no_bias": True}
    out = transpose_of(lambda basis: convolution(basis, weight, **how), (num_filter, *whole), x)
    starts, sizes = ((whole - target_shape + 1) // 2, target_shape) if target_shape else (pad, whole - 2 * pad + adj)
    out = np.pad(out, [(0, 0)] * 2 + [(0, 2)] * len(kernel))
    out = out[(..., *(slice(start, start + size) for start, size in np.broadcast(starts, sizes)))]
    out = np.moveaxis(out, 1, -1) + bias
    return out if layout else np.moveaxis(out, -1, 1)


BIASED = {"no_bias": False, "num_filter": 2}
record(
    "Deconvolution",
    deconvolution,
    [
        Case((2, 3, 3, 2), (3, 2, 3, 3), (2,), kernel=(3, 3), stride=(2, 2), pad=(1, 1), adj=(1, 0), **BIASED),
        Case((1, 4, 2, 3), (4, 3, 2, 2), kernel=(2, 2), dilate=(2, 1), num_filter=6, num_group=2),
        Case((1, 2, 3, 3), (2, 2, 3, 3), kernel=(3, 3), stride=(2, 1), target_shape=(6, 4), num_filter=2),
        Case((2, 2, 4), (2, 3, 3), kernel=(3,), stride=(3,), adj=(2,), num_filter=3),
        Case((1, 2, 2, 2, 2), (2, 1, 2, 2, 2), kernel=(2, 2, 2), num_filter=1),
        Case((1, 2, 3, 3), (3, 2, 2, 2), (2,), kernel=(2, 2), layout="NHWC", **BIASED),
    ],
    [
        Case((1, 2, 2), (2, 1, 2), kernel=(2,), pad=(2,), num_filter=1).raising("leaves no output"),
        Case((1, 2, 2), (2, 1, 2), kernel=(2,), target_shape=(9,), num_filter=1).raising("must fit"),
        Case((1, 2, 2), (1, 2, 2), kernel=(2,), num_filter=1).raising(r"expected \(2, 1, 2\)"),
    ],
    domain=(-1, 1),
)

WINDOW = {"kernel": (2, 3), "stride": (2, 1), "pad": (1, 1), "dilate": (2, 1)}  # (4, 3) has (2, 3) of them


def im2col(x, **window):
    seen = [view for _, view in windows(x, out_size=(2, 3), filler=0, overhang=0, **window)]
    return np.stack(seen, 2).reshape(len(x), -1, 6)


record("im2col", im2col, [Case((2, 2, 4, 3), **WINDOW)], [Case((1, 1, 1, 1), kernel=(2, 2)).raising("exceeds")])
record(
    "col2im",
    lambda x, output_size, **window: transpose_of(lambda basis: im2col(basis, **window), (2, *output_size), x),
    [Case((2, 12, 6), output_size=(4, 3), **WINDOW)],
    [Case((2, 11, 6), output_size=(4, 3), **WINDOW).raising("does not divide")],
)


def pooling_v1(x, pad=(0, 0), **how):
    x = np.pad(x, [(margin, margin) for margin in (0, 0, *pad)])
    if how.get("pool_type") == "avg":
        return pooling(x, **{**how, "pool_type": "sum"}) / math.prod(how.get("kernel", x.shape[2:]))
    return pooling(x, **how)


record(
    "Pooling_v1",
    pooling_v1,
    [
        Case((2, 2, 6, 5), **OVERHANGING),
        Case((2, 2, 6, 5), pool_type="avg", **OVERHANGING),
        Case((2, 2, 3, 2), pool_type="avg", global_pool=True),
    ],
)


def upsampling(*images, scale, sample_type, multi_input_mode="concat", num_filter=0):
    if sample_type == "bilinear":
        how = {"stride": (scale,) * 2, "pad": (scale // 2,) * 2, "num_filter": num_filter, "num_group": num_filter}
        return deconvolution(*images, kernel=images[1].shape[2:], **how)
    large = [np.kron(x, np.ones((scale * images[0].shape[2] // x.shape[2],) * 2)) for x in images]
    return sum(large) if multi_input_mode == "sum" else np.concatenate(large, 1)


record(
    "UpSampling",
    upsampling,
    [
        Case((2, 2, 2, 3), scale=2, sample_type="nearest"),
        Case((1, 1, 2, 2), (1, 2, 1, 1), (1, 1, 4, 4), scale=2, sample_type="nearest"),
        Case((1, 2, 2, 2), (1, 2, 3, 3), scale=3, sample_type="nearest", multi_input_mode="sum"),
        Case((1, 2, 2, 3), (2, 1, 4, 4), scale=2, sample_type="bilinear", num_filter=2),
    ],
    [Case((1, 1, 2, 2), (1, 1, 3, 3), scale=2, sample_type="nearest").raising("no whole factor")],
)


def tents(places, size):
    """The weight of each pixel in the linear interpolation at each place."""
    return np.maximum(1 - abs(np.asarray(places)[..., None] - np.arange(size)), 0)


def sample(image, y, x):
    y, x = np.broadcast_arrays(y, x)
    return np.einsum("chw,...h,...w->c...", image, tents(y, image.shape[1]), tents(x, image.shape[2]))


def sample_within(image, y, x):
    return sample(image, np.clip(y, 0, image.shape[1] - 1), np.clip(x, 0, image.shape[2] - 1))


RESIZED = {"like": (2, 7), "odd_scale": (5, 6), "to_even_down": (2, 4), "to_odd_up": (3, 5)}  # from (3, 4)


def bilinear_resize(x, like=None, height=6, width=6, mode="size", align_corners=True, **scales):
    rows, columns = (
        np.linspace(0, old - 1, new) if align_corners else (np.arange(new) + 0.5) * old / new - 0.5
        for old, new in zip(x.shape[2:], RESIZED.get(mode, (height, width)), strict=True)
    )
    return np.array([sample_within(image, rows[:, None], columns) for image in x])


record(
    "_contrib_BilinearResize2D",
    bilinear_resize,
    [
        Case((2, 2, 3, 4), height=5, width=3),
        Case((1, 2, 3, 4), height=7, width=2, align_corners=False),
        Case((1, 2, 3, 4), height=1, width=4),
        Case((1, 1, 3, 4), ints(*range(14)).reshape(1, 1, 2, 7), mode="like"),
        *(Case((1, 1, 3, 4), scale_height=2, scale_width=1.5, mode=mode) for mode in ("size", "odd_scale")),
        *(Case((1, 1, 3, 4), mode=mode) for mode in ("to_even_down", "to_odd_up")),
    ],
    [Case((1, 1, 3, 4), mode="odd_scale").raising("needs scale"), Case((3, 4)).raising("data has shape")],
)


def covering(start, length, bins):
    return [
        slice(max(math.floor(start + i * length / bins), 0), math.ceil(start + (i + 1) * length / bins))
        for i in range(bins)
    ]


def over_bins(function, rows, columns):
    return np.stack([np.stack([function(i, j) for j in range(columns)], -1) for i in range(rows)], -2)


def adaptive_pooling(x, output_size=(1,)):
    rows, columns = (covering(0, old, new) for old, new in np.broadcast(x.shape[2:], output_size))
    return over_bins(lambda i, j: x[..., rows[i], columns[j]].mean((2, 3)), len(rows), len(columns))


record(
    "_contrib_AdaptiveAvgPooling2D",
    adaptive_pooling,
    [Case((2, 2, 5, 7), output_size=(3, 4)), Case((1, 2, 2, 6), output_size=3), Case((1, 2, 3, 2))],
    [Case((1, 1, 2, 2), output_size=(0, 1)).raising("cannot pool"), Case((1, 1, 2, 2), kernel=(2, 2)).raising("alone")],
)
record(
    "Crop",
    lambda x, *like, **how: x[..., 1:3, 2:5],
    [Case((1, 2, 4, 5), h_w=(2, 3), offset=(1, 2)), Case((1, 2, 5, 7), (1, 1, 2, 3), center_crop=True)],
    [Case((1, 1, 2, 2), h_w=(2, 2), offset=(1, 0)).raising("does not fit")],
)


def grid_generator(data, transform_type, target_shape=None):
    height, width = target_shape or data.shape[2:]
    plain = np.array(np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height)))
    if transform_type == "warp":
        return plain + data * 2 / np.reshape([width - 1, height - 1], (2, 1, 1))
    return np.tensordot(data.reshape(-1, 2, 3), [*plain, np.ones((height, width))], 1)


def bilinear_sampler(images, grids):
    scale = (np.reshape(images.shape[2:], (2, 1, 1)) - 1) / 2
    return np.array([sample(image, *(grid[::-1] + 1) * scale) for image, grid in zip(images, grids, strict=True)])


AFFINE = {"transform_type": "affine", "target_shape": (3, 4)}
record(
    "GridGenerator",
    grid_generator,
    [Case((2, 6), **AFFINE), Case((2, 2, 3, 4), transform_type="warp")],
    [Case((2, 6), transform_type="affine").raising("target_shape")],
)
record("BilinearSampler", bilinear_sampler, [Case((2, 3, 4, 5), (2, 2, 3, 2))], domain=(-1.4, 1.4))
record(
    "SpatialTransformer",
    lambda x, loc, sampler_type, **how: bilinear_sampler(x, grid_generator(loc, **how)),
    [Case((2, 2, 4, 5), (2, 6), sampler_type="bilinear", **AFFINE)],
    domain=(-0.7, 0.7),
)


def correlation(a, b, kernel_size=1, max_displacement=1, stride1=1, stride2=1, pad_size=0, is_multiply=True):
    a, b = (np.pad(x, [(0, 0)] * 2 + [(pad_size, pad_size)] * 2) for x in (a, b))
    shifts = stride2 * np.arange(-(max_displacement // stride2), max_displacement // stride2 + 1)
    rows, columns = (range(max_displacement, n - max_displacement - kernel_size + 1, stride1) for n in a.shape[2:])

    def compared(y, x, down, right):
        first, second = (
            z[..., i : i + kernel_size, j : j + kernel_size] for z, i, j in ((a, y, x), (b, y + down, x + right))
        )
        return (first * second if is_multiply else abs(first - second)).mean((1, 2, 3))

    def at(i, j):
        return np.transpose([compared(rows[i], columns[j], down, right) for down in shifts for right in shifts])

    return over_bins(at, len(rows), len(columns))


record(
    "Correlation",
    correlation,
    [
        Case((2, 2, 4, 5), (2, 2, 4, 5), is_multiply=False),
        Case((1, 3, 6, 7), (1, 3, 6, 7), kernel_size=3, max_displacement=3, stride1=2, stride2=2, pad_size=3),
    ],
    [Case((1, 1, 2, 2), (1, 1, 2, 2)).raising("too small")],
)


def deformable(data, offset, *rest, kernel, stride, pad, dilate, num_filter, num_group, num_deformable_group):
    *mask, weight, bias = rest
    out = np.zeros((len(data), num_filter, *offset.shape[2:])) + bias[:, None, None]
    rows, columns = np.indices(offset.shape[2:])
    for n, c, i, j in np.ndindex(*data.shape[:2], *kernel):
        tap = (c * num_deformable_group // data.shape[1] * kernel[0] + i) * kernel[1] + j
        y = rows * stride[0] - pad[0] + i * dilate[0] + offset[n, 2 * tap]
        x = columns * stride[1] - pad[1] + j * dilate[1] + offset[n, 2 * tap + 1]
        is_inside = (y >= 0) & (y < data.shape[2]) & (x >= 0) & (x < data.shape[3])
        image = data[n, c : c + 1]
        seen = sample(image, y, x) * mask[0][n, tap] if mask else sample_within(image, y, x) * is_inside
        filters = np.split(np.arange(num_filter), num_group)[c // weight.shape[1]]
        out[n, filters] += weight[filters, c % weight.shape[1], i, j, None, None] * seen
    return out


for name, mask in (("", []), ("Modulated", [(2, 12, 2, 3)])):
    how = {"num_filter": 2, "num_group": 2, "num_deformable_group": 2, **WINDOW}
    record(
        f"_contrib_{name}DeformableConvolution",
        deformable,
        [Case((2, 4, 4, 3), (2, 24, 2, 3), *mask, (2, 2, 2, 3), (2,), **how)],
        [Case((2, 4, 4, 3), (2, 12, 2, 3), *mask, (2, 2, 2, 3), (2,), **how).raising("offset has shape")],
        domain=(-0.9, 0.9),
    )


def each_region(pool):
    return lambda data, rois, **how: np.array([pool(data[int(image)], *box, **how) for image, *box in rois])


@each_region
def roi_pooling(image, *box, pooled_size, spatial_scale):
    x1, y1, x2, y2 = np.floor(np.multiply(box, spatial_scale) + 0.5)
    rows, columns = covering(y1, y2 - y1 + 1, pooled_size[0]), covering(x1, x2 - x1 + 1, pooled_size[1])
    out = over_bins(lambda i, j: image[:, rows[i], columns[j]].max((1, 2), initial=-np.inf), *pooled_size)
    return np.where(out == -np.inf, 0, out)


def aligned_bins(image, place, size, bins, ratio):
    """`place(y, x)` maps the region's own coordinates into the image."""
    counts = [ratio if ratio > 0 else math.ceil(length / n) for length, n in zip(size, bins, strict=True)]
    y, x = ((np.arange(n * k) + 0.5) * length / (n * k) for length, n, k in zip(size, bins, counts, strict=True))
    y, x = place(y[:, None], x)
    samples = sample_within(image, y, x) * ((y >= -1) & (y <= image.shape[1]) & (x >= -1) & (x <= image.shape[2]))
    return samples.reshape(-1, bins[0], counts[0], bins[1], counts[1]).mean((2, 4))


def own_channels(pooled):
    return np.einsum("cijij->cij", pooled.reshape(-1, *pooled.shape[1:], *pooled.shape[1:]))


@each_region
def roi_align(image, *box, pooled_size, spatial_scale, sample_ratio=-1, position_sensitive=False, aligned=False):
    x1, y1, x2, y2 = np.multiply(box, spatial_scale) - aligned / 2
    size = np.maximum([y2 - y1, x2 - x1], not aligned)
    out = aligned_bins(image, lambda y, x: (y1 + y, x1 + x), size, pooled_size, sample_ratio)
    return own_channels(out) if position_sensitive else out


@each_region
def rotated_roi_align(image, *box, pooled_size, spatial_scale, sampling_ratio=-1):
    center_x, center_y, width, height = np.multiply(box[:4], spatial_scale)

    def place(y, x):
        point = (x - width / 2 + 1j * (y - height / 2)) * np.exp(-1j * np.radians(box[4]))
        return center_y + point.imag, center_x + point.real

    return aligned_bins(image, place, (height, width), pooled_size, sampling_ratio)


@each_region
def psroi_pooling(image, *box, spatial_scale, output_dim, pooled_size):
    x1, y1, x2, y2 = (np.round(box) + np.array([0, 0, 1, 1])) * spatial_scale
    rows, columns = covering(y1, y2 - y1, pooled_size), covering(x1, x2 - x1, pooled_size)

    def mean(i, j):
        cells = image[:, rows[i], columns[j]]
        return cells.sum((1, 2)) / max(cells[0].size, 1)

    return own_channels(over_bins(mean, pooled_size, pooled_size))


def deformable_psroi_pooling(data, rois, trans=None, *, spatial_scale, sample_per_part, trans_std=0, **sizes):
    out = np.zeros((len(rois), 2, 2, 2))
    for r, c, i, j in np.ndindex(out.shape):
        x1, y1, x2, y2 = (np.round(rois[r, 1:]) + np.array([0, 0, 1, 1])) * spatial_scale - 0.5
        right, down = (0, 0) if trans is None else trans[r, 2 * c : 2 * c + 2, i, j] * trans_std
        steps = np.arange(sample_per_part) / sample_per_part
        y, x = y1 + ((i + steps) / 2 + down) * (y2 - y1), x1 + ((j + steps) / 2 + right) * (x2 - x1)
        y, x = (z[(z >= -0.5) & (z <= size - 0.5)] for z, size in zip((y, x), data.shape[2:], strict=True))
        samples = sample_within(data[int(rois[r, 0]), None, 4 * c + 2 * i + j], y[:, None], x)
        out[r, c, i, j] = samples.sum() / max(samples.size, 1)
    return out


MAPS, ROIS = (2, 8, 5, 6), ints([1, 1, 2.25, 9.25, 8], [0, 4, 3, 5, 3.75], [0, 6, 5, 19, 16])
HALVED = {"spatial_scale": 0.5, "pooled_size": (2, 2)}
NO_IMAGE_COLUMN = [Case(MAPS, (3, 4), **HALVED).raising("rois has shape")]
record(
    "ROIPooling",
    roi_pooling,
    [Case(MAPS, ROIS, spatial_scale=0.5, pooled_size=(2, 4)), Case((2, 260, 2, 2), ROIS[:1], **HALVED)],
    NO_IMAGE_COLUMN,
)
record(
    "_contrib_ROIAlign",
    roi_align,
    [
        Case((2, 3, 5, 6), ROIS, spatial_scale=0.5, pooled_size=(2, 4)),
        Case(MAPS, ROIS, sample_ratio=2, aligned=True, position_sensitive=True, **HALVED),
        Case((2, 70, 2, 2), ROIS[:1], **HALVED),
    ],
    NO_IMAGE_COLUMN,
)
TURNED = ints([1, 5, 4, 7, 5, 30], [0, 9, 2, 3, 9, -100])
record(
    "_contrib_RROIAlign",
    rotated_roi_align,
    [Case(MAPS, TURNED, **HALVED), Case(MAPS, TURNED, sampling_ratio=2, **HALVED)],
    NO_IMAGE_COLUMN,
)
SENSITIVE = {"spatial_scale": 0.5, "output_dim": 2, "pooled_size": 2}
record(
    "_contrib_PSROIPooling",
    psroi_pooling,
    [Case(MAPS, ROIS, **SENSITIVE)],
    [Case((2, 6, 5, 6), ROIS, **SENSITIVE).raising("6 channels")],
)
record(
    "_contrib_DeformablePSROIPooling",
    deformable_psroi_pooling,
    [
        Case(MAPS, ROIS, (3, 4, 2, 2), group_size=2, sample_per_part=2, trans_std=0.125, **SENSITIVE),
        Case(MAPS, ROIS, group_size=2, sample_per_part=4, no_trans=True, **SENSITIVE),
    ],
)
