"""All steps of a recurrent layer as one primitive, so that a plan's size does not grow with the sequence.

Every cell has a memory, from which its hidden state is read. Outside an LSTM the two are equal.
"""

from collections.abc import Callable
from typing import Any

from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.pointwise import f
from gluonic._primitives.products import WIDE_FLOATS
from gluonic._primitives.reductions import reduce
from gluonic._primitives.shaping import concatenate, slice_along
from gluonic._primitives.sources import full
from gluonic._primitives.steering import equal_parts, unstack

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


@Primitive
def recur(weight: Value, driven: Value, bias: Value, hidden: Value, memory: Value, *, mode: str) -> list[Type]:
    """Return each step's hidden state, memory, and `hidden @ weight.T + bias`, the recurrent share of its gates.

    `driven`, of (time, batch, gates * units), is the input's share.
    """
    states = (driven.shape[0], *memory.shape), common_dtype(weight, driven, bias, hidden, memory, among=WIDE_FLOATS)
    return [states, states, driven.type]


def _gates(mode: str, driven: Value, recurred: Value) -> list[Value]:
    inputs, own = (equal_parts(x, -1, GATES[mode]) for x in (driven, recurred))
    sums = [a + b for a, b in zip(inputs, own, strict=True)]
    if mode == "lstm":
        return [f.sigmoid(sums[0]), f.sigmoid(sums[1]), f.tanh(sums[2]), f.sigmoid(sums[3])]
    if mode == "gru":
        reset = f.sigmoid(sums[0])
        return [reset, f.sigmoid(sums[1]), f.tanh(inputs[2] + reset * own[2])]
    return [(f.relu if mode == "rnn_relu" else f.tanh)(sums[0])]


def _in_time(steps: list[Value]) -> Value:
    return concatenate(*steps, axis=0).reshape(len(steps), *steps[0].shape)


@recur.decomposition
def unrolled(
    weight: Value,
    driven: Value,
    bias: Value,
    hidden: Value,
    memory: Value,
    *,
    mode: str,
    limit: Callable[[Value], Value] | None = None,
    projection: Value | None = None,
) -> list[Value]:
    """Step by step, an LSTM can also `limit` its memory and project its hidden state."""
    history = []
    for share in unstack(driven, 0):
        recurred = hidden @ weight.T + bias
        gates = _gates(mode, share, recurred)
        if mode == "lstm":
            admit, retain, candidate, emit = gates
            memory = retain * memory + admit * candidate
            memory = limit(memory) if limit else memory
            hidden = emit * f.tanh(memory)
        else:
            hidden = memory = gates[2] + gates[1] * (memory - gates[2]) if mode == "gru" else gates[0]
        hidden = hidden @ projection.T if projection else hidden
        history.append((hidden, memory, recurred))
    return [_in_time(list(steps)) for steps in zip(*history, strict=True)]


@Primitive
def recur_back(
    weight: Value, hidden_seeds: Value, memory_seeds: Value, slopes: Value, couplings: Value, carries: Value
) -> list[Type]:
    """The linear recurrence that gives the gradients of each step's recurrent share and memory, last step first.

    `couplings` are the derivatives of the hidden state by the memory, and `carries` of the memory by the one before.
    `slopes` are those of the memory by each gate's share, but for a fourth gate those of the hidden state.
    """
    return [slopes.type, carries.type]


@recur_back.decomposition
def _recur_back(weight: Value, *sequences: Value) -> list[Value]:
    gates, memories, count = [], [], weight.shape[0] // weight.shape[1]
    from_gates: Value | float = 0
    carried: Value | float = 0
    steps = list(zip(*(unstack(x, 0) for x in sequences), strict=True))
    for hidden_seed, memory_seed, slopes, coupling, carry in reversed(steps):
        hidden = hidden_seed + from_gates
        memories.append(hidden * coupling + memory_seed + carried)
        gates.append(slopes * concatenate(*[*[memories[-1]] * 3, hidden][:count], axis=1))
        from_gates, carried = gates[-1] @ weight, memories[-1] * carry
    return [_in_time(gates[::-1]), _in_time(memories[::-1])]


def after_first(first: Value, sequence: Value) -> Value:
    """Return the states before and after each step."""
    return concatenate(first.reshape(1, *first.shape), sequence, axis=0)


def _local_derivatives(
    mode: str, gates: list[Value], recurred: Value, before: Value, memory: Value
) -> tuple[list[Value], Value, Value]:
    """Return the slopes, couplings and carries that `recur_back` takes."""
    ones = full(memory.shape, 1, memory.dtype)
    if mode == "lstm":
        (admit, retain, candidate, emit), squashed = gates, f.tanh(memory)
        slopes = [
            candidate * admit * (1 - admit),
            before * retain * (1 - retain),
            admit * (1 - f.square(candidate)),
            squashed * emit * (1 - emit),
        ]
        return slopes, emit * (1 - f.square(squashed)), retain
    if mode == "gru":
        reset, update, candidate = gates
        slope = (1 - update) * (1 - f.square(candidate)) * reset
        by_reset = slope * (1 - reset) * equal_parts(recurred, -1, 3)[2]
        return [by_reset, (before - candidate) * update * (1 - update), slope], ones, update
    slope = f.relu_gradient(ones, memory) if mode == "rnn_relu" else 1 - f.square(memory)
    return [slope], ones, full(memory.shape, 0, memory.dtype)


@recur.vjp
def _recur_vjp(
    grad: list[Any], out: list[Value], weight: Value, driven: Value, bias: Value, *first: Value, mode: str
) -> list[Value]:
    steps, shape = driven.shape[0], out[0].shape
    hiddens, memories = (slice_along(after_first(*pair), 0, 0, steps) for pair in zip(first, out, strict=False))
    hidden_seeds, memory_seeds = (seed or full(shape, 0, driven.dtype) for seed in grad[:2])
    if grad[2]:  # a share stems from the hidden state of the step before
        earlier = (grad[2].as_matrix(2) @ weight).reshape(*shape)
        nothing = full((1, *shape[1:]), 0, driven.dtype)
        hidden_seeds = hidden_seeds + concatenate(slice_along(earlier, 0, 1, steps), nothing, axis=0)
    gates = _gates(mode, driven, out[2])
    slopes, couplings, carries = _local_derivatives(mode, gates, out[2], memories, out[1])
    by_share, by_memory = recur_back(
        weight, hidden_seeds, memory_seeds, concatenate(*slopes, axis=2), couplings, carries
    )
    by_driven = by_share
    if mode == "gru":  # the input reaches the candidate without passing the reset gate
        by_candidate = by_memory * (1 - gates[1]) * (1 - f.square(gates[2]))
        by_driven = concatenate(slice_along(by_share, 2, 0, 2 * shape[2]), by_candidate, axis=2)
    by_share = by_share + grad[2] if grad[2] else by_share
    first_share, first_memory, first_carry = (
        slice_along(x, 0, 0, 1).as_matrix(2) for x in (by_share, by_memory, carries)
    )
    by_weight, by_bias = by_share.as_matrix(2).T @ hiddens.as_matrix(2), reduce("sum", by_share, (0, 1)).flatten()
    return [by_weight, by_driven, by_bias, first_share @ weight, first_memory * first_carry]
