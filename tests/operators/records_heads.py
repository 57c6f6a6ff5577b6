"""Loss heads, straight-through estimators, and the rest of the softmax family."""

import numpy as np
from record import Case, ints, record
from records_network import NO_AXIS, SCORES, softmax


def steered(name, reference, gradient, cases, bad=(), **options):
    record(name, reference, cases, bad, gradient=gradient, differentiable=False, **options)


def unchanged(x, *others, **attrs):
    return x


def softmax_output(x, label, multi_output=False, preserve_shape=False, **attrs):
    if multi_output or preserve_shape:
        return softmax(x, axis=1 if multi_output else -1)
    return softmax(x.reshape(len(x), -1)).reshape(x.shape)


def softmax_output_gradient(head, x, label, grad_scale=1, ignore_label=-1, normalization="null", **attrs):
    out, scale = softmax_output(x, label, **attrs), grad_scale * (head if attrs.get("out_grad") else 1)
    if label.shape == x.shape:
        return (out - label) * scale
    axis, alpha = 1 if attrs.get("multi_output") else -1, attrs.get("smooth_alpha", 0)
    out = np.moveaxis(out, axis, -1)
    error = out - np.where(label[..., None] == np.arange(x.shape[axis]), 1 - alpha, alpha / (x.shape[axis] - 1))
    error[(label == ignore_label) & attrs.get("use_ignore", False)] = 0
    divisors = {"null": label[0].size if axis == 1 else 1, "batch": label.size, "valid": (label != ignore_label).sum()}
    return np.moveaxis(error, -1, axis) * scale / divisors[normalization]


PAIRS = ints([0, 2], [1, 2])
steered(
    "SoftmaxOutput",
    softmax_output,
    softmax_output_gradient,
    [
        Case((3, 4), ints(0, 3, 1)),
        Case((3, 4), ints(0, 3, 1), grad_scale=2, normalization="batch", smooth_alpha=0.25, out_grad=True),
        Case((3, 4), ints(0, -1, 1), use_ignore=True, normalization="valid"),
        Case((2, 2, 3), PAIRS, preserve_shape=True, normalization="batch"),
        Case((2, 2), ints([0.25, 0.75], [1, 0]), grad_scale=3),
        *(
            Case((2, 3, 2), PAIRS, multi_output=True, use_ignore=True, ignore_label=1, normalization=kind)
            for kind in ("null", "batch", "valid")
        ),
    ],
    [Case((3, 4), ints(0, 1)).raising(r"label has shape \(2,\), expected \(3,\)")],
)

for name, link, slope in (
    ("Linear", unchanged, unchanged),
    ("Logistic", lambda x: 1 / (1 + np.exp(-x)), unchanged),
    ("MAE", unchanged, np.sign),
):
    steered(
        f"{name}RegressionOutput",
        lambda x, label, link=link, **attrs: link(x),
        lambda head, x, label, grad_scale=1, link=link, slope=slope: (
            slope(link(x) - label.reshape(x.shape)) * grad_scale / x[0].size
        ),
        [Case((2, 3), (2, 3), grad_scale=3), Case((3, 1), (3,)), Case((3, 1), (3, 1))],
        [Case((2, 3), (2,)).raising("label has shape")],
    )


def svm_gradient(head, x, label, margin=1, regularization_coefficient=1, use_linear=False):
    target = np.where(label[:, None] == np.arange(x.shape[1]), 1, -1)
    hinge = np.maximum(margin - target * x, 0)
    return -target * regularization_coefficient * (hinge > 0 if use_linear else 2 * hinge)


steered(
    "SVMOutput",
    unchanged,
    svm_gradient,
    [
        Case((3, 4), ints(0, 3, 1), margin=0.5, regularization_coefficient=3),
        Case((3, 4), ints(2, 2, 1), use_linear=True, regularization_coefficient=3),
    ],
)
steered(
    "MakeLoss",
    unchanged,
    lambda head, x, grad_scale, normalization: np.full_like(
        x, grad_scale / {"null": 1, "batch": len(x), "valid": (x > 0).sum()}[normalization]
    ),
    [Case((2, 5), grad_scale=3, normalization=kind) for kind in ("null", "batch", "valid")],
)
steered("make_loss", unchanged, lambda head, x: np.ones_like(x), [Case((2, 3))])
steered(
    "IdentityAttachKLSparseReg",
    lambda x, average, **attrs: [x, (average + x.mean(0)) / 2],
    lambda head, x, average, **attrs: head + 2 * (0.9 / (1 - (mean := (average + x.mean(0)) / 2)) - 0.1 / mean),
    [Case((3, 2), np.array([0.25, 0.5]), training=True, momentum=0.5, penalty=2)],
    domain=(0.1, 0.9),
    states=(1,),
)
steered("_contrib_gradientmultiplier", unchanged, lambda head, x, scalar: head * scalar, [Case((4,), scalar=-0.5)])
steered("_contrib_round_ste", np.round, unchanged, [Case((2, 3))])
steered("_contrib_sign_ste", np.sign, unchanged, [Case((2, 3))])

record("softmin", lambda x, **how: softmax(-x, **how), SCORES, NO_AXIS)
record(
    "SoftmaxActivation",
    lambda x, mode: softmax(x, axis=1 if mode == "channel" else -1),
    [Case((2, 3, 2), mode=mode) for mode in ("instance", "channel")],
)


@np.errstate(invalid="ignore", divide="ignore")
def masked_softmax(x, mask, **how):
    return np.nan_to_num(softmax(np.where(mask, x, -np.inf), **how))


SOME = np.array([[1, 0, 1], [0, 0, 0]], bool)
MASKED = [Case((2, 2, 3), SOME[None], temperature=2), Case((2, 3), SOME, axis=0)]
record("masked_softmax", masked_softmax, MASKED, [Case((2, 2), SOME).raising("cannot broadcast")])
steered(  # differences cannot be taken at -inf
    "masked_log_softmax",
    lambda x, mask, **how: np.log(masked_softmax(x, mask, **how)),
    lambda head, x, mask, **how: (
        (head * mask - masked_softmax(x, mask, **how) * (head * mask).sum(how.get("axis", -1), keepdims=True))
        / how.get("temperature", 1)
    ),
    MASKED,
)
