"""Finds a function of `np` or `npx` by its operator's name."""

import functools
from typing import Any

from gluonic import numpy, numpy_extension

_MODULES = {"_np_": numpy, "_npx_": numpy_extension}


def _get_builtin_op(op_name: str) -> Any:
    """Return the function for a name such as `_np_sum` or `_np__linalg_det`, or None for any other prefix."""
    for prefix, module in _MODULES.items():
        if op_name.startswith(prefix):
            name = op_name.removeprefix(prefix)
            path = name[1:].split("_", 1) if name.startswith("_") else [name]
            try:
                return functools.reduce(getattr, path, module)
            except AttributeError:
                raise ValueError(f"{module.__name__} has no function for the operator {op_name}.") from None
    return None
