"""Softmax over the last axis of (rows, n), its logarithm, cross-entropy, and their gradients."""

from libc.stdint cimport int64_t

from gluonic._ext.kernels.blocking cimport Call, Split, dtype_number, piece_length, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._ext import isa


cdef extern from "simd/softmax.h":
    enum:
        SOFTMAX, LOG_SOFTMAX, SOFTMAX_GRADIENT, LOG_SOFTMAX_GRADIENT, PICKED, PICKED_GRADIENT, SOFTMAX_KINDS
        MAX_GROUP
    ctypedef void (*RowLoop)(char** operands, int64_t first, int rows, int64_t n) noexcept nogil
    ctypedef struct SoftmaxLoops:
        RowLoop by_kind[SOFTMAX_KINDS]
    ctypedef struct SoftmaxTable:
        const SoftmaxLoops* by_dtype[2]
    const SoftmaxTable* softmax_for(int isa)


cdef int64_t GROUP_ITEMS = 2048  # a group of rows is read several times, so it should stay in the first-level cache

cdef struct Softmax:
    RowLoop loop
    int64_t n
    Split chunks


cdef const SoftmaxLoops* loops[2]
loops[:] = [softmax_for(isa.INDEX).by_dtype[0], softmax_for(0).by_dtype[1]]


cdef inline int64_t group_of(int64_t n) noexcept nogil:
    return min(GROUP_ITEMS // (n + 1) + 1, <int>MAX_GROUP)


cdef void in_groups(RowLoop loop, char** operands, int64_t row, int64_t end, int64_t n) noexcept nogil:
    cdef int64_t group = group_of(n)
    while row < end:
        loop(operands, row, min(group, end - row), n)
        row += group


cdef void softmax_rows(int number, char* x, int64_t rows, int64_t n) noexcept nogil:
    cdef char* operands[2]
    operands[0] = operands[1] = x
    in_groups(loops[number].by_kind[<int>SOFTMAX], operands, 0, rows, n)


cdef void softmax_gradient_rows(int number, char* grad, char* out, int64_t rows, int64_t n) noexcept nogil:
    cdef char* operands[3]
    operands[0], operands[1], operands[2] = grad, out, grad
    in_groups(loops[number].by_kind[<int>SOFTMAX_GRADIENT], operands, 0, rows, n)


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Softmax* p = <const Softmax*>(<Call*>shared).params
    cdef int64_t row = chunk * p.chunks.size
    in_groups(p.loop, (<Call*>shared).operands, row, row + piece_length(&p.chunks, chunk), p.n)


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Softmax*>params).chunks.count, run_chunk, &call)
    return 0


cdef Launch by_rows(int kind, dtype, int64_t rows, int64_t n, double ns_each):
    cdef int number = dtype_number(dtype)
    if n == 0 and rows and kind == PICKED:
        raise ValueError("Cannot pick from an empty axis.")
    cdef double row_ns = (n + 12) * ns_each * (10 if number else 1)
    cdef Launch launch = new_launch(run, sizeof(Softmax), rows * row_ns)
    cdef Softmax* p = <Softmax*>launch.params
    p.loop, p.n = loops[number].by_kind[kind], n
    p.chunks = split_work(rows if n else 0, row_ns)
    return launch


def softmax(dtype, int64_t rows, int64_t n, *, bint log):
    """Operands: x, out."""
    return by_rows(LOG_SOFTMAX if log else SOFTMAX, dtype, rows, n, 0.6)


def softmax_gradient(dtype, int64_t rows, int64_t n, *, bint log):
    """Operands: g, out, dx."""
    return by_rows(LOG_SOFTMAX_GRADIENT if log else SOFTMAX_GRADIENT, dtype, rows, n, 0.5 if log else 0.2)


def picked_log_softmax(dtype, int64_t rows, int64_t n):
    """Operands: x, int64 labels (rows), out (rows). Labels are clamped to [0, n)."""
    return by_rows(PICKED, dtype, rows, n, 0.5)


def picked_log_softmax_gradient(dtype, int64_t rows, int64_t n):
    """Operands: g (rows), x, labels, dx."""
    return by_rows(PICKED_GRADIENT, dtype, rows, n, 1)
