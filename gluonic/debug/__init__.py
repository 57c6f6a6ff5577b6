"""Tools for finding where a network goes wrong: `check_finite` and `compare`."""

from gluonic.debug._comparison import Comparison, compare
from gluonic.debug._finite import NotFiniteError, check_finite

__all__ = ["Comparison", "NotFiniteError", "check_finite", "compare"]
