"""Collective operations on arrays, which the distributed stores and `horovod` share."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gluonic import autograd
from gluonic import ndarray as nd
from gluonic._base import dtypes
from gluonic._base.context import cpu
from gluonic._base.errors import MXNetError
from gluonic._ext.array import last_turn, memory_in_turn
from gluonic._ext.executable import view
from gluonic._job import Group
from gluonic.kvstore import _nccl
from gluonic.kvstore.base import summed
from gluonic.ndarray.ndarray import NDArray

_BUCKET_BYTES = 4 << 20
_PACKED_BYTES = 256 << 10  # a larger array is not worth copying into a bucket
_FOLDS = {"SUM": "sum", "MIN": "min", "MAX": "max", "PROD": "prod"}


def described(name: Any, array: NDArray, first_axis: int = 0) -> str:
    """Return what the ranks must agree on: all but the axes before `first_axis`."""
    if not isinstance(array, NDArray):
        raise MXNetError(
            f"A collective operation takes arrays, but {name or 'its tensor'} is a {type(array).__name__}."
        )
    shape = ", ".join(["any"] * first_axis + [*map(str, array.shape[first_axis:])])
    storage = "" if array.stype == "default" else f" {array.stype}"
    return f"{'a tensor' if name is None else repr(name)}, {array._dtype}{storage} of shape ({shape})"


def on_host(array: NDArray) -> NDArray:
    """Return the array's own memory, in row-major order, or a copy of a card's."""
    dense = array.detach().as_nd_ndarray()
    return view(dense, dense.shape) if dense.context.device_type != "gpu" else dense.as_in_context(cpu())


def _memory(array: NDArray) -> np.ndarray:
    return memory_in_turn(array).view(array._dtype)


def _buckets(arrays: Sequence[NDArray]) -> Iterator[list[NDArray]]:
    bucket: list[NDArray] = []
    size = 0
    for array in arrays:
        bucket.append(array)
        if (size := size + array.size * array._dtype.itemsize) >= _BUCKET_BYTES:
            yield bucket
            bucket, size = [], 0
    if bucket:
        yield bucket


def _reduce_dense(group: Group, arrays: Sequence[NDArray], operation: str) -> None:
    """Reduce each bucket as soon as the engine is done with it, while the rest of a backward pass still runs."""
    order = sorted(range(len(arrays)), key=[*map(last_turn, arrays)].__getitem__)
    for bucket in _buckets([arrays[index] for index in group.broadcast_object(order, 0)]):
        memories, small = [*map(_memory, bucket)], dict[Any, list[np.ndarray]]()
        group.pause()
        for memory in memories:
            if dtypes.is_half(memory.dtype):
                _reduce_halves(group, memory, operation)
            elif memory.nbytes >= _PACKED_BYTES:
                group.reduce(memory, operation)
            else:
                small.setdefault(memory.dtype, []).append(memory)
        for parts in small.values():
            group.reduce(packed := np.concatenate(parts), operation)
            for part, end in zip(parts, np.cumsum([part.size for part in parts]), strict=True):
                part[:] = packed[end - part.size : end]


def _reduce_halves(group: Group, memory: np.ndarray, operation: str) -> None:
    """MPI has no half precision. Each rank combines a share in float32, so that only 16 bits travel."""
    counts = shares(memory.size, group.size)
    parts = group.exchange_rows(memory, counts)[0].reshape(group.size, counts[group.rank])
    with np.errstate(all="ignore"):  # an overflow is the loss scale's business
        share = getattr(parts.astype(np.float32), _FOLDS[operation])(0).astype(memory.dtype)
    memory[:] = group.gather_rows(share)[0]


def shares(total: int, count: int) -> list[int]:
    return [total // count + (rank < total % count) for rank in range(count)]


def _sum_rows(group: Group, array: NDArray) -> None:
    (data, counts), (rows, _) = (group.gather_rows(part.asnumpy()) for part in (array.data, array.indices))
    parts = zip(*(np.split(each, np.cumsum(counts)[:-1]) for each in (data, rows)), strict=True)
    summed([nd.sparse.row_sparse_array(part, array.shape, cpu(), array.dtype) for part in parts]).copyto(array)


def allreduce(
    group: Group, arrays: Sequence[NDArray], names: Sequence[Any], operation: str = "SUM", *terms: object
) -> None:
    """Combine the ranks' arrays in place. The ranks must agree on the `terms` too."""
    with group.meeting("allreduce", *map(described, names, arrays), operation, *terms), autograd.pause():
        for name, array in zip(names, arrays, strict=True):
            if array._dtype == dtypes.bool_ or array.stype not in (
                "default",
                "row_sparse" if operation == "SUM" else "",
            ):
                raise MXNetError(
                    f"allreduce cannot take the {operation} of {described(name, array)}: use dense numbers."
                )
        if group.size == 1:
            return
        dense = [array for array in arrays if array.stype == "default"]
        places = tuple(group.gather_objects(_nccl.place_of(dense)))
        if all(places) and len(set(places)) == group.size:
            _nccl.reduce(group, places, dense, operation)
        else:
            pairs = [(array, on_host(array)) for array in dense]
            _reduce_dense(group, [host for _, host in pairs], operation)
            _return_to_cards(pairs)
        for array in arrays:
            if array.stype != "default":
                _sum_rows(group, array)


def _return_to_cards(pairs: Sequence[tuple[NDArray, NDArray]]) -> None:
    for array, host in pairs:
        if array.context.device_type == "gpu":
            host.copyto(array.detach())


def broadcast(group: Group, arrays: Sequence[NDArray], names: Sequence[Any], root: int) -> None:
    """Overwrite the arrays with those of the rank `root`."""
    with group.meeting("broadcast", *map(described, names, arrays), f"from rank {root}"), autograd.pause():
        if not 0 <= root < group.size:
            raise MXNetError(f"broadcast: there is no rank {root} among {group.size}.")
        for array in arrays if group.size > 1 else ():
            host = on_host(array if array.stype == "default" else array.tostype("default"))
            host.wait_to_read()  # so that a failure is raised, not spread
            group.broadcast(_memory(host), root)
            if array.stype == "default":
                _return_to_cards([(array, host)])
            else:
                host.tostype(array.stype).copyto(array.detach())
