import numpy as np
import pytest

from gluonic._base.dtypes import float32, float64, int64, uint64
from gluonic._base.errors import MXNetIndexError
from gluonic._ext.kernels.indexing import gather, iota, scatter_add, scatter_set

SIZES = [(1, 1, 1, 1), (3, 7, 1, 20), (2, 5, 3, 9), (1, 3001, 67, 500), (700, 9, 5, 40), (3, 50000, 2, 100)]
SIZES += [(0, 4, 2, 3), (2, 4, 0, 3), (2, 4, 3, 0), (2, 0, 3, 0)]


def problem(dtype, outer, n, inner, count):
    rng = np.random.default_rng(0)
    data, updates = (rng.uniform(0, 250, (outer, rows, inner)).astype(dtype) for rows in (n, count))
    return data, updates, rng.integers(-n, max(n, 1), count)


@pytest.mark.parametrize("itemsize", [1, 2, 4, 8])
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_gather_and_scatter_set(itemsize, sizes):
    data, updates, indices = problem(f"u{itemsize}", *sizes)
    out = np.full_like(updates, 255)
    gather(itemsize, *sizes).run(data, indices, out)
    np.testing.assert_array_equal(out, data[:, indices])
    expected = data.copy()
    for place, index in enumerate(indices):
        expected[:, index] = updates[:, place]
    for out in (np.full_like(data, 255), data):
        scatter_set(itemsize, *sizes).run(data, updates, indices, out)
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", [float32, float64, int64, uint64], ids=str)
@pytest.mark.parametrize("sizes", SIZES, ids=str)
def test_scatter_add_sums_in_order(dtype, sizes):
    data, updates, indices = problem(dtype, *sizes)
    expected = np.zeros_like(data)
    for place, index in enumerate(indices):
        expected[:, index] += updates[:, place]
    scatter_add(dtype, *sizes).run(updates, indices, data)
    np.testing.assert_array_equal(data, expected)


@pytest.mark.parametrize(("n", "index"), [(5, 5), (5, -6), (5, 2**63 - 1), (5, -(2**63)), (0, 0)])
def test_a_bad_index_fails_before_anything_is_written(n, index):
    data, updates, out = np.ones(n, float32), np.ones(2, float32), np.full(5, 7, float32)
    for launch, inputs in [
        (gather(4, 1, n, 1, 2), [data]),
        (scatter_add(float32, 1, n, 1, 2), [updates]),
        (scatter_set(4, 1, n, 1, 2), [data, updates]),
    ]:
        with pytest.raises(MXNetIndexError, match=f"size {n}"):
            launch.run(*inputs, np.array([0, index], int64), out)
        assert (out == 7).all()


@pytest.mark.parametrize("n", [0, 1, 100003])
def test_iota(n):
    out = np.full(n + 1, -1)
    iota(n).run(out)
    np.testing.assert_array_equal(out, [*range(n), -1])
