"""Reporting a training's progress."""

import math
import numbers
import time
from typing import Any

import numpy

from gluonic.gluon.contrib.estimator._events import (
    BatchBegin,
    BatchEnd,
    EpochBegin,
    EpochEnd,
    TrainBegin,
    TrainEnd,
    is_due,
    listed_metrics,
)


class LoggingHandler(TrainBegin, TrainEnd, EpochBegin, EpochEnd, BatchBegin, BatchEnd):
    """Writes times and metrics to `estimator.logger`, after each epoch and every `log_interval` batches."""

    def __init__(self, log_interval: int | str = "epoch", metrics: Any = None, priority: float = math.inf) -> None:
        if log_interval != "epoch" and not (isinstance(log_interval, numbers.Integral) and log_interval > 0):
            raise ValueError(f"log_interval is {log_interval!r}: give a positive number of batches, or 'epoch'.")
        self.log_interval, self.metrics, self.priority = log_interval, listed_metrics(metrics), priority
        self._restart()

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._restart()
        trainer = estimator.trainer
        length = f"{estimator.max_epoch} epochs" if estimator.max_epoch else f"{estimator.max_batch} batches"
        optimizer = type(trainer.optimizer).__name__
        estimator.logger.info(f"Training begin: {length} of {optimizer}, at learning rate {trainer.learning_rate:g}")

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds = time.time() - self.train_start
        estimator.logger.info(self._with_scores(f"Train finished: {self.current_epoch} epochs in {seconds:.0f}s", ", "))

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.epoch_start, self.log_interval_time = time.time(), 0.0
        if not estimator._is_evaluating:
            self.batch_index = 0 if self.current_epoch else estimator._resumed.batches_into_epoch
            rate = estimator.trainer.learning_rate
            estimator.logger.info(f"{self._heading(estimator)} Begin, current learning rate: {rate:g}")

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        seconds = time.time() - self.epoch_start
        estimator.logger.info(self._with_scores(f"{self._heading(estimator)} Finished in {seconds:.3f}s", ", "))
        self.current_epoch += 1
        self.batch_index = 0

    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.batch_start = time.time()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if not isinstance(self.log_interval, str):
            self.processed_samples += _samples_in(kwargs["batch"], estimator.batch_axis)
            self.log_interval_time += time.time() - self.batch_start
            if is_due(self.batch_index, self.log_interval):
                place = f"{self._heading(estimator)}[Batch {self.batch_index}][Samples {self.processed_samples}]"
                estimator.logger.info(self._with_scores(f"{place} time/interval: {self.log_interval_time:.3f}s", " "))
                self.log_interval_time = 0.0
        self.batch_index += 1

    def _restart(self) -> None:
        self.current_epoch = self.batch_index = self.processed_samples = 0
        self.train_start, self.log_interval_time = time.time(), 0.0

    def _heading(self, estimator: Any) -> str:
        epoch = estimator._resumed.epochs + self.current_epoch
        return "[Validation]" if estimator._is_evaluating else f"[Epoch {epoch}]"

    def _with_scores(self, start: str, separator: str) -> str:
        pairs = (pair for metric in self.metrics for pair in metric.get_name_value())
        scores = ", ".join(f"{name}: {_shown(score)}" for name, score in pairs)
        return start + separator + scores if scores else start


def _shown(score: Any) -> str:
    values = numpy.asarray(score, float)
    return numpy.array2string(values, precision=4) if values.ndim else f"{values:.4f}"


def _samples_in(batch: Any, axis: int) -> int:
    while isinstance(batch, list | tuple | dict):
        batch = next(iter(batch.values() if isinstance(batch, dict) else batch))
    return batch.shape[axis]
