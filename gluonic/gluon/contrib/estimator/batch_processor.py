"""What an Estimator does with one batch."""

from collections.abc import Sequence
from typing import Any, TypeAlias

from gluonic import autograd
from gluonic._base.context import Context
from gluonic.gluon.utils import split_and_load

_Outcome: TypeAlias = tuple[list[Any], list[Any], list[Any], list[Any]]


class BatchProcessor:
    """Runs a network of one input on batches of data and labels. For other batches, override both methods.

    Each returns the data, labels, predictions and losses, as lists with an entry for each device.
    """

    def fit_batch(self, estimator: Any, train_batch: Any, batch_axis: int = 0) -> _Outcome:
        """Compute the gradients. The step is left to `GradientUpdateHandler`."""
        data, labels = self._get_data_and_label(train_batch, estimator.device, batch_axis)
        with autograd.record():
            outcome = _forward(estimator.net, estimator.loss, data, labels)
        autograd.backward(outcome[-1])
        return outcome

    def evaluate_batch(self, estimator: Any, val_batch: Any, batch_axis: int = 0) -> _Outcome:
        data, labels = self._get_data_and_label(val_batch, estimator.device, batch_axis)
        return _forward(estimator.val_net, estimator.val_loss, data, labels)

    def _get_data_and_label(self, batch: Any, ctx: Sequence[Context], batch_axis: int = 0) -> tuple[Any, Any]:
        if not isinstance(batch, list | tuple) or len(batch) < 2:
            raise ValueError(
                "The Estimator needs batches of data and labels. Give the data set both, or pass a batch_processor."
            )
        data, labels = (split_and_load(part, ctx, batch_axis, even_split=False) for part in batch[:2])
        return data, labels


def _forward(net: Any, loss: Any, data: list[Any], labels: list[Any]) -> _Outcome:
    predictions = [net(part) for part in data]
    return data, labels, predictions, [loss(*pair) for pair in zip(predictions, labels, strict=True)]
