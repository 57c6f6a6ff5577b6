"""Functions of `np` that repeat, reverse, roll, pad and pick an array's elements."""

import math
import numbers
from typing import Any, Literal

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.errors import MXNetValueError
from gluonic._ext.modes import api_level
from gluonic._operators import rearranging
from gluonic._operators.binding import Family
from gluonic._operators.helpers import distinct_axes, float_to_compute_in, one_axis
from gluonic._operators.numpy.calling import as_vector, np_operator, on_host, require_value
from gluonic._operators.registry import front_end, operator
from gluonic._operators.shapes import swap_axes
from gluonic._primitives import Shape, Value, f, shaping


@np_operator("_npi_tile", functions="np.tile")
def tile(A: Value, *, reps: Shape) -> Value:
    """Repeat the whole array `reps` times along each axis. The shorter of the shape and `reps` gains leading ones."""
    require_value(min(reps, default=0) >= 0, f"reps {reps} must not be negative.")
    return rearranging.tiled(A, reps)


@operator("_npi_repeats")
def repeat_each(data: Value, *, repeats: Shape, axis: int | None = None) -> Value:
    """Repeat each element along `axis` its own number of times, by default those of the flattened array."""
    if len(repeats) == 1:
        return rearranging.repeat(data, repeats=repeats[0], axis=axis)
    data = data.flatten() if axis is None else data
    axis = one_axis(axis or 0, data.shape)
    require_value(
        len(repeats) == data.shape[axis] and min(repeats, default=0) >= 0,
        f"repeats must have a count, not negative, for each of the {data.shape[axis]} elements.",
    )
    return p.gather(data, p.constant(np.arange(len(repeats)).repeat(repeats), dtypes.int64), axis=axis)


@front_end("np.repeat")
def repeat(family: Family, a: Any, repeats: Any, axis: int | None = None) -> Any:
    """Repeat each element along `axis`, by default those of the flattened array: all alike, or each by its count."""
    counts = on_host(repeats)
    a = family.convert(a)
    if isinstance(counts, numbers.Real):
        return family["repeat"](a, counts, axis)
    if not axis:
        return family["_npi_repeats"](a, counts, axis)
    swap = family["_npi_swapaxes"]  # MXNet's operator, which an exported graph may meet, knows only the first axis
    return swap(family["_npi_repeats"](swap(a, 0, axis), counts, 0), 0, axis)


@front_end("np.resize")
def resize(family: Family, a: Any, new_shape: Any) -> Any:
    """Fill a new shape with the elements, over and over. Without elements, fill it with zeros."""
    a, shape = family.convert(a), (new_shape,) if isinstance(new_shape, numbers.Integral) else tuple(new_shape)
    require_value(min(shape, default=0) >= 0, f"resize: new_shape {shape} must have no negative size.")
    if getattr(a, "size", None) == 0:
        return family["_npi_zeros"](shape, a.dtype)
    turns = family["_np_reshape"](family["_arange"](math.prod(shape), dtype=dtypes.int64), shape)
    return take(family, a, turns, mode="wrap")


@operator("_npi_flip")
def flipped(data: Value, *, axis: Shape | None = ()) -> Value:
    """Reverse the order of the elements along the given axes, or for None along all."""
    return shaping.flip(data, *(range(data.ndim) if axis is None else distinct_axes(axis, data.shape)))


@front_end("np.flip")
def flip(family: Family, m: Any, axis: Any = None, out: Any = None) -> Any:
    """Reverse the order of the elements along the given axes, by default all."""
    return family["_npi_flip"](family.convert(m), axis, out=out)


@front_end("np.flipud")
def flipud(family: Family, m: Any) -> Any:
    """Reverse the first axis."""
    return family["_npi_flip"](family.convert(m), 0)


@front_end("np.fliplr")
def fliplr(family: Family, m: Any) -> Any:
    """Reverse the second axis."""
    return family["_npi_flip"](family.convert(m), 1)


@operator("_npi_rot90")
def rotated(m: Value, *, k: int = 1, axes: Shape = (0, 1)) -> Value:
    """Rotate by `k` quarter turns, from the first of two axes towards the second."""
    require_value(len(axes) == 2, f"axes must be two, not {axes}.")
    first, second = distinct_axes(axes, m.shape)
    mirrored = shaping.flip(m, *((), (second,), (first, second), (first,))[k % 4])
    return swap_axes(mirrored, dim1=first, dim2=second) if k % 2 else mirrored


@front_end("np.rot90")
def rot90(family: Family, m: Any, k: int = 1, axes: Any = (0, 1)) -> Any:
    """Rotate by `k` quarter turns, from the first of two axes towards the second."""
    return family["_npi_rot90"](family.convert(m), k, axes)


@np_operator("_np_roll", "_npi_roll", functions="np.roll")
def roll(a: Value, *, shift: Shape, axis: Shape | None = None) -> Value:
    """Move the elements on along the given axes, by default in the flattened array. The last ones come round."""
    if axis is None:
        return roll(a.flatten(), shift=shift, axis=(0,)).reshape(*a.shape)
    require_value(len({len(shift), len(axis)} - {1}) < 2, f"shift {shift} and axis {axis} differ in length.")
    for steps, given in zip(*(each.tolist() for each in np.broadcast_arrays(shift, axis)), strict=True):
        along = one_axis(given, a.shape)
        if (size := a.shape[along]) and (cut := -steps % size):
            a = p.concatenate(p.slice_along(a, along, cut, size), p.slice_along(a, along, 0, cut), axis=along)
    return a


def _pairs(given: Any, name: str, shape: Shape) -> list[list[Any]]:
    """Return (before, after) for each axis."""
    try:
        array = np.asarray(given)
        if array.dtype.kind in ("iu" if name == "pad_width" and array.size else "biuf"):
            return np.broadcast_to(array, (len(shape), 2)).tolist()
    except ValueError:
        pass
    raise MXNetValueError(f"{name} {given} must be a number, a pair, or a pair for each axis of {shape}.")


def _statistic(data: Value, axis: int, mode: str) -> Value:
    if mode != "mean":
        return p.reduce(mode[:3], data, (axis,))
    mean = p.mean(data.astype(float_to_compute_in(data.dtype)), (axis,))
    return (mean if dtypes.is_float(data.dtype) else f.rint(mean)).astype(data.dtype)


@operator("_npi_pad")
def padded(
    data: Value,
    *,
    pad_width: tuple,
    mode: Literal["constant", "edge", "reflect", "symmetric", "wrap", "maximum", "minimum", "mean"] = "constant",
    constant_values: tuple = 0,  # type: ignore[assignment]
    constant_value: float | None = None,
    reflect_type: Literal["even"] = "even",
) -> Value:
    """Extend each axis at both ends, as NumPy's `pad` does. 1.9.1's files spell the constant `constant_value`."""
    widths = _pairs(pad_width, "pad_width", data.shape)
    constants = _pairs(constant_values if constant_value is None else constant_value, "constant_values", data.shape)
    require_value(all(min(pair) >= 0 for pair in widths), f"pad_width {pad_width} must not be negative.")
    if mode == "constant" and len({number for pair in constants for number in pair}) == 1:  # one copy, not one an axis
        filling = p.constant(constants[0][0], data.dtype)
        return rearranging.pad(data, mode=mode, pad_width=sum(map(tuple, widths), ()), constant_value=filling)
    for axis, pair in enumerate(widths):
        if not any(pair):
            continue
        require_value(data.shape[axis] or mode == "constant", f"{mode!r} cannot extend an empty axis of {data.shape}.")
        if mode in ("edge", "reflect", "symmetric", "wrap"):
            sources = np.pad(np.arange(data.shape[axis]), pair, mode)
            data = p.gather(data, p.constant(sources, dtypes.int64), axis=axis)
            continue
        fillings = (
            p.constant(number, data.dtype) if mode == "constant" else _statistic(data, axis, mode)
            for number in constants[axis]
        )
        head, tail = (x.broadcast_to(p.with_size(data.shape, axis, n)) for x, n in zip(fillings, pair, strict=True))
        data = p.concatenate(head, data, tail, axis=axis)
    return data


@front_end("np.pad")
def pad(family: Family, x: Any, pad_width: Any = None, mode: str = "constant", **kwargs: Any) -> Any:
    """Extend each axis at both ends: with `constant_values`, the edge, a mirror image, a wrap or a statistic."""
    given = {key: on_host(value) for key, value in kwargs.items()}
    stray = given.keys() - {{"constant": "constant_values"}.get(mode, "reflect_type"), "name"}
    require_value(all(given[key] is None for key in stray), f"pad: mode {mode!r} takes no {', '.join(sorted(stray))}.")
    if api_level() == 1 and isinstance(given.get("constant_values"), numbers.Real):
        given["constant_value"] = given.pop("constant_values")
    return family["_npi_pad"](family.convert(x), pad_width=on_host(pad_width), mode=mode, **given)


@front_end("np.take")
def take(family: Family, a: Any, indices: Any, axis: int | None = None, mode: str = "raise", out: Any = None) -> Any:
    """Select along an axis, by default from the flattened array. `mode` may also 'clip' or 'wrap' bad indices."""
    source = as_vector(family, a) if axis is None else family.convert(a)
    return family["_npi_take"](source, family.convert(indices), axis or 0, mode, out=out)


@front_end("np.take_along_axis")
def take_along_axis(family: Family, arr: Any, indices: Any, axis: int | None = -1) -> Any:
    """Select from each line along `axis` by the matching line of `indices`, such as `argsort` gives."""
    if axis is None:
        return take(family, arr, indices)
    arr, indices = family.convert(arr), family.convert(indices)
    require_value(arr.ndim == indices.ndim, f"take_along_axis: {arr.shape} and {indices.shape} differ in rank.")
    lines = [
        family["_np_reshape"](family["_arange"](size, dtype=dtypes.int64), p.with_size((1,) * arr.ndim, other, size))
        for other, size in enumerate(arr.shape)
    ]
    lines[one_axis(axis, arr.shape)] = family["cast"](indices, dtypes.int64)
    return family["gather_nd"](arr, family["stack"](*family.public("np", "broadcast_arrays")(*lines)))
