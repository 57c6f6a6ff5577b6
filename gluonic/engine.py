"""Hints to the engine."""

import contextlib
import operator
from collections.abc import Iterator

__all__ = ["bulk", "set_bulk_size"]

_bulk_size = 0


def set_bulk_size(size: int) -> int:
    """Note how many operators may run as one job, and return the previous number.

    This changes nothing: a small operator already runs at once, without a trip through the queue.
    """
    global _bulk_size
    previous, _bulk_size = _bulk_size, operator.index(size)
    return previous


@contextlib.contextmanager
def bulk(size: int) -> Iterator[None]:
    """Return a scope with that bulk size."""
    previous = set_bulk_size(size)
    try:
        yield
    finally:
        set_bulk_size(previous)
