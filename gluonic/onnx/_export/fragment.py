"""The ONNX nodes that one operator turns into, for operands of fixed shapes."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from gluonic import _primitives as p
from gluonic._base.dtypes import DType
from gluonic._compiler.graph import Graph
from gluonic._formats.reader import HostArray
from gluonic._primitives import Node, Primitive, Type, Value

OPSET = 17

# An input of an ONNX node: a value, the name of a tensor, a constant, or None for one that is left out.
Operand: TypeAlias = Value | str | HostArray | None
# `rule(fragment, out, *inputs, **attrs)` gives a name or a value for each output. `out` is the first one's type.
Rule: TypeAlias = Callable[..., Any]
Described: TypeAlias = tuple[str, DType, Sequence[int | str | None]]  # a name, and sizes that are fixed, named or open

LOWERINGS: dict[Primitive, Rule] = {}
# These wait until a node reads them. Most never are: transposes cancel, and ONNX broadcasts by itself.
_DEFERRED = {p.transpose, p.broadcast, p.reshape, p.literal, p.scalar}


class Unconvertible(Exception):
    """Why an operator has no ONNX form, in words that follow its name."""


class Step(NamedTuple):
    """An ONNX node. An attribute may be a dtype or a `Body`."""

    op: str
    inputs: tuple[str, ...]
    outputs: tuple[str, ...]
    attrs: dict[str, Any]


class Body(NamedTuple):
    """A graph inside a node. It sees the tensors around it."""

    inputs: Sequence[Described]
    steps: list[Step]
    outputs: Sequence[Described]


def lowers(*primitives: Primitive) -> Callable[[Rule], Rule]:
    def register(rule: Rule) -> Rule:
        LOWERINGS.update(dict.fromkeys(primitives, rule))
        return rule

    return register


def integers(numbers: Iterable[int]) -> HostArray:
    return np.array(list(numbers), np.int64)


def unstretched(value: Value) -> Value:
    """Return what a broadcast was made of."""
    while node := value.made_by(p.broadcast):
        value = node.inputs[0]
    return value


def uniform_value(value: Value) -> HostArray | None:
    """Return the number that fills a value, if one is known to."""
    known = p.known_value(unstretched(value))
    return known.reshape(()) if known is not None and known.size == 1 else None


class Fragment:
    """Collects steps and constants. Their names depend on nothing but the prefix and their order."""

    def __init__(self, prefix: str) -> None:
        self.steps: list[Step] = []
        self.constants: dict[str, HostArray] = {}
        self._names: dict[Value, str] = {}
        self._fresh = (f"{prefix}/{number}" for number in itertools.count())

    def value(self, name: str, type: Type) -> Value:
        """Return a value that stands for a tensor."""
        value = Value(*type)
        self._names[value] = name
        return value

    def node(self, op: str, *inputs: Operand, **attrs: Any) -> str:
        return self.nodes(1, op, *inputs, **attrs)[0]

    def nodes(self, count: int, op: str, *inputs: Operand, **attrs: Any) -> tuple[str, ...]:
        """Add a node with `count` outputs, and return their names."""
        names = tuple(map(self.name, inputs))
        self.steps.append(Step(op, names, tuple(itertools.islice(self._fresh, count)), attrs))
        return self.steps[-1].outputs

    def name(self, operand: Operand) -> str:
        """Return the name of an operand's tensor, after adding whatever computes it."""
        if operand is None or isinstance(operand, str):
            return operand or ""
        if not isinstance(operand, Value):
            self.constants[name := next(self._fresh)] = np.asarray(operand)
            return name
        if operand not in self._names:
            if operand.node is None:  # the body of an eager operator gives only the types of its results
                raise Unconvertible("with these inputs it depends on their contents")
            (lowered,) = self.lowered([operand])
            self._names[operand] = self.name(
                self._applied(lowered.node, lowered.node.inputs)[0] if lowered.node else lowered
            )
        return self._names[operand]

    def lowered(self, values: Sequence[Value]) -> list[Value]:
        """Add the nodes behind the values. Return tensors, or deferred views of them."""
        new: dict[Value, Value] = {}
        for node in Graph((), values).nodes:
            inputs = [new.get(x, x) for x in node.inputs]
            if node.primitive in _DEFERRED:
                outputs = node.outputs if inputs == list(node.inputs) else node.with_inputs(inputs)
            else:
                outputs = self._applied(node, inputs)
            new.update(zip(node.outputs, outputs, strict=False))
        return [new.get(value, value) for value in values]

    def _applied(self, node: Node, inputs: Sequence[Value]) -> list[Value]:
        is_unary = node.primitive in (p.cast, p.elementwise) and len(inputs) == 1
        if not any(out.size for out in node.outputs):  # runtimes differ on empty arrays, and need not see this one made
            results = [self.name(np.zeros(*out.type)) for out in node.outputs]
        elif is_unary and (transpose := inputs[0].made_by(p.transpose)):  # keep it last, where it may cancel
            results = p.transpose(node.primitive(*transpose.inputs, **node.attrs), **transpose.attrs)
        elif node.primitive in LOWERINGS:
            results = LOWERINGS[node.primitive](self, node.outputs[0], *inputs, **node.attrs)
        elif node.primitive.decomposed:
            results = node.primitive.decomposed(*inputs, **node.attrs)
        else:
            raise Unconvertible(f"ONNX has nothing like its primitive {node.primitive.name}")
        pairs = zip([results] if isinstance(results, str | Value) else results, node.outputs, strict=False)
        return self.lowered([self.value(x, like.type) if isinstance(x, str) else x for x, like in pairs])
