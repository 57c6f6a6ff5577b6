"""Cells made of several others: stacks, and pairs that run in both directions."""

from collections.abc import Iterator
from typing import Any

from gluonic import ndarray as nd
from gluonic.gluon.rnn._base import HybridRecurrentCell, RecurrentCell
from gluonic.gluon.rnn._sequences import front_end, in_form, is_merged, reversed_steps


class _Several(RecurrentCell):
    """Its states are those of its cells, in one list."""

    def state_info(self, batch_size: int = 0) -> list[Any]:
        return [info for cell in self._cells() for info in cell.state_info(batch_size)]

    def begin_state(self, *args: Any, **kwargs: Any) -> list[Any]:
        return [state for cell in self._cells() for state in cell.begin_state(*args, **kwargs)]

    def _with_states(self, states: Any) -> Iterator[tuple[Any, list[Any]]]:
        cells = self._cells()
        counts = [len(cell.state_info()) for cell in cells]
        if states is None or is_merged(states) or len(states) != sum(counts):
            raise ValueError(f"{type(self).__name__} takes its {sum(counts)} states as one list: see begin_state().")
        unused = iter(states)
        for cell, count in zip(cells, counts, strict=True):
            yield cell, [next(unused) for _ in range(count)]


class _Stack(_Several):
    def add(self, cell: RecurrentCell, *more: RecurrentCell) -> None:
        """Put cells on top."""
        for each in (cell, *more):
            if not isinstance(each, RecurrentCell):
                raise TypeError(f"{type(self).__name__} stacks cells such as LSTMCell, not a {type(each).__name__}.")
            self.register_child(each)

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
        inputs, last_states = in_form(inputs, length, layout, None), []
        for place, (cell, own) in enumerate(self._with_states(self._first_states(begin_state, inputs, layout)), 1):
            merged = merge_outputs if place == len(self) else None
            inputs, own = cell.unroll(
                length, inputs=inputs, begin_state=own, layout=layout, merge_outputs=merged, valid_length=valid_length
            )
            last_states.extend(own)
        return inputs, last_states

    def __len__(self) -> int:
        return len(self._children)

    def __getitem__(self, index: int | str) -> Any:
        return self._children[index] if isinstance(index, str) else self._cells()[index]

    def __repr__(self) -> str:
        cells = (f"({key}): " + repr(cell).replace("\n", "\n  ") for key, cell in self._children.items())
        return "{}(\n{}\n)".format(type(self).__name__, "\n".join(cells))

    def _step(self, inputs: Any, states: Any) -> tuple[Any, list[Any]]:
        new_states = []
        for cell, own in self._with_states(states):
            inputs, own = cell(inputs, own)
            new_states.extend(own)
        return inputs, new_states

    def _size_for(self, i: int, x: Any, is_bidirect: bool) -> None:
        for cell in self._cells():
            cell.infer_shape(i, x, is_bidirect)
            if shape := cell._output_shape():
                i, x = 0, nd.zeros(shape)

    def _output_shape(self) -> tuple[int, ...] | None:
        return next(filter(None, (cell._output_shape() for cell in reversed(self._cells()))), None)


class SequentialRNNCell(_Stack):
    """A stack of cells, each of which takes the output of the one below."""

    def forward(self, inputs: Any, states: Any) -> Any:
        return self._step(inputs, states)

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        return self._step(inputs, states)


class HybridSequentialRNNCell(_Stack, HybridRecurrentCell):
    """A stack of cells, each of which takes the output of the one below. `hybridize()` compiles their step as one."""

    def hybrid_forward(self, F: Any, inputs: Any, states: Any) -> Any:
        return self._step(inputs, states)


class BidirectionalCell(_Several, HybridRecurrentCell):
    """Runs `l_cell` forwards and `r_cell` backwards, and joins their outputs. It unrolls, but takes no single steps."""

    def __init__(self, l_cell: RecurrentCell, r_cell: RecurrentCell, output_prefix: str = "bi_") -> None:
        super().__init__(prefix="")
        self.l_cell, self.r_cell, self._output_prefix = l_cell, r_cell, output_prefix

    def __call__(self, inputs: Any, states: Any) -> Any:
        raise NotImplementedError("A BidirectionalCell needs the whole sequence: use unroll().")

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
        steps = in_form(inputs, length, layout, False)
        (left, left_states), (right, right_states) = self._with_states(self._first_states(begin_state, steps, layout))
        ahead, left_states = left.unroll(length, steps, left_states, layout, merge_outputs, valid_length)
        backwards = reversed_steps(steps, valid_length)
        back, right_states = right.unroll(length, backwards, right_states, layout, False, valid_length)
        back, F = in_form(reversed_steps(back, valid_length), length, layout, is_merged(ahead)), front_end(steps)
        if is_merged(ahead):
            outputs = F.concat(ahead, back, dim=2, name=f"{self._output_prefix}out")
        else:
            pairs = enumerate(zip(ahead, back, strict=True))
            outputs = [F.concat(*pair, dim=1, name=f"{self._output_prefix}t{time}") for time, pair in pairs]
        return outputs, [*left_states, *right_states]

    def __repr__(self) -> str:
        return f"{type(self).__name__}(forward={self.l_cell}, backward={self.r_cell})"

    def _output_shape(self) -> tuple[int, ...] | None:
        left, right = self.l_cell._output_shape(), self.r_cell._output_shape()
        return (1, left[1] + right[1], *left[2:]) if left and right else None
