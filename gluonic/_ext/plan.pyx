"""A plan: launches in order, with each operand's place. Replaying one needs neither Python nor the GIL."""

from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free

from gluonic._ext.launch cimport Launch
from gluonic._ext.sync cimport add_word, now_ns


cdef extern from "<alloca.h>" nogil:
    void* alloca(size_t size)


cdef class Plan:
    def __cinit__(self, steps, int input_count, int output_count, int64_t arena_bytes, bytes constants):
        """Each step is (label, launch, operands, is_plain_copy); each operand (slot, offset, shift word, itemsize)."""
        self.labels = tuple([step[0] for step in steps])
        self.launches = tuple([step[1] for step in steps])
        self.arena_bytes, self.constants = arena_bytes, constants
        self.operands = <Operand*>calloc(sum([len(step[2]) for step in steps]) + 1, sizeof(Operand))
        self.program = Program(
            <Step*>calloc(len(steps) + 1, sizeof(Step)), len(steps), input_count, output_count, 0, constants
        )
        if self.operands == NULL or self.program.steps == NULL:
            raise MemoryError()

        cdef Operand* operand = self.operands
        cdef Launch launch
        for index, (_, launch, operands, is_plain_copy) in enumerate(steps):
            self.program.steps[<int>index] = Step(launch.kernel, launch.params, operand, len(operands), is_plain_copy)
            self.program.most_operands = max(self.program.most_operands, len(operands))
            self.cost += launch.cost
            self.may_fail |= launch.failure is not None
            for slot, offset, shift_word, itemsize in operands:
                operand[0] = Operand(slot, shift_word, itemsize, offset)
                operand += 1

    def __dealloc__(self):
        free(self.program.steps)
        free(self.operands)


cdef int replay(const Program* program, char** slots, Team* team, int64_t* times, int64_t* progress) noexcept nogil:
    """Run the steps, and return 0, or the failed one's number from 1.

    If given, `times` takes the time at which each begins, and `progress` counts those before it.
    """
    cdef char** addresses = <char**>alloca(sizeof(char*) * (program.most_operands + 1))
    cdef int64_t* words = <int64_t*>slots[program.input_count + program.output_count + WORDS]
    cdef Step* step
    cdef Operand* operand
    cdef int index, position
    for index in range(program.step_count):
        if times:
            times[index] = now_ns()
        if progress and index:
            add_word(progress, 1)
        step = &program.steps[index]
        for position in range(step.operand_count):
            operand = &step.operands[position]
            addresses[position] = slots[operand.slot] + operand.offset
            if operand.shift_word >= 0:
                addresses[position] += words[operand.shift_word] * operand.itemsize
        if step.is_plain_copy and addresses[0] == addresses[1]:  # an update in place need not copy what it keeps
            continue
        if step.kernel(step.params, addresses, team):
            return index + 1
    return 0
