"""The gamma distribution, and those whose samples are made of its samples."""

import math

from gluonic import numpy as np
from gluonic import numpy_extension as npx
from gluonic.gluon.probability.distributions.constraint import NonNegative, Positive, Real, Simplex, UnitInterval
from gluonic.gluon.probability.distributions.distribution import Distribution, ExponentialFamily, in_doubles
from gluonic.gluon.probability.distributions.utils import (
    Tensor,
    if_above,
    inside_unit,
    log_beta,
    tiny,
    with_axes,
    xlogy,
)


def _log_gamma_sample(shape: Tensor) -> Tensor:
    """Draw the logarithms of standard gamma samples, which themselves underflow for small shapes."""
    return np.log(np.random.gamma(shape + 1, dtype=shape._dtype)) - np.random.exponential(1 / shape)


class Gamma(ExponentialFamily):
    """The gamma distribution, whose mean is `shape * scale`."""

    has_grad = True
    support = NonNegative()
    arg_constraints = {"shape": Positive(), "scale": Positive()}
    _ends = 0, None
    shape: Tensor
    scale: Tensor

    def __init__(self, shape: Tensor, scale: Tensor = 1.0, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, shape=shape, scale=scale)

    @property
    def mean(self) -> Tensor:
        return self.shape * self.scale

    @property
    def variance(self) -> Tensor:
        return self.shape * np.square(self.scale)

    @in_doubles
    def entropy(self) -> Tensor:
        shape = self.shape
        return shape + np.log(self.scale) + npx.gammaln(shape) + (1 - shape) * npx.digamma(shape)

    def _draw(self, zeros: Tensor) -> Tensor:
        return np.maximum(np.random.gamma(self.shape + zeros, self.scale, dtype=zeros._dtype), tiny(zeros))

    @in_doubles
    def _log_prob(self, value: Tensor) -> Tensor:
        shape, scale = self.shape, self.scale
        return xlogy(shape - 1, value) - value / scale - (shape * np.log(scale) + npx.gammaln(shape))


class Chi2(Gamma):
    """The sum of the squares of `df` standard normal samples."""

    arg_constraints = {"df": Positive()}
    df: Tensor = None

    def __init__(self, df: Tensor, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, df=df)

    @property
    def shape(self) -> Tensor:
        return self.df / 2

    @property
    def scale(self) -> Tensor:
        return np.full_like(self.df, 2)


class Beta(ExponentialFamily):
    """The distribution on [0, 1] whose density is proportional to `x ** (alpha - 1) * (1 - x) ** (beta - 1)`."""

    has_grad = True
    support = UnitInterval()
    arg_constraints = {"alpha": Positive(), "beta": Positive()}
    _ends = 0, 1
    alpha: Tensor
    beta: Tensor

    def __init__(self, alpha: Tensor, beta: Tensor, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, alpha=alpha, beta=beta)

    @property
    def mean(self) -> Tensor:
        return self.alpha / (self.alpha + self.beta)

    @property
    def variance(self) -> Tensor:
        total = self.alpha + self.beta
        return self.mean * (self.beta / total) / (total + 1)

    @in_doubles
    def entropy(self) -> Tensor:
        a, b, psi = self.alpha, self.beta, npx.digamma
        return log_beta(a, b) - (a - 1) * psi(a) - (b - 1) * psi(b) + (a + b - 2) * psi(a + b)

    def _draw(self, zeros: Tensor) -> Tensor:
        return inside_unit(np.random.beta(self.alpha + zeros, self.beta, dtype=zeros._dtype))

    @in_doubles
    def _log_prob(self, value: Tensor) -> Tensor:
        return xlogy(self.alpha - 1, value) + xlogy(self.beta - 1, 1 - value) - log_beta(self.alpha, self.beta)


class Dirichlet(ExponentialFamily):
    """A distribution of probability vectors, whose mean is proportional to the last axis of `alpha`."""

    has_grad = True
    support = Simplex()
    arg_constraints = {"alpha": Positive()}
    alpha: Tensor

    def __init__(self, alpha: Tensor, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, 1, alpha=alpha)

    @property
    def mean(self) -> Tensor:
        return self.alpha / self.alpha.sum(-1, keepdims=True)

    @property
    def variance(self) -> Tensor:
        mean = self.mean
        return mean * (1 - mean) / (self.alpha.sum(-1, keepdims=True) + 1)

    @in_doubles
    def entropy(self) -> Tensor:
        return self._log_normalizer() - ((self.alpha - 1) * self._mean_log()).sum(-1)

    def _log_normalizer(self) -> Tensor:
        return npx.gammaln(self.alpha).sum(-1) - npx.gammaln(self.alpha.sum(-1))

    def _mean_log(self) -> Tensor:
        return npx.digamma(self.alpha) - npx.digamma(self.alpha.sum(-1, keepdims=True))

    def _draw(self, zeros: Tensor) -> Tensor:
        return inside_unit(npx.softmax(_log_gamma_sample(self.alpha + with_axes(zeros, 1))))

    @in_doubles
    def _log_prob(self, value: Tensor) -> Tensor:
        return xlogy(self.alpha - 1, value).sum(-1) - self._log_normalizer()


class FisherSnedecor(Distribution):
    """The F distribution: the ratio of two chi-squared samples, each divided by its degrees of freedom."""

    has_grad = True
    support = NonNegative()
    arg_constraints = {"df1": Positive(), "df2": Positive()}
    _ends = 0, None
    df1: Tensor
    df2: Tensor

    def __init__(self, df1: Tensor, df2: Tensor, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, df1=df1, df2=df2)

    @property
    def mean(self) -> Tensor:
        return if_above(self.df2, 2, lambda n: n / (n - 2), math.inf)

    @property
    def variance(self) -> Tensor:
        m, undefined = self.df1, np.where(self.df2 > 2, math.inf, self._zeros() + math.nan)
        return if_above(self.df2, 4, lambda n: 2 * np.square(n / (n - 2)) * (m + n - 2) / (m * (n - 4)), undefined)

    @in_doubles
    def entropy(self) -> Tensor:
        a, b, psi = self.df1 / 2, self.df2 / 2, npx.digamma
        return np.log(b / a) + log_beta(a, b) + (1 - a) * psi(a) - (1 + b) * psi(b) + (a + b) * psi(a + b)

    def _draw(self, zeros: Tensor) -> Tensor:
        a, b = self.df1 / 2 + zeros, self.df2 / 2 + zeros
        return np.maximum(np.exp(_log_gamma_sample(a) - _log_gamma_sample(b)) * (b / a), tiny(zeros))

    @in_doubles
    def _log_prob(self, value: Tensor) -> Tensor:
        a, b = self.df1 / 2, self.df2 / 2
        return xlogy(a - 1, value) - (a + b) * np.log1p(value * (a / b)) + (a * np.log(a / b) - log_beta(a, b))


class StudentT(Distribution):
    """Student's t distribution with `df` degrees of freedom, shifted by `loc` and stretched by `scale`."""

    has_grad = True
    support = Real()
    arg_constraints = {"df": Positive(), "loc": Real(), "scale": Positive()}
    df: Tensor
    loc: Tensor
    scale: Tensor

    def __init__(self, df: Tensor, loc: Tensor = 0.0, scale: Tensor = 1.0, validate_args: bool | None = None) -> None:
        self._set_up(validate_args, df=df, loc=loc, scale=scale)

    @property
    def mean(self) -> Tensor:
        return np.where(self.df > 1, self.loc, math.nan)

    @property
    def variance(self) -> Tensor:
        undefined = np.where(self.df > 1, math.inf, self._zeros() + math.nan)
        return if_above(self.df, 2, lambda n: np.square(self.scale) * n / (n - 2), undefined)

    @in_doubles
    def entropy(self) -> Tensor:
        half = self.df / 2
        return self._log_normalizer() + (half + 0.5) * (npx.digamma(half + 0.5) - npx.digamma(half))

    def _log_normalizer(self) -> Tensor:
        df = self.df
        return np.log(self.scale) + np.log(math.pi * df) / 2 + npx.gammaln(df / 2) - npx.gammaln((df + 1) / 2)

    def _draw(self, zeros: Tensor) -> Tensor:
        half = self.df / 2 + zeros
        spread = np.sqrt(half) * np.exp(-0.5 * _log_gamma_sample(half))
        return self.loc + self.scale * spread * np.random.normal(zeros, 1, dtype=zeros._dtype)

    @in_doubles
    def _log_prob(self, value: Tensor) -> Tensor:
        z = (value - self.loc) / self.scale
        return -(self.df + 1) / 2 * np.log1p(np.square(z) / self.df) - self._log_normalizer()
