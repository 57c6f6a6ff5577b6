from types import SimpleNamespace

import numpy as np
import pytest

from gluonic._base.dtypes import float32, float64
from gluonic._base.errors import MXNetError
from gluonic._ext.kernels.normalization import batch_norm, batch_norm_gradient
from gluonic._ext.kernels.pooling import max_pool, max_unpool

EPS = 1e-5
PIXELS = (0, 1, 2)
SHAPES = [(9, 28, 28, 32), (3, 7, 9, 1), (5, 11, 6, 3), (4, 9, 8, 20), (2, 5, 5, 67), (3, 4, 7, 133), (70, 1, 1, 300)]


def run(launch, inputs, *likes):
    frames = [np.full(like.size + 16, 77, like.dtype) for like in likes]
    launch.run(*inputs, *frames)
    assert all((frame[-16:] == 77).all() for frame in frames)
    return [frame[:-16].reshape(like.shape) for frame, like in zip(frames, likes, strict=True)]


def forward(x, gamma, beta, relu=False):
    return run(batch_norm(x.dtype, *x.shape, EPS, relu=relu), [x, gamma, beta], x, gamma, gamma)


def backward(dy, x, gamma, *saved, **fusion):
    return run(batch_norm_gradient(x.dtype, *x.shape, EPS, **fusion), [dy, x, gamma, *saved], x, gamma, gamma)


def problem(shape, dtype):
    rng = np.random.default_rng(0)
    x = rng.normal(1, 2, shape).round(1)  # rounding makes ties
    gamma, beta = rng.normal(size=(2, shape[-1]))
    gamma[2:3] = 0
    return [array.astype(dtype) for array in (x, gamma, beta, rng.normal(size=shape))]


def assert_close(actual, expected):
    np.testing.assert_allclose(actual, expected, rtol=0, atol=32 * np.finfo(actual.dtype).eps * abs(expected).max())


@pytest.mark.parametrize("relu", [False, True])
@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_against_numpy(shape, dtype, relu):
    x, gamma, beta, dy = problem(shape, dtype)
    y, mean, var = forward(x, gamma, beta, relu)
    wide = x.astype(np.longdouble)
    deviation = np.sqrt(wide.var(PIXELS) + EPS)
    standard = (wide - wide.mean(PIXELS)) / deviation
    assert_close(mean, wide.mean(PIXELS))
    assert_close(var, wide.var(PIXELS))
    assert_close(y, np.maximum(standard * gamma + beta, 0 if relu else -np.inf))
    g = (dy * (y > 0) if relu else dy).astype(np.longdouble)
    dx, dgamma, dbeta = backward(dy, x, gamma, beta, mean, var, relu=relu)
    assert_close(dbeta, g.sum(PIXELS))
    assert_close(dgamma, (g * standard).sum(PIXELS))
    assert_close(dx, gamma / deviation * (g - g.mean(PIXELS) - standard * (g * standard).mean(PIXELS)))


@pytest.mark.parametrize(("relu", "pool"), [(True, (2, 2)), (False, (2, 2)), (True, (3, 1)), (False, (1, 4))])
@pytest.mark.parametrize("dtype", [float32, float64], ids=str)
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_fused_pooling_matches_the_separate_kernels(shape, dtype, relu, pool):
    x, gamma, beta, dy = problem(shape, dtype)
    batch, height, width, channels = shape
    rows, columns = height // pool[0], width // pool[1]
    window = SimpleNamespace(batch=batch, channels=channels, in_size=(1, height, width), out_size=(1, rows, columns))
    window.kernel, window.stride, window.pad = (1, *pool), (1, *pool), (0, 0, 0)
    dy = dy[:, :rows, :columns].copy()
    full, mean, var = forward(x, gamma, beta, relu)
    y, index = run(max_pool(dtype, window), [full], dy, np.empty(dy.shape, np.uint8))
    n, i, j, c = np.indices(y.shape)
    picked = x[n, i * pool[0] + index // pool[1], j * pool[1] + index % pool[1], c]
    separate = y, mean, var, picked, index
    fused = run(batch_norm(dtype, *shape, EPS, relu=relu, pool=pool), [x, gamma, beta], *separate)
    assert [array.tobytes() for array in fused] == [array.tobytes() for array in separate]
    (full_dy,) = run(max_unpool(dtype, window), [dy, index], x)
    expected = backward(full_dy, x, gamma, beta, mean, var, relu=relu)
    actual = backward(dy, x, gamma, beta, mean, var, picked, index, relu=relu, pool=pool)
    for pair in zip(actual, expected, strict=True):
        assert_close(*pair)


@pytest.mark.parametrize("outlier", [0, 1e4])
def test_variance_survives_a_large_mean(outlier):
    x = np.random.default_rng(1).normal(1e4, 0.01, (100001, 1, 1, 5)).astype(float32)
    x[0] += outlier
    _, mean, var = forward(x, np.ones(5, float32), np.zeros(5, float32))
    np.testing.assert_allclose(mean, x.mean(PIXELS, float64), rtol=1e-7)
    np.testing.assert_allclose(var, x.var(PIXELS, float64), rtol=1e-6)


def test_special_values_stay_in_their_channel():
    x, gamma, beta, _ = problem((2, 4, 4, 5), float32)
    x[0, 0, 0, 0], x[1, 2, 3, 1], x[1, 1, 1, 2], x[..., 3] = np.inf, -np.inf, np.nan, 0.1
    y, mean, var = forward(x, gamma, beta, relu=True)
    np.testing.assert_array_equal(mean[:4], np.array([np.inf, -np.inf, np.nan, 0.1], float32))
    np.testing.assert_array_equal(var[:4], [np.nan, np.nan, np.nan, 0])
    assert np.isnan(y[..., :3]).all()
    assert np.isfinite(y[..., 3:]).all()
    pooled = y.reshape(2, 2, 2, 2, 2, 5).max(axis=(2, 4))
    launch = batch_norm(float32, *x.shape, EPS, relu=True, pool=(2, 2))
    fused = run(launch, [x, gamma, beta], pooled, mean, var, pooled, np.empty(pooled.shape, np.uint8))
    np.testing.assert_array_equal(fused[0], pooled)


@pytest.mark.parametrize("shape", [(0, 2, 2, 3), (2, 2, 0, 3), (2, 2, 2, 0)], ids=str)
def test_empty(shape):
    x, gamma, beta, dy = problem(shape, float32)
    _, mean, var = forward(x, gamma, beta)
    assert np.isnan([mean, var]).all()
    assert not np.any(backward(dy, x, gamma, beta, mean, var)[1:])


@pytest.mark.parametrize("pool", [(0, 2), (16, 16)])
def test_impossible_windows_are_refused(pool):
    with pytest.raises(MXNetError, match="1 to 255"):
        batch_norm(float32, 1, 32, 32, 4, EPS, pool=pool)
