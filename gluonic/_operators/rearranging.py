"""Operators that repeat, reverse, pad and regroup an array's elements."""

import itertools
import math
import numbers
from collections.abc import Sequence
from typing import Any, Literal

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.errors import MXNetValueError
from gluonic._ext.modes import is_np_shape
from gluonic._operators.attributes import Count, Scalar
from gluonic._operators.binding import Family
from gluonic._operators.helpers import distinct_axes, numbered_outputs, one_axis, require, require_outputs
from gluonic._operators.registry import Attributes, front_end, operator
from gluonic._operators.shapes import concat, squeeze
from gluonic._primitives import Shape, Value
from gluonic._primitives.shaping import flip
from gluonic._primitives.steering import partition


def interleaved(first: Sequence[int], second: Sequence[int]) -> Shape:
    return tuple(itertools.chain(*zip(first, second, strict=True)))


@operator("tile")
def tile(data: Value, *, reps: Shape) -> Value:
    """Repeat the whole array `reps` times along each axis. The shorter of the shape and `reps` gains leading ones."""
    require(
        min(reps, default=1) >= (not is_np_shape()), f"reps {reps} must be positive, or under np_shape not negative."
    )
    return tiled(data, reps)


def tiled(data: Value, reps: Shape) -> Value:
    ones = (1,) * max(len(reps), data.ndim)
    reps, sizes = (ones[len(given) :] + given for given in (reps, data.shape))
    copies = data.reshape(*interleaved(ones, sizes)).broadcast_to(interleaved(reps, sizes))
    return copies.reshape(*(count * size for count, size in zip(reps, sizes, strict=True)))


@operator("repeat", "_np_repeat", "_npi_repeat")
def repeat(data: Value, *, repeats: int, axis: int | None = None) -> Value:
    """Repeat each element along `axis`, by default those of the flattened array."""
    require(repeats >= 0, f"repeats must not be negative, but is {repeats}.")
    data = data.flatten() if axis is None else data
    axis = one_axis(axis or 0, data.shape)
    shape, size = data.shape, data.shape[axis]
    copies = data.reshape(*p.with_size(shape, axis, size, 1)).broadcast_to(p.with_size(shape, axis, size, repeats))
    return copies.reshape(*p.with_size(shape, axis, size * repeats))


@operator("reverse", "flip")
def reverse(data: Value, *, axis: Shape) -> Value:
    """Reverse the order of the elements along each of the given axes."""
    return flip(data, *distinct_axes(axis, data.shape))


@operator("broadcast_axis", "broadcast_axes")
def broadcast_axis(data: Value, *, axis: Shape = (), size: Shape = ()) -> Value:
    """Stretch the given axes, which have size 1, to the given sizes."""
    require(len(axis) == len(size), f"axis {axis} and size {size} must be equally long.")
    sizes = dict(zip(distinct_axes(axis, data.shape), size, strict=True))
    return data.broadcast_to(tuple(sizes.get(index, old) for index, old in enumerate(data.shape)))


def _margins(data: Value, axis: int, before: int, after: int, mode: str) -> tuple[Value, Value]:
    size = data.shape[axis]
    require(
        size > (0 if mode == "edge" else max(before, after)),
        f"axis {axis} of {data.shape} is too short for {mode!r} padding of {before} and {after}.",
    )
    if mode == "edge":
        first, last = p.slice_along(data, axis, 0, 1), p.slice_along(data, axis, size - 1, size)
        shapes = p.with_size(data.shape, axis, before), p.with_size(data.shape, axis, after)
        return first.broadcast_to(shapes[0]), last.broadcast_to(shapes[1])
    first, last = p.slice_along(data, axis, 1, before + 1), p.slice_along(data, axis, size - 1 - after, size - 1)
    return flip(first, axis), flip(last, axis)


@operator("Pad", "pad", "_npx_pad")
def pad(
    data: Value, *, mode: Literal["constant", "edge", "reflect"], pad_width: Shape, constant_value: Scalar = 0
) -> Value:
    """Surround the data with a constant, its edges or its mirror image. `pad_width` has (before, after) by axis."""
    require(
        len(pad_width) == 2 * data.ndim and min(pad_width, default=0) >= 0,
        f"pad_width {pad_width} must have two widths, not negative, for each axis of {data.shape}.",
    )
    befores, afters = pad_width[::2], pad_width[1::2]
    if mode == "constant":
        shape = tuple(map(sum, zip(befores, data.shape, afters, strict=True)))
        canvas = constant_value.astype(data.dtype).broadcast_to(shape)
        return p.update_window(canvas, data, starts=befores, steps=(1,) * data.ndim)
    for axis, (before, after) in enumerate(zip(befores, afters, strict=True)):
        if before or after:
            first, last = _margins(data, axis, before, after, mode)
            data = p.concatenate(first, data, last, axis=axis)
    return data


@operator("depth_to_space")
def depth_to_space(data: Value, *, block_size: Count) -> Value:
    """Spread the channels of (N, C, H, W) over square blocks, giving (N, C / block², H * block, W * block)."""
    require(
        data.ndim == 4 and all(data.shape[1:]) and data.shape[1] % block_size**2 == 0,
        f"data {data.shape} must be images (N, C, H, W), with C a multiple of {block_size**2}, block_size squared.",
    )
    batch, channels, height, width = data.shape
    depth = channels // block_size**2
    blocks = data.reshape(batch, block_size, block_size, depth, height, width).transpose(0, 3, 4, 1, 5, 2)
    return blocks.reshape(batch, depth, height * block_size, width * block_size)


@operator("space_to_depth")
def space_to_depth(data: Value, *, block_size: Count) -> Value:
    """Fold square blocks of (N, C, H, W) into the channels: the inverse of `depth_to_space`."""
    require(
        data.ndim == 4 and all(data.shape[1:]) and not any(size % block_size for size in data.shape[2:]),
        f"data {data.shape} must be images (N, C, H, W), with H and W multiples of block_size, {block_size}.",
    )
    batch, channels, height, width = *data.shape[:2], data.shape[2] // block_size, data.shape[3] // block_size
    blocks = data.reshape(batch, channels, height, block_size, width, block_size).transpose(0, 3, 5, 1, 2, 4)
    return blocks.reshape(batch, channels * block_size**2, height, width)


def part_names(attrs: Attributes) -> list[str]:
    return numbered_outputs(attrs["sections"] if attrs["sections"] > 0 else len(attrs["indices"]))


@operator("_split_v2", "_npi_array_split", outputs=part_names)
def split_at(data: Value, *, indices: Shape = (), axis: int = 1, squeeze_axis: bool = False, sections: int = 0) -> Any:
    """Cut an axis into `sections` parts as equal as can be, or else into parts that start at `indices`."""
    axis = one_axis(axis, data.shape)
    size = data.shape[axis]
    require(sections > 0 or (indices and sections == 0), "give a positive number of sections, or indices.")
    if sections:
        require_outputs(sections)
        width, longer = divmod(size, sections)
        indices = tuple(part * width + min(part, longer) for part in range(sections))
    spans = [range(size)[start:stop] for start, stop in itertools.pairwise((*indices, size))]
    if sum(map(len, spans)) == size and not any(a.stop > b.stop for a, b in itertools.pairwise(spans)):
        parts = partition(data, axis=axis, sizes=tuple(map(len, spans)))
    else:
        parts = [p.slice_along(data, axis, span.start, span.start + len(span)) for span in spans]
    return [squeeze(part, axis=(axis,)) for part in parts] if squeeze_axis else parts


@front_end("nd.split_v2")
def split_v2(family: Family, ary: Any, indices_or_sections: Any, axis: int = 0, squeeze_axis: bool = False) -> Any:
    """Cut an axis into that many equal parts, or at the given indices."""
    if not isinstance(indices_or_sections, numbers.Integral):
        return family["_split_v2"](ary, (0, *indices_or_sections), axis, squeeze_axis)
    shape = getattr(ary, "shape", None)
    if indices_or_sections < 1 or (shape and shape[one_axis(axis, shape)] % indices_or_sections):
        raise MXNetValueError(f"split_v2: axis {axis} does not split into {indices_or_sections} equal parts.")
    return family["_split_v2"](ary, (), axis, squeeze_axis, indices_or_sections)


@operator("_rnn_param_concat", "_npi_rnn_param_concat", precision="widest")
def rnn_param_concat(*data: Value, dim: int = 1, num_args: int | None = None) -> Value:
    """Join the flattened parameters of a recurrent layer along the axis `dim`."""
    return concat(*data, dim=dim, num_args=num_args)


@front_end("nd.concatenate")
def concatenate(family: Family, arrays: Sequence[Any], axis: int = 0, always_copy: bool = True) -> Any:
    """Join a list of arrays along an axis. Without `always_copy`, a single array is returned itself."""
    return arrays[0] if len(arrays) == 1 and not always_copy else family["concat"](*arrays, dim=axis)


@front_end("nd.moveaxis")
def moveaxis(family: Family, tensor: Any, source: Any, destination: Any) -> Any:
    """Move an axis, or several, to new places. The others keep their order."""
    rank = tensor.ndim
    given = [[axes] if isinstance(axes, numbers.Integral) else list(axes) for axes in (source, destination)]
    sources, targets = ([axis % rank for axis in axes if -rank <= axis < rank] for axes in given)
    if len({*map(len, given), len(set(sources)), len(set(targets))}) > 1:
        raise MXNetValueError(
            f"moveaxis: {source} and {destination} must name equally many distinct axes of {tensor.shape}."
        )
    moved, others = dict(zip(targets, sources, strict=True)), (axis for axis in range(rank) if axis not in sources)
    return family["transpose"](tensor, axes=[moved[axis] if axis in moved else next(others) for axis in range(rank)])


def taken_from_matrices(matrices: Value, places: Value) -> Value:
    flat = matrices.reshape(*matrices.shape[:-2], math.prod(matrices.shape[-2:]))
    return p.gather(flat, places, axis=flat.ndim - 1)


def placed_in_matrices(vectors: Value, places: Value, size: int) -> Value:
    """Return a square matrix of zeros for each vector, with its elements at the given places."""
    blank = p.full((*vectors.shape[:-1], size * size), 0, vectors.dtype)
    return p.scatter_set(blank, vectors, places, axis=vectors.ndim - 1).reshape(*vectors.shape[:-1], size, size)


def _diagonal_window(shape: Shape, k: int) -> dict[str, Shape]:
    """Return where the `k`-th diagonal above the main one lies, once the last two axes are merged."""
    *stack, rows, columns = shape
    count = max(0, min(rows + min(k, 0), columns - max(k, 0)))
    starts, steps = (0,) * len(stack), (1,) * len(stack)
    return {
        "starts": (*starts, max(k, -k * columns) if count else 0),
        "sizes": (*stack, count),
        "steps": (*steps, columns + 1),
    }


def diagonals(matrices: Value, k: int = 0) -> Value:
    flat = matrices.reshape(*matrices.shape[:-2], math.prod(matrices.shape[-2:]))
    return p.window(flat, **_diagonal_window(matrices.shape, k))


def diagonal_matrices(vectors: Value, k: int = 0) -> Value:
    stack, size = vectors.shape[:-1], vectors.shape[-1] + abs(k)
    place = _diagonal_window((*stack, size, size), k)
    blank = p.full((*stack, size * size), 0, vectors.dtype)
    return p.update_window(blank, vectors, starts=place["starts"], steps=place["steps"]).reshape(*stack, size, size)


@operator("diag")
def diag(data: Value, *, k: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """Make a matrix with a vector on its `k`-th diagonal, or take that diagonal of two axes, as the last axis."""
    if data.ndim == 1:
        return diagonal_matrices(data, k)
    pair = distinct_axes((axis1, axis2), data.shape)
    taken = diagonals(data.transpose(*(axis for axis in range(data.ndim) if axis not in pair), *pair), k)
    require(taken.shape[-1] or not k, f"axes {pair} of {data.shape} have no diagonal {k}.")
    return taken


@operator("shape_array", "_npx_shape_array")
def shape_array(data: Value) -> Value:
    """Return the shape as an int64 vector."""
    return p.constant(data.shape, dtypes.int64)


@operator("size_array")
def size_array(data: Value) -> Value:
    """Return the number of elements as an int64 vector of one element."""
    return p.constant([data.size], dtypes.int64)
