"""Arrays from host data and from files."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.context import Context, one_device, require_usable
from gluonic._base.files import FilePath
from gluonic._ext import modes
from gluonic._ext.array import spec_of, to_fill, uninitialized
from gluonic._formats import arrays as array_files
from gluonic._formats.sparse import HostSparse
from gluonic._operators.binding import ND
from gluonic.ndarray import _sharing, op, sparse
from gluonic.ndarray.ndarray import NDArray, _parse_shape, from_data
from gluonic.ndarray.sparse._array import from_host
from gluonic.ndarray.sparse._creation import is_sparse

__all__ = [
    "array",
    "empty",
    "from_dlpack",
    "from_numpy",
    "load",
    "load_frombuffer",
    "save",
    "to_dlpack_for_read",
    "to_dlpack_for_write",
    "zeros",
]

to_dlpack_for_read = to_dlpack_for_write = _sharing.to_dlpack


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> NDArray:
    """Copy data to a new array: float32, unless `dtype` is given or the source is an NDArray or sparse."""
    if is_sparse(source_array):
        return sparse.array(source_array, ctx, dtype)
    return from_data(NDArray, source_array, ctx, dtype)


def zeros(shape: Any, ctx: Context | None = None, dtype: Any = None, stype: str | None = None, **options: Any) -> Any:
    """Return an array of zeros, float32 and dense by default."""
    if stype is None or stype == "default" or modes.current_trace():
        return op.zeros(shape, ctx, dtype, stype, **options)
    return sparse.zeros(stype, shape, one_device(ctx, options.pop("device", None)), dtype, **options)


def empty(shape: Any, ctx: Context | None = None, dtype: Any = None, stype: str | None = None) -> NDArray:
    """Return an array with arbitrary contents."""
    if stype not in (None, "default"):
        return zeros(shape, ctx, dtype, stype)
    if modes.current_trace():
        return ND["_zeros"](shape=shape, dtype=dtype)
    dtype = dtypes.float32 if dtype is None else dtypes.as_dtype(dtype)
    return uninitialized(NDArray, spec_of(_parse_shape(shape), dtype), require_usable(ctx))


def to_host(data: Any, caller: str) -> list[np.ndarray] | dict[str, np.ndarray]:
    """Return the NumPy form of an array, a list of arrays, or a dict of them by name."""
    arrays = [data] if isinstance(data, NDArray) else data
    names = list(arrays) if isinstance(arrays, Mapping) else []
    values = list(arrays.values()) if isinstance(arrays, Mapping) else arrays
    is_valid = isinstance(values, Sequence) and all(isinstance(value, NDArray) for value in values)
    if not (is_valid and all(isinstance(name, str) for name in names)):
        raise TypeError(f"{caller} takes an array, a list of arrays, or a dict from strings to arrays.")
    copies = [value._to_host() for value in values]
    return dict(zip(names, copies, strict=True)) if names else copies


def from_file(kind: type[NDArray], read: Callable[..., Any], source: Any) -> Any:
    """Return what `read` finds in a file or a buffer. It reads into the arrays themselves, so nothing is held twice."""
    filled: dict[int, tuple[NDArray, np.ndarray]] = {}

    def allocate(shape: tuple[int, ...], dtype: dtypes.DType) -> np.ndarray:
        if dtype != dtypes.as_dtype(dtype):  # another spelling, which is converted
            return np.empty(shape, dtype)
        array, memory = to_fill(kind, spec_of(shape, dtype), Context("cpu"))
        data = memory.view(dtype).reshape(shape)
        filled[id(data)] = array, data
        return data

    def convert(data: np.ndarray | HostSparse | None) -> Any:
        if id(data) in filled:
            return filled[id(data)][0]
        if isinstance(data, HostSparse):
            return from_host(data, Context("cpu"))
        return None if data is None else from_data(kind, data, Context("cpu"), data.dtype)

    loaded = read(source, allocate)
    return {key: convert(data) for key, data in loaded.items()} if isinstance(loaded, dict) else [*map(convert, loaded)]


def save(fname: FilePath, data: Any) -> None:
    """Write an array, a list of arrays or a dict of them in MXNet's binary format. The file is replaced atomically."""
    array_files.save(fname, to_host(data, "save"), np_shape=modes.is_np_shape())


def load(fname: FilePath) -> Any:
    """Read a list or a dict of arrays from a file of any MXNet: binary, npz or npy."""
    return from_file(NDArray, array_files.load, fname)


def load_frombuffer(buf: bytes) -> Any:
    """Read what `load` reads, from the file's bytes."""
    return from_file(NDArray, array_files.loads, buf)


def from_numpy(ndarray: np.ndarray, zero_copy: bool = True, array_cls: type[NDArray] = NDArray) -> Any:
    """Return an array of the same dtype. With `zero_copy` it takes over the memory, and `ndarray` becomes read-only."""
    if not isinstance(ndarray, np.ndarray):
        raise TypeError(f"from_numpy takes a NumPy array, not {type(ndarray).__name__}: use `array` for other data.")
    is_protected = not (ndarray.flags.writeable or ndarray.flags.owndata)  # such as a mapped file: a write would crash
    if is_protected or not zero_copy:
        return from_data(array_cls, ndarray, Context("cpu"), ndarray.dtype)
    shared = _sharing.on_memory_of(array_cls, ndarray, Context("cpu"))
    ndarray.flags.writeable = False
    return shared


def from_dlpack(dlpack: Any) -> NDArray:
    """Return an array on the memory of a DLPack capsule, or of another library's array. It must be row-major."""
    return _sharing.from_dlpack(NDArray, dlpack)
