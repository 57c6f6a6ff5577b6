"""Products on words of 8 and 16 bits. The baseline has each kind, so every layout runs on any processor."""

import itertools

import numpy as np
import pytest

from gluonic import autograd, gluon, nd
from gluonic._backends.cpu import CpuSchedule, products
from gluonic._base import dtypes

DRAWS = np.random.default_rng(0)
ONE = [nd.array([-127]), nd.array([127])]


@pytest.fixture
def words(request, monkeypatch):
    """Has the CPU prefer some kinds of words, and lists those that its new plans multiply."""
    used, arithmetic = [], products._arithmetic

    def watched(node):
        used.extend([node.attrs["word"].base.name] if "word" in node.attrs else [])
        return arithmetic(node)

    monkeypatch.setattr(CpuSchedule, "fast_words", request.param.split())
    monkeypatch.setattr(products, "_arithmetic", watched)
    return used


def with_words(*kinds):
    return pytest.mark.parametrize("words", kinds, indirect=True)


def compiled(function):
    """Each has plans of its own."""
    block = gluon.nn.HybridLambda(function)
    block.hybridize()
    return block


def extreme_bytes(shape, dtype):
    limits = np.iinfo(dtype)
    values = DRAWS.integers(limits.min, limits.max + 1, shape)
    return np.where(DRAWS.random(shape) < 0.5, values, DRAWS.choice([limits.min, limits.max], shape)).astype(dtype)


def on_device(*arrays):
    return [nd.array(array, dtype=array.dtype) for array in arrays]


@with_words("", "int16", "uint8 int16")
@pytest.mark.parametrize("dtype", ["uint8", "int8"])
def test_dense_sums_are_exact(words, dtype):
    for rows, depth, columns in [(1, 1, 1), (13, 7, 70), (50, 2051, 9), (1, 64, 33)]:
        x, weight = extreme_bytes((rows, depth), dtype), extreme_bytes((columns, depth), "int8")
        layer = compiled(lambda F, *xs, n=columns: F.contrib.quantized_fully_connected(*xs, num_hidden=n, no_bias=True))
        sums = layer(*on_device(x, weight), *ONE, *ONE)[0]
        np.testing.assert_array_equal(sums.asnumpy(), x.astype(int) @ weight.astype(int).T)
    assert set(words) == set([kind for kind in CpuSchedule.fast_words if kind in (dtype, "int16")][:1])


CONVOLUTIONS = [
    ((2, 3, 9, 8), 10, {"kernel": (5, 3), "stride": (2, 1), "pad": (2, 1)}),
    ((3, 200, 5, 4), 18, {"kernel": (3, 3), "pad": (1, 2), "dilate": (1, 2)}),
    ((2, 18, 4, 5), 70, {"kernel": (1, 1)}),
    ((1, 9, 11), 5, {"kernel": (1,), "stride": (2,)}),
]


@with_words("int16", "uint8")
@pytest.mark.parametrize(("shape", "filters", "how"), CONVOLUTIONS)
def test_a_quantized_convolution_and_its_tail_are_one_launch(words, shape, filters, how):
    how = how | {"num_filter": filters}
    x, weight = extreme_bytes(shape, "uint8"), extreme_bytes((filters, shape[1], *how["kernel"]), "int8")
    bias, gains = extreme_bytes(filters, "int8"), DRAWS.uniform(1, 2, filters).astype(np.float32)
    statistics = [nd.array(DRAWS.uniform(0.5, 2, filters)) for _ in range(4)]
    exact = nd.Convolution(*on_device(*(each.astype(float) for each in (x, weight, bias))), **how)
    scaled = exact * nd.array(gains.reshape(-1, *(1,) * len(how["kernel"]))) / 2**16
    residual = nd.random.normal(shape=exact.shape)

    def network(F, residual, gamma, beta, mean, variance, *operands):
        sums = F.contrib.quantized_conv(*operands, **how)
        return F.relu(F.BatchNorm(F.contrib.dequantize(*sums), gamma, beta, mean, variance, fix_gamma=False) + residual)

    data_range, weight_range = [nd.array([0]), nd.array([255 / 2**16])], [nd.array(-127 * gains), nd.array(127 * gains)]
    operands = *on_device(x, weight, bias), *data_range, *weight_range, *(end / 2**16 for end in weight_range)
    got = compiled(network)(residual, *statistics, *operands)
    wanted = nd.relu(nd.BatchNorm(scaled.astype("float32"), *statistics, fix_gamma=False) + residual)
    np.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), rtol=1e-5, atol=1e-5)
    assert len(words) == 1


def with_gradients(function, shapes, dtype):
    """Small integers, whose products and sums are exact in any order."""
    draws = np.random.default_rng(0)
    arrays = [nd.array(draws.integers(-3, 4, shape), dtype=dtype) for shape in shapes]
    inference = compiled(function)(*arrays)
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        out = compiled(function)(*arrays)
    out.backward(nd.array(draws.integers(-3, 4, out.shape), dtype=dtype))
    return [
        each.astype(dtypes.bfloat16).astype("float32").asnumpy() for each in (inference, out, *(x.grad for x in arrays))
    ]


def assert_same_in_bfloat16(function, *shapes):
    results = (with_gradients(function, shapes, dtype) for dtype in (dtypes.bfloat16, dtypes.float32))
    for got, wanted in zip(*results, strict=True):
        np.testing.assert_array_equal(got, wanted)


@with_words("bfloat16")
@pytest.mark.parametrize(("left", "right"), [*itertools.product([False, True], repeat=2)])
@pytest.mark.parametrize(("m", "k", "n"), [(7, 5, 3), (300, 522, 70)])
def test_bfloat16_products_in_each_orientation(words, left, right, m, k, n):
    shapes = (2, k, m) if left else (2, m, k), (2, n, k) if right else (2, k, n)
    assert_same_in_bfloat16(lambda F, a, b: F.batch_dot(a, b, transpose_a=left, transpose_b=right), *shapes)
    assert len(words) == 4


@with_words("bfloat16")
def test_a_bfloat16_layer_with_packed_weights(words):
    assert_same_in_bfloat16(
        lambda F, *xs: F.FullyConnected(*xs, num_hidden=21, flatten=False), (2, 5, 34), (21, 34), 21
    )
    assert len(words) == 4


@with_words("bfloat16")
@pytest.mark.parametrize(("shape", "filters", "how"), CONVOLUTIONS)
def test_bfloat16_convolutions_and_their_gradients(words, shape, filters, how):
    shapes = shape, (filters, shape[1], *how["kernel"]), filters
    assert_same_in_bfloat16(lambda F, *inputs: F.Convolution(*inputs, num_filter=filters, **how), *shapes)
    assert len(words) == 4
