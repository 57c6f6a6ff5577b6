"""Adam: steps scaled by running moments of the gradient."""

import math
from collections.abc import Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer.base import Optimizer, _by_generation, register

__all__ = ["Adam"]

_COMMON = {"learning_rate": 0.001, "beta1": 0.9, "beta2": 0.999, "epsilon": 1e-8}
_SIGNATURES: dict[int, dict[str, Any]] = {
    1: {**_COMMON, "lazy_update": True},
    2: {**_COMMON, "lazy_update": False, "use_fused_step": True},
}


@register
class Adam(Optimizer):
    """`Adam(learning_rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8)`.

    Weight decay joins the gradient before clipping, or under API 2 after it. With `lazy_update`, a row-sparse
    gradient changes only the rows that it stores, in the weight and in the state.
    """

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        options = _by_generation("Adam", _SIGNATURES, args, kwargs)
        self.beta1, self.beta2, self.epsilon = options.pop("beta1"), options.pop("beta2"), options.pop("epsilon")
        self.lazy_update = options.pop("lazy_update")
        if not (0 <= self.beta1 < 1 and 0 <= self.beta2 < 1):
            raise ValueError(f"Adam: beta1 is {self.beta1} and beta2 is {self.beta2}: both must lie in [0, 1).")
        super().__init__(**options)

    def create_state(self, index: Any, weight: NDArray) -> tuple[NDArray, NDArray]:
        """The running means of the gradient and of its square."""
        return weight._zeros_as("default"), weight._zeros_as("default")

    def step(self, indices: Sequence[Any], weights: list[NDArray], grads: list[NDArray], states: list[Any]) -> None:
        self._update_count(indices)
        beta1, beta2 = self.beta1, self.beta2
        counts = map(self._index_update_count.__getitem__, indices)
        # Both moments start at zero. Correcting the rate for that is cheaper than correcting each of their elements.
        lrs = [
            lr * math.sqrt(1 - beta2**count) / (1 - beta1**count)
            for lr, count in zip(self._get_lrs(indices), counts, strict=True)
        ]
        self._launch(
            nd._internal._multi_adam_update,
            (weights, grads, *zip(*states, strict=True)),
            lrs=lrs,
            wds=self._get_wds(indices),
            beta1=beta1,
            beta2=beta2,
            epsilon=self.epsilon,
        )
