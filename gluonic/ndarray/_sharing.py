"""Arrays that share their memory with NumPy, or through DLPack with any other library.

The engine cannot see what the other side does. Wait for an array (`wait_to_read`) before reading its memory there.
"""

from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.context import Context
from gluonic._base.errors import MXNetError
from gluonic._ext.array import borrowing, idle_address
from gluonic._ext.executable import view

DLPACK_CPU = 1, 0


class _Memory:
    """Shows an array's memory to NumPy, which keeps this object, and so the array, alive."""

    def __init__(self, array: Any) -> None:
        self._array = view(array, array.shape)  # row-major from now on
        self.__array_interface__ = {
            "version": 3,
            "data": (idle_address(self._array), False),
            "shape": array.shape,
            "typestr": array._dtype.str,
        }


class _Capsule:
    """Gives a bare capsule the protocol that NumPy asks for."""

    def __init__(self, capsule: Any) -> None:
        self._capsule = capsule

    def __dlpack__(self, **request: Any) -> Any:
        return self._capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return DLPACK_CPU


def numpy_view(array: Any) -> np.ndarray:
    """Return a NumPy array on the array's own memory, once no queued work uses it."""
    return np.asarray(_Memory(array))


def to_dlpack(data: Any, **request: Any) -> Any:
    """Return a DLPack capsule on the array's own memory, once no queued work uses it."""
    if dtypes.is_bfloat16(data._dtype):
        raise MXNetError("A bfloat16 array cannot be shared through DLPack: cast it to float32 first.")
    return numpy_view(data).__dlpack__(**{name: value for name, value in request.items() if value is not None})


def from_dlpack(kind: type, dlpack: Any) -> Any:
    return on_memory_of(kind, dlpack_to_numpy(dlpack))


def dlpack_to_numpy(dlpack: Any) -> np.ndarray:
    capsule = dlpack.__dlpack__() if hasattr(dlpack, "__dlpack__") else dlpack
    if type(capsule).__name__ != "PyCapsule":
        raise TypeError(f"from_dlpack takes a DLPack capsule or an array that has one, not {type(dlpack).__name__}.")
    return np.from_dlpack(_Capsule(capsule))


def on_memory_of(kind: type, source: np.ndarray) -> Any:
    if not source.dtype.isnative:
        raise ValueError(f"Memory of dtype {source.dtype} cannot be shared: convert it to native byte order first.")
    return borrowing(kind, source, dtypes.as_dtype(source.dtype), Context("cpu"))
