"""One job for all the weights that an optimizer updates, whatever its rule."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from gluonic import _primitives as p
from gluonic._base.collector import collector_paused
from gluonic._base.errors import MXNetError
from gluonic._compiler.function import Compilation, Result
from gluonic._ext.dispatch import Dispatcher
from gluonic._ext.executable import Executable
from gluonic._operators import attributes
from gluonic._operators.registry import Operator, find
from gluonic._primitives import Value
from gluonic.ndarray.sparse._dispatch import is_sparse
from gluonic.ndarray.sparse._updates import step_densely, step_lazily


class FusedStep(Dispatcher):
    """Applies a rule to many weights: an operator, by its name, or a function that reads like one.

    The arrays go weight by weight (w0, g0, m0, w1, g1, ...), and end with a float32 master for each weight whose
    position is in `mastered`. A setting is one number for all, or a list with one for each weight.
    """

    def __init__(self, rule: str | Callable[..., Result]) -> None:
        super().__init__()
        self._rule = find(rule) if isinstance(rule, str) else Operator(rule, [rule.__name__])
        self.__name__ = self._rule.name

    def on_sparse(
        self, arrays: Sequence[Any], master: Any, is_lazy: bool, settings: dict[str, Any], position: int
    ) -> None:
        """Update one weight, given its position in the settings' lists, if it or its gradient is sparse."""
        weight, grad, *states = arrays
        own = {name: [value[position]] if isinstance(value, list) else value for name, value in settings.items()}
        step = functools.partial(self, count=1, mastered=() if master is None else (0,), **own)
        apply = step_lazily if is_lazy and grad.stype == "row_sparse" else step_densely
        apply(step, weight, grad, states if master is None else [*states, master])

    def _scalar_arguments(self) -> tuple[tuple[int, ...], frozenset[str]]:
        settings = self._rule.attributes.items()
        return (), frozenset(name for name, given in settings if attributes.is_run_time(given.annotation))

    def _call_sparse(self, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any:
        """The weights and gradients are dense here, but states from MXNet's files may not be."""
        copies = [array.tostype("default") if is_sparse(array) else array for array in args]
        result = self(*copies, out=out, **kwargs)
        for array, copy in zip(args, copies, strict=True):
            if copy is not array:
                copy.copyto(array)
        return result

    def _trace(self, trace: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        raise MXNetError("An optimizer cannot update weights inside a hybridized block: call it from the loop.")

    @collector_paused()
    def _compile(self, args: tuple[Any, ...], kwargs: dict[str, Any], card: Any) -> Executable:
        compilation = Compilation(card)
        arrays = [compilation.stand_in(argument) for argument in args]
        settings = {name: compilation.stand_in(argument) for name, argument in kwargs.items()}
        count, mastered = settings.pop("count"), settings.pop("mastered")
        end = len(arrays) - len(mastered)
        if end % count or not all(isinstance(array, Value) for array in arrays):
            raise MXNetError(f"{self.__name__}: the states do not fit: give each weight what create_state made for it.")
        tensors, masters = p.per_tensor(arrays[:end], count), dict(zip(mastered, arrays[end:], strict=True))
        with compilation:
            stepped = self._step([[masters.get(i, w), *rest] for i, (w, *rest) in enumerate(tensors)], settings)
            weights = [new.astype(tensor[0].dtype) for new, tensor in zip(stepped.outputs, tensors, strict=True)]
        updates = stepped.updates | {master: stepped.outputs[i] for i, master in masters.items()}
        return compilation.finish(Result(weights, updates))

    def _step(self, tensors: list[list[Value]], settings: dict[str, Any]) -> Result:
        rule = self._rule
        for counted in rule.attributes.keys() & {"num_weights", "num_tensors"}:  # it takes all the tensors itself
            arrays = [array for tensor in tensors for array in tensor]
            return rule.apply(arrays, {**settings, counted: len(tensors)}, rule.name)
        results = [
            rule.apply(tensor, {name: _element(value, i) for name, value in settings.items()}, rule.name)
            for i, tensor in enumerate(tensors)
        ]
        updates = {old: new for result in results for old, new in result.updates.items()}
        return Result([result.outputs[0] for result in results], updates)


def _element(setting: Any, position: int) -> Any:
    is_list = isinstance(setting, Value) and setting.ndim
    return p.slice_along(setting, 0, position, position + 1).reshape() if is_list else setting
