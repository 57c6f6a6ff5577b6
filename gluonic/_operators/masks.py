"""Indexing with arrays of bools. The result's shape depends on the data, so a mask first becomes a list of places."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.errors import MXNetIndexError
from gluonic._ext.executable import view
from gluonic._operators import subscripts
from gluonic._operators.attributes import Scalar
from gluonic._operators.binding import ND, ArrayFunction
from gluonic._operators.helpers import require
from gluonic._operators.registry import Operator, Undecided, operator
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.ordering import true_places
from gluonic._primitives.steering import unstack

_listed = ArrayFunction(Operator(lambda mask: true_places(mask), ["indexing"]), ND, "indexing")


def places_of(mask: Any) -> Any:
    """Return the row-major places of a bool array's true elements, as int64. This waits for the mask."""
    places, count = _listed(mask.detach())
    return view(places, (count.item(),))


def is_device_mask(index: Any) -> bool:
    return not isinstance(index, np.ndarray) and index.dtype == dtypes.bool_


def _require_fit(mask: Shape, shape: Shape, first: int) -> None:
    if first < 0 or mask != shape[first : first + len(mask)]:
        raise MXNetIndexError(f"A mask of shape {mask} does not fit axis {first} of an array of shape {shape}.")


def as_places(shape: Shape, form: Sequence[Any], indices: Sequence[Any]) -> tuple[tuple[Any, ...], list[Any]]:
    """Return a key's form and arrays, with places for each mask. Those on the host are checked, and stay there."""
    items, arrays = list(form), list(indices)
    turns = [turn for turn, item in enumerate(items) if subscripts.takes_array(item)]
    require(len(turns) == len(arrays), f"the key {form} does not fit {len(arrays)} index arrays.")
    for turn, index in zip(turns, arrays, strict=True):
        if index.dtype == dtypes.bool_:
            items[turn] = (index.ndim,)
    spans = subscripts.spans(items, shape)
    for number, (turn, index) in enumerate(zip(turns, indices, strict=True)):
        first, end = spans[turn]
        is_on_host, size = isinstance(index, np.ndarray), math.prod(shape[first:end])
        if index.dtype == dtypes.bool_:
            _require_fit(index.shape, shape, first)
            arrays[number] = np.flatnonzero(index) if is_on_host else places_of(index)
        elif is_on_host and index.size and not -size <= index.min() <= index.max() < size:  # known now, so raised now
            outlier = index.min() if index.min() < -size else index.max()
            raise MXNetIndexError(f"Index {outlier} is out of range for axis {first} of an array of shape {shape}.")
    return tuple(items), arrays


def _read(data: Any, *indices: Any, form: tuple) -> Any:
    form, places = as_places(data.shape, form, indices)
    return ND["_gluonic_index"](data, *places, form=form)


def _write(data: Any, value: Any, *indices: Any, form: tuple) -> Any:
    form, places = as_places(data.shape, form, indices)
    return ND["_gluonic_index_assign"](data, value, *places, form=form)


@operator("_gluonic_mask", eager=_read)
def masked(data: Value, *indices: Value, form: tuple) -> Value:
    """Return `data[key]`, for the form of a key whose arrays may be masks."""
    if any(index.dtype == dtypes.bool_ for index in indices):
        raise Undecided
    return subscripts.index(data, *indices, form=form)


@operator("_gluonic_mask_assign", eager=_write)
def mask_assign(data: Value, value: Value, *indices: Value, form: tuple) -> Value:
    """Return `data` as it is after `data[key] = value`, for the form of a key whose arrays may be masks."""
    return data


@operator("_npi_advanced_indexing", eager=lambda data, indices: _read(data, indices, form=("array",)))
def advanced_indexing(data: Value, indices: Value) -> Value:
    """Return `data[indices]`, for one array of indices or one mask."""
    return masked(data, indices, form=("array",))


@operator("_npi_advanced_indexing_multiple")
def advanced_indexing_multiple(data: Value, indices: Value) -> Value:
    """Return `data[indices[0], indices[1], ...]`."""
    require(indices.ndim and indices.shape[0], f"the first axis of indices {indices.shape} must run over axes of data.")
    return subscripts.index(data, *unstack(indices, 0), form=("array",) * indices.shape[0])


@operator("_npi_boolean_mask_assign_scalar")
def fill_where_true(data: Value, mask: Value, *, value: Scalar, start_axis: int = 0) -> Value:
    """Return `data` with a number wherever the mask, which covers the axes from `start_axis`, is not zero."""
    _require_fit(mask.shape, data.shape, start_axis)
    stretched = mask.reshape(*mask.shape, *(1,) * (data.ndim - start_axis - mask.ndim))
    return f.where(stretched.astype(dtypes.bool_), value.astype(data.dtype), data)


def _write_where_true(data: Any, mask: Any, value: Any, *, start_axis: int) -> Any:
    _require_fit(mask.shape, data.shape, start_axis)
    return _write(data, value, mask.astype(bool), form=((None, None, None),) * start_axis + ("array",))


@operator("_npi_boolean_mask_assign_tensor", eager=_write_where_true)
def write_where_true(data: Value, mask: Value, value: Value, *, start_axis: int = 0) -> Value:
    """Return `data` with `value` broadcast to what the mask, which covers the axes from `start_axis`, selects."""
    _require_fit(mask.shape, data.shape, start_axis)
    return data
