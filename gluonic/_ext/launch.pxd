from libc.stdint cimport int64_t

from gluonic._ext.team cimport Team

# `operands` holds the address of each input, then of each output, then of the workspace if the launch has one.
# A kernel returns 0, or 1 if its data is at fault. It never writes to `params`: several threads may replay them.
ctypedef int (*Kernel)(const void* params, char** operands, Team* team) noexcept nogil


cdef class Launch:
    cdef Kernel kernel
    cdef void* params
    cdef public double cost  # roughly, nanoseconds on one core
    cdef public int64_t workspace  # bytes of temporary memory, 64-byte aligned, with arbitrary contents
    cdef public object failure  # for a kernel that can return 1: the exception to raise


cdef Launch new_launch(Kernel kernel, size_t params_bytes, double cost)
