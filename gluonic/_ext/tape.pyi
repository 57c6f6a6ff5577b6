from collections.abc import Callable
from typing import Any

from gluonic._ext.array import Array

class Variable:
    grad: Any
    accumulates: bool
    is_fresh: bool

class Gradient:
    def __init__(self, first_order: int, roots: tuple[tuple[int, int], ...]) -> None: ...

def mark(array: Array, grad: Array | None, accumulates: bool, keep_history: bool) -> None: ...
def variable_of(array: Array) -> Variable | None: ...
def record_call(inputs: list[Any], outputs: list[Any], function: Callable[[list[Any]], list[Any]]) -> None: ...
def sweep(
    heads: list[Any], seeds: list[Any], wanted: list[Any] | None, retain_graph: bool, create_graph: bool
) -> Any: ...
