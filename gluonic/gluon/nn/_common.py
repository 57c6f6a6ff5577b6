"""What the layers share: declaring parameters, checking a window's arguments, and the pieces of reprs."""

import operator
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, TypeAlias

import numpy as np

from gluonic.gluon.base_block import Block
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.parameter import Parameter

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

    def _window(self, kernel_size: _Sizes, strides: _Sizes, dilation: _Sizes, padding: _Sizes) -> dict[str, Any]:
        """Return a convolution's window as its operator's attributes."""
        return {
            "kernel": self._per_axis("kernel_size", kernel_size),
            "stride": self._per_axis("strides", strides),
            "dilate": self._per_axis("dilation", dilation),
            "pad": self._per_axis("padding", padding),
        }

    def _check_groups(self, groups: int, channels: int, in_channels: int) -> None:
        if groups < 1 or channels % groups or max(in_channels, 0) % groups:
            raise ValueError(
                f"{type(self).__name__}: groups is {groups}: it must divide channels ({channels}) and in_channels."
            )


def _declare(layer: Block, name: str, shape: tuple[int, ...], init: Any, **kwargs: Any) -> Parameter:
    """Make a layer's parameter, or find the shared one. Its sizes of 0 come from the first input."""
    return layer.params.get(name, shape=shape, init=init, allow_deferred_init=True, **kwargs)


def _size(parameter: Parameter, axis: int) -> int | None:
    """One size of a parameter, as a layer's repr shows it."""
    return (parameter.shape[axis] or None) if parameter.shape else None


def _convolution_repr(layer: Any, mapping: str, options: Mapping[str, Any]) -> str:
    parts = [
        f"{mapping}, kernel_size={options['kernel']}, stride={options['stride']}",
        any(options["pad"]) and f"padding={options['pad']}",
        set(options["dilate"]) != {1} and f"dilation={options['dilate']}",
        options["num_group"] != 1 and f"groups={options['num_group']}",
        options["no_bias"] and "bias=False",
        layer.act,
    ]
    return f"{type(layer).__name__}({', '.join(str(part) for part in parts if part)})"
