import gc

import numpy as onp
import pytest

import gluonic as mx
from gluonic import autograd, nd, np
from gluonic._ext import pool


def variable(values, grad_req="write"):
    x = nd.array(values)
    x.attach_grad(grad_req)
    return x


def test_scopes_nest_and_restore():
    def state():
        return autograd.is_recording(), autograd.is_training()

    with autograd.record():
        assert state() == (True, True)
        with autograd.pause():
            assert state() == (False, False)
            with autograd.train_mode():
                assert state() == (False, True)
        with autograd.predict_mode():
            assert state() == (True, False)
    assert state() == (False, False)


@pytest.mark.parametrize(("grad_req", "expected"), [("write", [15, 15]), ("add", [15, 30])])
def test_a_variable_used_many_times(grad_req, expected):
    w = variable([1], grad_req)
    for total in expected:
        with autograd.record():
            y = sum(w * k for k in range(1, 6))
        y.backward()
        assert w.grad.item() == total


def test_null_and_unreached_variables():
    frozen, blocked, unused, used = variable([1], "null"), variable([1]), variable([1]), variable([2])
    blocked.grad[:] = unused.grad[:] = 7
    with autograd.record():
        y = frozen * used * nd.stop_gradient(blocked) + unused.detach()
    y.backward()
    assert (frozen.grad, blocked.grad.item(), unused.grad.item(), used.grad.item()) == (None, 0, 7, 1)
    assert (unused._fresh_grad, used._fresh_grad) == (False, True)


def test_head_gradients():
    x = variable([[1, 2], [3, 4]])
    with autograd.record():
        y, z = x * x, x * 3
    autograd.backward([y, z], [nd.full((2, 2), 2, dtype="float64"), None], retain_graph=True)
    assert x.grad.tolist() == [[7, 11], [15, 19]]
    with pytest.raises(mx.MXNetError, match=r"\(2, 2\).*\(1,\)"):
        y.backward(nd.array([2]))


def test_a_graph_is_freed_unless_retained():
    x = variable([1])
    with autograd.record():
        shared = x * 2
        first, second = shared * 3, shared * 4
    first.backward()
    for head in (first, second):
        with pytest.raises(mx.MXNetError, match="retain_graph"):
            head.backward()
    with autograd.record():
        again = shared * x  # what is left of an old graph is a constant, as a recurrent state is
    again.backward()
    assert x.grad.item() == 2


def test_backward_needs_a_recording():
    with pytest.raises(mx.MXNetError, match=r"autograd.record\(\)"):
        (variable([1]) * 2).backward()


def test_writes_to_recorded_arrays_are_refused():
    x = variable([1])
    with autograd.record():
        y = x * 2
        for write in (lambda: y.__iadd__(1), lambda: x.__setitem__(0, 1), lambda: nd.exp(x, out=y)):
            with pytest.raises(mx.MXNetError, match="recording"):
                write()


def test_a_recorded_write_keeps_what_its_gradient_needs():
    w, x = variable([2]), nd.array([5])
    with autograd.record():
        x *= w
    x.backward()
    assert (x.item(), w.grad.item()) == (10, 5)


def test_product_at_zero():
    for flavour in (nd, np):
        x = flavour.array([3, 0, 5])
        x.attach_grad()
        with autograd.record():
            y = x.prod()
        y.backward()
        assert x.grad.tolist() == [0, 15, 0]


def test_gradients_at_ties_and_kinks():
    def gradient(function, values):
        x = variable(values)
        with autograd.record():
            y = function(x)
        y.backward()
        return x.grad.tolist()

    assert gradient(nd.max, [2, 2, 1]) == [1, 1, 0]
    assert gradient(lambda x: nd.maximum(x, nd.ones(2)) + 2 * nd.maximum(nd.ones(2), x), [1, 2]) == [1, 3]
    assert gradient(lambda x: nd.Pooling(x, kernel=3), [[[2, 2, 1]]]) == [[[1, 0, 0]]]
    assert gradient(nd.relu, [0]) == gradient(nd.abs, [0]) == [0]
    assert gradient(nd.LeakyReLU, [0]) == [0.25]
    assert gradient(lambda x: x.clip(0, 1), [0, 1, 2]) == [1, 1, 0]
    assert gradient(lambda x: nd.LeakyReLU(x, act_type="elu"), [1000]) == [1]


def test_gradient_penalty_through_a_convolution():
    x, w = variable(onp.ones((1, 1, 3, 3))), variable(onp.ones((1, 1, 2, 2)))
    with autograd.record():
        y = nd.Convolution(x, w, kernel=(2, 2), num_filter=1, no_bias=True)
        (g,) = autograd.grad(y, [x], create_graph=True)
        penalty = (g * g).sum()
    penalty.backward()
    assert w.grad.reshape(-1).tolist() == [18] * 4


def test_derivatives_of_any_order():
    x = variable([0.5])
    found = []
    with autograd.record():
        y = nd.sin(x) + nd.exp(2 * x)
        for _ in range(4):
            y = autograd.grad(y, x, create_graph=True)[0]
            found.append(y.item())
    assert found == pytest.approx([onp.sin(0.5 + n * onp.pi / 2) + 2**n * onp.e for n in range(1, 5)], rel=1e-6)
    assert x.grad.item() == 0


def test_grad_of_an_intermediate():
    x = variable([3])
    with autograd.record():
        middle = x * 2
        y = middle * middle
    assert [g.item() for g in autograd.grad(y, [middle, x])] == [12, 24]


def test_dropout_uses_one_mask_for_every_order():
    x = variable(onp.ones(100))
    with autograd.record():
        y = nd.Dropout(x * x, p=0.5)
        g = autograd.grad(y, x, create_graph=True)[0]
    g.backward()
    assert g.tolist() == x.grad.tolist() == (2 * y).tolist()
    assert 0 < y.sum().item() < 200


def test_batch_norm_in_prediction_mode():
    x = variable([[1], [5]])
    gamma, beta, mean, var = (nd.array([value]) for value in (3, 0, 1, 4))
    with autograd.record(train_mode=False):
        y = nd.BatchNorm(x, gamma, beta, mean, var, eps=0, fix_gamma=False)
    y.backward(train_mode=False)
    assert (x.grad.tolist(), mean.item(), var.item()) == ([[1.5], [1.5]], 1, 4)


@pytest.mark.parametrize(("api", "expected"), [(1, 0), (2, 24)])
def test_attach_grad_on_an_intermediate(api, expected):
    mx.set_api(api)
    x = variable([3])
    with autograd.record():
        middle = x * 2
        middle.attach_grad()
        y = middle * middle
    y.backward()
    assert (middle.grad.item(), x.grad.item()) == (12, expected)


def test_api_2_keeps_the_gradient_of_an_intermediate_marked_afterwards():
    mx.set_api(2)
    x = variable([3])
    with autograd.record():
        middle = x * 2
        y = middle * middle
    middle.attach_grad("add")
    y.backward(retain_graph=True)
    assert (middle.grad.item(), x.grad.item()) == (12, 24)
    middle.drop_grad()
    y.backward()
    assert (middle.grad, x.grad.item()) == (None, 24)


def test_flavours_share_the_tape():
    x = variable([2])
    with autograd.record():
        y = np.square(x.as_np_ndarray()).as_nd_ndarray()
    y.backward()
    assert x.grad.item() == x.as_np_ndarray().grad.item() == 4


class ProductAndSum(autograd.Function):
    def forward(self, a, b):
        self.save_for_backward(a, b)
        return a * b, a + b

    def backward(self, dproduct, dsum):
        a, b = self.saved_tensors
        return dproduct * b + dsum, dproduct * a + dsum


def test_function():
    a, b = variable([2]), variable([5])
    function = ProductAndSum()
    with autograd.record():
        y = function(a * 1, b)[0] * 3
    y.backward()
    assert (a.grad.item(), b.grad.item()) == (15, 6)
    with pytest.raises(mx.MXNetError, match="instance of its own"):
        function(a, b)


def test_a_function_that_returns_a_wrong_shape_is_named():
    class Broken(ProductAndSum):
        def backward(self, dproduct, dsum):
            return dproduct, nd.ones(3)

    with autograd.record():
        y = Broken()(variable([2]), variable([5]))[0]
    with pytest.raises(mx.MXNetError, match=r"Broken.backward.*\(3,\)"):
        y.backward()
    assert not autograd.is_training()


def test_a_long_tape_needs_no_recursion_to_run_or_to_free():
    x = variable([1])
    for differentiate in (False, True):
        y = x
        with autograd.record():
            for _ in range(200_000):
                y = y + 0
        if differentiate:
            y.backward()
    assert x.grad.item() == 1


def test_the_tape_frees_its_arrays_without_the_collector():
    x = variable(onp.ones(10_000))
    gc.collect()
    gc.disable()
    try:
        before = pool.statistics()[0]
        with autograd.record():
            y = nd.exp(nd.tanh(x))
        del y
        assert pool.statistics()[0] == before
    finally:
        gc.enable()


def test_the_recording_as_a_symbol():
    x, block = variable([[1, 2]]), mx.gluon.nn.HybridLambda(lambda F, x: F.relu(x - 3))
    block.hybridize()
    with autograd.record():
        y = block(nd.clip(x * x + nd.ones(1), 0, a_max=4.5)).sum(axis=1)
    recorded = autograd.get_symbol(y)
    assert recorded.list_arguments() == ["var0", "var1"]
    assert recorded.eval(var0=x, var1=nd.ones(1))[0].tolist() == y.tolist() == [1.5]


def test_a_recorded_reshape_is_a_view_with_gradients_of_any_order():
    x, head = nd.arange(6), nd.ones((2, 3))
    x.attach_grad()
    with autograd.record():
        square = x.reshape(2, 3)
        (slope,) = autograd.grad(square**3, [x], create_graph=True)
        (passed,) = autograd.grad(x.reshape(2, 3), [x], head)
    assert autograd.get_symbol(square).infer_shape((6,))[1] == [(2, 3)]
    slope.backward()
    assert x.grad.tolist() == [6 * value for value in range(6)]
    x[0], passed[:] = 9, 0
    assert (square[0, 0].item(), head.min().item()) == (9, 1)
