"""Scores that are no mean over samples: each is a function of a tally, such as a confusion matrix."""

import math
from typing import Any

import numpy

from gluonic.metric._base import EvalMetric, _Host, _Names, alias, register


class Tallied(EvalMetric):
    """With `average='micro'` the score is that of all samples together. With 'macro' it is the mean over updates."""

    def __init__(
        self, name: str, output_names: _Names, label_names: _Names, average: str = "micro", **kwargs: Any
    ) -> None:
        if average not in ("macro", "micro"):
            raise ValueError(f"{type(self).__name__}: average is {average!r}: use 'macro' or 'micro'.")
        self._is_pooled = average == "micro"
        super().__init__(name, output_names, label_names, has_global_stats=True, **kwargs)

    def reset(self) -> None:
        super().reset()
        self._tally: Any = None
        self._global_tally: Any = None

    def reset_local(self) -> None:
        super().reset_local()
        self._tally = None

    def update(self, labels: Any, preds: Any) -> None:
        tally, count = None, 0
        for label, pred in self._pairs(labels, preds):
            if label.size:
                tally, count = self._joined(tally, self._tally_of(label, pred)), count + self._samples_in(label)
        if tally is not None and self._is_pooled:
            self._tally, self._global_tally = self._joined(self._tally, tally), self._joined(self._global_tally, tally)
            self.num_inst += count
            self.global_num_inst += count
            self.sum_metric = self._value(self._tally) * self.num_inst
            self.global_sum_metric = self._value(self._global_tally) * self.global_num_inst
        elif tally is not None:
            self._add(self._value(tally), 1)

    def _joined(self, old: Any, new: Any) -> Any:
        return new if old is None else self._merge(old, new)

    def _samples_in(self, label: _Host) -> int:
        return label.size

    def _tally_of(self, label: _Host, pred: _Host) -> Any:
        raise NotImplementedError

    def _merge(self, old: Any, new: Any) -> Any:
        raise NotImplementedError

    def _value(self, tally: Any) -> Any:
        raise NotImplementedError


class Confused(Tallied):
    """The tally has three rows, with a column for each class: its right predictions, its predictions, its labels."""

    def _classes(self, label: _Host, pred: _Host) -> _Host:
        return pred if pred.size == label.size else pred.argmax(1)

    def _tally_of(self, label: _Host, pred: _Host) -> _Host:
        classes = self._classes(label, pred)
        self._require_one_label_each(label, pred, classes.size)
        truth, guess = (array.ravel().astype(numpy.int64) for array in (label, classes))
        if (lowest := min(truth.min(), guess.min())) < 0:
            raise ValueError(f"{self.name}: classes are numbered from 0, but there is a {lowest}.")
        width = max(truth.max() + 1, guess.max() + 1, 2 if pred.size == label.size else pred.shape[1])
        return numpy.array([numpy.bincount(x, minlength=width) for x in (truth[truth == guess], guess, truth)], float)

    def _merge(self, old: _Host, new: _Host) -> _Host:
        total, other = (old.copy(), new) if old.size >= new.size else (new.copy(), old)
        total[:, : other.shape[1]] += other
        return total

    def _two_classes(self, tally: _Host) -> _Host:
        if tally[1:, 2:].any():
            raise ValueError(f"{self.name} takes only the classes 0 and 1, but there are {tally.shape[1]}.")
        return tally


def f_score(right: Any, predicted: Any, labelled: Any, beta: float = 1) -> Any:
    """It is 0 for a class that is neither predicted nor present."""
    return (1 + beta**2) * right / numpy.maximum(beta**2 * labelled + predicted, 1e-12)


def _correlation(tally: _Host) -> float:
    """Return Matthews's coefficient, or NaN if all predictions, or all labels, are one class."""
    right, predicted, labelled = tally
    count = labelled.sum()
    spread = (count**2 - predicted @ predicted) * (count**2 - labelled @ labelled)
    return float((right.sum() * count - predicted @ labelled) / math.sqrt(spread)) if spread > 0 else math.nan


class _Binary(Confused):
    _default_name: str

    def __init__(
        self, name: str | None = None, output_names: _Names = None, label_names: _Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name or self._default_name, output_names, label_names, average)
        self.average = self._kwargs["average"] = average

    def _classes(self, label: _Host, pred: _Host) -> _Host:
        return pred > 0.5 if pred.size == label.size else pred.argmax(1)

    def _tally_of(self, label: _Host, pred: _Host) -> _Host:
        return self._two_classes(super()._tally_of(label, pred))


@register
class F1(_Binary):
    """The harmonic mean of precision and recall for class 1, of two."""

    _default_name = "f1"

    def _value(self, tally: _Host) -> float:
        return float(f_score(*tally[:, 1]))


@register
class MCC(_Binary):
    """Matthews's correlation between two classes' predictions and labels. It is 0 if either are all the same."""

    _default_name = "mcc"

    def _value(self, tally: _Host) -> float:
        return float(numpy.nan_to_num(_correlation(tally)))


@register
class PCC(Confused):
    """Matthews's correlation for any number of classes, over all samples."""

    sum_metric = global_sum_metric = 0.0

    def __init__(
        self, name: str = "pcc", output_names: _Names = None, label_names: _Names = None, has_global_stats: bool = True
    ) -> None:
        super().__init__(name, output_names, label_names)
        self._has_global_stats = has_global_stats

    def _value(self, tally: _Host) -> float:
        return _correlation(tally)


@register
@alias("pearsonr")
class PearsonCorrelation(Tallied):
    """Pearson's correlation between the elements of the predictions and of the labels.

    The tally has their count, their two means, and the matrix of summed products of their deviations.
    """

    def __init__(
        self, name: str = "pearsonr", output_names: _Names = None, label_names: _Names = None, average: str = "macro"
    ) -> None:
        super().__init__(name, output_names, label_names, average)
        self.average = self._kwargs["average"] = average

    def update(self, labels: Any, preds: Any) -> None:
        for label, pred in self._pairs(labels, preds):  # each pair has a score of its own
            super().update(label, pred)

    def reset_micro(self) -> None:
        """Forget the samples since `reset_local`."""
        self.reset_local()

    def update_cov(self, label: Any, pred: Any) -> None:
        """Add one pair of arrays."""
        self.update([label], [pred])

    def update_variance(self, new_values: Any, *aggregate: Any) -> tuple[int, float, float]:
        """Return a count, a mean and a sum of squared deviations, with more values taken in."""
        (count, mean, squares), values = aggregate, numpy.asarray(new_values, float).ravel()
        new_mean = mean + (values - mean).sum() / (count + values.size)
        return count + values.size, new_mean, squares + (values - mean) @ (values - new_mean)

    def _tally_of(self, label: _Host, pred: _Host) -> tuple[int, _Host, _Host]:
        self._require_one_label_each(label, pred, pred.size)
        both = numpy.array([label.ravel(), pred.ravel()], float)
        deviations = both - both.mean(1, keepdims=True)
        return label.size, both.mean(1), deviations @ deviations.T

    def _merge(self, old: Any, new: Any) -> tuple[int, _Host, _Host]:
        count, shift = old[0] + new[0], new[1] - old[1]
        between = numpy.outer(shift, shift) * (old[0] * new[0] / count)
        return count, old[1] + shift * (new[0] / count), old[2] + new[2] + between

    def _value(self, tally: Any) -> float:
        (labels, mixed), (_, preds) = tally[2]
        return float(mixed / math.sqrt(labels * preds)) if labels * preds > 0 else math.nan
