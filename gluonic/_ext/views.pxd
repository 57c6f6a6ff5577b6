cimport cython
from libc.stdint cimport int64_t


@cython.final
cdef class Buffer:
    cdef readonly object nbytes
    cdef public object slot, offset


@cython.final
cdef class View:
    cdef readonly Buffer buffer
    cdef readonly object dtype
    cdef readonly tuple shape, strides
    cdef readonly int64_t start
    cdef readonly int shift_word

    cdef tuple fields(self)
    cdef bint is_dense(self, bint channels_last) except -1
    cpdef View restrided(self, tuple shape, tuple strides, int64_t skip=*)
