"""The surroundings of a test: its device, environment and output."""

import contextlib
import functools
import os
import platform
import sys
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gluonic._base.context import Context, current_context, num_gpus, set_current_context
from gluonic.util import getenv, setenv

__all__ = [
    "DummyIter",
    "assert_exception",
    "default_context",
    "default_device",
    "discard_stderr",
    "environment",
    "has_tvm_ops",
    "is_aarch64_run",
    "is_cd_run",
    "is_op_runnable",
    "list_gpus",
    "retry",
    "set_default_context",
    "set_default_device",
]

default_context = default_device = current_context


def set_default_context(ctx: Context) -> None:
    """Make a device this thread's default."""
    set_current_context(ctx)


def set_default_device(device: Context) -> None:
    """Make a device this thread's default."""
    set_current_context(device)


def list_gpus() -> range:
    """Return the numbers of the usable GPUs."""
    return range(num_gpus())


def has_tvm_ops() -> bool:
    """Return False: no operator is compiled by TVM."""
    return False


def is_op_runnable() -> bool:
    """Return whether every operator runs on the default device, as it does on a CPU."""
    return current_context().device_type != "gpu"


def is_cd_run() -> bool:
    """Return whether `CD_JOB=1` marks this run as part of a release."""
    return getenv("CD_JOB") == "1"


def is_aarch64_run() -> bool:
    """Return whether this is a 64-bit ARM machine."""
    return platform.machine() in ("aarch64", "arm64")


def assert_exception(f: Callable[..., Any], exception_type: Any, *args: Any, **kwargs: Any) -> None:
    """Assert that `f(*args, **kwargs)` raises an exception of a type."""
    try:
        f(*args, **kwargs)
    except exception_type:
        return
    raise AssertionError(f"{f} did not raise {exception_type}.")


def retry(n: int) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Decorate a random test, so that it fails only if an assertion fails `n` times running."""
    if n < 1:
        raise ValueError(f"retry needs at least one attempt, not {n}.")

    def decorate(test: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(test)
        def retried(*args: Any, **kwargs: Any) -> Any:
            for _ in range(n - 1):
                with contextlib.suppress(AssertionError):
                    return test(*args, **kwargs)
            return test(*args, **kwargs)

        return retried

    return decorate


@contextlib.contextmanager
def environment(*args: Any) -> Iterator[None]:
    """Set environment variables for a `with` block: pass a name and a value, or a dict. None unsets one."""
    if len(args) != 2 and not (len(args) == 1 and isinstance(args[0], Mapping)):
        raise ValueError("environment takes a name and a value, or a dict of them.")
    wanted = dict([args]) if len(args) == 2 else args[0]
    before = {name: getenv(name) for name in wanted}
    try:
        for name, value in wanted.items():
            setenv(name, value)
        yield
    finally:
        for name, value in before.items():
            setenv(name, value)


@contextlib.contextmanager
def discard_stderr() -> Iterator[None]:
    """Drop what Python and native code write to standard error within a `with` block."""
    sys.stderr.flush()
    original = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere, contextlib.redirect_stderr(nowhere):
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(original, 2)
        os.close(original)


class DummyIter:
    """Repeats a data iterator's first batch for ever, which takes loading out of a measurement."""

    def __init__(self, real_iter: Any) -> None:
        self.real_iter, self.batch_size = real_iter, real_iter.batch_size
        self.provide_data, self.provide_label = real_iter.provide_data, real_iter.provide_label
        self.the_batch = next(iter(real_iter))

    def __iter__(self) -> "DummyIter":
        return self

    def __next__(self) -> Any:
        return self.next()

    def next(self) -> Any:
        """Return the batch."""
        return self.the_batch

    def reset(self) -> None:
        """Do nothing, as the iterator is always at its first batch."""
