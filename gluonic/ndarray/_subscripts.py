"""`x[key]` and `x[key] = value`: a view where MXNet gives one, else an operator."""

import math
import operator
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.context import Context
from gluonic._base.errors import MXNetIndexError
from gluonic._ext import modes
from gluonic._ext.array import Array, from_host
from gluonic._ext.dispatch import recorded_write
from gluonic._ext.executable import view
from gluonic._operators import masks, subscripts
from gluonic._operators.binary import is_number
from gluonic._operators.subscripts import Window


def as_view(result: Any) -> Any:
    """Tell a trace that the result would otherwise share memory, so that it refuses a write which would be lost."""
    if trace := modes.current_trace():
        trace.mark_view(result)
    return result


def _is_basic(item: Any) -> bool:
    return item is None or item is Ellipsis or type(item) in (slice, int) or isinstance(item, np.integer)


def _split(key: tuple[Any, ...], array: Any) -> tuple[tuple[Any, ...], list[Any]]:
    """Return the key's form, and its arrays: ours, or NumPy's."""
    form: list[Any] = []
    indices = []
    for item in key:
        if type(item) is slice:
            item.indices(0)  # refuses a step of 0, and bounds that are no integers
            form.append(tuple(None if n is None else operator.index(n) for n in (item.start, item.stop, item.step)))
        elif _is_basic(item) or (isinstance(item, int) and not isinstance(item, bool)):
            form.append(None if item is None else "..." if item is Ellipsis else int(item))
        else:
            form.append("array")
            indices.append(item if hasattr(item, "_family") else _host_indices(item, array))
    return tuple(form), indices


def _host_indices(item: Any, array: Any) -> np.ndarray:
    if isinstance(item, bool | np.bool_) and not array._family.is_np:
        raise MXNetIndexError("A single True or False is not an index: use an integer, or None to add an axis.")
    indices = np.asarray(item)
    if indices.dtype.kind not in "biuf" or (indices.dtype.kind == "f" and not indices.ndim):
        raise MXNetIndexError(f"Cannot index with {item!r}: use integers, slices, or arrays of integers or bools.")
    return indices


def _has_type(operand: Any) -> bool:
    """Whether the shape and dtype are known. In a graph they may depend on the data, or on inputs yet to be bound."""
    if isinstance(operand, np.ndarray) or getattr(operand, "_has_data", False):
        return True
    trace = modes.current_trace()
    return trace is not None and trace.inference.solve([trace.entry(operand)])[0] is not None


def _by_operator(array: Any, key: tuple[Any, ...], *value: Any, **options: Any) -> Any:
    """Read, or given a value write, with an operator that takes any key."""
    form, indices = _split(key, array)
    is_static = getattr(array, "_has_data", False) and not modes.current_trace()
    if is_static or (all(map(_has_type, (array, *indices))) and not any(map(masks.is_device_mask, indices))):
        form, indices = masks.as_places(array.shape, form, indices)
        name = "_gluonic_index_assign" if value else "_gluonic_index"
    elif not indices:
        name = "_gluonic_index_assign" if value else "_gluonic_index"
    else:
        name = "_gluonic_mask_assign" if value else "_gluonic_mask"
    uploaded = (
        _from_host(array, index, dtypes.bool_ if index.dtype == bool else dtypes.int64)
        if isinstance(index, np.ndarray)
        else index
        for index in indices
    )
    return array._family[name](array, *(_beside(array, x) for x in (*value, *uploaded)), form=form, **options)


def _beside(array: Any, operand: Any) -> Any:
    """As in MXNet, an index or an assigned value may be on another device."""
    if not (getattr(array, "_has_data", False) and getattr(operand, "_has_data", False)) or modes.current_trace():
        return operand
    is_on_host = array.context.device_type != "gpu" and operand.context.device_type != "gpu"
    return operand if is_on_host else operand.as_in_context(array.context)


def _from_host(like: Any, data: np.ndarray, dtype: dtypes.DType) -> Any:
    with np.errstate(all="ignore"):
        if isinstance(like, Array):
            return from_host(type(like), data, dtype, like.context)
        return from_host(like._array_class(), data, dtype, like.context if modes.current_trace() else Context("cpu"))


def _result_shape(array: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape if shape or array._family.is_np or modes.is_np_shape() else (1,)


def gives_view(key: Any, shape: tuple[int, ...]) -> bool:
    """Whether a basic key selects contiguous memory."""
    window = Window.of(subscripts.resolve_key(key, shape)[0], shape)
    return not all(window.sizes) or window.is_contiguous(shape)


def _in_graph(array: Any, key: tuple[Any, ...]) -> Any:
    """Apply a basic key to a symbol, or to an array that is being traced."""
    if _has_type(array):
        shares_memory = gives_view(key, array.shape)
        result = subscripts.select_portably(array._family, array, key, array.shape)
        return as_view(result) if shares_memory else result
    if Ellipsis in key:
        return _by_operator(array, key)
    return subscripts.select_portably(array._family, array, key, (0,) * (len(key) - key.count(None)))


def get_item(array: Any, key: Any) -> Any:
    """Index as NumPy does. A contiguous basic index gives a view, and any other a copy."""
    items = key if type(key) is tuple else (key,)
    if not all(map(_is_basic, items)):
        return _by_operator(array, items)
    if modes.current_trace() or not hasattr(type(array), "_may_view"):
        return _in_graph(array, items)
    shape = array.shape
    if type(key) is int and shape and -shape[0] <= key < shape[0] and array._may_view():  # as loops over rows do
        return view(array, _result_shape(array, shape[1:]), key % shape[0] * math.prod(shape[1:]))
    window = Window.of(subscripts.resolve_key(key, shape)[0], shape)
    window = window._replace(result_shape=_result_shape(array, window.result_shape))
    if window.is_contiguous(shape) and array._may_view():
        return view(array, window.result_shape, window.start)
    return subscripts.read_window(array, **subscripts.placement(window, shape))


def set_item(array: Any, key: Any, value: Any) -> None:
    """Write in place, broadcasting the value and converting it to the array's dtype."""
    if array._is_tracked and modes.is_recording():
        raise recorded_write("assignment")
    if is_number(value) and hasattr(key, "_family") and _has_type(key) and masks.is_device_mask(key):
        # This way waits for no count.
        array._family["_npi_boolean_mask_assign_scalar"](array, _beside(array, key), value=value, out=array)
        return
    items = key if type(key) is tuple else (key,)
    by_operator = modes.current_trace() or not all(map(_is_basic, items))
    if not hasattr(value, "_family") and (by_operator or not is_number(value)):
        data = np.asarray(value)
        data = np.asarray(data.tolist()) if data.dtype == object else data
        if not dtypes.is_real(data.dtype):
            raise TypeError(f"Cannot assign a {type(value).__name__} of dtype {data.dtype} to an array of numbers.")
        value = _from_host(array, data, array._dtype)
    if by_operator:
        _by_operator(array, items, value, out=array)
        return
    window = Window.of(subscripts.resolve_key(key, array.shape)[0], array.shape)
    is_recorded = isinstance(value, Array) and value._is_tracked and modes.is_recording()
    if window.is_contiguous(array.shape) and not is_recorded:
        target = array if window.result_shape == array.shape else view(array, window.result_shape, window.start)
        if isinstance(value, Array):
            subscripts.spread(value, shape=target.shape, dtype=target._dtype, out=target)
        else:
            array._family["_full"](shape=target.shape, dtype=target._dtype, value=value, out=target)
    elif isinstance(value, Array):
        subscripts.write_window(array, _beside(array, value), **subscripts.placement(window, array.shape), out=array)
    else:
        subscripts.fill_window(array, value=value, **subscripts.placement(window, array.shape), out=array)
