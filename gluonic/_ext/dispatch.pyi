from typing import Any

from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError
from gluonic._ext.executable import Executable

class ScalarSlot:
    dtype: DType
    shape: tuple[int, ...]

class Dispatcher:
    gives_np: bool
    _executables: list[Executable]
    def __init__(self, gives_np: bool = False) -> None: ...
    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...

def register_class(kind: type, np_flavour: bool) -> None: ...
def array_class(np_flavour: bool) -> Any: ...
def has_np_flavour(array: object) -> bool: ...
def recorded_write(operation: str) -> MXNetError: ...
