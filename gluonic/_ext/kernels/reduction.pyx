"""Reductions over the middle axis of (outer, n, inner).

Where there are too few results to share among threads, the axis is cut into parts, and a second pass reduces the
parts' results.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport malloc

from gluonic._ext.kernels.blocking cimport Split, ceil_div, dtype_number, piece_length, split_by, split_work
from gluonic._ext.kernels.elementwise cimport FEEDING_BYTES, FEEDING_SLACK, feed, feeding_inputs
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._ext import isa


cdef extern from "simd/reduction.h" nogil:
    enum:
        SUM, PRODUCT, MAXIMUM, MINIMUM, ALL, ANY
    ctypedef struct ReductionLoops:
        void (*reduce_rows)(int, const void*, int64_t, int64_t, void*) noexcept nogil
        void (*reduce_columns)(int, const void*, int64_t, int64_t, int64_t, void*, void*) noexcept nogil
        void (*find_in_rows)(const void*, int64_t, int64_t, const void*, int64_t*) noexcept nogil
        void (*find_in_columns)(const void*, int64_t, int64_t, int64_t, const void*, int64_t*) noexcept nogil
    ctypedef struct ReductionTable:
        const ReductionLoops* by_dtype[4]
    const ReductionTable* reduction_for(int isa)


cdef enum:
    MAX_WIDTH = 1024  # columns at a time: their running totals stay in the first-level cache
    PART_ITEMS = 1 << 16
    ENOUGH_UNITS = 256
    SPARE_OFFSET = 1 << 20  # in the scratch memory, after the extremes of a chunk
    FEEDING_OFFSET = 2 << 20
    FED_ITEMS = 1 << 14  # of short rows, at a time

KINDS = {"sum": SUM, "prod": PRODUCT, "max": MAXIMUM, "min": MINIMUM, "argmax": MAXIMUM, "argmin": MINIMUM}
KINDS |= {"all": ALL, "any": ANY}

# A unit of work is one part of the axis, for one outer index and one block of columns.
cdef struct Pass:
    Split parts, columns, chunks

cdef struct Reduction:
    const ReductionLoops* loops
    int kind, itemsize
    bint finds
    int64_t partial_count
    Pass first, second
    const void* chain  # the parameters of a chain that computes x, whose inputs then take its place
    int inputs

cdef struct Job:
    const Reduction* reduction
    const Pass* plan
    const char* x
    char** chain_inputs  # if not NULL, x is computed from these
    char* values  # NULL if only positions are wanted
    int64_t* positions  # NULL if only values are wanted
    const int64_t* part_positions  # in a second pass: where each item of x came from


cdef void reduce_block(const Job* job, int64_t unit, int64_t rows, char* scratch) noexcept nogil:
    """Reduce one unit, or `rows` of them if each is a whole contiguous run."""
    cdef const Reduction* r = job.reduction
    cdef const Pass* plan = job.plan
    cdef int64_t i, inner = plan.columns.total
    cdef int64_t block = unit % plan.columns.count, slab = unit // plan.columns.count, part = slab % plan.parts.count
    cdef int64_t n = piece_length(&plan.parts, part), width = piece_length(&plan.columns, block)
    cdef int64_t source = (slab // plan.parts.count * plan.parts.total + part * plan.parts.size) * inner
    cdef int64_t target = slab * inner + block * plan.columns.size
    source += block * plan.columns.size
    cdef const char* x = job.x + source * r.itemsize
    if job.chain_inputs != NULL:
        x = feed(r.chain, job.chain_inputs, source, rows * n * inner, scratch + <int>FEEDING_OFFSET)
    cdef char* values = job.values + target * r.itemsize if job.values != NULL else scratch
    if inner == 1:
        r.loops.reduce_rows(r.kind, x, rows, n, values)
    else:
        r.loops.reduce_columns(r.kind, x, n, width, inner, values, scratch + <int>SPARE_OFFSET)
    if job.positions == NULL:
        return
    cdef int64_t* positions = job.positions + target
    if inner == 1:
        r.loops.find_in_rows(x, rows, n, values, positions)
    else:
        r.loops.find_in_columns(x, n, width, inner, values, positions)
    if job.part_positions != NULL:
        for i in range(rows * width):
            positions[i] = job.part_positions[source + positions[i] * inner + (i * n if inner == 1 else i)]
    elif part:
        for i in range(width):
            positions[i] += part * plan.parts.size


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Job* job = <Job*>shared
    cdef int64_t unit, first = chunk * job.plan.chunks.size, units = piece_length(&job.plan.chunks, chunk)
    cdef int64_t rows = 1
    if job.plan.columns.total == 1 and job.plan.parts.count == 1:
        rows = units if job.chain_inputs == NULL else max(<int>FED_ITEMS // job.plan.parts.total, 1)
    for unit in range(ceil_div(units, rows)):
        reduce_block(job, first + unit * rows, min(rows, units - unit * rows), scratch)


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Reduction* r = <const Reduction*>params
    cdef char** chain_inputs = operands if r.chain else NULL
    operands += r.inputs - 1
    cdef Job partial, last = Job(r, &r.first, operands[0], chain_inputs, operands[1], NULL, NULL)
    if r.finds:
        last.values, last.positions = NULL, <int64_t*>operands[1]
    if r.partial_count:
        partial = Job(r, &r.first, operands[0], chain_inputs, operands[2], NULL, NULL)
        if r.finds:
            partial.positions, partial.values = <int64_t*>operands[2], operands[2] + 8 * r.partial_count
        parallel_for(team, r.first.chunks.count, run_chunk, &partial)
        last.plan, last.x, last.part_positions = &r.second, partial.values, partial.positions
        last.chain_inputs = NULL
    parallel_for(team, last.plan.chunks.count, run_chunk, &last)
    return 0


cdef double plan_pass(Pass* plan, int64_t outer, int64_t n, int64_t inner, double ns_each, bint may_cut) noexcept:
    """Fill in `plan`, and return its cost."""
    plan.columns = split_by(inner, MAX_WIDTH, 64)
    cdef int64_t width = max(min(plan.columns.size, inner), 1), units = outer * plan.columns.count
    plan.parts = Split(n, n, 1)
    if may_cut and n and 0 < units < ENOUGH_UNITS // 2:
        plan.parts = split_by(n, max(PART_ITEMS // width, ceil_div(n, ENOUGH_UNITS // units)), 32)
    cdef double unit_ns = min(plan.parts.size, n) * (width * ns_each + (0.5 if inner > 1 else 0)) + 0.1 * width + 3
    plan.chunks = split_work(units * plan.parts.count, unit_ns)
    return plan.chunks.total * unit_ns


def reduce(str kind, dtype, int64_t outer, int64_t n, int64_t inner):
    """Operands: x (outer, n, inner), and out (outer, inner), which is int64 for "argmax" and "argmin"."""
    cdef int number = dtype_number(dtype, True)
    cdef Launch launch = new_launch(run, sizeof(Reduction), 0)
    cdef Reduction* r = <Reduction*>launch.params
    r.loops = reduction_for(0 if number else isa.INDEX).by_dtype[number]
    r.kind, r.itemsize, r.finds, r.inputs = KINDS[kind], dtype.itemsize, kind.startswith("arg"), 1
    if n == 0 and outer and inner and r.kind in (MAXIMUM, MINIMUM):
        raise ValueError(f"An empty axis has no {kind}.")
    cdef double ns_each = (0.4 if number else 0.07) * (3 if r.finds else 1)
    launch.cost = plan_pass(&r.first, outer, n, inner, ns_each, True)
    if r.first.parts.count > 1:
        r.partial_count = outer * r.first.parts.count * inner
        launch.cost += plan_pass(&r.second, outer, r.first.parts.count, inner, ns_each, False)
        launch.workspace = r.partial_count * (r.itemsize + 8 * r.finds)
    return launch


cdef class FedLaunch(Launch):
    cdef Launch chain  # keeps its parameters alive


def fed_by(Launch launch, Launch chain):
    """Join a reduction with the chain whose one dense output it reads, with the same bits, or return None.

    Operands: the chain's inputs, and out.
    """
    cdef const Reduction* alone = <const Reduction*>launch.params
    if launch.kernel != run or not feeding_inputs(chain) or alone.first.columns.count != 1:
        return None
    if alone.first.parts.size * alone.first.columns.total * alone.itemsize + <int>FEEDING_SLACK > FEEDING_BYTES:
        return None
    cdef FedLaunch joined = FedLaunch.__new__(FedLaunch)
    cdef Reduction* r = <Reduction*>malloc(sizeof(Reduction))
    if r == NULL:
        raise MemoryError()
    joined.kernel, joined.params, joined.chain, r[0] = run, r, chain, alone[0]
    joined.cost, joined.workspace = launch.cost + chain.cost, launch.workspace
    r.chain, r.inputs = chain.params, feeding_inputs(chain)
    return joined
