"""Lowerings of the primitives of sparse arrays."""

from gluonic._backends.cpu.schedule import lowers
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View
from gluonic._ext.kernels import sparse as kernels
from gluonic._primitives import Node, sparse


@lowers(sparse.group_keys)
def _group(schedule: Schedule, node: Node, keys: View) -> list[View]:
    return schedule.run(node, kernels.group(keys.size, node.attrs["limit"]), [keys])


@lowers(sparse.true_positions)
def _positions(schedule: Schedule, node: Node, mask: View) -> list[View]:
    return schedule.run(node, kernels.positions(mask.size, node.attrs["size"]), [mask])


@lowers(sparse.count_below)
def _search(schedule: Schedule, node: Node, ascending: View, queries: View) -> list[View]:
    return schedule.run(node, kernels.search(ascending.size, queries.size), [ascending, queries])


@lowers(sparse.offsets)
def _offsets(schedule: Schedule, node: Node, lengths: View) -> list[View]:
    return schedule.run(node, kernels.offsets(lengths.size), [lengths])


@lowers(sparse.sparse_product)
def _product(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    weights, (depth, width) = inputs[0], inputs[-1].shape
    launch = kernels.product(weights.dtype, weights.size, node.attrs["size"], depth, width, node.attrs["is_sorted"])
    return schedule.run(node, launch, inputs)
