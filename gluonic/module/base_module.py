"""What every module offers, and the loops that train, score and predict with one."""

from __future__ import annotations

import itertools
import logging
import time
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gluonic import metric
from gluonic import ndarray as nd
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic.initializer import Uniform
from gluonic.io import DataBatch
from gluonic.kvstore.base import listed
from gluonic.module._checkpoints import read_params, write_params
from gluonic.ndarray.ndarray import NDArray

__all__ = ["BaseModule"]

DEFAULT_INIT = Uniform(0.01)
DEFAULT_OPTIMIZER_PARAMS = (("learning_rate", 0.01),)
_STAGES = {"binded": "bind", "params_initialized": "init_params", "optimizer_initialized": "init_optimizer"}


class BatchEndParam(NamedTuple):
    """What a callback gets after a batch. `locals` has the loop's variables, such as `self` and `data_batch`."""

    epoch: int
    nbatch: int
    eval_metric: Any
    locals: Any


class _OrderError(MXNetError, AssertionError):
    """A module's method was called too early."""


def call_each(callbacks: Any, *arguments: Any) -> None:
    for callback in () if callbacks is None else listed(callbacks):
        callback(*arguments)


class BaseModule:
    """A computation that is made ready in stages: `bind`, `init_params`, and for training `init_optimizer`.

    `sparse_row_id_fn`, wherever it is taken, is a hint: every device holds all the rows of a sparse parameter.
    """

    def __init__(self, logger: Any = logging) -> None:
        self.logger = logger
        self.binded = self.for_training = self.inputs_need_grad = False
        self.params_initialized = self.optimizer_initialized = False
        self._symbol: Any = None
        self._total_exec_bytes = 0

    def _require(self, stage: str) -> None:
        """Raise unless the module has come as far as one of the flags in `_STAGES`."""
        for flag, method in _STAGES.items():
            if not getattr(self, flag):
                raise _OrderError(f"This {type(self).__name__} is not ready for that: call {method}() first.")
            if flag == stage:
                return

    def forward_backward(self, data_batch: Any) -> None:
        """Run a batch in training mode, and compute the gradients."""
        self.forward(data_batch, is_train=True)
        self.backward()

    def fit(
        self,
        train_data: Any,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        initializer: Any = DEFAULT_INIT,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_rebind: bool = False,
        force_init: bool = False,
        begin_epoch: int = 0,
        num_epoch: int | None = None,
        validation_metric: Any = None,
        monitor: Any = None,
        sparse_row_id_fn: Any = None,
    ) -> None:
        """Take whichever stages are left, and train from `begin_epoch` up to `num_epoch`.

        `epoch_end_callback` gets the epoch, the symbol and the two dicts of `get_params`. The others get a
        `BatchEndParam`. Each may be a list.
        """
        if num_epoch is None:
            raise _OrderError("fit needs num_epoch.")
        self.bind(train_data.provide_data, train_data.provide_label, for_training=True, force_rebind=force_rebind)
        if monitor is not None:
            self.install_monitor(monitor)
        given = {"arg_params": arg_params, "aux_params": aux_params, "allow_missing": allow_missing}
        if force_init or not self.params_initialized or arg_params:
            self.init_params(initializer=initializer, force_init=force_init, **given)
        self.init_optimizer(kvstore=kvstore, optimizer=optimizer, optimizer_params=optimizer_params)
        eval_metric = metric.create(eval_metric)
        for epoch in range(begin_epoch, num_epoch):
            started = time.time()
            for name, value in self._train_epoch(
                epoch, train_data, eval_metric, batch_end_callback, monitor, sparse_row_id_fn
            ):
                self.logger.info("Epoch[%d] Train-%s=%s", epoch, name, as_text(value))
            self.logger.info("Epoch[%d] Time cost=%.3f", epoch, time.time() - started)
            params = self.get_params()
            self.set_params(*params)  # each device has had its own running statistics
            call_each(epoch_end_callback, epoch, self.symbol, *params)
            if eval_data is not None:
                callbacks = {"batch_end_callback": eval_batch_end_callback, "score_end_callback": eval_end_callback}
                for name, value in self.score(eval_data, validation_metric or eval_metric, epoch=epoch, **callbacks):
                    self.logger.info("Epoch[%d] Validation-%s=%s", epoch, name, as_text(value))
            train_data.reset()

    def _train_epoch(
        self, epoch: int, train_data: Any, eval_metric: Any, callbacks: Any, monitor: Any, sparse_row_id_fn: Any
    ) -> list[tuple[str, Any]]:
        eval_metric.reset()
        batches, nbatch, scores = iter(train_data), 0, []
        if (following := next(batches, None)) is None:
            raise MXNetError("fit: train_data has no batch. If it has been read before, call its reset() first.")
        while (data_batch := following) is not None:
            self.prepare(data_batch, sparse_row_id_fn=sparse_row_id_fn)
            if monitor is not None:
                monitor.tic()
            self.forward_backward(data_batch)
            self.update()
            self._score_batch(eval_metric, data_batch)
            if monitor is not None:
                monitor.toc_print()
            if (following := next(batches, None)) is None:  # not earlier, as an iterator may reuse its arrays
                scores = eval_metric.get_global_name_value()  # before a callback resets the metric
            call_each(callbacks, BatchEndParam(epoch, nbatch, eval_metric, locals()))
            nbatch += 1
        return scores

    def _score_batch(self, eval_metric: Any, batch: Any) -> None:
        if isinstance(batch, list):
            self.update_metric(eval_metric, [each.label for each in batch], pre_sliced=True)
        else:
            self.update_metric(eval_metric, batch.label)

    def _run_each(self, batches: Any, num_batch: int | None, reset: bool, sparse_row_id_fn: Any) -> Iterator[Any]:
        self._require("params_initialized")
        if reset:
            batches.reset()
        for batch in itertools.islice(batches, num_batch):
            self.prepare(batch, sparse_row_id_fn=sparse_row_id_fn)
            self.forward(batch, is_train=False)
            yield batch

    def score(
        self,
        eval_data: Any,
        eval_metric: Any,
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        score_end_callback: Any = None,
        reset: bool = True,
        epoch: int = 0,
        sparse_row_id_fn: Any = None,
    ) -> list[tuple[str, Any]]:
        """Return a metric's names and values over an iterator. As in MXNet, samples that pad a batch count too."""
        eval_metric, nbatch = metric.create(eval_metric), 0
        eval_metric.reset()
        for eval_batch in self._run_each(eval_data, num_batch, reset, sparse_row_id_fn):
            self._score_batch(eval_metric, eval_batch)
            call_each(batch_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
            nbatch += 1
        call_each(score_end_callback, BatchEndParam(epoch, nbatch, eval_metric, locals()))
        return eval_metric.get_global_name_value()

    def iter_predict(
        self, eval_data: Any, num_batch: int | None = None, reset: bool = True, sparse_row_id_fn: Any = None
    ) -> Iterator[tuple[list[NDArray], int, Any]]:
        """Yield each batch's outputs without the padding, its number, and the batch."""
        for nbatch, batch in enumerate(self._run_each(eval_data, num_batch, reset, sparse_row_id_fn)):
            pad = getattr(batch, "pad", None)
            yield [(out[: len(out) - pad] if pad else out).copy() for out in self.get_outputs()], nbatch, batch

    def predict(
        self,
        eval_data: Any,
        num_batch: int | None = None,
        merge_batches: bool = True,
        reset: bool = True,
        always_output_list: bool = False,
        sparse_row_id_fn: Any = None,
    ) -> Any:
        """Return the outputs for an iterator or one array: joined over the batches, or else as a list for each."""
        if isinstance(eval_data, NDArray | np.ndarray):
            eval_data, reset = (
                [DataBatch([nd.array(eval_data) if isinstance(eval_data, np.ndarray) else eval_data])],
                False,
            )
        batches = [outputs for outputs, _, _ in self.iter_predict(eval_data, num_batch, reset, sparse_row_id_fn)]
        if not (batches and merge_batches):
            return batches
        if len({len(outputs) for outputs in batches}) > 1:
            raise MXNetError("predict: the batches have different numbers of outputs. Pass merge_batches=False.")
        joined = [nd.concatenate(list(parts)) for parts in zip(*batches, strict=True)]
        return joined if always_output_list or len(joined) > 1 else joined[0]

    def set_params(
        self,
        arg_params: Any,
        aux_params: Any,
        allow_missing: bool = False,
        force_init: bool = True,
        allow_extra: bool = False,
    ) -> None:
        """Copy in the parameters and the auxiliary states. With `allow_missing`, the others stay as they are."""
        options = {"allow_missing": allow_missing, "force_init": force_init, "allow_extra": allow_extra}
        self.init_params(initializer=None, arg_params=arg_params, aux_params=aux_params, **options)

    def save_params(self, fname: FilePath) -> None:
        """Write the parameters and auxiliary states, as a checkpoint has them."""
        write_params(fname, *self.get_params())

    def load_params(self, fname: FilePath) -> None:
        """Read what `save_params` wrote."""
        self.set_params(*read_params(fname))

    @property
    def symbol(self) -> Any:
        """The symbol, if the module has one."""
        return self._symbol

    def prepare(self, data_batch: Any, sparse_row_id_fn: Any = None) -> None:
        """Get ready for a batch. Calling it is optional."""

    def get_states(self, merge_multi_context: bool = True) -> list[Any]:
        """Return the arrays that the module carries from batch to batch: by default, none."""
        self._require("params_initialized")
        return []

    def set_states(self, states: Any = None, value: float | None = None) -> None:
        """Copy in such arrays, or fill them with one number."""
        self._require("params_initialized")
        if states:
            raise MXNetError(f"This {type(self).__name__} has no states to set.")

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{type(self).__name__} must define {name}.")

    @property
    def data_names(self) -> Any:
        """The names of the inputs."""
        raise self._lacks("data_names")

    @property
    def output_names(self) -> Any:
        """The names of the outputs."""
        raise self._lacks("output_names")

    @property
    def data_shapes(self) -> Any:
        """The name and shape of each input."""
        raise self._lacks("data_shapes")

    @property
    def label_shapes(self) -> Any:
        """The name and shape of each label, or None."""
        raise self._lacks("label_shapes")

    @property
    def output_shapes(self) -> Any:
        """The name and shape of each output."""
        raise self._lacks("output_shapes")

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
        """Make the arrays for inputs of these shapes: lists of `DataDesc`s, or of pairs of a name and a shape."""
        raise self._lacks("bind")

    def init_params(
        self,
        initializer: Any = DEFAULT_INIT,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_missing: bool = False,
        force_init: bool = False,
        allow_extra: bool = False,
    ) -> None:
        """Copy the given arrays, and with `allow_missing` or if there are none, leave the rest to `initializer`."""
        raise self._lacks("init_params")

    def get_params(self) -> Any:
        """Return the parameters and the auxiliary states, as two dicts by name."""
        raise self._lacks("get_params")

    def init_optimizer(
        self,
        kvstore: Any = "local",
        optimizer: Any = "sgd",
        optimizer_params: Any = DEFAULT_OPTIMIZER_PARAMS,
        force_init: bool = False,
    ) -> None:
        """Choose the optimizer. One given by name divides the gradients by the batch size, unless told otherwise."""
        raise self._lacks("init_optimizer")

    def forward(self, data_batch: Any, is_train: bool | None = None) -> None:
        """Run a batch, by default in training mode if the module is bound for training."""
        raise self._lacks("forward")

    def backward(self, out_grads: Any = None) -> None:
        """Compute the gradients. An output that is given none counts as a loss."""
        raise self._lacks("backward")

    def update(self) -> None:
        """Take a step of the optimizer."""
        raise self._lacks("update")

    def get_outputs(self, merge_multi_context: bool = True) -> Any:
        """Return the outputs: for the whole batch, or each as a list with an array for each device."""
        raise self._lacks("get_outputs")

    def get_input_grads(self, merge_multi_context: bool = True) -> Any:
        """Return the gradients of the inputs, in the form of `get_outputs`."""
        raise self._lacks("get_input_grads")

    def update_metric(self, eval_metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        """Score the last outputs. With `pre_sliced`, `labels` has a list for each device."""
        raise self._lacks("update_metric")

    def install_monitor(self, mon: Any) -> None:
        """Have a `Monitor` watch the executors."""
        raise self._lacks("install_monitor")

    def _begins_binding(self, for_training: bool, inputs_need_grad: bool, force_rebind: bool) -> bool:
        if self.binded and not force_rebind:
            self.logger.warning("Already bound, so bind() does nothing: pass force_rebind=True to bind anew.")
            return False
        if inputs_need_grad and not for_training:
            raise _OrderError("bind: inputs_need_grad needs for_training=True.")
        self.for_training, self.inputs_need_grad = for_training, inputs_need_grad
        return True

    def _begins_optimizer(self, force_init: bool) -> bool:
        self._require("params_initialized")
        if self.optimizer_initialized and not force_init:
            self.logger.warning("The optimizer stays as it is: pass force_init=True to replace it.")
            return False
        return True


def as_text(score: Any) -> str:
    return f"{float(score):f}" if np.ndim(score) == 0 else str(score)
