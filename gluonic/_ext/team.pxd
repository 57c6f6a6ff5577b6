from libc.stdint cimport int64_t

cdef enum:
    SCRATCH_BYTES = 4 << 20  # each thread's own, 64-byte aligned; only the pages that it touches cost memory

# One chunk of a kernel's work. `scratch` is private to the running thread, and holds nothing between chunks.
ctypedef void (*Task)(void* job, int64_t index, char* scratch) noexcept nogil

cdef struct Team:
    void (*share)(Team* team, int64_t count, Task task, void* job) noexcept nogil
    char* scratch
    int threads  # 1 where a launch must run serially
    int seat


cdef inline void parallel_for(Team* team, int64_t count, Task task, void* job) noexcept nogil:
    """Run `task` for each index below `count` (under 2**31), and return when all have finished.

    Each thread starts on its own consecutive share of the indices, and then takes what the others have left.
    """
    cdef int64_t index
    if count > 1 and team.threads > 1:
        team.share(team, count, task, job)
    else:
        for index in range(count):
            task(job, index, team.scratch)


cdef Team* serial_team() noexcept nogil
cdef int start(bint (*next_launch)(Team* team) noexcept nogil) except -1
cdef Team* enter_as_leader() noexcept nogil
cdef void leave_as_leader() noexcept nogil
cdef void announce_work() noexcept nogil
cdef void announce_progress() noexcept nogil
cdef void help_or_nap(int64_t* progress, int64_t goal) noexcept nogil
cdef bint help_until(int64_t* progress, int64_t goal, double seconds) noexcept nogil
