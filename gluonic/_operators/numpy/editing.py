"""`np.insert` and `np.delete`."""

import numbers
from typing import Any

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.errors import MXNetIndexError
from gluonic._operators.arranging import is_within
from gluonic._operators.attributes import Scalar
from gluonic._operators.binary import is_number
from gluonic._operators.binding import NP, Family
from gluonic._operators.helpers import one_axis
from gluonic._operators.masks import places_of
from gluonic._operators.numpy.calling import as_vector, compiled, require_value
from gluonic._operators.ordering import argsort
from gluonic._operators.registry import Attributes, Undecided, front_end, operator
from gluonic._operators.selection import within
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.ordering import running_sum


def _along(arr: Value, axis: int | None) -> tuple[Value, int]:
    return (arr.flatten(), 0) if axis is None else (arr, one_axis(axis, arr.shape))


def _place(index: int, size: int, end: int) -> int:
    if not -size <= index < end:
        raise MXNetIndexError(f"index {index} is out of range for an axis of size {size}.")
    return index + size * (index < 0)


def _sliced(size: int, start: int | None, stop: int | None, step: int | None) -> range:
    require_value(step != 0, "the step of a slice must not be 0.")
    return range(size)[start:stop:step]


def _slices(arr: Value, axis: int, values: Any, places: Shape) -> Value:
    """Broadcast the values to a slice for each of an array of places. A single place takes all that there are."""
    values = values.astype(arr.dtype).reshape(*(1,) * (arr.ndim - values.ndim), *values.shape)
    values = values if places else values.move_axis(0, axis)
    return values.broadcast_to(p.with_size(arr.shape, axis, values.shape[axis] if places in ((), (1,)) else places[0]))


def _merged(size: int, count: int, obj: Value, failure: str) -> Value:
    """Return, for each place of the result, its source among `size` old slices and then `count` new ones."""
    places = p.stop_gradient(obj).flatten().astype(dtypes.int64)
    places = f.where(is_within(places, -size, size + 1), f.where(f.less(places, 0), places + size, places), size + 1)
    earlier = p.iota(size=count) if obj.size == 1 else argsort(argsort(places, dtype=dtypes.int64), dtype=dtypes.int64)
    blank, marks = p.full((size + count,), 0, dtypes.int64), p.full((count,), 1, dtypes.int64)
    skipped = running_sum(p.scatter_set(blank, marks, places + earlier, axis=0, failure=failure), axis=0)
    old, new = p.iota(size=size + count) - skipped, p.iota(size=count) + size
    return p.scatter_set(old, new, places + earlier, axis=0, failure=failure)


def _omits_values(attrs: Attributes) -> list[str]:
    return [] if attrs["val"] is None else ["values"]


@operator("_npi_insert_tensor", omits=_omits_values)
def insert_at_indices(
    arr: Value,
    values: Value | None = None,
    obj: Value | None = None,
    *,
    val: Scalar | None = None,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
) -> Value:
    """Insert `values`, or the number `val`, before each of the indices `obj`."""
    assert obj is not None
    require_value(obj.ndim < 2, f"obj {obj.shape} must be an index or a vector of them.")
    require_value({start, stop, step, int_ind} == {None}, "obj gives the places, so no attribute may.")
    arr, axis = _along(arr, axis)
    size, new = arr.shape[axis], _slices(arr, axis, values or val, obj.shape)
    failure = f"insert: an index is out of range for an axis of size {size}."
    sources = _merged(size, new.shape[axis], obj, failure)
    return p.gather(p.concatenate(arr, new, axis=axis), sources, axis=axis, failure=failure)


@operator("_npi_insert_scalar", omits=_omits_values)
def insert_at_index(
    arr: Value,
    values: Value | None = None,
    *,
    val: Scalar | None = None,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
) -> Value:
    """Insert `values`, or the number `val`, before the index `int_ind`, or else before each index of a slice."""
    arr, axis = _along(arr, axis)
    size = arr.shape[axis]
    if int_ind is not None:
        cut, new = _place(int_ind, size, size + 1), _slices(arr, axis, values or val, ())
        return p.concatenate(p.slice_along(arr, axis, 0, cut), new, p.slice_along(arr, axis, cut, size), axis=axis)
    places = np.array(_sliced(size, start, stop, step), dtypes.int64)
    new = _slices(arr, axis, values or val, places.shape)
    sources = np.insert(np.arange(size), places, size + np.arange(new.shape[axis]))
    return p.gather(p.concatenate(arr, new, axis=axis), p.constant(sources, dtypes.int64), axis=axis)


operator("_npi_insert_slice", omits=_omits_values)(insert_at_index)


def _where(family: Family, obj: Any) -> dict[str, Any]:
    if isinstance(obj, slice):
        return {"start": obj.start, "stop": obj.stop, "step": 1 if obj.step is None else obj.step}
    return {"int_ind": obj} if isinstance(obj, numbers.Integral) else {"obj": family.convert(obj)}


@front_end("np.insert")
def insert(family: Family, arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    """Insert values along an axis, by default in the flattened array, before an index or each of several."""
    where = _where(family, obj)
    if "obj" in where and getattr(where["obj"], "dtype", None) == dtypes.bool_:
        where["obj"] = family.public("np", "flatnonzero")(where["obj"])
    kind = "tensor" if "obj" in where else "scalar" if "int_ind" in where else "slice"
    arr = family.convert(arr)
    what = {"val": values} if is_number(values) else {"values": family.convert(values)}
    return family[f"_npi_insert_{kind}"](arr, **what, **where, axis=axis)


def _omits_indices(attrs: Attributes) -> list[str]:
    return [] if attrs["step"] is None and attrs["int_ind"] is None else ["obj"]


@compiled
def _survivors(obj: Value, *, size: int) -> Value:
    if obj.dtype == dtypes.bool_:
        return f.logical_not(obj.expect_shape((size,), "obj", "a mask has an element for each index."))
    everything, holes = p.full((size,), True, dtypes.bool_), p.full((obj.size,), False, dtypes.bool_)
    failure = f"delete: an index is out of range for an axis of size {size}."
    return p.scatter_set(everything, holes, within(obj, size, "raise"), axis=0, failure=failure)


def _without(
    arr: Value,
    *,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
) -> Value:
    arr, axis = _along(arr, axis)
    size = arr.shape[axis]
    gone = _sliced(size, start, stop, step) if int_ind is None else [_place(int_ind, size, size)]
    return p.gather(arr, p.constant(np.delete(np.arange(size), list(gone)), dtypes.int64), axis=axis)


_without_known_places = compiled(_without)


def _delete(arr: Any, obj: Any, **attrs: Any) -> Any:
    if obj is None:
        return _without_known_places(arr, **attrs)
    axis = attrs["axis"]
    source = as_vector(NP, arr) if axis is None else arr
    axis = one_axis(axis or 0, source.shape)
    return NP["take"](source, places_of(_survivors(obj, source.shape[axis])), axis)


@operator("_npi_delete", omits=_omits_indices, eager=_delete)
def deleted(
    arr: Value,
    obj: Value | None = None,
    *,
    start: int | None = None,
    stop: int | None = None,
    step: int | None = None,
    int_ind: int | None = None,
    axis: int | None = None,
) -> Value:
    """Leave out, along an axis, the index `int_ind`, or a slice that has a `step`, or else what `obj` selects."""
    if obj is not None:
        raise Undecided
    return _without(arr, start=start, stop=stop, step=step, int_ind=int_ind, axis=axis)


@front_end("np.delete")
def delete(family: Family, arr: Any, obj: Any, axis: int | None = None) -> Any:
    """Leave out an index, a slice, several indices or a mask along an axis, by default of the flattened array."""
    return family["_npi_delete"](family.convert(arr), **_where(family, obj), axis=axis)
