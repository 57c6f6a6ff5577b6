from libc.stdint cimport int64_t

from gluonic._ext.launch cimport Kernel
from gluonic._ext.team cimport Team

cdef struct Operand:
    int slot
    int shift_word  # the run-time scalar that moves the address by `itemsize` bytes a unit, or -1
    int64_t itemsize
    int64_t offset

cdef struct Step:
    Kernel kernel
    void* params
    Operand* operands
    int operand_count
    bint is_plain_copy

# A program's slots are its inputs, its outputs, and then these.
cdef enum:
    ARENA, WORDS, CONSTANTS, EXTRA_SLOTS

cdef struct Program:
    Step* steps
    int step_count
    int input_count
    int output_count
    int most_operands
    char* constants


cdef class Plan:
    cdef Program program
    cdef Operand* operands
    cdef bytes constants
    cdef readonly tuple launches
    cdef readonly tuple labels
    cdef public object card  # that it runs on, or None for the CPU
    cdef public object name  # of the operator or graph
    cdef readonly int64_t arena_bytes
    cdef readonly double cost
    cdef readonly bint may_fail
    cdef public tuple sequel  # (a function for the caller to run on the slots' memory, the next plan), or None


cdef int replay(const Program* program, char** slots, Team* team, int64_t* times, int64_t* progress) noexcept nogil
