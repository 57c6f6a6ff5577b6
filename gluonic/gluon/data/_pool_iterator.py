"""MXNet's private iterator over a `multiprocessing` pool, on which libraries build loaders of their own."""

import multiprocessing
import pickle
from collections.abc import Callable
from multiprocessing.reduction import ForkingPickler
from typing import Any

from gluonic._base.context import cpu_pinned
from gluonic._base.errors import MXNetError
from gluonic.gluon.data.dataloader import _as_in_context

_worker_dataset: Any = None


def _worker_initializer(dataset: Any) -> None:
    global _worker_dataset
    _worker_dataset = dataset


def _thread_worker_fn(samples: list[int], batchify_fn: Callable[..., Any], dataset: Any) -> Any:
    return batchify_fn([dataset[index] for index in samples])


def _worker_fn(samples: list[int], batchify_fn: Callable[..., Any], dataset: Any = None) -> bytes:
    return bytes(ForkingPickler.dumps(_thread_worker_fn(samples, batchify_fn, _worker_dataset)))


class _MultiWorkerIter:
    """Subclasses replace `_push_next`, so the attributes keep their names. Without `dataset`, results are pickles."""

    def __init__(
        self,
        worker_pool: Any,
        batchify_fn: Callable[..., Any],
        batch_sampler: Any,
        pin_memory: bool = False,
        pin_device_id: int = 0,
        worker_fn: Callable[..., Any] = _worker_fn,
        prefetch: int = 0,
        dataset: Any = None,
        data_loader: Any = None,
        timeout: float = 120,
    ) -> None:
        self._worker_pool, self._worker_fn, self._batchify_fn = worker_pool, worker_fn, batchify_fn
        self._batch_sampler, self._iter, self._dataset = batch_sampler, iter(batch_sampler), dataset
        self._pin_memory, self._pin_device_id, self._timeout = pin_memory, pin_device_id, timeout
        self._data_loader = data_loader  # which may own the pool
        self._data_buffer: dict[int, Any] = {}
        self._sent_idx = self._rcvd_idx = 0
        for _ in range(prefetch):
            self._push_next()

    def __len__(self) -> int:
        return len(self._batch_sampler)

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        self._push_next()
        if self._rcvd_idx == self._sent_idx:
            raise StopIteration
        pending = self._data_buffer.pop(self._rcvd_idx)
        self._rcvd_idx += 1
        try:
            result = pending.get(self._timeout)
        except multiprocessing.TimeoutError:
            raise MXNetError(f"A batch took over {self._timeout} s. Its worker may have died.") from None
        batch = pickle.loads(result) if self._dataset is None else result
        return _as_in_context(batch, cpu_pinned(self._pin_device_id)) if self._pin_memory else batch

    def next(self) -> Any:
        return self.__next__()

    def _push_next(self) -> None:
        if (samples := next(self._iter, None)) is not None:
            arguments = samples, self._batchify_fn, self._dataset
            self._data_buffer[self._sent_idx] = self._worker_pool.apply_async(self._worker_fn, arguments)
            self._sent_idx += 1
