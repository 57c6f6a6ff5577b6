"""Scores that are a mean over samples or batches, or a function of one."""

import math
from typing import Any

import numpy

from gluonic.metric._base import EvalMetric, _as_list, _Host, _Names, _to_host, alias, register


@register
@alias("acc")
class Accuracy(EvalMetric):
    """The share of right predictions. They are scores along `axis`, or classes if they have the labels' shape."""

    def __init__(
        self, axis: int = 1, name: str = "accuracy", output_names: _Names = None, label_names: _Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, axis=axis)
        self.axis = axis

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        classes = pred if pred.shape == label.shape else pred.argmax(self.axis)
        self._require_one_label_each(label, pred, classes.size)
        return numpy.count_nonzero(numpy.trunc(classes).ravel() == numpy.trunc(label).ravel()), label.size


@register
@alias("top_k_accuracy", "top_k_acc")
class TopKAccuracy(EvalMetric):
    """The share of samples whose label is among the `top_k` classes with the highest scores."""

    def __init__(
        self, top_k: int = 1, name: str = "top_k_accuracy", output_names: _Names = None, label_names: _Names = None
    ) -> None:
        if top_k < 1:
            raise ValueError(f"TopKAccuracy: top_k is {top_k}: it must be at least 1.")
        super().__init__(f"{name.removesuffix(f'_{top_k}')}_{top_k}", output_names, label_names, top_k=top_k)
        self.top_k = top_k

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        if pred.ndim != 2:
            raise ValueError(f"{self.name} needs scores of shape (samples, classes), not {pred.shape}.")
        self._require_one_label_each(label, pred, len(pred))
        best = numpy.argsort(-pred, axis=1, kind="stable")[:, : self.top_k]
        return numpy.count_nonzero(best == numpy.trunc(label).reshape(-1, 1)), label.size


@register
@alias("ce")
class CrossEntropy(EvalMetric):
    """The mean of `-log(p + eps)`, where `p` is the probability given to a sample's label."""

    def __init__(
        self, eps: float = 1e-12, name: str = "cross-entropy", output_names: _Names = None, label_names: _Names = None
    ) -> None:
        super().__init__(name, output_names, label_names, eps=eps)
        self.eps = eps

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        return -numpy.log(self._of_labels(label, pred) + self.eps).sum(), label.size

    def _of_labels(self, label: _Host, pred: _Host) -> _Host:
        """Pick each label's entry along the last axis."""
        classes = pred.shape[-1]
        self._require_one_label_each(label, pred, math.prod(pred.shape[:-1]))
        if not ((label >= 0) & (label < classes)).all():
            raise ValueError(f"{self.name}: labels run from {label.min():g} to {label.max():g}, in {classes} classes.")
        return pred.reshape(-1, classes)[numpy.arange(label.size), label.ravel().astype(int)]


@register
@alias("nll_loss")
class NegativeLogLikelihood(CrossEntropy):
    """`CrossEntropy` under another name."""

    def __init__(
        self, eps: float = 1e-12, name: str = "nll-loss", output_names: _Names = None, label_names: _Names = None
    ) -> None:
        super().__init__(eps, name, output_names, label_names)


@register
class Perplexity(EvalMetric):
    """The exponential of the cross-entropy, with the classes along `axis`. Samples with `ignore_label` do not count.

    As in `pick`, a label beyond the classes stands for the nearest one.
    """

    def __init__(
        self,
        ignore_label: int | None,
        axis: int = -1,
        name: str = "perplexity",
        output_names: _Names = None,
        label_names: _Names = None,
    ) -> None:
        super().__init__(name, output_names, label_names, ignore_label=ignore_label, axis=axis)
        self.ignore_label = ignore_label
        self.axis = axis

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        rows = numpy.moveaxis(pred, self.axis, -1).reshape(-1, pred.shape[self.axis])
        self._require_one_label_each(label, pred, len(rows))
        (counted,) = numpy.nonzero(label.ravel() != self.ignore_label)
        likelihoods = rows[counted, label.ravel()[counted].astype(int).clip(0, rows.shape[1] - 1)]
        return -numpy.log(numpy.maximum(likelihoods, 1e-10)).sum(), counted.size

    def _finish(self, total: float, count: int) -> float:
        return exponential(super()._finish(total, count))


def exponential(mean: float) -> float:
    return math.inf if mean > 709 else math.exp(mean)  # beyond that, `exp` raises


@register
class Loss(EvalMetric):
    """The mean of the predictions, which are a loss's values. The labels are not read."""

    def __init__(self, name: str = "loss", output_names: _Names = None, label_names: _Names = None) -> None:
        super().__init__(name, output_names, label_names)

    def update(self, _: Any, preds: Any) -> None:
        for losses in map(_to_host, _as_list(preds)):
            self._add(losses.sum(), losses.size)


@register
class Torch(Loss):
    """`Loss` under another name."""

    def __init__(self, name: str = "torch", output_names: _Names = None, label_names: _Names = None) -> None:
        super().__init__(name, output_names, label_names)


@register
class Caffe(Loss):
    """`Loss` under another name."""

    def __init__(self, name: str = "caffe", output_names: _Names = None, label_names: _Names = None) -> None:
        super().__init__(name, output_names, label_names)


class _RegressionError(EvalMetric):
    """A mean error. Every batch counts the same, whatever its size."""

    _default_name: str

    def __init__(self, name: str | None = None, output_names: _Names = None, label_names: _Names = None) -> None:
        super().__init__(name or self._default_name, output_names, label_names)

    def _errors(self, label: _Host, pred: _Host) -> _Host:
        if label.size == len(pred):  # one label may serve all of a sample's outputs
            return pred.reshape(len(pred), -1) - label.reshape(-1, 1)
        self._require_one_label_each(label, pred, pred.size)
        return pred - label.reshape(pred.shape)


@register
class MAE(_RegressionError):
    """The mean absolute error, averaged over batches."""

    _default_name = "mae"

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        return numpy.abs(self._errors(label, pred)).mean(), 1


@register
class MSE(_RegressionError):
    """The mean squared error, averaged over batches."""

    _default_name = "mse"

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        return numpy.square(self._errors(label, pred)).mean(), 1


@register
class RMSE(_RegressionError):
    """The root of each batch's mean squared error, averaged over batches."""

    _default_name = "rmse"

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        return math.sqrt(numpy.square(self._errors(label, pred)).mean()), 1
