"""Collections of samples that can be indexed."""

from __future__ import annotations

import functools
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

from gluonic._base.files import FilePath
from gluonic.gluon.data.sampler import FilterSampler
from gluonic.ndarray.ndarray import NDArray

__all__ = ["ArrayDataset", "Dataset", "RecordFileDataset", "SimpleDataset"]


class Dataset:
    """The base of data sets. A subclass defines `__getitem__` and `__len__`."""

    def __getitem__(self, idx: Any) -> Any:
        raise NotImplementedError(f"{type(self).__name__} must define __getitem__().")

    def __len__(self) -> int:
        raise NotImplementedError(f"{type(self).__name__} must define __len__().")

    def __iter__(self) -> Iterator[Any]:
        return (self[index] for index in range(len(self)))

    def __mx_handle__(self) -> Dataset:
        """Return what stands for MXNet's compiled twin of this data set, which is the data set itself."""
        return self

    def transform(self, fn: Callable[..., Any], lazy: bool = True) -> Dataset:
        """Return the samples passed through `fn`, a tuple as several arguments: when read, or unless `lazy` now."""
        transformed = _LazyTransformDataset(self, fn)
        return transformed if lazy else SimpleDataset(list(transformed))

    def transform_first(self, fn: Callable[[Any], Any], lazy: bool = True) -> Dataset:
        """Return the samples with their first part, usually the input and not the label, passed through `fn`."""
        return self.transform(functools.partial(_on_first, fn), lazy)

    def sample(self, sampler: Iterable[int]) -> Dataset:
        """Return the samples at the indices that one pass of `sampler` yields."""
        return _Subset(self, list(sampler))

    def filter(self, fn: Callable[[Any], Any]) -> Dataset:
        """Return the samples for which `fn(sample)` is true."""
        return self.sample(FilterSampler(fn, self))

    def take(self, count: int | None) -> Dataset:
        """Return the first `count` samples, or all if there are fewer or it is None."""
        if count is not None and count < 0:
            raise ValueError(f"Cannot take {count} samples: ask for 0 or more.")
        return _Subset(self, range(len(self))[:count])

    def shard(self, num_shards: int, index: int) -> Dataset:
        """Return one of `num_shards` runs of samples. The first runs may be one sample longer."""
        if not 0 <= index < num_shards:
            raise ValueError(f"There is no shard {index} of {num_shards}: they are numbered from 0.")
        size, longer = divmod(len(self), num_shards)
        start = index * size + min(index, longer)
        return _Subset(self, range(start, start + size + (index < longer)))


class SimpleDataset(Dataset):
    """Wraps anything that has a length and can be indexed."""

    def __init__(self, data: Any) -> None:
        self._data = data

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx]

    def __len__(self) -> int:
        return len(self._data)


class ArrayDataset(Dataset):
    """Joins arrays, lists or data sets of one length: sample `i` is the tuple of their items `i`."""

    def __init__(self, *args: Any) -> None:
        lengths = [len(column) for column in args]
        if len(set(lengths)) != 1:
            raise ValueError(f"ArrayDataset needs one or more arrays of one length, but their lengths are {lengths}.")
        self._length = lengths[0]
        # An item of an `nd` vector has shape (1,), which would batch to a column. A NumPy vector's is a number.
        self._data = [
            column.asnumpy() if isinstance(column, NDArray) and column.ndim == 1 else column for column in args
        ]

    def __getitem__(self, idx: Any) -> Any:
        items = tuple(column[idx] for column in self._data)
        return items if len(items) > 1 else items[0]

    def __len__(self) -> int:
        return self._length


class RecordFileDataset(Dataset):
    """The records of a .rec file, in the order of the .idx file beside it, or without one in their own."""

    def __init__(self, filename: FilePath) -> None:
        from gluonic import recordio

        self.filename = os.path.expanduser(filename)
        self.idx_file = f"{os.path.splitext(self.filename)[0]}.idx"
        has_index = os.path.exists(self.idx_file)
        self._record = (
            recordio.MXIndexedRecordIO(self.idx_file, self.filename, "r")
            if has_index
            else recordio._ScannedRecordIO(self.filename)
        )

    def __getitem__(self, idx: Any) -> Any:
        return self._record.read_idx(self._record.keys[idx])

    def __len__(self) -> int:
        return len(self._record.keys)


class _DownloadedDataset(Dataset):
    """A subclass's `_get_data` sets `_data` and `_label`, from files in `_root`."""

    def __init__(self, root: FilePath, transform: Callable[[Any, Any], Any] | None) -> None:
        self._root, self._transform = os.path.expanduser(root), transform
        self._data: Any = None
        self._label: Any = None
        os.makedirs(self._root, exist_ok=True)
        self._get_data()

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx], self._label[idx]
        return self._transform(*sample) if self._transform else sample

    def __len__(self) -> int:
        return len(self._label)

    def _get_data(self) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _get_data().")


class _LazyTransformDataset(SimpleDataset):
    def __init__(self, data: Dataset, fn: Callable[..., Any]) -> None:
        super().__init__(data)
        self._fn = fn

    def __getitem__(self, idx: Any) -> Any:
        sample = self._data[idx]
        return self._fn(*(sample if isinstance(sample, tuple) else [sample]))


class _Subset(Dataset):
    def __init__(self, dataset: Dataset, indices: Sequence[int]) -> None:
        self._dataset, self._indices = dataset, indices

    def __getitem__(self, idx: Any) -> Any:
        return self._dataset[self._indices[idx]]

    def __len__(self) -> int:
        return len(self._indices)


def _on_first(fn: Callable[[Any], Any], first: Any, *rest: Any) -> Any:
    return (fn(first), *rest) if rest else fn(first)
