"""Winograd's method for float32 convolutions with 3x3 filters and unit stride, and for both of their gradients.

Tiles of the input and the filters are transformed (simd/winograd.c), multiplied as 36 independent matrices, and
transformed back: about a quarter of the direct method's arithmetic. The smaller of the two transformed factors is
shared through the workspace, and the other is made piece by piece in the cache of the task that consumes it.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memset

from gluonic._ext.kernels.blocking cimport ceil_div
from gluonic._ext.kernels.gemm cimport (
    MAX_LANES, TILE_ROWS, Arithmetic, Block, Epilogue, Span, addend_distance, arithmetic_of, borrow_right, matrix_at,
    part_start, result_of, round_up, workspace_of,
)
from gluonic._ext.kernels.partial_sums cimport PartialSums, add_up, split_count
from gluonic._ext.launch cimport Kernel, Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

import numpy as np

from gluonic._ext import isa


cdef extern from "simd/window.h" nogil:
    unsigned inside_bits(int64_t start, int count, int64_t size)


cdef extern from "simd/winograd.h" nogil:
    enum:
        POINTS
        PLANES
        TAPS

    ctypedef struct Tile:
        int64_t input, output
        int32_t rows[4]
        int kind
        unsigned inside_down, inside_across

    ctypedef struct Image:
        float* data
        int64_t row, pixel

    ctypedef struct Planes:
        float* data
        int64_t plane, row

    ctypedef struct WinogradKernels:
        void (*transform_inputs)(Planes, Image, const Tile*, int64_t, int64_t) noexcept nogil
        void (*restore_outputs)(
            Image, Planes, const Tile*, int64_t, int64_t, const float*, int64_t, int, float
        ) noexcept nogil
        void (*transform_gradients)(Planes, Image, const Tile*, int64_t, int64_t) noexcept nogil
        void (*transform_weights)(Planes, const float*, int64_t, int64_t, int64_t, int) noexcept nogil
        void (*restore_weights)(float*, Planes, int64_t, int64_t) noexcept nogil

    int plane_kind(int plane)
    const WinogradKernels* winograd_for(int isa)


cdef enum:
    CACHED_TILES = 36  # that one task transforms together, for its L2 cache
    MAX_TILES = 132  # that are transformed together for all tasks
    TILES_PER_TASK = 16  # of those
    MAX_CHANNELS = 512  # for which CACHED_TILES fit the scratch memory
    NARROW = 32  # the two sizes of a part of the channels
    WIDE = 64
    FILTER_ROWS = 16  # that are rearranged together, in L1
    SHARED_WEIGHTS = 128 * 256  # the most filters whose transform goes to the workspace
    CHANNEL_UNIT = MAX_LANES  # parts of the channels begin at its multiples

cdef struct Axis:
    int64_t inputs, outputs, pad, tiles

cdef struct Plan:
    Axis down, across
    int64_t tiles, channels, columns  # the last two of the source and of the target
    Epilogue epilogue
    bint flipped, packed
    int64_t tile_parts, channel_parts, column_parts, splits

cdef struct Job:
    const Plan* plan
    char** operands
    const void* tiles  # the Tiles whose inputs are in the workspace

cdef struct Tiles:
    int64_t count
    int32_t rows[4]  # in each kind of plane
    Tile items[MAX_TILES]

cdef struct Upcoming:  # two stretches of memory that are worth fetching while the planes are multiplied
    const char* starts[2]
    int64_t sizes[2]

cdef const WinogradKernels* kernels = winograd_for(isa.INDEX)
cdef const Arithmetic* arithmetic = arithmetic_of(np.float32)
cdef Upcoming NOTHING  # zeroed, like every static


cdef inline Span tile_span(const Axis* axis, int64_t index) noexcept nogil:
    """The outputs of a tile along an axis. Those of four come first."""
    cdef int64_t fours = axis.outputs - 3 * axis.tiles
    return Span(3 * index + min(index, fours), 3 + (index < fours))


cdef void list_tiles(Tiles* tiles, const Plan* p, int64_t part) noexcept nogil:
    cdef int64_t first = part_start(p.tiles, TILE_ROWS, part, p.tile_parts), i
    cdef int64_t x = first % p.across.tiles, y = first // p.across.tiles % p.down.tiles
    cdef int64_t image = first // (p.across.tiles * p.down.tiles)
    cdef Span down, across
    cdef Tile* tile
    cdef int kind
    tiles.count = part_start(p.tiles, TILE_ROWS, part + 1, p.tile_parts) - first
    memset(tiles.rows, 0, sizeof(tiles.rows))
    for i in range(tiles.count):
        tile, down, across = &tiles.items[i], tile_span(&p.down, y), tile_span(&p.across, x)
        tile.input = (image * p.down.inputs + down.start - p.down.pad) * p.across.inputs + across.start - p.across.pad
        tile.output = (image * p.down.outputs + down.start) * p.across.outputs + across.start
        tile.input, tile.output = tile.input * p.channels, tile.output * p.columns
        tile.inside_down = inside_bits(down.start - p.down.pad, POINTS, p.down.inputs)
        tile.inside_across = inside_bits(across.start - p.across.pad, POINTS, p.across.inputs)
        tile.kind = 2 * (down.size == 4) + (across.size == 4)
        for kind in range(4):
            tile.rows[kind] = tiles.rows[kind]
            tiles.rows[kind] += tile.kind & kind == kind
        x += 1
        if x == p.across.tiles:
            x, y = 0, y + 1
        if y == p.down.tiles:
            y, image = 0, image + 1


cdef inline Span channel_span(int64_t channels, int64_t unit, int64_t part, int64_t parts) noexcept nogil:
    """Cut channels at multiples of `unit`. The odd ones join the last part, so that each fills a vector."""
    cdef int64_t units = channels // unit, start = units * part // parts * unit
    return Span(start, (channels if part == parts - 1 else units * (part + 1) // parts * unit) - start)


cdef inline Planes planes_at(void* data, int64_t rows, int64_t columns) noexcept nogil:
    """Lay out planes an odd number of cache lines apart, so that a transform's 36 streams use different sets."""
    cdef int64_t row = round_up(columns, CHANNEL_UNIT)
    return Planes(<float*>data, rows * row | 16, row)


cdef inline float* end_of(Planes planes) noexcept nogil:
    return planes.data + PLANES * planes.plane


cdef inline Image source_at(const Plan* p, char* data, int64_t channel) noexcept nogil:
    return Image(<float*>data + channel, p.across.inputs * p.channels, p.channels)


cdef inline Image target_at(const Plan* p, char* data, int64_t column) noexcept nogil:
    return Image(<float*>data + column, p.across.outputs * p.columns, p.columns)


cdef void transform_panels(const Plan* p, Planes to, const float* panels, Span channels, Span columns) noexcept nogil:
    cdef int64_t width = arithmetic.panel_width, column = columns.start, end = columns.start + columns.size, count
    while column < end:
        count = min(end - column, width - column % width)
        kernels.transform_weights(
            to, panels + (column // width * p.channels + channels.start) * TAPS * width + column % width, width,
            channels.size, count, False,
        )
        to.data, column = to.data + count, column + count


cdef void transform_weights(
    const Plan* p, Planes to, const float* weights, Span channels, Span columns, float* filters
) noexcept nogil:
    """Fill planes of channels x columns, by way of `filters`, which has room for FILTER_ROWS x TAPS rows of them."""
    cdef int64_t piece, first, rows, row
    if p.packed:
        transform_panels(p, to, weights, channels, columns)
        return
    if columns.size % arithmetic.lanes:
        memset(filters, 0, FILTER_ROWS * TAPS * to.row * 4)
    for piece in range(ceil_div(channels.size, FILTER_ROWS)):
        first, rows = channels.start + piece * FILTER_ROWS, min(channels.size - piece * FILTER_ROWS, FILTER_ROWS)
        if p.flipped:
            for row in range(rows):
                arithmetic.copy(
                    <char*>(filters + row * TAPS * to.row), to.row,
                    matrix_at(weights + ((first + row) * p.columns + columns.start) * TAPS, 1, TAPS), TAPS,
                    columns.size,
                )
        else:
            arithmetic.copy(
                <char*>filters, to.row,
                matrix_at(weights + (columns.start * p.channels + first) * TAPS, 1, p.channels * TAPS), rows * TAPS,
                columns.size,
            )
        kernels.transform_weights(to, filters, to.row, rows, columns.size, p.flipped)
        to.data += rows * to.row


cdef void expect_tiles(Upcoming* upcoming, const Plan* p, bint target, const char* data, int64_t part) noexcept nogil:
    """Note the rows of pixels under a part of the tiles, unless the tiles cover only a little of each."""
    cdef int64_t height = p.down.outputs if target else p.down.inputs, tile_row, row, side
    cdef int64_t[2] bounds
    cdef int64_t row_bytes = 4 * (p.across.outputs * p.columns if target else p.across.inputs * p.channels)
    if part == p.tile_parts or p.across.tiles * p.tile_parts > p.tiles:
        return
    for side in range(2):
        tile_row = (part_start(p.tiles, TILE_ROWS, part + side, p.tile_parts) - side) // p.across.tiles
        row = tile_span(&p.down, tile_row % p.down.tiles + side).start + (0 if target else 2 * side - p.down.pad)
        bounds[side] = (tile_row // p.down.tiles * height + min(max(row, 0), height)) * row_bytes
    upcoming.starts[target], upcoming.sizes[target] = data + bounds[0], bounds[1] - bounds[0]


cdef void expect_panel(
    Upcoming* upcoming, const Plan* p, const char* panels, Span channels, int64_t column
) noexcept nogil:
    """Note the packed weights of some channels, from the panel that holds a column and the next if that is narrow."""
    cdef int64_t width = arithmetic.panel_width, size = 4 * TAPS * width
    upcoming.starts[0] = panels + (column // width * p.channels + channels.start) * size
    upcoming.sizes[0] = upcoming.sizes[1] = channels.size * size // (1 if width < NARROW else 2)
    upcoming.starts[1] = upcoming.starts[0] + (p.channels * size if width < NARROW else upcoming.sizes[0])


cdef inline void fetch_share(Block* block, const Upcoming* upcoming, int plane) noexcept nogil:
    cdef int64_t share = round_up(upcoming.sizes[plane % 2] // (PLANES // 2), 64)
    block.upcoming, block.upcoming_bytes = upcoming.starts[plane % 2] + plane // 2 * share, share


cdef void multiply_planes(
    Planes products, Planes inputs, Planes weights, const Tiles* tiles, Block* block, const Upcoming* upcoming
) noexcept nogil:
    """Multiply plane by plane, given a block whose depth, columns and `accumulate` are set."""
    cdef int plane
    block.a_row, block.a_step, block.c_row = inputs.row, 1, products.row
    for plane in range(PLANES):
        block.rows = tiles.rows[plane_kind(plane)]
        block.a = <char*>(inputs.data + plane * inputs.plane)
        block.c = <char*>(products.data + plane * products.plane)
        borrow_right(arithmetic, block, matrix_at(weights.data + plane * weights.plane, weights.row, 1))
        fetch_share(block, upcoming, plane)
        arithmetic.multiply(block)


cdef inline Block block_of(int64_t depth, int64_t columns, bint accumulate) noexcept nogil:
    cdef Block block
    memset(&block, 0, sizeof(Block))
    block.depth, block.columns, block.accumulate = depth, round_up(columns, arithmetic.lanes), accumulate
    return block


cdef void restore_outputs(const Job* job, Planes products, const Tiles* tiles, Span columns) noexcept nogil:
    cdef const Plan* p = job.plan
    kernels.restore_outputs(
        target_at(p, result_of(p.epilogue, job.operands), columns.start), products, tiles.items, tiles.count,
        columns.size, <float*>job.operands[2] + columns.start if p.epilogue.bias else NULL,
        addend_distance(p.epilogue, job.operands) // 4, p.epilogue.relu, p.epilogue.ceiling,
    )


cdef inline Span column_span(const Plan* p, int64_t part) noexcept nogil:
    return channel_span(p.columns, CHANNEL_UNIT, part, p.column_parts)


cdef inline Span depth_span(const Plan* p, int64_t part) noexcept nogil:
    return channel_span(p.channels, CHANNEL_UNIT, part, p.channel_parts)


cdef inline int64_t widest(int64_t channels, int64_t parts) noexcept nogil:
    return max(
        ceil_div(channels // CHANNEL_UNIT, parts) * CHANNEL_UNIT,
        round_up(channel_span(channels, CHANNEL_UNIT, parts - 1, parts).size, CHANNEL_UNIT),
    )


# Many tiles and few filters: the weights are shared, and a task takes a few tiles from the input to the output.

cdef inline Planes shared_weights(const Plan* p, char* workspace, int64_t part) noexcept nogil:
    cdef Planes planes = planes_at(workspace, p.channels, widest(p.columns, p.column_parts))
    planes.data += part * PLANES * planes.plane
    return planes


cdef void share_weights_task(void* job, int64_t index, char* scratch) noexcept nogil:
    cdef const Plan* p = (<Job*>job).plan
    cdef char** operands = (<Job*>job).operands
    cdef Span channels = depth_span(p, index % p.channel_parts)
    cdef Planes weights = shared_weights(p, workspace_of(p.epilogue, operands), index // p.channel_parts)
    weights.data += channels.start * weights.row
    transform_weights(
        p, weights, <float*>operands[1], channels, column_span(p, index // p.channel_parts), <float*>scratch
    )


cdef void tiles_task(void* job, int64_t index, char* scratch) noexcept nogil:
    cdef const Plan* p = (<Job*>job).plan
    cdef char** operands = (<Job*>job).operands
    cdef Tiles tiles
    list_tiles(&tiles, p, index)
    cdef Planes inputs = planes_at(scratch, tiles.count, p.channels), products, weights
    cdef Span columns
    cdef Block block
    cdef Upcoming upcoming
    cdef int64_t part
    kernels.transform_inputs(inputs, source_at(p, operands[0], 0), tiles.items, tiles.count, p.channels)
    for part in range(p.column_parts):
        columns, upcoming = column_span(p, part), NOTHING
        if part == 0:
            expect_tiles(&upcoming, p, True, result_of(p.epilogue, operands), index)
        if part == p.column_parts - 1:
            expect_tiles(&upcoming, p, False, operands[0], index + 1)
        block = block_of(p.channels, columns.size, False)
        products = planes_at(end_of(inputs), tiles.count, columns.size)
        weights = shared_weights(p, workspace_of(p.epilogue, operands), part)
        multiply_planes(products, inputs, weights, &tiles, &block, &upcoming)
        restore_outputs(<Job*>job, products, &tiles, columns)


cdef int run_sharing_weights(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Job job = Job(<const Plan*>params, operands, NULL)
    parallel_for(team, job.plan.channel_parts * job.plan.column_parts, share_weights_task, &job)
    parallel_for(team, job.plan.tile_parts, tiles_task, &job)
    return 0


# Few tiles and many filters: the inputs are shared, up to MAX_TILES in a round, and a task computes a few columns.

cdef inline Planes shared_inputs(const Plan* p, char* workspace, int64_t tiles, int64_t part) noexcept nogil:
    cdef Planes planes = planes_at(workspace, tiles, widest(p.channels, p.channel_parts))
    planes.data += part * PLANES * planes.plane
    return planes


cdef void share_inputs_task(void* job, int64_t index, char* scratch) noexcept nogil:
    cdef const Plan* p = (<Job*>job).plan
    cdef char** operands = (<Job*>job).operands
    cdef const Tiles* tiles = <const Tiles*>(<Job*>job).tiles
    cdef Span channels = depth_span(p, index % p.channel_parts)
    cdef int64_t first = index // p.channel_parts * TILES_PER_TASK
    kernels.transform_inputs(
        shared_inputs(p, workspace_of(p.epilogue, operands), tiles.count, index % p.channel_parts),
        source_at(p, operands[0], channels.start), &tiles.items[first],
        min(tiles.count - first, TILES_PER_TASK), channels.size,
    )


cdef void columns_task(void* job, int64_t index, char* scratch) noexcept nogil:
    cdef const Plan* p = (<Job*>job).plan
    cdef char** operands = (<Job*>job).operands
    cdef const Tiles* tiles = <const Tiles*>(<Job*>job).tiles
    cdef Span columns = column_span(p, index), channels
    cdef Planes products = planes_at(scratch, tiles.count, columns.size), inputs, weights
    cdef Block block
    cdef Upcoming upcoming
    cdef int64_t part
    for part in range(p.channel_parts):
        channels = depth_span(p, part)
        block = block_of(channels.size, columns.size, part > 0)
        weights = planes_at(end_of(products), channels.size, columns.size)
        transform_weights(p, weights, <float*>operands[1], channels, columns, end_of(weights))
        inputs = shared_inputs(p, workspace_of(p.epilogue, operands), tiles.count, part)
        upcoming = NOTHING
        if p.packed and part + 1 < p.channel_parts:
            expect_panel(&upcoming, p, operands[1], depth_span(p, part + 1), columns.start)
        multiply_planes(products, inputs, weights, tiles, &block, &upcoming)
    restore_outputs(<Job*>job, products, tiles, columns)


cdef int run_sharing_inputs(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Tiles tiles
    cdef Job job = Job(<const Plan*>params, operands, &tiles)
    cdef int64_t part
    for part in range(job.plan.tile_parts):
        list_tiles(&tiles, job.plan, part)
        parallel_for(team, job.plan.channel_parts * ceil_div(tiles.count, TILES_PER_TASK), share_inputs_task, &job)
        parallel_for(team, job.plan.column_parts, columns_task, &job)
    return 0


# The weight gradient sums products of transformed inputs and gradients over the tiles, and transforms back once.

cdef void restore_weights(
    const Plan* p, float* result, Planes sums, Span channels, Span columns, float* filters
) noexcept nogil:
    cdef int64_t piece, first, rows
    for piece in range(ceil_div(channels.size, FILTER_ROWS)):
        first, rows = channels.start + piece * FILTER_ROWS, min(channels.size - piece * FILTER_ROWS, FILTER_ROWS)
        kernels.restore_weights(filters, sums, rows, columns.size)
        arithmetic.copy(
            <char*>(result + (columns.start * p.channels + first) * TAPS), p.channels * TAPS,
            matrix_at(filters, 1, sums.row), columns.size, rows * TAPS,
        )
        sums.data += rows * sums.row


cdef void weight_task(void* job, int64_t index, char* scratch) noexcept nogil:
    cdef const Plan* p = (<Job*>job).plan
    cdef char** operands = (<Job*>job).operands
    cdef Span columns = column_span(p, index % p.column_parts)
    cdef Span channels = depth_span(p, index // p.column_parts % p.channel_parts)
    cdef int64_t split = index // (p.column_parts * p.channel_parts), first = p.tile_parts * split // p.splits, part
    cdef Planes sums = planes_at(scratch, channels.size, columns.size), inputs, gradients
    cdef Tiles tiles
    cdef Block block
    cdef Upcoming upcoming
    cdef int plane
    for part in range(first, p.tile_parts * (split + 1) // p.splits):
        list_tiles(&tiles, p, part)
        inputs = planes_at(end_of(sums), tiles.count, channels.size)
        gradients = planes_at(end_of(inputs), tiles.count, columns.size)
        if columns.size % arithmetic.lanes:  # the spare lanes are computed too: denormals would slow that
            memset(gradients.data, 0, PLANES * gradients.plane * 4)
        kernels.transform_inputs(
            inputs, source_at(p, operands[0], channels.start), tiles.items, tiles.count, channels.size
        )
        kernels.transform_gradients(
            gradients, target_at(p, operands[1], columns.start), tiles.items, tiles.count, columns.size
        )
        upcoming = NOTHING
        if p.channel_parts == 1:
            expect_tiles(&upcoming, p, False, operands[0], part + 1)
        if p.column_parts == 1:
            expect_tiles(&upcoming, p, True, operands[1], part + 1)
        block = block_of(0, columns.size, part > first)
        block.rows, block.a_row, block.a_step, block.c_row = channels.size, 1, inputs.row, sums.row
        for plane in range(PLANES):
            block.depth = tiles.rows[plane_kind(plane)]
            block.a, block.c = <char*>(inputs.data + plane * inputs.plane), <char*>(sums.data + plane * sums.plane)
            borrow_right(arithmetic, &block, matrix_at(gradients.data + plane * gradients.plane, gradients.row, 1))
            fetch_share(&block, &upcoming, plane)
            arithmetic.multiply(&block)
    restore_weights(
        p, <float*>operands[3] + split * p.channels * p.columns * TAPS if p.splits > 1 else <float*>operands[2], sums,
        channels, columns, end_of(sums),
    )


cdef int run_weight_gradient(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Plan* p = <const Plan*>params
    cdef Job job = Job(p, operands, NULL)
    parallel_for(team, p.splits * p.channel_parts * p.column_parts, weight_task, &job)
    if p.splits > 1:
        add_up(team, PartialSums(arithmetic, operands[2], operands[3], p.splits, p.channels * p.columns * TAPS))
    return 0


def suits(shape):
    """Whether the method applies to a float32 convolution of planes with dense 3x3 filters, and pays."""
    _, height, width = shape.out_size
    return (
        shape.stride == (1, 1, 1)
        and shape.groups == 1
        and min(shape.in_channels, shape.out_channels) >= CHANNEL_UNIT
        and {height, width}.isdisjoint((1, 2, 5))  # no sum of threes and fours
        and shape.batch * height * width >= 36
    )


cdef Launch new_plan(Kernel kernel, shape):
    cdef Launch launch = new_launch(kernel, sizeof(Plan), 0)
    cdef Plan* p = <Plan*>launch.params
    p.channels, p.columns = shape.in_channels, shape.out_channels
    p.down = Axis(shape.in_size[1], shape.out_size[1], shape.pad[1], ceil_div(shape.out_size[1], 4))
    p.across = Axis(shape.in_size[2], shape.out_size[2], shape.pad[2], ceil_div(shape.out_size[2], 4))
    p.tiles = shape.batch * p.down.tiles * p.across.tiles
    cdef double products = 5.5 * p.tiles * p.channels * p.columns
    cdef double transforms = 40.0 * p.tiles * (p.channels + p.columns)
    launch.cost = (products + transforms + 40.0 * p.channels * p.columns) / arithmetic.lanes
    return launch


cdef inline int64_t parts_of(int64_t channels, int64_t most) noexcept:
    return ceil_div(channels // CHANNEL_UNIT, most // CHANNEL_UNIT)


cdef inline int64_t tile_parts_of(const Plan* p, int64_t most) noexcept:
    return ceil_div(ceil_div(p.tiles, TILE_ROWS), most // TILE_ROWS)


def convolve(shape, *, flipped=False, bias=False, addend=False, relu=False, ceiling=INFINITY, packed=False):
    cdef Launch launch = new_plan(run_sharing_weights, shape)
    cdef Plan* p = <Plan*>launch.params
    cdef Planes last
    p.flipped, p.epilogue, p.packed = flipped, Epilogue(bias, addend, relu, ceiling, False), packed
    if p.tiles > p.columns and p.channels * p.columns <= SHARED_WEIGHTS and p.channels <= MAX_CHANNELS:
        p.tile_parts = tile_parts_of(p, CACHED_TILES)
        p.channel_parts, p.column_parts = parts_of(p.channels, NARROW), parts_of(p.columns, WIDE)
        last = shared_weights(p, NULL, 0)
        launch.workspace = p.column_parts * PLANES * last.plane * 4
    else:
        launch.kernel = run_sharing_inputs
        p.tile_parts = tile_parts_of(p, MAX_TILES)
        p.channel_parts, p.column_parts = parts_of(p.channels, WIDE), parts_of(p.columns, NARROW)
        if p.tiles <= CACHED_TILES:  # their products leave room in the cache for whole panels of the weights
            p.channel_parts, p.column_parts = parts_of(p.channels, NARROW), parts_of(p.columns, WIDE)
        last = shared_inputs(p, NULL, min(p.tiles, round_up(ceil_div(p.tiles, p.tile_parts), TILE_ROWS)), 0)
        launch.workspace = p.channel_parts * PLANES * last.plane * 4
    return launch


def weight_gradient(shape):
    cdef Launch launch = new_plan(run_weight_gradient, shape)
    cdef Plan* p = <Plan*>launch.params
    cdef int64_t weights = p.channels * p.columns * TAPS
    p.tile_parts = tile_parts_of(p, CACHED_TILES)
    p.channel_parts, p.column_parts = parts_of(p.channels, WIDE), parts_of(p.columns, WIDE)
    p.splits = split_count(p.channel_parts * p.column_parts, p.tile_parts, 1000 + 0.8 * weights, launch.cost)
    if p.splits > 1:
        launch.workspace = p.splits * weights * 4
    return launch
