"""Each kernel against the CPU's, at sizes that take several blocks, parts and passes."""

import math
import re

import numpy as np
import pytest

import gluonic as mx
from gluonic import _primitives as p
from gluonic import autograd, gluon, nd
from gluonic._backends.cpu import CpuSchedule
from gluonic._backends.cuda import CudaSchedule
from gluonic._backends.cuda.compiling import SOURCES
from gluonic._backends.schedule import Schedule
from gluonic._backends.views import Buffer, View
from gluonic._base import dtypes
from gluonic._compiler import planning
from gluonic._ext.card import PythonLaunch

CASES = {}
internal = nd._internal


def case(name, function, *inputs, gradient=True, tolerance=2e-5):
    """An input is a shape, for random floats that have a gradient, or a NumPy array."""
    CASES[name] = function, inputs, gradient, tolerance


def integers(high, *shape, dtype=np.float32):
    return np.random.default_rng(high).integers(0, high, shape).astype(dtype)


def hybridized(function):
    """Several operators as one plan, which is also one module to compile."""

    class Block(gluon.HybridBlock):
        def forward(self, *arrays):
            return function(*arrays)

    def run(*arrays):
        block = Block()
        block.hybridize()
        return block(*arrays)

    return run


def with_specials(*shape):
    values = integers(40, *shape) - 20
    values.reshape(-1)[5::97], values.reshape(-1)[7::89], values.reshape(-1)[9::83] = np.nan, -np.inf, -0.0
    return values


def normalize(x, gamma, beta, pooled):
    y = nd.relu(nd.BatchNorm(x, gamma, beta, nd.zeros_like(beta), nd.ones_like(beta), fix_gamma=False))
    return nd.Pooling(y, kernel=(2, 2), stride=(2, 2), pool_type="max") if pooled else y


def pools(x):
    rank = x.ndim - 2
    window = {"kernel": (3, 2, 2)[:rank], "stride": (2, 1, 2)[:rank], "pad": (1,) * rank, "pooling_convention": "full"}
    return [nd.Pooling(x, pool_type=kind, **window) for kind in ("max", "avg")]


def assigned(base, updates, indices):
    base = base.detach().copy()
    base[:, indices] = updates.detach()
    return base


def updated(name, **settings):
    def step(*weights):
        weights, optimizer = [w.copy() for w in weights], mx.optimizer.create(name, wd=0.1, **settings)
        updater = mx.optimizer.get_updater(optimizer)
        for _ in range(2):
            updater(list(range(len(weights))), [w * 2 for w in weights], weights)
        return weights

    return step


def sparse_products(dense, right, below):
    matrix = nd.relu(dense - 1).tostype("csr")
    rows = nd.sparse.dot(matrix, below, transpose_a=True)
    kept = nd.sparse.retain(rows.tostype("row_sparse"), nd.array([3, 1, 7]))
    return [nd.sparse.dot(matrix, right), *(x.tostype("default") for x in (rows, kept, matrix + matrix, matrix[3:9]))]


def seeded(draw):
    def run(*arrays):
        mx.random.seed(11)
        return draw(*arrays)

    return run


case("vectors", hybridized(lambda x, row, one: [nd.tanh(x * row) + one, x[1:] - x[:-1]]), (70, 64), (64,), (1,))
case("misaligned", lambda x: x[1:257] * 3, (300,))
case("strides", lambda x, y: nd.flip(x, 1) + y, (3, 5, 7, 2), (5, 1, 2))
case("transposes", hybridized(lambda x: [x.transpose((0, 2, 1)), x.transpose((2, 1, 0))]), (9, 45, 70))
case("reductions", hybridized(lambda x: [nd.sum(x), nd.mean(x, 0), nd.max(x, 1), nd.min(x, (0, 2))]), (150, 3, 40))
case("products", lambda x: nd.prod(1 + x / 50, 1), (3, 300), gradient=False)
case(
    "places",
    hybridized(lambda x: [nd.argmax(x, 0), nd.argmin(x, 1), nd.argmax(x.flatten(), 1)]),
    integers(9, 140, 6, 8),
)
case("nan", hybridized(lambda x: [nd.argmax(x, 1), nd.max(x, 1), nd.min(x, 0)]), with_specials(20, 60))
case("truths", lambda x: [mx.np.all(x.as_np_ndarray(), 0), mx.np.any(x.as_np_ndarray() > 28, 1)], integers(30, 20, 40))
case("scans", hybridized(lambda x: [nd.cumsum(x / 100), nd.cumsum(x / 10, axis=0)]), (150, 120))
for n in (5, 70, 2100):
    case(f"softmax-{n}", hybridized(lambda x: [nd.softmax(x), nd.log_softmax(x)]), (3, n))
    case(f"cross_entropy-{n}", hybridized(lambda x, y: nd.pick(nd.log_softmax(x), y)), (3, n), integers(n, 3))
    case(f"layer_norm-{n}", nd.LayerNorm, (3, n), (n,), (n,))
case("layer_norm-rows", nd.LayerNorm, (300, 6), (6,), (6,), tolerance=1e-4)
case("batch_norm", hybridized(lambda *xs: normalize(*xs, False)), (5, 35, 8, 8), (35,), (35,), tolerance=1e-4)
case("batch_norm-pooled", hybridized(lambda *xs: normalize(*xs, True)), (2, 3, 6, 4), (3,), (3,))
for shape in [(2, 3, 9), (2, 3, 8, 7), (1, 2, 6, 4, 5)]:
    case(f"pooling-{len(shape) - 2}", hybridized(pools), shape)
case("pooling-wide", lambda x: nd.Pooling(x, kernel=(17, 16), pool_type="max"), (1, 2, 18, 18))
case("take", lambda x, i: nd.take(x, i, axis=1, mode="raise"), (3, 20, 11), integers(20, 50))
case("from_the_end", lambda x, i: x[:, i], (3, 20, 11), integers(40, 50, dtype=np.int64) - 20)
case("assignment", assigned, (3, 20, 11), (3, 50, 11), integers(40, 50, dtype=np.int64) - 20, gradient=False)
case("mask", lambda x, mask: nd.contrib.boolean_mask(x, mask), (300, 2), integers(2, 300))
case(
    "sort",
    hybridized(lambda x: [nd.argsort(x), nd.argsort(x, is_ascend=False), nd.topk(x, k=40)]),
    with_specials(2, 333),
)
case("histogram", lambda x, edges: nd.histogram(x, edges)[0], (500,), np.float32([-9, -1, 0, 0.1, 2]), gradient=False)
case("fourier", hybridized(lambda x: [nd.contrib.fft(x), nd.contrib.ifft(x)]), (3, 2 * 3 * 8 * 7), tolerance=1e-4)
case("resize", lambda x, grid: nd.BilinearSampler(x, grid / 2), (2, 20, 5, 6), (2, 2, 4, 3))
case("roi_align", lambda x, r: nd.contrib.ROIAlign(x, r, (2, 3), 0.5), (2, 3, 9, 8), np.float32([[1, 1, 2, 19, 12]]))
case("roi_pooling", lambda x, r: nd.ROIPooling(x, r, (2, 3), 0.5), (2, 3, 9, 8), np.float32([[1, 1, 2, 19, 12]]))
BOXES = np.concatenate(
    [integers(2, 2, 270, 1), integers(9999, 2, 270, 1) + 1, integers(9, 2, 270, 4) + np.array([0, 0, 9, 9])], -1
)
case("suppression", lambda x: nd.contrib.box_nms(x, overlap_thresh=0.3, id_index=0), BOXES.astype(np.float32))
case("matching", lambda x: nd.contrib.bipartite_matching(x, threshold=0.5), (2, 30, 12), gradient=False)
case("ctc", nd.CTCLoss, (9, 2, 6), integers(5, 2, 3) + 1)
case("sparse", sparse_products, (40, 30), (30, 9), (40, 9), gradient=False)
case("sgd", updated("sgd"), (1500,), (3,), gradient=False)
case("momentum", updated("sgd", momentum=0.9, clip_gradient=1.0), *[(n + 1, 2) for n in range(40)], gradient=False)
case("adam", updated("adam", clip_gradient=1.0), (1500,), (3,), gradient=False)
for dtype in ("float32", "float64"):
    case(f"uniform-{dtype}", seeded(lambda dtype=dtype: nd.random.uniform(shape=1027, dtype=dtype)), tolerance=0)
    case(f"normal-{dtype}", seeded(lambda dtype=dtype: nd.random.normal(shape=1027, dtype=dtype)))
case("randint", seeded(lambda: nd.random.randint(-5, 2**40, 600, dtype="int64")))
case("shuffle", seeded(lambda: nd.random.shuffle(nd.arange(777))))
case("gamma", seeded(lambda shapes: nd.random.gamma(shapes, nd.ones_like(shapes), 300)), np.float32([0.3, 1, 40]))
case("multinomial", seeded(lambda chances: nd.random.multinomial(chances, 50)), np.float32([[0.2, 0.8], [0.6, 0.4]]))


def outcome(name, context):
    function, inputs, has_gradient, _ = CASES[name]
    draws = np.random.default_rng(0)
    with context:
        hosts = [draws.standard_normal(x, np.float32) if isinstance(x, tuple) else x for x in inputs]
        arrays = [nd.array(host, dtype=host.dtype) for host in hosts]
        variables = [array for array, x in zip(arrays, inputs, strict=True) if has_gradient and isinstance(x, tuple)]
        for variable in variables:
            variable.attach_grad()
        with autograd.record() if variables else autograd.pause():
            results = function(*arrays)
        results = list(results) if isinstance(results, list | tuple) else [results]
        if variables:
            autograd.backward(results, [nd.array(draws.standard_normal(result.shape)) for result in results])
    assert {result.context for result in results} == {context}
    return [array.asnumpy() for array in (*results, *(variable.grad for variable in variables))]


@pytest.fixture
def red_zones(monkeypatch):
    """Temporaries share one allocation, where no guard page can part them. So each ends in bytes to check."""
    emit, zone = CudaSchedule.emit, np.full(64, 0xA5, np.uint8)
    guarded, as_output = set(), planning._as_output

    def new(schedule, shape, dtype, channels_last=False):
        guarded.add(buffer := Buffer(math.prod(shape) * dtype.itemsize + zone.size))
        return View.dense(buffer, dtype, shape, channels_last)

    def checked_emit(schedule, kernel, launch, reads, writes, *options, **named):
        def in_python(function, reads, write):
            emit(schedule, "red zone", PythonLaunch(function, len(reads) + 1), reads, [write])

        def check(address, _):
            schedule.card.download(found := np.empty_like(zone), address)
            assert (found == zone).all(), f"{kernel} wrote past the end of its result"

        buffers = guarded.intersection(view.buffer for view in writes)
        ends = [View(buffer, zone.dtype, zone.shape, (1,), buffer.nbytes - zone.size) for buffer in buffers]
        for end in ends:
            in_python(lambda address: schedule.card.upload(address, zone), [], end)
        emit(schedule, kernel, launch, reads, writes, *options, **named)
        for end in ends:
            in_python(check, [end], View.dense(Buffer(1), zone.dtype, (1,)))

    def exact_output(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(CudaSchedule, "new", Schedule.new)
            return as_output(*arguments)

    monkeypatch.setattr(planning, "_as_output", exact_output)
    monkeypatch.setattr(CudaSchedule, "new", new)
    monkeypatch.setattr(CudaSchedule, "emit", checked_emit)


@pytest.mark.usefixtures("red_zones")
@pytest.mark.parametrize("name", CASES)
def test_agrees_with_the_cpu(name):
    for got, wanted in zip(outcome(name, mx.gpu()), outcome(name, mx.cpu()), strict=True):
        assert got.dtype == wanted.dtype
        tolerance = CASES[name][-1] * dtypes.is_float(got.dtype)
        np.testing.assert_allclose(got, wanted, rtol=tolerance, atol=tolerance)


def test_every_primitive_has_a_kernel_or_a_decomposition():
    assert [each for each in CpuSchedule.lowerings if each not in CudaSchedule.lowerings and not each.decomposed] == [
        p.word_product,
        p.words,
    ]  # which only a CPU's pass makes


def test_the_cases_touch_every_kernel():
    """A kernel is a device function that takes no callable, returns nothing, and that no other one calls."""
    for name in CASES:
        outcome(name, mx.gpu())
    launched = {kernel.name.rpartition("_")[0] for kernel in mx._base.context.opened_gpu(0).modules.functions}
    for path in sorted(set(SOURCES.glob("*.cu")) - {SOURCES / "gemm.cu", SOURCES / "convolution.cu"}):
        text = path.read_text()
        defined = re.findall(r"^(?:template <.*> )?DEVICE void (\w+)\(", text, re.MULTILINE)
        kernels = {name for name in defined if len(re.findall(rf"\b{name}(?:<.*>)?\(", text)) == 1}
        assert kernels - launched == set(), path.name


@pytest.mark.parametrize("source", [dtypes.float64, dtypes.float16, dtypes.int64, dtypes.uint8], ids=str)
def test_casts_have_the_cpus_bits(source):
    with np.errstate(all="ignore"):
        values = np.array([0, -1, 1.5, 2.5, 255.9, 257, 2049, 1e-7, 65520, 2**31, -(2**40) - 1, 1e30, np.nan]).astype(
            source
        )
    casts = hybridized(lambda x: [x.astype(target) for target in dtypes.ALL])
    on_gpu, on_cpu = (casts(nd.array(values, context, source)) for context in (mx.gpu(), mx.cpu()))
    for got, wanted in zip(on_gpu, on_cpu, strict=True):
        np.testing.assert_array_equal(got.asnumpy().astype(float), wanted.asnumpy().astype(float))


@pytest.mark.full
def test_indices_past_32_bits():
    if mx.context.gpu_memory_info()[0] < 6 << 30:
        pytest.skip("needs 6 GB on the card")
    ones = nd.ones((2**31 + 64,), mx.gpu(), "uint8")
    ones[-1] = 7
    assert (ones + 1)[-2:].tolist() == [2, 8]
