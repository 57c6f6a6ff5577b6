import itertools

import numpy as np
import pytest

from gluonic._base.dtypes import float32, float64
from gluonic._ext.kernels.optimizer import adam, sgd

SIZES = [0, 1, 10, 70001, 0, 16, 333, 20000, 0]
pytestmark = pytest.mark.parametrize("dtype", [float32, float64], ids=str)


def clipped(g, bound):
    return g if bound < 0 else np.clip(g, -bound, bound)


def check(launch, dtype, settings, states, rule):
    """Compare bit for bit with `rule`, first into fresh outputs and then in place."""
    rng = np.random.default_rng(0)
    lrs, wds = rng.uniform(0, 0.1, (2, len(SIZES)))
    tensors = [[*rng.normal(size=(2, n)).astype(dtype), *rng.random((states, n)).astype(dtype)] for n in SIZES]
    tensors[2][1][:3] = np.nan, np.inf, -np.inf
    with np.errstate(invalid="ignore"):
        expected = [
            rule(*np.array([lr, wd, *settings], dtype), *arrays)
            for lr, wd, arrays in zip(lrs, wds, tensors, strict=True)
        ]
    old = [array for weight, _, *state in tensors for array in (weight, *state)]
    for outputs in ([np.full_like(array, np.nan) for array in old], old):
        launch.run(lrs, wds, np.array(settings, float64), *itertools.chain(*tensors), *outputs)
        np.testing.assert_array_equal(np.concatenate(outputs), np.concatenate([*itertools.chain(*expected)]))


@pytest.mark.parametrize("clip", [-1, 0, 0.3])
@pytest.mark.parametrize("has_momentum", [False, True])
def test_sgd(dtype, clip, has_momentum):
    def rule(lr, wd, rescale, clip, momentum, w, g, m=0):
        m = momentum * dtype.type(m) - lr * (clipped(rescale * g, clip) + wd * w)
        return (w + m, m) if has_momentum else (w + m,)

    check(sgd(dtype, SIZES, momentum=has_momentum), dtype, (0.7, clip, 0.9), int(has_momentum), rule)


@pytest.mark.parametrize("clip", [-1, 0.3])
@pytest.mark.parametrize("clip_decay", [False, True])
def test_adam(dtype, clip, clip_decay):
    def rule(lr, wd, rescale, clip, beta1, beta2, epsilon, w, g, mean, var):
        g = clipped(rescale * g + wd * w, clip) if clip_decay else clipped(rescale * g, clip) + wd * w
        one = dtype.type(1)
        mean, var = beta1 * mean + (one - beta1) * g, beta2 * var + (one - beta2) * (g * g)
        return w - lr * mean / (np.sqrt(var) + epsilon), mean, var

    check(adam(dtype, SIZES, clip_decay=clip_decay), dtype, (0.7, clip, 0.9, 0.999, 1e-8), 2, rule)


def test_idle_state_decays_to_zero_and_the_thread_keeps_its_denormals(dtype):
    tiny = np.full(9, np.finfo(dtype).tiny, dtype)
    w, g, m, mean, var = np.ones_like(tiny), np.zeros_like(tiny), tiny.copy(), tiny.copy(), tiny.copy()
    rates = np.array([0.1]), np.zeros(1)
    sgd(dtype, [9], momentum=True).run(*rates, np.array([1, -1, 0.9]), w, g, m, w, m)
    adam(dtype, [9], clip_decay=False).run(*rates, np.array([1, -1, 0.9, 0.99, 1e-8]), w, g, mean, var, w, mean, var)
    assert not any(np.concatenate([m, mean, var]).tobytes())
    assert (w == 1).all()
    assert (tiny / 4 * 4 == tiny).all()


@pytest.mark.parametrize("sizes", [[], [0]])
def test_nothing_to_update(dtype, sizes):
    w = np.ones(4, dtype)
    sgd(dtype, sizes, momentum=False).run(np.ones(1), np.ones(1), np.ones(3), w, w, w)
    assert (w == 1).all()
