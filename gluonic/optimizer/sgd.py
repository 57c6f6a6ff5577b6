"""Stochastic gradient descent."""

from collections.abc import Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer.base import Optimizer, _by_generation, register

__all__ = ["SGD"]

_SIGNATURES: dict[int, dict[str, Any]] = {
    1: {"momentum": 0.0, "lazy_update": True},
    2: {
        "learning_rate": 0.1,
        "momentum": 0.0,
        "lazy_update": False,
        "multi_precision": False,
        "use_fused_step": True,
        "aggregate_num": 1,
    },
}


@register
class SGD(Optimizer):
    """`m = momentum * m - lr * (clip(rescale_grad * grad) + wd * weight)`, then `weight += m`.

    The first positional argument is `momentum`, or under API 2 `learning_rate`. With `lazy_update`, a row-sparse
    gradient changes only the rows that it stores, in the weight and in the state.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        options = _by_generation("SGD", _SIGNATURES, args, kwargs)
        self.momentum = options.pop("momentum")
        self.lazy_update = options.pop("lazy_update")
        super().__init__(**options)

    def create_state(self, index: Any, weight: NDArray) -> NDArray | None:
        return weight._zeros_as("default") if self.momentum else None

    def step(self, indices: Sequence[Any], weights: list[NDArray], grads: list[NDArray], states: list[Any]) -> None:
        self._update_count(indices)
        lrs, wds = self._get_lrs(indices), self._get_wds(indices)
        if states[0] is not None:
            self._launch(nd.multi_sgd_mom_update, (weights, grads, states), lrs=lrs, wds=wds, momentum=self.momentum)
        elif self.momentum:
            raise ValueError("SGD began without momentum, so it keeps no velocities: create a new Trainer to add it.")
        else:
            self._launch(nd.multi_sgd_update, (weights, grads), lrs=lrs, wds=wds)
