"""The samplers' distributions, on both sides of each kernel's change of method, and their edges."""

import numpy as np
import pytest
from scipy import stats

import gluonic as mx
from gluonic import autograd, nd, sym

COUNT = 200_000


@pytest.fixture(autouse=True)
def seeded():
    mx.random.seed(0)


@pytest.mark.parametrize(
    ("name", "parameters", "law"),
    [
        *(("gamma", (shape, 2), stats.gamma(shape, 0, 2)) for shape in (0.1, 1, 7.5, 1e6)),
        *(("poisson", (rate,), stats.poisson(rate)) for rate in (0.5, 9.9, 10, 300, 1e9)),
        *(
            ("binomial", each, stats.binom(*each))
            for each in ((1, 0.5), (30, 0.3), (20, 0.5), (500, 0.9), (10**9, 1e-9))
        ),
        ("exponential", (3,), stats.expon(0, 3)),
        ("negative_binomial", (2, 0.2), stats.nbinom(2, 0.2)),
        ("generalized_negative_binomial", (3, 0), stats.poisson(3)),
    ],
    ids=lambda value: "" if hasattr(value, "cdf") else str(value),
)
def test_quantiles(name, parameters, law):
    drawn = getattr(nd.random, name)(*parameters, shape=COUNT, dtype="float64").asnumpy()
    points = law.ppf(np.linspace(0.001, 0.999, 50))
    shares = np.searchsorted(np.sort(drawn), points, side="right") / COUNT
    assert np.abs(shares - law.cdf(points)).max() < 2 / COUNT**0.5  # Kolmogorov's bound, at the level 0.0007


def test_parameters_may_mix_arrays_and_numbers():
    assert nd.random.normal(nd.array([[3, 5]]), 0, shape=2).tolist() == [[[3, 3], [5, 5]]]
    assert sym.random.poisson(sym.var("rate"), shape=4).eval(rate=nd.zeros(2))[0].tolist() == [[0] * 4] * 2


def test_degenerate_parameters():
    assert nd.random.binomial(7, nd.array([0, 1])).tolist() == [0, 7]
    assert nd.random.exponential(0).item() == nd.random.negative_binomial(3, 1).item() == 0


@pytest.mark.parametrize("bad", [-1, np.nan, np.inf])
@pytest.mark.parametrize("name", ["gamma", "poisson", "binomial", "negative_binomial"])
def test_a_parameter_out_of_range_raises_when_read(name, bad):
    for parameter in (bad, nd.array([1, bad])):
        with pytest.raises(mx.MXNetError, match=f"{name}: .* must lie in"):
            getattr(nd.random, name)(parameter).asnumpy()


def test_log_probabilities_and_their_gradient():
    chances = nd.array([0.25, 0, 0.75])
    chances.attach_grad()
    with autograd.record():
        drawn, logarithms = nd.random.multinomial(chances, 100, get_prob=True)
    logarithms.backward()
    counts = np.bincount(drawn.asnumpy())
    np.testing.assert_allclose(logarithms.exp().asnumpy(), chances[drawn].asnumpy(), rtol=1e-6)
    np.testing.assert_allclose(chances.grad.asnumpy(), [counts[0] * 4, 0, counts[2] / 0.75], rtol=1e-6)


def test_multinomial_counts():
    counts = nd.random.multinomial(nd.array([10, 1000]), nd.array([[0, 0.2, 0.8], [0.5, 0.5, 0]]), 4000).asnumpy()
    assert (counts.sum(axis=2) == [[10], [1000]]).all()
    np.testing.assert_allclose(counts.mean(axis=1), [[0, 2, 8], [500, 500, 0]], rtol=0.03)


def test_zipfian():
    drawn, expected, _ = nd.contrib.rand_zipfian(nd.arange(5), COUNT, 5)
    np.testing.assert_allclose(np.bincount(drawn.asnumpy()), expected.asnumpy(), rtol=0.03)
