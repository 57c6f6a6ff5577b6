"""Samplers whose kernels reject draws or search, and a check of their parameters. Floats are float64."""

from gluonic._base import dtypes
from gluonic._primitives.core import Primitive, Type, Value, no_gradient
from gluonic._primitives.pointwise import f
from gluonic._primitives.sources import constant, random_state
from gluonic._primitives.steering import custom_gradient


@Primitive
def variate(state: Value, *parameters: Value, kind: str) -> Type:
    """One sample for each element of the parameters, which have one shape: 'gamma', 'poisson' or 'binomial'."""
    return parameters[0].shape, dtypes.float64


@Primitive
def categorical(state: Value, weights: Value, *, draws: int) -> Type:
    return (weights.shape[0], draws), dtypes.int64


@Primitive
def multinomial(state: Value, trials: Value, weights: Value) -> Type:
    return weights.type


@Primitive
def unique_zipfian(state: Value, *, rows: int, classes: int, draws: int) -> list[Type]:
    return [((rows, draws), dtypes.int64), ((rows,), dtypes.int64)]


@Primitive
def all_hold(conditions: Value, *, failure: str) -> Type:
    """True, or else the plan fails."""
    return (), dtypes.bool_


for _primitive in (variate, categorical, multinomial, all_hold):
    _primitive.vjp(no_gradient)


@Primitive
def gamma_slope(state: Value, shapes: Value, samples: Value, digammas: Value, *, kind: str) -> Type:
    """How fast each gamma sample moves with its shape, at a fixed quantile. The samplers' kernel ignores the state."""
    return samples.type


def _gamma_gradient(grad: Value, samples: Value, shapes: Value) -> Value:
    unused = constant((0, 0), dtypes.uint64)
    return grad * gamma_slope(unused, shapes, samples, f.polygamma(shapes, 0), kind="gamma_slope")


def differentiable_gamma(shapes: Value) -> Value:
    """Draw standard gamma samples, with the implicit gradient of Figurnov, Mohamed and Mnih (2018)."""
    return custom_gradient(variate(random_state(), shapes, kind="gamma"), shapes, rule=_gamma_gradient)


def checked(value: Value, conditions: Value, failure: str) -> Value:
    """Return the value. Whatever is computed from it raises when it is read, unless the conditions hold."""
    return f.where(all_hold(conditions, failure=failure), value, 0)
