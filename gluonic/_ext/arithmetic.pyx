"""Python's binary operators on arrays, which go to the dispatcher without a Python frame."""

from gluonic._ext.array cimport Array
from gluonic._ext.dispatch cimport Dispatcher, is_np

import numbers

import numpy as np

cdef enum:
    ADD, SUBTRACT, MULTIPLY, DIVIDE, FLOOR_DIVIDE, MOD, POWER, COMPARISONS

# The comparisons follow in the order of CPython's codes.
OPERATIONS = (
    "add", "subtract", "multiply", "divide", "floor_divide", "mod", "power",
    "less", "less_equal", "equal", "not_equal", "greater", "greater_equal",
)

# For each flavour and operation, the dispatchers for (array, array), (array, scalar) and (scalar, array).
cdef list forms = [None, None]
cdef object SCALARS = (numbers.Real, np.bool_)


def register_forms(bint np_flavour, list dispatchers):
    forms[np_flavour] = dispatchers


cdef object apply(int operation, Array array, object other, bint reflected, object out):
    cdef bint np_flavour = is_np(array)
    if not isinstance(other, Array):
        if type(other) is float or type(other) is int or isinstance(other, SCALARS):
            return (<Dispatcher?>forms[np_flavour][operation][1 + reflected]).call((array, other), None, out)
        other = array._as_operand(other)
        if other is NotImplemented:
            return NotImplemented
    cdef Dispatcher dispatcher = forms[np_flavour or is_np(other)][operation][0]
    return dispatcher.call((other, array) if reflected else (array, other), None, out)


cdef class Arithmetic(Array):
    def __add__(self, other):
        return apply(ADD, self, other, False, None)

    def __radd__(self, other):
        return apply(ADD, self, other, True, None)

    def __iadd__(self, other):
        return apply(ADD, self, other, False, self)

    def __sub__(self, other):
        return apply(SUBTRACT, self, other, False, None)

    def __rsub__(self, other):
        return apply(SUBTRACT, self, other, True, None)

    def __isub__(self, other):
        return apply(SUBTRACT, self, other, False, self)

    def __mul__(self, other):
        return apply(MULTIPLY, self, other, False, None)

    def __rmul__(self, other):
        return apply(MULTIPLY, self, other, True, None)

    def __imul__(self, other):
        return apply(MULTIPLY, self, other, False, self)

    def __truediv__(self, other):
        return apply(DIVIDE, self, other, False, None)

    def __rtruediv__(self, other):
        return apply(DIVIDE, self, other, True, None)

    def __itruediv__(self, other):
        return apply(DIVIDE, self, other, False, self)

    def __floordiv__(self, other):
        return apply(FLOOR_DIVIDE, self, other, False, None)

    def __rfloordiv__(self, other):
        return apply(FLOOR_DIVIDE, self, other, True, None)

    def __ifloordiv__(self, other):
        return apply(FLOOR_DIVIDE, self, other, False, self)

    def __mod__(self, other):
        return apply(MOD, self, other, False, None)

    def __rmod__(self, other):
        return apply(MOD, self, other, True, None)

    def __imod__(self, other):
        return apply(MOD, self, other, False, self)

    def __pow__(self, other):
        return apply(POWER, self, other, False, None)

    def __rpow__(self, other):
        return apply(POWER, self, other, True, None)

    def __ipow__(self, other):
        return apply(POWER, self, other, False, self)

    def __richcmp__(self, other, int comparison):
        return apply(COMPARISONS + comparison, self, other, False, None)

    def __hash__(self):
        return id(self) >> 4
