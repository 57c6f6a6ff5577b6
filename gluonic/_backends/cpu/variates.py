"""Lowerings of the samplers that reject draws or search."""

from gluonic._backends.cpu.schedule import lowers
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View
from gluonic._base.errors import MXNetValueError
from gluonic._ext.kernels import variates as kernels
from gluonic._primitives import Node, variates


@lowers(variates.variate, variates.gamma_slope)
def _variate(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    return schedule.run(node, kernels.elementwise(node.attrs["kind"], node.outputs[0].size), inputs)


@lowers(variates.categorical)
def _categorical(schedule: Schedule, node: Node, state: View, weights: View) -> list[View]:
    rows, classes = weights.shape
    return schedule.run(node, kernels.categorical(rows, classes, node.attrs["draws"]), [state, weights])


@lowers(variates.multinomial)
def _multinomial(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    return schedule.run(node, kernels.multinomial(*inputs[-1].shape), inputs)


@lowers(variates.unique_zipfian)
def _unique_zipfian(schedule: Schedule, node: Node, state: View) -> list[View]:
    return schedule.run(node, kernels.unique_zipfian(**node.attrs), [state])


@lowers(variates.all_hold)
def _all_hold(schedule: Schedule, node: Node, conditions: View) -> list[View]:
    return schedule.run(node, kernels.check(conditions.size, MXNetValueError(node.attrs["failure"])), [conditions])
