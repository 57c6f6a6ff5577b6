"""Stochastic gradient descent, and the optimizers that vary it. Below, `g` is `clip(rescale_grad * grad)`."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer import _rules
from gluonic.optimizer._builtin import Builtin, Launch, Synonym, both
from gluonic.optimizer._fused import FusedStep
from gluonic.optimizer.base import Optimizer, register
from gluonic.util import api_level

__all__ = ["DCASGD", "LARS", "LBSGD", "NAG", "SGD", "SGLD", "Signum", "Test", "ccSGD"]

_PLAIN, _WITH_MOMENTUM = FusedStep("multi_sgd_update"), FusedStep("multi_sgd_mom_update")


class _WithMomentum(Builtin):
    """The state is a velocity, or None without momentum."""

    _MASTER_WAS_LAST = True
    momentum: float

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return weight._zeros_as("default") if self.momentum else None

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        rates = {"lrs": self._get_lrs(indices), "wds": self._get_wds(indices)}
        return (_WITH_MOMENTUM, {**rates, "momentum": self.momentum}) if self._has_velocity(states) else (_PLAIN, rates)

    def _has_velocity(self, states: int) -> bool:
        if self.momentum and not states:
            raise ValueError(
                f"{type(self).__name__} began without momentum, so it keeps no velocities: create a new Trainer."
            )
        return bool(states)


@register
class SGD(_WithMomentum):
    """`m = momentum * m - lr * (g + wd * weight)`, then `weight += m`.

    `SGD(momentum=0.0, lazy_update=True)`, or under API 2 `SGD(learning_rate=0.1, momentum=0.0, lazy_update=False)`.
    With `lazy_update`, a row-sparse gradient changes only the rows that it stores, in the weight and in the state.
    """

    _SIGNATURES = {
        1: dict(momentum=0.0, lazy_update=True),
        2: dict(
            learning_rate=0.1,
            momentum=0.0,
            lazy_update=False,
            multi_precision=False,
            use_fused_step=True,
            aggregate_num=1,
        ),
    }


@register
class ccSGD(SGD):
    """An old name of `SGD`."""


@register
class NAG(_WithMomentum):
    """SGD with Nesterov's momentum: `NAG(momentum=0.0)`, or under API 2 `NAG(learning_rate=0.1, momentum=0.9)`."""

    _SIGNATURES = {
        1: dict(momentum=0.0),
        2: dict(learning_rate=0.1, momentum=0.9, multi_precision=False, use_fused_step=True),
    }
    _RULE = FusedStep("nag_mom_update")

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        if not states:
            return super()._launch(indices, states)
        return self._RULE, {**self._rates(indices), "momentum": self.momentum}


@register
class Signum(_WithMomentum):
    """`Signum(learning_rate=0.01, momentum=0.9, wd_lh=0.0)` steps by the sign of the averaged gradient.

    `wd_lh` is a decay that bypasses the sign.
    """

    _SIGNATURES = both(learning_rate=0.01, momentum=0.9, wd_lh=0.0)
    _MASTER_WAS_LAST = False
    _RULES = FusedStep("signsgd_update"), FusedStep("signum_update")
    wd_lh: float

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        rates = self._rates(indices)
        if self._has_velocity(states):
            return self._RULES[1], {**rates, "momentum": self.momentum, "wd_lh": self.wd_lh}
        return self._RULES[0], {**rates, "wd": [wd + self.wd_lh for wd in rates["wd"]]}


@register
class LARS(_WithMomentum):
    """SGD whose rate is scaled, for each weight, by `eta * |w| / (|g| + wd * |w| + epsilon)`.

    `LARS(momentum=0.0, lazy_update=True, eta=0.001, eps=0, momentum_correction=True)`, or under API 2
    `LARS(learning_rate=0.1, momentum=0.0, eta=0.001, epsilon=1e-8, lazy_update=False)`. `momentum_correction` rescales
    the velocity when the rate changes. Names in `param_idx2name` that end in gamma, beta or bias keep the plain rate.
    """

    _SIGNATURES = {
        1: dict(momentum=0.0, lazy_update=True, eta=0.001, epsilon=0, momentum_correction=True),
        2: dict(
            learning_rate=0.1,
            momentum=0.0,
            eta=0.001,
            epsilon=1e-8,
            lazy_update=False,
            use_fused_step=True,
            aggregate_num=1,
            momentum_correction=False,
        ),
    }
    _RULE = FusedStep(_rules.lars)
    eps = Synonym("epsilon")
    eta: float
    epsilon: float
    momentum_correction: bool
    last_lr: float | None = None
    cur_lr: float | None = None
    _rates_as_of = -1  # the update at which those two were noted

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """As for any optimizer, except that under API 1 names that end in `_gamma` do not decay either."""
        scales = [name for name in self.idx2name.values() if name.endswith("_gamma") and api_level() == 1]
        super().set_wd_mult(args_wd_mult)
        self.wd_mult = {**dict.fromkeys(scales, 0.0), **self.wd_mult}

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        if self._rates_as_of != self.num_update:
            self.last_lr, self.cur_lr, self._rates_as_of = self.cur_lr, self.learning_rate, self.num_update
        correction = self.learning_rate / self.last_lr if self.momentum_correction and self.last_lr else 1.0
        names = (str(self.idx2name.get(index, index)) for index in indices)
        return self._RULE, {
            **self._rates(indices),
            "is_exempt": [name.endswith(("gamma", "beta", "bias")) for name in names],
            "momentum": self.momentum * correction if self._has_velocity(states) else 0.0,
            "eta": self.eta,
            "epsilon": self.epsilon,
        }

    def _step_mixed(
        self, rule: FusedStep, settings: dict[str, Any], rows: list[Any], masters: dict[int, NDArray]
    ) -> None:
        """A lazy step sees only some rows, so the rate comes from the whole weight beforehand."""
        for position, (weight, grad, *_) in enumerate(rows):
            if self.lazy_update and grad.stype == "row_sparse" and not settings["is_exempt"][position]:
                stored = (x if x.stype == "default" else x.data for x in (masters.get(position, weight), grad))
                lr, wd = (nd.array([settings[name][position]], weight.context) for name in ("lr", "wd"))
                options = {"eta": self.eta, "eps": self.epsilon, "rescale_grad": self.rescale_grad}
                weights, grads = map(nd.multi_sum_sq, stored)
                settings["lr"][position] = nd.multi_lars(lr, weights, grads, wd, **options).item()
                settings["is_exempt"][position] = True
        super()._step_mixed(rule, settings, rows, masters)


@register
class LBSGD(_WithMomentum):
    """SGD for large batches: it averages `batch_scale` gradients, and steps at a rate that warms up to that multiple.

    `LBSGD(momentum=0.0, multi_precision=False, warmup_strategy='linear', warmup_epochs=5, batch_scale=1,
    updates_per_epoch=32, begin_epoch=0, num_epochs=60)`. The other strategies are 'power2', 'sqrt' and 'lars'.
    """

    _SIGNATURES = both(
        momentum=0.0, multi_precision=False, warmup_strategy="linear", warmup_epochs=5, batch_scale=1,
        updates_per_epoch=32, begin_epoch=0, num_epochs=60,
    )  # fmt: skip
    _MASTER_WAS_LAST = False
    _WARM_UP_POWERS: Mapping[str, float] = {"linear": 1, "power2": 2, "sqrt": 0.5}
    _LAYERWISE = FusedStep(_rules.large_batch_lars)
    warmup_strategy: str
    warmup_epochs: int
    batch_scale: int
    updates_per_epoch: int
    begin_epoch: int

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if self.warmup_strategy not in (*self._WARM_UP_POWERS, "lars"):
            raise ValueError(f"LBSGD: warmup_strategy is {self.warmup_strategy!r}: use linear, power2, sqrt or lars.")
        if self.batch_scale < 1:
            raise ValueError(f"LBSGD: batch_scale is {self.batch_scale}: it must be at least 1.")
        self.init_updates = self.begin_epoch * self.updates_per_epoch
        self.cumgrads: dict[Any, dict[str, Any]] = {}

    def _step(self, indices: Sequence[Any], weights: Any, grads: Any, states: Any, masters: dict[int, NDArray]) -> None:
        means = [self._mean_if_due(*each) for each in zip(indices, grads, strict=True)]
        due = [position for position, mean in enumerate(means) if mean is not None]
        self._update_count([index for index, mean in zip(indices, means, strict=True) if mean is None])
        indices, weights, grads, states = ([column[i] for i in due] for column in (indices, weights, means, states))
        super()._step(
            indices, weights, grads, states, {place: masters[i] for place, i in enumerate(due) if i in masters}
        )

    def _mean_if_due(self, index: Any, grad: NDArray) -> NDArray | None:
        tally = self.cumgrads.setdefault(self._tally_key(index), {"num_cums": self.init_updates, "cum_grad": 0})
        tally["num_cums"] += 1
        if self.batch_scale == 1:
            return grad
        tally["cum_grad"] = grad + tally["cum_grad"] if isinstance(tally["cum_grad"], NDArray) else grad.copy()
        if tally["num_cums"] % self.batch_scale:
            return None
        total, tally["cum_grad"] = tally["cum_grad"], 0
        return total / self.batch_scale

    def _tally_key(self, index: Any) -> Any:
        return (self._device, index) if self._device else index

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        if self.warmup_strategy == "lars":
            return self._LAYERWISE, {**self._rates(indices), "momentum": self.momentum}
        rule, settings = super()._launch(indices, states)
        counts = (self.cumgrads[self._tally_key(index)]["num_cums"] for index in indices)
        settings["lrs"] = [lr * self._warmed_up(count) for lr, count in zip(settings["lrs"], counts, strict=True)]
        return rule, settings

    def _warmed_up(self, count: int) -> float:
        progress = min(count / max(self.warmup_epochs * self.updates_per_epoch, 1), 1)
        return 1 + (self.batch_scale - 1) * math.pow(progress, self._WARM_UP_POWERS[self.warmup_strategy])


@register
class DCASGD(_WithMomentum):
    """SGD that makes up for a delayed gradient, by adding `lamda * g * g * (weight - previous weight)` to it.

    `DCASGD(momentum=0.0, lamda=0.04)`, or under API 2 `DCASGD(learning_rate=0.1, momentum=0.0, lamda=0.04)`.
    """

    _SIGNATURES = {
        1: dict(momentum=0.0, lamda=0.04),
        2: dict(learning_rate=0.1, momentum=0.0, lamda=0.04, use_fused_step=False),
    }
    _MASTER_WAS_LAST = False
    _RULE = FusedStep(_rules.dcasgd)
    lamda: float

    def create_state(self, index: Any, weight: NDArray) -> Any:
        return super().create_state(index, weight), weight.detach().tostype("default")

    def _arrays_of(self, state: Any) -> Sequence[NDArray]:
        return [array for array in state if array is not None]

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        momentum = self.momentum if self._has_velocity(states - 1) else 0.0
        return self._RULE, {**self._rates(indices), "momentum": momentum, "lamda": self.lamda}


@register
class SGLD(Builtin):
    """Langevin dynamics: `weight += -lr / 2 * (g + wd * weight)`, plus normal noise of variance `lr`."""

    _SIGNATURES = {1: {}, 2: dict(learning_rate=0.1, use_fused_step=False)}
    _RULE = FusedStep(_rules.sgld)

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        return self._RULE, self._rates(indices)


@register
class Test(Optimizer):
    """For trying out a store: it adds the rescaled gradient to the weight, or under API 2 takes a plain SGD step."""

    __test__ = False  # no test case, whatever a test runner makes of the name

    def create_state(self, index: Any, weight: NDArray) -> NDArray:
        return weight._zeros_as("default")

    def step(self, indices: Sequence[Any], weights: list[NDArray], grads: list[NDArray], states: list[Any]) -> None:
        for index, weight, grad, state in zip(indices, weights, grads, states, strict=True):
            if api_level() == 1:
                state[:] = weight[:] = weight + self.rescale_grad * grad
            else:
                self._update_count(index)
                weight[:] -= self._get_lr(index) * (self.rescale_grad * grad + self._get_wd(index) * weight)
