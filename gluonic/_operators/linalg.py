"""`linalg`: products, factorizations and parts of the matrices in an array's last two axes."""

import math
from collections.abc import Callable

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.attributes import Scalar
from gluonic._operators.helpers import as_nd_result, in_floats, numbered_outputs, one_axis, require
from gluonic._operators.products import matmul
from gluonic._operators.rearranging import diagonal_matrices, diagonals, placed_in_matrices, taken_from_matrices
from gluonic._operators.registry import Body, operator
from gluonic._primitives import Value, f, factorizations
from gluonic._primitives.factorizations import triangle
from gluonic._primitives.ordering import order
from gluonic._primitives.shaping import flip


def _linalg(name: str, outputs: int = 1) -> Callable[[Body], Body]:
    return operator(
        f"_linalg_{name}", f"linalg_{name}", outputs=lambda attrs: numbered_outputs(outputs), precision="float32"
    )


def _require_square(matrices: Value) -> None:
    require(
        matrices.ndim >= 2 and matrices.shape[-1] == matrices.shape[-2],
        f"A {matrices.shape} must hold square matrices.",
    )


def _in_floats(*arrays: Value, square: bool = False) -> tuple[DType, list[Value]]:
    """Return the dtype of the result, and the arrays in the float to compute it in. The first may have to be square."""
    shapes = " and ".join(str(array.shape) for array in arrays)
    require(all(array.ndim >= 2 for array in arrays), f"the last two axes of {shapes} must hold matrices.")
    if square:
        _require_square(arrays[0])
    dtype, floats = in_floats(*arrays)
    require(dtypes.is_float(dtype), f"matrices of {dtype} must be cast to a float dtype first.")
    return dtype, floats


def _product(a: Value, b: Value, transpose_a: bool, transpose_b: bool, alpha: Value, axis: int) -> Value:
    require(a.ndim == b.ndim, f"{a.shape} and {b.shape} must have equally many axes.")
    require(one_axis(axis, a.shape) < a.ndim - 1, f"axis {axis}, that of the rows, must not be the last.")
    a, b = a.move_axis(axis, -2), b.move_axis(axis, -2)
    require(a.shape[:-2] == b.shape[:-2], f"{a.shape} and {b.shape} must be stacks of equally many matrices.")
    return alpha.astype(a.dtype) * matmul(a.T if transpose_a else a, b.T if transpose_b else b).move_axis(-2, axis)


@_linalg("gemm")
def gemm(
    A: Value,
    B: Value,
    C: Value,
    *,
    transpose_a: bool = False,
    transpose_b: bool = False,
    alpha: Scalar = 1,
    beta: Scalar = 1,
    axis: int = -2,
) -> Value:
    """Return `alpha * A @ B + beta * C`, with either factor transposed on request. The rows lie along `axis`."""
    a, b = _in_floats(A, B)[1]
    product = _product(a, b, transpose_a, transpose_b, alpha, axis)
    C.expect_shape(product.shape, "C", "that is the shape of the product.")
    dtype, (product, c) = dtypes.promote(A.dtype, B.dtype, C.dtype), in_floats(product, C)[1]
    return (product + beta.astype(c.dtype) * c).astype(dtype)


@_linalg("gemm2")
def gemm2(
    A: Value, B: Value, *, transpose_a: bool = False, transpose_b: bool = False, alpha: Scalar = 1, axis: int = -2
) -> Value:
    """Return `alpha * A @ B`, with either factor transposed on request. The rows lie along `axis`."""
    dtype, (a, b) = _in_floats(A, B)
    return _product(a, b, transpose_a, transpose_b, alpha, axis).astype(dtype)


@_linalg("syrk")
def syrk(A: Value, *, transpose: bool = False, alpha: Scalar = 1) -> Value:
    """Return `alpha * A @ A.T`, or with `transpose`, `alpha * A.T @ A`."""
    return gemm2(A, A, transpose_a=transpose, transpose_b=not transpose, alpha=alpha)


def _with_triangle(
    apply: Callable[[Value, Value], Value],
    A: Value,
    B: Value,
    transpose: bool,
    rightside: bool,
    lower: bool,
    alpha: Value,
) -> Value:
    """From the right, a matrix acts as its transpose does from the left."""
    dtype, (a, b) = _in_floats(A, B, square=True)
    a, b = triangle(a, lower), b.T if rightside else b
    require(
        a.shape[:-1] == b.shape[:-1],
        f"A {A.shape} cannot act on B {B.shape} from the {'right' if rightside else 'left'}.",
    )
    result = alpha.astype(a.dtype) * apply(a.T if transpose != rightside else a, b)
    return (result.T if rightside else result).astype(dtype)


@_linalg("trmm")
def trmm(
    A: Value, B: Value, *, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: Scalar = 1
) -> Value:
    """Return `alpha * T @ B`, or with `rightside`, `alpha * B @ T`. T is a triangle of A, transposed on request."""
    return _with_triangle(matmul, A, B, transpose, rightside, lower, alpha)


@_linalg("trsm")
def trsm(
    A: Value, B: Value, *, transpose: bool = False, rightside: bool = False, lower: bool = True, alpha: Scalar = 1
) -> Value:
    """Solve `T @ X = alpha * B`, or with `rightside`, `X @ T`. T is a triangle of A, transposed on request."""

    def substitute(a: Value, b: Value) -> Value:
        if lower == (transpose != rightside):
            return factorizations.solve(a, b, name="linalg.trsm")
        rows = b.ndim - 2  # reversed, a lower triangle is an upper one, in which elimination exchanges no rows
        return flip(factorizations.solve(flip(a, rows, rows + 1), flip(b, rows), name="linalg.trsm"), rows)

    return _with_triangle(substitute, A, B, transpose, rightside, lower, alpha)


@_linalg("potrf")
def potrf(A: Value, *, lower: bool = True) -> Value:
    """Return the Cholesky factor L of a symmetric, positive definite `A = L @ L.T`. Without `lower`, return L.T."""
    dtype, (a,) = _in_floats(A, square=True)
    factor = factorizations.cholesky(a if lower else a.T, name="linalg.potrf").astype(dtype)
    return factor if lower else factor.T


@_linalg("potri")
def potri(A: Value, *, lower: bool = True) -> Value:
    """Return the inverse of the matrix whose factor, from `potrf`, is A."""
    dtype, (a,) = _in_floats(A, square=True)
    inverted = factorizations.inverse(triangle(a.T if lower else a, lower=False), "linalg.potri")
    return (inverted @ inverted.T).astype(dtype)


@_linalg("inverse")
def inverse(A: Value) -> Value:
    """Return the inverse of each matrix."""
    dtype, (a,) = _in_floats(A, square=True)
    return factorizations.inverse(a, "linalg.inverse").astype(dtype)


@_linalg("det")
def det(A: Value) -> Value:
    """Return the determinant of each matrix."""
    dtype, (a,) = _in_floats(A, square=True)
    return as_nd_result(factorizations.determinant(a, name="linalg.det").astype(dtype))


@_linalg("slogdet", outputs=2)
def slogdet(A: Value) -> list[Value]:
    """Return the sign of each determinant, and the logarithm of its size."""
    dtype, (a,) = _in_floats(A, square=True)
    return [as_nd_result(part.astype(dtype)) for part in factorizations.log_determinant(a, name="linalg.slogdet")]


@_linalg("gelqf", outputs=2)
def gelqf(A: Value) -> list[Value]:
    """Return Q, with orthonormal rows, and the lower triangle L, for which `A = L @ Q`."""
    dtype, (a,) = _in_floats(A)
    require(a.shape[-2] <= a.shape[-1], f"the matrices of {a.shape} must have no more rows than columns.")
    return [factor.astype(dtype) for factor in factorizations.lq(a, name="linalg.gelqf")]


@operator("_linalg_syevd", outputs=lambda attrs: numbered_outputs(2), precision="float32")
def syevd(A: Value) -> list[Value]:
    """Return the eigenvectors of a symmetric matrix, as rows, and its eigenvalues in ascending order."""
    dtype, (a,) = _in_floats(A, square=True)
    return [part.astype(dtype) for part in factorizations.symmetric_eigen(a, name="linalg.syevd")]


@_linalg("sumlogdiag")
def sumlogdiag(A: Value) -> Value:
    """Return the sum of the logarithms of each matrix's diagonal."""
    dtype, (a,) = _in_floats(A, square=True)
    return as_nd_result(p.reduce("sum", f.log(diagonals(a)), (-1,)).reshape(*a.shape[:-2]).astype(dtype))


@_linalg("extractdiag")
def extractdiag(A: Value, *, offset: int = 0) -> Value:
    """Return the diagonal of each square matrix that lies `offset` above the main one."""
    _require_offset_within(A, offset)
    return diagonals(A, offset)


@_linalg("makediag")
def makediag(A: Value, *, offset: int = 0) -> Value:
    """Return a square matrix for each vector, which lies on the diagonal `offset` above the main one."""
    require(A.ndim, "A must have at least one axis.")
    return diagonal_matrices(A, offset)


def _require_offset_within(matrices: Value, offset: int) -> None:
    _require_square(matrices)
    require(abs(offset) < max(matrices.shape[-1], 1), f"offset {offset} lies outside the matrices of {matrices.shape}.")


def _triangle_places(size: int, offset: int, lower: bool) -> Value:
    """Return where a triangle's elements lie in a flattened matrix. A stable sort brings them to the front."""
    is_inside = f.greater_equal(p.iota(size=size).reshape(size, 1) - p.iota(size=size), abs(offset))
    count = math.comb(size - abs(offset) + 1, 2)
    places = order(is_inside.astype(dtypes.int64).reshape(1, size * size), k=count, descending=True).flatten()
    is_lower = offset < 0 or (lower and not offset)
    return places if is_lower else f.mod(places, size) * size + f.floor_divide(places, size)


@_linalg("extracttrian")
def extracttrian(A: Value, *, offset: int = 0, lower: bool = True) -> Value:
    """Pack the triangle that starts `offset` above the main diagonal. At 0, `lower` picks the side.

    A lower triangle is read by rows, and an upper one by columns.
    """
    _require_offset_within(A, offset)
    return taken_from_matrices(A, _triangle_places(A.shape[-1], offset, lower))


@_linalg("maketrian")
def maketrian(A: Value, *, offset: int = 0, lower: bool = True) -> Value:
    """Unpack what `extracttrian` gives into square matrices, with zeros elsewhere."""
    require(A.ndim, "A must have at least one axis.")
    side = math.isqrt(2 * A.shape[-1])
    require(math.comb(side + 1, 2) == A.shape[-1], f"{A.shape[-1]} elements fill no triangle, as n (n + 1) / 2 do.")
    return placed_in_matrices(A, _triangle_places(side + abs(offset), offset, lower), side + abs(offset))
