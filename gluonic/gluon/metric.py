"""Scores as 2.0 defined them: they are pooled over samples, where `gluonic.metric` averages them over batches."""

import json
import math
from typing import Any

import numpy

from gluonic import metric as _legacy
from gluonic import ndarray as nd
from gluonic.metric import (
    PCC,
    Accuracy,
    CustomMetric,
    EvalMetric,
    Loss,
    TopKAccuracy,
    Torch,
    alias,
    check_label_shapes,
    np,
    register,
)
from gluonic.metric._base import _Host, _Names, _to_host
from gluonic.metric._correlations import Confused, f_score
from gluonic.metric._means import exponential

__all__ = [
    "F1",
    "MAE",
    "MCC",
    "MSE",
    "PCC",
    "RMSE",
    "Accuracy",
    "BinaryAccuracy",
    "CompositeEvalMetric",
    "CrossEntropy",
    "CustomMetric",
    "EvalMetric",
    "Fbeta",
    "Loss",
    "MeanCosineSimilarity",
    "MeanPairwiseDistance",
    "PearsonCorrelation",
    "Perplexity",
    "TopKAccuracy",
    "Torch",
    "alias",
    "check_label_shapes",
    "create",
    "np",
    "one_hot",
    "predict_with_threshold",
    "register",
]


def predict_with_threshold(pred: Any, threshold: Any = 0.5) -> Any:
    """Return where predictions exceed a number, or a vector with one for each class along the last axis."""
    shape = getattr(threshold, "shape", ())
    if shape not in ((), pred.shape[-1:]):
        raise ValueError(f"Predictions of shape {pred.shape} need one threshold, or one for each class, not {shape}.")
    return pred > threshold


def one_hot(idx: Any, num: int) -> Any:
    """Return an int32 row of `num` for each index, with a 1 at that index."""
    return nd.one_hot(idx, num, dtype="int32")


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


class Perplexity(CrossEntropy):
    """The exponential of the cross-entropy."""

    def __init__(
        self,
        eps: float = 1e-12,
        ignore_label: int | None = None,
        axis: int = -1,
        from_logits: bool = False,
        name: str = "perplexity",
        output_names: _Names = None,
        label_names: _Names = None,
    ) -> None:
        super().__init__(eps, ignore_label, axis, from_logits, name, output_names, label_names)

    def _finish(self, total: float, count: int) -> float:
        return exponential(super()._finish(total, count))


@register
class Fbeta(Confused):
    """The harmonic mean of precision and recall, in which recall counts `beta` squared times as much.

    `class_type` is 'binary', 'multiclass' or 'multilabel'. For the last two, `average='micro'` pools the classes,
    'macro' averages their scores, and None gives the score of each.
    """

    def __init__(
        self,
        name: str = "fbeta",
        output_names: _Names = None,
        label_names: _Names = None,
        class_type: str = "binary",
        beta: float = 1,
        threshold: Any = 0.5,
        average: str | None = "micro",
    ) -> None:
        if class_type not in ("binary", "multiclass", "multilabel") or average not in ("micro", "macro", None):
            raise ValueError(
                f"{name}: class_type is {class_type!r} and average {average!r}: use 'binary', 'multiclass' or "
                "'multilabel', and 'micro', 'macro' or None."
            )
        super().__init__(name, output_names, label_names)
        self.class_type, self.beta, self.threshold, self.average = class_type, beta, _to_host(threshold), average
        self._kwargs = {
            "class_type": class_type,
            "beta": beta,
            "threshold": self.threshold.tolist(),
            "average": average,
        }

    def _classes(self, label: _Host, pred: _Host) -> _Host:
        if self.class_type == "multiclass":
            return pred if pred.size == label.size else pred.argmax(-1)
        if pred.size != label.size and pred.shape[-1] != 2:
            raise ValueError(f"{self.name}: predictions of shape {pred.shape} need class_type='multiclass'.")
        return (pred if pred.size == label.size else pred[..., 1]) > self.threshold

    def _samples_in(self, label: _Host) -> int:
        return label.size // label.shape[-1] if self.class_type == "multilabel" else label.size

    def _tally_of(self, label: _Host, pred: _Host) -> _Host:
        if self.class_type != "multilabel":
            tally = super()._tally_of(label, pred.reshape(-1, pred.shape[-1]))
            return self._two_classes(tally) if self.class_type == "binary" else tally
        self._require_one_label_each(label, pred, pred.size)
        truth, guess = (
            x.reshape(-1, pred.shape[-1]) for x in (label == 1, predict_with_threshold(pred, self.threshold))
        )
        return numpy.array([(truth & guess).sum(0), guess.sum(0), truth.sum(0)], float)

    def _value(self, tally: _Host) -> Any:
        if self.class_type == "binary" or self.average == "micro":
            right, predicted, labelled = tally[:, 1] if self.class_type == "binary" else tally.sum(1)
            return float(f_score(right, predicted, labelled, self.beta))
        scores = f_score(tally[0], tally[1], tally[2], self.beta)
        return scores if self.average is None else float(scores.mean())


class F1(Fbeta):
    """`Fbeta` with precision and recall counting the same."""

    def __init__(
        self,
        name: str = "f1",
        output_names: _Names = None,
        label_names: _Names = None,
        class_type: str = "binary",
        threshold: Any = 0.5,
        average: str | None = "micro",
    ) -> None:
        super().__init__(name, output_names, label_names, class_type, 1, threshold, average)
        del self._kwargs["beta"]


class MCC(_legacy.MCC):
    """Matthews's correlation between two classes' predictions and labels, over all samples."""

    def __init__(self, name: str = "mcc", output_names: _Names = None, label_names: _Names = None) -> None:
        super().__init__(name, output_names, label_names, "micro")
        self._kwargs = {}

    def _classes(self, label: _Host, pred: _Host) -> _Host:
        return (pred if pred.size == label.size else pred[..., 1]) > 0.5


class PearsonCorrelation(_legacy.PearsonCorrelation):
    """Pearson's correlation between all the elements of the predictions and of the labels."""

    def __init__(self, name: str = "pearsonr", output_names: _Names = None, label_names: _Names = None) -> None:
        super().__init__(name, output_names, label_names, "micro")
        self._kwargs = {}


@register
class BinaryAccuracy(EvalMetric):
    """The share of predictions that lie on their label's side of `threshold`."""

    def __init__(
        self,
        name: str = "binary_accuracy",
        output_names: _Names = None,
        label_names: _Names = None,
        threshold: Any = 0.5,
    ) -> None:
        self.threshold = _to_host(threshold)
        super().__init__(name, output_names, label_names, threshold=self.threshold.tolist())

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        self._require_one_label_each(label, pred, pred.size)
        return numpy.count_nonzero(predict_with_threshold(pred, self.threshold).ravel() == label.ravel()), label.size


@register
class MeanPairwiseDistance(EvalMetric):
    """The mean over samples of the `p`-norm of the error."""

    def __init__(
        self, name: str = "mpd", output_names: _Names = None, label_names: _Names = None, p: float = 2
    ) -> None:
        super().__init__(name, output_names, label_names, p=p)
        self.p = p

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        self._require_one_label_each(label, pred, pred.size)
        errors = (pred - label.reshape(pred.shape)).reshape(len(pred), -1)
        return numpy.linalg.norm(errors, self.p, axis=1).sum(), len(pred)


@register
class MeanCosineSimilarity(EvalMetric):
    """The mean cosine between predictions and labels, which are vectors along the last axis."""

    def __init__(
        self, name: str = "cos_sim", output_names: _Names = None, label_names: _Names = None, eps: float = 1e-8
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        self._require_one_label_each(label, pred, pred.size)
        label = label.reshape(pred.shape)
        lengths = numpy.linalg.norm(label, axis=-1) * numpy.linalg.norm(pred, axis=-1)
        return ((label * pred).sum(-1) / numpy.maximum(lengths, self.eps)).sum(), lengths.size


_REDEFINED: dict[str, type[EvalMetric]] = {
    "ce": CrossEntropy,
    "composite": CompositeEvalMetric,
    "pearsonr": PearsonCorrelation,
    **{
        metric.__name__.lower(): metric
        for metric in (CompositeEvalMetric, CrossEntropy, F1, MAE, MCC, MSE, PearsonCorrelation, Perplexity, RMSE)
    },
}


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """Make a metric as `gluonic.metric.create` does, but with this module's classes."""
    if isinstance(metric, list | tuple):
        return CompositeEvalMetric([create(part, *args, **kwargs) for part in metric])
    if isinstance(metric, str) and metric.startswith(("{", "[")):
        parsed = json.loads(metric)
        metric = parsed if isinstance(parsed, dict) else {"metric": parsed[0], **parsed[1]}
    if isinstance(metric, dict):
        return create(**metric, **kwargs)
    if isinstance(metric, str) and metric.lower() in _REDEFINED:
        return _REDEFINED[metric.lower()](*args, **kwargs)
    return _legacy.create(metric, *args, **kwargs)
