import numpy as np
import pytest

from gluonic._base.dtypes import float16, float32, float64, int64, uint64
from gluonic._ext.kernels.reduction import reduce

KINDS = ["sum", "prod", "max", "min", "argmax", "argmin"]
ROWS = [(1, 1, 1), (5, 3, 1), (64, 10, 1), (4000, 7, 1), (3, 67, 1), (2, 5001, 1), (1, 200003, 1), (3, 70001, 1)]
COLUMNS = [(1, 64, 256), (3, 1, 5), (2, 9, 77), (2, 40001, 3), (1, 5000, 32), (1, 150, 2051), (300, 5, 2)]
EMPTY = [(0, 3, 1), (0, 3, 4), (2, 3, 0)]


def run(kind, x):
    outer, _, inner = x.shape
    frame = np.full(outer * inner + 8, 77, int64 if kind.startswith("arg") else x.dtype)
    reduce(kind, x.dtype, *x.shape).run(x, frame)
    assert (frame[-8:] == 77).all()
    return frame[:-8].reshape(outer, inner)


@pytest.mark.parametrize("dtype", [float32, float64, int64, uint64], ids=str)
@pytest.mark.parametrize("kind", KINDS)
def test_against_numpy(kind, dtype):
    rng = np.random.default_rng(0)
    for shape in ROWS + COLUMNS + EMPTY:
        if dtype.kind != "f":
            x = rng.integers(0, 2**64, shape, uint64).astype(dtype) | dtype.type(1)
        elif kind == "prod":
            x = (rng.choice([-1, 1], shape) * np.where(rng.random(shape) < 8 / shape[1], 2, 1)).astype(dtype)
        else:  # whole numbers: sums are exact in any order, and extremes are tied
            x = rng.integers(-1000, 1000, shape).astype(dtype)
        np.testing.assert_array_equal(run(kind, x), getattr(np, kind)(x, axis=1))


@pytest.mark.parametrize("kind", ["sum", "max", "min", "argmax", "argmin"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_special_values(kind, special):
    rng = np.random.default_rng(1)
    for shape in ROWS + COLUMNS:
        x = rng.integers(1, 50, shape).astype(float32)
        x[rng.random(shape) < 2 / shape[1]] = special
        for data in (x, -x, np.full_like(x, special)):
            np.testing.assert_array_equal(run(kind, data), getattr(np, kind)(data, axis=1))


@pytest.mark.parametrize("dtype", [float32, float64, int64], ids=str)
def test_all_and_any(dtype):
    rng = np.random.default_rng(2)
    for shape in ROWS + COLUMNS + EMPTY + [(2, 0, 3)]:
        is_rare = rng.random(shape) < 0.7 / max(shape[1], 1)
        true = rng.choice([-3, 2] if dtype == int64 else [np.nan, -3, 1e-40], shape).astype(dtype)
        for kind, x in (("all", np.where(is_rare, 0, true)), ("any", np.where(is_rare, true, -0.0).astype(dtype))):
            np.testing.assert_array_equal(run(kind, x), getattr(np, kind)(x, axis=1))


@pytest.mark.parametrize("inner", [1, 5, 100])
def test_empty_axis(inner):
    x = np.empty((3, 0, inner), float32)
    assert (run("sum", x) == 0).all()
    assert (run("prod", x) == 1).all()
    with pytest.raises(ValueError, match="empty axis"):
        run("argmax", x)


@pytest.mark.parametrize("shape", [(1, 20_000_000, 1), (1, 3_000_000, 2), (1, 200_000, 32)])
def test_long_sums_are_accurate(shape):
    total = run("sum", np.full(shape, 0.1, float32))
    np.testing.assert_allclose(total, float(np.float32(0.1)) * shape[1], rtol=1e-6)


def test_storage_dtypes_are_refused():
    with pytest.raises(TypeError, match="float16"):
        reduce("sum", float16, 1, 1, 1)
