"""Lowerings of products, convolutions, pooling, normalizations and optimizer steps."""

import math
from collections.abc import Sequence
from types import SimpleNamespace

from gluonic import _primitives as p
from gluonic._backends.cpu.schedule import lowers
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View
from gluonic._ext.kernels import convolution, gemm, layer_norm, normalization, optimizer, pooling, recurrence, softmax
from gluonic._primitives import Geometry, Node
from gluonic._primitives import normalization as norms
from gluonic._primitives.recurrence import recur, recur_back


@lowers(p.with_epilogue)
def _with_epilogue(schedule: Schedule, node: Node, *inputs: View) -> View | Sequence[View]:
    lowering = _matmul if node.attrs["product"] is p.matmul else _convolution
    return lowering(schedule, node, *inputs)


@lowers(p.matmul)
def _matmul(schedule: Schedule, node: Node, a: View, b: View, *bias: View) -> View:
    out = schedule.new_like(node.outputs[0])
    batch, rows, columns = (1, *out.shape)[-3:]
    launch = gemm.matmul(
        out.dtype,
        batch,
        rows,
        columns,
        a.shape[-1],
        (0, *a.strides)[-3:],
        (0, *b.strides)[-3:],
        bias=bool(bias),
        relu=node.attrs.get("relu", False),
    )
    schedule.emit("matmul", launch, [a, b, *map(schedule.row_major, bias)], [out], flops=2 * out.size * a.shape[-1])
    return out


def _in_three_dimensions(geometry: Geometry, **counts: int) -> SimpleNamespace:
    filled = {name: (0 if name == "pad" else 1,) * (3 - len(of)) + of for name, of in geometry._asdict().items()}
    return SimpleNamespace(**filled, **counts)


def _convolution_geometry(node: Node, batch: int, weight_shape: tuple[int, ...]) -> SimpleNamespace:
    groups = node.attrs["groups"]
    return _in_three_dimensions(
        node.attrs["geometry"],
        batch=batch,
        in_channels=weight_shape[1] * groups,
        out_channels=weight_shape[0],
        groups=groups,
    )


def _flops(shape: SimpleNamespace) -> int:
    weights = shape.in_channels // shape.groups * shape.out_channels * math.prod(shape.kernel)
    return 2 * shape.batch * math.prod(shape.out_size) * weights


@lowers(p.convolution)
def _convolution(schedule: Schedule, node: Node, x: View, weight: View, *bias: View) -> list[View]:
    geometry = _convolution_geometry(node, x.shape[0], weight.shape)
    launch = convolution.forward(x.dtype, geometry, bias=bool(bias), relu=node.attrs.get("relu", False))
    return schedule.run(node, launch, [x, weight, *bias], flops=_flops(geometry))


@lowers(p.convolution_data_gradient)
def _convolution_data_gradient(schedule: Schedule, node: Node, grad: View, weight: View) -> list[View]:
    geometry = _convolution_geometry(node, grad.shape[0], weight.shape)
    return schedule.run(node, convolution.data_gradient(grad.dtype, geometry), [grad, weight], flops=_flops(geometry))


@lowers(p.convolution_weight_gradient)
def _convolution_weight_gradient(schedule: Schedule, node: Node, x: View, grad: View) -> list[View]:
    geometry = _convolution_geometry(node, x.shape[0], node.outputs[0].shape)
    return schedule.run(node, convolution.weight_gradient(x.dtype, geometry), [x, grad], flops=_flops(geometry))


@lowers(p.max_pool, p.max_unpool, p.pool_take, p.sum_pool, p.sum_unpool)
def _pool(schedule: Schedule, node: Node, x: View, *winners: View) -> list[View]:
    window = _in_three_dimensions(node.attrs["geometry"], batch=x.shape[0], channels=x.shape[-1])
    return schedule.run(node, getattr(pooling, node.primitive.name)(x.dtype, window), [x, *winners])


@lowers(p.softmax, p.softmax_gradient, p.picked_log_softmax, p.picked_log_softmax_gradient)
def _softmax(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    x = inputs[1 if node.primitive is p.picked_log_softmax_gradient else 0]
    launch = getattr(softmax, node.primitive.name)(x.dtype, math.prod(x.shape[:-1]), x.shape[-1], **node.attrs)
    return schedule.run(node, launch, inputs)


@lowers(p.batch_norm, p.batch_norm_gradient)
def _batch_norm(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    x = inputs[1 if node.primitive is p.batch_norm_gradient else 0]
    pool = node.attrs.get("pool")
    sizes = x.shape if pool else (math.prod(x.shape[:-1]), 1, 1, x.shape[-1])
    launch = getattr(normalization, node.primitive.name)(
        x.dtype, *sizes, node.attrs["eps"], relu=node.attrs.get("relu", False), pool=pool and pool.kernel
    )
    return schedule.run(node, launch, inputs)


@lowers(norms.layer_norm, norms.layer_norm_gradient)
def _layer_norm(schedule: Schedule, node: Node, x: View, *others: View) -> list[View]:
    launch = getattr(layer_norm, node.primitive.name)(x.dtype, math.prod(x.shape[:-1]), x.shape[-1], **node.attrs)
    return schedule.run(node, launch, [x, *others])


@lowers(recur, recur_back)
def _recurrence(schedule: Schedule, node: Node, weight: View, *inputs: View) -> list[View]:
    steps, batch, units = node.outputs[1].shape
    sizes = steps, batch, units, weight.shape[0] // units
    launch = getattr(recurrence, node.primitive.name)(weight.dtype, *sizes, **node.attrs)
    return schedule.run(node, launch, [weight, *inputs], flops=2 * steps * batch * weight.size)


@lowers(p.sgd, p.adam)
def _update(schedule: Schedule, node: Node, rates: View, decays: View, settings: View, *arrays: View) -> list[View]:
    width = len(arrays) // rates.size
    sizes = [weight.size for weight in arrays[::width]]
    launch = getattr(optimizer, node.primitive.name)(arrays[0].dtype, sizes, **node.attrs)
    updated = [index for index in range(len(arrays)) if index % width != 1]  # all but the gradients
    in_place = [(3 + read, write) for write, read in enumerate(updated)]
    return schedule.run(node, launch, [rates, decays, settings, *arrays], in_place)
