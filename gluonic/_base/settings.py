"""What the environment decides. `docs/settings.md` describes each variable."""

import math
import os
from collections.abc import Sequence
from pathlib import Path

from gluonic._base.errors import MXNetError

MAX_THREADS = 256
_ENGINES = ("ThreadedEnginePerDevice", "ThreadedEngine", "NaiveEngine")


def choice(variable: str, allowed: Sequence[str], default: str) -> str:
    """Read a variable that takes one of a few values, in any case."""
    given = os.environ.get(variable, "").strip() or default
    for value in allowed:
        if value.lower() == given.lower():
            return value
    raise MXNetError(f"{variable} is {given!r}, which is not available here: set it to one of {', '.join(allowed)}.")


def uses_naive_engine() -> bool:
    return choice("MXNET_ENGINE_TYPE", _ENGINES, _ENGINES[0]) == "NaiveEngine"


def poisons_memory() -> bool:
    """Whether fresh buffers are filled with NaN, which exposes a kernel that reads what it has not written."""
    return choice("GLUONIC_POISON_MEMORY", ("0", "1"), "0") == "1"


def checks_finite() -> bool:
    """Whether the whole program runs under `debug.check_finite`."""
    return choice("GLUONIC_CHECK_FINITE", ("0", "1"), "0") == "1"


def shows_full_tracebacks() -> bool:
    """This is asked while an error is on its way, so a value that is not listed must not raise another."""
    return os.environ.get("GLUONIC_TRACEBACK", "").strip().lower() == "full"


def starts_profiler() -> bool:
    return choice("MXNET_PROFILER_AUTOSTART", ("0", "1"), "0") == "1"


def autotunes() -> bool:
    """Whether convolutions choose their methods by timing them. It is read at each use, as programs set it late."""
    return choice("MXNET_CUDNN_AUTOTUNE_DEFAULT", ("0", "1", "2"), "0") != "0"


def uses_vendor_libraries() -> bool:
    return choice("GLUONIC_VENDOR_LIBRARIES", ("0", "1"), "1") == "1"


def convolves_in_tf32() -> bool:
    """Whether float32 convolutions may round their factors to 10 bits of fraction, for the sake of tensor cores."""
    return choice("MXNET_CUDA_ALLOW_TENSOR_CORE", ("0", "1"), "1") == "1"


def multiplies_in_tf32() -> bool:
    return convolves_in_tf32() and choice("MXNET_CUDA_TENSOR_OP_MATH_ALLOW_CONVERSION", ("0", "1"), "0") == "1"


def pools_gpu_memory() -> bool:
    """Without the pool, each array is an allocation of its exact size, which lets a sanitizer see overruns."""
    return choice("MXNET_GPU_MEM_POOL_TYPE", ("Naive", "Round", "Unpooled"), "Round") != "Unpooled"


def kernel_cache() -> Path:
    default = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "gluonic")
    return Path(os.environ.get("GLUONIC_KERNEL_CACHE") or default)


def nvcc() -> str | None:
    import shutil

    home = Path(os.environ.get("CUDA_HOME") or "/usr/local/cuda")
    return shutil.which("nvcc") or shutil.which("nvcc", path=str(home / "bin"))


def image_library() -> str:
    return choice("GLUONIC_IMAGE_LIBRARY", ("auto", "opencv", "pillow"), "auto")


def initial_api() -> int:
    return int(choice("GLUONIC_API", ("1", "2"), "1"))


def usable_cores() -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    ranks = _count("MPI_LOCALNRANKS") or _count("OMPI_COMM_WORLD_LOCAL_SIZE") or 1  # on this host
    return min(cores, max(min(_machine_cores() if ranks > 1 else cores, _container_quota()) // ranks, 1))


def _machine_cores() -> int:
    """Those of the first process, which no launcher has bound to its share."""
    try:
        return len(os.sched_getaffinity(1))
    except (AttributeError, OSError):
        return os.cpu_count() or 1


def launched_ranks() -> int:
    """How many processes MPI's or Slurm's launcher has started together with this one."""
    return _count("PMI_SIZE") or _count("OMPI_COMM_WORLD_SIZE") or _count("SLURM_STEP_NUM_TASKS") or 1


def stall_seconds() -> int:
    return _count("HOROVOD_STALL_CHECK_TIME_SECONDS") or 60


def thread_count() -> int:
    """How many threads may compute at once: what the user asked for, else the cores that this process may use."""
    count = _count("OMP_NUM_THREADS") or usable_cores()
    return min(count, _count("MXNET_OMP_MAX_THREADS") or count, MAX_THREADS)


def _count(variable: str) -> int | None:
    text = os.environ.get(variable, "").split(",")[0].strip()  # OpenMP allows a list, for nested regions
    if text and not (text.isdecimal() and int(text) > 0):
        raise MXNetError(f"{variable} is {text!r}: set it to a positive number, or unset it.")
    return int(text) if text else None


def _container_quota() -> int:
    for files in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):  # cgroup v2, then v1
        try:
            quota, period = (int(word) for name in files for word in Path("/sys/fs/cgroup", name).read_text().split())
        except (OSError, ValueError):  # no such file, or the word "max"
            continue
        if quota > 0:
            return math.ceil(quota / period)
    return MAX_THREADS
