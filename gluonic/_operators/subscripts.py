"""What `x[key]` and `x[key] = value` run.

A key's *form* is the key as an attribute, which holds for any shape: None adds an axis, (start, stop, step) is a slice,
an integer picks one position, "..." is the ellipsis, and "array" takes the next of the index arrays. (k,) takes the
next too, as row-major places in k axes, which is what a mask becomes.

It is resolved against a shape into a *pattern*, with one item for each axis of the input or the result. There, a slice
is (start, size, step), and no integer is negative. A pattern without arrays is *basic*.
"""

import itertools
import math
import operator as python
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.errors import MXNetError, MXNetIndexError
from gluonic._operators.attributes import Scalar
from gluonic._operators.binding import ND, ArrayFunction, Family
from gluonic._operators.helpers import require
from gluonic._operators.registry import Operator, operator
from gluonic._primitives import Shape, Value, f


def _is_array(item: Any) -> bool:
    return not (item is None or item is Ellipsis or isinstance(item, slice | int | np.integer))


def expand_key(key: Any, shape: Shape) -> list[Any]:
    """Return an item for each axis, None for each new one, and Ellipsis only where it stands for no axes."""
    items = list(key) if type(key) is tuple else [key]
    ellipses = [index for index, item in enumerate(items) if item is Ellipsis]
    missing = len(shape) - sum(item is not None for item in items) + len(ellipses)
    if len(ellipses) > 1 or missing < 0:
        raise MXNetIndexError(f"Too many indices, or more than one ellipsis, for an array of shape {shape}.")
    if not ellipses:
        return items + [slice(None)] * missing
    if missing:
        items[ellipses[0] : ellipses[0] + 1] = [slice(None)] * missing
    return items


def resolve_key(key: Any, shape: Shape) -> tuple[tuple[Any, ...], list[Any], bool]:
    """Return the pattern, the index arrays, and whether the axes that those give come first, as NumPy decides."""
    items = expand_key(key, shape)
    arrays = [item for item in items if _is_array(item)]
    places = [
        place for place, item in enumerate(items) if arrays and (_is_array(item) or isinstance(item, int | np.integer))
    ]
    pattern: list[Any] = []
    axis = 0
    for item in items:
        if item is None:
            pattern.append(None)
        elif item is not Ellipsis:
            pattern.append(_resolved(item, axis, shape))
            axis += 1
    return tuple(pattern), arrays, bool(places) and places[-1] - places[0] >= len(places)


def _resolved(item: Any, axis: int, shape: Shape) -> Any:
    if isinstance(item, slice):
        taken = range(shape[axis])[item]
        return (taken.start if taken else 0), len(taken), taken.step if len(taken) > 1 else 1
    if _is_array(item):
        return "array"
    if not -shape[axis] <= item < shape[axis]:
        raise MXNetIndexError(f"Index {item} is out of range for axis {axis} of an array of shape {shape}.")
    return python.index(item) % shape[axis]


def axes_taken(item: Any) -> int:
    """Return how many of the data's axes an item of a form stands for, the ellipsis aside."""
    return 0 if item in (None, "...") else item[0] if type(item) is tuple and len(item) == 1 else 1


def spans(form: Sequence[Any], shape: Shape) -> list[tuple[int, int]]:
    """Return the first axis and the end of each item."""
    spare = len(shape) - sum(map(axes_taken, form))
    if spare < 0 or form.count("...") > 1:
        raise MXNetIndexError(f"Too many indices, or more than one ellipsis, for an array of shape {shape}.")
    ends = [0, *itertools.accumulate(spare if item == "..." else axes_taken(item) for item in form)]
    return list(itertools.pairwise(ends))


def takes_array(item: Any) -> bool:
    return item == "array" or (type(item) is tuple and len(item) == 1)


def _resolve_form(data: Value, form: tuple) -> tuple[Value, tuple, bool]:
    """Return the data with the axes under each mask merged, the pattern, and whether the arrays' axes come first."""
    require(type(form) is tuple and all(map(_is_form_item, form)), f"{form!r} is not the form of a key.")
    shape = data.shape
    key: list[Any] = []
    for item, (first, end) in reversed(list(zip(form, spans(form, shape), strict=True))):
        if takes_array(item):
            shape = (*shape[:first], math.prod(shape[first:end]), *shape[end:])
            key.append("array")
        else:
            key.append(slice(*item) if type(item) is tuple else ... if item == "..." else item)
    pattern, _, in_front = resolve_key(tuple(reversed(key)), shape)
    return data.reshape(*shape), pattern, in_front


def _is_form_item(item: Any) -> bool:
    if type(item) is tuple and len(item) == 3:
        return all(bound is None or type(bound) is int for bound in item) and item[2] != 0
    if type(item) is tuple:
        return len(item) == 1 and type(item[0]) is int and item[0] >= 0
    return type(item) is int or item in (None, "...", "array")


class Window(NamedTuple):
    """A basic pattern, with its place apart from its form, so that one plan serves every place."""

    start: int  # in row-major order
    sizes: Shape
    steps: Shape
    result_shape: Shape

    @staticmethod
    def of(pattern: Sequence[Any], shape: Shape) -> "Window":
        cuts = [item if type(item) is tuple else (item, 1, 1) for item in pattern if item is not None]
        start = 0
        for (first, _, _), size in zip(cuts, shape, strict=True):
            start = start * size + first
        result = tuple(1 if item is None else item[1] for item in pattern if type(item) is not int)
        sizes = tuple(cut[1] for cut in cuts)
        return Window(start if all(sizes) else 0, sizes, tuple(cut[2] for cut in cuts), result)

    def is_contiguous(self, shape: Shape) -> bool:
        first = next((axis for axis, size in enumerate(self.sizes) if size != 1), len(shape))
        return all(step == 1 for step in self.steps) and self.sizes[first + 1 :] == shape[first + 1 :]


def _nearest_starts(sizes: Shape, steps: Shape) -> Shape:
    """Return where such a window starts when it lies as near the origin as it can."""
    return tuple(max(0, (size - 1) * -step) if all(sizes) else 0 for size, step in zip(sizes, steps, strict=True))


def _fitted(value: Value, shape: Shape, dtype: dtypes.DType) -> Value:
    spare = max(0, value.ndim - len(shape))
    if value.shape[:spare] == (1,) * spare:
        value = value.reshape(*value.shape[spare:])
    return value.astype(dtype).broadcast_to(shape)


def _read(data: Value, *, shift: Scalar, sizes: Shape, steps: Shape, shape: Shape) -> Value:
    return p.window(data, shift, starts=_nearest_starts(sizes, steps), sizes=sizes, steps=steps).reshape(*shape)


def _write(data: Value, value: Value, *, shift: Scalar, sizes: Shape, steps: Shape, shape: Shape) -> Value:
    update = _fitted(value, shape, data.dtype).reshape(*sizes)
    if sizes == data.shape and all(step == 1 for step in steps):
        return update
    return p.update_window(data, update, shift, starts=_nearest_starts(sizes, steps), steps=steps)


def _fill(data: Value, *, value: Scalar, shift: Scalar, sizes: Shape, steps: Shape, shape: Shape) -> Value:
    return _write(data, value, shift=shift, sizes=sizes, steps=steps, shape=shape)


def _spread(value: Value, *, shape: Shape, dtype: dtypes.DType) -> Value:
    return _fitted(value, shape, dtype)


# No kernel can check a shift, so these are in no registry: only a resolved key reaches them.
read_window = ArrayFunction(Operator(_read, ["indexing"]), ND, "indexing")
write_window, fill_window, spread = (
    ArrayFunction(Operator(body, ["assignment"]), ND, "assignment") for body in (_write, _fill, _spread)
)


def placement(window: Window, shape: Shape) -> dict[str, Any]:
    """Return the attributes that say where a window lies in an array of `shape`."""
    origin = 0
    for first, size in zip(_nearest_starts(window.sizes, window.steps), shape, strict=True):
        origin = origin * size + first
    return {"shift": window.start - origin, "sizes": window.sizes, "steps": window.steps, "shape": window.result_shape}


def _whole(index: Value) -> Value:
    require(index.dtype != dtypes.bool_, "this graph was made for an array of indices, but is given a mask.")
    return p.stop_gradient(index).astype(dtypes.int64)


def _flat_rows(data: Value, indices: Sequence[Value], pattern: tuple, in_front: bool) -> tuple[Value, Value, Shape]:
    """Return the data as a stack of matrices, the numbers of the rows that the key selects, and the result's shape."""
    axes = [item for item in pattern if item is not None]
    require(
        len(axes) == data.ndim and axes.count("array") == len(indices),
        f"the pattern {pattern} does not fit an array of shape {data.shape} and {len(indices)} index arrays.",
    )
    whole = 0  # trailing axes that are taken whole move as rows
    while whole < data.ndim and pattern[-1 - whole] == (0, data.shape[-1 - whole], 1):
        whole += 1
    pattern, outer = pattern[: len(pattern) - whole], data.shape[: data.ndim - whole]
    stacked = 0  # and leading ones share the rows' numbers
    while not in_front and stacked < len(outer) and pattern[stacked] == (0, outer[stacked], 1):
        stacked += 1
    pattern, leading, outer, trailing = pattern[stacked:], outer[:stacked], outer[stacked:], data.shape[len(outer) :]
    try:
        picked = p.broadcast_shapes((), *(index.shape for index in indices))
    except MXNetError as error:
        raise MXNetIndexError(f"the index arrays' {error}") from None
    sliced = [1 if item is None else item[1] for item in pattern if item is None or type(item) is tuple]
    first = next((place for place, item in enumerate(pattern) if item == "array" or type(item) is int), 0)
    before = 0 if in_front else first
    shape = (*sliced[:before], *picked, *sliced[before:])

    stack = data.reshape(*map(math.prod, (leading, outer, trailing)))
    if pattern == ("array",):  # the kernel itself wraps and checks these
        return stack, _whole(indices[0]).flatten(), (*leading, *shape, *trailing)

    rows, valid = p.constant(0, dtypes.int64), p.constant(True, dtypes.bool_)
    sizes, arrays, slices_seen = iter(outer), iter(indices), 0
    for item in pattern:
        size = 1 if item is None else next(sizes)
        if item == "array":
            index = _whole(next(arrays))
            index = index.reshape(*index.shape, *(1,) * (len(sliced) - before))
            valid = f.logical_and(valid, f.logical_and(f.greater_equal(index, -size), f.less(index, size)))
            rows = rows * size + f.where(f.less(index, 0), index + size, index)
        elif type(item) is int:
            rows = rows * size + item
        else:
            start, count, step = item or (0, 1, 1)
            later = len(sliced) - 1 - slices_seen + (len(picked) if slices_seen < before else 0)
            rows = rows * size + (p.iota(size=count) * step + start).reshape(count, *(1,) * later)
            slices_seen += 1
    rows = f.where(valid, rows, math.prod(outer)).broadcast_to(shape)  # the kernel refuses a row past the end
    return stack, rows.flatten(), (*leading, *shape, *trailing)


def _out_of_range(data: Value) -> str:
    return f"An index array has an element that is out of range for an array of shape {data.shape}."


@operator("_gluonic_index")
def index(
    data: Value, *indices: Value, form: tuple = (), pattern: tuple | None = None, in_front: bool = False
) -> Value:
    """Return `data[key]`, with NumPy's rules for arrays of indices. The key is given as a form, or as a pattern."""
    merged, pattern, in_front = _resolve_form(data, form) if pattern is None else (data, pattern, in_front)
    stack, rows, shape = _flat_rows(merged, indices, pattern, in_front)
    return p.gather(stack, rows, axis=1, failure=_out_of_range(data)).reshape(*shape)


@operator("_gluonic_index_assign")
def index_assign(
    data: Value, value: Value, *indices: Value, form: tuple = (), pattern: tuple | None = None, in_front: bool = False
) -> Value:
    """Return `data` as it is after `data[key] = value`. The key is given as a form, or as a pattern."""
    merged, pattern, in_front = _resolve_form(data, form) if pattern is None else (data, pattern, in_front)
    stack, rows, shape = _flat_rows(merged, indices, pattern, in_front)
    updates = _fitted(value, shape, data.dtype).reshape(*p.with_size(stack.shape, 1, rows.size))
    return p.scatter_set(stack, updates, rows, axis=1, failure=_out_of_range(data)).reshape(*data.shape)


def select_portably(family: Family, data: Any, key: Any, shape: Shape) -> Any:
    """Apply a basic key with MXNet's operators, so that an exported graph loads there and takes other sizes."""
    items = [item for item in expand_key(key, shape) if item is not Ellipsis]
    axes = [item for item in items if item is not None]
    cuts = [item if isinstance(item, slice) else slice(item, item + 1 or None) for item in axes]
    if cuts:
        begin, end, step = zip(*((cut.start, cut.stop, cut.step) for cut in cuts), strict=True)
        data = family["slice"](data, begin=begin, end=end, step=step)
    if dropped := tuple(axis for axis, item in enumerate(axes) if not isinstance(item, slice)):
        keeps_an_axis = not family.is_np and None not in items
        data = family["squeeze" if keeps_an_axis else "_np_squeeze"](data, axis=dropped)
    for axis, item in enumerate(item for item in items if item is None or isinstance(item, slice)):
        if item is None:
            data = family["expand_dims"](data, axis=axis)
    return data
