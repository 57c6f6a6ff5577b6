"""NumPy's npy and npz formats, as MXNet 2.0 uses them.

`numpy.load` is not used: it allocates whatever a header asks for before it looks at the length of the file.
"""

import ast
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._formats.reader import DAMAGED, Allocate, FormatError, HostArray, Reader
from gluonic._formats.sparse import HostSparse, Stored, from_file

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK"

_SPARSE_PARTS = ("shape", "data", "indices", "indptr")
_MAX_HEADER_BYTES = 10_000  # NumPy's own limit


def read_npy(reader: Reader, what: str) -> HostArray:
    shape, stored, is_fortran = _read_header(reader, what)
    try:
        dtype = dtypes.as_dtype(stored)
    except MXNetError:
        raise FormatError(f"{what} holds {stored} values, which no array can: save it as real numbers.") from None
    array = reader.array(shape[::-1], stored, what).T.copy() if is_fortran else reader.array(shape, stored, what)
    return as_native(array, dtype)


def as_native(array: HostArray, dtype: dtypes.DType) -> HostArray:
    """Give an array the dtype that its own is another spelling of: big-endian, or MXNet's bfloat16."""
    return array.view(dtype) if array.dtype == dtypes.MXNET_BFLOAT16 else array.astype(dtype, copy=False)


def _read_header(reader: Reader, what: str) -> tuple[tuple[int, ...], dtypes.DType, bool]:
    where = f"the header of {what}"
    magic = reader.take(len(NPY_MAGIC), where)
    major, _minor = reader.fields("2B", where)
    (length,) = reader.fields("H" if major == 1 else "I", where)
    malformed = FormatError(f"{where} is malformed. {DAMAGED}")
    if magic != NPY_MAGIC or major not in (1, 2, 3) or length > _MAX_HEADER_BYTES:
        raise malformed
    text = reader.take(length, where).decode("latin-1")
    if "\\" in text:  # no numeric dtype needs an escape, and Python warns about bad ones
        raise malformed
    try:
        header = ast.literal_eval(text.strip())
        shape, stored, is_fortran = tuple(header["shape"]), np.dtype(header["descr"]), header["fortran_order"]
    except (SyntaxError, ValueError, TypeError, LookupError, MemoryError, RecursionError, Warning):
        raise malformed from None
    if not all(type(size) is int for size in shape) or not isinstance(is_fortran, bool):
        raise malformed
    return shape, stored, is_fortran


def read_npz(stream: IO[bytes], allocate: Allocate) -> dict[str, Stored | None]:
    import zipfile
    import zlib

    arrays: dict[str, Any] = {}
    stypes: dict[str, str] = {}
    try:
        with zipfile.ZipFile(stream) as archive:
            members = [member for member in archive.infolist() if not _is_clutter(member.filename)]
            names = {member.filename for member in members}
            _check_members(names)
            for member in members:
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as contents:
                    reader = Reader(contents, member.file_size, allocate)
                    folder = name.removesuffix("/format")
                    if folder != name and f"{folder}/indices.npy" in names:
                        stypes[folder] = _read_stype(reader, folder)
                        continue
                    arrays[name] = read_npy(reader, f"'{name}'")
                    if reader.remaining:  # the checksum is verified only at a member's end
                        raise FormatError(f"'{name}' is longer than its header says. {DAMAGED}")
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise FormatError(f"its zip archive cannot be unpacked ({error}). {DAMAGED}") from None
    for name, stype in stypes.items():
        arrays[name] = _assembled(name, stype, arrays)
    return arrays


def _read_stype(reader: Reader, name: str) -> str:
    """MXNet writes a header that nothing can parse, so only its length is read."""
    _prefix, (length,) = reader.take(len(NPY_MAGIC) + 2, name), reader.fields("H", name)
    stype = reader.take(min(reader.remaining, _MAX_HEADER_BYTES), name)[length:].decode("latin-1")
    if stype not in ("csr", "row_sparse"):
        raise FormatError(f"'{name}' has the unknown sparse format {stype[:20]!r}. {DAMAGED}")
    return stype


def _assembled(name: str, stype: str, members: dict[str, Any]) -> HostSparse:
    """Take a sparse array's parts out of `members`."""
    try:
        shape, *parts = (members.pop(f"{name}/{part}") for part in _SPARSE_PARTS[: 3 + (stype == "csr")])
    except KeyError as missing:
        raise FormatError(f"the sparse array '{name}' lacks its part {missing}. {DAMAGED}") from None
    if shape.ndim != 1 or shape.dtype.kind not in "iu":
        raise FormatError(f"the shape of the sparse array '{name}' is no list of integers. {DAMAGED}")
    return from_file(f"'{name}'", stype, tuple(shape.tolist()), *parts)


def _is_clutter(name: str) -> bool:
    """Whether a member is one that archiving tools add of their own accord."""
    return name.endswith(("/", ".DS_Store")) or name.startswith("__MACOSX/")


def _check_members(names: set[str]) -> None:
    for name in names:
        if not name.endswith(".npy"):
            raise FormatError(f"it is a zip archive that holds '{name}', not an npz. Unpack it, and load the .params.")


def write_npy(stream: IO[bytes], array: HostArray) -> None:
    array = np.asarray(array, order="C")
    stored = array.view(dtypes.MXNET_BFLOAT16) if dtypes.is_bfloat16(array.dtype) else array
    np.lib.format.write_array(stream, stored, allow_pickle=False)


def _members(name: str, array: Stored) -> list[tuple[str, HostArray]]:
    if not isinstance(array, HostSparse):
        return [(name, array)]
    parts = {**array._asdict(), "shape": np.array(array.shape, np.int64), "format": np.array(array.stype.encode())}
    return [(f"{name}/{part}", parts[part]) for part in (*_SPARSE_PARTS, "format") if parts[part] is not None]


def write_npz(stream: IO[bytes], arrays: Mapping[str, Stored]) -> None:
    import zipfile

    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in (member for item in arrays.items() for member in _members(*item)):
            member = zipfile.ZipInfo(f"{name}.npy")  # with its fixed default date, equal arrays give equal files
            member.file_size = array.nbytes  # tells zipfile whether it needs 64-bit sizes
            with archive.open(member, "w") as contents:
                write_npy(contents, array)
