"""The steps of a recurrent layer, forwards and backwards through time.

The weight is packed once. Samples do not affect each other, so a task takes its own through all steps, with no barrier.
But where the weight would overflow one core's cache, or samples are few, each task has a share of the units instead,
and the threads meet after every step. No sum depends on these cuts.
"""

from cython cimport floating
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from gluonic._ext.kernels.blocking cimport Split, ceil_div, dtype_number, piece_length, split_by
from gluonic._ext.kernels.gemm cimport TILE_ROWS, Arithmetic, Block, Span, arithmetic_of, matrix_at, round_up
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._ext import isa
from gluonic._ext.team import thread_count


cdef extern from "simd/recurrence.h":
    enum:
        RNN_RELU, RNN_TANH, GRU, LSTM, CELL_KINDS
    ctypedef void (*CellStep)(const void*, const void*, const void*, void*, void*, int64_t, int64_t) noexcept nogil
    ctypedef void (*CellBack)(
        void*, const void*, const void*, const void*, const void*, void*, int64_t, int64_t, int64_t, int64_t
    ) noexcept nogil
    ctypedef struct RecurrenceLoops:
        CellStep by_kind[CELL_KINDS]
        CellBack back
    ctypedef struct RecurrenceTable:
        const RecurrenceLoops* by_dtype[2]
    const RecurrenceTable* recurrence_for(int isa)


cdef enum:
    WEIGHT = 0
    WORKSPACE = 8
    DRIVEN = 1, BIAS, FIRST_HIDDEN, FIRST_MEMORY, HIDDENS, MEMORIES, RECURRED

cdef enum:
    HIDDEN_SEEDS = 1, MEMORY_SEEDS, SLOPES, COUPLINGS, CARRIES, GATE_GRADIENTS, MEMORY_GRADIENTS

cdef enum:
    CACHED_WEIGHT_BYTES = 512 << 10
    STEP_NS = 8000  # a shorter step is not worth a meeting

cdef struct Recurrence:
    const Arithmetic* arithmetic
    CellStep cell  # NULL on the way back
    CellBack cell_back
    int64_t steps, batch, units, gates
    int64_t depth, products  # a step's result is so many products, side by side, with a column for each unit
    Split samples, shares

cdef struct Job:
    const Recurrence* plan
    char** operands
    int64_t first_turn, end_turn  # of the steps, in the order in which they are taken


cdef inline char* panels_of(const Recurrence* p, char** operands, int64_t share, int64_t product) noexcept nogil:
    return operands[WORKSPACE] + (share * p.products + product) * p.shares.size * p.depth * p.arithmetic.itemsize


cdef void pack_task(void* job, int64_t index, char* scratch) noexcept nogil:
    cdef const Recurrence* p = (<Job*>job).plan
    cdef char** operands = (<Job*>job).operands
    cdef int64_t share = index // p.products, product = index % p.products
    cdef int64_t row = 1 if p.cell else p.units, column = p.units if p.cell else 1
    cdef int64_t start = (product * p.units + share * p.shares.size) * column * p.arithmetic.itemsize
    p.arithmetic.pack(
        panels_of(p, operands, share, product), matrix_at(operands[WEIGHT] + start, row, column), p.depth,
        piece_length(&p.shares, share),
    )


cdef void multiply(
    const Recurrence* p, char** operands, const void* a, int64_t rows, int64_t share, const char* bias, void* out,
    const void* gates,
) noexcept nogil:
    """Set a share of `out` to the product of `a` with the weight, plus a bias. Without a bias, add the product to it.

    Meanwhile fetch that share of the `gates` of these rows, which the cells read next.
    """
    cdef Block block
    cdef int64_t product, start
    memset(&block, 0, sizeof(Block))
    block.rows, block.columns, block.depth = rows, piece_length(&p.shares, share), p.depth
    block.a, block.a_row, block.a_step, block.c_row = <const char*>a, p.depth, 1, p.products * p.units
    block.b_step, block.b_panel = p.arithmetic.panel_width, p.depth * p.arithmetic.panel_width
    block.accumulate, block.upcoming_run = bias == NULL, round_up(block.columns * p.arithmetic.itemsize, 64)
    block.upcoming_gap = block.c_row * p.arithmetic.itemsize - block.upcoming_run
    block.upcoming_bytes = rows * p.gates // p.products * block.upcoming_run
    for product in range(p.products):
        start = (product * p.units + share * p.shares.size) * p.arithmetic.itemsize
        block.b, block.c = panels_of(p, operands, share, product), <char*>out + start
        block.bias, block.upcoming = bias + start if bias else NULL, <const char*>gates + start
        p.arithmetic.multiply(&block)


cdef void step_forwards(
    const Recurrence* p, int64_t step, Span samples, int64_t share, floating** arrays
) noexcept nogil:
    cdef int64_t n = p.units, width = p.gates * n, at = step * p.batch + samples.start, row
    cdef int64_t unit = share * p.shares.size, before = (at - p.batch if step else at) * n
    cdef const floating* hidden = arrays[<int>HIDDENS if step else <int>FIRST_HIDDEN] + before
    cdef const floating* memory = arrays[<int>MEMORIES if step else <int>FIRST_MEMORY] + before
    multiply(
        p, <char**>arrays, hidden, samples.size, share, <char*>arrays[<int>BIAS], arrays[<int>RECURRED] + at * width,
        arrays[<int>DRIVEN] + at * width,
    )
    for row in range(at, at + samples.size):
        p.cell(
            arrays[<int>DRIVEN] + row * width + unit, arrays[<int>RECURRED] + row * width + unit,
            memory + (row - at) * n + unit, arrays[<int>HIDDENS] + row * n + unit,
            arrays[<int>MEMORIES] + row * n + unit, n, piece_length(&p.shares, share),
        )


cdef void step_backwards(
    const Recurrence* p, int64_t step, Span samples, int64_t share, floating** arrays
) noexcept nogil:
    """The gradient of each hidden state is gathered in its memory's place, and then turned into those of its step."""
    cdef int64_t n = p.units, at = step * p.batch + samples.start, count = piece_length(&p.shares, share), row, place
    cdef floating* states = arrays[<int>MEMORY_GRADIENTS]
    for row in range(at, at + samples.size):
        place = row * n + share * p.shares.size
        memcpy(states + place, arrays[<int>HIDDEN_SEEDS] + place, count * sizeof(floating))
    if step + 1 < p.steps:
        multiply(
            p, <char**>arrays, arrays[<int>GATE_GRADIENTS] + (at + p.batch) * p.depth, samples.size, share, NULL,
            states + at * n, arrays[<int>SLOPES] + at * p.depth,
        )
    for row in range(at, at + samples.size):
        place = row * n + share * p.shares.size
        p.cell_back(
            states + place, arrays[<int>MEMORY_SEEDS] + place, arrays[<int>COUPLINGS] + place,
            arrays[<int>CARRIES] + place, arrays[<int>SLOPES] + place + row * (p.depth - n),
            arrays[<int>GATE_GRADIENTS] + place + row * (p.depth - n), p.batch * n if step + 1 < p.steps else 0,
            p.gates, n, count,
        )


cdef void take_steps(const Job* job, Span samples, int64_t share, floating** arrays) noexcept nogil:
    cdef int64_t turn
    for turn in range(job.first_turn, job.end_turn):
        if job.plan.cell:
            step_forwards(job.plan, turn, samples, share, arrays)
        else:
            step_backwards(job.plan, job.plan.steps - 1 - turn, samples, share, arrays)


cdef void steps_task(void* job, int64_t index, char* scratch) noexcept nogil:
    cdef const Recurrence* p = (<Job*>job).plan
    cdef int64_t chunk = index % p.samples.count, share = index // p.samples.count
    cdef Span samples = Span(chunk * p.samples.size, piece_length(&p.samples, chunk))
    if p.arithmetic.itemsize == 8:
        take_steps[double](<Job*>job, samples, share, <double**>(<Job*>job).operands)
    else:
        take_steps[float](<Job*>job, samples, share, <float**>(<Job*>job).operands)


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Recurrence* p = <const Recurrence*>params
    cdef int64_t turns = p.steps if p.shares.count == 1 else 1
    cdef Job job = Job(p, operands, 0, turns)
    parallel_for(team, p.shares.count * p.products, pack_task, &job)
    while job.first_turn < p.steps:
        parallel_for(team, p.shares.count * p.samples.count, steps_task, &job)
        job.first_turn, job.end_turn = job.end_turn, job.end_turn + turns
    return 0


cdef Launch describe(dtype, CellStep cell, int64_t steps, int64_t batch, int64_t units, int64_t gates):
    cdef double step_ns = (batch + 2) * gates * units * (1 + 0.012 * units)
    cdef Launch launch = new_launch(run, sizeof(Recurrence), (steps + 2) * step_ns)
    cdef Recurrence* p = <Recurrence*>launch.params
    p.arithmetic, p.cell, p.steps, p.batch, p.units, p.gates = arithmetic_of(dtype), cell, steps, batch, units, gates
    p.cell_back = loops_of(dtype).back
    p.depth, p.products = units if cell else gates * units, gates if cell else 1
    cdef int64_t threads = thread_count(), unit_bytes = gates * units * p.arithmetic.itemsize, share = units
    if step_ns > STEP_NS and (units * unit_bytes > CACHED_WEIGHT_BYTES or batch < threads * TILE_ROWS):
        share = min(ceil_div(units, threads), CACHED_WEIGHT_BYTES // unit_bytes)
    p.shares = split_by(units, share, p.arithmetic.panel_width)
    p.samples = split_by(batch, ceil_div(batch, ceil_div(threads, max(p.shares.count, 1))), TILE_ROWS)
    launch.workspace = p.shares.count * p.shares.size * unit_bytes
    return launch


cdef const RecurrenceLoops* loops_of(dtype) except NULL:
    cdef int number = dtype_number(dtype)
    return recurrence_for(0 if number else isa.INDEX).by_dtype[number]


def recur(dtype, steps, batch, units, gates, mode):
    """Operands: those of the primitive `recur`, and its outputs."""
    cdef int kind = {"rnn_relu": RNN_RELU, "rnn_tanh": RNN_TANH, "gru": GRU, "lstm": LSTM}[mode]
    return describe(dtype, loops_of(dtype).by_kind[kind], steps, batch, units, gates)


def recur_back(dtype, steps, batch, units, gates):
    """Operands: those of the primitive `recur_back`, and its outputs."""
    return describe(dtype, NULL, steps, batch, units, gates)
