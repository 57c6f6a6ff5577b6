"""Watching the arrays inside executors."""

import logging
import math
import re
from collections.abc import Callable
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic.executor import Executor
from gluonic.ndarray.ndarray import NDArray

__all__ = ["Monitor"]


def _root_mean_square(array: NDArray) -> NDArray:
    return nd.norm(array.astype("float32")) / math.sqrt(array.size)


class Monitor:
    """Every `interval` batches, sums up each output, gradient and argument whose name matches `pattern`.

    `stat_func` maps an array to an array or a list of them: by default its root mean square. `monitor_all` adds each
    operator's inputs. A watched executor runs operator by operator, which is slower.
    """

    def __init__(
        self,
        interval: int,
        stat_func: Callable[[NDArray], Any] | None = None,
        pattern: str = ".*",
        sort: bool = False,
        monitor_all: bool = False,
    ) -> None:
        self.interval, self.stat_func, self.re_prog = interval, stat_func or _root_mean_square, re.compile(pattern)
        self.sort, self.monitor_all = sort, monitor_all
        self.activated, self.step = False, 0
        self.queue: list[tuple[int, str, Any]] = []
        self.exes: list[Executor] = []

    def install(self, exe: Executor) -> None:
        """Watch an executor."""
        if exe not in self.exes:
            exe.set_monitor_callback(lambda name, array: self._note(name.decode(), array), self.monitor_all)
            self.exes.append(exe)

    def tic(self) -> None:
        """Call this before a batch."""
        if self.step % self.interval == 0:
            self.queue, self.activated = [], True
        self.step += 1

    def toc(self) -> list[tuple[int, str, str]]:
        """Call this after a batch. It returns the batch's number, a name and its summary, for each array."""
        for exe in self.exes if self.activated else ():
            for name, array in (exe.arg_dict | exe.aux_dict).items():
                self._note(name, array)
        noted = sorted(self.queue, key=lambda entry: entry[1]) if self.sort else self.queue
        self.queue, self.activated = [], False
        return [(step, name, _as_text(summary)) for step, name, summary in noted]

    def toc_print(self) -> None:
        """Log what `toc` returns."""
        for step, name, summary in self.toc():
            logging.info("Batch: %7d %-30s %s", step, name, summary)

    def _note(self, name: str, array: NDArray) -> None:
        if self.activated and self.re_prog.match(name):
            self.queue.append((self.step, name, self.stat_func(array)))


def _as_text(summary: Any) -> str:
    parts = (np.asarray(part) for part in (summary if isinstance(summary, list | tuple) else [summary]))
    return "".join(f"{part.ravel()[0] if part.size == 1 else part!s}\t" for part in parts)
