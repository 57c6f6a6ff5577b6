"""The threads that compute: one OpenMP team, and a guest seat for the caller.

With N threads allowed, the team has N - 1, and a caller that waits for a result takes the last seat. So Python and the
kernels never compete for a core. The team's parallel region stays open, and a loop ends when its chunks are done, not
when every thread has shown up: a thread that is busy in Python, or descheduled, delays nobody.
"""

from cython.parallel cimport prange
from libc.stdint cimport int64_t
from posix.mman cimport MAP_ANONYMOUS, MAP_FAILED, MAP_PRIVATE, PROT_READ, PROT_WRITE, mmap
from posix.unistd cimport usleep

from gluonic._ext.sync cimport (
    HAS_OPENMP, Bell, add_word, bell_init, bell_ring, bell_wait, load_word, now_ns, pthread_atfork, relax,
    replace_word, start_thread, store_word,
)

import os
import warnings

from gluonic._base import settings
from gluonic._base.errors import MXNetError

cdef enum:
    MAX_SEATS = 256

cdef struct Share:
    int64_t indices  # the next one in the high half, the end in the low half
    char padding[120]

cdef struct Loop:
    Task task
    void* job
    int64_t unfinished

cdef:
    int threads = settings.thread_count() if HAS_OPENMP else 1
    int guest_seat = max(threads - 1, 1)
    Team seats[MAX_SEATS]
    Team serial
    Share shares[MAX_SEATS]
    Loop loop
    Bell team_bell, guest_bell
    int64_t guest_seat_taken = 0
    bint started = False
    bint (*run_next_launch)(Team* team) noexcept nogil


def thread_count():
    """Return how many threads compute at once."""
    return threads


def has_openmp():
    return HAS_OPENMP


cdef inline int64_t claim(int seat, bint from_front) noexcept nogil:
    """Take an index from a seat's share, or return -1. Thieves take from the back, to spare the owner's cache."""
    cdef int64_t word, first, end
    while True:
        word = load_word(&shares[seat].indices)
        first, end = word >> 32, word & 0x7FFFFFFF
        if first >= end:
            return -1
        if replace_word(&shares[seat].indices, word, word + (<int64_t>1 << 32) if from_front else word - 1):
            return first if from_front else end - 1


cdef bint run_chunks(Team* team, int64_t deadline) noexcept nogil:
    """Run chunks of the current loop until none is left, or `deadline` (0 for none) has passed."""
    cdef int64_t index, done = 0
    cdef int distance
    for distance in range(threads):
        while not (deadline and done and now_ns() > deadline):
            index = claim((team.seat + distance) % threads, distance == 0)
            if index < 0:
                break
            loop.task(loop.job, index, team.scratch)  # a claimed index keeps `loop` from being replaced
            done += 1
    if done:
        add_word(&loop.unfinished, -done)
    return done > 0


cdef void share_loop(Team* team, int64_t count, Task task, void* job) noexcept nogil:
    cdef int64_t turn = 0
    cdef int seat
    loop.task, loop.job, loop.unfinished = task, job, count
    for seat in range(threads):
        store_word(&shares[seat].indices, (count * seat // threads) << 32 | count * (seat + 1) // threads)
    bell_ring(&team_bell)
    bell_ring(&guest_bell)
    run_chunks(team, 0)
    while load_word(&loop.unfinished):
        relax(turn)
        turn += 1


cdef void serve(Team* team) noexcept nogil:
    cdef int64_t heard
    while True:
        heard = load_word(&team_bell.rings)
        if not (team.seat == 0 and run_next_launch != NULL and run_next_launch(team)) and not run_chunks(team, 0):
            bell_wait(&team_bell, heard, 3600)


cdef void* open_team(void* unused) noexcept nogil:
    cdef int seat
    for seat in prange(guest_seat, num_threads=guest_seat, schedule="static"):
        serve(&seats[seat])
    return NULL


cdef int start(bint (*next_launch)(Team* team) noexcept nogil) except -1:
    """Start the team, unless it runs. Its first thread calls `next_launch`, if given, whenever work is announced."""
    global started, run_next_launch
    if next_launch != NULL:
        run_next_launch = next_launch
    if started or (threads == 1 and next_launch == NULL):
        return 0
    cdef int failure = start_thread(open_team)
    if failure:
        raise MXNetError(f"Cannot start the engine's thread: {os.strerror(failure)}. Raise the process limit.")
    started = True
    return 0


cdef Team* serial_team() noexcept nogil:
    """The team of one for launches that run while the GIL is held."""
    return &serial


cdef Team* enter_as_leader() noexcept nogil:
    """Take the guest seat in order to run launches from it, which only one thread may do at a time."""
    cdef int64_t heard = load_word(&guest_bell.rings)
    while not replace_word(&guest_seat_taken, 0, 1):
        bell_wait(&guest_bell, heard, 0.05)
        heard = load_word(&guest_bell.rings)
    return &seats[guest_seat]


cdef void leave_as_leader() noexcept nogil:
    store_word(&guest_seat_taken, 0)
    bell_ring(&guest_bell)


cdef void announce_work() noexcept nogil:
    bell_ring(&team_bell)


cdef void announce_progress() noexcept nogil:
    bell_ring(&guest_bell)


cdef bint help_until(int64_t* progress, int64_t goal, double seconds) noexcept nogil:
    """Work in the guest seat, if it is free, until `progress` reaches `goal`. Return False after `seconds`."""
    cdef int64_t heard, deadline = now_ns() + <int64_t>(seconds * 1e9)
    cdef bint seated = threads > 1 and run_next_launch != NULL and replace_word(&guest_seat_taken, 0, 1)
    while True:
        heard = load_word(&guest_bell.rings)
        if load_word(progress) >= goal or now_ns() > deadline:
            break
        if not (seated and run_chunks(&seats[guest_seat], deadline)):
            bell_wait(&guest_bell, heard, seconds)
    if seated:
        store_word(&guest_seat_taken, 0)
    return load_word(progress) >= goal


cdef void help_or_nap(int64_t* progress, int64_t goal) noexcept nogil:
    """Spend a moment waiting. With only one thread there is nothing to help with, and spinning would take its core."""
    if threads > 1:
        help_until(progress, goal, 0.001)
    else:
        usleep(500)


cdef void reset_in_child() noexcept nogil:
    """Threads do not survive a fork. The child, usually one of several loaders, gets one."""
    global started, threads, guest_seat, guest_seat_taken
    started, threads, guest_seat, guest_seat_taken = False, 1, 1, 0
    seats[0].threads = seats[1].threads = 1
    bell_init(&team_bell)
    bell_init(&guest_bell)


cdef int furnish(Team* team, int seat, int size) except -1:
    team.share, team.seat, team.threads = share_loop, seat, size
    team.scratch = <char*>mmap(NULL, SCRATCH_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
    if team.scratch == <char*>MAP_FAILED:
        raise MemoryError("Cannot reserve the kernels' scratch memory.")
    return 0


for position in range(guest_seat + 1):
    furnish(&seats[<int>position], position, threads)
furnish(&serial, 0, 1)
bell_init(&team_bell)
bell_init(&guest_bell)
pthread_atfork(NULL, NULL, reset_in_child)
if not HAS_OPENMP and settings.thread_count() > 1:  # pip hides the build's own warning
    warnings.warn(
        "gluonic was built without OpenMP, so its kernels use one thread. Rebuild it with a compiler that has "
        "OpenMP, or set OMP_NUM_THREADS=1 to accept that.", RuntimeWarning,
    )
