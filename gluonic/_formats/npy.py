"""NumPy's npy and npz formats, as MXNet 2.0 uses them.

`numpy.load` is not used: it allocates whatever a header asks for before it looks at the length of the file.
"""

import ast
from collections.abc import Mapping
from typing import IO

import numpy as np

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._formats.reader import DAMAGED, SPARSE, FormatError, HostArray, Reader

NPY_MAGIC = b"\x93NUMPY"
ZIP_MAGIC = b"PK"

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


def read_npz(stream: IO[bytes]) -> dict[str, HostArray | None]:
    import zipfile
    import zlib

    arrays: dict[str, HostArray | None] = {}
    try:
        with zipfile.ZipFile(stream) as archive:
            members = [member for member in archive.infolist() if not _is_clutter(member.filename)]
            _check_members([member.filename for member in members])
            for member in members:
                name = member.filename.removesuffix(".npy")
                with archive.open(member) as contents:
                    reader = Reader(contents, member.file_size)
                    arrays[name] = read_npy(reader, f"'{name}'")
                    if reader.remaining:  # the checksum is verified only at a member's end
                        raise FormatError(f"'{name}' is longer than its header says. {DAMAGED}")
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        raise FormatError(f"its zip archive cannot be unpacked ({error}). {DAMAGED}") from None
    return arrays


def _is_clutter(name: str) -> bool:
    """Whether a member is one that archiving tools add of their own accord."""
    return name.endswith(("/", ".DS_Store")) or name.startswith("__MACOSX/")


def _check_members(names: list[str]) -> None:
    for name in names:
        if not name.endswith(".npy"):
            raise FormatError(f"it is a zip archive that holds '{name}', not an npz. Unpack it, and load the .params.")
        if name.endswith("/format.npy") and name.replace("/format.npy", "/indices.npy") in names:
            raise FormatError(SPARSE)


def write_npy(stream: IO[bytes], array: HostArray) -> None:
    array = np.asarray(array, order="C")
    stored = array.view(dtypes.MXNET_BFLOAT16) if dtypes.is_bfloat16(array.dtype) else array
    np.lib.format.write_array(stream, stored, allow_pickle=False)


def write_npz(stream: IO[bytes], arrays: Mapping[str, HostArray]) -> None:
    import zipfile

    with zipfile.ZipFile(stream, "w") as archive:
        for name, array in arrays.items():
            member = zipfile.ZipInfo(f"{name}.npy")  # with its fixed default date, equal arrays give equal files
            member.file_size = array.nbytes  # tells zipfile whether it needs 64-bit sizes
            with archive.open(member, "w") as contents:
                write_npy(contents, array)
