# cython: boundscheck=True, wraparound=True, cdivision=False
"""Where a value lives: a buffer, and strides into it."""

cimport cython


@cython.final
@cython.no_gc
cdef class Buffer:
    """A run of bytes. `slot` and `offset` place it; a temporary has no slot until memory is planned."""

    def __init__(self, nbytes, slot=None, offset=0):
        self.nbytes, self.slot, self.offset = nbytes, slot, offset


cpdef tuple memory_order(int rank, bint channels_last):
    """Return the axes from slowest to fastest."""
    return tuple([axis_at(place, rank, channels_last) for place in range(rank)])


cdef inline int axis_at(int place, int rank, bint channels_last) noexcept:
    return place if not channels_last or place == 0 else 1 if place == rank - 1 else place + 1


cdef tuple dense_strides(tuple shape, bint channels_last):
    cdef int place, axis, rank = len(shape)
    cdef list strides = [None] * rank
    cdef object stride = 1
    for place in reversed(range(rank)):
        axis = axis_at(place, rank, channels_last)
        strides[axis] = stride
        stride *= shape[axis]
    return tuple(strides)


cdef View new_view(Buffer buffer, dtype, tuple shape, tuple strides, int64_t start, int shift_word):
    cdef View view = View.__new__(View)
    view.buffer, view.dtype, view.shape, view.strides = buffer, dtype, shape, strides
    view.start, view.shift_word = start, shift_word
    return view


@cython.final
@cython.no_gc
cdef class View:
    """`start` and `strides` count elements. `shift_word` is the run-time scalar to add to `start`, or -1."""

    def __init__(self, Buffer buffer not None, dtype, tuple shape, tuple strides, start=0, shift_word=-1):
        self.buffer, self.dtype, self.shape, self.strides = buffer, dtype, shape, strides
        self.start, self.shift_word = start, shift_word

    @staticmethod
    def dense(Buffer buffer not None, dtype, tuple shape, bint channels_last=False):
        return new_view(buffer, dtype, shape, dense_strides(shape, channels_last), 0, -1)

    cdef tuple fields(self):
        return self.buffer, self.dtype, self.shape, self.strides, self.start, self.shift_word

    def __eq__(self, other):
        return isinstance(other, View) and self.fields() == (<View>other).fields()

    def __hash__(self):
        return hash(self.fields())

    def __repr__(self):
        return f"View{self.fields()}"

    @property
    def size(self):
        cdef object count = 1
        for size in self.shape:
            count *= size
        return count

    cdef bint is_dense(self, bint channels_last) except -1:
        cdef int place, axis, rank = len(self.shape)
        cdef int64_t size, expected = 1
        for place in reversed(range(rank)):
            axis = axis_at(place, rank, channels_last)
            size = self.shape[axis]
            if size != 1 and <int64_t>self.strides[axis] != expected:
                return 0 in self.shape
            expected *= size
        return True

    @property
    def is_row_major(self):
        return self.is_dense(False)

    @property
    def is_channels_last(self):
        return len(self.shape) > 2 and not self.is_dense(False) and self.is_dense(True)

    @property
    def runs_along_channels(self):
        """Whether the view is channels-last, or is some of the channels of such an array."""
        if len(self.shape) < 3 or self.strides[1] != 1 or self.shape[1] == 1:
            return False
        for axis in range(2, len(self.shape)):
            if self.shape[axis] > 1 and self.strides[axis] > 1:
                return True
        return False

    @property
    def fills_buffer(self):
        """Whether the view is its whole buffer, in a layout that an array can have."""
        whole = self.start == 0 and self.shift_word < 0 and self.size * self.dtype.itemsize == self.buffer.nbytes
        return whole and (self.is_dense(False) or self.is_dense(True))

    cpdef View restrided(self, tuple shape, tuple strides, int64_t skip=0):
        return new_view(self.buffer, self.dtype, shape, strides, self.start + skip, self.shift_word)

    def shifted(self, int shift_word):
        return new_view(self.buffer, self.dtype, self.shape, self.strides, self.start, shift_word)

    def transposed(self, axes):
        return self.restrided(tuple([self.shape[i] for i in axes]), tuple([self.strides[i] for i in axes]))

    def broadcast(self, tuple shape):
        strides = [0 if self.shape[axis] == 1 else self.strides[axis] for axis in range(len(self.shape))]
        return self.restrided(shape, (0,) * (len(shape) - len(strides)) + tuple(strides))

    def window(self, starts, sizes, steps):
        axes = range(len(self.shape))
        skip = 0 if 0 in sizes else sum([starts[axis] * self.strides[axis] for axis in axes])
        strides = [steps[axis] * self.strides[axis] if sizes[axis] > 1 else 0 for axis in axes]
        return self.restrided(sizes, tuple(strides), skip)

    def reshaped(self, tuple shape):
        """Return the same memory under another shape, or None if that takes a copy."""
        if self.is_dense(False):
            return self.restrided(shape, dense_strides(shape, False))
        if not any(self.strides):
            return self.restrided(shape, (0,) * len(shape))
        cdef list strides = []
        cdef int axis = len(self.shape)
        cdef int64_t size, outer_size, outer_stride
        cdef int64_t left = 1, step = 0  # `left` elements, `step` apart, remain of the old axes taken so far
        for size in reversed(shape):
            while left % size:
                axis -= 1
                outer_size, outer_stride = self.shape[axis], self.strides[axis]
                if outer_size == 1:
                    continue
                if left > 1 and outer_stride != left * step:
                    return None
                left, step = left * outer_size, step if left > 1 else outer_stride
            strides.append(step if size > 1 else 0)
            left, step = left // size, step * size
        return self.restrided(shape, tuple(strides[::-1]))
