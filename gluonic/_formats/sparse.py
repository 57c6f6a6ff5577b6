"""Sparse arrays on the host, in the parts that files and users give them in."""

import math
from typing import NamedTuple, TypeAlias

import numpy as np

from gluonic._formats.reader import DAMAGED, MAX_RANK, FormatError, HostArray

STORAGE_TYPES = ("default", "row_sparse", "csr")  # in the order of their codes


class HostSparse(NamedTuple):
    """`indices` has the row of each row of `data`, or for 'csr' the column of each element."""

    stype: str
    shape: tuple[int, ...]
    data: HostArray
    indices: HostArray
    indptr: HostArray | None = None

    def fault(self) -> str | None:
        """Say why the parts describe no array, if they do not."""
        shape, indices, indptr, is_csr = self.shape, self.indices, self.indptr, self.stype == "csr"
        has_rank = len(shape) == 2 if is_csr else 0 < len(shape) <= MAX_RANK
        if not has_rank or min(shape) < 0 or math.prod(size or 1 for size in shape) >> 62:
            return f"a {self.stype} array cannot have shape {shape}"
        if indices.ndim != 1 or self.data.shape != (indices.size, *(() if is_csr else shape[1:])):
            return f"data of shape {self.data.shape} and indices of shape {indices.shape} do not fit shape {shape}"
        if indices.size and not 0 <= indices.min() <= indices.max() < shape[is_csr]:
            return f"the indices run from {indices.min()} to {indices.max()}, outside axis {+is_csr} of shape {shape}"
        if indptr is None or indptr.size == indices.size == 0:  # MXNet leaves indptr empty in an array of zeros
            return None
        is_rising = indptr.shape == (shape[0] + 1,) and (indptr[1:] >= indptr[:-1]).all()
        if not (is_rising and indptr[0] == 0 and indptr[-1] == indices.size):
            return f"indptr must have {shape[0] + 1} elements that rise from 0 to {indices.size}, the length of data"
        return None

    def keys(self) -> HostArray:
        """Return each row's number, or for 'csr' each element's place in row-major order. There must be no fault."""
        if self.indptr is None or not self.indices.size:
            return self.indices
        return np.repeat(np.arange(self.shape[0]) * self.shape[1], np.diff(self.indptr)) + self.indices


def from_file(what: str, stype: str, shape: tuple[int, ...], data: HostArray, *index_arrays: HostArray) -> HostSparse:
    """Check what was read: the indices, then for 'csr' indptr."""
    if any(array.dtype.kind not in "iu" for array in index_arrays):
        raise FormatError(f"{what} is sparse, but its indices are not integers. {DAMAGED}")
    sparse = HostSparse(stype, shape, data, *(array.astype(np.int64, copy=False) for array in index_arrays))
    if fault := sparse.fault():
        raise FormatError(f"{what} is sparse, but {fault}. {DAMAGED}")
    return sparse


Stored: TypeAlias = HostArray | HostSparse
