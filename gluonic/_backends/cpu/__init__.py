"""The CPU back end. Importing its modules registers their lowerings."""

from gluonic._backends import factorizations, ranks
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
from gluonic._primitives.normalization import sum_over_ranks

CpuSchedule.lowers(*factorizations.ROUTINES)(factorizations.factorize)
CpuSchedule.lowers(sum_over_ranks)(ranks.sum_over_ranks)
