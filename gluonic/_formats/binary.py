"""MXNet's own binary format: `.params` files, and whatever `nd.save` wrote."""

import struct
from collections.abc import Sequence
from typing import IO

import numpy as np

from gluonic._base import dtypes
from gluonic._formats.reader import DAMAGED, MAX_RANK, SPARSE, FormatError, HostArray, Reader

MAGIC = struct.pack("<Q", 0x112)

# A record's first word is one of these. In the oldest files it is the rank instead.
_WITH_64_BIT_SIZES = 0xF993FAC8
_WITH_STORAGE = 0xF993FAC9
_WITH_NUMPY_SHAPES = 0xF993FACA
_DENSE, _ROW_SPARSE, _CSR = range(3)
_CPU = 1


def read_file(reader: Reader) -> list[HostArray | None] | dict[str, HostArray | None]:
    _magic, _reserved, count = reader.fields("3Q", "the header")
    if count > reader.remaining // 4:  # even a null record takes four bytes
        raise FormatError(f"it claims {count:,} arrays in {reader.remaining:,} bytes. {DAMAGED}")
    arrays = [read_record(reader, f"array {number + 1} of {count}") for number in range(count)]
    (name_count,) = reader.fields("Q", "the list of names")
    if name_count == 0:
        return arrays
    if name_count != count:
        raise FormatError(f"it has {count:,} arrays but {name_count:,} names. {DAMAGED}")
    return {_read_name(reader): array for array in arrays}


def read_record(reader: Reader, what: str) -> HostArray | None:
    shape = _read_shape(reader, what)
    if shape is None:
        return None
    _device_type, _device_id, code = reader.fields("3i", what)
    if not 0 <= code < len(dtypes.NAMES):
        raise FormatError(f"{what} has the unknown dtype code {code}. {DAMAGED}")
    return reader.array(shape, dtypes.from_code(code), what)


def _read_shape(reader: Reader, what: str) -> tuple[int, ...] | None:
    """Read a record up to the end of its shape. None stands for a null array, whose record ends there."""
    (version,) = reader.fields("I", what)
    if version in (_WITH_STORAGE, _WITH_NUMPY_SHAPES):
        (storage,) = reader.fields("i", what)
        if storage in (_ROW_SPARSE, _CSR):
            raise FormatError(SPARSE)
        if storage not in (_DENSE, -1):  # a null array has no storage
            raise FormatError(f"{what} has the unknown storage type {storage}. {DAMAGED}")
    if version in (_WITH_64_BIT_SIZES, _WITH_STORAGE, _WITH_NUMPY_SHAPES):
        (rank,), size_code = reader.fields("i", what), "q"
    else:
        rank, size_code = version, "I"
    if not -1 <= rank <= MAX_RANK:
        raise FormatError(f"{what} claims {rank:,} axes, and the limit is {MAX_RANK}. {DAMAGED}")
    shape = reader.fields(f"{max(rank, 0)}{size_code}", what)
    is_null = -1 in (rank, *shape) if version == _WITH_NUMPY_SHAPES else rank <= 0
    return None if is_null else shape


def _read_name(reader: Reader) -> str:
    (length,) = reader.fields("Q", "a name")
    return reader.take(length, "a name").decode(errors="surrogateescape")


def write_file(stream: IO[bytes], arrays: Sequence[HostArray | None], names: Sequence[str], np_shape: bool) -> None:
    stream.write(MAGIC + struct.pack("<2Q", 0, len(arrays)))
    for array in arrays:
        write_record(stream, array, np_shape)
    stream.write(struct.pack("<Q", len(names)))
    for name in names:
        encoded = name.encode(errors="surrogateescape")
        stream.write(struct.pack("<Q", len(encoded)) + encoded)


def write_record(stream: IO[bytes], array: HostArray | None, np_shape: bool) -> None:
    if array is None:
        version, rank = (_WITH_NUMPY_SHAPES, -1) if np_shape else (_WITH_STORAGE, 0)
        stream.write(struct.pack("<I2i", version, _DENSE, rank))
        return
    # The older version reads rank 0 as a null array, so a scalar always takes the newer one.
    version = _WITH_NUMPY_SHAPES if np_shape or array.ndim == 0 else _WITH_STORAGE
    dtype = dtypes.as_dtype(array.dtype)
    stream.write(struct.pack(f"<I2i{array.ndim}q", version, _DENSE, array.ndim, *array.shape))
    stream.write(struct.pack("<3i", _CPU, 0, dtypes.code_of(dtype)))
    stream.write(np.ascontiguousarray(array).reshape(-1).view(np.uint8).data)
