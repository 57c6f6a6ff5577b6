"""Finding and opening GPUs through PyCUDA, their memory, and what their failures mean."""

from __future__ import annotations

import contextlib
import functools
import importlib
import importlib.util
import os
import threading
from collections.abc import Iterator
from typing import Any

from gluonic._backends.cuda.compiling import Modules
from gluonic._backends.cuda.schedule import CudaSchedule
from gluonic._backends.cuda.staging import Staging
from gluonic._base import settings
from gluonic._base.context import gpu
from gluonic._base.errors import MXNetError, MXNetMemoryError
from gluonic._ext.card import Card

OLDEST_CAPABILITY = 7, 0  # kernels take the addresses of their parameters
_NON_BLOCKING = 1  # a stream that does not wait for other libraries' work on the default one
_FORKED = "CUDA does not survive a fork. Start the process with the 'spawn' method, or use only the CPU in it."

_devices: dict[int, Device] = {}
_opening = threading.Lock()
_is_forked = False


@functools.cache
def _driver() -> Any:
    """Return PyCUDA's driver module, initialized, or else the reason why no GPU can be used."""
    if importlib.util.find_spec("pycuda") is None:
        return "PyCUDA is not installed. Install gluonic with its `cuda` extra, or use cpu()."
    try:
        driver = importlib.import_module("pycuda.driver")
    except ImportError as error:
        return f"NVIDIA's driver cannot be loaded ({error}). Install it, or use cpu()."
    try:
        driver.init()
    except driver.Error as error:
        return f"the driver finds no card ({error}). Check nvidia-smi and CUDA_VISIBLE_DEVICES, or use cpu()."
    return driver


def count() -> int:
    return 0 if _is_forked or isinstance(_driver(), str) else _driver().Device.count()


def opened(ordinal: int) -> Device:
    if ordinal in _devices:
        return _devices[ordinal]
    driver = _FORKED if _is_forked else _driver()
    if isinstance(driver, str):
        raise MXNetError(f"Cannot use {gpu(ordinal)}: {driver}")
    if not 0 <= ordinal < count():
        raise MXNetError(
            f"Cannot use {gpu(ordinal)}: invalid device ordinal, as this machine has {count()} GPUs. "
            "Number them from 0, and check CUDA_VISIBLE_DEVICES."
        )
    with _opening:
        if ordinal not in _devices:
            try:
                _devices[ordinal] = Device(driver, ordinal)
            except driver.Error as error:
                raise MXNetError(f"Cannot use {gpu(ordinal)}: {error}. Check nvidia-smi, or use another.") from None
    return _devices[ordinal]


class Device(Card):
    """One GPU, in the primary context that other libraries share."""

    def __init__(self, driver: Any, ordinal: int) -> None:
        card = driver.Device(ordinal)
        self.driver, self.name, self.capability = driver, card.name(), card.compute_capability()
        if self.capability < OLDEST_CAPABILITY:
            raise MXNetError(f"Cannot use {gpu(ordinal)}: {self.name} is too old. Use a Volta card or a later one.")
        self._primary = card.retain_primary_context()
        self._primary.push()
        try:
            self.stream = driver.Stream(_NON_BLOCKING)
        finally:
            self._primary.pop()
        super().__init__(gpu(ordinal), self._primary.handle, self.stream.handle, settings.pools_gpu_memory())
        self.modules = Modules(self, "sm_{}{}".format(*self.capability))
        self.schedule: type[CudaSchedule] = type("CudaSchedule", (CudaSchedule,), {"card": self})
        self._allocations: dict[int, Any] = {}
        self._staging = Staging(driver, self.stream)

    @contextlib.contextmanager
    def current(self, doing: str) -> Iterator[Any]:
        """Make the card current for calls of PyCUDA, whose errors become ours. A thread must not end in between."""
        if self.fault is not None:
            raise MXNetError(self.fault)
        try:
            self._primary.push()
            try:
                yield self.driver
            finally:
                self._primary.pop()
        except self.driver.MemoryError as error:
            raise MXNetMemoryError(f"{self.context} has no memory left for {doing}. Use a smaller batch.") from error
        except self.driver.Error as error:
            raise self._error(str(error), doing) from None

    def memory_info(self) -> tuple[int, int]:
        with self.current("measuring its memory") as driver:
            return driver.mem_get_info()

    def upload(self, address: int, data: Any) -> None:
        """Queue a copy of host bytes, which are free to change once this returns."""
        with self.current("copying from the host"):
            self._staging.upload(address, data)

    def download(self, data: Any, address: int) -> None:
        self.synchronize()  # where signals are answered, and a failed kernel is reported as such
        with self.current("copying to the host"):
            self._staging.download(data, address)

    def fetch(self, address: int, source: Device, source_address: int, size: int) -> None:
        """Queue a copy from another card, after the work that makes the data and before any that reuses its block."""
        self._await(source)
        with self.current(f"copying from {source.context}") as driver:
            driver.memcpy_dtod_async(address, source_address, size, self.stream)  # an address tells its card
        source._await(self)

    def _await(self, other: Device) -> None:
        """Have later work here wait for what the other card has queued."""
        with other.current(f"signalling {self.context}") as driver:
            event = driver.Event(driver.event_flags.DISABLE_TIMING).record(other.stream)
            with self.current(f"waiting for {other.context}"):
                self.stream.wait_for_event(event)
            del event  # PyCUDA destroys it only in its own context

    def _allocate(self, size: int) -> int:
        try:
            return self._new_memory(size)
        except MXNetMemoryError:
            self.empty_cache()
            return self._new_memory(size)

    def _new_memory(self, size: int) -> int:
        with self.current(f"{size:,} bytes, with {self.live_bytes:,} in use") as driver:
            allocation = driver.mem_alloc(size)
        self._allocations[int(allocation)] = allocation
        return int(allocation)

    def _free(self, address: int) -> None:
        with self.current("freeing memory"):
            self._allocations.pop(address).free()

    def _error(self, cause: str, doing: str) -> MXNetError:
        """An error is sticky if the stream, when asked, reports one too."""
        message = f"{self.context} failed while {doing}: {cause}."
        if not self.is_broken():
            return MXNetError(message)
        self.fault = f"{message} CUDA cannot recover from that: restart the process to use this GPU. The CPU works."
        return MXNetError(self.fault)


def _after_fork() -> None:
    global _is_forked
    _is_forked = _is_forked or (_driver.cache_info().currsize > 0 and not isinstance(_driver(), str))
    for device in _devices.values():
        device.fault = f"Cannot use {device.context}: {_FORKED}"


os.register_at_fork(after_in_child=_after_fork)
