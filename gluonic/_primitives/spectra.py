"""Singular values and eigenvalues of stacks of general matrices. As in `factorizations`, there are all derivatives."""

from gluonic._primitives.core import Primitive, Type, Value, common_dtype
from gluonic._primitives.factorizations import identities, or_zeros, solve
from gluonic._primitives.pointwise import f
from gluonic._primitives.products import WIDE_FLOATS


def _as_row(vectors: Value) -> Value:
    return vectors.reshape(*vectors.shape[:-1], 1, vectors.shape[-1])


def _quotient(above: Value, below: Value) -> Value:
    """Divide, but give 0 for a divisor of 0: a tie or a vanishing value leaves its vectors undetermined."""
    is_zero = f.equal(below, 0)
    return f.where(is_zero, 0, above / f.where(is_zero, 1, below))


@Primitive
def singular_values(a: Value, *, name: str) -> Type:
    """In descending order."""
    return (*a.shape[:-2], min(a.shape[-2:])), common_dtype(a, among=WIDE_FLOATS)


@Primitive
def singular(a: Value, *, name: str) -> list[Type]:
    """The left vectors as columns, the singular values, and the right vectors as rows."""
    (*stack, rank), dtype = values = singular_values.type_rule(a, name=name)
    return [((*a.shape[:-1], rank), dtype), values, ((*stack, rank, a.shape[-1]), dtype)]


@singular_values.vjp
def _singular_values_vjp(grad: Value, out: Value, a: Value, *, name: str) -> list[Value]:
    left, _, right = singular(a, name=name)
    return [(left * _as_row(grad)) @ right]


@singular.vjp
def _singular_vjp(grads: list[Value | None], outs: list[Value], a: Value, *, name: str) -> list[Value]:
    (left, values, right), (to_left, to_values, to_right) = outs, or_zeros(grads, outs)
    if not (grads[0] or grads[2]):
        return [(left * _as_row(to_values)) @ right]
    row, left_turns, right_turns = _as_row(values), left.T @ to_left, right @ to_right.T
    mixing = (left_turns - left_turns.T) * row + row.T * (right_turns - right_turns.T)
    middle = _quotient(mixing, (row - row.T) * (row + row.T)) + identities(mixing) * _as_row(to_values)
    gradient = left @ middle @ right
    if a.shape[-2] > a.shape[-1]:  # the part outside the span of the vectors
        return [gradient + _quotient(to_left - left @ left_turns, row) @ right]
    if a.shape[-2] < a.shape[-1]:
        return [gradient + left @ _quotient(to_right - right_turns.T @ right, row.T)]
    return [gradient]


@Primitive
def pseudo_inverse(a: Value, shares: Value, *, name: str) -> Type:
    """For each matrix, singular values up to its share of the largest count as 0."""
    return (*a.shape[:-2], a.shape[-1], a.shape[-2]), common_dtype(a, shares, among=WIDE_FLOATS)


@pseudo_inverse.vjp
def _pseudo_inverse_vjp(grad: Value, out: Value, a: Value, shares: Value, *, name: str) -> list[Value]:
    """Golub and Pereyra's derivative, which holds while the rank stays, whether or not singular values are tied."""
    outside_rows, outside_columns = grad.T @ (out @ out.T), (out.T @ out) @ grad.T
    inside = out.T @ (grad @ out.T)
    return [outside_rows - a @ (out @ outside_rows) + outside_columns - (outside_columns @ out) @ a - inside]


@Primitive
def eigen(a: Value, *, name: str) -> list[Type]:
    """The eigenvalues, which must be real, and the eigenvectors as columns of length 1."""
    return [(a.shape[:-1], common_dtype(a, among=WIDE_FLOATS)), a.type]


@eigen.vjp
def _eigen_vjp(grads: list[Value | None], outs: list[Value], a: Value, *, name: str) -> list[Value]:
    (values, vectors), (to_values, to_vectors) = outs, or_zeros(grads, outs)
    middle = identities(a) * _as_row(to_values)
    if grads[1]:
        turns, row = vectors.T @ to_vectors, _as_row(values)
        middle = middle + _quotient(turns - vectors.T @ vectors @ (identities(a) * turns), row - row.T)
    return [solve(vectors.T, middle @ vectors.T, name=name)]
