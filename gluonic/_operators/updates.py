"""Optimizer steps. Each returns the new weights, and updates the states in place."""

from collections import defaultdict
from collections.abc import Sequence

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._compiler.function import Result
from gluonic._ext.modes import api_level
from gluonic._operators.attributes import Count, Scalar, Scalars
from gluonic._operators.helpers import float_to_compute_in, require
from gluonic._operators.registry import Attributes, operator
from gluonic._primitives import Primitive, Value


def _vector(*scalars: Value) -> Value:
    return p.concatenate(*(scalar.astype(dtypes.float64).flatten() for scalar in scalars), axis=0)


def _step(
    update: Primitive,
    arrays: Sequence[Value],
    count: int,
    width: int,
    lrs: Value,
    wds: Value,
    *settings: Value,
    **variant: bool,
) -> Result:
    """`arrays` has `width` for each tensor: the weight, the gradient and the states. One launch serves each dtype."""
    require(
        len(arrays) == count * width and lrs.size == wds.size == count,
        f"{count} weights need {count * width} arrays, {count} rates and {count} decays, "
        f"but there are {len(arrays)}, {lrs.size} and {wds.size}.",
    )
    tensors = p.per_tensor(arrays, count)
    by_dtype = defaultdict(list)
    for index, (weight, *others) in enumerate(tensors):
        for other in others:
            other.expect_shape(weight.shape, "a gradient or state", "that is its weight's.")
        by_dtype[float_to_compute_in(weight.dtype)].append(index)

    weights, states = {}, {}
    for dtype, chosen in by_dtype.items():
        rates, decays = (
            vector.astype(dtypes.float64).flatten()
            if len(chosen) == count
            else _vector(*(p.slice_along(vector, 0, i, i + 1) for i in chosen))
            for vector in (lrs, wds)
        )
        operands = (array.astype(dtype) for index in chosen for array in tensors[index])
        results = update(rates, decays, _vector(*settings), *operands, **variant)
        for index, (new_weight, *new_states) in zip(chosen, p.per_tensor(results, len(chosen)), strict=True):
            weight, _, *old_states = tensors[index]
            weights[index] = new_weight.astype(weight.dtype)
            states.update({old: new.astype(old.dtype) for old, new in zip(old_states, new_states, strict=True)})
    return Result([p.stop_gradient(weights[index]) for index in range(count)], states)


def _one_for_each_weight(attrs: Attributes) -> list[str]:
    return [f"output{index}" for index in range(attrs["num_weights"])]


@operator("multi_sgd_update", outputs=_one_for_each_weight)
def multi_sgd_update(
    *data: Value,
    lrs: Scalars,
    wds: Scalars,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    num_weights: Count = 1,
) -> Result:
    """Take a step of `sgd_update` for each (weight, gradient) in `data`."""
    no_momentum = p.constant(0, dtypes.float64)
    return _step(p.sgd, data, num_weights, 2, lrs, wds, rescale_grad, clip_gradient, no_momentum, momentum=False)


@operator("multi_sgd_mom_update", outputs=_one_for_each_weight)
def multi_sgd_mom_update(
    *data: Value,
    lrs: Scalars,
    wds: Scalars,
    momentum: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    num_weights: Count = 1,
) -> Result:
    """Take a step of `sgd_mom_update` for each (weight, gradient, momentum) in `data`."""
    return _step(p.sgd, data, num_weights, 3, lrs, wds, rescale_grad, clip_gradient, momentum, momentum=True)


@operator("_multi_adam_update", outputs=_one_for_each_weight)
def multi_adam_update(
    *data: Value,
    lrs: Scalars,
    wds: Scalars,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    num_weights: Count = 1,
) -> Result:
    """Take a step of `adam_update` for each (weight, gradient, mean, variance) in `data`."""
    settings = rescale_grad, clip_gradient, beta1, beta2, epsilon
    return _step(p.adam, data, num_weights, 4, lrs, wds, *settings, clip_decay=api_level() == 1)


@operator("sgd_update")
def sgd_update(
    weight: Value,
    grad: Value,
    *,
    lr: Scalar,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    lazy_update: bool = True,
) -> Result:
    """Return `weight - lr * (clip(rescale_grad * grad) + wd * weight)`. `lazy_update` concerns sparse gradients."""
    return multi_sgd_update(weight, grad, lrs=lr, wds=wd, rescale_grad=rescale_grad, clip_gradient=clip_gradient)


@operator("sgd_mom_update")
def sgd_mom_update(
    weight: Value,
    grad: Value,
    mom: Value,
    *,
    lr: Scalar,
    momentum: Scalar = 0,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    lazy_update: bool = True,
) -> Result:
    """Set `mom` to `momentum * mom` plus the step of `sgd_update`, and return `weight + mom`."""
    return _step(p.sgd, (weight, grad, mom), 1, 3, lr, wd, rescale_grad, clip_gradient, momentum, momentum=True)


@operator("adam_update")
def adam_update(
    weight: Value,
    grad: Value,
    mean: Value,
    var: Value,
    *,
    lr: Scalar,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    lazy_update: bool = True,
) -> Result:
    """Update the gradient's moving `mean` and `var`, and return `weight - lr * mean / (sqrt(var) + epsilon)`."""
    settings = rescale_grad, clip_gradient, beta1, beta2, epsilon
    return _step(p.adam, (weight, grad, mean, var), 1, 4, lr, wd, *settings, clip_decay=api_level() == 1)
