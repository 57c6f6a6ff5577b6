"""Scores as 2.0 defined them: errors are pooled over samples, where `gluonic.metric` averages them over batches."""

import math
from typing import Any

import numpy

from gluonic import metric as _legacy
from gluonic.metric import (
    Accuracy,
    CustomMetric,
    EvalMetric,
    Loss,
    TopKAccuracy,
    _Host,
    _Names,
    alias,
    check_label_shapes,
    register,
)

__all__ = [
    "MAE",
    "MSE",
    "RMSE",
    "Accuracy",
    "CompositeEvalMetric",
    "CrossEntropy",
    "CustomMetric",
    "EvalMetric",
    "Loss",
    "TopKAccuracy",
    "alias",
    "check_label_shapes",
    "create",
    "register",
]


class CompositeEvalMetric(_legacy.CompositeEvalMetric):
    """Several metrics, updated together."""

    def add(self, metric: Any) -> None:
        super().add(create(metric))


class CrossEntropy(_legacy.CrossEntropy):
    """The mean of `-log(max(p, eps))`, where `p` is the probability along `axis` given to a sample's label."""

    def __init__(
        self,
        eps: float = 1e-12,
        ignore_label: int | None = None,
        axis: int = -1,
        from_logits: bool = False,
        name: str = "cross-entropy",
        output_names: _Names = None,
        label_names: _Names = None,
    ) -> None:
        super().__init__(eps, name, output_names, label_names)
        self._kwargs |= {"ignore_label": ignore_label, "axis": axis, "from_logits": from_logits}
        self.ignore_label = ignore_label
        self.axis = axis
        self.from_logits = from_logits

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        pred = numpy.moveaxis(pred, self.axis, -1)
        if self.from_logits:
            pred = numpy.exp(pred - pred.max(-1, keepdims=True))
            pred /= pred.sum(-1, keepdims=True)
        counted = label.ravel() != self.ignore_label
        likelihoods = self._of_labels(numpy.where(counted, label.ravel(), 0), pred)[counted]
        return -numpy.log(numpy.maximum(likelihoods, self.eps)).sum(), likelihoods.size


class MAE(_legacy.MAE):
    """The mean absolute error over all samples."""

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        return super()._score(label, pred)[0] * len(pred), len(pred)


class MSE(_legacy.MSE):
    """The mean squared error over all samples."""

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        return super()._score(label, pred)[0] * len(pred), len(pred)


class RMSE(MSE):
    """The root of the mean squared error over all samples."""

    _default_name = "rmse"

    def _finish(self, total: float, count: int) -> float:
        return math.sqrt(super()._finish(total, count))


_REDEFINED: dict[str, type[EvalMetric]] = {
    "ce": CrossEntropy,
    "composite": CompositeEvalMetric,
    **{metric.__name__.lower(): metric for metric in (CompositeEvalMetric, CrossEntropy, MAE, MSE, RMSE)},
}


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """Make a metric as `gluonic.metric.create` does, but with this module's classes."""
    if isinstance(metric, list | tuple):
        return CompositeEvalMetric([create(part, *args, **kwargs) for part in metric])
    if isinstance(metric, dict):
        return create(**metric, **kwargs)
    if isinstance(metric, str) and metric.lower() in _REDEFINED:
        return _REDEFINED[metric.lower()](*args, **kwargs)
    return _legacy.create(metric, *args, **kwargs)
