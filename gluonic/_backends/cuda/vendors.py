"""Choosing a method of cuBLAS or cuDNN for a product, and making sure that it is right.

A *path* is a kind of call, such as cuDNN's grouped data gradient in float16. The first time that a machine takes one,
its result is compared with our own kernel's, and the verdict is kept beside the compiled kernels.
"""

import contextlib
import functools
import importlib.util
import itertools
import time
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from gluonic._backends.cuda import tiling
from gluonic._backends.cuda.compiling import digest
from gluonic._backends.cuda.cublas import Cublas
from gluonic._backends.cuda.cudnn import Cudnn
from gluonic._backends.cuda.schedule import CudaSchedule
from gluonic._backends.cuda.tiling import Task
from gluonic._backends.schedule import ALIGNMENT
from gluonic._backends.views import View
from gluonic._base import dtypes, settings
from gluonic._base.errors import MXNetError, MXNetMemoryError
from gluonic._base.files import atomic_write
from gluonic._ext import engine
from gluonic._ext.lifetimes import Lifetimes, encoded
from gluonic._ext.plan import Plan

Method = Callable[[CudaSchedule, Task], View]

# Below this a product takes about as long as a launch, and ours needs no second launch for its epilogue.
FEWEST_FLOPS = 1 << 24
_CANDIDATES, _TRIALS = 8, 3
_AGREES = "agrees"
_verdicts: dict[Path, str] = {}
_winners: dict[object, int] = {}


class Library(Protocol):
    name: str
    binding: str  # the module to import
    version: int

    def __init__(self, card: Any) -> None: ...

    def path(self, task: Task) -> str: ...

    def methods(self, task: Task) -> Iterator[Method]:
        """Yield the ways in which the library can do the task, the likeliest to be fast first."""


@functools.cache
def _opened(kind: type[Library], card: Any) -> Library | None:
    if importlib.util.find_spec(kind.binding) is None:
        return None
    try:
        with card.current(f"starting {kind.name}"):
            return kind(card)
    except Exception as error:  # the bindings' errors have no common class
        _warn(f"{kind.name} cannot start on {card.context}: {error}")
        return None


def _verdict_folder() -> Path:
    return settings.kernel_cache() / "vendors"


def _warn(problem: str) -> None:
    warnings.warn(f"{problem}\ngluonic's own kernels take its place, and may be slower.", RuntimeWarning, stacklevel=1)


def choose(schedule: CudaSchedule, task: Task) -> Method | None:
    """Return a library's method for the task, or None if our own kernel is to do it."""
    if task.flops < FEWEST_FLOPS or not dtypes.is_float(task.a.dtype) or not settings.uses_vendor_libraries():
        return None
    card, searches = schedule.card, settings.autotunes() and task.geometry is not None
    library = _opened(Cudnn if task.geometry else Cublas, card)
    if library is None:
        return None
    path = f"{library.name} {library.version} {library.path(task)} on {card.name}"
    record = _verdict_folder() / digest(path)
    if record not in _verdicts:
        with contextlib.suppress(OSError, ValueError):
            _conclude(record, record.read_text())
    if _verdicts.get(record, _AGREES) != _AGREES:
        return None
    try:
        methods = list(itertools.islice(library.methods(task), _CANDIDATES if searches else 1))
        method = _fastest(schedule, task, methods) if searches and methods else next(iter(methods), None)
        if method is not None and record not in _verdicts:
            error = _relative_error(schedule, task, method)
            agrees = error <= _tolerance(task)
            _conclude(record, _AGREES if agrees else f"{path} is wrong by {error:.2g} of the largest result.", True)
    except MXNetMemoryError:  # no room for a trial now
        return None
    except Exception as error:
        _conclude(record, f"{path} failed: {error}", keeps=card.fault is not None)  # other failures may pass
        if card.fault is not None:
            raise
        return None
    return method if _verdicts.get(record) == _AGREES else None


def _conclude(record: Path, verdict: str, keeps: bool = False) -> None:
    if keeps:
        verdict += "" if verdict == _AGREES else f" Delete {record} to have it tried again."
        with contextlib.suppress(OSError, MXNetError):  # then the next process checks again
            record.parent.mkdir(parents=True, exist_ok=True)
            with atomic_write(record) as file:
                file.write(verdict.encode())
    _verdicts[record] = verdict
    if verdict != _AGREES:
        _warn(verdict)


def _tolerance(task: Task) -> float:
    """Far above rounding, with TF32's too, and far below the error of a wrong layout."""
    return {"float64": 1e-9, "bfloat16": 3e-2}.get(task.a.dtype.name, 5e-3)


class _Trial:
    """A plan of its own, in which methods run on random factors of the task's layout."""

    def __init__(self, like: CudaSchedule, task: Task) -> None:
        self.schedule, random = type(like)(0, 0), np.random.default_rng(0)
        self.task = task._replace(a=self._random_like(task.a, random), b=self._random_like(task.b, random))

    def _random_like(self, view: View, random: np.random.Generator) -> View:
        reaches = [(size - 1) * stride for size, stride in zip(view.shape, view.strides, strict=True)]
        memory = self.schedule.new((1 + sum(map(abs, reaches)),), view.dtype)
        # A prime period is as good a test as fresh numbers throughout, and much quicker to make.
        data = np.resize(random.uniform(-1, 1, 65521).astype(view.dtype), memory.size).view(np.uint8)
        self.schedule.call_python("fill", lambda address: self.schedule.card.upload(address, data), [], [memory])
        return memory.restrided(view.shape, view.strides, -sum(min(reach, 0) for reach in reaches))

    def then(self, function: Callable[..., object], *reads: View) -> None:
        token = self.schedule.new((1,), dtypes.uint8)  # a step that writes nothing would be dropped
        self.schedule.call_python("trial", lambda *addresses: function(*addresses[:-1]), reads, [token])

    def result_of(self, method: Method) -> np.ndarray:
        """Return an array that `run` fills."""
        out = self.schedule.row_major(method(self.schedule, self.task))
        result = np.empty(out.size, out.dtype)
        self.then(functools.partial(self.schedule.card.download, result.view(np.uint8)), out)
        return result

    def run(self) -> None:
        schedule = self.schedule
        arena_bytes = Lifetimes(schedule.steps).place_temporaries(schedule.arena_slot, ALIGNMENT)
        schedule.load_kernels()
        plan = Plan(encoded(schedule.steps), 0, 0, arena_bytes, bytes(schedule.constants))
        plan.card = schedule.card
        engine.finish(plan)


def _relative_error(schedule: CudaSchedule, task: Task, method: Method) -> float:
    trial = _Trial(schedule, task)
    results = trial.result_of(method), trial.result_of(tiling.multiply)
    trial.run()
    theirs, ours = (result.astype(dtypes.working(result.dtype), copy=False) for result in results)
    with np.errstate(all="ignore"):
        return float(np.abs(theirs - ours).max() / max(np.abs(ours).max(), 1))


def _fastest(schedule: CudaSchedule, task: Task, methods: Sequence[Method]) -> Method | None:
    key = schedule.card.name, task._replace(a=task.a.shape, b=task.b.shape), task.a.dtype, len(methods)  # type: ignore[arg-type]
    if key not in _winners:
        times = [_seconds(schedule, task, method) for method in (*methods, tiling.multiply)]
        _winners[key] = times.index(min(times))
    return [*methods, None][_winners[key]]


def _seconds(schedule: CudaSchedule, task: Task, method: Method) -> float:
    trial, clock = _Trial(schedule, task), []

    def read_clock() -> None:
        schedule.card.synchronize()
        clock.append(time.perf_counter())

    for _ in range(1 + _TRIALS):  # the first run loads the library's kernels
        method(trial.schedule, trial.task)
        trial.then(read_clock)
    trial.run()
    return min(np.diff(clock))
