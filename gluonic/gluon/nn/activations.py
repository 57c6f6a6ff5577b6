"""Nonlinearities as layers."""

from typing import Any

from gluonic.gluon.hybrid_block import HybridBlock

__all__ = ["Activation", "LeakyReLU"]


class Activation(HybridBlock):
    """Applies 'relu', 'sigmoid', 'tanh', 'softrelu' or 'softsign' to each element."""

    def __init__(self, activation: str, **kwargs: Any) -> None:
        if not isinstance(activation, str):
            raise TypeError(f"An activation is a name such as 'relu', not {activation!r}. Add that as its own layer.")
        self._act_type = activation
        super().__init__(**kwargs)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Activation(x, act_type=self._act_type, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._act_type})"

    def _alias(self) -> str:
        return self._act_type


class LeakyReLU(HybridBlock):
    """Multiplies negative elements by `alpha`."""

    def __init__(self, alpha: float, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._alpha = alpha

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.LeakyReLU(x, act_type="leaky", slope=self._alpha, name="fwd")

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._alpha})"


def _optional_activation(activation: str | None) -> Activation | None:
    """Make the child that `activation=` asks a layer for. Call it in the layer's name scope."""
    return None if activation is None else Activation(activation, prefix=f"{activation}_")
