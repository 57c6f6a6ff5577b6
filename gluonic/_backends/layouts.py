"""How chains and reductions follow the layout of their operands, on any device."""

from collections.abc import Callable, Sequence

from gluonic._backends.schedule import Schedule, around
from gluonic._backends.views import View, memory_order
from gluonic._primitives import Node, Shape, inverse


def chain_operands(
    schedule: Schedule, node: Node, inputs: Sequence[View]
) -> tuple[list[View], list[View], list[View], list[tuple[int, int]]]:
    """Return a chain's outputs; its reads and writes, with axes in memory's order; and the pairs that may be one."""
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
    return outputs, reads, writes, in_place


def reduce_by_runs(
    schedule: Schedule, node: Node, x: View, along: Callable[[str, View, View, tuple[int, int, int]], None]
) -> View:
    """Have `along(kind, x, out, (outer, n, inner))` reduce each run of axes that are adjacent in memory."""
    kind, axes = node.primitive.name, node.attrs["axes"]
    order = memory_order(len(x.shape), x.is_channels_last and not kind.startswith("arg"))
    x = schedule.row_major(x.transposed(order))
    for first, end in _runs([order.index(axis) for axis in axes], x.shape):
        out = schedule.new((*x.shape[:first], *(1,) * (end - first), *x.shape[end:]), node.outputs[0].dtype)
        along(kind, x, out, around(x.shape, first, end))
        x = out
    return x.transposed(inverse(order))


def _runs(axes: list[int], shape: Shape) -> list[tuple[int, int]]:
    """Return the runs, the innermost first."""
    runs: list[tuple[int, int]] = []
    for axis in sorted(axes, reverse=True):
        if runs and all(size == 1 for size in shape[axis + 1 : runs[-1][0]]):
            runs[-1] = axis, runs[-1][1]
        else:
            runs.append((axis, axis + 1))
    return runs or [(0, 0)]
