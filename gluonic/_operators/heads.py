"""Operators whose gradient is not the derivative of their output: loss heads, and straight-through estimators."""

import math
from collections.abc import Callable
from typing import Literal

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._compiler.function import Result
from gluonic._ext.modes import is_training
from gluonic._operators.attributes import Scalar
from gluonic._operators.helpers import in_floats, require
from gluonic._operators.registry import operator
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.steering import custom_gradient

Normalization = Literal["null", "batch", "valid"]


def _expect_label(label: Value, data: Value, usual: Shape, *others: Shape) -> None:
    require(data.ndim, "data must have a batch axis.")
    if type(label) is not Value or label.shape not in others:
        label.expect_shape(usual, "label", f"that fits data of shape {data.shape}.")


def _count(mask: Value, like: Value) -> Value:
    """Return how many elements are true, but at least 1."""
    return f.maximum(p.reduce("sum", mask.astype(like.dtype).flatten(), (0,)), 1).reshape()


@operator("SoftmaxOutput", "Softmax", precision="float32", is_loss_output=True)
def softmax_output(
    data: Value,
    label: Value,
    *,
    grad_scale: float = 1,
    ignore_label: float = -1,
    multi_output: bool = False,
    use_ignore: bool = False,
    preserve_shape: bool = False,
    normalization: Normalization = "null",
    out_grad: bool = False,
    smooth_alpha: float = 0,
) -> Value:
    """Return the softmax. Backward gives the gradient of its cross-entropy with `label`: classes or probabilities.

    Classes lie along axis 1 with `multi_output`, the last with `preserve_shape`, and otherwise all but the first.
    The incoming gradient is ignored, unless `out_grad` has it multiply the result.
    """
    shape = data.shape
    require(len(shape) > multi_output, f"data has shape {shape}, which lacks an axis of classes.")
    if multi_output:
        grouped: Shape = shape[0], shape[1], math.prod(shape[2:])
        _expect_label(label, data, grouped[::2], shape, p.with_size(shape, 1), p.with_size(shape, 1, 1))
    else:
        grouped = *data.as_matrix(-1 if preserve_shape else 1).shape, 1
        _expect_label(label, data, shape[:-1] or (1,), shape, grouped[:1], (*shape[:-1], 1))
    rows, classes, places = grouped

    def gradient(grad: Value, out: Value, x: Value, label: Value) -> Value:
        scale = grad * grad_scale if out_grad else grad_scale
        if label.shape == shape:
            return (out - label.astype(x.dtype)) * scale
        require(
            label.size == rows * places,
            f"SoftmaxOutput: label {label.shape} must have one class for each of the {rows} rows of data {shape}. "
            "Set preserve_shape or multi_output.",
        )
        label = label.astype(dtypes.int64).reshape(rows, 1, places)
        is_true = f.equal(label, p.iota(size=classes).reshape(classes, 1))
        error = out.reshape(*grouped) - f.where(
            is_true, p.constant(1 - smooth_alpha, x.dtype), smooth_alpha / max(classes - 1, 1)
        )
        counts = f.not_equal(label.astype(dtypes.float64), ignore_label)
        error = f.where(counts, error, 0) if use_ignore else error
        divisor = _count(counts, x) if normalization == "valid" else places * (rows if normalization == "batch" else 1)
        return (error / divisor).reshape(*shape) * scale

    dtype, (x,) = in_floats(data)
    out = p.softmax(x.reshape(*grouped).T, log=False).T.reshape(*shape)
    return custom_gradient(out, x, label, rule=gradient).astype(dtype)


def _regression(
    data: Value, label: Value, scale: float, link: Callable[[Value], Value], slope: Callable[[Value], Value]
) -> Value:
    is_column = data.shape[1:] == (1,)
    is_reshaped = type(label) is Value and label.shape[:1] == data.shape[:1] and label.size == data.size
    _expect_label(label, data, data.shape[:1] if is_column else data.shape, *([label.shape] if is_reshaped else []))
    dtype, (x,) = in_floats(data)

    def gradient(grad: Value, out: Value, x: Value, label: Value) -> Value:
        return slope(out - label.astype(x.dtype).reshape(*x.shape)) * (scale / max(math.prod(x.shape[1:]), 1))

    return custom_gradient(link(x), x, label, rule=gradient).astype(dtype)


def _same(x: Value) -> Value:
    return x


@operator("LinearRegressionOutput", precision="float32", is_loss_output=True)
def linear_regression_output(data: Value, label: Value, *, grad_scale: float = 1) -> Value:
    """Return the data. Backward gives (data - label) * grad_scale / outputs per sample, whatever comes in."""
    return _regression(data, label, grad_scale, _same, _same)


@operator("LogisticRegressionOutput", precision="float32", is_loss_output=True)
def logistic_regression_output(data: Value, label: Value, *, grad_scale: float = 1) -> Value:
    """Return the sigmoid. Backward gives (output - label) * grad_scale / outputs per sample, whatever comes in."""
    return _regression(data, label, grad_scale, f.sigmoid, _same)


@operator("MAERegressionOutput", precision="float32", is_loss_output=True)
def mae_regression_output(data: Value, label: Value, *, grad_scale: float = 1) -> Value:
    """Return the data. Backward gives sign(data - label) * grad_scale / outputs per sample, whatever comes in."""
    return _regression(data, label, grad_scale, _same, f.sign)


@operator("SVMOutput", precision="float32", is_loss_output=True)
def svm_output(
    data: Value, label: Value, *, margin: float = 1, regularization_coefficient: float = 1, use_linear: bool = False
) -> Value:
    """Return the data. Backward gives the gradient of the one-against-all hinge loss, squared unless `use_linear`."""
    _expect_label(label, data, data.shape[:1])
    dtype, (x,) = in_floats(data)

    def gradient(grad: Value, out: Value, x: Value, label: Value) -> Value:
        scores = x.as_matrix(1)
        is_true = f.equal(label.astype(dtypes.int64).as_matrix(1), p.iota(size=scores.shape[1]))
        side = f.where(is_true, p.constant(-1, x.dtype), 1)
        violation = f.relu(margin + side * scores)
        slope = f.sign(violation) if use_linear else 2 * violation
        return (side * slope * regularization_coefficient).reshape(*x.shape)

    return custom_gradient(x, x, label, rule=gradient).astype(dtype)


@operator("MakeLoss", precision="float32", is_loss_output=True)
def scaled_loss(
    data: Value, *, grad_scale: float = 1, valid_thresh: float = 0, normalization: Normalization = "null"
) -> Value:
    """Return the data. Backward gives `grad_scale`, over the batch size or the count above `valid_thresh` if asked."""
    dtype, (x,) = in_floats(data)

    def gradient(grad: Value, out: Value, x: Value) -> Value:
        if normalization == "valid":
            return grad_scale / _count(f.greater(x, valid_thresh), x)
        return p.constant(grad_scale / (max((*x.shape, 1)[0], 1) if normalization == "batch" else 1), x.dtype)

    return custom_gradient(x, x, rule=gradient).astype(dtype)


@operator("make_loss", precision="float32", is_loss_output=True)
def make_loss(data: Value) -> Value:
    """Return the data. Backward gives ones, whatever comes in."""
    return custom_gradient(data, data, rule=lambda grad, out, x: p.constant(1, x.dtype))


@operator(
    "IdentityAttachKLSparseReg",
    state=("moving_avg",),
    input_attrs={"moving_avg": {"__init__": '["zero", {}]'}},
    precision="float32",
)
def identity_attach_kl_sparse_reg(
    data: Value, moving_avg: Value, *, sparseness_target: float = 0.1, penalty: float = 0.001, momentum: float = 0.9
) -> Result:
    """Return the data. Backward adds a pull of each unit's moving mean activation towards `sparseness_target`."""
    require(data.ndim > 1, f"data has shape {data.shape}, but needs a batch axis and an axis of units.")
    moving_avg.expect_shape(data.as_matrix(1).shape[1:], "moving_avg", "there is one for each unit.")
    dtype, (x,) = in_floats(data)
    average, updates = moving_avg.astype(x.dtype), {}
    if is_training() and data.size:
        average = momentum * average + (1 - momentum) * p.mean(x, (0,)).flatten()
        updates[moving_avg] = average.astype(moving_avg.dtype)
    pull = penalty * ((1 - sparseness_target) / (1 - average) - sparseness_target / average)
    out = custom_gradient(x, x, pull.reshape(*x.shape[1:]), rule=lambda grad, out, x, pull: grad + pull)
    return Result([out.astype(dtype)], updates)


@operator("_contrib_gradientmultiplier")
def gradient_multiplier(data: Value, *, scalar: Scalar = 1, is_int: bool = True) -> Value:
    """Return the data. Backward multiplies the gradient by `scalar`. `is_int` only describes that number."""
    return custom_gradient(data, data, scalar.astype(data.dtype), rule=lambda grad, out, x, factor: grad * factor)


@operator("_contrib_round_ste", "_npx_round_ste")
def round_ste(data: Value) -> Value:
    """Round to the nearest integer, halves away from zero. Backward passes the gradient straight through."""
    return custom_gradient(f.round(data), data, rule=lambda grad, out, x: grad)


@operator("_contrib_sign_ste", "_npx_sign_ste")
def sign_ste(data: Value) -> Value:
    """Return the sign. Backward passes the gradient straight through."""
    return custom_gradient(f.sign(data), data, rule=lambda grad, out, x: grad)
