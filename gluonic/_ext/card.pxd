from libc.stdint cimport int64_t

from gluonic._ext.plan cimport Program
from gluonic._ext.pool cimport CLASSES, Block

# What a GPU's launch is given in place of a team of threads.
cdef struct Queue:
    void* stream
    int status  # of the driver's call that failed
    bint waits  # for each launch to end


cdef class Card:
    cdef void* driver_context
    cdef void* stream
    cdef Block* spare[CLASSES]
    cdef bint is_pooled
    cdef readonly object context
    cdef readonly int64_t live_bytes, spare_bytes
    cdef public object fault

    cdef int check(self) except -1
    cdef int begin(self) except -1
    cdef Block* take(self, int64_t size) except NULL
    cdef void give_back(self, Block* block) noexcept
    cdef int run(self, const Program* program, char** slots, int64_t arena_bytes, int64_t* times, bint waits) except -1
    cpdef synchronize(self)


cdef Card card_of(object context)
cdef int synchronize_all() except -1
cdef int finished(Queue* queue, int status) noexcept nogil


cdef inline Card holder(Block* block):
    """Return the card whose memory a block is, or None for the host's."""
    return None if block.card == NULL else <Card>block.card
