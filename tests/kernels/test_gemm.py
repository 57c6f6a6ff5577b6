import numpy as np
import pytest

from gluonic._ext.kernels.gemm import matmul

LAYOUTS = ["rows", "columns", "spaced", "reversed"]
SHAPES = [  # batch, m, n, k
    (1, 1, 1, 1),
    (2, 7, 5, 3),
    (1, 64, 10, 128),
    (1, 64, 256, 784),
    (1, 101, 531, 397),
    (3, 50, 200, 17),
    (500, 3, 4, 5),
    (1, 1, 1, 5000),
    (2, 1, 1100, 1111),
    (2, 601, 1, 70),
    (1, 1, 40, 7),
]


def laid_out(values, layout):
    """Return the same values with other strides."""
    if layout == "columns":
        return values.transpose(0, 2, 1).copy().transpose(0, 2, 1)
    if layout == "spaced":
        return values.repeat(2, axis=1).repeat(3, axis=2)[:, ::2, 1::3]
    return np.flip(np.flip(values).copy()) if layout == "reversed" else values


def product(a, b, bias=None, relu=False):
    (batch, m, k), n = a.shape, b.shape[2]
    strides = [[stride // x.itemsize for stride in x.strides] for x in (a, b)]
    guarded = np.full(batch * m * n + 2, np.nan if a.dtype.kind == "f" else 77, a.dtype)
    guards = guarded[[0, -1]]
    launch = matmul(a.dtype, batch, m, n, k, *strides, bias=bias is not None, relu=relu)
    launch.run(a, b, *([] if bias is None else [bias]), guarded[1:-1])
    np.testing.assert_array_equal(guarded[[0, -1]], guards)
    return guarded[1:-1].reshape(batch, m, n)


def factors(batch, m, n, k, dtype=np.float32):
    rng = np.random.default_rng(0)
    return [rng.standard_normal(shape).astype(dtype) for shape in [(batch, m, k), (batch, k, n), n]]


def assert_is_product(result, a, b):
    a, b = a.astype(np.float64), b.astype(np.float64)
    assert np.all(np.abs(result - a @ b) <= 8 * np.finfo(result.dtype).eps * (np.abs(a) @ np.abs(b)))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_every_layout_gives_the_same_bits_of_the_product(shape, dtype):
    a, b, _ = factors(*shape, dtype)
    expected = product(a, b)
    assert_is_product(expected, a, b)
    for left in LAYOUTS:
        for right in LAYOUTS:
            assert product(laid_out(a, left), laid_out(b, right)).tobytes() == expected.tobytes(), (left, right)


def test_every_edge_tile():
    for m in range(2, 18):
        for n in range(2, 131, 3):
            a, b, _ = factors(1, m, n, 5)
            assert_is_product(product(a, b), a, b)


def test_a_row_does_not_depend_on_the_cut_into_tasks():
    a, b, _ = factors(1, 300, 300, 500)
    np.testing.assert_array_equal(product(a, b)[:, 100:103, 50:70], product(a[:, 100:103], b[:, :, 50:70]))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("shape", SHAPES, ids=str)
def test_bias_and_relu_equal_the_separate_steps(shape, dtype):
    a, b, bias = factors(*shape, dtype)
    bias[1::5] = np.nan
    plain = product(a, b)
    np.testing.assert_array_equal(product(a, b, bias), plain + bias)
    np.testing.assert_array_equal(product(a, b, relu=True), np.maximum(plain, 0))
    np.testing.assert_array_equal(product(a, b, bias, relu=True), np.maximum(plain + bias, 0))


@pytest.mark.parametrize("shape", [(3, 20, 70, 30), (3, 1, 70, 30)], ids=str)
def test_broadcast_operands(shape):
    a, b, _ = factors(*shape)
    for axis in range(3):
        left, right = (np.broadcast_to(x.take([0], axis), x.shape) for x in (a, b))
        np.testing.assert_array_equal(product(left, right), product(left.copy(), right.copy()))


@pytest.mark.parametrize("shape", [(0, 3, 4, 5), (2, 0, 4, 5), (2, 3, 0, 5), (2, 3, 40, 0), (1, 1, 4, 0)], ids=str)
def test_empty_sizes(shape):
    a, b, bias = factors(*shape)
    np.testing.assert_array_equal(product(a, b, bias), a @ b + bias)


@pytest.mark.parametrize("m", [1, 9])
def test_zero_times_infinity_is_nan_in_its_own_column_only(m):
    a, b = np.zeros((1, m, 21), np.float32), np.ones((1, 21, 19), np.float32)
    b[0, 20, 18] = np.inf
    np.testing.assert_array_equal(product(a, b)[0], np.tile([0] * 18 + [np.nan], (m, 1)))


def test_integers_wrap():
    rng = np.random.default_rng(0)
    a, b, bias = (rng.integers(-(2**62), 2**62, shape) for shape in [(2, 9, 400), (2, 400, 13), 13])
    np.testing.assert_array_equal(product(a, laid_out(b, "columns"), bias, relu=True), np.maximum(a @ b + bias, 0))


def test_bad_arguments_raise():
    with pytest.raises(TypeError, match="float16"):
        matmul(np.dtype(np.float16), 1, 1, 1, 1, (0, 1, 1), (0, 1, 1))
    with pytest.raises(ValueError, match="m=-1"):
        matmul(np.dtype(np.float32), 1, -1, 1, 1, (0, 1, 1), (0, 1, 1))
