"""The switches between MXNet's two generations: the API level, and the `np` flags. Also the environment."""

import contextlib
import functools
import inspect
import os
from collections.abc import Callable, Iterator
from typing import Any, TypeVar

from gluonic._base.context import Context, gpu_memory_info, num_gpus, one_device, opened_gpu
from gluonic._base.errors import MXNetError
from gluonic._ext import modes
from gluonic._ext.modes import api_level, is_np_array, is_np_default_dtype, is_np_shape, set_np_shape

__all__ = [
    "api_level",
    "default_array",
    "get_cuda_compute_capability",
    "get_gpu_count",
    "get_gpu_memory",
    "getenv",
    "is_np_array",
    "is_np_default_dtype",
    "is_np_shape",
    "np_array",
    "np_default_dtype",
    "np_shape",
    "numpy_fallback",
    "reset_np",
    "set_api",
    "set_flush_denorms",
    "set_np",
    "set_np_default_dtype",
    "set_np_shape",
    "setenv",
    "use_np",
    "use_np_array",
    "use_np_default_dtype",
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


class _NumpyArrayScope(contextlib.ExitStack):
    def __init__(self, is_np_array: bool) -> None:
        super().__init__()
        self._is_np_array = is_np_array

    def __enter__(self) -> Any:
        self.enter_context(_switched(modes.set_np_array, self._is_np_array))


def np_array(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """Return a scope in which Gluon hands out `np` arrays."""
    return _NumpyArrayScope(active)


def set_np_default_dtype(is_np_default_dtype: bool = True) -> bool:
    """Choose whether `np` makes float64 rather than float32 by default in this thread. Return the previous choice."""
    return modes.set_np_default_dtype(is_np_default_dtype)


def np_default_dtype(active: bool = True) -> contextlib.AbstractContextManager[None]:
    """Return a scope in which `np` makes float64 by default."""
    return _switched(set_np_default_dtype, active)


def set_np(shape: bool = True, array: bool = True, dtype: bool = False) -> None:
    """Set the `np` flags in this thread."""
    if array and not shape:
        raise ValueError("`np` arrays need NumPy's shape rules: pass shape=True with array=True.")
    set_np_shape(shape)
    modes.set_np_array(array)
    set_np_default_dtype(dtype)


def reset_np() -> None:
    """Turn the `np` flags off in this thread."""
    set_np(shape=False, array=False)


def _run_within(scope: Callable[[], contextlib.AbstractContextManager[None]], target: Any) -> Any:
    """Wrap a function, or each method and property that a class defines, in a scope."""
    if inspect.isclass(target):
        for name, member in list(vars(target).items()):
            if isinstance(member, staticmethod) and [*inspect.signature(member).parameters][:1] == ["self"]:
                member = member.__func__  # MXNet's decorators made it a method, and its author has adapted to that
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


def use_np_default_dtype(func: _Wrapped) -> _Wrapped:
    """Decorate a function, or a class's methods, to run under `np_default_dtype`."""
    return _run_within(np_default_dtype, func)


def default_array(source_array: Any, device: Context | None = None, dtype: Any = None, *, ctx: Any = None) -> Any:
    """Copy data to an `np` array under `np_array`, and otherwise to an `nd` array."""
    from gluonic import ndarray, numpy

    return (numpy if is_np_array() else ndarray).array(source_array, ctx=one_device(ctx, device), dtype=dtype)


def numpy_fallback(func: Callable[..., Any]) -> Callable[..., Any]:
    """Decorate a function of NumPy's arrays, so that it takes and returns `np` arrays. No gradient flows through it."""
    import numpy as np

    from gluonic import ndarray, numpy

    def converted(item: Any, kind: type, convert: Callable[[Any], Any]) -> Any:
        if type(item) in (list, tuple):
            return type(item)(converted(each, kind, convert) for each in item)
        if isinstance(item, dict):
            return {key: converted(each, kind, convert) for key, each in item.items()}
        return convert(item) if isinstance(item, kind) else item

    @functools.wraps(func)
    def on_host(*args: Any, **kwargs: Any) -> Any:
        args, kwargs = converted((args, kwargs), ndarray.NDArray, lambda array: array.asnumpy())
        return converted(func(*args, **kwargs), np.ndarray, lambda array: numpy.array(array, dtype=array.dtype))

    return on_host


def getenv(name: str) -> str | None:
    """Return an environment variable, or None."""
    return os.environ.get(name)


def setenv(name: str, value: str | None) -> None:
    """Set an environment variable, or with None unset it."""
    if value is None:
        os.environ.pop(name, None)
    else:
        os.environ[name] = value


_may_flush_denormals = False


def set_flush_denorms(value: bool) -> bool:
    """Note whether denormal numbers may count as zero, for speed, and return the previous note.

    This changes nothing: optimizers, where they would cost most, always flush them, and no other kernel does.
    """
    global _may_flush_denormals
    previous, _may_flush_denormals = _may_flush_denormals, bool(value)
    return previous


def get_gpu_count() -> int:
    """Return how many GPUs gluonic can use."""
    return num_gpus()


def get_gpu_memory(gpu_dev_id: int) -> tuple[int, int]:
    """Return a GPU's free and total bytes."""
    return gpu_memory_info(gpu_dev_id)


def get_cuda_compute_capability(ctx: Context | None = None, *, device: Context | None = None) -> int:
    """Return a GPU's compute capability as one number: 80 for 8.0."""
    context = one_device(ctx, device)
    if context is None or context.device_type != "gpu":
        raise ValueError(f"{context} has no compute capability: give a GPU's context, such as gpu(0).")
    major, minor = opened_gpu(context.device_id).capability
    return 10 * major + minor
