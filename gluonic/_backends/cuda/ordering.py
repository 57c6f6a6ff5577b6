"""Lowerings of sorting and searching."""

from gluonic._backends.cuda.arguments import Out, c_type
from gluonic._backends.cuda.schedule import CudaSchedule, ceil_div, lowers
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._primitives import Node
from gluonic._primitives.ordering import last_at_most, order
from gluonic._primitives.sparse import count_below

_FIRST_RUN = 32


def sorted_columns(schedule: CudaSchedule, x: View, rows: int, n: int, k: int, descending: bool = False) -> View:
    """Return the columns of the first `k` in each row of a dense array, once sorted."""

    def destination(length: int) -> tuple[View | None, View]:
        if length >= n:
            return None, schedule.new((rows, k), dtypes.int64)
        return schedule.new((rows, n), dtypes.uint64), schedule.new((rows, n), dtypes.int64)

    length = _FIRST_RUN
    keys, columns = destination(length)
    function = f"ordering.cu:sort_runs<{c_type(x.dtype)}>"
    schedule.each(function, rows * n, x, (keys and Out(keys), Out(columns)), (rows, n, k, length), descending)
    while keys is not None:
        runs, (keys, columns) = (keys, columns), destination(2 * length)
        count = rows * ceil_div(n, length) * min(length, k)
        schedule.each("ordering.cu:merge_runs", count, *runs, (keys and Out(keys), Out(columns)), (rows, n, k, length))
        length *= 2
    return columns


@lowers(order)
def _order(schedule: CudaSchedule, node: Node, x: View) -> View:
    rows, n = x.shape
    return sorted_columns(schedule, schedule.row_major(x), rows, n, **node.attrs)


@lowers(last_at_most, count_below)
def _search(schedule: CudaSchedule, node: Node, ascending: View, queries: View) -> View:
    out, reads = schedule.new_like(node.outputs[0]), schedule.dense(ascending, queries)
    schedule.each(f"ordering.cu:{node.primitive.name}", out.size, *reads, Out(out), ascending.size, out.size)
    return out
