"""Samplers and densities. `tests/core/test_samplers.py` compares the whole distributions with SciPy's."""

import numpy as np
from record import Case, record
from scipy import stats

from gluonic._base import dtypes

# name: the parameters, and the distribution that they give
LAWS = {
    "uniform": ({"low": 1, "high": 4}, stats.uniform(1, 3)),
    "normal": ({"loc": 3, "scale": 2}, stats.norm(3, 2)),
    "exponential": ({"lam": 4}, stats.expon(0, 0.25)),
    "gamma": ({"alpha": 9, "beta": 0.5}, stats.gamma(9, 0, 0.5)),
    "poisson": ({"lam": 4}, stats.poisson(4)),
    "binomial": ({"n": 20, "p": 0.25}, stats.binom(20, 0.25)),
    "negative_binomial": ({"k": 3, "p": 0.4}, stats.nbinom(3, 0.4)),
    "generalized_negative_binomial": ({"mu": 2, "alpha": 0.25}, stats.nbinom(4, 2 / 3)),
}


def follows(law):
    def check(drawn, *inputs):
        assert drawn.size == 10000
        assert abs(drawn.mean() - law.mean()) < 5 * law.std() / 100
        assert abs(drawn.std() / law.std() - 1) < 0.07

    return check


for name, (numbers, law) in LAWS.items():
    options = {"check": follows(law), "differentiable": False}
    if name not in ("uniform", "normal"):
        bad = [Case(dtype="int32").raising("must be a float"), Case(shape=-1).raising("negative")]
        record(f"_random_{name}", None, [Case(**numbers, shape=(100, 100))], bad, **options)
    record(f"_random_{name}_like", None, [Case((100, 100), **numbers)], **options)
    arrays = (np.full((2, 2), value, np.float32) for value in numbers.values())
    record(f"_sample_{name}", None, [Case(*arrays, shape=(50, 50))], **options)

CHANCES = np.array([[0.25, 0, 0.75]] * 2, np.float32)
CLASSES = stats.rv_discrete(values=([0, 2], [0.25, 0.75]))
record(
    "_sample_categorical",
    None,
    [Case(CHANCES, shape=5000), Case(CHANCES, shape=5000, get_prob=True)],
    [Case((300,), dtype="uint8").raising("cannot number"), Case((2, 0)).raising("at least one class")],
    check=follows(CLASSES),
)
record("_sample_multinomial", None, [Case(CHANCES, shape=(50, 100))], check=follows(CLASSES))


def has_distinct_classes(drawn):
    assert all(sorted(row) == list(range(20)) for row in drawn)


record(
    "_sample_unique_zipfian",
    None,
    [Case(range_max=20, shape=(3, 20))],
    [Case(range_max=3, shape=(1, 4)).raising("range_max")],
    check=has_distinct_classes,
)


def density(name, logarithm, count, sample=(2, 3), **options):
    def reference(sample, *parameters, is_log=False):
        result = logarithm(sample, *(parameter[:, None] for parameter in parameters))
        return result if is_log else np.exp(result)

    parameters = [(2,)] * count if isinstance(count, int) else count
    cases = [Case(sample, *parameters), Case(sample, *parameters, is_log=True)]
    record(f"_random_pdf_{name}", reference, cases, [Case((3, 3), *parameters).raising("do not fit")], **options)


COUNTS = np.array([[0, 1, 5], [2, 0, 3]], np.int32)
UNIT = {"domain": (0.2, 0.9)}
BOUNDS = [np.array([-3, -4]), np.array([3, 5])]
density("uniform", lambda x, low, high: stats.uniform.logpdf(x, low, high - low), BOUNDS, differentiable=False)
density("normal", stats.norm.logpdf, 2, **UNIT)
density("exponential", lambda x, lam: stats.expon.logpdf(x, 0, 1 / lam), 1, **UNIT)
density("gamma", lambda x, alpha, beta: stats.gamma.logpdf(x, alpha, 0, 1 / beta), 2, **UNIT)
density("poisson", stats.poisson.logpmf, 1, COUNTS, **UNIT)
density("negative_binomial", stats.nbinom.logpmf, 2, COUNTS, **UNIT)
density(
    "generalized_negative_binomial", lambda x, mu, a: stats.nbinom.logpmf(x, 1 / a, 1 / (mu * a + 1)), 2, COUNTS, **UNIT
)
SIMPLEX = np.array([[0.25, 0.75], [0.5, 0.5], [0.125, 0.875]], np.float16)
record(
    "_random_pdf_dirichlet",
    lambda sample, alpha: stats.dirichlet.pdf(sample.T, alpha),
    [Case(SIMPLEX, (2,))],
    [Case(SIMPLEX, (3,)).raising("do not fit")],
    dtype=lambda dtype: dtypes.promote(dtype, dtypes.float16),
    **UNIT,
)
