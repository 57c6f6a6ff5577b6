"""Losses. Each returns one number for every sample: the mean over all axes but `batch_axis`.

`weight` scales the whole loss. `sample_weight` is an array that broadcasts against the loss before that mean.
"""

from typing import Any

from gluonic.gluon.hybrid_block import HybridBlock

__all__ = [
    "HingeLoss",
    "HuberLoss",
    "L1Loss",
    "L2Loss",
    "Loss",
    "SigmoidBCELoss",
    "SigmoidBinaryCrossEntropyLoss",
    "SoftmaxCELoss",
    "SoftmaxCrossEntropyLoss",
]

_TINY = 1e-12  # keeps the logarithm of a probability of 0 finite


def _apply_weighting(F: Any, loss: Any, weight: float | None = None, sample_weight: Any = None) -> Any:
    weighted = loss if sample_weight is None else F.broadcast_mul(loss, sample_weight)
    return weighted if weight is None else weighted * weight


def _reshape_like(F: Any, x: Any, y: Any) -> Any:
    return F.reshape_like(x, y)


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
        return F.mean(_apply_weighting(F, loss, weight, sample_weight), axis=self._batch_axis, exclude=True)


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
        else:  # softrelu(-x) is -log(sigmoid(x)), without overflow and with the right slope at 0
            if_positive, if_negative = (F.Activation(logit, act_type="softrelu") for logit in (-pred, pred))
        positive = _apply_weighting(F, label * if_positive, sample_weight=pos_weight)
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


SigmoidBCELoss = SigmoidBinaryCrossEntropyLoss
SoftmaxCELoss = SoftmaxCrossEntropyLoss
