"""Training on the average of the ranks' gradients."""

import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from gluonic import autograd
from gluonic._base import dtypes
from gluonic._base.errors import MXNetValueError
from gluonic.gluon import _replicas
from gluonic.gluon.parameter import Parameter
from gluonic.gluon.trainer import Trainer
from gluonic.horovod._basics import ProcessSet, global_process_set, group_of
from gluonic.kvstore import _collectives
from gluonic.kvstore.base import copy_to_all, listed
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer import Optimizer
from gluonic.optimizer.updater import _takes_lists


class NoneCompressor:
    """Sends a gradient as it is."""

    @staticmethod
    def compress(tensor: NDArray) -> tuple[NDArray, Any]:
        """Return what to send, and what `decompress` needs to know."""
        return tensor, None

    @staticmethod
    def decompress(tensor: NDArray, ctx: Any) -> NDArray:
        """Undo `compress`."""
        return tensor


class FP16Compressor(NoneCompressor):
    """Sends floats in 16 bits."""

    @staticmethod
    def compress(tensor: NDArray) -> tuple[NDArray, Any]:
        return tensor.astype("float16", copy=False) if dtypes.is_float(tensor._dtype) else tensor, tensor.dtype

    @staticmethod
    def decompress(tensor: NDArray, ctx: Any) -> NDArray:
        return tensor.astype(ctx, copy=False)


class Compression:
    """The choices for `DistributedTrainer`."""

    none, fp16 = NoneCompressor, FP16Compressor


def _divide(arrays: Sequence[NDArray], divisor: float) -> None:
    for array in arrays if divisor != 1 else ():
        array /= divisor


class DistributedTrainer(Trainer):
    """A `Trainer` that averages gradients over the ranks, so `step` takes one rank's batch size.

    Gradients are divided by `gradient_predivide_factor` before they are summed, and by the rest afterwards.
    `num_groups` is a hint: gradients travel in buckets, in the order in which backward finishes them.
    """

    def __init__(
        self,
        params: Any,
        optimizer: str | Optimizer,
        optimizer_params: Mapping[str, Any] | None = None,
        compression: Any = Compression.none,
        gradient_predivide_factor: float = 1.0,
        prefix: str | None = None,
        num_groups: int = 0,
        process_set: ProcessSet = global_process_set,
    ) -> None:
        if isinstance(optimizer, DistributedOptimizer):
            warnings.warn(
                "DistributedTrainer averages by itself, so it takes the DistributedOptimizer's own.", stacklevel=2
            )
            optimizer = optimizer._unwrapped
        super().__init__(params, optimizer, optimizer_params, kvstore=None)
        self._compression, self._prefix, self._process_set = compression, prefix or "", process_set
        self._divisor = gradient_predivide_factor
        if process_set.included() is not False:
            self._scale *= gradient_predivide_factor / group_of(process_set).size

    def _allreduce_grads(self) -> None:
        if self._process_set.included() is False:
            return super()._allreduce_grads()
        _replicas.sum_gradients(group_of(self._process_set), self._params, self._sum_over_ranks)

    def _sum_over_ranks(self, indices: list[int], grads: list[NDArray]) -> None:
        _divide(grads, self._divisor)
        compressed = [self._compression.compress(grad) for grad in grads]
        names = [f"{self._prefix}{index}" for index in indices]
        _collectives.allreduce(group_of(self._process_set), [sent for sent, _ in compressed], names)
        for grad, pair in zip(grads, compressed, strict=True):
            copy_to_all(self._compression.decompress(*pair), [grad])


class DistributedOptimizer(Optimizer):
    """Averages gradients over the ranks, and then steps as `optimizer` does, whose attributes it reads and sets."""

    def __init__(
        self,
        optimizer: Optimizer,
        gradient_predivide_factor: float = 1.0,
        num_groups: int = 0,
        process_set: ProcessSet = global_process_set,
    ) -> None:
        if not isinstance(optimizer, Optimizer):
            raise MXNetValueError(f"DistributedOptimizer takes an Optimizer, not {optimizer!r}: use optimizer.create.")
        vars(self).update(_optimizer=optimizer, _divisor=gradient_predivide_factor, _process_set=process_set)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["_optimizer"], name)

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._optimizer, name, value)

    @property
    def _unwrapped(self) -> Optimizer:
        return self._optimizer

    def _replaced_by(self, loaded: Optimizer) -> Optimizer:
        vars(self)["_optimizer"] = loaded
        return self

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return self._optimizer.create_state(index, weight)

    def create_state_multi_precision(self, index: Any, weight: NDArray) -> Any:
        return self._optimizer.create_state_multi_precision(index, weight)

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        self._optimizer.set_wd_mult(args_wd_mult)

    def update(self, indices: Any, weights: Any, grads: Any, states: Any) -> None:
        self._step(self._optimizer.update, indices, weights, grads, states)

    def update_multi_precision(self, indices: Any, weights: Any, grads: Any, states: Any) -> None:
        self._step(self._optimizer.update_multi_precision, indices, weights, grads, states)

    def _step(self, update: Any, indices: Any, weights: Any, grads: Any, states: Any) -> None:
        if self._process_set.included() is not False:
            group = group_of(self._process_set)
            with autograd.pause():
                _divide(listed(grads), self._divisor)
                _collectives.allreduce(group, listed(grads), listed(indices))
                _divide(listed(grads), group.size / self._divisor)
        if _takes_lists(type(self._optimizer)) or not isinstance(indices, list | tuple):
            return update(indices, weights, grads, states)
        for arguments in zip(indices, weights, grads, states, strict=True):
            update(*arguments)


def broadcast_parameters(params: Mapping[str, Any], root_rank: int = 0, prefix: str | None = None) -> None:
    """Give every rank the root's parameters or arrays. A deferred parameter is broadcast when it gets its shape."""
    if not (isinstance(params, Mapping) and all(isinstance(each, Parameter | NDArray) for each in params.values())):
        raise MXNetValueError("broadcast_parameters takes a dict of parameters or arrays, as collect_params() gives.")
    _replicas.broadcast_values(group_of(), {f"{prefix or ''}{key}": params[key] for key in sorted(params)}, root_rank)
