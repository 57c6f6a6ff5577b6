"""Sparse linear maps between rows: each of `m` output rows has `k` taps, an index and a weight each, among `n` rows.

A tap whose index is out of range counts for nothing.
"""

from cython cimport floating
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from gluonic._ext.kernels.blocking cimport (
    CHUNK_NS, Call, Split, ceil_div, dtype_number, piece_length, split_by, split_work,
)
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for


cdef enum Kind:
    SUM, SPREAD, DOTS

cdef struct Taps:
    Kind kind
    bint is_double
    int64_t outer, n, inner, m, k
    Split chunks  # of the output's rows, or in SPREAD of the outer axis
    Split bands  # in SPREAD, of the n rows. Each has one writer, so sums keep their order


cdef void sum_rows(
    Taps p, int64_t chunk, const floating* x, const floating* weights, const int64_t* indices, floating* out
) noexcept nogil:
    cdef int64_t first = chunk * p.chunks.size, row = first % p.m, tap, i
    cdef const floating* source
    cdef floating weight
    x, out = x + first // p.m * p.n * p.inner, out + first * p.inner
    memset(out, 0, piece_length(&p.chunks, chunk) * p.inner * sizeof(floating))
    for _ in range(piece_length(&p.chunks, chunk)):
        for tap in range(row * p.k, (row + 1) * p.k):
            if <uint64_t>indices[tap] < <uint64_t>p.n:
                source, weight = x + indices[tap] * p.inner, weights[tap]
                for i in range(p.inner):
                    out[i] += weight * source[i]
        row, out = row + 1, out + p.inner
        if row == p.m:
            row, x = 0, x + p.n * p.inner


cdef void spread_rows(
    Taps p, int64_t chunk, const floating* rows, const floating* weights, const int64_t* indices, floating* out
) noexcept nogil:
    cdef int64_t band = chunk % p.bands.count, group = chunk // p.bands.count, slab, row, tap, i
    cdef int64_t first = band * p.bands.size, length = piece_length(&p.bands, band)
    cdef const floating* source
    cdef floating* target
    cdef floating weight
    for slab in range(group * p.chunks.size, group * p.chunks.size + piece_length(&p.chunks, group)):
        memset(out + (slab * p.n + first) * p.inner, 0, length * p.inner * sizeof(floating))
        for row in range(p.m):
            source = rows + (slab * p.m + row) * p.inner
            for tap in range(row * p.k, (row + 1) * p.k):
                if <uint64_t>indices[tap] - <uint64_t>first < <uint64_t>length:
                    target, weight = out + (slab * p.n + indices[tap]) * p.inner, weights[tap]
                    for i in range(p.inner):
                        target[i] += weight * source[i]


cdef inline floating dot(const floating* a, const floating* b, int64_t length) noexcept nogil:
    cdef floating[8] lanes = [0, 0, 0, 0, 0, 0, 0, 0]  # independent sums, which the compiler may vectorize
    cdef floating total = 0
    cdef int64_t block, i
    for block in range(length // 8):
        for i in range(8):
            lanes[i] += a[8 * block + i] * b[8 * block + i]
    for i in range(length - length % 8, length):
        total += a[i] * b[i]
    for i in range(8):
        total += lanes[i]
    return total


cdef void dot_rows(
    Taps p, int64_t chunk, const floating* x, const floating* rows, const int64_t* indices, floating* out
) noexcept nogil:
    cdef int64_t row, tap, slab
    for row in range(chunk * p.chunks.size, chunk * p.chunks.size + piece_length(&p.chunks, chunk)):
        for tap in range(row * p.k, (row + 1) * p.k):
            out[tap] = 0
            for slab in range(p.outer if <uint64_t>indices[tap] < <uint64_t>p.n else 0):
                out[tap] += dot(x + (slab * p.n + indices[tap]) * p.inner, rows + (slab * p.m + row) * p.inner, p.inner)


cdef void typed_chunk(const Taps* p, int64_t chunk, floating** operands) noexcept nogil:
    if p.kind == SUM:
        sum_rows(p[0], chunk, operands[0], operands[1], <int64_t*>operands[2], operands[3])
    elif p.kind == SPREAD:
        spread_rows(p[0], chunk, operands[0], operands[1], <int64_t*>operands[2], operands[3])
    else:
        dot_rows(p[0], chunk, operands[0], operands[1], <int64_t*>operands[2], operands[3])


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Taps* p = <const Taps*>(<Call*>shared).params
    if p.is_double:
        typed_chunk[double](p, chunk, <double**>(<Call*>shared).operands)
    else:
        typed_chunk[float](p, chunk, <float**>(<Call*>shared).operands)


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Taps*>params).chunks.count * (<const Taps*>params).bands.count, run_chunk, &call)
    return 0


cdef Launch describe(Kind kind, dtype, int64_t outer, int64_t n, int64_t inner, int64_t m, int64_t k):
    cdef double row_ns = 1 + k * (2 + 0.2 * inner), slab_ns = m * row_ns + 0.1 * n * inner
    cdef Launch launch = new_launch(run, sizeof(Taps), outer * slab_ns)
    cdef Taps* p = <Taps*>launch.params
    p.kind, p.is_double, p.outer, p.n, p.inner, p.m, p.k = kind, dtype_number(dtype), outer, n, inner, m, k
    p.chunks, p.bands = split_work(outer * m, row_ns), split_by(1, 1)
    if kind == DOTS:
        p.chunks = split_work(m, outer * row_ns)
    elif kind == SPREAD:  # every band reads all the indices, which must stay a small share of its work
        p.chunks = split_work(outer, slab_ns)
        p.bands = split_by(n, ceil_div(n, max(<int64_t>(slab_ns / (<int>CHUNK_NS + 4 * m * k)) // max(outer, 1), 1)))
    return launch


def tap_sum(dtype, outer, n, inner, m, k):
    """Operands: x (outer, n, inner), weights (m, k), int64 indices (m, k), out (outer, m, inner)."""
    return describe(SUM, dtype, outer, n, inner, m, k)


def tap_spread(dtype, outer, n, inner, m, k):
    """Operands: rows (outer, m, inner), weights (m, k), int64 indices (m, k), out (outer, n, inner)."""
    return describe(SPREAD, dtype, outer, n, inner, m, k)


def tap_dots(dtype, outer, n, inner, m, k):
    """Operands: x (outer, n, inner), rows (outer, m, inner), int64 indices (m, k), out (m, k)."""
    return describe(DOTS, dtype, outer, n, inner, m, k)
