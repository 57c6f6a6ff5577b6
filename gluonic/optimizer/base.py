"""What all optimizers share: rates, decay, update counts, and float32 masters for half-precision weights."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable, Mapping, Sequence
from typing import Any, ClassVar, TypeVar

from gluonic import registry
from gluonic._base.dtypes import as_dtype, is_half
from gluonic.lr_scheduler import LRScheduler
from gluonic.ndarray.ndarray import NDArray
from gluonic.util import api_level, is_np_array

__all__ = ["Optimizer", "create", "register"]

_Class = TypeVar("_Class", bound=type)
_SINGULARS = {"indices": "index", "weights": "weight", "grads": "grad", "states": "state"}


def takes_plurals(method: Callable[..., None]) -> Callable[..., None]:
    """Let a method of `(index, weight, grad, state)` take 2.0's keywords for them too."""

    def either(self: Any, *args: Any, **kwargs: Any) -> None:
        method(self, *args, **{_SINGULARS.get(name, name): value for name, value in kwargs.items()})

    functools.update_wrapper(either, method)
    del either.__wrapped__  # type: ignore[attr-defined]  # its signature is wider than the method's
    return either


class Optimizer:
    """The base of optimizers.

    A subclass defines `create_state`, and one of two methods: `update(index, weight, grad, state)` for one weight,
    as in 1.9.1, or `step(indices, weights, grads, states)` for lists of them, as in 2.0.
    """

    opt_registry: ClassVar[dict[str, type]]
    _is_fused: ClassVar[bool] = False  # whether nothing but gluonic's own code takes the step
    _DEFAULT_RATE: ClassVar[float] = 0.01  # if neither an argument nor a scheduler gives one
    _device = 0

    def __init__(
        self,
        rescale_grad: float = 1.0,
        param_idx2name: Mapping[int, str] | None = None,
        wd: float = 0.0,
        clip_gradient: float | None = None,
        learning_rate: float | None = None,
        lr_scheduler: LRScheduler | None = None,
        sym: Any = None,
        begin_num_update: int = 0,
        multi_precision: bool = False,
        param_dict: Mapping[Any, Any] | None = None,
        aggregate_num: int | None = None,
        use_fused_step: bool | None = None,
    ) -> None:
        self.lr_scheduler = lr_scheduler
        if learning_rate is None:
            learning_rate = getattr(lr_scheduler, "base_lr", self._DEFAULT_RATE)
        elif lr_scheduler is not None:
            _impose_rate(lr_scheduler, learning_rate)
        self.lr = learning_rate
        self.wd = wd
        self.rescale_grad = rescale_grad
        self.clip_gradient = clip_gradient
        self.multi_precision = multi_precision
        self.aggregate_num = aggregate_num or 0  # only a hint: the built-in optimizers take all weights at once
        self.use_fused_step = bool(use_fused_step)
        self.allow_np_array = is_np_array()
        self.num_update = self.begin_num_update = begin_num_update
        self._index_update_count: dict[Any, int] = {}
        self._all_index_update_counts = {0: self._index_update_count}
        self.idx2name = dict(param_idx2name or {})
        self.param_dict = param_dict or {}
        self.sym_info = () if sym is None else (sym.attr_dict(), sym.list_arguments())
        self.set_lr_mult({})
        self.set_wd_mult({})

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "param_dict": {}}  # the parameters belong to the network, and are saved with it

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update({**vars(Optimizer()), **state})  # either MXNet's files lack some attributes

    @property
    def _unwrapped(self) -> Optimizer:
        """The optimizer that a file of states holds in place of this one."""
        return self

    def _replaced_by(self, loaded: Optimizer) -> Optimizer:
        return loaded

    @staticmethod
    def register(klass: _Class) -> _Class:
        """Decorate a subclass, so that it can be created by its name."""
        return _register(klass)

    @staticmethod
    def create_optimizer(name: str, **kwargs: Any) -> Optimizer:
        """Create a registered optimizer by its name, in any case."""
        return _create(name, **kwargs)

    @property
    def learning_rate(self) -> float:
        """The rate now, before any parameter's multiplier."""
        return self.lr if self.lr_scheduler is None else self.lr_scheduler(self.num_update)

    def set_learning_rate(self, lr: float) -> None:
        if self.lr_scheduler is not None:
            raise UserWarning("The lr_scheduler decides this optimizer's rate: change the scheduler, or use none.")
        self.lr = lr

    def set_lr_scale(self, args_lrscale: Mapping[Any, float]) -> None:
        """Raise, as 1.9.1 does."""
        raise DeprecationWarning("set_lr_scale is gone: use set_lr_mult.")

    def set_lr_mult(self, args_lr_mult: Mapping[Any, float]) -> None:
        """Scale the rate of single weights, by name or index. A Parameter's own `lr_mult` comes first."""
        self.lr_mult = {**self._from_symbol("__lr_mult__"), **args_lr_mult}

    def set_wd_mult(self, args_wd_mult: Mapping[Any, float]) -> None:
        """Scale the decay of single weights, by name or index. A Parameter's own `wd_mult` comes first."""
        spared = [name for name in self.idx2name.values() if not name.endswith(("_weight", "_gamma"))]
        defaults = dict.fromkeys(spared, 0.0) if api_level() == 1 else {}
        self.wd_mult = {**defaults, **self._from_symbol("__wd_mult__"), **args_wd_mult}

    def create_state(self, index: Any, weight: NDArray) -> Any:
        """Return what the optimizer remembers about a weight between updates: by default, nothing."""
        return None

    def create_state_multi_precision(self, index: Any, weight: NDArray) -> Any:
        """Return `create_state`'s result, or for a weight that needs one, its float32 master and the master's state."""
        if not self._needs_master(weight):
            return self.create_state(index, weight)
        master = weight.astype("float32")
        return self._master_first((master, self.create_state(index, master)))

    @takes_plurals
    def update(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Update one weight, or lists of them, in place."""
        if not isinstance(index, list | tuple):
            index, weight, grad, state = [index], [weight], [grad], [state]
        (self.fused_step if self.use_fused_step else self.step)(index, weight, grad, state)

    @takes_plurals
    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        """Update as `update` does, given the states from `create_state_multi_precision`."""
        if not self.multi_precision:
            self.update(index, weight, grad, state)
            return
        is_list = isinstance(index, list | tuple)
        originals = list(zip(weight, grad, state, strict=True)) if is_list else [(weight, grad, state)]
        wide = [self._widened(*each) for each in originals]
        self.update(index, *(map(list, zip(*wide, strict=True)) if is_list else wide[0]))
        for (original, _, _), (updated, _, _) in zip(originals, wide, strict=True):
            if updated is not original:
                updated.copyto(original)

    def step(self, indices: Sequence[Any], weights: list[NDArray], grads: list[NDArray], states: list[Any]) -> None:
        """Update several weights in place."""
        raise NotImplementedError(f"{type(self).__name__} must define step() or update().")

    def fused_step(
        self, indices: Sequence[Any], weights: list[NDArray], grads: list[NDArray], states: list[Any]
    ) -> None:
        """Take the place of `step` when `use_fused_step` is set."""
        self.step(indices, weights, grads, states)

    def _needs_master(self, weight: NDArray) -> bool:
        return self.multi_precision and is_half(as_dtype(weight.dtype))

    def _master_first(self, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        """Go from a multi-precision state to `(master, state)`, or back."""
        return pair

    def _widened(self, weight: NDArray, grad: NDArray, state: Any) -> tuple[NDArray, NDArray, Any]:
        if not self._needs_master(weight):
            return weight, grad, state
        master, state = self._master_first(state)
        return master, grad.astype("float32"), state

    def _from_symbol(self, attribute: str) -> dict[str, float]:
        attributes, arguments = self.sym_info or ({}, ())
        return {name: float(attributes[name][attribute]) for name in arguments if attribute in attributes.get(name, ())}

    def _set_current_context(self, device_id: int) -> None:
        """Count updates for each device apart, as each updates its own copy of the weights."""
        self._device, self._index_update_count = device_id, self._all_index_update_counts.setdefault(device_id, {})

    def _update_count(self, index: Any) -> None:
        counts, begin, latest = self._index_update_count, self.begin_num_update, self.num_update
        for each in index if isinstance(index, list | tuple) else (index,):
            counts[each] = count = counts.get(each, begin) + 1
            if count > latest:
                self.num_update = latest = count

    def _get_lrs(self, indices: Sequence[Any]) -> list[float]:
        rate, known = float(self.learning_rate), self.param_dict
        return [rate * (known[i].lr_mult if i in known else self._multiplier(self.lr_mult, i)) for i in indices]

    def _get_wds(self, indices: Sequence[Any]) -> list[float]:
        decay, known = float(self.wd), self.param_dict
        if not decay:
            return [0.0] * len(indices)
        return [decay * (known[i].wd_mult if i in known else self._multiplier(self.wd_mult, i)) for i in indices]

    def _get_lr(self, index: Any) -> float:
        return self._get_lrs([index])[0]

    def _get_wd(self, index: Any) -> float:
        return self._get_wds([index])[0]

    def _multiplier(self, table: Mapping[Any, float], index: Any) -> float:
        return table[index] if index in table else table.get(self.idx2name.get(index), 1.0)


def _impose_rate(scheduler: LRScheduler, learning_rate: float) -> None:
    if getattr(scheduler, "base_lr", learning_rate) != learning_rate:
        warnings.warn(
            f"The optimizer's learning_rate, {learning_rate}, replaces the scheduler's base_lr, {scheduler.base_lr}. "
            "As in MXNet, warm-up and the cosine and polynomial schedules keep the old one. Give both the same value.",
            stacklevel=4,
        )
    scheduler.base_lr = learning_rate


_register = registry.get_register_func(Optimizer, "optimizer")
_create = registry.get_create_func(Optimizer, "optimizer")
Optimizer.opt_registry = registry._classes[Optimizer]
register = Optimizer.register
create = Optimizer.create_optimizer
