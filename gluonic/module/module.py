"""`Module`: one symbol, on one device or several."""

from __future__ import annotations

import copy
import logging
import warnings
from collections.abc import Mapping, Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic._base.context import Context, cpu
from gluonic._base.errors import MXNetError, MXNetValueError
from gluonic._base.files import FilePath
from gluonic.initializer import InitDesc
from gluonic.io.base import DataDesc, described
from gluonic.kvstore.asynchronous import AsyncStore
from gluonic.kvstore.base import listed
from gluonic.module import _checkpoints, _updates
from gluonic.module._checkpoints import Params
from gluonic.module.base_module import DEFAULT_INIT, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from gluonic.module.executor_group import DataParallelExecutorGroup
from gluonic.optimizer import Optimizer, Updater, create
from gluonic.symbol.symbol import Symbol

__all__ = ["Module"]

DEFAULT_CONTEXT = cpu()


class Module(BaseModule):
    """Trains or runs a symbol. Its arguments are the parameters, except those that are data, labels or states.

    With several devices in `context`, each takes a share of the batch, by `work_load_list`.
    """

    def __init__(
        self,
        symbol: Symbol,
        data_names: Sequence[str] | None = ("data",),
        label_names: Sequence[str] | None = ("softmax_label",),
        logger: Any = logging,
        context: Context | Sequence[Context] = DEFAULT_CONTEXT,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(logger)
        self._symbol, self._context = symbol, listed(context)
        self._work_load_list = work_load_list or [1] * len(self._context)
        if len(self._work_load_list) != len(self._context):
            raise ValueError(f"Module: work_load_list needs a number for each of {self._context}.")
        self._group2ctxs, self._compression_params = group2ctxs, compression_params
        self._data_names, self._label_names = list(data_names or ()), list(label_names or ())
        self._state_names, self._fixed_param_names = list(state_names or ()), list(fixed_param_names or ())
        arguments = symbol.list_arguments()
        if stray := [
            name for name in self._data_names + self._state_names + self._fixed_param_names if name not in arguments
        ]:
            raise ValueError(f"Module: the symbol has no argument {stray[0]!r}. It has {', '.join(arguments)}.")
        inputs = {*self._data_names, *self._label_names, *self._state_names}
        self._param_names = [name for name in dict.fromkeys(arguments) if name not in inputs]
        self._aux_names, self._output_names = symbol.list_auxiliary_states(), symbol.list_outputs()
        if set(self._label_names) - set(arguments) and (
            likely := [n for n in self._param_names if n.endswith("label")]
        ):
            warnings.warn(f"Module: label_names is {self._label_names}, so {likely} will be trained.", stacklevel=2)
        self._arg_params: Any = None  # copies on the CPU, which `get_params` brings up to date
        self._aux_params: Any = None
        self._params_dirty = False
        self._exec_group: Any = None
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._monitor: Any = None
        self._optimizer: Any = None
        self._kvstore: Any = None
        self._updater: Any = None
        self._update_on_kvstore: bool | None = None
        self._update_order = self._param_names  # a parameter's place here is its index for the optimizer
        self._preload_opt_states: str | None = None
        self._states_need_keys = False

    @staticmethod
    def load(prefix: FilePath, epoch: int, load_optimizer_states: bool = False, **kwargs: Any) -> Module:
        """Make a module from a checkpoint. The other keywords are the constructor's."""
        symbol, arg_params, aux_params = _checkpoints.load_checkpoint(prefix, epoch)
        module = Module(symbol, **kwargs)
        module._arg_params, module._aux_params, module.params_initialized = arg_params, aux_params, True
        if load_optimizer_states:
            module._preload_opt_states = _checkpoints.numbered_file(prefix, epoch, "states")
        return module

    def save_checkpoint(
        self, prefix: FilePath, epoch: int, save_optimizer_states: bool = False, remove_amp_cast: bool = True
    ) -> None:
        """Write `prefix-symbol.json`, `prefix-epoch.params`, and if asked `prefix-epoch.states`."""
        _checkpoints.save_checkpoint(prefix, epoch, self._symbol, *self.get_params(), remove_amp_cast)
        if save_optimizer_states:
            self.save_optimizer_states(_checkpoints.numbered_file(prefix, epoch, "states"))

    @property
    def data_names(self) -> list[str]:
        return self._data_names

    @property
    def label_names(self) -> list[str]:
        """The names of the labels."""
        return self._label_names

    @property
    def output_names(self) -> list[str]:
        return self._output_names

    @property
    def data_shapes(self) -> list[DataDesc]:
        self._require("binded")
        return self._data_shapes

    @property
    def label_shapes(self) -> list[DataDesc] | None:
        self._require("binded")
        return self._label_shapes

    @property
    def output_shapes(self) -> list[Any]:
        self._require("binded")
        return self._exec_group.get_output_shapes()

    def bind(
        self,
        data_shapes: Any,
        label_shapes: Any = None,
        for_training: bool = True,
        inputs_need_grad: bool = False,
        force_rebind: bool = False,
        shared_module: Any = None,
        grad_req: Any = "write",
    ) -> None:
        if not self._begins_binding(for_training, inputs_need_grad, force_rebind):
            return
        data, labels = self._checked_shapes(data_shapes, label_shapes)
        if shared_module is not None:
            shared_module._require("binded")
        if self.binded and self.params_initialized:
            self.get_params()
        group = DataParallelExecutorGroup(
            self._symbol, self._context, self._work_load_list, data, labels, self._param_names, for_training,
            inputs_need_grad, shared_module and shared_module._exec_group, self.logger, self._fixed_param_names,
            grad_req, self._state_names, self._group2ctxs,
        )  # fmt: skip
        kept = (self._arg_params, self._aux_params) if self.params_initialized and shared_module is None else None
        if kept:
            _check_fit(group, *kept, allow_missing=False)
            group.set_params(*kept, allow_extra=True)
        self._exec_group, self._grad_req, self._label_descs = group, grad_req, labels
        self._data_shapes, self._label_shapes, self.binded = data, labels, True
        self._arg_params, self._aux_params, self._params_dirty = None, None, True
        if shared_module is not None:
            self.params_initialized = shared_module.params_initialized
            if shared_module.optimizer_initialized:
                self.borrow_optimizer(shared_module)
        elif kept:
            self.get_params()

    def _checked_shapes(self, data_shapes: Any, label_shapes: Any) -> tuple[list[DataDesc], list[DataDesc] | None]:
        data, labels = described(data_shapes), described(label_shapes or ())
        if sorted(desc.name for desc in data) != sorted(self._data_names):
            raise ValueError(f"The data is {data}, but the module's data_names are {self._data_names}.")
        if labels and sorted(desc.name for desc in labels) != sorted(self._label_names):
            message = f"The labels are {labels}, but the module's label_names are {self._label_names}."
            if self.for_training and set(self._label_names) & set(self._symbol.list_arguments()) - dict(labels).keys():
                raise ValueError(f"{message} It would train on labels of zero.")
            self.logger.warning(message)
        return data, labels or None

    def reshape(self, data_shapes: Any, label_shapes: Any = None) -> None:
        """Take inputs of other shapes, with the same parameters. `forward` does so by itself."""
        self._require("binded")
        data, labels = self._checked_shapes(data_shapes, label_shapes)
        self._exec_group.reshape(data, labels)
        self._data_shapes, self._label_shapes, self._label_descs = data, labels, labels or self._label_descs
        if self._monitor is not None:
            self._exec_group.install_monitor(self._monitor)

    def _host_params(self) -> tuple[Params, Params]:
        if self._arg_params is None:
            group = self._exec_group
            self._arg_params, self._aux_params = (
                {name: nd.zeros(x.shape, cpu(), x.dtype, x.stype) for name, (x, *_) in zip(names, arrays, strict=True)}
                for names, arrays in ((group.param_names, group.param_arrays), (group.aux_names, group.aux_arrays))
            )
        return self._arg_params, self._aux_params

    def get_params(self) -> tuple[Params, Params]:
        """Return the parameters and the auxiliary states by name, on the CPU. A later call reuses these arrays."""
        if not self.params_initialized:
            self._require("params_initialized")
        if self._params_dirty:
            self._exec_group.get_params(*self._host_params())
            self._params_dirty = False
        return self._arg_params, self._aux_params

    def init_params(
        self,
        initializer: Any = DEFAULT_INIT,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        if self.params_initialized and not force_init:
            warnings.warn("The module keeps its parameters: pass force_init=True to replace them.", stacklevel=2)
            return
        self._require("binded")
        if initializer is None:
            arg_params, aux_params = arg_params or {}, aux_params or {}
        _check_fit(self._exec_group, arg_params, aux_params, allow_missing)
        attributes, group = self._symbol.attr_dict(), self._exec_group
        for own, given, arrays in zip(
            self._host_params(), (arg_params, aux_params), (group.param_arrays, group.aux_arrays), strict=True
        ):
            for (name, array), copies in sorted(zip(own.items(), arrays, strict=True), key=lambda pair: pair[0][0]):
                if name in (given or ()):
                    given[name].copyto(array)
                elif initializer is not None:
                    initializer(InitDesc(name, attributes.get(name)), array)
                else:
                    copies[0].copyto(array)
        group.set_params(self._arg_params, self._aux_params)
        self.params_initialized, self._params_dirty = True, False

    def set_params(
        self,
        arg_params: Any,
        aux_params: Any,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        if allow_missing and not allow_extra:  # only then could a misspelled name pass unseen
            known = set(self._symbol.list_inputs())
            if extra := [name for name in (*(arg_params or ()), *(aux_params or ())) if name not in known]:
                raise ValueError(f"The symbol has no variables {extra}. Pass allow_extra=True to skip them.")
        super().set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        if not self._begins_optimizer(force_init):
            return
        devices, names, arg_params = len(self._context), self._param_names, self.get_params()[0]
        store, in_store = _updates._create_kvstore(kvstore, devices, arg_params)
        summed_batches = store.num_workers if store and not isinstance(store, AsyncStore) else 1
        rescale_grad = 1 / ((self._exec_group.batch_size or 1) * summed_batches)
        idx2name = dict(enumerate(name for name in names for _ in range(1 if in_store else devices)))
        if not isinstance(optimizer, Optimizer):
            options = {"rescale_grad": rescale_grad, "sym": self._symbol, "param_idx2name": idx2name}
            optimizer = self._new_optimizer(optimizer, options | dict(optimizer_params or ()), store)
        elif optimizer.rescale_grad != rescale_grad:
            warnings.warn(
                f"The optimizer's rescale_grad is {optimizer.rescale_grad}, and not {rescale_grad}, which would divide "
                "the gradients by the batch size.",
                stacklevel=2,
            )
        optimizer.idx2name = optimizer.idx2name or idx2name
        if store is not None:
            if self._compression_params:
                store.set_gradient_compression(self._compression_params)
            if in_store:
                optimizer.idx2name = {**dict(zip(names, names, strict=True)), **optimizer.idx2name}  # its keys
                store.set_optimizer(optimizer)
            _updates._initialize_kvstore(store, self._exec_group.param_arrays, arg_params, names, in_store)
        self._optimizer, self._kvstore, self._update_on_kvstore = optimizer, store, in_store
        self._updater, self._update_order, self.optimizer_initialized = (
            None if in_store else Updater(optimizer),
            names,
            True,
        )
        if self._preload_opt_states is not None:
            self.load_optimizer_states(self._preload_opt_states)
            self._preload_opt_states = None

    def _new_optimizer(self, name: str, options: dict[str, Any], store: Any) -> Optimizer:
        return create(name, **options)

    def borrow_optimizer(self, shared_module: Module) -> None:
        """Use another module's optimizer, and its state for each parameter of the same name."""
        shared_module._require("optimizer_initialized")
        if extra := set(self._param_names) - set(shared_module._update_order):
            raise MXNetError(f"The module whose optimizer is shared lacks the parameters {sorted(extra)}.")
        for name in ("_optimizer", "_kvstore", "_update_on_kvstore", "_updater", "_update_order"):
            setattr(self, name, getattr(shared_module, name))
        self.optimizer_initialized = True

    def save_optimizer_states(self, fname: FilePath) -> None:
        """Write the optimizer's state for each parameter. As in MXNet, its settings and counts are left out."""
        self._require("optimizer_initialized")
        if self._update_on_kvstore:
            self._kvstore.save_optimizer_states(fname)
        else:
            self._updater._save(fname, dump_optimizer=False)

    def load_optimizer_states(self, fname: FilePath) -> None:
        """Read what `save_optimizer_states` wrote, on any number of devices."""
        self._require("optimizer_initialized")
        if self._update_on_kvstore:
            self._kvstore.load_optimizer_states(fname)
        else:
            self._updater._load(fname)
        self._states_need_keys = True

    def _rekey_states(self) -> None:
        """A store's states are by name, and others by an index that counts the devices. A file may have either."""
        updater, names = self._updater or getattr(self._kvstore, "_updater", None), self._update_order
        self._states_need_keys = False
        if not isinstance(updater, Updater):
            return
        trained = sum(grads[0] is not None for grads in self._exec_group.grad_arrays)
        devices, then = len(self._context), max(len(updater.states) // max(trained, 1), 1)
        by_index = {index * then: name for index, name in enumerate(names)}
        if stray := [key for key in updater.states if key not in names and key not in range(len(names) * then)]:
            raise MXNetError(
                f"The loaded optimizer states belong to another network: there is no parameter {stray[0]!r}."
            )
        states = {
            by_index.get(key, key): state for key, state in updater.states.items() if key in by_index or key in names
        }
        if not self._update_on_kvstore:
            slots = [(names.index(name) * devices + slot, name) for name in states for slot in range(devices)]
            states = {index: copy.deepcopy(states[name]) for index, name in slots}
        updater._take(states, None)

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require("params_initialized")
        if not isinstance(data_batch, list):
            data = _like(self._data_shapes, data_batch.data)
            labels = _like(self._label_descs or (), getattr(data_batch, "label", None) or ())
            if len(data) == len(self._data_shapes) and (
                data != self._data_shapes or (labels and labels != self._label_shapes)
            ):
                self.reshape(data, labels)
        self._exec_group.forward(data_batch, is_train)
        self._params_dirty |= bool(self._aux_names)

    def backward(self, out_grads: Any = None) -> None:
        self._require("params_initialized")
        self._exec_group.backward(out_grads)

    def update(self) -> None:
        self._require("optimizer_initialized")
        if self._states_need_keys:
            self._rekey_states()
        group, names = self._exec_group, self._update_order
        weights, grads, self._params_dirty = group.param_arrays, group.grad_arrays, True
        if names is not self._param_names:
            places = {name: place for place, name in enumerate(self._param_names)}
            weights, grads = (
                [arrays[places[name]] if name in places else [None] for name in names] for arrays in (weights, grads)
            )
        if self._update_on_kvstore:
            _updates._update_params_on_kvstore(weights, grads, self._kvstore, names)
        else:
            _updates._update_params(weights, grads, self._updater, len(self._context), self._kvstore, names)

    def get_outputs(self, merge_multi_context: bool = True) -> list[Any]:
        self._require("params_initialized")
        return self._exec_group.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> list[Any]:
        self._require("params_initialized")
        return self._exec_group.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        self._require("params_initialized")
        return self._exec_group.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        self._require("params_initialized")
        self._exec_group.set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._require("params_initialized")
        self._exec_group.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._require("binded")
        self._monitor = mon
        self._exec_group.install_monitor(mon)


def _like(descs: Sequence[DataDesc], arrays: Sequence[Any]) -> list[DataDesc]:
    """Describe a batch's arrays. One that is a list of each device's share is taken to have the shape it had."""
    pairs = zip(descs, arrays, strict=False)
    return [
        d if getattr(x, "shape", d.shape) == d.shape else DataDesc(d.name, x.shape, d.dtype, d.layout) for d, x in pairs
    ]


def _check_fit(group: DataParallelExecutorGroup, arg_params: Any, aux_params: Any, allow_missing: bool) -> None:
    """Name every missing and mis-shaped array. A label that counts as a parameter is in no checkpoint."""
    misfits = []
    for given, names, arrays in (
        (arg_params, group.param_names, group.param_arrays),
        (aux_params, group.aux_names, group.aux_arrays),
    ):
        for name, (array, *_) in zip(names, arrays, strict=True) if given is not None else ():
            if name in given and given[name].shape != array.shape:
                misfits.append(f"{name} has shape {given[name].shape}, but must have {array.shape}")
            elif name not in given and not allow_missing and not name.endswith("label"):
                misfits.append(f"{name} is missing (allow_missing=True allows that)")
    if misfits:
        raise MXNetValueError(f"The parameters do not fit the module: {'; '.join(misfits)}.")
