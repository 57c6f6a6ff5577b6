"""An optimizer together with its state for each weight."""

import inspect
from typing import Any

from gluonic.optimizer.base import Optimizer

__all__ = ["Updater", "get_updater"]


class Updater:
    """Call it with `(index, grad, weight)`, or with lists of them, to update the weights in place."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Any, Any] = {}
        self.aggregate_updates = _takes_lists(type(optimizer))

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        if not isinstance(index, list | tuple):
            index, grad, weight = [index], [grad], [weight]
        optimizer, known = self.optimizer, self.states
        try:
            states = [known[each] for each in index]
        except KeyError:
            for each, array in zip(index, weight, strict=True):
                if each not in known:
                    known[each] = optimizer.create_state_multi_precision(each, array)
            states = [known[each] for each in index]
        if not self.aggregate_updates:
            for arguments in zip(index, weight, grad, states, strict=True):
                optimizer.update_multi_precision(*arguments)
        elif index:
            optimizer.update_multi_precision(index, weight, grad, states)


def get_updater(optimizer: Optimizer) -> Updater:
    """Return an updater that has no state yet."""
    return Updater(optimizer)


def _takes_lists(optimizer: type) -> bool:
    """Tell the generations' subclasses apart: 1.9.1's override `update(index, ...)`, 2.0's `update(indices, ...)`."""
    for name in ("update", "update_multi_precision"):
        method = getattr(optimizer, name)
        if method is not getattr(Optimizer, name) and "indices" not in inspect.signature(method).parameters:
            return False
    return True
