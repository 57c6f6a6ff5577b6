"""Starting and stopping, the ranks and their sets, and the timeline."""

import atexit
import importlib.util
import itertools
import json
from collections.abc import Sequence
from typing import Any

from gluonic import _job
from gluonic._base.errors import MXNetValueError
from gluonic._base.files import FilePath, atomic_write


class ProcessSet:
    """Some of the ranks, given as a list or as an mpi4py communicator. Pass it to `init` or `add_process_set`."""

    process_set_id: int | None = None
    _group: _job.Group | None = None

    def __init__(self, ranks_or_comm: Any) -> None:
        is_comm = hasattr(ranks_or_comm, "Get_rank")
        self.mpi_comm: Any = ranks_or_comm if is_comm else None
        self.ranks: Any = None if is_comm else sorted(map(int, ranks_or_comm))

    def __repr__(self) -> str:
        return f"ProcessSet(process_set_id={self.process_set_id}, ranks={self.ranks})"

    def size(self) -> int | None:
        """Return the number of ranks, or None before the set is added."""
        return None if self.process_set_id is None else len(self.ranks or ())

    def rank(self) -> int | None:
        """Return this process's rank in the set, -1 if it is outside, or None before the set is added."""
        return None if self.process_set_id is None else self._group.rank if self._group else -1

    def included(self) -> bool | None:
        """Whether this process is in the set, or None before the set is added."""
        return None if self.process_set_id is None else self._group is not None


global_process_set = ProcessSet([])
_added: list[ProcessSet] = []
_timeline: list[tuple[FilePath, bool]] = []


def group_of(process_set: ProcessSet = global_process_set) -> _job.Group:
    if not is_initialized():
        raise MXNetValueError("Horovod has not been initialized: call hvd.init() first.")
    if process_set._group is None:
        cause = "has not been added" if process_set.process_set_id is None else f"does not include rank {rank()}"
        raise MXNetValueError(f"{process_set} {cause}: check add_process_set, and included().")
    return process_set._group


def init(comm: Any = None, process_sets: Sequence[ProcessSet] | str | None = None) -> None:
    """Join the job: all ranks, or those of `comm`, a list or an mpi4py communicator. Sets may be added later."""
    if is_initialized():
        return
    if comm is None:
        group = _job.world()
    elif hasattr(comm, "Get_rank"):
        _job.mpi()
        group = _job.Group(comm.Dup())
    elif (group := _job.world().subgroup(list(comm))) is None:  # type: ignore[assignment]
        raise MXNetValueError(f"hvd.init: this is rank {_job.world().rank}, which is not among {list(comm)}.")
    global_process_set._group, global_process_set.process_set_id = group, 0
    global_process_set.ranks = list(range(group.size))
    _job.data_parallel[:] = [group]
    for process_set in () if process_sets == "dynamic" else process_sets or ():
        add_process_set(process_set)


def shutdown() -> None:
    """Undo `init`, and write the timeline if one is being recorded."""
    if _timeline:
        stop_timeline()
    for process_set in (global_process_set, *_added):
        process_set._group = process_set.process_set_id = None
    _added.clear()
    _job.data_parallel.clear()


def is_initialized() -> bool:
    """Whether `init` has been called, and `shutdown` not since."""
    return global_process_set._group is not None


def add_process_set(process_set: Any) -> ProcessSet:
    """Make a `ProcessSet`, or a list of ranks, ready for use. Every rank calls this, even one outside the set."""
    group = group_of()
    process_set = process_set if isinstance(process_set, ProcessSet) else ProcessSet(process_set)
    if (comm := process_set.mpi_comm) is not None:
        process_set.ranks = sorted(comm.group.Translate_ranks(None, group.comm.group))
    with group.meeting("add_process_set", process_set.ranks if comm is None else "a communicator"):
        if any(process_set.ranks == other.ranks for other in (global_process_set, *_added)):
            raise MXNetValueError(f"There is a set of the ranks {process_set.ranks} already: use that one.")
        process_set._group = group.subgroup(process_set.ranks)
    taken = {other.process_set_id for other in _added}
    process_set.process_set_id = next(number for number in itertools.count(1) if number not in taken)
    _added.append(process_set)
    return process_set


def remove_process_set(process_set: ProcessSet) -> bool:
    """Undo `add_process_set`, and return whether there was anything to undo."""
    if process_set not in _added:
        return False
    _added.remove(process_set)
    process_set._group = process_set.process_set_id = None
    return True


def rank() -> int:
    """Return this process's number."""
    return group_of().rank


def size() -> int:
    """Return the number of processes."""
    return group_of().size


def local_rank() -> int:
    """Return this process's number on its host."""
    return group_of().local_rank


def local_size() -> int:
    """Return the number of processes on this host."""
    return group_of().local_size


def cross_rank() -> int:
    """Return this process's number among those of its local rank."""
    return group_of().cross_rank


def cross_size() -> int:
    """Return the number of processes of this local rank."""
    return group_of().cross_size


def is_homogeneous() -> bool:
    """Whether all hosts run equally many processes."""
    return group_of().is_homogeneous


def mpi_threads_supported() -> bool:
    """Whether several threads may call MPI at once."""
    return group_of().comm is None or _job.mpi().Query_thread() == _job.mpi().THREAD_MULTIPLE


def mpi_built() -> bool:
    """Whether mpi4py is installed."""
    return importlib.util.find_spec("mpi4py") is not None


def cuda_built() -> bool:
    """Whether PyCUDA is installed."""
    return importlib.util.find_spec("pycuda") is not None


def nccl_built() -> bool:
    """Whether nccl4py is installed."""
    return importlib.util.find_spec("nccl") is not None


def _absent() -> bool:
    """Return False: gluonic does not use this library."""
    return False


mpi_enabled = mpi_built
gloo_built = gloo_enabled = ddl_built = ccl_built = rocm_built = _absent


def start_timeline(file_path: FilePath, mark_cycles: bool = False) -> None:
    """Have rank 0 record its operations, for ui.perfetto.dev. `mark_cycles` marks the start of each step."""
    if _timeline:
        stop_timeline()
    group_of().timeline = []
    _timeline.append((file_path, mark_cycles))
    atexit.register(stop_timeline)


def stop_timeline() -> None:
    """Write the timeline. Each operation shows its wait for the other ranks, and then its work."""
    atexit.unregister(stop_timeline)
    group, events = group_of(), list[dict[str, Any]]()
    records, group.timeline = group.timeline or [], None
    if not _timeline:
        return
    path, marks_cycles = _timeline.pop()
    for name, began, met, ended in records:
        for part, start, end in ((f"waiting for {name}", began, met), (name, met, ended)):
            events.append({"name": part, "ph": "X", "pid": 0, "tid": 0, "ts": 1e6 * start, "dur": 1e6 * (end - start)})
        if marks_cycles and name == "a step":
            events.append({"name": "cycle", "ph": "i", "pid": 0, "tid": 0, "ts": 1e6 * began})
    if group.rank == 0:
        with atomic_write(path) as file:
            file.write(json.dumps(events).encode())
