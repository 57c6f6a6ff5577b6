cimport cython

from gluonic._ext.array cimport Array
from gluonic._ext.plan cimport Plan


@cython.final
cdef class Executable:
    cdef readonly Plan plan
    cdef readonly tuple specs
    cdef int visible
    cdef tuple updated_inputs
    cdef readonly int draws
    cdef object may_share
    cdef dict sharing
    cdef readonly object gradient
    cdef tuple saved
    cdef public tuple derived  # of Derived, whose arrays follow the operands among the plan's inputs


cdef list execute(Executable executable, list operands, bytes words, list destinations, type kind, object context)
cdef list invoke(
    Executable executable, list inputs, list operands, bytes words, list destinations, type kind, object context
)
cdef int assign(Array destination, Array source) except -1
