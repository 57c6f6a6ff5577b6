"""The base of metrics, their registry, and those made of other metrics or of a function."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias

import numpy

from gluonic import registry
from gluonic.ndarray.ndarray import NDArray

_Names: TypeAlias = Sequence[str] | None
_Host: TypeAlias = numpy.ndarray[Any, Any]


def check_label_shapes(labels: Any, preds: Any, wrap: bool = False, shape: bool = False) -> tuple[Any, Any]:
    """Check that labels and predictions have one length, or with `shape` one shape. `wrap` puts arrays in lists."""
    sizes = (labels.shape, preds.shape) if shape else (len(labels), len(preds))
    if sizes[0] != sizes[1]:
        raise ValueError(f"The labels and predictions do not match: their sizes are {sizes[0]} and {sizes[1]}.")
    return (_as_list(labels), _as_list(preds)) if wrap else (labels, preds)


class EvalMetric:
    """The base of metrics. A subclass's `update` adds to `sum_metric` and `num_inst`, whose ratio is the score.

    The local score starts again at `reset_local()`, the global one only at `reset()`.
    """

    def __init__(self, name: str, output_names: _Names = None, label_names: _Names = None, **kwargs: Any) -> None:
        self.name = str(name)
        self.output_names = output_names
        self.label_names = label_names
        self._has_global_stats = kwargs.pop("has_global_stats", False)
        self._kwargs = kwargs
        self.reset()

    def __str__(self) -> str:
        return f"EvalMetric: {dict(self.get_name_value())}"

    def update(self, labels: Any, preds: Any) -> None:
        """Add a batch: an array of labels and one of predictions, or a list of each."""
        for label, pred in self._pairs(labels, preds):
            self._add(*self._score(label, pred))

    def update_dict(self, label: Mapping[str, Any], pred: Mapping[str, Any]) -> None:
        """Add a batch of named arrays: those that `label_names` and `output_names` list, or else all."""
        self.update(list(_chosen(label, self.label_names).values()), list(_chosen(pred, self.output_names).values()))

    def reset(self) -> None:
        self.sum_metric = self.global_sum_metric = 0.0
        self.num_inst = self.global_num_inst = 0

    def reset_local(self) -> None:
        self.sum_metric, self.num_inst = 0.0, 0

    def get(self) -> tuple[Any, Any]:
        """Return the name and the score, which is NaN before the first update."""
        return self.name, self._finish(self.sum_metric, self.num_inst)

    def get_global(self) -> tuple[Any, Any]:
        if not self._has_global_stats:
            return self.get()
        return self.name, self._finish(self.global_sum_metric, self.global_num_inst)

    def get_name_value(self) -> list[tuple[str, Any]]:
        return _paired(*self.get())

    def get_global_name_value(self) -> list[tuple[str, Any]]:
        return _paired(*self.get_global())

    def get_config(self) -> dict[str, Any]:
        """Return the keywords from which `create` builds the metric again."""
        names = {"name": self.name, "output_names": self.output_names, "label_names": self.label_names}
        return {**self._kwargs, "metric": type(self).__name__, **names}

    def _pairs(self, labels: Any, preds: Any) -> list[tuple[_Host, _Host]]:
        labels, preds = _as_list(labels), _as_list(preds)
        if len(labels) != len(preds):
            raise ValueError(f"{self.name} got {len(labels)} arrays of labels for {len(preds)} of predictions.")
        return [(_to_host(label), _to_host(pred)) for label, pred in zip(labels, preds, strict=True)]

    def _score(self, label: _Host, pred: _Host) -> tuple[Any, int]:
        """Return what one pair of arrays adds to the sum and to the count."""
        raise NotImplementedError(f"{type(self).__name__} must define update(labels, preds).")

    def _add(self, total: Any, count: int) -> None:
        self._has_global_stats = True
        self.sum_metric += float(total)
        self.global_sum_metric += float(total)
        self.num_inst += count
        self.global_num_inst += count

    def _finish(self, total: float, count: int) -> float:
        return total / count if count else math.nan

    def _require_one_label_each(self, label: _Host, pred: _Host, count: int) -> None:
        if label.size != count:
            raise ValueError(f"{self.name}: predictions of shape {pred.shape} need {count} labels, not {label.shape}.")


def _as_list(arrays: Any) -> Any:
    return [arrays] if isinstance(arrays, NDArray | numpy.ndarray) else arrays


def _to_host(array: Any) -> _Host:
    host = array.asnumpy() if isinstance(array, NDArray) else numpy.asarray(array)
    # Sums of halves overflow, and differences of unsigned integers wrap.
    return host if host.dtype == numpy.float32 else host.astype(numpy.float64, copy=False)


def _chosen(arrays: Mapping[str, Any], names: _Names) -> Mapping[str, Any]:
    return arrays if names is None else {name: arrays[name] for name in names}


def _paired(names: Any, values: Any) -> list[tuple[str, Any]]:
    return list(zip(*(part if isinstance(part, list) else [part] for part in (names, values)), strict=True))


register = registry.get_register_func(EvalMetric, "metric")
alias = registry.get_alias_func(EvalMetric, "metric")
_create = registry.get_create_func(EvalMetric, "metric")


def create(metric: Any, *args: Any, **kwargs: Any) -> EvalMetric:
    """Make a metric from a name, a configuration, a function of labels and predictions, or a list of those."""
    if isinstance(metric, list | tuple):
        return CompositeEvalMetric([create(part, *args, **kwargs) for part in metric])
    if callable(metric) and not isinstance(metric, EvalMetric):
        return CustomMetric(metric, *args, **kwargs)
    return _create(metric, *args, **kwargs)


@register
@alias("composite")
class CompositeEvalMetric(EvalMetric):
    """Several metrics, updated together."""

    def __init__(
        self,
        metrics: Sequence[Any] | None = None,
        name: str = "composite",
        output_names: _Names = None,
        label_names: _Names = None,
    ) -> None:
        self.metrics: list[EvalMetric] = []
        super().__init__(name, output_names, label_names)
        for metric in metrics or ():
            self.add(metric)

    def add(self, metric: Any) -> None:
        self.metrics.append(create(metric))

    def get_metric(self, index: int) -> EvalMetric:
        return self.metrics[index]

    def update(self, labels: Any, preds: Any) -> None:
        for metric in self.metrics:
            metric.update(labels, preds)

    def update_dict(self, labels: Mapping[str, Any], preds: Mapping[str, Any]) -> None:
        for metric in self.metrics:
            metric.update_dict(_chosen(labels, self.label_names), _chosen(preds, self.output_names))

    def reset(self) -> None:
        for metric in self.metrics:
            metric.reset()

    def reset_local(self) -> None:
        for metric in self.metrics:
            metric.reset_local()

    def get(self) -> tuple[list[str], list[Any]]:
        return _unpaired([pair for metric in self.metrics for pair in metric.get_name_value()])

    def get_global(self) -> tuple[list[str], list[Any]]:
        return _unpaired([pair for metric in self.metrics for pair in metric.get_global_name_value()])

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "metrics": [metric.get_config() for metric in self.metrics]}


def _unpaired(pairs: list[tuple[str, Any]]) -> tuple[list[str], list[Any]]:
    return [name for name, _ in pairs], [value for _, value in pairs]


@register
class CustomMetric(EvalMetric):
    """The mean of `feval(label, pred)`, which takes NumPy arrays and returns a score, or a sum and a count."""

    def __init__(
        self,
        feval: Any,
        name: str | None = None,
        allow_extra_outputs: bool = False,
        output_names: _Names = None,
        label_names: _Names = None,
    ) -> None:
        if name is None:
            name = getattr(feval, "__name__", type(feval).__name__)
            name = f"custom({name})" if "<" in name else name
        super().__init__(name, output_names, label_names, feval=feval, allow_extra_outputs=allow_extra_outputs)
        self._feval = feval
        self._allow_extra_outputs = allow_extra_outputs

    def update(self, labels: Any, preds: Any) -> None:
        labels, preds = _as_list(labels), _as_list(preds)
        if not self._allow_extra_outputs:
            check_label_shapes(labels, preds)
        for pair in zip(labels, preds, strict=False):
            score = self._feval(*(array.asnumpy() if isinstance(array, NDArray) else array for array in pair))
            self._add(*(score if isinstance(score, tuple) else (score, 1)))


def np(numpy_feval: Any, name: str | None = None, allow_extra_outputs: bool = False) -> CustomMetric:
    """Make a metric from a function of NumPy labels and predictions."""
    return CustomMetric(numpy_feval, name, allow_extra_outputs)
