"""Lazy optimizer steps, which read and write only the rows that a row-sparse gradient stores."""

from collections.abc import Callable, Sequence
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic.ndarray.sparse._dispatch import Call, densified, is_sparse, off_tape, rule, with_dense_states, write
from gluonic.ndarray.sparse._parts import Parts, Pattern, count_below, gather, scatter, union


def _rows_of(array: Any, pattern: Pattern) -> Any:
    return array._parts.at(pattern.keys) if is_sparse(array) else gather(array, pattern.keys)


def _set_rows(array: Any, pattern: Pattern, rows: Any) -> None:
    if not is_sparse(array):
        scatter(array, rows, pattern.keys, out=array)
    elif array._parts.pattern.is_full:
        scatter(array._parts.values, rows, pattern.keys, out=array._parts.values)
        array._hold(array._parts)
    else:
        merged = union([array._parts.pattern, pattern])
        places = count_below(merged.keys, pattern.keys)
        array._hold(Parts(merged, scatter(array._parts.at(merged.keys), rows, places)))


def step_lazily(step: Callable[..., Any], weight: Any, grad: Any, states: Sequence[Any]) -> None:
    """Update a weight and its states in place. `step(weight, grad, *states)` returns new rows, and updates states."""
    for array in (weight, *states):
        if array.stype == "csr" or array.shape[:1] != grad.shape[:1]:
            raise MXNetError(
                f"A row-sparse gradient of shape {grad.shape} cannot update a {array.stype} array of shape "
                f"{array.shape}: it must be dense or row-sparse, with as many rows."
            )
    pattern, values = grad._parts
    state_rows = [_rows_of(state, pattern) for state in states]
    new_rows = step(_rows_of(weight, pattern), values, *state_rows)
    for array, rows in zip((weight, *states), (new_rows, *state_rows), strict=True):
        _set_rows(array, pattern, rows)


def step_densely(step: Callable[..., Any], weight: Any, grad: Any, states: Sequence[Any]) -> None:
    """Update as `step_lazily` does, but all rows."""
    copies = [densified(state) for state in states]
    write(step(densified(weight), densified(grad), *copies), weight)
    for state, copy in zip(states, copies, strict=True):
        if copy is not state:
            write(copy, state)


@rule(
    "sgd_update sgd_mom_update mp_sgd_update mp_sgd_mom_update adam_update ftrl_update _sparse_adagrad_update "
    "_contrib_group_adagrad_update",
    records=True,
)
def _update(call: Call, weight: Any, grad: Any, *states: Any) -> Any:
    with off_tape():
        if grad.stype != "row_sparse" or not call.attrs.get("lazy_update", True):
            return with_dense_states(call)
        result = weight if call.out is weight else weight.copy()
        step_lazily(call.on, result, grad, states)
        return result
