"""8-bit operators. Ranges are chosen so that no value falls near the middle between two integers."""

import numpy as np
from record import RECORDS, Case, ints, record

DRAWS = np.random.default_rng(0)
INT32 = 2**31 - 1
LOW, HIGH = ints(-1), ints(127 / 64)  # a unit of 1/64 in int8
SIGNED, UNSIGNED = (ints(-127 / 64), HIGH), (ints(0), ints(255 / 64))
FLOATS = (np.float32([[-300, -70, 0], [1, 90, 300]]) + 0.25) / 64
CALIBRATED = {"min_calib_range": -1, "max_calib_range": 127 / 64}


def int8s(*shape):
    return DRAWS.integers(-127, 128, shape).astype(np.int8)


def uint8s(*shape):
    return DRAWS.integers(0, 256, shape).astype(np.uint8)


def reach(low, high):
    return np.maximum(abs(low), abs(high))


def floats(x, low, high):
    """References get float64 arrays, so the range tells the dtype."""
    return x * reach(low, high) / (255 if np.all(low == 0) else 127)


def quantize(x, low, high, out_type="uint8"):
    if out_type == "uint8":
        return np.rint(np.clip(x * 255 / reach(low, high), 0, 255)), low, high
    return np.rint(np.clip(x * 127 / reach(low, high), -128, 127)), -reach(low, high), reach(low, high)


def quantize_v2(x, out_type="int8", min_calib_range=None, max_calib_range=None):
    ends = (x.min(), x.max()) if min_calib_range is None else (min_calib_range, max_calib_range)
    out_type = out_type if out_type != "auto" else "uint8" if min_calib_range == 0 else "int8"
    return quantize(x, *(np.array([end], float) for end in ends), out_type)


def quantized(names, reference, cases, bad=(), dtype=np.int8):
    record(names, reference, cases, bad, differentiable=False, dtype=lambda given: dtype)


def original(name):
    """The float operator's reference, whose file may be imported after this one."""
    return lambda *inputs, **attrs: RECORDS[name].reference(*inputs, **attrs)


quantized(
    "_contrib_quantize",
    quantize,
    [Case(FLOATS, *UNSIGNED)],
    [Case(FLOATS, ints(0, 1), HIGH).raising("each end is one number")],
    np.uint8,
)
quantized(
    "_contrib_quantize_v2",
    quantize_v2,
    [Case(FLOATS), Case(FLOATS, out_type="auto", **CALIBRATED)],
    [
        Case(FLOATS, min_calib_range=0).raising("both"),
        Case(FLOATS, min_calib_range=1, max_calib_range=0).raising("in order"),
    ],
)
quantized(
    "_contrib_quantize_asym",
    lambda x, **_: (np.rint(np.clip(x * 64 + 128, 0, 255)), [64], [128]),
    [Case(FLOATS, min_calib_range=-2, max_calib_range=127 / 64)],
    dtype=np.uint8,
)
quantized(
    "_contrib_dequantize",
    floats,
    [Case(int8s(2, 3), LOW, HIGH), Case(uint8s(4), *UNSIGNED), Case(int8s(2, 3), -ints([1], [2]), ints([1], [2]))],
    [
        Case(FLOATS, LOW, HIGH).raising("quantize it first"),
        Case(int8s(3), ints([1], [2]), ints([1], [2])).raising("fit"),
    ],
    np.float32,
)
quantized(
    "_contrib_requantize",
    lambda x, low, high, **attrs: quantize_v2(x * high / INT32, **attrs),
    [Case((FLOATS * 2**28).astype(np.int32), ints(-8), ints(8), **attrs) for attrs in ({}, CALIBRATED)],
)


def entropy_threshold(hist, edges, num_quantized_bins):
    def divergence(start):
        kept = hist[start : len(hist) - start]
        clipped = np.concatenate([[hist[: start + 1].sum()], kept[1:-1], [hist[len(hist) - start - 1 :].sum()]])
        cuts = np.arange(1, num_quantized_bins) * (len(kept) // num_quantized_bins)
        pairs = zip(np.split(kept, cuts), np.split(clipped, cuts), strict=True)
        merged = np.concatenate([np.full(len(k), max(k.sum() / max((c > 0).sum(), 1), 1e-4)) for k, c in pairs])
        p, q = clipped[clipped > 0] / hist.sum(), merged[clipped > 0] / kept.sum()
        return (p * np.log(p / q)).sum()

    divergences = [divergence(start) for start in range(len(hist) // 2 - num_quantized_bins // 2 + 1)]
    return [edges[len(hist) - np.argmin(divergences)]], [min(divergences)]


HISTOGRAM = [np.float32(part) for part in np.histogram(DRAWS.standard_t(3, 5000), 101, (-20, 20))]
quantized(
    "_contrib_calibrate_entropy",
    entropy_threshold,
    [Case(*HISTOGRAM, num_quantized_bins=15)],
    [Case(*HISTOGRAM).raising("odd number of bins")],
    np.float32,
)


def product(name):
    def reference(x, weight, *others, no_bias=False, **attrs):
        *biases, low, high, weight_low, weight_high = others if no_bias else others[:-2]
        step = floats(1, low, high) * floats(1, weight_low, weight_high)
        biases = [np.rint(floats(bias, *others[-2:]) / step) for bias in biases]
        sums = original(name)(x, weight, *biases, no_bias=no_bias, **attrs)
        high = (step * INT32).reshape(-1, *(1,) * (sums.ndim - 2) * (name == "Convolution" and step.size > 1))
        return sums, -high, high

    return reference


BY_CHANNEL = [sign * ints(127, 254, 127 / 4) for sign in (-1, 1)]
quantized(
    "_contrib_quantized_conv",
    product("Convolution"),
    [
        Case(uint8s(2, 3, 5, 4), int8s(4, 3, 3, 2), int8s(4), *UNSIGNED, *SIGNED * 2, kernel=(3, 2), num_filter=4),
        Case(
            int8s(1, 6, 5), int8s(3, 2, 2), *SIGNED, *BY_CHANNEL, kernel=(2,), num_filter=3, num_group=3, no_bias=True
        ),
    ],
    [Case(FLOATS[None], int8s(1, 2, 1), *SIGNED * 2, kernel=(1,), num_filter=1, no_bias=True).raising("quantize it")],
    np.int32,
)
quantized(
    "_contrib_quantized_fully_connected",
    product("FullyConnected"),
    [
        Case(uint8s(2, 3, 2), int8s(3, 6), int8s(3), *UNSIGNED, *SIGNED * 2, num_hidden=3),
        Case(int8s(2, 3, 5), int8s(3, 5), *SIGNED, *BY_CHANNEL, num_hidden=3, no_bias=True, flatten=False),
    ],
    [Case(int8s(1, 2), uint8s(1, 2), *SIGNED * 2, num_hidden=1, no_bias=True).raising("weight is uint8")],
    np.int32,
)
for name, like, attrs in [
    ("_contrib_quantized_act", "Activation", {"act_type": "relu"}),
    ("_contrib_quantized_pooling", "Pooling", {"kernel": (3, 1), "pool_type": "avg"}),
    ("_contrib_quantized_flatten", "Flatten", {}),
    ("_contrib_quantized_reshape", "Reshape", {"shape": (0, -1)}),
    ("_contrib_quantized_transpose", "transpose", {"axes": (1, 0, 3, 2)}),
    ("_npx_quantized_transpose", "transpose", {}),
]:
    quantized(
        name,
        lambda x, low, high, like=like, **attrs: (np.rint(original(like)(x, **attrs)), low, high),
        [Case(int8s(2, 3, 4, 2), LOW, HIGH, **attrs)],
    )
quantized(
    "_npx_quantized_reshape",
    lambda x, low, high, newshape: (x.reshape(2, 12), low, high),
    [Case(int8s(2, 3, 4), LOW, HIGH, newshape=(-2, -1))],
)
quantized(
    "_contrib_quantized_embedding",
    lambda rows, weight, low, high, **_: (weight[rows.astype(int)], low, high),
    [Case(ints([2, 0]), int8s(3, 4), LOW, HIGH, input_dim=3, output_dim=4)],
)
quantized(
    "_contrib_quantized_concat",
    lambda a, b, *ends, **_: (np.concatenate([np.rint(a / 3), b], 1), ends[0], ends[3]),
    [Case(int8s(2, 3), int8s(2, 1), LOW, HIGH, LOW, 3 * HIGH, num_args=2)],
    [Case(int8s(2, 3), LOW).raising("2n ends")],
)
quantized(
    "_contrib_quantized_elemwise_add",
    lambda a, b, *ends, **_: (np.clip(a + 2 * b, -128, 127), LOW, HIGH),
    [Case(int8s(2, 3), int8s(2, 3), LOW, HIGH, LOW, 2 * HIGH, **CALIBRATED)],
)
quantized(
    "_contrib_quantized_elemwise_mul",
    lambda a, b, *ends, **_: a * b / 64**2,
    [Case(int8s(2, 3), uint8s(2, 3), *SIGNED, *UNSIGNED, enable_float_output=True)],
    dtype=np.float32,
)
quantized(
    "_contrib_quantized_batch_norm",
    lambda x, gamma, beta, mean, *_, **__: (np.clip((x - 64 * mean) * gamma + 64 * beta, -128, 127), LOW, HIGH),
    [Case(int8s(3, 2), ints(2, -1), ints(0, 1), ints(1, 0), ints(1, 1), *SIGNED, eps=0, fix_gamma=False, **CALIBRATED)],
    [Case(int8s(3, 1), *[ints(1)] * 4, *SIGNED).raising("needs min_calib_range")],
)
WEIGHTS, STATE = np.float32(DRAWS.uniform(-1, 1, 56)), np.float32(DRAWS.uniform(-1, 1, (1, 2, 2)))
quantized(
    "_contrib_quantized_rnn",
    lambda x, *others, **attrs: original("RNN")((x - others[-1]) / others[-2], *others[:-2], **attrs),
    [Case(uint8s(4, 2, 3), WEIGHTS, STATE, STATE, ints(64), ints(128), state_size=2, num_layers=1, mode="lstm")],
    dtype=np.float32,
)
