"""Lowerings of the primitives whose data decides what they read: taps, regions, greedy choices and alignments."""

from gluonic._backends.cpu.schedule import lowers
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View
from gluonic._ext.kernels import alignment, greedy, regions, taps
from gluonic._primitives import Node
from gluonic._primitives.alignment import IMPOSSIBLE, arrivals
from gluonic._primitives.greedy import match, suppress
from gluonic._primitives.resampling import region_argmax, region_mean, region_spread, tap_dots, tap_spread, tap_sum


@lowers(tap_sum, tap_spread, tap_dots)
def _taps(schedule: Schedule, node: Node, x: View, other: View, indices: View) -> list[View]:
    indexed = node.outputs[0] if node.primitive is tap_spread else x
    launch = getattr(taps, node.primitive.name)(x.dtype, *indexed.shape, *indices.shape)
    return schedule.run(node, launch, [x, other, indices])


@lowers(region_mean, region_spread, region_argmax)
def _regions(schedule: Schedule, node: Node, x: View, places: View) -> list[View]:
    launch = getattr(regions, node.primitive.name)(x.dtype, node.attrs.get("shape", x.shape), places.shape[0])
    return schedule.run(node, launch, [x, places])


@lowers(suppress)
def _suppress(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    batch, count = node.outputs[0].shape
    return schedule.run(node, greedy.suppress(batch, count, **node.attrs), inputs)


@lowers(match)
def _match(schedule: Schedule, node: Node, ranking: View) -> list[View]:
    return schedule.run(node, greedy.match(ranking.shape[0], **node.attrs), [ranking])


@lowers(arrivals)
def _arrivals(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    batch, steps, states = node.outputs[0].shape
    return schedule.run(node, alignment.arrivals(batch, steps, states, IMPOSSIBLE), inputs)
