"""The operators whose names start with an underscore, and the base class of arrays."""

from gluonic._ext.array import Array
from gluonic._operators.binding import ND as _ND

NDArrayBase = Array

_ND.fill(globals(), "nd._internal")
