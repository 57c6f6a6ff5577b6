"""Attention, a block of queries at a time. A task packs one head's keys and values, and its scores stay in the cache.

Backward computes the scores again, which costs less than writing them to memory and reading them back.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset

from gluonic._ext.kernels.blocking cimport Call, ceil_div, dtype_number
from gluonic._ext.kernels.gemm cimport (
    TILE_ROWS, Arithmetic, Block, Matrix, Span, arithmetic_of, even_step, matrix_at, part_span, round_up,
)
from gluonic._ext.kernels.softmax cimport softmax_gradient_rows, softmax_rows
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport SCRATCH_BYTES, Team, parallel_for

from gluonic._ext.team import thread_count

cdef enum:
    SCORES_BYTES = 128 << 10  # of a block
    MAX_ROWS = 132

cdef struct Strides:
    int64_t batch, row, head, column

cdef struct Attention:
    const Arithmetic* arithmetic
    int number
    int64_t batch, heads, queries, keys, key_width, value_width
    bint backward, masked
    int64_t block_rows, row_parts
    Strides strides[8]  # of each operand

cdef struct Head:
    const Attention* plan
    char** operands
    int64_t sample, number
    char* free  # the scratch memory that is left

cdef struct Panels:
    const char* data
    int64_t depth, columns


cdef inline Matrix rows_of(const Head* head, int operand, int64_t first=0) noexcept nogil:
    cdef Strides s = head.plan.strides[operand]
    cdef int64_t start = head.sample * s.batch + head.number * s.head + first * s.row
    return matrix_at(head.operands[operand] + start * head.plan.arithmetic.itemsize, s.row, s.column)


cdef inline Matrix transposed(Matrix matrix) noexcept nogil:
    return matrix_at(matrix.data, matrix.column, matrix.row)


cdef inline char* take(Head* head, int64_t rows, int64_t columns) noexcept nogil:
    cdef const Arithmetic* arithmetic = head.plan.arithmetic
    cdef char* room = head.free
    head.free += round_up(rows * round_up(columns, arithmetic.panel_width) * arithmetic.itemsize, 64)
    return room


cdef Panels packed(Head* head, Matrix matrix, int64_t depth, int64_t columns) noexcept nogil:
    cdef char* room = take(head, depth, columns)
    head.plan.arithmetic.pack(room, matrix, depth, columns)
    return Panels(room, depth, columns)


cdef void multiply(const Head* head, Matrix to, bint adds, Matrix a, int64_t rows, Panels b) noexcept nogil:
    cdef int64_t width = head.plan.arithmetic.panel_width
    cdef Block block
    memset(&block, 0, sizeof(Block))
    block.rows, block.columns, block.depth = rows, b.columns, b.depth
    block.a, block.a_row, block.a_step = a.data, a.row, a.column
    block.b, block.b_step, block.b_panel = b.data, width, b.depth * width
    block.c, block.c_row, block.accumulate = <char*>to.data, to.row, adds
    head.plan.arithmetic.multiply(&block)


cdef Matrix weigh(Head* head, int first_operand, Panels keys, int64_t row, int64_t rows) noexcept nogil:
    """Return the attention weights of some queries. The operands from the first on are those of the forward pass."""
    cdef const Attention* p = head.plan
    cdef Matrix weights = matrix_at(take(head, rows, p.keys), p.keys, 1)
    if p.masked:
        p.arithmetic.copy(<char*>weights.data, p.keys, rows_of(head, first_operand + 3, row), rows, p.keys)
    multiply(head, weights, p.masked, rows_of(head, first_operand, row), rows, keys)
    softmax_rows(p.number, <char*>weights.data, rows, p.keys)
    return weights


cdef void go_forwards(Head* head, Span span) noexcept nogil:
    cdef const Attention* p = head.plan
    cdef Panels keys = packed(head, transposed(rows_of(head, 1)), p.key_width, p.keys)
    cdef Panels values = packed(head, rows_of(head, 2), p.keys, p.value_width)
    cdef char* free = head.free
    cdef int64_t block, row, rows
    for block in range(ceil_div(span.size, p.block_rows)):
        row, rows = span.start + block * p.block_rows, min(p.block_rows, span.size - block * p.block_rows)
        head.free = free
        multiply(head, rows_of(head, 3 + p.masked, row), False, weigh(head, 0, keys, row, rows), rows, values)


cdef void go_backwards(Head* head) noexcept nogil:
    cdef const Attention* p = head.plan
    cdef Panels keys_across = packed(head, transposed(rows_of(head, 2)), p.key_width, p.keys)
    cdef Panels keys = packed(head, rows_of(head, 2), p.keys, p.key_width)
    cdef Panels values_across = packed(head, transposed(rows_of(head, 3)), p.value_width, p.keys), right
    cdef Matrix weights, by_scores
    cdef char* free = head.free
    cdef int results = 4 + p.masked
    cdef int64_t block, row, rows
    for block in range(ceil_div(p.queries, p.block_rows)):
        row, rows = block * p.block_rows, min(p.block_rows, p.queries - block * p.block_rows)
        head.free = free
        weights = weigh(head, 1, keys_across, row, rows)
        right = packed(head, rows_of(head, 0, row), rows, p.value_width)
        multiply(head, rows_of(head, results + 2), block > 0, transposed(weights), p.keys, right)
        by_scores = matrix_at(take(head, rows, p.keys), p.keys, 1)
        multiply(head, by_scores, False, rows_of(head, 0, row), rows, values_across)
        softmax_gradient_rows(p.number, <char*>by_scores.data, <char*>weights.data, rows, p.keys)
        multiply(head, rows_of(head, results, row), False, by_scores, rows, keys)
        right = packed(head, rows_of(head, 1, row), rows, p.key_width)
        multiply(head, rows_of(head, results + 1), block > 0, transposed(by_scores), p.keys, right)


cdef void head_task(void* call, int64_t index, char* scratch) noexcept nogil:
    cdef const Attention* p = <const Attention*>(<Call*>call).params
    cdef int64_t stacked = index // p.row_parts
    cdef Head head = Head(p, (<Call*>call).operands, stacked // p.heads, stacked % p.heads, scratch)
    if p.backward:
        go_backwards(&head)
    else:
        go_forwards(&head, part_span(p.queries, TILE_ROWS, index % p.row_parts, p.row_parts))


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Attention* p = <const Attention*>params
    cdef Call call = Call(params, operands)
    parallel_for(team, p.batch * p.heads * p.row_parts, head_task, &call)
    return 0


cdef Launch describe(dtype, sizes, strides, bint backward):
    cdef Launch launch = new_launch(run, sizeof(Attention), 0)
    cdef Attention* p = <Attention*>launch.params
    p.arithmetic, p.number, p.backward = arithmetic_of(dtype), dtype_number(dtype), backward
    p.batch, p.heads, p.queries, p.keys, p.key_width, p.value_width = sizes
    p.masked = len(strides) == (8 if backward else 5)
    for index, (batch, row, head, column) in enumerate(strides):
        p.strides[<int>index] = Strides(batch, row, head, column)

    cdef int64_t unit = p.arithmetic.panel_width, size = p.arithmetic.itemsize, keys = round_up(p.keys, unit)
    cdef int64_t widths = round_up(p.key_width, unit) + round_up(p.value_width, unit)
    p.block_rows = even_step(p.queries, min(SCORES_BYTES // (max(keys, widths) * size), MAX_ROWS), TILE_ROWS)
    cdef int64_t items = keys * (widths + round_up(p.key_width, unit)) + p.block_rows * (2 * keys + widths)
    if min(sizes) < 1 or items * size + 512 > SCRATCH_BYTES:
        raise ValueError(f"The attention kernel cannot take the sizes {sizes}.")
    p.row_parts = 1 if backward else min(ceil_div(2 * thread_count(), p.batch * p.heads), ceil_div(p.queries, 48))
    cdef double score_ns = (0.6 + widths / (6.0 * p.arithmetic.lanes)) * (3 if backward else 1)
    launch.cost = score_ns * p.batch * p.heads * p.queries * p.keys
    return launch


def attention(dtype, sizes, strides):
    """Operands: those of the primitive, and its output, whose features are contiguous.

    `sizes` are the batch, the heads, the queries, the keys, and the features of a key and of a value. `strides` has,
    for each operand, those of the batch, the rows, the heads and the columns.
    """
    return describe(dtype, sizes, strides, False)


def attention_gradient(dtype, sizes, strides):
    """As `attention`, for the primitive of this name."""
    return describe(dtype, sizes, strides, True)
