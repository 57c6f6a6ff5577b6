"""Lowerings of elementwise chains, reductions, indexing and random numbers."""

import math

from gluonic import _primitives as p
from gluonic._backends.cpu.schedule import chain_launch, lowers
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View, memory_order
from gluonic._base.errors import MXNetIndexError
from gluonic._ext.kernels import indexing, reduction, sampling
from gluonic._primitives import Node, Shape


@lowers(p.chain)
def _chain(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    channels_last = any(view.runs_along_channels for view in inputs)  # so that a layout lasts between convolutions
    outputs = writes = [schedule.new_like(output, channels_last) for output in node.outputs]
    reads = list(inputs)
    if channels_last:
        order = memory_order(len(inputs[0].shape), True)
        reads, writes = [view.transposed(order) for view in reads], [view.transposed(order) for view in writes]
    in_place = [
        (i, j)
        for i, read in enumerate(reads)
        if read.is_row_major
        for j, write in enumerate(writes)
        if read.dtype.itemsize == write.dtype.itemsize
    ]
    steps = node.attrs["steps"]
    launch = chain_launch(reads, steps, list(zip(node.attrs["outputs"], writes, strict=True)))
    schedule.emit("+".join(step[0] for step in steps), launch, reads, writes, in_place)
    return outputs


def around(shape: Shape, first: int, end: int) -> tuple[int, int, int]:
    """Return the element counts before, within and after a run of axes."""
    return math.prod(shape[:first]), math.prod(shape[first:end]), math.prod(shape[end:])


@lowers(*p.REDUCTIONS.values())
def _reduce(schedule: Schedule, node: Node, x: View) -> View:
    kind, axes = node.primitive.name, node.attrs["axes"]
    is_position = kind.startswith("arg")
    order = memory_order(len(x.shape), x.is_channels_last and not is_position)
    x = schedule.row_major(x.transposed(order))
    for first, end in _runs([order.index(axis) for axis in axes], x.shape):
        out = schedule.new((*x.shape[:first], *(1,) * (end - first), *x.shape[end:]), node.outputs[0].dtype)
        schedule.emit(kind, reduction.reduce(kind, x.dtype, *around(x.shape, first, end)), [x], [out])
        x = out
    return x.transposed(p.inverse(order))


def _runs(axes: list[int], shape: Shape) -> list[tuple[int, int]]:
    """Group axes into runs that are adjacent in memory, the innermost first. One launch reduces each."""
    runs: list[tuple[int, int]] = []
    for axis in sorted(axes, reverse=True):
        if runs and all(size == 1 for size in shape[axis + 1 : runs[-1][0]]):
            runs[-1] = axis, runs[-1][1]
        else:
            runs.append((axis, axis + 1))
    return runs or [(0, 0)]


@lowers(p.gather, p.scatter_add, p.scatter_set)
def _index(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    indexed = inputs[0] if node.primitive is p.gather else node.outputs[0]
    axis, failure = node.attrs["axis"], node.attrs.get("failure")
    sizes = *around(indexed.shape, axis, axis + 1), inputs[-1].size
    if node.primitive is p.scatter_add:
        launch = indexing.scatter_add(indexed.dtype, *sizes)
    else:
        launch = getattr(indexing, node.primitive.name)(indexed.dtype.itemsize, *sizes)
    launch.failure = failure and MXNetIndexError(failure)
    return schedule.run(node, launch, inputs, [(0, 0)] if node.primitive is p.scatter_set else [])


@lowers(p.iota)
def _iota(schedule: Schedule, node: Node) -> list[View]:
    return schedule.run(node, indexing.iota(node.attrs["size"]), [])


@lowers(p.uniform, p.normal)
def _random_floats(schedule: Schedule, node: Node, state: View) -> list[View]:
    out = node.outputs[0]
    return schedule.run(node, getattr(sampling, node.primitive.name)(out.dtype, out.size), [state])


@lowers(p.random_integers)
def _random_integers(schedule: Schedule, node: Node, state: View, span: View) -> list[View]:
    return schedule.run(node, sampling.integers(node.outputs[0].size), [state, span])


@lowers(p.permutation)
def _permutation(schedule: Schedule, node: Node, state: View) -> list[View]:
    return schedule.run(node, sampling.permutation(node.attrs["size"]), [state])
