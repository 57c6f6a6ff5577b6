from libc.stdint cimport int64_t


cdef extern from *:
    int __builtin_clzll(unsigned long long)

cdef enum:
    CLASSES = 256

cdef struct Block:
    char* data
    void* card  # the Card whose memory it is, or NULL for the host's
    int64_t last_use  # the number of the last job that reads or writes it
    int64_t last_write
    int64_t error  # the number of the job whose failure its contents come from, or 0
    int64_t capacity
    int64_t freed_at
    Block* newer
    Block* older
    int size_class


cdef Block* take(int64_t size, int64_t completed, bint idle) except NULL
cdef void give_back(Block* block, int64_t completed) noexcept
cdef int64_t job_worth_awaiting(int64_t size, int64_t completed) noexcept
cdef bint is_overfull() noexcept
cdef void trim(int64_t completed, bint everything) noexcept
cdef int64_t live_bytes() noexcept
cdef bint outgrows_arena(int64_t size) noexcept
cdef Block* take_arena(int64_t size, int64_t completed) except NULL


cdef inline int size_class(int64_t size) noexcept:
    """Four classes for each doubling, so that a block is under a quarter larger than asked."""
    size = max(size, 64) - 1
    cdef int shift = 61 - __builtin_clzll(size)
    return 4 * shift + (size >> shift & 3)


cdef inline int64_t class_capacity(int index) noexcept:
    return <int64_t>(5 + index % 4) << index // 4
