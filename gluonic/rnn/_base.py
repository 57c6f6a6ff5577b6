"""The base of cells, their variables, and the two forms of a sequence."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Mapping
from typing import Any

from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._graph.cells import activated, time_axis
from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol


class RNNParams:
    """Variables by name. Cells that are given the same one share their weights."""

    def __init__(self, prefix: str = "") -> None:
        self._prefix = prefix
        self._params: dict[str, Symbol] = {}

    def get(self, name: str, **kwargs: Any) -> Symbol:
        """Return the variable called the prefix and `name`. If it is new, the keywords are those of `sym.var`."""
        name = self._prefix + name
        if name not in self._params:
            self._params[name] = sym.var(name, **kwargs)
        return self._params[name]


def in_form(sequence: Any, length: int, layout: str, merged: bool | None) -> Any:
    """Return a sequence as one symbol, as a list with one for each step, or for None as it is."""
    axis = time_axis(layout)
    if isinstance(sequence, Symbol) and len(sequence) == 1:
        is_split = merged is not None and not merged
        return list(sym.split(sequence, axis=axis, num_outputs=length, squeeze_axis=True)) if is_split else sequence
    if sequence is None or len(sequence) != length:
        raise ValueError(f"unroll takes one symbol for all steps, or a list of {length}, but got {sequence}.")
    return sym.concat(*[sym.expand_dims(step, axis=axis) for step in sequence], dim=axis) if merged else list(sequence)


class BaseRNNCell:
    """The base of cells. A subclass defines `state_info`, and `__call__(inputs, states)` for one step."""

    def __init__(self, prefix: str = "", params: RNNParams | None = None) -> None:
        self._prefix, self._params, self._own_params = prefix, params or RNNParams(prefix), params is None
        self._modified = False
        self._init_counter = self._counter = -1

    def reset(self) -> None:
        """Number the steps from 0 again, before building another graph."""
        self._init_counter = self._counter = -1

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        """Return one step's output, and the list of new states."""
        raise NotImplementedError(f"{type(self).__name__} takes no single steps: use unroll.")

    @property
    def params(self) -> RNNParams:
        """The cell's variables."""
        return self._params

    @property
    def state_info(self) -> list[Any]:
        """For each state, its `shape`, in which 0 is the batch size, and its `__layout__`."""
        raise NotImplementedError(f"{type(self).__name__} must define state_info.")

    @property
    def state_shape(self) -> list[tuple[int, ...]]:
        """The shape of each state."""
        return [info["shape"] for info in self.state_info]

    @property
    def _gate_names(self) -> tuple[str, ...]:
        return ()

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Symbol]:
        """Return the first states, made by `func`: zeros, or with `sym.var` variables."""
        if self._modified:
            raise ValueError("This cell is inside a modifier, such as ZoneoutCell: use that one instead.")
        states = []
        for info in self.state_info:
            self._init_counter += 1
            states.append(func(name=f"{self._prefix}begin_state_{self._init_counter}", **{**kwargs, **(info or {})}))
        return states

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> tuple[Any, Any]:
        """Return the outputs of `length` steps, and the last states.

        `inputs` is one symbol in `layout`, or a list with one for each step. So are the outputs, by `merge_outputs`;
        None leaves them in the form that is cheaper.
        """
        self.reset()
        steps = in_form(inputs, length, layout, False)
        states, outputs = self.begin_state() if begin_state is None else begin_state, []
        for step in steps:
            output, states = self(step, states)
            outputs.append(output)
        return in_form(outputs, length, layout, merge_outputs), states

    def unpack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """Return the arrays with this cell's cut into one for each gate, which fused and plain cells both read."""
        args = dict(args)
        for whole, parts in self._gate_parts().items():
            array = args.pop(whole)
            size = len(array) // len(parts)
            args.update({name: array[number * size : (number + 1) * size].copy() for number, name in enumerate(parts)})
        return args

    def pack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        """Undo `unpack_weights`."""
        args = dict(args)
        for whole, parts in self._gate_parts().items():
            args[whole] = nd.concatenate([args.pop(name) for name in parts])
        return args

    def _gate_parts(self) -> dict[str, list[str]]:
        kinds = itertools.product(("i2h", "h2h"), ("weight", "bias")) if self._gate_names else ()
        prefix = self._params._prefix
        return {
            f"{prefix}{way}_{kind}": [f"{prefix}{way}{gate}_{kind}" for gate in self._gate_names] for way, kind in kinds
        }

    def _get_activation(self, inputs: Symbol, activation: Any, name: str | None = None) -> Symbol:
        return activated(sym, inputs, activation, name)
