"""A block's `F.np`: NumPy's interface, on symbols."""

from gluonic.symbol.numpy import random
from gluonic.symbol.numpy._op import *  # noqa: F403
from gluonic.symbol.symbol import _Symbol
