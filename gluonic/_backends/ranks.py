"""The one primitive that talks to other processes. The caller does that, on the host, whatever the device."""

from gluonic import _job
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View
from gluonic._primitives import Node


def sum_over_ranks(schedule: Schedule, node: Node, x: View) -> list[View]:
    return schedule.run_on_host(node, _job.sum_over_ranks, [x])
