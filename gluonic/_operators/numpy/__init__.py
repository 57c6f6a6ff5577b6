"""The operators that only `np` and `npx` have. `registry.load_numpy_operators` imports them on first need."""

from gluonic._operators.numpy import (
    choosing,
    reductions,
    statistics,
    ufuncs,
)
