"""Functions of `np` about the diagonals and triangles of matrices."""

from typing import Any

import numpy as np

from gluonic import _primitives as p
from gluonic._base import dtypes
from gluonic._base.dtypes import DType
from gluonic._operators.arranging import positions
from gluonic._operators.attributes import Scalars
from gluonic._operators.binding import Family
from gluonic._operators.helpers import distinct_axes, numbered_outputs, require
from gluonic._operators.methods import require_row_major
from gluonic._operators.numpy.calling import each_output, np_operator, on_host, or_default_float, require_value
from gluonic._operators.numpy.sets import rows_of
from gluonic._operators.rearranging import diagonal_matrices, diagonals
from gluonic._operators.registry import front_end, operator
from gluonic._primitives import Shape, Value, f
from gluonic._primitives.ordering import true_places


def _offsets(rows: int, columns: int | None) -> Value:
    """Return how far each element of a matrix, square by default, lies above the main diagonal."""
    columns = rows if columns is None else columns
    require_value(min(rows, columns) >= 0, f"a matrix cannot have {rows} rows and {columns} columns.")
    return p.iota(size=columns) - positions(rows, dtypes.int64, 1)


@operator("_npi_eye")
def ones_on_diagonal(*, N: int, M: int | None = None, k: int = 0, dtype: DType | None = None) -> Value:
    """Return an N by M matrix, square by default, with ones on the `k`-th diagonal above the main one."""
    return f.equal(_offsets(N, M), k).astype(or_default_float(dtype))


@front_end("np.eye")
def eye(
    family: Family, N: int, M: int | None = None, k: int = 0, dtype: Any = None, ctx: Any = None, **options: Any
) -> Any:
    """Return an N by M matrix, square by default, with ones on the `k`-th diagonal above the main one."""
    require_row_major("eye", options.pop("order", "C"))
    return family["_npi_eye"](N, M, k, or_default_float(dtype), ctx=ctx, **options)


@operator("_npi_identity")
def identity_of_shape(*, shape: Shape, dtype: DType | None = None) -> Value:
    """Return a matrix with ones on its main diagonal."""
    require(len(shape) == 2, f"shape {shape} must be that of a matrix.")
    return ones_on_diagonal(N=shape[0], M=shape[1], dtype=dtype)


@front_end("np.identity")
def identity(family: Family, n: int, dtype: Any = None, ctx: Any = None, **options: Any) -> Any:
    """Return the identity matrix of `n` rows."""
    return family["_npi_identity"]((n, n), or_default_float(dtype), ctx=ctx, **options)


@operator("_npi_tri")
def ones_below(*, N: int, M: int | None = None, k: int = 0, dtype: DType | None = None) -> Value:
    """Return an N by M matrix, square by default, with ones on and below the `k`-th diagonal."""
    return f.less_equal(_offsets(max(N, 0), M and max(M, 0)), k).astype(or_default_float(dtype))


@front_end("np.tri")
def tri(
    family: Family, N: int, M: int | None = None, k: int = 0, dtype: Any = None, ctx: Any = None, **options: Any
) -> Any:
    """Return an N by M matrix, square by default, with ones on and below the `k`-th diagonal."""
    return family["_npi_tri"](N, M, k, or_default_float(dtype), ctx=ctx, **options)


def _offsets_in(m: Value) -> Value:
    require_value(m.ndim, "a 0-d array has no triangle.")
    return _offsets(m.shape[-2:][0], m.shape[-1])


@np_operator("_npi_tril", functions="np.tril")
def tril(m: Value, *, k: int = 0) -> Value:
    """Zero what lies above the `k`-th diagonal of the last two axes."""
    return f.where(f.less_equal(_offsets_in(m), k), m, 0)


@np_operator("_npi_triu", functions="np.triu")
def triu(m: Value, *, k: int = 0) -> Value:
    """Zero what lies below the `k`-th diagonal of the last two axes."""
    return f.where(f.greater_equal(_offsets_in(m), k), m, 0)


@operator("_npi_tril_indices", outputs=lambda attrs: numbered_outputs(2))
def lower_coordinates(*, n: int, k: int = 0, m: int) -> list[Value]:
    """Return the rows and the columns of the elements on and below the `k`-th diagonal of an n by m matrix."""
    n, m = max(n, 0), max(m, 0)
    first, full = (min(max(row, 0), n) for row in (-k, m - k))  # the rows between hold k + 1 + row elements
    count = (full - first) * (first + full + 2 * k + 1) // 2 + (n - full) * m
    places = p.slice_along(true_places(f.less_equal(_offsets(n, m), k))[0], 0, 0, count)
    return [f.floor_divide(places, m), f.mod(places, m)]


@front_end("np.tril_indices")
def tril_indices(family: Family, n: int, k: int = 0, m: int | None = None, **options: Any) -> tuple[Any, ...]:
    """Return the rows and the columns of the elements on and below the `k`-th diagonal of an n by m matrix."""
    return tuple(each_output(family["_npi_tril_indices"](n, k, n if m is None else m, **options)))


@front_end("np.triu_indices")
def triu_indices(
    family: Family, n: int, k: int = 0, m: int | None = None, ctx: Any = None, **options: Any
) -> tuple[Any, ...]:
    """Return the rows and the columns of the elements on and above the `k`-th diagonal of an n by m matrix."""
    m = n if m is None else m
    rows, columns = tril_indices(family, n, m - n - k, m, ctx=ctx, **options)  # of the matrix turned upside down
    return int(n - 1) - family["_npi_flip"](rows, 0), int(m - 1) - family["_npi_flip"](columns, 0)


def _matrix_shape(family: Family, arr: Any) -> Shape:
    shape = family.convert(arr).shape
    require_value(len(shape) == 2, f"arr {shape} must be a matrix.")
    return shape


@front_end("np.tril_indices_from")
def tril_indices_from(family: Family, arr: Any, k: int = 0) -> tuple[Any, ...]:
    """Return `tril_indices` for the shape of a matrix."""
    rows, columns = _matrix_shape(family, arr)
    return tril_indices(family, rows, k, columns)


@front_end("np.triu_indices_from")
def triu_indices_from(family: Family, arr: Any, k: int = 0) -> tuple[Any, ...]:
    """Return `triu_indices` for the shape of a matrix."""
    rows, columns = _matrix_shape(family, arr)
    return triu_indices(family, rows, k, columns)


def _require_cube(shape: Shape) -> None:
    require_value(len(shape) > 1 and len(set(shape)) == 1, f"{shape} must have two or more axes, all of one size.")


@operator("_npi_diag_indices_from")
def diagonal_coordinates(data: Value) -> Value:
    """Return the coordinates of the main diagonal, down the first axis."""
    _require_cube(data.shape)
    return p.iota(size=data.shape[0]).broadcast_to((data.ndim, data.shape[0]))


@front_end("np.diag_indices_from")
def diag_indices_from(family: Family, arr: Any) -> tuple[Any, ...]:
    """Return the indices of the main diagonal, for each axis."""
    arr = family.convert(arr)
    return rows_of(family, family["_npi_diag_indices_from"](arr), arr.ndim)


@operator("_np_diag", "_npi_diag")
def to_or_from_diagonal(data: Value, *, k: int = 0) -> Value:
    """Make a matrix with a vector on its `k`-th diagonal, or take that diagonal of a matrix."""
    require_value(data.ndim in (1, 2), f"the input {data.shape} must be a vector or a matrix.")
    return diagonal_matrices(data, k) if data.ndim == 1 else diagonals(data, k)


@front_end("np.diag")
def diag(family: Family, array: Any = None, k: int = 0, *, v: Any = None) -> Any:
    """Make a matrix with a vector on its `k`-th diagonal, or take that diagonal of a matrix."""
    return family["_np_diag"](family.convert(array if v is None else v), k)


@np_operator("_np_diagflat", "_npi_diagflat", functions="np.diagflat")
def diagflat(array: Value, *, k: int = 0) -> Value:
    """Make a matrix with all the elements on its `k`-th diagonal."""
    return diagonal_matrices(array.flatten(), k)


@np_operator("_np_diagonal", "_npi_diagonal", functions="np.diagonal")
def diagonal(a: Value, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """Take a diagonal of two axes, as the last axis."""
    pair = distinct_axes((axis1, axis2), a.shape)
    return diagonals(a.transpose(*(axis for axis in range(a.ndim) if axis not in pair), *pair), offset)


@np_operator("_np_trace", "_npi_trace", functions="np.trace", precision="float32")
def trace(a: Value, *, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Value:
    """Add up a diagonal of two axes."""
    taken = diagonal(a, offset=offset, axis1=axis1, axis2=axis2)
    taken = taken.astype(dtypes.int64) if a.dtype == dtypes.bool_ else taken
    return p.reduce("sum", taken, (-1,)).reshape(*taken.shape[:-1])


@operator("_npi_fill_diagonal")
def with_diagonal(a: Value, *, val: Scalars, wrap: bool = False) -> Value:
    """Return `a` with the numbers `val`, over and over, on its main diagonal. `wrap` repeats it down a tall one."""
    if a.ndim != 2:
        _require_cube(a.shape)
    if not val.size:
        return a
    width = a.shape[-1]
    step = sum(width**power for power in range(a.ndim))
    turns = p.iota(size=len(range(0, a.size if wrap else min(a.size, width**a.ndim), step)))
    numbers = p.gather(val.astype(a.dtype), f.mod(turns, val.size), axis=0)
    return p.scatter_set(a.flatten(), numbers, turns * step, axis=0).reshape(*a.shape)


@front_end("np.fill_diagonal")
def fill_diagonal(family: Family, a: Any, val: Any, wrap: bool = False) -> None:
    """Write a number, or several over and over, on the main diagonal, in place."""
    numbers = np.ravel(on_host(val)).tolist()
    family["_npi_fill_diagonal"](a, numbers, wrap, out=a)
