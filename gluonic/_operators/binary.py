"""Elementwise operators of two operands. One row of `OPERATIONS` yields all of an operation's forms."""

import functools
import math
import numbers
import operator as python
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._ext import arithmetic
from gluonic._operators.attributes import Scalar
from gluonic._operators.binding import ND, NP, Family
from gluonic._operators.helpers import default_float, in_floats, promoted, require_count
from gluonic._operators.registry import OPERATORS, front_end, operator
from gluonic._primitives import Value, f
from gluonic._primitives.scalar_table import FUNCTIONS


class Operation(NamedTuple):
    function: str  # in the scalar table
    on_numbers: Callable[[Any, Any], Any]
    broadcasting: str  # the operator's names, as are the next two
    same_shape: str
    with_scalar: str
    nd: str  # the functions that take arrays and numbers alike. The first in `np` names its operators
    np: str
    mirror: str = ""  # the operation that gives the same with the operands swapped, if there is one


def _comparison(name: str, on_numbers: Callable[[Any, Any], Any], mirror: str) -> Operation:
    nd = name.replace("less", "lesser")
    broadcasting = f"broadcast_{nd}" + " _npx_broadcast_greater" * (name == "greater")
    same_shape, with_scalar = f"_{nd} _{nd.title()}", f"_{nd}_scalar _{nd.title().replace('_', '')}Scalar"
    return Operation(name, on_numbers, broadcasting, same_shape, with_scalar, nd, name, mirror)


# fmt: off
OPERATIONS = {row.function: row for row in (
    Operation("add", python.add, "broadcast_add broadcast_plus", "elemwise_add _plus _add _Plus _grad_add",
              "_plus_scalar _PlusScalar", "add", "add", "add"),
    Operation("subtract", python.sub, "broadcast_sub broadcast_minus", "elemwise_sub _minus _sub _Minus",
              "_minus_scalar _MinusScalar", "subtract", "subtract"),
    Operation("multiply", python.mul, "broadcast_mul", "elemwise_mul _mul _Mul",
              "_mul_scalar _MulScalar", "multiply", "multiply", "multiply"),
    Operation("divide", python.truediv, "broadcast_div", "elemwise_div _div _Div",
              "_div_scalar _DivScalar", "divide true_divide", "true_divide divide"),
    Operation("floor_divide", python.floordiv, "", "", "", "", "floor_divide"),
    Operation("mod", python.mod, "broadcast_mod", "_mod _Mod", "_mod_scalar _ModScalar", "modulo", "mod remainder"),
    Operation("power", python.pow, "broadcast_power", "_power _Power", "_power_scalar _PowerScalar",
              "power pow", "power pow"),
    Operation("maximum", max, "broadcast_maximum", "_maximum _Maximum",
              "_maximum_scalar _MaximumScalar", "maximum", "maximum", "maximum"),
    Operation("minimum", min, "broadcast_minimum", "_minimum _Minimum",
              "_minimum_scalar _MinimumScalar", "minimum", "minimum", "minimum"),
    Operation("hypot", math.hypot, "broadcast_hypot", "_hypot _Hypot",
              "_hypot_scalar _HypotScalar", "hypot", "hypot", "hypot"),
    _comparison("equal", python.eq, "equal"),
    _comparison("not_equal", python.ne, "not_equal"),
    _comparison("less", python.lt, "greater"),
    _comparison("less_equal", python.le, "greater_equal"),
    _comparison("greater", python.gt, "less"),
    _comparison("greater_equal", python.ge, "less_equal"),
    _comparison("logical_and", lambda a, b: bool(a) and bool(b), "logical_and"),
    _comparison("logical_or", lambda a, b: bool(a) or bool(b), "logical_or"),
    _comparison("logical_xor", lambda a, b: bool(a) != bool(b), "logical_xor"),
)}
# fmt: on


_NUMBERS = float, int, numbers.Real, np.bool_
_ON_BOOLS = {"bitwise_and": "logical_and", "bitwise_or": "logical_or", "bitwise_xor": "logical_xor"}
_MAY_OVERFLOW = ("divide", "power", "hypot", "ldexp")  # in half precision, on operands of ordinary size
_WRAP_ALIKE = ("add", "subtract", "multiply", *_ON_BOOLS)  # whether an operand wraps around, or only the result


def _in_two_parts(x: Value) -> tuple[Value, Value | float]:
    """Return float64 numbers whose sum is exactly x. The second is below 2048 in size, and of the same sign."""
    if dtypes.is_float(x.dtype) or x.dtype.itemsize < 8:
        return x.astype(dtypes.float64), 0
    low = f.bitwise_and(f.abs(x), 2047) * f.sign(x)
    return (x - low).astype(dtypes.float64), low.astype(dtypes.float64)


def _compare(function: str, x: Value, y: Value) -> Value:
    """Go by exact value, also where no dtype holds both operands."""
    dtype = dtypes.promote(x.dtype, y.dtype)
    if dtypes.is_float(x.dtype) == dtypes.is_float(y.dtype) == dtypes.is_float(dtype):
        return p.apply(function, x.astype(dtype), y.astype(dtype))
    if function.startswith("logical_"):
        return p.apply(function, x.astype(dtypes.bool_), y.astype(dtypes.bool_))
    (x_high, x_low), (y_high, y_low) = _in_two_parts(x), _in_two_parts(y)
    return p.apply(function, x_high - y_high, y_low - x_low)


def _compute(function: str, x: Value, y: Value, is_np: bool) -> Value:
    record, dtype = FUNCTIONS[function], dtypes.promote(x.dtype, y.dtype)
    if record.predicate:
        return _compare(function, x, y).astype(dtypes.bool_ if is_np else dtype)
    if not dtypes.is_float(dtype) and (not record.integers or (is_np and function == "divide")):
        return p.apply(function, *in_floats(x, y)[1]).astype(default_float() if is_np else dtype)
    x, y = x.astype(dtype), y.astype(dtype)
    has_long_gradient = record.cost > 0.1 or (function == "multiply" and x.shape != y.shape)
    if dtypes.is_half(dtype) and has_long_gradient:  # which then rounds once, as the result does
        return p.apply(function, *in_floats(x, y)[1]).astype(dtype)
    result = p.apply(_ON_BOOLS.get(function, function) if dtype == dtypes.bool_ else function, x, y)
    is_stepwise = is_np and function in ("mod", "fmod") and not dtypes.is_float(dtype)
    return p.stop_gradient(result) if is_stepwise else result


def dtype_beside(data: DType, scalar: DType) -> DType:
    """Return the dtype of a number in `np`: the array's, unless the number is of a higher kind."""
    is_higher = not dtypes.is_float(data) and (dtypes.is_float(scalar) or data == dtypes.bool_)
    return scalar if is_higher else data


def _with_scalar_in_np(function: str, data: Value, scalar: Value, reflected: bool) -> Value:
    dtype = dtype_beside(data.dtype, scalar.dtype)
    if dtypes.is_float(data.dtype) or function in _WRAP_ALIKE:
        scalar = scalar.astype(dtype)
    elif function == "divide":
        scalar = scalar.astype(default_float()) if dtypes.is_float(scalar.dtype) else scalar
    elif not FUNCTIONS[function].predicate:  # the number might not fit a narrow integer
        scalar = scalar.astype(dtype if dtype == dtypes.bool_ else dtypes.working(dtype))
    result = _compute(function, scalar, data, True) if reflected else _compute(function, data, scalar, True)
    return result.astype(dtype) if result.dtype.kind in "iu" else result


def _array_form(function: str, is_np: bool, broadcasts: bool) -> Callable[..., Value]:
    def body(lhs: Value, rhs: Value) -> Value:
        if not broadcasts:
            lhs, rhs = same_shape(lhs, rhs)
        return _compute(function, lhs, rhs, is_np)

    shapes = "with broadcasting" if broadcasts else "for arrays of one shape"
    body.__doc__ = f"Return {function}(lhs, rhs), element by element, {shapes}."
    return body


def same_shape(*arrays: Value) -> list[Value]:
    known = next((array for array in arrays if type(array) is Value), arrays[0])  # the others' may be deduced
    reason = "the operands must have one shape. The broadcast_ operators stretch axes of size 1."
    return [array.expect_shape(known.shape, f"input {index}", reason) for index, array in enumerate(arrays)]


def _scalar_form(function: str, is_np: bool, reflected: bool) -> Callable[..., Value]:
    def body(data: Value, *, scalar: Scalar = 1, is_int: bool | None = None) -> Value:
        if is_int is not None:  # symbol files say so, as their numbers are all doubles
            scalar = scalar.astype(dtypes.int64 if is_int else dtypes.float64)
        if is_np:
            return _with_scalar_in_np(function, data, scalar, reflected)
        scalar = scalar.astype(data.dtype)
        return _compute(function, scalar, data, False) if reflected else _compute(function, data, scalar, False)

    body.__doc__ = f"Return {function}({'scalar, data' if reflected else 'data, scalar'}), element by element."
    return body


@functools.cache
def operator_names(function: str, is_np: bool) -> tuple[str, str, str]:
    """Return the operators for (array, array), (array, number) and (number, array). The last takes the array first."""
    row = OPERATIONS[function]
    if is_np or not row.broadcasting:
        base = row.np.split()[0]
        names = f"_npi_{base}", f"_npi_{base}_scalar", f"_npi_r{base}_scalar"
    else:
        with_scalar = row.with_scalar.split()[0]
        names = row.broadcasting.split()[0], with_scalar, f"_r{with_scalar[1:]}"
    if row.mirror and row.mirror != function:
        return *names[:2], names[1].replace(*(_spelled(name, is_np) for name in (function, row.mirror)))  # type: ignore[arg-type]
    return (*names[:2], names[1]) if row.mirror else names


def _spelled(function: str, is_np: bool) -> str:
    return function if is_np else OPERATIONS[function].nd


def is_number(operand: object) -> bool:
    return not hasattr(operand, "_family") and isinstance(operand, _NUMBERS)  # the first test is the quicker


def combine(family: Family, function: str, lhs: Any, rhs: Any, **options: Any) -> Any:
    """Apply an operation to arrays or symbols, or numbers, in any combination."""
    with_array, with_scalar, reflected = operator_names(function, family.is_np)
    if is_number(rhs):
        if is_number(lhs):
            return OPERATIONS[function].on_numbers(lhs, rhs)
        return family.with_number(with_scalar)(family.convert(lhs), scalar=rhs, **options)
    if is_number(lhs):
        return family.with_number(reflected)(family.convert(rhs), scalar=lhs, **options)
    name, hint = family.elementwise(with_array, lhs, rhs)
    return family[name](family.convert(lhs), family.convert(rhs), **options, **({"hint": hint} if hint else {}))


def define(row: Operation) -> None:
    """Register an operation's operators, and its functions in `nd`."""
    OPERATIONS[row.function] = row
    may_overflow = row.function in _MAY_OVERFLOW
    of_arrays = functools.partial(operator, precision="float32" if may_overflow else "widest")
    of_one_array = functools.partial(operator, precision="float32" if may_overflow else "any")
    for is_np in (False, True) if row.broadcasting else (True,):
        with_array, with_scalar, reflected = operator_names(row.function, is_np)
        scalar_aliases = [] if is_np else row.with_scalar.split()[1:]
        of_arrays(*([with_array] if is_np else row.broadcasting.split()))(_array_form(row.function, is_np, True))
        of_one_array(with_scalar, *scalar_aliases)(_scalar_form(row.function, is_np, False))
        if not row.mirror:
            of_one_array(reflected, *(f"_R{name[1:]}" for name in scalar_aliases))(
                _scalar_form(row.function, is_np, True)
            )
    if row.same_shape:
        of_arrays(*row.same_shape.split())(_array_form(row.function, False, False))

    def in_nd(family: Family, lhs: Any = None, rhs: Any = None, **named: Any) -> Any:
        operands = [lhs, rhs]
        for place, synonyms in enumerate((("left", "base"), ("right", "exp"))):  # as `sym` and `power` call them
            for name in synonyms:
                operands[place] = named.pop(name, None) if operands[place] is None else operands[place]
        return combine(family, row.function, *operands, **named)

    in_nd.__name__ = in_nd.__qualname__ = row.function
    in_nd.__doc__ = f"Return {row.function} of two arrays or numbers, element by element, with broadcasting."
    front_end(*(f"nd.{name}" for name in row.nd.split()))(in_nd)


for _row in OPERATIONS.values():
    define(_row)
for _family in (ND, NP):
    _forms = [[_family[name] for name in operator_names(function, _family.is_np)] for function in arithmetic.OPERATIONS]
    arithmetic.register_forms(_family.is_np, _forms)

SAME_SHAPE_TWINS = {
    OPERATORS[row.broadcasting.split()[0]].name: row.same_shape.split() for row in OPERATIONS.values() if row.same_shape
}


@operator("add_n", "ElementWiseSum", "_npx_add_n", precision="widest")
def add_n(*args: Value, num_args: int | None = None) -> Value:
    """Return the sum of arrays of one shape."""
    require_count("num_args", num_args, args)
    first, *rest = promoted(*same_shape(*args))
    wide = dtypes.working(first.dtype)
    return sum((array.astype(wide) for array in rest), first.astype(wide)).astype(first.dtype)


@operator("where", precision="widest")
def where(condition: Value, x: Value, y: Value) -> Value:
    """Take `x` where `condition` is not zero, else `y`. A vector condition picks whole rows."""
    x, y = same_shape(x, y)
    if condition.shape == x.shape[:1]:
        condition = condition.reshape(*condition.shape, *(1,) * (x.ndim - 1))
    else:
        condition.expect_shape(x.shape, "condition", "it has the shape of x, or one element for each of its rows.")
    return np_where(condition, x, y)


@operator("_npi_where", precision="widest")
def np_where(condition: Value, x: Value, y: Value) -> Value:
    """Take `x` where `condition` is not zero, else `y`, with broadcasting."""
    return f.where(condition.astype(dtypes.bool_), *promoted(x, y))
