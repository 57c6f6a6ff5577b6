"""Plain, LSTM and GRU cells, over dense or convolutional products."""

import functools
from collections.abc import Sequence
from typing import Any

from gluonic import symbol as sym
from gluonic._formats.rnn import GATES
from gluonic._graph.cells import Step
from gluonic.initializer import LSTMBias
from gluonic.rnn._base import BaseRNNCell, RNNParams
from gluonic.symbol.symbol import Symbol

_LEAKY = functools.partial(sym.LeakyReLU, act_type="leaky", slope=0.2)


class _Gated(BaseRNNCell):
    """A cell whose gates come from one product with the input and one with the state."""

    _MODE = "rnn_tanh"
    _activation: Any = "tanh"
    _channel_axis = 1

    def _declare(self, num_hidden: int, **inits: Any) -> None:
        self._num_hidden = num_hidden
        names = "i2h_weight", "i2h_bias", "h2h_weight", "h2h_bias"
        self._iW, self._iB, self._hW, self._hB = (self.params.get(name, init=inits.get(name)) for name in names)

    @property
    def _gate_names(self) -> tuple[str, ...]:
        return GATES[self._MODE]

    @property
    def state_info(self) -> list[Any]:
        return [self._one_state() for _ in range(2 if self._MODE == "lstm" else 1)]

    def _one_state(self) -> dict[str, Any]:
        return {"shape": (0, self._num_hidden), "__layout__": "NC"}

    def _products(self, inputs: Symbol, state: Symbol, name: str) -> tuple[Symbol, Symbol]:
        units, name = self._num_hidden * len(self._gate_names), name + "_" * (self._MODE == "gru")
        i2h = sym.FullyConnected(inputs, self._iW, self._iB, num_hidden=units, name=f"{name}i2h")
        return i2h, sym.FullyConnected(state, self._hW, self._hB, num_hidden=units, name=f"{name}h2h")

    def __call__(self, inputs: Any, states: Any) -> tuple[Any, Any]:
        self._counter += 1
        step = Step(sym, f"{self._prefix}t{self._counter}_", self._activation, channel_axis=self._channel_axis)
        new_states = self._advance(step, *self._products(inputs, states[0], step.name), states)
        return new_states[0], new_states

    def _advance(self, step: Step, i2h: Symbol, h2h: Symbol, states: Sequence[Symbol]) -> list[Symbol]:
        return step.plain(i2h, h2h)


class _LSTM(_Gated):
    _MODE = "lstm"

    def _advance(self, step: Step, i2h: Symbol, h2h: Symbol, states: Sequence[Symbol]) -> list[Symbol]:
        return step.lstm(i2h, h2h, states[1])


class _GRU(_Gated):
    _MODE = "gru"

    def _advance(self, step: Step, i2h: Symbol, h2h: Symbol, states: Sequence[Symbol]) -> list[Symbol]:
        return step.gru(i2h, h2h, states[0], infix="_")


class RNNCell(_Gated):
    """Elman's cell: `h = activation(W x + b + U h + c)`."""

    def __init__(
        self, num_hidden: int, activation: Any = "tanh", prefix: str = "rnn_", params: RNNParams | None = None
    ) -> None:
        super().__init__(prefix, params)
        self._activation = activation
        self._declare(num_hidden)


class LSTMCell(_LSTM):
    """Long short-term memory. Its states are the output and the memory. The forget gate starts at `forget_bias`."""

    def __init__(
        self, num_hidden: int, prefix: str = "lstm_", params: RNNParams | None = None, forget_bias: float = 1.0
    ) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden, i2h_bias=LSTMBias(forget_bias))


class GRUCell(_GRU):
    """A gated recurrent unit, whose reset gate applies after the product with the state."""

    def __init__(self, num_hidden: int, prefix: str = "gru_", params: RNNParams | None = None) -> None:
        super().__init__(prefix, params)
        self._declare(num_hidden)


class BaseConvRNNCell(_Gated):
    """The base of cells whose products are convolutions. `input_shape` is one step's, with the batch axis."""

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int],
        h2h_dilate: Sequence[int],
        i2h_kernel: Sequence[int],
        i2h_stride: Sequence[int],
        i2h_pad: Sequence[int],
        i2h_dilate: Sequence[int],
        i2h_weight_initializer: Any,
        h2h_weight_initializer: Any,
        i2h_bias_initializer: Any,
        h2h_bias_initializer: Any,
        activation: Any,
        prefix: str = "",
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        if not all(size % 2 for size in h2h_kernel):
            raise ValueError(f"h2h_kernel is {h2h_kernel}: its sizes must be odd, so that the state keeps its shape.")
        super().__init__(prefix, params)
        self._activation, self._conv_layout, self._channel_axis = activation, conv_layout, conv_layout.index("C")
        padding = tuple(step * (size - 1) // 2 for size, step in zip(h2h_kernel, h2h_dilate, strict=True))
        self._i2h: dict[str, Any] = {"kernel": i2h_kernel, "stride": i2h_stride, "pad": i2h_pad, "dilate": i2h_dilate}
        self._h2h: dict[str, Any] = {"kernel": h2h_kernel, "pad": padding, "dilate": h2h_dilate}
        trial = sym.Convolution(sym.var("data"), num_filter=num_hidden, layout=conv_layout, name="trial", **self._i2h)
        self._state_shape = (0, *trial.infer_shape(data=(1, *input_shape[1:]))[1][0][1:])
        weights = {"i2h_weight": i2h_weight_initializer, "h2h_weight": h2h_weight_initializer}
        self._declare(num_hidden, **weights, i2h_bias=i2h_bias_initializer, h2h_bias=h2h_bias_initializer)

    def _one_state(self) -> dict[str, Any]:
        return {"shape": self._state_shape, "__layout__": self._conv_layout}

    def _products(self, inputs: Symbol, state: Symbol, name: str) -> tuple[Symbol, Symbol]:
        common: dict[str, Any] = {"num_filter": self._num_hidden * len(self._gate_names), "layout": self._conv_layout}
        i2h = sym.Convolution(inputs, self._iW, self._iB, name=f"{name}i2h", **common, **self._i2h)
        return i2h, sym.Convolution(state, self._hW, self._hB, name=f"{name}h2h", **common, **self._h2h)


class _ConvCell(BaseConvRNNCell):
    """The defaults: 3 by 3 kernels that keep the size, a leaky ReLU, and the class's name as the prefix."""

    _DEFAULT_PREFIX: str

    def __init__(
        self,
        input_shape: Sequence[int],
        num_hidden: int,
        h2h_kernel: Sequence[int] = (3, 3),
        h2h_dilate: Sequence[int] = (1, 1),
        i2h_kernel: Sequence[int] = (3, 3),
        i2h_stride: Sequence[int] = (1, 1),
        i2h_pad: Sequence[int] = (1, 1),
        i2h_dilate: Sequence[int] = (1, 1),
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        activation: Any = _LEAKY,
        prefix: str | None = None,
        params: RNNParams | None = None,
        conv_layout: str = "NCHW",
    ) -> None:
        super().__init__(
            input_shape, num_hidden, h2h_kernel, h2h_dilate, i2h_kernel, i2h_stride, i2h_pad, i2h_dilate,
            i2h_weight_initializer, h2h_weight_initializer, i2h_bias_initializer, h2h_bias_initializer, activation,
            self._DEFAULT_PREFIX if prefix is None else prefix, params, conv_layout,
        )  # fmt: skip


class ConvRNNCell(_ConvCell):
    """`RNNCell` with convolutions."""

    _DEFAULT_PREFIX = "ConvRNN_"


class ConvLSTMCell(_ConvCell, _LSTM):
    """`LSTMCell` with convolutions."""

    _DEFAULT_PREFIX = "ConvLSTM_"


class ConvGRUCell(_ConvCell, _GRU):
    """`GRUCell` with convolutions."""

    _DEFAULT_PREFIX = "ConvGRU_"
