from libc.stdint cimport int64_t, uint64_t


cdef void philox(const uint64_t* state, uint64_t first_block, int64_t blocks, void* bits) noexcept nogil
