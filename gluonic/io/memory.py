"""Batches from arrays."""

import warnings
from collections import OrderedDict
from collections.abc import Mapping
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic.io.base import DataDesc, DataIter
from gluonic.ndarray.ndarray import NDArray
from gluonic.random import host_generator
from gluonic.util import is_np_array

__all__ = ["NDArrayIter"]


class NDArrayIter(DataIter):
    """Batches along the first axis of an array, a list of them, or a dict of them by name.

    NumPy's arrays become float32. SciPy's csr matrices stay sparse, and h5py's datasets are read a batch at a time.
    `last_batch_handle` says what becomes of the samples that do not fill a batch: 'pad' adds the first ones again,
    'discard' drops them, and 'roll_over' starts the next pass with them.
    """

    def __init__(
        self,
        data: Any,
        label: Any = None,
        batch_size: int = 1,
        shuffle: bool = False,
        last_batch_handle: str = "pad",
        data_name: str = "data",
        label_name: str = "softmax_label",
        layout: str = "NCHW",
    ) -> None:
        super().__init__(batch_size)
        self.data, self.label = _named(data, data_name), _named(label, label_name)
        sizes = {name: array.shape[0] for name, array in self.data + self.label}
        if not self.data or min(sizes.values()) < self.data[0][1].shape[0]:
            raise ValueError(f"NDArrayIter needs data, and as many samples in each array, but got {sizes}.")
        if len(set(sizes.values())) > 1:
            warnings.warn(f"NDArrayIter leaves out the samples beyond its first array's: it got {sizes}.", stacklevel=2)
        if batch_size < 1 or last_batch_handle not in ("pad", "discard", "roll_over"):
            raise ValueError(
                f"NDArrayIter: batch_size is {batch_size} and last_batch_handle {last_batch_handle!r}: give a positive "
                "size, and 'pad', 'discard' or 'roll_over'."
            )
        if last_batch_handle != "discard" and any(getattr(x, "stype", "") == "csr" for _, x in self.data + self.label):
            raise NotImplementedError("NDArrayIter takes csr arrays only with last_batch_handle='discard'.")
        self.shuffle, self.last_batch_handle, self.layout = shuffle, last_batch_handle, layout
        self.data_list = [array for _, array in self.data + self.label]
        self.num_source, self.num_data = len(self.data_list), self.data_list[0].shape[0]
        self.idx = np.arange(self.num_data)
        self.hard_reset()

    @property
    def provide_data(self) -> list[DataDesc]:
        """The names, shapes and dtypes of a batch's inputs."""
        return self._described(self.data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """The names, shapes and dtypes of a batch's labels."""
        return self._described(self.label)

    def hard_reset(self) -> None:
        """Go back to the start, and forget the samples that would roll over."""
        self._start(self.idx[:0])

    def reset(self) -> None:
        is_spent = self.cursor + self.batch_size > len(self._order)
        spare = len(self._order) % self.batch_size if self.last_batch_handle == "roll_over" and is_spent else 0
        self._start(self._order[len(self._order) - spare :])

    def iter_next(self) -> bool:
        self.cursor += self.batch_size
        return self.cursor + (1 if self.last_batch_handle == "pad" else self.batch_size) <= len(self._order)

    def getdata(self) -> list[NDArray]:
        return self._batch_of(self.data)

    def getlabel(self) -> list[NDArray]:
        return self._batch_of(self.label)

    def getpad(self) -> int:
        """Return how many samples fill the last batch, or in a pass's first batch how many rolled over."""
        return max(self.cursor + self.batch_size - len(self._order), 0) if self.cursor else self._first_pad

    def _start(self, carried: np.ndarray) -> None:
        if self.shuffle:
            self.idx = host_generator().permutation(self.num_data)
        self._order: np.ndarray = np.concatenate([carried, self.idx])
        self._first_pad = len(carried) or max(self.batch_size - self.num_data, 0)
        self.cursor = -self.batch_size

    def _described(self, arrays: list[tuple[str, Any]]) -> list[DataDesc]:
        return [
            DataDesc(
                name, (self.batch_size, *x.shape[1:]), x.dtype if isinstance(x, NDArray) else np.float32, self.layout
            )
            for name, x in arrays
        ]

    def _batch_of(self, arrays: list[tuple[str, Any]]) -> list[NDArray]:
        if not 0 <= self.cursor < len(self._order):
            raise ValueError("NDArrayIter is at no batch: call reset(), and then next().")
        rows = self._order.take(np.arange(self.cursor, self.cursor + self.batch_size), mode="wrap")
        return [_rows_of(array, rows) for _, array in arrays]


def _rows_of(array: Any, rows: np.ndarray) -> NDArray:
    if isinstance(array, NDArray):
        return nd.take(array, nd.array(rows, array.context, np.int64))
    distinct, places = np.unique(rows, return_inverse=True)  # h5py takes only rising indices
    return _in_flavour(nd.array(array[distinct.tolist()][places]))


def _in_flavour(array: NDArray) -> NDArray:
    return array.as_np_ndarray() if is_np_array() and array.stype == "default" else array


def _named(arrays: Any, name: str) -> list[tuple[str, Any]]:
    """As in MXNet, a dict's arrays go in the order of its sorted names, unless it is an OrderedDict."""
    if isinstance(arrays, Mapping):
        pairs = [(key, arrays[key]) for key in (arrays if isinstance(arrays, OrderedDict) else sorted(arrays))]
    elif isinstance(arrays, list | tuple) and len(arrays) != 1:
        pairs = [(f"_{number}_{name}", array) for number, array in enumerate(arrays)]
    else:
        pairs = [] if arrays is None else [(name, arrays[0] if isinstance(arrays, list | tuple) else arrays)]
    return [(key, _as_source(key, array)) for key, array in pairs]


def _as_source(name: str, array: Any) -> Any:
    if not (isinstance(array, list | tuple) or bool(getattr(array, "shape", None))):
        raise TypeError(f"NDArrayIter: {name} must be an array with an axis of samples, not {array!r}.")
    is_kept = isinstance(array, NDArray) or type(array).__module__.startswith("h5py")
    return array if is_kept else _in_flavour(nd.array(array))
