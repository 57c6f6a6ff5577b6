"""Cells whose products are convolutions."""

from collections.abc import Sequence
from typing import Any

from gluonic._graph.cells import Step
from gluonic.gluon.nn._common import _Sizes, _Windowed
from gluonic.gluon.rnn._gated import GatedCell

__all__ = [
    "Conv1DGRUCell",
    "Conv1DLSTMCell",
    "Conv1DRNNCell",
    "Conv2DGRUCell",
    "Conv2DLSTMCell",
    "Conv2DRNNCell",
    "Conv3DGRUCell",
    "Conv3DLSTMCell",
    "Conv3DRNNCell",
]


class _BaseConvRNNCell(GatedCell, _Windowed):
    """`input_shape` is that of one sample's step, in which the channels may be 0. The state's kernel keeps its size."""

    def __init__(
        self,
        input_shape: Sequence[int],
        hidden_channels: int,
        i2h_kernel: _Sizes,
        h2h_kernel: _Sizes,
        i2h_pad: _Sizes = 0,
        i2h_dilate: _Sizes = 1,
        h2h_dilate: _Sizes = 1,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = "zeros",
        h2h_bias_initializer: Any = "zeros",
        conv_layout: str | None = None,
        activation: Any = "tanh",
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        self._hidden_size = self._hidden_channels = hidden_channels
        self._activation, self._conv_layout = activation, self._checked_layout(conv_layout)
        self._channel_axis = self._conv_layout.index("C")
        i2h = {
            "kernel": self._per_axis("i2h_kernel", i2h_kernel),
            "pad": self._per_axis("i2h_pad", i2h_pad),
            "dilate": self._per_axis("i2h_dilate", i2h_dilate),
        }
        h2h = {"kernel": self._per_axis("h2h_kernel", h2h_kernel), "dilate": self._per_axis("h2h_dilate", h2h_dilate)}
        if not all(size % 2 for size in h2h["kernel"]):
            raise ValueError(
                f"{type(self).__name__}: h2h_kernel is {h2h_kernel}: only odd sizes keep the state's shape."
            )
        h2h["pad"] = tuple(step * (size - 1) // 2 for size, step in zip(h2h["kernel"], h2h["dilate"], strict=True))
        self._windows = {"i2h": i2h, "h2h": h2h}

        if len(input_shape) != len(self._conv_layout) - 1:
            raise ValueError(f"{type(self).__name__}: input_shape is {input_shape}: give {self._conv_layout[1:]}.")
        extent = list(input_shape)
        in_channels = extent.pop(self._channel_axis - 1)
        extent = [n + 2 * pad - step * (size - 1) for n, size, pad, step in zip(extent, *i2h.values(), strict=True)]
        if min(extent) < 1:
            raise ValueError(f"{type(self).__name__}: i2h_kernel {i2h_kernel} does not fit input_shape {input_shape}.")
        self._state_shape = self._with_channels(hidden_channels, extent)
        shapes = {
            "i2h_weight": (self._rows, *self._with_channels(in_channels, i2h["kernel"])),
            "h2h_weight": (self._rows, *self._with_channels(hidden_channels, h2h["kernel"])),
        }
        weights = i2h_weight_initializer, h2h_weight_initializer
        self._declare_all(shapes, (*weights, i2h_bias_initializer, h2h_bias_initializer))

    def state_info(self, batch_size: int = 0) -> list[Any]:
        shape = (batch_size, *self._state_shape)
        return [{"shape": shape, "__layout__": self._conv_layout} for _ in range(self._state_count)]

    def _with_channels(self, channels: int, extent: Sequence[int]) -> tuple[int, ...]:
        return (channels, *extent) if self._channel_axis == 1 else (*extent, channels)

    def _product(self, step: Step, kind: str, x: Any, weight: Any, bias: Any) -> Any:
        return step.F.Convolution(
            x,
            weight,
            bias,
            num_filter=self._rows,
            layout=self._conv_layout,
            name=step.name + kind,
            **self._windows[kind],
        )

    def _details(self) -> str:
        return f", {self._activation}, {self._conv_layout}"

    def _alias(self) -> str:
        return f"conv_{super()._alias()}"


class Conv1DRNNCell(_BaseConvRNNCell):
    """`RNNCell` with convolutions over sequences."""

    _spatial_axes = "W"


class Conv2DRNNCell(_BaseConvRNNCell):
    """`RNNCell` with convolutions over images."""

    _spatial_axes = "HW"


class Conv3DRNNCell(_BaseConvRNNCell):
    """`RNNCell` with convolutions over volumes."""

    _spatial_axes = "DHW"


class Conv1DLSTMCell(_BaseConvRNNCell):
    """`LSTMCell` with convolutions over sequences."""

    _MODE = "lstm"
    _spatial_axes = "W"


class Conv2DLSTMCell(_BaseConvRNNCell):
    """`LSTMCell` with convolutions over images."""

    _MODE = "lstm"
    _spatial_axes = "HW"


class Conv3DLSTMCell(_BaseConvRNNCell):
    """`LSTMCell` with convolutions over volumes."""

    _MODE = "lstm"
    _spatial_axes = "DHW"


class Conv1DGRUCell(_BaseConvRNNCell):
    """`GRUCell` with convolutions over sequences."""

    _MODE = "gru"
    _spatial_axes = "W"


class Conv2DGRUCell(_BaseConvRNNCell):
    """`GRUCell` with convolutions over images."""

    _MODE = "gru"
    _spatial_axes = "HW"


class Conv3DGRUCell(_BaseConvRNNCell):
    """`GRUCell` with convolutions over volumes."""

    _MODE = "gru"
    _spatial_axes = "DHW"
