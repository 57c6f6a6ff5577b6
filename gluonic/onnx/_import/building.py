"""What the rules work with: ONNX's tensors, and a builder of operators."""

from __future__ import annotations

import json
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic import symbol as sym
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._formats.reader import HostArray
from gluonic._graph import nodes
from gluonic._graph.cached import graph_function
from gluonic.onnx._common import Names
from gluonic.onnx._import.sizes import Formula, encoded, has_formulas
from gluonic.symbol.symbol import SYM, Symbol

# `rule(builder, *inputs, **attributes)` gives a symbol, an array or a tensor for each output. Its parameters have
# ONNX's names, so one that was an attribute in early opsets and is an input now arrives either way.
Rule = Callable[..., Any]
RULES: dict[str, Rule] = {}


class Unsupported(Exception):
    """Why a node cannot be imported, in words that follow its operator's name."""


def converts(ops: str) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        RULES.update(dict.fromkeys(ops.split(), rule))
        return rule

    return register


def supported(condition: object, what: str) -> None:
    if not condition:
        raise Unsupported(f"{what} is not supported")


@dataclass(eq=False)
class Tensor:
    """`host` has the contents, if they are known or are formulas. Such a tensor gets its symbol when it needs one."""

    name: str
    dtype: DType
    shape: tuple[int | None, ...] | None
    symbol: Symbol | None = None
    host: HostArray | None = None
    is_weight: bool = False

    @property
    def rank(self) -> int:
        supported(self.shape is not None, "an input of unknown rank")
        return len(self.shape or ())

    @property
    def fixed_shape(self) -> tuple[int, ...]:
        supported(self.shape is not None and None not in self.shape, "a weight of unknown shape")
        return tuple(size or 0 for size in self.shape or ())

    @property
    def is_constant(self) -> bool:
        return self.host is not None and self.host.dtype != object


class Builder:
    """Called with an operator's name, it adds that operator. `opset` and `outputs` describe the node at hand."""

    def __init__(self) -> None:
        self.arrays: dict[str, HostArray] = {}  # of the variables that are not inputs
        self.names = Names()
        self.opset, self.outputs, self.name = 0, 1, ""

    def __call__(self, op: str, *inputs: Any, **attrs: Any) -> Symbol:
        symbols = [None if x is None else self.symbol(x) for x in inputs]
        name = self.names.fresh(f"{self.name}_{op.strip('_').lower()}")
        if not has_formulas(list(attrs.values())):
            return SYM[op](*symbols, name=name, **attrs).as_nd_ndarray()
        arrays = [symbol._entries[0] for symbol in symbols if symbol is not None]
        text = json.dumps({key: encoded(value, arrays) for key, value in attrs.items()})
        return SYM["_gluonic_sized"](*(Symbol([x]) for x in arrays), op=op, attrs=text, inputs=len(inputs), name=name)

    def symbol(self, x: Tensor | Symbol | HostArray) -> Symbol:
        if isinstance(x, Symbol):
            return x
        if not isinstance(x, Tensor):
            x = Tensor(f"{self.name}_constant", x.dtype, x.shape, host=np.asarray(x))
        if x.symbol is None:
            assert x.host is not None
            if not x.is_constant:
                parts = (self.full((1,), number, x.dtype) for number in x.host.flat)
                x.symbol = self("_np_reshape", self("Concat", *parts, dim=0), newshape=x.host.shape)
            elif not (x.host.ndim and x.host.size):  # an old MXNet's files cannot hold these
                x.symbol = self.full(x.host.shape, x.host.item() if x.host.size else 0, x.dtype)
            else:
                rates = {} if x.is_weight else {"lr_mult": 0, "wd_mult": 0}
                self.arrays[name := self.names.fresh(x.name)] = x.host
                x.symbol = sym.var(name, shape=x.host.shape, dtype=x.dtype, **rates)  # type: ignore[arg-type]
        return x.symbol

    def full(self, shape: Any, value: Any, dtype: DType) -> Symbol:
        return self("_npi_full", shape=tuple(shape), value=value, dtype=dtype)

    def cast(self, x: Any, dtype: DType) -> Symbol:
        return self.symbol(x) if isinstance(x, Tensor) and x.dtype == dtype else self("Cast", x, dtype=dtype.name)

    def positions(self, size: Any, rank: int = 1, axis: int = 0, dtype: DType = dtypes.int64) -> Symbol:
        """Return 0, 1, 2 and so on, along one axis among `rank`."""
        counting = self("_arange", start=0, stop=size, dtype=dtype)
        return self("_np_reshape", counting, newshape=tuple(-1 if i == axis % rank else 1 for i in range(rank)))

    def shape(self, x: Tensor) -> list[Any]:
        """Return the sizes: numbers where the model fixes them, and formulas elsewhere."""
        sizes = x.shape if x.rank and x.shape else ()
        return [self.size(x, axis) if size is None else size for axis, size in enumerate(sizes)]

    def size(self, x: Any, axis: int) -> Any:
        return Formula("size", (self.symbol(x)._entries[0], axis))

    def numbers(self, given: Any, what: str, default: Any = None) -> Any:
        """Return an attribute as it is, or an input's elements in a list. They may be formulas."""
        if not isinstance(given, Tensor):
            return default if given is None else given
        if given.host is None:
            raise Unsupported(f"its {what} must follow from constants and shapes")
        return given.host.ravel().tolist()

    def number(self, given: Any, what: str, default: Any = None) -> Any:
        found = self.numbers(given, what, default)
        return (found[0] if found else default) if isinstance(found, list) else found

    def evaluated(self, symbol: Symbol) -> HostArray | None:
        """Return a symbol's contents, unless they depend on an input."""
        variables = nodes.variables(symbol._entries)
        if not all(variable.name in self.arrays for variable in variables):
            return None
        arrays = [nd.array(x, dtype=x.dtype) for x in (self.arrays[variable.name] for variable in variables)]
        return graph_function(variables, symbol._entries, "A constant")(*arrays).asnumpy()
