"""Each distribution beside SciPy's. A parameter is a batch of two."""

import dataclasses
import math
from collections.abc import Callable

import numpy
from scipy import special, stats

from gluonic import gluon, np
from gluonic.gluon import probability as mgp


@dataclasses.dataclass
class Law:
    name: str
    parameters: dict
    reference: Callable  # of one distribution's parameters
    offers: str = "mean variance entropy cdf icdf"
    fixed: dict = dataclasses.field(default_factory=dict)

    def __str__(self):
        return "-".join([self.name, *self.parameters])

    def arrays(self, dtype="float64"):
        return [np.array(value, dtype=dtype) for value in self.parameters.values()]

    def of(self, *arrays, **options):
        return getattr(mgp, self.name)(**dict(zip(self.parameters, arrays, strict=True)), **self.fixed, **options)

    def references(self):
        return [self.reference(*map(numpy.array, each)) for each in zip(*self.parameters.values(), strict=True)]

    def events(self, count=3):
        """Return `count` events for each distribution, the batch on the second axis."""
        draws = [each.rvs(size=count, random_state=numpy.random.default_rng(1)) for each in self.references()]
        return numpy.stack(draws, 1).astype(float)


class Concrete:
    """The relaxed distributions by their definition; the density comes from the Jacobian of a logistic vector."""

    def __init__(self, temperature, chances, is_binary=False):
        self.temperature, self.logits, self.is_binary = temperature, numpy.log(chances), is_binary

    def rvs(self, size, random_state):
        noise = random_state.gumbel(size=(size, len(self.logits)))
        shares = special.softmax((self.logits + noise) / self.temperature, -1)
        return shares[:, 0] if self.is_binary else shares

    def logpdf(self, x):
        x = numpy.array([x, 1 - x]) if self.is_binary else x
        weights, count = numpy.exp(self.logits) * x**-self.temperature, len(x)
        return math.log(math.gamma(count) * self.temperature ** (count - 1) * numpy.prod(weights / weights.sum() / x))


def relaxed_coin(temperature, chance):
    return Concrete(temperature, [chance, 1 - chance], is_binary=True)


def with_logits(name, others, chances, reference, offers, **fixed):
    """The law by `prob`, and by `logit`."""
    is_binary = numpy.ndim(chances) == 1
    logits = special.logit(chances) if is_binary else numpy.log(chances) + 3
    back = special.expit if is_binary else special.softmax
    return [
        Law(name, {**others, "prob": chances}, reference, offers, fixed),
        Law(name, {**others, "logit": logits}, lambda *x: reference(*x[:-1], back(x[-1])), offers, fixed),
    ]


PLACED = {"loc": [-1, 0.5], "scale": [0.7, 2]}
SCALED = {"scale": [0.7, 2]}
MOMENTS = "mean variance entropy"
COIN, DIE = [0.2, 0.65], [[0.2, 0.3, 0.5], [0.7, 0.1, 0.2]]
CENTRES, COV = [[0, 1], [-2, 0.5]], numpy.array([[[2, 0.6], [0.6, 1]], [[1, -0.3], [-0.3, 0.5]]])
gaussian = stats.multivariate_normal

LAWS = [
    Law("Normal", PLACED, stats.norm),
    Law("Laplace", PLACED, stats.laplace),
    Law("Cauchy", PLACED, stats.cauchy),
    Law("Gumbel", PLACED, stats.gumbel_r),
    Law("Uniform", {"low": [-1, 0.5], "high": [2, 0.9]}, lambda low, high: stats.uniform(low, high - low)),
    Law("Exponential", SCALED, lambda s: stats.expon(0, s)),
    Law("HalfNormal", SCALED, lambda s: stats.halfnorm(0, s)),
    Law("HalfCauchy", SCALED, lambda s: stats.halfcauchy(0, s)),
    Law("Weibull", {"concentration": [0.8, 2.5], **SCALED}, lambda k, s: stats.weibull_min(k, 0, s)),
    Law("Pareto", {"alpha": [1.5, 6], **SCALED}, lambda a, s: stats.pareto(a, 0, s)),
    Law("Gamma", {"shape": [0.6, 4], **SCALED}, lambda a, s: stats.gamma(a, 0, s), MOMENTS),
    Law("Chi2", {"df": [1.5, 7]}, stats.chi2, MOMENTS),
    Law("Beta", {"alpha": [0.6, 4], "beta": [2, 1.5]}, stats.beta, MOMENTS),
    Law("FisherSnedecor", {"df1": [3, 5], "df2": [3, 12]}, stats.f, MOMENTS),
    Law("StudentT", {"df": [1.5, 9], **PLACED}, stats.t, MOMENTS),
    Law("Dirichlet", {"alpha": [[0.8, 2, 3], [4, 1, 1.5]]}, stats.dirichlet, MOMENTS),
    Law("MultivariateNormal", {"loc": CENTRES, "cov": COV}, gaussian, "entropy"),
    Law(
        "MultivariateNormal",
        {"loc": CENTRES, "precision": numpy.linalg.inv(COV)},
        lambda loc, precision: gaussian(loc, numpy.linalg.inv(precision)),
        "entropy",
    ),
    Law(
        "MultivariateNormal",
        {"loc": CENTRES, "scale_tril": numpy.linalg.cholesky(COV)},
        lambda loc, factor: gaussian(loc, factor @ factor.T),
        "entropy",
    ),
    Law("Poisson", {"rate": [0.7, 30]}, stats.poisson, "mean variance"),
    *with_logits("Bernoulli", {}, COIN, stats.bernoulli, MOMENTS),
    *with_logits("Geometric", {}, COIN, lambda p: stats.geom(p, -1), MOMENTS),
    *with_logits("Binomial", {"n": [4, 30]}, COIN, lambda n, p: stats.binom(int(n), p), "mean variance"),
    *with_logits("NegativeBinomial", {"n": [2.5, 7]}, COIN, lambda n, p: stats.nbinom(n, 1 - p), "mean variance"),
    *with_logits("Categorical", {}, DIE, lambda p: stats.rv_discrete(values=(range(3), p)), "entropy", num_events=3),
    *with_logits("OneHotCategorical", {}, DIE, lambda p: stats.multinomial(1, p), "mean entropy", num_events=3),
    *with_logits("Multinomial", {}, DIE, lambda p: stats.multinomial(6, p), "mean", num_events=3, total_count=6),
    *with_logits("RelaxedBernoulli", {"T": [0.8, 2]}, COIN, relaxed_coin, ""),
    *with_logits("RelaxedOneHotCategorical", {"T": [0.8, 2]}, DIE, Concrete, "", num_events=3),
]


class Calling(gluon.HybridBlock):
    """A hybridized function."""

    def __init__(self, function):
        super().__init__()
        self.function = function
        self.hybridize()

    def forward(self, *arrays):
        return self.function(*arrays)
