"""Batched matrix products: blocking and threading over the microkernels of simd/gemm.c.

A task owns a rectangle of the result. It packs one block of B at a time, which stays in its L2 cache, and passes the
rows of A over it. Tasks share nothing, so there is no barrier and no workspace.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memset

from gluonic._ext.kernels.blocking cimport ceil_div
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

import numpy as np

from gluonic._ext import isa
from gluonic._ext.team import thread_count


cdef extern from "simd/gemm.h" nogil:
    enum:
        MAX_DEPTH, COPIED_ROWS, COPIED_STRIPS, STRIP_PITCH
        FLOATS, BYTES, SHORTS, BFLOAT16S, KINDS

    ctypedef struct GemmKernels:
        Arithmetic by_kind[KINDS]
        Arithmetic float64, int64
        void (*multiply_vector)(float*, Matrix, const float*, int64_t, int64_t, float*) noexcept nogil
        void (*pack_strips)(float*, const float*, int64_t, int64_t, int64_t) noexcept nogil

    const GemmKernels* gemm_for(int isa)


cdef enum:
    CROWDING_STRIDE = 256
    CACHED_A_BYTES = 448 << 10
    VECTOR_ROWS = 512  # of a task of a matrix-vector product
    VECTOR_DEPTH = 1024
    TASK_NS = 2000  # a smaller task costs more to hand over than it saves

cdef struct Product:
    const Arithmetic* arithmetic
    int64_t batch, m, n, k
    int64_t a_batch, a_row, a_column, b_batch, b_row, b_column
    Epilogue epilogue
    bint swapped, packed
    int64_t depth_step, row_parts, column_parts, batch_step

cdef struct Job:
    const Product* product
    char** operands

cdef const GemmKernels* kernels = gemm_for(isa.INDEX)
cdef const Arithmetic* float32 = &kernels.by_kind[<int>FLOATS]
cdef dict KINDS_OF_WORDS = {("uint8", 4): BYTES, ("int16", 2): SHORTS, ("bfloat16", 2): BFLOAT16S}


cdef const Arithmetic* word_arithmetic(int kind) except NULL:
    """Return that of the best instruction set which has one. The baseline has them all."""
    cdef int index = isa.INDEX
    if isa.NAME == "avx512" and not (isa.HAS_BFLOAT16 if kind == BFLOAT16S else isa.HAS_VNNI):
        index -= 1
    while gemm_for(index).by_kind[kind].multiply == NULL:
        index -= 1
    return &gemm_for(index).by_kind[kind]


cdef const Arithmetic* arithmetic_of(dtype) except NULL:
    if dtype == np.float32:
        return float32
    if dtype == np.float64:
        return &kernels.float64
    if dtype == np.int64:
        return &kernels.int64
    dtype = np.dtype(dtype)
    if (dtype.base.name, *dtype.shape) in KINDS_OF_WORDS:
        return word_arithmetic(KINDS_OF_WORDS[(dtype.base.name, *dtype.shape)])
    raise TypeError(f"There is no matrix product of {dtype}: use float32, float64 or int64.")


cdef inline bint copies_a(const Product* p, int64_t columns) noexcept nogil:
    """Strided rows of A crowd a few sets of the cache. That matters if they are read often, or the stride is long."""
    if p.a_row == 1 and p.a_column >= CROWDING_STRIDE:
        return True
    return p.a_column != 1 and columns > 2 * p.arithmetic.panel_width


cdef inline bint packs_b(const Product* p, int64_t rows, int64_t columns) noexcept nogil:
    if p.packed:
        return False
    if p.b_column != 1 or columns % p.arithmetic.lanes:
        return True
    return max(p.b_row, -p.b_row) * p.depth_step > 4096 and rows > TILE_ROWS


cdef inline bint streams_b(const Product* p) noexcept nogil:
    """Whether B comes packed, and is too large to be in L2 already."""
    return p.packed and p.n * p.k * p.arithmetic.itemsize > PACKED_B_BYTES


cdef inline bint goes_by_panel(const Product* p, int64_t rows) noexcept nogil:
    """With an A that stays in the cache, streamed panels are read one after another, so that each fetches the next."""
    return streams_b(p) and rows * p.k * p.arithmetic.itemsize <= CACHED_A_BYTES


cdef void multiply_copied(const Product* p, Block block, const char* a, char* copied) noexcept nogil:
    """Multiply a few rows of A at a time, each time from a copy in which they are contiguous."""
    cdef int64_t size = p.arithmetic.itemsize, left = block.rows
    block.a, block.a_row, block.a_step = copied, round_up(block.depth, 16) | 16, 1
    while left > 0:
        block.rows = min(COPIED_ROWS, left)
        p.arithmetic.copy(copied, block.a_row, matrix_at(a, p.a_row, p.a_column), block.rows, block.depth)
        p.arithmetic.multiply(&block)
        left, a, block.c = left - COPIED_ROWS, a + COPIED_ROWS * p.a_row * size, block.c + COPIED_ROWS * p.n * size


cdef void multiply_transposed(const Product* p, Block block, const float* a, float* strips) noexcept nogil:
    """While a strip is multiplied, a share of the next COPIED_ROWS rows is fetched. That share is packed at once,
    before the long stride of A has it pushed out of the cache."""
    cdef int64_t left = block.rows, share = ceil_div(block.depth, COPIED_STRIPS), strip, first, count
    cdef float* next_strips = strips + COPIED_STRIPS * STRIP_PITCH
    cdef const float* part
    block.a_row, block.a_step, block.upcoming_run = 1, TILE_ROWS, COPIED_ROWS * sizeof(float)
    block.upcoming_gap = p.a_column * sizeof(float) - block.upcoming_run
    kernels.pack_strips(strips, a, p.a_column, left, block.depth)
    while left > 0:
        a += COPIED_ROWS
        for strip in range(min(COPIED_STRIPS, ceil_div(left, TILE_ROWS))):
            first = min(strip * share, block.depth)
            part, count = a + first * p.a_column, min(share, block.depth - first) if left > COPIED_ROWS else 0
            block.a, block.rows = <char*>(strips + strip * STRIP_PITCH), min(TILE_ROWS, left - strip * TILE_ROWS)
            block.upcoming, block.upcoming_bytes = <char*>part + 63, count * block.upcoming_run
            p.arithmetic.multiply(&block)
            kernels.pack_strips(next_strips + first * TILE_ROWS, part, p.a_column, left - COPIED_ROWS, count)
            block.c += TILE_ROWS * p.n * sizeof(float)
        left, strips, next_strips = left - COPIED_ROWS, next_strips, strips


cdef void multiply_rectangle(
    const Product* p, char** operands, int64_t item, Span rows, Span columns, char* scratch
) noexcept nogil:
    cdef const Arithmetic* arithmetic = p.arithmetic
    cdef int64_t size = arithmetic.itemsize, start = 0
    cdef const char* a = operands[p.swapped] + (item * p.a_batch + rows.start * p.a_row) * size
    cdef const char* b = operands[1 - p.swapped] + (item * p.b_batch + columns.start * p.b_column) * size
    cdef Block block
    memset(&block, 0, sizeof(Block))
    block.rows, block.columns, block.c_row = rows.size, columns.size, p.n
    block.c = result_of(p.epilogue, operands) + ((item * p.m + rows.start) * p.n + columns.start) * size
    while True:
        block.depth, block.accumulate = min(p.depth_step, p.k - start), start > 0
        if start + block.depth == p.k:
            conclude(&block, p.epilogue, operands, columns.start * size)
        if p.packed:
            packed_right(arithmetic, &block, operands[1], p.k, start, columns.start)
        elif packs_b(p, rows.size, columns.size):
            pack_right(arithmetic, &block, matrix_at(b, p.b_row, p.b_column), scratch)
        else:
            borrow_right(arithmetic, &block, matrix_at(b, p.b_row, 1))
        if not copies_a(p, columns.size):
            block.a, block.a_row, block.a_step = a, p.a_row, p.a_column
            arithmetic.multiply(&block)
        elif p.a_row == 1 and size == sizeof(float):
            multiply_transposed(p, block, <const float*>a, <float*>(scratch + PACKED_B_BYTES))
        else:
            multiply_copied(p, block, a, scratch + PACKED_B_BYTES)
        start += block.depth
        if start == p.k:
            return
        a += block.depth * p.a_column * size
        b += block.depth * p.b_row * size


cdef void matrix_task(void* job, int64_t index, char* scratch) noexcept nogil:
    cdef const Product* p = (<Job*>job).product
    cdef int64_t width = p.arithmetic.panel_width, first = index // (p.column_parts * p.row_parts) * p.batch_step
    cdef Span rows = part_span(p.m, TILE_ROWS, index // p.column_parts % p.row_parts, p.row_parts)
    cdef Span columns = part_span(p.n, width, index % p.column_parts, p.column_parts), piece
    cdef int64_t step = width if goes_by_panel(p, rows.size) else columns.size, item, turn
    for item in range(first, min(first + p.batch_step, p.batch)):
        for turn in range(ceil_div(columns.size, step)):
            piece = Span(columns.start + turn * step, min(step, columns.size - turn * step))
            multiply_rectangle(p, (<Job*>job).operands, item, rows, piece, scratch)


cdef void multiply_vector(
    float* sums, Matrix matrix, Matrix vector, int64_t rows, int64_t k, char* scratch
) noexcept nogil:
    """Set `sums` to the product of a matrix with a vector, which is given as a matrix of one row."""
    cdef float* factors = <float*>scratch
    cdef float* partials = factors + VECTOR_DEPTH
    cdef char* copied = <char*>(partials + MAX_LANES * VECTOR_ROWS)
    cdef int64_t depth
    cdef Matrix part
    memset(sums, 0, rows * sizeof(float))
    while k > 0:
        depth, part = min(k, VECTOR_DEPTH), matrix
        if vector.column != 1:
            float32.copy(<char*>factors, 0, vector, 1, depth)
        if matrix.column != 1 and matrix.row != 1:
            float32.copy(copied, depth, matrix, rows, depth)
            part = matrix_at(copied, depth, 1)
        kernels.multiply_vector(
            sums, part, <const float*>vector.data if vector.column == 1 else factors, rows, depth, partials
        )
        matrix.data += depth * matrix.column * 4
        vector.data += depth * vector.column * 4
        k -= depth


cdef void vector_task(void* job, int64_t index, char* scratch) noexcept nogil:
    """Compute part of a float32 product whose result is one row or one column."""
    cdef const Product* p = (<Job*>job).product
    cdef float** operands = <float**>(<Job*>job).operands
    cdef int64_t length = p.m * p.n, first = index // p.row_parts * p.batch_step, item, i
    cdef int64_t row = part_start(length, MAX_LANES, index % p.row_parts, p.row_parts)
    cdef int64_t rows = part_start(length, MAX_LANES, index % p.row_parts + 1, p.row_parts) - row
    cdef Matrix matrix, vector
    cdef float* sums
    for item in range(first, min(first + p.batch_step, p.batch)):
        sums = <float*>result_of(p.epilogue, <char**>operands) + item * length + row
        matrix = matrix_at(operands[p.swapped] + item * p.a_batch, p.a_row, p.a_column)
        vector = matrix_at(operands[1 - p.swapped] + item * p.b_batch, p.b_column, p.b_row)
        if p.n != 1:
            matrix, vector = vector, matrix
        matrix.data += row * matrix.row * 4
        multiply_vector(sums, matrix, vector, rows, p.k, scratch)
        if p.epilogue.bias:
            for i in range(rows):
                sums[i] += operands[2][0 if p.n == 1 else row + i]
        if p.epilogue.addend:
            for i in range(rows):
                sums[i] += operands[2 + p.epilogue.bias][item * length + row + i]
        if p.epilogue.relu:
            for i in range(rows):
                sums[i] = 0 if sums[i] <= 0 else p.epilogue.ceiling if sums[i] > p.epilogue.ceiling else sums[i]


cdef inline bint has_vector(const Product* p) noexcept nogil:
    return p.arithmetic == float32 and (p.m == 1 or p.n == 1) and p.k >= MAX_LANES and not p.packed


cdef int run_product(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Product* p = <const Product*>params
    cdef Job job = Job(p, operands)
    cdef int64_t tasks = ceil_div(p.batch, p.batch_step) * p.row_parts * p.column_parts
    parallel_for(team, tasks, vector_task if has_vector(p) else matrix_task, &job)
    return 0


cdef double rectangle_ns(const Product* p, int64_t rows, int64_t columns) noexcept:
    """Estimate the time of a rectangle of the result, at 6 vector FMAs a nanosecond."""
    cdef double per_step = rows * ceil_div(columns, p.arithmetic.lanes) / 6.0
    per_step += columns * 0.15 * packs_b(p, rows, columns) + rows * (0.03 if p.a_column == 1 else 0.2)
    if streams_b(p):
        per_step += columns * (0.08 if goes_by_panel(p, rows) else 0.3)
    return 100 + (p.k + 4) * per_step


cdef double cut_matrices(Product* p, int64_t threads) noexcept:
    """Choose the rectangles that should finish first, and return the time of one matrix on one core."""
    cdef int64_t width = p.arithmetic.panel_width, strips = ceil_div(p.m, TILE_ROWS), panels = ceil_div(p.n, width)
    cdef int64_t fewest = ceil_div(panels, PACKED_B_BYTES // (p.depth_step * width * p.arithmetic.itemsize))
    cdef int64_t most = ceil_div(8 * threads, p.batch) if threads > 1 else 1, row_parts, column_parts, rows, columns
    cdef double each, finish, best = -1, serial = 0
    for column_parts in range(fewest, min(panels, fewest + most - 1) + 1):
        for row_parts in range(1, min(strips, ceil_div(most, column_parts)) + 1):
            rows, columns = ceil_div(p.m, row_parts), ceil_div(p.n, column_parts)
            each = rectangle_ns(p, rows, columns)
            if p.batch * row_parts < threads and column_parts > 1:
                each += 0.1 * rows * columns  # other kernels split by rows, so the result would change caches
            if best >= 0 and each < TASK_NS:
                break
            finish = finish_ns(p.batch * row_parts * column_parts, each, threads)
            if best < 0 or finish < best:
                best, serial = finish, each * row_parts * column_parts
                p.row_parts, p.column_parts = row_parts, column_parts
    return serial


cdef double cut_vectors(Product* p, int64_t threads) noexcept:
    cdef int64_t length = p.m * p.n
    cdef double cost = 50 + (0.06 * length + 0.1) * (p.k + 32)
    cdef int64_t wanted = min(ceil_div(2 * threads, p.batch), <int64_t>(cost / TASK_NS), length // 64)
    p.row_parts, p.column_parts = max(ceil_div(length, VECTOR_ROWS), wanted), 1
    return cost


def panel_width(dtype):
    return arithmetic_of(dtype).panel_width


def matmul(
    dtype, int64_t batch, int64_t m, int64_t n, int64_t k, a_strides, b_strides, *, bias=False, addend=False,
    scale=False, relu=False, ceiling=INFINITY, packed=False, swapped=False,
):
    """Plan `out = relu(a @ b + bias + addend)` over the operands a, b, any bias, any addend, and out, which is dense.

    The strides are those of the batch, the rows and the columns, in elements. The bits of the result depend neither
    on them nor on the thread count. With `swapped`, the operand b comes before a. A `packed` b is one matrix, as
    consecutive panels of k rows and `panel_width` columns. The ReLU gives at most `ceiling`.

    A dtype such as `(np.int16, 2)` names words of 4 bytes, each with consecutive terms of the sum; `k` then counts
    words. Integers give int32, or float32 if they have a `scale` for each column, which comes after the addend.
    """
    if min(batch, m, n, k) < 0:
        raise ValueError(f"A matrix product cannot have the sizes batch={batch}, m={m}, n={n}, k={k}.")
    cdef Launch launch = new_launch(run_product, sizeof(Product), 0)
    cdef Product* p = <Product*>launch.params
    p.arithmetic, p.batch, p.m, p.n, p.k = arithmetic_of(dtype), batch, m, n, k
    p.epilogue, p.packed = Epilogue(bias, addend, relu, ceiling, scale), packed
    p.a_batch, p.a_row, p.a_column = a_strides
    p.b_batch, p.b_row, p.b_column = b_strides
    p.swapped, p.depth_step, p.batch_step = swapped, even_step(k, MAX_DEPTH, 8), 1
    if batch == 0 or m == 0 or n == 0:
        return launch
    cdef double each = cut_vectors(p, thread_count()) if has_vector(p) else cut_matrices(p, thread_count())
    p.batch_step = max(<int64_t>(TASK_NS / each), ceil_div(batch, 1 << 16))
    launch.cost = batch * each
    return launch
