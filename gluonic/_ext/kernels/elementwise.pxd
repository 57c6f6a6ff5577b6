from libc.stdint cimport int64_t

from gluonic._ext.launch cimport Launch

cdef enum:
    FEEDING_BYTES = 1 << 20  # the most scratch memory for a feeding chain's buffers, and again for what it makes
    FEEDING_SLACK = 16 << 10  # of the latter, for the tiles that reach beyond both ends


# A chain whose one output is dense can feed another kernel, piece by piece, instead of writing to memory.
cdef int feeding_inputs(Launch launch) noexcept
cdef const char* feed(const void* params, char** inputs, int64_t start, int64_t count, char* scratch) noexcept nogil
