"""The normal distribution of vectors."""

from gluonic import autograd
from gluonic import numpy as np
from gluonic._ext.modes import current_trace
from gluonic.gluon.probability.distributions.constraint import LowerCholesky, PositiveDefinite, Real
from gluonic.gluon.probability.distributions.distribution import Distribution
from gluonic.gluon.probability.distributions.utils import LOG_TAU, Tensor, as_floats, derived, exactly_one, with_axes


def _transposed(matrices: Tensor) -> Tensor:
    return np.swapaxes(matrices, -1, -2)


def times(matrices: Tensor, vectors: Tensor) -> Tensor:
    return np.einsum("...ij,...j->...i", matrices, vectors)


def half_log_det(factor: Tensor) -> Tensor:
    """Return half the log-determinant of a matrix, from its Cholesky factor."""
    return np.log(np.diagonal(factor, 0, -2, -1)).sum(-1)


class MultivariateNormal(Distribution):
    """Vectors with mean `loc`, and a covariance given as `cov`, as its inverse, or as its lower Cholesky factor."""

    has_grad = True
    support = Real()
    arg_constraints = {
        "loc": Real(),
        "cov": PositiveDefinite(),
        "precision": PositiveDefinite(),
        "scale_tril": LowerCholesky(),
    }
    loc: Tensor

    def __init__(
        self,
        loc: Tensor,
        cov: Tensor = None,
        precision: Tensor = None,
        scale_tril: Tensor = None,
        validate_args: bool | None = None,
    ) -> None:
        ((self._form, matrix),) = exactly_one(self, cov=cov, precision=precision, scale_tril=scale_tril).items()
        loc, matrix = as_floats(loc, matrix)
        if not loc.ndim or matrix.shape[-2:] != loc.shape[-1:] * 2:
            raise ValueError(
                f"MultivariateNormal: loc has shape {loc.shape} and {self._form} {matrix.shape}, but they must be "
                "(..., n) and (..., n, n)."
            )
        self._set_up(validate_args, 1, loc=loc, **{self._form: matrix})
        self._kept: tuple[Tensor, Tensor] = None, None  # a matrix and its factor

    @derived
    def scale_tril(self) -> Tensor:
        matrix = vars(self)[self._form]
        if autograd.is_recording() or current_trace():  # this needs the gradient, and training will change the matrix
            self._kept = None, None
            return self._factor_of(matrix)
        if self._kept[0] is not matrix:
            self._kept = matrix, self._factor_of(matrix)
        return self._kept[1]

    @derived
    def cov(self) -> Tensor:
        factor = self.scale_tril
        return np.matmul(factor, _transposed(factor))

    @derived
    def precision(self) -> Tensor:
        inverse = np.linalg.inv(self.scale_tril)
        return np.matmul(_transposed(inverse), inverse)

    @property
    def mean(self) -> Tensor:
        return self.loc

    @property
    def variance(self) -> Tensor:
        return np.square(self.scale_tril).sum(-1)

    def entropy(self) -> Tensor:
        return half_log_det(self.scale_tril) + self.loc.shape[-1] * (1 + LOG_TAU) / 2

    def _factor_of(self, matrix: Tensor) -> Tensor:
        if self._form == "cov":
            return np.linalg.cholesky(matrix)
        # With rows and columns reversed, the factor of the precision is the transposed inverse of the one sought.
        upper = np.flip(np.linalg.cholesky(np.flip(matrix, (-2, -1))), (-2, -1))
        return np.tril(_transposed(np.linalg.inv(upper)))

    def _event_axes_of(self, parameter: str) -> int:
        return 1 if parameter == "loc" else 2

    def _draw(self, zeros: Tensor) -> Tensor:
        noise = np.random.normal(np.zeros_like(self.loc) + with_axes(zeros, 1), 1, dtype=zeros._dtype)
        return self.loc + times(self.scale_tril, noise)

    def _log_prob(self, value: Tensor) -> Tensor:
        factor = self.scale_tril  # inverted once, however many values there are
        distance = np.square(times(np.linalg.inv(factor), value - self.loc)).sum(-1)
        return -0.5 * distance - (half_log_det(factor) + self.loc.shape[-1] * LOG_TAU / 2)
