"""The CPU back end. Importing its modules registers their lowerings."""

from gluonic._backends import factorizations
from gluonic._backends.cpu import (
    fourier,
    irregular,
    network,
    ordering,
    products,
    sparse,
    tensor,
    variates,
    words,
)
from gluonic._backends.cpu.schedule import CpuSchedule

CpuSchedule.lowers(*factorizations.ROUTINES)(factorizations.factorize)
