"""Sums over the paths through a chain of states, as connectionist temporal classification needs them."""

from gluonic._base import dtypes
from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.pointwise import f
from gluonic._primitives.shaping import concatenate, slice_along, stop_gradient
from gluonic._primitives.sources import full
from gluonic._primitives.steering import unstack

IMPOSSIBLE = -1e30  # stands for log(0), whose differences would be NaN


@Primitive
def arrivals(emissions: Value, start: Value, skips: Value) -> Type:
    """The log-probability of reaching each of (batch, steps, states), before that step's emission.

    A path stays, advances one state, or advances two at the cost in `skips` of the state that it reaches.
    """
    return emissions.shape, common_dtype(emissions, start, skips, among=[dtypes.float64])


def advanced(states: Value, distance: int) -> Value:
    """Move each row of a matrix of log-probabilities to the right."""
    filler = full((states.shape[0], distance), IMPOSSIBLE, states.dtype)
    return slice_along(concatenate(filler, states, axis=1), 1, 0, states.shape[1])


@arrivals.decomposition
def _arrivals(emissions: Value, start: Value, skips: Value) -> Value:
    steps = [start]
    for emitted in unstack(emissions, 1)[:-1]:
        stay = steps[-1] + emitted
        advance, skip = advanced(stay, 1), advanced(stay, 2) + skips
        top = stop_gradient(f.maximum(stay, f.maximum(advance, skip)))
        steps.append(top + f.log(f.exp(stay - top) + f.exp(advance - top) + f.exp(skip - top)))
    return concatenate(*steps, axis=1).reshape(*emissions.shape)
