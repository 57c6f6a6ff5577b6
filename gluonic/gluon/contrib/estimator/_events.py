"""The events of a training loop, and the checks of arguments that its handlers share."""

import numbers
from typing import Any, NamedTuple

from gluonic.metric import CompositeEvalMetric, EvalMetric


class EventHandler:
    """The base of handlers. One inherits from each event that it handles. A lower `priority` runs first."""

    priority: float = 0


class TrainBegin(EventHandler):
    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called before the first epoch."""


class TrainEnd(EventHandler):
    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called after the last epoch."""


class EpochBegin(EventHandler):
    def epoch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called before each pass over the data."""


class EpochEnd(EventHandler):
    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called after each pass over the data. Return True to end the training."""
        return False


class BatchBegin(EventHandler):
    def batch_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with the keyword `batch`."""


class BatchEnd(EventHandler):
    def batch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> Any:
        """Called with `batch`, and with `pred`, `label` and `loss` for each device. Return True to end the epoch."""
        return False


class Progress(NamedTuple):
    """How much training has been done."""

    epochs: int = 0
    batches: int = 0
    batches_into_epoch: int = 0  # of the epoch after those that are complete


def as_list(given: Any) -> list[Any]:
    return [] if given is None else list(given) if isinstance(given, list | tuple) else [given]


def listed_metrics(metrics: Any) -> list[EvalMetric]:
    """List the metrics given, with the parts of a composite in its place."""
    listed = []
    for metric in as_list(metrics):
        if not isinstance(metric, EvalMetric):
            raise ValueError(f"Expected metric objects, such as gluon.metric.Accuracy(), but got {metric!r}.")
        listed += listed_metrics(metric.metrics) if isinstance(metric, CompositeEvalMetric) else [metric]
    return listed


def listed_handlers(handlers: Any) -> list[EventHandler]:
    for handler in as_list(handlers):
        if not isinstance(handler, EventHandler):
            raise ValueError(f"Event handlers inherit from events such as EpochEnd, which {handler!r} does not.")
    return as_list(handlers)


def count_or_none(name: str, count: Any) -> int | None:
    """Check a number of epochs, batches or files. Both 0 and None leave it unset."""
    is_number = isinstance(count, numbers.Real)
    if count is not None and not (is_number and count >= 0 and count % 1 == 0):
        raise ValueError(f"{name} is {count!r}: give a positive integer, or None.")
    return int(count) if count else None


def is_due(count: int, period: int | None) -> bool:
    return bool(period and count % period == 0)
