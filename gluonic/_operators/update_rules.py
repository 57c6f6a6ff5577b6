"""The optimizer steps that need no kernel of their own: each is a formula, which the compiler fuses into one pass.

Like those of `updates`, each returns the new weights, and updates the states in place. Under API 1 the weight decay
joins the gradient before it is clipped, and under API 2 after.
"""

import functools

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._compiler.function import Result
from gluonic._ext.modes import api_level
from gluonic._operators.attributes import Scalar
from gluonic._operators.binary import same_shape
from gluonic._operators.helpers import float_to_compute_in, require, require_count
from gluonic._operators.registry import operator
from gluonic._operators.updates import with_master_weights
from gluonic._primitives import Value, f
from gluonic._primitives.updates import clipped


class Step:
    """One weight's arrays in the float to compute in, where `step(number)` converts a setting too."""

    def __init__(self, weight: Value, grad: Value, *states: Value) -> None:
        for other in (grad, *states):
            other.expect_shape(weight.shape, "a gradient or state", "that is its weight's.")
        self._given, self.dtype = (weight, *states), float_to_compute_in(weight.dtype)
        self.weight, self.grad, *self.states = map(self, (weight, grad, *states))

    def __call__(self, value: Value) -> Value:
        return value.astype(self.dtype)

    def gradient(self, rescale_grad: Value, clip_gradient: Value, wd: Value | None = None) -> Value:
        scaled, limit = self(rescale_grad) * self.grad, self(clip_gradient)
        if wd is None:
            return clipped(scaled, limit)
        decay = self(wd) * self.weight
        return clipped(scaled + decay, limit) if api_level() == 1 else clipped(scaled, limit) + decay

    def averaged(self, old: Value, new: Value, beta: Value) -> Value:
        return self(beta) * old + self(1 - beta.astype(dtypes.float64)) * new

    def root(self, squares: Value, epsilon: Value) -> Value:
        """Return a divisor: `epsilon` goes under the root, or under API 2 beside it."""
        return f.sqrt(squares + self(epsilon)) if api_level() == 1 else f.sqrt(squares) + self(epsilon)

    def bias(self, beta: Value, t: Value) -> Value:
        """Return the share of its limit that an average reaches in `t` steps."""
        return self(1 - f.power(beta.astype(dtypes.float64), t.astype(dtypes.float64)))

    def result(self, *new: Value, unless: Value | None = None) -> Result:
        """Take the new weight and the new states. They stay as they were where `unless` holds."""
        rounded = [value.astype(old.dtype) for value, old in zip(new, self._given, strict=True)]
        if unless:
            rounded = [f.where(unless, old, value) for value, old in zip(rounded, self._given, strict=True)]
        return Result([p.stop_gradient(rounded[0])], dict(zip(self._given[1:], rounded[1:], strict=True)))


def _one_of(first: Value | None, second: Value | None, names: str, default: float) -> Value:
    require(not (first and second), f"{names} are one setting: give either.")
    return first or second or p.constant(default, dtypes.float64)


@operator("nag_mom_update")
def nag_mom_update(
    weight: Value,
    grad: Value,
    mom: Value,
    *,
    lr: Scalar,
    momentum: Scalar = 0,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
) -> Result:
    """Take a step with Nesterov's momentum. Under API 1, `mom` takes in the decay of the updated weight."""
    step = Step(weight, grad, mom)
    grad, carried = step.gradient(rescale_grad, clip_gradient), step(momentum) * step.states[0]
    descent = -step(lr) * (grad + step(wd) * step.weight)
    weight = step.weight + step(momentum) * (carried + descent) + descent
    return step.result(weight, carried + (-step(lr) * (grad + step(wd) * weight) if api_level() == 1 else descent))


@operator("mp_nag_mom_update")
def mp_nag_mom_update(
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
) -> Result:
    """Take a step of `nag_mom_update` on `weight32`, and return that in the dtype of `weight`."""
    settings = {"momentum": momentum, "wd": wd, "rescale_grad": rescale_grad, "clip_gradient": clip_gradient}
    return with_master_weights(functools.partial(nag_mom_update, lr=lr, **settings), (weight, grad, mom, weight32))


@operator("signsgd_update")
def signsgd_update(
    weight: Value, grad: Value, *, lr: Scalar, wd: Scalar = 0, rescale_grad: Scalar = 1, clip_gradient: Scalar = -1
) -> Result:
    """Return `(1 - lr * wd) * weight - lr * sign(grad)`."""
    step = Step(weight, grad)
    direction = f.sign(step.gradient(rescale_grad, clip_gradient))
    return step.result((1 - step(lr) * step(wd)) * step.weight - step(lr) * direction)


@operator("signum_update")
def signum_update(
    weight: Value,
    grad: Value,
    mom: Value,
    *,
    lr: Scalar,
    momentum: Scalar = 0,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    wd_lh: Scalar = 0,
) -> Result:
    """Average the negated gradient and decay into `mom`, and return `(1 - lr * wd_lh) * weight + lr * sign(mom)`."""
    step = Step(weight, grad, mom)
    mom = step.averaged(step.states[0], -step.gradient(rescale_grad, clip_gradient) - step(wd) * step.weight, momentum)
    return step.result((1 - step(lr) * step(wd_lh)) * step.weight + step(lr) * f.sign(mom), mom)


@operator("rmsprop_update")
def rmsprop_update(
    weight: Value,
    grad: Value,
    n: Value,
    *,
    lr: Scalar,
    gamma1: Scalar | None = None,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    clip_weights: Scalar = -1,
    rho: Scalar | None = None,
) -> Result:
    """Average the squared gradient into `n` by `gamma1` or `rho` (0.95), and step by the gradient over its root."""
    step = Step(weight, grad, n)
    grad = step.gradient(rescale_grad, clip_gradient, wd)
    n = step.averaged(step.states[0], f.square(grad), _one_of(gamma1, rho, "gamma1 and rho", 0.95))
    return step.result(clipped(step.weight - step(lr) * grad / step.root(n, epsilon), step(clip_weights)), n)


@operator("rmspropalex_update")
def rmspropalex_update(
    weight: Value,
    grad: Value,
    n: Value,
    g: Value,
    delta: Value,
    *,
    lr: Scalar,
    gamma1: Scalar | None = None,
    gamma2: Scalar | None = None,
    epsilon: Scalar = 1e-8,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    clip_weights: Scalar = -1,
    rho: Scalar | None = None,
    momentum: Scalar | None = None,
) -> Result:
    """Take a step of centred RMSProp: `g` averages the gradient, and `delta` has `gamma2` or `momentum` (0.9).

    Under API 2, `n` and `g` exchange their roles.
    """
    step = Step(weight, grad, *((n, g) if api_level() == 1 else (g, n)), delta)
    (n, g, delta), grad = step.states, step.gradient(rescale_grad, clip_gradient, wd)
    rho, momentum = _one_of(gamma1, rho, "gamma1 and rho", 0.95), _one_of(gamma2, momentum, "gamma2 and momentum", 0.9)
    n, g = step.averaged(n, f.square(grad), rho), step.averaged(g, grad, rho)
    delta = step(momentum) * delta - step(lr) * grad / f.sqrt(n - f.square(g) + step(epsilon))
    return step.result(clipped(step.weight + delta, step(clip_weights)), n, g, delta)


@operator("ftrl_update")
def ftrl_update(
    weight: Value,
    grad: Value,
    z: Value,
    n: Value,
    *,
    lr: Scalar,
    lamda1: Scalar = 0.01,
    beta: Scalar = 1,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
) -> Result:
    """Take a step of Follow the Regularized Leader. A weight is zero where `z` lies within `lamda1` of zero."""
    step = Step(weight, grad, z, n)
    (z, old), grad = step.states, step.gradient(rescale_grad, clip_gradient)
    n = old + f.square(grad)
    z = z + grad - (f.sqrt(n) - f.sqrt(old)) * step.weight / step(lr)
    weight = (f.sign(z) * step(lamda1) - z) / ((step(beta) + f.sqrt(n)) / step(lr) + step(wd))
    return step.result(f.where(f.less_equal(f.abs(z), step(lamda1)), 0, weight), z, n)


@operator("ftml_update")
def ftml_update(
    weight: Value,
    grad: Value,
    d: Value,
    v: Value,
    z: Value,
    *,
    lr: Scalar,
    beta1: Scalar = 0.6,
    beta2: Scalar = 0.999,
    epsilon: Scalar = 1e-8,
    t: Scalar,
    wd: Scalar = 0,
    rescale_grad: Scalar = 1,
    clip_grad: Scalar = -1,
) -> Result:
    """Take step number `t` of Follow the Moving Leader."""
    step = Step(weight, grad, d, v, z)
    (old, v, z), grad = step.states, step.gradient(rescale_grad, clip_grad, wd)
    v = step.averaged(v, f.square(grad), beta2)
    d = step.bias(beta1, t) / step(lr) * (f.sqrt(v / step.bias(beta2, t)) + step(epsilon))
    z = step.averaged(z, grad, beta1) - (d - step(beta1) * old) * step.weight
    return step.result(-z / d, d, v, z)


@operator("_contrib_group_adagrad_update")
def group_adagrad_update(
    weight: Value,
    grad: Value,
    history: Value,
    *,
    lr: Scalar,
    rescale_grad: Scalar = 1,
    clip_gradient: Scalar = -1,
    epsilon: Scalar = 1e-5,
) -> Result:
    """Take a step of AdaGrad in which each row shares one `history`, of its mean squared gradient."""
    step = Step(weight, grad)
    require(weight.ndim == 2, f"weight {weight.shape} must be a matrix.")
    if type(history) is not Value or history.shape != weight.shape[:1]:
        history.expect_shape((weight.shape[0], 1), "history", "there is one for each row of the weight.")
    grad = step.gradient(rescale_grad, clip_gradient)
    total = step(history).as_matrix(1) + p.mean(f.square(grad), (1,))
    outputs = step.result(step.weight - step(lr) * grad / step.root(total, epsilon)).outputs
    return Result(outputs, {history: total.reshape(*history.shape).astype(history.dtype)})


@operator("multi_sum_sq", precision="float32")
def multi_sum_sq(*data: Value, num_arrays: int | None = None, scale: Scalar = 1) -> Value:
    """Return a float32 vector with the sum of squares of each array, which is first multiplied by `scale`."""
    require_count("num_arrays", num_arrays, data)
    floats = (array.astype(float_to_compute_in(array.dtype)).flatten() for array in data)
    totals = (p.reduce("sum", f.square(x * scale.astype(x.dtype)), (0,)).astype(dtypes.float32) for x in floats)
    return p.concatenate(*totals, axis=0)


@operator("multi_lars")
def multi_lars(
    lrs: Value,
    weights_sum_sq: Value,
    grads_sum_sq: Value,
    wds: Value,
    *,
    eta: Scalar,
    eps: Scalar,
    rescale_grad: Scalar = 1,
) -> Result:
    """Scale each rate by `eta * |w| / (rescale_grad * |g| + wd * |w| + eps)`, unless a norm is zero."""
    step = Step(*same_shape(lrs, weights_sum_sq, grads_sum_sq, wds)[:2])
    weights, grads = f.sqrt(step(weights_sum_sq)), f.sqrt(step(grads_sum_sq))
    trust = step(eta) * weights / (step(rescale_grad) * grads + step(wds) * weights + step(eps))
    return step.result(f.where(f.logical_and(f.greater(weights, 0), f.greater(grads, 0)), trust, 1) * step(lrs))
