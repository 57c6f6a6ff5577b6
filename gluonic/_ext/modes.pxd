cdef struct Modes:
    bint recording
    bint training
    bint np_shape
    bint np_array
    bint tracing
    bint np_default_dtype
    int casting  # the number of a policy, or 0 for the default one


cdef Modes* thread_modes() noexcept
cdef int plan_flags(Modes* modes) noexcept
cpdef object current_trace()
cpdef object current_watcher()
