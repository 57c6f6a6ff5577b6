"""Convolutions whose taps are moved by the output of a second, ordinary convolution."""

import math
from typing import Any, ClassVar

from gluonic.gluon.nn._common import _convolution_repr, _declare, _size, _Sizes, _Windowed
from gluonic.gluon.nn.activations import _optional_activation

__all__ = ["DeformableConvolution", "ModulatedDeformableConvolution"]


class _Deformable(_Windowed):
    """The offsets start at 0, so that a new layer is an ordinary convolution."""

    _spatial_axes = "HW"
    _op_name: ClassVar[str]
    _numbers_per_tap: ClassVar[int]
    _order_in_files: ClassVar[tuple[str, str]]

    def __init__(
        self,
        channels: int,
        kernel_size: _Sizes = (1, 1),
        strides: _Sizes = (1, 1),
        padding: _Sizes = (0, 0),
        dilation: _Sizes = (1, 1),
        groups: int = 1,
        num_deformable_group: int = 1,
        layout: str = "NCHW",
        use_bias: bool = True,
        in_channels: int = 0,
        activation: str | None = None,
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        offset_weight_initializer: Any = "zeros",
        offset_bias_initializer: Any = "zeros",
        offset_use_bias: bool = True,
        op_name: str | None = None,
        adj: None = None,
        prefix: str | None = None,
        params: Any = None,
    ) -> None:
        super().__init__(prefix, params)
        if layout != "NCHW" or op_name not in (None, self._op_name) or adj is not None:
            raise ValueError(f"{type(self).__name__} has one form: leave layout, op_name and adj at their defaults.")
        if num_deformable_group < 1:
            raise ValueError(f"{type(self).__name__}: num_deformable_group is {num_deformable_group}: use 1 or more.")
        self._check_groups(groups, channels, in_channels)
        shared = {**self._window(kernel_size, strides, dilation, padding), "num_group": groups, "layout": layout}
        self._channels, self._in_channels = channels, in_channels
        self._taps = math.prod(shared["kernel"]) * num_deformable_group
        self._kwargs_offset = {
            **shared,
            "num_filter": self._numbers_per_tap * self._taps,
            "no_bias": not offset_use_bias,
        }
        self._kwargs_deformable_conv = {
            **shared,
            "num_filter": channels,
            "no_bias": not use_bias,
            "num_deformable_group": num_deformable_group,
        }
        banks = {
            "offset": (
                self._weight_shape(self._kwargs_offset),
                offset_weight_initializer,
                offset_use_bias,
                offset_bias_initializer,
            ),
            "deformable_conv": (
                self._weight_shape(self._kwargs_deformable_conv),
                weight_initializer,
                use_bias,
                bias_initializer,
            ),
        }
        for bank in self._order_in_files:
            shape, for_weight, has_bias, for_bias = banks[bank]
            weight, bias = f"{bank}_weight", f"{bank}_bias"
            setattr(self, weight, _declare(self, weight, shape, for_weight))
            setattr(self, bias, _declare(self, bias, shape[:1], for_bias) if has_bias else None)
        with self.name_scope():
            self.act = _optional_activation(activation)

    def hybrid_forward(
        self,
        F: Any,
        x: Any,
        offset_weight: Any,
        deformable_conv_weight: Any,
        offset_bias: Any = None,
        deformable_conv_bias: Any = None,
    ) -> Any:
        moves = self._moves(F, F.Convolution(x, offset_weight, offset_bias, **self._kwargs_offset))
        convolve = getattr(F.contrib, self._op_name)
        out = convolve(
            x, *moves, deformable_conv_weight, deformable_conv_bias, name="fwd", **self._kwargs_deformable_conv
        )
        return out if self.act is None else self.act(out)

    def pre_infer_weight(self) -> tuple[int, ...]:
        """Return the shape of `deformable_conv_weight`, with -1 for what the constructor was not told."""
        return tuple(size or -1 for size in self._weight_shape(self._kwargs_deformable_conv))

    def pre_infer_offset_weight(self) -> tuple[int, ...]:
        """Return the shape of `offset_weight`, with -1 for what the constructor was not told."""
        return tuple(size or -1 for size in self._weight_shape(self._kwargs_offset))

    def _weight_shape(self, options: dict[str, Any]) -> tuple[int, ...]:
        return options["num_filter"], self._in_channels // options["num_group"], *options["kernel"]

    def _moves(self, F: Any, predicted: Any) -> list[Any]:
        """Return the operator's inputs between the data and the weight."""
        return [predicted]


class DeformableConvolution(_Deformable):
    """Convolves images, with each tap of each window moved by a learned offset."""

    _op_name, _numbers_per_tap, _order_in_files = "DeformableConvolution", 2, ("offset", "deformable_conv")

    def __repr__(self) -> str:
        mapping = f"{_size(self._reg_params['deformable_conv_weight'], 1)} -> {self._channels}"
        return _convolution_repr(self, mapping, self._kwargs_deformable_conv)

    def _alias(self) -> str:
        return "deformable_conv"


class ModulatedDeformableConvolution(_Deformable):
    """A `DeformableConvolution` that also learns to scale each tap, by between 0 and 2."""

    _op_name, _numbers_per_tap, _order_in_files = "ModulatedDeformableConvolution", 3, ("deformable_conv", "offset")

    def _alias(self) -> str:
        return "modulated_deformable_conv"

    def _moves(self, F: Any, predicted: Any) -> list[Any]:
        offsets = F.slice_axis(predicted, axis=1, begin=0, end=2 * self._taps)
        return [offsets, F.sigmoid(F.slice_axis(predicted, axis=1, begin=2 * self._taps, end=None)) * 2]
