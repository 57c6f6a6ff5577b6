"""Elementwise primitives. Their formulas and derivatives are the records of `scalar_table`."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeAlias

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError
from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.scalar_table import FUNCTIONS
from gluonic._primitives.shaping import broadcast_shapes
from gluonic._primitives.sources import constant, known_value

# A function's name or "cast", the result's dtype, and the numbers of the arguments: inputs first, then earlier steps.
Step: TypeAlias = tuple[str, DType, tuple[int, ...]]


@Primitive
def cast(x: Value, *, dtype: DType) -> Type:
    return x.shape, dtype


cast.vjp(lambda grad, out, x, dtype: (grad.astype(x.dtype),))


@cast.shortcut
def _fold_cast(x: Value, *, dtype: DType) -> Value | None:
    if x.dtype == dtype:
        return x
    value = known_value(x) if dtype in (dtypes.float32, dtypes.float64) else None  # NumPy rounds these as we do
    return None if value is None else constant(value, dtype)


@Primitive
def elementwise(*operands: Value, function: str) -> Type:
    """A scalar function on operands of one shape and one dtype, but for the bool condition of `where`."""
    record = FUNCTIONS[function]
    dtype = common_dtype(*operands[function == "where" :])
    if not (record.integers or dtypes.is_float(dtype)):
        raise MXNetError(f"{function} is not defined for {dtype}: cast to a float dtype first.")
    if not record.float_formula and dtypes.is_float(dtype):
        raise MXNetError(f"{function} is not defined for {dtype}: cast to an integer dtype first.")
    return operands[0].shape, dtypes.bool_ if record.predicate else dtype


@elementwise.vjp
def _elementwise_vjp(grad: Value, out: Value, *operands: Value, function: str) -> list[Value | None]:
    offered = {"f": f, "g": grad, "out": out, **dict(zip("xyz", operands, strict=False))}

    def derive(rule: Any) -> Value:
        return rule(*(offered[name] for name in rule.__code__.co_varnames[: rule.__code__.co_argcount]))

    if function == "power" and not dtypes.is_float(out.dtype):  # its derivative needs a logarithm
        x, y = operands
        return [grad * y * f.power(x, y - 1)]
    return [rule and derive(rule) for rule in FUNCTIONS[function].derivatives]


def apply(function: str, *operands: Value | float) -> Value:
    """Apply a scalar function, with broadcasting. A Python number takes the dtype of the other operands."""
    typed = [operand for operand in operands[function == "where" :] if isinstance(operand, Value)]
    values = [x if isinstance(x, Value) else constant(x, typed[0].dtype) for x in operands]
    if len(values) > 1:
        shape = broadcast_shapes(*[value.shape for value in values])
        values = [x if x.shape == shape else x.broadcast_to(shape) for x in values]
    return elementwise(*values, function=function)


class _Functions:
    """`f.exp(x)` applies the table's function of that name."""

    def __getattr__(self, name: str) -> Callable[..., Value]:
        if name not in FUNCTIONS:
            raise AttributeError(name)
        return vars(self).setdefault(name, partial(apply, name))


f = _Functions()


@Primitive
def chain(*inputs: Value, steps: tuple[Step, ...], outputs: tuple[int, ...]) -> list[Type]:
    """Elementwise steps that the compiler has fused, after differentiation, into one pass over memory."""
    return [(inputs[0].shape, steps[number - len(inputs)][1]) for number in outputs]
