"""The functions of `np.random` and `npx.random`. Parameters are numbers or arrays, which broadcast to `size`."""

import inspect
import numbers
from typing import Any

from gluonic._base import dtypes
from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family
from gluonic._operators.numpy.calling import as_doubles, is_array, on_host, or_default_float, require_value
from gluonic._operators.numpy.samplers import LAWS
from gluonic._operators.registry import front_end

_KEYWORDS = "device", "name", "attr"  # the last two are for symbols


def _draw(family: Family, name: str, parameters: dict[str, Any], size: Any, **options: Any) -> Any:
    """Call a sampler, taking the size and dtype that were not given from `out`."""
    if (out := options.get("out")) is not None:
        size = out.shape if size is None else size
        options["dtype"] = out.dtype if options.get("dtype") is None else options["dtype"]
    arrays = [family.convert(value) for value in parameters.values() if not is_number(value)]
    attrs = {key: value if is_number(value) else None for key, value in parameters.items()}
    return family[f"_npi_{name}"](*arrays, **attrs, size=size, **options)


def _publish(path: str, name: str, *parameters: tuple[str, Any], has_dtype: bool, size: str = "size") -> None:
    """Publish a sampler as `function(*parameters, size, [dtype], ctx, out)`."""
    rest = (size, *["dtype"] * has_dtype, "ctx", "out")
    defaults = dict(parameters) | dict.fromkeys(rest)
    required = {key for key, default in parameters if default is inspect.Parameter.empty}

    def function(family: Family, *args: Any, **kwargs: Any) -> Any:
        given = dict(zip(defaults, args, strict=False), **kwargs)
        if len(given) != len(args) + len(kwargs) or not required <= given.keys() <= {*defaults, *_KEYWORDS}:
            inspect.signature(function).bind(family, *args, **kwargs)  # raises Python's own TypeError
        values = {key: given.pop(key, default) for key, default in parameters}
        if has_dtype and given.get("out") is None:
            given["dtype"] = or_default_float(given.get("dtype"))
        return _draw(family, name, values, given.pop(size, None), **given)

    kind = inspect.Parameter
    shown = [kind(key, kind.POSITIONAL_OR_KEYWORD, default=default) for key, default in defaults.items()]
    first = kind("family", kind.POSITIONAL_OR_KEYWORD)
    last = (kind(key, kind.KEYWORD_ONLY, default=None) for key in _KEYWORDS)
    function.__signature__ = inspect.Signature([first, *shown, *last])  # type: ignore[attr-defined]
    function.__name__ = function.__qualname__ = path.rpartition(".")[2]
    function.__doc__ = LAWS[name].__doc__
    front_end(path)(function)


_BOUNDS, _LOC, _SCALE = (("low", 0.0), ("high", 1.0)), ("loc", 0.0), ("scale", 1.0)
_publish("np.random.uniform", "uniform", *_BOUNDS, has_dtype=True)
_publish("np.random.normal", "normal", _LOC, _SCALE, has_dtype=True)
_publish("np.random.laplace", "laplace", _LOC, _SCALE, has_dtype=True)
_publish("np.random.gamma", "gamma", ("shape", inspect.Parameter.empty), _SCALE, has_dtype=True)
_publish("np.random.logistic", "logistic", _LOC, _SCALE, has_dtype=False)
_publish("np.random.gumbel", "gumbel", _LOC, _SCALE, has_dtype=False)
_publish("np.random.exponential", "exponential", _SCALE, has_dtype=False)
_publish("np.random.rayleigh", "rayleigh", _SCALE, has_dtype=False)
_publish("np.random.weibull", "weibull", ("a", inspect.Parameter.empty), has_dtype=False)
_publish("np.random.pareto", "pareto", ("a", inspect.Parameter.empty), has_dtype=False)
_publish("np.random.power", "powerd", ("a", inspect.Parameter.empty), has_dtype=False)
_publish("npx.random.uniform_n", "uniform_n", *_BOUNDS, has_dtype=True, size="batch_shape")
_publish("npx.random.normal_n", "normal_n", _LOC, _SCALE, has_dtype=True, size="batch_shape")


@front_end("np.random.rand")
def rand(family: Family, *size: int, **options: Any) -> Any:
    """Draw from the uniform distribution on [0, 1)."""
    return family.public("np.random", "uniform")(size=size or None, **options)


@front_end("np.random.randn")
def randn(family: Family, *size: int, **options: Any) -> Any:
    """Draw from the standard normal distribution."""
    return family.public("np.random", "normal")(size=size or None, **options)


@front_end("np.random.lognormal")
def lognormal(
    family: Family,
    mean: Any = 0.0,
    sigma: Any = 1.0,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw numbers whose logarithm is normal, with that mean and standard deviation."""
    size = out.shape if size is None and out is not None else size
    return family["_npi_exp"](family.public("np.random", "normal")(mean, sigma, size, dtype, ctx, **options), out=out)


def _operand(family: Family, parameter: Any) -> Any:
    return parameter if is_number(parameter) else family.convert(parameter)


def _gamma_pair(family: Family, a: Any, b: Any, size: Any, options: dict[str, Any]) -> list[Any]:
    """Draw from two gamma distributions, independently in every element of the shape that both broadcast to."""
    if not (is_number(a) and is_number(b)):
        zero = family["_npi_full_like"](a + b, 0, dtypes.float64)
        a, b = a + zero, b + zero
    return [_draw(family, "gamma", {"shape": x, "scale": 1.0}, size, dtype=dtypes.float64, **options) for x in (a, b)]


@front_end("np.random.beta")
def beta(family: Family, a: Any, b: Any, size: Any = None, dtype: Any = None, ctx: Any = None, **options: Any) -> Any:
    """Draw from the beta distribution."""
    a, b, options = _operand(family, a), _operand(family, b), {"ctx": ctx, **options}
    # Small shapes give gamma samples that underflow. So take logarithms, by gamma(a) = gamma(a + 1) * u ** (1 / a).
    x, y = _gamma_pair(family, a + 1, b + 1, size, options)
    ones = family["_npi_full_like"](x, 1)
    wait_x, wait_y = (_draw(family, "exponential", {"scale": ones / shape}, None) for shape in (a, b))
    return family["cast"](family["sigmoid"](family["log"](x / y) - wait_x + wait_y), or_default_float(dtype))


@front_end("np.random.chisquare")
def chisquare(family: Family, df: Any, size: Any = None, dtype: Any = None, ctx: Any = None, **options: Any) -> Any:
    """Draw from the chi-squared distribution with `df` degrees of freedom."""
    return family.public("np.random", "gamma")(_operand(family, df) / 2, 2.0, size, dtype, ctx, **options)


@front_end("np.random.f")
def f(family: Family, dfnum: Any, dfden: Any, size: Any = None, ctx: Any = None, **options: Any) -> Any:
    """Draw from Fisher's F distribution, with degrees of freedom for the numerator and the denominator."""
    above, below = _operand(family, dfnum), _operand(family, dfden)
    x, y = _gamma_pair(family, above / 2, below / 2, size, {"ctx": ctx, **options})
    return family["cast"](x * below / (y * above), or_default_float(None))


@front_end("np.random.multivariate_normal")
def multivariate_normal(
    family: Family, mean: Any, cov: Any, size: Any = None, check_valid: Any = None, tol: Any = None
) -> Any:
    """Draw vectors from normal distributions whose covariances are positive definite. `size` leads the shape."""
    require_value(
        check_valid in (None, "raise") and tol is None,
        "multivariate_normal always raises for a covariance that is not positive definite: drop check_valid and tol.",
    )
    mean, factor = family.convert(mean), family["_npi_cholesky"](family.convert(cov))
    zeros = family["_npi_full_like"](mean + family["_np_diagonal"](factor, 0, -2, -1), 0)
    noise = _draw(family, "normal_n", {"loc": zeros, "scale": 1.0}, size)
    return mean + family["_npi_einsum"](factor, noise, subscripts="...ij,...j->...i")


@front_end("np.random.randint")
def randint(
    family: Family,
    low: int,
    high: int | None = None,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw integers from [low, high), or from [0, low), int64 by default."""
    low, high = map(on_host, (0, low) if high is None else (low, high))
    size = size if size is not None else () if out is None else out.shape
    dtype = dtypes.as_dtype(dtype if dtype is not None else dtypes.int64 if out is None else out.dtype)
    if dtype in (dtypes.int32, dtypes.int64):
        return family["_npi_random_randint"](low, high, size, dtype, ctx=ctx, out=out, **options)
    largest = dtypes.largest_exact_integer(dtype)
    fits = not dtypes.is_float(dtype) and (-largest - 1 if dtype.kind == "i" else 0) <= low and high <= largest + 1
    require_value(fits, f"randint: {dtype} must be an integer dtype that holds [{low}, {high}).")
    return family["cast"](randint(family, low, high, size, ctx=ctx, **options), dtype, out=out)


@front_end("np.random.choice")
def choice(
    family: Family,
    a: Any,
    size: Any = None,
    replace: bool = True,
    p: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw integers below `a`, or rows of the array `a`: all alike, or in proportion to `p`."""
    chances = [] if p is None else [as_doubles(family, p)]
    options |= {"size": size, "replace": replace, "weighted": p is not None, "ctx": ctx}
    if isinstance(a, numbers.Integral):
        return family["_npi_choice"](*chances, a=a, out=out, **options)
    a = family.convert(a)
    return family["take"](a, family["_npi_choice"](a, *chances, a=None, **options), out=out)


@front_end("np.random.multinomial")
def multinomial(family: Family, n: int, pvals: Any, size: Any = None, **options: Any) -> Any:
    """Draw how many of `n` trials fall in each class. The last class has the probability that the others leave."""
    if is_array(pvals):
        return family["_npi_multinomial"](pvals, n=n, size=size, **options)
    require_value(all(map(is_number, pvals)), "multinomial: pvals must be a vector of numbers.")
    return family["_npi_multinomial"](n=n, pvals=list(pvals), size=size, **options)


@front_end("np.random.shuffle")
def shuffle(family: Family, x: Any) -> None:
    """Put the rows of an array in random order, in place."""
    family["_npi_shuffle"](x, out=x)


@front_end("np.random.permutation")
def permutation(family: Family, x: Any) -> Any:
    """Return the rows of an array, or the integers below a number, in random order."""
    return choice(family, x, x, False) if isinstance(x, numbers.Integral) else family["_npi_shuffle"](family.convert(x))


@front_end("npx.random.bernoulli")
def bernoulli(
    family: Family,
    prob: Any = None,
    logit: Any = None,
    size: Any = None,
    dtype: Any = None,
    ctx: Any = None,
    out: Any = None,
    **options: Any,
) -> Any:
    """Draw 1 with probability `prob`, or with the odds whose logarithm is `logit`, and else 0."""
    require_value((prob is None) != (logit is None), "bernoulli takes either prob or logit.")
    parameter, unused = ({"prob": prob}, "logit") if logit is None else ({"logit": logit}, "prob")
    options |= {unused: None, "is_logit": prob is None}
    dtype = dtype if out is not None else or_default_float(dtype)
    return _draw(family, "bernoulli", parameter, size, dtype=dtype, ctx=ctx, out=out, **options)


@front_end("npx.random.multinomial")
def multinomial_for_each(family: Family, n: Any, p: Any, shape: Any = None, dtype: Any = None, **options: Any) -> Any:
    """For each distribution on the last axis of `p`, draw `shape` times how many of `n` trials fall in each class."""
    return family["_npx__random_multinomial"](n, p, shape=shape, dtype=dtype, **options)
