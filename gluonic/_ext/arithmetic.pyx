# cython: c_api_binop_methods=True
"""Python's binary operators on arrays, which go to the dispatcher without a Python frame.

Each is a bare C slot that serves both operand orders. With `__radd__` beside it, subclasses would look it up by name.
"""

from gluonic._ext.array cimport Array
from gluonic._ext.dispatch cimport Dispatcher, is_np

import numbers

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._base.tracebacks import shortened

cdef enum:
    ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, MOD, POWER, COMPARISONS
    OPERATION_COUNT = COMPARISONS + 6

# The comparisons follow in the order of CPython's codes.
OPERATIONS = (
    "add", "subtract", "multiply", "divide", "floor_divide", "mod", "power",
    "less", "less_equal", "equal", "not_equal", "greater", "greater_equal",
)

# For each flavour and operation, the dispatchers for (array, array), (array, scalar) and (scalar, array).
cdef list forms = [None] * (2 * 3 * OPERATION_COUNT)
cdef object SCALARS = (numbers.Real, np.bool_)


def register_forms(bint np_flavour, list dispatchers):
    for operation, three in enumerate(dispatchers):
        start = 3 * (np_flavour * OPERATION_COUNT + operation)
        forms[start:start + 3] = [<Dispatcher?>dispatcher for dispatcher in three]


cdef inline Dispatcher form(bint np_flavour, int operation, int which):
    return <Dispatcher>forms[3 * (np_flavour * OPERATION_COUNT + operation) + which]


cdef object apply(int operation, object left, object right, object out):
    cdef bint reflected = not isinstance(left, Array)
    array, other = (right, left) if reflected else (left, right)
    cdef bint np_flavour = is_np(array)
    try:
        if not isinstance(other, Array):
            if type(other) is float or type(other) is int or isinstance(other, SCALARS):
                return form(np_flavour, operation, 1 + reflected).call((array, other), None, out)
            other = array._as_operand(other)
            if other is NotImplemented:
                return NotImplemented
        operands = (other, array) if reflected else (array, other)
        return form(np_flavour or is_np(other), operation, 0).call(operands, None, out)
    except MXNetError as error:
        raise shortened(error)


cdef class Arithmetic(Array):
    def __add__(left, right):
        return apply(ADD, left, right, None)

    def __iadd__(self, other):
        return apply(ADD, self, other, self)

    def __sub__(left, right):
        return apply(SUBTRACT, left, right, None)

    def __isub__(self, other):
        return apply(SUBTRACT, self, other, self)

    def __mul__(left, right):
        return apply(MULTIPLY, left, right, None)

    def __imul__(self, other):
        return apply(MULTIPLY, self, other, self)

    def __truediv__(left, right):
        return apply(DIVIDE, left, right, None)

    def __itruediv__(self, other):
        return apply(DIVIDE, self, other, self)

    def __floordiv__(left, right):
        return apply(FLOOR_DIVIDE, left, right, None)

    def __ifloordiv__(self, other):
        return apply(FLOOR_DIVIDE, self, other, self)

    def __mod__(left, right):
        return apply(MOD, left, right, None)

    def __imod__(self, other):
        return apply(MOD, self, other, self)

    def __pow__(left, right, modulus):
        return apply(POWER, left, right, None) if modulus is None else NotImplemented

    def __ipow__(self, other):
        return apply(POWER, self, other, self)

    def __richcmp__(self, other, int comparison):
        return apply(COMPARISONS + comparison, self, other, None)

    def __hash__(self):
        return id(self) >> 4
