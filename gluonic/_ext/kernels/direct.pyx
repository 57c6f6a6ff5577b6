"""Convolutions of any geometry, as matrix products whose left factor is never written out.

A task copies the input under a box of output pixels, padding included, into its scratch memory: it *stages* it. There,
the value under a pixel and a filter tap lies at the sum of two offsets, and the microkernel reads it through a table
of each. The weight gradient swaps the two tables. The data gradient is one such correlation for each *phase*: the
pixels of the input that share a remainder by the stride, and so meet the same taps.
"""

from libc.math cimport INFINITY
from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from gluonic._ext.kernels.blocking cimport ceil_div
from gluonic._ext.kernels.gemm cimport (
    PACKED_B_BYTES, Arithmetic, Block, Epilogue, Matrix, arithmetic_of, borrow_right, conclude, even_step, finish_ns,
    matrix_at, pack_right, packed_right, part_start, result_of, round_up, workspace_of,
)
from gluonic._ext.kernels.partial_sums cimport PartialSums, add_up, split_count
from gluonic._ext.launch cimport Kernel, Launch, new_launch
from gluonic._ext.team cimport SCRATCH_BYTES, Task, Team, parallel_for

from gluonic._ext.team import thread_count

cdef enum:
    AXES = 4  # the batch, with one tap, then depth, height and width
    MAX_DEPTH = 384  # of a block: its channels times their taps
    STAGED_BYTES = 256 << 10
    MAX_PIXELS = 1024  # of a box
    SUMMED_PIXELS = 192  # of a box of the weight gradient, where they are the depth of the product
    DEPTHWISE_CHANNELS = 64

cdef struct Axis:
    # Output i meets tap t at the source's position origin + i * stride + t * dilation.
    int64_t outputs, taps, origin, stride, dilation
    int64_t source_size, source_pitch  # pitches count elements
    int64_t target_pitch, weight_pitch
    int64_t box_size, boxes, phases

cdef struct Correlation:
    Axis axes[AXES]
    int64_t target_start, weight_start

cdef struct StagedAxis:
    # The staged positions are `runs` runs, a dilation apart, of `run_length` positions `run_step` apart.
    int64_t outputs, origin, runs, run_length, run_step
    int64_t pitch, output_pitch, tap_pitch

cdef struct Box:
    StagedAxis axes[AXES]
    int64_t pixels, target_start, staged_size

cdef struct Plan:
    const Arithmetic* arithmetic
    Correlation whole
    Epilogue epilogue
    bint backward, depthwise, oversized, prepacked
    int64_t groups, channels, columns  # the last two of one group, in the source and the target
    int64_t kernel_taps, taps, boxes, phases  # `taps` is the most in any phase
    int64_t slab  # how many channels are staged at once
    int64_t column_parts, channel_step, splits
    # Where things lie in the scratch memory, in bytes. The table of steps comes first.
    int64_t row_offsets, c_offsets, staged, packed, sums
    int64_t own_scratch  # in the workspace, if the threads' is too small

cdef struct Job:
    const Plan* plan
    char** operands


cdef int64_t common_divisor(int64_t a, int64_t b) noexcept nogil:
    return a if b == 0 else common_divisor(b, a % b)


cdef void narrow_to_phase(Correlation* correlation, int64_t phase) noexcept nogil:
    """Turn the axes of a data gradient, which hold the forward stride, dilation and origin, into one of its phases."""
    cdef int64_t remainder, tap, tap_step, divisor
    cdef Axis* axis
    cdef int level
    for level in reversed(range(AXES)):
        axis = &correlation.axes[level]
        remainder, phase = phase % axis.phases, phase // axis.phases
        divisor = common_divisor(axis.stride, axis.dilation)
        tap, tap_step = axis.taps - 1, axis.stride // divisor  # taps run backwards, so that the source runs forwards
        while tap >= 0 and (remainder - axis.origin - tap * axis.dilation) % axis.stride:
            tap -= 1
        correlation.target_start += remainder * axis.target_pitch
        correlation.weight_start += tap * axis.weight_pitch
        axis.outputs, axis.taps = ceil_div(axis.outputs - remainder, axis.stride), (tap + tap_step) // tap_step
        axis.origin = (remainder - axis.origin - tap * axis.dilation) // axis.stride
        axis.target_pitch, axis.weight_pitch = axis.target_pitch * axis.stride, -axis.weight_pitch * tap_step
        axis.stride, axis.dilation = 1, axis.dilation // divisor


cdef void find_box(Box* box, const Correlation* correlation, int64_t index, int64_t pixel_pitch) noexcept nogil:
    """Lay out the staged copy of a box, in which each pixel takes `pixel_pitch` elements."""
    cdef int64_t first, span
    cdef const Axis* axis
    cdef StagedAxis* staged
    cdef int level
    box.pixels, box.target_start, box.staged_size = 1, correlation.target_start, pixel_pitch
    for level in reversed(range(AXES)):
        axis = &correlation.axes[level]
        staged = &box.axes[level]
        first, index = index % axis.boxes * axis.box_size, index // axis.boxes
        staged.outputs = max(min(axis.box_size, axis.outputs - first), 0)
        staged.origin, staged.pitch = axis.origin + first * axis.stride, box.staged_size
        span = (staged.outputs - 1) * axis.stride + (axis.taps - 1) * axis.dilation + 1
        if span <= staged.outputs * axis.taps:
            staged.runs, staged.run_length, staged.run_step = 1, span, 1
            staged.output_pitch, staged.tap_pitch = axis.stride * staged.pitch, axis.dilation * staged.pitch
        else:  # the span is mostly gaps, so each tap gets a run of its own
            staged.runs, staged.run_length, staged.run_step = axis.taps, staged.outputs, axis.stride
            staged.output_pitch, staged.tap_pitch = staged.pitch, staged.outputs * staged.pitch
        box.pixels *= staged.outputs
        box.target_start += first * axis.target_pitch
        box.staged_size *= staged.runs * staged.run_length


cdef void stage(
    const Arithmetic* arithmetic, const Axis* axis, const StagedAxis* staged, int inner_axes, char* to,
    const char* source, int64_t channels,
) noexcept nogil:
    cdef int64_t size = arithmetic.itemsize, pitch = staged.pitch * size, step = staged.run_step * axis.source_pitch
    cdef int64_t run, origin, first, end, i
    cdef const char* inside
    for run in range(staged.runs):
        origin = staged.origin + run * axis.dilation
        end = min(ceil_div(max(axis.source_size - origin, 0), staged.run_step), staged.run_length)
        first = min(ceil_div(max(-origin, 0), staged.run_step), end)
        inside = source + (origin * axis.source_pitch + first * step) * size
        if first:
            memset(to, 0, first * pitch)
        if inner_axes:
            for i in range(end - first):
                stage(
                    arithmetic, axis + 1, staged + 1, inner_axes - 1, to + (first + i) * pitch,
                    inside + i * step * size, channels,
                )
        elif step == channels == staged.pitch:
            memcpy(to + first * pitch, inside, (end - first) * pitch)
        else:
            arithmetic.copy(to + first * pitch, staged.pitch, matrix_at(inside, step, 1), end - first, channels)
        if end < staged.run_length:
            memset(to + end * pitch, 0, (staged.run_length - end) * pitch)
        to += staged.run_length * pitch


cdef void stage_box(
    const Plan* p, const Correlation* correlation, const Box* box, char* to, const char* source, int64_t channels
) noexcept nogil:
    if p.depthwise and channels % p.arithmetic.lanes:  # the spare lanes are computed too: denormals would slow that
        memset(to, 0, box.staged_size * p.arithmetic.itemsize)
    stage(p.arithmetic, correlation.axes, box.axes, AXES - 1, to, source, channels)


cdef int64_t repeat_offsets(int64_t* offsets, int64_t length, int64_t count, int64_t pitch) noexcept nogil:
    """Give a table of `length` offsets an outer axis, and return its new length."""
    cdef int64_t i, j
    for i in range(1, count):
        for j in range(length):
            offsets[i * length + j] = offsets[j] + i * pitch
    return length * count


cdef void list_pixels(int64_t* offsets, const Box* box) noexcept nogil:
    cdef int64_t length = 1
    cdef int level
    offsets[0] = 0
    for level in reversed(range(AXES)):
        length = repeat_offsets(offsets, length, box.axes[level].outputs, box.axes[level].output_pitch)


cdef void list_targets(int64_t* offsets, const Correlation* correlation, const Box* box) noexcept nogil:
    cdef int64_t length = 1
    cdef int level
    offsets[0] = box.target_start
    for level in reversed(range(AXES)):
        length = repeat_offsets(offsets, length, box.axes[level].outputs, correlation.axes[level].target_pitch)


cdef int64_t list_taps(int64_t* offsets, const Correlation* correlation, const Box* box, int64_t slab) noexcept nogil:
    """List every tap of every channel, in the order of the weights, and return how many a channel has."""
    cdef int64_t taps = 1
    cdef int level
    offsets[0] = 0
    for level in reversed(range(AXES)):
        taps = repeat_offsets(offsets, taps, correlation.axes[level].taps, box.axes[level].tap_pitch)
    repeat_offsets(offsets, taps, slab, 1)
    return taps


cdef void pack_phase(
    const Plan* p, const Correlation* phase, Block* block, const char* weights, int64_t channels, char* room
) noexcept nogil:
    """Pack the taps of a phase as the right factor of a block, with the weights' input channels as its columns."""
    cdef int64_t size = p.arithmetic.itemsize, width = p.arithmetic.panel_width, taps = block.depth // channels
    cdef int64_t tap, rest, offset, panel
    cdef int level
    block.b, block.b_step, block.b_panel = room, width, block.depth * width
    if block.columns % p.arithmetic.lanes:
        memset(room + block.columns // width * block.b_panel * size, 0, block.b_panel * size)
    for panel in range(ceil_div(block.columns, width)):
        for tap in range(taps):
            rest, offset = tap, phase.weight_start + panel * width * p.kernel_taps
            for level in reversed(range(AXES)):
                offset += rest % phase.axes[level].taps * phase.axes[level].weight_pitch
                rest //= phase.axes[level].taps
            p.arithmetic.copy(
                room + (panel * block.b_panel + tap * width) * size, taps * width,
                matrix_at(weights + offset * size, p.columns * p.kernel_taps, p.kernel_taps), channels,
                min(width, block.columns - panel * width),
            )


cdef inline int64_t column_start(const Plan* p, int64_t part) noexcept nogil:
    return part_start(p.columns, p.arithmetic.panel_width, part, p.column_parts)


cdef inline int64_t widest_part(const Plan* p) noexcept nogil:
    return round_up(ceil_div(p.columns, p.column_parts), p.arithmetic.panel_width)


cdef inline int64_t pixel_pitch(const Plan* p) noexcept nogil:
    return min(widest_part(p), round_up(p.columns, p.arithmetic.lanes)) if p.depthwise else p.slab


cdef inline char* workspace_scratch(const Plan* p, char** operands, char* scratch) noexcept nogil:
    return workspace_of(p.epilogue, operands) + p.own_scratch if p.oversized else scratch


cdef Block staged_block(const Plan* p, int64_t column_part, char* scratch) noexcept nogil:
    cdef Block block
    memset(&block, 0, sizeof(Block))
    block.columns = column_start(p, column_part + 1) - column_start(p, column_part)
    block.a, block.depthwise, block.step_offsets = scratch + p.staged, p.depthwise, <int64_t*>scratch
    block.row_offsets, block.c_offsets = <int64_t*>(scratch + p.row_offsets), <int64_t*>(scratch + p.c_offsets)
    return block


cdef void correlate_task(void* job, int64_t index, char* scratch) noexcept nogil:
    """Compute some columns of one box of the forward pass or of the data gradient."""
    cdef const Plan* p = (<Job*>job).plan
    cdef char** operands = (<Job*>job).operands
    cdef int64_t size = p.arithmetic.itemsize, phase = index % p.phases, part = index // p.phases % p.column_parts
    cdef int64_t group = index // (p.phases * p.column_parts) % p.groups, column = column_start(p, part)
    cdef int64_t piece, first, channels, taps
    cdef const char* weights = operands[1] + group * p.channels * p.columns * p.kernel_taps * size
    cdef Correlation correlation = p.whole
    cdef Box box
    if p.backward:
        narrow_to_phase(&correlation, phase)
    find_box(&box, &correlation, index // (p.phases * p.column_parts * p.groups), pixel_pitch(p))
    if box.pixels == 0:
        return
    scratch = workspace_scratch(p, operands, scratch)
    cdef Block block = staged_block(p, part, scratch)
    block.rows, block.c = box.pixels, result_of(p.epilogue, operands) + (group * p.columns + column) * size
    list_pixels(<int64_t*>block.row_offsets, &box)
    list_targets(<int64_t*>block.c_offsets, &correlation, &box)
    taps = list_taps(<int64_t*>block.step_offsets, &correlation, &box, p.slab)
    if taps == 0:  # no tap reaches this phase, so it is a sum of nothing
        p.arithmetic.multiply(&block)
        return
    for piece in range(ceil_div(p.channels, p.slab)):
        first = piece * p.slab
        channels = min(p.slab, p.channels - first)
        block.depth, block.accumulate = channels * taps, piece > 0
        if first + channels == p.channels:
            conclude(&block, p.epilogue, operands, (group * p.columns + column) * size)
        stage_box(
            p, &correlation, &box, scratch + p.staged,
            operands[0] + (column if p.depthwise else group * p.channels + first) * size,
            block.columns if p.depthwise else channels,
        )
        if p.backward:
            pack_phase(
                p, &correlation, &block, weights + (first * p.columns + column) * p.kernel_taps * size, channels,
                scratch + p.packed,
            )
        elif p.prepacked:
            packed_right(p.arithmetic, &block, weights, p.channels * taps, first * taps, column)
        else:
            pack_right(
                p.arithmetic, &block,
                matrix_at(weights + (column * p.channels + first) * taps * size, 1, p.channels * taps),
                scratch + p.packed,
            )
        p.arithmetic.multiply(&block)


cdef void weight_task(void* job, int64_t index, char* scratch) noexcept nogil:
    """Sum one block of the weight gradient, with taps as rows and output channels as columns, over some boxes."""
    cdef const Plan* p = (<Job*>job).plan
    cdef char** operands = (<Job*>job).operands
    cdef int64_t size = p.arithmetic.itemsize, steps = ceil_div(p.channels, p.channel_step)
    cdef int64_t part = index % p.column_parts, start = index // p.column_parts % steps * p.channel_step
    cdef int64_t group = index // (p.column_parts * steps) % p.groups
    cdef int64_t split = index // (p.column_parts * steps * p.groups), first_box = p.boxes * split // p.splits
    cdef int64_t column = group * p.columns + column_start(p, part), channels = min(p.channel_step, p.channels - start)
    cdef int64_t filter_size = p.channels * p.taps, pitch = widest_part(p), box_index, piece, first, count
    cdef Matrix gradient = matrix_at(NULL, p.groups * p.columns, 1)
    cdef Box box
    scratch = workspace_scratch(p, operands, scratch)
    cdef Block block = staged_block(p, part, scratch)
    (<int64_t*>block.c_offsets)[0] = 0
    repeat_offsets(<int64_t*>block.c_offsets, 1, p.slab * p.taps, pitch)
    for box_index in range(first_box, p.boxes * (split + 1) // p.splits):
        find_box(&box, &p.whole, box_index, pixel_pitch(p))
        list_pixels(<int64_t*>block.step_offsets, &box)
        list_taps(<int64_t*>block.row_offsets, &p.whole, &box, p.slab)
        block.depth, block.accumulate = box.pixels, box_index > first_box
        gradient.data = operands[1] + (box.target_start + column) * size
        if block.columns % p.arithmetic.lanes == 0 and (gradient.row <= 64 or p.depthwise):
            borrow_right(p.arithmetic, &block, gradient)
        else:
            pack_right(p.arithmetic, &block, gradient, scratch + p.packed)
        for piece in range(ceil_div(channels, p.slab)):
            first = piece * p.slab
            count = min(p.slab, channels - first)
            stage_box(
                p, &p.whole, &box, scratch + p.staged,
                operands[0] + (column if p.depthwise else group * p.channels + start + first) * size,
                block.columns if p.depthwise else count,
            )
            block.rows, block.c = count * p.taps, scratch + p.sums + first * p.taps * pitch * size
            p.arithmetic.multiply(&block)
    cdef char* result = operands[3] + split * weight_count(p) * size if p.splits > 1 else operands[2]
    p.arithmetic.copy(
        result + (column * filter_size + start * p.taps) * size, filter_size, matrix_at(scratch + p.sums, 1, pitch),
        block.columns, channels * p.taps,
    )


cdef inline int64_t weight_count(const Plan* p) noexcept nogil:
    return p.groups * p.columns * p.channels * p.kernel_taps


cdef inline int64_t weight_blocks(const Plan* p) noexcept nogil:
    return p.groups * ceil_div(p.channels, p.channel_step) * p.column_parts


cdef inline int64_t correlation_tasks(const Plan* p) noexcept nogil:
    return p.boxes * p.groups * p.column_parts * p.phases


cdef void run_tasks(const Plan* p, char** operands, Team* team, int64_t count, Task task) noexcept nogil:
    cdef Job job = Job(p, operands)
    cdef Team runners = team[0]
    if p.oversized:
        runners.threads = 1
    parallel_for(&runners, count, task, &job)


cdef int run_correlation(const void* params, char** operands, Team* team) noexcept nogil:
    run_tasks(<const Plan*>params, operands, team, correlation_tasks(<const Plan*>params), correlate_task)
    return 0


cdef int run_weight_gradient(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Plan* p = <const Plan*>params
    run_tasks(p, operands, team, weight_blocks(p) * p.splits, weight_task)
    if p.splits > 1:
        add_up(team, PartialSums(p.arithmetic, operands[2], operands[3], p.splits, weight_count(p)))
    return 0


cdef Launch new_plan(Kernel kernel, dtype, shape, bint backward):
    """Describe the correlation, whose source is the input, or the output's gradient if `backward`."""
    cdef Launch launch = new_launch(kernel, sizeof(Plan), 0)
    cdef Plan* p = <Plan*>launch.params
    cdef Axis* axis
    cdef int level
    source = (shape.batch, *shape.in_size, shape.in_channels)
    target = (shape.batch, *shape.out_size, shape.out_channels)
    if backward:
        source, target = target, source
    cdef int64_t source_pitch = source[AXES], target_pitch = target[AXES]
    p.arithmetic, p.backward, p.groups = arithmetic_of(dtype), backward, shape.groups
    p.channels, p.columns = source_pitch // p.groups, target_pitch // p.groups
    if p.channels == p.columns == 1 and p.groups > 1:
        p.depthwise, p.columns, p.groups = True, p.groups, 1
    p.kernel_taps = p.taps = p.phases = 1
    for level in reversed(range(AXES)):
        axis = &p.whole.axes[level]
        axis.source_size, axis.outputs = source[level], target[level]
        axis.taps = axis.stride = axis.dilation = 1
        if level:
            axis.taps, axis.origin = shape.kernel[level - 1], -shape.pad[level - 1]
            axis.stride, axis.dilation = shape.stride[level - 1], shape.dilation[level - 1]
        axis.source_pitch, axis.target_pitch, axis.weight_pitch = source_pitch, target_pitch, p.kernel_taps
        axis.phases = min(axis.stride, axis.outputs) if backward else 1
        source_pitch, target_pitch = source_pitch * axis.source_size, target_pitch * axis.outputs
        p.kernel_taps, p.taps, p.phases = p.kernel_taps * axis.taps, p.taps * most_taps(p, axis), p.phases * axis.phases
    return launch


cdef int64_t most_taps(const Plan* p, const Axis* axis) noexcept:
    return ceil_div(axis.taps, axis.stride // common_divisor(axis.stride, axis.dilation)) if p.backward else axis.taps


cdef Box cut_into_boxes(Plan* p, int64_t pixels) noexcept:
    """Choose boxes of at most so many consecutive pixels whose staged copy fits the cache, and return the largest."""
    cdef Correlation largest
    cdef Axis* axis
    cdef int64_t room, outputs
    cdef int level
    cdef Box box
    while True:
        room, p.boxes = pixels, 1
        for level in reversed(range(AXES)):
            axis = &p.whole.axes[level]
            outputs = ceil_div(axis.outputs, axis.stride) if p.backward else axis.outputs
            axis.box_size = even_step(outputs, room, 1)
            axis.boxes = ceil_div(outputs, axis.box_size)
            room, p.boxes = room // outputs, p.boxes * axis.boxes
        largest = p.whole
        if p.backward:
            narrow_to_phase(&largest, 0)
            for level in range(AXES):
                largest.axes[level].taps = most_taps(p, &p.whole.axes[level])
        find_box(&box, &largest, 0, pixel_pitch(p))
        if box.staged_size * p.arithmetic.itemsize <= STAGED_BYTES or box.pixels == 1:
            return box
        pixels = box.pixels * 3 // 4


cdef void lay_out_scratch(Launch launch, const Box* box, int64_t steps, int64_t rows, int64_t sums) noexcept:
    """Make room for blocks of the given depth and height. Only a filter of many thousands of taps overflows."""
    cdef Plan* p = <Plan*>launch.params
    cdef int64_t size = p.arithmetic.itemsize
    p.row_offsets = round_up(steps * sizeof(int64_t), 64)
    p.c_offsets = p.row_offsets + round_up(rows * sizeof(int64_t), 64)
    p.staged = p.c_offsets + round_up(rows * sizeof(int64_t), 64)
    p.packed = p.staged + round_up(box.staged_size * size, 64)
    p.sums = p.packed + round_up(steps * widest_part(p) * size, 64)
    cdef int64_t end = p.sums + sums * widest_part(p) * size
    if end > SCRATCH_BYTES:
        p.oversized, p.own_scratch = True, round_up(launch.workspace, 64)
        launch.workspace = p.own_scratch + end


cdef double box_ns(const Plan* p, const Box* box) noexcept:
    """Estimate the time of one part of the columns of one box and phase: its products, packing and staging."""
    cdef int64_t columns = min(widest_part(p), p.columns)
    cdef double per_step = box.pixels * ceil_div(columns, p.arithmetic.lanes) / (3.0 if p.depthwise else 6.0)
    per_step += columns * (0.4 if p.backward else 0.1)  # about what fetching packed weights costs, too
    cdef double staging = 0.08 * box.staged_size * p.channels / p.slab
    return 500 + 2 * box.pixels + staging + per_step * (4 + <double>p.channels * p.kernel_taps / p.phases)


cdef Launch plan_correlation(dtype, shape, bint backward, Epilogue epilogue, bint prepacked):
    cdef Launch launch = new_plan(run_correlation, dtype, shape, backward)
    cdef Plan* p = <Plan*>launch.params
    cdef int64_t width = p.arithmetic.panel_width, threads = thread_count(), most = MAX_DEPTH // p.taps, pixels
    p.epilogue, p.prepacked = epilogue, prepacked
    p.slab = min(even_step(p.channels, most, 16 if most >= 16 else 1), p.channels)
    most = DEPTHWISE_CHANNELS if p.depthwise else PACKED_B_BYTES // (p.slab * p.taps * p.arithmetic.itemsize)
    cdef int64_t parts = ceil_div(p.columns, even_step(p.columns, most, width)), best_parts = parts, best_pixels = 0
    cdef double finish, best = -1
    cdef Box box
    while parts <= ceil_div(p.columns, width):
        p.column_parts, pixels = parts, MAX_PIXELS
        while pixels >= 32:
            box = cut_into_boxes(p, pixels)
            finish = finish_ns(correlation_tasks(p), box_ns(p, &box), threads)
            if best < 0 or finish < best:
                best, best_parts, best_pixels = finish, parts, pixels
            pixels = box.pixels * 2 // 3
        parts *= 2
    p.column_parts = best_parts
    box = cut_into_boxes(p, best_pixels)
    launch.cost = correlation_tasks(p) * box_ns(p, &box)
    lay_out_scratch(launch, &box, p.slab * p.taps, box.pixels, 0)
    return launch


def forward(dtype, shape, *, bias=False, addend=False, scale=False, relu=False, ceiling=INFINITY, packed=False):
    return plan_correlation(dtype, shape, False, Epilogue(bias, addend, relu, ceiling, scale), packed)


def data_gradient(dtype, shape):
    return plan_correlation(dtype, shape, True, Epilogue(False, False, False, INFINITY, False), False)


def weight_gradient(dtype, shape):
    cdef Launch launch = new_plan(run_weight_gradient, dtype, shape, False)
    cdef Plan* p = <Plan*>launch.params
    cdef int64_t most = DEPTHWISE_CHANNELS if p.depthwise else 128
    # A strip of rows walks over every staged pixel, so few channels are staged at once, to keep that walk within L1.
    p.slab = min(24 if p.taps < 3 else 8 if p.taps <= 128 else 1, p.channels)
    p.channel_step = even_step(p.channels, min(MAX_DEPTH // p.taps, 96), p.slab)
    p.column_parts = ceil_div(p.columns, even_step(p.columns, most, p.arithmetic.panel_width))
    cdef Box box = cut_into_boxes(p, SUMMED_PIXELS)
    launch.cost = p.boxes * p.groups * p.column_parts * box_ns(p, &box)
    p.splits = split_count(weight_blocks(p), p.boxes, 1000 + 0.4 * weight_count(p), launch.cost)
    if p.splits > 1:
        launch.workspace = p.splits * weight_count(p) * p.arithmetic.itemsize
    lay_out_scratch(launch, &box, box.pixels, p.slab * p.taps, p.channel_step * p.taps)
    return launch
