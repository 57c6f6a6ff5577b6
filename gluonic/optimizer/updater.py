"""An optimizer together with its state for each weight."""

import inspect
from collections.abc import Iterator, Mapping
from typing import Any

from gluonic._base.context import Context
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer import _pickles
from gluonic.optimizer._builtin import Builtin
from gluonic.optimizer.base import Optimizer
from gluonic.util import api_level

__all__ = ["Updater", "get_updater"]


class Updater:
    """Call it with `(index, grad, weight)`, or with lists of them, to update the weights in place."""

    def __init__(self, optimizer: Optimizer) -> None:
        self.optimizer = optimizer
        self.states: dict[Any, Any] = {}
        self.states_synced: dict[Any, bool] = {}  # the indices whose states are on their weights' devices
        self.aggregate_updates = _takes_lists(type(optimizer))

    def __call__(self, index: Any, grad: Any, weight: Any) -> None:
        if not isinstance(index, list | tuple):
            index, grad, weight = [index], [grad], [weight]
        optimizer, known = self.optimizer, self.states
        if not optimizer._is_fused:  # a subclass is written for `nd`
            grad, weight = ([array.as_nd_ndarray() for array in arrays] for arrays in (grad, weight))
        try:
            states = [known[each] for each in index]
        except KeyError:
            for each, array in zip(index, weight, strict=True):
                if each not in known:
                    known[each] = optimizer.create_state_multi_precision(each, array.as_nd_ndarray())
                    self.states_synced[each] = True
            states = [known[each] for each in index]
        if len(self.states_synced) < len(known):
            for position, (each, array) in enumerate(zip(index, weight, strict=True)):
                states[position] = known[each] = self.sync_state_context(known[each], array.context)
                self.states_synced[each] = True
        if not self.aggregate_updates:
            for arguments in zip(index, weight, grad, states, strict=True):
                optimizer.update_multi_precision(*arguments)
        elif index:
            optimizer.update_multi_precision(index, weight, grad, states)

    def sync_state_context(self, state: Any, context: Context) -> Any:
        """Return a state with its arrays on a device."""
        if isinstance(state, NDArray):
            return state.as_nd_ndarray().as_in_context(context)
        if type(state) in (tuple, list):
            return type(state)(self.sync_state_context(part, context) for part in state)
        return state

    def get_states(self, dump_optimizer: bool = False) -> bytes:
        """Return the states as a pickle. `dump_optimizer` adds the optimizer, with its counts and its scheduler."""
        contents = (self.states, self.optimizer._unwrapped) if dump_optimizer else self.states
        return _pickles.dumps(contents, getattr(self.optimizer, "_generation", api_level()))

    def set_states(self, states: bytes) -> None:
        """Take what `get_states` returned, here or in MXNet. Only arrays, optimizers and schedulers are loaded."""
        self._take(*_pickles.loads(states, self.optimizer._unwrapped, "the given bytes"))

    def _take(self, states: dict[Any, Any], optimizer: Optimizer | None) -> None:
        self.states, self.states_synced = states, {}
        if optimizer is not None:
            optimizer.param_dict = self.optimizer.param_dict
            self.optimizer = self.optimizer._replaced_by(optimizer)
            self.aggregate_updates = _takes_lists(type(self.optimizer))

    def _save(self, fname: FilePath, dump_optimizer: bool) -> None:
        pickled = self.get_states(dump_optimizer)
        with atomic_write(fname) as file:
            file.write(pickled)

    def _load(self, fname: FilePath, shapes: Mapping[Any, Any] | None = None) -> None:
        """Read a file, unless it does not fit the weights whose `shapes` are given by index. None is any shape."""
        self._take_checked(fname, *self._read(fname), shapes)

    def _read(self, fname: FilePath) -> tuple[dict[Any, Any], Optimizer | None]:
        return _pickles.loads(_pickles.read(fname), self.optimizer._unwrapped, f"'{fname}'")

    def _take_checked(self, fname: FilePath, states: Any, optimizer: Optimizer | None, shapes: Any) -> None:
        if shapes is not None and (misfits := [*_misfits(states, shapes, optimizer or self.optimizer)]):
            raise MXNetError(f"The optimizer states in '{fname}' belong to other parameters: {'; '.join(misfits)}.")
        self._take(states, optimizer)


def _misfits(states: Mapping[Any, Any], shapes: Mapping[Any, Any], optimizer: Optimizer) -> Iterator[str]:
    for index, state in states.items():
        if index not in shapes:
            yield f"there is no parameter {index!r}"
        elif shapes[index] is not None and isinstance(optimizer, Builtin):  # a subclass may keep anything
            shape = tuple(shapes[index])
            if others := {array.shape for array in _arrays_in(state)} - {shape, (*shape[:1], 1)}:
                yield f"parameter {index!r} has shape {shape}, but its state has {others.pop()}"


def _arrays_in(state: Any) -> list[NDArray]:
    if isinstance(state, tuple | list):
        return [array for part in state for array in _arrays_in(part)]
    return [state] if isinstance(state, NDArray) else []


def get_updater(optimizer: Optimizer) -> Updater:
    """Return an updater that has no state yet."""
    return Updater(optimizer)


def _takes_lists(optimizer: type) -> bool:
    """Tell the generations' subclasses apart: 1.9.1's override `update(index, ...)`, 2.0's `update(indices, ...)`."""
    for name in ("update", "update_multi_precision"):
        method = getattr(optimizer, name)
        is_ours = method in (getattr(Optimizer, name), getattr(Builtin, name))
        if not is_ours and "indices" not in inspect.signature(method).parameters:
            return False
    return True
