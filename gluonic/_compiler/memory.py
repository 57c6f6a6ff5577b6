"""Lifetimes of buffers: which may share memory, and where the temporaries go in a plan's arena."""

import bisect
from collections.abc import Sequence

from gluonic._backends.schedule import ALIGNMENT, Step
from gluonic._backends.views import Buffer


class Lifetimes:
    def __init__(self, steps: Sequence[Step]) -> None:
        self.steps = steps
        self.first_write: dict[Buffer, int] = {}
        self.last_use: dict[Buffer, int] = {}
        for index, step in enumerate(steps):
            for view in step.writes:
                self.first_write.setdefault(view.buffer, index)
            for view in (*step.reads, *step.writes):
                self.last_use[view.buffer] = index

    def may_overwrite(self, new: Buffer, old: Buffer) -> bool:
        """Whether `new` may be the same memory as `old`: after its last use, or element for element during it."""
        born = self.first_write.get(new, len(self.steps))
        died = self.last_use.get(old, -1)
        if born != died:
            return born > died
        step = self.steps[born]
        pairs = [
            (i, j)
            for i, read in enumerate(step.reads)
            if read.buffer is old
            for j, write in enumerate(step.writes)
            if write.buffer is new
        ]
        return bool(pairs) and all(
            (i, j) in step.in_place and step.reads[i].fills_buffer and step.writes[j].fills_buffer for i, j in pairs
        )


def place_temporaries(lifetimes: Lifetimes, slot: int) -> int:
    """Put each buffer that has no slot in the arena's first gap that fits, and return the arena's size."""
    occupied: list[tuple[int, int]] = []  # sorted (start, end)
    extents: dict[Buffer, tuple[int, int]] = {}
    arena_bytes = 0
    for index, step in enumerate(lifetimes.steps):
        inheritors = {step.writes[j].buffer: step.reads[i].buffer for i, j in step.in_place}
        for buffer in (view.buffer for view in (*step.reads, *step.writes)):
            if buffer.slot is not None:
                continue
            dying = inheritors.get(buffer)
            if dying in extents and lifetimes.may_overwrite(buffer, dying):
                extents[buffer] = extents.pop(dying)
            else:
                extents[buffer] = _first_gap(occupied, buffer.nbytes)
                bisect.insort(occupied, extents[buffer])
            buffer.slot, buffer.offset = slot, extents[buffer][0]
            arena_bytes = max(arena_bytes, extents[buffer][1])
        for view in (*step.reads, *step.writes):
            if lifetimes.last_use[view.buffer] == index and view.buffer in extents:
                occupied.remove(extents.pop(view.buffer))
    return arena_bytes


def _first_gap(occupied: list[tuple[int, int]], nbytes: int) -> tuple[int, int]:
    nbytes += -nbytes % ALIGNMENT
    start = 0
    for first, end in occupied:
        if first - start >= nbytes:
            break
        start = end
    return start, start + nbytes
