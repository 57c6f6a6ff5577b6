import itertools
import math

import numpy as np
from record import Case, ints, record


def fully_connected(x, weight, bias=0, *, num_hidden, no_bias=False, flatten=True):
    return (x.reshape(len(x), weight.shape[1]) if flatten else x) @ weight.T + bias


record(
    "FullyConnected",
    fully_connected,
    [
        Case((5, 4), (3, 4), (3,), num_hidden=3),
        Case((2, 3, 2, 2), (4, 12), num_hidden=4, no_bias=True),
        Case((2, 3, 4), (5, 4), (5,), num_hidden=5, flatten=False),
        Case((0, 4), (3, 4), (3,), num_hidden=3),
    ],
    [
        Case((32, 1, 28, 28), (10, 64), (10,), num_hidden=10).raising(
            r"weight has shape \(10, 64\), expected \(10, 784\)"
        ),
        Case((2, 4), (3, 4), (2,), num_hidden=3).raising(r"bias has shape \(2,\)"),
        Case((2, 4), (3, 4), (3,), num_hidden=0).raising("num_hidden must be a positive integer"),
    ],
    integers=True,
)


def windows(x, kernel, stride, pad, dilate, out_size, filler, overhang):
    """Yield each kernel position, and what it sees of channels-first data."""
    x = np.pad(x, [(0, 0), (0, 0), *((margin, margin) for margin in pad)], constant_values=filler)
    x = np.pad(
        x,
        [(0, 0), (0, 0), *((0, step + width) for step, width in zip(stride, kernel, strict=True))],
        constant_values=overhang,
    )
    for position in itertools.product(*map(range, kernel)):
        cuts = zip(position, dilate, stride, out_size, strict=True)
        yield position, x[(..., *(slice(k * d, k * d + n * s, s) for k, d, s, n in cuts))]


def convolution(x, weight, bias=None, *, kernel, num_filter, num_group=1, layout=None, no_bias=False, **steps):
    if layout and layout.endswith("C"):
        x, weight = np.moveaxis(x, -1, 1), np.moveaxis(weight, -1, 1)
    rank = len(kernel)
    stride, pad, dilate = (
        steps.get(name, (usual,) * rank) for name, usual in (("stride", 1), ("pad", 0), ("dilate", 1))
    )
    sizes = zip(x.shape[2:], kernel, stride, pad, dilate, strict=True)
    out_size = [(n + 2 * margin - (k - 1) * d - 1) // s + 1 for n, k, s, margin, d in sizes]
    out = 0
    for position, seen in windows(x, kernel, stride, pad, dilate, out_size, 0, 0):
        taps = weight[(..., *position)].reshape(num_group, num_filter // num_group, -1)
        out = out + np.einsum("ngc...,gfc->ngf...", seen.reshape(len(x), num_group, taps.shape[2], *out_size), taps)
    out = out.reshape(len(x), num_filter, *out_size) + (0 if no_bias else bias.reshape(-1, *(1,) * rank))
    return np.moveaxis(out, 1, -1) if layout and layout.endswith("C") else out


record(
    "Convolution",
    convolution,
    [
        Case((2, 3, 6, 5), (4, 3, 3, 3), (4,), kernel=(3, 3), pad=(1, 1), num_filter=4),
        Case((2, 4, 7, 6), (6, 2, 2, 3), (6,), kernel=(2, 3), stride=(2, 1), dilate=(2, 1), num_filter=6, num_group=2),
        Case((1, 3, 5, 5), (3, 1, 3, 3), kernel=(3, 3), stride=(2, 2), num_filter=3, num_group=3, no_bias=True),
        Case((2, 2, 7), (3, 2, 3), (3,), kernel=(3,), pad=(2,), num_filter=3),
        Case((1, 2, 3, 4, 3), (2, 2, 2, 2, 2), (2,), kernel=(2, 2, 2), pad=(0, 1, 0), num_filter=2),
        Case((2, 5, 4, 3), (2, 3, 2, 3), (2,), kernel=(3, 2), num_filter=2, layout="NHWC"),
        Case((0, 3, 4, 4), (2, 3, 3, 3), (2,), kernel=(3, 3), num_filter=2),
    ],
    [
        Case((1, 3, 4, 4), (2, 2, 3, 3), (2,), kernel=(3, 3), num_filter=2).raising(r"expected \(2, 3, 3, 3\)"),
        Case((1, 3, 2, 2), (2, 3, 3, 3), (2,), kernel=(3, 3), num_filter=2).raising(
            r"exceeds the spatial size \(2, 2\)"
        ),
        Case((1, 3, 4, 4), (2, 3, 3, 3), (2,), kernel=(3, 3), num_filter=2, stride=(0, 1)).raising("stride is"),
        Case((1, 3, 4, 4), (2, 1, 3, 3), (2,), kernel=(3, 3), num_filter=2, num_group=2).raising("must divide"),
        Case((3, 4), (2, 3, 3, 3), (2,), kernel=(3, 3), num_filter=2).raising("a batch axis"),
        Case((1, 3, 4), (2, 3, 3), (2,), kernel=(3,), num_filter=2, layout="NCHW").raising("does not fit layout"),
    ],
    domain=(-1, 1),
    integers=True,
)


def pooling(x, kernel=(), pool_type="max", global_pool=False, pooling_convention="valid", layout=None, **more):
    x = np.moveaxis(x, -1, 1) if layout else x
    kernel = x.shape[2:] if global_pool else kernel
    stride, pad = more.get("stride", (1,) * len(kernel)), more.get("pad", (0,) * len(kernel))
    count = {"valid": math.floor, "full": math.ceil, "same": math.ceil}[pooling_convention]
    out_size = [
        count(n / s) if pooling_convention == "same" else count((n + 2 * margin - k) / s) + 1
        for n, k, s, margin in zip(x.shape[2:], kernel, stride, pad, strict=True)
    ]

    def seen(values, filler, overhang):
        return np.array(
            [view for _, view in windows(values, kernel, stride, pad, (1,) * len(pad), out_size, filler, overhang)]
        )

    power = more.get("p_value", 1)
    out = seen(x, -np.inf, -np.inf).max(0) if pool_type == "max" else seen(x**power, 0, 0).sum(0) ** (1 / power)
    if pool_type == "avg":
        out = out / seen(np.ones_like(x), more.get("count_include_pad", True), 0).sum(0)
    return np.moveaxis(out, 1, -1) if layout else out


OVERHANGING = {"kernel": (3, 3), "stride": (2, 2), "pad": (1, 1), "pooling_convention": "full"}
record(
    "Pooling",
    pooling,
    [
        Case((2, 3, 5, 6), kernel=(2, 2), stride=(2, 2)),
        Case((2, 2, 6, 5), **OVERHANGING),
        Case((2, 2, 6, 5), pool_type="avg", **OVERHANGING),
        Case((2, 2, 6, 5), pool_type="avg", count_include_pad=False, **OVERHANGING),
        Case((2, 2, 7), kernel=(3,), stride=(2,), pooling_convention="same"),
        Case((1, 2, 3, 4, 3), kernel=(2, 2, 2), pool_type="sum"),
        Case((2, 4, 4, 3), kernel=(2, 2), pool_type="lp", p_value=2, layout="NHWC"),
        Case((2, 3, 4, 3), global_pool=True, pool_type="avg"),
        Case((2, 3, 4, 3), global_pool=True),
        Case((0, 3, 4, 4), kernel=(2, 2)),
    ],
    [
        Case((1, 1, 2, 2), kernel=(3, 3)).raising("exceeds"),
        Case((1, 1, 4, 4), kernel=(2,)).raising(r"kernel is \(2,\)"),
        Case((1, 1, 4, 4), kernel=(2, 2), pool_type="lp").raising("needs p_value"),
        Case((1, 1, 4, 4), kernel=(2, 2), pool_type="median").raising("pool_type must be one of"),
    ],
)


def batch_norm(x, gamma, beta, mean, var, *, training, eps=1e-3, momentum=0.9, fix_gamma=True, axis=1, **flags):
    x = np.moveaxis(x, axis, -1)
    states = [mean, var]
    if training and not flags.get("use_global_stats") and x.size:
        mean, var = x.reshape(-1, x.shape[-1]).mean(0), x.reshape(-1, x.shape[-1]).var(0)
        states = [momentum * old + (1 - momentum) * new for old, new in zip(states, (mean, var), strict=True)]
    y = np.moveaxis((x - mean) / np.sqrt(var + eps) * (1 if fix_gamma else gamma) + beta, -1, axis)
    return [y, *([mean, (var + eps) ** -0.5] if flags.get("output_mean_var") else []), *states]


def norm_case(shape, **attrs):
    return Case(shape, (3,), (3,), ints(0.5, -1, 0), ints(1, 2, 0.25), **attrs)


record(
    "BatchNorm",
    batch_norm,
    [
        norm_case((4, 3, 3, 2), training=True, fix_gamma=False),
        norm_case((4, 3, 3, 2), fix_gamma=False),
        norm_case((6, 3), training=True, eps=1e-5, momentum=0.5),
        norm_case((4, 2, 3), training=True, fix_gamma=False, axis=-1, output_mean_var=True),
        norm_case((4, 3, 2), training=True, fix_gamma=False, use_global_stats=True),
        norm_case((0, 3), training=True),
    ],
    [norm_case((4, 2)).raising(r"gamma has shape \(3,\), expected \(2,\)"), norm_case((3,)).raising("axis 1")],
    states=(3, 4),
)

ACTIVATIONS = {
    "relu": lambda x: np.maximum(x, 0),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "tanh": np.tanh,
    "softrelu": lambda x: np.logaddexp(0, x),
    "softsign": lambda x: x / (1 + abs(x)),
    "log_sigmoid": lambda x: -np.logaddexp(0, -x),
    "mish": lambda x: x * np.tanh(np.logaddexp(0, x)),
}
record(
    "Activation",
    lambda x, act_type: ACTIVATIONS[act_type](x),
    [*(Case((2, 3, 2), act_type=name) for name in ACTIVATIONS), Case((0,), act_type="tanh"), Case((), act_type="relu")],
    [Case((2,), act_type="gelu").raising("act_type must be one of")],
)


def leaky_relu(x, gamma=None, act_type="leaky", slope=0.25):
    if act_type == "gelu":
        return x * (1 + np.vectorize(math.erf)(x / 2**0.5)) / 2
    if act_type == "selu":
        return 1.0507009873554805 * leaky_relu(x, act_type="elu", slope=1.6732632423543772)
    slope = {"rrelu": (0.125 + 0.334) / 2, "prelu": gamma is not None and gamma[:, None]}.get(act_type, slope)
    return np.where(x > 0, x, slope * (np.expm1(x) if act_type == "elu" else x))


record(
    "LeakyReLU",
    leaky_relu,
    [
        *(Case((2, 3, 2), act_type=name, slope=0.5) for name in ("leaky", "elu", "selu", "gelu", "rrelu")),
        Case((2, 3, 2), (3,), act_type="prelu"),
        Case((2, 3, 2), (1,), act_type="prelu"),
        Case((0,)),
        Case(()),
    ],
    [Case((2, 3), (2,), act_type="prelu").raising(r"\(2,\) to \(2, 3\)"), Case((2, 3), (3,)).raising("gamma is given")],
)


def log_softmax(x, axis=-1, temperature=1):
    x = x / temperature
    return x - np.log(np.exp(x).sum(axis, keepdims=True))


def softmax(x, length=None, use_length=False, **how):
    if not use_length:
        return np.exp(log_softmax(x, **how))
    weights = np.exp(x) * (np.arange(x.shape[-1]) < length[:, None])
    return weights / np.maximum(weights.sum(-1, keepdims=True), 1e-300)


SCORES = [Case((3, 10)), Case((2, 3, 4, 2), axis=1), Case((2, 37), temperature=2), Case((0, 3)), Case((3, 0))]
NO_AXIS = [Case((2, 3), axis=2).raising("out of range"), Case(()).raising("out of range")]
record("softmax", softmax, [*SCORES, Case((3, 4), ints(2, 0, 9), use_length=True)], NO_AXIS)
record("log_softmax", log_softmax, SCORES, NO_AXIS)
record(
    "softmax_cross_entropy",
    lambda x, label: -log_softmax(x)[np.arange(len(x)), label.astype(int)].sum(keepdims=True),
    [Case((4, 10), ints(0, 9, 3, 3)), Case((0, 3), ints())],
    [Case((4, 10), ints(1)).raising(r"\(1,\), expected \(4,\)"), Case((4,), ints(1)).raising("matrix")],
)


def is_dropped(result, x):
    kept = result != 0
    assert abs(kept.mean() - 0.75) < 0.05
    np.testing.assert_allclose(result[kept], x[kept] / 0.75, rtol=1e-6)


record(
    "Dropout",
    None,
    [Case((50, 60), p=0.25, training=True), Case((2000, 2), p=0.25, mode="always", axes=(1,))],
    [Case((2,), p=1.5).raising("between 0 and 1"), Case((2,), axes=(1,)).raising("out of range")],
    check=is_dropped,
)


def sgd(weight, grad, mom=None, *, lr, momentum=0, wd=0, rescale_grad=1, clip_gradient=np.inf):
    step = -lr * (np.clip(rescale_grad * grad, -clip_gradient, clip_gradient) + wd * weight)
    return [weight + step] if mom is None else [weight + momentum * mom + step, momentum * mom + step]


def adam(
    weight, grad, mean, var, *, lr, beta1=0.9, beta2=0.999, epsilon=1e-8, wd=0, rescale_grad=1, clip_gradient=np.inf
):
    grad = np.clip(rescale_grad * grad + wd * weight, -clip_gradient, clip_gradient)
    mean, var = beta1 * mean + (1 - beta1) * grad, beta2 * var + (1 - beta2) * grad**2
    return [weight - lr * mean / (np.sqrt(var) + epsilon), mean, var]


def for_each_weight(update):
    def reference(*arrays, lrs, wds, num_weights, **shared):
        width = len(arrays) // num_weights
        steps = [
            update(*arrays[i * width : (i + 1) * width], lr=lrs[i], wd=wds[i], **shared) for i in range(num_weights)
        ]
        return [step[0] for step in steps] + [state for step in steps for state in step[1:]]

    return reference


for single, multiple, update, width, own in (
    ("sgd_update", "multi_sgd_update", sgd, 2, {}),
    ("sgd_mom_update", "multi_sgd_mom_update", sgd, 3, {"momentum": 0.9}),
    ("adam_update", "_multi_adam_update", adam, 4, {"beta1": 0.8, "beta2": 0.9, "epsilon": 0.01}),
):
    shared = {"rescale_grad": 0.5, "clip_gradient": 0.75, **own}
    options = {"domain": (0.5, 2), "differentiable": False}
    record(
        single,
        update,
        [Case(*[(3, 7)] * width, lr=0.1, wd=0.25, **shared), Case(*[(0,)] * width, lr=1), Case(*[()] * width, lr=1)],
        [
            Case((3,), *[(0,)] * (width - 1), lr=0.1).raising(r"\(0,\), expected \(3,\)"),
            Case(*[(1,)] * width).raising("lr"),
        ],
        states=tuple(range(2, width)),
        **options,
    )
    two = [*[(2, 3, 2)] * width, *[(5,)] * width]
    record(
        multiple,
        for_each_weight(update),
        [Case(*two, lrs=(0.1, 0.2), wds=(0.5, 0), num_weights=2, **shared)],
        [Case(*two, lrs=(0.1,), wds=(0, 0), num_weights=2).raising("2 rates")],
        states=tuple(index for index in range(2 * width) if index % width > 1),
        **options,
    )
