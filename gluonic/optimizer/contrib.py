"""Experimental optimizers."""

from collections.abc import Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer._builtin import Builtin, Launch, Synonym
from gluonic.optimizer._fused import FusedStep
from gluonic.optimizer.base import register

__all__ = ["GroupAdaGrad"]


@register
class GroupAdaGrad(Builtin):
    """AdaGrad for matrices, with one history for each row and no weight decay.

    `GroupAdaGrad(eps=1e-5)`, or under API 2 `GroupAdaGrad(learning_rate=0.01, epsilon=1e-6)`.
    """

    _SIGNATURES = {1: dict(epsilon=1e-5), 2: dict(learning_rate=0.01, epsilon=1e-6, use_fused_step=True)}
    _RULE = FusedStep("_contrib_group_adagrad_update")
    eps = float_stable_eps = Synonym("epsilon")
    epsilon: float
    lazy_update = True

    def create_state(self, index: Any, weight: NDArray) -> NDArray:
        if weight.ndim != 2:
            raise ValueError(f"GroupAdaGrad takes only matrices, but weight {index} has shape {weight.shape}.")
        return nd.zeros((weight.shape[0], 1), weight.context, weight.dtype)

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        if any(self._get_wds(indices)):
            raise ValueError(f"GroupAdaGrad has no weight decay, but wd is {self.wd}: leave it at 0.")
        return self._RULE, {"lr": self._get_lrs(indices), "epsilon": self.epsilon}
