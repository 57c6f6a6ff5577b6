"""Keeping the ranks' copies of a network equal."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gluonic import autograd
from gluonic._graph import tracing
from gluonic._job import Group
from gluonic.gluon.parameter import Parameter
from gluonic.kvstore import _collectives
from gluonic.kvstore.base import copy_to_all, summed
from gluonic.ndarray.ndarray import NDArray


def broadcast_values(group: Group, values: Mapping[Any, Parameter | NDArray], root: int) -> None:
    """Give every rank the root's values. A parameter that has none yet is broadcast when it gets them."""

    def share(named: Mapping[Any, Sequence[NDArray]]) -> None:
        with tracing.current(None):
            _collectives.broadcast(group, [copies[0] for copies in named.values()], list(named), root)
            for first, *others in named.values():
                copy_to_all(first, others)

    ready = {}
    for name, value in values.items():
        if isinstance(value, Parameter) and value._data is None:
            if group.size > 1:
                value._on_first_values = lambda copies, name=name: share({name: copies})
        else:
            ready[name] = value._data if isinstance(value, Parameter) else [value]
    share(ready)  # type: ignore[arg-type]


def sum_gradients(
    group: Group, params: Sequence[Parameter], sum_over_ranks: Callable[[list[int], list[NDArray]], None]
) -> None:
    """Sum over devices and ranks. A stale gradient counts as zero, and is fresh afterwards if any rank's was."""
    trained = {index: (each._data, each._grad) for index, each in enumerate(params) if each._data and each._grad}
    is_fresh = np.zeros(len(params), np.uint8)
    with autograd.pause():
        for index, (weights, grads) in trained.items():
            fresh = [grad for weight, grad in zip(weights, grads, strict=True) if weight._fresh_grad]
            is_fresh[index] = bool(fresh)
            copy_to_all(summed(fresh) if fresh else grads[0].zeros_like(), grads[:1])
        with group.meeting("a step", f"{len(params)} parameters"):
            group.reduce(anywhere := is_fresh.copy(), "MAX")
        due = [index for index in trained if anywhere[index]]
        sum_over_ranks(due, [trained[index][1][0] for index in due])
        for index in due:
            weights, grads = trained[index]
            copy_to_all(grads[0], grads)
            for weight in weights if not is_fresh[index] else ():
                weight._fresh_grad = True
