"""How NumPy's own functions take arrays of ours, and how the fallbacks run NumPy on copies."""

import functools
import importlib
import inspect
from collections.abc import Callable
from typing import Any

import numpy as onp

from gluonic._base import dtypes
from gluonic._base.errors import MXNetValueError
from gluonic._ext import modes
from gluonic._ext.dispatch import array_class
from gluonic._operators.binding import Family
from gluonic._operators.registry import PUBLIC
from gluonic.ndarray.ndarray import NDArray, from_data

_WRITE_TO_FIRST = ("copyto", "place", "put", "put_along_axis", "putmask", "at")
_BESIDE_OPERATORS = ("shape", "ndim", "size", "shares_memory", "may_share_memory", "empty_like")
_UNLIKE_NUMPY = ("linalg.svd",)  # ours is reduced, and a caller of NumPy's expects the full one


def _mapped(convert: Callable[[Any], Any], nested: Any) -> Any:
    if isinstance(nested, list | tuple):
        items = [_mapped(convert, item) for item in nested]
        return type(nested)(*items) if hasattr(nested, "_fields") else type(nested)(items)
    return {key: _mapped(convert, item) for key, item in nested.items()} if type(nested) is dict else convert(nested)


def on_host(name: str, function: Callable[..., Any], args: Any, kwargs: dict[str, Any]) -> Any:
    """Run a function of NumPy's on copies. Write back what it changed, and give its results as arrays of ours."""
    copies: list[tuple[Any, onp.ndarray]] = []

    def to_host(item: Any) -> Any:
        if not hasattr(item, "_family"):
            return item
        if modes.current_trace() or not isinstance(item, NDArray):
            raise MXNetValueError(f"{name} runs in NumPy, so it cannot be part of a graph: do not hybridize the block.")
        if item._is_tracked and modes.is_recording():
            raise MXNetValueError(
                f"{name} runs in NumPy, which would drop the gradient. Apply it to detached arrays, or inside "
                "`autograd.pause()`."
            )
        copies.append((item, item.asnumpy()))
        return copies[-1][1]

    def from_host(item: Any) -> Any:
        if not isinstance(item, onp.ndarray) or item.dtype.name not in dtypes.NAMES:
            return item
        if any(item is target for target in targets):
            return next((array for array, copy in copies if copy is item), item)
        return from_data(array_class(True), item, copies[0][0].context if copies else None, item.dtype)

    args, kwargs = _mapped(to_host, (args, kwargs))
    results = function(*args, **kwargs)
    out = kwargs.get("out")
    targets = [*(out if type(out) is tuple else [out]), *args[: name.rpartition(".")[2] in _WRITE_TO_FIRST]]
    targets += [argument for argument in args[1:] if argument is results]  # `out`, given by position
    for array, copy in copies:
        if any(copy is target for target in targets):
            array[...] = copy
    return _mapped(from_host, results)


@functools.cache
def _counterpart(family: Family, function: Callable[..., Any]) -> tuple[Callable[..., Any], inspect.Signature] | None:
    """Return our function that does what one of NumPy's does, and its signature."""
    module, name = function.__module__, function.__name__
    if module == "numpy.linalg" and f"linalg.{name}" not in _UNLIKE_NUMPY and name in PUBLIC["np.linalg"]:
        ours = family.public("np.linalg", name)
    elif module == "numpy" and name in PUBLIC["np"]:
        ours = family.public("np", name)
    elif module == "numpy" and name in _BESIDE_OPERATORS:
        ours = getattr(importlib.import_module("gluonic.numpy"), name)
    else:
        return None
    return ours, inspect.signature(ours)


def _accepts(signature: inspect.Signature, args: Any, kwargs: Any) -> bool:
    try:
        signature.bind(*args, **kwargs)
    except TypeError:
        return False
    return True


def array_function(self: Any, function: Callable[..., Any], types: Any, args: Any, kwargs: dict[str, Any]) -> Any:
    """Answer `numpy.f(x)` with `np.f(x)`, which keeps the gradient. If there is none for these arguments, fall back."""
    if not all(hasattr(kind, "_family") or issubclass(kind, onp.ndarray) for kind in types):
        return NotImplemented
    counterpart = _counterpart(self._family, function)
    writes_to_host = isinstance(args[0] if function is onp.fill_diagonal else kwargs.get("out"), onp.ndarray)
    if counterpart and not writes_to_host and _accepts(counterpart[1], args, kwargs):
        return counterpart[0](*args, **kwargs)
    return on_host(f"numpy.{function.__name__}", function, args, kwargs)


def array_ufunc(self: Any, ufunc: onp.ufunc, method: str, *inputs: Any, **kwargs: Any) -> Any:
    """Answer `numpy.f(x)` and `numpy_array + x` with `np.f`. Other ufuncs and methods fall back."""
    name, (out, *more_outs) = ufunc.__name__, kwargs.get("out", (None,))
    is_plain = method == "__call__" and kwargs.keys() <= {"out"} and not more_outs and not isinstance(out, onp.ndarray)
    if is_plain and name in PUBLIC["np"] and getattr(onp, name, None) is ufunc:
        # NumPy may have made its scalars 0-d arrays, which would then decide the dtype.
        operands = (x[()] if isinstance(x, onp.ndarray) and not x.ndim else x for x in inputs)
        return self._family.public("np", name)(*operands, **({} if out is None else {"out": out}))
    label = name if method == "__call__" else f"{name}.{method}"
    return on_host(f"numpy.{label}", getattr(ufunc, method), inputs, kwargs)
