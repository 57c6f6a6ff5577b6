"""Layer 5: MXNet's operators, each one function over primitives. Importing the modules registers them."""

from gluonic._operators import (
    activations,
    binary,
    creation,
    custom,
    normalization,
    products,
    reductions,
    sampling,
    selection,
    shapes,
    spatial,
    subscripts,
    unary,
    updates,
)
