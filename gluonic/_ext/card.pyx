"""A GPU as the engine sees it: a pool of blocks, and one stream on which the caller replays plans.

The stream is the card's queue. It runs in order, so a freed block can go to the next job at once. PyCUDA makes the
context, the stream and the memory, but cannot launch without Python, so this module calls the driver for that.
"""

from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport int64_t, uint64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy
from posix.dlfcn cimport RTLD_NOW, dlopen, dlsym
from posix.unistd cimport usleep

from gluonic._ext.launch cimport Launch, new_launch
from gluonic._ext.plan cimport ARENA, replay
from gluonic._ext.pool cimport class_capacity, size_class
from gluonic._ext.sync cimport now_ns
from gluonic._ext.team cimport Team

import threading

from gluonic._base import settings
from gluonic._base.context import opened_gpu
from gluonic._base.errors import MXNetError

cdef enum:
    NOT_READY = 600
    MOST_WORDS = 512  # a kernel's parameters are limited to 4 KB
    SPIN_NS = 2000000  # a wait polls this long before it starts to sleep between polls

cdef struct Driver:
    int (*push_context)(void* context) noexcept nogil
    int (*pop_context)(void** context) noexcept nogil
    int (*load_module)(void** module, const void* image) noexcept nogil
    int (*get_function)(void** function, void* module, const char* name) noexcept nogil
    int (*launch)(
        void* function, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned shared_bytes, void* stream,
        void** parameters, void** extra,
    ) noexcept nogil
    int (*fill)(void* target, unsigned word, size_t count, void* stream) noexcept nogil
    int (*upload)(void* target, const void* source, size_t size, void* stream) noexcept nogil
    int (*download)(void* target, const void* source, size_t size, void* stream) noexcept nogil
    int (*query)(void* stream) noexcept nogil
    int (*synchronize)(void* stream) noexcept nogil
    int (*error_name)(int status, const char** name) noexcept nogil

cdef struct Patch:  # puts an operand's address among a kernel's parameters or, if `size` is not 0, its contents
    int word, operand, size

cdef struct Call:  # followed by the words, and then the patches
    void* function
    unsigned grid[3]
    unsigned block[3]
    int word_count, patch_count
    int flag_operand  # that a kernel sets if its data is at fault, or -1

cdef:
    Driver driver
    list cards = []
    object raised = threading.local()  # `error` is what a Python step raised
    bint poison = settings.poisons_memory()


cdef int load_driver() except -1:
    cdef void* library = dlopen("libcuda.so.1", RTLD_NOW)
    cdef void** entry = <void**>&driver
    for name in (
        "cuCtxPushCurrent_v2 cuCtxPopCurrent_v2 cuModuleLoadData cuModuleGetFunction cuLaunchKernel cuMemsetD32Async "
        "cuMemcpyHtoDAsync_v2 cuMemcpyDtoHAsync_v2 cuStreamQuery cuStreamSynchronize cuGetErrorName"
    ).split():
        entry[0] = dlsym(library, name.encode()) if library else NULL
        if entry[0] == NULL:
            raise MXNetError(f"The CUDA driver, libcuda.so.1, has no {name}: install a newer NVIDIA driver.")
        entry += 1
    return 0


cdef inline void end() noexcept nogil:
    cdef void* popped
    driver.pop_context(&popped)


cdef class Card:
    """A subclass gives `_allocate(size)`, `_free(address)`, `_error(status name, doing)`, and the copies
    `upload(address, data)`, `download(data, address)` and `fetch(address, other card, its address, size)`.

    `fault`, once set, is the message with which every later use is refused. A card lasts as long as the process.
    """

    def __init__(self, context, size_t driver_context, size_t stream, bint is_pooled):
        load_driver()
        self.context, self.is_pooled = context, is_pooled
        self.driver_context, self.stream = <void*>driver_context, <void*>stream
        Py_INCREF(self)
        cards.append(self)

    cdef int check(self) except -1:
        if self.fault is not None:
            raise MXNetError(self.fault)
        return 0

    cdef int begin(self) except -1:
        """Make the card current in this thread, until `end`."""
        self.check()
        return confirm(self, driver.push_context(self.driver_context), "using its context")

    cdef Block* take(self, int64_t size) except NULL:
        self.check()
        cdef int index = size_class(size)
        cdef Block* block = self.spare[index] if self.is_pooled else NULL
        cdef int64_t capacity = class_capacity(index) if self.is_pooled else max(size, 1)
        cdef size_t address
        if block:
            self.spare[index] = block.older
            self.spare_bytes -= capacity
        else:
            address = self._allocate(capacity)
            block = <Block*>calloc(1, sizeof(Block))
            if block == NULL:
                raise MemoryError
            block.data, block.capacity, block.size_class, block.card = <char*>address, capacity, index, <void*>self
        block.error = 0
        self.live_bytes += capacity
        if poison:
            self.begin()
            driver.fill(block.data, 0xFFFFFFFFU, capacity // 4, self.stream)
            end()
        return block

    cdef void give_back(self, Block* block) noexcept:
        block.older, self.spare[block.size_class] = self.spare[block.size_class], block
        self.live_bytes -= block.capacity
        self.spare_bytes += block.capacity

    def empty_cache(self):
        """Return the spare blocks to the driver."""
        cdef Block* block
        addresses = []
        for index in range(CLASSES):
            while self.spare[index]:
                block = self.spare[index]
                self.spare[index] = block.older
                self.spare_bytes -= block.capacity
                addresses.append(<size_t>block.data)
                free(block)
        await_stream(self)  # only now, as other threads go on freeing blocks that have work queued
        for address in addresses:
            self._free(address)

    cdef int run(self, const Program* program, char** slots, int64_t arena_bytes, int64_t* times, bint waits) except -1:
        """Queue a plan's launches. Return 0, or the number from 1 of the step whose data is at fault."""
        cdef Queue queue = Queue(self.stream, 0, waits or times != NULL)
        cdef Block* arena = self.take(arena_bytes) if arena_bytes else NULL
        cdef int failed_step
        slots[program.input_count + program.output_count + ARENA] = arena.data if arena else NULL
        try:
            if times:
                await_stream(self)
            self.begin()
            with nogil:  # a launch blocks while the driver's own queue is full
                failed_step = replay(program, slots, <Team*>&queue, times, NULL)
                end()
        finally:
            if arena:
                self.give_back(arena)
        confirm(self, queue.status, "launching a kernel")
        if failed_step and "error" in raised.__dict__:
            raise raised.__dict__.pop("error")
        return failed_step

    cpdef synchronize(self):
        """Wait for all queued work."""
        if self.is_pooled:
            await_stream(self)
        else:
            self.empty_cache()

    def is_broken(self):
        """Whether the context has met an error that CUDA keeps reporting, such as an illegal access."""
        if driver.push_context(self.driver_context):
            return True
        status = driver.query(self.stream)
        end()
        return status != 0 and status != NOT_READY

    def load(self, bytes image not None):
        """Load a compiled module for good, and return its handle."""
        cdef void* module
        self.begin()
        status = driver.load_module(&module, <char*>image)
        end()
        confirm(self, status, "loading kernels")
        return <size_t>module

    def function(self, size_t module, str name not None):
        cdef void* function
        self.begin()
        status = driver.get_function(&function, <void*>module, name.encode())
        end()
        confirm(self, status, f"finding the kernel {name}")
        return <size_t>function


cdef int confirm(Card card, int status, str doing) except -1:
    cdef const char* name = NULL
    if status:
        driver.error_name(status, &name)
        raise card._error(name.decode() if name else f"error {status}", doing)
    return 0


cdef int await_stream(Card card) except -1:
    """Poll rather than block, so as to answer signals."""
    cdef int status = NOT_READY
    cdef int64_t began = now_ns(), until
    while status == NOT_READY:
        PyErr_CheckSignals()
        card.begin()
        with nogil:
            until, status = now_ns() + 25 * <int64_t>SPIN_NS, driver.query(card.stream)
            while status == NOT_READY and now_ns() < until:
                if now_ns() - began > SPIN_NS:
                    usleep(50)
                status = driver.query(card.stream)
            end()
    return confirm(card, status, "waiting for its work")


cdef Card card_of(object context):
    """Return a GPU context's card, or None for any other context."""
    return opened_gpu(context.device_id) if context.device_typeid == 2 else None


cdef int synchronize_all() except -1:
    cdef Card card
    for card in cards:
        if card.fault is None:  # that was reported, and the other devices carry on
            card.synchronize()
    return 0


cdef int finished(Queue* queue, int status) noexcept nogil:
    queue.status = status or (driver.synchronize(queue.stream) if queue.waits else 0)
    return queue.status != 0


cdef int run_call(const void* params, char** operands, Team* team) noexcept nogil:
    cdef const Call* call = <const Call*>params
    cdef const Patch* patches = <const Patch*>(<const uint64_t*>(call + 1) + call.word_count)
    cdef Queue* queue = <Queue*>team
    cdef uint64_t words[MOST_WORDS]
    cdef void* parameters = words
    cdef int index, status = 0, flag = 0
    memcpy(words, call + 1, 8 * call.word_count)
    for index in range(call.patch_count):
        if patches[index].size:
            memcpy(words + patches[index].word, operands[patches[index].operand], patches[index].size)
        else:
            words[patches[index].word] = <size_t>operands[patches[index].operand]
    if call.flag_operand >= 0:
        status = driver.fill(operands[call.flag_operand], 0, 1, queue.stream)
    status = status or driver.launch(
        call.function, call.grid[0], call.grid[1], call.grid[2], call.block[0], call.block[1], call.block[2], 0,
        queue.stream, &parameters, NULL,
    )
    if call.flag_operand >= 0:  # the steps after this one must not run on bad data, so its verdict is awaited
        status = status or driver.download(&flag, operands[call.flag_operand], sizeof(flag), queue.stream)
        status = status or driver.synchronize(queue.stream)
    return finished(queue, status) or flag != 0


def kernel_launch(tuple grid, tuple block, bytes words, list patches, int flag_operand):
    """Return a launch that passes `words`, with each (word, operand, size) patched in. `set_function` completes it."""
    if len(words) > 8 * MOST_WORDS:
        raise MXNetError(f"A GPU kernel takes at most {8 * MOST_WORDS} bytes of parameters: use arrays of fewer axes.")
    cdef Launch launch = new_launch(run_call, sizeof(Call) + len(words) + sizeof(Patch) * len(patches), 0)
    cdef Call* call = <Call*>launch.params
    call.grid, call.block = grid, block
    call.word_count, call.patch_count, call.flag_operand = len(words) // 8, len(patches), flag_operand
    cdef Patch* patch = <Patch*>(<char*>memcpy(call + 1, <char*>words, len(words)) + len(words))
    for word, operand, size in patches:
        patch[0] = Patch(word, operand, size)
        patch += 1
    return launch


def set_function(Launch launch not None, size_t function):
    (<Call*>launch.params).function = <void*>function


cdef int run_upload(const void* params, char** operands, Team* team) noexcept nogil:
    cdef Queue* queue = <Queue*>team
    return finished(queue, driver.upload(operands[1], operands[0], (<const int64_t*>params)[0], queue.stream))


def upload_launch(int64_t size):
    """Operands: pageable host memory, which the driver has read by the time that it returns, and device memory."""
    cdef Launch launch = new_launch(run_upload, sizeof(int64_t), 0)
    (<int64_t*>launch.params)[0] = size
    return launch


cdef class PythonLaunch(Launch):
    """A step that calls `function(*addresses)` on the caller's thread, with the card current."""

    cdef object function
    cdef int operand_count

    def __init__(self, function, int operand_count):
        self.kernel, self.params = run_python, calloc(1, sizeof(PyObject*))
        if self.params == NULL:
            raise MemoryError
        (<PyObject**>self.params)[0], self.function, self.operand_count = <PyObject*>self, function, operand_count


cdef int run_python(const void* params, char** operands, Team* team) noexcept with gil:
    cdef PythonLaunch launch = <PythonLaunch>(<PyObject**>params)[0]
    try:
        launch.function(*[<size_t>operands[index] for index in range(launch.operand_count)])
    except BaseException as error:
        raised.error = error
        return 1
    return finished(<Queue*>team, 0)
