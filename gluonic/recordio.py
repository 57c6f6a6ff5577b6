"""RecordIO files: a run of records of bytes, with an optional index for random access."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write
from gluonic._formats import records
from gluonic._formats.records import IRHeader
from gluonic._imaging import codec

__all__ = ["IRHeader", "MXIndexedRecordIO", "MXRecordIO", "pack", "pack_img", "unpack", "unpack_img"]

_writers: weakref.WeakValueDictionary[str, MXRecordIO] = weakref.WeakValueDictionary()  # by their real paths
_inherited: list[contextlib.ExitStack] = []


def _finish(files: contextlib.ExitStack, owner: int) -> None:
    if os.getpid() == owner:
        files.close()
    else:  # a forked child must neither put the parent's files in place, nor discard them
        _inherited.append(files)


class MXRecordIO:
    """Reads (`flag` 'r') or writes ('w') records in order.

    A written file takes its name when it is closed: by `close()`, at the end of a `with` block, by dropping the
    writer, by opening the file for reading, or at exit.
    """

    is_open = False

    def __init__(self, uri: FilePath, flag: str) -> None:
        if flag not in ("r", "w"):
            raise ValueError(f"{type(self).__name__}: flag is {flag!r}: use 'r' or 'w'.")
        self.uri, self.flag, self.writable = os.fspath(uri), flag, flag == "w"
        self.open()

    def open(self) -> None:
        """Open the file, at its start."""
        self.close()
        self.pid, self._position = os.getpid(), 0
        if self.writable:
            with contextlib.ExitStack() as files:
                self._create(files)
                self._files = files.pop_all()
            self._close: Callable[[], Any] = weakref.finalize(self, _finish, self._files, self.pid)
            _writers[os.path.realpath(self.uri)] = self
        else:
            if (writer := _writers.get(os.path.realpath(self.uri))) is not None:
                writer.close()
            self._source = records.RecordFile(self.uri)
            self._close = self._source.close
        self.is_open = True

    def close(self) -> None:
        """Close the file."""
        if self.is_open:
            self.is_open = False
            self._close()

    def reset(self) -> None:
        """Go back to the first record. A writer starts its file anew."""
        if self.writable or not self.is_open:
            self.open()
        self._position = 0

    def tell(self) -> int:
        """Return the offset of the next record, in bytes."""
        return self._position

    def read(self) -> bytes | None:
        """Return the next record, or None at the end."""
        self._require("r")
        return None if self._position >= self._source.size else self._read_at(self._position)

    def write(self, buf: bytes) -> None:
        """Append a record."""
        self._require("w")
        record = bytes(memoryview(buf))
        try:
            self._position += records.write_record(self._target, record)
        except OSError as error:
            self._discard(error)

    def __enter__(self) -> Any:
        return self

    def __exit__(self, kind: object, error: BaseException | None, trace: object) -> None:
        if error is not None and self.writable and self.is_open:
            self._discard(error)
        self.close()

    def __getstate__(self) -> dict[str, Any]:
        if self.writable and self.is_open:
            raise MXNetError(f"The writer of '{self.uri}' cannot be pickled: write each file from one process.")
        handles = ("_source", "_target", "_index", "_files", "_close")
        return {name: value for name, value in vars(self).items() if name not in handles}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, is_open=False)
        if state["is_open"]:
            MXRecordIO.open(self)
            self._position = state["_position"]

    def _create(self, files: contextlib.ExitStack) -> None:
        self._target = files.enter_context(atomic_write(self.uri))

    def _discard(self, error: BaseException) -> None:
        """Leave what was there before, and raise."""
        self.is_open = False
        with self._files:
            raise error

    def _read_at(self, offset: int) -> bytes:
        record, self._position = self._source.read(offset)
        return record

    def _require(self, flag: str) -> None:
        if not self.is_open or self.flag != flag:
            raise MXNetError(f"'{self.uri}' is not open with the flag {flag!r}: open it so first.")
        if self.writable and self.pid != os.getpid():
            raise MXNetError(f"Another process is writing '{self.uri}': write each file from one process.")


class MXIndexedRecordIO(MXRecordIO):
    """Records with keys. `keys` lists them, and `idx` has their offsets. Threads and workers may share a reader."""

    def __init__(self, idx_path: FilePath, uri: FilePath, flag: str, key_type: Callable[[Any], Any] = int) -> None:
        self.idx_path, self.key_type = os.fspath(idx_path), key_type
        super().__init__(uri, flag)

    def open(self) -> None:
        super().open()
        pairs = [] if self.writable else list(records.read_index(self.idx_path, self.key_type))
        self.idx, self.keys = dict(pairs), [key for key, _ in pairs]

    def seek(self, idx: Any) -> None:
        """Make the record with this key the next to be read."""
        self._require("r")
        self._position = self.idx[idx]

    def read_idx(self, idx: Any) -> bytes:
        """Return the record with this key."""
        self._require("r")
        return self._read_at(self.idx[idx])

    def write_idx(self, idx: Any, buf: bytes) -> None:
        """Append a record under a key."""
        key, offset = self.key_type(idx), self._position
        if not str(key).isprintable():
            raise ValueError(f"The index cannot hold the key {key!r}: use one without tabs and line breaks.")
        self.write(buf)
        try:
            self._index.write(f"{key}\t{offset}\n".encode())
        except OSError as error:
            self._discard(error)
        self.idx[key] = offset
        self.keys.append(key)

    def _create(self, files: contextlib.ExitStack) -> None:
        self._index = files.enter_context(atomic_write(self.idx_path))
        super()._create(files)


class _ScannedRecordIO(MXIndexedRecordIO):
    """A file without an index. Its keys are the ids of its records, or else their places."""

    def __init__(self, uri: FilePath, by_id: bool = False) -> None:
        self._by_id = by_id
        super().__init__("", uri, "r")

    def open(self) -> None:
        MXRecordIO.open(self)
        self.idx = {
            records.unpack(self._source.read(offset)[0])[0].id if self._by_id else place: offset
            for place, offset in enumerate(self._source.offsets())
        }
        self.keys = list(self.idx)


def pack(header: Any, s: bytes) -> bytes:
    """Put a header of (flag, label, id, id2) before some bytes. The label, a number or a vector, sets the flag."""
    return records.pack(header, s)


def unpack(s: bytes) -> tuple[IRHeader, bytes]:
    """Undo `pack`."""
    return records.unpack(s)


def pack_img(header: Any, img: Any, quality: int = 95, img_fmt: str = ".jpg") -> bytes:
    """Encode and pack an image whose channels are in OpenCV's order, BGR. PNG's `quality` is its compression, to 9."""
    return pack(header, codec.encode(img.asnumpy() if hasattr(img, "asnumpy") else img, img_fmt, quality, is_rgb=False))


def unpack_img(s: bytes, iscolor: int = -1) -> tuple[IRHeader, Any]:
    """Return the header, and a NumPy array in BGR order. A grey image has no axis of channels."""
    header, encoded = unpack(s)
    picture = codec.decode(encoded, iscolor, to_rgb=False, source=f"the record with id {header.id}")
    picture = picture if picture.flags.writeable else picture.copy()
    return header, picture[..., 0] if picture.shape[2] == 1 else picture
