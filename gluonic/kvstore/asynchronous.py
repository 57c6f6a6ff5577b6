"""`dist_async`: each rank owns a share of the keys, and a thread of its own applies pushes to them as they arrive."""

import contextlib
import importlib
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gluonic import _job, autograd
from gluonic import ndarray as nd
from gluonic._base.context import cpu
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic._ext import engine
from gluonic.kvstore import _collectives
from gluonic.kvstore.base import listed, summed
from gluonic.kvstore.distributed import Ranked
from gluonic.kvstore.kvstore import KVStore
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer import Updater

_REQUEST, _REPLY = 1, 2


def _await(request: Any) -> None:
    _job.wait_politely(lambda: request.test()[0])


def _parcel(array: NDArray) -> Any:
    """Return an array as it travels: as NumPy's, or if it is row-sparse, as its rows and their numbers."""
    return (array.data.asnumpy(), array.indices.asnumpy()) if array.stype == "row_sparse" else array.asnumpy()


def _opened(parcel: Any, like: NDArray) -> NDArray:
    if isinstance(parcel, tuple):
        return nd.sparse.row_sparse_array(parcel, like.shape, cpu(), like.dtype)
    return nd.array(parcel, cpu(), parcel.dtype).reshape(like.shape)


class _Share(KVStore):
    """The keys that a rank owns. Its methods `push_parcels`, `pull_parcels` and `states` answer requests."""

    def push_parcels(self, parcels: dict[Any, Any], rescale: float | None, are_packed: bool) -> None:
        assert self._compression is not None or not are_packed
        unpack: Any = self._compression.unpacked if self._compression and are_packed else _opened
        arrays = [unpack(parcel, self._values[key]) for key, parcel in parcels.items()]
        if not isinstance(self._updater, Updater):
            return self._apply(list(parcels), arrays)
        # The sender's batch size and loss scale count, while this rank's own thread goes on setting its optimizer's.
        optimizer, before = self._updater.optimizer, dict(vars(self._updater.optimizer))
        self._updater.optimizer = twin = object.__new__(type(optimizer))
        vars(twin).update(before, rescale_grad=rescale)
        try:
            self._apply(list(parcels), arrays)
        finally:
            del vars(twin)["rescale_grad"]
            vars(optimizer).update({name: new for name, new in vars(twin).items() if new is not before.get(name)})
            self._updater.optimizer = optimizer

    def pull_parcels(self, wanted: dict[Any, np.ndarray | None]) -> dict[Any, Any]:
        """Return each key's whole array, or some of its rows."""
        parcels = {}
        for key, rows in wanted.items():
            array = self._values[key]
            parcels[key] = _parcel(
                array if rows is None else array.tostype("row_sparse").retain(nd.array(rows, cpu(), "int64"))
            )
        return parcels

    def states(self) -> bytes:
        return self._own_updater().get_states(dump_optimizer=True)


class AsyncStore(Ranked, KVStore):
    """`init`, `set_optimizer` and `set_gradient_compression` are for all ranks together. Pushes and pulls wait for no
    rank's own work. `_values` has the arrays as they were last pulled.
    """

    def __init__(self, handle: str) -> None:
        super().__init__(handle)
        self._share, self._serving, self._asking = _Share(), threading.Lock(), threading.Lock()
        self._owners: dict[Any, int] = {}
        self._loads = [0] * self.num_workers
        if self.num_workers > 1:
            if _job.mpi().Query_thread() != _job.mpi().THREAD_MULTIPLE:
                raise MXNetError(
                    "dist_async needs an MPI that several threads may call: use dist_sync, or another MPI."
                )
            with self._group.meeting("the creation of dist_async"):
                self._comm = importlib.import_module("mpi4py.util.pkl5").Intracomm(self._group.comm.Dup())
            self._is_over = False
            self._server = threading.Thread(target=self._serve, name="gluonic-kvstore", daemon=True)
            self._server.start()
            self._group.after_leaving.append(self._stop)

    def _stop(self) -> None:
        self._is_over = True
        self._server.join()

    def _serve(self) -> None:
        status = _job.mpi().Status()
        try:
            while True:
                _job.wait_politely(lambda: self._is_over or self._comm.iprobe(tag=_REQUEST, status=status), spins=False)
                if self._is_over:
                    return
                answer = self._answer(self._comm.recv(source=status.source, tag=_REQUEST))
                sending = self._comm.isend(answer, status.source, _REPLY)
                _await(sending)
        except BaseException:
            sys.excepthook(*sys.exc_info())  # which ends the job

    def _answer(self, request: Sequence[tuple[Any, ...]]) -> Any:
        """Call some of the share's methods, ahead of whatever this rank has queued, and return the last result."""
        with self._serving, autograd.pause(), cpu(), _ahead_of_the_queue():
            return [getattr(self._share, method)(*arguments) for method, *arguments in request][-1]

    def _ask(self, requests: dict[int, list[tuple[Any, ...]]]) -> list[Any]:
        """Return each rank's answer to its request."""
        with self._asking:
            others = [rank for rank in requests if rank != self.rank]
            sending = [self._comm.isend(requests[rank], rank, _REQUEST) for rank in others]
            answers = {self.rank: self._answer(requests[self.rank])} if self.rank in requests else {}
            while others:
                _job.wait_politely(lambda: any(self._comm.iprobe(rank, _REPLY) for rank in others))
                others.remove(rank := next(rank for rank in others if self._comm.iprobe(rank, _REPLY)))
                answers[rank] = self._comm.recv(source=rank, tag=_REPLY)
            for request in sending:
                _await(request)
        return [answers[rank] for rank in requests]

    def _by_owner(self, items: dict[Any, Any]) -> dict[int, dict[Any, Any]]:
        grouped: dict[int, dict[Any, Any]] = {}
        for key, item in items.items():
            grouped.setdefault(self._owners[key], {})[key] = item
        return grouped

    def _exchange(self, pushed: dict[Any, list[NDArray]], wanted: dict[Any, np.ndarray | None]) -> None:
        """Push some keys and then pull some into `_values`, in one round trip to each owner."""
        compression = self._compression if self._compression and self._compression.is_on else None
        pack: Callable[[Any, NDArray], Any] = compression.packed if compression else lambda key, array: _parcel(array)
        rescale = self._updater.optimizer.rescale_grad if isinstance(self._updater, Updater) else None
        with autograd.pause():
            parcels = self._by_owner({key: pack(key, summed(arrays).detach()) for key, arrays in pushed.items()})
            requests = {rank: [("push_parcels", each, rescale, bool(compression))] for rank, each in parcels.items()}
            for rank, keys in self._by_owner(wanted).items():
                requests.setdefault(rank, []).append(("pull_parcels", keys))  # type: ignore[arg-type]
            for answer in filter(None, self._ask(requests)):
                self._values.update({key: _opened(parcel, self._values[key]) for key, parcel in answer.items()})

    def init(self, key: Any, value: Any) -> None:
        super().init(key, value)
        keys = [*dict.fromkeys(listed(key))]
        _collectives.broadcast(self._group, [self._values[each] for each in keys], keys, 0)
        for each in keys:
            if each not in self._owners:
                self._owners[each] = owner = self._loads.index(min(self._loads))
                self._loads[owner] += self._values[each].size
            if self._owners[each] == self.rank:
                with self._serving:
                    self._share._values[each] = self._values[each].copyto(cpu())
                    self._share._values[each].wait_to_read()
        self._barrier()

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        self._exchange(self._by_key("push", key, value), {})

    def pull(self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        self._exchange({}, dict.fromkeys(self._by_key("pull", key, out)))
        super().pull(key, out, priority, ignore_sparse)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        given = self._by_key("pushpull", key, value)
        self._exchange(given, dict.fromkeys(given))
        super().pull(key, value if out is None else out, priority, ignore_sparse=False)

    def _refresh_rows(self, wanted: dict[Any, list[NDArray]]) -> None:
        numbers = {key: np.concatenate([rows.asnumpy().ravel() for rows in lists]) for key, lists in wanted.items()}
        self._exchange({}, {key: np.unique(rows.astype(np.int64)) for key, rows in numbers.items()})

    def set_gradient_compression(self, compression_params: Any) -> None:
        super().set_gradient_compression(compression_params)
        with self._group.meeting("set_gradient_compression", self._compression and self._compression.settings):
            self._share._compression = self._compression
        self._barrier()

    def _set_updater(self, updater: Callable[[Any, NDArray, NDArray], Any]) -> None:
        with self._serving:
            self._updater = self._share._updater = updater
        self._barrier()

    def save_optimizer_states(self, fname: FilePath, dump_optimizer: bool = False) -> None:
        """Gather the states of all keys into one file. Any one rank can do that alone."""
        whole, counts = Updater(self._own_updater().optimizer), dict[Any, int]()
        for answer in self._ask({rank: [("states",)] for rank in range(self.num_workers)}):
            part = Updater(whole.optimizer)
            part.set_states(answer)
            whole.states.update(part.states)
            counts.update({key: part.optimizer._index_update_count.get(key, 0) for key in part.states})
            whole.optimizer = part.optimizer
        whole.optimizer._index_update_count.update(counts)
        whole.optimizer.num_update = max([whole.optimizer.num_update, *counts.values()])
        whole._save(fname, dump_optimizer)

    def load_optimizer_states(self, fname: FilePath) -> None:
        """Every rank calls this, and takes the states of its keys."""
        with self._serving:
            super().load_optimizer_states(fname)
        self._barrier()


@contextlib.contextmanager
def _ahead_of_the_queue() -> Iterator[None]:
    engine.skip_the_queue(True)
    try:
        yield
    finally:
        engine.skip_the_queue(False)
