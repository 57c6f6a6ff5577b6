"""RecordIO: files of records, their text indices, and the header that `recordio.pack` puts before an image."""

import os
import struct
import weakref
from collections.abc import Callable, Iterator
from typing import IO, Any, NamedTuple

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, lookalike, path_advice
from gluonic._formats import text
from gluonic._formats.reader import DAMAGED

MAGIC = struct.pack("<I", 0xCED7230A)
MAX_RECORD_BYTES = (1 << 29) - 1
_WHOLE, _FIRST, _MIDDLE, _LAST = range(4)
_HEADER = struct.Struct("<IfQQ")


class IRHeader(NamedTuple):
    """`label` is a number, or a float32 vector whose length is `flag`."""

    flag: int
    label: Any
    id: int
    id2: int


def pack(header: Any, payload: bytes) -> bytes:
    _, label, *ids = header
    labels = np.asarray(label.asnumpy() if hasattr(label, "asnumpy") else label, "<f4")
    try:
        if labels.ndim == 0:
            return _HEADER.pack(0, labels.item(), *ids) + payload
        return _HEADER.pack(labels.size, 0, *ids) + labels.tobytes() + payload
    except struct.error:
        raise MXNetError(f"Cannot pack the header {header}: it ends with two ids, both integers from 0.") from None


def unpack(record: Any, source: str = "the record") -> tuple[IRHeader, Any]:
    """Return the header and the rest, which for a memoryview is no copy."""
    count, label, *ids = _HEADER.unpack_from(record) if len(record) >= _HEADER.size else (0, 0)
    if (end := _HEADER.size + 4 * count) > len(record):
        raise MXNetError(
            f"Cannot unpack {source}: its header and labels need {end:,} bytes, but it has {len(record):,}. "
            "Records of images are made by recordio.pack or `gluonic im2rec`."
        )
    if count:
        label = np.frombuffer(record, "<f4", count, _HEADER.size).copy()
    return IRHeader(count, label, *ids), record[end:]


def write_record(file: IO[bytes], record: bytes) -> int:
    """Return the bytes written. A record is split wherever it holds the magic number at a multiple of 4."""
    if len(record) > MAX_RECORD_BYTES:
        raise MXNetError(f"A record holds at most {MAX_RECORD_BYTES:,} bytes, not {len(record):,}. Split it.")
    parts, start, found = [], 0, -1
    while (found := record.find(MAGIC, found + 1)) >= 0:
        if found % 4 == 0:
            parts.append(record[start:found])
            start = found + 4
    flags = [_FIRST, *[_MIDDLE] * (len(parts) - 1), _LAST] if parts else [_WHOLE]
    return sum(
        file.write(MAGIC + struct.pack("<I", flag << 29 | len(part)) + part + bytes(-len(part) % 4))
        for flag, part in zip(flags, [*parts, record[start:]], strict=True)
    )


class RecordFile:
    """Reads the record at any offset. It keeps no position, so threads and forked processes can share it."""

    def __init__(self, path: FilePath) -> None:
        self.path = os.fspath(path)
        try:
            self._descriptor = os.open(self.path, os.O_RDONLY | os.O_NONBLOCK)  # a pipe is refused, not waited for
        except OSError as error:
            raise self._error(f"{error.strerror}. {path_advice(path)}") from None
        self._closer = weakref.finalize(self, os.close, self._descriptor)
        self._closer.atexit = False  # threads may still be reading
        self.size = os.fstat(self._descriptor).st_size
        if (start := self._bytes(0, 64)) and not start.startswith(MAGIC):
            is_text = start.split() and start.split()[0].isdigit()
            guess = "it looks like an .idx or .lst file" if is_text else f"it starts with {start[:8]!r}"
            raise self._error(lookalike(start) or f"{guess}, not like RecordIO. Pass the .rec file here.")

    def close(self) -> None:
        self._descriptor = -1
        self._closer()

    def read(self, offset: int) -> tuple[bytes, int]:
        """Return a record, and the offset of the next."""
        spans, end = self._spans(offset)
        parts = [self._bytes(*span) for span in spans]
        if [len(part) for part in parts] != [length for _, length in spans]:
            raise self._error("it has become shorter since it was opened. Open it again.")
        return MAGIC.join(parts), end

    def offsets(self) -> Iterator[int]:
        """Yield where each record starts, reading only their first bytes."""
        offset = 0
        while offset < self.size:
            yield offset
            offset = self._spans(offset)[1]

    def describe(self, offset: int) -> str:
        return f"the record at byte {offset:,} of '{self.path}'"

    def _spans(self, offset: int) -> tuple[list[tuple[int, int]], int]:
        """Return the start and length of each part of a record, and the record's end."""
        spans: list[tuple[int, int]] = []
        while True:
            head = self._bytes(offset, 8) if 0 <= offset <= self.size else b""
            if len(head) < 8 or not head.startswith(MAGIC):
                cause = "it ends too soon for a record" if len(head) < 8 else "no record starts"
                raise self._error(f"{cause} at byte {offset:,}. It is cut short or damaged, or the index is another's.")
            flag, length = divmod(int.from_bytes(head[4:], "little"), 1 << 29)
            if flag not in ((_MIDDLE, _LAST) if spans else (_WHOLE, _FIRST)):
                raise self._error(f"the part at byte {offset:,} is out of order. {DAMAGED}")
            if length > (left := self.size - offset - 8):
                raise self._error(
                    f"the record at byte {offset:,} needs {length:,} bytes, but only {left:,} are left. {DAMAGED}"
                )
            spans.append((offset + 8, length))
            offset += 8 + length + -length % 4
            if flag in (_WHOLE, _LAST):
                return spans, offset

    def _bytes(self, offset: int, count: int) -> bytes:
        try:
            return os.pread(self._descriptor, count, offset)
        except OSError as error:
            raise self._error(f"{error.strerror}. Give a .rec file on a disk.") from None

    def _error(self, cause: str) -> MXNetError:
        return MXNetError(f"Cannot read '{self.path}': {cause}")


def read_index(path: FilePath, key_type: Callable[[str], Any] = int) -> Iterator[tuple[Any, int]]:
    """Yield each key and offset of an .idx file."""
    for number, line in text.lines(path):
        try:
            key, offset = line.rstrip().rsplit("\t" if "\t" in line else None, 1)
            yield key_type(key), int(offset)
        except ValueError:
            cause = f"{text.quoted(line)} is not a key, a tab and an offset. Pass the .idx file here."
            raise text.error(path, number, cause) from None
