"""Optimizer steps. Each returns the new weights, and updates the states in place."""

import functools
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._compiler.function import Result
from gluonic._ext.modes import api_level
from gluonic._operators.attributes import Count, Scalar, Scalars
from gluonic._operators.helpers import always_numbered, float_to_compute_in, require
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


def one_for_each(count: str) -> Callable[[Attributes], list[str]]:
    return lambda attrs: always_numbered(attrs[count])


_one_for_each_weight = one_for_each("num_weights")


def with_master_weights(update: Callable[..., Result], arrays: Sequence[Value], count: int = 1) -> Result:
    """Each tensor's last array is a master weight. It takes the step, and the result is that in the weight's dtype."""
    tensors = p.per_tensor(arrays, count)
    for weight, *_, master in tensors:
        master.expect_shape(weight.shape, "a master weight", "that is its weight's.")
    stepped = update(*(array for _, *rest, master in tensors for array in (master, *rest)))
    pairs = list(zip(tensors, stepped.outputs, strict=True))
    masters = {tensor[-1]: new for tensor, new in pairs}
    return Result([new.astype(tensor[0].dtype) for tensor, new in pairs], stepped.updates | masters)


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


def _with_masters(update: Callable[..., Result], width: int, data: Sequence[Value], **attrs: Any) -> Result:
    count = attrs["num_weights"]
    require(len(data) == count * width, f"{count} weights need {count * width} arrays, but there are {len(data)}.")
    return with_master_weights(functools.partial(update, **attrs), data, count)


@operator("multi_mp_sgd_update", outputs=_one_for_each_weight)
def multi_mp_sgd_update(
    *data: Value,
    lrs: Scalars,
    wds: Scalars,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    num_weights: Count = 1,
) -> Result:
    """Take a step of `mp_sgd_update` for each (weight, gradient, master weight) in `data`."""
    scaling = {"rescale_grad": rescale_grad, "clip_gradient": clip_gradient}
    return _with_masters(multi_sgd_update, 3, data, lrs=lrs, wds=wds, num_weights=num_weights, **scaling)


@operator("multi_mp_sgd_mom_update", outputs=_one_for_each_weight)
def multi_mp_sgd_mom_update(
    *data: Value,
    lrs: Scalars,
    wds: Scalars,
    momentum: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    num_weights: Count = 1,
) -> Result:
    """Take a step of `mp_sgd_mom_update` for each (weight, gradient, momentum, master weight) in `data`."""
    settings = {"momentum": momentum, "rescale_grad": rescale_grad, "clip_gradient": clip_gradient}
    return _with_masters(multi_sgd_mom_update, 4, data, lrs=lrs, wds=wds, num_weights=num_weights, **settings)


@operator("mp_sgd_update")
def mp_sgd_update(
    weight: Value,
    grad: Value,
    weight32: Value,
    *,
    lr: Scalar,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    lazy_update: bool = True,
) -> Result:
    """Take a step of `sgd_update` on `weight32`, and return that in the dtype of `weight`."""
    return multi_mp_sgd_update(
        weight, grad, weight32, lrs=lr, wds=wd, rescale_grad=rescale_grad, clip_gradient=clip_gradient
    )


@operator("mp_sgd_mom_update")
def mp_sgd_mom_update(
    weight: Value,
    grad: Value,
    mom: Value,
    weight32: Value,
    *,
    lr: Scalar,
    momentum: Scalar = 0,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    lazy_update: bool = True,
) -> Result:
    """Take a step of `sgd_mom_update` on `weight32`, and return that in the dtype of `weight`."""
    settings = {"momentum": momentum, "rescale_grad": rescale_grad, "clip_gradient": clip_gradient}
    return multi_mp_sgd_mom_update(weight, grad, mom, weight32, lrs=lr, wds=wd, **settings)


def _define_preloaded(update: Callable[..., Result], has_momentum: bool) -> None:
    def preloaded(data: Sequence[Value], **attrs: Any) -> Result:
        require(len(data) > 2, "the last two arrays must be the rates and the decays, after those of the weights.")
        lrs, wds = (x.expect_shape((attrs["num_weights"],), "lrs or wds", "that is num_weights.") for x in data[-2:])
        return update(*data[:-2], lrs=lrs, wds=wds, **attrs)

    def plain(*data: Value, rescale_grad: Scalar = 1, clip_gradient: Scalar = -1, num_weights: Count = 1) -> Result:
        return preloaded(data, rescale_grad=rescale_grad, clip_gradient=clip_gradient, num_weights=num_weights)

    def with_momentum(
        *data: Value, momentum: Scalar = 0, rescale_grad: Scalar = 1, clip_gradient: Scalar = -1, num_weights: Count = 1
    ) -> Result:
        scaling = {"rescale_grad": rescale_grad, "clip_gradient": clip_gradient}
        return preloaded(data, momentum=momentum, num_weights=num_weights, **scaling)

    body: Any = with_momentum if has_momentum else plain
    body.__doc__ = f"Take the steps of `{update.__name__}`, with the rates and the decays in the last two arrays."
    operator(f"preloaded_{update.__name__}", outputs=_one_for_each_weight)(body)


_define_preloaded(multi_sgd_update, has_momentum=False)
_define_preloaded(multi_mp_sgd_update, has_momentum=False)
_define_preloaded(multi_sgd_mom_update, has_momentum=True)
_define_preloaded(multi_mp_sgd_mom_update, has_momentum=True)
