"""The lowering that gathers narrow numbers into words. Those that lie side by side cost nothing."""

from gluonic import _primitives as p
from gluonic._backends.cpu.schedule import lowers
from gluonic._backends.schedule import Schedule, around
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._ext.kernels import pairs
from gluonic._primitives import Node


@lowers(p.words)
def _words(schedule: Schedule, node: Node, x: View) -> View:
    axis, out = node.attrs["axis"], node.outputs[0]
    count, others = x.shape[axis] // out.shape[axis], [other for other in range(out.ndim) if other != axis]
    steps = [x.strides[other] for other in others if x.shape[other] > 1]
    if x.strides[axis] != 1 or x.shift_word >= 0 or any(number % count for number in (x.start, *steps)):
        if count == 2:
            return _interleaved(schedule, x, axis)
        x = schedule.row_major(x.transposed((*others, axis))).transposed(p.inverse((*others, axis)))
    strides = tuple(1 if place == axis else stride // count for place, stride in enumerate(x.strides))
    return View(x.buffer, out.dtype, out.shape, strides, x.start // count)


def _interleaved(schedule: Schedule, x: View, axis: int) -> View:
    """Pair 16-bit neighbours that lie apart, in one pass that keeps the order of the axes in memory."""
    order = tuple(sorted(range(len(x.shape)), key=lambda each: -abs(x.strides[each])))
    x, place = schedule.row_major(x.transposed(order)), order.index(axis)
    out = schedule.new(p.with_size(x.shape, place, x.shape[place] // 2), dtypes.uint32)
    outer, count, width = around(out.shape, place, place + 1)
    schedule.emit("words", pairs.interleave(outer * count, width), [x], [out])
    return out.transposed(p.inverse(order))
