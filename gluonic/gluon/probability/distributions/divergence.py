"""Kullback-Leibler divergences: a registry of closed forms by the pair of classes, and an estimate from samples."""

import math
from collections.abc import Callable
from typing import Any, TypeAlias

from gluonic import numpy as np
from gluonic import numpy_extension as npx
from gluonic.gluon.probability.distributions.categorical import Categorical, Classes, OneHotCategorical
from gluonic.gluon.probability.distributions.distribution import Distribution, in_doubles
from gluonic.gluon.probability.distributions.gamma_family import Beta, Dirichlet, Gamma
from gluonic.gluon.probability.distributions.independent import Independent
from gluonic.gluon.probability.distributions.location_scale import (
    Cauchy,
    Exponential,
    Gumbel,
    Laplace,
    Normal,
    Uniform,
)
from gluonic.gluon.probability.distributions.multivariate_normal import MultivariateNormal, half_log_det, times
from gluonic.gluon.probability.distributions.one_sided import HalfNormal, Pareto
from gluonic.gluon.probability.distributions.trials import Bernoulli, Binomial, Geometric, Poisson, Trials
from gluonic.gluon.probability.distributions.utils import EULER, Tensor, checked, log_beta, weighted, xlogy

_Formula: TypeAlias = Callable[[Any, Any], Tensor]
_FORMULAS: dict[tuple[type, type], _Formula] = {}


def register_kl(typeP: type, typeQ: type) -> Callable[[_Formula], _Formula]:
    """Return a decorator that makes `function(p, q)` the divergence for two classes, and their subclasses."""
    if not (isinstance(typeP, type) and isinstance(typeQ, type)):
        raise TypeError(f"register_kl takes two classes, not {typeP!r} and {typeQ!r}.")

    def register(formula: _Formula) -> _Formula:
        _FORMULAS[typeP, typeQ] = formula
        return formula

    return register


def kl_divergence(p: Distribution, q: Distribution) -> Tensor:
    """Return KL(p ‖ q) for each pair in the batches, by the formula registered for the nearest classes."""
    for first in type(p).__mro__:
        for second in type(q).__mro__:
            if formula := _FORMULAS.get((first, second)):
                return formula(p, q)
    raise NotImplementedError(
        f"kl_divergence has no formula for {type(p).__name__} and {type(q).__name__}. "
        "Add one with register_kl, or estimate it with empirical_kl."
    )


def empirical_kl(p: Distribution, q: Distribution, n_samples: int = 1) -> Tensor:
    """Estimate KL(p ‖ q) as the mean of `log p - log q` over samples of `p`."""
    if n_samples < 1:
        raise ValueError(f"empirical_kl: n_samples is {n_samples}: give 1 or more.")
    samples = p.sample_n(n_samples)
    # The samples' axis must also come before the axes that only the batch of `q` has.
    for _ in range(q.log_prob(samples[0]).ndim + q.event_dim - samples.ndim + 1):
        samples = np.expand_dims(samples, 1)
    return (p.log_prob(samples) - q.log_prob(samples)).mean(0)


@register_kl(Normal, Normal)
@register_kl(HalfNormal, HalfNormal)
def _normals(p: Normal, q: Normal) -> Tensor:
    ratio = p.scale / q.scale
    return (np.square(ratio) + np.square((p.loc - q.loc) / q.scale) - 1) / 2 - np.log(ratio)


@register_kl(Laplace, Laplace)
def _laplaces(p: Laplace, q: Laplace) -> Tensor:
    ratio, gap = p.scale / q.scale, np.abs(p.loc - q.loc)
    return ratio * np.exp(-gap / p.scale) + gap / q.scale - np.log(ratio) - 1


@register_kl(Cauchy, Cauchy)
def _cauchys(p: Cauchy, q: Cauchy) -> Tensor:
    return np.log1p((np.square(p.scale - q.scale) + np.square(p.loc - q.loc)) / (4 * p.scale * q.scale))


@register_kl(Gumbel, Gumbel)
def _gumbels(p: Gumbel, q: Gumbel) -> Tensor:
    ratio, shift = p.scale / q.scale, (p.loc - q.loc) / q.scale
    return shift + EULER * (ratio - 1) - np.log(ratio) + np.expm1(npx.gammaln(ratio + 1) - shift)


@register_kl(Exponential, Exponential)
def _exponentials(p: Exponential, q: Exponential) -> Tensor:
    ratio = p.scale / q.scale
    return ratio - 1 - np.log(ratio)


@register_kl(Uniform, Uniform)
def _uniforms(p: Uniform, q: Uniform) -> Tensor:
    return np.where(np.logical_or(p.low < q.low, p.high > q.high), math.inf, q.entropy() - p.entropy())


@register_kl(Pareto, Pareto)
def _paretos(p: Pareto, q: Pareto) -> Tensor:
    ratio = q.alpha / p.alpha
    return np.where(p.scale < q.scale, math.inf, q.alpha * np.log(p.scale / q.scale) + ratio - 1 - np.log(ratio))


@register_kl(Gamma, Gamma)
@in_doubles
def _gammas(p: Gamma, q: Gamma) -> Tensor:
    a, b, ratio = p.shape, q.shape, p.scale / q.scale
    return (a - b) * npx.digamma(a) - npx.gammaln(a) + npx.gammaln(b) - b * np.log(ratio) + a * (ratio - 1)


@register_kl(Beta, Beta)
@in_doubles
def _betas(p: Beta, q: Beta) -> Tensor:
    whole = npx.digamma(p.alpha + p.beta)
    means = (p.alpha - q.alpha) * (npx.digamma(p.alpha) - whole) + (p.beta - q.beta) * (npx.digamma(p.beta) - whole)
    return means + log_beta(q.alpha, q.beta) - log_beta(p.alpha, p.beta)


@register_kl(Dirichlet, Dirichlet)
@in_doubles
def _dirichlets(p: Dirichlet, q: Dirichlet) -> Tensor:
    return ((p.alpha - q.alpha) * p._mean_log()).sum(-1) + q._log_normalizer() - p._log_normalizer()


@register_kl(MultivariateNormal, MultivariateNormal)
def _multivariate_normals(p: MultivariateNormal, q: MultivariateNormal) -> Tensor:
    factor_p, factor_q = p.scale_tril, q.scale_tril
    whiten = np.linalg.inv(factor_q)
    squares = np.square(np.matmul(whiten, factor_p)).sum((-2, -1)) + np.square(times(whiten, p.loc - q.loc)).sum(-1)
    return (squares - p.loc.shape[-1]) / 2 + half_log_det(factor_q) - half_log_det(factor_p)


@register_kl(Poisson, Poisson)
@in_doubles
def _poissons(p: Poisson, q: Poisson) -> Tensor:
    return xlogy(p.rate, p.rate) - xlogy(p.rate, q.rate) + q.rate - p.rate


def _outcome(q: Distribution, chance_p: Tensor, chance_q: Tensor, log_p: Tensor, log_q: Tensor) -> Tensor:
    """Return the term of one outcome. It is infinite if `prob` rules it out for `q` alone."""
    term = weighted(chance_p, log_p) - weighted(chance_p, log_q)
    return np.where(np.logical_and(chance_q == 0, chance_p > 0), math.inf, term) if "prob" in vars(q) else term


@register_kl(Bernoulli, Bernoulli)
def _one_trial(p: Trials, q: Trials) -> Tensor:
    (success_p, failure_p), (success_q, failure_q) = p._log_chances(), q._log_chances()
    return _outcome(q, p.prob, q.prob, success_p, success_q) + _outcome(q, p._failure, q._failure, failure_p, failure_q)


@register_kl(Geometric, Geometric)
def _geometrics(p: Geometric, q: Geometric) -> Tensor:
    return _one_trial(p, q) / p.prob


@register_kl(Binomial, Binomial)
def _binomials(p: Binomial, q: Binomial) -> Tensor:
    n = checked(p.n, p.n >= q.n, "kl_divergence has no formula for a Binomial of fewer trials than the second one's.")
    return np.where(n > q.n, math.inf, weighted(n, _one_trial(p, q)))


@register_kl(Categorical, Categorical)
@register_kl(OneHotCategorical, OneHotCategorical)
def _categoricals(p: Classes, q: Classes) -> Tensor:
    if p.num_events != q.num_events:
        raise ValueError(f"kl_divergence got distributions over {p.num_events} and {q.num_events} classes.")
    return _outcome(q, p._chances(), q._chances(), p._log_chances(), q._log_chances()).sum(-1)


@register_kl(Independent, Independent)
def _independents(p: Independent, q: Independent) -> Tensor:
    if p.reinterpreted_batch_ndims != q.reinterpreted_batch_ndims:
        raise NotImplementedError("kl_divergence needs two Independents of the same reinterpreted_batch_ndims.")
    return p._joint(kl_divergence(p.base_dist, q.base_dist))


@register_kl(Uniform, Normal)
@register_kl(Exponential, Normal)
def _from_normal(p: Distribution, q: Normal) -> Tensor:
    return p.variance / (2 * q.variance) - q._log_prob(p.mean) - p.entropy()


def _from_gumbel(p: Distribution, q: Gumbel, mean_of_exponential: Tensor) -> Tensor:
    """`mean_of_exponential` is the mean under `p` of `exp(-z)`, where `z` is standardized for `q`."""
    return q._standard(p.mean) + mean_of_exponential + np.log(q.scale) - p.entropy()


@register_kl(Uniform, Gumbel)
def _uniform_from_gumbel(p: Uniform, q: Gumbel) -> Tensor:
    width = (p.high - p.low) / q.scale
    return _from_gumbel(p, q, -np.exp(-q._standard(p.low)) * np.expm1(-width) / width)


@register_kl(Exponential, Gumbel)
def _exponential_from_gumbel(p: Exponential, q: Gumbel) -> Tensor:
    return _from_gumbel(p, q, np.exp(q.loc / q.scale) / (1 + p.scale / q.scale))


@register_kl(Exponential, Gamma)
def _exponential_from_gamma(p: Exponential, q: Gamma) -> Tensor:
    return _gammas(Gamma(1, p.scale, validate_args=False), q)
