"""The scalar functions: one record each, from which the C loops and the derivative rules are made.

A formula is C over the inputs `x`, `y`, `z` of type `T`: an expression, which statements may precede. It calls the
functions of <math.h> by their plain names, whatever the precision. Integer formulas serve signed and unsigned types
alike, and may overflow, which wraps. The build runs this file on its own, so it imports only the standard library.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeAlias

# The gradient of one input, or None for zero. Its parameters are picked by name: `f` holds the functions of this table,
# `g` is the incoming gradient, `x`, `y`, `z` are the inputs and `out` is the result.
Derivative: TypeAlias = Callable[..., Any] | None


@dataclass(frozen=True)
class ScalarFunction:
    name: str
    float_formula: str | None
    integer_formula: str | None
    derivatives: tuple[Derivative, ...]
    predicate: bool = False  # the result is bool
    cost: float = 0.05  # roughly, nanoseconds an element in float32

    @property
    def arity(self) -> int:
        return len(self.derivatives)

    @property
    def integers(self) -> bool:
        return self.integer_formula is not None


def _numeric(name: str, formula: str, *derivatives: Derivative, integers: str = "", **traits: Any) -> ScalarFunction:
    """A function of floats and integers, with one formula unless `integers` gives another."""
    return ScalarFunction(name, formula, integers or formula, derivatives, **traits)


def _real(name: str, formula: str, derivative: Derivative, *, cost: float) -> ScalarFunction:
    return ScalarFunction(name, formula, None, (derivative,), cost=cost)


def _integral(name: str, formula: str, **traits: Any) -> ScalarFunction:
    """A function of two integers."""
    return ScalarFunction(name, None, formula, (None, None), **traits)


def _predicate(name: str, arity: int, formula: str, *, integers: str = "") -> ScalarFunction:
    return _numeric(name, formula, *[None] * arity, integers=integers, predicate=True)


# Dividing the lowest integer by -1 traps, just as dividing by zero does.
_QUOTIENT = "T q = y == 0 ? 0 : y < 0 && y == (T)-1 ? -x : x / y"
_OVERSHOOTS = "(r != 0 && (r < 0) != (y < 0))"  # the truncated quotient, with remainder r, lies above the floor
_SHIFT_FITS = "(uint64_t)y < 8 * sizeof(T)"  # C leaves longer shifts undefined
_EUCLID = (
    "uint64_t m = x < 0 ? -(int64_t)x : (int64_t)x, n = y < 0 ? -(int64_t)y : (int64_t)y, a = m;"
    "for (uint64_t b = n, r; b; a = b, b = r) r = a % b"
)

_TABLE = (
    _numeric("add", "x + y", lambda g: g, lambda g: g),
    _numeric("subtract", "x - y", lambda g: g, lambda g: -g),
    _numeric("multiply", "x * y", lambda g, y: g * y, lambda g, x: g * x),
    _numeric(
        "divide", "x / y", lambda g, y: g / y, lambda g, y, out: -g * out / y, integers=f"{_QUOTIENT}; q", cost=0.15
    ),
    _numeric(
        "floor_divide",  # by way of the exact remainder: floor(1 / 0.1) is 10, yet 0.1 fits only 9 times
        f"T r = fmod(x, y), q = (x - r) / y - {_OVERSHOOTS}, whole = floor(q);"
        "y == 0 ? x / y : q == 0 ? copysign(0, x / y) : whole + (q - whole > 0.5f)",
        None,
        None,
        integers=f"{_QUOTIENT}, r = x - q * y; y == 0 ? 0 : q - {_OVERSHOOTS}",
        cost=2,
    ),
    _numeric(
        "mod",
        f"T r = fmod(x, y); y == 0 ? 0 : r == 0 ? copysign(0, y) : {_OVERSHOOTS} ? r + y : r",
        lambda g: g,
        lambda f, g, x, y: f.where(f.equal(y, 0), 0, -g * f.floor_divide(x, y)),
        integers=f"{_QUOTIENT}, r = x - q * y; y == 0 ? 0 : {_OVERSHOOTS} ? r + y : r",
        cost=2,
    ),
    _numeric(
        "fmod",
        "y == 0 ? 0 : fmod(x, y)",
        lambda g: g,
        lambda f, g, x, y, out: f.where(f.equal(y, 0), 0, -g * f.rint((x - out) / y)),
        integers=f"{_QUOTIENT}; y == 0 ? 0 : x - q * y",
        cost=2,
    ),
    _numeric(
        "power",
        "pow(x, y)",
        lambda f, g, x, y: g * y * f.power(x, f.where(f.logical_or(x, y), y - 1, y)),  # 0 ** 0 has slope 0, not NaN
        lambda f, g, x, out: g * out * f.log(f.where(f.equal(x, 0), 1, x)),
        integers="T p = 1; for (T b = x, e = y; e > 0; b *= b, e >>= 1) p *= e & 1 ? b : 1;"
        "y >= 0 ? p : x == 1 || x == (T)-1 ? (y & 1 ? x : 1) : 0",
        cost=2,
    ),
    _numeric(
        "maximum",
        "((x >= y) | (x != x)) ? x : y",
        lambda f, g, x, y: f.where(f.greater_equal(x, y), g, 0),
        lambda f, g, x, y: f.where(f.greater_equal(x, y), 0, g),
        integers="x >= y ? x : y",
    ),
    _numeric(
        "minimum",
        "((x <= y) | (x != x)) ? x : y",
        lambda f, g, x, y: f.where(f.less_equal(x, y), g, 0),
        lambda f, g, x, y: f.where(f.less_equal(x, y), 0, g),
        integers="x <= y ? x : y",
    ),
    _numeric(
        "fmax",
        "((x >= y) | (y != y)) ? x : y",
        lambda f, g, x, out: f.where(f.equal(x, out), g, 0),
        lambda f, g, x, out: f.where(f.equal(x, out), 0, g),
        integers="x >= y ? x : y",
    ),
    _numeric(
        "fmin",
        "((x <= y) | (y != y)) ? x : y",
        lambda f, g, x, out: f.where(f.equal(x, out), g, 0),
        lambda f, g, x, out: f.where(f.equal(x, out), 0, g),
        integers="x <= y ? x : y",
    ),
    ScalarFunction("copysign", "copysign(x, y)", None, (lambda f, g, x, out: g * f.sign(x) * f.sign(out), None)),
    ScalarFunction(
        "arctan2",
        "atan2(x, y)",
        None,
        (
            lambda f, g, x, y: g * (y / f.hypot(x, y)) / f.hypot(x, y),
            lambda f, g, x, y: -g * (x / f.hypot(x, y)) / f.hypot(x, y),
        ),
        cost=2,
    ),
    ScalarFunction(
        "logaddexp",
        "T gap = x == y ? 0 : fabs(x - y); (x > y ? x : y) + log1p(exp(-gap))",
        None,
        (  # equal infinities have no difference
            lambda f, g, x, y: g * f.sigmoid(f.where(f.logical_and(f.isinf(x), f.equal(x, y)), 0, x - y)),
            lambda f, g, x, y: g * f.sigmoid(f.where(f.logical_and(f.isinf(x), f.equal(x, y)), 0, y - x)),
        ),
        cost=1.5,
    ),
    ScalarFunction(
        "ldexp",  # x 2^y, for any real y
        "T limited = y > 4096 ? 4096 : y < -4096 ? -4096 : y, whole = limited == limited ? trunc(limited) : 0;"
        "ldexp(x, (int)whole) * exp((limited - whole) * (T)M_LN2)",
        None,
        (lambda f, g, y: f.ldexp(g, y), lambda g, out: g * out * math.log(2)),
        cost=1,
    ),
    _integral("bitwise_and", "x & y"),
    _integral("bitwise_or", "x | y"),
    _integral("bitwise_xor", "x ^ y"),
    _integral("left_shift", f"{_SHIFT_FITS} ? (uint64_t)x << y : 0"),
    _integral("right_shift", f"{_SHIFT_FITS} ? x >> y : -(x < 0)"),
    _integral("gcd", f"{_EUCLID}; a", cost=30),
    _integral("lcm", f"{_EUCLID}; a ? m / a * n : 0", cost=30),
    _predicate("equal", 2, "x == y"),
    _predicate("not_equal", 2, "x != y"),
    _predicate("less", 2, "x < y"),
    _predicate("less_equal", 2, "x <= y"),
    _predicate("greater", 2, "x > y"),
    _predicate("greater_equal", 2, "x >= y"),
    _predicate("logical_and", 2, "(x != 0) & (y != 0)"),
    _predicate("logical_or", 2, "(x != 0) | (y != 0)"),
    _predicate("logical_xor", 2, "(x != 0) ^ (y != 0)"),
    _predicate("logical_not", 1, "x == 0"),
    _predicate("isnan", 1, "x != x", integers="0"),
    _predicate("isinf", 1, "fabs(x) == INFINITY", integers="0"),
    _predicate("isfinite", 1, "fabs(x) < INFINITY", integers="1"),
    _numeric("where", "x ? y : z", None, lambda f, g, x: f.where(x, g, 0), lambda f, g, x: f.where(x, 0, g)),
    _numeric("negative", "-x", lambda g: -g),
    _numeric("abs", "fabs(x)", lambda f, g, x: g * f.sign(x), integers="x < 0 ? -x : x"),
    _numeric("sign", "x > 0 ? 1 : x < 0 ? -1 : x == 0 ? 0 : x", None, integers="(x > 0) - (x < 0)"),
    _numeric("square", "x * x", lambda g, x: g * (2 * x)),
    _numeric("reciprocal", "1 / x", lambda g, out: -g * out * out, integers="x == 0 ? 0 : 1 / x", cost=0.15),
    _real("sqrt", "sqrt(x)", lambda g, out: g / (2 * out), cost=0.2),
    _real("rsqrt", "1 / sqrt(x)", lambda g, out: -0.5 * g * out * out * out, cost=0.35),
    _real("exp", "exp(x)", lambda g, out: g * out, cost=0.4),
    _real("expm1", "expm1(x)", lambda g, out: g * (out + 1), cost=0.4),
    _real("log", "log(x)", lambda g, x: g / x, cost=0.5),
    _real("log1p", "log1p(x)", lambda g, x: g / (x + 1), cost=0.7),
    _real("log2", "log2(x)", lambda g, x: g / (x * math.log(2)), cost=0.5),
    _real("log10", "log10(x)", lambda g, x: g / (x * math.log(10)), cost=2),
    _real("sin", "sin(x)", lambda f, g, x: g * f.cos(x), cost=0.8),
    _real("cos", "cos(x)", lambda f, g, x: -g * f.sin(x), cost=0.8),
    _real("tan", "tan(x)", lambda g, out: g * (1 + out * out), cost=2),
    _real("arcsin", "asin(x)", lambda f, g, x: g * f.rsqrt((1 - x) * (1 + x)), cost=2),
    _real("arccos", "acos(x)", lambda f, g, x: -g * f.rsqrt((1 - x) * (1 + x)), cost=2),
    _real("arctan", "atan(x)", lambda g, x: g / (1 + x * x), cost=2),
    _real("sinh", "sinh(x)", lambda f, g, x: g * f.cosh(x), cost=2),
    _real("cosh", "cosh(x)", lambda f, g, x: g * f.sinh(x), cost=2),
    _real("arcsinh", "asinh(x)", lambda f, g, x: g / f.hypot(x, 1), cost=2),
    _real("arccosh", "acosh(x)", lambda f, g, x: g * f.rsqrt(x - 1) * f.rsqrt(x + 1), cost=2),
    _real("arctanh", "atanh(x)", lambda g, x: g / ((1 - x) * (1 + x)), cost=2),
    _real("cbrt", "cbrt(x)", lambda g, out: g / (3 * out * out), cost=2),
    _real("gamma", "tgamma(x)", lambda f, g, x, out: g * out * f.polygamma(x, 0), cost=40),
    _real("gammaln", "lgamma(x)", lambda f, g, x: g * f.polygamma(x, 0), cost=20),
    ScalarFunction("polygamma", "polygamma(x, y)", None, (lambda f, g, x, y: g * f.polygamma(x, y + 1), None), cost=60),
    _real("erfinv", "erfinv(x)", lambda f, g, out: g * (math.sqrt(math.pi) / 2) * f.exp(out * out), cost=120),
    ScalarFunction(
        "hypot", "hypot(x, y)", None, (lambda g, x, out: g * (x / out), lambda g, y, out: g * (y / out)), cost=1
    ),
    _real("tanh", "tanh(x)", lambda g, out: g * (1 - out * out), cost=0.5),
    _real("sigmoid", "T e = exp(-fabs(x)); (x < 0 ? e : 1) / (1 + e)", lambda g, out: g * out * (1 - out), cost=0.5),
    _real("softplus", "(x > 0 ? x : 0) + log1p(exp(-fabs(x)))", lambda f, g, out: -g * f.expm1(-out), cost=1.3),
    _real("erf", "erf(x)", lambda f, g, x: g * (2 / math.sqrt(math.pi)) * f.exp(-x * x), cost=0.9),
    _real("gelu", "x * normal_cdf(x)", lambda f, g, x: g * f.gelu_slope(x), cost=0.5),
    _real(
        "gelu_slope",
        "normal_cdf(x) + x * normal_pdf(x)",
        lambda f, g, x: g * (2 - x * x) * f.exp(-0.5 * x * x) / math.sqrt(2 * math.pi),
        cost=0.8,
    ),
    _numeric("relu", "x <= 0 ? 0 : x", lambda f, g, out: f.relu_gradient(g, out)),
    _numeric("relu_gradient", "y > 0 ? x : 0", lambda f, g, y: f.relu_gradient(g, y), None),
    _numeric("floor", "floor(x)", None, integers="x"),
    _numeric("ceil", "ceil(x)", None, integers="x"),
    _numeric("trunc", "trunc(x)", None, integers="x"),
    _numeric("round", "T t = trunc(x); fabs(x - t) >= 0.5f ? t + copysign(1, x) : t", None, integers="x"),
    _numeric("round_halves_down", "T t = floor(x); x > t + 0.5f ? ceil(x) : t", None, integers="x"),
    _numeric("rint", "rint(x)", None, integers="x"),
    ScalarFunction("rint_within", "T t = x == x ? x : 0; t = t > y ? t : y; rint(t < z ? t : z)", None, (None,) * 3),
)

FUNCTIONS: dict[str, ScalarFunction] = {function.name: function for function in _TABLE}
