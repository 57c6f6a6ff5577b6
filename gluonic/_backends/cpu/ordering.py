"""Lowerings of sorting and running sums."""

from gluonic._backends.cpu.schedule import lowers
from gluonic._backends.schedule import Schedule, around
from gluonic._backends.views import View
from gluonic._ext.kernels import ordering
from gluonic._primitives import Node
from gluonic._primitives.ordering import last_at_most, order, running_sum, true_places


@lowers(order)
def _order(schedule: Schedule, node: Node, x: View) -> list[View]:
    rows, columns = x.shape
    return schedule.run(node, ordering.order(x.dtype, rows, columns, **node.attrs), [x])


@lowers(running_sum)
def _running_sum(schedule: Schedule, node: Node, x: View) -> list[View]:
    axis, in_float16 = node.attrs["axis"], node.attrs.get("in_float16", False)
    return schedule.run(node, ordering.running_sum(x.dtype, *around(x.shape, axis, axis + 1), in_float16), [x])


@lowers(true_places)
def _true_places(schedule: Schedule, node: Node, mask: View) -> list[View]:
    return schedule.run(node, ordering.true_places(mask.size), [mask])


@lowers(last_at_most)
def _last_at_most(schedule: Schedule, node: Node, edges: View, values: View) -> list[View]:
    return schedule.run(node, ordering.last_at_most(edges.size, values.size), [edges, values])
