"""Convolution and its two gradients: the choice of a method for each geometry.

Activations are contiguous and channels-last, (N, D, H, W, C). Weights are contiguous in MXNet's order,
(out_channels, in_channels / groups, kD, kH, kW). No result depends on the thread count.

With `gemm.matmul`'s dtypes of words, the summed axis counts words: the input's channels, the output's, or the batch.
"""

from collections.abc import Iterator
from math import prod
from types import SimpleNamespace
from typing import Any, Protocol

import numpy as np
from numpy.typing import DTypeLike

from gluonic._ext.kernels import depthwise, direct, winograd
from gluonic._ext.kernels.gemm import matmul
from gluonic._ext.launch import Launch

Triple = tuple[int, int, int]
Methods = Iterator[Launch]  # each that applies, the likely fastest first


class Geometry(Protocol):
    """The sizes of a convolution. `pad` leads each axis; whatever else lies outside the input is zero too."""

    @property
    def batch(self) -> int: ...
    @property
    def in_channels(self) -> int: ...
    @property
    def out_channels(self) -> int: ...
    @property
    def groups(self) -> int: ...
    @property
    def in_size(self) -> Triple: ...
    @property
    def out_size(self) -> Triple: ...
    @property
    def kernel(self) -> Triple: ...
    @property
    def stride(self) -> Triple: ...
    @property
    def pad(self) -> Triple: ...
    @property
    def dilation(self) -> Triple: ...


def forward(dtype: DTypeLike, geometry: Geometry, **how: Any) -> Methods:
    """Plan `y = relu(correlate(x, w) + bias + addend)`, with the operands and the options of `gemm.matmul`.

    `packed` weights, which must be of one group, are the matrix of (channels x taps, filters) in panels.
    """
    _check(dtype, geometry)
    if _is_empty(geometry) or _is_pointwise(geometry):
        pixels, filters = geometry.batch * prod(geometry.out_size), geometry.out_channels
        depth = 0 if _is_empty(geometry) else geometry.in_channels
        yield matmul(dtype, 1, pixels, filters, depth, (0, depth, 1), (0, 1, depth), **how)
        return
    if _is_float32_3x3(dtype, geometry):
        if winograd.suits(geometry):
            yield winograd.convolve(geometry, **how)
        if depthwise.suits(geometry) and not how.get("addend"):
            yield depthwise.convolve(geometry, **{name: how[name] for name in how.keys() - {"addend", "packed"}})
    yield direct.forward(dtype, geometry, **how)


def data_gradient(dtype: DTypeLike, geometry: Geometry) -> Methods:
    """Plan the gradient of the input, over the operands dy, w and dx."""
    _check(dtype, geometry)
    if _is_empty(geometry) or _is_pointwise(geometry):
        pixels, channels = geometry.batch * prod(geometry.in_size), geometry.in_channels
        depth = 0 if _is_empty(geometry) else geometry.out_channels
        yield matmul(dtype, 1, pixels, channels, depth, (0, depth, 1), (0, channels, 1))
        return
    if _is_float32_3x3(dtype, geometry) and geometry.stride == (1, 1, 1):
        adjoint = _adjoint(geometry)
        yield from (method.convolve(adjoint, flipped=True) for method in (winograd, depthwise) if method.suits(adjoint))
    yield direct.data_gradient(dtype, geometry)


def weight_gradient(dtype: DTypeLike, geometry: Geometry) -> Methods:
    """Plan the gradient of the weights, over the operands x, dy and dw."""
    _check(dtype, geometry)
    filters, filter_size = geometry.out_channels, geometry.in_channels // geometry.groups * prod(geometry.kernel)
    # A matrix product never splits its sum, so only a large result can occupy the threads.
    if _is_empty(geometry) or (_is_pointwise(geometry) and filters * filter_size >= 128 * 256):
        depth = 0 if _is_empty(geometry) else geometry.batch * prod(geometry.out_size)
        yield matmul(dtype, 1, filters, filter_size, depth, (0, 1, filters), (0, filter_size, 1), swapped=True)
    if _is_empty(geometry):
        return
    if _is_float32_3x3(dtype, geometry) and winograd.suits(geometry):
        yield winograd.weight_gradient(geometry)
    yield direct.weight_gradient(dtype, geometry)


def _check(dtype: DTypeLike, geometry: Geometry) -> None:
    if np.dtype(dtype) not in (np.float32, np.float64) and not np.dtype(dtype).shape:
        raise TypeError(f"There is no convolution of {np.dtype(dtype)}: use float32 or float64.")
    channels = geometry.in_channels, geometry.out_channels
    if min(geometry.groups, *geometry.stride, *geometry.dilation) < 1:
        raise ValueError(f"A convolution needs positive groups, strides and dilations, but got {geometry}.")
    if min(geometry.batch, *channels, *geometry.in_size, *geometry.out_size, *geometry.kernel) < 0:
        raise ValueError(f"A convolution cannot have a negative size, but got {geometry}.")
    if any(count % geometry.groups for count in channels):
        raise ValueError(f"{geometry.groups} groups do not divide the input and output channels, {channels}.")


def _is_empty(geometry: Geometry) -> bool:
    """Whether some operand has no elements, so that every sum has no terms."""
    sizes = geometry.batch, geometry.in_channels, geometry.out_channels
    return 0 in (*sizes, *geometry.in_size, *geometry.out_size, *geometry.kernel)


def _is_pointwise(geometry: Geometry) -> bool:
    plain = geometry.groups == prod(geometry.kernel) == prod(geometry.stride) == 1 and not any(geometry.pad)
    return plain and geometry.in_size == geometry.out_size


def _is_float32_3x3(dtype: DTypeLike, geometry: Geometry) -> bool:
    planar = geometry.in_size[0] == geometry.out_size[0] == 1 and geometry.pad[0] == 0
    return planar and geometry.kernel == (1, 3, 3) and geometry.dilation == (1, 1, 1) and np.dtype(dtype) == np.float32


def _adjoint(geometry: Geometry) -> Geometry:
    """The convolution that, with its filters flipped, is the data gradient of one of unit stride and dilation."""
    return SimpleNamespace(
        batch=geometry.batch,
        in_channels=geometry.out_channels,
        out_channels=geometry.in_channels,
        groups=geometry.groups,
        in_size=geometry.out_size,
        out_size=geometry.in_size,
        kernel=geometry.kernel,
        stride=geometry.stride,
        pad=tuple(taps - 1 - pad for taps, pad in zip(geometry.kernel, geometry.pad, strict=True)),
        dilation=geometry.dilation,
    )
