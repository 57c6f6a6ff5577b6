"""Bounded reading: no size that a file states is believed until the file proves long enough for it."""

import math
import struct
from collections.abc import Callable
from typing import IO, Any, TypeAlias

import numpy as np

from gluonic._base.dtypes import DType

HostArray: TypeAlias = np.ndarray[Any, Any]
Allocate: TypeAlias = Callable[[tuple[int, ...], DType], HostArray]

MAX_RANK = 32  # NumPy 1's limit
DAMAGED = "The file is cut short or damaged: copy, download or save it again."
_CHUNK_BYTES = 1 << 20


class FormatError(Exception):
    """What is wrong with some bytes, and the fix. The caller adds where they came from."""


class Reader:
    """Takes little-endian fields and arrays from a stream of known length."""

    def __init__(self, stream: IO[bytes], length: int, allocate: Allocate = np.empty) -> None:
        self._stream, self._allocate = stream, allocate
        self.remaining = length

    def take(self, count: int, what: str) -> bytes:
        self._require(count, what)
        data = self._stream.read(count)
        self.remaining = self.remaining - count if len(data) == count else len(data)
        if len(data) < count:  # the stream is shorter than it claimed
            self._require(count, what)
        return data

    def fields(self, layout: str, what: str) -> tuple[int, ...]:
        """Read integers, laid out in the notation of `struct`."""
        return struct.unpack(f"<{layout}", self.take(struct.calcsize(f"<{layout}"), what))

    def array(self, shape: tuple[int, ...], dtype: DType, what: str) -> HostArray:
        if len(shape) > MAX_RANK or any(size < 0 for size in shape):
            raise FormatError(f"{what} has the impossible shape {shape}. {DAMAGED}")
        self._require(math.prod(shape) * dtype.itemsize, f"{what}, of shape {shape},")
        try:
            array = self._allocate(shape, dtype)
        except (MemoryError, ValueError, OverflowError):
            raise FormatError(f"{what}, of shape {shape}, does not fit in memory. {DAMAGED}") from None
        raw = array.reshape(-1).view(np.uint8)
        for start in range(0, raw.size, _CHUNK_BYTES):  # in pieces, so that a large array is not held twice
            piece = raw[start : start + _CHUNK_BYTES]
            piece[:] = np.frombuffer(self.take(piece.size, what), np.uint8)
        return array

    def _require(self, count: int, what: str) -> None:
        if count > self.remaining:
            raise FormatError(f"{what} needs {count:,} bytes, but only {self.remaining:,} are left. {DAMAGED}")
