from collections.abc import Sequence

from gluonic._base.dtypes import DType

_Shape = tuple[int, ...]

class Buffer:
    nbytes: int
    slot: int | None
    offset: int
    def __init__(self, nbytes: int, slot: int | None = None, offset: int = 0) -> None: ...

def memory_order(rank: int, channels_last: bool) -> _Shape: ...

class View:
    buffer: Buffer
    dtype: DType
    shape: _Shape
    strides: _Shape
    start: int
    shift_word: int
    size: int
    is_row_major: bool
    is_channels_last: bool
    runs_along_channels: bool
    fills_buffer: bool
    def __init__(
        self, buffer: Buffer, dtype: DType, shape: _Shape, strides: _Shape, start: int = 0, shift_word: int = -1
    ) -> None: ...
    @staticmethod
    def dense(buffer: Buffer, dtype: DType, shape: _Shape, channels_last: bool = False) -> View: ...
    def restrided(self, shape: _Shape, strides: _Shape, skip: int = 0) -> View: ...
    def shifted(self, shift_word: int) -> View: ...
    def transposed(self, axes: Sequence[int]) -> View: ...
    def broadcast(self, shape: _Shape) -> View: ...
    def window(self, starts: _Shape, sizes: _Shape, steps: _Shape) -> View: ...
    def reshaped(self, shape: _Shape) -> View | None: ...
