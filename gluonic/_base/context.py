"""Devices, and the scope that makes one the default."""

from __future__ import annotations

import functools
import importlib
import operator
from collections.abc import Callable
from typing import Any, ClassVar

from gluonic._base.errors import MXNetError
from gluonic._base.scopes import HasScopes, ScopeStack

cache_emptiers: list[Callable[[], None]] = []  # an engine adds its own when it is loaded


class Context(metaclass=HasScopes):
    """A device that holds arrays. `with context:` makes it the default in this thread."""

    __module__ = "mxnet.context"  # libraries write this path into their model files

    default_ctx: ClassVar[Any]
    devtype2str: ClassVar[dict[int, str]] = {1: "cpu", 2: "gpu", 3: "cpu_pinned", 5: "cpu_shared"}
    devstr2type: ClassVar[dict[str, int]] = {name: code for code, name in devtype2str.items()}

    def __init__(self, device_type: str | Context, device_id: int = 0) -> None:
        if isinstance(device_type, Context):
            device_id, device_type = device_type.device_id, device_type.device_type
        if device_type not in self.devstr2type:
            raise MXNetError(f"Unknown device type {device_type!r}: use one of {', '.join(self.devstr2type)}.")
        self.device_typeid: int = self.devstr2type[device_type]
        self.device_id: int = operator.index(device_id)

    @property
    def device_type(self) -> str:
        return self.devtype2str[self.device_typeid]

    def empty_cache(self) -> None:
        """Return the memory that the device's pool holds for reuse to the system."""
        for empty in [opened_gpu(self.device_id).empty_cache] if self.device_type == "gpu" else cache_emptiers:
            empty()

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Context)
            and self.device_typeid == other.device_typeid
            and self.device_id == other.device_id
        )

    def __hash__(self) -> int:
        return hash((self.device_typeid, self.device_id))

    def __repr__(self) -> str:
        return f"{self.device_type}({self.device_id})"

    def __reduce__(self) -> tuple[object, ...]:
        return _restore, (self.device_type, self.device_id)

    def __enter__(self) -> Context:
        _scopes.stack.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _scopes.stack.pop()


_scopes = Context.default_ctx = ScopeStack(lambda: Context("cpu"))


def _restore(device_type: str, device_id: int) -> Context:
    """Unpickle a context without importing `mxnet`, which may be another package."""
    return Context(device_type, device_id)


def current_context() -> Context:
    """Return the device on which this thread makes arrays by default."""
    return _scopes.stack[-1]


def set_current_context(context: Context) -> None:
    """Replace this thread's default device, until the `with` block around the call, if any, ends."""
    _scopes.stack[-1] = Context(context)


def cpu(device_id: int = 0) -> Context:
    """Return a CPU context. All of them compute on the same cores."""
    return Context("cpu", device_id)


def cpu_pinned(device_id: int = 0) -> Context:
    """Return the context of host memory meant for copies to a GPU."""
    return Context("cpu_pinned", device_id)


def gpu(device_id: int = 0) -> Context:
    """Return a GPU context. Naming one always works; using one that is absent raises."""
    return Context("gpu", device_id)


@functools.cache
def _gpu_back_end() -> Any:
    return importlib.import_module("gluonic._backends.cuda.devices")


def opened_gpu(device_id: int) -> Any:
    """Return a GPU's card, which is opened on first use. Raise, with the cause, if there is none."""
    return _gpu_back_end().opened(device_id)


def num_gpus() -> int:
    """Return how many GPUs gluonic can use: none without PyCUDA or NVIDIA's driver."""
    return _gpu_back_end().count()


def gpu_memory_info(device_id: int = 0) -> tuple[int, int]:
    """Return a GPU's free and total bytes. Raise if there is no such GPU."""
    return opened_gpu(device_id).memory_info()


def require_usable(context: Context | None) -> Context:
    """Return the context, or the default for None, after checking that arrays can live there."""
    if context is None:
        context = current_context()
    elif not isinstance(context, Context):
        raise MXNetError(f"Expected a device such as cpu(), got {context!r}.")
    if context.device_type == "gpu":
        opened_gpu(context.device_id)
    return context


def one_device(ctx: Context | None, device: Context | None) -> Context | None:
    """Merge the two spellings of one argument: 1.9.1's `ctx=` and 2.0's `device=`."""
    if ctx is not None and device is not None and ctx != device:
        raise MXNetError(f"Got ctx={ctx} and device={device}: they are one argument, so pass only one.")
    return device if ctx is None else ctx
