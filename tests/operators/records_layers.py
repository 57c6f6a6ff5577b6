"""Normalizations, recurrences and attention."""

import itertools

import numpy as np
from record import Case, ints, record
from records_network import batch_norm, norm_case, softmax


def rectified_batch_norm(*inputs, training, **attrs):
    out, *rest = batch_norm(*inputs, training=training, **attrs)
    return [np.maximum(out, 0), *rest]


def sync_batch_norm(*inputs, training, **attrs):
    outputs = batch_norm(*inputs, training=training, **attrs)
    return [*outputs[:2], inputs[0].var(0), *outputs[3:]] if attrs.get("output_mean_var") else outputs


NORMS = [norm_case((4, 3, 2), training=True, fix_gamma=False), norm_case((4, 3), eps=0.5)]
record("BatchNorm_v1", sync_batch_norm, NORMS, states=(3, 4))
record("_contrib_BatchNormWithReLU", rectified_batch_norm, NORMS, states=(3, 4))
record(
    "_contrib_SyncBatchNorm",
    sync_batch_norm,
    [*NORMS, norm_case((4, 3), training=True, output_mean_var=True, key="layer"), norm_case((4, 3), ndev=8)],
    [norm_case((4, 3), training=True, ndev=2).raising("2 devices")],
    states=(3, 4),
)


def layer_norm(x, gamma, beta, axis=-1, eps=1e-5, output_mean_var=False):
    mean, std = x.mean(axis, keepdims=True), np.sqrt(x.var(axis, keepdims=True) + eps)
    out = np.moveaxis(np.moveaxis((x - mean) / std, axis, -1) * gamma + beta, -1, axis)
    return [out, mean, std] if output_mean_var else out


def group_norm(x, gamma, beta, num_groups, eps=1e-5, output_mean_var=False):
    y, mean, std = layer_norm(x.reshape(len(x), num_groups, -1), 1, 0, -1, eps, True)
    out = (y.reshape(len(x), len(gamma), -1) * gamma[:, None] + beta[:, None]).reshape(x.shape)
    return [out, mean[..., 0], std[..., 0]] if output_mean_var else out


record(
    "LayerNorm",
    layer_norm,
    [
        Case((2, 3, 5), (5,), (5,)),
        Case((3, 37), (37,), (37,), output_mean_var=True),
        Case((2, 3, 4), (3,), (3,), axis=1, eps=0.1, output_mean_var=True),
        Case((0, 2), (2,), (2,)),
    ],
    [Case((2, 3), (2,), (3,)).raising("gamma has shape"), Case((2,), (2,), (2,), eps=-1).raising("eps")],
)
record(
    "GroupNorm",
    group_norm,
    [Case((2, 4, 3), (2,), (2,), num_groups=2, output_mean_var=True), Case((2, 4, 2, 2), (4,), (4,), num_groups=2)],
    [Case((2, 4, 3), (3,), (3,), num_groups=count).raising("num_groups") for count in (0, 3)],
)
record(
    "InstanceNorm",
    lambda x, gamma, beta, eps=1e-3: group_norm(x, gamma, beta, len(gamma), eps),
    [Case((2, 3, 2, 3), (3,), (3,)), Case((1, 2, 5), (2,), (2,), eps=0.5)],
    [Case((3,), (3,), (3,)).raising("a channel axis")],
)
L2_AXES = {"instance": (1, 2, 3), "channel": 1, "spatial": (2, 3)}
record(
    "L2Normalization",
    lambda x, mode, eps: x / np.sqrt((x * x).sum(L2_AXES[mode], keepdims=True) + eps),
    [Case((2, 3, 2, 2), mode=mode, eps=0.5) for mode in L2_AXES],
    [Case((2, 3), mode="spatial").raising("too few axes")],
)


def local_response_norm(x, nsize, alpha=1e-4, beta=0.75, knorm=2):
    near = abs(np.subtract.outer(*[range(x.shape[1])] * 2)) <= nsize // 2
    return x / (knorm + alpha / nsize * np.einsum("cd,ndhw->nchw", near, x * x)) ** beta


record(
    "LRN",
    local_response_norm,
    [Case((2, 5, 2, 2), nsize=3, alpha=0.5, beta=0.6, knorm=1), Case((1, 2, 2, 1), nsize=7)],
    [Case((1, 2, 2, 2), nsize=2).raising("odd")],
)

GATES = {"rnn_relu": 1, "rnn_tanh": 1, "gru": 3, "lstm": 4}


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def rnn_step(mode, driven, recurred, hidden, memory, clip):
    if mode == "gru":
        reset, update, _ = np.split(sigmoid(driven + recurred), 3)
        new = np.tanh(driven[-len(hidden) :] + reset * recurred[-len(hidden) :])
        return (1 - update) * new + update * hidden, memory
    if mode == "lstm":
        i, f, g, o = np.split(driven + recurred, 4)
        memory = np.clip(sigmoid(f) * memory + sigmoid(i) * np.tanh(g), *clip)
        return sigmoid(o) * np.tanh(memory), memory
    return np.tanh(driven + recurred) if mode == "rnn_tanh" else np.maximum(driven + recurred, 0), memory


def rnn(x, flat, hidden, *rest, mode, state_size, num_layers, bidirectional=False, state_outputs=False, **more):
    gates, width, directions = GATES[mode] * state_size, hidden.shape[2], 1 + bidirectional
    hidden, memory = hidden.copy(), (rest[0] if mode == "lstm" else hidden).copy()
    lengths = rest[-1].astype(int) if more.get("use_sequence_length") else [len(x)] * x.shape[1]
    clip = more.get("lstm_state_clip_min", -np.inf), more.get("lstm_state_clip_max", np.inf)
    biases, numbers = flat[-2 * len(hidden) * gates :].reshape(-1, 2, gates), iter(flat)

    def matrix(rows, columns):
        return np.fromiter(numbers, float, rows * columns).reshape(rows, columns)

    for layer in range(num_layers):
        out = np.zeros((*x.shape[:2], directions, width))
        for way in range(directions):
            k, w, u = layer * directions + way, matrix(gates, x.shape[2]), matrix(gates, width)
            projection = matrix(width, state_size) if "projection_size" in more else np.eye(width)
            for n, length in enumerate(lengths):
                for t in range(length)[:: -1 if way else 1]:
                    parts = w @ x[t, n] + biases[k, 0], u @ hidden[k, n] + biases[k, 1]
                    new, memory[k, n] = rnn_step(mode, *parts, hidden[k, n], memory[k, n], clip)
                    out[t, n, way] = hidden[k, n] = projection @ new
        x = out.reshape(*x.shape[:2], -1)
    return [x, hidden, memory][: 1 + state_outputs * (1 + (mode == "lstm"))]


def rnn_case(mode, layers, *lengths, steps=3, **attrs):
    directions, gates, width = 1 + attrs.get("bidirectional", 0), 3 * GATES[mode], attrs.get("projection_size", 3)
    count = layers * directions
    size = gates * (directions * (2 + (layers - 1) * directions * width) + count * (width + 2))
    size += count * 3 * attrs.get("projection_size", 0)
    states = [(count, 2, width), (count, 2, 3)][: 1 + (mode == "lstm")]
    return Case((steps, 2, 2), (size,), *states, *lengths, mode=mode, state_size=3, num_layers=layers, **attrs)


record(
    "RNN",
    rnn,
    [
        *(rnn_case(mode, 2, bidirectional=True, state_outputs=True, steps=2) for mode in GATES),
        rnn_case("lstm", 2, projection_size=2, lstm_state_clip_min=-0.3, lstm_state_clip_max=0.2, p=0.5),
        rnn_case("gru", 1, ints(2, 0), use_sequence_length=True, bidirectional=True, state_outputs=True),
        rnn_case("lstm", 1, ints(1, 3), use_sequence_length=True, bidirectional=True, state_outputs=True),
        rnn_case("rnn_tanh", 1, steps=1),
    ],
    [
        Case((3, 2, 2), (5,), (1, 2, 3), mode="gru", state_size=3, num_layers=1).raising(r"expected \(63,\)"),
        rnn_case("gru", 1, projection_size=2).raising("only an LSTM"),
        rnn_case("gru", 1, steps=0).raising("one time step"),
    ],
    domain=(-0.8, 0.8),
)


def ctc_loss(x, labels, *lengths, use_data_lengths=False, use_label_lengths=False, blank_label="first"):
    """Add up every path."""
    blank, padding = (0, 0) if blank_label == "first" else (x.shape[2] - 1, -1)
    losses = []
    for n, row in enumerate(labels):
        label = list(row[: int(lengths[-1][n])] if use_label_lengths else row[row != padding])
        steps, chances = int(lengths[0][n]) if use_data_lengths else len(x), softmax(x[:, n])
        total = sum(
            chances[range(steps), path].prod()
            for path in itertools.product(range(x.shape[2]), repeat=steps)
            if [symbol for symbol, _ in itertools.groupby(path) if symbol != blank] == label
        )
        losses.append(-np.log(total or 1))
    return np.array(losses)


record(
    "CTCLoss",
    ctc_loss,
    [
        Case((4, 4, 3), ints([1, 2, 1], [2, 2, 0], [0, 0, 0], [1, 1, 1])),
        Case((4, 2, 3), ints([0, 1], [1, -1]), ints(3, 1), use_data_lengths=True, blank_label="last"),
        Case((3, 2, 3), ints([1, 2], [2, 1]), ints(1, 2), use_label_lengths=True),
    ],
    [Case((3, 2, 3), ints([1, 2])).raising("label has shape")],
)


def hawkes(rates, alpha, beta, state, lags, marks, lengths, horizons):
    likelihoods, state = np.zeros(len(rates)), state.copy()
    for n, length in enumerate(lengths.astype(int)):
        waits = [*lags[n, :length], horizons[n] - lags[n, :length].sum()]
        for wait, mark in zip(waits, [*marks[n, :length].astype(int), None], strict=True):
            likelihoods[n] -= (rates[n] * wait + alpha * state[n] * (1 - np.exp(-beta * wait))).sum()
            state[n] *= np.exp(-beta * wait)
            if mark is not None:
                likelihoods[n] += np.log((rates[n] + alpha * beta * state[n])[mark])
                state[n, mark] += 1
    return [likelihoods, state]


EVENTS = ints([0.5, 0.25, 1, 0.5], [1, 0.5, 2, 9]), np.int32([[0, 2, 0, 0], [1, 0, 1, 2]]), ints(4, 3), ints(3, 4)
record("_contrib_hawkesll", hawkes, [Case((2, 3), (3,), (3,), (2, 3), *EVENTS)], domain=(0.1, 1))

record("_contrib_div_sqrt_dim", lambda x: x / x.shape[-1] ** 0.5, [Case((2, 3))])


def part(x, heads, kinds, index):
    return x.reshape(*x.shape[:2], heads, kinds, -1)[:, :, :, index]


def scores(queries, keys):
    return np.concatenate(np.einsum("qbhu,kbhu->bhqk", queries, keys)) / keys.shape[-1] ** 0.5


def context(values, attention):
    out = np.einsum("bhqk,kbhu->qbhu", attention.reshape(*values.shape[1:3], *attention.shape[1:]), values)
    return out.reshape(*out.shape[:2], -1)


for name, reference, shapes in (
    ("selfatt_qk", lambda x, heads: scores(part(x, heads, 3, 0), part(x, heads, 3, 1)), [(3, 2, 12)]),
    ("selfatt_valatt", lambda x, a, heads: context(part(x, heads, 3, 2), a), [(3, 2, 12), (4, 3, 3)]),
    ("encdec_qk", lambda q, x, heads: scores(part(q, heads, 1, 0), part(x, heads, 2, 0)), [(2, 2, 4), (3, 2, 8)]),
    ("encdec_valatt", lambda x, a, heads: context(part(x, heads, 2, 1), a), [(3, 2, 8), (4, 2, 3)]),
):
    bad = Case(*shapes, heads=5).raising("do not divide")
    record(f"_contrib_interleaved_matmul_{name}", reference, [Case(*shapes, heads=2)], [bad])


def band(steps, dilation, w, symmetric):
    """Whether query t of head h sees key s at place j of its window, as [t, h, j, s]."""
    distances = np.multiply.outer(dilation, np.arange(-w, w * symmetric + 1))
    return np.add.outer(np.arange(steps), distances)[..., None] == np.arange(steps)


def window_mask(score, dilation, lengths, **window):
    is_valid = 1.0 * (np.arange(score.shape[1]) < lengths[:, None])
    return np.einsum("thjs,bs,bt->bthj", band(score.shape[1], dilation, **window), is_valid, is_valid)


DILATION, WINDOWS = np.int32([1, 2]), [{"w": 1, "symmetric": True}, {"w": 2, "symmetric": False}]
record(
    "_contrib_sldwin_atten_score",
    lambda q, k, dilation, **window: np.einsum("thjs,bthu,bshu->bthj", band(4, dilation, **window), q, k),
    [Case((2, 4, 2, 9), (2, 4, 2, 9), DILATION, **window) for window in WINDOWS],
)
record(
    "_contrib_sldwin_atten_context",
    lambda a, v, dilation, **window: np.einsum("thjs,bthj,bshu->bthu", band(4, dilation, **window), a, v),
    [Case((2, 4, 2, 3), (2, 4, 2, 2), DILATION, **window) for window in WINDOWS],
)
record(
    "_contrib_sldwin_atten_mask_like",
    window_mask,
    [Case((2, 4, 2, 3), DILATION, np.int32([4, 3]), **window) for window in WINDOWS],
    differentiable=False,
)
