"""Launches of the samplers in `portable/rejection.h`. Their first operand is the state, as in `sampling`.

Each chunk reads a Philox stream of its own, and chunks depend only on shapes, so a GPU can draw the same numbers.
"""

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memchr

from gluonic._ext.kernels.blocking cimport Call, Split, piece_length, split_work
from gluonic._ext.kernels.sampling cimport philox
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for


cdef extern from "simd/sampling.h":
    """
    typedef struct {
        void (*philox)(const uint64_t *state, uint64_t first_block, int64_t blocks, void *bits);
        const uint64_t *state;
        uint64_t *bits, block;
        int left;
    } Stream;

    static inline uint64_t next_bits(Stream *stream) {
        if (stream->left == 0) {
            stream->philox(stream->state, stream->block, BLOCK_MULTIPLE, stream->bits);
            stream->block += BLOCK_MULTIPLE, stream->left = 2 * BLOCK_MULTIPLE;
        }
        return stream->bits[--stream->left];
    }
    #include "portable/rejection.h"
    """
    ctypedef struct Stream:
        void (*philox)(const uint64_t* state, uint64_t first_block, int64_t blocks, void* bits) noexcept nogil
        const uint64_t* state
        uint64_t* bits
        uint64_t block
        int left
    enum:
        GAMMA, GAMMA_SLOPE, POISSON, BINOMIAL, CATEGORICAL, MULTINOMIAL, ZIPFIAN
    void draw_row(int variate, Stream*, char** operands, int64_t row, int64_t classes, int64_t draws) noexcept nogil

cdef struct Variates:
    int variate
    int64_t classes, draws
    Split chunks


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Variates* p = <const Variates*>(<Call*>shared).params
    cdef char** operands = (<Call*>shared).operands
    cdef Stream stream = Stream(philox, <uint64_t*>operands[0], <uint64_t*>scratch, <uint64_t>chunk << 42, 0)
    cdef int64_t row
    for row in range(chunk * p.chunks.size, chunk * p.chunks.size + piece_length(&p.chunks, chunk)):
        draw_row(p.variate, &stream, operands + 1, row, p.classes, p.draws)


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Variates*>params).chunks.count, run_chunk, &call)
    return 0


cdef Launch by_rows(int variate, int64_t rows, double ns_each, int64_t classes=0, int64_t draws=0):
    cdef Launch launch = new_launch(run, sizeof(Variates), 200 + rows * ns_each)
    cdef Variates* p = <Variates*>launch.params
    p.variate, p.classes, p.draws, p.chunks = variate, classes, draws, split_work(rows, ns_each)
    return launch


def description(Launch launch not None):
    """Return a sampler's number, its rows, the rows of each stream, its classes and its draws."""
    cdef Variates* p = <Variates*>launch.params
    return p.variate, p.chunks.total, p.chunks.size, p.classes, p.draws


def elementwise(str kind, int64_t n):
    """Operands: state, the shape of 'gamma', the rate of 'poisson' or the trials and chance of 'binomial', out (n).

    'gamma_slope' has the shapes, their samples and their digammas.
    """
    if kind == "gamma_slope":
        return by_rows(GAMMA_SLOPE, n, 400)
    if kind == "gamma":
        return by_rows(GAMMA, n, 60)
    return by_rows(POISSON, n, 60) if kind == "poisson" else by_rows(BINOMIAL, n, 100)


def categorical(int64_t rows, int64_t classes, int64_t draws):
    """Operands: state, weights (rows, classes), int64 out (rows, draws)."""
    cdef Launch launch = by_rows(CATEGORICAL, rows, classes + 20.0 * draws, classes, draws)
    launch.workspace = 8 * rows * classes + 8
    return launch


def multinomial(int64_t rows, int64_t classes):
    """Operands: state, trials (rows), weights (rows, classes), counts (rows, classes)."""
    return by_rows(MULTINOMIAL, rows, 100.0 * classes, classes)


def unique_zipfian(int64_t rows, int64_t classes, int64_t draws):
    """Operands: state, int64 out (rows, draws) of distinct classes, and how many tries each row took."""
    if draws > classes:
        raise ValueError(f"There are no {draws} distinct classes among {classes}.")
    cdef Launch launch = by_rows(ZIPFIAN, rows, 60.0 * draws, classes, draws)
    launch.workspace = 8 * rows * (2 * draws + 1) + 8
    return launch


cdef int run_check(const void* params, char** operands, Team* team) noexcept nogil:
    operands[1][0] = True
    return memchr(operands[0], 0, (<const int64_t*>params)[0]) != NULL


def check(int64_t n, failure):
    """Operands: bool conditions (n), and one bool that is set. The launch fails unless they all hold."""
    cdef Launch launch = new_launch(run_check, sizeof(int64_t), 10 + 0.05 * n)
    (<int64_t*>launch.params)[0], launch.failure = n, failure
    return launch
