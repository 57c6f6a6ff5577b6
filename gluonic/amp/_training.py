"""Training with a scaled loss."""

import contextlib
from collections.abc import Iterator
from typing import Any

from gluonic import autograd
from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._graph.history import recorded_operators
from gluonic.amp._policies import SettingError
from gluonic.amp.loss_scaler import LossScaler
from gluonic.gluon.trainer import Trainer
from gluonic.ndarray.ndarray import NDArray


def _trainer(given: Any, caller: str) -> Trainer:
    if not isinstance(given, Trainer):
        raise TypeError(f"amp.{caller} takes a gluon.Trainer, not {type(given).__name__}.")
    if given._amp_loss_scaler is None and caller != "init_trainer":
        raise SettingError(f"amp.{caller}: the trainer has no loss scale. Call amp.init_trainer(trainer) first.")
    return given


def init_trainer(optimizer_or_trainer: Trainer) -> None:
    """Give a trainer a dynamic loss scale. From now on it skips each step whose gradients are not all finite."""
    trainer = _trainer(optimizer_or_trainer, "init_trainer")
    trainer._amp_loss_scaler = trainer._amp_loss_scaler or LossScaler()


@contextlib.contextmanager
def scale_loss(loss: Any, optimizer_or_trainer: Trainer) -> Iterator[Any]:
    """Yield the loss, or a list of the losses, times the trainer's scale. Its next step divides the gradients by it."""
    trainer = _trainer(optimizer_or_trainer, "scale_loss")
    losses = list(loss) if isinstance(loss, list | tuple) else [loss]
    if not all(isinstance(each, NDArray) for each in losses):
        raise MXNetError(
            f"amp.scale_loss takes an array or a list of arrays, not {[type(x).__name__ for x in losses]}."
        )
    # The scale would not reach the gradients behind a loss output, which the step would divide all the same.
    is_scalable = not any(operator.is_loss_output for operator in recorded_operators(losses))
    trainer._gradient_scale = scale = trainer._amp_loss_scaler.loss_scale if is_scalable else 1.0
    with autograd.record(autograd.is_training()):
        scaled = [(x.astype(dtypes.float32) if dtypes.is_half(x._dtype) else x) * scale for x in losses]
    yield scaled if isinstance(loss, list | tuple) else scaled[0]


def unscale(optimizer_or_trainer: Trainer) -> None:
    """Divide the gradients by the scale now, in place of the step, so that they can be clipped or inspected."""
    trainer = _trainer(optimizer_or_trainer, "unscale")
    if trainer._gradient_scale == 1:
        return
    with autograd.pause():
        for parameter in trainer._params:
            for grad in parameter._grad or ():
                grad *= 1 / trainer._gradient_scale  # float16 holds the inverse of every scale, but not 2^16 itself
    trainer._gradient_scale = 1.0
