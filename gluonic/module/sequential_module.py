"""`SequentialModule`: modules in a row."""

from __future__ import annotations

import copy
import logging
from collections import Counter
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic.module.base_module import DEFAULT_INIT, DEFAULT_OPTIMIZER_PARAMS, BaseModule

__all__ = ["SequentialModule"]


class SequentialModule(BaseModule):
    """Each module's outputs are the next one's data."""

    META_TAKE_LABELS = "take_labels"
    META_AUTO_WIRING = "auto_wiring"

    def __init__(self, logger: Any = logging) -> None:
        super().__init__(logger)
        self._modules: list[BaseModule] = []
        self._metas: list[dict[str, bool]] = []
        self._label_shapes: Any = None

    def add(self, module: BaseModule, **kwargs: bool) -> SequentialModule:
        """Append a module, and return this one.

        With `take_labels` it gets the labels and is scored. With `auto_wiring` its data may have other names than the
        outputs before it.
        """
        if unknown := kwargs.keys() - {self.META_TAKE_LABELS, self.META_AUTO_WIRING}:
            raise TypeError(f"add takes take_labels and auto_wiring, not {', '.join(sorted(unknown))}.")
        self._modules.append(module)
        self._metas.append(kwargs)
        self.binded = self.params_initialized = self.optimizer_initialized = False
        return self

    @property
    def data_names(self) -> Any:
        return self._modules[0].data_names if self._modules else []

    @property
    def output_names(self) -> Any:
        return self._modules[-1].output_names if self._modules else []

    @property
    def data_shapes(self) -> Any:
        self._require("binded")
        return self._modules[0].data_shapes

    @property
    def label_shapes(self) -> Any:
        self._require("binded")
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        self._require("binded")
        return self._modules[-1].output_shapes

    def _labelled(self) -> list[BaseModule]:
        return [
            module for module, meta in zip(self._modules, self._metas, strict=True) if meta.get(self.META_TAKE_LABELS)
        ]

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
        if shared_module is not None or not self._modules:
            raise MXNetError("A SequentialModule needs at least one module, and takes no shared_module.")
        if not self._begins_binding(for_training, inputs_need_grad, force_rebind):
            return
        for module, meta in zip(self._modules, self._metas, strict=True):
            if meta.get(self.META_AUTO_WIRING):
                data_shapes = [(name, given[1]) for name, given in zip(module.data_names, data_shapes, strict=True)]
            labels = label_shapes if meta.get(self.META_TAKE_LABELS) else None
            module.bind(data_shapes, labels, for_training, inputs_need_grad, force_rebind, None, grad_req)
            data_shapes, inputs_need_grad = module.output_shapes, for_training
        self._label_shapes, self.binded = label_shapes if self._labelled() else None, True

    def get_params(self) -> Any:
        self._require("params_initialized")
        parts = [module.get_params() for module in self._modules]
        return tuple(
            {name: array for arrays in kind for name, array in arrays.items()} for kind in zip(*parts, strict=True)
        )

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
            return
        self._require("binded")
        for module in self._modules:
            module.init_params(initializer, arg_params, aux_params, allow_missing, force_init, allow_extra)
        names = Counter(name for module in self._modules for arrays in module.get_params() for name in arrays)
        if twice := [name for name, count in names.items() if count > 1]:
            raise MXNetError(f"Several of the modules have the parameters {twice}: give each its own names.")
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        if self._begins_optimizer(force_init):
            for module in self._modules:
                module.init_optimizer(kvstore, optimizer, optimizer_params, force_init)
            self.optimizer_initialized = True

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._require("params_initialized")
        for module in self._modules[:-1]:
            module.forward(data_batch, is_train)
            data_batch = copy.copy(data_batch)
            data_batch.data = module.get_outputs()
            data_batch.provide_data = [
                (name, x.shape) for name, x in zip(module.output_names, data_batch.data, strict=True)
            ]
        self._modules[-1].forward(data_batch, is_train)

    def backward(self, out_grads: Any = None) -> None:
        self._require("params_initialized")
        for module in self._modules[:0:-1]:
            module.backward(out_grads)
            out_grads = module.get_input_grads()
        self._modules[0].backward(out_grads)

    def update(self) -> None:
        self._require("optimizer_initialized")
        for module in self._modules:
            module.update()

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        self._require("params_initialized")
        return self._modules[-1].get_outputs(merge_multi_context)

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        self._require("params_initialized")
        return self._modules[0].get_input_grads(merge_multi_context)

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._require("params_initialized")
        for module in self._labelled():
            module.update_metric(eval_metric, labels, pre_sliced)

    def install_monitor(self, mon: Any) -> None:
        self._require("binded")
        for module in self._modules:
            module.install_monitor(mon)
