cdef struct Modes:
    bint recording
    bint training
    bint np_shape
    bint np_array
    bint tracing


cdef Modes* thread_modes() noexcept
cdef int plan_flags(Modes* modes) noexcept
cpdef object current_trace()
