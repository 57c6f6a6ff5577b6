"""What gluonic's own optimizers share: two generations of signatures, and one job for all weights."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from inspect import Signature
from typing import Any, ClassVar, TypeAlias

from gluonic._base.signatures import signature_of
from gluonic.ndarray.ndarray import NDArray
from gluonic.ndarray.sparse import CSRNDArray, RowSparseNDArray
from gluonic.optimizer._fused import FusedStep
from gluonic.optimizer.base import Optimizer, takes_plurals
from gluonic.util import api_level

Launch: TypeAlias = tuple[FusedStep, dict[str, Any]]  # a rule, and its settings

_SPARSE_CLASSES = frozenset((CSRNDArray, RowSparseNDArray))
_OF_THE_BASE = ("learning_rate", "multi_precision", "use_fused_step", "aggregate_num")
_OVERRIDABLE = ("update", "update_multi_precision", "step", "fused_step")


class Synonym:
    """Another name for a setting: as a keyword, as an attribute, and in a state file."""

    def __init__(self, target: str) -> None:
        self.target = target

    def __get__(self, optimizer: object, owner: type | None = None) -> Any:
        return self if optimizer is None else getattr(optimizer, self.target)

    def __set__(self, optimizer: object, value: Any) -> None:
        setattr(optimizer, self.target, value)


class _Signature:
    """Shows `help` the arguments of the API level in force, unless a subclass has a constructor of its own."""

    def __get__(self, optimizer: object, owner: Any) -> Signature | None:
        if owner.__init__ is not Builtin.__init__ or not hasattr(owner, "_SIGNATURES"):
            return None
        return signature_of((), owner._SIGNATURES[api_level()])


def both(**defaults: Any) -> dict[int, Mapping[str, Any]]:
    """Return the signatures of an optimizer whose generations differ only in `use_fused_step`."""
    return {1: defaults, 2: {**defaults, "use_fused_step": True}}


class Builtin(Optimizer):
    """A subclass gives `_SIGNATURES`, the number of its `_STATES` or else `create_state`, and `_launch`.

    `_SIGNATURES` has, for each API level, the positional arguments and their defaults. They become attributes.
    """

    _SIGNATURES: ClassVar[Mapping[int, Mapping[str, Any]]]
    _STATES: ClassVar[int] = 0
    _CLIP_SETTING: ClassVar[str] = "clip_gradient"  # as the rule spells it
    _MASTER_WAS_LAST: ClassVar[bool] = False  # in 1.9.1's multi-precision state
    __signature__ = _Signature()
    lazy_update = False

    def __init_subclass__(cls) -> None:
        cls._is_fused = all(getattr(cls, name) is getattr(Builtin, name) for name in _OVERRIDABLE)

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._generation = api_level()
        defaults, name = self._SIGNATURES[self._generation], type(self).__name__
        if len(args) > len(defaults):
            raise TypeError(f"{name} takes at most these positional arguments: {', '.join(defaults)}.")
        given = dict(zip(defaults, args, strict=False))
        for keyword, value in kwargs.items():
            synonym = getattr(type(self), keyword, None)
            setting = synonym.target if isinstance(synonym, Synonym) else keyword
            if setting in given:
                raise TypeError(f"{name} got {setting} twice: by position, or under two names.")
            given[setting] = value
        options = {**defaults, **given}
        for setting in defaults.keys() - _OF_THE_BASE:
            setattr(self, setting, options.pop(setting))
        for setting in defaults.keys() & {"beta1", "beta2"}:
            if not 0 <= getattr(self, setting) < 1:
                raise ValueError(f"{name}: {setting} is {getattr(self, setting)}: it must lie in [0, 1).")
        super().__init__(**options)

    def __getstate__(self) -> dict[str, Any]:
        synonyms = (name for name in dir(type(self)) if isinstance(getattr(type(self), name), Synonym))
        return {**super().__getstate__(), **{name: getattr(self, name) for name in synonyms}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        """Take a state of gluonic's, or that of either MXNet, which lacks the other one's settings."""
        super().__setstate__({"_generation": 2 if "use_fused_step" in state else 1})
        defaults = self._SIGNATURES[state.get("_generation", self._generation)]
        for name, value in [*((name, defaults[name]) for name in defaults.keys() - _OF_THE_BASE), *state.items()]:
            setattr(self, name, value)

    def create_state(self, index: Any, weight: NDArray) -> Any:
        zeros = tuple(weight._zeros_as("default") for _ in range(self._STATES))
        return zeros if self._STATES > 1 else next(iter(zeros), None)

    def step(self, indices: Sequence[Any], weights: list[NDArray], grads: list[NDArray], states: list[Any]) -> None:
        self._step(indices, weights, grads, states, {})

    @takes_plurals
    def update_multi_precision(self, index: Any, weight: Any, grad: Any, state: Any) -> None:
        if not self._is_fused:  # a subclass expects to be called, with the masters in the place of the weights
            return super().update_multi_precision(index, weight, grad, state)
        if not isinstance(index, list | tuple):
            index, weight, grad, state = [index], [weight], [grad], [state]
        masters = {}
        if self.multi_precision:
            state = list(state)
            for position, array in enumerate(weight):
                if self._needs_master(array):
                    masters[position], state[position] = self._master_first(state[position])
        self._step(index, weight, grad, state, masters)

    def _master_first(self, pair: tuple[Any, Any]) -> tuple[Any, Any]:
        return pair[::-1] if self._MASTER_WAS_LAST and self._generation == 1 else pair

    def _launch(self, indices: Sequence[Any], states: int) -> Launch:
        """Return the rule and its own settings, for weights with that many states, once the update is counted."""
        raise NotImplementedError

    def _rates(self, indices: Sequence[Any]) -> dict[str, list[float]]:
        return {"lr": self._get_lrs(indices), "wd": self._get_wds(indices)}

    def _counts(self, indices: Sequence[Any]) -> list[int]:
        return [self._index_update_count[index] for index in indices]

    def _arrays_of(self, state: Any) -> Sequence[NDArray]:
        """List a weight's states as the rule takes them."""
        if isinstance(state, NDArray):
            return (state,)
        return () if state is None else state

    def _step(self, indices: Sequence[Any], weights: Any, grads: Any, states: Any, masters: dict[int, NDArray]) -> None:
        if not len(indices):
            return
        self._update_count(indices)
        rows = [(w, g, *self._arrays_of(state)) for w, g, state in zip(weights, grads, states, strict=True)]
        rule, settings = self._launch(indices, len(rows[0]) - 2)
        settings.setdefault("rescale_grad", self.rescale_grad)
        settings[self._CLIP_SETTING] = self.clip_gradient or -1.0
        if _SPARSE_CLASSES.isdisjoint(map(type, (*weights, *grads))):
            arrays = [array for row in rows for array in row]
            rule(*arrays, *masters.values(), out=weights, count=len(rows), mastered=tuple(masters), **settings)
        else:
            self._step_mixed(rule, settings, rows, masters)

    def _step_mixed(
        self, rule: FusedStep, settings: dict[str, Any], rows: list[Any], masters: dict[int, NDArray]
    ) -> None:
        """Update each weight that is sparse or has a sparse gradient alone, and then the others together."""
        dense = []
        for position, row in enumerate(rows):
            if row[0].stype == row[1].stype == "default":
                dense.append(position)
            else:
                rule.on_sparse(row, masters.get(position), self.lazy_update, settings, position)
        if dense:
            kept = {
                name: [value[i] for i in dense] if isinstance(value, list) else value
                for name, value in settings.items()
            }
            arrays = [array for i in dense for array in rows[i]] + [masters[i] for i in dense if i in masters]
            mastered = tuple(place for place, i in enumerate(dense) if i in masters)
            rule(*arrays, out=[rows[i][0] for i in dense], count=len(dense), mastered=mastered, **kept)
