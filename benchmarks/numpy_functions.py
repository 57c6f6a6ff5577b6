"""The functions of `np` beside NumPy's, on float32 arrays of 4 million elements. Each step waits for its result."""

import functools
from collections.abc import Callable
from typing import Any

import numpy
import workloads as spec

PREFIX = "np."
MATRIX, CUBE = (2000, 2000), (200, 100, 200)
UNARY = """
    abs negative sign square reciprocal sqrt cbrt exp expm1 log log2 log10 log1p sin cos tan arcsin arccos arctan sinh
    cosh tanh arcsinh arctanh degrees floor rint around isnan isfinite logical_not nan_to_num
""".split()  # noqa: SIM905
BINARY = """
    add subtract multiply divide floor_divide mod fmod power maximum fmin arctan2 hypot copysign logaddexp greater equal
    logical_and isclose
""".split()  # noqa: SIM905
REDUCTIONS = ("sum", "prod", "mean", "max", "argmax", "all", "any", "var", "cumsum")


class Operands:
    """Numbers between 0.1 and 0.9, and random indices. Each is made when a function first names it."""

    def __init__(self, np: Any) -> None:
        self._np, self._rng = np, numpy.random.default_rng(0)

    def _floats(self, shape: tuple[int, ...], low: float = 0.1, high: float = 0.9) -> Any:
        return self._np.array(self._rng.uniform(low, high, shape), dtype="float32")

    def _indices(self, size: int) -> Any:
        return self._np.array(self._rng.integers(size, size=size), dtype="int64")

    x = functools.cached_property(lambda self: self._floats(MATRIX))
    y = functools.cached_property(lambda self: self._floats(MATRIX))
    cube = functools.cached_property(lambda self: self._floats(CUBE, 0.999, 1.001))  # so that products stay normal
    flat = functools.cached_property(lambda self: self.x.reshape(-1))
    row = functools.cached_property(lambda self: self._floats(MATRIX[1:]))
    mask = functools.cached_property(lambda self: self.x > 0.5)
    rows = functools.cached_property(lambda self: self._indices(MATRIX[0]))
    places = functools.cached_property(lambda self: self._indices(self.x.size))


def eight_operators(np: Any, x: Any, y: Any) -> Any:
    return np.sqrt(np.abs((x * y + 0.5) * x - y / 3))


def chain(np: Any, given: Operands) -> Any:
    return (eight_operators if np is numpy else hybridized_chain())(np, given.x, given.y)


@functools.cache
def hybridized_chain() -> Callable[..., Any]:
    from gluonic import gluon, np

    block = gluon.nn.HybridLambda(lambda F, x, y: eight_operators(np, x, y))
    block.hybridize()
    return lambda np, x, y: block(x, y)


def unary(name: str) -> Callable[..., Any]:
    return lambda np, given: getattr(np, name)(given.x)


def binary(name: str) -> Callable[..., Any]:
    return lambda np, given: getattr(np, name)(given.x, given.y)


def reduction(name: str, axis: int | None) -> Callable[..., Any]:
    return lambda np, given: getattr(np, name)(given.cube, axis=axis)


def transposing(operand: str, axes: tuple[int, ...]) -> Callable[..., Any]:
    def copy(np: Any, given: Operands) -> Any:
        transposed = getattr(given, operand).transpose(axes)
        return transposed.copy() if np is numpy else transposed  # ours is a copy already

    return copy


GROUPS: dict[str, dict[str, Callable[..., Any]]] = {
    "ufuncs": {
        **{name: unary(name) for name in UNARY},
        **{name: binary(name) for name in BINARY},
        "x * 2": lambda np, given: given.x * 2,
        "x ** 2": lambda np, given: given.x**2,
        "x ** 0.5": lambda np, given: given.x**0.5,
        "x + row": lambda np, given: given.x + given.row,
        "clip": lambda np, given: np.clip(given.x, 0.25, 0.75),
        "where": lambda np, given: np.where(given.mask, given.x, given.y),
    },
    "reductions": {f"{name} axis={axis}": reduction(name, axis) for name in REDUCTIONS for axis in (None, 0, 1, 2)},
    "transposing copies": {
        "transpose": transposing("x", (1, 0)),
        **{f"transpose {axes}": transposing("cube", axes) for axes in ((0, 2, 1), (1, 0, 2), (1, 2, 0), (2, 1, 0))},
    },
    "take": {
        "take axis=0": lambda np, given: np.take(given.x, given.rows, axis=0),
        "take axis=1": lambda np, given: np.take(given.x, given.rows, axis=1),
        "take flat": lambda np, given: np.take(given.flat, given.places),
        "x[rows]": lambda np, given: given.x[given.rows],
        "x[:, rows]": lambda np, given: given.x[:, given.rows],
        "x[mask]": lambda np, given: given.x[given.mask],
    },
    "hybridized chain": {"eight operators": chain},
}


def prepare(workload: str, variant: str) -> spec.Job:
    name = workload.removeprefix(PREFIX)
    function = next(group[name] for group in GROUPS.values() if name in group)
    if variant == "numpy":
        return spec.Job(functools.partial(function, numpy, Operands(numpy)))
    from gluonic import np

    given = Operands(np)
    return spec.Job(lambda: function(np, given).wait_to_read())
