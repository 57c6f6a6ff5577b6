"""Named ranges on the timeline of NVIDIA's profilers."""

import functools
import importlib
import numbers
import warnings
from typing import Any

from gluonic._base.errors import MXNetError

RED, GREEN, BLUE = 0xFF0000, 0x00FF00, 0x0000FF
YELLOW, ORANGE, RED1, MAGENTA = 0xB58900, 0xCB4B16, 0xDC322F, 0xD33682
VIOLET, BLUE1, CYAN, GREEN1 = 0x6C71C4, 0x268BD2, 0x2AA198, 0x859900


@functools.cache
def _binding() -> Any:
    try:
        return importlib.import_module("nvtx")
    except ImportError:
        message = "NVTX ranges are not recorded, as the nvtx package is missing. Install gluonic with its `cuda` extra."
        warnings.warn(message, RuntimeWarning, stacklevel=3)
        return None


def range_push(name: str, color: int = ORANGE) -> None:
    """Open a range in this thread, inside any that are open. `color` is 0xRRGGBB."""
    if not (isinstance(name, str) and isinstance(color, numbers.Integral) and 0 <= int(color) < 2**32):
        raise MXNetError(f"nvtx.range_push takes a string and a color such as 0xFF0000, not {name!r} and {color!r}.")
    if nvtx := _binding():
        nvtx.push_range(name, int(color))


def range_pop() -> None:
    """Close the range that this thread opened last."""
    if nvtx := _binding():
        nvtx.pop_range()


class range:
    """A range that lasts for a `with` block."""

    def __init__(self, name: str, color: int = ORANGE) -> None:
        self.name, self.color = name, color

    def __enter__(self) -> None:
        range_push(self.name, self.color)

    def __exit__(self, *exception: object) -> None:
        range_pop()
