"""Attention as one primitive, so that its matrix of scores never leaves the cache, and is not saved for backward.

Queries, keys, values and results are (batch, positions, heads, features). A mask is (batch, heads, queries, keys).
"""

from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.normalization import softmax, softmax_gradient
from gluonic._primitives.products import WIDE_FLOATS


def by_head(x: Value) -> Value:
    """Swap positions and heads."""
    return x.transpose(0, 2, 1, 3)


@Primitive
def attention(queries: Value, keys: Value, values: Value, *mask: Value) -> Type:
    """softmax(queries keys' + mask) values, for each head."""
    return (*queries.shape[:3], values.shape[3]), common_dtype(queries, keys, values, *mask, among=WIDE_FLOATS)


def _weights(queries: Value, keys: Value, mask: tuple[Value, ...]) -> Value:
    return softmax(sum(mask, by_head(queries) @ by_head(keys).T), log=False)


attention.decomposition(lambda queries, keys, values, *mask: by_head(_weights(queries, keys, mask) @ by_head(values)))


@Primitive
def attention_gradient(grad: Value, queries: Value, keys: Value, values: Value, *mask: Value) -> list[Type]:
    return [queries.type, keys.type, values.type]


def _by_scores(grad: Value, weights: Value, values: Value) -> Value:
    return softmax_gradient(by_head(grad) @ by_head(values).T, weights, log=False)


@attention_gradient.decomposition
def _attention_gradient(grad: Value, queries: Value, keys: Value, values: Value, *mask: Value) -> list[Value]:
    weights = _weights(queries, keys, mask)
    by_scores = _by_scores(grad, weights, values)
    return [by_head(a @ by_head(b)) for a, b in ((by_scores, keys), (by_scores.T, queries), (weights.T, grad))]


@attention.vjp
def _attention_vjp(grad: Value, out: Value, queries: Value, keys: Value, values: Value, *mask: Value) -> list[Value]:
    by_mask = [_by_scores(grad, _weights(queries, keys, mask), values) for _ in mask]  # dropped, unless it is learned
    return [*attention_gradient(grad, queries, keys, values, *mask), *by_mask]
