"""Layers on 8-bit arrays and their ranges. Products are exact, in int32. The rest compute in floats, and round."""

import inspect
from collections.abc import Callable
from typing import Any, Literal, TypeVar

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._operators import normalization, products, recurrent, selection, shapes, spatial
from gluonic._operators.helpers import require
from gluonic._operators.quantization import (
    BYTES,
    calibrated_range,
    checked_range,
    reach,
    require_dtype,
    rounded,
    to_floats,
    to_integers,
    unit,
    with_range,
)
from gluonic._operators.registry import OPERATORS, Attributes, operator
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.quantized import integer_product

Body = TypeVar("Body", bound=Callable[..., Any])
_IN_INT8 = {name: {"__dtype__": str(dtypes.code_of(dtypes.int8))} for name in ("weight", "bias")}


def _quantized(
    name: str, *aliases: str, like: Callable[..., Any] | None = None, **options: Any
) -> Callable[[Body], Body]:
    """Register a layer. Its `**attrs` are the attributes of the function that it is `like`."""

    def decorate(body: Body) -> Body:
        if like is not None:
            *own, _ = (signature := inspect.signature(body)).parameters.values()
            theirs = inspect.signature(like).parameters.values()
            attributes = [each for each in theirs if each.kind is each.KEYWORD_ONLY]
            body.__signature__ = signature.replace(parameters=[*own, *attributes])  # type: ignore[attr-defined]
        return operator(name, *aliases, **{"outputs": with_range, "precision": "float32", **options})(body)

    return decorate


def _omits_bias(attrs: Attributes) -> list[str]:
    return ["bias", "min_bias", "max_bias"] if attrs["no_bias"] else []


def _floats(data: Value, low: Value, high: Value, name: str = "data") -> Value:
    require_dtype(data, name, *BYTES)
    return to_floats(data, *checked_range(low, high, name))


def _in_int32(
    sums: Value, data: Value, weight: Value, bias: Value | None, ranges: list[Any], later_axes: int = 0
) -> list[Value]:
    """Add the bias to a product's sums, and return them with their range, which `later_axes` follow in the result."""
    columns = sums.shape[-1]
    require_dtype(data, "data", *BYTES)
    require_dtype(weight, "weight", dtypes.int8)
    step = unit(data.dtype, *checked_range(ranges[0], ranges[1], "data"))
    step = step * unit(weight.dtype, *checked_range(ranges[2], ranges[3], "weight", columns))
    if bias is not None:
        require_dtype(bias, "bias", dtypes.int8)
        sums = sums + rounded(to_floats(bias, *checked_range(ranges[4], ranges[5], "bias", columns)) / step, sums.dtype)
    high = (step * (2.0**31 - 1)).reshape(step.size, *(1,) * later_axes * (step.size > 1))
    return [sums, -high, high]


@_quantized(
    "_contrib_quantized_conv", "_npx_quantized_conv", like=spatial.convolution, omits=_omits_bias, input_attrs=_IN_INT8
)
def quantized_conv(
    data: Value,
    weight: Value,
    bias: Value | None = None,
    min_data: Value | None = None,
    max_data: Value | None = None,
    min_weight: Value | None = None,
    max_weight: Value | None = None,
    min_bias: Value | None = None,
    max_bias: Value | None = None,
    **attrs: Any,
) -> list[Value]:
    """`Convolution` with int8 parameters, whose ranges may have an end for each filter. The result is int32."""
    axis, groups = spatial.channel_axis_of(data, attrs["layout"]), attrs["num_group"]
    x = data.move_axis(axis, -1)
    window = (attrs[name] for name in ("kernel", "stride", "pad", "dilate"))
    geometry = spatial.window_geometry(x.shape[1:-1], *window, rounding="valid")  # type: ignore[misc]
    spatial.filter_bank(data, axis, weight, bias, attrs["kernel"], attrs["num_filter"], groups)
    sums = integer_product(x, weight.move_axis(axis, 1), product=p.convolution, geometry=geometry, groups=groups)
    ranges = [min_data, max_data, min_weight, max_weight, min_bias, max_bias]
    sums, *ends = _in_int32(sums, data, weight, bias, ranges, data.ndim - 1 - axis)
    return [sums.move_axis(-1, axis), *ends]


@_quantized(
    "_contrib_quantized_fully_connected",
    "_npx_quantized_fully_connected",
    like=products.fully_connected,
    omits=_omits_bias,
    input_attrs=_IN_INT8,
)
def quantized_fully_connected(
    data: Value,
    weight: Value,
    bias: Value | None = None,
    min_data: Value | None = None,
    max_data: Value | None = None,
    min_weight: Value | None = None,
    max_weight: Value | None = None,
    min_bias: Value | None = None,
    max_bias: Value | None = None,
    **attrs: Any,
) -> list[Value]:
    """`FullyConnected` with int8 parameters, whose ranges may have an end for each unit. The result is int32."""
    rows, shape = products.dense_rows(data, weight, bias, attrs["num_hidden"], attrs["flatten"])
    ranges = [min_data, max_data, min_weight, max_weight, min_bias, max_bias]
    sums, *ends = _in_int32(integer_product(rows, weight.T, product=p.matmul), data, weight, bias, ranges)
    return [sums.reshape(*shape), *ends]


def _keeping_range(function: Callable[..., Value], original: str, *names: str) -> None:
    """Register the twin of an operator that commutes with scaling."""

    def body(data: Value, min_data: Value, max_data: Value, **attrs: Any) -> list[Value]:
        require_dtype(data, "data", *BYTES)
        return [function(data, **attrs), *checked_range(min_data, max_data, "data")]

    body.__doc__ = f"`{original}` of 8-bit data, whose range stays the same."
    _quantized(*names, like=function)(body)


def _relu(data: Value, *, act_type: Literal["relu"]) -> Value:
    return f.relu(data)


def _pooling(data: Value, **attrs: Any) -> Value:
    return rounded(spatial.pooling(data.astype(dtypes.float32), **attrs), data.dtype)


def _np_transpose(data: Value, *, axes: Shape | None = None) -> Value:
    return shapes.transpose(data, axes=axes or ())


_pooling.__wrapped__ = spatial.pooling  # type: ignore[attr-defined]
_keeping_range(_relu, "Activation", "_contrib_quantized_act", "_npx_quantized_act")
_keeping_range(_pooling, "Pooling", "_contrib_quantized_pooling", "_npx_quantized_pooling")
_keeping_range(shapes.flatten, "Flatten", "_contrib_quantized_flatten", "_npx_quantized_flatten")
_keeping_range(shapes.reshape, "Reshape", "_contrib_quantized_reshape", "quantized_reshape")
_keeping_range(shapes.transpose, "transpose", "_contrib_quantized_transpose", "quantized_transpose")
_keeping_range(shapes.npx_reshape, "npx.reshape", "_npx_quantized_reshape")
_keeping_range(_np_transpose, "np.transpose", "_npx_quantized_transpose")


@_quantized("_contrib_quantized_embedding", "_npx_quantized_embedding", like=selection.embedding, input_attrs=_IN_INT8)
def quantized_embedding(data: Value, weight: Value, min_weight: Value, max_weight: Value, **attrs: Any) -> list[Value]:
    """`Embedding` with an 8-bit weight, whose range the result has."""
    require_dtype(weight, "weight", *BYTES)
    rows = selection.embedding(data, weight, input_dim=attrs["input_dim"], output_dim=attrs["output_dim"])
    return [rows, *checked_range(min_weight, max_weight, "weight")]


@_quantized("_contrib_quantized_concat")
def quantized_concat(*data: Value, dim: int | None = 1, num_args: int | None = None) -> list[Value]:
    """Join 8-bit arrays, which are followed by the two ends of each one's range, in the widest of those ranges."""
    count = len(data) // 3
    require(
        len(data) == 3 * count and num_args in (None, count, len(data)), "give n arrays, and then 2n ends of ranges."
    )
    arrays, lows, highs = data[:count], data[count::2], data[count + 1 :: 2]
    joined = shapes.concat(*map(_floats, arrays, lows, highs), dim=dim)
    low, high = (p.concatenate(*(end.flatten().astype(joined.dtype) for end in ends), axis=0) for ends in (lows, highs))
    low, high = p.reduce("min", low, (0,)), p.reduce("max", high, (0,))
    dtype = dtypes.uint8 if all(array.dtype == dtypes.uint8 for array in arrays) else dtypes.int8
    return [to_integers(joined, dtype, low, high)[0], low, high]


def _both(lhs: Value, rhs: Value, *ends: Value) -> tuple[Value, Value, Value, Value]:
    """Return two operands as floats, and how far each may reach."""
    rhs.expect_shape(lhs.shape, "rhs", "that is the shape of lhs.")
    left, right = checked_range(ends[0], ends[1], "lhs"), checked_range(ends[2], ends[3], "rhs")
    return _floats(lhs, *left, "lhs"), _floats(rhs, *right, "rhs"), reach(*left), reach(*right)


def _narrowed(x: Value, dtype: dtypes.DType, low: float | None, high: float | None, bound: Value) -> list[Value]:
    """Return 8 bits within a calibrated range, or else int32 within the bound."""
    ends = calibrated_range(low, high)
    return [to_integers(x, dtype, *ends)[0], *ends] if ends else to_integers(x, dtypes.int32, bound, bound)


@_quantized("_contrib_quantized_elemwise_add", "_npx_quantized_elemwise_add")
def quantized_elemwise_add(
    lhs: Value,
    rhs: Value,
    lhs_min: Value,
    lhs_max: Value,
    rhs_min: Value,
    rhs_max: Value,
    *,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
) -> list[Value]:
    """Add 8-bit arrays. The result is int32, or 8 bits if it has a calibrated range."""
    a, b, a_reach, b_reach = _both(lhs, rhs, lhs_min, lhs_max, rhs_min, rhs_max)
    dtype = lhs.dtype if lhs.dtype == rhs.dtype else dtypes.int8
    return _narrowed(a + b, dtype, min_calib_range, max_calib_range, a_reach + b_reach)


@_quantized(
    "_contrib_quantized_elemwise_mul",
    "_npx_quantized_elemwise_mul",
    outputs=lambda attrs: ["output"] if attrs["enable_float_output"] else with_range(attrs),
)
def quantized_elemwise_mul(
    lhs: Value,
    rhs: Value,
    lhs_min: Value,
    lhs_max: Value,
    rhs_min: Value,
    rhs_max: Value,
    *,
    min_calib_range: float | None = None,
    max_calib_range: float | None = None,
    enable_float_output: bool = False,
) -> list[Value]:
    """Multiply 8-bit arrays. The result is int32, or int8 if it has a calibrated range, or on request float32."""
    a, b, a_reach, b_reach = _both(lhs, rhs, lhs_min, lhs_max, rhs_min, rhs_max)
    if enable_float_output:
        return [a * b]
    return _narrowed(a * b, dtypes.int8, min_calib_range, max_calib_range, a_reach * b_reach)


@_quantized(
    "_contrib_quantized_batch_norm",
    like=normalization.batch_norm,
    state=OPERATORS["BatchNorm"].state,
    input_attrs=OPERATORS["BatchNorm"].input_attrs,
)
def quantized_batch_norm(
    data: Value,
    gamma: Value,
    beta: Value,
    moving_mean: Value,
    moving_var: Value,
    min_data: Value,
    max_data: Value,
    **attrs: Any,
) -> list[Value]:
    """`BatchNorm` of 8-bit data by the moving statistics. The result is int8, within the calibrated range."""
    ends = calibrated_range(attrs.pop("min_calib_range"), attrs.pop("max_calib_range"))
    require(ends and not attrs["output_mean_var"], "it needs min_calib_range and max_calib_range, and has one output.")
    x, attrs["use_global_stats"] = _floats(data, min_data, max_data), True
    (y,) = normalization.batch_norm(x, gamma, beta, moving_mean, moving_var, **attrs).outputs
    assert ends is not None
    return [to_integers(y.astype(x.dtype), dtypes.int8, *ends)[0], *ends]


@_quantized("_contrib_quantized_rnn", like=recurrent.rnn, outputs=OPERATORS["RNN"].outputs)
def quantized_rnn(
    data: Value, parameters: Value, state: Value, state_cell: Value, data_scale: Value, data_shift: Value, **attrs: Any
) -> list[Value]:
    """An LSTM on the uint8 data that `quantize_asym` gives. Its parameters, states and results are floats."""
    require_dtype(data, "data", dtypes.uint8)
    require(attrs["mode"] == "lstm" and not attrs["use_sequence_length"], "it is an LSTM without lengths: use RNN.")
    scale, shift = checked_range(data_scale, data_shift, "data")
    return recurrent.rnn((data.astype(scale.dtype) - shift) / scale, parameters, state, state_cell, **attrs)
