from typing import Any, NamedTuple, TypeVar

import numpy as np

from gluonic._base.context import Context
from gluonic._base.dtypes import DType

_A = TypeVar("_A", bound=Array)

class Spec:
    shape: tuple[int, ...]
    dtype: DType
    channels_last: bool
    size: int
    nbytes: int

class Tracked(NamedTuple):
    spec: Spec

class Array:
    shape: tuple[int, ...]
    ndim: int
    size: int
    context: Context
    _dtype: DType
    _is_tracked: bool
    _has_data: bool
    _entry: Any
    def wait_to_read(self) -> None: ...
    def asnumpy(self) -> np.ndarray: ...
    def _alias(self, kind: type[_A], keep_tape: bool) -> _A: ...
    def _adopt(self, other: Array) -> None: ...

def spec_of(shape: tuple[int, ...], dtype: DType, channels_last: bool = False) -> Spec: ...
def uninitialized(kind: type[_A], spec: Spec, context: Context) -> _A: ...
def from_host(kind: type[_A], source: np.ndarray, dtype: DType, context: Context) -> _A: ...
def placeholder(kind: type[_A], entry: Any) -> _A: ...
def borrowing(kind: type, source: Any, dtype: DType, context: Context) -> Any: ...
def idle_address(array: Array) -> int: ...
