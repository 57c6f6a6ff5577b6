"""The switches between MXNet's two generations: the API level, and the `np` flags."""

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from gluonic._base.errors import MXNetError
from gluonic._ext import modes
from gluonic._ext.modes import api_level, is_np_array, is_np_shape, set_np_shape

__all__ = [
    "api_level",
    "is_np_array",
    "is_np_shape",
    "np_array",
    "np_shape",
    "reset_np",
    "set_api",
    "set_np",
    "set_np_shape",
    "use_np",
    "use_np_array",
    "use_np_shape",
]

_Wrapped = TypeVar("_Wrapped", bound=Callable[..., Any])


def set_api(level: int) -> None:
    """Choose which MXNet wins where the two conflict: 1 for 1.9.1, or 2 for 2.0, which turns the `np` flags on."""
    if level not in (1, 2):
        raise MXNetError(f"set_api takes 1 (MXNet 1.9.1) or 2 (MXNet 2.0), not {level!r}.")
    modes.set_api_level(level)


@contextlib.contextmanager
def _switched(setter: Callable[[bool], bool], active: bool) -> Iterator[None]:
    previous = setter(active)
    try:
        yield
    finally:
        setter(previous)


def np_shape(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """Return a scope in which `nd` operators may give 0-d results, and -1 stands for an unknown size."""
    return _switched(set_np_shape, active)


def np_array(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """Return a scope in which Gluon hands out `np` arrays."""
    return _switched(modes.set_np_array, active)


def set_np(shape: bool = True, array: bool = True) -> None:
    """Set both `np` flags in this thread."""
    if array and not shape:
        raise ValueError("`np` arrays need NumPy's shape rules: pass shape=True with array=True.")
    set_np_shape(shape)
    modes.set_np_array(array)


def reset_np() -> None:
    """Turn both `np` flags off in this thread."""
    set_np(shape=False, array=False)


def _run_within(scope: Callable[[], contextlib.AbstractContextManager[None]], target: Any) -> Any:
    """Wrap a function, or each method and property that a class defines, in a scope."""
    if inspect.isclass(target):
        for name, member in list(vars(target).items()):
            if isinstance(member, staticmethod | classmethod):
                setattr(target, name, type(member)(_run_within(scope, member.__func__)))
            elif isinstance(member, property) and member.fget:
                setattr(target, name, member.getter(_run_within(scope, member.fget)))
            elif inspect.isfunction(member):
                setattr(target, name, _run_within(scope, member))
        return target
    if not callable(target):
        raise TypeError(f"Only a function or a class can be decorated, not {target!r}.")

    @functools.wraps(target)
    def wrapped(*args: Any, **kwargs: Any) -> Any:
        with scope():
            return target(*args, **kwargs)

    return wrapped


def use_np_shape(func: _Wrapped) -> _Wrapped:
    """Decorate a function, or a class's methods, to run under `np_shape`."""
    return _run_within(np_shape, func)


def use_np_array(func: _Wrapped) -> _Wrapped:
    """Decorate a function, or a class's methods, to run under `np_array`."""
    return _run_within(np_array, func)


def use_np(func: _Wrapped) -> _Wrapped:
    """Decorate a function, or a class's methods, to run with both `np` flags on."""
    return use_np_shape(use_np_array(func))
