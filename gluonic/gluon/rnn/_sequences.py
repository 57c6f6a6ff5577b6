"""A sequence is one array with an axis of time, or a list with an array for each step. Either may be of symbols."""

from collections.abc import Callable, Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._ext.modes import current_trace
from gluonic._graph.cells import time_axis
from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol


def is_merged(sequence: Any) -> bool:
    return isinstance(sequence, NDArray) or (isinstance(sequence, Symbol) and len(sequence._entries) == 1)


def front_end(operand: Any) -> Any:
    """Return the `F` for an array, a symbol, or a list of either."""
    return sym if isinstance(operand[0] if isinstance(operand, list | tuple) else operand, Symbol) else nd


def has_data(operand: Any) -> bool:
    return isinstance(operand, NDArray) and current_trace() is None


def in_form(sequence: Any, length: int | None, layout: str, merged: bool | None) -> Any:
    """Return a sequence merged, as a list, or for None in the form that it has."""
    axis = time_axis(layout)
    if is_merged(sequence):
        if length is not None and has_data(sequence) and sequence.shape[axis : axis + 1] != (length,):
            raise ValueError(f"unroll: length is {length}, but the inputs have shape {sequence.shape} in {layout!r}.")
        if merged is None or merged:
            return sequence
        if length is None and isinstance(sequence, Symbol):
            raise ValueError("unroll: a symbol does not tell its length. Give one, or use dynamic_unroll.")
        count = length or sequence.shape[axis]
        steps = front_end(sequence).split(sequence, axis=axis, num_outputs=count, squeeze_axis=True)
        return [steps] if is_merged(steps) else list(steps)
    if not isinstance(sequence, list | tuple | Symbol) or not all(map(is_merged, sequence)):
        raise TypeError(f"unroll takes an array, a symbol, or a list of either, not {type(sequence).__name__}.")
    steps = list(sequence)
    if not steps or length not in (None, len(steps)):
        raise ValueError(f"unroll: length is {length}, but the inputs are a list of {len(steps)} steps.")
    return front_end(steps).stack(*steps, axis=axis) if merged else steps


def as_outputs(sequence: Any, length: int | None, layout: str, merged: bool | None, valid_length: Any) -> Any:
    """Like `in_form`, with zeros past each sample's `valid_length`. Masking merges, so None then means merged."""
    if valid_length is not None:
        whole = in_form(sequence, length, layout, True)
        sequence = front_end(whole).SequenceMask(whole, valid_length, use_sequence_length=True, axis=time_axis(layout))
    return in_form(sequence, length, layout, merged)


def reversed_steps(steps: Sequence[Any], valid_length: Any) -> list[Any]:
    """Reverse each sample's valid steps, and leave its padding at the end."""
    if valid_length is None:
        return list(steps[::-1])
    whole = in_form(steps, len(steps), "TNC", True)
    whole = front_end(whole).SequenceReverse(whole, valid_length, use_sequence_length=True)
    return in_form(whole, len(steps), "TNC", False)


def zero_states(begin_state: Callable[..., Any], like: Any, batch_axis: int) -> Any:
    """Call a block's `begin_state` for the batch size, device and flavour of `like`."""
    F = front_end(like)

    def zeros(shape: Sequence[int], dtype: Any = "float32", name: str | None = None, **_: Any) -> Any:
        if has_data(like):
            state = nd.zeros(shape, like.context, dtype)
            return state.as_np_ndarray() if like._family.is_np else state
        # Taking the batch size from the input keeps a graph, and its exported file, good for any other.
        open_axes = tuple(axis for axis, size in enumerate(shape) if size == 0)
        seed = F.zeros(tuple(size or 1 for size in shape), dtype=dtype)
        if not open_axes:
            return seed
        return F.broadcast_like(seed, like, lhs_axes=open_axes, rhs_axes=(batch_axis,) * len(open_axes), name=name)

    if has_data(like):
        return begin_state(batch_size=like.shape[batch_axis], func=zeros, ctx=like.context)
    return begin_state(batch_size=0, func=zeros)


def dynamic_unroll(
    cell: Any,
    inputs: Any,
    begin_state: Any,
    drop_inputs: float = 0,
    drop_outputs: float = 0,
    layout: str = "TNC",
    valid_length: Any = None,
) -> tuple[Any, Any]:
    """Run a cell over a sequence as one loop, so that a graph serves any length. Return merged outputs, and states.

    Each dropout uses one mask for all steps. With `valid_length`, later outputs are zeros, and states stay as they are.
    """
    inputs, axis = in_form(inputs, None, layout, True), time_axis(layout)
    F = front_end(inputs)
    inputs = F.swapaxes(inputs, dim1=0, dim2=axis) if axis else inputs
    inputs = F.Dropout(inputs, p=drop_inputs, axes=(0,)) if drop_inputs else inputs
    cell.reset()
    states = zero_states(cell.begin_state, inputs, 1) if begin_state is None else begin_state
    states = [states] if is_merged(states) else list(states)

    def masked_step(row: Any, old: Any) -> tuple[Any, Any]:
        output, new = cell(row[0], old)
        return output, [F.where(row[1], *pair) for pair in zip(new, old, strict=True)]

    if valid_length is None:
        outputs, states = F.contrib.foreach(cell, inputs, states)
    else:
        ones = F.broadcast_like(F.ones((1, 1)), inputs, lhs_axes=(0, 1), rhs_axes=(0, 1))
        is_valid = as_outputs(ones, None, "TNC", True, valid_length)
        outputs, states = F.contrib.foreach(masked_step, [inputs, is_valid], states)
    outputs = F.Dropout(outputs, p=drop_outputs, axes=(0,)) if drop_outputs else outputs
    outputs = as_outputs(outputs, None, "TNC", True, valid_length)
    return F.swapaxes(outputs, dim1=0, dim2=axis) if axis else outputs, states
