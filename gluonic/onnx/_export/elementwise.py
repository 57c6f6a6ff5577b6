"""The scalar functions in ONNX: as one of its operators, or else in terms of functions that are."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._primitives import Value, f
from gluonic.onnx._export.fragment import Fragment, Unconvertible, lowers, uniform_value, unstretched

_OPERATORS = {
    **{name: name.capitalize() for name in ("abs", "ceil", "cos", "cosh", "equal", "erf", "exp", "floor", "greater")},
    **{name: name.capitalize() for name in ("less", "log", "reciprocal", "relu", "sigmoid", "sign", "sin", "sinh")},
    **{name: name.capitalize() for name in ("softplus", "sqrt", "tan", "tanh", "where")},
    **{f"arc{name}": f"A{name}" for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "add": "Add",
    "subtract": "Sub",
    "multiply": "Mul",
    "divide": "Div",
    "power": "Pow",
    "negative": "Neg",
    "maximum": "Max",
    "minimum": "Min",
    "less_equal": "LessOrEqual",
    "greater_equal": "GreaterOrEqual",
    "rint": "Round",
    "isnan": "IsNaN",
}
_LOGICAL = {"logical_and": "And", "logical_or": "Or", "logical_xor": "Xor", "logical_not": "Not"}
_ROUNDINGS = {"floor", "ceil", "trunc", "round", "round_halves_down", "rint"}


def _mod(x: Value, y: Value) -> Value:
    rest = f.fmod(x, y)
    return f.where(f.logical_and(f.not_equal(rest, 0), f.logical_xor(f.less(rest, 0), f.less(y, 0))), rest + y, rest)


def _floor_divide(x: Value, y: Value) -> Value:
    return f.rint((x - f.mod(x, y)) / y)


def _log1p(x: Value) -> Value:
    """Scaling by what `1 + x` lost in rounding keeps the digits of a small result."""
    rounded = 1 + x
    return f.where(f.logical_or(f.equal(rounded, 1), f.isinf(x)), x, f.log(rounded) * (x / (rounded - 1)))


def _expm1(x: Value) -> Value:
    half = f.tanh(x / 2)
    return f.where(f.less(x, 1), 2 * half / (1 - half), f.exp(x) - 1)


def _arctan2(y: Value, x: Value) -> Value:
    angle = f.where(f.logical_or(x, y), f.arctan(y / x), 0)
    return f.where(f.less(x, 0), angle + f.copysign(p.constant(math.pi, x.dtype), y), angle)


_FORMULAS: dict[str, Callable[..., Value]] = {
    "mod": _mod,
    "floor_divide": _floor_divide,
    "log1p": _log1p,
    "expm1": _expm1,
    "arctan2": _arctan2,
    "not_equal": lambda x, y: f.logical_not(f.equal(x, y)),
    "isinf": lambda x: f.equal(f.abs(x), math.inf),
    "isfinite": lambda x: f.less(f.abs(x), math.inf),
    "fmax": lambda x, y: f.where(f.logical_or(f.greater_equal(x, y), f.isnan(y)), x, y),
    "fmin": lambda x, y: f.where(f.logical_or(f.less_equal(x, y), f.isnan(y)), x, y),
    "copysign": lambda x, y: f.where(f.less(y + 1 / y, 0), -f.abs(x), f.abs(x)),  # 1 / -0.0 is negative
    "logaddexp": lambda x, y: f.maximum(x, y) + f.softplus(f.where(f.equal(x, y), 0, -f.abs(x - y))),
    "ldexp": lambda x, y: x * f.power(2, y),
    "hypot": lambda x, y: f.sqrt(x * x + y * y),
    "square": lambda x: x * x,
    "rsqrt": lambda x: f.reciprocal(f.sqrt(x)),
    "cbrt": lambda x: f.sign(x) * f.power(f.abs(x), 1 / 3),
    "log2": lambda x: f.log(x) / math.log(2),
    "log10": lambda x: f.log(x) / math.log(10),
    "gelu": lambda x: x * (f.erf(x / math.sqrt(2)) + 1) * 0.5,  # in the order that runtimes recognize
    "relu_gradient": lambda x, y: f.where(f.greater(y, 0), x, 0),
    "trunc": lambda x: f.where(f.less(x, 0), f.ceil(x), f.floor(x)),
    "round": lambda x: f.trunc(x) + f.where(f.greater_equal(f.abs(x - f.trunc(x)), 0.5), f.sign(x), 0),
    "round_halves_down": lambda x: f.where(f.greater(x, f.floor(x) + 0.5), f.ceil(x), f.floor(x)),
}
_INTEGER_FORMULAS: dict[str, Callable[..., Value]] = {
    **dict.fromkeys(_ROUNDINGS, lambda x: x),
    **dict.fromkeys(("isnan", "isinf"), lambda x: f.not_equal(x, x)),
    "isfinite": lambda x: f.equal(x, x),
    "relu": lambda x: f.maximum(x, 0),
    "reciprocal": lambda x: 1 / x,
    "left_shift": lambda x, y: x * f.power(2, y),
    "right_shift": lambda x, y: f.floor_divide(x, f.power(2, y)),
}


def computable(dtype: DType) -> DType:
    """Return a dtype that holds this one's values, and that runtimes have arithmetic for."""
    if dtypes.is_float(dtype):
        return dtypes.float32 if dtypes.is_bfloat16(dtype) else dtype
    return dtypes.int32 if dtype.itemsize < 4 or dtype == dtypes.int32 else dtypes.int64


def _converted(value: Value, dtype: DType) -> Value:
    """Cast before stretching, and cast a constant at once."""
    source = unstretched(value)
    known = p.known_value(source)
    return (source.astype(dtype) if known is None else p.constant(known, dtype)).broadcast_to(value.shape)


@lowers(p.cast)
def _cast(fragment: Fragment, out: Value, x: Value, *, dtype: DType) -> Any:
    if x.made_by(p.broadcast) or x.made_by(p.literal):
        return _converted(x, dtype)
    return fragment.node("Cast", x, to=dtype)


@lowers(p.elementwise)
def _elementwise(fragment: Fragment, out: Value, *operands: Value, function: str) -> Any:
    def node(op: str, *inputs: Value, **attrs: Any) -> Value:
        sources = [unstretched(x) for x in inputs]
        type = p.broadcast_shapes(*(x.shape for x in sources)), out.dtype
        return fragment.value(fragment.node(op, *sources, **attrs), type).broadcast_to(out.shape)

    dtype = operands[-1].dtype
    if dtype == dtypes.bool_:
        function = function.replace("bitwise_", "logical_")
    if function in _LOGICAL:
        return node(_LOGICAL[function], *(_converted(x, dtypes.bool_) for x in operands))
    if dtype != computable(dtype):
        condition, numbers = operands[: function == "where"], operands[function == "where" :]
        return p.apply(function, *condition, *(_converted(x, computable(dtype)) for x in numbers)).astype(out.dtype)
    is_float = dtypes.is_float(dtype)
    if function in _INTEGER_FORMULAS and not is_float:
        return _INTEGER_FORMULAS[function](*operands)
    if function == "fmod" or (function in ("divide", "mod") and not is_float):
        x, y = operands
        op, attrs = ("Div", {}) if function == "divide" else ("Mod", {"fmod": int(function == "fmod")})
        if np.any(uniform_value(y)):
            return node(op, x, y, **attrs)
        return f.where(f.equal(y, 0), 0, node(op, x, f.where(f.equal(y, 0), 1, y), **attrs))  # 0, and not a trap
    if function in _OPERATORS:
        return node(_OPERATORS[function], *operands)
    if function in _FORMULAS:
        return _FORMULAS[function](*operands)
    raise Unconvertible(f"ONNX has nothing like the function {function} of {dtype}")
