"""Values and primitives: the language that operators are written in. `_ext/graph.pyx` holds the graph they build."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

from gluonic import _primitives as p
from gluonic._base.dtypes import DType
from gluonic._base.errors import MXNetError, MXNetShapeError
from gluonic._ext.graph import Primitive as Primitive
from gluonic._ext.graph import Typed, set_value_class

Shape: TypeAlias = tuple[int, ...]
Type: TypeAlias = tuple[Shape, DType]
Rule: TypeAlias = Callable[..., Any]


class Value(Typed):
    """An array that has a shape and a dtype, but no data yet. Operating on it builds the primitive graph."""

    __slots__ = ()

    def __repr__(self) -> str:
        return f"{self.dtype}{list(self.shape)}"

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


set_value_class(Value)


@functools.cache
def _moved(rank: int, source: int, destination: int) -> Shape | None:
    """Return the order of the axes after a move, unless that changes nothing."""
    axes = list(range(rank))
    axes.insert(destination % rank, axes.pop(source))
    return None if axes == sorted(axes) else tuple(axes)


def no_gradient(*inputs: Any, **attrs: Any) -> tuple[()]:
    return ()


def common_dtype(*values: Value, among: Sequence[DType] | None = None) -> DType:
    """Return the one dtype of a strict primitive's operands. Promotion is the operator's job."""
    dtype = values[0].dtype
    for value in values:
        if value.dtype != dtype or (among is not None and dtype not in among):
            allowed = "" if among is None else f" among {', '.join(map(str, among))}"
            raise MXNetError(f"expected one dtype{allowed}, got {', '.join(str(value.dtype) for value in values)}.")
    return dtype
