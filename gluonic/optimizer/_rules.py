"""The update rules that are no operator of MXNet's. Each reads like one: see `_operators/update_rules.py`."""

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._compiler.function import Result
from gluonic._ext.modes import api_level
from gluonic._operators import adam_variants, distributions, update_rules
from gluonic._operators.attributes import Scalar
from gluonic._operators.update_rules import Step
from gluonic._operators.updates import sgd_mom_update, sgd_update
from gluonic._primitives import Value, f


def _decay_inside_or_after(step: Step, wd: Value, rescale_grad: Value, clip_gradient: Value) -> tuple[Value, Value]:
    """Return the gradient, and a decay that bypasses the rule's scaling. API 2 leaves none: it joins the gradient."""
    grad, decay = step.gradient(rescale_grad, clip_gradient), step(wd) * step.weight
    return (grad, decay) if api_level() == 1 else (grad + decay, p.constant(0, step.dtype))


def adagrad(
    weight: Value,
    grad: Value,
    history: Value,
    *,
    lr: Scalar,
    wd: Scalar,
    epsilon: Scalar,
    rescale_grad: Scalar,
    clip_gradient: Scalar,
) -> Result:
    step = Step(weight, grad, history)
    grad, decay = _decay_inside_or_after(step, wd, rescale_grad, clip_gradient)
    history = step.states[0] + f.square(grad)
    return step.result(step.weight - step(lr) * (grad / step.root(history, epsilon) + decay), history)


def adadelta(
    weight: Value,
    grad: Value,
    grads: Value,
    deltas: Value,
    *,
    lr: Scalar,
    wd: Scalar,
    rho: Scalar,
    epsilon: Scalar,
    rescale_grad: Scalar,
    clip_gradient: Scalar,
) -> Result:
    step = Step(weight, grad, grads, deltas)
    grad, decay = _decay_inside_or_after(step, wd, rescale_grad, clip_gradient)
    grads = step.averaged(step.states[0], f.square(grad), rho)
    delta = f.sqrt(step.states[1] + step(epsilon)) / f.sqrt(grads + step(epsilon)) * grad
    descent = delta + decay if api_level() == 1 else step(lr) * delta
    return step.result(step.weight - descent, grads, step.averaged(step.states[1], f.square(delta), rho))


def adamax(
    weight: Value,
    grad: Value,
    mean: Value,
    peak: Value,
    *,
    lr: Scalar,
    wd: Scalar,
    beta1: Scalar,
    beta2: Scalar,
    epsilon: Scalar,
    rescale_grad: Scalar,
    clip_gradient: Scalar,
) -> Result:
    step = Step(weight, grad, mean, peak)
    grad = step.gradient(rescale_grad, clip_gradient, wd)
    mean, peak = step.averaged(step.states[0], grad, beta1), f.maximum(step(beta2) * step.states[1], f.abs(grad))
    direction = f.where(f.equal(peak, 0), 0, mean / (peak + step(epsilon)))  # a gradient that was always 0
    return step.result(step.weight - step(lr) * direction, mean, peak)


def nadam(
    weight: Value,
    grad: Value,
    mean: Value,
    var: Value,
    *,
    lr: Scalar,
    wd: Scalar,
    grad_share: Scalar,
    mean_share: Scalar,
    var_bias: Scalar,
    beta1: Scalar,
    beta2: Scalar,
    epsilon: Scalar,
    rescale_grad: Scalar,
    clip_gradient: Scalar,
) -> Result:
    step = Step(weight, grad, mean, var)
    grad = step.gradient(rescale_grad, clip_gradient, wd)
    mean, var = adam_variants.moments(step, grad, beta1, beta2)
    ahead = step(grad_share) * grad + step(mean_share) * mean
    return step.result(step.weight - step(lr) * ahead / (f.sqrt(var / step(var_bias)) + step(epsilon)), mean, var)


def scheduled(
    weight: Value,
    grad: Value,
    mean: Value,
    var: Value,
    *,
    kind: str,
    lr: Scalar,
    wd: Scalar,
    beta1: Scalar,
    beta2: Scalar,
    epsilon: Scalar,
    rescale_grad: Scalar,
    clip_gradient: Scalar,
) -> Result:
    """AdamW or AdaBelief, with the rate in the place of `eta`, so that it scales AdamW's decay too."""
    settings, one = (rescale_grad, clip_gradient, beta1, beta2, epsilon), p.constant(1, dtypes.float64)
    return adam_variants.scheduled_step(Step(weight, grad, mean, var), one, wd, lr, kind=kind, settings=settings)


def sgld(weight: Value, grad: Value, *, lr: Scalar, wd: Scalar, rescale_grad: Scalar, clip_gradient: Scalar) -> Result:
    step = Step(weight, grad)
    grad = step.gradient(rescale_grad, clip_gradient) + step(wd) * step.weight
    draw = distributions.Draw("SGLD", weight.shape, step.dtype)
    noise = draw.scaled(p.normal, p.constant(0, step.dtype), f.sqrt(step(lr)))
    return step.result(step.weight - step(lr) / 2 * grad + noise)


def dcasgd(
    weight: Value,
    grad: Value,
    *states: Value,
    lr: Scalar,
    wd: Scalar,
    momentum: Scalar,
    lamda: Scalar,
    rescale_grad: Scalar,
    clip_gradient: Scalar,
) -> Result:
    """The states are the velocity, if there is one, and the weight before the last step."""
    step = Step(weight, grad, *states)
    (*velocity, previous), (grad, decay) = step.states, _decay_inside_or_after(step, wd, rescale_grad, clip_gradient)
    change = -step(lr) * (grad + decay + step(lamda) * f.square(grad) * (step.weight - previous))
    if velocity:
        change = step(momentum) * velocity[0] + change
    return step.result(step.weight + change, *(change for _ in velocity), step.weight)


def _descend(weight: Value, grad: Value, velocity: tuple[Value, ...], momentum: Value, **settings: Value) -> Result:
    if velocity:
        return sgd_mom_update(weight, grad, *velocity, momentum=momentum, lazy_update=False, **settings)
    return sgd_update(weight, grad, lazy_update=False, **settings)


def _squared_norms(*arrays: Value) -> list[Value]:
    return [update_rules.multi_sum_sq(array, scale=p.constant(1, dtypes.float64)) for array in arrays]


def lars(
    weight: Value,
    grad: Value,
    *velocity: Value,
    lr: Scalar,
    wd: Scalar,
    is_exempt: Scalar,
    momentum: Scalar,
    eta: Scalar,
    epsilon: Scalar,
    rescale_grad: Scalar,
    clip_gradient: Scalar,
) -> Result:
    rate, (weights, grads) = lr.astype(dtypes.float32).flatten(), _squared_norms(weight, grad)
    decay = wd.astype(dtypes.float32).flatten()
    trusted = update_rules.multi_lars(rate, weights, grads, decay, eta=eta, eps=epsilon, rescale_grad=rescale_grad)
    lr = f.where(f.equal(is_exempt, 0), trusted.outputs[0], rate)
    return _descend(
        weight, grad, velocity, momentum, lr=lr, wd=wd, rescale_grad=rescale_grad, clip_gradient=clip_gradient
    )


def large_batch_lars(
    weight: Value,
    grad: Value,
    *velocity: Value,
    lr: Scalar,
    wd: Scalar,
    momentum: Scalar,
    rescale_grad: Scalar,
    clip_gradient: Scalar,
) -> Result:
    weights, grads = (norm.astype(dtypes.float64) for norm in _squared_norms(weight, grad))
    trust = f.sqrt(weights / (grads + wd.astype(dtypes.float64) * weights + 1e-18))
    lr = lr.astype(dtypes.float64) * f.minimum(f.maximum(trust, 0.01), 100)
    return _descend(
        weight, grad, velocity, momentum, lr=lr, wd=wd, rescale_grad=rescale_grad, clip_gradient=clip_gradient
    )
