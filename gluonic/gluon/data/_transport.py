"""How a batch crosses from a worker process: its large arrays through shared memory, and the rest as a pickle.

The memory is a file without a name, so nothing is left of it once the processes are gone, however they end. It is
used again for each batch, as fresh pages would cost more than the copy.
"""

import io
import os
import tempfile
from multiprocessing.reduction import ForkingPickler
from typing import Any

import numpy as np

from gluonic._base.dtypes import as_dtype
from gluonic._base.errors import MXNetError
from gluonic._ext.array import spec_of, uninitialized
from gluonic.ndarray._sharing import numpy_view
from gluonic.ndarray.ndarray import NDArray

_SLOT_BYTES = 1 << 36  # the file is sparse
_LEAST_BYTES = 1 << 14


class SharedSlots:
    """Room for each batch that is under way. Make it before the fork. `pickle.loads` undoes `dumps`."""

    def __init__(self) -> None:
        has_memfd = hasattr(os, "memfd_create")
        self._file = open(os.memfd_create("gluonic-batches"), "r+b", 0) if has_memfd else tempfile.TemporaryFile()  # noqa: SIM115

    def dumps(self, batch: Any, slot: int) -> memoryview:
        stream = io.BytesIO()
        _SlotPickler(stream, self._file.fileno(), slot * _SLOT_BYTES).dump(batch)
        return stream.getbuffer()

    def close(self) -> None:
        self._file.truncate(0)  # the workers of other loaders may hold the file open
        self._file.close()


class _SlotPickler(ForkingPickler):
    def __init__(self, stream: io.BytesIO, descriptor: int, offset: int) -> None:
        super().__init__(stream, 5)
        self._descriptor, self._offset, self._end = descriptor, offset, offset + _SLOT_BYTES

    def reducer_override(self, item: Any) -> Any:
        if isinstance(item, NDArray) and type(item).__reduce__ is NDArray.__reduce__ and item._has_data:
            dtype, context = item._dtype, item.context
        elif type(item) is np.ndarray and item.dtype.kind in "biufc":
            dtype, context = item.dtype, None
        else:
            return NotImplemented
        size, start = item.size * dtype.itemsize, self._offset
        if not _LEAST_BYTES <= size <= self._end - start:
            return NotImplemented
        data, done = _bytes_of(item), 0
        try:
            while done < size:
                done += os.pwrite(self._descriptor, data[done:], start + done)
        except OSError:  # such as a limit on the size of files: the pipe takes anything
            return NotImplemented
        self._offset += size
        return _read_array, (self._descriptor, start, type(item), item.shape, dtype, context)


def _bytes_of(array: Any) -> Any:
    return np.ascontiguousarray(numpy_view(array) if isinstance(array, NDArray) else array).reshape(-1).view(np.uint8)


def _read_array(descriptor: int, start: int, kind: Any, shape: tuple[int, ...], dtype: Any, context: Any) -> Any:
    array = np.empty(shape, dtype) if context is None else uninitialized(kind, spec_of(shape, as_dtype(dtype)), context)
    data, done = _bytes_of(array), 0
    while done < len(data):
        if not (count := os.preadv(descriptor, [data[done:]], start + done)):
            raise MXNetError("DataLoader: a batch is missing from shared memory.")
        done += count
    return array
