"""Reducing arrays between cards by NCCL, in their streams' turn. MPI only introduces the ranks to each other."""

import functools
import importlib
import socket
import warnings
from collections.abc import Sequence
from typing import Any

from gluonic._base import settings
from gluonic._base.context import Context, opened_gpu
from gluonic._base.errors import MXNetError
from gluonic._ext.array import card_address
from gluonic._ext.executable import view
from gluonic._job import Group
from gluonic.ndarray.ndarray import NDArray

_DTYPES = ("int8", "uint8", "int32", "uint32", "int64", "uint64", "float16", "float32", "float64", "bfloat16")


@functools.cache
def _binding() -> Any:
    """Return nccl4py's, if it and NCCL itself are installed."""
    try:
        binding = importlib.import_module("nccl.bindings.nccl")
    except ImportError:
        return None
    try:
        binding.get_version()
    except Exception as error:  # the binding's errors have no common class
        warnings.warn(f"NCCL cannot start, so gradients pass through the host: {error}", RuntimeWarning, stacklevel=1)
        return None
    return binding


def place_of(arrays: Sequence[NDArray]) -> tuple[str, str] | None:
    """Return the host and the bus address of the one card that holds the arrays, if NCCL can take them."""
    contexts = {array.context for array in arrays}
    if len(contexts) != 1 or (context := contexts.pop()).device_type != "gpu" or not settings.uses_vendor_libraries():
        return None
    is_usable = _binding() is not None and all(array._dtype.name in _DTYPES for array in arrays)
    return _place(context) if is_usable else None


@functools.cache
def _place(context: Context) -> tuple[str, str]:
    return socket.gethostname(), opened_gpu(context.device_id).driver.Device(context.device_id).pci_bus_id()


@functools.cache
def _communicator(group: Group, places: tuple[Any, ...]) -> Any:
    """There is one for each assignment of cards to the ranks."""
    binding = _binding()
    name = group.broadcast_object(bytes(binding.get_unique_id()) if group.rank == 0 else None, 0)
    return binding.comm_init_rank(group.size, binding.UniqueId.from_buffer(name), group.rank)


def reduce(group: Group, places: tuple[Any, ...], arrays: Sequence[NDArray], operation: str) -> None:
    """Within a meeting, queue the reduction of the arrays in place. Each rank has a card of its own."""
    card, binding = opened_gpu(arrays[0].context.device_id), _binding()
    addresses = [card_address(view(array, array.shape), True) for array in arrays]
    how = binding.RedOp[operation.title()]
    with card.current("reducing by NCCL"):
        try:
            communicator = _communicator(group, places)
            binding.group_start()
            try:
                for array, address in zip(arrays, addresses, strict=True):
                    kind = _DTYPES.index(array._dtype.name)
                    binding.all_reduce(address, address, array.size, kind, how, communicator, card.stream.handle)
            finally:
                binding.group_end()
        except binding.NCCLError as error:
            raise MXNetError(f"NCCL failed on {card.context}: {error}. GLUONIC_VENDOR_LIBRARIES=0 avoids it.") from None
