"""Chains of scalar functions, run over tiles that stay in the first-level cache.

A tile is a stretch of one axis (the split axis) together with all the axes after it, so short rows share a tile.
A chain becomes a list of instructions, each a loop over one tile. They read and write slots: first the operands, at
the tile's position, and then buffers in the thread's scratch memory.
"""

cimport cython
from libc.stdint cimport int16_t, int64_t
from libc.string cimport memcpy

from gluonic._ext.kernels.blocking cimport MAX_AXES, Call, Split, merge_axes, piece_length, split_by, split_work
from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.team cimport Team, parallel_for

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._ext import isa


cdef extern from "simd/elementwise.h":
    enum:
        MAX_FUNCTIONS
        DTYPES
    ctypedef void (*Loop)(int64_t n, void* out, const void* x, const void* y, const void* z) noexcept nogil
    ctypedef void (*BlockCopy)(int64_t, int64_t, char*, const int64_t*, const char*, const int64_t*) noexcept nogil
    ctypedef struct FunctionRecord:
        const char* name
        int arity, predicate
        double cost
    ctypedef struct ElementwiseLoops:
        FunctionRecord records[MAX_FUNCTIONS]
        Loop functions[MAX_FUNCTIONS][DTYPES]
        Loop casts[DTYPES][DTYPES]
        Loop fills[9]
        Loop copies[9]
        BlockCopy copy_block[9]
    const ElementwiseLoops* elementwise_for(int isa)


cdef enum:
    MAX_OPERANDS = 32
    MAX_STEPS = 64
    MAX_VALUES = 5 * (MAX_STEPS + MAX_OPERANDS)  # each may be widened, narrowed, spread and copied
    TILE = 1024  # elements; MAX_VALUES buffers of 8-byte items must fit in the scratch memory
    STREAM_TILE = 256  # for operands beyond a core's cache: memory then works ahead during the steps that skip it
    STREAM_ITEMS = 1 << 18
    LONG_ROW = 256  # rows this long are tiles of their own, which spares copying operands with gaps between rows

# How often a value has to be computed.
cdef enum Phase:
    SCALAR  # one element, once a chunk
    PERIODIC  # one tile, once a chunk
    VARYING  # for every tile
    PHASES

cdef struct Instruction:
    Loop loop  # NULL for a strided copy
    int16_t out
    int16_t arguments[3]
    int16_t itemsize

cdef struct Program:
    int operands, buffers, axes, split_axis
    int phase_starts[<int>PHASES + 1]
    int64_t span  # elements in the axes after the split axis
    int64_t buffer_bytes
    Split pieces  # of the split axis
    Split chunks  # of the tiles
    int64_t* shape
    int64_t* strides  # in bytes, `axes` for each operand; then those of a buffer with items of 1, 2, 4 and 8 bytes
    Instruction* instructions

cdef struct Value:
    Instruction maker  # its arguments are values, not yet slots
    int dtype
    Phase phase
    int slot  # -1 until a buffer is chosen
    int last_reader
    int loaded, widened, spread  # other forms of this value, or -1

cdef:
    const ElementwiseLoops* tuned = elementwise_for(isa.INDEX)
    const ElementwiseLoops* baseline = elementwise_for(0)
    object code_of = dtypes.code_of
    dict FUNCTIONS = {baseline.records[i].name.decode(): i for i in range(MAX_FUNCTIONS) if baseline.records[i].name}
    int BOOL = code_of(dtypes.bool_), FLOAT32 = code_of(dtypes.float32)
    int ITEMSIZES[DTYPES]
    int WORKING[DTYPES]

# float16 stands in for bfloat16, the last, which is stored and widened alike but slow to load.
_ALIKE = [*map(dtypes.from_code, range(DTYPES - 1)), dtypes.float16]
ITEMSIZES = [dtype.itemsize for dtype in _ALIKE]
WORKING = [code_of(dtypes.working(dtype)) for dtype in _ALIKE]


cdef void copy_strided(
    BlockCopy copy, int axes, int64_t length, const int64_t* shape,
    char* to, const int64_t* to_strides, const char* source, const int64_t* source_strides,
) noexcept nogil:
    """Copy `length` steps of the first axis. With one axis, the row stride that `copy` finds before it goes unused."""
    cdef int64_t i
    if axes == 1:
        copy(1, length, to, to_strides - 1, source, source_strides - 1)
    elif axes == 2:
        copy(length, shape[1], to, to_strides, source, source_strides)
    else:
        for i in range(length):
            copy_strided(
                copy, axes - 1, shape[1], shape + 1,
                to + i * to_strides[0], to_strides + 1, source + i * source_strides[0], source_strides + 1,
            )


cdef inline const int64_t* tile_strides(const Program* program, int slot, int itemsize) noexcept nogil:
    if slot >= program.operands:
        slot = program.operands + (3 if itemsize == 8 else itemsize // 2)
    return program.strides + slot * program.axes + program.split_axis


cdef inline void execute(const Program* program, Phase phase, char** slots, int64_t length) noexcept nogil:
    """Run the instructions of a phase on `length` steps of the split axis."""
    cdef int64_t count = 1 if phase == SCALAR else length * program.span
    cdef const Instruction* step
    cdef int number
    for number in range(program.phase_starts[<int>phase], program.phase_starts[<int>phase + 1]):
        step = &program.instructions[number]
        if step.loop != NULL:
            step.loop(
                count, slots[step.out], slots[step.arguments[0]], slots[step.arguments[1]], slots[step.arguments[2]]
            )
        else:
            copy_strided(
                tuned.copy_block[step.itemsize], program.axes - program.split_axis,
                length, program.shape + program.split_axis,
                slots[step.out], tile_strides(program, step.out, step.itemsize),
                slots[step.arguments[0]], tile_strides(program, step.arguments[0], step.itemsize),
            )


cdef inline void advance(const Program* program, char** slots, int axis, int64_t steps) noexcept nogil:
    cdef int operand
    for operand in range(program.operands):
        slots[operand] += steps * program.strides[operand * program.axes + axis]


cdef void run_tiles(
    const Program* program, char** operands, int64_t tile, int64_t remaining, char* scratch
) noexcept nogil:
    cdef char* slots[MAX_OPERANDS + MAX_VALUES]
    cdef int64_t position[MAX_AXES]
    cdef int64_t step
    cdef int slot, axis, split = program.split_axis
    for slot in range(program.operands):
        slots[slot] = operands[slot]
    for slot in range(program.buffers):
        slots[program.operands + slot] = scratch + slot * program.buffer_bytes
    for axis in range(split, -1, -1):
        position[axis] = 0
        if tile:
            step = program.pieces.count if axis == split else program.shape[axis]
            position[axis] = tile % step * (program.pieces.size if axis == split else 1)
            tile //= step
            advance(program, slots, axis, position[axis])
    execute(program, SCALAR, slots, 1)
    execute(program, PERIODIC, slots, program.pieces.size)
    while True:
        execute(program, VARYING, slots, min(program.pieces.size, program.pieces.total - position[split]))
        remaining -= 1
        if not remaining:
            return
        axis, step = split, program.pieces.size
        while position[axis] + step >= program.shape[axis]:
            advance(program, slots, axis, -position[axis])
            position[axis] = 0
            axis, step = axis - 1, 1
        position[axis] += step
        advance(program, slots, axis, step)


cdef void run_chunk(void* call, int64_t chunk, char* scratch) noexcept nogil:
    cdef const Program* program = <const Program*>(<Call*>call).params
    cdef int64_t first = chunk * program.chunks.size
    run_tiles(program, (<Call*>call).operands, first, piece_length(&program.chunks, chunk), scratch)


cdef int feeding_inputs(Launch launch) noexcept:
    """Return the number of inputs of a launch with one output, or 0 unless it is a chain that can feed."""
    cdef const Program* program = <const Program*>launch.params
    cdef bint can_feed = launch.kernel == run and program.buffers * program.buffer_bytes <= FEEDING_BYTES
    return program.operands - 1 if can_feed else 0


cdef const char* feed(const void* params, char** inputs, int64_t start, int64_t count, char* scratch) noexcept nogil:
    """Compute `count` elements of the output from `start` on, in the scratch memory, and return where they lie."""
    cdef const Program* program = <const Program*>params
    cdef int64_t row = program.pieces.total * program.span, tile = program.pieces.size * program.span
    cdef int64_t end = start + count - 1, first = start // row * program.pieces.count + start % row // tile
    cdef int64_t itemsize = program.strides[program.operands * program.axes - 1]
    cdef char* operands[MAX_OPERANDS]
    memcpy(operands, inputs, (program.operands - 1) * sizeof(char*))
    cdef char* origin = scratch + <int>FEEDING_BYTES - (start - start % row % tile) * itemsize
    operands[program.operands - 1] = origin
    run_tiles(program, operands, first, end // row * program.pieces.count + end % row // tile + 1 - first, scratch)
    return origin + start * itemsize


cdef int run(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Call call = Call(params, operands)
    parallel_for(team, (<const Program*>params).chunks.count, run_chunk, &call)
    return 0


@cython.final
cdef class Compiler:
    """Turns a chain into a program. Values are numbered in the order in which they are made, inputs first."""

    cdef int axes, split_axis, operands, inputs, count
    cdef int64_t span, tiles
    cdef Split pieces
    cdef double ns_each
    cdef int64_t shape[MAX_AXES]
    cdef int64_t strides[MAX_OPERANDS][MAX_AXES]
    cdef int itemsizes[MAX_OPERANDS]
    cdef Value values[MAX_VALUES]

    cdef int set_strides(self, int operand, strides) except -1:
        cdef int axis
        for axis in range(self.axes):
            self.strides[operand][axis] = strides[axis]
        return 0

    cdef void choose_tiles(self, bint is_chain) noexcept:
        cdef int axis, operand
        self.axes = merge_axes(self.axes, self.shape, self.operands, self.strides)
        if self.axes == 0:
            self.axes = self.shape[0] = 1
            for operand in range(self.operands):
                self.strides[operand][0] = 1
        axis, self.span = self.axes - 1, 1
        while axis > 0 and self.shape[self.axes - 1] < LONG_ROW and 2 * self.span * self.shape[axis] <= TILE:
            self.span *= self.shape[axis]
            axis -= 1
        self.split_axis = axis
        cdef int64_t tile = STREAM_TILE if is_chain and self.span == 1 and self.shape[axis] >= STREAM_ITEMS else TILE
        self.pieces = split_by(self.shape[axis], tile // self.span, 16 if self.span == 1 else 1)
        self.pieces.size = min(self.pieces.size, self.pieces.total)
        self.tiles = self.pieces.count
        for axis in range(self.split_axis):
            self.tiles *= self.shape[axis]

    cdef bint is_dense(self, int operand) noexcept:
        """Whether loops can use the operand's share of a tile where it lies."""
        cdef int64_t expected = 1
        cdef int axis
        for axis in range(self.axes - 1, self.split_axis - 1, -1):
            if self.strides[operand][axis] != expected:
                return False
            expected *= self.shape[axis]
        return True

    cdef Phase phase_of(self, int operand) noexcept:
        cdef int axis
        for axis in range(self.axes):
            if self.strides[operand][axis]:
                return VARYING if axis <= self.split_axis else PERIODIC
        return SCALAR

    cdef int add(self, int dtype, Phase phase, Loop loop, int x, int y, int z, double ns_each=0.05) noexcept:
        cdef Value* value = &self.values[self.count]
        value.maker = Instruction(loop, 0, [x, y, z], ITEMSIZES[dtype])
        value.dtype, value.phase = dtype, phase
        value.slot = value.last_reader = value.loaded = value.widened = value.spread = -1
        if phase == VARYING:
            self.ns_each += ns_each
        self.count += 1
        return self.count - 1

    cdef int copy(self, int source, Phase phase, bint dense_target) noexcept:
        cdef int dtype = self.values[source].dtype
        cdef Loop loop = NULL
        if dense_target and self.values[source].phase == SCALAR:
            loop = tuned.fills[ITEMSIZES[dtype]]
        elif dense_target and (source >= self.inputs or self.is_dense(source)):
            loop = tuned.copies[ITEMSIZES[dtype]]
        return self.add(dtype, phase, loop, source, source, source, 0.05 if loop != NULL else 0.2)

    cdef int readable(self, int number, Phase reader) noexcept:
        """Return the value in a form that a loop of the phase `reader` can take."""
        cdef Value* value = &self.values[number]
        if value.phase == SCALAR and reader != SCALAR:
            if value.spread < 0:
                value.spread = self.copy(number, PERIODIC, True)
            return value.spread
        if number < self.inputs and value.phase != SCALAR and not self.is_dense(number):
            if value.loaded < 0:
                value.loaded = self.copy(number, value.phase, True)
            return value.loaded
        return number

    cdef int compute(self, int dtype, Loop loop, int x, int y, int z, double ns_each=0.1) noexcept:
        cdef Phase phase = max(self.values[x].phase, self.values[y].phase, self.values[z].phase)
        x, y, z = self.readable(x, phase), self.readable(y, phase), self.readable(z, phase)
        return self.add(dtype, phase, loop, x, y, z, ns_each)

    cdef int widen(self, int number) noexcept:
        if self.values[number].widened < 0:
            self.values[number].widened = self.cast(number, WORKING[self.values[number].dtype])
        return self.values[number].widened

    cdef int cast(self, int number, int dtype) noexcept:
        cdef int source = self.values[number].dtype
        if source == dtype:
            return number
        cdef Loop loop = (tuned if FLOAT32 in (source, dtype) else baseline).casts[source][dtype]
        if loop == NULL:
            return self.cast(self.widen(number), dtype)
        return self.compute(dtype, loop, number, number, number)

    cdef int apply(self, str name, int* arguments, int count, int result) except -1:
        cdef int i, function = FUNCTIONS[name], dtype = self.values[arguments[count - 1]].dtype
        cdef const FunctionRecord* record = &baseline.records[function]
        cdef bint has_condition = name == "where"
        cdef bint defined = count == record.arity and baseline.functions[function][WORKING[dtype]] != NULL
        for i in range(count):
            defined &= self.values[arguments[i]].dtype == (BOOL if has_condition and i == 0 else dtype)
        if not defined:
            given = [dtypes.NAMES[self.values[arguments[i]].dtype] for i in range(count)]
            raise MXNetError(f"The scalar function {name} is not defined for ({', '.join(given)}).")
        if baseline.functions[function][dtype] == NULL or not (record.predicate or result == dtype):
            dtype = WORKING[dtype]
            for i in range(has_condition, count):
                arguments[i] = self.widen(arguments[i])
        return self.compute(
            BOOL if record.predicate else dtype, (tuned if dtype == FLOAT32 else baseline).functions[function][dtype],
            arguments[0], arguments[count // 2], arguments[count - 1], record.cost * (1 if dtype == FLOAT32 else 8),
        )

    cdef void store(self, int* results) noexcept:
        """Get each result into its output. That may be an input's memory, so it waits for the last read of inputs."""
        cdef int operand, number, i, last_read = 0
        cdef Value* value
        for operand in range(self.inputs, self.operands):
            number = results[operand]
            if number < self.inputs and self.values[number].phase == VARYING and self.operands > self.inputs + 1:
                results[operand] = self.copy(number, VARYING, True)
            elif self.values[number].phase == SCALAR and number >= self.inputs and not self.is_dense(operand):
                results[operand] = self.readable(number, VARYING)
        for number in range(self.inputs, self.count):
            for i in range(3):
                if self.values[number].maker.arguments[i] < self.inputs and self.values[number].phase == VARYING:
                    last_read = number
        for operand in range(self.inputs, self.operands):
            number = results[operand]
            value = &self.values[number]
            if not (value.slot < 0 and value.phase == VARYING and number >= last_read and self.is_dense(operand)):
                number = self.copy(number, VARYING, self.is_dense(operand))
            self.values[number].slot = operand
            self.itemsizes[operand] = ITEMSIZES[value.dtype]

    cdef int assign_buffers(self) noexcept:
        """Give a buffer to each value outside the operands, and return their number. Varying values take turns."""
        cdef int idle[MAX_VALUES]
        cdef int number, i, idle_count = 0, buffers = 0
        cdef Value* value
        for number in range(self.inputs, self.count):
            for i in range(3):
                self.values[self.values[number].maker.arguments[i]].last_reader = number
        for number in range(self.inputs, self.count):
            value = &self.values[number]
            if value.slot < 0 and value.phase == VARYING and idle_count:
                idle_count -= 1
                value.slot = idle[idle_count]
            elif value.slot < 0:
                value.slot = self.operands + buffers
                buffers += 1
            for i in range(3):
                value = &self.values[self.values[number].maker.arguments[i]]
                if value.last_reader == number and value.phase == VARYING and value.slot >= self.operands:
                    idle[idle_count], value.last_reader = value.slot, -1
                    idle_count += 1
        return buffers

    cdef Launch finish(self):
        cdef int operand, axis, number, phase, i, widest = 1, emitted = 0, views = self.operands + 4
        cdef int64_t stride, tile = self.pieces.size * self.span
        for operand in range(self.operands):
            if self.phase_of(operand) == VARYING:
                self.ns_each += 0.015 * self.itemsizes[operand]
        cdef double tile_ns = tile * self.ns_each + 3 * self.count
        cdef Launch launch = new_launch(
            run, sizeof(Program) + (1 + views) * self.axes * sizeof(int64_t) + self.count * sizeof(Instruction),
            self.tiles * tile_ns,
        )
        cdef Program* program = <Program*>launch.params
        program.operands, program.buffers = self.operands, self.assign_buffers()
        program.axes, program.split_axis, program.span = self.axes, self.split_axis, self.span
        program.pieces, program.chunks = self.pieces, split_work(self.tiles, tile_ns)
        program.shape = <int64_t*>(program + 1)
        program.strides = program.shape + self.axes
        program.instructions = <Instruction*>(program.strides + views * self.axes)
        memcpy(program.shape, self.shape, self.axes * sizeof(int64_t))
        stride = 1
        for axis in range(self.axes - 1, -1, -1):
            for operand in range(self.operands):
                program.strides[operand * self.axes + axis] = self.strides[operand][axis] * self.itemsizes[operand]
            for i in range(4):
                program.strides[(self.operands + i) * self.axes + axis] = stride << i
            stride *= self.shape[axis]
        for phase in range(<int>PHASES):
            for number in range(self.inputs, self.count):
                if <int>self.values[number].phase == phase:
                    program.instructions[emitted] = self.instruction(number)
                    widest = max(widest, ITEMSIZES[self.values[number].dtype])
                    emitted += 1
            program.phase_starts[phase + 1] = emitted
        program.buffer_bytes = (tile * widest + 63) // 64 * 64
        return launch

    cdef Instruction instruction(self, int number) noexcept:
        cdef Instruction made = self.values[number].maker
        cdef int i
        made.out = self.values[number].slot
        for i in range(3):
            made.arguments[i] = self.values[made.arguments[i]].slot
        return made


def fused(shape, inputs, steps, outputs):
    """Run a chain of scalar functions. Operands: the inputs, then the outputs.

    `inputs` lists (dtype, strides), which become the first values. Each of `steps`, a (function name or "cast", result
    dtype, value numbers), makes the next value. `outputs` lists (value number, strides). An output may have the very
    memory and strides of an input.
    """
    cdef Compiler compiler = Compiler.__new__(Compiler)
    cdef int axis, operand, count, made, dtype_code
    cdef int arguments[3]
    cdef int results[MAX_OPERANDS]
    if len(shape) > MAX_AXES or len(steps) > MAX_STEPS or len(inputs) + len(outputs) > MAX_OPERANDS:
        raise MXNetError(f"A chain has at most {MAX_AXES} axes, {MAX_STEPS} steps and {MAX_OPERANDS} operands.")
    if 0 in shape:
        return new_launch(run, sizeof(Program), 0)
    compiler.axes, compiler.inputs, compiler.operands = len(shape), len(inputs), len(inputs) + len(outputs)
    for axis in range(compiler.axes):
        compiler.shape[axis] = shape[axis]
    for operand, (_, strides) in enumerate([*inputs, *outputs]):
        compiler.set_strides(operand, strides)
    compiler.choose_tiles(len(steps) > 1)

    numbers = []  # the compiler's number for each of the chain's values
    for operand, (dtype, _) in enumerate(inputs):
        dtype_code = code_of(dtype)
        numbers.append(compiler.add(dtype_code, compiler.phase_of(operand), NULL, 0, 0, 0, 0))
        compiler.values[operand].slot, compiler.itemsizes[operand] = operand, ITEMSIZES[dtype_code]
    for name, dtype, sources in steps:
        count = len(sources)
        if not 1 <= count <= 3:
            raise MXNetError(f"The scalar function {name} cannot take {count} arguments.")
        for operand in range(count):
            arguments[operand] = value_number(numbers, sources[operand])
        dtype_code = code_of(dtype)
        made = arguments[0] if name == "cast" else compiler.apply(name, arguments, count, dtype_code)
        numbers.append(compiler.cast(made, dtype_code))
    for operand, (source, _) in enumerate(outputs, compiler.inputs):
        results[operand] = value_number(numbers, source)
    compiler.store(results)
    return compiler.finish()


cdef int value_number(list numbers, Py_ssize_t source) except -1:
    if not 0 <= source < len(numbers):
        raise MXNetError(f"A chain refers to value {source} when only {len(numbers)} exist.")
    return numbers[source]
