"""Values, nodes and primitives: the language that operators are written in."""

from __future__ import annotations

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from gluonic import _primitives as p
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError, MXNetShapeError

Shape: TypeAlias = tuple[int, ...]
Type: TypeAlias = tuple[Shape, DType]
Rule: TypeAlias = Callable[..., Any]

_serials = itertools.count()


class _Provenance:
    """The operator that new nodes are put down to. Only profiles show it, so threads may share it."""

    operator = ""


provenance = _Provenance()


class Value:
    """An array that has a shape and a dtype, but no data yet. Operating on it builds the primitive graph."""

    __slots__ = ("dtype", "node", "shape")

    def __init__(self, shape: Shape, dtype: DType, node: Node | None = None) -> None:
        self.shape, self.dtype, self.node = shape, dtype, node

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def type(self) -> Type:
        return self.shape, self.dtype

    def made_by(self, primitive: Primitive) -> Node | None:
        return self.node if self.node is not None and self.node.primitive is primitive else None

    def expect_shape(self, shape: Shape, name: str, reason: str) -> Value:
        """Check the shape. Where it is not known yet, as for a deferred parameter, this deduces it."""
        if self.shape != shape:
            raise MXNetShapeError(f"{name} has shape {self.shape}, expected {shape}: {reason}")
        return self

    def settle_axis(self, axis: int, other: Value, other_axis: int) -> None:
        """Where the size of an axis is not known yet, take it from an axis of another value. A vector's is any axis."""

    def astype(self, dtype: DType) -> Value:
        return self if self.dtype == dtype else p.cast(self, dtype=dtype)

    def reshape(self, *shape: int) -> Value:
        return p.reshape(self, shape=shape)

    def flatten(self) -> Value:
        return self.reshape(self.size)

    def as_matrix(self, split: int) -> Value:
        """Merge the axes before `split` into rows, and the rest into columns."""
        return self.reshape(math.prod(self.shape[:split]), math.prod(self.shape[split:]))

    def transpose(self, *axes: int) -> Value:
        return p.transpose(self, axes=axes)

    def move_axis(self, source: int, destination: int) -> Value:
        axes = _moved(len(self.shape), source, destination)
        return p.transpose(self, axes=axes) if axes else self

    @property
    def T(self) -> Value:
        """The last two axes swapped."""
        return self.move_axis(-1, -2)

    def broadcast_to(self, shape: Shape) -> Value:
        return p.broadcast(self, shape=shape)

    def __add__(self, other: Value | float) -> Value:
        return p.f.add(self, other)

    def __radd__(self, other: float) -> Value:
        return p.f.add(other, self)

    def __sub__(self, other: Value | float) -> Value:
        return p.f.subtract(self, other)

    def __rsub__(self, other: float) -> Value:
        return p.f.subtract(other, self)

    def __mul__(self, other: Value | float) -> Value:
        return p.f.multiply(self, other)

    def __rmul__(self, other: float) -> Value:
        return p.f.multiply(other, self)

    def __truediv__(self, other: Value | float) -> Value:
        return p.f.divide(self, other)

    def __rtruediv__(self, other: float) -> Value:
        return p.f.divide(other, self)

    def __neg__(self) -> Value:
        return p.f.negative(self)

    def __matmul__(self, other: Value) -> Value:
        if self.ndim <= 3:
            return p.matmul(self, other)
        a, b = (x.reshape(math.prod(x.shape[:-2]), *x.shape[-2:]) for x in (self, other))
        return p.matmul(a, b).reshape(*self.shape[:-1], other.shape[-1])


@functools.cache
def _moved(rank: int, source: int, destination: int) -> Shape | None:
    """Return the order of the axes after a move, unless that changes nothing."""
    axes = list(range(rank))
    axes.insert(destination % rank, axes.pop(source))
    return None if axes == sorted(axes) else tuple(axes)


class Node:
    """One application of a primitive. A node is made after its inputs, so serial order is a valid order to run in."""

    __slots__ = ("attrs", "inputs", "operator", "outputs", "primitive", "serial")

    def __init__(
        self, primitive: Primitive, inputs: Sequence[Value], attrs: dict[str, Any], types: Sequence[Type]
    ) -> None:
        self.primitive, self.inputs, self.attrs, self.serial = primitive, inputs, attrs, next(_serials)
        self.operator = provenance.operator
        self.outputs = [Value(*types[0], self)] if len(types) == 1 else [Value(*each, self) for each in types]

    def with_inputs(self, inputs: Sequence[Value]) -> Sequence[Value]:
        """Apply the same primitive to other inputs of the same types."""
        shortcut = self.primitive.shortcut_rule and self.primitive.shortcut_rule(*inputs, **self.attrs)
        if shortcut:
            return [shortcut]
        return Node(self.primitive, inputs, self.attrs, [(x.shape, x.dtype) for x in self.outputs]).outputs


class Primitive:
    """A strict operation that a back end can run. Decorate its type rule, which returns a Type or a list of them."""

    def __init__(self, type_rule: Rule, name: str | None = None) -> None:
        self.name, self.type_rule, self.__doc__ = name or type_rule.__name__, type_rule, type_rule.__doc__
        self.vjp_rule: Rule | None = None
        self.shortcut_rule: Rule | None = None
        self.decomposed: Rule | None = None

    def __repr__(self) -> str:
        return self.name

    def __call__(self, *inputs: Value, **attrs: Any) -> Any:
        types = self.type_rule(*inputs, **attrs)
        if isinstance(types, list):
            return Node(self, inputs, attrs, types).outputs
        shortcut = self.shortcut_rule and self.shortcut_rule(*inputs, **attrs)
        return shortcut or Node(self, inputs, attrs, [types]).outputs[0]

    def vjp(self, rule: Rule) -> Rule:
        """Give `rule(grad, out, *inputs, **attrs)`, which returns a gradient or None for each of the first inputs.

        With several outputs, `grad` and `out` are lists, and a gradient may be None. Only what the rule's results use
        is saved for backward, and only the gradients that are wanted are computed.
        """
        self.vjp_rule = rule
        return rule

    def shortcut(self, rule: Rule) -> Rule:
        """Give `rule(*inputs, **attrs)`, which returns a cheaper equal of the result, or None."""
        self.shortcut_rule = rule
        return rule

    def decomposition(self, rule: Rule) -> Rule:
        """Give the primitive in terms of simpler ones: its kernel's test oracle, and its derivative if it has none."""
        self.decomposed = rule
        return rule


def no_gradient(*inputs: Any, **attrs: Any) -> tuple[()]:
    return ()


def common_dtype(*values: Value, among: Sequence[DType] | None = None) -> DType:
    """Return the one dtype of a strict primitive's operands. Promotion is the operator's job."""
    dtype = values[0].dtype
    if any(value.dtype != dtype for value in values) or (among is not None and dtype not in among):
        allowed = "" if among is None else f" among {', '.join(map(str, among))}"
        raise MXNetError(f"expected one dtype{allowed}, got {', '.join(str(value.dtype) for value in values)}.")
    return dtype
