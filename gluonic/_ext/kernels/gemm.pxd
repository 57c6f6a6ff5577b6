from libc.stdint cimport int64_t

from gluonic._ext.kernels.blocking cimport ceil_div


cdef extern from "simd/gemm.h" nogil:
    enum:
        TILE_ROWS
        MAX_LANES

    ctypedef struct Block:
        int64_t rows, columns, depth
        const char* a
        int64_t a_row, a_step
        const char* b
        int64_t b_panel, b_step
        char* c
        int64_t c_row
        const char* scale
        const char* bias
        int64_t addend
        bint accumulate, relu
        double ceiling
        const int64_t* row_offsets
        const int64_t* step_offsets
        const int64_t* c_offsets
        bint depthwise
        const char* upcoming
        int64_t upcoming_bytes, upcoming_run, upcoming_gap

    ctypedef struct Matrix:
        const char* data
        int64_t row, column

    ctypedef struct Arithmetic:
        int64_t itemsize, lanes, panel_width
        void (*multiply)(const Block* block) noexcept nogil
        void (*copy)(char* to, int64_t to_row, Matrix source, int64_t rows, int64_t columns) noexcept nogil
        void (*pack)(char* to, Matrix source, int64_t rows, int64_t columns) noexcept nogil
        void (*sum)(char* to, const char* source, int64_t stride, int64_t count, int64_t length) noexcept nogil


cdef enum:
    PACKED_B_BYTES = 256 << 10  # half of the smallest common L2 cache


cdef struct Span:
    int64_t start, size

# What follows a product. The operands are the two factors, any bias, any addend, any scale, the result and the
# workspace.
cdef struct Epilogue:
    bint bias, addend, relu
    double ceiling  # of the ReLU
    bint scale


cdef const Arithmetic* arithmetic_of(dtype) except NULL


cdef inline char* result_of(Epilogue epilogue, char** operands) noexcept nogil:
    return operands[2 + epilogue.bias + epilogue.addend + epilogue.scale]


cdef inline char* workspace_of(Epilogue epilogue, char** operands) noexcept nogil:
    return operands[3 + epilogue.bias + epilogue.addend + epilogue.scale]


cdef inline int64_t addend_distance(Epilogue epilogue, char** operands) noexcept nogil:
    return operands[2 + epilogue.bias] - result_of(epilogue, operands) if epilogue.addend else 0


cdef inline void conclude(Block* block, Epilogue epilogue, char** operands, int64_t bias_offset) noexcept nogil:
    """Have the last block of a sum apply the epilogue."""
    block.bias = operands[2] + bias_offset if epilogue.bias else NULL
    block.scale = operands[2 + epilogue.bias + epilogue.addend] + bias_offset if epilogue.scale else NULL
    block.addend, block.relu, block.ceiling = addend_distance(epilogue, operands), epilogue.relu, epilogue.ceiling


cdef inline Matrix matrix_at(const void* data, int64_t row, int64_t column) noexcept nogil:
    cdef Matrix matrix
    matrix.data, matrix.row, matrix.column = <const char*>data, row, column
    return matrix


cdef inline void pack_right(const Arithmetic* arithmetic, Block* block, Matrix b, char* room) noexcept nogil:
    """Pack `b` into `room`, as the right factor of a block whose depth and columns are set."""
    arithmetic.pack(room, b, block.depth, block.columns)
    block.b, block.b_step, block.b_panel = room, arithmetic.panel_width, block.depth * arithmetic.panel_width


cdef inline void borrow_right(const Arithmetic* arithmetic, Block* block, Matrix b) noexcept nogil:
    """Have a block read `b` where it lies, which takes contiguous rows of whole vectors."""
    block.b, block.b_step, block.b_panel = b.data, b.row, arithmetic.panel_width


cdef inline void packed_right(
    const Arithmetic* arithmetic, Block* block, const char* panels, int64_t rows, int64_t row, int64_t column
) noexcept nogil:
    """Have a block read from a matrix of `rows` rows that is in panels already, and fetch the rows that follow."""
    cdef int64_t width = arithmetic.panel_width
    block.b = panels + (column * rows + row * width) * arithmetic.itemsize
    block.b_step, block.b_panel = width, rows * width
    block.upcoming_bytes = block.depth * width * arithmetic.itemsize if block.columns <= width else 0
    block.upcoming = block.b + block.upcoming_bytes


cdef inline int64_t round_up(int64_t size, int64_t unit) noexcept nogil:
    return ceil_div(size, unit) * unit


cdef inline int64_t even_step(int64_t size, int64_t limit, int64_t unit) noexcept nogil:
    """The multiple of `unit` that cuts `size` into as few parts as `limit` would, but more evenly."""
    size, limit = max(size, 1), max(limit // unit, 1) * unit
    return round_up(ceil_div(size, ceil_div(size, limit)), unit)


cdef inline int64_t part_start(int64_t size, int64_t unit, int64_t part, int64_t parts) noexcept nogil:
    """Where a part begins, when `size` is cut at multiples of `unit` into nearly equal parts."""
    return min(ceil_div(size, unit) * part // parts * unit, size)


cdef inline Span part_span(int64_t size, int64_t unit, int64_t part, int64_t parts) noexcept nogil:
    cdef int64_t start = part_start(size, unit, part, parts)
    return Span(start, part_start(size, unit, part + 1, parts) - start)


cdef inline double finish_ns(int64_t tasks, double each_ns, int64_t threads) noexcept nogil:
    """Estimate when equal tasks end. A thread may join late, and the smaller the tasks, the less that costs."""
    return (ceil_div(tasks, threads) + (0.08 if threads > 1 else 0)) * each_ns
