"""Converting models to mixed precision."""

import copy
import json

import numpy as np
import pytest

import gluonic as mx
from gluonic import amp, gluon, nd, sym
from gluonic.gluon import nn

HALVES = pytest.mark.parametrize("half", ["float16", "bfloat16"])


def kind(array):
    return np.dtype(array.dtype).name


def casts(graph):
    found = json.loads(graph.tojson(remove_amp_cast=False))["nodes"]
    return {(found[n["inputs"][0][0]]["name"], n["attrs"]["dtype"]) for n in found if n["op"] == "amp_cast"}


def assert_close(got, wanted, half="float16"):
    """Equal but for a few roundings to half precision, of which there must be some."""
    assert kind(got) == "float32"
    error = np.abs(got.asnumpy() - wanted.asnumpy()).max() / np.abs(wanted.asnumpy()).max()
    assert 0 < error < (2**-8 if half == "float16" else 2**-5)


def classifier():
    conv = sym.Convolution(sym.var("data"), kernel=(3, 3), num_filter=4, name="conv")
    hidden = sym.relu(sym.BatchNorm(conv, name="norm"), name="relu")
    return sym.SoftmaxOutput(sym.FullyConnected(hidden, num_hidden=3, name="fc"), name="softmax")


def module_of(graph, *params):
    module = mx.mod.Module(graph)
    module.bind([["data", (2, 2, 5, 5)]], [["softmax_label", (2,)]])
    module.set_params(*params) if params else module.init_params(mx.init.Xavier())
    return module


def test_casts_go_where_the_dtype_changes():
    first = {(name, "float16") for name in ("data", "conv_weight", "conv_bias")}
    last = {("fc_weight", "float16"), ("fc_bias", "float16"), ("fc", "float32")}
    converted = amp.convert_symbol(classifier())
    assert casts(converted) == casts(copy.deepcopy(converted)) == casts(amp.convert_symbol(converted)) == first | last
    assert converted.list_inputs() == classifier().list_inputs()
    assert casts(sym.load_json(converted.tojson())) == set()
    assert casts(amp.convert_symbol(classifier(), excluded_sym_names=["fc"])) == first | {("relu", "float32")}
    assert casts(amp.convert_symbol(classifier(), fp32_ops=["FullyConnected"])) == first | {("relu", "float32")}


@HALVES
@pytest.mark.parametrize(
    ("options", "narrowed"),
    [
        ({}, set()),
        ({"cast_optional_params": True}, {"conv", "fc"}),
        ({"target_dtype_ops": ["Convolution"]}, {"fc"}),  # as in MXNet, a layer in no list follows its data
        ({"fp32_ops": ["SoftmaxOutput", "FullyConnected"], "cast_optional_params": True}, {"conv"}),
    ],
)
def test_a_model_converts_and_survives_a_checkpoint(half, options, narrowed, tmp_path):
    original, batch = module_of(classifier()), nd.random.normal(shape=(2, 2, 5, 5))
    module = module_of(*amp.convert_model(original.symbol, *original.get_params(), half, **options))
    arrays = module._arg_params | module._aux_params
    assert {name for name in arrays if kind(arrays[name]) == half} == {
        f"{layer}_{role}" for layer in narrowed for role in ("weight", "bias")
    }
    assert_close(module.predict(batch), original.predict(batch), half)
    module.save_checkpoint(tmp_path / "net", 0, remove_amp_cast=False)
    reloaded = module_of(*mx.model.load_checkpoint(tmp_path / "net", 0))
    np.testing.assert_array_equal(reloaded.predict(batch).asnumpy(), module.predict(batch).asnumpy())


def test_a_variable_is_narrowed_only_if_every_use_allows_it():
    x, w = sym.var("x"), sym.var("w")
    layer = sym.FullyConnected(x, w, num_hidden=2, no_bias=True)
    for graph, wanted in ((layer, np.float16), (layer + w, np.float32), (sym.Group([layer, w]), np.float32)):
        converted = amp.convert_symbol(graph, data_names=["x"], cast_optional_params=True)
        assert converted.infer_type()[0] == [np.float32, wanted]


class Tagger(gluon.HybridBlock):
    def __init__(self):
        super().__init__()
        self.embed, self.lstm, self.out = nn.Embedding(3000, 4), gluon.rnn.LSTM(4), nn.Dense(3, flatten=False)

    def hybrid_forward(self, F, words):
        hidden = self.lstm(self.embed(words))
        steps, _ = F.contrib.foreach(lambda row, state: (self.out(row + state), row), hidden, hidden[0:1].squeeze(0))
        return steps, [hidden, words * 2]


@HALVES
@pytest.mark.parametrize("narrows", [False, True])
def test_a_block_converts_with_its_loops_and_nested_outputs(half, narrows, tmp_path):
    net, words = Tagger(), nd.array([[2999, 1], [2049, 7]], dtype="int32")
    net.initialize(mx.init.Uniform(1))
    net.hybridize()
    steps, (hidden, _) = net(words)
    converted = amp.convert_hybrid_block(net, half, ctx=mx.cpu(), cast_optional_params=narrows)
    new_steps, (new_hidden, doubled) = converted.forward(words)
    assert_close(new_steps, steps, half), assert_close(new_hidden, hidden, half)
    assert doubled.asnumpy().tolist() == [[5998, 2], [4098, 14]]
    assert {kind(parameter.data()) for parameter in net.collect_params().values()} == {"float32"}
    files = converted.export(tmp_path / "net", remove_amp_cast=False)
    again = gluon.SymbolBlock.imports(files[0], "data", files[1])(words)[0]
    np.testing.assert_array_equal(again.asnumpy(), new_steps.asnumpy())


def test_a_block_that_ran_under_amp_exports_and_converts_by_the_new_lists(tmp_path):
    net, x = nn.Dense(3, prefix="fc_"), nd.random.normal(shape=(2, 8))
    net.initialize()
    net.hybridize()
    wanted = net(x)
    with amp.autocast():
        mixed = net(x)
        for removes, expected in ((True, wanted), (False, mixed)):
            files = net.export(tmp_path / "net", remove_amp_cast=removes)
            np.testing.assert_array_equal(gluon.SymbolBlock.imports(files[0], "data", files[1])(x), expected.asnumpy())
        converted = amp.convert_hybrid_block(net, excluded_sym_names=["fc_fwd"])
        np.testing.assert_array_equal(converted(x).asnumpy(), wanted.asnumpy())
        converted = amp.convert_hybrid_block(net, cast_optional_params=True, device=mx.cpu(1))
        assert_close(converted(x.copyto(mx.cpu(1))), wanted)
        assert {kind(parameter.data(mx.cpu(1))) for parameter in converted.collect_params().values()} == {"float16"}


@pytest.mark.parametrize("narrows", [False, True])
def test_a_bucketing_module_converts_buckets_that_it_has_not_seen(narrows):
    cell = mx.rnn.LSTMCell(4)

    def sym_gen(length):
        cell.reset()
        outputs, _ = cell.unroll(length, sym.var("data"), merge_outputs=True)
        return outputs, ["data"], []

    module = mx.mod.BucketingModule(sym_gen, 3)
    module.bind([("data", (2, 3, 5))], for_training=False)
    with pytest.raises(mx.MXNetError, match="no parameters yet"):
        amp.convert_bucketing_module(module)
    module.init_params(mx.init.Xavier())
    converted = amp.convert_bucketing_module(module, cast_optional_params=narrows)
    converted.bind([("data", (2, 3, 5))], for_training=False)
    batch = mx.io.DataBatch([nd.random.normal(shape=(2, 2, 5))], bucket_key=2, provide_data=[("data", (2, 2, 5))])
    module.forward(batch), converted.forward(batch)
    assert_close(converted.get_outputs()[0], module.get_outputs()[0])
    assert {*map(kind, converted.get_params()[0].values())} == {"float16" if narrows else "float32"}


@pytest.mark.parametrize(
    ("convert", "message"),
    [
        (lambda: amp.convert_symbol(classifier(), excluded_sym_names=["dense"]), "no operator node is named dense"),
        (lambda: amp.convert_symbol(classifier(), data_names=["image"]), "data_names has image"),
        (lambda: amp.convert_symbol(classifier(), fp32_ops=["elemwise_add"]), "widest"),
        (lambda: amp.convert_symbol(nn.Dense(1)), "use convert_hybrid_block"),
        (lambda: amp.convert_model(classifier(), [], {}), "dicts of arrays"),
        (lambda: amp.convert_hybrid_block(nn.Dense(1)), "call hybridize"),
        (lambda: amp.convert_hybrid_block(nn.Sequential()), "takes a HybridBlock"),
        (lambda: amp.convert_bucketing_module(mx.mod.Module(classifier())), "takes a BucketingModule"),
    ],
)
def test_bad_conversions_are_refused(convert, message):
    with pytest.raises(AssertionError, match=message):
        convert()
