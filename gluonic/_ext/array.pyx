"""What an array is made of: array -> shared cell -> pooled block, and its place on the tape.

An array's cell, offset and spec never change, so threads need no lock to read them. An array is dense: row-major, or
channels-last as convolutions leave it. To be viewed, a channels-last cell *moves* to a row-major copy, which all its
arrays then follow.
"""

cimport cython
from cpython.object cimport PyObject, PyTypeObject
from libc.stdint cimport int64_t
from libc.stdlib cimport calloc, free
from libc.string cimport memcpy, memset

from gluonic._ext cimport engine
from gluonic._ext.card cimport card_of
from gluonic._ext.modes cimport current_trace

import math
from collections import namedtuple

import numpy as np

from gluonic._base.errors import MXNetError, MXNetMemoryError


cdef extern from *:
    """
    #ifdef __linux__
    #include <sys/mman.h>
    #define drop_pages(start, size) (madvise(start, size, MADV_DONTNEED) == 0)
    #else
    #define drop_pages(start, size) 0
    #endif
    """
    bint drop_pages(void* start, size_t size)  # whether they now read as zeros

cdef enum:
    LARGEST_PAGE = 1 << 16


cdef extern from *:
    """
    #define instantiate(kind, no_arguments) (kind)->tp_new(kind, no_arguments, NULL)
    """
    object instantiate(PyTypeObject* kind, PyObject* no_arguments)

cdef enum:
    MAX_AXES = 32
    BORROWED = -1  # in place of a size class
    SPECS_KEPT = 1 << 14

cdef:
    dict specs = {}
    dict lenders = {}  # by the address of a block that is not the pool's: the object whose memory it is
    tuple no_arguments = ()
    int64_t last_serial = 0

# Stands in a plan's key for an input whose gradient is wanted.
Tracked = namedtuple("Tracked", ["spec"])


@cython.final
cdef class Spec:
    """A shape, a dtype and a layout. Specs are interned, so that a key of them hashes and compares by address."""

    def __repr__(self):
        return f"{self.dtype}{list(self.shape)}" + (" channels-last" if self.channels_last else "")


def spec_of(tuple shape, dtype, bint channels_last=False):
    key = shape, dtype, channels_last
    cdef Spec spec = specs.get(key)
    if spec is not None:
        return spec
    if len(shape) > MAX_AXES or (shape and min(shape) < 0):
        raise MXNetError(f"Shape {shape} is not valid: an array has at most {MAX_AXES} axes, and no negative size.")
    if math.prod([size or 1 for size in shape]) * dtype.itemsize >= 1 << 56:
        raise MXNetMemoryError(f"An array of shape {shape} and dtype {dtype} is too large for any machine.")
    spec = Spec.__new__(Spec)
    spec.shape, spec.dtype, spec.channels_last, spec.size = shape, dtype, channels_last, math.prod(shape)
    spec.nbytes = spec.size * dtype.itemsize
    if len(specs) >= SPECS_KEPT:  # a duplicate costs one more compilation, no more
        specs.clear()
    specs[key] = spec
    return spec


cdef object tracked_key(Spec spec):
    if spec.tracked_twin is None:
        spec.tracked_twin = Tracked(spec)
    return spec.tracked_twin


@cython.final
@cython.no_gc
@cython.freelist(64)
cdef class Cell:
    def __dealloc__(self):
        if self.block == NULL:
            return
        if self.block.size_class != BORROWED:
            engine.release(self.block)
            return
        self.block.last_write = self.block.last_use  # the lender must outlast the jobs that read it, too
        try:
            engine.wait_to_read(self.block)
        except MXNetError:
            pass  # nobody is left to read what failed
        lender = lenders.pop(<size_t>self.block)
        free(self.block)
        del lender


@cython.trashcan(True)
cdef class Node:
    """One recorded call. It points at the calls that made its inputs, never at arrays that point back."""


cdef Node new_node(list inputs, int output_count):
    global last_serial
    cdef Node node = Node.__new__(Node)
    cdef Array array
    last_serial += 1
    node.serial, node.output_count = last_serial, output_count
    node.parents = [array.node if is_tracked(array) else None for array in inputs]
    node.parent_outputs = [array.output_index for array in inputs]
    return node


cdef class Array:
    """The base of `NDArray`. While a block is traced, an array may be a placeholder: a graph entry, and no cell."""

    cdef Spec known_spec(self):
        if self.spec is not None:
            return self.spec
        trace = current_trace()
        if self._entry is None or trace is None:
            return storage(self).spec
        return trace.spec(self._entry)

    @property
    def shape(self):
        """The size of each axis."""
        return self.known_spec().shape

    @property
    def ndim(self):
        """The number of axes."""
        return len(self.known_spec().shape)

    @property
    def size(self):
        """The number of elements."""
        return self.known_spec().size

    @property
    def _dtype(self):
        return self.known_spec().dtype

    @property
    def context(self):
        """The device that holds the array."""
        if self.cell is not None:
            return self.cell.context
        if current_trace() is None:
            return storage(self).cell.context
        return current_trace().context

    @property
    def _alive(self):
        return self.cell is not None

    @property
    def _has_data(self):
        return self.cell is not None

    @property
    def _is_tracked(self):
        return is_tracked(self)

    def wait_to_read(self):
        """Wait until the array's value is computed, and raise the error if that failed."""
        cdef Array stored = storage(self)
        engine.wait_to_read(stored.cell.block)

    def asnumpy(self):
        """Return a copy as a NumPy array, once the value is computed."""
        cdef Array stored = storage(self)
        shape = stored.spec.shape
        if stored.spec.channels_last:
            shape = shape[:1] + shape[2:] + shape[1:2]
        result = np.empty(shape, stored.spec.dtype)
        cdef unsigned char[::1] memory = result.reshape(-1).view(np.uint8)
        engine.wait_to_read(stored.cell.block)
        if stored.cell.block.card:
            card_holding(stored).download(memory, address_of(stored))
        elif stored.spec.nbytes:
            memcpy(&memory[0], stored.cell.block.data + stored.offset, stored.spec.nbytes)
        return np.moveaxis(result, -1, 1).copy() if stored.spec.channels_last else result

    def _alias(self, type kind, bint keep_tape):
        """Return an array of class `kind` on the same memory."""
        cdef Array twin = alias(kind, self)
        if keep_tape:
            twin.node, twin.output_index = self.node, self.output_index
        return twin

    def _adopt(self, Array other not None):
        """Give a blank array, as unpickling makes, its contents."""
        if self.cell is not None:
            raise MXNetError("An array that has data cannot be initialized again: write to it with `x[:] = y`.")
        self.cell, self.offset, self.spec = other.cell, other.offset, other.spec


cdef object evaluator = None


def set_evaluator(function):
    """Take the function that is offered each placeholder whose data is needed. It says whether it supplied that."""
    global evaluator
    evaluator = function


cdef object no_data(Array array):
    if array._entry is None:
        return MXNetError("This array has no data: make arrays with functions such as `array` and `zeros`.")
    path, line = engine.user_line()
    return MXNetError(
        f"{path}, line {line}: this array stands for a value inside a hybridized block, and has no data. Replace "
        "asnumpy(), item() or a test of its value with operators such as where(), or do not hybridize the block."
    )


cdef Array storage(Array array):
    """Return the array whose cell holds this array's data now."""
    if array.cell is None and not (array._entry is not None and evaluator is not None and evaluator(array)):
        raise no_data(array)
    return array if array.cell.moved is None else array.cell.moved


cdef int64_t last_version = 0


cdef void mark_written(Cell cell) noexcept:
    global last_version
    if cell.version:
        last_version += 1
        cell.version = last_version


cdef inline Array around(type kind, Spec spec, object context):
    cdef Array array = instantiate(<PyTypeObject*>kind, <PyObject*>no_arguments)
    array.spec = spec
    array.cell = Cell.__new__(Cell)
    array.cell.nbytes, array.cell.context, array.cell.version = spec.nbytes, context, 1
    mark_written(array.cell)
    return array


cdef Array new_array(type kind, Spec spec, object context, object card):
    """Return an array for a job to fill."""
    cdef Array array = around(kind, spec, context)
    array.cell.block = engine.allocate(spec.nbytes, card)
    return array


cdef inline size_t address_of(Array stored) noexcept:
    return <size_t>(stored.cell.block.data + stored.offset)


cdef object host_bytes(Array stored):
    return np.asarray(<unsigned char[:stored.spec.nbytes]><unsigned char*>address_of(stored))


cdef Array moved_to(Array array, object context):
    """Return a copy on another device, in the same layout. Only a copy to the host waits for the card."""
    cdef Array source = storage(array), copy = uninitialized(type(array), source.spec, context)
    origin, card = card_holding(source), card_holding(copy)
    if origin is None:
        engine.settle(source.cell.block)
    copy.cell.block.error = source.cell.block.error
    if not source.spec.nbytes:
        return copy
    if origin is None:
        card.upload(address_of(copy), host_bytes(source))
    elif card is None:
        origin.download(host_bytes(copy), address_of(source))
    else:
        card.fetch(address_of(copy), origin, address_of(source), source.spec.nbytes)
    return copy


cdef Array alias(type kind, Array array):
    cdef Array twin = instantiate(<PyTypeObject*>kind, <PyObject*>no_arguments)
    twin.cell, twin.offset, twin.spec, twin._entry = array.cell, array.offset, array.spec, array._entry
    return twin


cdef type array_class(type kind):
    if not issubclass(kind, Array):
        raise TypeError(f"{kind} is not an array class.")
    return kind


def uninitialized(type kind, Spec spec not None, context):
    cdef Array array = around(array_class(kind), spec, context)
    array.cell.block = engine.allocate_idle(spec.nbytes, card_of(context))
    return array


def to_fill(type kind, Spec spec not None, context):
    """Return a new array on the host, and its bytes. They do not keep it alive, and are dropped before it is used."""
    cdef Array array = uninitialized(kind, spec, context)
    return array, host_bytes(array) if spec.nbytes else np.empty(0, np.uint8)


def untouched_zeros(type kind, Spec spec not None, context):
    """Return zeros on the host. On Linux their pages take no memory until they are written."""
    cdef Array array = uninitialized(kind, spec, context)
    cdef char* data = <char*>address_of(array)
    cdef size_t size = spec.nbytes, head = min(size, (LARGEST_PAGE - <size_t>data % LARGEST_PAGE) % LARGEST_PAGE)
    cdef size_t tail = (size - head) % LARGEST_PAGE
    memset(data, 0, head)
    memset(data + size - tail, 0, tail)
    if not drop_pages(data + head, size - head - tail):  # last, since the ends may have drawn in huge pages
        memset(data, 0, size)
    return array


def from_host(type kind, source, dtype, context):
    """Return a copy of a NumPy array, converted to `dtype`."""
    cdef Array array = uninitialized(kind, spec_of(source.shape, dtype), context)
    if array.cell.block.card:
        card_holding(array).upload(address_of(array), np.ascontiguousarray(source, dtype).reshape(-1).view(np.uint8))
    elif array.spec.nbytes:
        np.copyto(host_bytes(array).view(dtype).reshape(source.shape), source, casting="unsafe")
    return array


def borrowing(type kind, source, dtype, context):
    """Return an array on the memory of a NumPy array, which must be row-major and aligned.

    For a GPU's context, the NumPy array only describes that card's memory.
    """
    cdef Array array = around(array_class(kind), spec_of(source.shape, dtype), context)
    if not (source.flags.c_contiguous and source.flags.aligned and source.nbytes == array.spec.nbytes):
        raise ValueError("Only row-major, aligned memory can be shared: make a contiguous copy first.")
    cdef size_t address = source.ctypes.data
    card = card_of(context)
    cdef Block* block = <Block*>calloc(1, sizeof(Block))
    if block == NULL:
        raise MemoryError
    lenders[<size_t>block] = source
    block.data, block.capacity, block.size_class = <char*>address, array.spec.nbytes, BORROWED
    block.card = NULL if card is None else <void*>card
    array.cell.block, array.cell.version = block, 0
    return array


def idle_address(Array array not None):
    """Wait until no queued job uses the array, and return where its data lies."""
    cdef Array stored = storage(array)
    stored.cell.block.last_write, stored.cell.version = stored.cell.block.last_use, 0
    engine.wait_to_read(stored.cell.block)
    return address_of(stored)


def last_turn(Array array not None):
    """Return a number that orders host arrays by when the engine will be done with them."""
    return engine.last_turn(storage(array).cell.block)


def memory_in_turn(Array array not None):
    """Return a host array's bytes to overwrite, as soon as the engine is done with them, though its job goes on."""
    cdef Array stored = storage(array)
    engine.await_turn(engine.last_turn(stored.cell.block))
    mark_written(stored.cell)
    return host_bytes(stored) if stored.spec.nbytes else np.empty(0, np.uint8)


def card_address(Array array not None, bint is_written):
    """Return where a GPU array's data lies, for work that is about to join its card's stream."""
    cdef Array stored = storage(array)
    if stored.cell.block.error:
        engine.wait_to_read(stored.cell.block)
    if is_written:
        mark_written(stored.cell)
    return address_of(stored)


def placeholder(type kind, entry):
    kind = array_class(getattr(kind, "_traced_as", kind))  # a graph's entries have no storage type
    cdef Array array = instantiate(<PyTypeObject*>kind, <PyObject*>no_arguments)
    array._entry = entry
    return array
