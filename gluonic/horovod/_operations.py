"""Collective operations. Each returns when it is complete, so `priority` is only a hint."""

import enum
import inspect
import pickle
from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from gluonic import autograd
from gluonic import ndarray as nd
from gluonic._base import dtypes
from gluonic._base.errors import MXNetValueError
from gluonic.horovod._basics import ProcessSet, global_process_set, group_of
from gluonic.kvstore import _collectives
from gluonic.kvstore._collectives import described
from gluonic.ndarray.ndarray import NDArray

Function = TypeVar("Function", bound=Callable[..., Any])


class ReduceOp(enum.IntEnum):
    Average, Sum, Adasum, Min, Max, Product = range(6)


Average, Sum, Adasum, Min, Max, Product = ReduceOp
_IN_MPI = {Average: "SUM", Sum: "SUM", Min: "MIN", Max: "MAX", Product: "PROD"}


def _with_options_of(other: Callable[..., Any]) -> Callable[[Function], Function]:
    """Show, in a function's signature, the parameters that it passes on after its first."""

    def decorate(function: Any) -> Any:
        own, theirs = inspect.signature(function), [*inspect.signature(other).parameters.values()]
        function.__signature__ = own.replace(parameters=[next(iter(own.parameters.values())), *theirs[1:]])
        return function

    return decorate


def _scale(tensors: Sequence[NDArray], factor: float, divisor: int = 1) -> None:
    for tensor in tensors if (factor, divisor) != (1, 1) else ():
        if dtypes.is_float(tensor._dtype):
            tensor.detach().__imul__(factor / divisor)
        else:  # exactly, unless a factor says otherwise
            values = tensor.detach().as_np_ndarray()
            values[...] = (values if factor == 1 else values.astype("float64") * factor) // divisor


def _like(data: np.ndarray, tensor: NDArray) -> NDArray:
    array = nd.array(data, tensor.context, data.dtype)
    return array.as_np_ndarray() if tensor._family.is_np else array


def _copy(tensor: NDArray, name: str | None) -> NDArray:
    described(name, tensor)
    return tensor.detach().copy()


def _rows(tensor: NDArray, name: str | None) -> str:
    if described(name, tensor) and not (tensor.ndim and tensor.stype == "default"):
        raise MXNetValueError(f"{described(name, tensor)} has no rows to deal out: give a dense array with an axis.")
    return described(name, tensor, first_axis=1)


def grouped_allreduce_(
    tensors: Sequence[NDArray],
    average: bool | None = None,
    name: str | None = None,
    priority: int = 0,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
    process_set: ProcessSet = global_process_set,
    op: ReduceOp | None = None,
) -> Sequence[NDArray]:
    """Combine each tensor over the ranks, in place: by `op`, or by default into the average."""
    if average is not None and op is not None:
        raise MXNetValueError("allreduce takes `average` or `op`, but not both.")
    if (op := (Sum if average is False else Average) if op is None else op) not in _IN_MPI:
        raise MXNetValueError(f"allreduce cannot do {op!r}: use Average, Sum, Min, Max or Product.")
    group, names = group_of(process_set), [name] * len(tensors)
    for tensor in tensors:
        described(name, tensor)
    with autograd.pause():
        _scale(tensors, prescale_factor)
        _collectives.allreduce(group, tensors, names, _IN_MPI[op], ReduceOp(op).name, prescale_factor, postscale_factor)
        _scale(tensors, postscale_factor, group.size if op == Average else 1)
    return tensors


@_with_options_of(grouped_allreduce_)
def grouped_allreduce(tensors: Sequence[NDArray], *args: Any, **kwargs: Any) -> Sequence[NDArray]:
    """`grouped_allreduce_` into new arrays."""
    return grouped_allreduce_([_copy(tensor, None) for tensor in tensors], *args, **kwargs)


@_with_options_of(grouped_allreduce_)
def allreduce_(tensor: NDArray, *args: Any, **kwargs: Any) -> NDArray:
    """`grouped_allreduce_` of one tensor."""
    return grouped_allreduce_([tensor], *args, **kwargs)[0]


@_with_options_of(grouped_allreduce_)
def allreduce(tensor: NDArray, *args: Any, **kwargs: Any) -> NDArray:
    """`grouped_allreduce_` of one tensor, into a new array."""
    return grouped_allreduce([tensor], *args, **kwargs)[0]


def grouped_allgather(
    tensors: Sequence[NDArray], name: str | None = None, priority: int = 0, process_set: ProcessSet = global_process_set
) -> list[NDArray]:
    """Join each tensor of all ranks along the first axis, which alone may differ among them."""
    group = group_of(process_set)
    with group.meeting("allgather", *(_rows(tensor, name) for tensor in tensors)):
        return [_like(group.gather_rows(tensor.asnumpy())[0], tensor) for tensor in tensors]


@_with_options_of(grouped_allgather)
def allgather(tensor: NDArray, *args: Any, **kwargs: Any) -> NDArray:
    """`grouped_allgather` of one tensor."""
    return grouped_allgather([tensor], *args, **kwargs)[0]


def broadcast_(
    tensor: NDArray,
    root_rank: int,
    name: str | None = None,
    priority: int = 0,
    process_set: ProcessSet = global_process_set,
) -> NDArray:
    """Overwrite the tensor with that of `root_rank`, which counts among all ranks, even for a set."""
    group, ranks = group_of(process_set), process_set.ranks or []
    if root_rank not in ranks:
        raise MXNetValueError(f"broadcast: the root, rank {root_rank}, is not among the ranks {ranks}.")
    _collectives.broadcast(group, [tensor], [name], ranks.index(root_rank))
    return tensor


@_with_options_of(broadcast_)
def broadcast(tensor: NDArray, *args: Any, **kwargs: Any) -> NDArray:
    """`broadcast_` into a new array."""
    return broadcast_(_copy(tensor, None), *args, **kwargs)


def alltoall(
    tensor: NDArray,
    splits: Any = None,
    name: str | None = None,
    priority: int = 0,
    process_set: ProcessSet = global_process_set,
) -> Any:
    """Send each rank a run of rows, and join those received. Given the runs' lengths, return those received too."""
    group = group_of(process_set)
    with group.meeting("alltoall", _rows(tensor, name)):
        given = splits.asnumpy() if isinstance(splits, NDArray) else splits
        counts = [len(tensor) // group.size] * group.size if splits is None else [*map(int, given)]
        fits = len(counts) == group.size and min(counts) >= 0 and sum(counts) == len(tensor)
        for rank, fault in enumerate(group.gather_objects(None if fits else f"{len(tensor)} rows into {counts}")):
            if fault:
                raise MXNetValueError(f"alltoall: rank {rank} cannot split {fault}. Give a length for each rank.")
        rows, received = group.exchange_rows(tensor.asnumpy(), counts)
    return _like(rows, tensor) if splits is None else (_like(rows, tensor), _like(np.array(received, np.int32), tensor))


def grouped_reducescatter(
    tensors: Sequence[NDArray],
    op: ReduceOp = Average,
    name: str | None = None,
    priority: int = 0,
    process_set: ProcessSet = global_process_set,
    prescale_factor: float = 1.0,
    postscale_factor: float = 1.0,
) -> list[NDArray]:
    """Combine each tensor over the ranks, and return this rank's run of its rows. The first runs may be one longer."""
    group, results = group_of(process_set), []
    for tensor in tensors:
        _rows(tensor, name)
    for whole in grouped_allreduce(tensors, None, name, priority, prescale_factor, postscale_factor, process_set, op):
        counts = _collectives.shares(len(whole), group.size)
        results.append(whole[sum(counts[: group.rank]) : sum(counts[: group.rank + 1])].copy())
    return results


@_with_options_of(grouped_reducescatter)
def reducescatter(tensor: NDArray, *args: Any, **kwargs: Any) -> NDArray:
    """`grouped_reducescatter` of one tensor."""
    return grouped_reducescatter([tensor], *args, **kwargs)[0]


def broadcast_object(
    obj: Any, root_rank: int = 0, name: str | None = None, process_set: ProcessSet = global_process_set
) -> Any:
    """Return the root's object, which must be one that can be pickled."""
    group = group_of(process_set)
    if root_rank not in (ranks := process_set.ranks or []):
        raise MXNetValueError(f"broadcast_object: the root, rank {root_rank}, is not among the ranks {ranks}.")
    root = ranks.index(root_rank)
    pickled = pickle.dumps(obj) if group.rank == root else b""
    with group.meeting("broadcast_object", name, f"from rank {root_rank}"):
        return pickle.loads(group.broadcast_object(pickled, root))


def allgather_object(obj: Any, name: str | None = None, process_set: ProcessSet = global_process_set) -> list[Any]:
    """Return every rank's object."""
    group, pickled = group_of(process_set), pickle.dumps(obj)
    with group.meeting("allgather_object", name):
        return [*map(pickle.loads, group.gather_objects(pickled))]
