import numpy as np
import pytest

from gluonic._ext.kernels import ordering

DTYPES = [np.dtype(code) for code in ("f4", "f8", "i8", "u8")]


def run(launch, data, out):
    launch.run(data, out)
    return out


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("rows", "n"), [(0, 4), (3, 0), (5, 1), (700, 48), (40, 49), (3, 5000), (2, 140_000)])
def test_order_is_stable_in_both_directions(dtype, rows, n):
    rng = np.random.default_rng(0)
    pool = rng.integers(0, 256, 200 * dtype.itemsize, np.uint8).view(dtype)
    if dtype.kind == "f":
        pool[:6] = 0, -0.0, np.inf, -np.inf, np.nan, -np.nan
    data = rng.choice(pool, (rows, n))
    with np.errstate(invalid="ignore"):
        ranks = np.searchsorted(np.sort(pool), data)
    for descending in (False, True):
        expected = np.argsort(-ranks if descending else ranks, kind="stable")
        for k in {0, min(n, 1), min(n, 5), n // 10, n}:
            found = run(ordering.order(dtype, rows, n, k, descending), data, np.full((rows, k), -1))
            np.testing.assert_array_equal(found, expected[:, :k])


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(0, 2, 2), (2, 0, 2), (2, 2, 0), (900, 30, 1), (2, 5, 2100), (3, 1, 7)])
def test_running_sum(dtype, shape):
    data = np.random.default_rng(0).uniform(0, 9, shape).astype(dtype)
    np.testing.assert_array_equal(run(ordering.running_sum(dtype, *shape), data, np.empty_like(data)), data.cumsum(1))
