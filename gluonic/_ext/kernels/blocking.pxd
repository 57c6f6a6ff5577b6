"""How kernels cut their work into chunks. The cuts depend only on shapes, never on the number of threads."""

from libc.stdint cimport int64_t

cdef enum:
    MAX_AXES = 32
    CHUNK_NS = 10000  # long enough to hide the cost of claiming a chunk, short enough for a thread that joins late
    MAX_CHUNKS = 1 << 20

# `total` items in `count` consecutive pieces of `size`, of which the last may be shorter.
cdef struct Split:
    int64_t total, size, count

# What a kernel was called with, as the job of its parallel loop.
cdef struct Call:
    const void* params
    char** operands


cdef inline int64_t ceil_div(int64_t a, int64_t b) noexcept nogil:
    return (a + b - 1) // b


cdef inline Split split_by(int64_t total, int64_t limit, int64_t multiple=1) noexcept nogil:
    """Cut into even pieces of at most `limit` items, rounded up to a multiple."""
    cdef int64_t count = max(ceil_div(total, max(limit, 1)), 1)
    cdef int64_t size = max(ceil_div(ceil_div(total, count), multiple), 1) * multiple
    return Split(total, size, ceil_div(total, size))


cdef inline Split split_work(int64_t total, double ns_each, int64_t multiple=1) noexcept nogil:
    """Cut into chunks that are worth handing to a thread."""
    return split_by(total, max(<int64_t>(CHUNK_NS / max(ns_each, 0.001)), ceil_div(total, MAX_CHUNKS)), multiple)


cdef inline int64_t piece_length(const Split* split, int64_t index) noexcept nogil:
    return min(split.size, split.total - index * split.size)


cdef inline int merge_axes(int axes, int64_t* shape, int views, int64_t (*strides)[MAX_AXES]) noexcept nogil:
    """Drop the axes of length 1, and join neighbours that every view steps through evenly. Return how many remain."""
    cdef int axis, view, kept = 0
    cdef bint joins
    for axis in range(axes):
        if shape[axis] == 1:
            continue
        joins = kept > 0
        for view in range(views):
            joins = joins and strides[view][kept - 1] == strides[view][axis] * shape[axis]
        if joins:
            shape[kept - 1] *= shape[axis]
        else:
            shape[kept] = shape[axis]
            kept += 1
        for view in range(views):
            strides[view][kept - 1] = strides[view][axis]
    return kept


cdef inline int dtype_number(dtype, bint integers=False) except -1:
    """Return the place of a dtype in the tables that simd/each_dtype.h builds."""
    cdef int number = -1
    if dtype.kind == "f" and dtype.itemsize >= 4:
        number = dtype.itemsize // 8
    elif integers and dtype.kind in "iu" and dtype.itemsize == 8:
        number = 2 + (dtype.kind == "u")
    if number not in (0, 1, 2, 3):
        raise TypeError(f"This kernel does not compute in {dtype}.")
    return number
