"""From a call's arguments to its cached executable. This is all that an operator call costs after the first."""

from cpython.bytes cimport PyBytes_AS_STRING, PyBytes_FromStringAndSize
from cpython.ref cimport Py_INCREF
from cpython.tuple cimport PyTuple_GET_ITEM, PyTuple_New, PyTuple_SET_ITEM
from libc.stdint cimport int64_t, uint64_t

from gluonic._ext.array cimport Array, Spec, card_holding, is_tracked, moved_to, storage, tracked_key
from gluonic._ext.card cimport card_of
from gluonic._ext.executable cimport invoke
from gluonic._ext.generator cimport draw
from gluonic._ext.modes cimport current_trace, current_watcher, plan_flags, thread_modes

import numbers

import numpy as np

from gluonic._base import dtypes
from gluonic._base.context import one_device, require_usable
from gluonic._base.errors import MXNetError
from gluonic._base.tracebacks import shortened

cdef enum:
    MAX_AXES = 32
    EXECUTABLES_KEPT = 512  # for each operator or graph

cdef type nd_class = None, np_class = None
cdef object INT64_START = -2**63, INT64_END = 2**63, UINT64_END = 2**64


cdef class ScalarSlot:
    """Stands in a key for a number, or a vector of them, that the plan reads at run time."""

    cdef readonly object dtype
    cdef readonly tuple shape

    def __init__(self, dtype, tuple shape=()):
        self.dtype, self.shape = dtype, shape


cdef ScalarSlot FLOAT = ScalarSlot(dtypes.float64), SIGNED = ScalarSlot(dtypes.int64)
cdef ScalarSlot UNSIGNED = ScalarSlot(dtypes.uint64), BOOLEAN = ScalarSlot(dtypes.bool_)
cdef dict vector_slots = {}


def register_class(type kind, bint np_flavour):
    """Name the class of the arrays that operators return."""
    global nd_class, np_class
    if np_flavour:
        np_class = kind
    else:
        nd_class = kind


cdef bint is_np(object array) except -1:
    return type(array) is not nd_class and np_class is not None and isinstance(array, np_class)


cdef type class_of(bint np_flavour):
    return np_class if np_flavour else nd_class


def array_class(bint np_flavour):
    return class_of(np_flavour)


def has_np_flavour(array):
    return is_np(array)


cdef object hashable(object value):
    if type(value) is int or type(value) is str or type(value) is bool:
        return value
    if isinstance(value, (list, tuple, range)):
        return tuple([hashable(item) for item in value])
    if isinstance(value, np.ndarray) and value.dtype.kind in "iu" and value.ndim == 1 and value.size <= MAX_AXES:
        return tuple(value.tolist())  # a shape, or axes
    return value


cdef object scalar_slot(object value, list scalars):
    """Add a run-time scalar to `scalars`, and return its slot. What is no number is left to the operator to judge."""
    if type(value) is float:
        scalars.append(value)
        return FLOAT
    if type(value) is int:
        if not INT64_START <= value < UINT64_END:
            return scalar_slot(float(value), scalars)
        scalars.append(value)
        return SIGNED if value < INT64_END else UNSIGNED
    if type(value) is bool:
        scalars.append(value)
        return BOOLEAN
    if isinstance(value, (list, tuple)) or (isinstance(value, np.ndarray) and value.ndim == 1):
        try:
            scalars.extend([float(item) for item in value])
        except (TypeError, ValueError):
            return hashable(value)
        slot = vector_slots.get(len(value))
        return slot or vector_slots.setdefault(len(value), ScalarSlot(dtypes.float64, (len(value),)))
    if isinstance(value, np.generic):
        return scalar_slot(value.item(), scalars)
    return scalar_slot(float(value), scalars) if isinstance(value, numbers.Real) else value


cdef bytes pack(list scalars):
    cdef bytes words = PyBytes_FromStringAndSize(NULL, 8 * len(scalars))
    cdef char* word = PyBytes_AS_STRING(words)
    for value in scalars:
        if type(value) is float:
            (<double*>word)[0] = value
        elif value < INT64_END:
            (<int64_t*>word)[0] = value
        else:
            (<uint64_t*>word)[0] = value
        word += 8
    return words


cdef inline object array_key(Array array, list inputs, bint recording):
    cdef Spec spec = storage(array).spec
    inputs.append(array)
    return tracked_key(spec) if recording and is_tracked(array) else spec


cdef inline list stored(list inputs):
    for array in inputs:
        if (<Array>array).cell.moved is not None:
            return [storage(<Array>moved) for moved in inputs]
    return inputs


cdef inline void put(tuple fresh, int position, object item) noexcept:
    Py_INCREF(item)
    PyTuple_SET_ITEM(fresh, position, item)


cdef inline bint is_identical(tuple a, tuple b) noexcept:
    cdef int position
    if len(a) != len(b):
        return False
    for position in range(len(a)):
        if PyTuple_GET_ITEM(a, position) != PyTuple_GET_ITEM(b, position):
            return False
    return True


cdef bint has_sparse(object out) except -1:
    if isinstance(out, Array):
        return is_sparse(<Array>out)
    if isinstance(out, (list, tuple)):
        for array in out:
            if isinstance(array, Array) and is_sparse(<Array>array):
                return True
    return False


cdef class Dispatcher:
    """A callable on arrays that compiles once for each signature.

    A subclass has a `__name__`, and four methods. `_scalar_arguments()` gives the positions and the keywords that take
    run-time scalars. `_compile(args, kwargs, card)` gets a Spec, Tracked or ScalarSlot in place of each array and
    scalar, so a plan cannot depend on anything outside its key. `_trace(trace, args, kwargs)` adds the call to a graph
    instead. `_call_sparse(args, kwargs, out)` takes a call with a sparse array, or for which `_compile` gives None.

    A call runs on the device of its arrays. Results that `ctx=` or `out=` wants elsewhere are copied there.
    """

    def __init__(self, bint gives_np=False):
        self.executables, self.last_signature, self.gives_np = {}, (), gives_np

    def __call__(self, *args, out=None, name=None, **kwargs):
        if name is not None and thread_modes().tracing:
            kwargs["name"] = name
        try:
            return self.call(args, kwargs, out)
        except MXNetError as error:
            raise shortened(error)

    @property
    def _executables(self):
        return list(self.executables.values())

    cdef object call(self, tuple args, dict kwargs, object out):
        cdef Modes* modes = thread_modes()
        if modes.tracing:
            return current_trace().write(out, self._trace(current_trace(), args, kwargs or {}))
        watcher = current_watcher()
        if watcher is not None:
            return watcher.call(self, args, kwargs or {}, out)
        return self.run(args, kwargs, out, modes)

    def _call_unwatched(self, tuple args, dict kwargs, out):
        return self.run(args, kwargs, out, thread_modes())

    cdef object run(self, tuple args, dict kwargs, object out, Modes* modes):
        if self.keyword_scalars is None:
            self.positional_scalars, self.keyword_scalars = self._scalar_arguments()

        context = None
        if kwargs and ("ctx" in kwargs or "device" in kwargs):
            context = one_device(kwargs.pop("ctx", None), kwargs.pop("device", None))

        cdef list inputs = [], scalars = []
        cdef tuple signature = self.signature_of(args, kwargs, modes, inputs, scalars)
        if signature is None or (out is not None and has_sparse(out)):
            return self._call_sparse(args, {**(kwargs or {}), "ctx": context}, out)
        cdef list operands = stored(inputs)  # before any Python runs, as another thread may move a cell
        elsewhere = None
        if not operands:
            context = require_usable(out.context if context is None and isinstance(out, Array) else context)
            card = card_of(context)
        else:
            card = common_card(self, operands)
            if context is not None and card_of(require_usable(context)) is not card:
                elsewhere, context = context, None
            context = context or (<Array>operands[0]).cell.context
        cdef Executable executable = self.executable_for(signature, card)
        if executable is None:
            return self._call_sparse(args, {**(kwargs or {}), "ctx": elsewhere or context}, out)

        cdef bint np_flavour = self.gives_np
        for value in inputs:
            np_flavour = np_flavour or is_np(value)
        cdef list destinations = None if out is None else checked_destinations(self, executable, out, modes.recording)
        cdef bytes words = pack(scalars) if scalars else b""
        if executable.draws:
            words += draw(executable.draws)
        cdef list results = invoke(executable, inputs, operands, words, destinations, class_of(np_flavour), context)
        if out is not None:
            return out
        if elsewhere is not None:
            results = [delivered(result, elsewhere) for result in results]
        return results[0] if len(results) == 1 else results

    cdef tuple signature_of(self, tuple args, dict kwargs, Modes* modes, list inputs, list scalars):
        """Return the call's key: flags, the count of positions, their items, then each keyword and its item.

        A call with a sparse input has none.
        """
        cdef tuple signature = PyTuple_New(2 + len(args) + (2 * len(kwargs) if kwargs else 0))
        cdef int position
        put(signature, 0, plan_flags(modes))
        put(signature, 1, len(args))
        for position in range(len(args)):
            value = args[position]
            if isinstance(value, Array):
                if is_sparse(<Array>value):
                    return None
                item = array_key(<Array>value, inputs, modes.recording)
            else:
                item = scalar_slot(value, scalars) if position in self.positional_scalars else hashable(value)
            put(signature, 2 + position, item)
        position = 2 + len(args)
        if kwargs:
            for keyword, value in kwargs.items():
                if isinstance(value, Array):
                    if is_sparse(<Array>value):
                        return None
                    item = array_key(<Array>value, inputs, modes.recording)
                else:
                    item = scalar_slot(value, scalars) if keyword in self.keyword_scalars else hashable(value)
                put(signature, position, keyword)
                put(signature, position + 1, item)
                position += 2
        return signature

    cdef Executable executable_for(self, tuple signature, object card):
        if card is not None:
            signature = ((signature[0], card),) + signature[1:]
        if is_identical(signature, self.last_signature):
            return self.last_executable
        cdef Executable executable
        cdef int end = 2 + signature[1]
        try:
            executable = self.executables.get(signature)
        except TypeError as error:
            raise MXNetError(
                f"{self.__name__}: an argument is neither an array of gluonic nor an attribute ({error}). "
                "Convert data with `array(...)` first."
            ) from None
        if executable is None:
            arguments = signature[2:end], dict(zip(signature[end::2], signature[end + 1::2]))
            executable = self._compile(*arguments, card)
            if executable is None:
                return None
            executable.plan.name = self.__name__
            if executable.gradient is not None:
                executable.gradient.call = getattr(self, "outline", self), *arguments  # for `get_symbol`
            if len(self.executables) >= EXECUTABLES_KEPT:
                self.executables.pop(next(iter(self.executables)), None)
            self.executables[signature] = executable
        self.last_signature, self.last_executable = signature, executable
        return executable


cdef object common_card(Dispatcher dispatcher, list operands):
    cdef Array first = <Array>operands[0], other
    for other in operands:
        if other.cell.block.card != first.cell.block.card:
            raise MXNetError(
                f"{dispatcher.__name__}: its arrays are on {first.cell.context} and on {other.cell.context}. "
                "Bring them to one device with `as_in_context`."
            )
    return card_holding(first)


cdef Array delivered(Array result, object context):
    cdef Array copy = moved_to(result, context)
    copy.node, copy.output_index = result.node, result.output_index
    return copy


cdef list checked_destinations(Dispatcher dispatcher, Executable executable, object out, bint recording):
    cdef list destinations = list(out) if isinstance(out, (list, tuple)) else [out]
    if len(destinations) != executable.visible:
        raise MXNetError(f"{dispatcher.__name__} has {executable.visible} outputs, but out= gives {len(destinations)}.")
    cdef Spec expected, given
    for destination, expected in zip(destinations, executable.specs):
        if not isinstance(destination, Array):
            raise MXNetError(f"{dispatcher.__name__}: out= takes arrays, not {type(destination).__name__}.")
        given = storage(<Array>destination).spec
        if given is not expected and given.shape != expected.shape:
            raise MXNetError(
                f"{dispatcher.__name__}: the result has shape {expected.shape}, and cannot be written to an array of "
                f"shape {given.shape}."
            )
        if recording and is_tracked(<Array>destination):
            raise recorded_write(dispatcher.__name__)
    return destinations


cpdef object recorded_write(str operation):
    return MXNetError(
        f"{operation}: cannot write to an array that autograd is recording. Make a new array (`x = x + y` for "
        "`x += y`), or write inside `autograd.pause()`."
    )
