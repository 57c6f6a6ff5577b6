"""Primitives that have no array inputs: constants, run-time scalars, ranges and random numbers."""

import functools
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._primitives.core import Primitive, Shape, Type, Value


@Primitive
def literal(*, data: bytes, shape: Shape, dtype: DType) -> Type:
    """An array that is part of the plan."""
    return shape, dtype


def constant(value: Any, dtype: DType) -> Value:
    is_number = type(value) is int or (type(value) is float and value != 0)  # as a key, -0.0 would equal 0.0
    data, shape = (_encoded_number if is_number else _encoded)(value, dtype)
    return literal(data=data, shape=shape, dtype=dtype)


def _encoded(value: Any, dtype: DType) -> tuple[bytes, Shape]:
    with np.errstate(all="ignore"):
        array = np.asarray(value).astype(dtype)
    return array.tobytes(), array.shape


_encoded_number = functools.lru_cache(maxsize=1024, typed=True)(_encoded)


def full(shape: Shape, value: float, dtype: DType) -> Value:
    return constant(value, dtype).broadcast_to(shape)


def known_value(value: Value) -> np.ndarray | None:
    node = value.made_by(literal)
    return None if node is None else np.frombuffer(node.attrs["data"], value.dtype).reshape(value.shape)


@Primitive
def scalar(*, word: int, shape: Shape, dtype: DType) -> Type:
    """Numbers that each call brings along, in 8-byte words, so that their values are no part of the plan's key."""
    return shape, dtype


@Primitive
def iota(*, size: int) -> Type:
    return (size,), dtypes.int64


@dataclass
class Words:
    """Counts the run-time words of the call being compiled: its scalars, then two for each random draw."""

    scalars: int = 0
    draws: int = 0


current_words: ContextVar[Words | None] = ContextVar("current_words", default=None)


def random_state() -> Value:
    """Return the generator's key and count for one draw."""
    words = current_words.get() or Words()  # shape inference runs operators without compiling them
    words.draws += 1
    return scalar(word=words.scalars + 2 * (words.draws - 1), shape=(2,), dtype=dtypes.uint64)


@Primitive
def uniform(state: Value, *, shape: Shape, dtype: DType) -> Type:
    """Random numbers in [0, 1)."""
    return shape, dtype


@Primitive
def normal(state: Value, *, shape: Shape, dtype: DType) -> Type:
    return shape, dtype


@Primitive
def random_integers(state: Value, span: Value, *, shape: Shape) -> Type:
    """Random numbers in [0, span)."""
    return shape, dtypes.uint64


@Primitive
def permutation(state: Value, *, size: int) -> Type:
    return (size,), dtypes.int64
