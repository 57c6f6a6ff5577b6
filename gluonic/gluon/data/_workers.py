"""The threads or processes that make a DataLoader's batches ahead of time, for one pass over the data."""

import collections
import contextlib
import itertools
import multiprocessing
import os
import pickle
import queue
import random
import signal
import sys
import threading
import traceback
import warnings
from collections.abc import Callable, Generator, Iterable
from multiprocessing.connection import Connection, wait
from typing import Any, NoReturn, TypeAlias

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._imaging import libraries
from gluonic.gluon.data._transport import SharedSlots
from gluonic.random import host_generator, seed, seed_augmentation_in_thread
from gluonic.util import is_np_array, is_np_shape, np_array, np_shape

_Outcome: TypeAlias = tuple[Any, BaseException | None]  # a batch, or why there is none
_STOP = object()


class _Workers:
    """Hands tasks to the workers in turn, so that the results come back in order and a seeded pass repeats."""

    def __init__(self, work: Callable[[Any], Any], count: int, timeout: float) -> None:
        self._work, self._count, self._timeout = work, count, timeout

    def map(self, tasks: Iterable[Any], prefetch: int) -> Generator[Any, None, None]:
        """Yield None once the first tasks are under way, and then the results."""
        busy: collections.deque[int] = collections.deque()
        numbered = enumerate(tasks)

        def hand_out(limit: int) -> bool:
            for number, task in itertools.islice(numbered, limit - len(busy)):
                busy.append(number % self._count)
                self._send(busy[-1], task, number % (prefetch + 1))
            return bool(busy)

        try:
            self._start(host_generator().integers(2**31, size=self._count).tolist())
            hand_out(prefetch)
            yield None
            while hand_out(prefetch + 1):
                yield self._result(busy.popleft())
        finally:  # reached too when the caller drops the iterator half-way
            self._stop()

    def _result(self, worker: int) -> Any:
        outcome = self._receive(worker)
        if outcome is None:
            raise MXNetError(f"DataLoader: a batch took over {self._timeout} s. If that is normal, raise timeout=.")
        batch, error = outcome
        if error is not None:
            raise error
        return batch

    def _start(self, seeds: list[int]) -> None:
        raise NotImplementedError

    def _send(self, worker: int, task: Any, slot: int) -> None:
        """No two tasks that are under way have the same `slot`."""
        raise NotImplementedError

    def _receive(self, worker: int) -> _Outcome | None:
        """Wait for a worker's next outcome, and return None at the time-out."""
        raise NotImplementedError

    def _stop(self) -> None:
        raise NotImplementedError


class Pass:
    """An iterator over the batches of workers, which start at once, and end when it does or is dropped."""

    def __init__(self, workers: _Workers, tasks: Any, prefetch: int) -> None:
        self._tasks, self._batches = tasks, workers.map(tasks, prefetch)
        next(self._batches)

    def __iter__(self) -> Any:
        return self

    def __next__(self) -> Any:
        return next(self._batches)

    def __len__(self) -> int:
        return len(self._tasks)

    def close(self) -> None:
        self._batches.close()

    next = __next__


class Threads(_Workers):
    def _start(self, seeds: list[int]) -> None:
        self._tasks: list[queue.SimpleQueue[Any]] = [queue.SimpleQueue() for _ in range(self._count)]
        self._outcomes: list[queue.SimpleQueue[_Outcome]] = [queue.SimpleQueue() for _ in range(self._count)]
        self._is_stopped = False
        for numbers in enumerate(seeds):
            threading.Thread(target=self._serve, args=(*numbers, is_np_shape(), is_np_array()), daemon=True).start()

    def _serve(self, worker: int, worker_seed: int, shape_flag: bool, array_flag: bool) -> None:
        seed_augmentation_in_thread(worker_seed)
        with np_shape(shape_flag), np_array(array_flag):  # the flags are per thread
            while (task := self._tasks[worker].get()) is not _STOP and not self._is_stopped:
                try:
                    self._outcomes[worker].put((self._work(task), None))
                except BaseException as error:
                    self._outcomes[worker].put((None, error))

    def _send(self, worker: int, task: Any, slot: int) -> None:
        self._tasks[worker].put(task)

    def _receive(self, worker: int) -> _Outcome | None:
        try:
            return self._outcomes[worker].get(timeout=self._timeout)
        except queue.Empty:
            return None

    def _stop(self) -> None:
        self._is_stopped = True
        for tasks in self._tasks:
            tasks.put(_STOP)


class Processes(_Workers):
    """Forked, so that the data set needs no pickling. Each has its own pipe, so none can block another by dying."""

    def _start(self, seeds: list[int]) -> None:
        self._owner = os.getpid()
        self._pipes: list[Connection] = []
        self._processes: list[Any] = []
        self._slots = SharedSlots()
        if "gluonic.image" in sys.modules:
            libraries.preload()
        context = multiprocessing.get_context("fork")
        for worker_seed in seeds:
            ours, theirs = context.Pipe()
            self._pipes.append(ours)
            process = context.Process(target=self._serve, args=(theirs, worker_seed), daemon=True)
            with theirs, warnings.catch_warnings():
                # Python warns of any other thread, but the engine's are idle and restarted across a fork.
                warnings.filterwarnings("ignore", ".*multi-threaded.*fork", DeprecationWarning)
                process.start()
            self._processes.append(process)

    def _serve(self, pipe: Connection, worker_seed: int) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the parent, which then ends its workers
        for inherited in self._pipes:  # open here, they would hide the parent's death
            inherited.close()
        for set_seed in (random.seed, np.random.seed, seed):  # or all workers would augment their samples alike
            set_seed(worker_seed)
        libraries.use_one_thread()
        tasks: queue.SimpleQueue[Any] = queue.SimpleQueue()
        threading.Thread(target=_listen, args=(pipe, tasks), daemon=True).start()
        with contextlib.suppress(OSError):  # the parent has gone
            while True:
                outcome = self._pickled_outcome(*tasks.get())
                sys.stdout.flush()  # the worker ends by being killed, which would lose what a transform printed
                pipe.send_bytes(outcome)

    def _pickled_outcome(self, task: Any, slot: int) -> Any:
        try:
            return self._slots.dumps((self._work(task), None), slot)
        except Exception as error:
            trace = traceback.format_exc()
            try:
                portable = pickle.loads(pickle.dumps(error))
            except Exception:
                portable = MXNetError(f"{type(error).__name__}: {error}")
            return pickle.dumps((None, (portable, trace)))

    def _send(self, worker: int, task: Any, slot: int) -> None:
        try:
            self._pipes[worker].send((task, slot))
        except OSError:
            self._report_death(worker)

    def _receive(self, worker: int) -> _Outcome | None:
        sentinels = [process.sentinel for process in self._processes]
        ready = wait([self._pipes[worker], *sentinels], self._timeout)
        for other, sentinel in enumerate(sentinels):
            if sentinel in ready:
                self._report_death(other)
        if not ready:
            return None
        try:
            message = self._pipes[worker].recv_bytes()
        except (EOFError, OSError):
            self._report_death(worker)
        batch, failure = pickle.loads(message)
        if failure is None:
            return batch, None
        error, trace = failure
        error.__cause__ = MXNetError(f"The DataLoader's worker failed here:\n{trace}")
        return None, error

    def _report_death(self, worker: int) -> NoReturn:
        process = self._processes[worker]
        process.join(2)
        code = process.exitcode
        how = (
            f"was killed by signal {-code} ({signal.strsignal(-code)})" if code and code < 0 else f"exited with {code}"
        )
        likely = " That is how the system ends a process when memory runs out." if code == -signal.SIGKILL else ""
        raise MXNetError(
            f"DataLoader: worker {worker} died: process {process.pid} {how}.{likely} "
            "Use fewer workers or smaller batches, or num_workers=0 to see the failure in this process."
        ) from None

    def _stop(self) -> None:
        if os.getpid() != self._owner:  # another loader's worker is collecting its copy of this iterator
            return
        for process in self._processes:
            process.kill()
        for process in self._processes:
            process.join()
        for pipe in self._pipes:
            pipe.close()
        self._slots.close()


def _listen(pipe: Connection, tasks: queue.SimpleQueue[Any]) -> None:
    """Take tasks as they come, or the parent could block on sending one while the worker blocks on sending a batch."""
    try:
        while True:
            tasks.put(pipe.recv())
    except (EOFError, OSError):
        os._exit(0)
