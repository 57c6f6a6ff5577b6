"""Layers that slide a window over one, two or three spatial axes."""

from typing import Any, ClassVar

import numpy as np

from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.nn._common import _convolution_repr, _declare, _size, _Sizes, _Windowed
from gluonic.gluon.nn.activations import _optional_activation
from gluonic.gluon.nn.deformable import DeformableConvolution, ModulatedDeformableConvolution
from gluonic.gluon.nn.pixel_shuffle import PixelShuffle1D, PixelShuffle2D, PixelShuffle3D
from gluonic.util import api_level

__all__ = [
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "Conv1D",
    "Conv1DTranspose",
    "Conv2D",
    "Conv2DTranspose",
    "Conv3D",
    "Conv3DTranspose",
    "DeformableConvolution",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalAvgPool3D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "GlobalMaxPool3D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
    "ModulatedDeformableConvolution",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "ReflectionPad2D",
]


class _Conv(_Windowed):
    def __init__(
        self,
        channels: int,
        kernel_size: _Sizes,
        strides: _Sizes = 1,
        padding: _Sizes = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._check_groups(groups, channels, in_channels)
        self._channels, self._in_channels = channels, in_channels
        self._kwargs: dict[str, Any] = {
            **self._window(kernel_size, strides, dilation, padding),
            "num_filter": channels,
            "num_group": groups,
            "no_bias": not use_bias,
            "layout": self._checked_layout(layout),
        }
        self.weight = _declare(self, "weight", self._declared_shape(), weight_initializer)
        self.bias = _declare(self, "bias", (channels,), bias_initializer) if use_bias else None
        with self.name_scope():
            self.act = _optional_activation(activation)

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        out = F.Convolution(x, weight, bias, name="fwd", **self._kwargs)
        return out if self.act is None else self.act(out)

    def pre_infer(self) -> tuple[int, ...]:
        """Return the weight's shape as far as the constructor's arguments tell it, with -1 for the rest."""
        return tuple(size or -1 for size in self._declared_shape())

    def __repr__(self) -> str:
        return _convolution_repr(self, self._mapping(), self._kwargs)

    def _alias(self) -> str:
        return "conv"

    def _declared_shape(self) -> tuple[int, ...]:
        return self._weight_shape(self._channels, self._in_channels)

    def _weight_shape(self, whole: int, grouped: int) -> tuple[int, ...]:
        shape = [whole, *self._kwargs["kernel"]]
        shape.insert(self._kwargs["layout"].index("C"), grouped // self._kwargs["num_group"])
        return tuple(shape)

    def _mapping(self) -> str:
        return f"{_size(self.weight, self._kwargs['layout'].index('C'))} -> {_size(self.weight, 0) or 0}"


class _ConvTranspose(_Conv):
    """`output_padding` lengthens the output at its far end, to reach sizes that a stride skips."""

    def __init__(
        self,
        channels: int,
        kernel_size: _Sizes,
        strides: _Sizes = 1,
        padding: _Sizes = 0,
        output_padding: _Sizes = 0,
        dilation: _Sizes = 1,
        groups: int = 1,
        layout: str | None = None,
        activation: str | None = None,
        use_bias: bool = True,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_channels: int = 0,
        **kwargs: Any,
    ) -> None:
        window, parameters = (kernel_size, strides, padding, dilation), (use_bias, weight_initializer, bias_initializer)
        super().__init__(channels, *window, groups, layout, activation, *parameters, in_channels, **kwargs)
        self.outpad = self._kwargs["adj"] = self._per_axis("output_padding", output_padding)

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        out = F.Deconvolution(x, weight, bias, name="fwd", **self._kwargs)
        return out if self.act is None else self.act(out)

    def _declared_shape(self) -> tuple[int, ...]:
        return self._weight_shape(self._in_channels, self._channels)

    def _mapping(self) -> str:
        forwards = super()._mapping()
        return forwards if api_level() == 1 else " -> ".join(reversed(forwards.split(" -> ")))  # 1.9.1 has it backwards


class _Pooling(_Windowed):
    """The stride defaults to the window. With `ceil_mode`, a last window may overhang the input.

    MXNet's layers disagree on the order of `layout` and `ceil_mode`, hence the constructors of the subclasses.
    """

    _pool_type: ClassVar[str]

    def __init__(
        self,
        pool_size: _Sizes = 2,
        strides: _Sizes | None = None,
        padding: _Sizes = 0,
        layout: str | None = None,
        ceil_mode: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        kernel = self._per_axis("pool_size", pool_size)
        self._kwargs: dict[str, Any] = {
            "kernel": kernel,
            "stride": kernel if strides is None else self._per_axis("strides", strides),
            "pad": self._per_axis("padding", padding),
            "global_pool": False,
            "pool_type": self._pool_type,
            "layout": self._checked_layout(layout),
            "pooling_convention": "full" if ceil_mode else "valid",
        }

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Pooling(x, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        options = self._kwargs
        shown = {
            "size": options["kernel"],
            "stride": options["stride"],
            "padding": options["pad"],
            "ceil_mode": options["pooling_convention"] == "full",
            **{name: options[name] for name in ("global_pool", "pool_type", "layout")},
        }
        return f"{type(self).__name__}({', '.join(f'{name}={value}' for name, value in shown.items())})"

    def _alias(self) -> str:
        return "pool"


class _AvgPooling(_Pooling):
    _pool_type = "avg"

    def __init__(
        self,
        pool_size: _Sizes = 2,
        strides: _Sizes | None = None,
        padding: _Sizes = 0,
        ceil_mode: bool = False,
        layout: str | None = None,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)
        self._kwargs["count_include_pad"] = count_include_pad


class _GlobalPooling(_Pooling):
    def __init__(self, layout: str | None = None, **kwargs: Any) -> None:
        super().__init__(1, None, 0, layout, True, **kwargs)
        self._kwargs["global_pool"] = True


class Conv1D(_Conv):
    """Convolves sequences with `channels` learned filters."""

    _spatial_axes = "W"


class Conv2D(_Conv):
    """Convolves images with `channels` learned filters."""

    _spatial_axes = "HW"


class Conv3D(_Conv):
    """Convolves volumes with `channels` learned filters."""

    _spatial_axes = "DHW"


class Conv1DTranspose(_ConvTranspose):
    """Enlarges sequences by the transpose of a `Conv1D`."""

    _spatial_axes = "W"


class Conv2DTranspose(_ConvTranspose):
    """Enlarges images by the transpose of a `Conv2D`."""

    _spatial_axes = "HW"


class Conv3DTranspose(_ConvTranspose):
    """Enlarges volumes by the transpose of a `Conv3D`."""

    _spatial_axes = "DHW"


class MaxPool1D(_Pooling):
    """Takes the maximum of each window of sequences."""

    _spatial_axes, _pool_type = "W", "max"


class MaxPool2D(_Pooling):
    """Takes the maximum of each window of images."""

    _spatial_axes, _pool_type = "HW", "max"


class MaxPool3D(_Pooling):
    """Takes the maximum of each window of volumes."""

    _spatial_axes, _pool_type = "DHW", "max"

    def __init__(
        self,
        pool_size: _Sizes = 2,
        strides: _Sizes | None = None,
        padding: _Sizes = 0,
        ceil_mode: bool = False,
        layout: str = "NCDHW",
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, layout, ceil_mode, **kwargs)


class AvgPool1D(_AvgPooling):
    """Takes the mean of each window of sequences."""

    _spatial_axes = "W"

    def __init__(
        self,
        pool_size: _Sizes = 2,
        strides: _Sizes | None = None,
        padding: _Sizes = 0,
        layout: str = "NCW",
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        **kwargs: Any,
    ) -> None:
        super().__init__(pool_size, strides, padding, ceil_mode, layout, count_include_pad, **kwargs)


class AvgPool2D(_AvgPooling):
    """Takes the mean of each window of images."""

    _spatial_axes = "HW"


class AvgPool3D(_AvgPooling):
    """Takes the mean of each window of volumes."""

    _spatial_axes = "DHW"


class GlobalMaxPool1D(_GlobalPooling):
    """Takes the maximum of each channel of sequences."""

    _spatial_axes, _pool_type = "W", "max"


class GlobalMaxPool2D(_GlobalPooling):
    """Takes the maximum of each channel of images."""

    _spatial_axes, _pool_type = "HW", "max"


class GlobalMaxPool3D(_GlobalPooling):
    """Takes the maximum of each channel of volumes."""

    _spatial_axes, _pool_type = "DHW", "max"


class GlobalAvgPool1D(_GlobalPooling):
    """Takes the mean of each channel of sequences."""

    _spatial_axes, _pool_type = "W", "avg"


class GlobalAvgPool2D(_GlobalPooling):
    """Takes the mean of each channel of images."""

    _spatial_axes, _pool_type = "HW", "avg"


class GlobalAvgPool3D(_GlobalPooling):
    """Takes the mean of each channel of volumes."""

    _spatial_axes, _pool_type = "DHW", "avg"


class ReflectionPad2D(HybridBlock):
    """Surrounds images with their mirror image. `padding` is one width, or eight: before and after each axis."""

    def __init__(self, padding: _Sizes = 0, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        widths: Any = padding if np.iterable(padding) else (0, 0, 0, 0, *[padding] * 4)
        if len(widths) != 8:
            raise ValueError(f"ReflectionPad2D: padding is {padding}: give one number, or two for each of 4 axes.")
        self._padding = tuple(widths)

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.pad(x, mode="reflect", pad_width=self._padding)
