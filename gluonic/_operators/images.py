"""Operators on images of (height, width, channels), or batches of them. Pixels run from 0 to 255."""

import functools
import math
from collections.abc import Callable

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import in_floats, require
from gluonic._operators.registry import Body, operator
from gluonic._primitives import Shape, Value, f

Floats = tuple[float, ...]
Adjustment = Callable[[Value, Value], Value]

_LUMA = (0.299, 0.587, 0.114)
# The principal components of ImageNet's pixels, as columns, times their eigenvalues (Krizhevsky et al., 2012).
_LIGHTING = np.array([[-0.5675, 0.7192, 0.4009], [-0.5808, -0.0045, -0.8140], [-0.5836, -0.6948, 0.4203]]) * (
    55.46,
    4.794,
    1.148,
)


def _image_operator(name: str) -> Callable[[Body], Body]:
    return operator(f"_image_{name}", f"_npx__image_{name}")


def _height_axis(data: Value) -> int:
    require(data.ndim in (3, 4), f"data must be an image or a batch of images, but has shape {data.shape}.")
    return data.ndim - 3


def _as_pixels(x: Value, dtype: dtypes.DType) -> Value:
    if dtypes.is_float(dtype):
        return x.astype(dtype)
    require(dtype != dtypes.bool_, "an image must hold integers or floats, not bool.")
    limits = np.iinfo(dtype)
    return f.minimum(f.maximum(x, limits.min), limits.max).astype(dtype)


def _draw(low: float, high: float, shape: Shape = ()) -> Value:
    return p.uniform(p.random_state(), shape=shape, dtype=dtypes.float32) * (high - low) + low


@_image_operator("to_tensor")
def to_tensor(data: Value) -> Value:
    """Move the channels before the height, and scale the pixels to float32 from 0 to 1."""
    return data.move_axis(-1, _height_axis(data)).astype(dtypes.float32) / 255


@_image_operator("normalize")
def normalize(data: Value, *, mean: Floats = (0,), std: Floats = (1,)) -> Value:
    """Return (x - mean) / std for tensors of (channels, height, width). Give one number, or one for each channel."""
    channels = data.shape[_height_axis(data)]
    dtype, (x,) = in_floats(data)
    for name, numbers in (("mean", mean), ("std", std)):
        require(len(numbers) in (1, channels), f"{name} is {numbers}, but data {data.shape} has {channels} channels.")
    center, spread = (p.constant(numbers, x.dtype).reshape(len(numbers), 1, 1) for numbers in (mean, std))
    return ((x - center) / spread).astype(dtype)


@_image_operator("crop")
def crop(data: Value, *, x: int, y: int, width: Count, height: Count) -> Value:
    """Cut out the rectangle whose top left corner is (x, y)."""
    axis = _height_axis(data)
    rows, columns = data.shape[axis : axis + 2]
    fits = 0 <= x <= columns - width and 0 <= y <= rows - height
    require(fits, f"a rectangle {width} wide and {height} high at ({x}, {y}) does not fit in {data.shape}.")
    return p.slice_along(p.slice_along(data, axis, y, y + height), axis + 1, x, x + width)


def _flipped(data: Value, offset: int) -> Value:
    axis = _height_axis(data) + offset
    starts = p.with_size((0,) * data.ndim, axis, max(data.shape[axis] - 1, 0))
    return p.window(data, starts=starts, sizes=data.shape, steps=p.with_size((1,) * data.ndim, axis, -1))


def _define_flips(name: str, offset: int) -> None:
    def always(data: Value) -> Value:
        return _flipped(data, offset)

    def sometimes(data: Value, *, p: float = 0.5) -> Value:
        require(0 <= p <= 1, f"p must lie between 0 and 1, but is {p}.")
        return f.where(f.less(_draw(0, 1), p), _flipped(data, offset), data)

    always.__doc__ = f"Exchange the image's {name.replace('_', ' and ')}."
    sometimes.__doc__ = f"With probability `p`, exchange the image's {name.replace('_', ' and ')}."
    _image_operator(f"flip_{name}")(always)
    _image_operator(f"random_flip_{name}")(sometimes)


_define_flips("top_bottom", 0)
_define_flips("left_right", 1)


def _cubic(distance: Value) -> Value:
    near = (1.25 * distance - 2.25) * distance * distance + 1
    return f.where(f.less_equal(distance, 1), near, ((-0.75 * distance + 3.75) * distance - 6) * distance + 3)


def _lanczos(distance: Value) -> Value:
    angle = f.maximum(distance, 1e-6) * math.pi
    return f.sin(angle) * f.sin(angle / 4) / (angle * angle / 4)


_FILTERS: dict[int, tuple[int, Callable[[Value], Value]]] = {1: (2, lambda d: 1 - d), 2: (4, _cubic), 4: (8, _lanczos)}


def _resampled(x: Value, axis: int, start: Value, length: Value, count: int, interp: int) -> Value:
    """Stretch `length` positions from `start` over `count`, with OpenCV's filters. The edges repeat."""
    scale, turns = length / count, p.iota(size=count).astype(dtypes.float64).reshape(count, 1)
    if interp == 0:
        positions, weights = f.floor(turns * scale), p.full((count, 1), 1, dtypes.float64)
    elif interp == 3:  # each source pixel counts by how much of it the target pixel covers
        positions = f.floor(turns * scale) + p.iota(size=-(-x.shape[axis] // count) + 1).astype(dtypes.float64)
        weights = f.relu(f.minimum(positions + 1, (turns + 1) * scale) - f.maximum(positions, turns * scale))
    else:
        taps, weigh = _FILTERS[interp]
        center = (turns + 0.5) * scale - 0.5
        positions = f.floor(center) + (p.iota(size=taps) - (taps // 2 - 1)).astype(dtypes.float64)
        weights = weigh(f.abs(positions - center))
    weights = (weights / p.reduce("sum", weights, (1,))).astype(x.dtype)
    positions = f.minimum(f.maximum(start + f.minimum(f.maximum(positions, 0), length - 1), 0), x.shape[axis] - 1)
    terms = (
        p.gather(x, p.slice_along(positions, 1, tap, tap + 1).flatten().astype(dtypes.int64), axis=axis)
        * p.slice_along(weights, 1, tap, tap + 1).reshape(count, *(1,) * (x.ndim - axis - 1))
        for tap in range(positions.shape[1])
    )
    return functools.reduce(f.add, terms)


def _resized(data: Value, box: list[tuple[Value, Value]], height: int, width: int, interp: int) -> Value:
    """`box` has the (start, length) of the source along the height, then along the width."""
    require(interp in range(5), f"interp is {interp}: use 0 (nearest), 1 (linear), 2 (cubic), 3 (area) or 4 (Lanczos).")
    require(min(height, width) > 0 and data.size, f"cannot resize {data.shape} to {width} wide and {height} high.")
    x = data.astype(dtypes.float32) if data.dtype.itemsize < 4 else in_floats(data)[1][0]
    for axis, (start, length), count in zip((data.ndim - 3, data.ndim - 2), box, (height, width), strict=True):
        x = _resampled(x, axis, start, length, count, interp)
    return _as_pixels(x if dtypes.is_float(data.dtype) else f.round(x), data.dtype)


def _number(value: float) -> Value:
    return p.constant(value, dtypes.float64)


@_image_operator("resize")
def resize(data: Value, *, size: Shape = (), keep_ratio: bool = False, interp: int = 1) -> Value:
    """Resize to `size`, which is (width, height). One number is both, or with `keep_ratio` the shorter side."""
    rows, columns = data.shape[_height_axis(data) : -1]
    require(len(size) in (1, 2) and rows and columns, f"cannot resize {data.shape} to {size}: give one or two sizes.")
    width, height = size[0], size[-1]
    if keep_ratio and len(size) == 1:
        width, height = (side * size[0] // min(rows, columns) for side in (columns, rows))
    return _resized(data, [(_number(0), _number(side)) for side in (rows, columns)], height, width, interp)


def _placed(side: int, length: Value, within: Floats) -> tuple[Value, Value]:
    require(len(within) == 2 and 0 <= within[0] <= within[1] <= 1, f"the range {within} must lie within (0, 1).")
    return f.floor(_draw(within[0], within[1]).astype(dtypes.float64) * (side - length)), length


def _fitted(rows: int, columns: int, height: int, width: int) -> tuple[int, int]:
    """Return a rectangle's height and width, shrunk in proportion if it is larger than the image."""
    shrink = min(1, rows / height, columns / width)
    return max(1, int(height * shrink)), max(1, int(width * shrink))


@_image_operator("random_crop")
def random_crop(
    data: Value, *, xrange: Floats = (0, 1), yrange: Floats = (0, 1), width: Count, height: Count, interp: int = 1
) -> Value:
    """Cut out a rectangle at a random place. From an image that is too small, cut a similar one and enlarge it."""
    rows, columns = data.shape[_height_axis(data) : -1]
    lengths = _fitted(rows, columns, height, width)
    box = [*map(_placed, (rows, columns), map(_number, lengths), (yrange, xrange))]
    return _resized(data, box, height, width, 0 if lengths == (height, width) else interp)


@_image_operator("random_resized_crop")
def random_resized_crop(
    data: Value,
    *,
    width: Count,
    height: Count,
    area: Floats = (0.08, 1.0),
    ratio: Floats = (3 / 4, 4 / 3),
    interp: int = 1,
    max_trial: Count = 10,
    xrange: Floats = (0, 1),
    yrange: Floats = (0, 1),
) -> Value:
    """Cut out a random share `area` of the image, of a random width to height `ratio`, and resize it.

    If none of `max_trial` draws fits, the centre is cut out. The ranges limit a draw's place, as in `random_crop`.
    """
    rows, columns = data.shape[_height_axis(data) : -1]
    require(len(area) == len(ratio) == 2 and min(*area, *ratio) > 0, f"area {area} and ratio {ratio} must be ranges.")
    size = _draw(area[0], area[1], (max_trial,)).astype(dtypes.float64) * (rows * columns)
    aspect = f.exp(_draw(math.log(ratio[0]), math.log(ratio[1]), (max_trial,))).astype(dtypes.float64)
    tall, wide = (f.maximum(f.round(f.sqrt(squared)), 1) for squared in (size / aspect, size * aspect))
    fits = f.logical_and(f.less_equal(tall, rows), f.less_equal(wide, columns))
    first_fit, box = p.reduce("argmax", fits, (0,)), []
    has_fit = p.gather(fits, first_fit, axis=0).reshape()
    central = _fitted(rows, columns, height, width)
    for draws, side, within, length in zip((tall, wide), (rows, columns), (yrange, xrange), central, strict=True):
        start, drawn = _placed(side, p.gather(draws, first_fit, axis=0).reshape(), within)
        box.append((f.where(has_fit, start, (side - length) // 2), f.where(has_fit, drawn, length)))
    return _resized(data, box, height, width, interp)


def _grey(x: Value) -> Value:
    return p.reduce("sum", x * p.constant(_LUMA, x.dtype), (-1,)) if x.shape[-1] == 3 else x


def _brightness(x: Value, factor: Value) -> Value:
    return x * factor


def _contrast(x: Value, factor: Value) -> Value:
    return x * factor + p.mean(_grey(x), (-3, -2, -1)) * (1 - factor)


def _saturation(x: Value, factor: Value) -> Value:
    return x * factor + _grey(x) * (1 - factor)


def _hue(x: Value, turns: Value) -> Value:
    """Turn the colour wheel, which keeps each pixel's largest and smallest channel values."""
    if x.shape[-1] == 1:
        return x
    red, green, blue = (p.slice_along(x, x.ndim - 1, channel, channel + 1) for channel in range(3))
    top = p.reduce("max", x, (-1,))
    chroma = top - p.reduce("min", x, (-1,))
    others = f.where(f.equal(top, green), blue - red + 2 * chroma, red - green + 4 * chroma)
    sextant = f.where(f.equal(top, red), green - blue, others) / f.where(f.equal(chroma, 0), 1, chroma)
    place = f.mod(sextant + 6 * turns + p.constant((5, 3, 1), x.dtype), 6)
    return top - chroma * f.minimum(f.relu(f.minimum(place, 4 - place)), 1)


def _lighting(x: Value, strengths: Value) -> Value:
    return x + (p.constant(_LIGHTING, x.dtype) @ strengths.reshape(3, 1)).flatten() if x.shape[-1] == 3 else x


def _adjusted(data: Value, adjust: Adjustment, amount: Value) -> Value:
    _height_axis(data)
    require(data.shape[-1] in (1, 3), f"an image has 1 or 3 channels, but data has shape {data.shape}.")
    x = data.astype(dtypes.float64 if data.dtype == dtypes.float64 else dtypes.float32)
    return _as_pixels(adjust(x, amount.astype(x.dtype)), data.dtype)


def _define_random(name: str, adjust: Adjustment, meaning: str) -> None:
    def body(data: Value, *, min_factor: float, max_factor: float) -> Value:
        require(min_factor <= max_factor, f"min_factor {min_factor} must not exceed max_factor {max_factor}.")
        return _adjusted(data, adjust, _draw(min_factor, max_factor))

    body.__doc__ = f"{meaning} by a factor drawn between `min_factor` and `max_factor`."
    _image_operator(f"random_{name}")(body)


_define_random("brightness", _brightness, "Scale the pixels")
_define_random("contrast", _contrast, "Scale the pixels' distance from the mean grey")
_define_random("saturation", _saturation, "Scale the pixels' distance from their own grey")
_define_random("hue", _hue, "Turn the colour wheel, in whole turns,")


@_image_operator("random_color_jitter")
def random_color_jitter(data: Value, *, brightness: float, contrast: float, saturation: float, hue: float) -> Value:
    """Change the brightness, contrast, saturation and hue, in random order, each by up to the given amount."""
    spans = {_brightness: (1, brightness), _contrast: (1, contrast), _saturation: (1, saturation), _hue: (0, hue)}
    require(all(span >= 0 for _, span in spans.values()), "the amounts must not be negative.")
    amounts = {adjust: _draw(usual - span, usual + span) for adjust, (usual, span) in spans.items() if span}
    order = p.permutation(p.random_state(), size=len(amounts))
    for turn in range(len(amounts)):
        before, chosen = data, p.slice_along(order, 0, turn, turn + 1).reshape()
        for number, (adjust, amount) in enumerate(amounts.items()):
            data = f.where(f.equal(chosen, number), _adjusted(before, adjust, amount), data)
    return data


@_image_operator("adjust_lighting")
def adjust_lighting(data: Value, *, alpha: Floats) -> Value:
    """Add `alpha` times each of the three principal components of natural colours."""
    require(len(alpha) == 3, f"alpha must have three numbers, but is {alpha}.")
    return _adjusted(data, _lighting, p.constant(alpha, dtypes.float64))


@_image_operator("random_lighting")
def random_lighting(data: Value, *, alpha_std: float = 0.05) -> Value:
    """Apply `adjust_lighting` with an `alpha` drawn from a normal distribution."""
    dtype = dtypes.float64 if data.dtype == dtypes.float64 else dtypes.float32
    return _adjusted(data, _lighting, p.normal(p.random_state(), shape=(3,), dtype=dtype) * alpha_std)
