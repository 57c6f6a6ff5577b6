"""MXNet's own binary format: `.params` files, and whatever `nd.save` wrote."""

import struct
from collections.abc import Sequence
from typing import IO

import numpy as np

from gluonic._base import dtypes
from gluonic._formats.reader import DAMAGED, MAX_RANK, FormatError, HostArray, Reader
from gluonic._formats.sparse import STORAGE_TYPES, HostSparse, Stored, from_file

MAGIC = struct.pack("<Q", 0x112)

# A record's first word is one of these. In the oldest files it is the rank instead.
_WITH_64_BIT_SIZES = 0xF993FAC8
_WITH_STORAGE = 0xF993FAC9
_WITH_NUMPY_SHAPES = 0xF993FACA
_DENSE, _ROW_SPARSE, _CSR = range(3)
_CPU = 1


def read_file(reader: Reader) -> list[Stored | None] | dict[str, Stored | None]:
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


def read_record(reader: Reader, what: str) -> Stored | None:
    (version,) = reader.fields("I", what)
    if version in (_WITH_STORAGE, _WITH_NUMPY_SHAPES):
        (storage,) = reader.fields("i", what)
        if storage in (_ROW_SPARSE, _CSR):
            return _read_sparse(reader, storage, what)
        if storage not in (_DENSE, -1):  # a null array has no storage
            raise FormatError(f"{what} has the unknown storage type {storage}. {DAMAGED}")
    if version in (_WITH_64_BIT_SIZES, _WITH_STORAGE, _WITH_NUMPY_SHAPES):
        rank, shape = _read_shape(reader, what)
    else:
        rank, shape = version, _read_sizes(reader, version, "I", what)
    if -1 in (rank, *shape) if version == _WITH_NUMPY_SHAPES else rank <= 0:  # a null array's record ends here
        return None
    _device = reader.fields("2i", what)
    return reader.array(shape, _read_dtype(reader, what), what)


def _read_sparse(reader: Reader, storage: int, what: str) -> HostSparse:
    # The first shape is that of the values. MXNet writes it before it waits for them, so it may be out of date.
    _stale, shape = (_read_shape(reader, what)[1] for _ in range(2))
    _device, dtype = reader.fields("2i", what), _read_dtype(reader, what)
    types = [(_read_dtype(reader, what), _read_shape(reader, what)[1]) for _ in range(1 + (storage == _CSR))]
    data = reader.array((*types[-1][1], *(() if storage == _CSR else shape[1:])), dtype, what)
    index_arrays = [reader.array(sizes, dtype, what) for dtype, sizes in types]
    return from_file(what, STORAGE_TYPES[storage], shape, data, *reversed(index_arrays))


def _read_dtype(reader: Reader, what: str) -> dtypes.DType:
    (code,) = reader.fields("i", what)
    if not 0 <= code < len(dtypes.NAMES):
        raise FormatError(f"{what} has the unknown dtype code {code}. {DAMAGED}")
    return dtypes.from_code(code)


def _read_shape(reader: Reader, what: str) -> tuple[int, tuple[int, ...]]:
    (rank,) = reader.fields("i", what)
    return rank, _read_sizes(reader, rank, "q", what)


def _read_sizes(reader: Reader, rank: int, size_code: str, what: str) -> tuple[int, ...]:
    if not -1 <= rank <= MAX_RANK:
        raise FormatError(f"{what} claims {rank:,} axes, and the limit is {MAX_RANK}. {DAMAGED}")
    return reader.fields(f"{max(rank, 0)}{size_code}", what)


def _read_name(reader: Reader) -> str:
    (length,) = reader.fields("Q", "a name")
    return reader.take(length, "a name").decode(errors="surrogateescape")


def write_file(stream: IO[bytes], arrays: Sequence[Stored | None], names: Sequence[str], np_shape: bool) -> None:
    stream.write(MAGIC + struct.pack("<2Q", 0, len(arrays)))
    for array in arrays:
        write_record(stream, array, np_shape)
    stream.write(struct.pack("<Q", len(names)))
    for name in names:
        encoded = name.encode(errors="surrogateescape")
        stream.write(struct.pack("<Q", len(encoded)) + encoded)


def write_record(stream: IO[bytes], array: Stored | None, np_shape: bool) -> None:
    if array is None:
        version, rank = (_WITH_NUMPY_SHAPES, -1) if np_shape else (_WITH_STORAGE, 0)
        stream.write(struct.pack("<I2i", version, _DENSE, rank))
        return
    if isinstance(array, HostSparse):
        data, index_arrays = array.data, [part for part in (array.indptr, array.indices) if part is not None]
        header = struct.pack("<Ii", _WITH_STORAGE, STORAGE_TYPES.index(array.stype)) + _packed_shape(data.shape)
    else:
        data, index_arrays = array, []
        # The older version reads rank 0 as a null array, so a scalar always takes the newer one.
        header = struct.pack("<Ii", _WITH_NUMPY_SHAPES if np_shape or array.ndim == 0 else _WITH_STORAGE, _DENSE)
    stream.write(header + _packed_shape(array.shape) + struct.pack("<2i", _CPU, 0) + _packed_dtype(data))
    for part in index_arrays:
        stream.write(_packed_dtype(part) + _packed_shape(part.shape))
    for part in (data, *index_arrays):
        stream.write(np.ascontiguousarray(part).reshape(-1).view(np.uint8).data)


def _packed_shape(shape: tuple[int, ...]) -> bytes:
    return struct.pack(f"<i{len(shape)}q", len(shape), *shape)


def _packed_dtype(array: HostArray) -> bytes:
    return struct.pack("<i", dtypes.code_of(dtypes.as_dtype(array.dtype)))
