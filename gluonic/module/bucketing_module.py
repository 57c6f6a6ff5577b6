"""`BucketingModule`: a symbol for each kind of batch, all on one set of parameters."""

from __future__ import annotations

import logging
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._base.context import Context
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic.module import _checkpoints
from gluonic.module.base_module import DEFAULT_INIT, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from gluonic.module.module import DEFAULT_CONTEXT, Module
from gluonic.name import NameManager

__all__ = ["BucketingModule"]


class BucketingModule(BaseModule):
    """`sym_gen(key)` returns the symbol, the data names and the label names for batches whose `bucket_key` is `key`.

    The symbol for `default_bucket_key` must have all the parameters. The other arguments are those of `Module`.
    """

    def __init__(
        self,
        sym_gen: Callable[[Any], Any],
        default_bucket_key: Any = None,
        logger: Any = logging,
        context: Context | Sequence[Context] = DEFAULT_CONTEXT,
        work_load_list: Sequence[float] | None = None,
        fixed_param_names: Sequence[str] | None = None,
        state_names: Sequence[str] | None = None,
        group2ctxs: Any = None,
        compression_params: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__(logger)
        if default_bucket_key is None or not callable(sym_gen):
            raise ValueError("BucketingModule needs the function sym_gen, and a default_bucket_key.")
        self._sym_gen, self._default_bucket_key, self._context = sym_gen, default_bucket_key, context
        self._fixed_param_names = list(fixed_param_names or ())
        self._options: dict[str, Any] = {
            "work_load_list": work_load_list,
            "state_names": state_names,
            "group2ctxs": group2ctxs,
            "compression_params": compression_params,
        }
        self._saved_symbols: dict[Any, Any] = {}  # they take the place of those that `sym_gen` makes
        self._monitor: Any = None
        self._last_run: Module | None = None
        self._start_over()

    def _start_over(self) -> None:
        self._curr_bucket_key = self._default_bucket_key
        self._default = self._curr_module = self._new_module(self._default_bucket_key)
        self._buckets = {self._default_bucket_key: self._default}

    def _new_module(self, key: Any) -> Module:
        with NameManager():  # so that automatic names, and with them the parameters, are the same in each bucket
            symbol, data_names, label_names = self._sym_gen(key)
        symbol, fixed = self._saved_symbols.get(key, symbol), self._fixed_param_names
        if key != self._default_bucket_key:
            fixed = [*set(fixed).intersection(symbol.list_arguments())]
        return Module(
            symbol, data_names, label_names, self.logger, self._context, fixed_param_names=fixed, **self._options
        )

    @staticmethod
    def load(
        prefix: FilePath, epoch: int, sym_gen: Any = None, default_bucket_key: Any = None, **kwargs: Any
    ) -> BucketingModule:
        """Make a module from what `save_checkpoint` wrote. The other keywords are the constructor's."""
        keys = nd.load(f"{os.fspath(prefix)}.buckets")[0].asnumpy().astype(int).tolist()
        symbols = {key: sym.load(f"{os.fspath(prefix)}-{key}-symbol.json") for key in keys}
        return BucketingModule.load_dict(
            symbols, sym_gen, default_bucket_key, *_checkpoints.load_params(prefix, epoch), **kwargs
        )

    @staticmethod
    def load_dict(
        sym_dict: Mapping[Any, Any] | None = None,
        sym_gen: Any = None,
        default_bucket_key: Any = None,
        arg_params: Any = None,
        aux_params: Any = None,
        **kwargs: Any,
    ) -> BucketingModule:
        """Make a module from the symbols of some buckets, and the parameters."""
        module = BucketingModule(sym_gen, default_bucket_key, **kwargs)
        module._saved_symbols = dict(sym_dict or {})
        module._start_over()
        if arg_params is not None:
            module._default._arg_params, module._default._aux_params = arg_params, aux_params or {}
            module._default.params_initialized = module.params_initialized = True
        return module

    def save_checkpoint(self, prefix: FilePath, epoch: int, remove_amp_cast: bool = False) -> None:
        """Write `prefix-epoch.params`, `prefix-key-symbol.json` for each bucket so far, and `prefix.buckets`."""
        if not all(hasattr(key, "__index__") for key in self._buckets):
            raise MXNetError(
                f"A checkpoint has integers as its buckets' keys, not {[*self._buckets]}: use save_params."
            )
        self.save_params(_checkpoints.numbered_file(prefix, epoch))
        for key, module in self._buckets.items():
            module.symbol.save(f"{os.fspath(prefix)}-{key}-symbol.json", remove_amp_cast)
        nd.save(f"{os.fspath(prefix)}.buckets", nd.array(list(self._buckets), dtype="int32"))

    @property
    def symbol(self) -> Any:
        return self._curr_module.symbol

    @property
    def data_names(self) -> Any:
        return self._curr_module.data_names

    @property
    def output_names(self) -> Any:
        return self._curr_module.output_names

    @property
    def data_shapes(self) -> Any:
        return self._curr_module.data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._curr_module.label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._curr_module.output_shapes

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
        """Bind the default bucket. The others are bound when their first batch comes."""
        if not self._begins_binding(for_training, inputs_need_grad, force_rebind):
            return
        shared = getattr(shared_module, "_default", shared_module)
        self._default.bind(data_shapes, label_shapes, for_training, inputs_need_grad, True, shared, grad_req)
        self._curr_bucket_key, self._curr_module, self._grad_req = self._default_bucket_key, self._default, grad_req
        self._buckets, self.binded = {self._default_bucket_key: self._default}, True
        self._follow_default()

    def switch_bucket(self, bucket_key: Any, data_shapes: Any, label_shapes: Any = None) -> None:
        """Make a bucket the current one, and bind it for these shapes if it is new."""
        self._require("binded")
        if bucket_key not in self._buckets:
            module = self._new_module(bucket_key)
            if extra := {*module._param_names, *module._aux_names} - {*self._default.symbol.list_inputs()}:
                raise MXNetError(f"Bucket {bucket_key!r} has parameters that the default one lacks: {sorted(extra)}.")
            modes = self.for_training, self.inputs_need_grad
            module.bind(data_shapes, label_shapes, *modes, shared_module=self._default, grad_req=self._grad_req)
            if self._monitor is not None:
                module.install_monitor(self._monitor)
            self._buckets[bucket_key] = module
        self._curr_bucket_key, self._curr_module = bucket_key, self._buckets[bucket_key]

    def _follow_default(self) -> None:
        """Pass the default bucket's stage on to the others, and to this module."""
        for module in (self, *self._buckets.values()):
            module.params_initialized = self._default.params_initialized
            if self._default.optimizer_initialized and isinstance(module, Module):
                module.borrow_optimizer(self._default)
        self.optimizer_initialized = self._default.optimizer_initialized

    def get_params(self) -> Any:
        self._default._params_dirty |= self._default.binded  # another bucket may have changed them
        return self._default.get_params()

    def init_params(
        self,
        initializer: Any = DEFAULT_INIT,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self._default.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra)
        self._follow_default()

    def set_params(
        self,
        arg_params: Any,
        aux_params: Any,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        self._default.set_params(arg_params, aux_params, allow_missing, force_init, allow_extra)
        self._follow_default()

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        if self._begins_optimizer(force_init):
            self.get_params()
            self._default.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
            self._follow_default()

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require("params_initialized")
        self.switch_bucket(data_batch.bucket_key, data_batch.provide_data, data_batch.provide_label)
        if self._last_run is not None:
            self._last_run._exec_group._release()
        self._last_run = self._curr_module
        self._curr_module.forward(data_batch, is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._curr_module.backward(out_grads)

    def update(self) -> None:
        if self._default._states_need_keys:
            self._default._rekey_states()
        self._curr_module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        return self._curr_module.get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        return self._curr_module.get_input_grads(merge_multi_context)

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        return self._curr_module.get_states(merge_multi_context)

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        self._curr_module.set_states(states, value)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._curr_module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._monitor = mon
        for module in self._buckets.values():
            module.install_monitor(mon)
