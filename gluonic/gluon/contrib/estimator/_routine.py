"""The handlers that every training has: updating, scoring, validating and stopping."""

from collections.abc import Callable
from typing import Any

from gluonic.gluon.contrib.estimator._events import (
    BatchEnd,
    EpochBegin,
    EpochEnd,
    TrainBegin,
    as_list,
    count_or_none,
    is_due,
    listed_handlers,
    listed_metrics,
)
from gluonic.metric import Loss


class GradientUpdateHandler(BatchEnd):
    """Takes the trainer's step, with the gradients divided by the number of losses."""

    def __init__(self, priority: float = -2000) -> None:
        self.priority = priority

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        estimator.trainer.step(sum(loss.shape[0] if loss.ndim else 1 for loss in as_list(kwargs["loss"])))


class MetricHandler(EpochBegin, BatchEnd):
    """Resets the metrics before each epoch, and adds each batch: its losses to a `Loss`, else its predictions."""

    def __init__(self, metrics: Any, priority: float = -1000) -> None:
        self.metrics, self.priority = listed_metrics(metrics), priority

    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            metric.reset()

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        for metric in self.metrics:
            if isinstance(metric, Loss):
                metric.update(0, kwargs["loss"])
            else:
                metric.update(kwargs["label"], kwargs["pred"])


class ValidationHandler(TrainBegin, BatchEnd, EpochEnd):
    """Calls `eval_fn(val_data=, batch_axis=, event_handlers=)` every so many epochs, batches, or both."""

    def __init__(
        self,
        val_data: Any,
        eval_fn: Callable[..., Any],
        epoch_period: int | None = 1,
        batch_period: int | None = None,
        priority: float = -1000,
        event_handlers: Any = None,
    ) -> None:
        self.val_data, self.eval_fn, self.priority = val_data, eval_fn, priority
        self.epoch_period = count_or_none("epoch_period", epoch_period)
        self.batch_period = count_or_none("batch_period", batch_period)
        self.event_handlers = listed_handlers(event_handlers) or None
        self.current_batch = self.current_epoch = 0

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_batch = self.current_epoch = 0

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_batch += 1
        if is_due(estimator._resumed.batches + self.current_batch, self.batch_period):
            self._validate(estimator)

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_epoch += 1
        if is_due(estimator._resumed.epochs + self.current_epoch, self.epoch_period):
            self._validate(estimator)

    def _validate(self, estimator: Any) -> None:
        self.eval_fn(val_data=self.val_data, batch_axis=estimator.batch_axis, event_handlers=self.event_handlers)


class StoppingHandler(TrainBegin, BatchEnd, EpochEnd):
    """Ends the training after so many epochs or batches: by default, those that `fit` was asked for."""

    def __init__(self, max_epoch: int | None = None, max_batch: int | None = None) -> None:
        self.max_epoch, self.max_batch = count_or_none("max_epoch", max_epoch), count_or_none("max_batch", max_batch)
        self.train_begin(None)

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self.current_batch = self.current_epoch = 0
        self.stop_training = False

    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        self.current_batch += 1
        self.stop_training |= self.current_batch == (self.max_batch or estimator.max_batch)
        return self.stop_training

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        self.current_epoch += 1
        self.stop_training |= self.current_epoch == (self.max_epoch or estimator.max_epoch)
        return self.stop_training
