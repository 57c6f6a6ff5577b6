"""Layers that slide a window over one, two or three spatial axes."""

import operator
from collections.abc import Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.nn.activations import _optional_activation
from gluonic.gluon.nn.basic_layers import _declare, _size

__all__ = [
    "AvgPool1D",
    "AvgPool2D",
    "AvgPool3D",
    "Conv1D",
    "Conv2D",
    "Conv3D",
    "GlobalAvgPool1D",
    "GlobalAvgPool2D",
    "GlobalAvgPool3D",
    "GlobalMaxPool1D",
    "GlobalMaxPool2D",
    "GlobalMaxPool3D",
    "MaxPool1D",
    "MaxPool2D",
    "MaxPool3D",
]

_Sizes: TypeAlias = int | Sequence[int]  # one number for all spatial axes, or one for each


class _Windowed(HybridBlock):
    """A layer whose subclasses differ only in `_spatial_axes`. Its `layout` has the channels first by default."""

    _spatial_axes: ClassVar[str]

    def _per_axis(self, argument: str, sizes: Any) -> tuple[int, ...]:
        rank = len(self._spatial_axes)
        each = tuple(map(operator.index, sizes if np.iterable(sizes) else [sizes] * rank))
        if len(each) != rank:
            raise ValueError(f"{type(self).__name__}: {argument} is {sizes}: give one number, or {rank} in a tuple.")
        return each

    def _checked_layout(self, layout: str | None) -> str:
        first, last = f"NC{self._spatial_axes}", f"N{self._spatial_axes}C"
        if layout not in (None, first, last):
            raise ValueError(f"{type(self).__name__}: layout is {layout!r}: use {first!r} or {last!r}.")
        return layout or first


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
        if groups < 1 or channels % groups or max(in_channels, 0) % groups:
            raise ValueError(
                f"{type(self).__name__}: groups is {groups}: it must divide channels ({channels}) and in_channels."
            )
        kernel, layout = self._per_axis("kernel_size", kernel_size), self._checked_layout(layout)
        self._channels, self._in_channels = channels, in_channels
        self._kwargs: dict[str, Any] = {
            "kernel": kernel,
            "stride": self._per_axis("strides", strides),
            "dilate": self._per_axis("dilation", dilation),
            "pad": self._per_axis("padding", padding),
            "num_filter": channels,
            "num_group": groups,
            "no_bias": not use_bias,
            "layout": layout,
        }
        shape = [channels, *kernel]
        shape.insert(layout.index("C"), in_channels // groups)
        self.weight = _declare(self, "weight", tuple(shape), weight_initializer)
        self.bias = _declare(self, "bias", (channels,), bias_initializer) if use_bias else None
        with self.name_scope():
            self.act = _optional_activation(activation)

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        out = F.Convolution(x, weight, bias, name="fwd", **self._kwargs)
        return out if self.act is None else self.act(out)

    def __repr__(self) -> str:
        options = self._kwargs
        parts = [
            f"{_size(self.weight, options['layout'].index('C'))} -> {_size(self.weight, 0)}",
            f"kernel_size={options['kernel']}, stride={options['stride']}",
            any(options["pad"]) and f"padding={options['pad']}",
            set(options["dilate"]) != {1} and f"dilation={options['dilate']}",
            options["num_group"] != 1 and f"groups={options['num_group']}",
            self.bias is None and "bias=False",
            self.act,
        ]
        return f"{type(self).__name__}({', '.join(str(part) for part in parts if part)})"

    def _alias(self) -> str:
        return "conv"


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
