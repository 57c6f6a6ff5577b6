"""Executors on several devices, as `FeedForward` had them. They rest on those of `module.executor_group`."""

from __future__ import annotations

import logging
from collections.abc import Mapping, Sequence
from typing import Any

from gluonic._base.context import Context
from gluonic.module import executor_group
from gluonic.module.executor_group import split_batch as _split_input_slice
from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol

__all__ = ["DataParallelExecutorGroup", "DataParallelExecutorManager"]


class DataParallelExecutorGroup:
    """Binds a symbol on each device, for that device's slice of the batches that `train_data` describes."""

    def __init__(
        self,
        sym: Symbol,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        ctx: Sequence[Context],
        slices: Sequence[slice],
        train_data: Any,
        shared_group: DataParallelExecutorGroup | None = None,
    ) -> None:
        self.param_names = [name for name in arg_names if name in param_names]
        sizes, shapes = [rows.stop - rows.start for rows in slices], (train_data.provide_data, train_data.provide_label)
        self._group: Any = executor_group.DataParallelExecutorGroup(
            sym, ctx, sizes, *shapes, self.param_names, True, False, shared_group._group if shared_group else None
        )
        self.slices, self.train_execs, self.aux_names = slices, self._group.execs, self._group.aux_names
        self.param_arrays, self.grad_arrays = self._group.param_arrays, self._group.grad_arrays
        self.aux_arrays = self._group.aux_arrays

    def load_data_batch(self, data_batch: Any) -> None:
        """Copy each device's slice of a batch to it."""
        self._group._load(data_batch)

    def forward(self, is_train: bool = False) -> None:
        for executor in self.train_execs:
            executor.forward(is_train)

    def backward(self) -> None:
        self._group.backward()

    def update_metric(self, metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self._group.update_metric(metric, labels, pre_sliced)


class DataParallelExecutorManager:
    """A group of executors, or with `sym_gen` one for each bucket, all on the same parameters."""

    def __init__(
        self,
        symbol: Symbol,
        ctx: Sequence[Context],
        train_data: Any,
        arg_names: Sequence[str],
        param_names: Sequence[str],
        aux_names: Sequence[str],
        work_load_list: Sequence[float] | None = None,
        logger: Any = None,
        sym_gen: Any = None,
    ) -> None:
        (logger or logging).info("Start training with %s", ctx)
        self.symbol, self.ctx, self.sym_gen = symbol, ctx, sym_gen
        self.arg_names, self.param_names, self.aux_names = arg_names, param_names, aux_names
        self.slices = _split_input_slice(train_data.batch_size, work_load_list or [1] * len(ctx))
        self.execgrp = DataParallelExecutorGroup(symbol, arg_names, param_names, ctx, self.slices, train_data)
        self.curr_execgrp = self.execgrp
        self.execgrp_bucket = {train_data.default_bucket_key: self.execgrp} if sym_gen else {}
        self._monitor: Any = None

    @property
    def param_arrays(self) -> list[list[NDArray]]:
        """For each parameter, its array on each device."""
        return self.execgrp.param_arrays

    @property
    def grad_arrays(self) -> list[list[NDArray]]:
        """For each parameter, its gradient on each device."""
        return self.execgrp.grad_arrays

    @property
    def aux_arrays(self) -> list[list[NDArray]]:
        """For each auxiliary state, its array on each device."""
        return self.execgrp.aux_arrays

    def install_monitor(self, monitor: Any) -> None:
        self._monitor = monitor
        for group in self.execgrp_bucket.values() or [self.execgrp]:
            group._group.install_monitor(monitor)

    def set_params(self, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]) -> None:
        """Copy arrays to every device."""
        self.execgrp._group.set_params(arg_params, aux_params)

    def copy_to(self, arg_params: Mapping[str, NDArray], aux_params: Mapping[str, NDArray]) -> None:
        """Write the mean over the devices into the given arrays."""
        self.execgrp._group.get_params(arg_params, aux_params)

    def load_data_batch(self, data_batch: Any) -> None:
        """Switch to the batch's bucket, and copy each device's slice to it."""
        if self.sym_gen is not None:
            if (key := data_batch.bucket_key) not in self.execgrp_bucket:
                layout = self.arg_names, self.param_names, self.ctx, self.slices
                self.execgrp_bucket[key] = DataParallelExecutorGroup(
                    self.sym_gen(key), *layout, data_batch, self.execgrp
                )
                if self._monitor is not None:
                    self.install_monitor(self._monitor)
            self.curr_execgrp._group._release()
            self.curr_execgrp = self.execgrp_bucket[key]
        self.curr_execgrp.load_data_batch(data_batch)

    def forward(self, is_train: bool = False) -> None:
        self.curr_execgrp.forward(is_train)

    def backward(self) -> None:
        self.curr_execgrp.backward()

    def update_metric(self, metric: Any, labels: Any, pre_sliced: bool = False) -> None:
        self.curr_execgrp.update_metric(metric, labels, pre_sliced)
