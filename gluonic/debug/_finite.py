"""`check_finite`: stopping at the operator that first makes a NaN or an infinity."""

import contextlib
import threading
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from gluonic._base import dtypes, settings
from gluonic._base.errors import MXNetError
from gluonic._ext import modes, tape
from gluonic._graph.cached import GraphFunction, Interpreter, listed
from gluonic._graph.nodes import Node
from gluonic.debug._origins import Origin, from_stack
from gluonic.ndarray.ndarray import NDArray

_NAN, _INFINITY = "NaN", "infinity"


class NotFiniteError(MXNetError, FloatingPointError):
    """An operator, or its gradient, gave a NaN or an infinity under `check_finite`."""


def check_finite(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """Return a scope in which this thread raises `NotFiniteError` at the first operator that gives a NaN or infinity.

    Gradients are checked too, if `backward` is in the scope. An infinity that an operator is given, as for a mask, may
    pass through it. It is slow, as each operator runs alone and is waited for. `check_finite(False)` suspends it.
    """
    return _watching(_Checker() if active else None)


@contextlib.contextmanager
def _watching(watcher: "_Checker | None") -> Iterator[None]:
    previous = modes.set_watcher(watcher)
    try:
        yield
    finally:
        modes.set_watcher(previous)


class _Checker(threading.local):
    """A watcher, as `modes.current_watcher` describes it."""

    _node: Node | None = None  # of a graph that is running, whose Python has long returned

    def origin(self, operator: str) -> Origin:
        if self._node is None:
            return from_stack(operator)
        return self._node.origin or from_stack(self._node.label)

    def call(self, function: Any, args: tuple[Any, ...], kwargs: dict[str, Any], out: Any) -> Any:
        if isinstance(function, GraphFunction):
            return self._node_by_node(function, args)
        operands = [*args, *kwargs.values()]
        overwritten = None if out is None else _faults(operands)
        results = function._call_unwatched(args, kwargs, out)
        origin = self.origin(function.__name__)
        for result in listed(results):
            tape.note_origin(result, origin)
        if made := _faults(listed(results)):
            given = _faults(operands) if overwritten is None else overwritten
            asked_for = _faults(operand for operand in operands if not isinstance(operand, NDArray))
            if _NAN in made - asked_for or (_INFINITY in made and not given):
                raise NotFiniteError(_report(origin, made, given, operands, is_backward=False))
        return results

    def check_gradients(self, origin: Origin | None, incoming: list[Any], outgoing: list[Any]) -> None:
        if made := _faults(outgoing):
            place = origin or from_stack("a call that was recorded outside check_finite()")
            raise NotFiniteError(_report(place, made, _faults(incoming), incoming, is_backward=True))

    def _node_by_node(self, function: GraphFunction, args: tuple[Any, ...]) -> Any:
        def enter(node: Node, operands: list[Any]) -> list[Any]:
            self._node = node
            return operands

        graph = Interpreter(function.inputs, function.nodes, function.outputs, function.__name__, lambda *_: None)
        graph.before_node = enter
        outer = self._node
        try:
            return graph(*args)
        finally:
            self._node = outer


def _values(operand: Any) -> np.ndarray | None:
    """Return the numbers of a float array or scalar."""
    if isinstance(operand, float | np.floating):
        return np.array(operand)
    if not isinstance(operand, NDArray) or not dtypes.is_float(dtypes.as_dtype(operand.dtype)):
        return None
    with _watching(None):
        values = (operand if operand.stype == "default" else operand.data).detach().asnumpy()
    return values.astype(np.float32) if values.itemsize < 4 else values


def _faults(operands: Iterable[Any]) -> set[str]:
    found = set()
    for values in map(_values, operands):
        if values is not None and not np.isfinite(values).all():
            found |= {kind for kind, test in ((_NAN, np.isnan), (_INFINITY, np.isinf)) if test(values).any()}
    return found


def _report(origin: Origin, made: set[str], given: set[str], operands: list[Any], is_backward: bool) -> str:
    fault = _NAN if _NAN in made else _INFINITY
    lines = [f"{fault} came out of {'the gradient of ' if is_backward else ''}{origin}"]
    for position, operand in enumerate(operand for operand in operands if isinstance(operand, NDArray)):
        values = _values(operand)
        if values is not None and values.size:
            role = "The gradient of output" if is_backward else "Input"
            lines.append(f"{role} {position} has shape {operand.shape}, from {values.min():g} to {values.max():g}.")
    if fault in given:
        source = "the head gradient, or a sum of gradients" if is_backward else "the data or a parameter"
        lines.append(f"The {fault} was there before, so look at {source}.")
    return "\n".join(lines)


if settings.checks_finite():
    modes.set_default_watcher(_Checker())
