"""Lowerings of the samplers that reject draws or search."""

from gluonic._backends import samplers
from gluonic._backends.cpu.schedule import lowers
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View
from gluonic._base.errors import MXNetValueError
from gluonic._ext.kernels import variates as kernels
from gluonic._primitives import Node, variates


@lowers(*samplers.REJECTING)
def _rejecting(schedule: Schedule, node: Node, *inputs: View) -> list[View]:
    return schedule.run(node, samplers.cpu_launch(node), inputs)


@lowers(variates.all_hold)
def _all_hold(schedule: Schedule, node: Node, conditions: View) -> list[View]:
    return schedule.run(node, kernels.check(conditions.size, MXNetValueError(node.attrs["failure"])), [conditions])
