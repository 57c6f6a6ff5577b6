"""Applying an optimizer to a network's parameters."""

import copy
import warnings
from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from gluonic import autograd
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic.gluon import _replicas
from gluonic.gluon.parameter import Parameter
from gluonic.kvstore._choice import check_store, chosen_store, is_in_step, pushpull_all, updates_by_default
from gluonic.kvstore._compression import Compression
from gluonic.kvstore.asynchronous import AsyncStore
from gluonic.kvstore.base import KVStoreBase, copy_to_all, is_built_in, summed
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer import Optimizer, Updater, create
from gluonic.util import api_level

__all__ = ["Trainer"]

_Work: TypeAlias = tuple[list[int], list[NDArray], list[NDArray]]  # indices, gradients and weights


class _InTheStoreError(MXNetError, AssertionError):
    """Half a step was asked of a store that takes only whole ones."""


class Trainer:
    """Updates parameters from their gradients, summed over the devices that hold them.

    With `update_on_kvstore`, the optimizer runs once and its result is copied to the other devices. Without, it runs
    on each. `kvstore` 'local', 'device' and None give the same results, and work on the parameters' own arrays. So
    do 'dist_sync' and 'horovod', which start all ranks from rank 0's values, and sum their gradients. Any other store
    is reached through its `broadcast` and `pushpull`.
    """

    _block: Any = None  # a link to the one whose parameters these are
    _level: int | None = None  # the API level whose names order them, if loaded states have decided it
    _amp_loss_scaler: Any = None  # from `amp.init_trainer`
    _gradient_scale = 1.0  # what `amp.scale_loss` has multiplied this step's gradients by

    def __init__(
        self,
        params: Mapping[str, Parameter] | Iterable[Parameter],
        optimizer: str | Optimizer,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: Any = "device",
        compression_params: Mapping[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        check_store(kvstore)
        kvstore = chosen_store(kvstore, True) if is_in_step(kvstore) else kvstore
        if compression_params:
            Compression(compression_params)  # checks them
            if not kvstore:
                raise MXNetError("Trainer: it is the store that compresses gradients, so pass kvstore='device'.")
        self._params = _listed(params)
        self._block = getattr(params, "_block", None)
        if not isinstance(optimizer, Optimizer):
            optimizer = create(optimizer, **(optimizer_params or {}))
        elif optimizer_params:
            raise ValueError(
                "Trainer got both an Optimizer and optimizer_params: pass them to its constructor instead."
            )
        self._optimizer = optimizer
        self._scale = optimizer.rescale_grad
        self._updaters = [Updater(optimizer)]  # one for each device
        self._compression_params = compression_params
        self._kvstore_params = {"kvstore": kvstore, "update_on_kvstore": update_on_kvstore}
        self._is_store_apart = bool(kvstore) and not (
            is_built_in(kvstore) or is_in_step(kvstore)
        )  # with arrays of its own
        self._peers = kvstore if is_in_step(kvstore) else None
        self._kvstore: Any = None
        self._update_on_kvstore: bool | None = None
        self._kv_initialized = False
        self._params_to_init: list[Parameter] = []  # those that a store apart has yet to be given
        self._claim_parameters()
        if self._peers is not None:
            _replicas.broadcast_values(self._peers._group, dict(enumerate(self._params)), 0)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._claim_parameters()  # a copied optimizer leaves its parameters behind, and they their trainer

    def _claim_parameters(self) -> None:
        self._optimizer.param_dict = dict(enumerate(self._params))
        for parameter in self._params:
            parameter._set_trainer(self)

    @property
    def optimizer(self) -> Optimizer:
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Update the parameters after `backward`, with the gradients divided by `batch_size`.

        A gradient that `backward` has not written since the last step is stale, and usually a sign of a bug. It raises
        UserWarning, unless `ignore_stale_grad` says to leave that parameter alone.
        """
        self._rescale_for(batch_size)
        if not self._kv_initialized:
            self._init_kvstore()
        if self._is_store_apart and self._update_on_kvstore:
            self._update_in_the_store(ignore_stale_grad)
        else:
            self._allreduce_grads()
            self._update(ignore_stale_grad)

    def allreduce_grads(self) -> None:
        """Do the first half of `step`: replace each device's gradients with their sum over all devices."""
        self._prepare_half("allreduce_grads")
        self._allreduce_grads()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Do the second half of `step`, after `allreduce_grads` and whatever is to be done to the gradients."""
        self._prepare_half("update")
        self._rescale_for(batch_size)
        self._update(ignore_stale_grad)

    def save_states(self, fname: FilePath) -> None:
        """Write the optimizer and its states, in MXNet's format. The file is replaced atomically."""
        if not self._kv_initialized:
            self._init_kvstore()
        if self._is_store_apart and self._update_on_kvstore:
            self._kvstore.save_optimizer_states(fname, dump_optimizer=True)
        else:
            self._updaters[0]._save(fname, dump_optimizer=True)

    def load_states(self, fname: FilePath) -> None:
        """Read what `save_states` wrote, here or in MXNet. The saved optimizer takes the place of the present one."""
        if not self._kv_initialized:
            self._init_kvstore()
        first = self._updaters[0]
        if self._is_store_apart and self._update_on_kvstore:
            self._kvstore.load_optimizer_states(fname)
            first = getattr(self._kvstore, "_updater", first)
        else:
            self._load_into(first, fname)
        self._optimizer, self._updaters = first.optimizer, [first]
        self._optimizer._set_current_context(0)
        self._claim_parameters()
        level = self._level or api_level()
        if len(self._params) > 1 and (writer := getattr(self._optimizer, "_generation", level)) != level:
            warnings.warn(
                f"'{fname}' was written under API {writer}, whose names may sort the parameters in another order. "
                f"Their shapes fit, but to be sure set GLUONIC_API={writer}.",
                stacklevel=2,
            )

    def _load_into(self, updater: Updater, fname: FilePath) -> None:
        """The generations sort parameters differently, so the trainer takes on the order of the one that wrote."""

        def take() -> None:
            shapes = {i: p._shape if p._shape_is_known() else None for i, p in enumerate(self._params)}
            updater._take_checked(fname, states, optimizer, shapes)

        states, optimizer = updater._read(fname)
        level, before = self._level or api_level(), set(self._params)
        if (writer := getattr(optimizer, "_generation", level)) == level or not self._order_for(writer):
            take()
            return
        try:
            take()
        except MXNetError:
            self._order_for(level)
            take()
        if set(self._params) != before:
            warnings.warn(
                f"'{fname}' was written under API {writer}, so the recurrent layers now have that generation's "
                f"parameters. Call collect_params() again where you keep them, or set GLUONIC_API={writer}.",
                stacklevel=3,
            )

    def _order_for(self, level: int) -> bool:
        """List the parameters as an API level does, if they are all those of one block."""
        block = self._block and self._block()
        if block is None or self._is_store_apart or set(block._all_parameters()) != set(self._params):
            return False
        for each in block._walk_blocks():
            each._lay_out_for(level)
        self._params, self._level = _listed(block._parameters_by_both_keys()[level != api_level()]), level
        self._claim_parameters()
        self._kvstore, self._update_on_kvstore, self._kv_initialized = None, None, False  # it knew the old indices
        return True

    def _rescale_for(self, batch_size: float) -> None:
        if not batch_size:
            raise ValueError("Trainer: batch_size is 0, and the gradients are divided by it. Skip an empty batch.")
        self._optimizer.rescale_grad = self._scale / self._gradient_scale / batch_size

    def _prepare_half(self, method: str) -> None:
        if not self._kv_initialized:
            self._init_kvstore(is_whole_step=False)
        if self._update_on_kvstore:
            raise _InTheStoreError(f"Trainer.{method}: the store takes whole steps. Pass update_on_kvstore=False.")

    def _init_kvstore(self, is_whole_step: bool = True) -> None:
        """Choose the store and the place of the update. It waits for the first step, when the devices are known."""
        params, wanted = self._params, self._kvstore_params["update_on_kvstore"]
        has_sparse_weight = any(parameter._stype != "default" for parameter in params)
        if has_sparse_weight and wanted is False:
            raise ValueError("Trainer: sparse parameters are updated in the store. Leave update_on_kvstore unset.")
        is_spread = any(len(p.list_ctx()) > 1 for p in params if p._data is not None or p._deferred_init)
        store = self._kvstore or chosen_store(self._kvstore_params["kvstore"], has_sparse_weight or is_spread)
        if store is not None:
            can_update = store.is_capable(KVStoreBase.OPTIMIZER)
            if wanted and not can_update:
                raise ValueError(f"Trainer: the store {store.type!r} has no optimizer. Pass update_on_kvstore=False.")
            if wanted is None:
                is_dense = all(parameter._grad_stype == "default" for parameter in params)
                wanted = can_update and (
                    has_sparse_weight
                    or isinstance(store, AsyncStore)
                    or (is_dense and is_whole_step and updates_by_default(store))
                )
            if self._compression_params:
                store.set_gradient_compression(self._compression_params)
            if not wanted and isinstance(store, AsyncStore):
                raise ValueError(
                    "Trainer: dist_async updates in the store. Leave update_on_kvstore unset, and call step."
                )
            if wanted and not self._is_store_apart:
                store._set_updater(self._updaters[0])
            elif wanted:
                store.set_optimizer(self._optimizer)
            self._update_on_kvstore = bool(wanted)
        self._kvstore, self._kv_initialized = store, True
        self._params_to_init = list(params) if self._is_store_apart else []

    def _values_replaced(self, parameter: Parameter) -> None:
        """Called when a parameter is set or loaded. The optimizer's states are kept."""
        if self._peers is not None:
            return
        if self._update_on_kvstore and not self._is_store_apart:
            self._kvstore, self._update_on_kvstore, self._kv_initialized = None, None, False
        elif self._update_on_kvstore and parameter not in self._params_to_init:
            if hasattr(self._kvstore, "_values"):
                del self._kvstore._values[self._params.index(parameter)]
            self._params_to_init.append(parameter)

    def _init_params(self) -> None:
        """Give a store apart the parameters that have values by now, and take its first worker's."""
        waiting = set(self._params_to_init)
        for index, parameter in enumerate(self._params):
            if parameter in waiting and (copies := parameter._data) is not None:
                self._kvstore.broadcast(index, copies[0], copies, priority=-index)
        self._params_to_init = [parameter for parameter in self._params_to_init if parameter._data is None]

    def _allreduce_grads(self) -> None:
        if self._peers is not None:
            return _replicas.sum_gradients(self._peers._group, self._params, self._peers._sum_over_ranks)
        if self._params_to_init:
            self._init_params()
        for index, parameter in enumerate(self._params):
            grads = parameter._grad
            if grads is not None and (len(grads) > 1 or self._is_store_apart):
                self._sum_in_place(index, parameter._check_and_get(parameter._data, list), grads)

    def _sum_in_place(self, index: int, weights: list[NDArray], grads: list[NDArray]) -> None:
        """Give every device the sum of the gradients, less those left over from an earlier step."""
        if not (fresh := _fresh(weights, grads)):
            return
        if self._is_store_apart:
            self._kvstore.pushpull(index, fresh, out=grads, priority=-index)
        else:
            copy_to_all(summed(fresh) if self._kvstore is None else self._kvstore._sum(index, fresh), grads)

    def _update(self, ignore_stale_grad: bool = False) -> None:
        if autograd.is_recording():
            with autograd.pause():
                return self._update(ignore_stale_grad)
        work = self._work_by_device(ignore_stale_grad)
        if self._amp_loss_scaler is not None and self._skips_for_overflow(work[0][0]):
            return
        if len(work) == len(self._updaters) == 1 or self._update_on_kvstore:
            self._updaters[0](*work[0])
            for indices, _, weights in work[1:]:
                for index, weight in zip(indices, weights, strict=True):
                    self._params[index]._data[0].copyto(weight)  # type: ignore[index]
        else:
            self._updaters += [self._twin_updater(slot) for slot in range(len(self._updaters), len(work))]
            for slot, device_work in enumerate(work):
                self._optimizer._set_current_context(slot)
                self._updaters[slot](*device_work)
        for _, _, weights in work:
            for weight in weights:
                weight._fresh_grad = False

    def _skips_for_overflow(self, due: list[int]) -> bool:
        """End a step under a loss scale. If these parameters' gradients are not all finite, count them as used."""
        params, self._gradient_scale = [self._params[index] for index in due], 1.0
        if not self._amp_loss_scaler.has_overflow(params):
            return False
        for parameter in params:
            for weight in parameter._data or ():
                weight._fresh_grad = False
        return True

    def _twin_updater(self, slot: int) -> Updater:
        """Return an updater for a further device, which goes on from where the first one is."""
        counts, twin = self._optimizer._all_index_update_counts, Updater(self._optimizer)
        counts[slot], twin.states = dict(counts[0]), copy.deepcopy(self._updaters[0].states)
        return twin

    def _update_in_the_store(self, ignore_stale_grad: bool) -> None:
        due = self._work_by_device(ignore_stale_grad)[0][0]
        if self._amp_loss_scaler is not None and self._skips_for_overflow(due):
            return
        if self._params_to_init:
            self._init_params()
        weights = [self._params[index]._data or [] for index in due]
        grads = [_fresh(copies, self._params[index]._grad or []) for index, copies in zip(due, weights, strict=True)]
        pushpull_all(self._kvstore, due, grads, weights)
        for copies in weights:
            for weight in copies:
                weight._fresh_grad = False

    def _work_by_device(self, ignore_stale_grad: bool) -> list[_Work]:
        """Gather what to update, so that a stale gradient is found before any weight has changed."""
        work: list[_Work] = [([], [], [])]
        indices, grads, weights = work[0]
        for index, parameter in enumerate(self._params):
            copies, gradients = parameter._data, parameter._grad
            if copies is None or gradients is None:
                if parameter._grad_req != "null" and not (ignore_stale_grad and parameter._deferred_init):
                    raise parameter._not_ready()
            elif len(copies) == 1 and copies[0]._fresh_grad:  # the usual case, kept short
                indices.append(index)
                grads.append(gradients[0])
                weights.append(copies[0])
            elif _is_due(parameter, copies, ignore_stale_grad):
                work += [([], [], []) for _ in range(len(copies) - len(work))]
                for device_work, gradient, weight in zip(work, gradients, copies, strict=False):
                    device_work[0].append(index)
                    device_work[1].append(gradient)
                    device_work[2].append(weight)
        return work


def _is_due(parameter: Parameter, copies: list[NDArray], ignore_stale_grad: bool) -> bool:
    """Whether to update a parameter. All its copies take the step or none does, so that they stay equal."""
    stale = [weight.context for weight in copies if not weight._fresh_grad]
    if stale and not ignore_stale_grad:
        raise UserWarning(
            f"The gradient of Parameter '{parameter.name}' on {stale[0]} is stale: backward() has not reached it since "
            "the last step. If the model leaves it out on purpose, pass ignore_stale_grad=True."
        )
    return len(stale) < len(copies)


def _listed(params: Any) -> list[Parameter]:
    """List each parameter once. A dict's go in the order of its sorted keys, which MXNet's state files rely on."""
    if isinstance(params, Mapping):
        params = [params[key] for key in sorted(params)]
    listed = list(params) if isinstance(params, Iterable) else [params]
    for item in listed:
        if not isinstance(item, Parameter):
            raise ValueError(f"Trainer takes Parameters, as net.collect_params() gives, not a {type(item).__name__}.")
    return list(dict.fromkeys(listed))


def _fresh(weights: list[NDArray], grads: list[NDArray]) -> list[NDArray]:
    return [grad for weight, grad in zip(weights, grads, strict=True) if weight._fresh_grad]
