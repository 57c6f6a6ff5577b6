"""Rules for convolutions, pooling, normalization and recurrent layers."""

import functools
import itertools
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic.onnx._export.layers import CELLS
from gluonic.onnx._import.arranging import padded, sliced
from gluonic.onnx._import.building import RULES, Builder, Rule, Tensor, converts, supported
from gluonic.onnx._import.sizes import formula, has_formulas
from gluonic.symbol import contrib
from gluonic.symbol.symbol import Symbol

Ints = Sequence[int]


class _Window:
    """A kernel's attributes, with the defaults filled in."""

    def __init__(
        self, kernel_shape: Ints, strides: Ints = (), dilations: Ints = (), pads: Ints = (), auto_pad: str = "NOTSET"
    ) -> None:
        self.kernel, rank = tuple(kernel_shape), len(kernel_shape)
        self.stride, self.dilate = (tuple(given or (1,) * rank) for given in (strides, dilations))
        self.spans = [(k - 1) * d + 1 for k, d in zip(self.kernel, self.dilate, strict=True)]
        self.auto_pad = auto_pad
        self._pads = pads if pads and auto_pad == "NOTSET" else (0,) * (2 * rank)

    def shared_out(self, totals: Sequence[Any] | None) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """Return the padding before and after each axis: halves of the totals, or else what the node states."""
        if totals is None:
            return tuple(self._pads[: len(self.kernel)]), tuple(self._pads[len(self.kernel) :])
        lesser = tuple(total // 2 for total in totals)
        greater = tuple(total - half for total, half in zip(totals, lesser, strict=True))
        return (lesser, greater) if self.auto_pad == "SAME_UPPER" else (greater, lesser)

    def margins(self, b: Builder, x: Tensor) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        if not self.auto_pad.startswith("SAME"):
            return self.shared_out(None)
        axes = zip(b.shape(x)[2:], self.spans, self.stride, strict=True)
        return self.shared_out([k - 1 if s == 1 else formula("max", (n - 1) // s * s + k - n, 0) for n, k, s in axes])


def _spatially_padded(b: Builder, x: Any, befores: Sequence[Any], afters: Sequence[Any], value: float = 0) -> Any:
    return padded(b, x, (0, 0, *befores), (0, 0, *afters), value=value)


@converts("Conv")
def _conv(b: Builder, x: Any, weight: Tensor, bias: Tensor | None = None, *, group: int = 1, **attrs: Any) -> Symbol:
    window = _Window(**{"kernel_shape": weight.fixed_shape[2:], **attrs})
    befores, afters = window.margins(b, x)
    if befores != afters or has_formulas(befores):
        x, befores = _spatially_padded(b, x, befores, afters), (0,) * len(befores)
    geometry = {"kernel": window.kernel, "stride": window.stride, "dilate": window.dilate, "pad": befores}
    filters = {"num_filter": weight.fixed_shape[0], "num_group": group, "no_bias": bias is None}
    return b("Convolution", x, weight, bias, **geometry, **filters)


@converts("ConvTranspose")
def _conv_transpose(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    group: int = 1,
    output_padding: Ints = (),
    output_shape: Ints = (),
    **attrs: Any,
) -> Symbol:
    window = _Window(**{"kernel_shape": weight.fixed_shape[2:], **attrs})
    rank = len(window.kernel)
    extra = tuple(output_padding or (0,) * rank)
    totals = [k + e - s for k, e, s in zip(window.spans, extra, window.stride, strict=True)]
    if output_shape:
        sizes = zip(totals, b.shape(x)[2:], window.stride, output_shape[-rank:], strict=True)
        totals = [total + n * s - wanted for total, n, s, wanted in sizes]
    is_implied = output_shape or window.auto_pad.startswith("SAME")
    befores, afters = window.shared_out([formula("max", total, 0) for total in totals] if is_implied else None)
    if is_implied:  # an output that is asked to be larger grows at its end
        extra = tuple(e + formula("max", 0 - total, 0) for e, total in zip(extra, totals, strict=True))
    is_even = befores == afters and not has_formulas(befores)
    geometry = {"kernel": window.kernel, "stride": window.stride, "dilate": window.dilate, "adj": extra}
    filters = {"num_filter": weight.fixed_shape[1] * group, "num_group": group, "no_bias": bias is None}
    inputs = [x, weight, *filter(None, [bias])]
    whole = b("Deconvolution", *inputs, pad=befores if is_even else (0,) * rank, **geometry, **filters)
    cuts = {2 + i: (befores[i], b.size(whole, 2 + i) - afters[i], None) for i in range(rank)}
    return whole if is_even else sliced(b, whole, cuts)


def _pooled(b: Builder, x: Any, kind: str, window: _Window, counts: Sequence[Any]) -> Symbol:
    """Take the maximum or the sum of each window of a padded input."""
    if set(window.dilate) == {1}:
        return b("Pooling", x, pool_type=kind, kernel=window.kernel, stride=window.stride)
    taps = []
    for offsets in itertools.product(*(range(0, k, d) for k, d in zip(window.spans, window.dilate, strict=True))):
        axes = enumerate(zip(offsets, counts, window.stride, strict=True), 2)
        taps.append(sliced(b, x, {axis: (at, at + (count - 1) * s + 1, s) for axis, (at, count, s) in axes}))
    return functools.reduce(functools.partial(b, "_maximum" if kind == "max" else "elemwise_add"), taps)


def _pool(b: Builder, x: Tensor, kind: str, ceil_mode: int, count_include_pad: int, window: _Window) -> Symbol:
    befores, afters = window.margins(b, x)
    if befores == afters and set(window.dilate) == {1} and not has_formulas(befores):
        # Rounding up, MXNet keeps a last window that starts in the padding, and ONNX does not.
        is_alike = all(pad + s <= k for pad, s, k in zip(befores, window.stride, window.kernel, strict=True))
        if is_alike or not ceil_mode:
            geometry = {"kernel": window.kernel, "stride": window.stride, "pad": befores}
            counting = {"count_include_pad": bool(count_include_pad)} if kind == "avg" else {}
            convention = "full" if ceil_mode else "valid"
            return b("Pooling", x, pool_type=kind, pooling_convention=convention, **geometry, **counting)
    counts, overhangs = [], []
    for n, before, after, k, s in zip(b.shape(x)[2:], befores, afters, window.spans, window.stride, strict=True):
        room = n + before + after - k
        counts.append((formula("min", room + s - 1, n + before - 1) if ceil_mode else room) // s + 1)
        overhangs.append(formula("max", (counts[-1] - 1) * s - room, 0))
    ends = [after + overhang for after, overhang in zip(afters, overhangs, strict=True)]
    if kind == "max":
        lowest = -math.inf if dtypes.is_float(x.dtype) else int(np.iinfo(x.dtype).min)
        return _pooled(b, _spatially_padded(b, x, befores, ends, lowest), kind, window, counts)
    sums = _pooled(b, _spatially_padded(b, x, befores, ends), "sum", window, counts)
    if kind == "sum":
        return sums
    ones = b("ones_like", sliced(b, x, dict.fromkeys((0, 1), (0, 1, None))))
    counted = _spatially_padded(
        b, _spatially_padded(b, ones, befores, afters, count_include_pad), [0] * len(ends), overhangs
    )
    return b("broadcast_div", sums, _pooled(b, counted, "sum", window, counts))


@converts("MaxPool")
def _max_pool(b: Builder, x: Tensor, *, ceil_mode: int = 0, storage_order: int = 0, **window: Any) -> Symbol:
    return _pool(b, x, "max", ceil_mode, 0, _Window(**window))


@converts("AveragePool")
def _average_pool(b: Builder, x: Tensor, *, ceil_mode: int = 0, count_include_pad: int = 0, **window: Any) -> Symbol:
    return _pool(b, x, "avg", ceil_mode, count_include_pad, _Window(**window))


@converts("LpPool")
def _lp_pool(b: Builder, x: Tensor, *, p: int = 2, ceil_mode: int = 0, **window: Any) -> Symbol:
    powers = Tensor(x.name, x.dtype, x.shape, b("abs", x) ** p)
    return _pool(b, powers, "sum", ceil_mode, 0, _Window(**window)) ** (1 / p)


def _global_pool(b: Builder, x: Any, kind: str) -> Symbol:
    return b("Pooling", x, pool_type=kind, global_pool=True, kernel=(1, 1))


RULES.update(
    GlobalMaxPool=lambda b, x: _global_pool(b, x, "max"),
    GlobalAveragePool=lambda b, x: _global_pool(b, x, "avg"),
    GlobalLpPool=lambda b, x, *, p=2: _global_pool(b, b("abs", x) ** p, "sum") ** (1 / p),
    InstanceNormalization=lambda b, x, scale, bias, *, epsilon=1e-5: b("InstanceNorm", x, scale, bias, eps=epsilon),
)


@converts("LRN")
def _lrn(b: Builder, x: Tensor, *, size: int, alpha: float = 1e-4, beta: float = 0.75, bias: float = 1) -> Symbol:
    supported(size % 2, "an even size")
    return b("LRN", x, nsize=size, alpha=alpha, beta=beta, knorm=bias)


@converts("BatchNormalization")
def _batch_norm(
    b: Builder,
    *inputs: Tensor,
    epsilon: float = 1e-5,
    momentum: float = 0.9,
    training_mode: int = 0,
    spatial: int = 1,
    is_test: int = 1,
) -> Symbol:
    supported(not training_mode, "training_mode")
    supported(spatial or inputs[1].rank == 1, "spatial=0")  # MXNet's own exporter wrote it beside ordinary statistics
    return b("BatchNorm", *inputs, eps=epsilon, momentum=momentum, fix_gamma=False)


@converts("LayerNormalization")
def _layer_norm(
    b: Builder,
    x: Tensor,
    scale: Tensor,
    bias: Tensor | None = None,
    *,
    axis: int = -1,
    epsilon: float = 1e-5,
    stash_type: int = 1,
) -> list[Symbol]:
    if axis % x.rank == x.rank - 1 and scale.rank == 1 and scale.shape != (1,) and b.outputs == 1:
        return [b("LayerNorm", x, scale, bias or b("zeros_like", scale), eps=epsilon)]
    over = {"axis": tuple(range(axis % x.rank, x.rank)), "keepdims": True}
    mean = b("mean", x, **over)
    centred = b("broadcast_sub", x, mean)
    inverse_std = b("rsqrt", b("mean", b("square", centred), **over) + epsilon)
    y = b("broadcast_mul", b("broadcast_mul", centred, inverse_std), scale)
    return [b("broadcast_add", y, bias) if bias else y, mean, inverse_std]


@converts("LpNormalization")
def _lp_normalization(b: Builder, x: Tensor, *, axis: int = -1, p: int = 2) -> Symbol:
    norm = b("norm", x, ord=p, axis=axis, keepdims=True)
    return b("broadcast_div", x, norm + (norm == 0))


@converts("Dropout")
def _dropout(
    b: Builder, x: Tensor, ratio: Any = None, training_mode: Tensor | None = None, *, seed: int = 0, is_test: int = 1
) -> list[Symbol]:
    """It drops while gluonic trains. The seed only matters in ONNX's own training mode."""
    supported(not b.number(training_mode, "training_mode"), "training_mode")
    mask = b.cast(b("ones_like", x), dtypes.bool_ if b.opset >= 10 else x.dtype)
    return [b("Dropout", x, p=b.number(ratio, "ratio", 0.5)), mask]


def _recurrent(op: str) -> Rule:
    usual = {"LSTM": ["Sigmoid", "Tanh", "Tanh"], "GRU": ["Sigmoid", "Tanh"], "RNN": ["Tanh"]}[op]

    def rule(
        b: Builder,
        x: Any,
        w: Tensor,
        r: Tensor,
        bias: Tensor | None = None,
        lengths: Tensor | None = None,
        hidden: Tensor | None = None,
        cell: Tensor | None = None,
        peepholes: Tensor | None = None,
        *,
        hidden_size: int | None = None,
        direction: str = "forward",
        activations: Sequence[str] = (),
        linear_before_reset: int = 0,
        layout: int = 0,
        input_forget: int = 0,
        output_sequence: int = 1,
    ) -> list[Symbol]:
        directions, rows, units = r.fixed_shape
        is_relu = op == "RNN" and set(activations) == {"Relu"}
        supported(is_relu or list(activations) in ([], usual, usual * 2), f"the activations {list(activations)}")
        supported(not (peepholes or input_forget), "an LSTM with peepholes or coupled gates")
        mode = op.lower() if op != "RNN" else "rnn_relu" if is_relu else "rnn_tanh"
        batch, gates = b.shape(x)[1 - layout], np.argsort(CELLS[mode][1])

        def swapped(v: Any) -> Any:
            return b("SwapAxis", v, dim1=0, dim2=1) if layout else v

        def turned(v: Any) -> Any:
            return b("SequenceReverse", v, lengths, use_sequence_length=bool(lengths))

        def in_mxnet_order(v: Any, *shape: int) -> Symbol:
            by_gate = b("take", b("Reshape", v, shape=(*shape, len(gates), -1)), gates, axis=len(shape))
            return b("Reshape", by_gate, shape=(directions, -1))

        x = turned(swapped(x)) if direction == "reverse" else swapped(x)
        biases = bias or b.full((directions, 2 * rows), 0, r.dtype)
        given = [hidden, cell][: 1 + (op == "LSTM")]
        states = [swapped(state) if state else b.full((directions, batch, units), 0, r.dtype) for state in given]
        if op == "GRU" and not linear_before_reset:
            supported(not lengths, "a GRU with both sequence_lens and linear_before_reset=0")
            y, *last = _gru_that_resets_first(b, x, w, r, biases, states[0], directions)
        else:
            matrices = b("Concat", in_mxnet_order(w, directions), in_mxnet_order(r, directions), dim=1)
            parts = matrices, in_mxnet_order(biases, directions, 2)
            flat: Any = b("Concat", *(b("Reshape", part, shape=(-1,)) for part in parts), dim=0)
            if (known := b.evaluated(flat)) is not None:
                flat = Tensor(f"{b.name}_parameters", known.dtype, known.shape, host=known, is_weight=True)
            inputs = x, flat, states[0], states[1] if states[1:] else None, lengths
            sizes = {"state_size": units, "num_layers": 1, "bidirectional": directions == 2}
            y, *last = b("RNN", *inputs, mode=mode, state_outputs=True, use_sequence_length=bool(lengths), **sizes)
        y = b("Reshape", turned(y) if direction == "reverse" else y, shape=(0, 0, directions, units))
        return [b("transpose", y, axes=(1, 0, 2, 3) if layout else (0, 2, 1, 3)), *map(swapped, last)]

    return rule


def _gru_that_resets_first(b: Builder, x: Any, w: Any, r: Any, bias: Any, first: Any, directions: int) -> list[Symbol]:
    """ONNX's default GRU, which MXNet's fused one is not. Return all hidden states, and the last ones."""

    def thirds(v: Symbol, axis: int) -> list[Symbol]:
        return list(b("SliceChannel", v, num_outputs=3, axis=axis))

    def one_direction(index: int) -> tuple[Symbol, Symbol]:
        own_w, own_r, own_bias, state = (b("take", v, np.array(index)) for v in (w, r, bias, first))
        both_biases = b("sum", b("Reshape", own_bias, shape=(2, -1)), axis=0)
        driven = b("broadcast_add", b("dot", x, b("transpose", own_w)), both_biases)
        to_update, to_reset, to_new = (b("transpose", part) for part in thirds(own_r, 0))

        def step(share: Symbol, hidden: Symbol) -> tuple[Symbol, Symbol]:
            update, reset, new = thirds(share, 1)
            update, reset = (b("sigmoid", v + b("dot", hidden, m)) for v, m in ((update, to_update), (reset, to_reset)))
            hidden = (1 - update) * b("tanh", new + b("dot", reset * hidden, to_new)) + update * hidden
            return hidden, hidden

        steps, last = contrib.foreach(step, b("reverse", driven, axis=0) if index else driven, state)
        return b("reverse", steps, axis=0) if index else steps, last

    steps, last = zip(*map(one_direction, range(directions)), strict=True)
    return [b("Concat", *steps, dim=2), b("stack", *last)]


RULES.update({op: _recurrent(op) for op in ("LSTM", "GRU", "RNN")})
