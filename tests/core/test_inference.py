"""What the compiler does to a graph whose weights are steady, and to the nodes that follow a product."""

import ctypes
import gc

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd
from gluonic._ext import engine
from gluonic._ext.executable import Derived
from gluonic.gluon import nn


class Unit(gluon.HybridBlock):
    def __init__(self, layer, norm=True):
        super().__init__()
        self.body, self.shortcut = nn.HybridSequential(), layer()
        self.body.add(layer(), *[nn.BatchNorm()] * norm)

    def hybrid_forward(self, F, x):
        return F.relu(self.body(x) + self.shortcut(x))


def built(layer, shape, **how):
    net, x = Unit(layer, **how), nd.random.normal(shape=shape)
    net.initialize(mx.init.Xavier())
    net(x)
    for name, parameter in net.collect_params().items():
        if not name.endswith("weight"):
            parameter.set_data(nd.random.uniform(0.5, 1.5, parameter.shape))
    return net, x


def kernels_run(function):
    """Return a call's result, and the kernels of each plan that it ran, by the plan's name."""
    journal = []
    engine.keep_journal(journal)
    result = function()
    engine.keep_journal(None)
    return result.asnumpy(), [(plan.name, [k for k, *_ in plan.labels if k != "poison"]) for plan, *_ in journal]


LAYERS = {
    "dense": (lambda: nn.Dense(70), (9, 300)),
    "dense of one row": (lambda: nn.Dense(70), (1, 300)),
    "pointwise": (lambda: nn.Conv2D(130, 1), (2, 300, 5, 3)),
    "strided": (lambda: nn.Conv2D(70, 3, 2, 1), (2, 50, 9, 8)),
    "winograd of many tiles": (lambda: nn.Conv2D(21, 3, padding=1), (3, 18, 14, 15)),
    "winograd of many filters": (lambda: nn.Conv2D(150, 3, padding=1), (2, 83, 7, 7)),
    "depthwise": (lambda: nn.Conv2D(19, 3, padding=1, groups=19), (2, 19, 6, 7)),
    "grouped": (lambda: nn.Conv2D(6, 2, groups=2, use_bias=False), (2, 4, 5, 5)),
    "three axes": (lambda: nn.Conv3D(5, 2), (1, 3, 4, 4, 4)),
}


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_residual_unit_is_two_launches(name, dtype):
    net, x = built(*LAYERS[name])
    net.cast(dtype)
    x = x.astype(dtype)
    expected = net(x).asnumpy()
    net.hybridize()
    net(x)
    actual, [(_, kernels)] = kernels_run(lambda: net(x))
    assert len([kernel for kernel in kernels if kernel != "copy"]) == 2
    np.testing.assert_allclose(actual, expected, rtol=0, atol=(1e-5 if dtype == "float32" else 1e-13) * expected.max())


@pytest.mark.parametrize("name", LAYERS)
def test_packing_and_epilogues_change_no_bits(name):
    net, x = built(*LAYERS[name], norm=False)
    expected = net(x).asnumpy()
    net.hybridize()
    assert np.array_equal(net(x).asnumpy(), expected)
    with autograd.record():
        assert np.array_equal(net(x).asnumpy(), expected)


def test_backward_recomputes_a_large_batch_norm_instead_of_saving_it():
    net, x = nn.HybridSequential(), nd.random.normal(shape=(8, 4, 64, 64))
    net.add(nn.Conv2D(16, 1), nn.BatchNorm(), nn.Activation("relu"), nn.Conv2D(1, 1))
    net.initialize()

    def gradient():
        with autograd.record():
            y = net(x)
        y.backward()
        return net[3].weight.grad().asnumpy()

    expected = gradient()
    net.hybridize()
    np.testing.assert_allclose(gradient(), expected, rtol=1e-5)
    specs = net._graphs.latest._function._executables[-1].specs
    assert sum(spec.size == 8 * 16 * 64 * 64 for spec in specs) == 1


def step(net, x):
    with autograd.record():
        y = net(x)
    y.backward()
    gluon.Trainer(net.collect_params(), "sgd").step(1)


def through_numpy(net, x):
    memory = np.from_dlpack(net.shortcut.weight.data().as_np_ndarray())
    net(x).wait_to_read()  # the export alone must not be what renews the weights
    ctypes.memset(memory.ctypes.data, 0, memory.nbytes)


CHANGES = {
    "set_data": lambda net, x: net.shortcut.weight.set_data(net.shortcut.weight.data() * 2),
    "a view": lambda net, x: net.body[0].weight.data()[3].__setitem__(slice(None), 5),
    "a statistic": lambda net, x: net.body[1].running_var.data().__imul__(9),
    "training": step,
    "shared memory": through_numpy,
}


@pytest.mark.parametrize("change", CHANGES)
def test_weights_are_prepared_again_after_any_write(change):
    net, x = built(*LAYERS["strided"])
    net.hybridize()
    before = net(x).asnumpy()
    CHANGES[change](net, x)
    after = net(x).asnumpy()
    net.hybridize(False)
    assert np.abs(after - before).max() > 0.01
    np.testing.assert_allclose(after, net(x).asnumpy(), rtol=0, atol=1e-5 * after.max())


def test_other_input_shapes_share_the_prepared_weights():
    net, x = built(*LAYERS["strided"])
    net.hybridize()
    assert "_prepare_weights" in dict(kernels_run(lambda: net(x))[1])
    larger = nd.ones((3, 50, 11, 12))
    assert "_prepare_weights" not in dict(kernels_run(lambda: net(larger))[1])


def test_an_executor_sees_a_new_weight():
    out = mx.sym.FullyConnected(mx.sym.var("x"), num_hidden=2, no_bias=True, name="fc")
    executor = out.bind(mx.cpu(), {"x": nd.ones((2, 3)), "fc_weight": nd.ones((2, 3))})
    assert executor.forward()[0].tolist() == [[3, 3]] * 2
    assert executor.forward(fc_weight=nd.full((2, 3), 2))[0].tolist() == [[6, 6]] * 2


@pytest.mark.parametrize("name", ["strided", "winograd of many tiles", "depthwise"])
def test_autotuning_gives_the_same_results_within_rounding(name, monkeypatch):
    def results():
        mx.random.seed(0)
        net, x = built(*LAYERS[name], norm=False)
        net.hybridize()
        x.attach_grad()
        with autograd.record():
            y = net(x)
        y.backward()
        return [array.asnumpy() for array in (y, x.grad, net.shortcut.weight.grad())]

    plain = results()
    monkeypatch.setenv("MXNET_CUDNN_AUTOTUNE_DEFAULT", "1")
    for tuned, expected in zip(results(), plain, strict=True):
        np.testing.assert_allclose(tuned, expected, rtol=0, atol=1e-5 * np.abs(expected).max())


@pytest.mark.parametrize("how", [{}, {"stride": (2, 3), "pad": (1, 2)}, {"dilate": (1, 2), "pad": (0, 6)}])
def test_the_data_gradient_of_a_filter_as_large_as_the_image(how):
    x, weight = (nd.random.normal(shape=shape, dtype="float64") for shape in [(2, 3, 13, 14), (4, 3, 12, 13)])
    x.attach_grad()
    with autograd.record():
        y = nd.Convolution(x, weight, kernel=(12, 13), num_filter=4, no_bias=True, **how)
    seed, direction = nd.random.normal_like(y), nd.random.normal_like(x)
    y.backward(seed)
    moved = nd.Convolution(direction, weight, kernel=(12, 13), num_filter=4, no_bias=True, **how)
    assert (x.grad * direction).sum().item() == pytest.approx((moved * seed).sum().item(), rel=1e-10)


class Clipped(gluon.HybridBlock):
    def __init__(self, layer, low, high):
        super().__init__()
        self.layer, self.bounds = layer, (low, high)

    def hybrid_forward(self, F, x):
        return F.clip(self.layer(x), *self.bounds)


@pytest.mark.parametrize(("low", "high", "launches"), [(0, 0.3, 1), (0, -0.5, 2), (-0.1, 0.3, 2)])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize("name", LAYERS)
def test_a_clip_from_zero_joins_the_epilogue_and_changes_no_bits(name, dtype, low, high, launches):
    layer, shape = LAYERS[name]
    net, x = Clipped(layer(), low, high), nd.random.normal(shape=shape, dtype=dtype)
    net.initialize(mx.init.Xavier())
    net.cast(dtype)
    if shape[0] > 1:
        x[0, 0] = np.nan
    expected = net(x).asnumpy()
    net.hybridize()
    net(x)
    actual, [(_, kernels)] = kernels_run(lambda: net(x))
    assert len([kernel for kernel in kernels if kernel != "copy"]) == launches
    assert np.nanmax(expected) == np.array(high, dtype)
    np.testing.assert_array_equal(actual, expected)


def test_a_dropped_graph_frees_its_packed_weights_without_the_collector():
    gc.collect()
    gc.disable()
    try:
        before = len([each for each in gc.get_objects() if isinstance(each, Derived)])
        operator = nd.CachedOp(mx.sym.Convolution(kernel=(3, 3), num_filter=10) + 2)
        arrays = [nd.ones(shape) for shape in [(3, 4, 10, 10), (10, 4, 3, 3), 10]]
        operator(*arrays)
        assert len([each for each in gc.get_objects() if isinstance(each, Derived)]) > before
        arrays[1].attach_grad()
        with autograd.record():
            operator(*arrays).backward()
        del operator
        assert len([each for each in gc.get_objects() if isinstance(each, Derived)]) == before
    finally:
        gc.enable()
