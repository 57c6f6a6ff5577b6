"""Losses. Each returns one number for every sample: the mean over all axes but `batch_axis`.

`weight` scales the whole loss. `sample_weight` is an array that broadcasts against the loss before that mean.
Where the two MXNets reduce a loss differently, `nd` inputs get the result of 1.9.1 and `np` inputs that of 2.0.
"""

import math
from types import ModuleType
from typing import Any

from gluonic import ndarray as nd
from gluonic._graph.tracing import is_np
from gluonic.gluon.hybrid_block import HybridBlock

__all__ = [
    "CTCLoss",
    "CosineEmbeddingLoss",
    "HingeLoss",
    "HuberLoss",
    "KLDivLoss",
    "L1Loss",
    "L2Loss",
    "LogisticLoss",
    "Loss",
    "PoissonNLLLoss",
    "SDMLLoss",
    "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss",
    "SquaredHingeLoss",
    "TripletLoss",
]

_TINY = 1e-12  # keeps the logarithm of a probability of 0 finite


def _weighted(F: Any, loss: Any, weight: float | None = None, sample_weight: Any = None) -> Any:
    weighted = loss if sample_weight is None else F.broadcast_mul(loss, sample_weight)
    return weighted if weight is None else weighted * weight


def _apply_weighting(*args: Any, **kwargs: Any) -> Any:
    """Take `(F, loss, weight, sample_weight)` from a subclass written for 1.9.1, and the same without `F` from 2.0."""
    has_namespace = "F" in kwargs or (args and isinstance(args[0], ModuleType))
    return _weighted(*args, **kwargs) if has_namespace else _weighted(nd, *args, **kwargs)


def _batch_mean(loss: Any, batch_axis: int) -> Any:
    return nd.mean(loss, axis=batch_axis, exclude=True)


def _batch_sum(loss: Any, batch_axis: int) -> Any:
    return nd.sum(loss, axis=batch_axis, exclude=True)


def _reshape_like(F: Any, x: Any, y: Any) -> Any:
    return F.reshape_like(x, y)


def _logistic_costs(F: Any, logit: Any) -> list[Any]:
    """Return -log(p) and -log(1 - p) for p = sigmoid(logit), without overflow and with the right slope at 0."""
    return [F.Activation(each, act_type="softrelu") for each in (-logit, logit)]


class Loss(HybridBlock):
    """The base of losses."""

    def __init__(self, weight: float | None, batch_axis: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._weight, self._batch_axis = weight, batch_axis

    def __repr__(self) -> str:
        return f"{type(self).__name__}(batch_axis={self._batch_axis}, w={self._weight})"

    def _per_sample(self, F: Any, loss: Any, sample_weight: Any, factor: float | None = None) -> Any:
        """Weigh and average the elementwise loss. `factor` joins the weight, so that one multiplication serves both."""
        weight = self._weight
        if factor is not None:
            weight = factor if weight is None else weight * factor
        return F.mean(_weighted(F, loss, weight, sample_weight), axis=self._batch_axis, exclude=True)


class L2Loss(Loss):
    """`(label - pred) ** 2 / 2`."""

    def __init__(self, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._per_sample(F, F.square(_reshape_like(F, label, pred) - pred), sample_weight, 0.5)


class L1Loss(Loss):
    """`|label - pred|`."""

    def __init__(self, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._per_sample(F, F.abs(_reshape_like(F, label, pred) - pred), sample_weight)


class HuberLoss(Loss):
    """`error ** 2 / (2 * rho)` for errors up to `rho`, and `|error| - rho / 2` beyond."""

    def __init__(self, rho: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        if rho <= 0:
            raise ValueError(f"HuberLoss: rho is {rho}: it must be positive. L1Loss is its limit at 0.")
        super().__init__(weight, batch_axis, **kwargs)
        self._rho = rho

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        rho, error = self._rho, F.abs(_reshape_like(F, label, pred) - pred)
        return self._per_sample(F, F.where(error > rho, error - rho / 2, F.square(error) * (0.5 / rho)), sample_weight)


class HingeLoss(Loss):
    """`max(0, margin - pred * label)`, for labels of -1 and 1."""

    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        return self._per_sample(F, F.relu(self._margin - pred * _reshape_like(F, label, pred)), sample_weight)


class SquaredHingeLoss(Loss):
    """`max(0, margin - pred * label) ** 2`, for labels of -1 and 1."""

    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        shortfall = F.relu(self._margin - pred * _reshape_like(F, label, pred))
        return self._per_sample(F, F.square(shortfall), sample_weight)


class LogisticLoss(Loss):
    """`log(1 + exp(-pred * label))`, for 'signed' labels of -1 and 1. With 'binary' labels, 0 stands for -1."""

    def __init__(
        self, weight: float | None = None, batch_axis: int = 0, label_format: str = "signed", **kwargs: Any
    ) -> None:
        if label_format not in ("signed", "binary"):
            raise ValueError(f"LogisticLoss: label_format is {label_format!r}: use 'signed' or 'binary'.")
        super().__init__(weight, batch_axis, **kwargs)
        self._label_format = label_format

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        label = _reshape_like(F, label, pred)
        chance = (label + 1) / 2 if self._label_format == "signed" else label
        if_positive, if_negative = _logistic_costs(F, pred)
        return self._per_sample(F, chance * if_positive + (1 - chance) * if_negative, sample_weight)


class SigmoidBinaryCrossEntropyLoss(Loss):
    """`-(pos_weight * label * log(p) + (1 - label) * log(1 - p))`, with `p = sigmoid(pred)` unless `from_sigmoid`."""

    def __init__(
        self, from_sigmoid: bool = False, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_sigmoid = from_sigmoid

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None, pos_weight: Any = None) -> Any:
        label = _reshape_like(F, label, pred)
        if self._from_sigmoid:
            if_positive, if_negative = -F.log(pred + _TINY), -F.log(1 - pred + _TINY)
        else:
            if_positive, if_negative = _logistic_costs(F, pred)
        positive = _weighted(F, label * if_positive, sample_weight=pos_weight)
        return self._per_sample(F, positive + (if_negative - label * if_negative), sample_weight)


class SoftmaxCrossEntropyLoss(Loss):
    """`-log(softmax(pred)[label])` along `axis`.

    Without `sparse_label`, labels are distributions over the classes. With `from_logits`, `pred` already holds the
    logarithms of probabilities.
    """

    def __init__(
        self,
        axis: int = -1,
        sparse_label: bool = True,
        from_logits: bool = False,
        weight: float | None = None,
        batch_axis: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._axis, self._sparse_label, self._from_logits = axis, sparse_label, from_logits

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        log_probabilities = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        if self._sparse_label:
            likelihood = F.pick(log_probabilities, label, axis=self._axis, keepdims=True)
        else:
            likelihood = F.sum(log_probabilities * _reshape_like(F, label, pred), axis=self._axis, keepdims=True)
        return self._per_sample(F, likelihood, sample_weight, -1.0)


class KLDivLoss(Loss):
    """`label * (log(label) - pred)`: a sample's sum for `nd` inputs, and its mean for `np` inputs.

    `pred` holds the logarithms of probabilities, or without `from_logits` scores for a softmax along `axis`.
    """

    def __init__(
        self, from_logits: bool = True, axis: int = -1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._axis = from_logits, axis

    def hybrid_forward(self, F: Any, pred: Any, label: Any, sample_weight: Any = None) -> Any:
        log_probabilities = pred if self._from_logits else F.log_softmax(pred, axis=self._axis)
        return _divergence(F, self, log_probabilities, label, sample_weight)


class PoissonNLLLoss(Loss):
    """`rate - target * log(rate)`: the whole batch's mean for `nd` inputs, and each sample's for `np` inputs.

    `pred` is the rate, or with `from_logits` its logarithm. `compute_full` adds Stirling's estimate of `log(target!)`.
    """

    def __init__(
        self,
        weight: float | None = None,
        from_logits: bool = True,
        batch_axis: int = 0,
        compute_full: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._from_logits, self._compute_full = from_logits, compute_full

    def hybrid_forward(self, F: Any, pred: Any, target: Any, sample_weight: Any = None, epsilon: float = 1e-8) -> Any:
        target = _reshape_like(F, target, pred)
        loss = F.exp(pred) - target * pred if self._from_logits else pred - target * F.log(pred + epsilon)
        if self._compute_full:
            count = F.maximum(target, 1)  # keeps log(0) out of the branch that is not taken
            stirling = count * F.log(count) - count + 0.5 * F.log(2 * math.pi * count)
            loss = loss + F.where(target > 1, stirling, F.zeros_like(stirling))
        if is_np(pred):
            return self._per_sample(F, loss, sample_weight)
        return F.mean(_weighted(F, loss, self._weight, sample_weight))


class CTCLoss(Loss):
    """Connectionist temporal classification. The last class is the blank, and -1 pads the labels.

    In the layouts, N is the batch, T time and C the classes.
    """

    def __init__(
        self, layout: str = "NTC", label_layout: str = "NT", weight: float | None = None, **kwargs: Any
    ) -> None:
        if layout not in ("NTC", "TNC"):
            raise ValueError(f"CTCLoss: layout is {layout!r}: use 'NTC' or 'TNC'.")
        if label_layout not in ("NT", "TN"):
            raise ValueError(f"CTCLoss: label_layout is {label_layout!r}: use 'NT' or 'TN'.")
        super().__init__(weight, label_layout.index("N"), **kwargs)
        self._layout, self._label_layout = layout, label_layout

    def hybrid_forward(
        self,
        F: Any,
        pred: Any,
        label: Any,
        pred_lengths: Any = None,
        label_lengths: Any = None,
        sample_weight: Any = None,
    ) -> Any:
        loss = F.CTCLoss(
            F.swapaxes(pred, dim1=0, dim2=1) if self._layout == "NTC" else pred,
            F.swapaxes(label, dim1=0, dim2=1) if self._label_layout == "TN" else label,
            data_lengths=pred_lengths,
            label_lengths=label_lengths,
            use_data_lengths=pred_lengths is not None,
            use_label_lengths=label_lengths is not None,
            blank_label="last",
        )
        return _weighted(F, loss, self._weight, sample_weight)


class TripletLoss(Loss):
    """`max(0, |positive - pred|² - |negative - pred|² + margin)`, with each sample's squares summed."""

    def __init__(self, margin: float = 1, weight: float | None = None, batch_axis: int = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(self, F: Any, pred: Any, positive: Any, negative: Any, sample_weight: Any = None) -> Any:
        near, far = (F.square(_reshape_like(F, other, pred) - pred) for other in (positive, negative))
        excess = F.sum(near - far, axis=self._batch_axis, exclude=True)
        return _weighted(F, F.relu(excess + self._margin), self._weight, sample_weight)


class CosineEmbeddingLoss(Loss):
    """`1 - cos` for pairs of vectors labelled 1, and `max(0, cos - margin)` for those labelled -1.

    For `nd` inputs the result is a column, and other labels cost nothing. For `np` inputs they count as -1.
    """

    def __init__(self, weight: float | None = None, batch_axis: int = 0, margin: float = 0, **kwargs: Any) -> None:
        super().__init__(weight, batch_axis, **kwargs)
        self._margin = margin

    def hybrid_forward(self, F: Any, input1: Any, input2: Any, label: Any, sample_weight: Any = None) -> Any:
        def dot(x: Any, y: Any) -> Any:
            return F.reshape(F.sum(x * y, axis=-1), shape=(-1, 1))

        input1, label = _reshape_like(F, input1, input2), F.reshape(label, shape=(-1, 1))
        # The floor comes before the root, whose slope at a vector of zeros is infinite.
        length1, length2 = (F.sqrt(F.maximum(dot(x, x), _TINY**2)) for x in (input1, input2))
        cosine = dot(input1, input2) / F.maximum(length1 * length2, _TINY)
        if_unlike = F.relu(cosine - self._margin)
        if is_np(input2):
            return self._per_sample(F, F.where(label == 1, 1 - cosine, if_unlike), sample_weight)
        loss = F.where(label == 1, 1 - cosine, F.where(label == -1, if_unlike, F.zeros_like(cosine)))
        return _weighted(F, loss, self._weight, sample_weight)


class SDMLLoss(Loss):
    """Smoothed deep metric learning: each row of `x1` should lie nearer to its own row of `x2` than to the others.

    The loss is `KLDivLoss` between the softmax of the negated squared distances, and labels that spread
    `smoothing_parameter` over the other rows.
    """

    def __init__(
        self, smoothing_parameter: float = 0.3, weight: float | None = 1.0, batch_axis: int = 0, **kwargs: Any
    ) -> None:
        if not 0 <= smoothing_parameter <= 1:
            raise ValueError(f"SDMLLoss: smoothing_parameter is {smoothing_parameter}: it must lie between 0 and 1.")
        if batch_axis != 0:
            raise ValueError(f"SDMLLoss: batch_axis is {batch_axis}: transpose the inputs, so that it is 0.")
        super().__init__(weight, batch_axis, **kwargs)
        self.smoothing_parameter = smoothing_parameter

    def hybrid_forward(self, F: Any, x1: Any, x2: Any) -> Any:
        distances = F.sum(F.square(F.broadcast_sub(F.expand_dims(x1, axis=1), F.expand_dims(x2, axis=0))), axis=2)
        own = F.diag(F.ones_like(F.diag(distances)))
        others = 1 - own
        share = F.broadcast_div(others, F.maximum(F.sum(others, axis=1, keepdims=True), 1))
        labels = own * (1 - self.smoothing_parameter) + share * self.smoothing_parameter
        return _divergence(F, self, F.log_softmax(-distances, axis=1), F.stop_gradient(labels))


def _divergence(F: Any, loss: Loss, log_probabilities: Any, label: Any, sample_weight: Any = None) -> Any:
    terms = _weighted(F, label * (F.log(label + _TINY) - log_probabilities), loss._weight, sample_weight)
    return (F.mean if is_np(log_probabilities) else F.sum)(terms, axis=loss._batch_axis, exclude=True)


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss
