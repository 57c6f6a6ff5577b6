"""Lowerings of the primitives whose data decides what they read: taps, regions, greedy choices and alignments."""

from gluonic._backends.cuda.arguments import Out, c_type
from gluonic._backends.cuda.schedule import BLOCK, CudaSchedule, group_for, lowers
from gluonic._backends.views import View
from gluonic._primitives import Node
from gluonic._primitives.alignment import IMPOSSIBLE, arrivals
from gluonic._primitives.greedy import match, suppress
from gluonic._primitives.resampling import region_argmax, region_mean, region_spread, tap_dots, tap_spread, tap_sum


@lowers(tap_sum, tap_spread, tap_dots)
def _taps(schedule: CudaSchedule, node: Node, *inputs: View) -> View:
    (x, other, indices), out = schedule.dense(*inputs), schedule.new_like(node.outputs[0])
    taps, template, count = (indices, *x.shape, *indices.shape), c_type(x.dtype), out.size
    if node.primitive is tap_spread:
        taps, count = (indices, *schedule.fill(out, 0).shape, *indices.shape), x.size
    elif node.primitive is tap_dots:
        threads = group_for(x.shape[0] * x.shape[2])
        template, count = f"{template}, {threads}", count * threads
    schedule.each(f"resampling.cu:{node.primitive.name}<{template}>", count, x, other, taps, Out(out))
    return out


@lowers(region_mean, region_spread, region_argmax)
def _regions(schedule: CudaSchedule, node: Node, x: View, places: View) -> View:
    out, regions = schedule.new_like(node.outputs[0]), places.shape[0]
    images = schedule.fill(out, 0).shape if node.primitive is region_spread else x.shape
    function = f"resampling.cu:{node.primitive.name}<{c_type(x.dtype)}>"
    schedule.each(function, regions * images[-1], *schedule.dense(x, places), Out(out), images, regions)
    return out


@lowers(suppress)
def _suppress(schedule: CudaSchedule, node: Node, corners: View, classes: View, eligible: View) -> View:
    kept, settings = schedule.new_like(eligible), (float(node.attrs["threshold"]), node.attrs["limit"])
    schedule.copy(eligible, kept)
    reads = schedule.dense(corners, classes)
    schedule.each("sequential.cu:suppress", kept.shape[0] * BLOCK, *reads, Out(kept), *kept.shape, *settings)
    return kept


@lowers(match)
def _match(schedule: CudaSchedule, node: Node, ranking: View) -> list[View]:
    partners = [schedule.fill(view, -1) for view in schedule.outputs_of(node)]
    batch, rows, columns, limit = ranking.shape[0], *(node.attrs[name] for name in ("rows", "columns", "limit"))
    sizes = batch, rows, columns, min(rows, columns, limit if limit > 0 else rows)
    schedule.each("sequential.cu:match", batch * BLOCK, schedule.row_major(ranking), *map(Out, partners), *sizes)
    return partners


@lowers(arrivals)
def _arrivals(schedule: CudaSchedule, node: Node, *inputs: View) -> View:
    out = schedule.new_like(node.outputs[0])
    arguments = *schedule.dense(*inputs), Out(out), *out.shape, IMPOSSIBLE
    schedule.each("sequential.cu:arrivals", out.shape[0] * BLOCK, *arguments)
    return out
