"""Pooling over channels-last arrays (N, D, H, W, C), and its gradients.

A `window` has a batch, channels, and the 3-tuples in_size, out_size, kernel, stride and pad (the leading padding).
`index` holds each winner's position in its window, padding included: uint8 for windows of up to 255 elements, and
otherwise int32.
"""

from libc.stdint cimport INT32_MAX, int64_t

from gluonic._ext.kernels.blocking cimport Call, Split, dtype_number, piece_length, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

import math

from gluonic._base.errors import MXNetError
from gluonic._ext import isa


cdef extern from "simd/pooling.h":
    enum:
        MAX_POOL, POOL_TAKE, SUM_POOL, MAX_UNPOOL, SUM_UNPOOL, POOLING_KINDS
    ctypedef struct PoolAxis:
        int64_t in_size "in", out, kernel, stride, pad
    ctypedef struct Pooling:
        PoolAxis depth, height, width
        int64_t channels
        int wide
    ctypedef void (*PoolLoop)(const Pooling* pooling, char** operands, int64_t first, int64_t end) noexcept nogil
    ctypedef struct PoolingLoops:
        PoolLoop by_kind[POOLING_KINDS]
    ctypedef struct PoolingTable:
        const PoolingLoops* by_dtype[2]
    const PoolingTable* pooling_for(int isa)


cdef struct Plan:
    PoolLoop loop
    Pooling pooling
    Split chunks


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Plan* plan = <const Plan*>(<Call*>shared).params
    cdef int64_t first = chunk * plan.chunks.size
    plan.loop(&plan.pooling, (<Call*>shared).operands, first, first + piece_length(&plan.chunks, chunk))


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Plan*>params).chunks.count, run_chunk, &call)
    return 0


cdef PoolAxis pool_axis(window, int axis) except *:
    return PoolAxis(
        window.in_size[axis], window.out_size[axis], window.kernel[axis], window.stride[axis], window.pad[axis]
    )


cdef Launch by_rows(int kind, dtype, window):
    cdef int number = dtype_number(dtype)
    taps = math.prod(window.kernel)
    if min(*window.kernel, *window.stride) < 1 or min(window.pad) < 0 or taps > INT32_MAX:
        raise MXNetError(f"Cannot pool with kernel {window.kernel}, stride {window.stride} and pad {window.pad}.")
    cdef Pooling p
    p.depth, p.height, p.width = pool_axis(window, 0), pool_axis(window, 1), pool_axis(window, 2)
    p.channels, p.wide = window.channels, taps > 255
    cdef int64_t batch = window.batch, rows = batch * p.depth.out * p.height.out
    cdef double cost = rows * (15 + p.width.out * <double>taps * (p.channels + 8) * (0.6 if number else 0.12))
    if kind in (MAX_UNPOOL, SUM_UNPOOL):
        rows = batch * p.depth.in_size * p.height.in_size
        cost += rows * (15 + p.width.in_size * p.channels * 0.05)
    cdef Launch launch = new_launch(run, sizeof(Plan), cost)
    cdef Plan* plan = <Plan*>launch.params
    plan.loop = pooling_for(0 if number else isa.INDEX).by_dtype[number].by_kind[kind]
    plan.pooling, plan.chunks = p, split_work(rows, cost / max(rows, 1))
    return launch


def max_pool(dtype, window):
    """Operands: x, y, index. A window wholly in the padding gives the lowest finite number, and all bits set."""
    return by_rows(MAX_POOL, dtype, window)


def max_unpool(dtype, window):
    """Operands: dy, index, dx."""
    return by_rows(MAX_UNPOOL, dtype, window)


def pool_take(dtype, window):
    """Operands: x, index, y, which gets x at the winners, and 0 where there is none."""
    return by_rows(POOL_TAKE, dtype, window)


def sum_pool(dtype, window):
    """Operands: x, y."""
    return by_rows(SUM_POOL, dtype, window)


def sum_unpool(dtype, window):
    """Operands: dy, dx."""
    return by_rows(SUM_UNPOOL, dtype, window)
