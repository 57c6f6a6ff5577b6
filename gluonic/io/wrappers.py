"""Iterators that draw their batches from others."""

from collections.abc import Mapping, Sequence
from concurrent import futures
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic.io.base import BatchIter, DataBatch, DataDesc, described
from gluonic.util import is_np_array, is_np_shape, set_np

__all__ = ["PrefetchingIter", "ResizeIter"]


def _next_of(source: Any) -> Any:
    try:
        return source.next()
    except StopIteration:
        return None


class ResizeIter(BatchIter):
    """Gives `size` batches a pass, and restarts `data_iter` when it ends, and with `reset_internal` at `reset`."""

    def __init__(self, data_iter: Any, size: int, reset_internal: bool = True) -> None:
        super().__init__(data_iter.batch_size)
        self.data_iter, self.size, self.reset_internal, self.cur = data_iter, size, reset_internal, 0
        self.provide_data, self.provide_label = data_iter.provide_data, data_iter.provide_label
        if hasattr(data_iter, "default_bucket_key"):
            self.default_bucket_key = data_iter.default_bucket_key

    def reset(self) -> None:
        self.cur = 0
        if self.reset_internal:
            self.data_iter.reset()

    def _next_batch(self) -> Any:
        if self.cur >= self.size:
            return None
        self.cur += 1
        if (batch := _next_of(self.data_iter)) is None:
            self.data_iter.reset()
            if (batch := _next_of(self.data_iter)) is None:
                raise MXNetError("ResizeIter: the iterator has no batch, even after reset().")
        return batch


class PrefetchingIter(BatchIter):
    """Reads one batch ahead from each iterator, on a thread of its own, and joins their batches.

    `rename_data` and `rename_label` have, for each iterator, a dict from its names to new ones.
    """

    def __init__(
        self,
        iters: Any,
        rename_data: Sequence[Mapping[str, str]] | None = None,
        rename_label: Sequence[Mapping[str, str]] | None = None,
    ) -> None:
        self.iters = list(iters) if isinstance(iters, list | tuple) else [iters]
        if not self.iters:
            raise ValueError("PrefetchingIter needs at least one iterator.")
        self.n_iter, self.rename_data, self.rename_label = len(self.iters), rename_data, rename_label
        first = self.provide_data[0]
        super().__init__(first.shape[DataDesc.get_batch_axis(first.layout)])
        flags = is_np_shape() or is_np_array(), is_np_array()  # each thread has its own
        self._threads = futures.ThreadPoolExecutor(self.n_iter, "gluonic-prefetch", set_np, flags)
        self._read_ahead()

    @property
    def provide_data(self) -> list[DataDesc]:
        """The inputs of all the iterators."""
        return _renamed([source.provide_data for source in self.iters], self.rename_data)

    @property
    def provide_label(self) -> list[DataDesc]:
        """The labels of all the iterators."""
        return _renamed([source.provide_label for source in self.iters], self.rename_label)

    def reset(self) -> None:
        futures.wait(self._pending)
        for source in self.iters:
            source.reset()
        self._read_ahead()

    def _read_ahead(self) -> None:
        self._pending = [self._threads.submit(_next_of, source) for source in self.iters]

    def _next_batch(self) -> Any:
        batches = [pending.result() for pending in self._pending]
        if all(batch is None for batch in batches):
            return None
        if any(batch is None for batch in batches) or len({batch.pad or 0 for batch in batches}) > 1:
            raise MXNetError("PrefetchingIter: the iterators do not end together: give them as many samples.")
        self._read_ahead()
        data, labels = ([x for batch in batches for x in getattr(batch, part) or ()] for part in ("data", "label"))
        joined = DataBatch(data, labels, batches[0].pad, batches[0].index, getattr(batches[0], "bucket_key", None))
        for part, names in (("provide_data", self.rename_data), ("provide_label", self.rename_label)):
            given = zip(batches, self.iters, strict=True)
            setattr(joined, part, _renamed([getattr(b, part, None) or getattr(it, part) for b, it in given], names))
        return joined


def _renamed(shapes: list[Any], names: Sequence[Mapping[str, str]] | None) -> list[DataDesc]:
    return [
        DataDesc(renames.get(desc.name, desc.name), desc.shape, desc.dtype, desc.layout)
        for descs, renames in zip(shapes, names or [{}] * len(shapes), strict=True)
        for desc in described(descs or ())
    ]
