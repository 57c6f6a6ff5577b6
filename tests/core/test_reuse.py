"""Nodes of one kind share what their operator's body made. That must never show in a result."""

import numpy as np

import gluonic as mx
from gluonic import autograd, gluon, nd, sym
from gluonic._operators.registry import OPERATORS
from gluonic.gluon import nn


def evaluated(outputs, **arrays):
    return [array.asnumpy() for array in sym.Group(outputs).eval(mx.cpu(), **arrays)]


def test_a_repeated_layer_runs_its_body_once_for_each_shape(monkeypatch):
    operator, shapes = OPERATORS["LeakyReLU"], []
    body, y = operator.body, sym.var("x")
    for _ in range(5):
        y = sym.LeakyReLU(y, slope=0.4375)
    monkeypatch.setattr(operator, "body", lambda x, *rest, **how: shapes.append(x.shape) or body(x, *rest, **how))
    for size in (3, 4, 3):
        np.testing.assert_allclose(evaluated([y], x=-nd.ones(size))[0], [-(0.4375**5)] * size, rtol=1e-6)
    assert shapes.count((3,)) == shapes.count((4,)) == 1


def test_each_node_draws_random_numbers_of_its_own():
    x = sym.var("x")
    first, second = evaluated([sym.Dropout(x, 0.5, mode="always") for _ in range(2)], x=nd.ones(200))
    assert not np.array_equal(first, second)


def test_attributes_that_only_compare_equal_make_different_kinds():
    x = sym.var("x")
    plus, minus = evaluated([x * 0.0, x * -0.0], x=nd.ones(1))
    assert (np.signbit(plus[0]), np.signbit(minus[0])) == (False, True)


def test_each_of_two_like_layers_updates_its_own_state_in_training_only():
    def statistics(hybridized):
        net = nn.HybridSequential()
        net.add(nn.BatchNorm(), nn.BatchNorm())
        net.initialize()
        net.hybridize(hybridized)
        for mode in (autograd.predict_mode, autograd.train_mode, autograd.predict_mode):
            with mode():
                net(nd.arange(12).reshape(4, 3))
        return [[state.data().asnumpy() for state in (norm.running_mean, norm.running_var)] for norm in net]

    np.testing.assert_allclose(statistics(True), statistics(False), atol=1e-6)


def test_backward_from_some_of_the_outputs_then_from_all():
    class Both(gluon.HybridBlock):
        def hybrid_forward(self, F, x):
            return F.square(x), F.exp(x)

    net, x = Both(), nd.array([1.0, 2.0])
    net.hybridize()
    x.attach_grad()
    for count, expected in ((1, [2, 4]), (2, [2 + np.e, 4 + np.e**2])):
        with autograd.record():
            outputs = net(x)
        autograd.backward(list(outputs[:count]))
        np.testing.assert_allclose(x.grad.asnumpy(), expected, rtol=1e-6)
