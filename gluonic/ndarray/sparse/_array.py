"""The classes of sparse arrays. They have no cell, so the dispatcher hands their calls to `_dispatch`."""

from __future__ import annotations

import importlib
import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.context import Context, require_usable
from gluonic._base.errors import MXNetError, MXNetIndexError, MXNetValueError
from gluonic._ext import modes, tape
from gluonic._ext.array import Array
from gluonic._ext.dispatch import recorded_write
from gluonic._formats.arrays import decode_record, encode_record
from gluonic._formats.sparse import HostSparse
from gluonic._operators.binding import ND
from gluonic.base import NotSupportedForSparseNDArray
from gluonic.ndarray.ndarray import NDArray, from_data
from gluonic.ndarray.sparse._parts import Parts, Pattern, grouped, summed_by


class _Store:
    """The contents that an array shares with its detached twins.

    `given` keeps a user's parts if they were out of order or malformed. In the latter case `parts` is only a stand-in.
    """

    __slots__ = ("fault", "given", "parts")

    def __init__(self, parts: Parts, given: HostSparse | None = None, fault: str | None = None) -> None:
        self.parts, self.given, self.fault = parts, given, fault


class BaseSparseNDArray(NDArray):
    """What 'csr' and 'row_sparse' arrays have in common. `data` and `indices` give copies."""

    __slots__ = ("_store",)
    _store: _Store
    _traced_as = NDArray

    @property
    def _parts(self) -> Parts:
        if self._store.fault:
            raise MXNetValueError(f"This {self.stype} array is malformed: {self._store.fault}.")
        return self._store.parts

    def _hold(self, parts: Parts) -> None:
        self._store.parts, self._store.given, self._store.fault = parts, None, None

    @property
    def shape(self) -> tuple[int, ...]:
        """The size of each axis."""
        return self._store.parts.pattern.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return len(self.shape)

    @property
    def size(self) -> int:
        """The number of elements, stored or not."""
        return math.prod(self.shape)

    @property
    def _dtype(self) -> dtypes.DType:
        return self._store.parts.values._dtype

    @property
    def context(self) -> Context:
        """The device that holds the array."""
        return self._store.parts.values.context

    def _part(self, name: str, compute: Callable[[Parts], NDArray]) -> NDArray:
        if self._store.given is None:
            return compute(self._parts)
        host = getattr(self._store.given, name)
        return from_data(NDArray, host, self.context, host.dtype)

    @property
    def data(self) -> NDArray:
        """The stored values."""
        return self._part("data", lambda parts: parts.values.copy())

    def _to_host(self) -> HostSparse:
        pattern, values = self._parts
        if self.stype == "row_sparse":
            return HostSparse(self.stype, self.shape, values.asnumpy(), pattern.keys.asnumpy())
        columns = pattern.coordinates[1].asnumpy()
        return HostSparse(self.stype, self.shape, values.asnumpy(), columns, pattern.indptr.asnumpy())

    def check_format(self, full_check: bool = True) -> None:
        """Raise if the parts that the array was made from are malformed, or with `full_check` out of order."""
        if self._parts and full_check and self._store.given is not None:
            raise MXNetValueError(f"The indices of this {self.stype} array do not ascend, or one comes twice.")

    def wait_to_read(self) -> None:
        """Wait until the array's value is computed, and raise the error if that failed."""
        self._parts.values.wait_to_read()

    def asnumpy(self) -> np.ndarray:
        """Return a dense NumPy array."""
        return self._parts.to_dense().asnumpy()

    def __repr__(self) -> str:
        return f"\n<{type(self).__name__} {'x'.join(map(str, self.shape))} @{self.context}>"

    def _alias(self, kind: type, keep_tape: bool) -> Any:
        twin = Array._alias(self, type(self), keep_tape)
        twin._store = self._store
        return twin if not kind._family.is_np else twin.tostype("default").as_np_ndarray()  # type: ignore[attr-defined]

    def reshape(self, *shape: Any, **kwargs: Any) -> Any:
        """Raise: the result could not be a view."""
        raise NotSupportedForSparseNDArray(self.reshape, None, *shape)

    def copyto(self, other: NDArray | Context) -> Any:
        """Copy into an array of the same shape and any storage type, or to a new array on a device."""
        if not isinstance(other, Context):
            return super().copyto(other)
        pattern, values = self._parts
        moved = Pattern(self.stype, self.shape, pattern.keys.copyto(require_usable(other)))
        return same_on_tape(wrap(Parts(moved, values.copyto(other))), self)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, slice) and key == slice(None):
            return self
        raise MXNetIndexError(f"A row_sparse array takes only [:], not [{key}]: use retain(), or tostype('default').")

    def __setitem__(self, key: Any, value: Any) -> None:
        if not (key is Ellipsis or (isinstance(key, slice) and key == slice(None))):
            raise MXNetValueError(f"A {self.stype} array can be assigned only as a whole, `x[:] = y`, not at [{key}].")
        if self._is_tracked and modes.is_recording():
            raise recorded_write("assignment")
        if isinstance(value, int | float) and value == 0:
            value = no_slots(self.stype, self.shape, self.context, self._dtype)
        elif not (isinstance(value, NDArray) and value.shape == self.shape):
            dense = ND["_zeros"](shape=self.shape, dtype=self._dtype, ctx=self.context)
            dense[...] = value
            value = dense
        value.copyto(self)

    def __reduce__(self) -> tuple[Any, ...]:
        state = {"handle": bytearray(encode_record(self._to_host()))}
        return type(self), (None,), state if self.context == Context("cpu") else {**state, "context": self.context}

    def __setstate__(self, state: dict[str, Any]) -> None:
        host = decode_record(state["handle"])
        if not isinstance(host, HostSparse) or host.stype != self.stype:
            raise MXNetError(f"Cannot load a pickled {type(self).__name__}: it holds another kind of array.")
        self._store = from_host(host, state.get("context", Context("cpu")))._store


class RowSparseNDArray(BaseSparseNDArray):
    """An array whose rows `indices` are `data`, and whose other rows are zero. Gradients of tables have this form."""

    __slots__ = ()
    __module__ = "gluonic.ndarray.sparse"
    stype = "row_sparse"
    _num_aux = 1

    @property
    def indices(self) -> NDArray:
        """The numbers of the stored rows."""
        return self._part("indices", lambda parts: parts.pattern.keys.copy())

    def retain(self, *args: Any, **kwargs: Any) -> Any:
        """Keep the rows at `indices`, and make the others zero."""
        return ND["_sparse_retain"](self, *args, **kwargs)


class CSRNDArray(BaseSparseNDArray):
    """A matrix whose row i has `data[indptr[i]:indptr[i + 1]]` in the columns at the same places of `indices`."""

    __slots__ = ()
    __module__ = "gluonic.ndarray.sparse"
    stype = "csr"
    _num_aux = 2

    @property
    def indices(self) -> NDArray:
        """The column of each stored element."""
        return self._part("indices", lambda parts: parts.pattern.coordinates[1].copy())

    @property
    def indptr(self) -> NDArray:
        """Where each row starts in `data`, and last where `data` ends."""
        return self._part("indptr", lambda parts: parts.pattern.indptr)

    def asscipy(self) -> Any:
        """Return a copy as a `scipy.sparse.csr_matrix`."""
        try:
            scipy_sparse = importlib.import_module("scipy.sparse")
        except ImportError as error:
            raise ImportError("asscipy needs SciPy: run `pip install gluonic[scipy]`.") from error
        host = self._to_host()
        return scipy_sparse.csr_matrix((host.data, host.indices, host.indptr), shape=host.shape)

    def __getitem__(self, key: Any) -> Any:
        """Select by a slice or an integer for each axis. An integer keeps its axis."""
        keys = key if isinstance(key, tuple) else (key,)
        if len(keys) > 2:
            raise MXNetIndexError(f"A csr array has two axes, but got {len(keys)} indices.")
        cuts = [_as_slice(item, size) for item, size in zip(keys, self.shape, strict=False)]
        if all(cut == slice(None) for cut in cuts):
            return self
        return ND["slice"](
            self, begin=[cut.start for cut in cuts], end=[cut.stop for cut in cuts], step=[cut.step for cut in cuts]
        )


def _as_slice(key: Any, size: int) -> slice:
    if isinstance(key, slice):
        return key
    if not (isinstance(key, int | np.integer) and -size <= key < size):
        raise MXNetIndexError(f"An axis of size {size} of a csr array takes a slice or an index in range, not {key!r}.")
    return slice(operator.index(key) % size, operator.index(key) % size + 1)


def wrap(parts: Parts) -> Any:
    array = (CSRNDArray if parts.pattern.stype == "csr" else RowSparseNDArray)()
    array._store = _Store(parts)
    return array


def no_slots(stype: str, shape: tuple[int, ...], context: Context | None, dtype: Any) -> Any:
    """Return an array of zeros."""
    pattern = Pattern(stype, shape, ND["_zeros"](shape=0, dtype=dtypes.int64, ctx=context))
    return wrap(Parts(pattern, ND["_zeros"](shape=(0, *pattern.slots[1:]), dtype=dtype, ctx=context)))


def from_keys(stype: str, shape: tuple[int, ...], keys: np.ndarray, data: np.ndarray, context: Context | None) -> Any:
    """Return the array that has host values in some slots, adding up those that share one."""
    pattern = Pattern(stype, shape, from_data(NDArray, keys, context, dtypes.int64))
    values = from_data(NDArray, data, context, data.dtype)
    if not _ascends(keys):
        pattern.keys, places = grouped(pattern.keys, pattern.slots[0])
        values = summed_by(values, places, size=pattern.keys.size)
    return wrap(Parts(pattern, values))


def _ascends(keys: np.ndarray) -> bool:
    return bool((keys[1:] > keys[:-1]).all())


def from_host(host: HostSparse, context: Context | None) -> Any:
    """Return the array of some parts. If they are malformed, it raises when it is used, as `check_format` does."""
    if fault := host.fault():
        array, is_canonical = no_slots(host.stype, host.shape, context, host.data.dtype), False
    else:
        keys = host.keys()
        array, is_canonical = from_keys(host.stype, host.shape, keys, host.data, context), _ascends(keys)
    array._store.given, array._store.fault = None if is_canonical else host, fault
    return array


def recorded(output: Any, inputs: Sequence[NDArray], gradients: Callable[[Any], Sequence[Any]]) -> Any:
    """Put a result on the tape, if it is wanted there. `gradients` maps its gradient to those of the inputs."""
    if modes.is_recording() and any(array._is_tracked for array in inputs):
        tape.record_call(list(inputs), [output], lambda incoming: list(gradients(incoming[0])))
    return output


def same_on_tape(output: Any, source: NDArray) -> Any:
    """Record that two arrays have equal values."""
    return recorded(output, [source], lambda gradient: [gradient])
