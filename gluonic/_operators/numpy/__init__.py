"""The operators that only `np` and `npx` have. `registry.load_numpy_operators` imports them on first need."""

from gluonic._operators.numpy import (
    choosing,
    creation,
    custom_nodes,
    diagonals,
    editing,
    einsum,
    joining,
    linalg,
    network,
    norms,
    numerics,
    products,
    random_functions,
    rearranging,
    reductions,
    samplers,
    sets,
    shapes,
    statistics,
    ufuncs,
)
