"""An operator whose attributes are formulas in the sizes of other arrays, as those of an imported ONNX model may be."""

import json
import math
import operator as python
from collections.abc import Callable, Sequence
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic._operators.helpers import require, require_count
from gluonic._operators.registry import find, operator
from gluonic._primitives import Value

FUNCTIONS: dict[str, Callable[..., Any]] = {
    "add": python.add,
    "subtract": python.sub,
    "multiply": python.mul,
    "divide": python.truediv,
    "mod": python.mod,
    "equal": python.eq,
    "less": python.lt,
    "where": lambda condition, x, y: x if condition else y,
    "min": min,
    "max": max,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
    "sqrt": math.sqrt,
}


def _evaluated(formula: Any, arrays: Sequence[Value]) -> Any:
    if isinstance(formula, list):
        return tuple(_evaluated(item, arrays) for item in formula)
    if not isinstance(formula, dict):
        return formula
    ((function, operands),) = formula.items()
    numbers = _evaluated(operands, arrays)
    if not all(isinstance(number, int | float) and abs(number) < 2**64 for number in numbers):
        raise ValueError(f"{function} takes numbers")
    return arrays[numbers[0]].shape[numbers[1]] if function == "size" else FUNCTIONS[function](*numbers)


@operator("_gluonic_sized", precision="exact")
def sized(*data: Value, op: str, attrs: str, inputs: int, num_args: int | None = None) -> Value:
    """Apply the operator `op` to the first `inputs` arrays, with the attributes in the JSON object `attrs`.

    In there, {"size": [array, axis]} is the size of an axis of any of the arrays, and {"add": [a, b]} is a sum.
    """
    require_count("num_args", num_args, data)
    inner = find(op)
    require(not inner.eager and inner.body is not sized, f"{op} cannot take formulas.")
    try:
        given = {name: _evaluated(formula, data) for name, formula in json.loads(attrs).items()}
    except (ValueError, TypeError, LookupError, AttributeError, ArithmeticError, RecursionError) as error:
        raise MXNetError(f"attrs must be a JSON object of formulas, but {attrs[:200]!r} gives: {error}.") from None
    return inner.apply(*inner.bind(data[:inputs], given), op).outputs[0]
