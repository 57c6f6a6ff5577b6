"""Adam, and the other optimizers that keep moving averages of the gradient and of its size."""

import math
from collections.abc import Sequence
from typing import Any, ClassVar

from gluonic.optimizer import _rules
from gluonic.optimizer._builtin import Builtin, Launch, both
from gluonic.optimizer._fused import FusedStep
from gluonic.optimizer.base import register

__all__ = ["FTML", "LAMB", "LANS", "AdaBelief", "Adam", "AdamW", "Adamax", "Nadam"]

_USUAL = {"learning_rate": 0.001, "beta1": 0.9, "beta2": 0.999}


class _WithMoments(Builtin):
    _STATES = 2
    beta1: float
    beta2: float
    epsilon: float

    def _averaging(self) -> dict[str, float]:
        return {"beta1": self.beta1, "beta2": self.beta2, "epsilon": self.epsilon}

    def _corrected_lrs(self, indices: Sequence[Any]) -> list[float]:
        """Both moments start at zero. Correcting the rate for that is cheaper than correcting their elements."""
        beta1, beta2, rates = self.beta1, self.beta2, zip(self._get_lrs(indices), self._counts(indices), strict=True)
        return [lr * math.sqrt(1 - beta2**count) / (1 - beta1**count) for lr, count in rates]


@register
class Adam(_WithMoments):
    """`Adam(learning_rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8, lazy_update=True)`.

    Weight decay joins the gradient before clipping, or under API 2 after it. With `lazy_update`, which is off under
    API 2, a row-sparse gradient changes only the rows that it stores, in the weight and in the state.
    """

    _SIGNATURES = {
        1: dict(_USUAL, epsilon=1e-8, lazy_update=True),
        2: dict(_USUAL, epsilon=1e-8, lazy_update=False, use_fused_step=True),
    }
    _RULE = FusedStep("_multi_adam_update")

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        return self._RULE, {"lrs": self._corrected_lrs(indices), "wds": self._get_wds(indices), **self._averaging()}


class _Scheduled(_WithMoments):
    _SIGNATURES = both(**_USUAL, epsilon=1e-6, correct_bias=True)
    _RULE = FusedStep(_rules.scheduled)
    _KIND: ClassVar[str]
    correct_bias: bool

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        lrs = self._corrected_lrs(indices) if self.correct_bias else self._get_lrs(indices)
        return self._RULE, {"kind": self._KIND, "lr": lrs, "wd": self._get_wds(indices), **self._averaging()}


@register
class AdamW(_Scheduled):
    """Adam whose weight decay bypasses the averages.

    `AdamW(learning_rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-6, correct_bias=True)`.
    """

    _KIND = "adamw"


@register
class AdaBelief(_Scheduled):
    """Adam with the variance taken about the mean.

    `AdaBelief(learning_rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-6, correct_bias=True)`.
    """

    _KIND = "adabelief"


@register
class Adamax(_WithMoments):
    """Adam with a decaying maximum in the place of the root mean square.

    `Adamax(learning_rate=0.002, beta1=0.9, beta2=0.999, epsilon=0)`; under API 2, `epsilon` is 1e-8.
    """

    _SIGNATURES = {
        1: dict(_USUAL, learning_rate=0.002, epsilon=0.0),
        2: dict(_USUAL, learning_rate=0.002, epsilon=1e-8, use_fused_step=False),
    }
    _RULE = FusedStep(_rules.adamax)

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        rates = zip(self._get_lrs(indices), self._counts(indices), strict=True)
        lrs = [lr / (1 - self.beta1**count) for lr, count in rates]
        return self._RULE, {"lr": lrs, "wd": self._get_wds(indices), **self._averaging()}


@register
class Nadam(_WithMoments):
    """Adam with Nesterov's momentum, which warms up by `schedule_decay`.

    `Nadam(learning_rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-8, schedule_decay=0.004)`. As in MXNet, the product
    of the momenta so far, `m_schedule`, takes a factor for each weight, not for each step.
    """

    _SIGNATURES = both(**_USUAL, epsilon=1e-8, schedule_decay=0.004)
    _RULE = FusedStep(_rules.nadam)
    schedule_decay: float
    _schedule_before = 1.0

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.m_schedule = 1.0

    def _set_current_context(self, device_id: int) -> None:
        """Every device repeats the first one's step, so that their copies of the weights stay equal."""
        super()._set_current_context(device_id)
        self.m_schedule = self._schedule_before = self._schedule_before if device_id else self.m_schedule

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        shares: dict[str, list[float]] = {"grad_share": [], "mean_share": [], "var_bias": []}
        for count in self._counts(indices):
            now, following = (self.beta1 * (1 - 0.5 * 0.96 ** (t * self.schedule_decay)) for t in (count, count + 1))
            self.m_schedule *= now
            shares["grad_share"].append((1 - now) / (1 - self.m_schedule))
            shares["mean_share"].append(following / (1 - self.m_schedule * following))
            shares["var_bias"].append(1 - self.beta2**count)
        return self._RULE, {**self._rates(indices), **shares, **self._averaging()}


@register
class FTML(_WithMoments):
    """Follow the Moving Leader: `FTML(beta1=0.6, beta2=0.999, epsilon=1e-8)`.

    Under API 2, `learning_rate=0.0025` comes first.
    """

    _SIGNATURES = {
        1: dict(beta1=0.6, beta2=0.999, epsilon=1e-8),
        2: dict(learning_rate=0.0025, beta1=0.6, beta2=0.999, epsilon=1e-8, use_fused_step=True),
    }
    _STATES = 3
    _CLIP_SETTING = "clip_grad"
    _RULE = FusedStep("ftml_update")

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        return self._RULE, {**self._rates(indices), "t": self._counts(indices), **self._averaging()}


class _Layerwise(_WithMoments):
    _RULE: ClassVar[FusedStep]
    lower_bound: float | None
    upper_bound: float | None
    bias_correction = True

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        return self._RULE, {
            "learning_rates": self._get_lrs(indices),
            "wds": self._get_wds(indices),
            "step_count": self._counts(indices),
            "lower_bound": self.lower_bound or -1.0,
            "upper_bound": self.upper_bound or -1.0,
            "bias_correction": self.bias_correction,
            **self._averaging(),
        }


_BOUNDED = dict(_USUAL, epsilon=1e-6, lower_bound=None, upper_bound=None)


@register
class LAMB(_Layerwise):
    """Adam whose step, for each weight, is as long as the rate times the weight's norm, held within the bounds.

    `LAMB(learning_rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-6, lower_bound=None, upper_bound=None,
    bias_correction=True)`.
    """

    _SIGNATURES = both(**_BOUNDED, bias_correction=True, aggregate_num=4)
    _RULE = FusedStep("_multi_lamb_update")


@register
class LANS(_Layerwise):
    """LAMB on normalized gradients, with Nesterov's momentum.

    `LANS(learning_rate=0.001, beta1=0.9, beta2=0.999, epsilon=1e-6, lower_bound=None, upper_bound=None)`.
    """

    _SIGNATURES = both(**_BOUNDED, aggregate_num=4)
    _RULE = FusedStep("_multi_lans_update")
