"""Saving and loading arrays. Loading tells the formats apart by their first bytes, never by a file's name.

None stands for MXNet's null array, which has no shape and no data.
"""

import functools
import io
import os
from collections.abc import Callable, Mapping, Sequence
from typing import IO, Any, TypeAlias, TypeVar

import numpy as np

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write, lookalike, path_advice
from gluonic._formats import binary, npy, safetensors
from gluonic._formats.reader import DAMAGED, Allocate, FormatError, HostArray, Reader
from gluonic._formats.sparse import HostSparse, Stored

Contents: TypeAlias = list[Stored | None] | dict[str, Stored | None]
Bytes: TypeAlias = bytes | bytearray | memoryview
_Result = TypeVar("_Result")

# What people pass by mistake, by its first bytes.
_LOOKALIKES = (
    (b"{", "it is JSON, perhaps a network's -symbol.json. Pass the .params file instead."),
    (b"\x80", "it is a Python pickle, such as a trainer's states. Pass the .params file instead."),
)


def save(
    path: FilePath, arrays: Sequence[Stored | None] | Mapping[str, Stored | None], *, np_shape: bool = False
) -> None:
    """Write MXNet's binary format. MXNet reads it back only under the same setting of `np_shape`."""
    if asks_for_safetensors(path):
        return _save_safetensors(path, arrays)
    names = _checked_names(arrays) if isinstance(arrays, Mapping) else []
    values = arrays.values() if isinstance(arrays, Mapping) else arrays
    records = [None if array is None else _storable(array) for array in values]
    with atomic_write(path) as file:
        binary.write_file(file, records, names, np_shape)


def save_npz(path: FilePath, arrays: Mapping[str, Stored]) -> None:
    """Write an uncompressed npz archive, under exactly the name given."""
    if asks_for_safetensors(path):
        return _save_safetensors(path, arrays)
    members = {name: _storable(arrays[name]) for name in _checked_names(arrays)}
    for name in members:
        if "\0" in name or any("\ud800" <= character <= "\udfff" for character in name):
            raise MXNetError(f"Cannot save {name!r} in '{os.fspath(path)}': an npz cannot hold that name. Rename it.")
    with atomic_write(path) as file:
        npy.write_npz(file, members)


def save_npy(path: FilePath, array: HostArray) -> None:
    """Write one array as an npy file, under exactly the name given."""
    if isinstance(array, HostSparse):
        raise MXNetError(f"Cannot save a sparse array as the npy file '{os.fspath(path)}': give it a name, for an npz.")
    with atomic_write(path) as file:
        npy.write_npy(file, _storable(array))


def asks_for_safetensors(path: FilePath) -> bool:
    """That suffix overrides the format that a function would write."""
    return os.fsdecode(path).lower().endswith(safetensors.SUFFIX)


def _save_safetensors(path: FilePath, arrays: Sequence[Stored | None] | Mapping[str, Stored | None]) -> None:
    refusal = f"Cannot save '{os.fspath(path)}': safetensors"
    if arrays and not isinstance(arrays, Mapping):
        raise MXNetError(f"{refusal} holds only named arrays. Pass a dict.")
    named = dict(arrays) if isinstance(arrays, Mapping) else {}
    for name in _checked_names(named):
        if name == safetensors.METADATA or name != name.encode(errors="replace").decode():
            raise MXNetError(f"{refusal} cannot hold the name {name!r}. Rename that array.")
        if named[name] is None or isinstance(named[name], HostSparse):
            raise MXNetError(f"{refusal} holds only dense arrays, and {name!r} is not one. Use tostype('default').")
    with atomic_write(path) as file:
        safetensors.write_file(file, {name: _storable(array) for name, array in named.items()})


def load(path: FilePath, allocate: Allocate = np.empty) -> Contents:
    """Read a file of any of the formats: a dict if its arrays have names, else a list."""
    source, parse = f"'{os.fspath(path)}'", functools.partial(_read_any_format, allocate=allocate)
    try:
        with open(path, "rb") as file:
            return _read(parse, file if file.seekable() else io.BytesIO(file.read()), source)
    except OSError as error:
        raise MXNetError(f"Cannot load {source}: {error.strerror or error}. {path_advice(path)}") from error


def loads(buffer: Bytes, allocate: Allocate = np.empty) -> Contents:
    """Read the contents of a file from memory."""
    return _read(functools.partial(_read_any_format, allocate=allocate), io.BytesIO(buffer), "the buffer")


def encode_record(array: Stored | None) -> bytes:
    """Return one array as MXNet puts it in a pickle."""
    stream = io.BytesIO()
    binary.write_record(stream, None if array is None else _storable(array), np_shape=False)
    return stream.getvalue()


def decode_record(buffer: Bytes) -> Stored | None:
    """Undo `encode_record`."""
    return _read(
        lambda stream, length: binary.read_record(Reader(stream, length), "its record"),
        io.BytesIO(buffer),
        "a pickled array",
    )


def _read(parse: Callable[[IO[bytes], int], _Result], stream: IO[bytes], source: str) -> _Result:
    length = stream.seek(0, os.SEEK_END)
    stream.seek(0)
    try:
        return parse(stream, length)
    except FormatError as error:
        raise MXNetError(f"Cannot load {source}: {error}") from None


def _read_any_format(stream: IO[bytes], length: int, allocate: Allocate) -> Contents:
    start = stream.read(64)
    stream.seek(0)
    if safetensors.is_start(start):  # first, since the length of its header may equal the binary format's magic
        return safetensors.read_file(Reader(stream, length, allocate))
    if start.startswith(binary.MAGIC):
        return binary.read_file(Reader(stream, length, allocate))
    if start.startswith(npy.NPY_MAGIC):
        return [npy.read_npy(Reader(stream, length, allocate), "the array")]
    if start.startswith(npy.ZIP_MAGIC):
        return npy.read_npz(stream, allocate)
    if advice := lookalike(start, _LOOKALIKES):
        raise FormatError(advice)
    if length < len(binary.MAGIC):
        raise FormatError(f"it has only {length} bytes. {DAMAGED}")
    raise FormatError(f"it starts with {start[:8]!r}, unlike any array file. Pass a .params, .npz or .npy file.")


def _storable(array: Any) -> Any:
    if isinstance(array, HostSparse):
        return array
    array = np.asarray(array)
    return npy.as_native(array, dtypes.as_dtype(array.dtype))


def _checked_names(arrays: Mapping[str, object]) -> list[str]:
    for name in arrays:
        if not isinstance(name, str):
            raise MXNetError(f"Cannot save an array under the key {name!r}: use strings as keys.")
    return list(arrays)
