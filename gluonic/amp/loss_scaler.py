"""Dynamic loss scaling, which keeps small gradients from vanishing in float16."""

from collections.abc import Iterable

from gluonic import autograd
from gluonic import ndarray as nd
from gluonic.gluon.parameter import Parameter

__all__ = ["LossScaler"]


class LossScaler:
    """The scale starts at 2^16. It halves after an overflow, and doubles after 2,000 steps without one, up to 2^24."""

    def __init__(self) -> None:
        self._loss_scale = 2.0**16
        self._min_loss_scale, self._max_loss_scale = 2.0**-14, 2.0**24  # a run of NaNs must not take it to 0
        self._scale_seq_len, self._unskipped = 2000, 0

    @property
    def loss_scale(self) -> float:
        return self._loss_scale

    def has_overflow(self, params: Iterable[Parameter]) -> bool:
        """Return whether a gradient holds NaN or an infinity, and set the scale for the next step. This waits."""
        trained = [parameter.list_grad() for parameter in params if parameter.grad_req != "null"]
        values = [grad if grad.stype == "default" else grad.data for copies in trained for grad in copies]
        with autograd.pause():
            verdicts = [nd.all_finite(array) for array in values]
        if not all(verdict.item() for verdict in verdicts):
            self._loss_scale, self._unskipped = max(self._loss_scale / 2, self._min_loss_scale), 0
            return True
        self._unskipped += 1
        if self._unskipped >= self._scale_seq_len:
            self._loss_scale, self._unskipped = min(self._loss_scale * 2, self._max_loss_scale), 0
        return False
