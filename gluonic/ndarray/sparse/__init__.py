"""`nd.sparse`: arrays that store only some of their rows or elements."""

from gluonic.ndarray.op import add, divide, multiply, subtract
from gluonic.ndarray.sparse import _elementwise, _products, _structure, _updates
from gluonic.ndarray.sparse._array import BaseSparseNDArray, CSRNDArray, RowSparseNDArray
from gluonic.ndarray.sparse._creation import array, csr_matrix, empty, row_sparse_array, zeros
from gluonic.ndarray.sparse._dispatch import StorageFallbackWarning
from gluonic.ndarray.sparse.op import *  # noqa: F403
