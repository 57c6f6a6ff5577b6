"""Joining the job, and leaving it so that no rank is left waiting."""

import atexit
import functools
import importlib
import os
import sys
import threading
import time
from typing import Any

import numpy as np

from gluonic._base import settings
from gluonic._base.errors import MXNetError
from gluonic._job import group

_joining = threading.Lock()
_world: list[group.Group] = []
data_parallel: list[group.Group] = []  # the one that shares a batch, if any


@functools.cache
def mpi() -> Any:
    """Return mpi4py's `MPI`, started. From now on, an uncaught exception ends every rank."""
    try:
        module = importlib.import_module("mpi4py.MPI")
    except (ImportError, RuntimeError) as error:
        raise MXNetError(
            f"Training on several ranks needs MPI: install gluonic with its `mpi` extra. ({error})"
        ) from None
    earlier_hook, process = sys.excepthook, os.getpid()

    def abort(*exception: Any) -> None:
        if os.getpid() != process or module.Is_finalized():
            return earlier_hook(*exception)
        print(f"Rank {module.COMM_WORLD.rank} failed, which ends the job:", file=sys.stderr)
        earlier_hook(*exception)
        sys.stdout.flush()
        sys.stderr.flush()
        time.sleep(0.2)  # for the launcher to pass that on before it kills all
        module.COMM_WORLD.Abort(1)

    def leave() -> None:
        if os.getpid() == process and not module.Is_finalized():
            group.leave_all()

    if module.COMM_WORLD.size > 1:
        sys.excepthook = abort
        atexit.register(leave)
    return module


def world() -> group.Group:
    """Return all the ranks. A process that no launcher started is a job of one, and needs no MPI."""
    with _joining:
        if not _world:
            _world.append(_joined())
    return _world[0]


def sum_over_ranks(values: np.ndarray) -> np.ndarray:
    """Return the sum over the ranks that train together, once `horovod.init` or a store has named them."""
    total = values.copy()
    for ranks in data_parallel:
        with ranks.meeting("SyncBatchNorm", f"{values.size} sums"):
            ranks.reduce(total)
    return total


def _joined() -> group.Group:
    if "DMLC_ROLE" in os.environ:
        raise MXNetError(
            "DMLC_ROLE is set, as by MXNet's launch.py, but gluonic has no servers or scheduler. "
            "Start the workers alone, with `mpiexec -n WORKERS python SCRIPT`."
        )
    if (launched := settings.launched_ranks()) == 1 and "mpi4py.MPI" not in sys.modules:
        return group.Group(None)
    if (size := mpi().COMM_WORLD.size) < launched:
        raise MXNetError(
            f"The launcher started {launched} ranks, but MPI sees {size}. "
            "Use the mpiexec of the MPI that mpi4py loads; under Slurm, try `srun --mpi=pmi2`."
        )
    return group.Group(mpi().COMM_WORLD.Dup())
