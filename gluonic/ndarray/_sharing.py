"""Arrays that share their memory with NumPy, or through DLPack with any other library.

The engine cannot see what the other side does. Wait for an array (`wait_to_read`) before reading its memory there.
"""

import ctypes
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.context import Context, cpu, opened_gpu
from gluonic._base.errors import MXNetError
from gluonic._ext.array import borrowing, idle_address
from gluonic._ext.executable import view

_DLPACK_CPU, _DLPACK_CUDA = 1, 2
_DEVICE_OFFSETS = {b"dltensor": 8, b"dltensor_versioned": 40}  # of (type, number) in the struct that a capsule holds
_capsule_name = ctypes.PYFUNCTYPE(ctypes.c_char_p, ctypes.py_object)(("PyCapsule_GetName", ctypes.pythonapi))
_capsule_pointer = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object, ctypes.c_char_p)(
    ("PyCapsule_GetPointer", ctypes.pythonapi)
)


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
        return _DLPACK_CPU, 0


def numpy_view(array: Any) -> np.ndarray:
    """Return a NumPy array on the array's own memory, once no queued work uses it. A GPU's must never be read."""
    return np.asarray(_Memory(array))


def cuda_array_interface(array: Any) -> dict[str, Any]:
    """A GPU array's memory, as CuPy, Numba and PyTorch ask for it. All work that uses it is over."""
    if array.context.device_type != "gpu" or dtypes.is_bfloat16(array._dtype):
        raise AttributeError("Only an array on a GPU, of a dtype that NumPy has, has a __cuda_array_interface__.")
    interface = _Memory(array).__array_interface__
    return {**interface, "stream": None} if array.size else {**interface, "data": (0, False)}


def dlpack_device(array: Any) -> tuple[int, int]:
    context = array.context
    return (_DLPACK_CUDA, context.device_id) if context.device_type == "gpu" else (_DLPACK_CPU, 0)


def _device_in(capsule: Any) -> Any:
    """NumPy reads and writes only capsules of the CPU, but never touches their data. So a GPU's are relabelled."""
    name = _capsule_name(capsule)
    if name not in _DEVICE_OFFSETS:
        raise ValueError("This DLPack capsule has been used already, or holds no tensor: ask for a new one.")
    return (ctypes.c_int32 * 2).from_address(_capsule_pointer(capsule, name) + _DEVICE_OFFSETS[name])


def to_dlpack(data: Any, **request: Any) -> Any:
    """Return a DLPack capsule on the array's own memory, once no queued work uses it."""
    if dtypes.is_bfloat16(data._dtype):
        raise MXNetError("A bfloat16 array cannot be shared through DLPack: cast it to float32 first.")
    request = {name: value for name, value in request.items() if value is not None}
    device = dlpack_device(data)
    if device[0] == _DLPACK_CPU:
        return numpy_view(data).__dlpack__(**request)
    request.pop("stream", None)  # the data is ready for any
    wanted, copy = tuple(request.pop("dl_device", device)), request.pop("copy", None)
    if wanted == (_DLPACK_CPU, 0) and copy is not False:
        return data.asnumpy().__dlpack__(**request)
    if wanted != device:
        raise BufferError(f"An array on {data.context} cannot be shared with the DLPack device {wanted}: copy it.")
    capsule = numpy_view(data.copy() if copy else data).__dlpack__(**request)
    _device_in(capsule)[:] = device
    return capsule


def from_dlpack(kind: type, dlpack: Any) -> Any:
    return on_memory_of(kind, *dlpack_to_numpy(dlpack))


def dlpack_to_numpy(dlpack: Any) -> tuple[np.ndarray, Context]:
    """Return a NumPy array that describes the memory, and the device that has it."""
    capsule, request = dlpack, {}
    if hasattr(dlpack, "__dlpack__"):
        kind, number = dlpack.__dlpack_device__() if hasattr(dlpack, "__dlpack_device__") else (_DLPACK_CPU, 0)
        if kind == _DLPACK_CUDA:  # the owner makes our stream wait for its work
            request["stream"] = opened_gpu(number).stream.handle
        capsule = dlpack.__dlpack__(**request)
    if type(capsule).__name__ != "PyCapsule":
        raise TypeError(f"from_dlpack takes a DLPack capsule or an array that has one, not {type(dlpack).__name__}.")
    device, context = _device_in(capsule), cpu()
    if device[0] == _DLPACK_CUDA:
        context, device[:] = opened_gpu(device[1]).context, (_DLPACK_CPU, 0)
    return np.from_dlpack(_Capsule(capsule)), context


def on_memory_of(kind: type, source: np.ndarray, context: Context) -> Any:
    if not source.dtype.isnative:
        raise ValueError(f"Memory of dtype {source.dtype} cannot be shared: convert it to native byte order first.")
    return borrowing(kind, source, dtypes.as_dtype(source.dtype), context)
