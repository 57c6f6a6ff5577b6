cimport cython
from libc.stdint cimport int64_t

from gluonic._ext.card cimport Card, holder
from gluonic._ext.pool cimport Block


@cython.final
cdef class Spec:
    cdef readonly tuple shape
    cdef readonly object dtype
    cdef readonly bint channels_last
    cdef readonly int64_t size
    cdef readonly int64_t nbytes
    cdef object tracked_twin


@cython.final
@cython.no_gc
cdef class Cell:
    cdef Block* block
    cdef int64_t nbytes
    cdef object context
    cdef Array moved
    cdef int64_t version  # unlike that of any other contents, or 0 if others can write to the memory unseen


@cython.trashcan(True)
cdef class Node:
    cdef int64_t serial
    cdef list parents
    cdef list parent_outputs
    cdef int output_count
    cdef object gradient
    cdef list saved
    cdef bytes words
    cdef bint freed
    cdef dict taps  # output -> the Variable that gets its gradient on the way past
    cdef object origin  # a watcher's note of where the call was made


cdef class Array:
    cdef Cell cell
    cdef int64_t offset
    cdef Spec spec
    cdef Node node
    cdef int output_index
    cdef public object _entry
    cdef object __weakref__

    cdef Spec known_spec(self)


cdef Array new_array(type kind, Spec spec, object context, object card)
cdef Array moved_to(Array array, object context)
cdef Array alias(type kind, Array array)
cdef Array storage(Array array)
cdef Node new_node(list inputs, int output_count)
cdef void mark_written(Cell cell) noexcept
cdef object tracked_key(Spec spec)


cdef inline Card card_holding(Array stored):
    return holder(stored.cell.block)


cdef inline bint is_tracked(Array array) noexcept:
    return array.node is not None and not array.node.freed
