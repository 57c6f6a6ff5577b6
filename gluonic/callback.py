"""Functions for `fit` to call after a batch or an epoch. They log lines in MXNet's form, which tools parse."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from gluonic._base.files import FilePath
from gluonic.module._checkpoints import save_checkpoint
from gluonic.module.base_module import BatchEndParam, as_text

__all__ = [
    "LogValidationMetricsCallback",
    "ProgressBar",
    "Speedometer",
    "do_checkpoint",
    "log_train_metric",
    "module_checkpoint",
]


def _every(period: int, save: Callable[..., None]) -> Callable[..., None]:
    """Return an epoch's callback, which calls `save` with the number of epochs done, and the rest of its arguments."""

    def callback(iter_no: int, sym: Any = None, arg: Any = None, aux: Any = None) -> None:
        if (iter_no + 1) % max(int(period), 1) == 0:
            save(iter_no + 1, sym, arg, aux)

    return callback


def do_checkpoint(prefix: FilePath, period: int = 1) -> Callable[..., None]:
    """Return an `epoch_end_callback` that saves a checkpoint every `period` epochs."""
    return _every(period, lambda *arguments: save_checkpoint(prefix, *arguments))


def module_checkpoint(
    mod: Any, prefix: FilePath, period: int = 1, save_optimizer_states: bool = False
) -> Callable[..., None]:
    """Return an `epoch_end_callback` that calls a module's own `save_checkpoint` every `period` epochs."""
    options = {"save_optimizer_states": True} if save_optimizer_states else {}
    return _every(period, lambda epoch, *_: mod.save_checkpoint(prefix, epoch, **options))


def _scores(param: BatchEndParam) -> list[tuple[str, str]]:
    pairs = () if param.eval_metric is None else param.eval_metric.get_name_value()
    return [(name, as_text(value)) for name, value in pairs]


def log_train_metric(period: int, auto_reset: bool = False) -> Callable[[BatchEndParam], None]:
    """Return a `batch_end_callback` that logs the metric every `period` batches, and with `auto_reset` restarts it."""

    def callback(param: BatchEndParam) -> None:
        if param.nbatch % period == 0 and param.eval_metric is not None:
            for name, value in _scores(param):
                logging.info("Iter[%d] Batch[%d] Train-%s=%s", param.epoch, param.nbatch, name, value)
            if auto_reset:
                param.eval_metric.reset_local()

    return callback


class Speedometer:
    """A `batch_end_callback` that logs the speed and the metric every `frequent` batches.

    With `auto_reset`, each line scores only the batches since the last.
    """

    def __init__(self, batch_size: int, frequent: int = 50, auto_reset: bool = True) -> None:
        self.batch_size, self.frequent, self.auto_reset = batch_size, frequent, auto_reset
        self.init, self.tic, self.last_count = False, 0.0, 0
        self._timed_from = 0

    def __call__(self, param: BatchEndParam) -> None:
        count = param.nbatch
        is_first = not self.init or count <= self.last_count
        self.init, self.last_count = True, count
        if not is_first:
            if count % self.frequent:
                return
            seconds = time.time() - self.tic
            self._log(param, (count - self._timed_from) * self.batch_size / seconds if seconds > 0 else math.inf)
        self.tic, self._timed_from = time.time(), count

    def _log(self, param: BatchEndParam, speed: float) -> None:
        if param.eval_metric is None:
            logging.info("Iter[%d] Batch [%d]\tSpeed: %.2f samples/sec", param.epoch, param.nbatch, speed)
            return
        scores = "".join(f"\t{name}={value}" for name, value in _scores(param))
        first = param.nbatch - self.frequent if self.auto_reset else 0
        logging.info(
            "Epoch[%d] Batch [%d-%d]\tSpeed: %.2f samples/sec%s", param.epoch, first, param.nbatch, speed, scores
        )
        if self.auto_reset:
            param.eval_metric.reset_local()


class ProgressBar:
    """A `batch_end_callback` that logs a bar of `length` characters, for an epoch of `total` batches."""

    def __init__(self, total: int, length: int = 80) -> None:
        self.total, self.bar_len = total, length

    def __call__(self, param: BatchEndParam) -> None:
        done = "=" * round(self.bar_len * param.nbatch / self.total)
        logging.info("[%s] %d%%\r", done.ljust(self.bar_len, "-"), math.ceil(100 * param.nbatch / self.total))


class LogValidationMetricsCallback:
    """An `eval_end_callback` that logs the metric."""

    def __call__(self, param: BatchEndParam) -> None:
        for name, value in _scores(param):
            logging.info("Epoch[%d] Validation-%s=%s", param.epoch, name, value)
