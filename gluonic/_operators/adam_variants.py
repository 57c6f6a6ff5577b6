"""Optimizer steps that build on Adam's two moving averages: AdamW, AdaBelief, LAMB and LANS.

A tensor's arrays are its weight, gradient, mean and variance, and in an `mp` form its float32 master weight.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

from gluonic import _primitives as p
from gluonic._base.signatures import show_parameters
from gluonic._compiler.function import Result
from gluonic._operators.attributes import Count, Scalar, Scalars
from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family
from gluonic._operators.helpers import require
from gluonic._operators.registry import front_end, operator
from gluonic._operators.update_rules import Step
from gluonic._operators.updates import one_for_each, with_master_weights
from gluonic._primitives import Value, f
from gluonic._primitives.updates import clipped


def moments(step: Step, grad: Value, beta1: Value, beta2: Value) -> tuple[Value, Value]:
    mean, var = step.states
    return step.averaged(mean, grad, beta1), step.averaged(var, f.square(grad), beta2)


def _each_tensor(
    rule: Callable[..., Result], data: Sequence[Value], count: int, has_masters: bool, *vectors: Value
) -> Result:
    """Apply `rule(step, *settings)` to each tensor, with its own element of each vector."""
    require(
        len(data) == count * (4 + has_masters) and all(vector.size == count for vector in vectors),
        f"{count} weights need {count * (4 + has_masters)} arrays and {count} numbers in each list, "
        f"but there are {len(data)} and {', '.join(str(vector.size) for vector in vectors)}.",
    )

    def update(*arrays: Value) -> Result:
        results = [
            rule(Step(*tensor), *(p.slice_along(vector.flatten(), 0, i, i + 1).reshape() for vector in vectors))
            for i, tensor in enumerate(p.per_tensor(arrays, count))
        ]
        updates = {old: new for result in results for old, new in result.updates.items()}
        return Result([result.outputs[0] for result in results], updates)

    return with_master_weights(update, data, count) if has_masters else update(*data)


def _one_number(array: Value, name: str) -> Value:
    if type(array) is not Value or array.size != 1:
        array.expect_shape((1,), name, "it is one number.")
    return array.reshape()


def scheduled_step(step: Step, lr: Value, wd: Value, eta: Value, *, kind: str, settings: Sequence[Value]) -> Result:
    """A scale of zero or NaN, which is how a loss scaler reports an overflow, skips the step."""
    scale, clip_gradient, beta1, beta2, epsilon = settings
    if kind == "adamw":
        mean, var = moments(step, step.gradient(scale, clip_gradient), beta1, beta2)
        decay = step(wd) * step.weight
    else:
        grad = clipped(step(scale) * step.grad + step(wd) * step.weight, step(clip_gradient))
        mean, decay = step.averaged(step.states[0], grad, beta1), p.constant(0, step.dtype)
        var = step.averaged(step.states[1], f.square(grad - mean), beta2) + step(epsilon)
    weight = step.weight - step(eta) * (step(lr) * mean / (f.sqrt(var) + step(epsilon)) + decay)
    return step.result(weight, mean, var, unless=f.logical_or(f.equal(scale, 0), f.logical_not(f.isfinite(scale))))


def _as_array(family: Family, scale: Any) -> Any:
    return family["_full"](shape=(1,), value=scale) if is_number(scale) else scale


def _by_tensor(*lists: Sequence[Any]) -> list[Any]:
    require(len(set(map(len, lists))) == 1, f"The lists of arrays differ in length: {[*map(len, lists)]}.")
    return [array for tensor in zip(*lists, strict=True) for array in tensor]


def _publish(name: str, function: Callable[..., Any], required: Sequence[str], doc: str) -> None:
    show_parameters(function, ("family", *required), {})
    function.__name__ = function.__qualname__ = name
    function.__doc__ = doc
    front_end(f"nd.contrib.{name}")(function)


def _define_scheduled(kind: str, meaning: str) -> None:
    """Register the four forms of an optimizer whose step is scaled by `eta`, and whose `rescale_grad` is an array."""

    def update(data: Sequence[Value], count: int, has_masters: bool, vectors: Sequence[Value], *rest: Value) -> Result:
        settings = _one_number(data[-1], "rescale_grad"), *rest
        rule = functools.partial(scheduled_step, kind=kind, settings=settings)
        return _each_tensor(rule, data[:-1], count, has_masters, *vectors)

    def single(
        weight: Value,
        grad: Value,
        mean: Value,
        var: Value,
        rescale_grad: Value,
        *,
        lr: Scalar,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        wd: Scalar = 0,
        eta: Scalar,
        clip_gradient: Scalar = -1,
    ) -> Result:
        arrays = weight, grad, mean, var, rescale_grad
        return update(arrays, 1, False, (lr, wd, eta), clip_gradient, beta1, beta2, epsilon)

    def with_master(
        weight: Value,
        grad: Value,
        mean: Value,
        var: Value,
        weight32: Value,
        rescale_grad: Value,
        *,
        lr: Scalar,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-8,
        wd: Scalar = 0,
        eta: Scalar,
        clip_gradient: Scalar = -1,
    ) -> Result:
        arrays = weight, grad, mean, var, weight32, rescale_grad
        return update(arrays, 1, True, (lr, wd, eta), clip_gradient, beta1, beta2, epsilon)

    def define(body: Callable[..., Result], has_masters: bool) -> None:
        name = f"{'mp_' * has_masters}{kind}_update"
        doc = f"a step of {meaning}{', on a float32 master weight' * has_masters}. A rescale_grad of 0 or NaN skips it."

        def many(
            *data: Value,
            lrs: Scalars,
            beta1: Scalar = 0.9,
            beta2: Scalar = 0.999,
            epsilon: Scalar = 1e-8,
            wds: Scalars,
            etas: Scalars,
            clip_gradient: Scalar = -1,
            num_weights: Count = 1,
        ) -> Result:
            return update(data, num_weights, has_masters, (lrs, wds, etas), clip_gradient, beta1, beta2, epsilon)

        inputs = ["weight", "grad", "mean", "var", *["weight32"] * has_masters, "rescale_grad"]
        lists = ["weights", "grads", "mean", "var", *["weights32"] * has_masters]

        def on_one(family: Family, *args: Any, **options: Any) -> Any:
            names = [*inputs, "lr", "eta", "beta1", "beta2", "epsilon", "wd", "clip_gradient", "out", "name"]
            options = _named(name, names, len(inputs), args, options)
            return family[f"_{name}"](**{**options, "rescale_grad": _as_array(family, options["rescale_grad"])})

        def on_many(family: Family, *args: Any, **options: Any) -> Any:
            names = [*lists, "rescale_grad", "lrs", "wds", "etas", "out", "name", "size"]
            options = _named(f"multi_{name}", names, len(inputs), args, options)
            count = options.pop("size", 0) or len(options["weights"])
            arrays = *_by_tensor(*map(options.pop, lists)), _as_array(family, options.pop("rescale_grad"))
            return family[f"_multi_{name}"](*arrays, num_weights=count, **options)

        body.__doc__, many.__doc__ = f"Take {doc}", f"For each tensor, take {doc} It is the last array."
        operator(f"_{name}")(body)
        operator(f"_multi_{name}", outputs=one_for_each("num_weights"))(many)
        _publish(name, on_one, [*inputs, "lr", "eta"], f"Take {doc}")
        _publish(
            f"multi_{name}", on_many, [*lists, "rescale_grad", "lrs", "wds", "etas"], f"For each tensor, take {doc}"
        )

    define(single, has_masters=False)
    define(with_master, has_masters=True)


def _named(
    caller: str, names: Sequence[str], required: int, args: Sequence[Any], given: dict[str, Any]
) -> dict[str, Any]:
    """Return all arguments by name. The forms of one function differ in which they take."""
    named = dict(zip(names, args, strict=False), **given)
    if len(named) < len(args) + len(given) or not named.keys() >= {*names[:required]}:
        raise TypeError(f"{caller} takes, once each: {', '.join(names)}.")
    return named


_define_scheduled("adamw", "Adam with decoupled weight decay, scaled by `eta`")
_define_scheduled("adabelief", "AdaBelief, whose variance is about the mean, scaled by `eta`")


def _lamb_direction(
    step: Step, grad: Value, beta1: Value, beta2: Value, epsilon: Value, t: Value | None, wd: Value
) -> tuple[Value, Value, Value, Value]:
    """Return Adam's direction with the decay, the root that divides it, and the new mean and variance."""
    mean, var = moments(step, grad, beta1, beta2)
    first, second = (mean / step.bias(beta1, t), var / step.bias(beta2, t)) if t else (mean, var)
    root = f.sqrt(second) + step(epsilon)
    return first / root + step(wd) * step.weight, root, mean, var


def _trust(weight_norm: Value, step_norm: Value, lower_bound: Value, upper_bound: Value) -> Value:
    for limit, bound in ((f.maximum, lower_bound), (f.minimum, upper_bound)):
        bound = bound.astype(weight_norm.dtype)
        weight_norm = f.where(f.less(bound, 0), weight_norm, limit(weight_norm, bound))
    return f.where(f.logical_and(weight_norm, step_norm), weight_norm / step_norm, 1)


def _norm(x: Value) -> Value:
    return f.sqrt(p.reduce("sum", f.square(x).flatten(), (0,))).reshape()


@operator("lamb_update_phase1")
def lamb_update_phase1(
    weight: Value,
    grad: Value,
    mean: Value,
    var: Value,
    *,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-6,
    t: Scalar,
    bias_correction: bool = True,
    wd: Scalar,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
) -> Result:
    """Update `mean` and `var`, and return the direction of step `t`: `mean / (sqrt(var) + epsilon) + wd * weight`."""
    step = Step(weight, grad, mean, var)
    grad = step.gradient(rescale_grad, clip_gradient)
    direction, _, *averages = _lamb_direction(step, grad, beta1, beta2, epsilon, t if bias_correction else None, wd)
    return step.result(direction, *averages)


@operator("mp_lamb_update_phase1")
def mp_lamb_update_phase1(
    weight: Value,
    grad: Value,
    mean: Value,
    var: Value,
    weight32: Value,
    *,
    beta1: Scalar = 0.9,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-6,
    t: Scalar,
    bias_correction: bool = True,
    wd: Scalar,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
) -> Result:
    """Return the direction of `lamb_update_phase1` for `weight32`, in its dtype."""
    weight32.expect_shape(weight.shape, "weight32", "that is the weight's.")
    moving = {"beta1": beta1, "beta2": beta2, "epsilon": epsilon, "t": t, "bias_correction": bias_correction}
    return lamb_update_phase1(
        weight32, grad, mean, var, wd=wd, rescale_grad=rescale_grad, clip_gradient=clip_gradient, **moving
    )


@operator("lamb_update_phase2")
def lamb_update_phase2(
    weight: Value, g: Value, r1: Value, r2: Value, *, lr: Scalar, lower_bound: Scalar = -1, upper_bound: Scalar = -1
) -> Result:
    """Return `weight - lr * r1 / r2 * g`, given the norms of the weight, which the bounds limit, and of `g`."""
    step = Step(weight, g)
    trust = _trust(step(_one_number(r1, "r1")), step(_one_number(r2, "r2")), lower_bound, upper_bound)
    return step.result(step.weight - step(lr) * trust * step.grad)


@operator("mp_lamb_update_phase2")
def mp_lamb_update_phase2(
    weight: Value,
    g: Value,
    r1: Value,
    r2: Value,
    weight32: Value,
    *,
    lr: Scalar,
    lower_bound: Scalar = -1,
    upper_bound: Scalar = -1,
) -> Result:
    """Take the step of `lamb_update_phase2` on `weight32`, and return that in the dtype of `weight`."""
    update = functools.partial(lamb_update_phase2, lr=lr, lower_bound=lower_bound, upper_bound=upper_bound)
    return with_master_weights(update, (weight, g, r1, r2, weight32))


def _define_layerwise(kind: str, has_masters: bool) -> None:
    def body(
        *data: Value,
        learning_rates: Scalars,
        beta1: Scalar = 0.9,
        beta2: Scalar = 0.999,
        epsilon: Scalar = 1e-6,
        wds: Scalars,
        rescale_grad: Scalar = 1,
        lower_bound: Scalar = -1,
        upper_bound: Scalar = -1,
        clip_gradient: Scalar = -1,
        bias_correction: bool = True,
        step_count: Scalars,
        num_tensors: Count = 1,
    ) -> Result:
        def rule(step: Step, lr: Value, wd: Value, t: Value) -> Result:
            def trusted(direction: Value) -> Value:
                return _trust(_norm(step.weight), _norm(direction), lower_bound, upper_bound) * direction

            scale = step(rescale_grad)
            if kind == "lans":
                length = _norm(scale * step.grad)
                scale = scale / f.where(f.equal(length, 0), 1, length)
            grad, turn = step.gradient(scale, clip_gradient), t if bias_correction else None
            direction, root, *averages = _lamb_direction(step, grad, beta1, beta2, epsilon, turn, wd)
            descent = trusted(direction)
            if kind == "lans":
                descent = step.averaged(descent, trusted(grad / root + step(wd) * step.weight), beta1)
            return step.result(step.weight - step(lr) * descent, *averages)

        return _each_tensor(rule, data, num_tensors, has_masters, learning_rates, wds, step_count)

    name = f"multi_{'mp_' * has_masters}{kind}_update"
    lists = ["weights", "grads", "mean", "var", *["weights32"] * has_masters]

    def on_lists(family: Family, *args: Any, **options: Any) -> Any:
        options = _named(
            name, [*lists, "step_count", "lrs", "wds", "out", "num_tensors"], len(lists) + 3, args, options
        )
        count, rates = options.pop("num_tensors", 0) or len(options["weights"]), options.pop("lrs")
        arrays = _by_tensor(*map(options.pop, lists))
        return family[f"_{name}"](*arrays, learning_rates=rates, num_tensors=count, **options)

    doc = f"a step of {kind.upper()}, whose length follows the norm of the {'master ' * has_masters}weight."
    body.__doc__ = f"For each tensor, take {doc}"
    operator(f"_{name}", outputs=one_for_each("num_tensors"))(body)
    _publish(name, on_lists, [*lists, "step_count", "lrs", "wds"], f"For each tensor, take {doc}")


for _kind in ("lamb", "lans"):
    _define_layerwise(_kind, has_masters=False)
    _define_layerwise(_kind, has_masters=True)
