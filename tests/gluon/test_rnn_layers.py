import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd
from gluonic.base import MXNetError
from gluonic.gluon import rnn

LAYERS = {
    "relu": lambda: rnn.RNN(3, 2),
    "gru": lambda: rnn.GRU(2, 2, bidirectional=True, layout="NTC"),
    "projected": lambda: rnn.LSTM(4, 2, bidirectional=True, projection_size=2),
}
each_api = pytest.mark.parametrize("api", [1, 2])


def ready(block):
    block.initialize(mx.init.Uniform(0.8))
    return block


def noise(*shape):
    return nd.random.uniform(-1, 1, shape)


def assert_close(ours, expected):
    np.testing.assert_allclose(ours.asnumpy(), expected.asnumpy(), rtol=1e-4, atol=1e-5)


def inside(layer, **options):
    net = gluon.nn.HybridSequential(**options)
    with net.name_scope():
        net.add(layer())
    return net


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_and_its_cells_agree_in_values_and_gradients(name):
    layer, x, lengths, found = ready(LAYERS[name]()), noise(3, 3, 2), nd.array([2, 3, 1]), []
    cells = layer._unfuse()
    layer.hybridize()
    x.attach_grad()
    for run in (
        lambda: layer(x, sequence_length=lengths),
        lambda: cells.unroll(3, x, layout=layer._layout, valid_length=lengths)[0],
    ):
        with autograd.record():
            outputs = run()
        outputs.backward(nd.arange(outputs.size).reshape(outputs.shape) / outputs.size)
        found.append([outputs, x.grad.copy(), *(each.grad().copy() for each in layer.collect_params().values())])
    for pair in zip(*found, strict=True):
        assert_close(*pair)


def test_a_flat_layer_unfuses_into_copies():
    mx.set_api(2)
    layer, x = ready(LAYERS["projected"]()), mx.np.ones((2, 1, 3))
    outputs = layer(x)
    assert_close(layer._unfuse().unroll(2, x, layout="TNC", merge_outputs=True)[0], outputs)


@each_api
def test_padding_changes_neither_outputs_nor_states(api):
    mx.set_api(api)
    layer, x = ready(rnn.LSTM(2, bidirectional=True, use_sequence_length=True)), noise(3, 1, 4)
    padded, padded_states = layer(x, layer.begin_state(1), nd.array([2]))
    alone, states = layer(x[:2], layer.begin_state(1), nd.array([2]))
    for pair in zip([padded[:2], padded[2], *padded_states], [alone, nd.zeros((1, 4)), *states], strict=True):
        assert_close(*pair)


def test_the_memory_is_clipped():
    layer = ready(rnn.LSTM(8, state_clip_min=-0.01, state_clip_max=0.02))
    memory = layer(noise(3, 4, 5), layer.begin_state(4))[1][1].asnumpy()
    assert (memory.min(), memory.max()) == pytest.approx((-0.01, 0.02))


@pytest.mark.parametrize("flavour", [nd, mx.np])
def test_states_come_back_only_when_given_compiled_or_not(flavour):
    layer, x = ready(rnn.GRU(2, dtype="float64")), flavour.ones((3, 4, 5), dtype="float64")
    for compiled in (False, True):
        layer.hybridize(compiled)
        alone, (outputs, (state,)) = layer(x), layer(x, layer.begin_state(4)[0])
        assert {(type(each), np.dtype(each.dtype)) for each in (alone, outputs, state)} == {(type(x), np.dtype(float))}
        assert_close(alone[-1], state[0])


def test_dropout_lies_between_layers_and_only_in_training():
    single, double, x = ready(rnn.GRU(8, dropout=0.5)), ready(rnn.GRU(8, 2, dropout=0.5)), noise(2, 4, 3)
    with autograd.train_mode():
        trained = single(x), double(x)
    assert_close(trained[0], single(x))
    assert not np.allclose(trained[1].asnumpy(), double(x).asnumpy())
    assert_close(double(x), double(x))


@each_api
def test_each_kind_of_parameter_has_its_initializer(api):
    mx.set_api(api)
    layer = rnn.LSTM(1, input_size=2, h2h_weight_initializer="ones", i2h_bias_initializer=mx.init.LSTMBias(3))
    layer.initialize(mx.init.Constant(2))
    values = np.concatenate([each.data().asnumpy().ravel() for each in layer.collect_params().values()])
    assert values.tolist() == [2] * 8 + [1] * 4 + [0, 3, 0, 0] + [0] * 4


@each_api
def test_an_exported_layer_serves_other_sizes_and_its_file_loads(api, tmp_path):
    mx.set_api(api)
    net, x = ready(inside(LAYERS["gru"], prefix="net_")), noise(4, 5, 3)
    net.hybridize()
    net(x[:2, :2])
    symbol_file, parameter_file = net.export(tmp_path / "net")
    assert_close(gluon.SymbolBlock.imports(symbol_file, "data", parameter_file)(x), net(x))
    for reader in (1, 2):
        mx.set_api(reader)
        other = inside(LAYERS["gru"], prefix="net_")
        other.load_parameters(parameter_file)
        assert_close(other(x), net(x))


@pytest.mark.parametrize("name", LAYERS)
def test_a_layer_on_symbols_infers_its_parameters(name):
    layer = LAYERS[name]()
    graph, outputs = layer(mx.sym.var("x")), ready(layer)(noise(4, 4, 5))
    shapes, output_shapes, _ = graph.infer_shape(x=(4, 4, 5))
    expected = {"x": (4, 4, 5)} | {key: each.shape for key, each in layer.collect_params().items()}
    assert (dict(zip(graph.list_arguments(), shapes, strict=True)), output_shapes) == (expected, [outputs.shape])


@each_api
def test_layers_share_parameters(api):
    mx.set_api(api)
    first, x = ready(inside(LAYERS["projected"])), noise(2, 1, 3)
    assert_close(inside(LAYERS["projected"]).share_parameters(first.collect_params())(x), first(x))


def test_keys_that_are_the_attributes_load_too():
    source, target, x = ready(inside(LAYERS["gru"])), inside(LAYERS["gru"]), noise(1, 2, 3)
    outputs = source(x)
    target.load_dict({f"0.{name}": each.data() for name, each in source[0]._reg_params.items()})
    assert_close(target(x), outputs)


@pytest.mark.parametrize(
    ("writer", "reader", "named"), [(1, 2, "rnn_param.*\n.*_unfused.0"), (2, 1, "_unfused.0.*\n.*rnn_param")]
)
def test_a_file_of_another_layer_is_refused(writer, reader, named, tmp_path):
    mx.set_api(writer)
    ready(rnn.GRU(2, input_size=3)).save_parameters(tmp_path / "gru")
    mx.set_api(reader)
    with pytest.raises(MXNetError, match=named):
        rnn.LSTM(2).load_parameters(tmp_path / "gru")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: rnn.LSTM(2, layout="NCT"), "use 'TNC' or 'NTC'"),
        (lambda: rnn.RNN(2, activation="sigmoid"), "use 'relu' or 'tanh'"),
        (lambda: rnn.GRU(2, 0), "1 or more"),
        (lambda: rnn.GRU(2, dropout=2), "from 0 to 1"),
        (lambda: ready(rnn.GRU(2))(nd.ones((2, 3))), "three axes TNC"),
        (lambda: ready(rnn.GRU(2, input_size=4))(nd.ones((1, 2, 3))), "with 4 features"),
        (lambda: ready(rnn.GRU(2))([nd.ones((2, 3))]), "one array for all steps"),
        (lambda: ready(rnn.LSTM(2))(nd.ones((1, 1, 1)), nd.ones((1, 1, 2))), "takes 2 states"),
        (lambda: ready(rnn.GRU(2))(nd.ones((1, 1, 1)), nd.ones((1, 3, 2))), r"state has shape \(1, 3, 2\)"),
        (lambda: ready(rnn.GRU(2, use_sequence_length=True))(nd.ones((1, 1, 1))), "pass sequence_length"),
        (lambda: rnn.LSTM(2, state_clip_min=0, state_clip_max=1)._unfuse(), "cannot be unfused"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises((ValueError, TypeError, MXNetError), match=message):
        call()


def test_a_compiled_layer_does_not_copy_its_matrices_into_a_vector():
    layer = ready(rnn.GRU(32, input_size=32))
    layer.hybridize()
    layer(noise(1, 1, 32))
    labels = layer._graphs.latest._function._executables[-1].plan.labels
    assert sum(label.written_bytes for label in labels) < 4 * layer.l0_h2h_weight.data().size
