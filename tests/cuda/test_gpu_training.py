"""Whole programs, on one card and on two, beside the CPU."""

import sys
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd, sym
from gluonic.gluon import nn

DRAWS = np.random.default_rng(0)
IMAGES, LABELS = DRAWS.standard_normal((8, 2, 8, 8), np.float32), np.arange(8, dtype=np.float32) % 3


def cards(count):
    if mx.num_gpus() < count:
        pytest.skip(f"needs {count} GPUs")
    return [mx.gpu(number) for number in range(count)]


def cnn_losses(contexts, **options):
    mx.random.seed(0)
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(2), nn.Dense(3))
    net.initialize(mx.init.Xavier(), contexts)
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    for block in (net, loss):
        block.hybridize()
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05, "momentum": 0.9}, **options)
    parts = list(zip(*(gluon.utils.split_and_load(each, contexts) for each in (IMAGES, LABELS)), strict=True))
    history = []
    for _ in range(6):
        with autograd.record():
            losses = [loss(net(images), labels) for images, labels in parts]
        autograd.backward(losses)
        trainer.step(len(IMAGES))
        history.append(np.concatenate([each.asnumpy() for each in losses]).mean())
    return history


@pytest.mark.parametrize(
    ("count", "options"),
    [(1, {}), (2, {"kvstore": "device"}), (2, {"kvstore": "device", "update_on_kvstore": False})],
    ids=str,
)
def test_a_cnn_trains_to_the_cpus_losses(count, options):
    on_cards, on_cpus = (cnn_losses(each, **options) for each in (cards(count), [*map(mx.cpu, range(count))]))
    np.testing.assert_allclose(on_cards, on_cpus, rtol=1e-4)
    assert on_cards[-1] < on_cards[0] / 2


def test_a_module_fits_on_two_cards():
    def fitted(contexts):
        mx.random.seed(0)
        graph = sym.SoftmaxOutput(sym.FullyConnected(sym.var("data"), num_hidden=3, name="dense"), name="softmax")
        module = mx.mod.Module(graph, context=contexts)
        module.fit(mx.io.NDArrayIter(IMAGES, LABELS, 4), kvstore="device", num_epoch=2)
        return module.get_params()[0]["dense_weight"].asnumpy()

    np.testing.assert_allclose(fitted(cards(2)), fitted(mx.cpu()), atol=1e-6)


def test_a_plan_is_replayed_without_python_for_each_kernel(emulated):
    def python_calls_and_launches(depth):
        net, x, calls = nn.HybridLambda(lambda F, x: deep(F, x, depth)), nd.ones((4, 4), mx.gpu()), []
        net.hybridize()
        net(x), net(x)
        with emulated.launches() as launched:
            sys.setprofile(lambda *event: calls.append(1))
            net(x)
            sys.setprofile(None)
        return len(calls), len(launched)

    def deep(F, x, depth):
        return deep(F, F.softmax(x), depth - 1) if depth else x

    (few_calls, few_launches), (many_calls, many_launches) = map(python_calls_and_launches, (2, 20))
    assert (many_calls, many_launches) == (few_calls, few_launches + 18)


def test_the_benchmarks_run_on_a_card(run_on_gpu):
    program = f"""
    sys.path.append({str(Path(__file__).parents[2] / "benchmarks")!r})
    from contender import Session
    session = Session("gluonic", "gluonic")
    session.start("gpu")
    session.prepare("small_add", 0.001)
    print(session.time() > 0, session.job.step().context)
    """
    assert run_on_gpu(program) == "True gpu(0)"
