"""Arithmetic on shapes. A tensor that holds sizes is a NumPy array of objects: numbers, and formulas."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gluonic._graph.nodes import Entry
from gluonic._operators.sized import FUNCTIONS


def formula(function: str, *operands: Any) -> Any:
    """Apply one of the functions of `_gluonic_sized`: now, if the operands allow."""
    if function == "where" and not isinstance(operands[0], Formula):
        return operands[1] if operands[0] else operands[2]
    if not any(isinstance(operand, Formula) for operand in operands):
        return FUNCTIONS[function](*operands)
    if function == "equal" and getattr(operands[0], "function", None) == "size" and operands[1] == -1:
        return False  # exporters ask, to tell a size from the code for "keep it"
    return Formula(function, operands)


def _method(function: str, is_reflected: bool = False) -> Callable[[Any, Any], Any]:
    return lambda self, other: formula(function, other, self) if is_reflected else formula(function, self, other)


@dataclass(frozen=True)
class Formula:
    """A number that the shapes of a call decide. The operands of `size` are an entry and one of its axes."""

    function: str
    operands: tuple[Any, ...]

    __add__, __radd__ = _method("add"), _method("add", True)
    __sub__, __rsub__ = _method("subtract"), _method("subtract", True)
    __mul__, __rmul__ = _method("multiply"), _method("multiply", True)
    __truediv__, __rtruediv__ = _method("divide"), _method("divide", True)

    def __floordiv__(self, other: Any) -> Any:
        return formula("floor", self / other)


def has_formulas(value: Any) -> bool:
    return isinstance(value, Formula) or (isinstance(value, list | tuple) and any(map(has_formulas, value)))


def encoded(value: Any, arrays: list[Entry]) -> Any:
    """Return an attribute as `_gluonic_sized` reads it. The entries whose sizes it needs are added to `arrays`."""
    if isinstance(value, list | tuple):
        return [encoded(item, arrays) for item in value]
    if not isinstance(value, Formula):
        return value.name if isinstance(value, np.dtype) else value
    if value.function != "size":
        return {value.function: encoded(value.operands, arrays)}
    entry, axis = value.operands
    if entry not in arrays:
        arrays.append(entry)
    return {"size": [arrays.index(entry), axis]}


def _each(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *arrays: np.frompyfunc(function, len(arrays), 1)(*arrays)


def _plain(function: str) -> Callable[..., Any]:
    return _each(functools.partial(formula, function))


def _ints(numbers: Any) -> tuple[int, ...]:
    return tuple(map(int, np.ravel(numbers)))


def _slice(x: Any, starts: Any, ends: Any, axes: Any = None, steps: Any = None) -> Any:
    cuts = [slice(None)] * x.ndim
    for place, axis in enumerate(range(len(starts)) if axes is None else axes):
        cuts[axis] = slice(int(starts[place]), int(ends[place]), 1 if steps is None else int(steps[place]))
    return x[tuple(cuts)]


# By ONNX's names. A function raises TypeError for what it cannot do, which is then done on tensors.
ON_SIZES: dict[str, Callable[..., Any]] = {
    **{op: _plain(op.lower()) for op in ("Add", "Equal", "Less", "Where", "Min", "Max", "Floor", "Ceil", "Sqrt")},
    "Sub": _plain("subtract"),
    "Mul": _plain("multiply"),
    "Div": _plain("divide"),
    "Mod": lambda x, y, fmod=0: x - y * _plain("trunc")(x / y) if fmod else _plain("mod")(x, y),
    "Neg": lambda x: 0 - x,
    "Not": lambda x: _plain("equal")(x, 0),
    "Greater": lambda x, y: _plain("less")(y, x),
    "Cast": lambda x, **how: x,
    "Identity": lambda x: x,
    "Gather": lambda x, indices, axis=0: np.take(x, indices.astype(np.int64), axis),
    "Concat": lambda *parts, axis: np.concatenate(parts, axis),
    "Unsqueeze": lambda x, axes: np.expand_dims(x, _ints(axes)),
    "Squeeze": lambda x, axes=None: np.squeeze(x, None if axes is None else _ints(axes)),
    "Reshape": lambda x, shape, allowzero=0: x.reshape([n or x.shape[i] for i, n in enumerate(_ints(shape))]),
    "Expand": lambda x, shape: np.broadcast_to(x, np.broadcast_shapes(x.shape, _ints(shape))),
    "Transpose": lambda x, perm=None: np.transpose(x, perm),
    "Slice": _slice,
    "ReduceProd": lambda x, keepdims=1: np.full((1,) * x.ndim * keepdims, math.prod(x.flat), object),
}


def settled(result: Any, op: str, dtype: np.dtype[Any]) -> np.ndarray[Any, Any]:
    """Give a result of `ON_SIZES` its dtype: truly, if no formula is left in it."""
    if op in ("Cast", "Div", "Floor", "Ceil") and dtype.kind in "iu":
        result = _each(lambda x: x if getattr(x, "function", None) == "size" else formula("trunc", x))(result)
    elif op == "Cast" and dtype.kind == "b":
        result = _each(lambda x: formula("where", x, True, False))(result)
    array = np.asarray(result, object)
    return array if has_formulas(array.ravel().tolist()) else array.astype(dtype)
