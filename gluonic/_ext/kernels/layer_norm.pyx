"""Normalization of each row of (rows, n), with a scale and a shift for each column, and its gradient."""

from cython cimport floating
from libc.stdint cimport int64_t
from libc.string cimport memset

from gluonic._ext.kernels.blocking cimport Call, Split, ceil_div, dtype_number, piece_length, split_by, split_work
from gluonic._ext.launch cimport Kernel, Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._ext import isa


cdef extern from "simd/layer_norm.h":
    ctypedef struct LayerNormLoops:
        void (*forward)(const void*, const void*, const void*, void*, int64_t, int64_t, double) noexcept nogil
        void (*backward)(const void*, const void*, const void*, void*, void*, int64_t, int64_t, double) noexcept nogil
    ctypedef struct LayerNormTable:
        const LayerNormLoops* by_dtype[2]
    const LayerNormTable* layer_norm_for(int isa)


cdef int64_t MOST_SUMS = 64  # of a parameter's gradient: one thread adds them up

cdef struct LayerNorm:
    const LayerNormLoops* loops
    int64_t n, row_bytes
    double eps
    Split chunks


cdef void forward_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const LayerNorm* p = <const LayerNorm*>(<Call*>shared).params
    cdef char** at = (<Call*>shared).operands
    cdef int64_t start = chunk * p.chunks.size * p.row_bytes
    p.loops.forward(at[0] + start, at[1], at[2], at[3] + start, piece_length(&p.chunks, chunk), p.n, p.eps)


cdef void backward_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const LayerNorm* p = <const LayerNorm*>(<Call*>shared).params
    cdef char** at = (<Call*>shared).operands
    cdef int64_t start = chunk * p.chunks.size * p.row_bytes, rows = piece_length(&p.chunks, chunk)
    p.loops.backward(
        at[0] + start, at[1] + start, at[2], at[3] + start, at[6] + 2 * chunk * p.row_bytes, rows, p.n, p.eps
    )


cdef void add_sums(const LayerNorm* p, floating** at) noexcept nogil:
    cdef int64_t row, i
    memset(at[4], 0, p.row_bytes)
    memset(at[5], 0, p.row_bytes)
    for row in range(2 * p.chunks.count):
        for i in range(p.n):
            at[4 + row % 2][i] += at[6][row * p.n + i]


cdef int run_forward(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const LayerNorm*>params).chunks.count, forward_chunk, &call)
    return 0


cdef int run_backward(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const LayerNorm* p = <const LayerNorm*>params
    cdef Call call = Call(params, operands)
    parallel_for(team, p.chunks.count, backward_chunk, &call)
    if p.row_bytes == 8 * p.n:
        add_sums[double](p, <double**>operands)
    else:
        add_sums[float](p, <float**>operands)
    return 0


cdef Launch describe(Kernel kernel, dtype, int64_t rows, int64_t n, double eps, double row_ns):
    cdef int number = dtype_number(dtype)
    cdef Launch launch = new_launch(kernel, sizeof(LayerNorm), rows * row_ns)
    cdef LayerNorm* p = <LayerNorm*>launch.params
    p.loops = layer_norm_for(0 if number else isa.INDEX).by_dtype[number]
    p.n, p.row_bytes, p.eps, p.chunks = n, n * dtype.itemsize, eps, split_work(rows, row_ns)
    return launch


def layer_norm(dtype, int64_t rows, int64_t n, double eps):
    """Operands: x, gamma, beta, out."""
    return describe(run_forward, dtype, rows, n, eps, 20 + 0.3 * n)


def layer_norm_gradient(dtype, int64_t rows, int64_t n, double eps):
    """Operands: g, x, gamma, dx, dgamma, dbeta."""
    cdef Launch launch = describe(run_backward, dtype, rows, n, eps, 30 + 0.7 * n)
    cdef LayerNorm* p = <LayerNorm*>launch.params
    p.chunks = split_by(rows, max(p.chunks.size, ceil_div(rows, MOST_SUMS)))
    launch.workspace = 2 * max(p.chunks.count, 1) * p.row_bytes
    return launch
