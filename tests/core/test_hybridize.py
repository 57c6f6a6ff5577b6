import concurrent.futures
import copy
import pickle
import threading

import numpy as onp
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gluonic as mx
from gluonic import autograd, gluon, nd, np, npx, sym
from gluonic.gluon import nn


def sequence(*blocks):
    net = nn.HybridSequential()
    net.add(*blocks)
    net.initialize(mx.init.Xavier())
    return net


def outcome(net, *inputs):
    """Return the output, the gradients and the parameters after one recorded call."""
    inputs = [x.copy() for x in inputs]
    for x in inputs:
        x.attach_grad()
    mx.random.seed(9)
    with autograd.record():
        y = net(*inputs)
    y.backward(nd.cos(nd.arange(y.size)).reshape_like(y.detach()))
    parameters = list(net.collect_params().values())
    gradients = [parameter.grad() for parameter in parameters if parameter.grad_req != "null"]
    return [a.asnumpy() for a in (y, *(x.grad for x in inputs), *gradients, *(p.data() for p in parameters))]


def both_ways(net, *inputs):
    net(*inputs)
    compiled = copy.deepcopy(net)
    compiled.hybridize()
    return zip(outcome(compiled, *inputs), outcome(net, *inputs), strict=True)


def launches(net):
    """Return the labels of the latest forward plan."""
    return [k for k, *_ in net._graphs.latest._function._executables[-1].plan.labels if k != "poison"]


class Function(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def hybrid_forward(self, F, *inputs, **options):
        return self.function(F, *inputs, **options)


def hybridized(function):
    block = Function(function)
    block.hybridize()
    return block


class DenseAndOffset(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(10)
        self.weight = gluon.Parameter("weight", allow_deferred_init=True)

    def infer_shape(self, x):
        self.weight.shape = (x.shape[0], 10)

    def forward(self, x):
        return self.dense(x) + self.weight.data(x.device)


@pytest.mark.parametrize("api", [1, 2])
@pytest.mark.parametrize("flavour", [nd, np])
def test_a_parameter_sized_by_infer_shape_beside_a_deferred_child(api, flavour):
    mx.set_api(api)
    x = flavour.random.normal(0, 1, (8, 5))
    compiled, plain = DenseAndOffset(), DenseAndOffset()
    compiled.initialize()
    compiled.hybridize()
    first = outcome(compiled, x)
    plain.initialize()
    plain(x)
    for ours, theirs in zip(plain.collect_params().values(), compiled.collect_params().values(), strict=True):
        ours.set_data(theirs.data())
    for got, wanted in zip(first, outcome(plain, x), strict=True):
        assert not onp.isnan(got).any()
        assert_array_equal(got, wanted)


def test_dense_networks_agree_bit_for_bit():
    net = sequence(nn.Dense(33, "relu"), nn.Dropout(0.3), nn.Dense(17, "tanh"), nn.LeakyReLU(0.1), nn.Dense(10))
    for got, wanted in both_ways(net, nd.random.normal(shape=(13, 50))):
        assert_array_equal(got, wanted)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_chains_with_shared_values_agree_bit_for_bit(dtype):
    def tangle(F, x, y):
        z = F.tanh(x * x + y) * x
        for turn in range(25):  # longer than one chain may be
            z = F.sigmoid(z) * x - z / (3 + turn) + F.exp(-z * z) * y
        return F.broadcast_mul(z, F.sum(z, axis=0, keepdims=True)) + x

    x, y = nd.random.normal(shape=(9, 31), dtype=dtype), nd.random.normal(shape=(1, 31), dtype=dtype)
    for got, wanted in both_ways(Function(tangle), x, y):
        assert_array_equal(got, wanted)


def test_the_fused_cross_entropy_agrees_bit_for_bit():
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    for got, wanted in both_ways(loss, nd.random.normal(shape=(7, 10)), nd.arange(7)):
        assert_array_equal(got, wanted)
    loss.hybridize()
    loss(nd.ones((7, 10)), nd.arange(7))
    assert "picked_log_softmax" in launches(loss)


@pytest.mark.parametrize("pool", [nn.MaxPool2D(), nn.MaxPool2D(3, 2, 1), nn.MaxPool2D(ceil_mode=True), nn.AvgPool2D()])
def test_convolutional_networks_agree(pool):
    net = sequence(
        *(nn.Conv2D(6, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), pool),
        *(nn.Conv2D(4, 2, activation="relu"), nn.BatchNorm(scale=False), nn.Dense(3)),
    )
    for got, wanted in both_ways(net, nd.random.normal(shape=(5, 3, 9, 8))):
        assert_allclose(got, wanted, rtol=1e-4, atol=2e-5)


def test_second_derivatives_pass_through_fused_kernels():
    def penalty_gradients(net):
        x = nd.sin(nd.arange(96, dtype="float64") ** 2).reshape(3, 2, 4, 4)
        x.attach_grad()
        with autograd.record():
            penalty = (autograd.grad(nd.sin(net(x)), x, create_graph=True)[0] ** 2).sum()
        penalty.backward()
        return [x.grad.asnumpy(), net[0].weight.grad().asnumpy(), net[1].gamma.grad().asnumpy()]

    net = sequence(nn.Conv2D(3, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(2))
    net.cast("float64")
    plain = penalty_gradients(net)
    net.hybridize()
    for got, wanted in zip(penalty_gradients(net), plain, strict=True):
        assert_allclose(got, wanted, rtol=1e-8, atol=1e-10)


def test_plans_are_fused():
    net = sequence(
        nn.Conv2D(4, 3, activation="relu"), nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D()
    )
    net.hybridize()
    with autograd.record():
        net(nd.ones((2, 1, 8, 8)))
    assert [label for label in launches(net) if "+" not in label] == ["convolution", "convolution", "batch_norm"]
    chain = hybridized(lambda F, x: F.exp(F.tanh(x * 2 + 1) - x) / 3)
    chain(nd.ones(100))
    assert len(launches(chain)) == 1


def test_temporaries_share_memory():
    net = sequence(*(nn.Dense(64, "relu") for _ in range(20)))
    net.hybridize()
    net(nd.ones((32, 64)))
    plan = net._graphs.latest._function._executables[-1].plan
    assert plan.arena_bytes <= 2 * 32 * 64 * 4 + max(launch.workspace for launch in plan.launches) + 64


def test_python_runs_once_unless_the_block_reads_shapes():
    calls = []
    blind = hybridized(lambda F, x: calls.append(F) or x * 2)
    assert [blind(nd.ones(size)).sum().item() for size in (1, 2, 1)] == [2, 4, 2]
    assert calls == [sym]
    sighted = hybridized(lambda F, x: calls.append(F) or x * x.shape[0])
    assert [sighted(nd.ones(size)).sum().item() for size in (1, 2, 1, 2)] == [1, 4, 1, 4]
    assert len(calls) == 3


def test_symbols_act_as_arrays_inside_a_block():
    x, y = nd.array([[1, 2], [3, 4]]), nd.array([[10], [20]])
    assert hybridized(lambda F, x: x[0])(x).tolist() == [1, 2]
    assert hybridized(lambda F, x, y: x * y)(x, y).tolist() == [[10, 20], [60, 80]]
    assert hybridized(lambda F, x: F.split(x, 2)[1] * y)(x).tolist() == [[20], [80]]
    assert hybridized(lambda F, x: F.npx.relu(F.np.subtract(3, x)).sum(1))(np.array(x)).tolist() == [3, 0]


def test_an_untouched_input_has_its_gradient_and_is_a_copy():
    x = nd.ones(2)
    x.attach_grad()
    with autograd.record():
        first, second = hybridized(lambda F, x: (x, x))(x)
        y = first * 2
    y.backward()
    first[:] = 0
    assert (x.grad.tolist(), x.tolist(), second.tolist()) == ([2, 2], [1, 1], [1, 1])


def test_nested_arguments_constants_and_modes():
    def body(F, pair, absent, scale=1):
        total = (pair[0] + pair[1][0]) * scale
        return {"total": total, "rest": [absent, (-total,) if autograd.is_training() else 5]}

    block, pair = hybridized(body), [nd.ones(1), (nd.ones(1),)]
    assert block(pair, None)["rest"] == [None, 5]
    assert block(pair, None, scale=3)["total"].item() == 6
    with autograd.train_mode():
        assert block(pair, None)["rest"][1][0].item() == -2


def test_a_block_may_run_several_times_before_backward():
    class Twice(gluon.HybridBlock):
        def __init__(self, inner):
            super().__init__()
            self.inner = inner

        def forward(self, x):
            return self.inner(self.inner(x))

    net, x = Twice(sequence(nn.Dense(4, "tanh"), nn.BatchNorm())), nd.random.normal(shape=(6, 4))
    net(x)
    inner_compiled = copy.deepcopy(net)
    inner_compiled.inner.hybridize()
    for (got, wanted), also in zip(both_ways(net, x), outcome(inner_compiled, x), strict=True):
        assert_allclose(got, wanted, rtol=1e-4, atol=1e-5)
        assert_allclose(also, wanted, rtol=1e-4, atol=1e-5)


class Modern(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.weight = gluon.Parameter("weight", shape=(3, -1), allow_deferred_init=True)
        self.classic = nn.Dense(2)

    def forward(self, x):
        y = npx.fully_connected(x, self.weight.data(), num_hidden=3)
        y += np.arange(3) * x.shape[0]
        y[:, 0] = 1
        return self.classic(y * np.array([1, 2, 3]))


def test_styles_nest_in_each_other_and_shapes_are_deduced():
    x = np.random.normal(size=(4, 5))
    net = sequence(nn.Dense(6), Modern(), nn.Dense(2))
    net.hybridize()
    compiled = net(x)
    net.hybridize(False)
    assert type(compiled) is np.ndarray
    assert net[1].weight.shape == (3, 6)
    assert_array_equal(compiled.asnumpy(), net(x).asnumpy())


def test_random_numbers_are_drawn_on_each_call():
    class Noise(gluon.HybridBlock):
        def forward(self, x):
            return x + np.random.uniform(size=x.shape)

    block = Noise()
    block.hybridize()
    assert block(np.zeros(3)).tolist() != block(np.zeros(3)).tolist()


@pytest.mark.parametrize("look", [lambda x: x.asnumpy(), lambda x: bool(x.sum() > 0), float])
def test_looking_at_data_names_the_users_line(look):
    class Peeker(gluon.HybridBlock):
        def forward(self, x):
            look(x)
            return x

    block = Peeker()
    block.hybridize()
    with pytest.raises(mx.MXNetError, match=r"test_hybridize.py, line \d+"):
        block(nd.ones(1))
    assert (nd.ones(1) + 1).item() == 2


@pytest.mark.parametrize("target", [lambda x: x, lambda x: (x * 2)[0], lambda x: (x * 2).reshape(-1)])
def test_a_write_that_a_graph_would_lose_is_refused(target):
    class Writer(gluon.HybridBlock):
        def forward(self, x):
            target(x)[:] = 0
            return x

    block = Writer()
    block.hybridize()
    with pytest.raises(mx.MXNetError, match="cannot write"):
        block(nd.ones((2, 2)))


def test_errors_name_the_layer_and_the_option():
    net = sequence(nn.Dense(10, in_units=64, prefix="fc1_"))
    with pytest.raises(mx.MXNetError, match="static_aloc"):
        net.hybridize(static_aloc=True)
    net.hybridize(static_alloc=True, static_shape=True)
    with pytest.raises(
        mx.MXNetError, match=r"FullyConnected 'fc1_fwd': weight has shape \(10, 64\), expected \(10, 784\)"
    ):
        net(nd.ones((32, 1, 28, 28)))


def test_four_threads_make_the_first_call_at_once():
    net = sequence(*(nn.Dense(8) for _ in range(6)))
    net.hybridize()
    start = threading.Barrier(4)

    def first_call(_):
        start.wait()
        return net(nd.ones((2, 5))).tolist()

    with concurrent.futures.ThreadPoolExecutor(4) as threads:
        results = list(threads.map(first_call, range(4)))
    assert results == [results[0]] * 4


def test_changing_a_child_drops_the_parents_graph():
    inner = sequence(nn.Activation("relu"))
    net = sequence(inner)
    net.hybridize()
    assert net(nd.ones(1)).item() == 1
    inner.add(nn.HybridLambda(lambda F, x: x * 5))
    assert net(nd.ones(1)).item() == 5


def test_a_block_pickles_after_it_has_run():
    net, x = sequence(nn.Dense(3)), nd.ones((1, 2))
    net.hybridize()
    assert net(x).tolist() == pickle.loads(pickle.dumps(net))(x).tolist()


@pytest.mark.parametrize("api", [1, 2])
def test_export_and_import(tmp_path, api):
    mx.set_api(api)
    net, x = sequence(nn.Conv2D(2, 3), nn.BatchNorm(), nn.Dense(4), Modern()), np.random.normal(size=(3, 1, 5, 5))
    with pytest.raises(mx.MXNetError, match="hybridize"):
        net.export(tmp_path / "m")
    net.hybridize()
    with autograd.record():
        net(x)
    with pytest.warns(UserWarning, match="lacks _gluonic_index_assign"):
        symbol_file, params_file = net.export(tmp_path / "m", epoch=7)
    assert (symbol_file, params_file) == (str(tmp_path / "m-symbol.json"), str(tmp_path / "m-0007.params"))
    assert sum(key.startswith("aux:") for key in nd.load(params_file)) == 2
    imported = gluon.SymbolBlock.imports(symbol_file, "data", params_file)
    assert_array_equal(imported(x).asnumpy(), net(x).asnumpy())
    assert_array_equal(outcome(imported, x)[1], outcome(net, x)[1])
    with pytest.raises(mx.MXNetError, match="no input named image"):
        gluon.SymbolBlock.imports(symbol_file, "image", params_file)


def test_a_symbol_block_deduces_its_shapes_and_nests():
    data = sym.var("data")
    hidden = sym.FullyConnected(data, num_hidden=3, name="fc")
    block = gluon.SymbolBlock([hidden, sym.relu(hidden)], data)
    block.initialize(mx.init.One())
    assert [y.tolist() for y in block(-nd.ones((1, 2)))] == [[[-1] * 3], [[0] * 3]]
    outer = sequence(nn.HybridLambda(lambda F, x: block(x)[0] * 2))
    outer.hybridize()
    assert outer(nd.ones((1, 2))).tolist() == [[6] * 3]


def test_a_block_called_on_a_symbol_gives_mxnets_names():
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Dense(2, "relu"), nn.HybridLambda(lambda F, x: x + x, prefix="twice_"))
    names = net(sym.var("data")).get_internals().list_outputs()
    assert names[1:] == [
        "net_dense0_weight",
        "net_dense0_bias",
        "net_dense0_fwd_output",
        "net_dense0_relu_fwd_output",
        "net_twice__plus0_output",
    ]


@pytest.mark.parametrize("dtype", ["float32", "float64"])
@pytest.mark.parametrize(
    ("shape", "reduced"),
    [
        ((701, 803), lambda x: x.sum()),
        ((701, 803), lambda x: x.sum(axis=0)),
        ((30011, 19), lambda x: x.max(axis=1)),
        ((7, 9001, 11), lambda x: x.argmin(axis=1)),
        ((3, 5, 40009), lambda x: x.sum(axis=2)),
    ],
)
def test_a_large_chain_feeds_its_reduction_with_the_same_bits(shape, reduced, dtype):
    x, row = (nd.random.normal(shape=each, dtype=dtype) for each in (shape, shape[-1:]))
    net = nn.HybridLambda(lambda F, x, row: reduced((x - row).square()))
    expected = net(x, row).asnumpy()
    net.hybridize()
    assert np.array_equal(net(x, row).asnumpy(), expected)
    assert launches(net)[0].startswith("subtract+square+")
