import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd
from gluonic.gluon import nn

both_modes = pytest.mark.parametrize("hybridize", [False, True])


def ready(block, hybridize=False):
    block.initialize()
    block.hybridize(hybridize)
    return block


@pytest.mark.parametrize("flavour", ["nd", "np"])
@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (lambda: nn.Dense(3, "relu"), [(2, 2, 3)]),
        (lambda: nn.Conv1D(2, 2, layout="NWC"), [(2, 4, 3)]),
        (lambda: nn.Conv2D(4, 3, padding=1, groups=2, activation="tanh"), [(2, 2, 4, 4)]),
        (nn.BatchNorm, [(4, 3, 2)]),
        (nn.MaxPool2D, [(1, 2, 4, 4)]),
        (nn.GlobalAvgPool3D, [(1, 2, 2, 2, 2)]),
        (nn.Flatten, [(2, 2, 2)]),
        (lambda: nn.HybridLambda("tanh"), [(2,)]),
        (gluon.loss.L1Loss, [(2, 3), (2, 3)]),
        (gluon.loss.L2Loss, [(3,), (3,)]),
        (lambda: gluon.loss.HuberLoss(0.2), [(2, 3), (2, 3)]),
        (gluon.loss.HingeLoss, [(2, 3), (2, 3)]),
        (gluon.loss.SigmoidBCELoss, [(2, 3), (2, 3), (2, 1), (1, 3)]),
        (gluon.loss.SoftmaxCELoss, [(2, 3), (2,)]),
    ],
)
def test_hybridizing_changes_neither_outputs_nor_gradients(make, shapes, flavour):
    block, results = ready(make()), []
    inputs = [nd.random.uniform(shape=shape) for shape in shapes]
    inputs = [each.as_np_ndarray() for each in inputs] if flavour == "np" else inputs
    inputs[0].attach_grad()
    for hybridize in (False, True):
        block.hybridize(hybridize)
        with autograd.record():
            out = block(*inputs)
        out.backward(nd.arange(out.size).reshape(out.shape))
        assert type(out) is type(inputs[0])
        results.append((out.asnumpy(), inputs[0].grad.asnumpy()))
    for imperative, hybridized in zip(*results, strict=True):
        np.testing.assert_allclose(hybridized, imperative, rtol=1e-5, atol=1e-6)


@both_modes
def test_fault_3_a_layer_takes_an_nd_array_under_api_2(hybridize):
    mx.set_api(2)
    layer = ready(nn.Conv2D(5, 2), hybridize)
    assert layer(nd.ones((3, 4, 7, 6))).shape == (3, 5, 6, 5)
    assert layer.weight.shape == (5, 4, 2, 2)


@both_modes
def test_fault_16_the_forward_pass_moves_the_running_statistics_once(hybridize):
    layer = ready(nn.BatchNorm(), hybridize)
    with autograd.record():
        out = layer(nd.array([[1], [5]]))
    for _ in range(2):
        assert [layer.running_mean.data().item(), layer.running_var.data().item()] == pytest.approx([0.3, 1.3])
        out.backward(retain_graph=True)


@both_modes
def test_fault_25_float64_goes_into_a_float32_layer(hybridize):
    layer, x = ready(nn.Dense(2), hybridize), np.arange(6.0).reshape(2, 3)
    with autograd.record():
        out = layer(nd.array(x, dtype="float64"))
    out.backward()
    np.testing.assert_allclose(out.asnumpy(), x @ layer.weight.data().asnumpy().T, rtol=1e-6)
    assert layer.weight.grad().dtype == np.float32
    assert layer.weight.grad().asnumpy().tolist() == [[3, 5, 7]] * 2


def test_editing_batch_norms_kwargs_freezes_it():
    layer = ready(nn.BatchNorm())
    layer._kwargs["use_global_stats"] = True
    with autograd.record():
        out = layer(nd.array([[1], [5]]))
    assert out.asnumpy().ravel().tolist() == pytest.approx([1, 5], rel=1e-4)
    assert layer.running_mean.data().item() == 0


@both_modes
def test_a_network_cast_to_float16_keeps_batch_norm_in_float32(hybridize):
    net = nn.HybridSequential()
    net.add(nn.Embedding(3, 2), nn.Dense(2), nn.BatchNorm())
    ready(net, hybridize).cast("float16")
    assert net(nd.array([0, 2])).dtype == net[1].weight.data().dtype == np.float16
    assert net[2].gamma.data().dtype == np.float32


@both_modes
def test_dropout_acts_only_in_training(hybridize):
    layer, x = ready(nn.Dropout(0.5, axes=(1,)), hybridize), nd.ones((64, 3))
    assert np.array_equal(layer(x).asnumpy(), x.asnumpy())
    with autograd.train_mode():
        assert {tuple(row) for row in layer(x).asnumpy().tolist()} == {(0, 0, 0), (2, 2, 2)}


@both_modes
@pytest.mark.parametrize("function", ["relu", lambda F, x: F.relu(x), lambda x: (x + abs(x)) / 2])
def test_hybrid_lambda_takes_both_generations_functions(function, hybridize):
    assert ready(nn.HybridLambda(function), hybridize)(nd.array([-1, 2])).asnumpy().tolist() == [0, 2]


@pytest.mark.parametrize(("api", "received"), [(1, ([1, 2],)), (2, (1, 2))])
def test_sequential_hands_on_several_outputs_as_its_generation_did(api, received):
    mx.set_api(api)
    net = nn.Sequential()
    net.add(nn.Lambda(lambda x: [x, x + 1]), nn.Lambda(lambda *inputs: {"inputs": inputs}))
    assert net(1) == {"inputs": received}


def test_sigmoid_cross_entropy_is_right_at_zero_and_at_extremes():
    pred = nd.array([0, 200, -200])
    pred.attach_grad()
    with autograd.record():
        loss = gluon.loss.SigmoidBCELoss()(pred, nd.array([1, 0, 0]))
    loss.backward()
    assert loss.asnumpy().tolist() == pytest.approx([np.log(2), 200, 0])
    assert pred.grad.asnumpy().tolist() == pytest.approx([-0.5, 1, 0])


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nn.Conv2D(4, (3, 3, 3)), "Conv2D: kernel_size"),
        (lambda: nn.Conv2D(4, 3, groups=0), "Conv2D: groups"),
        (lambda: nn.MaxPool1D(layout="NCHW"), "MaxPool1D: layout"),
        (lambda: nn.Dropout(1.5), "Dropout: rate"),
        (lambda: nn.Lambda("no_such_operator"), "no_such_operator"),
        (lambda: nn.Dense(2, activaton="relu"), "activaton"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make()
