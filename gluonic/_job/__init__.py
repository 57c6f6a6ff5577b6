"""The processes that MPI has launched together, and operations among them on host memory."""

from gluonic._job.group import Group, RankError, wait_politely
from gluonic._job.world import data_parallel, mpi, sum_over_ranks, world
