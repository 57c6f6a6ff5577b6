"""Operators that depend on more than their inputs' types. They wait for the data, and then run an ordinary operator."""

from typing import Any

from gluonic._base import dtypes
from gluonic._ext.array import idle_address
from gluonic._operators.binding import ND
from gluonic._operators.helpers import one_axis, require
from gluonic._operators.masks import places_of
from gluonic._operators.registry import Undecided, operator
from gluonic._primitives import Value


def _masked(data: Any, index: Any, *, axis: int) -> Any:
    axis = one_axis(axis, data.shape)
    require(index.shape == data.shape[axis : axis + 1], f"index {index.shape} must match axis {axis} of {data.shape}.")
    return ND["take"](data, places_of(ND["cast"](index.detach(), "bool")), axis)


@operator("_contrib_boolean_mask", "_npi_boolean_mask", eager=_masked)
def boolean_mask(data: Value, index: Value, *, axis: int = 0) -> Value:
    """Keep the slices along `axis` whose element of the vector `index` is not zero."""
    axis = one_axis(axis, data.shape)
    index.expect_shape(data.shape[axis : axis + 1], "index", f"that is the size of axis {axis} of {data.shape}.")
    raise Undecided


def _reshaped(data: Any, shape: Any) -> Any:
    require(shape.ndim == 1, f"shape must be a vector, but has shape {shape.shape}.")
    return ND["reshape"](data, shape=shape.tolist())


@operator("_contrib_dynamic_reshape", eager=_reshaped)
def dynamic_reshape(data: Value, shape: Value) -> Value:
    """Reshape by the codes of `reshape`, which an array holds."""
    raise Undecided


def _overlap(a: Any, b: Any) -> Any:
    starts = [idle_address(array) for array in (a, b)]
    ends = [start + array.size * array._dtype.itemsize for start, array in zip(starts, (a, b), strict=True)]
    return ND["_full"](shape=(), value=max(starts) < min(ends), dtype=dtypes.bool_)


@operator("_npi_share_memory", eager=_overlap)
def share_memory(a: Value, b: Value) -> Value:
    """Return whether two arrays have an element in the same memory."""
    return Value((), dtypes.bool_)
