"""Softmax, batch and layer normalization, over the last axis, with their fused gradients."""

from typing import Any

from gluonic._base import dtypes
from gluonic._primitives.core import Primitive, Shape, Type, Value, common_dtype
from gluonic._primitives.indexing import pick, spread
from gluonic._primitives.pointwise import f
from gluonic._primitives.pooling import max_pool, max_unpool, pool_take
from gluonic._primitives.products import WIDE_FLOATS, Geometry
from gluonic._primitives.reductions import mean, reduce
from gluonic._primitives.shaping import concatenate, slice_along, stop_gradient
from gluonic._primitives.sources import full


@Primitive
def softmax(x: Value, *, log: bool) -> Type:
    return x.shape, common_dtype(x, among=WIDE_FLOATS)


@softmax.decomposition
def _softmax(x: Value, *, log: bool) -> Value:
    shifted = x - stop_gradient(reduce("max", x, (-1,)))
    total = reduce("sum", f.exp(shifted), (-1,))
    return shifted - f.log(total) if log else f.exp(shifted) / total


@Primitive
def softmax_gradient(grad: Value, out: Value, *, log: bool) -> Type:
    return out.shape, common_dtype(grad, out)


softmax.vjp(lambda grad, out, x, log: (softmax_gradient(grad, out, log=log),))


@softmax_gradient.decomposition
def _softmax_gradient(grad: Value, out: Value, *, log: bool) -> Value:
    if log:
        return grad - f.exp(out) * reduce("sum", grad, (-1,))
    return out * (grad - reduce("sum", grad * out, (-1,)))


@Primitive
def picked_log_softmax(x: Value, labels: Value) -> Type:
    """The negated cross-entropy of each row, without the matrix of log-probabilities."""
    return pick.type_rule(x, labels)


picked_log_softmax.decomposition(lambda x, labels: pick(softmax(x, log=True), labels))


@Primitive
def picked_log_softmax_gradient(grad: Value, x: Value, labels: Value) -> Type:
    return x.shape, common_dtype(grad, x)


picked_log_softmax.vjp(lambda grad, out, x, labels: (picked_log_softmax_gradient(grad, x, labels),))


@picked_log_softmax_gradient.decomposition
def _picked_log_softmax_gradient(grad: Value, x: Value, labels: Value) -> Value:
    return softmax_gradient(spread(grad, labels, x.shape[1]), softmax(x, log=True), log=True)


@Primitive
def batch_norm(
    x: Value, gamma: Value, beta: Value, *, eps: float, relu: bool = False, pool: Geometry | None = None
) -> list[Type]:
    """Normalize by the batch's statistics, and return them too: (y, mean, biased variance).

    With `pool`, y is max-pooled, and the winners' inputs and positions follow, so backward need not revisit all of x.
    """
    common_dtype(x, gamma, beta, among=WIDE_FLOATS)
    if pool is None:
        return [x.type, gamma.type, gamma.type]
    pooled, winners = max_pool.type_rule(x, geometry=pool)
    return [pooled, gamma.type, gamma.type, pooled, winners]


def _batch_axes(x: Value) -> Shape:
    return tuple(range(x.ndim - 1))


@batch_norm.decomposition
def _batch_norm(
    x: Value, gamma: Value, beta: Value, *, eps: float, relu: bool = False, pool: Geometry | None = None
) -> list[Value]:
    center = mean(x, _batch_axes(x)).flatten()
    variance = mean(f.square(x - center), _batch_axes(x)).flatten()
    y = (x - center) * f.rsqrt(variance + eps) * gamma + beta
    y = f.relu(y) if relu else y
    if pool is None:
        return [y, center, variance]
    y, winners = max_pool(y, geometry=pool)
    return [y, center, variance, pool_take(x, winners, geometry=pool), winners]


@batch_norm.vjp
def _batch_norm_vjp(grad: list[Any], out: list[Value], x: Value, gamma: Value, beta: Value, **how: Any) -> list[Value]:
    dx, dgamma, dbeta = batch_norm_gradient(grad[0] or full(out[0].shape, 0, x.dtype), x, gamma, beta, *out[1:], **how)
    count = x.size // max(gamma.size, 1)
    if grad[1]:
        dx = dx + grad[1] / count
    if grad[2]:
        dx = dx + (x - out[1]) * (2 * grad[2] / count)
    return [dx, dgamma, dbeta]


@Primitive
def batch_norm_gradient(grad: Value, x: Value, gamma: Value, beta: Value, *saved: Value, **how: Any) -> list[Type]:
    return [x.type, gamma.type, beta.type]


@batch_norm_gradient.decomposition
def _batch_norm_gradient(
    grad: Value, x: Value, gamma: Value, beta: Value, center: Value, variance: Value, *winners: Value, **how: Any
) -> list[Value]:
    inverse_std = f.rsqrt(variance + how["eps"])
    normalized = (x - center) * inverse_std
    if winners:
        grad = max_unpool(grad, winners[1], geometry=how["pool"])
    if how.get("relu"):
        grad = f.relu_gradient(grad, normalized * gamma + beta)
    dbeta = reduce("sum", grad, _batch_axes(x)).flatten()
    dgamma = reduce("sum", grad * normalized, _batch_axes(x)).flatten()
    count = x.size // max(gamma.size, 1)
    return [(grad - (dbeta + normalized * dgamma) / count) * (gamma * inverse_std), dgamma, dbeta]


@Primitive
def fixed_norm(x: Value, center: Value, variance: Value, gamma: Value, beta: Value, *, eps: float) -> Type:
    """Normalize by given statistics. It is a primitive so that the compiler can fold it into the product before it."""
    return x.shape, common_dtype(x, center, variance, gamma, beta)


fixed_norm.decomposition(
    lambda x, center, variance, gamma, beta, eps: (x - center) * _gain(variance, gamma, eps) + beta
)


def _gain(variance: Value, gamma: Value, eps: float) -> Value:
    return gamma * f.rsqrt(variance + eps)


@Primitive
def normalized_weight(weight: Value, *statistics: Value, axis: int, eps: float) -> Type:
    """A weight whose results, which lie along `axis`, come out scaled as `fixed_norm` would scale them."""
    return weight.type


@normalized_weight.decomposition
def _normalized_weight(
    weight: Value, _: Value, variance: Value, gamma: Value, *__: Value, axis: int, eps: float
) -> Value:
    return weight * _gain(variance, gamma, eps).reshape(gamma.size, *(1,) * (weight.ndim - 1 - axis))


@Primitive
def normalized_bias(center: Value, *others: Value, eps: float) -> Type:
    """The bias that goes with a `normalized_weight`, from the same statistics and the former bias, if there is one."""
    return center.type


@normalized_bias.decomposition
def _normalized_bias(center: Value, variance: Value, gamma: Value, beta: Value, *bias: Value, eps: float) -> Value:
    return sum(bias, -center) * _gain(variance, gamma, eps) + beta


@Primitive
def sum_over_ranks(x: Value) -> Type:
    """The sum of the values that the ranks of a data-parallel job have at this point."""
    return x.type


sum_over_ranks.vjp(lambda grad, out, x: (sum_over_ranks(grad),))


def moments_over_ranks(x: Value) -> tuple[Value, Value]:
    """Return the mean and the variance along all but the last axis, of the ranks' batches together."""
    axes, count, channels = _batch_axes(x), x.size // max(x.shape[-1], 1), x.shape[-1]
    center = reduce("sum", x, axes).flatten() / max(count, 1)
    squares = reduce("sum", f.square(x - center), axes).flatten().astype(dtypes.float64)
    center = center.astype(squares.dtype)  # in which the difference of two large sums keeps its digits
    sums = concatenate(
        full((channels,), count, center.dtype), center * count, squares + f.square(center) * count, axis=0
    )
    total = sum_over_ranks(sums)
    counts, firsts, seconds = (slice_along(total, 0, i * channels, (i + 1) * channels) for i in range(3))
    return (firsts / counts).astype(x.dtype), f.maximum(seconds / counts - f.square(firsts / counts), 0).astype(x.dtype)


def standardized(x: Value, axes: Shape, eps: float) -> tuple[Value, Value, Value]:
    """Return `x` with mean 0 and variance 1 over the axes, and the mean and standard deviation that it had."""
    center = mean(x, axes)
    variance = mean(f.square(x - center), axes) + eps
    return (x - center) * f.rsqrt(variance), center, f.sqrt(variance)


@Primitive
def layer_norm(x: Value, gamma: Value, beta: Value, *, eps: float) -> Type:
    return x.shape, common_dtype(x, gamma, beta, among=WIDE_FLOATS)


@Primitive
def layer_norm_gradient(grad: Value, x: Value, gamma: Value, *, eps: float) -> list[Type]:
    return [x.type, gamma.type, gamma.type]


layer_norm.decomposition(lambda x, gamma, beta, eps: standardized(x, (-1,), eps)[0] * gamma + beta)
layer_norm.vjp(lambda grad, out, x, gamma, beta, eps: layer_norm_gradient(grad, x, gamma, eps=eps))


@layer_norm_gradient.decomposition
def _layer_norm_gradient(grad: Value, x: Value, gamma: Value, *, eps: float) -> list[Value]:
    (normalized, _, std), scaled = standardized(x, (-1,), eps), grad * gamma
    dx = (scaled - mean(scaled, (-1,)) - normalized * mean(scaled * normalized, (-1,))) / std
    return [dx, *(reduce("sum", terms, _batch_axes(x)).flatten() for terms in (grad * normalized, grad))]
