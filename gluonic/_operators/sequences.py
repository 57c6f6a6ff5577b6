"""Operators on batches of sequences of different lengths. The first two axes are time and batch, in either order."""

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.attributes import Scalar
from gluonic._operators.helpers import require
from gluonic._operators.registry import Attributes, operator
from gluonic._primitives import Value, f
from gluonic._primitives.shaping import flip


def _omits_lengths(attrs: Attributes) -> list[str]:
    return [] if attrs["use_sequence_length"] else ["sequence_length"]


def _checked_lengths(data: Value, lengths: Value | None, axis: int) -> Value | None:
    require(axis in (0, 1), f"axis, that of time, must be 0 or 1, not {axis}.")
    require(data.ndim >= 2, f"data {data.shape} must have an axis of time and one of the batch.")
    if lengths is None:
        return None
    lengths.expect_shape((data.shape[1 - axis],), "sequence_length", f"there is one for each sequence of {data.shape}.")
    return p.stop_gradient(lengths).astype(dtypes.int64)


def _times(data: Value, axis: int) -> Value:
    return p.iota(size=data.shape[axis]).reshape(data.shape[axis], 1)


def _at_times(data: Value, times: Value, axis: int, name: str) -> Value:
    """Return, for times of shape (..., batch), the element of each sequence at its time."""
    steps, batch = data.shape[axis], p.iota(size=data.shape[1 - axis])
    rows = batch * steps + times if axis else times * batch.size + batch
    rows = f.where(f.logical_and(f.greater_equal(times, 0), f.less(times, steps)), rows, steps * batch.size)
    failure = f"{name}: a sequence_length is out of range for sequences of {steps} steps."
    return p.gather(data.as_matrix(2), rows.flatten(), axis=0, failure=failure).reshape(*times.shape, *data.shape[2:])


@operator("SequenceMask", "_npx_sequence_mask", omits=_omits_lengths)
def sequence_mask(
    data: Value,
    sequence_length: Value | None = None,
    *,
    use_sequence_length: bool = False,
    value: Scalar = 0,
    axis: int = 0,
) -> Value:
    """Replace what lies past the end of each sequence by `value`."""
    if (lengths := _checked_lengths(data, sequence_length, axis)) is None:
        return data
    is_inside = f.less(_times(data, axis), lengths).move_axis(0, axis)
    return f.where(is_inside.reshape(*is_inside.shape, *(1,) * (data.ndim - 2)), data, value.astype(data.dtype))


@operator("SequenceLast", "_npx_sequence_last", omits=_omits_lengths)
def sequence_last(
    data: Value, sequence_length: Value | None = None, *, use_sequence_length: bool = False, axis: int = 0
) -> Value:
    """Return the last element of each sequence."""
    if lengths := _checked_lengths(data, sequence_length, axis):
        return _at_times(data, lengths - 1, axis, "SequenceLast")
    steps = data.shape[axis]
    require(steps, f"the sequences of {data.shape} are empty, so none has a last element.")
    return p.slice_along(data, axis, steps - 1, steps).reshape(*p.with_size(data.shape, axis))


@operator("SequenceReverse", "_npx_sequence_reverse", omits=_omits_lengths)
def sequence_reverse(
    data: Value, sequence_length: Value | None = None, *, use_sequence_length: bool = False, axis: int = 0
) -> Value:
    """Reverse each sequence, and leave the padding after it in place."""
    if (lengths := _checked_lengths(data, sequence_length, axis)) is None:
        return flip(data, axis)
    times = _times(data, axis)
    sources = f.where(f.less(times, lengths), lengths - 1 - times, times)
    return _at_times(data, sources, axis, "SequenceReverse").move_axis(0, axis)
