"""The samplers of `nd`. One function for each distribution yields its three operators.

`_random_X` takes numbers, `_random_X_like` also an array whose shape and dtype it copies, and `_sample_X` an array for
each parameter. No gradient flows through a sample. A parameter out of range raises when the result is read.
"""

import inspect
import math
from collections.abc import Callable
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.attributes import Count, Scalar
from gluonic._operators.binary import same_shape
from gluonic._operators.helpers import as_nd_result, numbered_outputs, require
from gluonic._operators.registry import operator
from gluonic._primitives import Primitive, Shape, Value, f, variates

_Parameter = inspect.Parameter


class Draw:
    """The shape and dtype of the samples. Parameters are float64, and broadcast to that shape."""

    def __init__(self, name: str, shape: Shape, dtype: DType | None) -> None:
        self.name, self.shape, self.dtype = name, shape, dtype or dtypes.float32
        require(dtypes.is_float(self.dtype), f"dtype must be a float, not {self.dtype}.")
        require(min(shape, default=0) >= 0, f"shape {shape} must have no negative size.")

    def scaled(self, sampler: Primitive, offset: Value, scale: Value) -> Value:
        wide = dtypes.working(self.dtype)
        return sampler(p.random_state(), shape=self.shape, dtype=wide) * scale.astype(wide) + offset.astype(wide)

    def variate(self, kind: str, *parameters: Value) -> Value:
        return variates.variate(p.random_state(), *(value.broadcast_to(self.shape) for value in parameters), kind=kind)

    def within(self, name: str, value: Value, limit: float = math.inf, may_be_zero: bool = True) -> Value:
        """Return a parameter that must lie between 0 and a limit, and be finite."""
        above = (f.greater_equal if may_be_zero else f.greater)(value, 0)
        below = f.less(value, limit) if limit == math.inf else f.less_equal(value, limit)
        interval = f"{'[' if may_be_zero else '('}0, {limit}{')' if limit == math.inf else ']'}"
        return variates.checked(value, f.logical_and(above, below), f"{self.name}: {name} must lie in {interval}.")

    def samples(self, sampler: Callable[..., Value], *parameters: Value) -> Value:
        wide = (p.stop_gradient(value).astype(dtypes.float64) for value in parameters)
        return sampler(self, *wide).astype(self.dtype)


def with_signature(body: Callable[..., Value], doc: str, *parameters: inspect.Parameter) -> Callable[..., Value]:
    body.__signature__, body.__doc__ = inspect.Signature(parameters), doc  # type: ignore[attr-defined]
    return body


def as_attribute(name: str, annotation: Any, default: Any = None) -> inspect.Parameter:
    return _Parameter(name, _Parameter.KEYWORD_ONLY, default=default, annotation=annotation)


def as_input(name: str) -> inspect.Parameter:
    return _Parameter(name, _Parameter.POSITIONAL_OR_KEYWORD, annotation=Value)


def distribution(
    inputs: str = "", aliases: tuple[str, ...] = (), array_aliases: tuple[str, ...] = (), **defaults: float
) -> Callable[[Any], Any]:
    """Register a sampler's operators. `inputs` names the arrays of `_sample_X`, if not as the numbers are named."""

    def register(sampler: Callable[..., Value]) -> Callable[..., Value]:
        name, law = sampler.__name__, (sampler.__doc__ or "").removesuffix(".")
        numbers = [as_attribute(key, Scalar, default) for key, default in defaults.items()]
        sizing = as_attribute("shape", Shape | None), as_attribute("dtype", DType | None)

        def of_numbers(*, shape: Shape | None, dtype: DType | None, **given: Value) -> Value:
            return as_nd_result(Draw(name, shape or (), dtype).samples(sampler, *given.values()))

        def like(data: Value, **given: Value) -> Value:
            return Draw(name, data.shape, data.dtype).samples(sampler, *given.values())

        def of_arrays(*arrays: Value, shape: Shape | None, dtype: DType | None) -> Value:
            each, given = shape or (), same_shape(*arrays)
            draw = Draw(name, given[0].shape + each, dtype)
            return draw.samples(sampler, *(array.reshape(*array.shape, *(1,) * len(each)) for array in given))

        arrays = map(as_input, inputs.split() or defaults)
        for names, body, ending, parameters in (
            ((f"_random_{name}", f"random_{name}", *aliases), of_numbers, "", (*numbers, *sizing)),
            ((f"_random_{name}_like",), like, ", in the shape of `data`", (as_input("data"), *numbers)),
            (
                (f"_sample_{name}", f"sample_{name}", *array_aliases),
                of_arrays,
                ", `shape` times for each element",
                (*arrays, *sizing),
            ),
        ):
            operator(*names)(with_signature(body, f"{law}{ending}.", *parameters))
        return sampler

    return register


@distribution(aliases=("uniform",), low=0, high=1)
def uniform(draw: Draw, low: Value, high: Value) -> Value:
    """Draw from the uniform distribution on [low, high)."""
    return draw.scaled(p.uniform, low, high - low)


@distribution("mu sigma", aliases=("normal",), loc=0, scale=1)
def normal(draw: Draw, loc: Value, scale: Value) -> Value:
    """Draw from the normal distribution with a mean and a standard deviation."""
    return draw.scaled(p.normal, loc, draw.within("scale", scale))


@distribution(lam=1)
def exponential(draw: Draw, lam: Value) -> Value:
    """Draw from the exponential distribution with rate `lam`."""
    wide = dtypes.working(draw.dtype)
    scale = draw.within("1 / lam", 1 / lam).astype(wide)
    return -f.log1p(-p.uniform(p.random_state(), shape=draw.shape, dtype=wide)) * scale


@distribution(alpha=1, beta=1)
def gamma(draw: Draw, alpha: Value, beta: Value) -> Value:
    """Draw from the gamma distribution with shape `alpha` and scale `beta`."""
    return draw.variate("gamma", draw.within("alpha", alpha)) * draw.within("beta", beta)


@distribution(aliases=("_npx_scalar_poisson",), array_aliases=("_npx_tensor_poisson",), lam=1)
def poisson(draw: Draw, lam: Value) -> Value:
    """Draw from the Poisson distribution with mean `lam`."""
    return draw.variate("poisson", draw.within("lam", lam))


@distribution(n=1, p=1)
def binomial(draw: Draw, n: Value, chance: Value) -> Value:
    """Draw the number of successes in `n` trials of probability `p`."""
    return draw.variate("binomial", draw.within("n", n), draw.within("p", chance, 1))


@distribution(k=1, p=1)
def negative_binomial(draw: Draw, k: Value, chance: Value) -> Value:
    """Draw the number of failures before the `k`-th success, in trials of probability `p`."""
    odds = (1 - chance) / draw.within("p", chance, 1, may_be_zero=False)
    return draw.variate("poisson", draw.variate("gamma", draw.within("k", k)) * odds)


@distribution(mu=1, alpha=1)
def generalized_negative_binomial(draw: Draw, mu: Value, alpha: Value) -> Value:
    """Draw from the negative binomial distribution with mean `mu` and variance `mu + alpha * mu ** 2`."""
    mixing = f.where(f.equal(alpha, 0), 1, draw.variate("gamma", 1 / draw.within("alpha", alpha)) * alpha)
    return draw.variate("poisson", mixing * draw.within("mu", mu))


def class_weights(name: str, data: Value, shape: Shape) -> Value:
    """Return a matrix with a row for each distribution."""
    require(data.ndim and data.shape[-1], f"the probabilities {data.shape} need a last axis with at least one class.")
    draw = Draw(name, shape, None)
    rows = draw.within("a probability", p.stop_gradient(data).as_matrix(-1).astype(dtypes.float64))
    has_mass = f.greater(p.reduce("sum", rows, (1,)), 0)
    return variates.checked(rows, has_mass, f"{name}: the probabilities of a distribution must not all be 0.")


def _largest_exact(dtype: DType) -> int:
    """Return the number up to which a dtype holds every integer."""
    if dtypes.is_float(dtype):
        return 2 ** (8 if dtypes.is_bfloat16(dtype) else {2: 11, 4: 24, 8: 53}[dtype.itemsize])
    return 1 if dtype == dtypes.bool_ else 2 ** (8 * dtype.itemsize - (dtype.kind == "i")) - 1


def _with_log_probability(attrs: Any) -> list[str]:
    return numbered_outputs(1 + attrs["get_prob"])


@operator("_sample_categorical", "sample_categorical", "_npx__random_categorical", outputs=_with_log_probability)
def categorical(data: Value, *, shape: Shape = (), get_prob: bool = False, dtype: DType = dtypes.int32) -> list[Value]:
    """Draw classes in proportion to the last axis of `data`. With `get_prob`, also return the logarithms of those."""
    weights = class_weights("categorical", data, shape)
    rows, classes = weights.shape
    require(classes - 1 <= _largest_exact(dtype), f"{dtype} cannot number {classes} classes: choose a wider dtype.")
    drawn = variates.categorical(p.random_state(), weights, draws=math.prod(shape))
    results = [drawn.astype(dtype)]
    if get_prob:
        places = (drawn + p.iota(size=rows).reshape(rows, 1) * classes).flatten()
        # In float64, as the gradient adds up a term for each draw.
        results.append(f.log(p.gather(data.flatten().astype(dtypes.float64), places, axis=0)).astype(data.dtype))
    return [as_nd_result(result.reshape(*data.shape[:-1], *shape)) for result in results]


@operator("_sample_multinomial", "sample_multinomial", "_npx__random_multinomial", outputs=_with_log_probability)
def multinomial(
    data: Value, *chances: Value, shape: Shape = (), get_prob: bool = False, dtype: DType | None = None
) -> list[Value]:
    """Given one array, act as `sample_categorical`. Given `n` and `p`, draw how many of n trials fall in each class."""
    if not chances:
        return categorical(data, shape=shape, get_prob=get_prob, dtype=dtype or dtypes.int32)
    require(len(chances) == 1 and not get_prob, "drawing counts takes the two arrays n and p, and no get_prob.")
    weights = class_weights("multinomial", chances[0], shape)
    (rows, classes), batch, draws = weights.shape, chances[0].shape[:-1], math.prod(shape)
    data.expect_shape(batch or (1,) * data.ndim, "n", "there is one for each distribution of p.")
    trials = Draw("multinomial", shape, None).within("n", p.stop_gradient(data).astype(dtypes.float64))
    counts = variates.multinomial(
        p.random_state(),
        trials.reshape(rows, 1).broadcast_to((rows, draws)).flatten(),
        weights.reshape(rows, 1, classes).broadcast_to((rows, draws, classes)).as_matrix(2),
    )
    return [counts.reshape(*batch, *shape, classes).astype(dtype or dtypes.float32)]


@operator("_sample_unique_zipfian", outputs=lambda attrs: numbered_outputs(2))
def unique_zipfian(*, range_max: Count, shape: Shape) -> list[Value]:
    """Fill each row with distinct log-uniform classes below `range_max`. Also return how many draws each row took."""
    require(len(shape) == 2 and min(shape) >= 0, f"shape {shape} must be (rows, classes in each).")
    require(shape[1] <= range_max < 2**53, f"range_max {range_max} must lie between {shape[1]} and 2 ** 53.")
    return variates.unique_zipfian(p.random_state(), rows=shape[0], classes=range_max, draws=shape[1])
