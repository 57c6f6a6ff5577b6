import numpy as np
import pytest

from gluonic._base.dtypes import float32, float64
from gluonic._ext.kernels.softmax import picked_log_softmax, picked_log_softmax_gradient, softmax, softmax_gradient

SHAPES = [(1, 1), (5, 3), (131, 10), (3000, 7), (9, 16), (70, 33), (4, 1025), (3, 50001), (0, 4)]
pytestmark = pytest.mark.parametrize("dtype", [float32, float64], ids=str)


def run(launch, shape, *inputs):
    frame = np.full(np.prod(shape) + 16, np.nan, inputs[0].dtype)
    launch.run(*inputs, frame)
    assert np.isnan(frame[-16:]).all()
    return frame[:-16].reshape(shape)


def log_softmax_reference(x):
    with np.errstate(invalid="ignore"):
        shifted = x.astype(np.longdouble) - x.max(axis=1, keepdims=True)
        return shifted - np.log(np.exp(shifted).sum(axis=1, keepdims=True))


def logits(shape, dtype):
    rng = np.random.default_rng(0)
    x = (3 * rng.normal(size=shape) + 1000 * rng.normal(size=(shape[0], 1))).astype(dtype)
    x[:, 1:][rng.random(shape)[:, 1:] < 0.1] = -np.inf
    return x


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_values_and_gradients(dtype, shape):
    x, g = logits(shape, dtype), np.random.default_rng(1).normal(size=shape).astype(dtype)
    exact, eps = log_softmax_reference(x), np.finfo(dtype).eps
    out, log_out = (run(softmax(dtype, *shape, log=log), shape, x) for log in (False, True))
    np.testing.assert_allclose(out, np.exp(exact), rtol=16 * eps)
    np.testing.assert_allclose(log_out, exact, rtol=4 * eps, atol=4 * eps)
    wide = g.astype(np.longdouble)
    dx = run(softmax_gradient(dtype, *shape, log=False), shape, g, out)
    np.testing.assert_allclose(dx, out * (wide - (wide * out).sum(axis=1, keepdims=True)), atol=4 * eps, rtol=4 * eps)
    dx = run(softmax_gradient(dtype, *shape, log=True), shape, g, log_out)
    expected = wide - np.exp(log_out.astype(np.longdouble)) * wide.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(dx, expected, atol=8 * eps * shape[1] ** 0.5, rtol=4 * eps)


@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_picked_kernels_have_the_bits_of_the_separate_ones(dtype, shape):
    rng = np.random.default_rng(2)
    rows, n = shape
    x, labels, g = logits(shape, dtype), rng.integers(-1, n + 1, rows), rng.normal(size=rows).astype(dtype)
    g[1:2] = -0.0
    places = np.arange(rows), labels.clip(0, n - 1)
    log_out, one_hot = run(softmax(dtype, *shape, log=True), shape, x), np.zeros_like(x)
    one_hot[places] = g
    assert run(picked_log_softmax(dtype, *shape), rows, x, labels).tobytes() == log_out[places].tobytes()
    dx = run(softmax_gradient(dtype, *shape, log=True), shape, one_hot, log_out)
    assert run(picked_log_softmax_gradient(dtype, *shape), shape, g, x, labels).tobytes() == dx.tobytes()


@pytest.mark.parametrize("n", [3, 10, 40])
def test_undefined_rows_are_nan_and_spoil_no_other(dtype, n):
    x = np.zeros((5, n), dtype)
    x[0, 0], x[1, -1], x[2, 1], x[3] = np.nan, np.nan, np.inf, -np.inf
    for log in (False, True):
        out = run(softmax(dtype, 5, n, log=log), x.shape, x)
        assert np.isnan(out[:4]).all()
        np.testing.assert_allclose(out[4], -np.log(n) if log else 1 / n, rtol=1e-6)


def test_empty_rows(dtype):
    assert run(softmax(dtype, 3, 0, log=True), (3, 0), np.empty(0, dtype)).size == 0
    with pytest.raises(ValueError, match="empty axis"):
        picked_log_softmax(dtype, 3, 0)
