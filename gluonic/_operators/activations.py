"""Activations, the softmax family and Dropout."""

import math
from collections.abc import Callable
from typing import Literal

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._ext.modes import is_training
from gluonic._operators.attributes import Scalar
from gluonic._operators.helpers import as_nd_result, distinct_axes, in_floats, one_axis, require
from gluonic._operators.registry import operator
from gluonic._operators.selection import pick
from gluonic._operators.unary import softsign
from gluonic._primitives import Shape, Value, f

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_ACTIVATIONS: dict[str, Callable[[Value], Value]] = {
    "sigmoid": f.sigmoid,
    "tanh": f.tanh,
    "softrelu": f.softplus,
    "softsign": softsign,
    "log_sigmoid": lambda x: -f.softplus(-x),
    "mish": lambda x: x * f.tanh(f.softplus(x)),
}


@operator("log_sigmoid", precision="float32")
def log_sigmoid(data: Value) -> Value:
    """Return log(sigmoid(x)), element by element."""
    return activation(data, act_type="log_sigmoid")


@operator("mish", precision="float32")
def mish(data: Value) -> Value:
    """Return x * tanh(log(1 + exp(x))), element by element."""
    return activation(data, act_type="mish")


@operator("Activation", "_npx_activation", float32_if={"act_type": ("softrelu", "log_sigmoid", "mish")})
def activation(
    data: Value, *, act_type: Literal["relu", "sigmoid", "tanh", "softrelu", "softsign", "log_sigmoid", "mish"] = "relu"
) -> Value:
    """Apply an activation function, element by element."""
    if act_type == "relu":
        return f.relu(data)
    dtype, (x,) = in_floats(data)
    return _ACTIVATIONS[act_type](x).astype(dtype)


def _elu(x: Value, alpha: float) -> Value:
    return f.where(f.greater(x, 0), x, alpha * f.expm1(f.minimum(x, 0)))  # the minimum keeps inf out of the gradient


@operator(
    "LeakyReLU",
    "_npx_leaky_relu",
    omits=lambda attrs: [] if attrs["act_type"] == "prelu" else ["gamma"],
    input_attrs={"gamma": {"__init__": '["Constant", {"value": 0.25}]'}},
    float32_if={"act_type": ("elu", "selu")},
)
def leaky_relu(
    data: Value,
    gamma: Value | None = None,
    *,
    act_type: Literal["leaky", "prelu", "rrelu", "elu", "selu", "gelu"] = "leaky",
    slope: float = 0.25,
    lower_bound: float = 0.125,
    upper_bound: float = 0.334,
) -> Value:
    """Apply a rectifier with a fixed, learned (`gamma`), random or smooth negative side."""
    if gamma:
        channels = data.shape[1:2] or data.shape
        if type(gamma) is not Value:
            gamma.expect_shape(channels, "gamma", "there is a slope for each channel.")
        leading = (1, *gamma.shape) if gamma.ndim == 1 else gamma.shape  # a vector runs along the channels
        gamma = gamma.reshape(*leading, *(1,) * (data.ndim - len(leading))) if data.ndim > 2 else gamma
    dtype, (x, *slopes) = in_floats(data, *filter(None, [gamma]))
    if act_type in ("elu", "selu"):
        return (_elu(x, slope) if act_type == "elu" else _SELU_SCALE * _elu(x, _SELU_ALPHA)).astype(dtype)
    if act_type == "gelu":
        return f.gelu(x).astype(dtype)
    factor: Value | float = slopes[0].broadcast_to(x.shape) if slopes else slope
    if act_type == "rrelu":
        place = p.uniform(p.random_state(), shape=x.shape, dtype=x.dtype) if is_training() else 0.5
        factor = lower_bound + (upper_bound - lower_bound) * place
    return f.where(f.greater(x, 0), x, x * factor).astype(dtype)


def _softmax(
    data: Value, length: Value | None, axis: int, temperature: Value | None, dtype: DType | None, log: bool
) -> Value:
    axis = one_axis(axis, data.shape)
    dtype = dtype or (data.dtype if dtypes.is_float(data.dtype) else dtypes.float32)
    require(dtypes.is_float(dtype), f"dtype must be a float, not {dtype}.")
    x = data.move_axis(axis, -1).astype(dtypes.working(dtypes.promote(data.dtype, dtype)))
    x = x / temperature.astype(x.dtype) if temperature else x
    if length is None:
        return p.softmax(x, log=log).astype(dtype).move_axis(-1, axis)
    length.expect_shape(x.shape[:-1] or (1,), "length", f"that is the data's {data.shape} without axis {axis}.")
    counted = f.less(p.iota(size=x.shape[-1]), length.astype(dtypes.int64).reshape(*x.shape[:-1], 1))
    # A row of length 0 keeps its first element, since all -inf would give NaN. The last mask removes it again.
    kept = f.logical_or(counted, f.equal(p.iota(size=x.shape[-1]), 0))
    out = p.softmax(f.where(kept, x, -math.inf), log=log)
    return f.where(counted, out, 0).astype(dtype).move_axis(-1, axis)


@operator("softmax", "_npx_softmax", omits=lambda attrs: [] if attrs["use_length"] else ["length"], precision="float32")
def softmax(
    data: Value,
    length: Value | None = None,
    *,
    axis: int = -1,
    temperature: Scalar | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Value:
    """Turn scores along an axis into probabilities. With `use_length`, those past each `length` get 0."""
    return _softmax(data, length, axis, temperature, dtype, log=False)


@operator("log_softmax", "_npx_log_softmax", precision="float32")
def log_softmax(
    data: Value,
    *,
    axis: int = -1,
    temperature: Scalar | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Value:
    """Turn scores along an axis into the logarithms of probabilities."""
    require(not use_length, "there is no length input, so use_length must be False.")
    return _softmax(data, None, axis, temperature, dtype, log=True)


@operator("softmin", precision="float32")
def softmin(
    data: Value,
    *,
    axis: int = -1,
    temperature: Scalar | None = None,
    dtype: DType | None = None,
    use_length: bool | None = False,
) -> Value:
    """Turn costs along an axis into probabilities: the softmax of their negatives."""
    require(not use_length, "there is no length input, so use_length must be False.")
    negated = -(data if dtypes.is_float(data.dtype) else data.astype(dtypes.float32))
    return _softmax(negated, None, axis, temperature, dtype, log=False)


@operator("SoftmaxActivation", precision="float32")
def softmax_activation(data: Value, *, mode: Literal["instance", "channel"] = "instance") -> Value:
    """Take the softmax over the last axis, or over the channels at each position."""
    return softmax(data, axis=1 if mode == "channel" else -1)


def _masked_softmax(data: Value, mask: Value, axis: int, temperature: Value | None, log: bool) -> Value:
    if type(mask) is not Value:
        mask.expect_shape(data.shape, "mask", "that is the shape of data.")
    mask = mask.astype(dtypes.bool_).broadcast_to(data.shape)
    dtype, (x,) = in_floats(data)
    x = x / temperature.astype(x.dtype) if temperature else x
    lowest = np.finfo(x.dtype).min  # with -inf, a row that is all masked would give NaN
    out = _softmax(f.where(mask, x, float(lowest)), None, axis, None, None, log)
    return f.where(mask, out, -math.inf if log else 0).astype(dtype)


@operator("masked_softmax", "_npx_masked_softmax", precision="float32")
def masked_softmax(
    data: Value, mask: Value, *, axis: int = -1, temperature: Scalar | None = None, normalize: bool | None = True
) -> Value:
    """Take the softmax of the scores where `mask`, which broadcasts, is true. Others get 0. `normalize` is a hint."""
    return _masked_softmax(data, mask, axis, temperature, log=False)


@operator("masked_log_softmax", "_npx_masked_log_softmax", precision="float32")
def masked_log_softmax(
    data: Value, mask: Value, *, axis: int = -1, temperature: Scalar | None = None, normalize: bool | None = True
) -> Value:
    """Return the logarithm of `masked_softmax`, which is -inf where `mask` is false."""
    return _masked_softmax(data, mask, axis, temperature, log=True)


@operator("softmax_cross_entropy", precision="float32")
def softmax_cross_entropy(data: Value, label: Value) -> Value:
    """Return the cross-entropy of a matrix of scores and a vector of labels, summed over the batch."""
    require(data.ndim == 2, f"data must be a matrix, but has shape {data.shape}.")
    dtype, (x,) = in_floats(data)
    return as_nd_result(-p.reduce("sum", pick(p.softmax(x, log=True), label), (0,)).reshape()).astype(dtype)


@operator("Dropout", "_npx_dropout")
def dropout(
    data: Value,
    *,
    p: float = 0.5,
    mode: Literal["training", "always"] = "training",
    axes: Shape = (),
    cudnn_off: bool | None = False,
) -> Value:
    """In training, zero each element with probability `p` and scale up the rest. The mask is shared along `axes`."""
    require(0 <= p <= 1, f"p must lie between 0 and 1, but is {p}.")
    shared = distinct_axes(axes, data.shape)
    return _dropped(data, p, shared) if p and (mode == "always" or is_training()) else data


def _dropped(data: Value, rate: float, shared: Shape) -> Value:
    dtype, (x,) = in_floats(data)
    shape = tuple(1 if axis in shared else size for axis, size in enumerate(x.shape))
    is_kept = f.greater_equal(p.uniform(p.random_state(), shape=shape, dtype=dtypes.float32), rate)
    return (x * f.where(is_kept, p.constant(1 / (1 - rate) if rate < 1 else 0, x.dtype), 0)).astype(dtype)
