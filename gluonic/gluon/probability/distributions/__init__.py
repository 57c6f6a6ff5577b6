"""Probability distributions, and the divergences between them."""

from gluonic.gluon.probability.distributions import constraint
from gluonic.gluon.probability.distributions.categorical import Categorical, Multinomial, OneHotCategorical
from gluonic.gluon.probability.distributions.distribution import Distribution, ExponentialFamily
from gluonic.gluon.probability.distributions.divergence import empirical_kl, kl_divergence, register_kl
from gluonic.gluon.probability.distributions.gamma_family import Beta, Chi2, Dirichlet, FisherSnedecor, Gamma, StudentT
from gluonic.gluon.probability.distributions.independent import Independent
from gluonic.gluon.probability.distributions.location_scale import Cauchy, Exponential, Gumbel, Laplace, Normal, Uniform
from gluonic.gluon.probability.distributions.multivariate_normal import MultivariateNormal
from gluonic.gluon.probability.distributions.one_sided import HalfCauchy, HalfNormal, Pareto, Weibull
from gluonic.gluon.probability.distributions.relaxed import RelaxedBernoulli, RelaxedOneHotCategorical
from gluonic.gluon.probability.distributions.transformed_distribution import TransformedDistribution
from gluonic.gluon.probability.distributions.trials import Bernoulli, Binomial, Geometric, NegativeBinomial, Poisson
from gluonic.gluon.probability.distributions.utils import (
    cached_property,
    constraint_check,
    digamma,
    erf,
    erfinv,
    gammaln,
    logit2prob,
    prob2logit,
    sample_n_shape_converter,
)

__all__ = [
    "Bernoulli",
    "Beta",
    "Binomial",
    "Categorical",
    "Cauchy",
    "Chi2",
    "Dirichlet",
    "Distribution",
    "Exponential",
    "ExponentialFamily",
    "FisherSnedecor",
    "Gamma",
    "Geometric",
    "Gumbel",
    "HalfCauchy",
    "HalfNormal",
    "Independent",
    "Laplace",
    "Multinomial",
    "MultivariateNormal",
    "NegativeBinomial",
    "Normal",
    "OneHotCategorical",
    "Pareto",
    "Poisson",
    "RelaxedBernoulli",
    "RelaxedOneHotCategorical",
    "StudentT",
    "TransformedDistribution",
    "Uniform",
    "Weibull",
    "cached_property",
    "constraint",
    "constraint_check",
    "digamma",
    "empirical_kl",
    "erf",
    "erfinv",
    "gammaln",
    "kl_divergence",
    "logit2prob",
    "prob2logit",
    "register_kl",
    "sample_n_shape_converter",
]
