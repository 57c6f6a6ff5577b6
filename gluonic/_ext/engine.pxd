from cpython.object cimport PyObject
from libc.stdint cimport int64_t

from gluonic._ext.plan cimport Plan, Program
from gluonic._ext.pool cimport Block

cdef struct Use:
    Block* block
    bint replaces_all  # for an output: no earlier contents survive, so neither does an earlier error

cdef struct Job:
    const Program* program
    char** slots
    Use* uses  # one for each input and output
    int64_t* times  # while a journal is kept: when each step began, and when the last ended
    int failed_step
    PyObject* plan
    PyObject* origin
    int64_t capacity  # bytes behind `slots`, which `uses`, `times` and the run-time scalars share


cdef Job* reserve(Plan plan, bytes words) except NULL
cdef int submit(Job* job, Plan plan, object origin) except -1
cdef object user_line()
cdef Block* allocate(int64_t size, object card) except NULL
cdef Block* allocate_idle(int64_t size, object card) except NULL
cdef void release(Block* block) noexcept
cdef int settle(Block* block) except -1
cdef int wait_to_read(Block* block) except -1
cdef int64_t last_turn(Block* block) noexcept
cdef int await_turn(int64_t wanted) except -1
