"""The stores of a synchronous job, in which every rank holds all values and takes the same steps."""

from collections.abc import Sequence
from typing import Any

from gluonic import _job
from gluonic.kvstore import _collectives
from gluonic.kvstore.base import KVStoreBase, copy_to_all, listed, summed
from gluonic.kvstore.kvstore import KVStore
from gluonic.ndarray.ndarray import NDArray

__all__ = ["Horovod"]


class Ranked(KVStoreBase):
    """A store of which each rank of the job has one."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._group = _job.world()

    @property
    def rank(self) -> int:
        return self._group.rank

    @property
    def num_workers(self) -> int:
        return self._group.size

    def _barrier(self) -> None:
        with self._group.meeting("barrier"):
            pass


class InStep(Ranked):
    """A trainer needs none of such a store's arrays, but only has it sum gradients."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        _job.data_parallel[:] = _job.data_parallel or [self._group]

    def _sum_over_ranks(self, keys: Sequence[Any], arrays: Sequence[NDArray]) -> None:
        _collectives.allreduce(self._group, arrays, keys)


class SyncStore(InStep, KVStore):
    """`init` takes rank 0's value, and `push` sums over all ranks. Each must call them alike."""

    def init(self, key: Any, value: Any) -> None:
        super().init(key, value)
        keys = [*dict.fromkeys(listed(key))]
        _collectives.broadcast(self._group, [self._values[each] for each in keys], keys, 0)

    def _sums(self, given: dict[Any, list[NDArray]]) -> list[NDArray]:
        sums = [summed(arrays).detach().as_nd_ndarray().copy() for arrays in given.values()]
        self._sum_over_ranks(list(given), sums)
        return sums

    def _sum_over_ranks(self, keys: Sequence[Any], arrays: Sequence[NDArray]) -> None:
        if self._compression is None or not self._compression.is_on:
            return super()._sum_over_ranks(keys, arrays)
        compression = self._compression
        with self._group.meeting("push", *map(_collectives.described, keys, arrays), compression.settings):
            for key, array in zip(keys, arrays, strict=True):
                codes, _ = self._group.gather_rows(compression.packed(key, array)[None])
                summed([compression.unpacked(row, array) for row in codes]).copyto(array)


@KVStoreBase.register
class Horovod(InStep):
    """Sums and broadcasts over the ranks, and keeps nothing."""

    @property
    def type(self) -> str:
        return "horovod"

    @property
    def local_rank(self) -> int:
        """This worker's number among those of its host."""
        return self._group.local_rank

    @staticmethod
    def is_capable(capability: str) -> bool:
        return not KVStore.is_capable(capability)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        shared = listed(value)[0].detach().copy()
        _collectives.broadcast(self._group, [shared], [key], 0)
        copy_to_all(shared, listed(out))

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        total = summed(listed(value)).detach()
        total = total if out is None else total.copy()
        self._sum_over_ranks([key], [total])
        copy_to_all(total, listed(value if out is None else out))
