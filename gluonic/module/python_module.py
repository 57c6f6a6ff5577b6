"""Modules that are written in Python."""

import logging
from collections.abc import Callable, Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic._base.errors import MXNetError
from gluonic.io.base import described
from gluonic.module.base_module import DEFAULT_INIT, DEFAULT_OPTIMIZER_PARAMS, BaseModule
from gluonic.ndarray.ndarray import NDArray

__all__ = ["PythonLossModule", "PythonModule"]


class PythonModule(BaseModule):
    """The base of modules without parameters. A subclass defines `_compute_output_shapes` and the computation."""

    def __init__(
        self,
        data_names: Sequence[str],
        label_names: Sequence[str] | None,
        output_names: Sequence[str],
        logger: Any = logging,
    ) -> None:
        super().__init__(logger)
        self._data_names, self._label_names = list(data_names), label_names and list(label_names)
        self._output_names = output_names
        self._data_shapes: Any = None
        self._label_shapes: Any = None
        self._output_shapes: Any = None

    @property
    def data_names(self) -> Any:
        return self._data_names

    @property
    def output_names(self) -> Any:
        return self._output_names

    @property
    def data_shapes(self) -> Any:
        return self._data_shapes

    @property
    def label_shapes(self) -> Any:
        return self._label_shapes

    @property
    def output_shapes(self) -> Any:
        return self._output_shapes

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
        if grad_req != "write":
            raise MXNetError(f"A PythonModule only writes its gradients, but grad_req is {grad_req!r}.")
        if not self._begins_binding(for_training, inputs_need_grad, force_rebind):
            return
        data = described(data_shapes)
        if [desc.name for desc in data] != self._data_names:
            raise ValueError(f"The data is {data}, but the module's data_names are {self._data_names}.")
        self._data_shapes, self._label_shapes = data, label_shapes and described(label_shapes)
        self._output_shapes, self.binded = self._compute_output_shapes(), True

    def _compute_output_shapes(self) -> Any:
        """Return the name and shape of each output, given `data_shapes`."""
        raise self._lacks("_compute_output_shapes")

    def get_params(self) -> Any:
        return {}, {}

    def init_params(
        self,
        initializer: Any = DEFAULT_INIT,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        self.params_initialized = True

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        self.optimizer_initialized = True

    def update(self) -> None:
        """Do nothing, as there are no parameters."""

    def install_monitor(self, mon: Any) -> None:
        """Do nothing, as there are no executors."""

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        if pre_sliced:
            labels = [nd.concatenate(list(parts)) for parts in zip(*labels, strict=True)]
        if self._label_shapes is not None:
            eval_metric.update(labels, self.get_outputs())


class PythonLossModule(PythonModule):
    """A last stage that passes its scores on, and whose gradient is `grad_func(scores, labels)`."""

    def __init__(
        self,
        name: str = "pyloss",
        data_names: Sequence[str] = ("data",),
        label_names: Sequence[str] = ("softmax_label",),
        logger: Any = logging,
        grad_func: Callable[[Any, Any], Any] | None = None,
    ) -> None:
        if len(data_names) != 1 or len(label_names) != 1:
            raise ValueError(f"PythonLossModule takes one input and one label, not {data_names} and {label_names}.")
        super().__init__(data_names, label_names, [f"{name}_output"], logger)
        self._name, self._grad_func = name, grad_func
        self._scores: Any = None
        self._labels: Any = None
        self._scores_grad: Any = None

    def _compute_output_shapes(self) -> Any:
        return [(f"{self._name}_output", self._data_shapes[0].shape)]

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        self._scores = data_batch.data[0]
        if self.for_training if is_train is None else is_train:
            self._labels = data_batch.label[0]

    def backward(self, out_grads: Any = None) -> None:
        if out_grads is not None:
            raise MXNetError("A PythonLossModule ends a network, so its backward takes no gradients.")
        self._backward_impl()

    def _backward_impl(self) -> None:
        """Set `_scores_grad`. A subclass may do so in the place of `grad_func`."""
        if self._grad_func is None:
            raise self._lacks("_backward_impl, or be given a grad_func")
        grad = self._grad_func(self._scores, self._labels)
        self._scores_grad = grad if isinstance(grad, NDArray) else nd.array(grad)

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        return [self._scores if merge_multi_context else [self._scores]]

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        return [self._scores_grad if merge_multi_context else [self._scores_grad]]
