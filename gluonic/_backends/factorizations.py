"""Factorizations, which run on the host in NumPy's LAPACK, whatever the device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gluonic._backends.schedule import Schedule
from gluonic._backends.views import View
from gluonic._base.errors import MXNetError
from gluonic._primitives import Node, Primitive, factorizations, spectra


def _cofactors(a: np.ndarray) -> np.ndarray:
    is_finite = np.isfinite(a).all((-2, -1), keepdims=True)  # LAPACK refuses, or never finishes, the others
    left, sizes, right = np.linalg.svd(np.where(is_finite, a, 0).astype(np.float64))
    others = np.where(np.eye(a.shape[-1], dtype=bool), 1, sizes[..., None, :]).prod(-1)
    sign = np.sign(np.linalg.det(left) * np.linalg.det(right))
    return np.where(is_finite, left * (sign[..., None] * others)[..., None, :] @ right, np.nan)


def _lq(a: np.ndarray) -> list[np.ndarray]:
    return [factor.swapaxes(-1, -2) for factor in np.linalg.qr(a.swapaxes(-1, -2))]


def _symmetric_eigen(a: np.ndarray) -> list[np.ndarray]:
    """As in MXNet, the element of largest size in each eigenvector is positive."""
    values, vectors = np.linalg.eigh(a)
    if vectors.size:
        vectors *= np.sign(np.take_along_axis(vectors, np.abs(vectors).argmax(-2)[..., None, :], -2))
    return [vectors.swapaxes(-1, -2), values]


def _finite(a: np.ndarray) -> np.ndarray:
    if not np.isfinite(a).all():  # LAPACK may never finish
        raise np.linalg.LinAlgError
    return a


def _eigen(a: np.ndarray) -> list[np.ndarray]:
    """Rounding may split a repeated real eigenvalue into a complex pair, by about the root of the precision."""
    values, vectors = np.linalg.eig(a)
    if np.any(abs(values.imag) > np.finfo(a.dtype).eps ** 0.5 * abs(values).max(-1, keepdims=True, initial=0)):
        raise np.linalg.LinAlgError
    return [values.real, vectors.real]


_NOT_FINITE = "cannot be factorized. Check it for NaN and infinity."
_SINGULAR = "is singular. Add a small multiple of the identity."
ROUTINES: dict[Primitive, tuple[Callable[..., Any], str]] = {  # and what a failure says about the matrix
    factorizations.solve: (np.linalg.solve, _SINGULAR),
    factorizations.cholesky: (np.linalg.cholesky, "is not positive definite. Add a small multiple of the identity."),
    factorizations.determinant: (np.linalg.det, _NOT_FINITE),
    factorizations.cofactors: (_cofactors, _NOT_FINITE),
    factorizations.log_determinant: (np.linalg.slogdet, _NOT_FINITE),
    factorizations.lq: (_lq, _NOT_FINITE),
    factorizations.symmetric_eigen: (_symmetric_eigen, _NOT_FINITE),
    spectra.singular: (lambda a: list(np.linalg.svd(_finite(a), full_matrices=False)), _NOT_FINITE),
    spectra.singular_values: (lambda a: np.linalg.svd(_finite(a), compute_uv=False), _NOT_FINITE),
    spectra.pseudo_inverse: (lambda a, shares: np.linalg.pinv(_finite(a), shares), _NOT_FINITE),
    spectra.eigen: (_eigen, "has complex eigenvalues, NaN or infinity. Arrays are real: use NumPy's function."),
}


def factorize(schedule: Schedule, node: Node, *matrices: View) -> list[View]:
    routine, fault = ROUTINES[node.primitive]
    message = f"{node.attrs['name']}: a matrix of shape {matrices[0].shape[-2:]} {fault}"

    def on_host(*arrays: np.ndarray) -> Any:
        try:
            with np.errstate(all="ignore"):
                return routine(*arrays)
        except np.linalg.LinAlgError:
            raise MXNetError(message) from None

    return schedule.run_on_host(node, on_host, matrices)
