"""The state of the random numbers: a key and a count of draws, from which Philox computes every number.

A call takes its counts when it is made, so results depend on neither the engine nor the number of threads.
"""

from libc.stdint cimport uint64_t

import os

cdef uint64_t key = int.from_bytes(os.urandom(8), "little"), count = 0, forks = 0


def seed(uint64_t value):
    global key, count, forks
    key, count, forks = value, 0, 0


cdef bytes draw(int draws):
    """Return the (key, count) words for the next few random operators."""
    global count
    cdef uint64_t[2] state
    states = []
    for _ in range(draws):
        state[0], state[1] = key, count
        count += 1
        states.append((<char*>state)[:sizeof(state)])
    return b"".join(states)


def next_state():
    return draw(1)


def position():
    """Return what `rewind` takes to make the next draws repeat."""
    return key, count, forks


def rewind(tuple position):
    global key, count, forks
    key, count, forks = position


def _count_fork():
    global forks
    forks += 1


def _branch_off():
    """Give a forked child a stream of its own, which the parent's seed still decides."""
    seed((key ^ count << 32) * <uint64_t>0x9E3779B97F4A7C15 + forks)


os.register_at_fork(before=_count_fork, after_in_child=_branch_off)
