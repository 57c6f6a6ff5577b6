"""Where a value lives: a buffer, and strides into it."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from gluonic._base.dtypes import DType
from gluonic._primitives import Shape, inverse


class Buffer:
    """A run of bytes. `slot` and `offset` place it; a temporary has no slot until memory is planned."""

    __slots__ = ("nbytes", "offset", "slot")

    def __init__(self, nbytes: int, slot: int | None = None, offset: int = 0) -> None:
        self.nbytes, self.slot, self.offset = nbytes, slot, offset


def memory_order(rank: int, channels_last: bool) -> Shape:
    """Return the axes from slowest to fastest."""
    return (0, *range(2, rank), 1) if channels_last else tuple(range(rank))


def _row_major_strides(shape: Sequence[int]) -> Shape:
    strides = [1] * len(shape)
    for axis in range(len(shape) - 1, 0, -1):
        strides[axis - 1] = strides[axis] * shape[axis]
    return tuple(strides)


class View(NamedTuple):
    """`start` and `strides` count elements. `shift_word` is the run-time scalar to add to `start`, or -1."""

    buffer: Buffer
    dtype: DType
    shape: Shape
    strides: Shape
    start: int = 0
    shift_word: int = -1

    @staticmethod
    def dense(buffer: Buffer, dtype: DType, shape: Shape, channels_last: bool = False) -> View:
        if not channels_last:
            return View(buffer, dtype, shape, _row_major_strides(shape))
        order = memory_order(len(shape), True)
        return View.dense(buffer, dtype, tuple(shape[axis] for axis in order)).transposed(inverse(order))

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def is_row_major(self) -> bool:
        expected = 1
        for size, stride in zip(reversed(self.shape), reversed(self.strides), strict=True):
            if size != 1 and stride != expected:
                return 0 in self.shape
            expected *= size
        return True

    @property
    def is_channels_last(self) -> bool:
        rank = len(self.shape)
        return rank > 2 and not self.is_row_major and self.transposed(memory_order(rank, True)).is_row_major

    @property
    def runs_along_channels(self) -> bool:
        """Whether the view is channels-last, or is some of the channels of such an array."""
        if len(self.shape) < 3 or self.strides[1] != 1 or self.shape[1] == 1:
            return False
        return any(size > 1 and stride > 1 for size, stride in zip(self.shape[2:], self.strides[2:], strict=True))

    @property
    def fills_buffer(self) -> bool:
        """Whether the view is its whole buffer, in a layout that an array can have."""
        whole = self.start == 0 and self.shift_word < 0 and self.size * self.dtype.itemsize == self.buffer.nbytes
        return whole and (self.is_row_major or self.is_channels_last)

    def restrided(self, shape: Shape, strides: Shape, skip: int = 0) -> View:
        return View(self.buffer, self.dtype, shape, strides, self.start + skip, self.shift_word)

    def transposed(self, axes: Sequence[int]) -> View:
        return self.restrided(tuple([self.shape[i] for i in axes]), tuple([self.strides[i] for i in axes]))

    def broadcast(self, shape: Shape) -> View:
        strides = [0 if size == 1 else stride for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.restrided(shape, (0,) * (len(shape) - len(strides)) + tuple(strides))

    def window(self, starts: Shape, sizes: Shape, steps: Shape) -> View:
        skip = 0 if 0 in sizes else sum(start * stride for start, stride in zip(starts, self.strides, strict=True))
        strides = (step * stride if n > 1 else 0 for n, step, stride in zip(sizes, steps, self.strides, strict=True))
        return self.restrided(sizes, tuple(strides), skip)

    def reshaped(self, shape: Shape) -> View | None:
        """Return the same memory under another shape, or None if that takes a copy."""
        if self.is_row_major:
            return self.restrided(shape, _row_major_strides(shape))
        if not any(self.strides):
            return self.restrided(shape, (0,) * len(shape))
        axes = [(size, stride) for size, stride in zip(self.shape, self.strides, strict=True) if size != 1]
        strides, left, step = [], 1, 0  # `left` elements, `step` apart, remain of the old axes taken so far
        for size in reversed(shape):
            while left % size:
                outer_size, outer_stride = axes.pop()
                if left > 1 and outer_stride != left * step:
                    return None
                left, step = left * outer_size, step if left > 1 else outer_stride
            strides.append(step if size > 1 else 0)
            left, step = left // size, step * size
        return self.restrided(shape, tuple(reversed(strides)))
