"""Operands, and the arithmetic that distributions share."""

import math
import numbers
from collections.abc import Callable, Iterable
from functools import cached_property
from typing import Any, TypeAlias

import numpy

from gluonic import numpy as np
from gluonic import numpy_extension as npx
from gluonic._base import dtypes
from gluonic._base.errors import MXNetValueError
from gluonic._ext.modes import current_trace
from gluonic._graph import tracing
from gluonic.gluon._compiled import as_placeholders
from gluonic.ndarray.ndarray import NDArray
from gluonic.symbol.symbol import Symbol

__all__ = [
    "cached_property",
    "constraint_check",
    "digamma",
    "erf",
    "erfinv",
    "gammaln",
    "logit2prob",
    "prob2logit",
    "sample_n_shape_converter",
]

Tensor: TypeAlias = Any  # an `np` array; as an argument also a number, host data or an `nd` array
Size: TypeAlias = int | Iterable[int] | None

KEEP = -2  # in a shape, it stands for what the operand has
EULER = float(numpy.euler_gamma)
LOG_TAU = math.log(math.tau)


def as_array(operand: Tensor) -> Tensor:
    """Return an operand as an `np` array. One that is an array already keeps its memory and its gradient."""
    if isinstance(operand, Symbol):
        if not current_trace():
            raise TypeError("Distributions take symbols only in a hybridized block. Elsewhere, pass arrays.")
        operand = as_placeholders(operand)
    if isinstance(operand, np.ndarray):
        return operand
    if isinstance(operand, NDArray):
        return operand.as_np_ndarray()
    if isinstance(operand, numbers.Real):
        return np.zeros(()) + operand
    with tracing.current(None):  # a trace takes it as a constant
        return np.array(operand)


def as_floats(*operands: Tensor) -> list[Tensor]:
    """Return the operands as arrays of one float dtype: the widest among them, or the default."""
    given = [each if isinstance(each, numbers.Real) else as_array(each) for each in operands]
    arrays = [each for each in given if isinstance(each, NDArray)]
    floats = [array._dtype for array in arrays if dtypes.is_float(array._dtype)]
    dtype = dtypes.promote(*floats) if floats else dtypes.float64 if npx.is_np_default_dtype() else dtypes.float32
    device = arrays[0].context if arrays else None
    return [
        cast(each, dtype) if isinstance(each, NDArray) else np.full((), float(each), dtype, ctx=device)
        for each in given
    ]


def cast(array: Tensor, dtype: Any) -> Tensor:
    return array if array._dtype == dtype else array.astype(dtype)


def as_shape(size: Size) -> tuple[int, ...]:
    return () if size is None else tuple(size) if isinstance(size, Iterable) else (size,)


def with_axes(array: Tensor, count: int) -> Tensor:
    """Append axes of size 1. Unlike a reshape, this leaves an exported graph open to any batch size."""
    for _ in range(count):
        array = np.expand_dims(array, -1)
    return array


def sum_right_most(array: Tensor, ndim: int) -> Tensor:
    return np.sum(array, tuple(range(-ndim, 0))) if ndim else array


def tiny(array: Tensor) -> float:
    """Return the smallest positive normal number of an array's dtype."""
    return float(numpy.finfo(dtypes.float32 if dtypes.is_bfloat16(array._dtype) else array._dtype).tiny)


def inside_unit(array: Tensor) -> Tensor:
    """Move 0 and 1, to which samples round, to their neighbours, where the density is finite."""
    return np.clip(array, tiny(array), 1 - 1 / dtypes.largest_exact_integer(array._dtype))


def softplus(array: Tensor) -> Tensor:
    return npx.activation(array, act_type="softrelu")


def xlogy(x: Tensor, y: Tensor) -> Tensor:
    """Return x log y, which is 0 where both are."""
    return x * np.log(np.where(np.logical_or(x, y), y, 1))


def weighted(weight: Tensor, logarithm: Tensor) -> Tensor:
    """Return the product, which is 0 for a weight of 0 whatever the logarithm."""
    return weight * np.where(np.logical_or(weight, np.isfinite(logarithm)), logarithm, 0)


def log_beta(a: Tensor, b: Tensor) -> Tensor:
    return npx.gammaln(a) + npx.gammaln(b) - npx.gammaln(a + b)


def if_above(degrees: Tensor, least: float, moment: Callable[[Tensor], Tensor], otherwise: Tensor) -> Tensor:
    """Return `moment(degrees)` where it exists. Elsewhere it is not evaluated, which keeps the gradients finite."""
    return np.where(degrees > least, moment(np.where(degrees > least, degrees, least + 1)), otherwise)


def checked(value: Tensor, condition: Tensor, message: str) -> Tensor:
    """Return the value if the condition holds everywhere. A hybridized block finds out when its result is read."""
    if isinstance(condition, NDArray) and current_trace():
        return value * npx.constraint_check(condition, message)
    if not (condition.all() if isinstance(condition, NDArray) else numpy.all(condition)):
        raise MXNetValueError(message)
    return value


def constraint_check() -> Callable[[Tensor, str], Tensor]:
    """Return a function of a condition and a message, which gives 1 or raises ValueError."""
    return lambda condition, err_msg: checked(1.0, condition, err_msg)


def _for_numbers_too(function: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
    def either(value: Tensor) -> Tensor:
        if not isinstance(value, numbers.Real):
            return function(as_array(value))
        with tracing.current(None):
            return function(np.full((), float(value), dtypes.float64)).item()

    return either


def digamma() -> Callable[[Tensor], Tensor]:
    """Return the digamma function, for arrays and numbers."""
    return _for_numbers_too(npx.digamma)


def gammaln() -> Callable[[Tensor], Tensor]:
    """Return the logarithm of the gamma function, for arrays and numbers."""
    return _for_numbers_too(npx.gammaln)


def erf() -> Callable[[Tensor], Tensor]:
    """Return the error function, for arrays and numbers."""
    return _for_numbers_too(npx.erf)


def erfinv() -> Callable[[Tensor], Tensor]:
    """Return the inverse of the error function, for arrays and numbers."""
    return _for_numbers_too(npx.erfinv)


def prob2logit(prob: Tensor, binary: bool = True) -> Tensor:
    """Return the logarithms of the odds, or unless `binary` of the probabilities, which stay 2⁻²³ from 0 and 1."""
    (prob,) = as_floats(prob)
    margin = max(2.0**-23, 1 / dtypes.largest_exact_integer(prob._dtype))
    prob = np.clip(prob, margin, 1 - margin)
    return np.log(prob) - np.log1p(-prob) if binary else np.log(prob)


def logit2prob(logit: Tensor, binary: bool = True) -> Tensor:
    """Return the sigmoid, or unless `binary` the softmax along the last axis."""
    return (npx.sigmoid if binary else npx.softmax)(*as_floats(logit))


def sample_n_shape_converter(size: Size) -> tuple[int, ...] | None:
    """Return the `size` for which a sampler puts these axes before those of its parameters."""
    return None if size is None else (KEEP, *as_shape(size))


class derived:
    """A property that an attribute of the same name overrides: one form of a parameter, computed from another."""

    def __init__(self, compute: Callable[[Any], Tensor]) -> None:
        self._compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> Tensor:
        return self if instance is None else self._compute(instance)


def exactly_one(owner: object, **forms: Tensor) -> dict[str, Tensor]:
    """Return the one form of a parameter that was given, under its name."""
    given = {name: value for name, value in forms.items() if value is not None}
    if len(given) != 1:
        raise ValueError(f"{type(owner).__name__} takes exactly one of {', '.join(forms)}, but got {len(given)}.")
    return given
