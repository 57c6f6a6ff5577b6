"""Products with a 'csr' matrix."""

from typing import Any

from gluonic._base import dtypes
from gluonic._operators.binding import ND
from gluonic._primitives import Value, sparse
from gluonic.ndarray.sparse._array import recorded, wrap
from gluonic.ndarray.sparse._dispatch import Call, check, converted, densified, is_sparse, off_tape, rule
from gluonic.ndarray.sparse._parts import Parts, Pattern, routine, working


@routine
def _product(weights: Value, rows: Value, columns: Value, dense: Value, *, size: int, is_sorted: bool) -> Value:
    dtype = dtypes.promote(weights.dtype, dense.dtype)
    weights, matrix = weights.astype(working(dtype)), dense.as_matrix(1).astype(working(dtype))
    product = sparse.sparse_product(weights, rows, columns, matrix, size=size, is_sorted=is_sorted)
    return product.astype(dtype).reshape(size, *dense.shape[1:])


def _forward(matrix: Parts, other: Any, transposed: bool) -> Any:
    pattern, weights = matrix
    rows, columns = pattern.coordinates
    if transposed:
        used, places = pattern.used_columns
        values = _product(weights, places, rows, densified(other).as_nd_ndarray(), size=used.size, is_sorted=False)
        return wrap(Parts(Pattern("row_sparse", (pattern.shape[1], *other.shape[1:]), used), values))
    if other.stype == "row_sparse":
        used, columns = pattern.used_columns
        other = other._parts.at(used)
    return _product(weights, rows, columns, densified(other), size=pattern.shape[0], is_sorted=True)


def _times(matrix: Any, other: Any, transposed: bool) -> Any:
    """Return `matrix @ other`, which is dense, or `matrix.T @ other`, which is row-sparse."""
    with off_tape():
        result = _forward(matrix._parts, other, transposed)
    wants_matrix, wants_other = matrix._is_tracked, other._is_tracked

    def of_matrix(gradient: Any) -> Any:
        first, second = (densified(array).reshape(len(array), -1) for array in (gradient, other))
        return ND["dot"](*((second, first) if transposed else (first, second)), transpose_b=True)

    def gradients(gradient: Any) -> list[Any]:
        return [
            of_matrix(gradient) if wants_matrix else None,
            _times(matrix, gradient, not transposed) if wants_other else None,
        ]

    return recorded(result, [matrix, other], gradients)


@rule("dot", records=True)
def _dot(call: Call, lhs: Any, rhs: Any) -> Any:
    transpose_a, transpose_b, stype = (call.attrs[name] for name in ("transpose_a", "transpose_b", "forward_stype"))
    if not (lhs.ndim and rhs.ndim and lhs.shape[transpose_a - 1] == rhs.shape[-transpose_b]):
        check(call)
    if lhs.stype == "csr" and (rhs.ndim <= 2 or not transpose_b):
        result = _times(lhs, densified(rhs).T if transpose_b else rhs, transpose_a)
    elif rhs.stype == "csr" and lhs.ndim == 2:
        result = densified(_times(rhs, lhs if transpose_a else densified(lhs).T, not transpose_b)).T
        stype = stype or ("default" if transpose_a or transpose_b or is_sparse(lhs) else "csr")
    elif stype is None:
        return None
    else:
        result = call.on(densified(lhs), densified(rhs), forward_stype=None)
    return converted(result, stype or result.stype)


@rule("FullyConnected", records=True)
def _fully_connected(call: Call, data: Any, weight: Any, bias: Any) -> Any:
    weight = densified(weight)
    if bias is not None and bias.shape == (len(weight), 1):  # the form that a row-sparse bias has
        bias = densified(bias).reshape(-1)
    if data.stype != "csr":
        return call.on(densified(data), weight, densified(bias))
    check(call._replace(inputs=[data, weight, bias]))
    result = _times(data, weight.T, False)
    return result if bias is None else result + densified(bias)
