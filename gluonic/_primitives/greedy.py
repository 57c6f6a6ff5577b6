"""Greedy choices among ranked candidates. A `limit` above 0 ends the search after that many."""

from gluonic._base import dtypes
from gluonic._primitives.core import Primitive, Type, Value, no_gradient


@Primitive
def suppress(corners: Value, classes: Value, eligible: Value, *, threshold: float, limit: int) -> Type:
    """Which eligible boxes, of float64 (batch, count, 4), no earlier survivor of their class overlaps by more."""
    return eligible.type


@Primitive
def match(ranking: Value, *, rows: int, columns: int, limit: int) -> list[Type]:
    """Pair rows with columns, in the order of the flat places in `ranking`. Give each one's partner, or -1."""
    return [((ranking.shape[0], count), dtypes.int64) for count in (rows, columns)]


match.vjp(no_gradient)
