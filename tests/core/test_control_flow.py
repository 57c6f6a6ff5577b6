import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd, npx, sym
from gluonic.gluon import nn


class Block(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function, self.dense = function, nn.Dense(2, flatten=False)

    def hybrid_forward(self, F, x, y):
        return self.function(F, self.dense, x, y)


def scan(F, dense, x, y):
    scale = y * 2  # made outside the loop
    outputs, (state, _) = F.contrib.foreach(lambda row, s: (dense(row) * scale, [F.tanh(s[0] + row), s[1]]), x, [y, y])
    return outputs + state


def repeat(F, dense, x, y):
    def step(count, total, ignored):
        return total * 3, [count + 1, dense(total) + x[0], total]

    outputs, (_, total, _) = F.contrib.while_loop(lambda n, *_: n < 2, step, [F.zeros(1), y, y], max_iterations=3)
    return outputs + total


def nested(F, dense, x, y):
    def step(row, state):
        chosen = F.contrib.cond(row.sum() > 0, lambda: row * state, lambda: state - row)
        return dense(chosen), chosen

    return F.contrib.foreach(step, x, y)[0]


def outcome(block):
    x, y = nd.array([[1, 2], [-3, 1], [0.5, 0.5]]), nd.array([0.25, -1])
    x.attach_grad()
    y.attach_grad()
    with autograd.record():
        out = block(x, y)
    out.backward()
    return [array.asnumpy() for array in (out, x.grad, y.grad, *(p.grad() for p in block.collect_params().values()))]


@pytest.mark.parametrize("function", [scan, repeat, nested])
@pytest.mark.filterwarnings("ignore:gluonic can read")
def test_imperative_hybridized_and_exported_agree(function, tmp_path):
    block = Block(function)
    block.initialize()
    block.hybridize()
    compiled = outcome(block)
    symbol_file, params_file = block.export(tmp_path / "loop")
    imported = outcome(gluon.SymbolBlock.imports(symbol_file, ["data0", "data1"], params_file))
    block.hybridize(False)
    for plain, *others in zip(outcome(block), compiled, imported, strict=True):
        assert plain.any()
        np.testing.assert_allclose(others, [plain] * 2, rtol=1e-5)


def test_values():
    sums, last = nd.contrib.foreach(lambda row, total: (row + total, row + total), nd.arange(4), nd.zeros(1))
    assert (sums.tolist(), last.item()) == ([[0], [1], [3], [6]], 6)
    for limit, expected in ((5, [[1], [2], [4], [0]]), (0, [[0]] * 4)):
        doubled, _ = sym.contrib.while_loop(lambda v, n=limit: v < n, lambda v: (v, v * 2), sym.var("v"), 4)
        assert doubled.eval(v=nd.ones(1))[0].tolist() == expected
    assert npx.cond(lambda v: v > 0, lambda v: v * 2, lambda v: -v, mx.np.array(-3)).item() == 3


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_loop_that_returns_its_variable_has_a_gradient(hybridized):
    block = nn.HybridLambda(
        lambda F, x: F.contrib.while_loop(lambda v: (v < 100).prod(), lambda v: (v, v), [x], max_iterations=3)[0]
    )
    block.hybridize(hybridized)
    x = nd.array([1])
    x.attach_grad()
    with autograd.record():
        y = block(x)
    y.backward()
    assert x.grad.item() == 3


def test_states_inside_a_loop_are_auxiliary():
    outputs, _ = sym.contrib.foreach(lambda row, _: (sym.BatchNorm(row, name="bn"), []), sym.var("x"), [])
    assert outputs.list_auxiliary_states() == ["bn_moving_mean", "bn_moving_var"]
    assert outputs.infer_shape(x=(5, 4, 3))[1:] == ([(5, 4, 3)], [(3,), (3,)])


def test_mistakes_are_named():
    with pytest.raises(ValueError, match="max_iterations"):
        nd.contrib.while_loop(lambda v: True, lambda v: (v, v), nd.ones(1))
    with pytest.raises(ValueError, match="1 states, but returned 2"):
        sym.contrib.foreach(lambda row, state: (row, [state, state]), sym.var("x"), sym.var("s"))
    with pytest.raises(ValueError, match="equally long"):
        nd.contrib.foreach(lambda rows, state: (rows, state), [nd.ones(2), nd.ones(3)], [])
