"""MXNet 2.0's deferred computation: inside `context()` operators build a graph, which runs when a value is needed."""

import contextlib
import weakref
from collections.abc import Sequence
from typing import Any

from gluonic._base.context import current_context
from gluonic._base.errors import MXNetError
from gluonic._ext import modes
from gluonic._ext.array import Array, set_evaluator
from gluonic._graph import nodes, tracing
from gluonic._graph.cached import graph_function, listed
from gluonic._graph.nodes import Entry, Node
from gluonic.symbol.symbol import Symbol

__all__ = ["clear", "context", "get_symbol", "is_deferred_compute", "set_deferred_compute", "set_variable"]

_entries: dict[int, Entry] = {}  # of the live arrays that have values, by their ids
_values: weakref.WeakKeyDictionary[Node, Any] = weakref.WeakKeyDictionary()  # of the variables
_deferred: weakref.WeakSet[Node] = weakref.WeakSet()


class _OutsideError(MXNetError, TypeError):
    """An operand that a symbol could not hold."""


class _Deferral(tracing.Trace):
    def capture(self, array: Array) -> Entry:
        if id(array) not in _entries:
            raise _OutsideError(
                f"A deferred operator was given an array or index list of shape {array.shape} that is in no graph: "
                "make it an array, and pass that to set_variable first."
            )
        return _entries[id(array)]

    def placeholders(self, entries: Sequence[Entry], gives_np: bool, inputs: Sequence[Any]) -> Any:
        for node in self.inference.unsettled(entries):
            _deferred.add(node)
            if node in _values:
                self.inference.declare(node, _values[node].shape, _values[node]._dtype)
        return super().placeholders(entries, gives_np, inputs)


def _remember(array: Array, entry: Entry) -> None:
    _entries[id(array)] = entry
    weakref.finalize(array, _entries.pop, id(array), None)


def _evaluate(array: Array) -> bool:
    """Give a placeholder its value, if it was deferred here."""
    entry = array._entry
    if entry.node not in _deferred:
        return False
    variables = nodes.variables([entry])
    with tracing.current(None):
        array._adopt(graph_function(variables, [entry], "A deferred computation")(*map(_values.get, variables)))
    array._entry = None
    _remember(array, entry)
    return True


set_evaluator(_evaluate)


def is_deferred_compute() -> bool:
    """Return whether this thread's operators build a graph, as they also do while a block is traced."""
    return modes.current_trace() is not None


def set_deferred_compute(state: bool) -> bool:
    """Start or stop deferring in this thread, and return the previous state."""
    return modes.set_trace((modes.current_trace() or _Deferral(current_context())) if state else None) is not None


def context(state: bool = True) -> contextlib.AbstractContextManager[None]:
    """Return a scope in which operators are deferred, or with False, run at once."""
    return tracing.current((modes.current_trace() or _Deferral(current_context())) if state else None)


def set_variable(arrays: Any, variables: Any) -> None:
    """Have each array stand in the graph as its variable."""
    for array, variable in zip(listed(arrays), listed(variables), strict=True):
        (entry,) = variable._entries
        if entry.node.operator is not None or array._entry is not None or id(array) in _entries:
            raise MXNetError(f"set_variable: {entry.node.label} must be a variable, and its array in no graph yet.")
        _values[entry.node] = array._alias(type(array), False)
        _remember(array, entry)


def get_symbol(output_arrays: Any, *, sym_cls: type[Symbol] = Symbol) -> Symbol:
    """Return the graph that leads to the arrays."""
    entries: list[Any] = [array._entry or _entries.get(id(array)) for array in listed(output_arrays)]
    if None in entries:
        raise MXNetError("get_symbol: an array was neither computed inside context() nor given to set_variable.")
    return sym_cls(entries)


def clear(arrays: Any) -> None:
    """Take the arrays out of their graphs, computing those that have no values yet."""
    for array in listed(arrays):
        array.wait_to_read()
        _entries.pop(id(array), None)
