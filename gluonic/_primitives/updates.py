"""Optimizer steps for many tensors in one launch.

`rates` and `decays` have a float64 for each tensor, and `settings` those that all share. `arrays` has, for each
tensor, the weight, the gradient and the state; the outputs are, for each, the new weight and the new state.
"""

from collections.abc import Iterator, Sequence

from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.pointwise import f
from gluonic._primitives.products import WIDE_FLOATS
from gluonic._primitives.shaping import slice_along


def per_tensor(arrays: Sequence[Value], count: int) -> list[Sequence[Value]]:
    width = len(arrays) // count
    return [arrays[start : start + width] for start in range(0, len(arrays), width)]


def _update_types(rates: Value, decays: Value, settings: Value, *arrays: Value, **variant: bool) -> list[Type]:
    common_dtype(*arrays, among=WIDE_FLOATS)
    return [weight.type for weight, *rest in per_tensor(arrays, rates.size) for _ in rest]


sgd = Primitive(_update_types, "sgd")
adam = Primitive(_update_types, "adam")


def _elements(vector: Value, like: Value) -> Iterator[Value]:
    return (slice_along(vector, 0, i, i + 1).reshape().astype(like.dtype) for i in range(vector.size))


def clipped(grad: Value, limit: Value) -> Value:
    return f.where(f.less(limit, 0), grad, f.minimum(f.maximum(grad, -limit), limit))


def _tensors(rates: Value, decays: Value, arrays: Sequence[Value]) -> Iterator[tuple[Value, Value, Sequence[Value]]]:
    return zip(_elements(rates, arrays[0]), _elements(decays, arrays[0]), per_tensor(arrays, rates.size), strict=True)


@sgd.decomposition
def _sgd(rates: Value, decays: Value, settings: Value, *arrays: Value, momentum: bool) -> list[Value]:
    rescale, limit, inertia = _elements(settings, arrays[0])
    outputs = []
    for rate, decay, (weight, grad, *velocity) in _tensors(rates, decays, arrays):
        step = -rate * (clipped(rescale * grad, limit) + decay * weight)
        if momentum:
            step = inertia * velocity[0] + step
        outputs += [weight + step, step] if momentum else [weight + step]
    return outputs


@adam.decomposition
def _adam(rates: Value, decays: Value, settings: Value, *arrays: Value, clip_decay: bool) -> list[Value]:
    rescale, limit, beta1, beta2, epsilon = _elements(settings, arrays[0])
    outputs = []
    for rate, decay, (weight, grad, first, second) in _tensors(rates, decays, arrays):
        grad, penalty = rescale * grad, decay * weight
        grad = clipped(grad + penalty, limit) if clip_decay else clipped(grad, limit) + penalty
        first = beta1 * first + (1 - beta1) * grad
        second = beta2 * second + (1 - beta2) * f.square(grad)
        outputs += [weight - rate * first / (f.sqrt(second) + epsilon), first, second]
    return outputs
