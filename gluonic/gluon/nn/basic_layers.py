"""Containers, and the layers that have no window. The normalizations are here too, as they are in MXNet."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from gluonic import ndarray as nd
from gluonic import numpy as np
from gluonic import numpy_extension as npx
from gluonic._base.dtypes import as_dtype
from gluonic.gluon.base_block import Block
from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.nn._common import _declare, _size
from gluonic.gluon.nn.activations import _optional_activation
from gluonic.gluon.nn.normalization import BatchNorm, BatchNormReLU, GroupNorm, InstanceNorm, LayerNorm, SyncBatchNorm
from gluonic.util import api_level, is_np_array

__all__ = [
    "BatchNorm",
    "BatchNormReLU",
    "Concatenate",
    "Dense",
    "Dropout",
    "Embedding",
    "Flatten",
    "GroupNorm",
    "HybridConcatenate",
    "HybridLambda",
    "HybridSequential",
    "Identity",
    "InstanceNorm",
    "Lambda",
    "LayerNorm",
    "Sequential",
    "SyncBatchNorm",
]


class _Chain(Block):
    """Children that run one after another."""

    def add(self, *blocks: Block) -> None:
        """Append blocks."""
        for block in blocks:
            self.register_child(block)

    def __len__(self) -> int:
        return len(self._children)

    def __iter__(self) -> Iterator[Block]:
        return iter(list(self._children.values()))

    def __getitem__(self, key: int | slice) -> Any:
        """Return a child, or for a slice a chain of the very same children."""
        chosen = list(self._children.values())[key]
        if not isinstance(chosen, list):
            return chosen
        takes_prefix = not {"prefix", "kwargs"}.isdisjoint(inspect.signature(type(self)).parameters)
        part = type(self)(prefix=self._prefix) if takes_prefix else type(self)()
        part._children.clear()  # a subclass may have filled itself
        part.add(*chosen)
        return part

    def _run_in_turn(self, x: Any, args: Sequence[Any]) -> Any:
        if not args and api_level() == 1:  # 1.9.1 hands a list on as one input, where 2.0 spreads it
            for block in self._children.values():
                x = block(x)
            return x
        for block in self._children.values():
            out = block(x, *args)
            x, *args = out if isinstance(out, list | tuple) else [out]
        return (x, *args) if args else x


class Sequential(_Chain):
    """Runs its children in order, each on the output of the last."""

    def forward(self, x: Any, *args: Any) -> Any:
        return self._run_in_turn(x, args)

    def hybridize(self, active: bool = True, **kwargs: Any) -> None:
        """Compile each child on its own."""
        if active and self._children and all(isinstance(child, HybridBlock) for child in self._children.values()):
            warnings.warn(
                "All these layers are HybridBlocks: a HybridSequential would compile them as one.", stacklevel=2
            )
        super().hybridize(active, **kwargs)


class HybridSequential(_Chain, HybridBlock):
    """Runs its children in order, each on the output of the last. `hybridize()` compiles them as one."""

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        return self._run_in_turn(x, args)


class _Branches(_Chain):
    """Children that all run on the same input."""

    def __init__(self, axis: int = -1, prefix: str | None = None, params: Any = None) -> None:
        super().__init__(prefix, params)
        self.axis = axis

    def __getitem__(self, key: int | slice) -> Any:
        part = super().__getitem__(key)
        if isinstance(key, slice):
            part.axis = self.axis
        return part

    def _joined(self, F: Any, x: Any) -> Any:
        if not self._children:
            raise ValueError(f"{type(self).__name__} has no outputs to join: add() its branches first.")
        return F.concat(*(block(x) for block in self._children.values()), dim=self.axis)


class Concatenate(_Branches, Sequential):
    """Runs each child on the input, and joins the outputs along `axis`."""

    def forward(self, x: Any) -> Any:
        return self._joined(nd, x)


class HybridConcatenate(_Branches, HybridSequential):
    """Runs each child on the input, and joins the outputs along `axis`. `hybridize()` compiles them as one."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self._joined(F, x)


class Identity(HybridBlock):
    """Returns its input, as the shortcut among the branches of a `Concatenate`."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return x


class Dense(HybridBlock):
    """`activation(x @ weight.T + bias)`, over all axes but the first, or without `flatten` over the last."""

    def __init__(
        self,
        units: int,
        activation: str | None = None,
        use_bias: bool = True,
        flatten: bool = True,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        bias_initializer: Any = "zeros",
        in_units: int = 0,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._units, self._in_units, self._flatten = units, in_units, flatten
        self.weight = _declare(self, "weight", (units, in_units), weight_initializer, dtype=dtype)
        self.bias = _declare(self, "bias", (units,), bias_initializer, dtype=dtype) if use_bias else None
        with self.name_scope():
            self.act = _optional_activation(activation)

    def hybrid_forward(self, F: Any, x: Any, weight: Any, bias: Any = None) -> Any:
        out = F.FullyConnected(
            x, weight, bias, num_hidden=self._units, no_bias=bias is None, flatten=self._flatten, name="fwd"
        )
        return out if self.act is None else self.act(out)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({_size(self.weight, 1)} -> {_size(self.weight, 0)}, {self.act or 'linear'})"


class Dropout(HybridBlock):
    """In training, zeroes a share `rate` of the elements and scales the rest up. One draw serves all along `axes`."""

    def __init__(self, rate: float, axes: tuple[int, ...] = (), **kwargs: Any) -> None:
        if not 0 <= rate <= 1:
            raise ValueError(f"Dropout: rate is {rate}: it must lie between 0 and 1.")
        super().__init__(**kwargs)
        self._rate, self._axes = rate, axes

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Dropout(x, p=self._rate, axes=self._axes, name="fwd") if self._rate else F.identity(x)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(p = {self._rate}, axes={self._axes})"


class Embedding(HybridBlock):
    """Replaces each index with a row of a learned table."""

    def __init__(
        self,
        input_dim: int,
        output_dim: int,
        dtype: Any = "float32",
        weight_initializer: Any = None,
        sparse_grad: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim, "dtype": dtype, "sparse_grad": sparse_grad}
        storage = "row_sparse" if sparse_grad else "default"
        shape = (input_dim, output_dim)
        self.weight = _declare(self, "weight", shape, weight_initializer, dtype=dtype, grad_stype=storage)

    def cast(self, dtype: Any) -> None:
        self._kwargs["dtype"] = as_dtype(dtype).name
        super().cast(dtype)

    def hybrid_forward(self, F: Any, x: Any, weight: Any) -> Any:
        return F.Embedding(x, weight, name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        return "{}({input_dim} -> {output_dim}, {dtype})".format(type(self).__name__, **self._kwargs)


class Flatten(HybridBlock):
    """Merges all axes but the first."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Flatten(x)

    def __repr__(self) -> str:
        return type(self).__name__


class Lambda(Block):
    """Wraps a function, or an operator given by name, as a block."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _checked_name(function)
        self._func_impl = function

    def forward(self, *args: Any) -> Any:
        function = self._func_impl
        return (_operator(nd, function) if isinstance(function, str) else function)(*args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"


class HybridLambda(HybridBlock):
    """Wraps an operator given by name, 1.9.1's `function(F, x, ...)` or 2.0's `function(x, ...)` as a block."""

    def __init__(self, function: str | Callable[..., Any], prefix: str | None = None) -> None:
        super().__init__(prefix=prefix)
        self._func_name = _checked_name(function)
        self._func = function
        self._signature = None if isinstance(function, str) else _positional_names(function)

    def hybrid_forward(self, F: Any, x: Any, *args: Any) -> Any:
        if isinstance(self._func, str):
            return _operator(F, self._func)(x, *args)
        return self._func(F, x, *args) if self._wants_namespace(1 + len(args)) else self._func(x, *args)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self._func_name})"

    def _wants_namespace(self, inputs: int) -> bool:
        if self._signature is None:  # it takes any number of arguments
            return api_level() == 1
        return self._signature[:1] == ["F"] or len(self._signature) > inputs


def _positional_names(function: Callable[..., Any]) -> list[str] | None:
    """Name the arguments that a function cannot do without, or return None if its signature does not tell."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:
        return None
    positional = [each for each in parameters if each.kind in (each.POSITIONAL_ONLY, each.POSITIONAL_OR_KEYWORD)]
    return [each.name for each in positional if each.default is each.empty] if positional else None


def _checked_name(function: str | Callable[..., Any]) -> str:
    if isinstance(function, str):
        _operator(nd, function)
        return function
    if not callable(function):
        raise ValueError(f"A lambda block takes a function or the name of an operator, not {function!r}.")
    return getattr(function, "__name__", type(function).__name__)


def _operator(F: Any, name: str) -> Any:
    """Find an operator by name, in the current flavour if it has one of that name."""
    numpy_like = (np, npx) if F is nd else (getattr(F, "np", None), getattr(F, "npx", None))
    for namespace in (*numpy_like, F) if is_np_array() else (F, *numpy_like):
        if callable(function := getattr(namespace, name, None)):
            return function
    raise ValueError(f"There is no operator named {name!r}: check the spelling, or pass a function.")
