from collections.abc import Callable
from typing import Any, TypeVar

from gluonic._ext.array import Array, Spec
from gluonic._ext.plan import Plan

_A = TypeVar("_A", bound=Array)

class Derived:
    def __init__(self, executable: Executable, sources: tuple[int, ...]) -> None: ...

class Executable:
    plan: Plan
    specs: tuple[Spec, ...]
    draws: int
    gradient: Any
    derived: tuple[Derived, ...]
    def __init__(
        self,
        plan: Plan,
        specs: tuple[Spec, ...],
        visible: int,
        updated_inputs: tuple[int, ...],
        draws: int,
        may_share: Callable[[int, int], bool],
        gradient: Any = None,
        saved: tuple[int, ...] = (),
    ) -> None: ...

def set_copy_compiler(function: Callable[[Spec, Spec, Any], Executable]) -> None: ...
def copy_into(destination: Array, source: Array) -> None: ...
def view(array: _A, shape: tuple[int, ...], start: int = 0) -> _A: ...
