"""Dropout between cells, and cells that change what another one does."""

import numbers
import weakref
from collections.abc import Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic._ext.modes import current_trace
from gluonic._graph.cells import time_axis, zoned_out
from gluonic.gluon.parameter_dict import ParameterDict
from gluonic.gluon.rnn._base import HybridRecurrentCell, RecurrentCell
from gluonic.gluon.rnn._composites import BidirectionalCell
from gluonic.gluon.rnn._sequences import as_outputs, front_end, in_form, is_merged


def checked_chance(block: object, name: str, chance: Any) -> float:
    if not isinstance(chance, numbers.Real) or not 0 <= float(chance) <= 1:
        raise ValueError(f"{type(block).__name__}: {name} is {chance!r}: it must be a number from 0 to 1.")
    return chance  # type: ignore[return-value]


class DropoutCell(HybridRecurrentCell):
    """Dropout on the inputs, with one mask along `axes`. It has no state."""

    def __init__(self, rate: float, axes: Sequence[int] = (), prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self._rate, self._axes = checked_chance(self, "rate", rate), axes

    def state_info(self, batch_size: int = 0) -> list[Any]:
        return []

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        if self._rate:
            inputs = F.Dropout(inputs, p=self._rate, axes=self._axes, name=f"t{self._counter}_fwd")
        return inputs, states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, Any]:
        self.reset()
        inputs = in_form(inputs, length, layout, merge_outputs)
        outputs = self(inputs, [])[0] if is_merged(inputs) else [self(step, [])[0] for step in inputs]
        return as_outputs(outputs, length, layout, is_merged(inputs), valid_length), []

    def __repr__(self) -> str:
        return f"{type(self).__name__}(rate={self._rate}, axes={self._axes})"

    def _alias(self) -> str:
        return "dropout"


class ModifierCell(HybridRecurrentCell):
    """The base of cells that change what `base_cell` does. They have its parameters and its states."""

    def __init__(self, base_cell: RecurrentCell) -> None:
        if not isinstance(base_cell, RecurrentCell):
            raise TypeError(f"{type(self).__name__} wraps a cell such as LSTMCell, not a {type(base_cell).__name__}.")
        super().__init__(prefix=base_cell.prefix + self._alias())
        self.base_cell, base_cell._modified = base_cell, True

    @property
    def params(self) -> ParameterDict:
        return self.base_cell.params

    def state_info(self, batch_size: int = 0) -> list[Any]:
        return self.base_cell.state_info(batch_size)

    def begin_state(self, func: Any = nd.zeros, **kwargs: Any) -> list[Any]:  # type: ignore[override]
        """Return the base cell's first states. As with other cells, the batch size may come first."""
        if callable(func):
            return self.base_cell.begin_state(func=func, **kwargs)
        return self.base_cell.begin_state(batch_size=func, **kwargs)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self.base_cell})"

    def _output_shape(self) -> tuple[int, ...] | None:
        return self.base_cell._output_shape()


class _Remembering(ModifierCell):
    """A modifier that keeps arrays or symbols from step to step, until `reset`."""

    _remembers_steps = True
    _KEPT: tuple[str, ...]
    _kept_for: Any = None

    def reset(self) -> None:
        super().reset()
        self._forget()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | dict.fromkeys((*self._KEPT, "_kept_for"))

    def _forget(self) -> None:
        vars(self).update(dict.fromkeys(self._KEPT))

    def _forget_other_graphs(self, F: Any) -> None:
        """What was kept in one graph, or outside any, means nothing in the next."""
        trace = current_trace()
        setting = F if trace is None else weakref.ref(trace)
        if setting != self._kept_for:
            self._forget()
            self._kept_for = setting

    def _require_single_steps(self, purpose: str) -> None:
        if any(isinstance(block, BidirectionalCell) for block in self._walk_blocks()):
            raise ValueError(f"{purpose} needs single steps: apply it to the two cells inside the BidirectionalCell.")


class ZoneoutCell(_Remembering):
    """In training, each element of the output and of the states keeps its last value, with the given chances."""

    _KEPT = ("_prev_output",)
    _prev_output: Any

    def __init__(self, base_cell: RecurrentCell, zoneout_outputs: float = 0.0, zoneout_states: float = 0.0) -> None:
        super().__init__(base_cell)
        self._require_single_steps("Zoneout")
        self.zoneout_outputs = checked_chance(self, "zoneout_outputs", zoneout_outputs)
        self.zoneout_states = checked_chance(self, "zoneout_states", zoneout_states)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        self._forget_other_graphs(F)
        output, new_states = self.base_cell(inputs, states)
        if self.zoneout_outputs:
            previous = F.zeros_like(output) if self._prev_output is None else self._prev_output
            self._prev_output = output = zoned_out(F, output, previous, self.zoneout_outputs)
        pairs = zip(new_states, states, strict=True)
        return output, [zoned_out(F, new, old, self.zoneout_states) for new, old in pairs]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out={self.zoneout_outputs}, p_state={self.zoneout_states}, {self.base_cell})"

    def _alias(self) -> str:
        return "zoneout"


class VariationalDropoutCell(_Remembering):
    """Dropout on the inputs, the first state and the outputs, with masks that last until `reset` or `unroll`."""

    _KEPT = ("drop_inputs_mask", "drop_states_mask", "drop_outputs_mask")

    def __init__(
        self, base_cell: RecurrentCell, drop_inputs: float = 0.0, drop_states: float = 0.0, drop_outputs: float = 0.0
    ) -> None:
        super().__init__(base_cell)
        if drop_states:
            self._require_single_steps("Dropout on states")
        self.drop_inputs = checked_chance(self, "drop_inputs", drop_inputs)
        self.drop_states = checked_chance(self, "drop_states", drop_states)
        self.drop_outputs = checked_chance(self, "drop_outputs", drop_outputs)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        self._forget_other_graphs(F)
        if self.drop_states:
            states = [self._masked(F, states[0], "drop_states"), *states[1:]]
        output, states = self.base_cell(self._masked(F, inputs, "drop_inputs"), states)
        return self._masked(F, output, "drop_outputs"), states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, Any]:
        if self.drop_states:
            return super().unroll(length, inputs, begin_state, layout, merge_outputs, valid_length)

        def dropped(sequence: Any, chance: float) -> Any:
            return front_end(sequence).Dropout(sequence, p=chance, axes=(time_axis(layout),)) if chance else sequence

        self.reset()
        inputs = dropped(in_form(inputs, length, layout, True), self.drop_inputs)
        outputs, states = self.base_cell.unroll(length, inputs, begin_state, layout, True, valid_length)
        return in_form(dropped(outputs, self.drop_outputs), length, layout, merge_outputs), states

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p_out = {self.drop_outputs}, p_state = {self.drop_states})"

    def _masked(self, F: Any, x: Any, kind: str) -> Any:
        if not getattr(self, kind):
            return x
        if getattr(self, f"{kind}_mask") is None:
            setattr(self, f"{kind}_mask", F.Dropout(F.ones_like(x), p=getattr(self, kind)))
        return x * getattr(self, f"{kind}_mask")

    def _alias(self) -> str:
        return "vardrop"


class ResidualCell(ModifierCell):
    """Adds the input to the cell's output."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        output, states = self.base_cell(inputs, states)
        return F.elemwise_add(output, inputs, name=f"t{self._counter}_fwd"), states

    def unroll(
        self,
        length: int,
        inputs: Any,
        begin_state: Any = None,
        layout: str = "NTC",
        merge_outputs: bool | None = None,
        valid_length: Any = None,
    ) -> tuple[Any, Any]:
        self.reset()
        outputs, states = self.base_cell.unroll(length, inputs, begin_state, layout, merge_outputs, valid_length)
        inputs, add = (
            as_outputs(inputs, length, layout, is_merged(outputs), valid_length),
            front_end(outputs).elemwise_add,
        )
        return add(outputs, inputs) if is_merged(outputs) else list(map(add, outputs, inputs)), states
