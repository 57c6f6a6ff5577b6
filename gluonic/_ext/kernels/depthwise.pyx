"""Depthwise float32 convolution with 3x3 filters, which does too little arithmetic to repay a padded copy."""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t

from gluonic._ext.kernels.blocking cimport ceil_div
from gluonic._ext.kernels.gemm cimport MAX_LANES, Arithmetic, arithmetic_of, matrix_at, round_up
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport SCRATCH_BYTES, Team, parallel_for

import numpy as np

from gluonic._ext import isa
from gluonic._ext.team import thread_count


cdef extern from "simd/depthwise.h" nogil:
    enum:
        BAND_ROWS

    ctypedef struct Band:
        const float* image
        const float* filters
        const float* bias
        float* output
        int64_t height, width, channels, top, left, rows, columns, tap_step
        int stride
        bint relu
        float ceiling

    ctypedef struct DepthwiseKernels:
        void (*convolve_band)(const Band* band) noexcept nogil

    const DepthwiseKernels* depthwise_for(int isa)


cdef enum:
    TAPS = 9

cdef struct Plan:
    Band whole  # an entire image, without the addresses
    int64_t batch, tasks
    bint bias

cdef struct Job:
    const Plan* plan
    char** operands

cdef const DepthwiseKernels* kernels = depthwise_for(isa.INDEX)
cdef const Arithmetic* arithmetic = arithmetic_of(np.float32)


cdef inline int64_t filter_pitch(const Band* band) noexcept nogil:
    return round_up(band.channels, 16) | 16  # an odd number of cache lines, so that the taps use different sets


cdef void bands_task(void* job, int64_t index, char* scratch) noexcept nogil:
    cdef const Plan* p = (<Job*>job).plan
    cdef float** operands = <float**>(<Job*>job).operands
    cdef Band band = p.whole
    cdef int64_t per_image = ceil_div(band.rows, BAND_ROWS), bands = p.batch * per_image, i, image, row
    arithmetic.copy(scratch, filter_pitch(&band), matrix_at(operands[1], 1, TAPS), TAPS, band.channels)
    band.filters = <float*>scratch + ((TAPS - 1) * filter_pitch(&band) if band.tap_step < 0 else 0)
    band.bias = operands[2] if p.bias else NULL
    for i in range(bands * index // p.tasks, bands * (index + 1) // p.tasks):
        image, row = i // per_image, i % per_image * BAND_ROWS
        band.top, band.rows = p.whole.top + row * band.stride, min(p.whole.rows - row, BAND_ROWS)
        band.image = operands[0] + image * band.height * band.width * band.channels
        band.output = operands[2 + p.bias] + (image * p.whole.rows + row) * band.columns * band.channels
        kernels.convolve_band(&band)


cdef int run_bands(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Job job = Job(<const Plan*>params, operands)
    parallel_for(team, job.plan.tasks, bands_task, &job)
    return 0


def suits(shape):
    """Whether the method applies to a float32 convolution of planes with dense 3x3 filters."""
    return (
        shape.stride in ((1, 1, 1), (1, 2, 2))
        and shape.groups == shape.in_channels == shape.out_channels
        and MAX_LANES <= shape.groups <= SCRATCH_BYTES // (8 * TAPS)
    )


def convolve(shape, *, bint flipped=False, bint bias=False, bint relu=False, float ceiling=INFINITY):
    cdef Launch launch = new_launch(run_bands, sizeof(Plan), 0)
    cdef Plan* p = <Plan*>launch.params
    cdef Band* band = &p.whole
    p.batch, p.bias, band.relu, band.channels, band.stride = shape.batch, bias, relu, shape.groups, shape.stride[2]
    band.ceiling = ceiling
    _, band.height, band.width = shape.in_size
    _, band.rows, band.columns = shape.out_size
    band.top, band.left, band.tap_step = -shape.pad[1], -shape.pad[2], filter_pitch(band) * (-1 if flipped else 1)
    launch.cost = 2.5 * band.stride * p.batch * band.rows * band.columns * band.channels / arithmetic.lanes
    # Each task transposes the filters for itself, which costs about as much as four pixels.
    p.tasks = min(p.batch * ceil_div(band.rows, BAND_ROWS), 4 * thread_count(), 1 + <int64_t>(launch.cost / 8000))
    return launch
