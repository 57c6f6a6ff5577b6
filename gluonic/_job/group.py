"""A group of ranks, and its collective operations on NumPy arrays.

Each operation begins with a *meeting*: every rank sends every other a digest of what it is about to do. That finds
ranks that disagree, have ended or are late, all of which would hang MPI's own calls or corrupt their results.
"""

from __future__ import annotations

import contextlib
import hashlib
import importlib
import itertools
import threading
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gluonic._base import settings
from gluonic._base.errors import MXNetError

_DIGEST_BYTES = 16
_FAREWELL = bytes(_DIGEST_BYTES)
_PIECE_BYTES = 2 << 20  # of a reduction, which is twice as fast while its buffers stay in the cache
_MOST_BYTES = 1 << 30  # of a message, since MPI counts in 32 bits
_SPIN_SECONDS, _LONGEST_NAP = 1e-4, 1e-3

_groups: list[Group] = []


class RankError(MXNetError):
    """The ranks do not go together."""


def wait_politely(is_done: Callable[[], object], spins: bool = True) -> None:
    """Poll with naps, as MPI's own waits would spin on a core that kernels need, and answer no signals."""
    start = time.monotonic()
    while not is_done():
        if (waited := time.monotonic() - start) > _SPIN_SECONDS or not spins:
            time.sleep(min(waited / 8, _LONGEST_NAP))


def _pieces(data: np.ndarray, most_bytes: int) -> list[np.ndarray]:
    flat, step = data.reshape(-1), most_bytes // data.itemsize
    return [flat[start : start + step] for start in range(0, flat.size, step)]


def _ranks(numbers: Sequence[int]) -> str:
    return f"rank{'s' * (len(numbers) > 1)} {', '.join(map(str, sorted(numbers)))}"


class Group:
    """The ranks of a communicator, or for None, this process alone. All of them must make the same calls in order."""

    def __init__(self, comm: Any) -> None:
        self.comm, self.rank, self.size = comm, 0, 1
        self.local_rank, self.local_size, self.cross_rank, self.cross_size = 0, 1, 0, 1
        self.is_homogeneous = True
        self.after_leaving: list[Callable[[], None]] = []
        self.timeline: list[tuple[str, float, float, float]] | None = None  # when each began, met and ended
        self._lock, self._ended = threading.RLock(), set[int]()
        if comm is not None:
            self._mpi, self.rank, self.size = importlib.import_module("mpi4py.MPI"), comm.rank, comm.size
            local = comm.Split_type(self._mpi.COMM_TYPE_SHARED)
            across = comm.Split(local.rank)
            self.local_rank, self.local_size = local.rank, local.size
            self.cross_rank, self.cross_size = across.rank, across.size
            self.is_homogeneous = len(set(comm.allgather(local.size))) == 1
            local.Free()
            across.Free()
            _groups.append(self)
        self._others = [rank for rank in range(self.size) if rank != self.rank]

    def subgroup(self, ranks: Sequence[int]) -> Group | None:
        """Return the group of some ranks to those ranks, which alone need to call this."""
        if len(set(ranks)) < len(ranks) or not ranks or not all(0 <= rank < self.size for rank in ranks):
            raise RankError(f"{list(ranks)} must be different ranks, of the {self.size} from 0.")
        if self.rank not in ranks:
            return None
        return Group(self.comm and self.comm.Create_group(self.comm.group.Incl(list(ranks))))

    @contextlib.contextmanager
    def meeting(self, operation: str, *terms: object) -> Iterator[None]:
        """Wait for all ranks, and check that they are in the same operation with equal terms."""
        with self._lock:
            began = time.monotonic()
            if self._others:
                self._agree([operation, *map(str, terms)])
            met = time.monotonic()
            yield
            if self.timeline is not None:
                self.timeline.append((operation, began, met, time.monotonic()))

    def _agree(self, terms: list[str]) -> None:
        own = hashlib.blake2b("\0".join(terms).encode(), digest_size=_DIGEST_BYTES).digest()
        what = " of ".join(terms[:2])
        digests = {} if self._ended else self._exchange(own, what)
        if self._ended:
            raise RankError(
                f"{what}: {_ranks([*self._ended])} ended before this. All ranks must take the same number of steps: "
                "give them shards of one length."
            )
        if set(digests.values()) != {own}:
            raise RankError(_disagreement(self.comm.allgather(terms)))

    def _exchange(self, own: bytes, what: str) -> dict[int, bytes]:
        digests = {rank: bytearray(own) for rank in self._others}
        awaited = {rank: self.comm.Irecv(digest, rank) for rank, digest in digests.items()}
        sent = [self.comm.Isend(own, rank) for rank in self._others]
        began, patience = time.monotonic(), settings.stall_seconds()
        stall = patience

        def have_come() -> bool:
            nonlocal stall
            for rank in [rank for rank, request in awaited.items() if request.Test()]:
                del awaited[rank]
                self._ended.update([rank] * (digests[rank] == _FAREWELL))
            if awaited and time.monotonic() - began > stall:
                message = f"Rank {self.rank} is stalled in {what}, waiting for {_ranks([*awaited])}, for {stall} s."
                warnings.warn(message, stacklevel=1)
                stall += patience
            return not awaited or bool(self._ended)

        try:
            wait_politely(have_come)
        finally:
            for request in awaited.values():  # or they would swallow the farewells
                request.Cancel()
            self._mpi.Request.Waitall([*awaited.values(), *sent])
            self._ended.update(rank for rank in awaited if digests[rank] == _FAREWELL)
        return {rank: bytes(digest) for rank, digest in digests.items()}

    def pause(self) -> None:
        """Within a meeting, wait for the ranks that are still computing."""
        if self._others:
            wait_politely(self.comm.Ibarrier().Test)

    def reduce(self, data: np.ndarray, operation: str = "SUM") -> None:
        """Within a meeting, combine the ranks' arrays in place. `operation` is MPI's name for it."""
        for piece in _pieces(data, _PIECE_BYTES) if self._others else ():
            self.comm.Allreduce(self._mpi.IN_PLACE, piece, getattr(self._mpi, operation))

    def broadcast(self, data: np.ndarray, root: int) -> None:
        for piece in _pieces(data, _MOST_BYTES) if self._others else ():
            self.comm.Bcast(piece.view(np.uint8), root)

    def gather_objects(self, own: Any) -> list[Any]:
        return self.comm.allgather(own) if self._others else [own]

    def broadcast_object(self, own: Any, root: int) -> Any:
        return self.comm.bcast(own, root) if self._others else own

    def exchange_rows(self, data: np.ndarray, counts: Sequence[int]) -> tuple[np.ndarray, list[int]]:
        """Send each rank its count of consecutive rows. Return the rows received, and their counts."""
        if not self._others:
            return data.copy(), list(counts)
        received = self.comm.alltoall(list(counts))
        out = np.empty((sum(received), *data.shape[1:]), data.dtype)
        with self._rows_of(data) as row:
            self.comm.Alltoallv([_raw(data), counts, row], [_raw(out), received, row])
        return out, received

    def gather_rows(self, data: np.ndarray) -> tuple[np.ndarray, list[int]]:
        """Return the rows of all ranks, and each one's count."""
        if not self._others:
            return data.copy(), [len(data)]
        counts = self.gather_objects(len(data))
        out = np.empty((sum(counts), *data.shape[1:]), data.dtype)
        with self._rows_of(data) as row:
            self.comm.Allgatherv([_raw(data), len(data), row], [_raw(out), counts, row])
        return out, counts

    @contextlib.contextmanager
    def _rows_of(self, data: np.ndarray) -> Iterator[Any]:
        row = self._mpi.BYTE.Create_contiguous(data.itemsize * int(np.prod(data.shape[1:]))).Commit()
        try:
            yield row
        finally:
            row.Free()


def _raw(data: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(data).reshape(-1).view(np.uint8)


def _disagreement(everyones: list[list[str]]) -> str:
    """Show the first term on which ranks differ, with the ranks that hold each view of it."""
    views = next(each for each in itertools.zip_longest(*everyones, fillvalue="nothing more") if len(set(each)) > 1)
    holders = {view: [rank for rank, own in enumerate(views) if own == view] for view in views}
    lines = "".join(f"\n  {_ranks(ranks)}: {view}" for view, ranks in holders.items())
    return f"The ranks disagree in {everyones[0][0]}. Each must make the same calls, in the same order:{lines}"


def leave_all() -> None:
    """Tell the others that this rank has ended, and wait for theirs. Its threads serve them until then."""
    sent = [group.comm.Isend(_FAREWELL, rank) for group in _groups for rank in group._others]
    for group in _groups:
        for rank in set(group._others) - group._ended:
            digest = bytearray(b"?" * _DIGEST_BYTES)
            while digest != _FAREWELL:
                wait_politely(group.comm.Irecv(digest, rank).Test, spins=False)
    for request in sent:
        request.Wait()
    for group in _groups:
        for function in group.after_leaving:
            function()
