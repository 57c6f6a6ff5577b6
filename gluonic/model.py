"""Checkpoints, and `FeedForward`, the interface from before `Module`."""

from __future__ import annotations

import logging
from typing import Any

import numpy as np

from gluonic import io
from gluonic import ndarray as nd
from gluonic._base.context import cpu
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic.kvstore.base import listed
from gluonic.module import BaseModule, BucketingModule, Module
from gluonic.module._checkpoints import load_checkpoint, load_params, save_checkpoint
from gluonic.module._updates import _create_kvstore, _initialize_kvstore, _update_params, _update_params_on_kvstore
from gluonic.module.base_module import DEFAULT_INIT, BatchEndParam
from gluonic.symbol.symbol import Symbol

__all__ = [
    "BatchEndParam",
    "FeedForward",
    "_create_kvstore",
    "_initialize_kvstore",
    "_update_params",
    "_update_params_on_kvstore",
    "load_checkpoint",
    "load_params",
    "save_checkpoint",
]


class FeedForward:
    """A symbol with its parameters and its way of training. The other keywords are the optimizer's.

    `symbol` may be a function from a bucket's key to a symbol. `X` is an iterator, or an array with its labels in `y`.
    """

    def __init__(
        self,
        symbol: Any,
        ctx: Any = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = DEFAULT_INIT,
        numpy_batch_size: int = 128,
        arg_params: Any = None,
        aux_params: Any = None,
        allow_extra_params: bool = False,
        begin_epoch: int = 0,
        **kwargs: Any,
    ) -> None:
        self.symbol: Any = symbol if isinstance(symbol, Symbol) else None
        self.sym_gen: Any = None if isinstance(symbol, Symbol) else symbol
        self.ctx = listed(ctx or cpu())
        self.num_epoch, self.epoch_size, self.begin_epoch = num_epoch, epoch_size, begin_epoch
        self.optimizer, self.kwargs, self.initializer = optimizer, kwargs, initializer
        self.numpy_batch_size, self.allow_extra_params = numpy_batch_size, allow_extra_params
        self.arg_params, self.aux_params = arg_params, aux_params
        self._predictor: tuple[Any, Any] = None, None  # what it was bound for, and a module

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_predictor": (None, None)}

    @staticmethod
    def create(
        symbol: Any,
        X: Any,
        y: Any = None,
        ctx: Any = None,
        num_epoch: int | None = None,
        epoch_size: int | None = None,
        optimizer: Any = "sgd",
        initializer: Any = DEFAULT_INIT,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Any = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
        **kwargs: Any,
    ) -> FeedForward:
        """Make a model, and fit it."""
        model = FeedForward(symbol, ctx, num_epoch, epoch_size, optimizer, initializer, **kwargs)
        callbacks = epoch_end_callback, batch_end_callback
        model.fit(
            X,
            y,
            eval_data,
            eval_metric,
            *callbacks,
            kvstore,
            logger,
            work_load_list,
            None,
            eval_end_callback,
            eval_batch_end_callback,
        )
        return model

    @staticmethod
    def load(prefix: FilePath, epoch: int, ctx: Any = None, **kwargs: Any) -> FeedForward:
        """Make a model from a checkpoint. Fitting it goes on from that epoch."""
        symbol, arg_params, aux_params = load_checkpoint(prefix, epoch)
        return FeedForward(symbol, ctx, arg_params=arg_params, aux_params=aux_params, begin_epoch=epoch, **kwargs)

    def save(self, prefix: FilePath, epoch: int | None = None, remove_amp_cast: bool = True) -> None:
        """Write a checkpoint, by default as that of `num_epoch`."""
        epoch = self.num_epoch if epoch is None else epoch
        if epoch is None or self.arg_params is None:
            raise MXNetError("FeedForward.save needs an epoch, and a model that has been fitted or loaded.")
        save_checkpoint(prefix, epoch, self.symbol, self.arg_params, self.aux_params or {}, remove_amp_cast)

    def fit(
        self,
        X: Any,
        y: Any = None,
        eval_data: Any = None,
        eval_metric: Any = "acc",
        epoch_end_callback: Any = None,
        batch_end_callback: Any = None,
        kvstore: Any = "local",
        logger: Any = None,
        work_load_list: Any = None,
        monitor: Any = None,
        eval_end_callback: Any = None,
        eval_batch_end_callback: Any = None,
    ) -> None:
        """Train up to `num_epoch`, as `Module.fit` does. `eval_data` is an iterator, or a pair of arrays."""
        data = self._iterator(X, y, is_train=True)
        if isinstance(eval_data, tuple | list):
            eval_data = self._iterator(*eval_data)
        module = self._module(data, self.ctx, logger=logger or logging, work_load_list=work_load_list)
        data.reset()
        module.fit(
            data if self.epoch_size is None else io.ResizeIter(data, self.epoch_size, reset_internal=False),
            eval_data, eval_metric, epoch_end_callback, batch_end_callback, kvstore, self.optimizer, self.kwargs,
            eval_end_callback, eval_batch_end_callback, self.initializer, self.arg_params, self.aux_params,
            allow_missing=True, begin_epoch=self.begin_epoch, num_epoch=self.num_epoch, monitor=monitor,
        )  # fmt: skip
        self.arg_params, self.aux_params = module.get_params()

    def predict(self, X: Any, num_batch: int | None = None, return_data: bool = False, reset: bool = True) -> Any:
        """Return the output, or a list of them, as NumPy arrays. `return_data` adds the inputs and the labels."""
        data = self._iterator(X)
        batches = []
        for outputs, _, batch in self._ready_for(data).iter_predict(data, num_batch, reset):
            given = (
                [[x[: len(x) - (batch.pad or 0)] for x in part or ()] for part in (batch.data, batch.label)]
                if return_data
                else []
            )
            batches.append([[array.asnumpy() for array in part] for part in (outputs, *given)])
        joined = [[np.concatenate(pieces) for pieces in zip(*part, strict=True)] for part in zip(*batches, strict=True)]
        results = [arrays[0] if len(arrays) == 1 else arrays for arrays in joined] or [[], [], []]
        return tuple(results) if return_data else results[0]

    def score(
        self,
        X: Any,
        eval_metric: Any = "acc",
        num_batch: int | None = None,
        batch_end_callback: Any = None,
        reset: bool = True,
    ) -> Any:
        """Return a metric's value over an iterator, or a list for several."""
        scores = [
            value for _, value in self._ready_for(X).score(X, eval_metric, num_batch, batch_end_callback, reset=reset)
        ]
        return scores[0] if len(scores) == 1 else scores

    def _iterator(self, X: Any, y: Any = None, is_train: bool = False) -> Any:
        if hasattr(X, "provide_data"):
            return X
        if y is None and is_train:
            raise ValueError("FeedForward: X is an array, so training needs its labels in y.")
        labels = nd.zeros(len(X)) if y is None else nd.array(y)
        labels = labels.reshape(-1) if labels.shape[1:] == (1,) else labels
        names = [name for name in self.symbol.list_arguments() if name.endswith("label")] or ["softmax_label"]
        handling = "roll_over" if is_train else "pad"
        return io.NDArrayIter(X, labels, min(len(X), self.numpy_batch_size), is_train, handling, label_name=names[0])

    def _module(self, data: Any, contexts: Any, **options: Any) -> BaseModule:
        names, labels = ([desc[0] for desc in descs or ()] for descs in (data.provide_data, data.provide_label))
        if self.sym_gen is not None:
            self.symbol = self.sym_gen(data.default_bucket_key)
        arguments = self.symbol.list_inputs()
        labels = labels or [name for name in arguments if name.endswith("label")]
        extra = [name for name in (*(self.arg_params or ()), *(self.aux_params or ())) if name not in arguments]
        if extra and not self.allow_extra_params:
            raise ValueError(f"The symbol has no variables {extra}. Pass allow_extra_params=True to skip them.")
        if self.sym_gen is None:
            return Module(self.symbol, names, labels, context=contexts, **options)
        return BucketingModule(
            lambda key: (self.sym_gen(key), names, labels), data.default_bucket_key, context=contexts, **options
        )

    def _ready_for(self, data: Any) -> BaseModule:
        wanted, (bound, module) = (id(self.symbol), list(data.provide_data)), self._predictor
        if wanted != bound:
            module = self._module(data, self.ctx[:1])
            module.bind(data.provide_data, data.provide_label, for_training=False)
            self._predictor = (id(self.symbol), wanted[1]), module
        module.set_params(self.arg_params, self.aux_params)
        return module
