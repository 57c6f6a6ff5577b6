import copy
import pickle

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd
from gluonic.gluon import rnn
from gluonic.gluon.rnn.rnn_cell import dynamic_unroll


def stack(*cells, kind=rnn.HybridSequentialRNNCell):
    made = kind()
    made.add(*cells)
    return made


CELLS = {
    "lstm": lambda: rnn.LSTMCell(3),
    "projected": lambda: rnn.LSTMPCell(4, 2),
    "both ways": lambda: rnn.ResidualCell(rnn.BidirectionalCell(rnn.GRUCell(1), rnn.RNNCell(2))),
    "stack": lambda: stack(rnn.BidirectionalCell(rnn.RNNCell(2), rnn.RNNCell(2)), rnn.DropoutCell(0), rnn.GRUCell(3)),
}


def ready(block):
    block.initialize(mx.init.Uniform(0.8))
    return block


def noise(*shape):
    return nd.random.uniform(-1, 1, shape)


def assert_close(ours, expected):
    if isinstance(ours, list | tuple):
        for pair in zip(ours, expected, strict=True):
            assert_close(*pair)
    else:
        np.testing.assert_allclose(ours.asnumpy(), expected.asnumpy(), rtol=1e-4, atol=1e-5)


class Unrolled(gluon.HybridBlock):
    def __init__(self, cell, steps, **options):
        super().__init__()
        self.cell, self.steps, self.options = cell, steps, options

    def run(self, x, lengths):
        if self.steps is None:
            return dynamic_unroll(self.cell, x, None, layout="NTC", valid_length=lengths, **self.options)
        return self.cell.unroll(self.steps, x, merge_outputs=True, valid_length=lengths)


class InStyle1(Unrolled):
    def hybrid_forward(self, F, x, lengths=None):
        return self.run(x, lengths)


class InStyle2(Unrolled):
    def forward(self, x, lengths=None):
        return self.run(x, lengths)


def with_gradients(net, x, *args):
    x.attach_grad()
    with autograd.record():
        outputs, states = net(x, *args)
        loss = sum((each * each).sum() for each in (outputs, *states))
    loss.backward()
    return [outputs, *states, x.grad.copy(), *(p.grad().copy() for p in net.collect_params().values())]


@pytest.mark.parametrize("name", CELLS)
def test_padding_changes_neither_outputs_nor_states(name):
    cell, x = ready(CELLS[name]()), noise(3, 3, 3)
    outputs, states = cell.unroll(3, x.swapaxes(0, 1), layout="TNC", valid_length=nd.array([2, 3, 0], dtype="int32"))
    alone, alone_states = cell.unroll(2, [x[:1, 0], x[:1, 1]], merge_outputs=True)
    assert_close([outputs[:2, 0], *(state[:1] for state in states)], [alone[0], *alone_states])
    for untouched in (outputs[2, 0], outputs[:, 2], *(state[2] for state in states)):
        assert not untouched.asnumpy().any()


@pytest.mark.parametrize(("name", "style"), [*zip(CELLS, [InStyle1, InStyle2] * 2, strict=True)])
def test_an_unrolled_graph_deduces_its_sizes_and_exports_for_any_batch_size(name, style, tmp_path):
    net, x, lengths = ready(style(CELLS[name](), 2)), noise(2, 2, 3), nd.array([1, 2])
    inputs = [each.as_np_ndarray() if style is InStyle2 else each for each in (x, lengths)]
    net.hybridize()
    compiled = with_gradients(net, *inputs)
    assert {type(each) for each in compiled} == {type(inputs[0])}
    symbol_file, parameter_file = net.export(tmp_path / "net")
    net.hybridize(False)
    assert_close(compiled, with_gradients(net, *inputs))
    imported = gluon.SymbolBlock.imports(symbol_file, ["data0", "data1"], parameter_file)
    assert_close(imported(x[:1], lengths[:1])[0], compiled[0][:1])


@pytest.mark.parametrize(("style", "lengths"), [(InStyle1, [2, 0, 3]), (InStyle2, [2, 0, 3]), (InStyle1, None)])
def test_dynamic_unroll_is_unroll_for_any_length(style, lengths):
    cell, x, lengths = ready(rnn.LSTMCell(2)), noise(3, 3, 4), lengths and nd.array(lengths)
    x = x.as_np_ndarray() if style is InStyle2 else x
    looped = style(cell, None)
    looped.hybridize()
    compiled = with_gradients(looped, x, lengths)
    assert looped(noise(3, 5, 4), lengths)[0].shape == (3, 5, 2)
    looped.hybridize(False)
    assert_close(compiled, with_gradients(style(cell, 3), x, lengths))
    assert_close(compiled, with_gradients(looped, x, lengths))


@pytest.mark.parametrize("merged", [None, False, True])
@pytest.mark.parametrize("steps", [1, 2])
def test_outputs_take_the_form_asked_for(merged, steps):
    cell = ready(rnn.RNNCell(4))
    for inputs in (noise(2, steps, 3), [noise(2, 3)] * steps):
        outputs, _ = cell.unroll(steps, inputs, merge_outputs=merged)
        assert outputs.shape == (2, steps, 4) if merged else [each.shape for each in outputs] == [(2, 4)] * steps


def test_symbols_have_mxnets_names_and_infer_their_shapes():
    cell = rnn.BidirectionalCell(rnn.LSTMCell(2, prefix="l_"), rnn.GRUCell(3, prefix="r_"))
    outputs, states = cell.unroll(2, mx.sym.var("x"))
    graph = mx.sym.Group([*outputs, *states])
    names = ["bi_t0", "bi_t1", "l_t1_out", "l_t1_state", "r_t1_out"]
    assert graph.list_outputs() == [f"{name}_output" for name in names]
    assert graph.infer_shape(x=(7, 2, 4))[1] == [(7, 5), (7, 5), (7, 2), (7, 2), (7, 3)]


def test_states_of_an_open_batch_size_serve_a_graph():
    class Net(gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.cell = stack(rnn.LSTMCell(2), rnn.GRUCell(3))

        def hybrid_forward(self, F, x):
            return self.cell(x, self.cell.begin_state(func=F.zeros))[0]

    net, x = ready(Net()), noise(5, 4)
    net.hybridize()
    assert_close(net(x), net.cell(x, net.cell.begin_state(5))[0])


class Echo(rnn.HybridRecurrentCell):
    """Gives its input, and counts the steps in its state. It is in the style of 2.0."""

    def state_info(self, batch_size=0):
        return [{"shape": (batch_size, 64), "__layout__": "NC"}]

    def forward(self, inputs, states):
        return self._get_activation(inputs, "relu"), [states[0] + 1]


@pytest.mark.parametrize("compiled", ["nothing", "cell", "network"])
@pytest.mark.parametrize("chances", [(0.5, 0, 0), (0, 0, 0.5), (0.5, 0.5, 0.5)])
def test_variational_masks_last_for_one_sequence(chances, compiled):
    net, x = InStyle1(stack(rnn.VariationalDropoutCell(Echo(), *chances)), 3), nd.ones((2, 3, 64))
    (net if compiled == "network" else net.cell).hybridize(compiled != "nothing")
    with autograd.train_mode():
        (first, (count,)), (second, _) = net(x), net(x)
    first = first.asnumpy()
    assert (first == first[:, :1]).all() and 0.1 < (first == 0).mean() < 0.9 and (first != second.asnumpy()).any()
    assert set(count.asnumpy().flat) == ({1, 7} if chances[1] else {3})
    assert_close(net(x)[0], x)


def test_compiled_single_steps_keep_their_mask_until_reset():
    cell, x = stack(rnn.VariationalDropoutCell(Echo(), drop_inputs=0.5)), nd.ones((1, 64))
    cell.hybridize()
    with autograd.train_mode():
        first, second = (cell(x, cell.begin_state(1))[0].asnumpy() for _ in range(2))
        cell.reset()
        assert (first == second).all() and (first != cell(x, cell.begin_state(1))[0].asnumpy()).any()


@pytest.mark.parametrize("compiled", ["cell", "network"])
def test_zoneout_repeats_last_values(compiled):
    net = InStyle1(rnn.ZoneoutCell(Echo(), 0.5, 0.5), 2)
    (net if compiled == "network" else net.cell).hybridize()
    x = nd.arange(1, 3).reshape(1, 2, 1).broadcast_to((4, 2, 64))
    with autograd.train_mode():
        outputs, (count,) = net(x)
    pairs = set(zip(outputs.asnumpy()[:, 0].flat, outputs.asnumpy()[:, 1].flat, strict=True))
    assert pairs == {(0, 0), (1, 1), (0, 2), (1, 2)} and set(count.asnumpy().flat) == {0, 1, 2}
    assert_close(net(x)[0], x)
    assert_close(pickle.loads(pickle.dumps(net))(x)[0], x)


def test_dynamic_unroll_drops_alike_in_every_step():
    with autograd.train_mode():
        outputs = InStyle1(Echo(), None, drop_inputs=0.5, drop_outputs=0.5)(nd.ones((2, 3, 64)))[0].asnumpy()
    assert (outputs == outputs[:, :1]).all() and set(outputs.flat) == {0, 4}


def test_channels_last_convolutions_give_the_same():
    first = ready(rnn.Conv2DGRUCell((0, 4, 5), 3, 2, 3))
    last, x = ready(rnn.Conv2DGRUCell((4, 5, 0), 3, 2, 3, conv_layout="NHWC")), noise(2, 2, 2, 4, 5)
    expected = first.unroll(2, x, merge_outputs=True)[0]
    for source, target in zip(first.params.values(), last.params.values(), strict=True):
        target.set_data(nd.moveaxis(source.data(), 1, -1) if len(source.shape) > 1 else source.data())
    assert_close(last.unroll(2, nd.moveaxis(x, 2, -1), merge_outputs=True)[0], nd.moveaxis(expected, 2, -1))


def test_2_0_infers_the_sizes_of_unlike_cells_before_any_call():
    cell = stack(CELLS["stack"](), rnn.ZoneoutCell(rnn.LSTMPCell(5, 2)), rnn.RNNCell(1), kind=rnn.SequentialRNNCell)
    cell.infer_shape(0, mx.np.ones((1, 9, 6)), False)
    cell.initialize()
    assert [each.data().shape[1] for each in cell.collect_params(".*i2h_weight").values()] == [6, 6, 4, 3, 2]


def test_2_0_gives_the_activations_by_position():
    cell = rnn.GRUCell(2, None, None, "zeros", "zeros", 3, "relu", "tanh")
    assert (cell.prefix, cell._activation, cell._recurrent_activation) == ("gru0_", "relu", "tanh")


def test_first_states_follow_the_function_the_device_and_a_cast():
    cell = rnn.ResidualCell(rnn.LSTMCell(2, activation=gluon.nn.LeakyReLU(0.1)))
    cell.initialize(ctx=mx.cpu(1))
    cell.cast("float64")
    assert copy.deepcopy(cell).unroll(1, nd.ones((1, 1, 2), mx.cpu(1), "float64"))[1][0].context == mx.cpu(1)
    for func, place in [(nd.ones, "ctx"), (mx.np.ones, "device"), (nd.random.uniform, "ctx"), (nd.zeros, "device")]:
        states = cell.begin_state(batch_size=3, func=func, **{place: mx.cpu(1)})
        assert [(each.shape, each.dtype, each.context) for each in states] == [((3, 2), np.float64, mx.cpu(1))] * 2
    assert cell.begin_state(func=mx.sym.var)[0].attr("__layout__") == "NC"
    assert cell.begin_state(3)[0].shape == (3, 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ready(rnn.RNNCell(2)).unroll(3, nd.ones((1, 2, 1))), r"length is 3, .* shape \(1, 2, 1\)"),
        (lambda: ready(rnn.RNNCell(2)).unroll(3, [nd.ones((1, 1))]), "a list of 1"),
        (lambda: ready(rnn.RNNCell(2)).unroll(1, np.ones((1, 1, 1))), "not ndarray"),
        (lambda: ready(rnn.RNNCell(2)).unroll(1, nd.ones((1, 1, 1)), layout="NC"), "needs a T"),
        (
            lambda: ready(rnn.RNNCell(2)).unroll(1, nd.ones((1, 1, 1)), valid_length=nd.array([2]))[1][0].asnumpy(),
            "range",
        ),
        (lambda: ready(rnn.LSTMCell(2))(nd.ones((1, 1)), [nd.ones((1, 2))]), "2 states as a list"),
        (lambda: ready(stack(rnn.LSTMCell(2)))(nd.ones((1, 1)), []), "2 states as one list"),
        (lambda: CELLS["both ways"]()(nd.ones((1, 1)), []), "use unroll"),
        (lambda: rnn.ZoneoutCell(CELLS["stack"]()), "needs single steps"),
        (lambda: rnn.DropoutCell(1.5), "from 0 to 1"),
        (lambda: rnn.GRUCell(0), "at least one hidden unit"),
        (lambda: stack(rnn.LSTM(2)), "not a LSTM"),
        (lambda: rnn.Conv1DRNNCell((1, 4), 1, 3, 2), "only odd sizes"),
        (lambda: rnn.Conv1DRNNCell((1, 2), 1, 3, 3), "does not fit"),
        (lambda: rnn.Conv2DRNNCell((1, 4), 1, 3, 3), "give CHW"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, RuntimeError), match=message):
        call()
