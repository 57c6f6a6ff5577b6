"""`debug.check_finite` and `debug.compare`."""

import threading

import numpy
import pytest

import gluonic as mx
from gluonic import autograd, debug, gluon, nd, np
from gluonic.gluon import nn


class OldRoot(gluon.HybridBlock):
    def hybrid_forward(self, F, x):
        return F.sqrt(x) + 1  # the culprit


class NewRoot(gluon.HybridBlock):
    def forward(self, x):
        return np.sqrt(x) + 1  # the culprit


def chain(*blocks, hybridize=False):
    net = nn.HybridSequential()
    net.add(*blocks)
    net.initialize(force_reinit=True)
    net.hybridize(hybridize)
    return net


either_style = pytest.mark.parametrize("root", [OldRoot, NewRoot])
either_mode = pytest.mark.parametrize("hybridize", [False, True])


def assert_blames(error, root):
    text = str(error.value)
    assert "sqrt" in text.partition("\n")[0]
    assert f"{root.__name__} 'HybridSequential.1.0'" in text
    assert f"{__file__}, line" in text
    assert "# the culprit" in text


@either_style
@either_mode
def test_check_finite_names_the_operator_block_and_line_of_a_nan(root, hybridize):
    net = chain(nn.Flatten(), chain(root(), nn.Dense(2)), hybridize=hybridize)
    net(nd.ones((1, 2)))  # a graph traced outside the scope knows no lines
    with (
        debug.check_finite(),
        pytest.raises(debug.NotFiniteError, match=r"(?s)^NaN came out of.*from -4 to 1") as error,
    ):
        net(nd.array([[1, -4]]))
    assert_blames(error, root)


@either_style
@either_mode
def test_check_finite_follows_backward(root, hybridize):
    net = chain(nn.Flatten(), chain(root(), nn.Dense(2)), hybridize=hybridize)
    x = nd.array([[1, 0]])
    x.attach_grad()
    with debug.check_finite():
        with autograd.record():
            y = net(x)
        with pytest.raises(debug.NotFiniteError, match="infinity came out of the gradient of") as error:
            y.backward()
    assert_blames(error, root)


@either_mode
def test_check_finite_leaves_training_as_it_is(hybridize):
    def weights(checked):
        mx.random.seed(1)
        net = chain(nn.Dense(4), nn.BatchNorm(), nn.Dropout(0.5), nn.Dense(2), hybridize=hybridize)
        trainer = gluon.Trainer(net.collect_params(), "adam")
        with debug.check_finite(checked):
            for _ in range(2):
                with autograd.record():
                    loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(nd.random.normal(shape=(8, 3))), nd.arange(8) % 2)
                loss.backward()
                trainer.step(8)
        return numpy.concatenate([net[0].weight.data().asnumpy().ravel(), net[1].running_var.data().asnumpy()])

    numpy.testing.assert_allclose(weights(True), weights(False), rtol=1e-5)


def test_an_infinity_that_is_asked_for_passes():
    with debug.check_finite():
        masked = np.where(np.array([True, False]), np.ones(2), -numpy.inf) + np.zeros(2)
        assert mx.npx.softmax(masked).tolist() == [1, 0]
        with pytest.raises(debug.NotFiniteError, match="NaN"):
            masked - masked


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "float32", "float64"])
def test_an_overflow_in_place_is_found(dtype):
    x = nd.array([6e4], dtype=dtype)
    with debug.check_finite(), pytest.raises(debug.NotFiniteError, match="infinity came out of"):
        for _ in range(10):
            x *= x


def test_a_nan_in_the_data_is_said_to_be_older_than_the_operator():
    with debug.check_finite(), pytest.raises(debug.NotFiniteError, match="was there before, so look at the data"):
        nd.array([numpy.nan]) + 1


def test_check_finite_names_the_node_of_an_executor():
    executor = mx.sym.log(mx.sym.var("x"), name="logits").bind(mx.cpu(), [nd.array([-1])])
    with debug.check_finite(), pytest.raises(debug.NotFiniteError, match="log 'logits'"):
        executor.forward()


def test_the_scope_is_one_thread_s_and_can_be_suspended():
    results = []
    with debug.check_finite():
        other = threading.Thread(target=lambda: results.append(nd.log(nd.zeros(1)).asscalar()))
        other.start()
        other.join()
        with debug.check_finite(False):
            results.append(nd.log(nd.zeros(1)).asscalar())
    assert [*results, nd.log(nd.zeros(1)).asscalar()] == [-numpy.inf] * 3


def test_the_environment_turns_check_finite_on(run_python):
    printed = run_python("import mxnet as mx\nmx.nd.zeros(1).log()", check=False, GLUONIC_CHECK_FINITE="1")
    assert "NotFiniteError: infinity came out of log, called at <string>, line 2" in printed


@either_mode
def test_compare_passes_a_sound_network_and_leaves_it_alone(hybridize):
    net = chain(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.Dropout(0.3), nn.Dense(3))
    net.hybridize(hybridize)
    x = nd.random.normal(shape=(4, 2, 6, 6))
    net(x)
    mx.random.seed(3)
    report = debug.compare(net, x)
    after = nd.random.uniform().asscalar()

    assert report.agrees
    assert repr(report) == "Imperative and hybridized runs agree in all 6 calls of a HybridBlock."
    assert net._active is hybridize
    assert net[1].running_mean.data().asnumpy().tolist() == [0] * 4
    assert not net[0].weight.grad().asnumpy().any()
    mx.random.seed(3)
    assert nd.random.uniform().asscalar() == after


class Scale(gluon.HybridBlock):
    factor = 1

    def hybrid_forward(self, F, x):
        return x * self.factor


def test_compare_finds_a_stale_graph():
    net = nn.Sequential()
    net.add(nn.Dense(2), Scale(), nn.Lambda("tanh"))
    net.initialize()
    net.hybridize()
    with autograd.record():
        net(nd.ones((1, 2)))
    net[1].factor = 2
    report = debug.compare(net, nd.ones((1, 2)))
    assert (report.agrees, report.block, report.path) == (False, net[1], "1")
    assert repr(report).startswith("Scale at '1' differs when hybridized: output 0 is")


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (lambda F, x: x * 1 if F is nd else F.BlockGrad(x), "the gradient of input 0"),
        (lambda F, x: x / x.asnumpy().max(), "it raises"),
        (lambda F, x: x if F is nd else x.astype("float64"), "output 0 is float64"),
    ],
)
def test_compare_names_the_innermost_block_that_differs(body, words):
    report = debug.compare(chain(nn.Dense(2), chain(nn.Flatten(), nn.HybridLambda(body))), nd.ones((1, 2)))
    assert report.path == "1.1"
    assert words in report.difference
