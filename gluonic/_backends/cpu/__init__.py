"""The CPU back end. Importing its modules registers their lowerings."""

from gluonic._backends.cpu import (
    factorizations,
    fourier,
    irregular,
    network,
    ordering,
    products,
    sparse,
    tensor,
    variates,
)
from gluonic._backends.cpu.schedule import CpuSchedule
