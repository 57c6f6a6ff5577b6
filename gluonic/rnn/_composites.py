"""Cells made of other cells, and dropout between them."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from gluonic import symbol as sym
from gluonic._graph.cells import time_axis, zoned_out
from gluonic.ndarray.ndarray import NDArray
from gluonic.rnn._base import BaseRNNCell, RNNParams, in_form
from gluonic.symbol.symbol import Symbol


class _Several(BaseRNNCell):
    """Its states are those of its cells, in one list."""

    def __init__(self, params: RNNParams | None) -> None:
        super().__init__("", params)
        self._cells: list[BaseRNNCell] = []

    def _adopt(self, cell: BaseRNNCell) -> None:
        self._cells.append(cell)
        self.params._params.update(cell.params._params)

    @property
    def state_info(self) -> list[Any]:
        return [info for cell in self._cells for info in cell.state_info]

    def reset(self) -> None:
        super().reset()
        for cell in self._cells:
            cell.reset()

    def begin_state(self, func: Callable[..., Any] = sym.zeros, **kwargs: Any) -> list[Symbol]:
        return [state for cell in self._cells for state in cell.begin_state(func=func, **kwargs)]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        for cell in self._cells:
            args = cell.unpack_weights(args)
        return dict(args)

    def pack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        for cell in self._cells:
            args = cell.pack_weights(args)
        return dict(args)

    def _with_states(self, states: Any) -> Iterator[tuple[BaseRNNCell, list[Symbol]]]:
        """Deal the states out. A bidirectional cell returns a list for each direction, which may be given back."""
        if states is None:
            self.reset()
            states = self.begin_state()
        states = [state for item in states for state in (item if isinstance(item, list | tuple) else [item])]
        if len(states) != len(self.state_info):
            raise ValueError(f"The cells have {len(self.state_info)} states, but got {len(states)}.")
        for cell in self._cells:
            count = len(cell.state_info)
            yield cell, states[:count]
            states = states[count:]


class SequentialRNNCell(_Several):
    """A stack of cells."""

    def __init__(self, params: RNNParams | None = None) -> None:
        super().__init__(params)

    def add(self, cell: BaseRNNCell) -> None:
        """Put a cell on top."""
        self._adopt(cell)

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        new_states = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            new_states += own
        return inputs, new_states

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> tuple[Any, Any]:
        last_states = []
        for place, (cell, own) in enumerate(self._with_states(begin_state), 1):
            inputs, own = cell.unroll(length, inputs, own, layout, merge_outputs if place == len(self._cells) else None)
            last_states += own
        return inputs, last_states


class BidirectionalCell(_Several):
    """Runs one cell forwards and one backwards, and joins their outputs. `unroll` returns a list of states for each."""

    def __init__(
        self, l_cell: BaseRNNCell, r_cell: BaseRNNCell, params: RNNParams | None = None, output_prefix: str = "bi_"
    ) -> None:
        super().__init__(params)
        self._output_prefix = output_prefix
        self._adopt(l_cell)
        self._adopt(r_cell)

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> tuple[Any, Any]:
        steps = in_form(inputs, length, layout, False)
        (left, left_states), (right, right_states) = self._with_states(begin_state)
        ahead, left_states = left.unroll(length, steps, left_states, layout, merge_outputs)
        back, right_states = right.unroll(length, steps[::-1], right_states, layout, merge_outputs)
        is_merged = isinstance(ahead, Symbol) and isinstance(back, Symbol)
        ahead, back = (in_form(outputs, length, layout, is_merged) for outputs in (ahead, back))
        if is_merged:
            back = sym.reverse(back, axis=time_axis(layout))
            outputs: Any = sym.concat(ahead, back, dim=2, name=f"{self._output_prefix}out")
        else:
            pairs = enumerate(zip(ahead, back[::-1], strict=True))
            outputs = [sym.concat(*pair, dim=1, name=f"{self._output_prefix}t{time}") for time, pair in pairs]
        return outputs, [left_states, right_states]


class DropoutCell(BaseRNNCell):
    """Dropout on the inputs. It has no state."""

    def __init__(self, dropout: float, prefix: str = "dropout_", params: RNNParams | None = None) -> None:
        if not 0 <= dropout <= 1:
            raise ValueError(f"DropoutCell: dropout is {dropout}: it must lie between 0 and 1.")
        super().__init__(prefix, params)
        self.dropout = dropout

    @property
    def state_info(self) -> list[Any]:
        return []

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        return sym.Dropout(inputs, p=self.dropout) if self.dropout else inputs, states

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> tuple[Any, Any]:
        inputs = in_form(inputs, length, layout, merge_outputs)
        return self(inputs, []) if isinstance(inputs, Symbol) else super().unroll(length, inputs, [], layout)


class ModifierCell(BaseRNNCell):
    """The base of cells that change what another one does. They have its variables and its states."""

    def __init__(self, base_cell: BaseRNNCell) -> None:
        super().__init__("", base_cell.params)
        self.base_cell, base_cell._modified = base_cell, True

    @property
    def state_info(self) -> list[Any]:
        return self.base_cell.state_info

    def reset(self) -> None:
        super().reset()
        self.base_cell.reset()

    def begin_state(self, func: Any = sym.zeros, *, init_sym: Any = None, **kwargs: Any) -> list[Symbol]:
        """`init_sym` is another name of `func`."""
        self.base_cell._modified = False
        try:
            return self.base_cell.begin_state(func=init_sym or func, **kwargs)
        finally:
            self.base_cell._modified = True

    def unpack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        return self.base_cell.unpack_weights(args)

    def pack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        return self.base_cell.pack_weights(args)


class ZoneoutCell(ModifierCell):
    """In training, each element of the output and of the states keeps its last value, with the given chances."""

    def __init__(self, base_cell: BaseRNNCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        if type(base_cell).__call__ is BaseRNNCell.__call__:
            raise ValueError(f"Zoneout needs single steps, which a {type(base_cell).__name__} does not take.")
        super().__init__(base_cell)
        self.zoneout_outputs, self.zoneout_states = zoneout_outputs, zoneout_states
        self.prev_output: Any = None

    def reset(self) -> None:
        super().reset()
        self.prev_output = None

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        output, new_states = self.base_cell(inputs, states)
        previous = sym.zeros_like(output) if self.prev_output is None else self.prev_output
        self.prev_output = zoned_out(sym, output, previous, self.zoneout_outputs)
        return self.prev_output, [
            zoned_out(sym, new, old, self.zoneout_states) for new, old in zip(new_states, states, strict=True)
        ]


class ResidualCell(ModifierCell):
    """Adds the input to the cell's output."""

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        output, states = self.base_cell(inputs, states)
        return _plus(output, inputs), states

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> tuple[Any, Any]:
        self.reset()
        states = self.begin_state() if begin_state is None else begin_state
        outputs, states = self.base_cell.unroll(length, inputs, states, layout, merge_outputs)
        inputs = in_form(inputs, length, layout, isinstance(outputs, Symbol))
        return _plus(outputs, inputs) if isinstance(outputs, Symbol) else list(map(_plus, outputs, inputs)), states


def _plus(output: Symbol, inputs: Symbol) -> Symbol:
    return sym.elemwise_add(output, inputs, name=f"{output.name}_plus_residual")
