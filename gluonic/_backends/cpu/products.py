"""Lowerings of matrix products and convolutions."""

import functools
import math
from collections.abc import Iterator, Sequence
from types import SimpleNamespace
from typing import Any

from gluonic import _primitives as p
from gluonic._backends.cpu import autotune
from gluonic._backends.cpu.schedule import lowers
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View
from gluonic._base import settings
from gluonic._base.dtypes import DType
from gluonic._ext.kernels import convolution, gemm
from gluonic._ext.launch import Launch
from gluonic._primitives import Geometry, Node, Shape


def _options(node: Node) -> dict[str, Any]:
    options = {name: True for name in ("bias", "addend", "scale", "relu", "packed") if node.attrs.get(name)}
    return options | {"ceiling": node.attrs["ceiling"]} if "ceiling" in node.attrs else options


def _arithmetic(node: Node) -> tuple[DType, int]:
    """Return the dtype that names the kernel, and how many operations each of its multiplications stands for."""
    word = node.attrs.get("word")
    return (node.outputs[0].dtype, 2) if word is None else (word, 2 * word.shape[0])


@lowers(p.with_epilogue, p.word_product)
def _with_epilogue(schedule: Schedule, node: Node, *inputs: View) -> View | Sequence[View]:
    return schedule.lowerings[node.attrs["product"]](schedule, node, *inputs)


@lowers(p.matmul)
def _matmul(schedule: Schedule, node: Node, a: View, b: View, *terms: View) -> View:
    out = schedule.new_like(node.outputs[0])
    b = schedule.row_major(b) if node.attrs.get("packed") else b
    (batch, m, n), k = (1, *out.shape)[-3:], a.shape[-1]
    dtype, operations = _arithmetic(node)
    launch = gemm.matmul(dtype, batch, m, n, k, (0, *a.strides)[-3:], (0, *b.strides)[-3:], **_options(node))
    schedule.emit("matmul", launch, [a, b, *map(schedule.row_major, terms)], [out], flops=operations * out.size * k)
    return out


def in_three_dimensions(geometry: Geometry, **counts: int) -> SimpleNamespace:
    in_size, out_size, kernel, stride, pad, dilation = geometry
    ones = (1,) * (3 - len(kernel))
    return SimpleNamespace(
        in_size=ones + in_size,
        out_size=ones + out_size,
        kernel=ones + kernel,
        stride=ones + stride,
        pad=(0,) * len(ones) + pad,
        dilation=ones + dilation,
        **counts,
    )


def _methods(
    kind: str, dtype: DType, geometry: Geometry, batch: int, groups: int, weight: Shape, **how: Any
) -> Iterator[Launch]:
    counts = {"batch": batch, "in_channels": weight[1] * groups, "out_channels": weight[0], "groups": groups}
    return getattr(convolution, kind)(dtype, in_three_dimensions(geometry, **counts), **how)


@functools.lru_cache(maxsize=1024)
def _first(*problem: Any, **how: Any) -> Launch:
    """Return the likely fastest method. Layers repeat within a network, and from one size of input to another."""
    return next(_methods(*problem, **how))


def _convolve(
    schedule: Schedule, node: Node, kind: str, weight: Shape, inputs: tuple[View, ...], **how: Any
) -> list[View]:
    geometry, batch = node.attrs["geometry"], inputs[0].shape[0]
    dtype, operations = _arithmetic(node)
    problem: Any = kind, dtype, geometry, batch, node.attrs["groups"], weight
    launch = autotune.choose(_methods(*problem, **how), node) if settings.autotunes() else _first(*problem, **how)
    flops = operations * batch * math.prod(geometry.out_size) * math.prod(weight)
    return schedule.run(node, launch, inputs, flops=flops, kernel=node.attrs.get("product", node.primitive).name)


@lowers(p.convolution)
def _convolution(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    return _convolve(schedule, node, "forward", node.attrs.get("packed") or inputs[1].shape, inputs, **_options(node))


@lowers(p.convolution_data_gradient)
def _data_gradient(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    return _convolve(schedule, node, "data_gradient", inputs[1].shape, inputs)


@lowers(p.convolution_weight_gradient)
def _weight_gradient(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    return _convolve(schedule, node, "weight_gradient", node.outputs[0].shape, inputs)
