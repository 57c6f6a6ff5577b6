# A weight gradient sums over the batch. Where it has too few blocks to occupy the threads, the sum is split as well:
# each split writes a whole gradient of its own to the workspace, and those are added up in order.

from libc.stdint cimport int64_t

from gluonic._ext.kernels.blocking cimport ceil_div
from gluonic._ext.kernels.gemm cimport Arithmetic
from gluonic._ext.team cimport Team, parallel_for

cdef enum:
    SUMMED_PER_TASK = 2048

cdef struct PartialSums:
    const Arithmetic* arithmetic
    char* total
    const char* parts
    int64_t count, length


cdef inline int64_t split_count(int64_t blocks, int64_t most, double split_ns, double cost) noexcept nogil:
    """Choose a power of two by the shape alone, given what the whole sum costs and what each split adds to that."""
    cdef int64_t splits = 1
    while 2 * splits <= most and splits * blocks < 64:
        if splits * split_ns > cost / (64 if splits * blocks > 4 else 16):  # the first few tasks are worth more
            break
        splits *= 2
    return splits


cdef inline void add_up_task(void* job, int64_t index, char* scratch) noexcept nogil:
    cdef const PartialSums* sums = <const PartialSums*>job
    cdef int64_t start = index * SUMMED_PER_TASK, skipped = start * sums.arithmetic.itemsize
    sums.arithmetic.sum(
        sums.total + skipped, sums.parts + skipped, sums.length, sums.count, min(sums.length - start, SUMMED_PER_TASK)
    )


cdef inline void add_up(Team* team, PartialSums sums) noexcept nogil:
    parallel_for(team, ceil_div(sums.length, SUMMED_PER_TASK), add_up_task, &sums)
