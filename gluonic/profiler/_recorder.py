"""Turning the engine's journal, and the program's own marks, into trace events and tallies."""

import dataclasses
import json
import os
import threading
import time
import warnings
from collections import defaultdict
from typing import Any

from gluonic._base.files import FilePath, atomic_write
from gluonic._compiler import function as compiler
from gluonic._ext import engine
from gluonic._ext.plan import Plan
from gluonic.profiler._tallies import Tallies

MOST_EVENTS = 2_000_000  # in a trace; the tallies go on
_LEVEL_MICROSECONDS = 1000  # a counter that changes faster than this shows only its latest value
_ENGINE = 0  # its row in the trace


@dataclasses.dataclass
class Config:
    filename: FilePath = "profile.json"
    profile_all: bool = False
    profile_symbolic: bool = True
    profile_imperative: bool = True
    profile_memory: bool = True
    profile_api: bool = True
    continuous_dump: bool = True
    dump_period: float = 30
    aggregate_stats: bool = True  # a hint: tallies cost little, and are always kept
    gpu_memory_profile_filename_prefix: str = "gpu_memory_profile"

    def covers(self, kind: str) -> bool:
        return self.profile_all or getattr(self, f"profile_{kind}")


class Recorder:
    def __init__(self) -> None:
        self.config, self.tallies, self.scope = Config(), Tallies(), ""
        self.is_on = False
        self.lock = threading.RLock()
        self._events: list[dict[str, Any]] = []
        self._jobs: list[tuple[Plan, bytes, int]] = []
        self._compilations: list[tuple[Plan, int, int]] = []

    def switch(self, is_on: bool) -> None:
        """Finish the queued work, which belongs to the old state, and start or stop recording."""
        engine.keep_journal(self._jobs if is_on else None)
        compiler.keep_journal(self._compilations if is_on else None)
        self.is_on = is_on
        self.collect()

    def collect(self) -> None:
        """Take in the jobs that have finished."""
        with self.lock:
            for plan, times, live_bytes in _drained(self._jobs):
                self._add_job(plan, memoryview(times).cast("q").tolist(), live_bytes)
            for plan, start, end in _drained(self._compilations):
                if self.config.covers("api"):
                    self.add_span("compilation", plan.name or "copy", start, end)

    def add_span(self, category: str, name: str, start: int, end: int) -> None:
        with self.lock:
            self.tallies.add("Time", category, name, (end - start) / 1e6)
            self.add_event("X", category, name, start, dur=(end - start) / 1e3)

    def add_level(self, section: str, category: str, name: str, value: float, at: int) -> None:
        with self.lock:
            self.tallies.add(section, category, name, value)
            last = self._events[-1] if self._events else None
            if last and (last["ph"], last["name"]) == ("C", name) and at / 1e3 - last["ts"] < _LEVEL_MICROSECONDS:
                last["args"][name] = value
            else:
                self.add_event("C", category, name, at, args={name: value})

    def add_event(self, phase: str, category: str, name: str, at: int, **fields: Any) -> None:
        """Add an event of Chrome's trace format, at a `time.monotonic_ns`."""
        if len(self._events) < MOST_EVENTS:
            place = {"pid": os.getpid(), "tid": threading.get_native_id()}
            self._events.append({"ph": phase, "cat": category, "name": name, "ts": at / 1e3} | place | fields)

    def write(self, keep: bool) -> None:
        """Write the events so far, and unless told to keep them, start a new trace."""
        with self.lock:
            if len(self._events) >= MOST_EVENTS:
                warnings.warn(f"The trace holds only the first {MOST_EVENTS:,} events: profile less.", stacklevel=3)
            title = {"ph": "M", "name": "thread_name", "pid": os.getpid(), "tid": _ENGINE, "args": {"name": "engine"}}
            with atomic_write(self.config.filename) as file:
                file.write(json.dumps({"traceEvents": [title, *self._events], "displayTimeUnit": "ms"}).encode())
            if not keep:
                self._events.clear()

    def _add_job(self, plan: Plan, times: list[int], live_bytes: int) -> None:
        if self.config.covers("memory"):
            self.add_level(
                "Memory", "Device Storage", "Memory: cpu/0", (live_bytes + plan.arena_bytes) / 1e3, times[-1]
            )
        is_graph = any(label.operator.endswith("'") for label in plan.labels)
        if not self.config.covers("symbolic" if is_graph else "imperative"):
            return
        name = plan.name or "copy"
        if is_graph:
            self.tallies.add("Time", "graph", name, (times[-1] - times[0]) / 1e6)
            self.add_event("X", "graph", name, times[0], dur=(times[-1] - times[0]) / 1e3, tid=_ENGINE)
        calls: dict[str, list[tuple[int, int, int]]] = defaultdict(list)
        for label, start, end in zip(plan.labels, times, times[1:], strict=False):
            call = label.operator if is_graph else name
            calls[call].append((end - start, label.flops, label.written_bytes))
            details = {"kernel": label.kernel, "flops": label.flops, "written bytes": label.written_bytes}
            details |= {"scope": self.scope} if self.scope else {}
            self.add_event("X", "operator", call, start, dur=(end - start) / 1e3, tid=_ENGINE, args=details)
        for call, steps in calls.items():
            nanoseconds, flops, written = map(sum, zip(*steps, strict=True))
            self.tallies.add("Time", "operator", call.partition(" ")[0], nanoseconds / 1e6, flops, written)


def _drained(journal: list[Any]) -> list[Any]:
    """Take the entries so far from a list that others append to."""
    entries = journal[:]
    del journal[: len(entries)]
    return entries


recorder = Recorder()
now = time.monotonic_ns
