"""Lowerings of pooling, normalizations, recurrences and optimizer steps."""

import math

from gluonic import _primitives as p
from gluonic._backends.cpu.products import in_three_dimensions
from gluonic._backends.cpu.schedule import lowers
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View
from gluonic._ext.kernels import attention, layer_norm, normalization, optimizer, pooling, recurrence, softmax
from gluonic._primitives import Node
from gluonic._primitives import attention as heads
from gluonic._primitives import normalization as norms
from gluonic._primitives.recurrence import recur, recur_back


@lowers(p.max_pool, p.max_unpool, p.pool_take, p.sum_pool, p.sum_unpool)
def _pool(schedule: Schedule, node: Node, x: View, *winners: View) -> list[View]:
    window = in_three_dimensions(node.attrs["geometry"], batch=x.shape[0], channels=x.shape[-1])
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
    return schedule.run(node, launch, inputs, [] if pool else [(0, 0)])


@lowers(norms.layer_norm, norms.layer_norm_gradient)
def _layer_norm(schedule: Schedule, node: Node, x: View, *others: View) -> list[View]:
    launch = getattr(layer_norm, node.primitive.name)(x.dtype, math.prod(x.shape[:-1]), x.shape[-1], **node.attrs)
    return schedule.run(node, launch, [x, *others])


@lowers(heads.attention, heads.attention_gradient)
def _attention(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    outputs = [schedule.new_like(output) for output in node.outputs]
    first = int(node.primitive is heads.attention_gradient)
    queries, keys, values, *mask = inputs[first:]
    reads = [*inputs[: first + 3], *(view.transposed((0, 2, 1, 3)) for view in mask)]
    (batch, count, head_count, width), (key_count, value_width) = queries.shape, values.shape[1::2]
    sizes = batch, head_count, count, key_count, width, value_width
    launch = getattr(attention, node.primitive.name)(keys.dtype, sizes, [view.strides for view in (*reads, *outputs)])
    flops = 2 * math.prod(sizes[:4]) * (width + value_width) * (1 + first)
    schedule.emit(node.primitive.name, launch, reads, outputs, flops=flops)
    return outputs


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
