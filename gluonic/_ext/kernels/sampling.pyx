"""Random samples from Philox4x32-10. An element's bits depend only on the state and on its place in the output.

The first operand of every kernel is the state: two uint64, the key and the number of the call.
"""

from libc.stdint cimport int64_t, uint64_t

from gluonic._ext.kernels.blocking cimport Split, ceil_div, dtype_number, piece_length, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._ext import isa


cdef extern from "simd/sampling.h":
    enum:
        BLOCK_BYTES, BLOCK_MULTIPLE
    ctypedef void (*Sampler)(const void* bits, int64_t n, const uint64_t* span, void* out) noexcept nogil
    ctypedef struct SamplingLoops:
        void (*philox)(const uint64_t* state, uint64_t first_block, int64_t blocks, void* bits) noexcept nogil
        Sampler uniform[2]
        Sampler normal[2]
        Sampler integers
    const SamplingLoops* sampling_for(int isa)
    uint64_t scale_bits(uint64_t bits, uint64_t span) noexcept nogil


cdef const SamplingLoops* loops = sampling_for(isa.INDEX)
cdef int64_t TILE_BLOCKS = 16 * BLOCK_MULTIPLE

cdef struct Sampling:
    Sampler sampler
    int itemsize, per_block
    bint has_span
    Split chunks  # each starts on a block

cdef struct Job:
    const Sampling* sampling
    const uint64_t* state
    const uint64_t* span
    char* out


cdef void philox(const uint64_t* state, uint64_t first_block, int64_t blocks, void* bits) noexcept nogil:
    loops.philox(state, first_block, blocks, bits)


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>shared
    cdef const Sampling* p = job.sampling
    cdef int64_t n, start = chunk * p.chunks.size, end = start + piece_length(&p.chunks, chunk)
    while start < end:
        n = min(end - start, TILE_BLOCKS * p.per_block)
        loops.philox(job.state, start // p.per_block, ceil_div(n, p.per_block), scratch)
        p.sampler(scratch, n, job.span, job.out + start * p.itemsize)
        start += n


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Sampling* p = <const Sampling*>params
    cdef Job job = Job(p, <uint64_t*>operands[0], <uint64_t*>operands[1], operands[1 + p.has_span])
    parallel_for(team, p.chunks.count, run_chunk, &job)
    return 0


cdef Launch sample(Sampler sampler, int64_t n, int itemsize, double ns_each, bint has_span=False):
    cdef Launch launch = new_launch(run, sizeof(Sampling), 30 + n * ns_each)
    cdef Sampling* p = <Sampling*>launch.params
    p.sampler, p.itemsize, p.has_span = sampler, itemsize, has_span
    p.per_block, p.chunks = 1 if has_span else BLOCK_BYTES // itemsize, split_work(n, ns_each, 128)
    return launch


def uniform(dtype, int64_t n):
    """Operands: state, out (n), in [0, 1)."""
    return sample(loops.uniform[dtype_number(dtype)], n, dtype.itemsize, 0.15 * dtype.itemsize)


def normal(dtype, int64_t n):
    """Operands: state, out (n)."""
    cdef int number = dtype_number(dtype)
    return sample(loops.normal[number], n, dtype.itemsize, 20 if number else 1.3)


def integers(int64_t n):
    """Operands: state, span (one uint64), out (n), uint64 in [0, span)."""
    return sample(loops.integers, n, 8, 3, True)


cdef int shuffle(const void* params, char** operands, Team* team) noexcept nogil:
    """Fisher and Yates's shuffle, inside out: each new number takes the place of a random one before it."""
    cdef int64_t i, other, n = (<const int64_t*>params)[0], tile = 2 * TILE_BLOCKS
    cdef int64_t* out = <int64_t*>operands[1]
    cdef uint64_t* bits = <uint64_t*>team.scratch
    cdef int64_t used = tile
    for i in range(n):
        if used == tile:
            loops.philox(<uint64_t*>operands[0], i // 2, ceil_div(min(n - i, tile), 2), bits)
            used = 0
        other = scale_bits(bits[used], i + 1)
        used += 1
        out[i] = out[other]
        out[other] = i
    return 0


def permutation(int64_t n):
    """Operands: state, out (n), int64."""
    cdef Launch launch = new_launch(shuffle, sizeof(int64_t), 30 + 3.0 * n)
    (<int64_t*>launch.params)[0] = n
    return launch
