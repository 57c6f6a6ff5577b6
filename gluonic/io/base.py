"""A batch, the description of its arrays, and the base of iterators."""

from __future__ import annotations

import collections
from collections.abc import Sequence
from typing import Any

import numpy as np

__all__ = ["DataBatch", "DataDesc", "DataIter"]


class DataDesc(collections.namedtuple("DataDesc", ["name", "shape"])):
    """A pair of a name and a shape, which also has a `dtype`, and a `layout` whose N marks the batch's axis."""

    dtype: Any
    layout: str | None

    def __new__(cls, name: str, shape: Any, dtype: Any = np.float32, layout: str | None = "NCHW") -> DataDesc:
        desc = super().__new__(cls, name, shape)
        desc.dtype, desc.layout = dtype, layout
        return desc

    def __repr__(self) -> str:
        return f"DataDesc[{self.name},{self.shape},{self.dtype},{self.layout}]"

    @staticmethod
    def get_batch_axis(layout: str | None) -> int:
        """Return the place of N in a layout: 0 without a layout, and -1 if the array has no such axis."""
        return 0 if layout is None else layout.find("N")

    @staticmethod
    def get_list(shapes: Sequence[Any], types: Sequence[Any] | None) -> list[DataDesc]:
        """Describe arrays, given pairs of a name and a shape, and optionally pairs of a name and a dtype."""
        dtypes = dict(types or ())
        return [DataDesc(name, shape, np.float32 if types is None else dtypes[name]) for name, shape in shapes]


class DataBatch:
    """Lists of input arrays and of labels. The last `pad` samples only fill the batch."""

    def __init__(
        self,
        data: Any,
        label: Any = None,
        pad: int | None = None,
        index: Any = None,
        bucket_key: Any = None,
        provide_data: Any = None,
        provide_label: Any = None,
    ) -> None:
        for name, arrays in (("data", data), ("label", label)):
            if not isinstance(arrays, list | tuple | None):
                raise TypeError(f"DataBatch: {name} must be a list of arrays, not a {type(arrays).__name__}.")
        self.data, self.label, self.pad, self.index = data, label, pad, index
        self.bucket_key, self.provide_data, self.provide_label = bucket_key, provide_data, provide_label

    def __str__(self) -> str:
        data, labels = ([array.shape for array in arrays] if arrays else None for arrays in (self.data, self.label))
        return f"{type(self).__name__}: data shapes: {data} label shapes: {labels}"


class DataIter:
    """The base of iterators. A subclass defines `next`, or else `iter_next` and the `get` methods that `next` calls.

    `provide_data` and `provide_label` list the `DataDesc`s. A pass starts at `reset()`, not at `iter()`.
    """

    def __init__(self, batch_size: int = 0) -> None:
        self.batch_size = batch_size

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return self.next()

    def reset(self) -> None:
        """Go back to the start."""

    def next(self) -> Any:
        """Return the next batch, or raise StopIteration."""
        if not self.iter_next():
            raise StopIteration
        return DataBatch(self.getdata(), self.getlabel(), self.getpad(), self.getindex())

    def iter_next(self) -> Any:
        """Move to the next batch, and return whether there is one."""

    def getdata(self) -> Any:
        """Return the current batch's inputs."""

    def getlabel(self) -> Any:
        """Return the current batch's labels."""

    def getindex(self) -> Any:
        """Return the numbers of the current batch's samples, if the iterator tells them."""

    def getpad(self) -> Any:
        """Return how many of the current batch's samples only fill it."""


class BatchIter(DataIter):
    """An iterator that makes whole batches. A subclass defines `_next_batch`, which returns None at the end."""

    current_batch: Any = None

    def _next_batch(self) -> Any:
        raise NotImplementedError

    def iter_next(self) -> bool:
        self.current_batch = self._next_batch()
        return self.current_batch is not None

    def next(self) -> Any:
        if not self.iter_next():
            raise StopIteration
        return self.current_batch

    def getdata(self) -> Any:
        return self.current_batch.data

    def getlabel(self) -> Any:
        return self.current_batch.label

    def getindex(self) -> Any:
        return self.current_batch.index

    def getpad(self) -> Any:
        return self.current_batch.pad


def described(shapes: Any) -> list[DataDesc]:
    """Turn a list of `DataDesc`s, or of pairs of a name and a shape, into `DataDesc`s whose shapes are tuples."""
    descs = []
    for given in shapes:
        is_pair = isinstance(given, tuple | list) and len(given) >= 2 and isinstance(given[0], str)
        if not (is_pair and isinstance(given[1], tuple | list | np.ndarray)):
            raise TypeError(f"Describe each array by a DataDesc, or by a name and a tuple of sizes, not by {given!r}.")
        rest = (given.dtype, given.layout) if isinstance(given, DataDesc) else given[2:]
        descs.append(DataDesc(given[0], tuple(map(int, given[1])), *rest))
    return descs
