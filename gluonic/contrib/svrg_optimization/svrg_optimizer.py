"""An optimizer for a store that holds full gradients beside the weights."""

from typing import Any

from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer import Optimizer, create, register


@register
class _SVRGOptimizer(Optimizer):
    """Leaves weights to `default_optimizer`. Under a name that ends in `_full`, it stores what is pushed."""

    def __init__(self, default_optimizer: str | Optimizer, **kwargs: Any) -> None:
        self.default_opt = (
            default_optimizer if isinstance(default_optimizer, Optimizer) else create(default_optimizer, **kwargs)
        )
        self.__dict__ = vars(self.default_opt) | {"default_opt": self.default_opt}

    def __setattr__(self, name: str, value: Any) -> None:
        super().__setattr__(name, value)
        if name not in ("default_opt", "__dict__"):  # a new rate, for one, is meant for the optimizer inside
            setattr(self.default_opt, name, value)

    def _is_full(self, index: Any) -> bool:
        return str(self.idx2name.get(index, index)).endswith("_full")

    def create_state_multi_precision(self, index: Any, weight: NDArray) -> Any:
        return None if self._is_full(index) else self.default_opt.create_state_multi_precision(index, weight)

    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        if self._is_full(index):
            grad.copyto(weight)
        else:
            self.default_opt.update_multi_precision(index, weight, grad, state)

    create_state, update = create_state_multi_precision, update_multi_precision
