"""AdaGrad, and the other optimizers that divide each element's step by the size of its past gradients."""

from collections.abc import Sequence
from typing import Any

from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer import _rules
from gluonic.optimizer._builtin import Builtin, Launch, Synonym, both
from gluonic.optimizer._fused import FusedStep
from gluonic.optimizer.base import register
from gluonic.util import api_level

__all__ = ["AdaDelta", "AdaGrad", "Ftrl", "RMSProp"]


@register
class AdaGrad(Builtin):
    """Divides by the root of the sum of all squared gradients. A row-sparse gradient changes only its own rows.

    `AdaGrad(eps=1e-7)`, or under API 2 `AdaGrad(learning_rate=0.01, epsilon=1e-6)`.
    """

    _SIGNATURES = {1: dict(epsilon=1e-7), 2: dict(learning_rate=0.01, epsilon=1e-6, use_fused_step=True)}
    _STATES = 1
    _RULE = FusedStep(_rules.adagrad)
    eps = float_stable_eps = Synonym("epsilon")
    epsilon: float
    lazy_update = True

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        return self._RULE, {**self._rates(indices), "epsilon": self.epsilon}


@register
class AdaDelta(Builtin):
    """Scales the gradient by the root mean square of past steps, over that of past gradients.

    `AdaDelta(rho=0.9, epsilon=1e-5)`, which has no rate, or under API 2 `AdaDelta(learning_rate=1.0, rho=0.9,
    epsilon=1e-6)`.
    """

    _SIGNATURES = {
        1: dict(rho=0.9, epsilon=1e-5),
        2: dict(learning_rate=1.0, rho=0.9, epsilon=1e-6, use_fused_step=False),
    }
    _STATES = 2
    _RULE = FusedStep(_rules.adadelta)
    rho: float
    epsilon: float

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        return self._RULE, {**self._rates(indices), "rho": self.rho, "epsilon": self.epsilon}


@register
class RMSProp(Builtin):
    """Divides by the gradient's moving root mean square, or if `centered` by its deviation, and then has momentum.

    `RMSProp(learning_rate=0.001, rho=0.9, momentum=0.9, epsilon=1e-8, centered=False, clip_weights=None)`. `gamma1` and
    `gamma2` are other names of `rho` and `momentum`.
    """

    _SIGNATURES = both(learning_rate=0.001, rho=0.9, momentum=0.9, epsilon=1e-8, centered=False, clip_weights=None)
    _PLAIN, _CENTRED = FusedStep("rmsprop_update"), FusedStep("rmspropalex_update")
    gamma1, gamma2 = Synonym("rho"), Synonym("momentum")
    rho: float
    momentum: float
    epsilon: float
    centered: bool
    clip_weights: float | None

    def create_state(self, index: Any, weight: NDArray) -> Any:
        zeros = tuple(weight._zeros_as("default") for _ in range(3 if self.centered else 1))
        return zeros if self.centered or self._generation == 1 else zeros[0]

    def _arrays_of(self, state: Any) -> Sequence[NDArray]:
        """1.9.1 keeps the mean square before the mean, and 2.0 after it. The operator follows the API level."""
        arrays = super()._arrays_of(state)
        return (arrays[1], arrays[0], arrays[2]) if len(arrays) == 3 and self._generation != api_level() else arrays

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        own = {"rho": self.rho, "epsilon": self.epsilon, "clip_weights": self.clip_weights or -1.0}
        settings = {**self._rates(indices), **own}
        return (self._PLAIN, settings) if states == 1 else (self._CENTRED, {**settings, "momentum": self.momentum})


@register
class Ftrl(Builtin):
    """Follow the Regularized Leader, which sets weights to exactly zero. A row-sparse gradient changes only its rows.

    `Ftrl(lamda1=0.01, learning_rate=0.1, beta=1)`, or under API 2 `Ftrl(learning_rate=0.1, lamda1=0.01, beta=1)`.
    """

    _SIGNATURES = {
        1: dict(lamda1=0.01, learning_rate=None, beta=1),
        2: dict(learning_rate=0.1, lamda1=0.01, beta=1.0, use_fused_step=True),
    }
    _STATES = 2
    _DEFAULT_RATE = 0.1
    _RULE = FusedStep("ftrl_update")
    lamda1: float
    beta: float
    lazy_update = True

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        return self._RULE, {**self._rates(indices), "lamda1": self.lamda1, "beta": self.beta}
