"""Rules for elementwise operators, reductions and products."""

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.helpers import float_to_compute_in
from gluonic.onnx._import.building import RULES, Builder, Rule, Tensor, converts, supported
from gluonic.symbol.symbol import Symbol

_UNARY = {
    **{op: op.lower() for op in ("Abs", "Ceil", "Cos", "Cosh", "Erf", "Exp", "Floor", "Log", "Reciprocal", "Relu")},
    **{op: op.lower() for op in ("Sigmoid", "Sign", "Sin", "Sinh", "Softsign", "Sqrt", "Tan", "Tanh", "Mish")},
    **{op: op.lower() for op in ("Expm1", "Log1p")},
    **{f"A{name}": f"arc{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "Neg": "negative",
    "Round": "_npi_around",
    "Not": "_npi_logical_not",
    "IsNaN": "_npi_isnan",
    "BitwiseNot": "_npi_bitwise_not",
    "Det": "_npi_det",
}
# The operator on two arrays, then those for a number on the right and on the left.
_BINARY = {
    "Add": "broadcast_add _plus_scalar _plus_scalar",
    "Sub": "broadcast_sub _minus_scalar _rminus_scalar",
    "Mul": "broadcast_mul _mul_scalar _mul_scalar",
    "Div": "broadcast_div _div_scalar _rdiv_scalar",
    "Pow": "broadcast_power _power_scalar _rpower_scalar",
    "LessOrEqual": "_npi_less_equal",
    "GreaterOrEqual": "_npi_greater_equal",
    **{op: f"_npi_{op.lower()}" for op in ("Equal", "Less", "Greater")},
    **{op: f"_npi_logical_{op.lower()}" for op in ("And", "Or", "Xor")},
    **{f"Bitwise{op}": f"_npi_bitwise_{op.lower()}" for op in ("And", "Or", "Xor")},
}


def _unary(op: str) -> Rule:
    return lambda b, x: b(op, x)


def _binary(general: str, *with_number: str) -> Rule:
    def rule(b: Builder, x: Tensor, y: Tensor, *, broadcast: int = 0, axis: int | None = None) -> Symbol:
        for op, array, number in zip(with_number, (x, y), (y, x), strict=False):
            if number.is_constant and number.shape == () and dtypes.is_float(array.dtype) and array.dtype == x.dtype:
                return b(op, array, scalar=b.number(number, "operand"))
        other = b.symbol(y)
        for _ in range(0 if axis is None else x.rank - axis % x.rank - y.rank):  # as opsets before 7 align them
            other = b("expand_dims", other, axis=-1)
        result = b(general, x, other)
        return result if x.dtype == y.dtype else b.cast(result, x.dtype)

    return rule


def _variadic(op: str) -> Rule:
    return lambda b, first, *others: functools.reduce(functools.partial(b, op), others, first)


RULES.update({op: _unary(name) for op, name in _UNARY.items()})
RULES.update({op: _binary(*names.split()) for op, names in _BINARY.items()})
RULES.update(Sum=_variadic("broadcast_add"), Max=_variadic("broadcast_maximum"), Min=_variadic("broadcast_minimum"))
RULES.update(
    Mean=lambda b, *inputs: b.symbol(RULES["Sum"](b, *inputs)) / len(inputs),
    Mod=lambda b, x, y, *, fmod=0: b("_npi_fmod" if fmod else "_npi_mod", x, y),
    BitShift=lambda b, x, y, *, direction: b(f"_npi_bitwise_{direction.lower()}_shift", x, y),
    Where=lambda b, condition, x, y: b("_npi_where", condition, x, y),
    Softplus=lambda b, x: b("Activation", x, act_type="softrelu"),
    LeakyRelu=lambda b, x, *, alpha=0.01: b("LeakyReLU", x, act_type="leaky", slope=alpha),
    Elu=lambda b, x, *, alpha=1.0: b("LeakyReLU", x, act_type="elu", slope=alpha),
    Selu=lambda b, x, *, alpha=1.6732632423543772, gamma=1.0507009873554805: RULES["Elu"](b, x, alpha=alpha) * gamma,
    HardSigmoid=lambda b, x, *, alpha=0.2, beta=0.5: b("hard_sigmoid", x, alpha=alpha, beta=beta),
    MatMul=lambda b, x, y: b("_npi_matmul", x, y),
    Einsum=lambda b, *inputs, equation: b("_npi_einsum", *inputs, subscripts=equation.replace(" ", "")),
    CastLike=lambda b, x, like, *, saturate=1, round_mode="up": b.cast(x, like.dtype),  # both are about 8-bit floats
    Cast=lambda b, x, *, to, saturate=1, round_mode="up": b.cast(x, to),
)


@converts("IsInf")
def _is_inf(b: Builder, x: Tensor, *, detect_negative: int = 1, detect_positive: int = 1) -> Symbol:
    supported(detect_negative or detect_positive, "detecting neither infinity")
    return b(f"_npi_is{'' if detect_negative and detect_positive else 'neg' if detect_negative else 'pos'}inf", x)


@converts("Gelu")
def _gelu(b: Builder, x: Tensor, *, approximate: str = "none") -> Symbol:
    if approximate == "none":
        return b("LeakyReLU", x, act_type="gelu")
    v = b.symbol(x)
    return v * 0.5 * (1 + b("tanh", (v + 0.044715 * v * v * v) * math.sqrt(2 / math.pi)))


@converts("PRelu")
def _prelu(b: Builder, x: Tensor, slope: Tensor) -> Symbol:
    aligned = (1,) * (x.rank - slope.rank) + slope.fixed_shape
    if x.rank > 1 and (slope.rank == 1 if b.opset < 7 else aligned[1] == math.prod(aligned) > 1):
        return b("LeakyReLU", x, slope if slope.rank == 1 else b("Reshape", slope, shape=(-1,)), act_type="prelu")
    return b("relu", x) + b("broadcast_mul", b("_minimum_scalar", x, scalar=0), slope)


@converts("Clip")
def _clip(b: Builder, x: Tensor, min: Any = None, max: Any = None) -> Any:
    bounds = min, max
    if dtypes.is_float(x.dtype) and all(not isinstance(bound, Tensor) or bound.is_constant for bound in bounds):
        return b("clip", x, a_min=b.number(min, "min", -math.inf), a_max=b.number(max, "max", math.inf))
    result: Any = x
    for op, bound in zip(("broadcast_maximum", "broadcast_minimum"), bounds, strict=True):
        result = result if bound is None else b(op, result, bound)
    return result


def _softmax(op: str) -> Rule:
    def rule(b: Builder, x: Tensor, *, axis: int | None = None) -> Symbol:
        axis = (-1 if b.opset >= 13 else 1) if axis is None else axis
        if b.opset >= 13 or axis % x.rank == x.rank - 1:
            return b(op, x, axis=axis)
        rows = b("Reshape", x, shape=(0,) * (axis % x.rank) + (-1,))  # early opsets take all later axes together
        return b("reshape_like", b(op, rows, axis=-1), x)

    return rule


RULES.update(Softmax=_softmax("softmax"), LogSoftmax=_softmax("log_softmax"))


def _reduction(op: str, before: str | None = None, after: str | None = None) -> Rule:
    def rule(b: Builder, x: Tensor, axes: Any = None, *, keepdims: int = 1, noop_with_empty_axes: int = 0) -> Any:
        chosen = tuple(b.numbers(axes, "axes", ()))
        result = b(before, x) if before else x
        if chosen or not noop_with_empty_axes:
            result = b(op, result, axis=chosen or None, keepdims=bool(keepdims))
        result = b(after, result) if after else result
        return result if dtypes.is_float(x.dtype) else b.cast(result, x.dtype)

    return rule


RULES.update({f"Reduce{kind}": _reduction(f"_np_{kind.lower()}") for kind in ("Sum", "Prod", "Max", "Min")})
RULES.update(
    ReduceMean=_reduction("_npi_mean"),
    ReduceL1=_reduction("_np_sum", "abs"),
    ReduceL2=_reduction("_np_sum", "square", "sqrt"),
    ReduceSumSquare=_reduction("_np_sum", "square"),
    ReduceLogSum=_reduction("_np_sum", after="log"),
)


@converts("ReduceLogSumExp")
def _log_sum_exp(b: Builder, x: Tensor, axes: Any = None, **how: int) -> Symbol:
    dtype, wide = x.dtype, float_to_compute_in(x.dtype)
    x = Tensor(x.name, wide, x.shape, b.cast(x, wide))
    top = RULES["ReduceMax"](b, x, axes, **(how | {"keepdims": 1}))
    top = b("_npi_where", b("_npi_isfinite", top), top, b("zeros_like", top))
    shifted = Tensor(x.name, x.dtype, x.shape, b("exp", b("broadcast_sub", x, top)))
    total = RULES["ReduceLogSum"](b, shifted, axes, **how)
    return b.cast(total + RULES["ReduceSum"](b, Tensor(x.name, x.dtype, None, top), axes, **how), dtype)


def _position(op: str) -> Rule:
    def rule(b: Builder, x: Tensor, *, axis: int = 0, keepdims: int = 1, select_last_index: int = 0) -> Symbol:
        found = b(op, b("_npi_flip", x, axis=axis) if select_last_index else x, axis=axis, keepdims=bool(keepdims))
        return b("_rminus_scalar", found, scalar=b.shape(x)[axis] - 1) if select_last_index else found

    return rule


RULES.update(ArgMax=_position("_npi_argmax"), ArgMin=_position("_npi_argmin"))


@converts("Hardmax")
def _hardmax(b: Builder, x: Tensor, *, axis: int | None = None) -> Symbol:
    axis = (-1 if b.opset >= 13 else 1) if axis is None else axis
    supported(b.opset >= 13 or axis % x.rank == x.rank - 1, "taking several axes together")
    winners = b("_npi_argmax", x, axis=axis, keepdims=True)
    return b.cast(b("_npi_equal", winners, b.positions(b.shape(x)[axis], x.rank, axis)), x.dtype)


@converts("TopK")
def _top_k(b: Builder, x: Tensor, k: Any, *, axis: int = -1, largest: int = 1, sorted: int = 1) -> list[Symbol]:
    how = {"axis": axis, "k": b.number(k, "k"), "is_ascend": not largest}
    return [b("topk", x, ret_typ="value", **how), b("topk", x, ret_typ="indices", dtype="int64", **how)]


@converts("CumSum")
def _cumsum(b: Builder, x: Tensor, axis: Tensor, *, exclusive: int = 0, reverse: int = 0) -> Symbol:
    along = b.number(axis, "axis") % x.rank
    turned: Callable[[Any], Any] = (lambda v: b("_npi_flip", v, axis=along)) if reverse else (lambda v: v)
    terms = turned(x)
    if exclusive:
        zeros = b("zeros_like", b("slice_axis", terms, axis=along, begin=0, end=1))
        terms = b("slice_axis", b("Concat", zeros, terms, dim=along), axis=along, begin=0, end=-1)
    return turned(b("_np_cumsum", terms, axis=along, dtype=x.dtype.name))


@converts("Gemm")
def _gemm(
    b: Builder,
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    *,
    alpha: float = 1,
    beta: float = 1,
    transA: int = 0,
    transB: int = 0,
    broadcast: int = 0,
) -> Symbol:
    units = weight.shape and weight.shape[0]
    if transB and units and not transA and alpha == beta == 1 and (bias is None or bias.shape == (units,)):
        return b("FullyConnected", x, weight, bias, num_hidden=units, no_bias=bias is None, flatten=False)
    supported(not transA or x.rank == 2, "transA beyond matrices")
    product = b("dot", x, weight, transpose_a=bool(transA), transpose_b=bool(transB))
    product = product if alpha == 1 else product * alpha
    return product if bias is None else b("broadcast_add", product, bias if beta == 1 else b.symbol(bias) * beta)


def _along(b: Builder, x: Tensor, vector: Tensor, axis: int, dtype: DType) -> Symbol:
    """Shape a scale or a zero point to broadcast along an axis."""
    supported(vector.rank < 2, "quantization by blocks")
    shape = (-1, *(1,) * (x.rank - 1 - axis % x.rank)) if vector.rank and vector.shape != (1,) else ()
    return b("_np_reshape", b.cast(vector, dtype), newshape=shape)


@converts("MatMulInteger")
def _integer_product(b: Builder, x: Tensor, y: Tensor, x_zero: Any = None, y_zero: Any = None) -> Symbol:
    def steps(v: Tensor, zero: Tensor | None, axis: int) -> Symbol:
        wide = b.cast(v, dtypes.float64)  # in which the sums are exact, and quick
        return b("broadcast_sub", wide, _along(b, v, zero, axis, dtypes.float64)) if zero else wide

    return b.cast(b("_npi_matmul", steps(x, x_zero, -2), steps(y, y_zero, -1)), dtypes.int32)


@converts("DequantizeLinear")
def _dequantize(b: Builder, x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1) -> Symbol:
    steps = b.cast(x, scale.dtype)
    steps = b("broadcast_sub", steps, _along(b, x, zero, axis, scale.dtype)) if zero else steps
    return b("broadcast_mul", steps, _along(b, x, scale, axis, scale.dtype))


@converts("QuantizeLinear")
def _quantize(b: Builder, x: Tensor, scale: Tensor, zero: Tensor | None = None, *, axis: int = 1) -> Symbol:
    steps = b("_npi_around", b("broadcast_div", x, _along(b, x, scale, axis, scale.dtype)))
    steps = b("broadcast_add", steps, _along(b, x, zero, axis, scale.dtype)) if zero else steps
    limits = np.iinfo(dtype := zero.dtype if zero else dtypes.uint8)
    return b.cast(b("clip", steps, a_min=int(limits.min), a_max=int(limits.max)), dtype)
