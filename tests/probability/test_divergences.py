import math

import numpy
import pytest
from laws import LAWS, Calling
from numpy.testing import assert_allclose
from scipy import integrate

from gluonic import np
from gluonic.gluon import probability as mgp
from gluonic.gluon.probability.distributions import divergence

# The arguments of p and of q, whose support holds that of p.
PAIRS = {
    "Normal Normal": ((0.5, 1.5), (-1, 0.8)),
    "Laplace Laplace": ((0.5, 1.5), (-1, 0.8)),
    "Cauchy Cauchy": ((0.5, 1.5), (-1, 0.8)),
    "Gumbel Gumbel": ((0.5, 1.5), (-1, 0.8)),
    "HalfNormal HalfNormal": ((1.5,), (0.8,)),
    "Exponential Exponential": ((1.5,), (0.8,)),
    "Uniform Uniform": ((0, 1.5), (-1, 2)),
    "Pareto Pareto": ((2.5, 1.5), (1.2, 0.8)),
    "Gamma Gamma": ((2.5, 1.5), (1.2, 0.8)),
    "Chi2 Gamma": ((3,), (1.2, 0.8)),
    "Beta Beta": ((2.5, 1.5), (1.2, 0.8)),
    "Uniform Normal": ((0, 1.5), (-1, 0.8)),
    "Uniform Gumbel": ((0, 1.5), (-1, 0.8)),
    "Exponential Normal": ((1.5,), (-1, 0.8)),
    "Exponential Gumbel": ((1.5,), (-1, 0.8)),
    "Exponential Gamma": ((1.5,), (2.2, 0.8)),
    "Poisson Poisson": ((1.5,), (4,)),
    "Geometric Geometric": ((0.3,), (0.6,)),
    "Bernoulli Bernoulli": ((0.3,), (0.6,)),
    "Binomial Binomial": ((5, 0.3), (5, 0.6)),
}
OF_VECTORS = [
    law for law in LAWS if law.name in ("Categorical", "OneHotCategorical", "Dirichlet", "MultivariateNormal")
]


def test_every_formula_is_tested():
    tested = {*PAIRS, *(f"{law.name} {law.name}" for law in OF_VECTORS), "Independent Independent"}
    assert {f"{p.__name__} {q.__name__}" for p, q in divergence._FORMULAS} <= tested


@pytest.mark.parametrize("names", PAIRS)
def test_formulas_agree_with_integrals(names):
    laws = [next(law for law in LAWS if law.name == name) for name in names.split()]
    p, q = (law.reference(*given) for law, given in zip(laws, PAIRS[names], strict=True))
    if hasattr(p, "pmf"):
        counts = numpy.arange(min(p.support()[1], 99) + 1)
        expected = p.pmf(counts) @ (p.logpmf(counts) - q.logpmf(counts))
    else:
        logits = numpy.linspace(-25, 25, 40001)  # of the quantiles of p
        shares = 1 / (1 + numpy.exp(-logits))
        x = p.ppf(shares)
        expected = integrate.simpson((p.logpdf(x) - q.logpdf(x)) * shares * (1 - shares), x=logits)

    def formula(first, second):
        return mgp.kl_divergence(laws[0].of(*first), laws[1].of(*second))

    arrays = [[np.full((2,), each, "float64") for each in given] for given in PAIRS[names]]
    assert_allclose(formula(*arrays), [expected] * 2, rtol=1e-6)
    assert_allclose(Calling(formula)(*arrays), [expected] * 2, rtol=1e-6)


@pytest.mark.parametrize("law", OF_VECTORS, ids=str)
def test_formulas_agree_with_samples(law):
    p, q = law.of(*(each[0] for each in law.arrays())), law.of(*law.arrays())
    exact = mgp.kl_divergence(p, q).asnumpy()
    assert exact[0] == pytest.approx(0, abs=1e-12) and exact[1] > 0.5
    assert_allclose(mgp.empirical_kl(p, q, 50000), exact, rtol=0.04, atol=1e-12)


@pytest.mark.parametrize(
    ("name", "first", "second", "expected"),
    [
        ("Uniform", (0, 2), (1, 3), math.inf),
        ("Pareto", (1, 1), (1, 2), math.inf),
        ("Bernoulli", (0.5,), (1,), math.inf),
        ("Bernoulli", (1,), (1,), 0),
        ("Bernoulli", (None, 0), (None, 200), 100 - math.log(2)),
        ("Binomial", (3, 0.5), (2, 0.5), math.inf),
        ("Poisson", (0,), (2,), 2),
        ("Categorical", (2, [1, 0]), (2, [0.5, 0.5]), math.log(2)),
        ("Categorical", (2, [0.5, 0.5]), (2, [1, 0]), math.inf),
    ],
)
def test_outcomes_that_one_side_rules_out(name, first, second, expected):
    kind = getattr(mgp, name)
    assert mgp.kl_divergence(kind(*first), kind(*second)).item() == pytest.approx(expected)


def test_independent_parts_add_up():
    p, q = (mgp.Independent(mgp.Normal(loc), 1) for loc in (np.ones((2, 3)), np.zeros(3)))
    assert mgp.kl_divergence(p, q).tolist() == [1.5, 1.5]


def test_the_registry_takes_the_nearest_classes(monkeypatch):
    class Prior(mgp.Normal):
        pass

    monkeypatch.setattr(divergence, "_FORMULAS", dict(divergence._FORMULAS))
    assert mgp.kl_divergence(mgp.Normal(2), Prior()) == 2
    mgp.register_kl(mgp.Normal, Prior)(lambda p, q: "mine")
    assert mgp.kl_divergence(Prior(), Prior()) == "mine"
    assert mgp.kl_divergence(Prior(2), mgp.Normal()) == 2
    with pytest.raises(NotImplementedError, match=r"Beta and Prior.*empirical_kl"):
        mgp.kl_divergence(mgp.Beta(1, 1), Prior())
    with pytest.raises(ValueError, match="fewer trials"):
        mgp.kl_divergence(mgp.Binomial(2, 0.5), mgp.Binomial(3, 0.5))
