"""Lowerings of reductions and running sums."""

import functools

from gluonic import _primitives as p
from gluonic._backends.cuda.arguments import Out, c_type
from gluonic._backends.cuda.schedule import WARP, CudaSchedule, ceil_div, lowers
from gluonic._backends.layouts import reduce_by_runs
from gluonic._backends.schedule import around
from gluonic._backends.views import View
from gluonic._base import dtypes
from gluonic._primitives import Node
from gluonic._primitives.ordering import running_sum

Sizes = tuple[int, int, int]  # outer, n, inner

_JOINS = {"sum": "Sum", "prod": "Product", "max": "Max", "min": "Min", "all": "All", "any": "Any"}
_THREAD_TERMS = 128  # that one thread adds in turn, which bounds both the error and the time of a launch


@lowers(*p.REDUCTIONS.values())
def _reduce(schedule: CudaSchedule, node: Node, x: View) -> View:
    return reduce_by_runs(schedule, node, x, functools.partial(_along, schedule))


def _along(schedule: CudaSchedule, kind: str, x: View, out: View, sizes: Sizes) -> None:
    outer, n, inner = sizes
    threads = WARP if inner == 1 and n >= WARP // 2 else 1
    count = max(ceil_div(n, threads * _THREAD_TERMS), 1)
    by_part = out if count == 1 else schedule.new((outer, count, inner), out.dtype)
    if kind.startswith("arg"):
        extremes = schedule.new(out.shape, x.dtype)
        _along(schedule, kind.removeprefix("arg"), x, extremes, sizes)
        function, reads = f"find<{threads}, {c_type(x.dtype)}>", [x, extremes]
    else:
        function, reads = f"reduce<{_JOINS[kind]}, {threads}, {c_type(x.dtype)}, {c_type(out.dtype)}>", [x]
    parts = *sizes, threads * _THREAD_TERMS, count
    schedule.each(f"reduction.cu:{function}", by_part.size * threads, *reads, Out(by_part), parts, label=kind)
    if count > 1:
        _along(schedule, "min" if kind.startswith("arg") else kind, by_part, out, (outer, count, inner))


def scan(schedule: CudaSchedule, x: View, out: View, sizes: Sizes, in_float16: bool = False) -> View:
    """Emit the running sums of a dense array: those of its parts' totals first, if the axis is long."""
    outer, n, inner = sizes
    length = max(n, 1) if in_float16 else _THREAD_TERMS  # rounding after each step leaves no other order
    count, types = ceil_div(n, length), f"{c_type(x.dtype)}, {c_type(out.dtype)}"
    parts, by_part = (*sizes, length, count), None
    if count > 1:
        totals, by_part = (schedule.new((outer, count, inner), out.dtype) for _ in range(2))
        schedule.each(f"reduction.cu:reduce<Sum, 1, {types}>", totals.size, x, Out(totals), parts)
        scan(schedule, totals, by_part, (outer, count, inner))
    schedule.each(f"reduction.cu:scan<{types}, {in_float16:d}>", outer * count * inner, x, by_part, Out(out), parts)
    return out


def running_count(schedule: CudaSchedule, mask: View, total: View | None = None) -> View:
    """Return how many of a dense mask's elements are true up to each. `total` gets the last of those counts."""
    running = scan(schedule, mask, schedule.new((mask.size,), dtypes.int64), (1, mask.size, 1))
    if total is not None and mask.size:
        schedule.copy(running.restrided(total.shape, total.strides, mask.size - 1), total)
    elif total is not None:
        schedule.fill(total, 0)
    return running


@lowers(running_sum)
def _running_sum(schedule: CudaSchedule, node: Node, x: View) -> View:
    sizes = around(x.shape, node.attrs["axis"], node.attrs["axis"] + 1)
    return scan(schedule, schedule.row_major(x), schedule.new_like(x), sizes, node.attrs.get("in_float16", False))
