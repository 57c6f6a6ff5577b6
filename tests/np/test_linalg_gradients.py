"""Gradients of `np.linalg` that the records cannot check, and matrices that have no answer."""

import numpy as onp
import pytest

import gluonic as mx
from gluonic import autograd, np

NEAR_DIAGONAL = onp.diag([1.0, 3, 6]) + onp.random.default_rng(0).uniform(-0.4, 0.4, (2, 3, 3))


def symmetric(a):
    return (a + a.mT) / 2


def with_gradient(function, host):
    a = np.array(host, dtype="float64")
    a.attach_grad()
    with autograd.record():
        total = sum((part**2 * np.cos(np.arange(part.size).reshape(part.shape))).sum() for part in function(a))
    total.backward()
    return total.item(), a.grad.asnumpy()


@pytest.mark.parametrize(
    ("function", "host"),
    [
        (np.linalg.eig, NEAR_DIAGONAL),
        (lambda a: np.linalg.eigh(symmetric(a), upper=True), NEAR_DIAGONAL),
        (lambda a: [np.linalg.cholesky(symmetric(a), upper=True)], NEAR_DIAGONAL),
        (lambda a: [np.linalg.pinv(a), np.linalg.norm(a, "nuc")], onp.eye(3, 2)),  # tied singular values
        (lambda a: [np.linalg.cond(a, "fro")], NEAR_DIAGONAL),
    ],
)
def test_gradient_against_differences(function, host):
    step = 1e-6 * onp.random.default_rng(1).standard_normal(host.shape)
    above, below = (with_gradient(function, host + s)[0] for s in (step, -step))
    assert (with_gradient(function, host)[1] * step).sum() == pytest.approx((above - below) / 2, rel=1e-5)


@pytest.mark.parametrize("order", [None, 1, 3])
def test_a_zero_vector_has_a_zero_gradient(order):
    assert with_gradient(lambda a: [np.linalg.norm(a, order) + 1], onp.zeros(2))[1].tolist() == [0, 0]


def test_a_singular_matrix_has_an_infinite_condition():
    assert np.linalg.cond(np.array([[[1, 1], [1, 1]], [[2, 0], [0, 1]]]), 1).tolist() == [onp.inf, 2]


def test_vector_norm_merges_its_axes():
    x = np.ones((2, 3, 8))
    assert np.linalg.vector_norm(x, axis=(2, 0)).tolist() == [4] * 3
    assert np.linalg.vector_norm(x, 1, (2, 0), keepdims=True).tolist() == [[16] * 3]


@pytest.mark.parametrize(
    ("function", "matrix", "message"),
    [
        (np.linalg.eigvals, [[0, -1], [1, 0]], "complex eigenvalues"),
        (np.linalg.svdvals, [[onp.inf, 0], [1, 0]], "NaN and infinity"),
        (np.linalg.inv, [[1, 1], [1, 1]], "singular"),
    ],
)
def test_no_answer(function, matrix, message):
    with pytest.raises(mx.MXNetError, match=message):
        function(np.array(matrix)).asnumpy()


def test_what_mxnet_hands_to_numpy_is_linalgs_own():
    for name in np.fallback_linalg.__all__:
        assert getattr(np.fallback_linalg, name) is getattr(np.linalg, name)
