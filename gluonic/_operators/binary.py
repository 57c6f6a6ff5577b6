"""Elementwise operators of two operands. One row of `OPERATIONS` yields all of an operation's forms."""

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
from gluonic._operators.helpers import in_floats, promoted, require_count
from gluonic._operators.registry import OPERATORS, front_end, operator
from gluonic._primitives import Value, f
from gluonic._primitives.scalar_table import FUNCTIONS


class Operation(NamedTuple):
    function: str  # in the scalar table
    on_numbers: Callable[[Any, Any], Any]
    broadcasting: str  # the operator's names, as are the next two
    same_shape: str
    with_scalar: str
    nd: str  # the functions that take arrays and numbers alike; the first in `np` names its operators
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
              "power pow", "power"),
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


def _compute(function: str, x: Value, y: Value, is_np: bool) -> Value:
    dtype = dtypes.promote(x.dtype, y.dtype)
    if FUNCTIONS[function].predicate:
        common = dtype if dtypes.is_float(x.dtype) == dtypes.is_float(y.dtype) else dtypes.float64  # go by value
        return p.apply(function, x.astype(common), y.astype(common)).astype(dtypes.bool_ if is_np else dtype)
    if is_np and function == "divide" and not dtypes.is_float(dtype):
        return (x.astype(dtypes.float64) / y.astype(dtypes.float64)).astype(dtypes.float32)
    if not FUNCTIONS[function].integers:
        result = p.apply(function, *in_floats(x, y)[1])
        return result.astype(dtypes.float32 if is_np and not dtypes.is_float(dtype) else dtype)
    return p.apply(function, x.astype(dtype), y.astype(dtype))


def _scalar_dtype_in_np(function: str, data: DType, scalar: DType) -> DType:
    """A number takes the array's dtype, unless it is of a higher kind or would have to wrap around to be compared."""
    if dtypes.is_float(data):
        return data
    if function == "divide":
        return dtypes.float32 if dtypes.is_float(scalar) else scalar
    return scalar if dtypes.is_float(scalar) or data == dtypes.bool_ or FUNCTIONS[function].predicate else data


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
        scalar = scalar.astype(_scalar_dtype_in_np(function, data.dtype, scalar.dtype) if is_np else data.dtype)
        return _compute(function, scalar, data, is_np) if reflected else _compute(function, data, scalar, is_np)

    body.__doc__ = f"Return {function}({'scalar, data' if reflected else 'data, scalar'}), element by element."
    return body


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
    return isinstance(operand, numbers.Real | np.bool_)


def combine(family: Family, function: str, lhs: Any, rhs: Any, **options: Any) -> Any:
    """Apply an operation to arrays or symbols, or numbers, in any combination."""
    with_array, with_scalar, reflected = operator_names(function, family.is_np)
    if is_number(rhs):
        if is_number(lhs):
            return OPERATIONS[function].on_numbers(lhs, rhs)
        return family[with_scalar](family.convert(lhs), scalar=rhs, **options)
    if is_number(lhs):
        return family[reflected](family.convert(rhs), scalar=lhs, **options)
    name, hint = family.elementwise(with_array, lhs, rhs)
    return family[name](family.convert(lhs), family.convert(rhs), **options, **({"hint": hint} if hint else {}))


def _define(row: Operation) -> None:
    for is_np in (False, True) if row.broadcasting else (True,):
        with_array, with_scalar, reflected = operator_names(row.function, is_np)
        scalar_aliases = [] if is_np else row.with_scalar.split()[1:]
        operator(*([with_array] if is_np else row.broadcasting.split()))(_array_form(row.function, is_np, True))
        operator(with_scalar, *scalar_aliases)(_scalar_form(row.function, is_np, False))
        if not row.mirror:
            operator(reflected, *(f"_R{name[1:]}" for name in scalar_aliases))(_scalar_form(row.function, is_np, True))
    if row.same_shape:
        operator(*row.same_shape.split())(_array_form(row.function, False, False))

    def in_nd(family: Family, lhs: Any = None, rhs: Any = None, **named: Any) -> Any:
        operands = [lhs, rhs]
        for place, synonyms in enumerate((("left", "base"), ("right", "exp"))):  # as `sym` and `power` call them
            for name in synonyms:
                operands[place] = named.pop(name, None) if operands[place] is None else operands[place]
        return combine(family, row.function, *operands, **named)

    def in_np(family: Family, x1: Any, x2: Any, out: Any = None) -> Any:
        return combine(family, row.function, x1, x2, **({} if out is None else {"out": out}))

    for namespace, names, function in (("nd", row.nd, in_nd), ("np", row.np, in_np)):
        function.__name__ = function.__qualname__ = row.function
        function.__doc__ = f"Return {row.function} of two arrays or numbers, element by element, with broadcasting."
        front_end(*(f"{namespace}.{name}" for name in names.split()))(function)


for _row in OPERATIONS.values():
    _define(_row)
for _family in (ND, NP):
    _forms = [[_family[name] for name in operator_names(function, _family.is_np)] for function in arithmetic.OPERATIONS]
    arithmetic.register_forms(_family.is_np, _forms)

SAME_SHAPE_TWINS = {
    OPERATORS[row.broadcasting.split()[0]].name: row.same_shape.split() for row in OPERATIONS.values() if row.same_shape
}


@operator("add_n", "ElementWiseSum", "_npx_add_n")
def add_n(*args: Value, num_args: int | None = None) -> Value:
    """Return the sum of arrays of one shape."""
    require_count("num_args", num_args, args)
    first, *rest = promoted(*same_shape(*args))
    wide = dtypes.working(first.dtype)
    return sum((array.astype(wide) for array in rest), first.astype(wide)).astype(first.dtype)


@operator("where")
def where(condition: Value, x: Value, y: Value) -> Value:
    """Take `x` where `condition` is not zero, else `y`. A vector condition picks whole rows."""
    x, y = same_shape(x, y)
    if condition.shape == x.shape[:1]:
        condition = condition.reshape(*condition.shape, *(1,) * (x.ndim - 1))
    else:
        condition.expect_shape(x.shape, "condition", "it has the shape of x, or one element for each of its rows.")
    return np_where(condition, x, y)


@operator("_npi_where")
def np_where(condition: Value, x: Value, y: Value) -> Value:
    """Take `x` where `condition` is not zero, else `y`, with broadcasting."""
    return f.where(condition.astype(dtypes.bool_), *promoted(x, y))


@front_end("np.where")
def where_with_numbers(family: Family, condition: Any, x: Any, y: Any) -> Any:
    """Take `x` where `condition` is not zero, else `y`, with broadcasting. Either may be a number."""
    condition, x, y = (item if is_number(item) else family.convert(item) for item in (condition, x, y))
    if is_number(condition):
        condition = family["_full"](shape=(), value=bool(condition), dtype="bool")
    like = next((branch for branch in (x, y) if not is_number(branch)), None)
    if is_number(x) or is_number(y):
        like = family["_zeros"](shape=()) if like is None else like
        zeros = family["zeros_like"](like)  # adding a number to them promotes it as any other operation would
        x, y = (combine(family, "add", zeros, branch) if is_number(branch) else branch for branch in (x, y))
    return family["_npi_where"](condition, x, y)
