"""What records cannot say of `linalg`: gradients at symmetric or singular matrices, and failures."""

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, nd


def gradient_of(function, host, order=1):
    x = nd.array(host, dtype=float)
    x.attach_grad()
    with autograd.record():
        total = function(x)
        if order == 2:
            total = nd.sin(autograd.grad(total, x, create_graph=True)[0]).sum()
    total.backward()
    return total.asscalar(), x.grad.asnumpy()


@pytest.mark.parametrize("order", [1, 2])
@pytest.mark.parametrize(
    "factorize",
    [lambda a: [nd.linalg.potrf(a)], nd.linalg.syevd, lambda a: nd.linalg.syevd(a)[1:]],
    ids=["potrf", "syevd", "eigenvalues"],
)
def test_gradients_at_symmetric_matrices(factorize, order):
    def function(x):
        return sum(nd.sin(part + 1).sum() for part in factorize(nd.linalg.syrk(x)))

    host, direction = np.random.default_rng(0).normal(size=(2, 2, 1, 3, 5))
    above, below = (gradient_of(function, host + step * direction, order)[0] for step in (1e-6, -1e-6))
    assert (gradient_of(function, host, order)[1] * direction).sum() == pytest.approx((above - below) / 2e-6, rel=1e-6)


def test_a_singular_determinant_has_its_cofactors_as_gradient():
    np.testing.assert_allclose(gradient_of(nd.linalg.det, [[1, 2], [3, 6]])[1], [[6, -3], [-2, 1]])


def test_repeated_eigenvalues_have_a_finite_gradient():
    np.testing.assert_allclose(gradient_of(lambda x: nd.linalg.syevd(x)[1].sum(), np.eye(3))[1], np.eye(3))


@pytest.mark.parametrize(("name", "cause"), [("potrf", "not positive definite"), ("inverse", "singular")])
def test_a_matrix_that_cannot_be_factorized(name, cause):
    with pytest.raises(mx.MXNetError, match=f"linalg.{name}.*{cause}"):
        getattr(nd.linalg, name)(nd.ones((2, 2))).wait_to_read()


def test_integers_are_refused():
    with pytest.raises(mx.MXNetError, match=r"det.*cast to a float"):
        nd.linalg.det(nd.ones((2, 2), dtype="int32"))
