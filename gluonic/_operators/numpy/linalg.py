"""`np.linalg`: factorizations and what is solved with them. Integers give the default float."""

import math
import numbers
import string
from typing import Any, Literal

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.attributes import Scalar
from gluonic._operators.binary import is_number
from gluonic._operators.binding import Family
from gluonic._operators.helpers import distinct_axes, numbered_outputs
from gluonic._operators.numpy.calling import as_floats, compiled, each_output, np_operator, require_value
from gluonic._operators.registry import Undecided, front_end, operator
from gluonic._primitives import Shape, Value, f, factorizations, spectra


def _outputs(count: int) -> Any:
    return lambda attrs: numbered_outputs(count)


def _matrices(a: Value, *others: Value, square: bool = False) -> tuple[DType, list[Value]]:
    require_value(a.ndim >= 2, f"the last two axes of {a.shape} must hold matrices.")
    require_value(not square or a.shape[-1] == a.shape[-2], f"the matrices of {a.shape} must be square.")
    return as_floats(a, *others)


def _rounded(dtype: DType, *values: Value) -> list[Value]:
    return [value.astype(dtype) for value in values]


@np_operator("_npi_inv", functions="np.linalg.inv", precision="float32")
def inv(a: Value) -> Value:
    """Return the inverse of each matrix."""
    dtype, (a,) = _matrices(a, square=True)
    return factorizations.inverse(a, "linalg.inv").astype(dtype)


@np_operator("_npi_det", functions="np.linalg.det", precision="float32")
def det(a: Value) -> Value:
    """Return the determinant of each matrix."""
    dtype, (a,) = _matrices(a, square=True)
    return factorizations.determinant(a, name="linalg.det").astype(dtype)


@np_operator("_npi_slogdet", functions="np.linalg.slogdet", outputs=_outputs(2), precision="float32")
def slogdet(a: Value) -> list[Value]:
    """Return the sign of each determinant, and the logarithm of its size."""
    dtype, (a,) = _matrices(a, square=True)
    return _rounded(dtype, *factorizations.log_determinant(a, name="linalg.slogdet"))


@np_operator("_npi_solve", functions="np.linalg.solve", precision="float32")
def solve(a: Value, b: Value) -> Value:
    """Return the x for which `a @ x` is `b`. With one axis, or one fewer than `a`, `b` holds vectors."""
    dtype, (a, b) = _matrices(a, b, square=True)
    has_vectors = b.ndim == 1 or (b.ndim == a.ndim - 1 and b.shape[-1] == a.shape[-1])
    columns = b.reshape(*b.shape, 1) if has_vectors else b
    require_value(columns.shape[-2:-1] == a.shape[-1:], f"b {b.shape} must have a row for each of a {a.shape}.")
    stack = p.broadcast_shapes(a.shape[:-2], columns.shape[:-2])
    x = factorizations.solve(*(y.broadcast_to(stack + y.shape[-2:]) for y in (a, columns)), name="linalg.solve")
    return (x.reshape(*x.shape[:-1]) if has_vectors else x).astype(dtype)


@np_operator("_npi_tensorinv", functions="np.linalg.tensorinv", precision="float32")
def tensorinv(a: Value, *, ind: int = 2) -> Value:
    """Return the inverse under `tensordot` of `ind` axes: that of the matrix whose rows are the first `ind` axes."""
    require_value(ind > 0, f"ind must be positive, not {ind}.")
    return inv(a.as_matrix(ind)).reshape(*a.shape[ind:], *a.shape[:ind])


@operator("_npi_tensorsolve", precision="float32")
def solved_for_tensor(a: Value, b: Value, *, a_axes: Shape | None = None) -> Value:
    """Return the x for which `tensordot(a, x, x.ndim)` is `b`, once the axes `a_axes` have moved to the end of `a`."""
    last = distinct_axes(a_axes or (), a.shape)
    a = a.transpose(*(axis for axis in range(a.ndim) if axis not in last), *last)
    shape = a.shape[b.ndim - a.ndim :]
    require_value(
        a.size == b.size**2 and math.prod(shape) == b.size,
        f"a {a.shape} must have as many unknowns as b {b.shape} has elements, and an equation for each.",
    )
    return solve(a.reshape(b.size, b.size), b.flatten()).reshape(*shape)


@front_end("np.linalg.tensorsolve")
def tensorsolve(family: Family, a: Any, b: Any, axes: Any = None) -> Any:
    """Return the x for which `tensordot(a, x, x.ndim)` is `b`, once `axes` have moved to the end of `a`."""
    return family["_npi_tensorsolve"](family.convert(a), family.convert(b), axes)


@operator("_npi_cholesky", precision="float32")
def cholesky_factor(A: Value, *, lower: bool = True) -> Value:
    """Return the lower triangle L for which `A = L @ L.T`, or else its transpose. Only that triangle is read."""
    dtype, (a,) = _matrices(A, square=True)
    factor = factorizations.cholesky(a if lower else a.T, name="linalg.cholesky")
    return (factor if lower else factor.T).astype(dtype)


@front_end("np.linalg.cholesky")
def cholesky(family: Family, a: Any, upper: bool = False) -> Any:
    """Return the lower triangle L for which `a = L @ L.T`, or with `upper` its transpose."""
    return family["_npi_cholesky"](family.convert(a), False if upper else None)


@operator("_npi_qr", outputs=_outputs(2), precision="float32")
def qr_factors(A: Value) -> list[Value]:
    """Return Q, with orthonormal columns, and the upper triangle R, for which `A = Q @ R`."""
    dtype, (a,) = _matrices(A)
    last, rank = a.ndim - 1, min(a.shape[-2:])
    q, r = (factor.T for factor in factorizations.lq(p.slice_along(a, last, 0, rank).T, name="linalg.qr"))
    if rank < a.shape[-1]:
        r = p.concatenate(r, q.T @ p.slice_along(a, last, rank, a.shape[-1]), axis=last)
    return _rounded(dtype, q, r)


@front_end("np.linalg.qr")
def qr(family: Family, a: Any, mode: str | None = "reduced") -> Any:
    """Return Q, with orthonormal columns, and the upper triangle R, for which `a = Q @ R`. Mode 'r' gives only R."""
    require_value(mode in ("reduced", "r", None), f"linalg.qr: mode must be 'reduced' or 'r', not {mode!r}.")
    q, r = each_output(family["_npi_qr"](family.convert(a)))
    return r if mode == "r" else (q, r)


@np_operator("_npi_svd", functions="np.linalg.svd", outputs=_outputs(3), precision="float32")
def svd(a: Value) -> list[Value]:
    """Return U, the singular values S in descending order, and Vh, for which `a = U * S @ Vh`. They are reduced."""
    dtype, (a,) = _matrices(a)
    return _rounded(dtype, *spectra.singular(a, name="linalg.svd"))


@front_end("np.linalg.svdvals")
def svdvals(family: Family, a: Any) -> Any:
    """Return the singular values in descending order."""
    return each_output(family["_npi_svd"](family.convert(a)))[1]


@np_operator("_npi_eig", functions="np.linalg.eig", outputs=_outputs(2), precision="float32")
def eig(a: Value) -> list[Value]:
    """Return the eigenvalues, which must be real, and the eigenvectors as columns of length 1."""
    dtype, (a,) = _matrices(a, square=True)
    return _rounded(dtype, *spectra.eigen(a, name="linalg.eig"))


@np_operator("_npi_eigvals", functions="np.linalg.eigvals", precision="float32")
def eigvals(a: Value) -> Value:
    """Return the eigenvalues, which must be real."""
    return eig(a)[0]


@operator("_npi_eigh", outputs=_outputs(2), precision="float32")
def symmetric_eigenpairs(A: Value, *, UPLO: Literal["L", "U"] = "L") -> list[Value]:
    """Return ascending eigenvalues, and eigenvectors as columns, from one triangle of each symmetric matrix."""
    dtype, (a,) = _matrices(A, square=True)
    rows, values = factorizations.symmetric_eigen(a if UPLO == "L" else a.T, name="linalg.eigh")
    return _rounded(dtype, values, rows.T)


@operator("_npi_eigvalsh", precision="float32")
def symmetric_eigenvalues(A: Value, *, UPLO: Literal["L", "U"] = "L") -> Value:
    """Return ascending eigenvalues from one triangle of each symmetric matrix."""
    return symmetric_eigenpairs(A, UPLO=UPLO)[0]


def _triangle(UPLO: Any, upper: bool) -> str:
    """2.0 has `upper` in the place of `UPLO`."""
    return "U" if upper else UPLO.upper() if isinstance(UPLO, str) else "LU"[bool(UPLO)]


@front_end("np.linalg.eigh")
def eigh(family: Family, a: Any, UPLO: Any = "L", *, upper: bool = False) -> tuple[Any, ...]:
    """Return ascending eigenvalues, and eigenvectors as columns, from one triangle of each symmetric matrix."""
    return tuple(each_output(family["_npi_eigh"](family.convert(a), _triangle(UPLO, upper))))


@front_end("np.linalg.eigvalsh")
def eigvalsh(family: Family, a: Any, UPLO: Any = "L", *, upper: bool = False) -> Any:
    """Return ascending eigenvalues from one triangle of each symmetric matrix."""
    return family["_npi_eigvalsh"](family.convert(a), _triangle(UPLO, upper))


@operator("_npi_pinv", precision="float32")
def pseudo_inverse(A: Value, rcond: Value, *, hermitian: bool = False) -> Value:
    """Return the pseudo-inverse. Singular values up to `rcond` times the largest count as 0. `hermitian` is a hint."""
    dtype, (a,) = _matrices(A)
    shares = p.stop_gradient(rcond).astype(a.dtype).broadcast_to(a.shape[:-2])
    return spectra.pseudo_inverse(a, shares, name="linalg.pinv").astype(dtype)


@operator("_npi_pinv_scalar_rcond", precision="float32")
def pseudo_inverse_by_number(A: Value, *, rcond: Scalar = 1e-15, hermitian: bool = False) -> Value:
    """Return the pseudo-inverse, with one `rcond` for all the matrices."""
    return pseudo_inverse(A, rcond)


@front_end("np.linalg.pinv")
def pinv(family: Family, a: Any, rcond: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """Return the pseudo-inverse. Singular values up to `rcond`, or `rtol`, times the largest count as 0."""
    a, rcond = family.convert(a), rtol if rcond is None else rcond
    if rcond is None or is_number(rcond):
        return family["_npi_pinv_scalar_rcond"](a, rcond, hermitian)
    return family["_npi_pinv"](a, family.convert(rcond), hermitian)


def _epsilon(dtype: DType) -> float:
    return float(np.finfo(dtype).eps)


def _rank(M: Value, tol: Value | None) -> Value:
    if M.ndim < 2:
        return p.reduce("sum", M.flatten().astype(dtypes.bool_), (0,)).astype(dtypes.int64).reshape()
    a = p.stop_gradient(as_floats(M)[1][0])
    sizes = spectra.singular_values(a, name="linalg.matrix_rank")
    largest = p.slice_along(sizes, sizes.ndim - 1, 0, min(1, sizes.shape[-1]))
    limit = tol.astype(a.dtype).reshape(*tol.shape, 1) if tol else largest * (max(a.shape[-2:]) * _epsilon(a.dtype))
    counted = f.greater(sizes, limit).astype(dtypes.int64)
    return p.reduce("sum", counted, (-1,)).reshape(*counted.shape[:-1])


@operator("_npi_matrix_rank", precision="float32")
def rank_above(M: Value, tol: Value, *, hermitian: bool = False) -> Value:
    """Count each matrix's singular values above `tol`. `hermitian` is a hint."""
    return _rank(M, tol)


@operator("_npi_matrix_rank_none_tol", precision="float32")
def rank_above_rounding(M: Value, *, finfoEps32: float = 0, finfoEps64: float = 0, hermitian: bool = False) -> Value:
    """Count each matrix's singular values that are more than rounding errors. Files also hold the two epsilons."""
    return _rank(M, None)


_EPSILONS = {"finfoEps32": _epsilon(dtypes.float32), "finfoEps64": _epsilon(dtypes.float64)}


@front_end("np.linalg.matrix_rank")
def matrix_rank(family: Family, M: Any, tol: Any = None, hermitian: bool = False, *, rtol: Any = None) -> Any:
    """Count each matrix's singular values above `tol`, by default those that are more than rounding errors.

    As in MXNet 2.0, `rtol` is another name for `tol`, and is not relative.
    """
    M, tol = family.convert(M), rtol if tol is None else tol
    if tol is None:
        return family["_npi_matrix_rank_none_tol"](M, hermitian=hermitian, **_EPSILONS)
    tol = family["_full"]((), dtypes.float64, tol) if is_number(tol) else family.convert(tol)
    return family["_npi_matrix_rank"](M, tol, hermitian)


@compiled
def _fitted(A: Value, B: Value, *, rcond: float, new_default: bool) -> list[Value]:
    require_value(
        A.ndim == 2 and B.ndim in (1, 2) and A.shape[0] == B.shape[0],
        f"A {A.shape} must be a matrix, and B {B.shape} a vector or a matrix with as many rows.",
    )
    dtype, (a, b) = as_floats(A, B)
    if new_default or not 0 <= rcond < 1:  # as in LAPACK
        rcond = _epsilon(a.dtype) * (max(a.shape) if new_default else 1)
    columns, sizes = b.as_matrix(1), spectra.singular_values(a, name="linalg.lstsq")
    x = spectra.pseudo_inverse(a, p.constant(rcond, a.dtype), name="linalg.lstsq") @ columns
    residuals = p.reduce("sum", f.square(columns - a @ x), (0,)).flatten()
    counted = f.greater(sizes, p.slice_along(sizes, 0, 0, min(1, sizes.size)) * rcond).astype(dtypes.int64)
    solution, residuals, sizes = _rounded(dtype, x.reshape(a.shape[1], *b.shape[1:]), residuals, sizes)
    return [solution, residuals, p.reduce("sum", counted, (0,)).reshape(), sizes]


def _least_squares(A: Any, B: Any, *, rcond: float, new_default: bool, **epsilons: float) -> list[Any]:
    solution, residuals, rank, sizes = _fitted(A, B, rcond, new_default)
    return [solution, residuals if A.shape[0] > A.shape[1] == rank.item() else residuals[:0], rank, sizes]


@operator("_npi_lstsq", outputs=_outputs(4), eager=_least_squares, precision="float32")
def least_squares(
    A: Value, B: Value, *, rcond: float = -1, finfoEps32: float = 0, finfoEps64: float = 0, new_default: bool = False
) -> list[Value]:
    """Return the x that brings `A @ x` nearest to B, the squared residuals, and the rank and singular values of A."""
    raise Undecided


@front_end("np.linalg.lstsq")
def lstsq(family: Family, a: Any, b: Any, rcond: Any = "warn") -> tuple[Any, ...]:
    """Return the x that brings `a @ x` nearest to b, the squared residuals, and the rank and singular values of a.

    There are residuals only if `a` is tall and of full rank. Singular values up to `rcond` times the largest count as
    0: by default the precision of the dtype, and for None that times the longer side.
    """
    share = rcond if is_number(rcond) else -1
    results = family["_npi_lstsq"](family.convert(a), family.convert(b), share, new_default=rcond is None, **_EPSILONS)
    return tuple(each_output(results))


@front_end("np.linalg.matrix_power")
def matrix_power(family: Family, a: Any, n: int) -> Any:
    """Multiply each square matrix by itself `n` times, or for a negative `n` its inverse."""
    a = family.convert(a)
    require_value(isinstance(n, numbers.Integral), f"linalg.matrix_power: n must be an integer, not {n!r}.")
    require_value(a.ndim > 1 and a.shape[-1] == a.shape[-2], f"linalg.matrix_power: {a.shape} must be square.")
    if n == 0:
        return family["_npi_broadcast_to"](family["_npi_eye"](a.shape[-1], dtype=a.dtype, ctx=a.context), a.shape)
    result = factor = family["_npi_inv"](a) if n < 0 else family["identity"](a)
    for bit in f"{abs(n):b}"[1:]:
        result = result @ result @ factor if bit == "1" else result @ result
    return result


@front_end("np.linalg.multi_dot")
def multi_dot(family: Family, arrays: Any, *, out: Any = None) -> Any:
    """Multiply a chain of matrices, in the cheapest order found. The first and the last may be vectors."""
    chain, letters = [family.convert(array) for array in arrays], string.ascii_letters
    require_value(1 < len(chain) < len(letters), f"linalg.multi_dot takes 2 to 51 arrays, not {len(chain)}.")
    terms = [letters[index : index + 2] for index in range(len(chain))]
    first, last = terms[0][0] * (chain[0].ndim > 1), terms[-1][1] * (chain[-1].ndim > 1)
    terms[0], terms[-1] = first + terms[0][1], terms[-1][0] + last
    return family["_npi_einsum"](*chain, subscripts=f"{','.join(terms)}->{first}{last}", out=out)


@front_end("np.linalg.matrix_transpose")
def matrix_transpose(family: Family, a: Any) -> Any:
    """Exchange the last two axes."""
    a = family.convert(a)
    require_value(getattr(a, "ndim", 2) > 1, "linalg.matrix_transpose: the array must have at least two axes.")
    return family["_npi_swapaxes"](a, -1, -2)


@front_end("np.linalg.diagonal")
def diagonal(family: Family, a: Any, offset: int = 0) -> Any:
    """Take a diagonal of the last two axes."""
    return family["_np_diagonal"](family.convert(a), offset, -2, -1)


@front_end("np.linalg.trace")
def trace(family: Family, a: Any, offset: int = 0) -> Any:
    """Add up a diagonal of the last two axes."""
    return family["_np_trace"](family.convert(a), offset, -2, -1)


@front_end("np.linalg.cross")
def cross(family: Family, a: Any, b: Any, axis: int = -1) -> Any:
    """Return the cross products of vectors along an axis."""
    return family["_npi_cross"](family.convert(a), family.convert(b), axis, axis, axis)


@front_end("np.linalg.vecdot")
def vecdot(family: Family, a: Any, b: Any, axis: int | None = None) -> Any:
    """Return the dot products of vectors along an axis, or by default that of the flattened arrays."""
    if axis is None:
        return family.public("np", "vdot")(a, b)
    vectors = (family["_np_moveaxis"](family.convert(x), axis, -1) for x in (a, b))
    return family["_npi_einsum"](*vectors, subscripts="...i,...i->...")
