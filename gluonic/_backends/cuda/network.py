"""Lowerings of pooling, softmax, normalizations and optimizer steps.

Attention and recurrences have none: they run as their decompositions, over products and these kernels.
"""

import math
from typing import Any

from gluonic import _primitives as p
from gluonic._backends.cuda.arguments import Out, Table, c_type
from gluonic._backends.cuda.schedule import BLOCK, MOST_BLOCKS, WARP, CudaSchedule, ceil_div, group_for, lowers
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._primitives import Geometry, Node
from gluonic._primitives import normalization as norms

_FULL_GRID = 1024  # blocks that keep any card busy
_MOST_PARTS = 256
_TENSORS_IN_A_LAUNCH = 32  # their table must fit among a kernel's parameters


def _pool(schedule: CudaSchedule, name: str, geometry: Geometry, reads: list[View], writes: list[View]) -> None:
    x, *winners = *reads, *writes[1:]
    last = c_type(winners[0].dtype) if winners else int(name == "sum_unpool")
    function = f"pooling.cu:{name if winners else 'sum_pool'}<{c_type(x.dtype)}, {len(geometry.kernel)}, {last}>"
    pooling = x.shape[0], x.shape[-1], *geometry
    schedule.each(function, writes[0].size, *schedule.dense(*reads), *map(Out, writes), pooling, label=name)


@lowers(p.max_pool, p.max_unpool, p.pool_take, p.sum_pool, p.sum_unpool)
def _pooling(schedule: CudaSchedule, node: Node, *inputs: View) -> list[View]:
    outputs = schedule.outputs_of(node)
    _pool(schedule, node.primitive.name, node.attrs["geometry"], list(inputs), outputs)
    return outputs


def _as_matrix(x: View) -> tuple[int, int]:
    return math.prod(x.shape[:-1]), x.shape[-1]


@lowers(p.softmax, p.softmax_gradient, p.picked_log_softmax, p.picked_log_softmax_gradient)
def _softmax(schedule: CudaSchedule, node: Node, *inputs: View) -> View:
    out = schedule.new_like(node.outputs[0])
    rows, n = _as_matrix(inputs[node.primitive is p.picked_log_softmax_gradient])
    template = ", ".join([c_type(out.dtype), *(f"{each:d}" for each in (group_for(n), *node.attrs.values()))])
    function = f"softmax.cu:{node.primitive.name}<{template}>"
    schedule.each(function, rows * group_for(n), *schedule.dense(*inputs), Out(out), rows, n)
    return out


def _column_parts(schedule: CudaSchedule, function: str, x: View, *reads: Any) -> View:
    """Return pairs of sums down the columns of a matrix like `x`, for each of several parts of its rows."""
    rows, columns = _as_matrix(x)
    bands = min(ceil_div(columns, WARP), MOST_BLOCKS)
    parts = max(min(ceil_div(rows, BLOCK // 2), _FULL_GRID // max(bands, 1), _MOST_PARTS), 1)
    by_part = schedule.new((parts, columns, 2), dtypes.float64)
    function = f"normalization.cu:{function}<{c_type(x.dtype)}>"
    schedule.launch(function, (bands, parts), *reads, Out(by_part), (rows, columns))
    return by_part


def _totals(schedule: CudaSchedule, by_part: View, first: View, second: View) -> None:
    function = f"normalization.cu:totals<{c_type(first.dtype)}>"
    schedule.each(function, first.size, by_part, Out(first), Out(second), *by_part.shape[:2])


def _channels(node: Node, *statistics: View) -> tuple[Any, ...]:
    return *statistics, float(node.attrs["eps"]), node.attrs.get("relu", False)


@lowers(p.batch_norm)
def _batch_norm(schedule: CudaSchedule, node: Node, *inputs: View) -> list[View]:
    (x, gamma, beta), outputs = schedule.dense(*inputs), schedule.outputs_of(node)
    (y, mean, variance, *at_winners), kind, size = outputs, c_type(x.dtype), _as_matrix(x)
    by_part = _column_parts(schedule, "moment_parts", x, x)
    arguments = x, by_part, Out(mean), Out(variance), by_part.shape[0], size
    schedule.each(f"normalization.cu:moments<{kind}>", mean.size, *arguments)
    whole = schedule.new_like(x) if at_winners else y
    arguments = x, _channels(node, gamma, beta, mean, variance), Out(whole), size  # type: ignore[assignment]
    schedule.each(f"normalization.cu:batch_norm<{kind}>", x.size, *arguments, in_place=[(x, whole)])
    if at_winners:
        taken, winners = at_winners
        _pool(schedule, "max_pool", node.attrs["pool"], [whole], [y, winners])
        _pool(schedule, "pool_take", node.attrs["pool"], [x, winners], [taken])
    return outputs


@lowers(p.batch_norm_gradient)
def _batch_norm_gradient(schedule: CudaSchedule, node: Node, *inputs: View) -> list[View]:
    grad, x, *saved = schedule.dense(*inputs)
    by_x, by_gamma, by_beta = outputs = schedule.outputs_of(node)
    if geometry := node.attrs.get("pool"):
        pooled, grad = grad, schedule.new_like(x)
        _pool(schedule, "max_unpool", geometry, [pooled, saved[-1]], [grad])
    reads = grad, x, _channels(node, *saved[:4])
    _totals(schedule, _column_parts(schedule, "batch_norm_gradient_parts", x, *reads), by_gamma, by_beta)
    function = f"normalization.cu:batch_norm_gradient<{c_type(x.dtype)}>"
    schedule.each(function, x.size, *reads, by_gamma, by_beta, Out(by_x), _as_matrix(x), in_place=[(grad, by_x)])
    return outputs


def _by_rows(schedule: CudaSchedule, node: Node, reads: list[View], writes: list[View]) -> None:
    rows, n = _as_matrix(writes[0])
    function = f"normalization.cu:{node.primitive.name}<{c_type(writes[0].dtype)}, {group_for(n)}>"
    schedule.each(function, rows * group_for(n), *reads, *map(Out, writes), (rows, n), float(node.attrs["eps"]))


@lowers(norms.layer_norm)
def _layer_norm(schedule: CudaSchedule, node: Node, *inputs: View) -> list[View]:
    outputs = schedule.outputs_of(node)
    _by_rows(schedule, node, schedule.dense(*inputs), outputs)
    return outputs


@lowers(norms.layer_norm_gradient)
def _layer_norm_gradient(schedule: CudaSchedule, node: Node, *inputs: View) -> list[View]:
    grad, x, _ = reads = schedule.dense(*inputs)
    by_x, by_gamma, by_beta = outputs = schedule.outputs_of(node)
    statistics = schedule.new((_as_matrix(x)[0], 2), x.dtype)
    _by_rows(schedule, node, reads, [by_x, statistics])
    _totals(schedule, _column_parts(schedule, "layer_norm_gradient_parts", x, grad, x, statistics), by_gamma, by_beta)
    return outputs


@lowers(p.sgd, p.adam)
def _update(schedule: CudaSchedule, node: Node, *inputs: View) -> list[View]:
    (rates, decays, settings, *arrays), outputs = schedule.dense(*inputs), schedule.outputs_of(node)
    count, is_adam = rates.size, node.primitive is p.adam
    width, kind = len(arrays) // count, c_type(arrays[0].dtype)
    no_state = [None] * (width == 2)
    function = f"optimizer.cu:adam<{kind}, {node.attrs['clip_decay']:d}>" if is_adam else f"optimizer.cu:sgd<{kind}>"
    for first in range(0, count, _TENSORS_IN_A_LAUNCH):
        numbers = range(first, min(first + _TENSORS_IN_A_LAUNCH, count))
        table: list[Any] = []
        in_place: list[tuple[View, View]] = []
        for number in numbers:
            weight, grad, *states = arrays[number * width : (number + 1) * width]
            updated = outputs[number * (width - 1) : (number + 1) * (width - 1)]
            table += [weight, grad, *states, *no_state, *map(Out, updated), *no_state, weight.size]
            in_place += zip([weight, *states], updated, strict=True)
        table += [0] * (len(table) // len(numbers) * (_TENSORS_IN_A_LAUNCH - len(numbers)))  # so one kernel serves
        largest = max(arrays[number * width].size for number in numbers)
        own = [view.restrided((len(numbers),), (1,), first) for view in (rates, decays)]
        grid = min(ceil_div(largest, 4 * BLOCK), _FULL_GRID // 2), len(numbers)
        schedule.launch(function, grid, *own, settings, Table(table), in_place=in_place)
    return outputs
