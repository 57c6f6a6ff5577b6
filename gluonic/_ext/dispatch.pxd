cdef class Dispatcher:
    cdef dict executables
    cdef tuple positional_scalars
    cdef frozenset keyword_scalars
    cdef readonly bint gives_np

    cdef object call(self, tuple args, dict kwargs, object out)


cdef bint is_np(object array) except -1
cdef type class_of(bint np_flavour)
