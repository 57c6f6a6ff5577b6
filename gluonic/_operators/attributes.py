"""Attributes, read by their annotations from Python values or from the strings of a symbol file."""

import ast
import functools
import operator
import re
import types
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypeAlias, Union, get_args, get_origin

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.errors import MXNetError

# A number, or for `Scalars` a list of them, that a plan reads at run time. The body gets a Value.
Scalar: TypeAlias = Annotated[Any, "float"]
Scalars: TypeAlias = Annotated[Any, "floats"]
Count: TypeAlias = Annotated[int, "positive"]
Exact: TypeAlias = Annotated[float, "exact"]  # a number that, if an integer, does not pass through a double
Opaque: TypeAlias = Annotated[Any, "opaque"]  # an object that only gluonic passes, such as a subgraph
Bounds: TypeAlias = tuple[int | None, ...]

Parser: TypeAlias = Callable[[Any], Any]


def _literal(value: Any) -> Any:
    return _evaluated(value) if isinstance(value, str) else value


@functools.lru_cache(maxsize=1024)  # a symbol file has the same few texts again and again
def _evaluated(text: str) -> Any:
    try:
        return ast.literal_eval(re.sub(r"(?<=\d)L\b", "", text.strip()))  # Python 2 wrote 3L
    except (ValueError, SyntaxError, MemoryError, RecursionError):
        return float(text)  # inf and nan


def _integer(value: Any) -> int:
    value = _literal(value)
    number = int(value) if isinstance(value, float | np.floating) and value == int(value) else operator.index(value)
    if abs(number) >> 63:
        raise ValueError
    return number


def _count(value: Any) -> int:
    if (count := _integer(value)) < 1:
        raise ValueError
    return count


def _exact(value: Any) -> float:
    value = _literal(value)
    return int(value) if isinstance(value, int | np.integer) and -(2**63) <= value < 2**64 else float(value)


def _boolean(value: Any) -> bool:
    if isinstance(value, str):
        value = {"true": 1, "1": 1, "false": 0, "0": 0}.get(value.strip().lower())
    if value not in (0, 1):
        raise ValueError
    return bool(value)


def _numbers(rank: int, value: Any) -> p.Value:
    if not isinstance(value, p.Value):
        array = np.asarray(_literal(value))
        if array.dtype.kind not in "biuf":
            raise ValueError
        value = p.constant(array, dtypes.float64 if rank else dtypes.as_dtype(array.dtype))
    elif value.node is None:  # an array argument, not a run-time scalar
        raise ValueError
    if value.ndim > rank:
        raise ValueError
    return value.flatten() if rank else value


def _tuple(parse_item: Parser, value: Any) -> tuple[Any, ...]:
    value = _literal(value)
    return tuple(map(parse_item, value if isinstance(value, tuple | list | np.ndarray) else (value,)))


def _optional(parse: Parser, value: Any) -> Any:
    return None if value is None or (isinstance(value, str) and value == "None") else parse(value)


def _one_of(choices: tuple[str, ...], value: Any) -> str:
    if value not in choices:
        raise ValueError
    return value


def _dtype(value: Any) -> dtypes.DType:
    try:
        return dtypes.as_dtype(value)
    except MXNetError:
        raise ValueError from None


_SIMPLE: dict[Any, tuple[Parser, str]] = {
    int: (_integer, "an integer"),
    Count: (_count, "a positive integer"),
    float: (lambda value: float(_literal(value)), "a number"),
    Exact: (_exact, "a number"),
    bool: (_boolean, "True or False"),
    Scalar: (functools.partial(_numbers, 0), "a number"),
    Scalars: (functools.partial(_numbers, 1), "a list of numbers"),
    dtypes.DType: (_dtype, f"a dtype ({', '.join(dtypes.NAMES)})"),
    Opaque: (lambda value: value, "an object"),
    str: (str, "a string"),
    tuple: (_literal, "a tuple"),
}


@functools.cache
def parser_for(annotation: Any) -> tuple[Parser, str]:
    """Return a function that converts a value or raises TypeError or ValueError, and what it takes, in words."""
    if annotation in _SIMPLE:
        return _SIMPLE[annotation]
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Literal:
        return functools.partial(_one_of, arguments), f"one of {', '.join(map(repr, arguments))}"
    parse, wanted = parser_for(arguments[0])
    if origin is tuple:
        return functools.partial(_tuple, parse), f"a tuple in which each item is {wanted}"
    assert origin in (Union, types.UnionType), annotation
    return functools.partial(_optional, parse), f"{wanted} or None"


def is_run_time(annotation: Any) -> bool:
    return any(kind in (Scalar, Scalars) for kind in (annotation, *get_args(annotation)))


def as_text(value: Any) -> str:
    """Spell an attribute for a symbol file."""
    if isinstance(value, type | np.dtype):
        return dtypes.as_dtype(value).name
    if isinstance(value, tuple | list | range | np.ndarray):
        items = [repr(item) if isinstance(item, str) else as_text(item) for item in value]
        return f"({', '.join(items)}{',' * (len(items) == 1)})"
    return str(value)
