"""The base of initializers, the plain ones, and those that choose among others."""

from __future__ import annotations

import json
import logging
import math
import re
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic import registry
from gluonic._base.files import FilePath
from gluonic.ndarray.ndarray import NDArray

# The method that fills an array, by the end of its name.
_FILLERS = {
    "weight": "_init_weight",
    "bias": "_init_bias",
    "gamma": "_init_gamma",
    "beta": "_init_beta",
    "min": "_init_zero",
    "max": "_init_one",
    "moving_mean": "_init_zero",
    "moving_var": "_init_one",
    "moving_inv_var": "_init_zero",
    "moving_avg": "_init_zero",
}


class InitDesc(str):
    """A parameter's name, with its attributes. `attrs['__init__']` overrules the initializer that is called."""

    attrs: Mapping[str, Any]
    global_init: Initializer | None

    def __new__(
        cls, name: str, attrs: Mapping[str, Any] | None = None, global_init: Initializer | None = None
    ) -> InitDesc:
        desc = super().__new__(cls, name)
        desc.attrs = attrs or {}
        desc.global_init = global_init
        return desc


class Initializer:
    """The base of initializers. A subclass defines `_init_weight(name, array)`, which writes into the array."""

    # Defaults for a subclass whose constructor does not call this one.
    _kwargs: Mapping[str, Any] = types.MappingProxyType({})
    _verbose = False
    _print_func: Callable[[NDArray], str] | None = None

    def __init__(self, **kwargs: Any) -> None:
        self._kwargs = kwargs

    def set_verbosity(self, verbose: bool = False, print_func: Callable[[NDArray], str] | None = None) -> Initializer:
        """Log each array that is filled, summed up by `print_func` (by default, its root mean square)."""
        self._verbose = verbose
        self._print_func = print_func
        return self

    def dumps(self) -> str:
        """Return the JSON from which `create` builds an equal initializer."""
        return json.dumps([type(self).__name__.lower(), dict(self._kwargs)], default=_as_json)

    def __call__(self, desc: str, arr: NDArray) -> None:
        """Fill `arr` as its name suggests: weights by this initializer's rule, biases with zeros, and so on."""
        if not isinstance(desc, InitDesc):
            desc = InitDesc(desc)
        if desc.global_init is None:
            desc.global_init = self
        if own := desc.attrs.get("__init__"):
            fill = own if isinstance(own, Mixed | Load) else create(own)._init_weight
        else:
            fill = getattr(self, next((name for end, name in _FILLERS.items() if desc.endswith(end)), "_init_default"))
        fill(InitDesc(desc) if fill is own else desc, arr)
        if self._verbose:
            logging.getLogger(__name__).info("Initialized %s: %s", desc, (self._print_func or _root_mean_square)(arr))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Initializer) and type(other) is type(self) and self.dumps() == other.dumps()

    def __hash__(self) -> int:
        return hash(type(self))

    def __repr__(self) -> str:
        arguments = ", ".join(f"{name}={value!r}" for name, value in self._kwargs.items())
        return f"{type(self).__name__}({arguments})"

    def _init_weight(self, name: str, arr: NDArray) -> None:
        raise NotImplementedError(f"{type(self).__name__} must define _init_weight(name, arr).")

    def _init_zero(self, name: str, arr: NDArray) -> None:
        arr[...] = 0

    def _init_one(self, name: str, arr: NDArray) -> None:
        arr[...] = 1

    _init_bias = _init_beta = _init_zero
    _init_gamma = _init_one

    def _init_default(self, name: str, arr: NDArray) -> None:
        raise ValueError(
            f"{self!r} cannot tell how to fill '{name}': end the name in one of {', '.join(_FILLERS)}, "
            "or give the variable its own init=."
        )


def _as_json(value: Any) -> Any:
    if isinstance(value, NDArray):
        value = value.asnumpy()
    if not isinstance(value, np.ndarray | np.generic):
        raise TypeError(f"An initializer with the argument {value!r} cannot be written as JSON.")
    return value.astype(float).tolist()


def _root_mean_square(array: NDArray) -> str:
    return str(np.sqrt(np.mean(array.asnumpy().astype(float) ** 2)))


register = registry.get_register_func(Initializer, "initializer")
alias = registry.get_alias_func(Initializer, "initializer")
create = registry.get_create_func(Initializer, "initializer")


@register
@alias("zeros")
class Zero(Initializer):
    """Zeros."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_zero


@register
@alias("ones")
class One(Initializer):
    """Ones."""

    def __init__(self) -> None:
        super().__init__()

    _init_weight = Initializer._init_one


@register
class Constant(Initializer):
    """One number everywhere, or an array that broadcasts to the parameter's shape."""

    def __init__(self, value: Any) -> None:
        super().__init__(value=value)
        self.value = value

    def dumps(self) -> str:
        if isinstance(self.value, NDArray | np.ndarray):
            self._kwargs = {"value": _as_json(self.value)}
        return super().dumps()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        arr[...] = self.value


@register
class Uniform(Initializer):
    """Uniform draws from `[-scale, scale]`."""

    def __init__(self, scale: float = 0.07) -> None:
        super().__init__(scale=scale)
        self.scale = scale

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw(arr, "uniform", self.scale)


@register
class Normal(Initializer):
    """Normal draws around 0, with the standard deviation `sigma`."""

    def __init__(self, sigma: float = 0.01) -> None:
        super().__init__(sigma=sigma)
        self.sigma = sigma

    def _init_weight(self, name: str, arr: NDArray) -> None:
        _draw(arr, "gaussian", self.sigma)


@register
class Xavier(Initializer):
    """Draws of scale `sqrt(magnitude / fan)`, where the fan counts a unit's inputs, its outputs or their average."""

    def __init__(self, rnd_type: str = "uniform", factor_type: str = "avg", magnitude: float = 3) -> None:
        if rnd_type not in ("uniform", "gaussian"):
            raise ValueError(f"Xavier: rnd_type is {rnd_type!r}: use 'uniform' or 'gaussian'.")
        if factor_type not in ("avg", "in", "out"):
            raise ValueError(f"Xavier: factor_type is {factor_type!r}: use 'avg', 'in' or 'out'.")
        super().__init__(rnd_type=rnd_type, factor_type=factor_type, magnitude=magnitude)
        self.rnd_type = rnd_type
        self.factor_type = factor_type
        self.magnitude = float(magnitude)

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim < 2:
            raise ValueError(
                f"{type(self).__name__} needs two axes or more, but '{name}' has shape {arr.shape}: "
                "give that parameter its own init=."
            )
        outputs, inputs, *window = arr.shape
        units = {"in": inputs, "out": outputs, "avg": (inputs + outputs) / 2}[self.factor_type]
        _draw(arr, self.rnd_type, math.sqrt(self.magnitude / (units * math.prod(window))))


@register
class MSRAPrelu(Xavier):
    """He's normal draws, for a rectifier with the given slope below zero."""

    def __init__(self, factor_type: str = "avg", slope: float = 0.25) -> None:
        super().__init__("gaussian", factor_type, 2 / (1 + slope * slope))
        self._kwargs = {"factor_type": factor_type, "slope": slope}


def _draw(out: NDArray, distribution: str, scale: float) -> None:
    if distribution == "uniform":
        nd.random.uniform(-scale, scale, shape=out.shape, dtype=out.dtype, out=out)
    else:
        nd.random.normal(0, scale, shape=out.shape, dtype=out.dtype, out=out)


class Mixed:
    """Hands each array to the initializer of the first regular expression that matches the start of its name."""

    def __init__(self, patterns: Sequence[str], initializers: Sequence[Callable[[str, NDArray], None]]) -> None:
        if len(patterns) != len(initializers):
            raise ValueError(f"Mixed got {len(patterns)} patterns and {len(initializers)} initializers: pair them up.")
        self.map = list(zip(map(re.compile, patterns), initializers, strict=True))

    def __call__(self, name: str, arr: NDArray) -> None:
        fill = next((fill for pattern, fill in self.map if pattern.match(name)), None)
        if fill is None:
            raise ValueError(f"Mixed has no pattern that matches '{name}': end the patterns with '.*'.")
        fill(name, arr)


class Load:
    """Copies arrays by name from a file or a dict, and leaves the others to `default_init`."""

    def __init__(
        self,
        param: FilePath | Mapping[str, NDArray],
        default_init: Callable[[str, NDArray], None] | None = None,
        verbose: bool = False,
    ) -> None:
        saved = param if isinstance(param, Mapping) else nd.load(param)
        if not isinstance(saved, Mapping):
            raise ValueError(f"Load: the arrays in '{param}' have no names. Pass a file of parameters.")
        self.param = {_without_role(key): array for key, array in saved.items()}
        self.default_init = default_init
        self.verbose = verbose

    def __call__(self, name: str, arr: NDArray) -> None:
        saved = self.param.get(name)
        if saved is not None:
            if saved.shape != arr.shape:
                raise ValueError(f"Load: '{name}' has shape {arr.shape}, but was saved with shape {saved.shape}.")
            arr[...] = saved
        elif self.default_init is not None:
            self.default_init(name, arr)
        else:
            raise ValueError(f"Load has no array named '{name}': pass default_init= to fill those that it lacks.")
        if self.verbose:
            logging.getLogger(__name__).info("Initialized %s by %s", name, "default" if saved is None else "loading")


def _without_role(key: str) -> str:
    """Drop the `arg:` or `aux:` that exported models and checkpoints put before a name."""
    return key[4:] if key.startswith(("arg:", "aux:")) else key
