"""Recurrences over time: the fused RNN, the CTC loss, and the likelihood of a Hawkes process."""

import math
from collections.abc import Callable, Sequence
from typing import Literal, NamedTuple

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators.activations import dropout
from gluonic._operators.arranging import clamped, is_within, padded, positions, sizes_of, stacked
from gluonic._operators.attributes import Count
from gluonic._operators.helpers import in_floats, require
from gluonic._operators.registry import Attributes, operator
from gluonic._operators.shapes import concat
from gluonic._primitives import Value, f
from gluonic._primitives.alignment import IMPOSSIBLE, advanced, arrivals
from gluonic._primitives.recurrence import GATES, after_first, recur, unrolled
from gluonic._primitives.shaping import flip
from gluonic._primitives.steering import custom_gradient, partition, unstack

_Limit = Callable[[Value], Value]


class _Weights(NamedTuple):
    """One direction of one layer."""

    input_bias: Value
    hidden_bias: Value
    input: Value
    hidden: Value
    projection: Value | None = None


class _Timeline:
    """The order in which one direction visits each sample's steps. Those past its length come last, and give zeros."""

    def __init__(self, steps: int, lengths: Value | None, backwards: bool) -> None:
        self._steps, self._lengths, self._backwards = steps, lengths, backwards

    def reordered(self, sequence: Value) -> Value:
        """Go from the order of time to that of the visits, or back."""
        if self._lengths is None:
            return flip(sequence, 0) if self._backwards else sequence
        times = positions(self._steps, dtypes.int64, 1)
        if self._backwards:
            sequence = _at_times(sequence, f.maximum(self._lengths - 1 - times, 0))
        return f.where(f.less(times, self._lengths).reshape(*sequence.shape[:2], 1), sequence, 0)

    def last(self, first: Value, states: Value) -> Value:
        if self._lengths is None:
            return p.slice_along(states, 0, self._steps - 1, self._steps)
        return _at_times(after_first(first, states), self._lengths)


def _at_times(sequence: Value, times: Value) -> Value:
    """From (time, batch, units), take each sample at its own times, of (count, batch)."""
    _, batch, units = sequence.shape
    rows = p.gather(sequence.as_matrix(2), (times * batch + p.iota(size=batch)).flatten(), axis=0)
    return rows.reshape(*times.shape, units)


def _one_direction(
    x: Value, weights: _Weights, first: Sequence[Value], timeline: _Timeline, mode: str, limit: _Limit | None
) -> list[Value]:
    """Return the outputs of all steps, and then the last states."""
    driven = timeline.reordered(x).as_matrix(2) @ weights.input.T + weights.input_bias
    inputs = weights.hidden, driven.reshape(*x.shape[:2], driven.shape[1]), weights.hidden_bias, first[0], first[-1]
    if limit or weights.projection:
        sequences = unrolled(*inputs, mode=mode, limit=limit, projection=weights.projection)
    else:
        sequences = recur(*inputs, mode=mode)
    return [timeline.reordered(sequences[0]), *map(timeline.last, first, sequences)]


def _memory_limit(low: float | None, high: float | None, clips_nan: bool) -> _Limit | None:
    if low is None and high is None:
        return None
    least, most = -math.inf if low is None else low, math.inf if high is None else high
    require(least <= most, f"lstm_state_clip_min {low} exceeds lstm_state_clip_max {high}.")
    return lambda memory: clamped(f.where(f.isnan(memory), least, memory) if clips_nan else memory, least, most)


def _rnn_omits(attrs: Attributes) -> list[str]:
    return ["state_cell"] * (attrs["mode"] != "lstm") + ["sequence_length"] * (not attrs["use_sequence_length"])


def _rnn_outputs(attrs: Attributes) -> list[str]:
    return ["output", "state_output", "statecell_output"][
        : 1 + attrs["state_outputs"] * (1 + (attrs["mode"] == "lstm"))
    ]


@operator("RNN", "_npx_rnn", omits=_rnn_omits, outputs=_rnn_outputs, precision="low")
def rnn(
    data: Value,
    parameters: Value,
    state: Value,
    state_cell: Value | None = None,
    sequence_length: Value | None = None,
    *,
    state_size: Count,
    num_layers: Count,
    bidirectional: bool = False,
    mode: Literal["rnn_relu", "rnn_tanh", "gru", "lstm"],
    p: float = 0,
    state_outputs: bool = False,
    projection_size: Count | None = None,
    lstm_state_clip_min: float | None = None,
    lstm_state_clip_max: float | None = None,
    lstm_state_clip_nan: bool = False,
    use_sequence_length: bool = False,
) -> list[Value]:
    """Run stacked recurrent layers over data of (time, batch, features), with dropout `p` between the layers.

    `parameters` holds all weights and then all biases: by layer, then direction, then input, hidden and projection.
    The gates are ordered input, forget, cell, output in an LSTM, and reset, update, new in a GRU.
    """
    steps, batch, features = sizes_of(data, "data", "time", "batch", "features")
    require(steps, f"data has shape {data.shape}, but needs at least one time step.")
    require(0 <= p <= 1, f"p must lie between 0 and 1, but is {p}.")
    limit = _memory_limit(lstm_state_clip_min, lstm_state_clip_max, lstm_state_clip_nan)
    require(mode == "lstm" or not (limit or projection_size), f"only an LSTM projects or clips, but mode is {mode!r}.")

    directions, gates, width = 1 + bidirectional, GATES[mode] * state_size, projection_size or state_size
    count = num_layers * directions
    reason = f"there are {num_layers} layers of {directions} directions, and data has shape {data.shape}."
    states = [state.expect_shape((count, batch, width), "state", reason)]
    if state_cell:
        states.append(state_cell.expect_shape((count, batch, state_size), "state_cell", reason))
    if sequence_length:
        sequence_length.expect_shape((batch,), "sequence_length", reason)
    lengths = sequence_length and clamped(sequence_length.astype(dtypes.int64), 0, steps).reshape(1, batch)
    own_shapes = [(gates, width), (width, state_size)] if projection_size else [(gates, width)]
    shapes = [
        shape
        for index in range(count)
        for shape in ((gates, features if index < directions else directions * width), *own_shapes)
    ]
    sizes = (*map(math.prod, shapes), *(gates,) * (2 * count))
    parameters.expect_shape((sum(sizes),), "parameters", reason)

    dtype, (x, flat, *states) = in_floats(data, parameters, *states)
    pieces = partition(flat, axis=0, sizes=sizes)
    matrices = (piece.reshape(*shape) for piece, shape in zip(pieces, shapes, strict=False))
    biases = iter(pieces[len(shapes) :])
    first_states = zip(*(unstack(given, 0) for given in states), strict=True)
    timelines, last_states = [_Timeline(steps, lengths, backwards) for backwards in (False, True)[:directions]], []
    for layer in range(num_layers):
        x, halves = dropout(x, p=p) if layer else x, []
        for timeline in timelines:
            weights = _Weights(next(biases), next(biases), next(matrices), *(next(matrices) for _ in own_shapes))
            half, *last = _one_direction(x, weights, next(first_states), timeline, mode, limit)
            halves.append(half)
            last_states.append(last)
        x = concat(*halves, dim=2) if bidirectional else halves[0]
    finals = [concat(*kind, dim=0) for kind in zip(*last_states, strict=True)] if state_outputs else []
    return [out.astype(dtype) for out in (x, *finals)]


def _path_likelihood(emissions: Value, skips: Value, last_state: Value) -> Value:
    """Return the log-probability of all paths from one of the first two states to the last, or 0 if there is none."""
    batch, steps, states = emissions.shape
    state, zero = p.iota(size=states), p.constant(0, emissions.dtype)
    reached = arrivals(emissions, f.where(f.less(state, 2), zero, IMPOSSIBLE).broadcast_to(skips.shape), skips)
    total = p.pick(p.slice_along(reached, 1, steps - 1, steps).reshape(batch, states), last_state.flatten())
    is_impossible = f.less(total, IMPOSSIBLE / 2)

    def gradient(grad: Value, out: Value, emissions: Value, reached: Value, skips: Value, last_state: Value) -> Value:
        """A state's share of the paths: the same recursion, run from the end, gives the ways to go on from it."""
        end = f.where(f.equal(states - 1 - p.iota(size=states), last_state), p.constant(0, out.dtype), IMPOSSIBLE)
        onward = arrivals(flip(flip(emissions, 1), 2), end, advanced(flip(skips, 1), 2))
        return grad.reshape(batch, 1, 1) * f.exp(
            reached + emissions + flip(flip(onward, 1), 2) - out.reshape(batch, 1, 1)
        )

    return custom_gradient(f.where(is_impossible, 0, total), emissions, reached, skips, last_state, rule=gradient)


@operator(
    "CTCLoss",
    "ctc_loss",
    "_contrib_CTCLoss",
    "_contrib_ctc_loss",
    "_npx_ctc_loss",
    omits=lambda attrs: [name for name in ("data_lengths", "label_lengths") if not attrs[f"use_{name}"]],
    outputs=lambda attrs: ["output0"],
    precision="float32",
)
def ctc_loss(
    data: Value,
    label: Value,
    data_lengths: Value | None = None,
    label_lengths: Value | None = None,
    *,
    use_data_lengths: bool = False,
    use_label_lengths: bool = False,
    blank_label: Literal["first", "last"] = "first",
) -> Value:
    """Return each sample's connectionist temporal classification loss, from scores of (time, batch, classes).

    Without `label_lengths`, a label ends at its padding: 0 if the blank class is first, -1 if it is last.
    A label that is too long for its data has a loss of 0.
    """
    steps, batch, classes = sizes_of(data, "data", "time", "batch", "classes")
    longest = sizes_of(label, "label", batch, "length")[1]
    require(classes, f"data has shape {data.shape}, but needs at least the blank class.")
    blank, padding = (0, 0) if blank_label == "first" else (classes - 1, -1)

    def as_column(lengths: Value, name: str, most: int) -> Value:
        lengths.expect_shape((batch,), name, "there is one for each sample.")
        return clamped(p.stop_gradient(lengths).astype(dtypes.int64), 0, most).reshape(batch, 1)

    label, place = padded(p.stop_gradient(label).astype(dtypes.int64), 1, 0, 1, padding), p.iota(size=longest + 1)
    if label_lengths:
        length = as_column(label_lengths, "label_lengths", longest)
    else:
        length = p.reduce("min", f.where(f.equal(label, padding), place, longest), (1,))
    label = f.where(f.less(place, length), label, blank)
    states = 2 * longest + 1  # a blank around each symbol
    symbols = p.slice_along(stacked([p.constant(blank, label.dtype), label]).as_matrix(1), 1, 0, states)
    two_before = p.slice_along(padded(symbols, 1, 2, 0, blank), 1, 0, states)
    skips = f.where(f.equal(symbols, two_before), p.constant(IMPOSSIBLE, dtypes.float64), 0)

    duration = (
        as_column(data_lengths, "data_lengths", steps) if data_lengths else p.full((batch, 1), steps, label.dtype)
    )
    dtype, (x,) = in_floats(data)
    x = f.where(f.less(positions(steps, label.dtype, 2), duration), x, 0) if data_lengths else x  # padding may be NaN
    columns = f.where(is_within(symbols, 0, classes), symbols + positions(batch, label.dtype, 1) * classes, 1 << 62)
    failure = f"CTCLoss: a label lies outside the {classes} classes."
    emissions = p.gather(p.softmax(x, log=True).as_matrix(1), columns.flatten(), axis=1, failure=failure)
    emissions = f.maximum(emissions.astype(dtypes.float64), IMPOSSIBLE).reshape(steps, batch, states).move_axis(0, 1)
    # After its data, for one step at least, a path can only rest in the last blank.
    resting = f.where(f.equal(p.iota(size=states), 2 * length), p.constant(0, dtypes.float64), IMPOSSIBLE)
    is_live = f.less(positions(steps + 1, label.dtype, 1), duration.reshape(batch, 1, 1))
    emissions = f.where(is_live, padded(emissions, 1, 0, 1), resting.reshape(batch, 1, states))
    return (0 - _path_likelihood(emissions, skips, 2 * length)).astype(dtype)


def _linear_recurrence(factors: Value, terms: Value) -> Value:
    """Solve s[t] = factors[t] * s[t - 1] + terms[t] along axis 1, doubling the span that each element covers."""
    span, steps = 1, terms.shape[1]
    while span < steps:
        earlier_factors, earlier_terms = (p.slice_along(padded(x, 1, span, 0), 1, 0, steps) for x in (factors, terms))
        factors, terms, span = factors * earlier_factors, terms + factors * earlier_terms, 2 * span
    return terms


@operator("_contrib_hawkesll", outputs=lambda attrs: ["output", "out_state"], precision="float32")
def hawkes_log_likelihood(
    lda: Value, alpha: Value, beta: Value, state: Value, lags: Value, marks: Value, valid_length: Value, max_time: Value
) -> list[Value]:
    """Return the log-likelihood of marked events under Hawkes processes, and the processes' memory at `max_time`.

    A mark's intensity is `lda + alpha * beta * memory`. Its memory starts at `state`, decays at the rate `beta`, and
    grows by 1 at each of its events. `lags` holds the time from each event to the one before.
    """
    batch, kinds = sizes_of(lda, "lda", "batch", "marks")
    events = sizes_of(lags, "lags", batch, "events")[1]
    for name, value, shape in (
        ("alpha", alpha, (kinds,)),
        ("beta", beta, (kinds,)),
        ("state", state, lda.shape),
        ("marks", marks, lags.shape),
        ("valid_length", valid_length, (batch,)),
        ("max_time", max_time, (batch,)),
    ):
        value.expect_shape(shape, name, f"lda has shape {lda.shape} and lags {lags.shape}.")
    dtype, (lda, alpha, beta, state) = in_floats(lda, alpha, beta, state)
    is_valid = f.less(p.iota(size=events), valid_length.astype(dtypes.int64).as_matrix(1))
    marks = f.where(is_valid, marks.astype(dtypes.int64), -1).reshape(batch, events, 1)
    is_event = f.equal(marks, p.iota(size=kinds))
    lags, horizon = f.where(is_valid, lags.astype(lda.dtype), 0), max_time.astype(lda.dtype).as_matrix(1)
    lags = p.concatenate(lags, horizon - p.reduce("sum", lags, (1,)), axis=1)
    decays = f.exp(-lags.reshape(batch, events + 1, 1) * beta)
    jumps = p.concatenate(state.reshape(batch, 1, kinds), is_event.astype(lda.dtype), axis=1)
    before_events, last = partition(_linear_recurrence(decays, decays * jumps), axis=1, sizes=(events, 1))
    intensities = f.where(is_event, lda.reshape(batch, 1, kinds) + alpha * beta * before_events, 1)
    expected = lda * horizon + alpha * (p.reduce("sum", jumps, (1,)) - last).reshape(batch, kinds)
    likelihood = p.reduce("sum", f.log(intensities), (1, 2)).flatten() - p.reduce("sum", expected, (1,)).flatten()
    return [likelihood.astype(dtype), last.reshape(batch, kinds).astype(dtype)]
