"""What lies between a function with NumPy's interface and its operators."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetValueError
from gluonic._ext.modes import current_trace
from gluonic._operators.binding import NP, Family
from gluonic._operators.helpers import default_float, float_to_compute_in
from gluonic._operators.registry import Body, Operator, find, front_end, operator
from gluonic._primitives import Value


def require_value(condition: object, message: str) -> None:
    """Refuse an argument with an error that is also the ValueError that NumPy raises."""
    if not condition:
        raise MXNetValueError(message)


def is_array(operand: object) -> bool:
    """Whether this is an array or a symbol of gluonic."""
    return hasattr(type(operand), "_family")


def as_doubles(family: Family, operand: Any) -> Any:
    """Convert host data without rounding it to the default float32."""
    return operand if is_array(operand) else family.convert(np.asarray(operand, dtypes.float64))


def as_vector(family: Family, operand: Any) -> Any:
    """Flatten an operand that will only be read. Outside a graph, `reshape` would copy it."""
    array = family.convert(operand)
    if getattr(array, "_has_data", False) and current_trace() is None:
        return array if array.ndim == 1 else array.as_np_ndarray().reshape_view(-1)
    return family["_np_reshape"](array, -1)


def on_host(attribute: Any) -> Any:
    """Read an attribute, such as a shape or a bound, that may have been given as an array."""
    return attribute.tolist() if hasattr(attribute, "tolist") and not isinstance(attribute, type) else attribute


def each_output(result: Any) -> list[Any]:
    """Return a list of what an operator gave: one array, several, or a symbol."""
    if isinstance(result, list):
        return result
    return [type(result)([entry]) for entry in result._entries] if hasattr(result, "list_outputs") else [result]


def or_default_float(dtype: Any) -> Any:
    return default_float() if dtype is None else dtype


def as_floats(*values: Value) -> tuple[DType, list[Value]]:
    """Return the dtype of the result, the default float for integers, and the values in the float to compute it in."""
    dtype = dtypes.promote(*(value.dtype for value in values))
    wide = [value.astype(dtype).astype(float_to_compute_in(dtype)) for value in values]
    return dtype if dtypes.is_float(dtype) else default_float(), wide


def compiled(body: Callable[..., Any]) -> Callable[..., Any]:
    """Make a function on arrays from a function on values: one step of an operator that runs in several."""
    return NP.bound(Operator(body, [body.__name__]), body.__name__)


def np_operator(*names: str, functions: str, **options: Any) -> Callable[[Body], Body]:
    """Register an operator whose parameters are NumPy's, and the functions that call it on anything array-like."""

    def decorate(body: Body) -> Body:
        operator(*names, **options)(body)
        name, registered = names[0], find(names[0])
        inputs, positions = registered.input_names, [*registered.positional_names, "out"]

        def function(family: Family, *args: Any, **kwargs: Any) -> Any:
            given = dict(zip(positions, args, strict=False), **kwargs)
            require_value(len(given) == len(args) + len(kwargs), f"{name} takes {', '.join(positions)}, once each.")
            out = given.pop("out", None)
            result = family[name](
                **{k: (family.convert if k in inputs else on_host)(v) for k, v in given.items()}, out=out
            )
            return tuple(each_output(result)) if "outputs" in options else result

        shown = inspect.signature(NP[name])
        first = inspect.Parameter("family", inspect.Parameter.POSITIONAL_OR_KEYWORD)
        function.__signature__ = shown.replace(parameters=[first, *shown.parameters.values()])  # type: ignore[attr-defined]
        function.__name__ = function.__qualname__ = functions.split()[0].rpartition(".")[2]
        function.__doc__ = body.__doc__
        front_end(*functions.split())(function)
        return body

    return decorate
