"""Elementwise operators of one array."""

import math
from collections.abc import Callable

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.attributes import Scalar
from gluonic._operators.binary import same_shape
from gluonic._operators.casting import Precision
from gluonic._operators.helpers import default_float, in_floats, require
from gluonic._operators.registry import operator
from gluonic._primitives import Value, f

Formula = Callable[[Value], Value]
NP_NAMES: list[str] = []  # each has an operator with the prefix `_npi_`


def _in_nd(formula: Formula, needs_floats: bool) -> Formula:
    """The result has the input's dtype, so that of integers is truncated."""

    def body(data: Value) -> Value:
        return formula(in_floats(data)[1][0] if needs_floats else data).astype(data.dtype)

    return body


def _in_np(formula: Formula, needs_floats: bool) -> Formula:
    """A function that needs floats gives float32 for integers, and a predicate gives bool."""

    def body(x: Value) -> Value:
        if not needs_floats:
            return formula(x)
        return formula(in_floats(x)[1][0]).astype(x.dtype if dtypes.is_float(x.dtype) else default_float())

    return body


def _define(
    nd: str, np: str, formula: Formula, meaning: str, *, needs_floats: bool = True, precision: Precision = "any"
) -> None:
    """`np` lists the names in `np`, the first being the operator's. One that starts with `npx.` goes there."""
    if nd:
        body = _in_nd(formula, needs_floats)
        body.__doc__ = f"Return {meaning}, element by element."
        operator(
            *nd.split(), *(name.replace("npx.", "_npx_") for name in np.split() if "." in name), precision=precision
        )(body)
    if np and "." not in np:
        body = _in_np(formula, needs_floats)
        body.__doc__ = f"Return {meaning}, element by element."
        operator(*(f"_npi_{name}" for name in np.split()), precision=precision)(body)
        NP_NAMES.extend(np.split())


def _rounding(formula: Formula) -> Formula:
    return lambda x: formula(x) if dtypes.is_float(x.dtype) else p.stop_gradient(x)


def _on_floats(predicate: Formula) -> Formula:
    return lambda x: predicate(x if dtypes.is_float(x.dtype) else x.astype(dtypes.float32))


def _has_sign_bit(x: Value) -> Value:
    return f.less(f.copysign(1, x), 0)


def _negated(x: Value) -> Value:
    require(x.dtype != dtypes.bool_, "bools have no negatives. Use `~` to invert them, or cast them first.")
    return -x


def _inverted(x: Value) -> Value:
    require(not dtypes.is_float(x.dtype), f"only integers and bools have bits to invert, not {x.dtype}.")
    return f.logical_not(x) if x.dtype == dtypes.bool_ else f.bitwise_xor(x, -1)


def softsign(x: Value) -> Value:
    return x / (1 + f.abs(x))


_define("abs", "absolute abs", f.abs, "the absolute value", needs_floats=False)
_define("negative", "", f.negative, "the negation", needs_floats=False)
_define("", "negative", _negated, "the negation", needs_floats=False)
_define("sign", "sign", f.sign, "-1, 0 or 1 by the sign", needs_floats=False)
_define("square", "square", f.square, "the square", needs_floats=False, precision="float32")
_define("relu", "npx.relu", f.relu, "max(x, 0)", needs_floats=False)
_define("logical_not", "logical_not", f.logical_not, "whether the input is zero", needs_floats=False)
_define("floor", "floor", _rounding(f.floor), "the integer at or below", needs_floats=False)
_define("ceil", "ceil", _rounding(f.ceil), "the integer at or above", needs_floats=False)
_define("trunc", "trunc", _rounding(f.trunc), "the integer part", needs_floats=False)
_define("fix", "fix", _rounding(f.trunc), "the integer part", needs_floats=False)
_define("round", "", _rounding(f.round), "the nearest integer, halves away from zero", needs_floats=False)
_define("rint", "rint", _rounding(f.round_halves_down), "the nearest integer, halves down", needs_floats=False)
_define("", "isnan", _on_floats(f.isnan), "whether the input is NaN", needs_floats=False)
_define("", "isinf", _on_floats(f.isinf), "whether the input is infinite", needs_floats=False)
_define("", "isfinite", _on_floats(f.isfinite), "whether the input is finite", needs_floats=False)
_define("", "isposinf", _on_floats(lambda x: f.equal(x, math.inf)), "whether the input is +inf", needs_floats=False)
_define("", "isneginf", _on_floats(lambda x: f.equal(x, -math.inf)), "whether the input is -inf", needs_floats=False)
_define("", "signbit", _on_floats(_has_sign_bit), "whether the sign bit is set", needs_floats=False)
_define("", "bitwise_not", _inverted, "the input with each bit inverted", needs_floats=False)
_define("reciprocal", "reciprocal", f.reciprocal, "1 / x", precision="float32")
_define("sqrt", "sqrt", f.sqrt, "the square root")
_define("rsqrt", "", f.rsqrt, "1 / sqrt(x)", precision="float32")
_define("cbrt", "cbrt", f.cbrt, "the cube root")
_define("rcbrt", "", lambda x: f.reciprocal(f.cbrt(x)), "1 / cbrt(x)", precision="float32")
_define("exp", "exp", f.exp, "e to the power x", precision="float32")
_define("expm1", "expm1", f.expm1, "exp(x) - 1, accurate near 0", precision="float32")
_define("log", "log", f.log, "the natural logarithm", precision="float32")
_define("log1p", "log1p", f.log1p, "log(1 + x), accurate near 0", precision="float32")
_define("log2", "log2", f.log2, "the logarithm to base 2", precision="float32")
_define("log10", "log10", f.log10, "the logarithm to base 10", precision="float32")
_define("sin", "sin", f.sin, "the sine")
_define("cos", "cos", f.cos, "the cosine")
_define("tan", "tan", f.tan, "the tangent", precision="float32")
_define("arcsin", "arcsin", f.arcsin, "the inverse sine", precision="float32")
_define("arccos", "arccos", f.arccos, "the inverse cosine", precision="float32")
_define("arctan", "arctan", f.arctan, "the inverse tangent")
_define("degrees", "degrees", lambda x: x * (180 / math.pi), "an angle in radians as degrees", precision="float32")
_define("radians", "radians", lambda x: x * (math.pi / 180), "an angle in degrees as radians")
_define("sinh", "sinh", f.sinh, "the hyperbolic sine", precision="float32")
_define("cosh", "cosh", f.cosh, "the hyperbolic cosine", precision="float32")
_define("arcsinh", "arcsinh", f.arcsinh, "the inverse hyperbolic sine")
_define("arccosh", "arccosh", f.arccosh, "the inverse hyperbolic cosine", precision="float32")
_define("arctanh", "arctanh", f.arctanh, "the inverse hyperbolic tangent", precision="float32")
_define("tanh", "tanh", f.tanh, "the hyperbolic tangent")
_define("sigmoid", "npx.sigmoid", f.sigmoid, "1 / (1 + exp(-x))")
_define("softsign", "npx.softsign", softsign, "x / (1 + |x|)")
_define("erf", "npx.erf", f.erf, "the error function")
_define("erfinv", "npx.erfinv", f.erfinv, "the inverse of the error function", precision="float32")
_define("gamma", "npx.gamma", f.gamma, "the gamma function", precision="float32")
_define("gammaln", "npx.gammaln", f.gammaln, "log(|gamma(x)|)", precision="float32")
_define("digamma", "npx.digamma", lambda x: f.polygamma(x, 0), "the derivative of log(gamma(x))", precision="float32")


@operator("hard_sigmoid")
def hard_sigmoid(data: Value, *, alpha: Scalar = 0.2, beta: Scalar = 0.5) -> Value:
    """Return `alpha * data + beta`, limited to [0, 1]. No gradient passes at the bounds."""
    dtype, (x,) = in_floats(data)
    line = alpha.astype(x.dtype) * x + beta.astype(x.dtype)
    return f.minimum(1, f.maximum(0, line)).astype(dtype)


@operator("smooth_l1", "_npx_smooth_l1", precision="float32")
def smooth_l1(data: Value, *, scalar: Scalar = 1) -> Value:
    """Return (s x)² / 2 where |x| is below 1 / s², and |x| - 1 / (2 s²) elsewhere, for the scalar s."""
    dtype, (x,) = in_floats(data)
    curvature = f.square(scalar.astype(x.dtype))
    is_linear = f.greater(f.abs(x), 1 / curvature)
    return f.where(is_linear, f.abs(x) - 0.5 / curvature, 0.5 * curvature * f.square(f.where(is_linear, 0, x))).astype(
        dtype
    )


@operator("Cast", "cast", "_npi_cast", "_npx_cast")
def cast(data: Value, *, dtype: DType) -> Value:
    """Convert to another dtype. Floats become integers by truncation."""
    return data.astype(dtype)


@operator("_copy", "identity", "_copyto", "_npi_copyto", "_np_copy", "_npi_copy")
def copy(data: Value) -> Value:
    """Return a copy."""
    return data


@operator("_identity_with_attr_like_rhs")
def identity_like(lhs: Value, rhs: Value) -> Value:
    """Return a copy of `lhs`, which has the shape of `rhs`."""
    return same_shape(lhs, rhs)[0]


@operator("BlockGrad", "stop_gradient", "_npx_stop_gradient")
def stop_gradient(data: Value) -> Value:
    """Return a copy through which no gradient flows."""
    return p.stop_gradient(data)


@operator("clip", "_npi_clip")
def clip(data: Value, *, a_min: Scalar | None = None, a_max: Scalar | None = None) -> Value:
    """Limit the elements to [a_min, a_max]. The gradient passes at both bounds."""
    require(a_min or a_max, "give a_min, a_max or both.")
    for limit, bound in ((f.maximum, a_min), (f.minimum, a_max)):
        if bound:  # in a narrow integer dtype the bound might wrap around
            wide = data if dtypes.is_float(data.dtype) else data.astype(dtypes.working(data.dtype))
            data = limit(wide, bound.astype(wide.dtype)).astype(data.dtype)
    return data
