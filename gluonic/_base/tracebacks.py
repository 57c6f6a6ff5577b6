"""Tracebacks that end at the caller's line. An MXNetError's message says all that gluonic's own frames could."""

import functools
from collections.abc import Callable
from types import TracebackType
from typing import ParamSpec, TypeVar

from gluonic._base import settings
from gluonic._base.errors import MXNetError

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


def shortened(error: MXNetError) -> MXNetError:
    """Drop gluonic's frames from the error's traceback. Those of the program, such as a block's `forward`, stay."""
    if settings.shows_full_tracebacks():
        return error
    kept, step = [], error.__traceback__
    while step is not None:
        if step.tb_frame.f_globals.get("__name__", "").partition(".")[0] not in ("gluonic", "contextlib"):
            kept.append(step)
        step = step.tb_next
    for outer in reversed(kept):
        step = TracebackType(step, outer.tb_frame, outer.tb_lasti, outer.tb_lineno)
    return error.with_traceback(step)


def short_traceback(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
    """Shorten the tracebacks of a function that can afford a wrapper."""

    @functools.wraps(function)
    def call(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
        try:
            return function(*args, **kwargs)
        except MXNetError as error:
            raise shortened(error)  # noqa: B904

    return call
