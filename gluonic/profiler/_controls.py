"""Configuring, starting, stopping and reading the profiler."""

import atexit
import contextlib
import dataclasses
import os
import threading
import time
from collections.abc import Iterator
from typing import Any

from gluonic._base import settings
from gluonic._base.errors import MXNetValueError
from gluonic._base.files import FilePath
from gluonic.profiler._recorder import Config, now, recorder
from gluonic.profiler._tallies import Tallies

_COLLECTING_SECONDS = 1.0
_stopped: threading.Event | None = None  # while the state is "run"


def _check_process(profile_process: str) -> None:
    if profile_process != "worker":
        raise MXNetValueError(f"profile_process is {profile_process!r}, but there are no servers: use 'worker'.")


def set_config(*, profile_process: str = "worker", **kwargs: Any) -> None:
    """Choose the trace's `filename`, and what to record. Options that are not given go back to their defaults.

    `profile_symbolic`, `profile_imperative`, `profile_memory` and `profile_api` cover graphs, single operators, bytes
    in use and compilations. With `continuous_dump`, the trace is kept whole and rewritten every `dump_period` seconds.
    """
    _check_process(profile_process)
    options = [field.name for field in dataclasses.fields(Config)]
    if unknown := kwargs.keys() - options:
        raise MXNetValueError(f"profiler.set_config has no option {min(unknown)!r}. It takes {', '.join(options)}.")
    config = Config(**kwargs)
    if not config.dump_period > 0:
        raise MXNetValueError(f"profiler.set_config: dump_period is {config.dump_period}, but must be positive.")
    recorder.switch(recorder.is_on)
    recorder.config = config


def set_state(state: str = "stop", profile_process: str = "worker") -> None:
    """Start recording with 'run', or end it with 'stop'. Either waits for the queued work first."""
    global _stopped
    _check_process(profile_process)
    if state not in ("run", "stop"):
        raise MXNetValueError(f"profiler.set_state takes 'run' or 'stop', not {state!r}.")
    recorder.switch(state == "run")
    if state == "run" and _stopped is None:
        _stopped = threading.Event()
        threading.Thread(target=_keep_collecting, args=[_stopped], name="gluonic profiler", daemon=True).start()
    elif state == "stop" and _stopped is not None:
        _stopped.set()
        _stopped = None


def _keep_collecting(stopped: threading.Event) -> None:
    written_at = time.monotonic()
    while not stopped.wait(min(_COLLECTING_SECONDS, recorder.config.dump_period)):
        recorder.collect()
        if recorder.config.continuous_dump and time.monotonic() - written_at >= recorder.config.dump_period:
            recorder.write(keep=True)
            written_at = time.monotonic()


def pause(profile_process: str = "worker") -> None:
    """Leave out what follows, until `resume`."""
    _check_process(profile_process)
    recorder.switch(False)


def resume(profile_process: str = "worker") -> None:
    """Go on after `pause`."""
    _check_process(profile_process)
    recorder.switch(_stopped is not None)


def dump(finished: bool = True, profile_process: str = "worker") -> None:
    """Write the trace. If `finished`, stop too, and let the next run start a new trace."""
    _check_process(profile_process)
    if finished:
        set_state("stop")
    recorder.switch(recorder.is_on)
    recorder.write(keep=recorder.config.continuous_dump and not finished)


def dumps(reset: bool = False, format: str = "table", sort_by: str = "total", ascending: bool = False) -> str:
    """Return the statistics as a 'table' or as 'json', ordered by 'total', 'avg', 'min', 'max' or 'count'."""
    recorder.switch(recorder.is_on)
    with recorder.lock:
        report = recorder.tallies.report(format, sort_by, ascending)
        if reset:
            recorder.tallies = Tallies()
    return report


@contextlib.contextmanager
def scope(name: str = "<unk>:", append_mode: bool = True) -> Iterator[None]:
    """Time a stretch of the program, with the work that it queues, and mark its operators in the trace.

    With `append_mode`, the name follows those of the scopes around it.
    """
    outer = recorder.scope
    if recorder.is_on:
        recorder.switch(True)
    recorder.scope, start = (outer if append_mode else "") + name.removesuffix(":") + ":", now()
    try:
        yield
    finally:
        if recorder.is_on:
            recorder.switch(True)
            recorder.add_span("scope", recorder.scope, start, now())
        recorder.scope = outer


def dump_profile() -> None:
    """The old name of `dump`."""
    dump(True)


def profiler_set_config(mode: str = "symbolic", filename: FilePath = "profile.json") -> None:
    """The old form of `set_config`. `mode` is 'symbolic' or 'all'."""
    if mode not in ("symbolic", "all"):
        raise MXNetValueError(f"profiler_set_config: mode is {mode!r}: use 'symbolic' or 'all'.")
    set_config(filename=filename, profile_imperative=mode == "all")


def profiler_set_state(state: str = "stop") -> None:
    """The old name of `set_state`."""
    set_state(state)


@atexit.register
def _dump_at_exit() -> None:
    if _stopped is not None:
        dump()


def _leave_to_the_parent() -> None:
    """A forked child would overwrite its parent's trace, and has no thread to empty the journal."""
    global _stopped
    _stopped, recorder.lock = None, threading.RLock()
    if recorder.is_on:
        recorder.switch(False)


os.register_at_fork(after_in_child=_leave_to_the_parent)
if settings.starts_profiler():
    set_state("run")
