"""Convolution and its two gradients: the choice between a matrix product, Winograd's method and the direct one.

Activations are contiguous and channels-last, (N, D, H, W, C). Weights are contiguous in MXNet's order,
(out_channels, in_channels / groups, kD, kH, kW). No result depends on the thread count.
"""

from math import prod
from typing import Protocol

import numpy as np
from numpy.typing import DTypeLike

from gluonic._ext.kernels import direct, winograd
from gluonic._ext.kernels.gemm import matmul
from gluonic._ext.launch import Launch

Triple = tuple[int, int, int]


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


def forward(dtype: DTypeLike, geometry: Geometry, *, bias: bool = False, relu: bool = False) -> Launch:
    """Plan `y = relu(correlate(x, w) + bias)` over the operands x, w, bias (if any) and y."""
    _check(dtype, geometry)
    pixels = geometry.batch * prod(geometry.out_size)
    if _is_empty(geometry) or _is_pointwise(geometry):
        depth = 0 if _is_empty(geometry) else geometry.in_channels
        return matmul(dtype, 1, pixels, geometry.out_channels, depth, (0, depth, 1), (0, 1, depth), bias=bias, relu=relu)
    if winograd.suits(dtype, geometry, backward=False):
        return winograd.forward(geometry, bias=bias, relu=relu)
    return direct.forward(dtype, geometry, bias=bias, relu=relu)


def data_gradient(dtype: DTypeLike, geometry: Geometry) -> Launch:
    """Plan the gradient of the input, over the operands dy, w and dx."""
    _check(dtype, geometry)
    pixels, channels = geometry.batch * prod(geometry.in_size), geometry.in_channels
    if _is_empty(geometry) or _is_pointwise(geometry):
        depth = 0 if _is_empty(geometry) else geometry.out_channels
        return matmul(dtype, 1, pixels, channels, depth, (0, depth, 1), (0, channels, 1))
    if winograd.suits(dtype, geometry, backward=True):
        return winograd.data_gradient(geometry)
    return direct.data_gradient(dtype, geometry)


def weight_gradient(dtype: DTypeLike, geometry: Geometry) -> Launch:
    """Plan the gradient of the weights, over the operands x, dy and dw."""
    _check(dtype, geometry)
    if _is_empty(geometry):
        filter_size = geometry.in_channels // geometry.groups * prod(geometry.kernel)
        return matmul(dtype, 1, geometry.out_channels, filter_size, 0, (0, 0, 1), (0, 0, 1))
    if winograd.suits(dtype, geometry, backward=False):
        return winograd.weight_gradient(geometry)
    return direct.weight_gradient(dtype, geometry)


def _check(dtype: DTypeLike, geometry: Geometry) -> None:
    if np.dtype(dtype) not in (np.float32, np.float64):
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
