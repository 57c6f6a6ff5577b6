"""Watching a metric for improvement."""

import math
import re
import warnings
from typing import Any

import numpy

from gluonic.gluon.contrib.estimator._events import EpochEnd, TrainBegin, TrainEnd
from gluonic.metric import EvalMetric, Loss

_BETTER_WHEN_HIGHER = re.compile(
    r"acc|f1|fbeta|mcc|pcc|pearson|similarity|precision|recall|bleu|(?<![a-z])(?:m?iou|auc|map)(?![a-z])"
)


class Monitoring:
    """A handler's `monitor`, the direction in which it improves, and its `best` score so far."""

    def _watch(self, monitor: Any, mode: str) -> None:
        handler = type(self).__name__
        if not isinstance(monitor, EvalMetric):
            raise ValueError(f"{handler}: monitor is {monitor!r}: give one of the estimator's train_ or val_metrics.")
        if mode not in ("auto", "min", "max"):
            warnings.warn(f"{handler}: mode {mode!r} is not 'min' or 'max', so 'auto' holds.", RuntimeWarning, 3)
        if mode not in ("min", "max"):
            words = "" if isinstance(monitor, Loss) else f"{type(monitor).__name__} {monitor.name}".lower()
            mode = "max" if _BETTER_WHEN_HIGHER.search(words) else "min"
        self.monitor, self._sign = monitor, 1 if mode == "max" else -1
        self.monitor_op = numpy.greater if mode == "max" else numpy.less
        self._forget_best()

    def _forget_best(self) -> None:
        self.best = -self._sign * math.inf

    def _score(self) -> float | None:
        """Return the monitor's score, or None if it has seen no data. The NaN of a diverged loss is a score."""
        name, score = self.monitor.get()
        if numpy.size(score) != 1:
            raise ValueError(f"{type(self).__name__}: the monitor {name!r} has several scores. Give one that has one.")
        score = float(numpy.reshape(score, ()))
        if math.isnan(score) and not getattr(self.monitor, "num_inst", 0):
            warnings.warn(
                f"{type(self).__name__} cannot judge by {name!r}, which has seen no data. A metric of "
                "estimator.val_metrics has a score only after a validation, for which fit needs val_data.",
                RuntimeWarning,
                stacklevel=2,
            )
            return None
        return score


class EarlyStoppingHandler(Monitoring, TrainBegin, EpochEnd, TrainEnd):
    """Ends the training once `monitor` has gone `patience` epochs, and at least one, without improving.

    To improve is to beat the best score so far, or at first `baseline`, by more than `min_delta`. `mode` is 'min',
    'max', or 'auto', which goes by the kind and name of the metric.
    """

    def __init__(
        self, monitor: Any, min_delta: float = 0, patience: int = 0, mode: str = "auto", baseline: float | None = None
    ) -> None:
        self._watch(monitor, mode)
        self.min_delta, self.patience, self.baseline = self._sign * abs(min_delta), patience, baseline
        self._restart()

    def train_begin(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        self._restart()

    def epoch_end(self, estimator: Any, *args: Any, **kwargs: Any) -> bool:
        if (score := self._score()) is not None:
            if self.monitor_op(score - self.min_delta, self.best):
                self.best, self.wait = score, 0
            else:
                self.wait += 1
                if self.wait >= self.patience:
                    self.stopped_epoch, self.stop_training = self.current_epoch, True
        self.current_epoch += 1
        return self.stop_training

    def train_end(self, estimator: Any, *args: Any, **kwargs: Any) -> None:
        if self.stop_training:
            epoch = estimator._resumed.epochs + self.stopped_epoch
            estimator.logger.info(f"[Epoch {epoch}] Stopped early: {self.monitor.name} did not beat {self.best:.5g}")

    def _restart(self) -> None:
        self.wait = self.stopped_epoch = self.current_epoch = 0
        self.stop_training = False
        self._forget_best()
        if self.baseline is not None:
            self.best = self.baseline
