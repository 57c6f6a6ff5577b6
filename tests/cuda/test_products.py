"""Our own kernels for matrix products and convolutions."""

import itertools
import re
import subprocess

import numpy as np
import pytest
from product_cases import CONVOLUTIONS, assert_agrees, batch_dot, convolution, dense_with_tail, dot

import gluonic as mx
from gluonic import nd
from gluonic._backends.cuda import compiling, tiling

full = pytest.mark.full


@pytest.fixture(autouse=True)
def own_kernels(monkeypatch):
    monkeypatch.setenv("GLUONIC_VENDOR_LIBRARIES", "0")


@pytest.fixture
def kernels(monkeypatch):
    """The kernels of the plans made so far."""
    seen, load = [], compiling.Modules.load

    def watched(modules, wanted):
        wanted = list(wanted)
        seen.extend(wanted)
        load(modules, wanted)

    monkeypatch.setattr(compiling.Modules, "load", watched)
    return seen


def calls(kernels, text):
    return [kernel for kernel in kernels if text in kernel.call]


@pytest.mark.parametrize(
    "tile", [tiling.TILES[0], *(pytest.param(tile, marks=full) for tile in tiling.TILES[1:])], ids=str
)
def test_each_tile(monkeypatch, tile):
    monkeypatch.setattr(tiling, "choose_tile", lambda sizes, itemsize: tile)
    assert_agrees(dot(), (133, 20), (20, 131), differentiates=False)


@full
@pytest.mark.parametrize("tile", [*tiling.TILES, None], ids=str)
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_each_tile_convolves(monkeypatch, tile, name):
    monkeypatch.setattr(tiling, "choose_tile", lambda sizes, itemsize: tile)
    assert_agrees(*CONVOLUTIONS[name])


@pytest.mark.parametrize("is_offset", [False, True])
def test_stacks_and_their_gradients(is_offset):
    assert_agrees(batch_dot(), (3, 36, 20), (3, 20, 40), is_offset=is_offset)


@full
@pytest.mark.parametrize(("left", "right"), [*itertools.product([False, True], repeat=2)])
@pytest.mark.parametrize("sizes", [(33, 17, 35), (1, 200, 9), (9, 200, 1), (1, 1, 1), (40, 1, 40), (3, 5, 2)], ids=str)
def test_transposed_factors(left, right, sizes):
    m, k, n = sizes
    assert_agrees(dot(transpose_a=left, transpose_b=right), (k, m) if left else (m, k), (n, k) if right else (k, n))


def test_sliced_and_broadcast_factors():
    def function(F, a, b):
        return F.dot(F.slice(a, begin=(None, 1), end=(None, None), step=(-1, 2)), F.broadcast_to(b, shape=(9, 11)))

    assert_agrees(function, (10, 19), (1, 11), differentiates=False)


@pytest.mark.parametrize(("rows", "depth", "kernel"), [(16, 1100, "multiply_tiles"), (1, 4200, "multiply_directly")])
def test_long_sums_are_split_before_the_epilogue(kernels, rows, depth, kernel):
    assert_agrees(dense_with_tail, (rows, depth), (12, depth), (12,), (rows, 12), differentiates=False)
    assert [each.call.partition("<")[0] for each in kernels] == [kernel, "finish_sums"]


@pytest.mark.parametrize("dtype", ["int64", *(pytest.param(d, marks=full) for d in ("float64", "int8", "int32"))])
def test_other_dtypes(dtype):
    assert_agrees(dot(), (9, 20), (20, 12), dtype=dtype, differentiates=False)


def test_integers_are_exact_and_wrap():
    a, b = np.array([[2**62 + 1, 3]]), np.array([[5], [2**40 + 1]])
    assert nd.dot(*(nd.array(x, ctx=mx.gpu(), dtype="int64") for x in (a, b))).asnumpy() == a @ b


@pytest.mark.parametrize("dtype", ["float16", pytest.param("bfloat16", marks=full)])
def test_half_precision_is_never_widened_in_memory(kernels, dtype):
    assert_agrees(dot(), (12, 300), (300, 8), dtype=dtype)
    assert len(calls(kernels, "Factor<Half" if dtype == "float16" else "Factor<BFloat16")) == 3
    assert not [text for kernel in kernels for text in kernel.definitions if "convert<float>" in text]


def test_empty_products():
    with mx.np_shape():
        empty, column = (nd.ones(shape, ctx=mx.gpu()) for shape in [(3, 0), (0, 2)])
        np.testing.assert_array_equal(nd.dot(empty, column).asnumpy(), np.zeros((3, 2)))
        assert nd.dot(column, nd.ones((2, 4), ctx=mx.gpu())).shape == (0, 4)


@pytest.mark.parametrize(
    "name", [name if name in ("grouped", "depthwise") else pytest.param(name, marks=full) for name in CONVOLUTIONS]
)
def test_convolutions(name):
    assert_agrees(*CONVOLUTIONS[name])


@full
@pytest.mark.parametrize("dtype", ["float64", "float16", "bfloat16"])
def test_convolutions_in_other_dtypes(kernels, dtype):
    assert_agrees(*CONVOLUTIONS["grouped"], dtype=dtype, is_offset=True)
    assert not calls(kernels, "<float, float, int")


@full
@pytest.mark.parametrize("name", CONVOLUTIONS)
def test_convolutions_with_64_bit_positions(monkeypatch, kernels, name):
    monkeypatch.setattr(tiling, "_LARGEST_INT", 0)
    assert_agrees(*CONVOLUTIONS[name])
    assert len(calls(kernels, "float, i64")) >= 3


@full
@pytest.mark.parametrize("case", range(150))
def test_random_geometries(case):
    random = np.random.default_rng(case)
    rank, groups = random.integers(1, 4), int(random.choice([1, 1, 3]))
    kernel, stride, dilate, pad = (tuple(random.integers(low, 5, rank).tolist()) for low in (1, 1, 1, 0))
    size = [
        max((k - 1) * d + 1 - 2 * p, 1) + int(random.integers(6)) for k, d, p in zip(kernel, dilate, pad, strict=True)
    ]
    channels, filters = (groups * int(count) for count in random.choice([1, 8, 9, 40], 2))
    how = {"stride": stride, "dilate": dilate, "pad": pad, "num_group": groups}
    assert_agrees(*convolution((2, channels, *size), filters, kernel, **how))


@full
def test_deconvolution_and_split_gradients(kernels):
    def function(F, x, weight):
        return F.Deconvolution(x, weight, num_filter=8, kernel=(4, 4), stride=(2, 2), pad=(1, 1), adj=(1, 0))

    assert_agrees(function, (2, 160, 3, 4), (160, 8, 4, 4))
    assert_agrees(*convolution((3, 8, 20, 20), 8, (1, 1)))
    assert calls(kernels, "finish_sums<DataGradient")
    assert calls(kernels, "finish_sums<WeightGradient")


@full
@pytest.mark.parametrize("architecture", ["sm_75", "sm_80", "sm_90"])
def test_no_tile_spills_registers(monkeypatch, kernels, tmp_path, architecture):
    monkeypatch.setattr(tiling, "choose_tile", lambda sizes, itemsize: tile)
    for tile in (*tiling.TILES, None):
        for dtype in ["float32"] if tile in tiling.TILES[:2] else ["float32", "float64"]:
            assert_agrees(dot(), (9, 11), (11, 13), dtype=dtype)
            for name in ("plain", "strided", "three axes"):
                assert_agrees(*CONVOLUTIONS[name], dtype=dtype)
    source = tmp_path / "products.cu"
    source.write_text(compiling.module_source(list(dict.fromkeys(calls(kernels, "multiply_")))))
    command = ["nvcc", "--cubin", f"-arch={architecture}", "-Xptxas", "-v", *compiling.OPTIONS, source]
    report = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    assert set(re.findall(r"(\d+) bytes (?:stack frame|spill)", report)) == {"0"}
