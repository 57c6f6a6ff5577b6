"""What a sparse array is made of, and the compiled routines on that.

Both storage types are a list of *slots*: rows for 'row_sparse', and elements in row-major order for 'csr'. An array
holds the ascending numbers of some slots, its *keys*, and their values. Nothing here is recorded on the tape.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.once import cached_property
from gluonic._ext.executable import view
from gluonic._operators.binding import ND, ArrayFunction
from gluonic._operators.registry import Operator
from gluonic._primitives import Shape, Value, f, sparse
from gluonic.ndarray.ndarray import NDArray


def routine(body: Callable[..., Any]) -> Any:
    """Make a function over primitives callable on dense arrays, as an operator is."""
    return ArrayFunction(Operator(body, [body.__name__]), ND, body.__name__.lstrip("_"))


def slots_shape(stype: str, shape: Shape) -> Shape:
    return (math.prod(shape),) if stype == "csr" else shape


class Pattern:
    """Which slots are stored. It never changes, so arrays share it."""

    def __init__(self, stype: str, shape: Shape, keys: NDArray) -> None:
        self.stype, self.shape, self.keys = stype, shape, keys
        self.slots = slots_shape(stype, shape)

    @property
    def is_full(self) -> bool:
        return self.keys.size == self.slots[0]

    @cached_property
    def coordinates(self) -> list[NDArray]:
        """The row and the column of each element of a 'csr' array."""
        return _coordinates(self.keys, width=self.shape[1])

    @cached_property
    def used_columns(self) -> tuple[NDArray, NDArray]:
        """The columns that have elements, and the place of each element's column among them."""
        return grouped(self.coordinates[1], self.shape[1])

    @property
    def indptr(self) -> NDArray:
        return _indptr(self.keys, shape=self.shape)


class Parts(NamedTuple):
    """Optimizers write to `values`, so no two arrays share them."""

    pattern: Pattern
    values: NDArray

    @staticmethod
    def of_dense(dense: NDArray, stype: str) -> "Parts":
        slots = view(dense.as_nd_ndarray(), slots_shape(stype, dense.shape))
        keys = positions(_is_occupied(slots))
        return Parts(Pattern(stype, dense.shape, keys), gather(slots, keys))

    def to_dense(self) -> NDArray:
        return view(_spread(self.values, self.pattern.keys, size=self.pattern.slots[0]), self.pattern.shape)

    def at(self, keys: NDArray) -> NDArray:
        """Return a copy of some slots, whether they are stored or not."""
        if keys is self.pattern.keys:
            return self.values.copy()
        return gather(self.values, keys) if self.pattern.is_full else _look_up(self.values, self.pattern.keys, keys)


def grouped(indices: NDArray, limit: int) -> tuple[NDArray, NDArray]:
    """Return the distinct indices in ascending order, and the place of each index among them."""
    distinct, places, count = _index(indices.as_nd_ndarray(), limit=limit)
    return view(distinct, (count.item(),)), places


def union(patterns: list[Pattern]) -> Pattern:
    first = patterns[0]
    if all(pattern is first for pattern in patterns):
        return first
    keys = ND["concat"](*(pattern.keys for pattern in patterns), dim=0)
    return Pattern(first.stype, first.shape, grouped(keys, first.slots[0])[0])


def positions(mask: NDArray) -> NDArray:
    """Return where a vector is true."""
    return _positions(mask, size=_count(mask).item())


@routine
def _index(indices: Value, *, limit: int) -> list[Value]:
    return sparse.group_keys(indices.flatten().astype(dtypes.int64), limit=limit)


@routine
def _count(mask: Value) -> Value:
    return p.reduce("sum", mask.astype(dtypes.int64), (0,))


@routine
def _positions(mask: Value, *, size: int) -> Value:
    return sparse.true_positions(mask, size=size)


@routine
def _is_occupied(slots: Value) -> Value:
    nonzero = f.not_equal(slots, 0)
    if slots.ndim == 1:
        return nonzero
    return f.not_equal(p.reduce("sum", nonzero.as_matrix(1).astype(dtypes.float32), (1,)).flatten(), 0)


@routine
def _coordinates(keys: Value, *, width: int) -> list[Value]:
    rows = f.floor_divide(keys, max(width, 1))
    return [rows, keys - rows * width]


@routine
def _indptr(keys: Value, *, shape: Shape) -> Value:
    return sparse.count_below(keys, p.iota(size=shape[0] + 1) * shape[1])


@routine
def gather(slots: Value, keys: Value) -> Value:
    return p.gather(slots, keys, axis=0)


@routine
def scatter(slots: Value, values: Value, keys: Value) -> Value:
    return p.scatter_set(slots, values.astype(slots.dtype), keys, axis=0)


@routine
def _spread(values: Value, keys: Value, *, size: int) -> Value:
    return p.scatter_set(p.full((size, *values.shape[1:]), 0, values.dtype), values, keys, axis=0)


@routine
def _look_up(values: Value, stored: Value, keys: Value) -> Value:
    if not stored.size:
        return p.full((keys.size, *values.shape[1:]), 0, values.dtype)
    nearest = f.minimum(sparse.count_below(stored, keys), stored.size - 1)
    is_stored = f.equal(p.gather(stored, nearest, axis=0), keys).reshape(keys.size, *(1,) * (values.ndim - 1))
    return f.where(is_stored, p.gather(values, nearest, axis=0), 0)


def working(dtype: dtypes.DType) -> dtypes.DType:
    return dtypes.working(dtype) if dtypes.is_float(dtype) else dtypes.int64


@routine
def summed_by(values: Value, places: Value, *, size: int) -> Value:
    """Add up the values that have the same place."""
    return p.scatter_add(values.astype(working(values.dtype)), places, axis=0, size=size).astype(values.dtype)


@routine
def count_below(ascending: Value, keys: Value) -> Value:
    return sparse.count_below(ascending, keys)
