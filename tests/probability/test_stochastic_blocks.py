import copy

import pytest
from numpy.testing import assert_allclose

from gluonic import autograd, gluon, np
from gluonic.gluon import nn
from gluonic.gluon import probability as mgp

both_modes = pytest.mark.parametrize("hybridize", [False, True])


class Latent(mgp.StochasticBlock):
    def __init__(self):
        super().__init__()
        self.encode = nn.Dense(2, weight_initializer="ones")

    @mgp.StochasticBlock.collectLoss
    def forward(self, x):
        posterior = mgp.Normal(self.encode(x), 1)
        self.add_loss(mgp.kl_divergence(posterior, mgp.Normal()).sum(1))
        return posterior.sample()


class Doubling(mgp.StochasticBlock):
    @mgp.StochasticBlock.collectLoss
    def hybrid_forward(self, F, x):
        self.add_loss(x)
        self.add_loss(x + 1)
        return 2 * x


@both_modes
def test_losses_are_those_of_the_latest_call_and_have_gradients(hybridize):
    net, seen = Latent(), []
    net.initialize()
    net.hybridize(hybridize)
    net.register_forward_hook(lambda block, inputs, output: seen.append(output.shape))
    for value in (1, 2):
        with autograd.record():
            net(np.full((4, 3), value, "float32"))
        (loss,) = net.losses
        loss.backward()
        assert loss.tolist() == [9 * value**2] * 4
        assert net.encode.bias.grad().asnumpy().tolist() == [12 * value] * 2
    assert seen == [(4, 2)] * 2


@both_modes
def test_a_sequence_lists_the_losses_of_each_stochastic_child(hybridize):
    net, twice = mgp.StochasticSequential(), Doubling()
    net.add(twice, nn.Activation("relu"), twice)
    net.hybridize(hybridize)
    for block in (net, net, None):
        block = block or copy.deepcopy(net)
        assert block(np.array([3])).item() == 12
        assert [[loss.item() for loss in losses] for losses in block.losses] == [[3, 4], [6, 7]]
    assert len(net) == 3 and net[0] is twice and isinstance(net[1:], mgp.StochasticSequential)


def test_an_export_gives_the_losses_last_for_any_batch_size(tmp_path):
    net = Latent()
    net.initialize()
    net.hybridize()
    net(np.ones((4, 3)))
    symbol_file, params_file = net.export(tmp_path / "latent")
    sample, loss = gluon.SymbolBlock.imports(symbol_file, "data", params_file)(np.ones((5, 3)))
    assert sample.shape == (5, 2) and len(set(sample.asnumpy().ravel())) == 10
    assert_allclose(loss, [9] * 5)


@both_modes
@pytest.mark.parametrize("adds_loss", [False, True])
def test_forward_must_be_decorated(hybridize, adds_loss):
    class Plain(mgp.StochasticBlock):
        def forward(self, x):
            if adds_loss:
                self.add_loss(x)
            return x + 1

    net = Plain()
    net.hybridize(hybridize)
    with pytest.raises(ValueError, match=r"Plain must decorate.*collectLoss"):
        net(np.ones(2))
