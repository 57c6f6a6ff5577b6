"""`np.random` and `npx.random`: whole distributions, shapes, and the gradients of samples."""

import numpy as onp
import pytest
from scipy import stats

from gluonic import autograd, np, npx, sym

LAWS = {  # the parameters, and SciPy's distribution for them
    "uniform": ((1, 4), lambda low, high: stats.uniform(low, high - low)),
    "normal": ((3, 2), stats.norm),
    "lognormal": ((1, 0.5), lambda mean, sigma: stats.lognorm(sigma, 0, onp.exp(mean))),
    "logistic": ((3, 2), stats.logistic),
    "gumbel": ((3, 2), stats.gumbel_r),
    "laplace": ((3, 2), stats.laplace),
    "exponential": ((2,), lambda scale: stats.expon(0, scale)),
    "rayleigh": ((2,), lambda scale: stats.rayleigh(0, scale)),
    "weibull": ((2,), stats.weibull_min),
    "pareto": ((3,), stats.lomax),
    "power": ((3,), stats.powerlaw),
    "gamma": ((2.5, 2), lambda shape, scale: stats.gamma(shape, 0, scale)),
    "chisquare": ((3,), stats.chi2),
    "beta": ((0.5, 2), stats.beta),
    "f": ((4, 7), stats.f),
}


@pytest.fixture(autouse=True)
def with_a_fixed_stream():
    npx.random.seed(3)


@pytest.mark.parametrize("name", LAWS)
def test_distribution(name):
    numbers, law = LAWS[name]
    sampler, (*others, last) = getattr(np.random, name), numbers
    for drawn in (sampler(*numbers, size=4000), sampler(*others, np.full(4000, last, "float32"))):
        assert (drawn.shape, drawn.dtype) == ((4000,), "float32")
        assert stats.kstest(drawn.asnumpy(), law(*numbers).cdf).pvalue > 1e-3


def with_gradients(sampler, numbers, count):
    parameters = [np.full(count, number, "float64") for number in numbers]
    for parameter in parameters:
        parameter.attach_grad()
    with npx.np_default_dtype(), autograd.record():
        drawn = sampler(*parameters)
    drawn.backward()
    return drawn.asnumpy(), [parameter.grad.asnumpy() for parameter in parameters]


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        *((name, numbers) for name, (numbers, _) in LAWS.items() if name not in ("beta", "f")),
        *(("gamma", (shape, 1)) for shape in (0.05, 1, 40, 3e4, 2e6)),
    ],
)
def test_a_sample_moves_as_its_quantile_does(name, numbers):
    drawn, gradients = with_gradients(getattr(np.random, name), numbers, 50)
    law = LAWS[name][1]
    quantiles = law(*numbers).cdf(drawn)
    for step, gradient in zip(onp.diag(numbers) * 1e-6, gradients, strict=True):
        above, below = (law(*(numbers + s)).ppf(quantiles) for s in (step, -step))
        onp.testing.assert_allclose(gradient, (above - below) / (2 * step.sum()), rtol=1e-5, atol=1e-8)


def test_beta_has_the_gradient_of_its_mean_and_survives_tiny_shapes():
    means = [gradient.mean() for gradient in with_gradients(np.random.beta, (2, 3), 20000)[1]]
    assert means == pytest.approx([3 / 25, -2 / 25], rel=0.03)
    assert np.random.beta(1e-4, 1e-4, 4000).mean().item() == pytest.approx(0.5, abs=0.04)


def test_multivariate_normal():
    mean, covariance = np.array([[1, -2], [0, 0]]), [[2, 1], [1, 3]]
    drawn = np.random.multivariate_normal(mean, covariance, 20000).asnumpy()
    onp.testing.assert_allclose(drawn.mean(0), mean.asnumpy(), atol=0.05)
    onp.testing.assert_allclose(onp.cov(drawn[:, 0].T), covariance, atol=0.1)
    node = sym.Custom(sym.var("mean"), sym.var("cov"), op_type="mvn_fallback", size=20000)  # as MXNet saves it
    (drawn,) = node.eval(mean=mean[0], cov=np.array(covariance))
    onp.testing.assert_allclose(onp.cov(drawn.asnumpy().T), covariance, atol=0.1)


def test_choice():
    assert sorted(np.random.choice([5, 7, 9], 3, replace=False).tolist()) == [5, 7, 9]
    assert sorted(np.random.permutation(4).tolist()) == [0, 1, 2, 3]
    pairs = onp.array([np.random.choice(3, 2, False, [0.8, 0, 0.2]).tolist() for _ in range(400)])
    assert (pairs.sum(1) == 2).all()
    assert (pairs[:, 0] == 0).mean() == pytest.approx(0.8, abs=0.07)


def test_shapes_and_dtypes():
    assert npx.random.normal_n(np.zeros(3), 1, batch_shape=2).shape == (2, 3)
    assert npx.random.bernoulli(logit=np.array([-99, 99]), dtype="bool").tolist() == [False, True]
    assert np.random.multinomial(5, [0, 0], 2).tolist() == [[0, 5]] * 2
    assert np.random.randint(255, 256, 2, "uint8").tolist() == [255, 255]
    out = np.empty((2, 3), "float16")
    assert np.random.normal(out=out) is out


@pytest.mark.parametrize(
    ("draw", "message"),
    [
        (lambda: np.random.normal(0, np.array([1, -1])), "scale must lie"),
        (lambda: np.random.weibull(0), "a must lie"),
        (lambda: np.random.uniform(np.zeros(3), size=2), "cannot be broadcast"),
        (lambda: np.random.choice(3, 2, False, [1, 0, 0]), "fewer than 2"),
        (lambda: np.random.multinomial(1, [0.7, 0.7, 0]), "more than 1"),
        (lambda: np.random.randint(300, dtype="uint8"), "holds"),
        (lambda: npx.random.bernoulli(0.5, 0.0), "either"),
    ],
)
def test_bad_parameters(draw, message):
    with pytest.raises(ValueError, match=message):
        draw().asnumpy()


def test_randn_takes_sizes():
    drawn = np.random.randn(50, 80)
    assert drawn.shape == (50, 80)
    assert stats.kstest(drawn.asnumpy().ravel(), stats.norm.cdf).pvalue > 1e-3


@pytest.mark.parametrize("value", [(2,), None])
def test_a_keyword_of_nd_is_not_taken_for_the_size(value):
    with pytest.raises(TypeError, match="shape"):
        np.random.uniform(shape=value)
