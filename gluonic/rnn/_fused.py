"""Whole recurrent layers as one `RNN` operator."""

from collections.abc import Mapping
from typing import Any

from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._formats.rnn import GATES, Packing
from gluonic._graph.cells import time_axis
from gluonic.initializer import FusedRNN
from gluonic.ndarray.ndarray import NDArray
from gluonic.rnn._base import BaseRNNCell, RNNParams, in_form
from gluonic.rnn._cells import GRUCell, LSTMCell, RNNCell
from gluonic.rnn._composites import BidirectionalCell, DropoutCell, SequentialRNNCell


class FusedRNNCell(BaseRNNCell):
    """Stacked layers of one `mode`: 'rnn_relu', 'rnn_tanh', 'lstm' or 'gru'. It is faster, but takes no single steps.

    `unroll` returns the last states only with `get_next_state`.
    """

    def __init__(
        self,
        num_hidden: int,
        num_layers: int = 1,
        mode: str = "lstm",
        bidirectional: bool = False,
        dropout: float = 0.0,
        get_next_state: bool = False,
        forget_bias: float = 1.0,
        prefix: str | None = None,
        params: RNNParams | None = None,
    ) -> None:
        if mode not in GATES:
            raise ValueError(f"FusedRNNCell: mode is {mode!r}: use one of {', '.join(GATES)}.")
        super().__init__(f"{mode}_" if prefix is None else prefix, params)
        self._num_hidden, self._num_layers, self._mode, self._bidirectional = (
            num_hidden,
            num_layers,
            mode,
            bidirectional,
        )
        self._dropout, self._get_next_state, self._forget_bias = dropout, get_next_state, forget_bias
        self._packing = Packing(mode, num_layers, num_hidden, bidirectional)
        init = FusedRNN(None, num_hidden, num_layers, mode, bidirectional, forget_bias)
        self._parameter: Any = self.params.get("parameters", init=init)

    @property
    def state_info(self) -> list[Any]:
        shape = (self._num_layers * (1 + self._bidirectional), 0, self._num_hidden)
        return [{"shape": shape, "__layout__": "LNC"} for _ in range(2 if self._mode == "lstm" else 1)]

    def unpack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        args = dict(args)
        parts = self._packing.split_by_gate(args.pop(self._parameter.name))
        return args | {self._prefix + name: part.copy() for name, part in parts.items()}

    def pack_weights(self, args: Mapping[str, NDArray]) -> dict[str, NDArray]:
        args = dict(args)
        first = args[f"{self._prefix}l0_i2h{GATES[self._mode][0]}_weight"]
        vector = nd.zeros(self._packing.size(first.shape[1]), first.context, first.dtype)
        for name, part in self._packing.split_by_gate(vector).items():
            args.pop(self._prefix + name).copyto(part)
        return args | {self._parameter.name: vector}

    def unroll(
        self, length: int, inputs: Any, begin_state: Any = None, layout: str = "NTC", merge_outputs: bool | None = None
    ) -> tuple[Any, Any]:
        self.reset()
        inputs, axis = in_form(inputs, length, layout, True), time_axis(layout)
        hidden, *memory = self.begin_state() if begin_state is None else begin_state
        outputs, *states = sym.RNN(
            sym.swapaxes(inputs, dim1=0, dim2=axis) if axis else inputs,
            self._parameter,
            hidden,
            memory[0] if memory else None,
            state_size=self._num_hidden,
            num_layers=self._num_layers,
            bidirectional=self._bidirectional,
            mode=self._mode,
            p=self._dropout,
            state_outputs=self._get_next_state,
            name=f"{self._prefix}rnn",
        )
        outputs = sym.swapaxes(outputs, dim1=0, dim2=axis) if axis else outputs
        return in_form(outputs, length, layout, merge_outputs), states

    def unfuse(self) -> SequentialRNNCell:
        """Return a stack of plain cells that computes the same. Unpack and pack the weights to move them."""
        stack = SequentialRNNCell()
        for layer in range(self._num_layers):
            cell = self._plain(f"{self._prefix}l{layer}_")
            if self._bidirectional:
                cell = BidirectionalCell(
                    cell, self._plain(f"{self._prefix}r{layer}_"), None, f"{self._prefix}bi_l{layer}_"
                )
            stack.add(cell)
            if self._dropout and layer + 1 < self._num_layers:
                stack.add(DropoutCell(self._dropout, f"{self._prefix}_dropout{layer}_"))
        return stack

    def _plain(self, prefix: str) -> BaseRNNCell:
        if self._mode == "lstm":
            return LSTMCell(self._num_hidden, prefix, forget_bias=self._forget_bias)
        if self._mode == "gru":
            return GRUCell(self._num_hidden, prefix)
        return RNNCell(self._num_hidden, self._mode.removeprefix("rnn_"), prefix)
