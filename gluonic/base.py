"""The error classes, the folder for downloads, and the groups of types that libraries test against."""

import os
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from gluonic._base.errors import MXNetError

string_types = (str,)
integer_types = (int, np.int32, np.int64)
numeric_types = (float, int, np.generic)
mx_real_t = np.float32

__all__ = [
    "MXNetError",
    "NotImplementedForSymbol",
    "NotSupportedForSparseNDArray",
    "data_dir",
    "data_dir_default",
    "integer_types",
    "mx_real_t",
    "numeric_types",
    "py_str",
    "string_types",
]


class _Unavailable(MXNetError):
    """A method, also spelled as the operator `alias`, that a class does not have for these arguments."""

    _reason: str

    def __init__(self, function: Callable[..., Any], alias: str | None, *args: Any) -> None:
        super().__init__(function, alias, *args)
        self.function, self.alias = function.__name__, alias

    def __str__(self) -> str:
        spelling = f" ({self.alias})" if self.alias else ""
        types = ", ".join(type(argument).__name__ for argument in self.args[2:])
        return f"{self.function}{spelling}{f' with {types}' if types else ''} {self._reason}"


class NotImplementedForSymbol(_Unavailable):
    """An array's method was called on a symbol."""

    _reason = "needs an array's data, which a Symbol does not have."


class NotSupportedForSparseNDArray(_Unavailable):
    """A dense array's method was called on a sparse one."""

    _reason = "does not apply to a sparse array: convert it with tostype('default')."


def data_dir_default() -> str:
    """Return the folder for downloaded models and data when `MXNET_HOME` is not set."""
    if sys.platform == "win32":
        return os.path.join(os.environ["APPDATA"], "mxnet")
    return os.path.join(os.path.expanduser("~"), ".mxnet")


def data_dir() -> str:
    """Return the folder for downloaded models and data."""
    return os.environ.get("MXNET_HOME", data_dir_default())


def py_str(x: bytes | str) -> str:
    """Decode UTF-8."""
    return x if isinstance(x, str) else x.decode()


def _as_list(obj: Any) -> Any:
    return obj if isinstance(obj, list | tuple) else [obj]
