"""Lowerings of the primitives of sparse arrays."""

from gluonic._backends.cuda.arguments import Out, c_type
from gluonic._backends.cuda.indexing import checked
from gluonic._backends.cuda.ordering import sorted_columns
from gluonic._backends.cuda.reductions import running_count, scan
from gluonic._backends.cuda.schedule import CudaSchedule, lowers
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._primitives import Node, sparse


def _within(schedule: CudaSchedule, indices: View, limit: int) -> View:
    return checked(schedule, indices, range(limit), f"An index is out of range for an axis of size {limit}.")


@lowers(sparse.group_keys)
def _group(schedule: CudaSchedule, node: Node, keys: View) -> list[View]:
    keys, count = _within(schedule, keys, node.attrs["limit"]), keys.size
    distinct, places, total = outputs = schedule.outputs_of(node)
    order, is_new = sorted_columns(schedule, keys, 1, count, count), schedule.new((count,), dtypes.bool_)
    schedule.each("sparse.cu:mark_distinct", count, keys, order, Out(is_new), count)
    running = running_count(schedule, is_new, total)
    schedule.fill(distinct, 0)
    schedule.each("sparse.cu:group_keys", count, keys, order, running, Out(distinct), Out(places), count)
    return outputs


@lowers(sparse.offsets)
def _offsets(schedule: CudaSchedule, node: Node, lengths: View) -> View:
    out = schedule.new_like(node.outputs[0])
    schedule.fill(out.restrided((1,), (1,)), 0)
    scan(schedule, schedule.row_major(lengths), out.restrided((lengths.size,), (1,), 1), (1, lengths.size, 1))
    return out


@lowers(sparse.sparse_product)
def _product(schedule: CudaSchedule, node: Node, weights: View, targets: View, sources: View, matrix: View) -> View:
    out, kind = schedule.new_like(node.outputs[0]), c_type(weights.dtype)
    entries = *schedule.dense(weights, targets), _within(schedule, sources, matrix.shape[0]), weights.size
    arguments = entries, schedule.row_major(matrix), Out(out), *out.shape
    if node.attrs["is_sorted"]:
        schedule.each(f"sparse.cu:sorted_product<{kind}>", out.size, *arguments)
    else:
        schedule.fill(out, 0)
        schedule.each(f"sparse.cu:scattered_product<{kind}>", weights.size * out.shape[1], *arguments)
    return out
