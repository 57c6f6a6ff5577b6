"""Learning rates that change with the number of updates."""

import itertools
import math
from collections.abc import Sequence

__all__ = ["CosineScheduler", "FactorScheduler", "LRScheduler", "MultiFactorScheduler", "PolyScheduler"]


class LRScheduler:
    """The base of schedules. Calling one with the number of updates so far gives the rate.

    For the first `warmup_steps` updates the rate climbs from `warmup_begin_lr` to `base_lr` ('linear'), or stays at
    `warmup_begin_lr` ('constant').
    """

    def __init__(
        self, base_lr: float = 0.01, warmup_steps: int = 0, warmup_begin_lr: float = 0, warmup_mode: str = "linear"
    ) -> None:
        if warmup_steps < 0:
            raise ValueError(f"warmup_steps is {warmup_steps}: it cannot be negative.")
        if warmup_begin_lr > base_lr:
            raise ValueError(f"warmup_begin_lr is {warmup_begin_lr}: it cannot be above base_lr, which is {base_lr}.")
        if warmup_mode not in ("linear", "constant"):
            raise ValueError(f"warmup_mode is {warmup_mode!r}: use 'linear' or 'constant'.")
        self.base_lr = self.warmup_final_lr = base_lr
        self.warmup_steps = warmup_steps
        self.warmup_begin_lr = warmup_begin_lr
        self.warmup_mode = warmup_mode

    def __call__(self, num_update: int) -> float:
        return self.get_warmup_lr(num_update) if num_update < self.warmup_steps else self._after_warmup(num_update)

    def get_warmup_lr(self, num_update: int) -> float:
        """Return the rate of an update within the warm-up."""
        climbed = num_update / self.warmup_steps if self.warmup_mode == "linear" else 0
        return self.warmup_begin_lr + climbed * (self.warmup_final_lr - self.warmup_begin_lr)

    def _after_warmup(self, num_update: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__(num_update).")


class FactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after every `step` updates, down to `stop_factor_lr`."""

    def __init__(
        self,
        step: int,
        factor: float = 1,
        stop_factor_lr: float = 1e-8,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        _check_decay([step], factor)
        self.step = step
        self.factor = factor
        self.stop_factor_lr = stop_factor_lr
        self.count = 0  # the update after which the rate last fell

    def _after_warmup(self, num_update: int) -> float:
        falls = math.ceil((num_update - self.count) / self.step) - 1
        if falls > 0:
            self.count += falls * self.step
            self.base_lr = max(self.base_lr * self.factor**falls, self.stop_factor_lr)
        return self.base_lr


class MultiFactorScheduler(LRScheduler):
    """Multiplies the rate by `factor` after each of the updates that `step` lists."""

    def __init__(
        self,
        step: Sequence[int],
        factor: float = 1,
        base_lr: float = 0.01,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        _check_decay(step, factor)
        self.step = step
        self.factor = factor
        self.cur_step_ind = 0  # how many of the steps have been passed

    def _after_warmup(self, num_update: int) -> float:
        falls = sum(step < num_update for step in self.step[self.cur_step_ind :])
        self.cur_step_ind += falls
        self.base_lr *= self.factor**falls
        return self.base_lr


def _check_decay(steps: Sequence[int], factor: float) -> None:
    if any(later <= earlier for earlier, later in itertools.pairwise([0, *steps])):
        raise ValueError(f"step is {', '.join(map(str, steps))}: give positive numbers of updates, in rising order.")
    if factor > 1:
        raise ValueError(f"factor is {factor}: it must be at most 1, so that the rate falls.")


class _Annealing(LRScheduler):
    """Falls from `base_lr` at the end of the warm-up to `final_lr` at `max_update`, and stays there."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(base_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        if max_update <= warmup_steps:
            raise ValueError(f"max_update is {max_update}: it must be above warmup_steps, which is {warmup_steps}.")
        self.base_lr_orig = base_lr
        self.max_update = max_update
        self.final_lr = final_lr
        self.max_steps = max_update - warmup_steps

    def _after_warmup(self, num_update: int) -> float:
        progress = min((num_update - self.warmup_steps) / self.max_steps, 1)
        self.base_lr = self.final_lr + self._height(progress) * (self.base_lr_orig - self.final_lr)
        return self.base_lr

    def _height(self, progress: float) -> float:
        """The curve, which goes from 1 to 0 as `progress` goes from 0 to 1."""
        raise NotImplementedError


class CosineScheduler(_Annealing):
    """Falls along half a cosine, from `base_lr` after the warm-up to `final_lr` at `max_update`."""

    def _height(self, progress: float) -> float:
        return (1 + math.cos(math.pi * progress)) / 2


class PolyScheduler(_Annealing):
    """Falls as `(1 - progress) ** pwr`, from `base_lr` after the warm-up to `final_lr` at `max_update`."""

    def __init__(
        self,
        max_update: int,
        base_lr: float = 0.01,
        pwr: float = 2,
        final_lr: float = 0,
        warmup_steps: int = 0,
        warmup_begin_lr: float = 0,
        warmup_mode: str = "linear",
    ) -> None:
        super().__init__(max_update, base_lr, final_lr, warmup_steps, warmup_begin_lr, warmup_mode)
        self.power = pwr

    def _height(self, progress: float) -> float:
        return (1 - progress) ** self.power
