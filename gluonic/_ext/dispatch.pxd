from gluonic._ext.array cimport Array
from gluonic._ext.executable cimport Executable
from gluonic._ext.modes cimport Modes


cdef class Dispatcher:
    cdef dict executables
    cdef tuple last_signature
    cdef Executable last_executable
    cdef tuple positional_scalars
    cdef frozenset keyword_scalars
    cdef readonly bint gives_np

    cdef object call(self, tuple args, dict kwargs, object out)
    cdef object run(self, tuple args, dict kwargs, object out, Modes* modes)
    cdef tuple signature_of(self, tuple args, dict kwargs, Modes* modes, list inputs, list scalars)
    cdef Executable executable_for(self, tuple signature, object card)


cdef bint is_np(object array) except -1
cdef type class_of(bint np_flavour)


cdef inline bint is_sparse(Array array) except -1:
    return array.cell is None and array._entry is None and array.stype != "default"
