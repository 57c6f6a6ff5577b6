"""A plan for one signature, and what it takes to call it: outputs, writes to existing arrays, and the tape."""

cimport cython
from cpython.buffer cimport PyBUF_WRITE
from cpython.memoryview cimport PyMemoryView_FromMemory
from libc.stdint cimport int64_t

from gluonic._ext cimport engine
from gluonic._ext.array cimport Node, Spec, alias, card_holding, mark_written, moved_to, new_array, new_node, storage
from gluonic._ext.engine cimport Job, Use

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._ext.array import spec_of

cdef object compile_copy = None


@cython.final
cdef class Executable:
    def __init__(self, Plan plan not None, tuple specs, int visible, tuple updated_inputs, int draws, may_share,
                 gradient=None, tuple saved=()):
        """
        The plan's outputs, which `specs` describes, are the `visible` results, then a new value for each input in
        `updated_inputs`, then what only the gradient needs. `saved` numbers the inputs and outputs, in one run, that
        the tape keeps for `gradient`. `may_share(output, input)` says whether the two may be the same memory.
        """
        self.plan, self.specs, self.visible, self.updated_inputs = plan, specs, visible, updated_inputs
        self.draws, self.may_share, self.sharing, self.gradient, self.saved = draws, may_share, {}, gradient, saved


@cython.final
cdef class Derived:
    """An array that is computed from some of a call's operands, and kept until one of those is written to."""

    cdef Executable executable
    cdef tuple sources
    cdef int64_t[::1] stamps  # each source's version and offset
    cdef Array array
    cdef object __weakref__

    def __init__(self, Executable executable not None, tuple sources):
        self.executable, self.sources, self.stamps = executable, sources, np.zeros(2 * len(sources) + 1, np.int64)

    cdef Array current(self, list operands, object context):
        cdef Array source
        cdef int index
        for index in range(len(self.sources)):
            source = <Array>operands[self.sources[index]]
            if not source.cell.version or self.stamps[2 * index] != source.cell.version:
                return self.renewed([operands[place] for place in self.sources], context)
            if self.stamps[2 * index + 1] != source.offset:
                return self.renewed([operands[place] for place in self.sources], context)
        return self.array

    cdef Array renewed(self, list sources, object context):
        stamps = [number for source in sources for number in ((<Array>source).cell.version, (<Array>source).offset)]
        cdef int64_t[::1] before = np.array([*stamps, 0], np.int64)  # other threads may write while the job is queued
        self.stamps[0], self.array = 0, None  # so that the new array can take the old one's memory
        cdef Array array = execute(self.executable, sources, b"", None, Array, context)[0]
        self.stamps, self.array = before, array
        return array


def set_copy_compiler(function):
    """Take, from the layer that can compile, the function from (source spec, target spec, card) to an Executable."""
    global compile_copy
    compile_copy = function


cdef inline bint overlap(Array a, Array b) noexcept:
    return a.cell is b.cell and a.offset < b.offset + b.spec.nbytes and b.offset < a.offset + a.spec.nbytes


cdef bint can_write_directly(Executable executable, int output, Array target, list operands) except -1:
    if card_holding(target) is not executable.plan.card:
        return False
    if target.spec is not executable.specs[output] and not same_spec(target.spec, executable.specs[output]):
        return False
    cdef Array operand
    cdef int index
    for index in range(len(operands)):
        operand = <Array>operands[index]
        if not overlap(operand, target):
            continue
        if operand.offset != target.offset or operand.spec.nbytes != target.spec.nbytes:
            return False
        pair = output * len(operands) + index
        allowed = executable.sharing.get(pair)
        if allowed is None:
            allowed = executable.sharing[pair] = executable.may_share(output, index)
        if not allowed:
            return False
    return True


cdef bint same_spec(Spec a, Spec b) except -1:
    return a.channels_last == b.channels_last and a.shape == b.shape and a.dtype == b.dtype


cdef int submit(Plan plan, list operands, list outputs, bytes words) except -1:
    origin = engine.user_line() if plan.may_fail else None
    cdef Job* job = engine.reserve(plan, words)
    cdef Array array
    cdef int index, inputs = len(operands)
    for index in range(inputs + len(outputs)):
        array = <Array>(operands[index] if index < inputs else outputs[index - inputs])
        job.slots[index] = array.cell.block.data + array.offset
        job.uses[index] = Use(array.cell.block, array.spec.nbytes == array.cell.nbytes)
        if index >= inputs:
            mark_written(array.cell)
    return engine.submit(job, plan, origin)


cdef object memory_of(Array array):
    return PyMemoryView_FromMemory(array.cell.block.data + array.offset, array.spec.nbytes, PyBUF_WRITE)


cdef list execute(Executable executable, list operands, bytes words, list destinations, type kind, object context):
    """Queue the plan, and return all its outputs. `destinations`, if given, has an array or None for the first few."""
    cdef list outputs = [None] * len(executable.specs), detours = None
    cdef Array array
    if executable.derived:
        operands = operands + [(<Derived>each).current(operands, context) for each in executable.derived]
    cdef int index, inputs = len(operands)
    if inputs != executable.plan.program.input_count:
        raise MXNetError(f"The plan takes {executable.plan.program.input_count} arrays, but was given {inputs}.")
    for index in range(len(executable.specs)):
        if destinations is not None and index < len(destinations) and destinations[index] is not None:
            array = storage(destinations[index])
            if can_write_directly(executable, index, array, operands):
                outputs[index] = array
                continue
            detours = [index] if detours is None else [*detours, index]
        outputs[index] = new_array(kind, <Spec>executable.specs[index], context, executable.plan.card)

    cdef Plan plan = executable.plan
    submit(plan, operands, outputs, words)
    cdef list slots = None if plan.sequel is None else [*[memory_of(array) for array in operands + outputs], words]
    while plan.sequel is not None:  # then the last output is the arena, which each part writes
        on_host, plan = plan.sequel
        engine.wait_to_read((<Array>outputs[len(outputs) - 1]).cell.block)
        on_host(slots)
        submit(plan, operands, outputs, words)

    if detours is not None:
        for index in detours:
            assign(destinations[index], outputs[index])
            outputs[index] = storage(destinations[index])
    return outputs


cdef list invoke(
    Executable executable, list inputs, list operands, bytes words, list destinations, type kind, object context
):
    """Execute, write updated state back, record on the tape if gradients are wanted, and return the results."""
    cdef list targets = destinations
    cdef int index, visible = executable.visible
    if executable.updated_inputs:
        targets = ([None] * visible if destinations is None else destinations) + [
            inputs[index] for index in executable.updated_inputs
        ]
    if executable.gradient is not None and destinations is not None:
        operands = [spared(operand, destinations) for operand in operands]
    cdef list outputs = execute(executable, operands, words, targets, kind, context)
    cdef list results = destinations
    if results is None:
        results = outputs if len(outputs) == visible else outputs[:visible]
    if executable.gradient is None:
        return results

    cdef Node node = new_node(inputs, visible)
    node.gradient, node.words = executable.gradient, words
    node.saved = [
        alias(kind, operands[index] if index < len(operands) else outputs[index - len(operands)])
        for index in executable.saved
    ]
    for index in range(visible):
        (<Array>results[index]).node, (<Array>results[index]).output_index = node, index
    return results


cdef Array spared(Array operand, list destinations):
    """Return the operand, or a copy if the call would overwrite what its gradient may need."""
    for destination in destinations:
        if overlap(storage(destination), operand):
            copy = new_array(Array, operand.spec, operand.cell.context, card_holding(operand))
            assign(copy, operand)
            return copy
    return operand


cdef int assign(Array destination, Array source) except -1:
    """Copy, converting the dtype and layout and broadcasting. Overlap takes a detour through a new array."""
    cdef Array target = storage(destination)
    source, card = storage(source), card_holding(target)
    if card_holding(source) is not card:
        source = moved_to(source, target.cell.context)
    execute(compile_copy(source.spec, target.spec, card), [source], b"", [target], Array, target.cell.context)
    return 0


def copy_into(Array destination not None, Array source not None):
    assign(destination, source)


def view(Array array not None, tuple shape, int64_t start=0):
    """Return an array of `shape` on the same memory, from element `start` in row-major order."""
    cdef Array base = storage(array), copy
    if base.spec.channels_last:
        copy = new_array(Array, spec_of(base.spec.shape, base.spec.dtype), base.cell.context, card_holding(base))
        assign(copy, base)
        if array.cell.moved is None:  # or another thread came first
            array.cell.moved = copy
        base = array.cell.moved
    cdef Array result = alias(type(array), base)
    result.spec = spec_of(shape, base.spec.dtype)
    if start < 0 or result.spec.size > base.spec.size - start:
        raise MXNetError(f"A view of shape {shape} from element {start} does not fit an array of {base.spec.shape}.")
    result.offset += start * base.spec.dtype.itemsize
    return result
