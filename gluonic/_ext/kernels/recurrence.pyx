"""The steps of a recurrent layer, forwards and backwards through time.

The weight is packed once. Samples do not affect each other, so a task takes its own through all steps, with no barrier.
"""

from cython cimport floating
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from gluonic._ext.kernels.blocking cimport Call, Split, ceil_div, dtype_number, piece_length, split_by
from gluonic._ext.kernels.gemm cimport PACKED_B_BYTES, TILE_ROWS, Arithmetic, Block, arithmetic_of, matrix_at, round_up
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._ext import isa
from gluonic._ext.team import thread_count


cdef extern from "simd/recurrence.h":
    enum:
        RNN_RELU, RNN_TANH, GRU, LSTM, CELL_KINDS
    ctypedef void (*CellStep)(const void*, const void*, const void*, void*, void*, int64_t) noexcept nogil
    ctypedef struct RecurrenceLoops:
        CellStep by_kind[CELL_KINDS]
    ctypedef struct RecurrenceTable:
        const RecurrenceLoops* by_dtype[2]
    const RecurrenceTable* recurrence_for(int isa)


cdef enum:
    WEIGHT = 0
    WORKSPACE = 8
    DRIVEN = 1, BIAS, FIRST_HIDDEN, FIRST_MEMORY, HIDDENS, MEMORIES, RECURRED

cdef enum:
    HIDDEN_SEEDS = 1, MEMORY_SEEDS, SLOPES, COUPLINGS, CARRIES, GATE_GRADIENTS, MEMORY_GRADIENTS

cdef struct Recurrence:
    const Arithmetic* arithmetic
    CellStep cell  # NULL on the way back
    int64_t steps, batch, units, gates
    int64_t depth  # of each step's product
    Split bands  # of its columns: a packed band fits the cache
    Split samples


cdef void pack_band(void* shared, int64_t band, char* scratch) noexcept nogil:
    cdef const Recurrence* p = <const Recurrence*>(<Call*>shared).params
    cdef char** operands = (<Call*>shared).operands
    cdef int64_t start = band * p.bands.size * p.arithmetic.itemsize
    cdef int64_t row = 1 if p.cell else p.units, column = p.units if p.cell else 1
    p.arithmetic.pack(
        operands[WORKSPACE] + start * p.depth, matrix_at(operands[WEIGHT] + start * column, row, column), p.depth,
        piece_length(&p.bands, band),
    )


cdef void multiply(
    const Recurrence* p, char** operands, const void* a, int64_t rows, const char* bias, void* out
) noexcept nogil:
    """Set `out` to the product of `a` with the packed weight, plus a bias. Without a bias, add the product to it."""
    cdef Block block
    cdef int64_t band, start
    memset(&block, 0, sizeof(Block))
    block.rows, block.depth, block.accumulate = rows, p.depth, bias == NULL
    block.a, block.a_row, block.a_step, block.c_row = <const char*>a, p.depth, 1, p.bands.total
    block.b_step, block.b_panel = p.arithmetic.panel_width, p.depth * p.arithmetic.panel_width
    for band in range(p.bands.count):
        start = band * p.bands.size * p.arithmetic.itemsize
        block.columns, block.bias = piece_length(&p.bands, band), bias + start if bias else NULL
        block.b, block.c = operands[WORKSPACE] + start * p.depth, <char*>out + start
        p.arithmetic.multiply(&block)


cdef void go_forwards(const Recurrence* p, int64_t first, int64_t rows, floating** arrays) noexcept nogil:
    cdef int64_t n = p.units, width = p.gates * n, at = first, row
    cdef const floating* hidden = arrays[<int>FIRST_HIDDEN] + first * n
    cdef const floating* memory = arrays[<int>FIRST_MEMORY] + first * n
    for _ in range(p.steps):
        multiply(p, <char**>arrays, hidden, rows, <char*>arrays[<int>BIAS], arrays[<int>RECURRED] + at * width)
        for row in range(at, at + rows):
            p.cell(
                arrays[<int>DRIVEN] + row * width, arrays[<int>RECURRED] + row * width, memory + (row - at) * n,
                arrays[<int>HIDDENS] + row * n, arrays[<int>MEMORIES] + row * n, n,
            )
        hidden, memory, at = arrays[<int>HIDDENS] + at * n, arrays[<int>MEMORIES] + at * n, at + p.batch


cdef void step_back(const Recurrence* p, int64_t row, bint is_last, floating** arrays) noexcept nogil:
    """Turn the gradient of one sample's hidden state, which lies in its memory's place, into those of its step."""
    cdef int64_t n = p.units, later = p.batch * n, gate, i
    cdef const floating* seeds = arrays[<int>MEMORY_SEEDS] + row * n
    cdef const floating* couplings = arrays[<int>COUPLINGS] + row * n
    cdef const floating* carries = arrays[<int>CARRIES] + row * n
    cdef const floating* slopes = arrays[<int>SLOPES] + row * p.gates * n
    cdef floating* gates = arrays[<int>GATE_GRADIENTS] + row * p.gates * n
    cdef floating* state = arrays[<int>MEMORY_GRADIENTS] + row * n
    for i in range(n if p.gates == 4 else 0):
        gates[3 * n + i] = slopes[3 * n + i] * state[i]
    for i in range(n):
        state[i] = state[i] * couplings[i] + seeds[i]
    for i in range(0 if is_last else n):
        state[i] += state[later + i] * carries[later + i]
    for gate in range(min(p.gates, 3)):
        for i in range(n):
            gates[gate * n + i] = slopes[gate * n + i] * state[i]


cdef void go_backwards(const Recurrence* p, int64_t first, int64_t rows, floating** arrays) noexcept nogil:
    cdef int64_t n = p.units, step, at, row
    cdef floating* states
    for step in range(p.steps - 1, -1, -1):
        at = step * p.batch + first
        states = arrays[<int>MEMORY_GRADIENTS] + at * n
        memcpy(states, arrays[<int>HIDDEN_SEEDS] + at * n, rows * n * sizeof(floating))
        if step + 1 < p.steps:
            multiply(p, <char**>arrays, arrays[<int>GATE_GRADIENTS] + (at + p.batch) * p.depth, rows, NULL, states)
        for row in range(at, at + rows):
            step_back(p, row, step + 1 == p.steps, arrays)


cdef void go(const Recurrence* p, int64_t chunk, floating** arrays) noexcept nogil:
    if p.cell:
        go_forwards(p, chunk * p.samples.size, piece_length(&p.samples, chunk), arrays)
    else:
        go_backwards(p, chunk * p.samples.size, piece_length(&p.samples, chunk), arrays)


cdef void run_samples(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Recurrence* p = <const Recurrence*>(<Call*>shared).params
    if p.arithmetic.itemsize == 8:
        go[double](p, chunk, <double**>(<Call*>shared).operands)
    else:
        go[float](p, chunk, <float**>(<Call*>shared).operands)


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Recurrence*>params).bands.count, pack_band, &call)
    parallel_for(team, (<const Recurrence*>params).samples.count, run_samples, &call)
    return 0


cdef Launch describe(dtype, CellStep cell, int64_t steps, int64_t batch, int64_t units, int64_t gates):
    cdef Launch launch = new_launch(run, sizeof(Recurrence), (steps * batch + 4) * gates * units * (1 + 0.03 * units))
    cdef Recurrence* p = <Recurrence*>launch.params
    p.arithmetic, p.cell, p.steps, p.batch, p.units, p.gates = arithmetic_of(dtype), cell, steps, batch, units, gates
    p.depth = units if cell else gates * units
    cdef int64_t columns = gates * units if cell else units, column_bytes = p.depth * p.arithmetic.itemsize
    p.bands = split_by(columns, PACKED_B_BYTES // column_bytes, p.arithmetic.panel_width)
    p.samples = split_by(batch, ceil_div(batch, thread_count()), TILE_ROWS)  # the cut does not change any sum
    launch.workspace = round_up(columns, p.arithmetic.panel_width) * column_bytes
    return launch


def recur(dtype, steps, batch, units, gates, mode):
    """Operands: those of the primitive `recur`, and its outputs."""
    cdef int number = dtype_number(dtype)
    cdef int kind = {"rnn_relu": RNN_RELU, "rnn_tanh": RNN_TANH, "gru": GRU, "lstm": LSTM}[mode]
    cdef CellStep cell = recurrence_for(0 if number else isa.INDEX).by_dtype[number].by_kind[kind]
    return describe(dtype, cell, steps, batch, units, gates)


def recur_back(dtype, steps, batch, units, gates):
    """Operands: those of the primitive `recur_back`, and its outputs."""
    return describe(dtype, NULL, steps, batch, units, gates)
