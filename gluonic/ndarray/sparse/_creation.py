"""Making sparse arrays."""

import numbers
import sys
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.context import Context, require_usable
from gluonic._base.errors import MXNetValueError
from gluonic._formats.sparse import HostSparse
from gluonic._operators.binding import ND
from gluonic._operators.sparse import check_storage
from gluonic.ndarray.ndarray import NDArray, _parse_shape, from_data
from gluonic.ndarray.sparse._array import BaseSparseNDArray, from_host, from_keys, no_slots


def is_scipy(source: Any) -> bool:
    scipy_sparse = sys.modules.get("scipy.sparse")
    return scipy_sparse is not None and scipy_sparse.issparse(source)


def is_sparse(source: Any) -> bool:
    return isinstance(source, BaseSparseNDArray) or is_scipy(source)


def _checked_shape(stype: str, shape: Any) -> tuple[int, ...]:
    sizes = _parse_shape(shape)
    check_storage(stype, sizes)
    if min(sizes) < 0 or np.prod([size or 1 for size in sizes], dtype=object) >> 62:
        raise MXNetValueError(f"A {stype} array cannot have shape {sizes}: a size is negative, or they are too large.")
    return sizes


def zeros(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None, **kwargs: Any) -> Any:
    """Return an array of zeros of a storage type, float32 by default."""
    if stype == "default":
        return ND["_zeros"](shape=shape, ctx=ctx, dtype=dtype, **kwargs)
    result = no_slots(stype, _checked_shape(stype, shape), require_usable(ctx), dtype)
    return ND["identity"](result, **kwargs) if kwargs else result


def empty(stype: str, shape: Any, ctx: Context | None = None, dtype: Any = None) -> Any:
    """Return an array of a storage type that stores nothing yet, and so is zero."""
    return zeros(stype, shape, ctx, dtype)


def array(source_array: Any, ctx: Context | None = None, dtype: Any = None) -> Any:
    """Copy a sparse array, or a SciPy one, keeping its dtype by default."""
    if not is_sparse(source_array):
        raise MXNetValueError(f"sparse.array takes a sparse array, not a {type(source_array).__name__}: use tostype().")
    return _converted("csr" if is_scipy(source_array) else source_array.stype, source_array, None, ctx, dtype)


def _own_dtype(source: Any, dtype: Any) -> dtypes.DType:
    return dtypes.as_dtype(getattr(source, "dtype", dtypes.float32) if dtype is None else dtype)


def _values(source: Any, dtype: Any) -> np.ndarray:
    return from_data(NDArray, source, None, _own_dtype(source, dtype)).asnumpy()


def _indices(source: Any) -> np.ndarray:
    return _values(source, dtypes.int64)


def _require_shape(actual: Any, wanted: Any) -> None:
    if wanted is not None and _parse_shape(wanted) != _parse_shape(actual):
        raise MXNetValueError(f"The array has shape {tuple(actual)}, but shape={wanted} was given.")


def _converted(stype: str, source: Any, shape: Any, ctx: Context | None, dtype: Any) -> Any:
    """Make an array from a shape, or from another array."""
    if isinstance(source, tuple):
        _require_shape(source, shape)
        return zeros(stype, source, ctx, dtype)
    if is_scipy(source):
        matrix = source.tocoo()
        result = _from_coordinates(_values(matrix.data, dtype), matrix.row, matrix.col, matrix.shape, ctx)
    else:
        result = from_data(NDArray, source, ctx, _own_dtype(source, dtype))
    _require_shape(result.shape, shape)
    return result if result.stype == stype else result.tostype(stype)


def _extent(indices: np.ndarray) -> int:
    if not indices.size:
        raise MXNetValueError("The shape cannot be told from empty indices: pass shape=.")
    return int(indices.max()) + 1


def _from_coordinates(data: np.ndarray, row: Any, column: Any, shape: Any, ctx: Context | None) -> Any:
    coordinates = _indices(row), _indices(column)
    shape = _checked_shape("csr", tuple(map(_extent, coordinates)) if shape is None else shape)
    for indices, size in zip(coordinates, shape, strict=True):
        if data.ndim != 1 or indices.shape != data.shape or not ((indices >= 0) & (indices < size)).all():
            raise MXNetValueError(f"csr_matrix needs a row and a column within {shape} for each element of a vector.")
    return from_keys("csr", shape, coordinates[0] * shape[1] + coordinates[1], data, ctx)


def _holds_parts(source: Any) -> bool:
    return isinstance(source, tuple) and not all(isinstance(item, numbers.Integral) for item in source)


def csr_matrix(arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None) -> Any:
    """Make a 'csr' array from `(data, indices, indptr)`, `(data, (rows, columns))`, a shape, or any matrix.

    The dtype defaults to that of an array, and for lists to float32. Elements given twice are added up.
    """
    if not _holds_parts(arg1):
        return _converted("csr", arg1, shape, ctx, dtype)
    if len(arg1) == 2 and isinstance(arg1[1], tuple) and len(arg1[1]) == 2:
        return _from_coordinates(_values(arg1[0], dtype), arg1[1][0], arg1[1][1], shape, ctx)
    if len(arg1) != 3:
        raise MXNetValueError("csr_matrix takes the tuple (data, indices, indptr), (data, (rows, columns)) or a shape.")
    data, indices, indptr = _values(arg1[0], dtype), _indices(arg1[1]), _indices(arg1[2])
    shape = _checked_shape("csr", (indptr.size - 1, _extent(indices)) if shape is None else shape)
    return from_host(HostSparse("csr", shape, data, indices, indptr), ctx)


def row_sparse_array(arg1: Any, shape: Any = None, ctx: Context | None = None, dtype: Any = None) -> Any:
    """Make a 'row_sparse' array from `(data, indices)`, a shape, or any array.

    The dtype defaults to that of an array, and for lists to float32. Rows given twice are added up.
    """
    if not _holds_parts(arg1):
        return _converted("row_sparse", arg1, shape, ctx, dtype)
    if len(arg1) != 2:
        raise MXNetValueError("row_sparse_array takes the tuple (data, indices), or a shape.")
    data, indices = _values(arg1[0], dtype), _indices(arg1[1])
    shape = _checked_shape("row_sparse", (_extent(indices), *data.shape[1:]) if shape is None else shape)
    if data.size == indices.size == 0:
        data = data.reshape(0, *shape[1:])
    return from_host(HostSparse("row_sparse", shape, data, indices), ctx)
