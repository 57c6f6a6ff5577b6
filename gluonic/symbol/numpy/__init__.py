"""A block's `F.np`: NumPy's interface, on symbols."""

from typing import Any as _Any

from gluonic import numpy as _numpy
from gluonic._base.advice import missing_attribute as _missing_attribute
from gluonic.symbol.numpy import _internal, linalg, random
from gluonic.symbol.numpy._op import *  # noqa: F403
from gluonic.symbol.symbol import _Symbol


def __getattr__(name: str) -> _Any:
    """What is no operator, such as a constant or `array`, serves symbols as it is."""
    if name.startswith("_") or not hasattr(_numpy, name):
        raise _missing_attribute(__name__, name)
    return getattr(_numpy, name)


def __dir__() -> list[str]:
    return sorted({*globals(), *_numpy.__all__})
