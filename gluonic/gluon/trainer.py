"""Applying an optimizer to a network's parameters."""

from collections.abc import Iterable, Mapping
from typing import Any, TypeAlias

from gluonic import autograd
from gluonic import ndarray as nd
from gluonic._base.errors import MXNetError
from gluonic.gluon.parameter import Parameter
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer import Optimizer, Updater, create

__all__ = ["Trainer"]

_Work: TypeAlias = tuple[list[int], list[NDArray], list[NDArray]]  # indices, gradients and weights
_ONE_MACHINE = (None, False, "", "local", "device")


class Trainer:
    """Updates parameters from their gradients, summed over the devices that hold them.

    `kvstore` 'local', 'device' and None, with any `update_on_kvstore`, all give the same result.
    """

    def __init__(
        self,
        params: Mapping[str, Parameter] | Iterable[Parameter],
        optimizer: str | Optimizer,
        optimizer_params: Mapping[str, Any] | None = None,
        kvstore: Any = "device",
        compression_params: Mapping[str, Any] | None = None,
        update_on_kvstore: bool | None = None,
    ) -> None:
        if kvstore not in _ONE_MACHINE:
            raise MXNetError(f"Trainer: kvstore is {kvstore!r}, but gluonic has only 'local', 'device' and None.")
        if compression_params:
            raise MXNetError("Trainer: gluonic does not compress gradients. Leave compression_params unset.")
        self._params = _listed(params)
        if not isinstance(optimizer, Optimizer):
            optimizer = create(optimizer, **(optimizer_params or {}))
        elif optimizer_params:
            raise ValueError(
                "Trainer got both an Optimizer and optimizer_params: pass them to its constructor instead."
            )
        optimizer.param_dict = dict(enumerate(self._params))
        self._optimizer = optimizer
        self._scale = optimizer.rescale_grad
        self._updaters = [Updater(optimizer)]  # one for each device

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._optimizer.param_dict = dict(enumerate(self._params))  # a copied optimizer leaves its parameters behind

    @property
    def optimizer(self) -> Optimizer:
        return self._optimizer

    @property
    def learning_rate(self) -> float:
        return self._optimizer.learning_rate

    def set_learning_rate(self, lr: float) -> None:
        self._optimizer.set_learning_rate(lr)

    def step(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Update the parameters after `backward`, with the gradients divided by `batch_size`.

        A gradient that `backward` has not written since the last step is stale, and usually a sign of a bug. It raises
        UserWarning, unless `ignore_stale_grad` says to leave that parameter alone.
        """
        self._rescale_for(batch_size)
        self._allreduce_grads()
        self._update(ignore_stale_grad)

    def allreduce_grads(self) -> None:
        """Do the first half of `step`: replace each device's gradients with their sum over all devices."""
        self._allreduce_grads()

    def update(self, batch_size: float, ignore_stale_grad: bool = False) -> None:
        """Do the second half of `step`, after `allreduce_grads` and whatever is to be done to the gradients."""
        self._rescale_for(batch_size)
        self._update(ignore_stale_grad)

    def _rescale_for(self, batch_size: float) -> None:
        if not batch_size:
            raise ValueError("Trainer: batch_size is 0, and the gradients are divided by it. Skip an empty batch.")
        self._optimizer.rescale_grad = self._scale / batch_size

    def _allreduce_grads(self) -> None:
        for parameter in self._params:
            grads = parameter._grad
            if grads is not None and len(grads) > 1:
                _sum_in_place(parameter._check_and_get(parameter._data, list), grads)

    def _update(self, ignore_stale_grad: bool = False) -> None:
        if autograd.is_recording():
            with autograd.pause():
                return self._update(ignore_stale_grad)
        work = self._work_by_device(ignore_stale_grad)
        for slot, (indices, grads, weights) in enumerate(work):
            if slot == len(self._updaters):
                self._updaters.append(Updater(self._optimizer))
            if len(self._updaters) > 1:
                self._optimizer._set_current_context(slot)
            self._updaters[slot](indices, grads, weights)
            for weight in weights:
                weight._fresh_grad = False

    def _work_by_device(self, ignore_stale_grad: bool) -> list[_Work]:
        """Gather what to update, so that a stale gradient is found before any weight has changed."""
        work: list[_Work] = [([], [], [])]
        indices, grads, weights = work[0]
        for index, parameter in enumerate(self._params):
            copies, gradients = parameter._data, parameter._grad
            if copies is None or gradients is None:
                if parameter._grad_req != "null" and not (ignore_stale_grad and parameter._deferred_init):
                    raise parameter._not_ready()
            elif len(copies) == 1 and copies[0]._fresh_grad:  # the usual case, kept short
                indices.append(index)
                grads.append(gradients[0])
                weights.append(copies[0])
            elif _is_due(parameter, copies, ignore_stale_grad):
                work += [([], [], []) for _ in range(len(copies) - len(work))]
                for device_work, gradient, weight in zip(work, gradients, copies, strict=False):
                    device_work[0].append(index)
                    device_work[1].append(gradient)
                    device_work[2].append(weight)
        return work


def _is_due(parameter: Parameter, copies: list[NDArray], ignore_stale_grad: bool) -> bool:
    """Whether to update a parameter. All its copies take the step or none does, so that they stay equal."""
    stale = [weight.context for weight in copies if not weight._fresh_grad]
    if stale and not ignore_stale_grad:
        raise UserWarning(
            f"The gradient of Parameter '{parameter.name}' on {stale[0]} is stale: backward() has not reached it since "
            "the last step. If the model leaves it out on purpose, pass ignore_stale_grad=True."
        )
    return len(stale) < len(copies)


def _listed(params: Any) -> list[Parameter]:
    """List each parameter once. A dict's go in the order of its sorted keys, which MXNet's state files rely on."""
    if isinstance(params, Mapping):
        params = [params[key] for key in sorted(params)]
    listed = list(params) if isinstance(params, Iterable) else [params]
    for item in listed:
        if not isinstance(item, Parameter):
            raise ValueError(f"Trainer takes Parameters, as net.collect_params() gives, not a {type(item).__name__}.")
    return list(dict.fromkeys(listed))


def _sum_in_place(weights: list[NDArray], grads: list[NDArray]) -> None:
    """Give every device the sum of the gradients, less those left over from an earlier step."""
    fresh = [grad for weight, grad in zip(weights, grads, strict=True) if weight._fresh_grad]
    if fresh:
        with autograd.pause():
            total = nd.add_n(*(grad.as_in_context(grads[0].context) for grad in fresh))
            for grad in grads:
                total.copyto(grad)
