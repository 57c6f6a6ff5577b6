"""`x[key]` and `x[key] = value`: a view where MXNet gives one, else an operator."""

from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.errors import MXNetIndexError
from gluonic._ext import modes
from gluonic._ext.array import Array, from_host
from gluonic._ext.dispatch import recorded_write
from gluonic._ext.executable import view
from gluonic._operators import subscripts
from gluonic._operators.binary import is_number
from gluonic._operators.subscripts import Window


def as_view(result: Any) -> Any:
    """Tell a trace that the result would otherwise share memory, so that it refuses a write which would be lost."""
    if trace := modes.current_trace():
        trace.mark_view(result)
    return result


def _index_items(item: Any, array: Any, axis: int) -> list[Any]:
    """Return what one item of a key stands for: a mask stands for an array of indices for each of its axes."""
    if isinstance(item, bool | np.bool_):
        raise MXNetIndexError("A single True or False is not an index: use an integer, or None to add an axis.")
    if item is None or item is Ellipsis or isinstance(item, slice | int | np.integer):
        return [item]
    if not hasattr(item, "_family") or (isinstance(item, Array) and item._dtype == dtypes.bool_):
        item = np.asarray(item)
        if item.dtype.kind not in "biuf" or (item.dtype.kind == "f" and not item.ndim):
            raise MXNetIndexError(f"Cannot index with {item!r}: use integers, slices, or arrays of integers or bools.")
        if item.dtype.kind == "b":
            if axis >= 0 and item.shape != array.shape[axis : axis + item.ndim]:
                raise MXNetIndexError(f"A mask of shape {item.shape} does not fit axis {axis} of {array.shape}.")
            return list(np.nonzero(item))
    return [item]


def _resolve(array: Any, key: Any) -> tuple[tuple[Any, ...], list[Any], bool]:
    """Return the key's pattern, its indices as arrays of ours, and where their axes go."""
    given = key if type(key) is tuple else (key,)
    items: list[Any] = []
    for place, item in enumerate(given):
        axis = sum(earlier is not None for earlier in items)
        if any(earlier is Ellipsis for earlier in items):
            axis = array.ndim - sum(_axes_taken(later) for later in given[place:])
        items += _index_items(item, array, axis)
    pattern, indices, in_front = subscripts.resolve_key(tuple(items), array.shape)
    if not indices:
        return pattern, indices, in_front
    axes = [axis for axis, item in enumerate(item for item in pattern if item is not None) if item == "array"]
    return pattern, [_on_device(*pair, array) for pair in zip(indices, axes, strict=True)], in_front


def _axes_taken(item: Any) -> int:
    is_mask = (
        isinstance(item, Array | np.ndarray | list)
        and np.dtype(getattr(item, "dtype", None) or np.asarray(item).dtype) == bool
    )
    return 0 if item is None else np.ndim(item) if is_mask else 1


def _on_device(index: Any, axis: int, array: Any) -> Any:
    if not isinstance(index, np.ndarray):
        return index
    size = array.shape[axis]
    if index.size and not -size <= index.min() <= index.max() < size:  # known now, so raised now
        outlier = index.min() if index.min() < -size else index.max()
        raise MXNetIndexError(f"Index {outlier} is out of range for axis {axis} of an array of shape {array.shape}.")
    return _from_host(array, index, dtypes.int64)


def _from_host(like: Any, data: np.ndarray, dtype: dtypes.DType) -> Any:
    with np.errstate(all="ignore"):
        return from_host(type(like) if isinstance(like, Array) else like._array_class(), data, dtype, like.context)


def _result_shape(array: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape if shape or array._family.is_np or modes.is_np_shape() else (1,)


def gives_view(key: Any, shape: tuple[int, ...]) -> bool:
    """Whether a basic key selects contiguous memory."""
    window = Window.of(subscripts.resolve_key(key, shape)[0], shape)
    return not all(window.sizes) or window.is_contiguous(shape)


def get_item(array: Any, key: Any) -> Any:
    """Index as NumPy does. A contiguous basic index gives a view, and any other a copy."""
    shape = array.shape
    pattern, indices, in_front = _resolve(array, key)
    if indices:
        return array._family["_gluonic_index"](array, *indices, pattern=pattern, in_front=in_front)
    window = Window.of(pattern, shape)
    if modes.current_trace():
        result = subscripts.select_portably(array._family, array, key, shape)
        return as_view(result) if isinstance(result, Array) and window.is_contiguous(shape) else result
    window = window._replace(result_shape=_result_shape(array, window.result_shape))
    if window.is_contiguous(shape) and array._may_view():
        return view(array, window.result_shape, window.start)
    return subscripts.read_window(array, **subscripts.placement(window, shape))


def set_item(array: Any, key: Any, value: Any) -> None:
    """Write in place, broadcasting the value and converting it to the array's dtype."""
    if array._is_tracked and modes.is_recording():
        raise recorded_write("assignment")
    pattern, indices, in_front = _resolve(array, key)
    by_pattern = indices or modes.current_trace()
    if not hasattr(value, "_family") and (by_pattern or not is_number(value)):
        data = np.asarray(value)
        if not dtypes.is_real(data.dtype):
            raise TypeError(f"Cannot assign a {type(value).__name__} of dtype {data.dtype} to an array of numbers.")
        value = _from_host(array, data, array._dtype)
    if by_pattern:
        array._family["_gluonic_index_assign"](array, value, *indices, pattern=pattern, in_front=in_front, out=array)
        return
    window = Window.of(pattern, array.shape)
    is_recorded = isinstance(value, Array) and value._is_tracked and modes.is_recording()
    if window.is_contiguous(array.shape) and not is_recorded:
        target = array if window.result_shape == array.shape else view(array, window.result_shape, window.start)
        if isinstance(value, Array):
            subscripts.spread(value, shape=target.shape, dtype=target._dtype, out=target)
        else:
            array._family["_full"](shape=target.shape, dtype=target._dtype, value=value, out=target)
    elif isinstance(value, Array):
        subscripts.write_window(array, value, **subscripts.placement(window, array.shape), out=array)
    else:
        subscripts.fill_window(array, value=value, **subscripts.placement(window, array.shape), out=array)
