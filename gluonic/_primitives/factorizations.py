"""Factorizations of stacks of matrices. Each derivative is built from these again, so there are all orders.

`name` is the operator's, for the error that a matrix may cause when the plan runs.
"""

from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.pointwise import f
from gluonic._primitives.products import WIDE_FLOATS
from gluonic._primitives.reductions import reduce
from gluonic._primitives.sources import full, iota


def _offsets(matrices: Value) -> Value:
    """Return how far each element lies above the main diagonal."""
    rows, columns = matrices.shape[-2:]
    return iota(size=columns) - iota(size=rows).reshape(rows, 1)


def triangle(matrices: Value, lower: bool = True) -> Value:
    return f.where((f.less_equal if lower else f.greater_equal)(_offsets(matrices), 0), matrices, 0)


def _mirrored_lower(matrices: Value) -> Value:
    return f.where(f.less_equal(_offsets(matrices), 0), matrices, matrices.T)


def identities(like: Value) -> Value:
    return f.equal(_offsets(like), 0).astype(like.dtype).broadcast_to(like.shape)


def _for_each_matrix(numbers: Value) -> Value:
    return numbers.reshape(*numbers.shape, 1, 1)


def _like_first(*matrices: Value, name: str) -> Type:
    return matrices[0].shape, common_dtype(*matrices, among=WIDE_FLOATS)


def _one_for_each(a: Value) -> Type:
    return a.shape[:-2], common_dtype(a, among=WIDE_FLOATS)


@Primitive
def solve(a: Value, b: Value, *, name: str) -> Type:
    """The x for which a @ x is b."""
    return _like_first(b, a, name=name)


@solve.vjp
def _solve_vjp(grad: Value, out: Value, a: Value, b: Value, *, name: str) -> list[Value]:
    to_b = solve(a.T, grad, name=name)
    return [-(to_b @ out.T), to_b]


def inverse(a: Value, name: str) -> Value:
    return solve(a, identities(a), name=name)


cholesky = Primitive(_like_first, "cholesky")  # the lower factor, from the lower triangle


@cholesky.vjp
def _cholesky_vjp(grad: Value, out: Value, a: Value, *, name: str) -> list[Value]:
    """The input is taken to be symmetric, and so is its gradient."""
    middle = _mirrored_lower(out.T @ triangle(grad))
    return [solve(out.T, solve(out.T, middle, name=name).T, name=name) / 2]


@Primitive
def determinant(a: Value, *, name: str) -> Type:
    return _one_for_each(a)


cofactors = Primitive(_like_first, "cofactors")  # unlike an inverse, they exist for a singular matrix too
determinant.vjp(lambda grad, out, a, name: [_for_each_matrix(grad) * cofactors(a, name=name)])


@cofactors.vjp
def _cofactors_vjp(grad: Value, out: Value, a: Value, *, name: str) -> list[Value]:
    inverted = inverse(a.T, name)
    return [reduce("sum", grad * out, (-2, -1)) * inverted - out @ grad.T @ inverted]


@Primitive
def log_determinant(a: Value, *, name: str) -> list[Type]:
    """The determinant's sign, and the logarithm of its size."""
    return [_one_for_each(a)] * 2


log_determinant.vjp(lambda grad, out, a, name: [grad[1] and _for_each_matrix(grad[1]) * inverse(a.T, name)])


def or_zeros(grads: list[Value | None], outs: list[Value]) -> list[Value]:
    return [grad or full(out.shape, 0, out.dtype) for grad, out in zip(grads, outs, strict=True)]


@Primitive
def lq(a: Value, *, name: str) -> list[Type]:
    """The q with orthonormal rows, and the lower triangle that gives `a` when it multiplies q."""
    return [_like_first(a, name=name), ((*a.shape[:-1], a.shape[-2]), a.dtype)]


@lq.vjp
def _lq_vjp(grads: list[Value | None], outs: list[Value], a: Value, *, name: str) -> list[Value]:
    (q, lower), (to_q, to_lower) = outs, or_zeros(grads, outs)
    return [solve(lower.T, to_q + _mirrored_lower(lower.T @ to_lower - to_q @ q.T) @ q, name=name)]


@Primitive
def symmetric_eigen(a: Value, *, name: str) -> list[Type]:
    """The eigenvectors as rows, and the eigenvalues in ascending order, from the lower triangle."""
    return [_like_first(a, name=name), (a.shape[:-1], a.dtype)]


@symmetric_eigen.vjp
def _symmetric_eigen_vjp(grads: list[Value | None], outs: list[Value], a: Value, *, name: str) -> list[Value]:
    """The gradient is symmetric. Rotations among the vectors of one repeated eigenvalue do not count."""
    (vectors, values), (to_vectors, to_values) = outs, or_zeros(grads, outs)
    middle = identities(a) * to_values.reshape(*values.shape, 1)
    if grads[0]:
        column, turns = values.reshape(*values.shape, 1), to_vectors @ vectors.T
        gaps = column - column.T
        is_tied = f.equal(gaps, 0)
        middle = middle + f.where(is_tied, 0, (turns - turns.T) / (2 * f.where(is_tied, 1, gaps)))
    return [vectors.T @ middle @ vectors]
