"""Interleaving rows of 16-bit elements in pairs, which makes words of a product's terms."""

from libc.stdint cimport int64_t

from gluonic._ext.kernels.blocking cimport Call, Split, piece_length, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for


cdef extern from "simd/transpose.h" nogil:
    void interleave_rows(char* to, const char* first, const char* second, int64_t count)


cdef double NS_PER_WORD = 0.15

cdef struct Pairing:
    int64_t width
    Split chunks  # of the words


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Pairing* p = <const Pairing*>(<Call*>shared).params
    cdef char** operands = (<Call*>shared).operands
    cdef int64_t word = chunk * p.chunks.size, end = word + piece_length(&p.chunks, chunk), count
    cdef const char* first
    while word < end:
        count, first = min(p.width - word % p.width, end - word), operands[0] + 2 * (2 * word - word % p.width)
        interleave_rows(operands[1] + 4 * word, first, first + 2 * p.width, count)
        word += count


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Pairing*>params).chunks.count, run_chunk, &call)
    return 0


def interleave(int64_t pairs, int64_t width):
    """Operands: (pairs, 2, width), and the result, (pairs, width, 2)."""
    cdef Launch launch = new_launch(run, sizeof(Pairing), NS_PER_WORD * pairs * width)
    cdef Pairing* p = <Pairing*>launch.params
    p.width, p.chunks = width, split_work(pairs * width, NS_PER_WORD, 16)
    return launch
