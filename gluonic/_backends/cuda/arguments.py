"""The arguments of a device function: as source text, and as the 8-byte words that its entry point is given.

| Argument | The function takes |
|---|---|
| a `View` | a pointer to constant elements |
| `Out(view)` | a pointer to elements that it writes |
| `FLAG` | an `int*` to set if the data is at fault |
| `None` | a null pointer |
| an int or bool, a float | `i64`, `double` |
| a tuple | a struct or an array of its items |
| `Table(items)` | a pointer to its items, which stay among the parameters and so may be indexed at run time |
"""

import struct
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from gluonic._backends.views import View
from gluonic._base.dtypes import DType

FLAG = object()
_INLINE_BYTES = 1024
_TYPES = {
    "float32": "float",
    "float64": "double",
    "float16": "Half",
    "bfloat16": "BFloat16",
    "bool": "Bool",
}


class Out(NamedTuple):
    view: View


class Table(NamedTuple):
    items: Sequence[Any]


def c_type(dtype: DType) -> str:
    return _TYPES.get(dtype.name) or f"{dtype.kind}{8 * dtype.itemsize}"


def word_type(dtype: DType) -> str:
    """Return the type in which elements are moved without being looked at."""
    return f"u{8 * dtype.itemsize}"


class Arguments:
    """Encodes them in turn. Scalars and constants lie on the host: few travel among the words, many are copied."""

    def __init__(self, is_on_host: Callable[[View], bool], resident: Callable[[View], View]) -> None:
        self._is_on_host, self._resident = is_on_host, resident
        self.words, self._inline_bytes = bytearray(), 0
        self.reads: list[View] = []
        self.writes: list[View] = []
        self.has_flag = False
        self._read_patches: list[tuple[int, int, int]] = []
        self._write_words: list[int] = []
        self._flag_words: list[int] = []

    def patches(self) -> list[tuple[int, int, int]]:
        """Return (word, operand, bytes to copy or 0), where the operands are the reads, the writes and the flag."""
        later = enumerate([*self._write_words, *self._flag_words], len(self.reads))
        return [*self._read_patches, *((word, operand, 0) for operand, word in later)]

    def add(self, argument: Any) -> str:
        word = len(self.words) // 8
        if isinstance(argument, View):
            return self._read(argument, may_inline=True)
        if isinstance(argument, Table):
            for item in argument.items:
                self._add_to_table(item)
            return f"words.from({word})"
        if isinstance(argument, float):
            self.words += struct.pack("d", argument)
            return f"words.real({word})"
        if isinstance(argument, Out):
            self.writes.append(argument.view)
            self._write_words.append(word)
        elif argument is FLAG:
            self.has_flag = True
            self._flag_words.append(word)
        elif isinstance(argument, tuple):
            return "{" + ", ".join([self.add(item) for item in argument]) + "}"
        elif argument is not None:
            self.words += struct.pack("q", argument)
            return f"words.integer({word})"
        self.words += bytes(8)
        return f"words.address({word})"

    def _add_to_table(self, item: Any) -> None:
        if isinstance(item, View):
            self._read(item, may_inline=False)
        else:
            self.add(item)

    def _read(self, view: View, may_inline: bool) -> str:
        word, size = len(self.words) // 8, 0
        if self._is_on_host(view):
            size = (1 + sum((n - 1) * s for n, s in zip(view.shape, view.strides, strict=True))) * view.dtype.itemsize
            fits = view.size and min(view.strides, default=0) >= 0 and self._inline_bytes + size <= _INLINE_BYTES
            if not (may_inline and fits):
                view, size = self._resident(view), 0
        self._read_patches.append((word, len(self.reads), size))
        self.reads.append(view)
        self._inline_bytes += size
        self.words += bytes(size + -size % 8 or 8)
        return f"words.from({word})" if size else f"words.address({word})"
