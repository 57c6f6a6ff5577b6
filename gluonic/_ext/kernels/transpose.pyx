"""The copy of a strided view into a contiguous array.

Two axes form a plane: the output's last (its columns), and the one along which the input is densest (its rows). Planes
are copied in blocks, so that both sides use whole cache lines.
"""

from libc.stdint cimport int64_t
from libc.stdlib cimport llabs

from gluonic._ext.kernels.blocking cimport MAX_AXES, Call, Split, merge_axes, piece_length, split_by, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for


cdef extern from "simd/transpose.h" nogil:
    void copy_plane(
        int size, int64_t rows, int64_t columns,
        char* to, int64_t to_row, const char* source, int64_t source_row, int64_t source_column, char* scratch,
    )


cdef enum:
    BLOCK_BYTES = 16384
    BLOCK_SIDE = 64

cdef struct Axis:
    int64_t length, source_stride, target_stride  # strides in bytes

cdef struct Permutation:
    int itemsize, axes
    Axis row, column
    Split rows, columns, chunks
    Axis grid[MAX_AXES]  # of blocks: the axes outside the plane, then the blocks' rows and columns


cdef void run_chunk(void* shared, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Permutation* p = <const Permutation*>(<Call*>shared).params
    cdef const char* source = (<Call*>shared).operands[0]
    cdef char* target = (<Call*>shared).operands[1]
    cdef int64_t position[MAX_AXES]
    cdef int64_t block = chunk * p.chunks.size
    cdef int axis
    for axis in range(p.axes - 1, -1, -1):
        position[axis] = block % p.grid[axis].length
        block //= p.grid[axis].length
        source += position[axis] * p.grid[axis].source_stride
        target += position[axis] * p.grid[axis].target_stride
    for _ in range(piece_length(&p.chunks, chunk)):
        copy_plane(
            p.itemsize, piece_length(&p.rows, position[p.axes - 2]), piece_length(&p.columns, position[p.axes - 1]),
            target, p.row.target_stride, source, p.row.source_stride, p.column.source_stride, scratch,
        )
        axis = p.axes - 1
        while axis and position[axis] + 1 == p.grid[axis].length:
            source -= position[axis] * p.grid[axis].source_stride
            target -= position[axis] * p.grid[axis].target_stride
            position[axis] = 0
            axis -= 1
        position[axis] += 1
        source += p.grid[axis].source_stride
        target += p.grid[axis].target_stride


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Permutation*>params).chunks.count, run_chunk, &call)
    return 0


cdef Axis in_blocks(Axis axis, Split blocks) noexcept:
    return Axis(blocks.count, axis.source_stride * blocks.size, axis.target_stride * blocks.size)


cdef int densest_axis(const Axis* axes, int count) noexcept:
    """Of all axes but the last, return the one with the shortest steps in the input; broadcast ones come last."""
    cdef int axis, best = count - 2
    for axis in range(count - 3, -1, -1):
        if 0 < llabs(axes[axis].source_stride) < llabs(axes[best].source_stride) or not axes[best].source_stride:
            best = axis
    return best


def permute(int itemsize, shape, strides):
    """Operands: the view, with `strides` in elements, and the contiguous output."""
    cdef int64_t lengths[MAX_AXES]
    cdef int64_t steps[1][MAX_AXES]
    cdef Axis axes[MAX_AXES]
    cdef int axis, row_axis, count = len(shape)
    if count > MAX_AXES or itemsize not in (1, 2, 4, 8):
        raise ValueError(f"Cannot copy {count} axes of {itemsize}-byte items.")
    cdef Launch launch = new_launch(run, sizeof(Permutation), 0)
    if 0 in shape:
        return launch
    for axis in range(count):
        lengths[axis], steps[0][axis] = shape[axis], strides[axis]
    count = merge_axes(count, lengths, 1, steps)
    cdef int added = max(2 - count, 0)  # a plane needs two axes
    cdef int64_t size = itemsize
    axes[0] = axes[1] = Axis(1, 0, 0)
    for axis in range(count - 1, -1, -1):
        axes[added + axis] = Axis(lengths[axis], steps[0][axis] * itemsize, size)
        size *= lengths[axis]
    count += added

    cdef Permutation* p = <Permutation*>launch.params
    cdef int64_t blocks = 1, block_items = BLOCK_BYTES // itemsize
    p.itemsize, p.column, row_axis = itemsize, axes[count - 1], densest_axis(axes, count)
    cdef bint transposes = 0 < llabs(axes[row_axis].source_stride) < llabs(p.column.source_stride)
    if not transposes:
        row_axis = count - 2
    p.row = axes[row_axis]
    p.columns = split_by(p.column.length, block_items // (min(p.row.length, BLOCK_SIDE) if transposes else 1), 16)
    p.rows = split_by(p.row.length, block_items // min(p.columns.size, p.column.length), 16 if transposes else 1)
    for axis in range(count - 1):
        if axis != row_axis:
            p.grid[p.axes] = axes[axis]
            p.axes += 1
            blocks *= axes[axis].length
    p.grid[p.axes], p.grid[p.axes + 1] = in_blocks(p.row, p.rows), in_blocks(p.column, p.columns)
    p.axes += 2
    blocks *= p.rows.count * p.columns.count
    cdef bint in_vectors = p.column.source_stride == itemsize or itemsize == p.row.source_stride == 4
    launch.cost = 10 * blocks + size * (0.04 if in_vectors and p.column.length >= 4 else 0.5 / itemsize)
    p.chunks = split_work(blocks, launch.cost / blocks)
    return launch
