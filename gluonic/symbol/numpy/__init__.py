"""A block's `F.np`: NumPy's interface, on symbols."""

from typing import Any as _Any

from gluonic import numpy as _numpy
from gluonic.symbol.numpy import _internal, linalg, random
from gluonic.symbol.numpy._op import *  # noqa: F403
from gluonic.symbol.symbol import _Symbol


def __getattr__(name: str) -> _Any:
    """What is no operator, such as a constant or `array`, serves symbols as it is."""
    if name.startswith("_") or not hasattr(_numpy, name):
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(_numpy, name)
