"""A pause for Python's cycle collector."""

import contextlib
import gc
import os
from collections.abc import Iterator

_is_paused = False


def _resume() -> None:
    global _is_paused
    if _is_paused:
        _is_paused = False
        gc.enable()


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """Building a large graph makes many objects that stay, which the collector would scan again and again."""
    global _is_paused
    was_enabled = gc.isenabled()
    try:
        if was_enabled:
            _is_paused = True
            gc.disable()
        yield
    finally:
        if was_enabled:
            gc.enable()
            _is_paused = False


os.register_at_fork(after_in_child=_resume)  # the thread that would end the pause is not in the child
