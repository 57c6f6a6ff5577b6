"""Plain, LSTM and GRU cells over dense products."""

from collections.abc import Sequence
from typing import Any, ClassVar

from gluonic._formats.rnn import GATES
from gluonic._graph.cells import Step
from gluonic.gluon.nn._common import _declare, _size
from gluonic.gluon.parameter import Parameter
from gluonic.gluon.rnn._base import HybridRecurrentCell
from gluonic.gluon.rnn._sequences import is_merged

_ACTIVATIONS = ("tanh", "relu", "sigmoid", "softsign", "softrelu")


class GatedCell(HybridRecurrentCell):
    """A cell whose gates come from one product with the input and one with the state."""

    _MODE: ClassVar[str] = "rnn_tanh"
    _hidden_size: int
    _activation: Any = "tanh"
    _recurrent_activation: Any = "sigmoid"
    _channel_axis = 1
    i2h_weight: Parameter

    def state_info(self, batch_size: int = 0) -> list[Any]:
        return [{"shape": (batch_size, self._hidden_size), "__layout__": "NC"} for _ in range(self._state_count)]

    def hybrid_forward(
        self, F: Any, inputs: Any, states: Any, i2h_weight: Any, h2h_weight: Any, i2h_bias: Any, h2h_bias: Any
    ) -> Any:
        step, i2h, h2h = self._begin_step(F, inputs, states, (i2h_weight, i2h_bias), (h2h_weight, h2h_bias))
        if self._MODE == "lstm":
            new_states = step.lstm(i2h, h2h, states[1])
        else:
            new_states = step.gru(i2h, h2h, states[0]) if self._MODE == "gru" else step.plain(i2h, h2h)
        return new_states[0], new_states

    def __repr__(self) -> str:
        return f"{type(self).__name__}({_size(self.i2h_weight, self._channel_axis)} -> {self._rows}{self._details()})"

    @property
    def _rows(self) -> int:
        return len(GATES[self._MODE]) * self._hidden_size

    @property
    def _state_count(self) -> int:
        return 2 if self._MODE == "lstm" else 1

    def _details(self) -> str:
        return ""

    def _alias(self) -> str:
        return self._MODE.partition("_")[0]

    def _declare_all(self, shapes: dict[str, tuple[int, ...]], initializers: Sequence[Any]) -> None:
        if self._hidden_size < 1:
            raise ValueError(f"{type(self).__name__} needs at least one hidden unit, not {self._hidden_size}.")
        shapes = shapes | {"i2h_bias": (self._rows,), "h2h_bias": (self._rows,)}
        for (name, shape), init in zip(shapes.items(), initializers, strict=True):
            setattr(self, name, _declare(self, name, shape, init))

    def _declare_dense(self, hidden_size: int, input_size: int, *initializers: Any) -> None:
        self._hidden_size, self._input_size = hidden_size, input_size
        shapes: dict[str, Any] = {"i2h_weight": (self._rows, input_size), "h2h_weight": (self._rows, hidden_size)}
        self._declare_all(shapes, initializers)

    def _begin_step(self, F: Any, inputs: Any, states: Any, i2h: Any, h2h: Any) -> tuple[Step, Any, Any]:
        if states is None or is_merged(states) or len(states) != self._state_count:
            raise ValueError(
                f"{type(self).__name__} takes its {self._state_count} states as a list: see begin_state()."
            )
        step = Step(F, f"t{self._counter}_", self._activation, self._recurrent_activation, self._channel_axis)
        return step, self._product(step, "i2h", inputs, *i2h), self._product(step, "h2h", states[0], *h2h)

    def _product(self, step: Step, kind: str, x: Any, weight: Any, bias: Any) -> Any:
        return step.F.FullyConnected(x, weight, bias, num_hidden=self._rows, name=step.name + kind)

    def _size_for(self, i: int, x: Any, is_bidirect: bool) -> None:
        own, shape = self.state_info(1)[0]["shape"], list(self.i2h_weight.shape or ())
        axis = self._channel_axis
        if shape[axis] <= 0:  # higher in a stack, 2.0 takes the cell below to be like this one
            shape[axis] = own[axis] * (1 + bool(is_bidirect)) if i else x.shape[axis - len(own)]
            self.i2h_weight.shape = tuple(shape)


class RNNCell(GatedCell):
    """Elman's cell: `h = activation(W x + b + U h + c)`."""

    def __init__(
        self,
        hidden_size: int,
        activation: Any = "tanh",
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._activation = activation
        weights = i2h_weight_initializer, h2h_weight_initializer
        self._declare_dense(hidden_size, input_size, *weights, i2h_bias_initializer, h2h_bias_initializer)

    def _details(self) -> str:
        return f", {self._activation}"


class _WithGates(GatedCell):
    def __init__(
        self,
        hidden_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: Any = None,
        params: Any = None,
        activation: Any = "tanh",
        recurrent_activation: Any = "sigmoid",
    ) -> None:
        if prefix in _ACTIVATIONS or callable(prefix):  # 2.0 has the activations in these two places
            activation, recurrent_activation, prefix, params = prefix, params or recurrent_activation, None, None
        super().__init__(prefix, params)
        self._activation, self._recurrent_activation = activation, recurrent_activation
        weights = i2h_weight_initializer, h2h_weight_initializer
        self._declare_dense(hidden_size, input_size, *weights, i2h_bias_initializer, h2h_bias_initializer)


class LSTMCell(_WithGates):
    """Long short-term memory. Its states are the output and the memory; its gates input, forget, cell and output."""

    _MODE = "lstm"


class GRUCell(_WithGates):
    """A gated recurrent unit, whose reset gate applies after the product with the state."""

    _MODE = "gru"


class LSTMPCell(GatedCell):
    """An LSTM whose output, which is also its first state, is projected to `projection_size`."""

    _MODE = "lstm"

    def __init__(
        self,
        hidden_size: int,
        projection_size: int,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        h2r_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        input_size: int = 0,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size, self._projection_size, self._input_size = hidden_size, projection_size, input_size
        shapes: dict[str, Any] = {
            "i2h_weight": (self._rows, input_size),
            "h2h_weight": (self._rows, projection_size),
            "h2r_weight": (projection_size, hidden_size),
        }
        weights = i2h_weight_initializer, h2h_weight_initializer, h2r_weight_initializer
        self._declare_all(shapes, (*weights, i2h_bias_initializer, h2h_bias_initializer))

    def state_info(self, batch_size: int = 0) -> list[Any]:
        sizes = self._projection_size, self._hidden_size
        return [{"shape": (batch_size, size), "__layout__": "NC"} for size in sizes]

    def hybrid_forward(  # type: ignore[override]
        self,
        F: Any,
        inputs: Any,
        states: Any,
        i2h_weight: Any,
        h2h_weight: Any,
        h2r_weight: Any,
        i2h_bias: Any,
        h2h_bias: Any,
    ) -> Any:
        step, i2h, h2h = self._begin_step(F, inputs, states, (i2h_weight, i2h_bias), (h2h_weight, h2h_bias))
        hidden, memory = step.lstm(i2h, h2h, states[1], out="hidden")
        out = F.FullyConnected(
            hidden, h2r_weight, num_hidden=self._projection_size, no_bias=True, name=f"{step.name}out"
        )
        return out, [out, memory]

    def _details(self) -> str:
        return f" -> {self._projection_size}"

    def _alias(self) -> str:
        return "lstmp"
