"""The operators behind `np.random` and `npx.random`.

A parameter is a number among the attributes, or where that is None, an input. Parameters broadcast to `size`. A
continuous sample is a function of them and of noise, so gradients reach them. One out of range raises on reading.
"""

import math
from collections.abc import Callable
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.attributes import Scalar, Scalars
from gluonic._operators.distributions import Draw, as_attribute, as_input, class_weights, with_signature
from gluonic._operators.numpy.calling import or_default_float, require_value
from gluonic._operators.ordering import topk
from gluonic._operators.registry import Attributes, operator
from gluonic._primitives import Shape, Value, f, variates

LAWS: dict[str, Callable[..., Value]] = {}  # by the name of the operator, without its prefix


class _Noise(Draw):
    """Standard samples in the float that the parameters have been converted to."""

    def of(self, sampler: p.Primitive) -> Value:
        return sampler(p.random_state(), shape=self.shape, dtype=dtypes.working(self.dtype))

    def inside_unit(self) -> Value:
        """Return uniform numbers that are neither 0 nor 1, and so have finite logarithms."""
        numbers = self.of(p.uniform)
        return f.maximum(numbers, 0.5 / dtypes.largest_exact_integer(numbers.dtype))

    def exponential(self) -> Value:
        return -f.log(self.inside_unit())

    def positive(self, name: str, value: Value) -> Value:
        return self.within(name, value, may_be_zero=False)


def _shape_of_samples(size: Shape | None, *parameters: Value) -> Shape:
    own = p.broadcast_shapes(*(value.shape for value in parameters))
    if size and size[0] == -2:  # MXNet's code for axes that come before those of the parameters
        return size[1:] + own
    fits = not size or (len(own) <= len(size) and all(n in (1, m) for n, m in zip(own[::-1], size[::-1], strict=False)))
    require_value(fits, f"parameters of shape {own} cannot be broadcast to size {size}.")
    return size or own


def _sampler(*spellings: str, **defaults: float | None) -> Callable[[Callable[..., Value]], None]:
    """Register a sampler. For a spelling that ends in `_n`, `size` comes before the shape of the parameters."""
    inputs = [f"input{number + 1}" for number in range(len(defaults))]

    def omits(attrs: Attributes) -> list[str]:
        return inputs[sum(attrs[name] is None for name in defaults) :]

    def register_one(law: Callable[..., Value], spelling: str) -> None:
        def body(*arrays: Value | None, size: Shape | None, dtype: DType | None, **numbers: Value | None) -> Value:
            given = filter(None, arrays)
            parameters = [number or next(given) for number in numbers.values()]
            if spelling.endswith("_n"):
                size = (size or ()) + _shape_of_samples(None, *parameters)
            floats = [array.dtype for array in arrays if array and dtypes.is_float(array.dtype)]
            dtype = or_default_float(dtype or (dtypes.promote(*floats) if floats else None))
            noise = _Noise(law.__name__, _shape_of_samples(size, *parameters), dtype)
            return law(noise, *(value.astype(dtypes.working(dtype)) for value in parameters)).astype(dtype)

        attributes = [as_attribute(name, Scalar | None, default) for name, default in defaults.items()]
        sizing = as_attribute("size", Shape | None), as_attribute("dtype", DType | None)
        described = with_signature(body, law.__doc__ or "", *map(as_input, inputs), *attributes, *sizing)
        operator(f"_npi_{spelling}", omits=omits)(described)
        LAWS[spelling] = law

    def register(law: Callable[..., Value]) -> None:
        for spelling in spellings or (law.__name__,):
            register_one(law, spelling)

    return register


@_sampler("uniform", "uniform_n", low=0, high=1)
def uniform(noise: _Noise, low: Value, high: Value) -> Value:
    """Draw from the uniform distribution on [low, high)."""
    return noise.of(p.uniform) * (high - low) + low


@_sampler("normal", "normal_n", loc=0, scale=1)
def normal(noise: _Noise, loc: Value, scale: Value) -> Value:
    """Draw from the normal distribution with mean `loc` and standard deviation `scale`."""
    return noise.of(p.normal) * noise.within("scale", scale) + loc


@_sampler(loc=0, scale=1)
def logistic(noise: _Noise, loc: Value, scale: Value) -> Value:
    """Draw from the logistic distribution."""
    share = noise.inside_unit()
    return (f.log(share) - f.log1p(-share)) * noise.within("scale", scale) + loc


@_sampler(loc=0, scale=1)
def gumbel(noise: _Noise, loc: Value, scale: Value) -> Value:
    """Draw from the Gumbel distribution."""
    return loc - f.log(noise.exponential()) * noise.within("scale", scale)


@_sampler(loc=0, scale=1)
def laplace(noise: _Noise, loc: Value, scale: Value) -> Value:
    """Draw from the Laplace distribution."""
    share = noise.inside_unit()
    distance = f.log(2 * f.minimum(share, 1 - share))
    return f.where(f.less(share, 0.5), distance, -distance) * noise.within("scale", scale) + loc


@_sampler(scale=1)
def exponential(noise: _Noise, scale: Value) -> Value:
    """Draw from the exponential distribution with mean `scale`."""
    return noise.exponential() * noise.within("scale", scale)


@_sampler(scale=1)
def rayleigh(noise: _Noise, scale: Value) -> Value:
    """Draw from the Rayleigh distribution with mode `scale`."""
    return f.sqrt(2 * noise.exponential()) * noise.within("scale", scale)


@_sampler(a=None)
def weibull(noise: _Noise, a: Value) -> Value:
    """Draw from the Weibull distribution with shape `a`."""
    return f.exp(f.log(noise.exponential()) / noise.positive("a", a))


@_sampler(a=None)
def pareto(noise: _Noise, a: Value) -> Value:
    """Draw from the Lomax distribution, Pareto's of the second kind, with shape `a`."""
    return f.expm1(noise.exponential() / noise.positive("a", a))


@_sampler("powerd", a=None)
def power(noise: _Noise, a: Value) -> Value:
    """Draw from the distribution on [0, 1] whose density is proportional to x ** (a - 1)."""
    return f.exp(-noise.exponential() / noise.positive("a", a))


@_sampler(shape=1, scale=1)
def gamma(noise: _Noise, shape: Value, scale: Value) -> Value:
    """Draw from the gamma distribution. The gradient of `shape` is that of the quantile drawn."""
    shapes = noise.positive("shape", shape).astype(dtypes.float64).broadcast_to(noise.shape)
    return variates.differentiable_gamma(shapes).astype(scale.dtype) * noise.positive("scale", scale)


@operator("_npi_bernoulli", omits=lambda attrs: ["input1"] if attrs["logit" if attrs["is_logit"] else "prob"] else [])
def bernoulli(
    input1: Value | None = None,
    *,
    prob: Scalar | None = 0.5,
    logit: Scalar | None = 0,
    size: Shape | None = None,
    dtype: DType | None = None,
    is_logit: bool = False,
) -> Value:
    """Draw 1 with a probability, and else 0. With `is_logit`, the parameter is the logarithm of the odds."""
    given: Any = input1 or (logit if is_logit else prob)
    noise = _Noise("bernoulli", _shape_of_samples(size, given), dtypes.promote(dtypes.float32, given.dtype))
    given = p.stop_gradient(given).astype(noise.dtype)
    chance = f.sigmoid(given) if is_logit else noise.within("prob", given, 1)
    return f.less(noise.of(p.uniform), chance).astype(or_default_float(dtype))


def _omits_population(attrs: Attributes) -> list[str]:
    return ["input1", "input2"][(attrs["a"] is None) + attrs["weighted"] :]


@operator("_npi_choice", omits=_omits_population)
def chosen_indices(
    input1: Value | None = None,
    input2: Value | None = None,
    *,
    a: int | None = 0,
    size: Shape | None = (),
    replace: bool = True,
    weighted: bool = False,
) -> Value:
    """Draw int64 indices below `a`, or into the first input. If `weighted`, the last input has their probabilities."""
    if a is None:
        require_value(input1 and input1.ndim, "a must be an integer, or an array with at least one axis.")
        a = input1.shape[0]  # type: ignore[union-attr]
    shape = Draw("choice", size or (), None).shape
    count = math.prod(shape)
    require_value(a >= (min(count, 1) if replace else count), f"cannot draw {count} from a population of {a}.")
    if not count:
        return p.full(shape, 0, dtypes.int64)
    if not weighted:
        if replace:
            return p.random_integers(p.random_state(), p.constant(a, dtypes.uint64), shape=shape).astype(dtypes.int64)
        return p.slice_along(p.permutation(p.random_state(), size=a), 0, 0, count).reshape(*shape)
    chances: Any = input2 or input1
    weights = class_weights("choice", chances.expect_shape((a,), "p", "there is one for each candidate."), shape)
    if replace:
        return variates.categorical(p.random_state(), weights, draws=count).reshape(*shape)
    possible = p.reduce("sum", f.greater(weights, 0).astype(dtypes.int64), (1,))
    failure = f"choice: fewer than {count} candidates have a probability above 0."
    weights = variates.checked(weights, f.greater_equal(possible, count), failure)
    rates = weights / _Noise("choice", weights.shape, dtypes.float64).exponential()  # a race: the first arrivals win
    winners: Any = topk(rates, k=count, dtype=dtypes.int64)
    return winners.reshape(*shape)


@operator("_npi_multinomial", omits=lambda attrs: ["a"] if attrs["pvals"] else [])
def multinomial(a: Value | None = None, *, n: int, pvals: Scalars | None = None, size: Shape | None = None) -> Value:
    """Draw how many of `n` trials fall in each class. The last class has the probability that the others leave."""
    chances: Any = a or pvals
    require_value(chances.ndim == 1, f"pvals {chances.shape} must be a vector.")
    require_value(n >= 0, f"n must not be negative, but is {n}.")
    draw, classes = Draw("multinomial", size or (), None), chances.size
    if not classes:
        return p.full((*draw.shape, 0), 0, dtypes.int64)
    given = draw.within("a probability", p.stop_gradient(chances).astype(dtypes.float64), 1)
    others = p.slice_along(given, 0, 0, classes - 1)
    rest = 1 - p.reduce("sum", others, (0,))
    slack = 2 / dtypes.largest_exact_integer(chances.dtype) + 1e-12 if dtypes.is_float(chances.dtype) else 0
    rest = variates.checked(rest, f.greater_equal(rest, -slack), "multinomial: pvals[:-1] add up to more than 1.")
    weights, rows = p.concatenate(others, f.relu(rest), axis=0), math.prod(draw.shape)
    trials = p.full((rows,), n, dtypes.float64)
    counts = variates.multinomial(p.random_state(), trials, weights.broadcast_to((rows, classes)))
    return counts.astype(dtypes.int64).reshape(*draw.shape, classes)
