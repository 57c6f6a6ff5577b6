"""Work that is done on first use, whichever thread comes first, and whenever the process forks."""

import os
import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

Result = TypeVar("Result")

# Held to trace a block, settle its shapes and give parameters their values. A fork waits for it, since the child could
# neither finish another thread's half-done work nor get the lock.
first_calls = threading.RLock()
os.register_at_fork(before=first_calls.acquire, after_in_parent=first_calls.release, after_in_child=first_calls.release)


class cached_property(Generic[Result]):
    """As in Python 3.12. The one before has a lock for all instances, which a fork may leave held for ever."""

    def __init__(self, compute: Callable[[Any], Result]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Result:
        if instance is None:
            return self  # type: ignore[return-value]
        return vars(instance).setdefault(self._compute.__name__, self._compute(instance))
