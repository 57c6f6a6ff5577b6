"""MXNet's first learning-rate schedules. `lr_scheduler` has their successors."""

__all__ = ["FactorScheduler", "LearningRateScheduler"]


class LearningRateScheduler:
    """The base of schedules. Calling one with an iteration's number gives the rate."""

    def __init__(self) -> None:
        self.base_lr = 0.01

    def __call__(self, iteration: int) -> float:
        raise NotImplementedError(f"{type(self).__name__} must define __call__().")


class FactorScheduler(LearningRateScheduler):
    """Multiplies the rate by `factor` every `step` iterations."""

    def __init__(self, step: int, factor: float = 0.1) -> None:
        if step < 1 or factor >= 1:
            raise ValueError(f"step is {step} and factor is {factor}: step must be at least 1, and factor below 1.")
        super().__init__()
        self.step, self.factor = step, factor

    def __call__(self, iteration: int) -> float:
        return self.base_lr * self.factor ** (iteration // self.step)
