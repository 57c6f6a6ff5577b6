# cython: boundscheck=True, wraparound=True
"""Lifetimes of buffers: which may share memory, and where the temporaries go in a plan's arena."""

cimport cython

from gluonic._ext.views cimport Buffer, View

from bisect import insort


cdef list buffers_of(views):
    return [(<View?>view).buffer for view in views]


@cython.final
cdef class Lifetimes:
    """The numbers of the steps, of a schedule, that first write and last use each buffer."""

    cdef list steps
    cdef readonly dict first_write, last_use

    def __init__(self, list steps not None):
        self.steps, self.first_write, self.last_use = steps, {}, {}
        for index, step in enumerate(steps):
            for buffer in buffers_of(step.reads):
                self.last_use[buffer] = index
            for buffer in buffers_of(step.writes):
                self.first_write.setdefault(buffer, index)
                self.last_use[buffer] = index

    cpdef bint may_overwrite(self, Buffer new, Buffer old) except -1:
        """Whether `new` may be the same memory as `old`: after its last use, or element for element during it."""
        cdef int born = self.first_write.get(new, len(self.steps)), died = self.last_use.get(old, -1)
        if born != died:
            return born > died
        step = self.steps[born]
        cdef View read, write
        cdef bint meet = False
        for i, read in enumerate(step.reads):
            for j, write in enumerate(step.writes if read.buffer is old else ()):
                if write.buffer is new:
                    meet = True
                    if not ((i, j) in step.in_place and read.fills_buffer and write.fills_buffer):
                        return False
        return meet

    def place_temporaries(self, slot, alignment):
        """Put each buffer that has no slot in the arena's first gap that fits, and return the arena's size."""
        cdef list occupied = []  # sorted (start, end)
        cdef dict extents = {}
        cdef Buffer buffer
        arena_bytes = 0
        for index, step in enumerate(self.steps):
            reads, writes = buffers_of(step.reads), buffers_of(step.writes)
            inheritors = {writes[j]: reads[i] for i, j in step.in_place}
            for buffer in reads + writes:
                if buffer.slot is not None:
                    continue
                dying = inheritors.get(buffer)
                if dying in extents and self.may_overwrite(buffer, dying):
                    extent = extents.pop(dying)
                else:
                    extent = first_gap(occupied, buffer.nbytes + -buffer.nbytes % alignment)
                    insort(occupied, extent)
                extents[buffer], buffer.slot, buffer.offset = extent, slot, extent[0]
                arena_bytes = max(arena_bytes, extent[1])
            for buffer in reads + writes:
                if buffer in extents and self.last_use[buffer] == index:
                    occupied.remove(extents.pop(buffer))
        return arena_bytes


cdef tuple first_gap(list occupied, nbytes):
    cdef object start = 0
    for first, end in occupied:
        if first - start >= nbytes:
            break
        start = end
    return start, start + nbytes


def encoded(steps, moved_from=None):
    """Return placed steps as `Plan` takes them. Slots from `moved_from` on are one further along."""
    cdef list records = [], operands
    cdef View view
    for step in steps:
        operands = []
        for view in (*step.reads, *step.writes):
            slot, itemsize = view.buffer.slot or 0, view.dtype.itemsize
            if moved_from is not None and slot >= moved_from:
                slot += 1
            operands.append((slot, view.buffer.offset + view.start * itemsize, view.shift_word, itemsize))
        records.append((step.label, step.launch, operands, step.is_plain_copy))
    return records
