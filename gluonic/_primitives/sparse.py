"""Primitives on the int64 index vectors of sparse arrays. They run off the tape, so they have no derivatives."""

from gluonic._base import dtypes
from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.reductions import WORKING


@Primitive
def group_keys(keys: Value, *, limit: int) -> list[Type]:
    """The distinct keys in ascending order, padded; each key's place among them; and their number."""
    return [keys.type, keys.type, ((1,), dtypes.int64)]


@Primitive
def true_positions(mask: Value, *, size: int) -> Type:
    return (size,), dtypes.int64


@Primitive
def count_below(ascending: Value, queries: Value) -> Type:
    return queries.type


@Primitive
def offsets(lengths: Value) -> Type:
    """Zero, then the running sums."""
    return (lengths.size + 1,), dtypes.int64


@Primitive
def sparse_product(weights: Value, rows: Value, columns: Value, matrix: Value, *, size: int, is_sorted: bool) -> Type:
    """The matrix of `size` rows that has `weights` at (`rows`, `columns`), times a dense one."""
    return (size, matrix.shape[1]), common_dtype(weights, matrix, among=WORKING)
