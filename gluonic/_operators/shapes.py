"""Operators that rearrange, join and split arrays."""

import math
from typing import Literal

from gluonic import _primitives as p
from gluonic._base.errors import MXNetError
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import (
    always_numbered,
    as_nd_result,
    distinct_axes,
    one_axis,
    promoted,
    require,
    require_count,
)
from gluonic._operators.registry import operator
from gluonic._primitives import Shape, Value
from gluonic._primitives.steering import equal_parts

_ND_CODES = {0: "keep", -2: "rest", -3: "merge", -4: "split"}
_NPX_CODES = {-2: "keep", -3: "drop", -4: "rest", -5: "merge", -6: "split"}


def with_inferred_size(sizes: Shape, total: int) -> Shape:
    """Replace the one -1, if the total divides."""
    known = -math.prod(sizes)
    if sizes.count(-1) == 1 and known > 0 and total % known == 0:
        return tuple(total // known if size == -1 else size for size in sizes)
    return sizes


def decode_shape(codes: Shape, old: Shape, reverse: bool = False, meanings: dict[int, str] = _ND_CODES) -> Shape:
    """Apply MXNet's reshape codes, which walk along the old shape."""
    direction = -1 if reverse else 1
    pending, source, sizes = list(codes[::direction]), list(old[::direction]), []
    try:
        while pending:
            code = pending.pop(0)
            match meanings.get(code):
                case "keep":
                    sizes.append(source.pop(0))
                case "rest":
                    sizes, source = sizes + source, []
                case "merge":
                    sizes.append(source.pop(0) * source.pop(0))
                case "drop":
                    require(source.pop(0) == 1, f"code {code} in {codes} meets an axis of {old} that is not of size 1.")
                case "split":
                    whole = source.pop(0)
                    parts = with_inferred_size((pending.pop(0), pending.pop(0)), whole)
                    require(math.prod(parts) == whole, f"{codes} cannot split an axis of {old} into {parts}.")
                    sizes += parts
                case _:
                    sizes.append(code)
                    del source[:1]
    except IndexError:
        raise MXNetError(f"the codes {codes} need more axes than {old} has.") from None
    return with_inferred_size(tuple(sizes[::direction]), math.prod(old))


@operator("Reshape", "reshape")
def reshape(
    data: Value, *, shape: Shape = (), reverse: bool = False, target_shape: Shape = (), keep_highest: bool = False
) -> Value:
    """Give the data another shape: 0 keeps an axis, -1 infers it, -2 keeps the rest, -3 merges two, -4 splits."""
    if target_shape and not shape:  # the spelling of the oldest files, where 0 infers
        shape = tuple(size or -1 for size in target_shape)
        shape = (0, *shape[1:]) if keep_highest else shape
    return data.reshape(*decode_shape(shape, data.shape, reverse))


@operator("_npx_reshape", "_npi_reshape")
def npx_reshape(a: Value, *, newshape: Shape, reverse: bool = False, order: Literal["C"] = "C") -> Value:
    """Give the data another shape: -1 infers, -2 keeps, -3 drops a 1, -4 keeps the rest, -5 merges, -6 splits."""
    return a.reshape(*decode_shape(newshape, a.shape, reverse, _NPX_CODES))


@operator("reshape_like", "_npx_reshape_like")
def reshape_like(
    lhs: Value,
    rhs: Value,
    *,
    lhs_begin: int | None = None,
    lhs_end: int | None = None,
    rhs_begin: int | None = None,
    rhs_end: int | None = None,
) -> Value:
    """Give `lhs` the shape of `rhs`, or replace a range of its axes by a range of those."""
    shape = list(lhs.shape)
    shape[lhs_begin:lhs_end] = rhs.shape[rhs_begin:rhs_end]
    return lhs.reshape(*shape)


@operator("Flatten", "flatten", "_npx_batch_flatten")
def flatten(data: Value) -> Value:
    """Keep the first axis, and merge the others into one."""
    return data.as_matrix(1)


@operator("expand_dims", "_npi_expand_dims")
def expand_dims(data: Value, *, axis: int) -> Value:
    """Insert an axis of size 1."""
    axis = one_axis(axis, data.shape, extra=1)
    return data.reshape(*data.shape[:axis], 1, *data.shape[axis:])


def squeezed(a: Value, axis: Shape | None) -> Value:
    axes = [i for i, size in enumerate(a.shape) if size == 1] if axis is None else distinct_axes(axis, a.shape)
    require(all(a.shape[i] == 1 for i in axes), f"axes {axis} of {a.shape} must have size 1.")
    return a.reshape(*(size for i, size in enumerate(a.shape) if i not in axes))


@operator("squeeze")
def squeeze(data: Value, *, axis: Shape | None = None) -> Value:
    """Remove the given axes, which must have size 1, or all such axes."""
    return as_nd_result(squeezed(data, axis))


@operator("transpose")
def transpose(data: Value, *, axes: Shape = ()) -> Value:
    """Permute the axes, or by default reverse them."""
    return data.transpose(*(distinct_axes(axes, data.shape) or reversed(range(data.ndim))))


@operator("SwapAxis", "swapaxes", "_npi_swapaxes")
def swap_axes(data: Value, *, dim1: int = 0, dim2: int = 0) -> Value:
    """Exchange two axes."""
    first, second = one_axis(dim1, data.shape), one_axis(dim2, data.shape)
    return data.transpose(*({first: second, second: first}.get(axis, axis) for axis in range(data.ndim)))


@operator("broadcast_to")
def broadcast_to(data: Value, *, shape: Shape = ()) -> Value:
    """Stretch axes of size 1 to `shape`, in which 0 keeps an axis as it is."""
    padded = (1,) * (len(shape) - data.ndim) + data.shape
    return data.broadcast_to(tuple(new or old for new, old in zip(shape, padded, strict=False)))


@operator("broadcast_like", "_npx_broadcast_like")
def broadcast_like(lhs: Value, rhs: Value, *, lhs_axes: Shape | None = None, rhs_axes: Shape | None = None) -> Value:
    """Stretch `lhs` to the shape of `rhs`, or only `lhs_axes` to the sizes of `rhs_axes`."""
    if lhs_axes is None and rhs_axes is None:
        return lhs.broadcast_to(rhs.shape)
    targets, sources = distinct_axes(lhs_axes or (), lhs.shape), rhs_axes or ()
    require(
        len(targets) == len(sources) > 0, f"lhs_axes {lhs_axes} and rhs_axes {rhs_axes} must pair one or more axes."
    )
    sizes = {axis: rhs.shape[one_axis(source, rhs.shape)] for axis, source in zip(targets, sources, strict=True)}
    return lhs.broadcast_to(tuple(sizes.get(axis, size) for axis, size in enumerate(lhs.shape)))


@operator("Concat", "concat", precision="widest")
def concat(*data: Value, dim: int | None = 1, num_args: int | None = None) -> Value:
    """Join arrays along the axis `dim`, or for None, all their elements."""
    require_count("num_args", num_args, data)
    if dim is None:
        return p.concatenate(*(array.flatten() for array in promoted(*data)), axis=0)
    return p.concatenate(*promoted(*data), axis=one_axis(dim, data[0].shape))


@operator("stack", "_npi_stack", precision="widest")
def stack(*data: Value, axis: int = 0, num_args: int | None = None) -> Value:
    """Join arrays of one shape along a new axis."""
    arrays = (array.expect_shape(data[0].shape, "an input", "stacked arrays have one shape.") for array in data)
    return concat(*(expand_dims(array, axis=axis) for array in arrays), dim=axis, num_args=num_args)


@operator(
    "SliceChannel",
    "split",
    "_npx_slice_channel",
    outputs=lambda attrs: always_numbered(attrs["num_outputs"]),
)
def split(data: Value, *, num_outputs: Count, axis: int = 1, squeeze_axis: bool = False) -> list[Value]:
    """Cut an axis into equal parts. `squeeze_axis` removes the axis from parts of size 1."""
    axis = one_axis(axis, data.shape)
    width, rest = divmod(data.shape[axis], num_outputs)
    require(width and not rest, f"axis {axis} of {data.shape} does not split into {num_outputs} equal parts.")
    parts = equal_parts(data, axis, num_outputs)
    return [squeeze(part, axis=(axis,)) for part in parts] if squeeze_axis else parts
