"""Loading a data set in batches."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic._base.context import Context, cpu_pinned
from gluonic._base.dtypes import as_dtype
from gluonic._base.errors import MXNetError
from gluonic._base.lazy import lazy_attributes
from gluonic.gluon.data.dataset import ArrayDataset
from gluonic.gluon.data.sampler import BatchSampler, RandomSampler, SequentialSampler
from gluonic.gluon.utils import _in_current_flavour
from gluonic.ndarray.ndarray import NDArray

__all__ = ["DataLoader", "DataLoaderV1", "default_batchify_fn", "default_mp_batchify_fn"]

# What libraries import from here. It needs multiprocessing, which is slow to import.
_PRIVATE = ("ForkingPickler", "_MultiWorkerIter", "_thread_worker_fn", "_worker_fn", "_worker_initializer")
__getattr__ = lazy_attributes(__name__, {name: f"gluon.data._pool_iterator:{name}" for name in _PRIVATE})


def default_batchify_fn(data: Sequence[Any]) -> Any:
    """Stack samples along a new first axis, keeping their dtype. Tuples give a list, with one batch for each part."""
    if isinstance(data[0], tuple):
        return [default_batchify_fn(parts) for parts in zip(*data, strict=True)]
    if isinstance(data[0], NDArray):
        if any(sample.shape != data[0].shape for sample in data):
            shapes = sorted({sample.shape for sample in data})
            raise MXNetError(
                f"DataLoader cannot stack samples of the shapes {shapes[0]} and {shapes[-1]}. "
                "Resize or crop them to one shape, or give a batchify_fn such as batchify.Pad."
            )
        return _in_current_flavour(nd.stack(*data))
    try:
        if any(np.shape(sample) != np.shape(data[0]) for sample in data):
            raise ValueError("their shapes differ")
        return _from_host(np.asarray(data))
    except (ValueError, MXNetError) as error:
        raise MXNetError(
            f"DataLoader cannot stack samples of type {type(data[0]).__name__} into one array: {error}. "
            "Give it numbers or arrays of one shape, or a batchify_fn of your own."
        ) from None


default_mp_batchify_fn = default_batchify_fn


class DataLoader:
    """Iterates over a data set in batches.

    Give either `batch_sampler`, or `batch_size` with `shuffle` or `sampler`, and `last_batch`. With `num_workers`,
    that many processes, or with `thread_pool` threads, keep `prefetch` batches ahead, and each batch may take `timeout`
    seconds. They start with each pass and end with it, so `auto_reload` and `try_nopython` have nothing to tune.
    """

    _worker_pool: Any = None  # for subclasses that keep one
    _prepared: Any = None

    def __init__(
        self,
        dataset: Any,
        batch_size: int | None = None,
        shuffle: bool = False,
        sampler: Iterable[int] | None = None,
        last_batch: str | None = None,
        batch_sampler: Iterable[Sequence[int]] | None = None,
        batchify_fn: Callable[[list[Any]], Any] | None = None,
        num_workers: int = 0,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        prefetch: int | None = None,
        thread_pool: bool = False,
        timeout: float = 120,
        auto_reload: bool = False,
        try_nopython: bool | None = None,
    ) -> None:
        if batch_sampler is None:
            if batch_size is None:
                raise ValueError("DataLoader needs a batch_size or a batch_sampler.")
            if sampler is None:
                sampler = (RandomSampler if shuffle else SequentialSampler)(len(dataset))
            elif shuffle:
                raise ValueError("DataLoader got a sampler, which decides the order: leave shuffle unset.")
            batch_sampler = BatchSampler(sampler, batch_size, last_batch or "keep")
        elif shuffle or any(argument is not None for argument in (batch_size, sampler, last_batch)):
            raise ValueError("DataLoader got a batch_sampler: leave batch_size, shuffle, sampler and last_batch unset.")
        if timeout <= 0:
            raise ValueError(f"DataLoader: timeout is {timeout}: give a positive number of seconds.")
        self._dataset = dataset
        self._batch_sampler: Any = batch_sampler
        self._batchify_fn = batchify_fn or default_batchify_fn
        self._num_workers = max(num_workers, 0)
        self._prefetch = 2 * self._num_workers if prefetch is None else max(prefetch, 0)
        self._pin_memory, self._pin_device_id = pin_memory, pin_device_id
        self._thread_pool = thread_pool
        self._timeout = timeout

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Iterator[Any]:
        batches, self._prepared = self._prepared, None
        return self._start_pass() if batches is None else batches

    def refresh(self) -> None:
        """Start the next pass now, so that the workers have its first batches ready."""
        self.clean()
        self._prepared = self._start_pass()

    def clean(self) -> None:
        """End the pass that `refresh` started, and its workers."""
        self._prepared = None

    def _start_pass(self) -> Iterator[Any]:
        device = cpu_pinned(self._pin_device_id) if self._pin_memory else None
        fetch = functools.partial(_fetch, self._dataset, self._batchify_fn, device)  # a pass does not hold its loader
        if not self._num_workers:
            return (fetch(indices) for indices in self._batch_sampler)
        from gluonic.gluon.data import _workers

        kind = _workers.Threads if self._thread_pool else _workers.Processes
        return _workers.Pass(kind(fetch, self._num_workers, self._timeout), self._batch_sampler, self._prefetch)


class DataLoaderV1(DataLoader):
    """MXNet's earlier loader, which here is the same."""


def _fetch(dataset: Any, batchify_fn: Callable[..., Any], device: Context | None, indices: Sequence[int]) -> Any:
    if batchify_fn is default_batchify_fn and _is_plain_arrays(dataset):
        batch = _gather(dataset, indices)
    else:
        batch = batchify_fn([dataset[index] for index in indices])
    return batch if device is None else _as_in_context(batch, device)


def _is_plain_arrays(dataset: Any) -> bool:
    return getattr(type(dataset), "__getitem__", None) is ArrayDataset.__getitem__ and all(
        isinstance(column, NDArray) or (isinstance(column, np.ndarray) and column.dtype.kind in "biuf")
        for column in dataset._data
    )


def _gather(dataset: ArrayDataset, indices: Sequence[int]) -> Any:
    """Fetch a batch with one operation on each array. It copies, so that changing the batch spares the data set."""
    rows, length = np.asarray(indices), dataset._length
    if rows.dtype.kind not in "iu" or rows.min() < -length or rows.max() >= length:  # `take` would clip them
        raise IndexError(f"The sampler gave {indices}, which are not all indices into a data set of {length} samples.")
    rows = rows.astype(np.int64) % length
    batch = [
        _in_current_flavour(nd.take(column, nd.array(rows, column.context, rows.dtype)))
        if isinstance(column, NDArray)
        else _from_host(column[rows])
        for column in dataset._data
    ]
    return batch if len(batch) > 1 else batch[0]


def _from_host(array: np.ndarray[Any, Any]) -> NDArray:
    return _in_current_flavour(nd.array(array, dtype=as_dtype(array.dtype)))


def _as_in_context(data: Any, ctx: Context) -> Any:
    if isinstance(data, list | tuple):
        return [_as_in_context(part, ctx) for part in data]
    return data.as_in_context(ctx) if isinstance(data, NDArray) else data
