"""`np` arrays in files, and on the memory of other libraries."""

from typing import Any

from gluonic._base.files import FilePath
from gluonic._ext.modes import api_level
from gluonic._formats import arrays as array_files
from gluonic.ndarray import utils as nd_utils
from gluonic.ndarray.utils import from_file, to_host
from gluonic.numpy.multiarray import ndarray


def save(file: FilePath, arr: Any) -> None:
    """Write an array, a list or a dict: in MXNet's binary format, or under API 2 as npy (one array) or npz."""
    arrays = to_host(arr, "npx.save")
    if api_level() == 1 or array_files.asks_for_safetensors(file):
        array_files.save(file, arrays, np_shape=True)
    elif isinstance(arr, list | tuple):
        savez(file, *arr)
    elif isinstance(arrays, dict):
        array_files.save_npz(file, arrays)
    else:
        array_files.save_npy(file, arrays[0])


def savez(file: FilePath, /, *args: Any, **kwds: Any) -> None:
    """Write arrays to an npz file. Those without a keyword are named `arr_0`, `arr_1` and so on."""
    unnamed = {f"arr_{index}": array for index, array in enumerate(args)}
    if clashes := unnamed.keys() & kwds.keys():
        raise ValueError(f"npx.savez: {clashes.pop()} names two arrays.")
    array_files.save_npz(file, dict(to_host({**unnamed, **kwds}, "npx.savez")))  # type: ignore[arg-type]


def load(file: FilePath) -> Any:
    """Read a list or a dict of arrays from a file of any MXNet. An npy file gives its array."""
    loaded = from_file(ndarray, array_files.load, file)
    with open(file, "rb") as stream:
        return loaded[0] if stream.read(4) == b"\x93NUM" else loaded


def from_numpy(ndarray: Any, zero_copy: bool = True) -> Any:
    """Return an `np` array on the memory of a NumPy array, or without `zero_copy` on a copy of it."""
    return nd_utils.from_numpy(ndarray, zero_copy).as_np_ndarray()


def from_dlpack(dlpack: Any) -> Any:
    """Return an `np` array on the memory that a DLPack capsule, or another library's array, describes."""
    return nd_utils.from_dlpack(dlpack).as_np_ndarray()
