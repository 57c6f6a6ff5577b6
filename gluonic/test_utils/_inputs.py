"""Shapes and arrays to test with. The random ones follow NumPy's global seed."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic import numpy as mx_np
from gluonic._base.context import Context
from gluonic.test_utils._comparison import assign_each

__all__ = [
    "create_2d_np_tensor",
    "create_2d_tensor",
    "create_sparse_array",
    "create_sparse_array_zd",
    "create_vector",
    "get_identity_mat",
    "get_identity_mat_batch",
    "new_matrix_with_real_eigvals_2d",
    "new_matrix_with_real_eigvals_nd",
    "new_orthonormal_matrix_2d",
    "new_sym_matrix_with_real_eigvals_2d",
    "new_sym_matrix_with_real_eigvals_nd",
    "rand_coord_2d",
    "rand_ndarray",
    "rand_shape_2d",
    "rand_shape_3d",
    "rand_shape_nd",
    "rand_sparse_ndarray",
    "random_arrays",
    "random_sample",
    "random_uniform_arrays",
    "shuffle_csr_column_indices",
]

Shape = tuple[int, ...]
Modifier = Callable[[Any], Any] | None


def _rand_shape(limits: Sequence[int], allow_zero_size: bool) -> Shape:
    return tuple(int(np.random.randint(0 if allow_zero_size else 1, limit + 1)) for limit in limits)


def rand_shape_2d(dim0: int = 10, dim1: int = 10, allow_zero_size: bool = False) -> Shape:
    """Return two sizes, each at most its limit."""
    return _rand_shape((dim0, dim1), allow_zero_size)


def rand_shape_3d(dim0: int = 10, dim1: int = 10, dim2: int = 10, allow_zero_size: bool = False) -> Shape:
    """Return three sizes, each at most its limit."""
    return _rand_shape((dim0, dim1, dim2), allow_zero_size)


def rand_shape_nd(num_dim: int, dim: int = 10, allow_zero_size: bool = False) -> Shape:
    """Return `num_dim` sizes, each at most `dim`."""
    return _rand_shape([dim] * num_dim, allow_zero_size)


def rand_coord_2d(x_low: int, x_high: int, y_low: int, y_high: int) -> tuple[int, int]:
    """Return a point of [x_low, x_high) by [y_low, y_high)."""
    return int(np.random.randint(x_low, x_high)), int(np.random.randint(y_low, y_high))


def random_sample(population: Sequence[Any], k: int) -> list[Any]:
    """Return `k` distinct members, in random order."""
    return [population[index] for index in np.random.permutation(len(population))[:k]]


def random_arrays(*shapes: Shape) -> Any:
    """Return a float32 NumPy array of normal numbers, or for several shapes a list of them."""
    arrays = [np.random.standard_normal(shape).astype(np.float32) for shape in shapes]
    return arrays[0] if len(arrays) == 1 else arrays


def random_uniform_arrays(*shapes: Shape, low: float = 0.0, high: float = 1.0, dtype: Any = np.float32) -> list[Any]:
    """Return a list of NumPy arrays that are uniform on [low, high)."""
    return [np.random.uniform(low, high, shape).astype(dtype) for shape in shapes]


def _power_law_mask(shape: Shape, density: float) -> np.ndarray:
    """Give every row one element, then lengthen the first rows, each to twice the one before."""
    lengths = np.ones(shape[0], int)
    spare = int(density * math.prod(shape)) - shape[0]
    if spare < shape[0]:
        raise ValueError(f"A power law needs two elements a row, which density {density} does not give {shape}.")
    for row in range(shape[0]):
        extra = min(spare, min(2 ** min(row + 1, 62), shape[1]) - 1)
        lengths[row] += extra
        spare -= extra
    return np.arange(shape[1]) < lengths[:, None]


def shuffle_csr_column_indices(csr: Any) -> None:
    """Put the column numbers of each row of a SciPy CSR matrix in random order, in place."""
    for start, end in zip(csr.indptr[:-1], csr.indptr[1:], strict=True):
        np.random.shuffle(csr.indices[start:end])


def rand_sparse_ndarray(
    shape: Shape,
    stype: str,
    density: float | None = None,
    dtype: Any = None,
    distribution: str | None = None,
    data_init: float | None = None,
    rsp_indices: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    ctx: Context | None = None,
) -> tuple[Any, tuple[Any, ...]]:
    """Return a sparse array, and its parts: (values, rows) for 'row_sparse', (indptr, columns, values) for 'csr'.

    Values are `data_init` or uniform on [0, 1), then pass through `modifier_func`. `density` defaults to a random one.
    A 'csr' array's `distribution` is 'uniform' or 'powerlaw'.
    """
    density = np.random.rand() if density is None else density
    dtype = dtype or np.float32
    if not 0 <= density <= 1:
        raise ValueError(f"density must lie in [0, 1], not {density}.")
    if (stype, distribution or "uniform") not in (("row_sparse", "uniform"), ("csr", "uniform"), ("csr", "powerlaw")):
        raise ValueError(f"Cannot draw a {stype!r} array with distribution {distribution!r}.")

    def values_of(*sizes: int) -> np.ndarray:
        values = np.random.rand(*sizes) if data_init is None else np.full(sizes, data_init)
        return assign_each(values.astype(dtype), modifier_func).astype(dtype)

    if stype == "row_sparse":
        drawn = np.flatnonzero(np.random.rand(shape[0]) < density)
        rows = drawn if rsp_indices is None else np.unique(np.asarray(rsp_indices, np.int64))
        values = values_of(len(rows), *shape[1:])
        return nd.sparse.row_sparse_array((values, rows), shape, ctx, dtype), (values, rows)
    mask = _power_law_mask(shape, density) if distribution == "powerlaw" else np.random.rand(*shape) < density
    rows, columns = np.nonzero(mask)
    if shuffle_csr_indices:
        columns = columns[np.lexsort((np.random.rand(len(rows)), rows))]
    indptr = np.searchsorted(rows, np.arange(shape[0] + 1))
    result = nd.sparse.csr_matrix((values_of(len(rows)), columns, indptr), shape, ctx, dtype)
    return result, (result.indptr, result.indices, result.data)


def rand_ndarray(
    shape: Shape,
    stype: str = "default",
    density: float | None = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
    distribution: str | None = None,
    ctx: Context | None = None,
) -> Any:
    """Return a random array: normal numbers if it is dense, else as `rand_sparse_ndarray` draws them."""
    if stype == "default":
        return nd.array(assign_each(random_arrays(shape), modifier_func), ctx, dtype)
    return rand_sparse_ndarray(
        shape, stype, density, dtype, distribution, None, None, modifier_func, shuffle_csr_indices, ctx
    )[0]


def create_sparse_array(
    shape: Shape,
    stype: str,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    density: float = 0.5,
    shuffle_csr_indices: bool = False,
) -> Any:
    """Return the array of `rand_sparse_ndarray`."""
    return rand_sparse_ndarray(
        shape, stype, density, dtype, None, data_init, rsp_indices, modifier_func, shuffle_csr_indices
    )[0]


def create_sparse_array_zd(
    shape: Shape,
    stype: str,
    density: float,
    data_init: float | None = None,
    rsp_indices: Any = None,
    dtype: Any = None,
    modifier_func: Modifier = None,
    shuffle_csr_indices: bool = False,
) -> Any:
    """Return what `create_sparse_array` does, except that a 'row_sparse' array has only the rows `rsp_indices`."""
    density = 0 if stype == "row_sparse" else density
    return create_sparse_array(shape, stype, data_init, rsp_indices, dtype, modifier_func, density, shuffle_csr_indices)


def create_vector(size: int, dtype: Any = np.int64) -> Any:
    """Return 0, 1, 2 and so on."""
    return nd.arange(0, size, dtype=dtype)


def create_2d_tensor(rows: int, columns: int, dtype: Any = np.int64) -> Any:
    """Return a matrix in which each row holds its own number."""
    return create_vector(rows, dtype).reshape(rows, 1).broadcast_to((rows, columns))


def create_2d_np_tensor(rows: int, columns: int, dtype: Any = np.int64) -> Any:
    """Return `create_2d_tensor` as an `np` array."""
    return mx_np.array(create_2d_tensor(rows, columns, dtype), dtype=dtype)


def get_identity_mat(size: int) -> Any:
    """Return the identity matrix."""
    return nd.array(np.eye(size))


def get_identity_mat_batch(size: int) -> Any:
    """Return a stack of two identity matrices."""
    return nd.array([np.eye(size)] * 2)


def new_orthonormal_matrix_2d(n: int) -> np.ndarray:
    """Return a random orthogonal matrix."""
    return np.linalg.qr(np.random.standard_normal((n, n)))[0]


def _with_real_eigenvalues(basis: np.ndarray) -> np.ndarray:
    size = len(basis)
    eigenvalues = -10 + 20 * (np.random.permutation(size) + np.random.uniform(0.2, 0.8, size)) / max(size, 1)
    return basis * eigenvalues @ np.linalg.inv(basis)


def new_matrix_with_real_eigvals_2d(n: int) -> np.ndarray:
    """Return a random matrix with distinct real eigenvalues in (-10, 10), and well-conditioned eigenvectors."""
    stretched = new_orthonormal_matrix_2d(n) * np.random.uniform(1, 2, n)
    return _with_real_eigenvalues(stretched @ new_orthonormal_matrix_2d(n))


def new_sym_matrix_with_real_eigvals_2d(n: int) -> np.ndarray:
    """Return a random symmetric matrix with distinct eigenvalues in (-10, 10)."""
    matrix = _with_real_eigenvalues(new_orthonormal_matrix_2d(n))
    return (matrix + matrix.T) / 2


def _stacked(make: Callable[[int], np.ndarray], shape: Shape) -> np.ndarray:
    return np.array([make(shape[-1]) for _ in range(math.prod(shape[:-2]))]).reshape(shape)


def new_matrix_with_real_eigvals_nd(shape: Shape) -> np.ndarray:
    """Return a stack of matrices from `new_matrix_with_real_eigvals_2d`."""
    return _stacked(new_matrix_with_real_eigvals_2d, shape)


def new_sym_matrix_with_real_eigvals_nd(shape: Shape) -> np.ndarray:
    """Return a stack of matrices from `new_sym_matrix_with_real_eigvals_2d`."""
    return _stacked(new_sym_matrix_with_real_eigvals_2d, shape)
