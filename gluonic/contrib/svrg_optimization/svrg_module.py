"""A module that trains by stochastic variance-reduced gradients."""

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from gluonic._base.context import Context
from gluonic._base.errors import MXNetError
from gluonic.contrib.svrg_optimization.svrg_optimizer import _SVRGOptimizer
from gluonic.module.module import DEFAULT_CONTEXT, Module
from gluonic.optimizer import Optimizer
from gluonic.symbol.symbol import Symbol

__all__ = ["SVRGModule"]


class SVRGModule(Module):
    """Steps by a batch's gradient, less its gradient at a snapshot of the weights, plus all the data's mean there.

    `fit` takes the snapshot every `update_freq` epochs. A loop of your own calls `update_full_grads`.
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
        update_freq: int | None = None,
    ) -> None:
        if not isinstance(update_freq, int) or update_freq < 1:
            kind = ValueError if isinstance(update_freq, int) else TypeError
            raise kind(f"SVRGModule: update_freq is {update_freq!r}: give a positive number of epochs.")
        common = symbol, data_names, label_names, logger, context, work_load_list, fixed_param_names, state_names
        super().__init__(*common, group2ctxs, compression_params)
        self._mod_aux, self.update_freq = Module(*common, group2ctxs), update_freq  # it has the snapshot
        self._param_dict: list[dict[str, Any]] = []  # each device's part of the mean gradient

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
        is_new = force_rebind or not self.binded
        super().bind(data_shapes, label_shapes, for_training, inputs_need_grad, force_rebind, shared_module, grad_req)
        if is_new and for_training:
            self._mod_aux.bind(data_shapes, label_shapes, force_rebind=True, grad_req=grad_req)

    def _new_optimizer(self, name: str, options: dict[str, Any], store: Any) -> Optimizer:
        return super()._new_optimizer(name, options, store) if store is None else _SVRGOptimizer(name, **options)

    def update_full_grads(self, train_data: Any) -> None:
        """Take a snapshot of the weights, and the mean there of all the batches' gradients."""
        self._mod_aux.set_params(*self.get_params())
        train_data.reset()
        sums: list[dict[str, Any]] = [{} for _ in self._context]
        count = 0
        for batch in train_data:
            self._mod_aux.forward_backward(batch)
            count += 1
            for name, grads in zip(self._param_names, self._mod_aux._exec_group.grad_arrays, strict=True):
                for own, grad in zip(sums, grads, strict=True):
                    if grad is not None:
                        own[name] = own[name] + grad if name in own else grad.copy()
        if not count:
            raise MXNetError("update_full_grads: train_data has no batch.")
        self._param_dict = [{name: total / count for name, total in own.items()} for own in sums]

    def _train_epoch(self, epoch: int, train_data: Any, *others: Any) -> list[tuple[str, Any]]:
        if epoch % self.update_freq == 0 or not self._param_dict:
            self.update_full_grads(train_data)
            train_data.reset()
        return super()._train_epoch(epoch, train_data, *others)

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        super().forward(data_batch, is_train)
        if self._param_dict and (self.for_training if is_train is None else is_train):
            self._mod_aux.forward(data_batch, True)

    def backward(self, out_grads: Any = None) -> None:
        super().backward(out_grads)
        if self._param_dict:
            self._mod_aux.backward(out_grads)

    def update(self) -> None:
        """Take a step: before the first snapshot, by the plain gradient."""
        for slot, means in enumerate(self._param_dict):
            now, then = (module._exec_group.execs[slot].grad_dict for module in (self, self._mod_aux))
            for name, mean in means.items():
                (now[name] - then[name] + mean).copyto(now[name])
        super().update()
