"""The CUDA back end. Importing its modules registers their lowerings. None of them needs PyCUDA until a card opens."""

from gluonic._backends import factorizations, ranks
from gluonic._backends.cuda import (
    indexing,
    irregular,
    network,
    ordering,
    products,
    reductions,
    sampling,
    sparse,
    tensor,
)
from gluonic._backends.cuda.schedule import CudaSchedule
from gluonic._primitives.normalization import sum_over_ranks

CudaSchedule.lowers(*factorizations.ROUTINES)(factorizations.factorize)
CudaSchedule.lowers(sum_over_ranks)(ranks.sum_over_ranks)
