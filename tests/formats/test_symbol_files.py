"""Symbol files of every age, and what comes under their name by mistake."""

import gzip
import json
import pickle

import numpy as np
import pytest

import gluonic as mx
from gluonic import gluon, nd, sym
from gluonic._formats import json_text


def node(op, name, inputs=(), **fields):
    return {"op": op, "name": name, "inputs": [[number, 0] for number in inputs], **fields}


def graph(*nodes, version=None):
    attrs = {"attrs": {"mxnet_version": ["int", version]}} if version else {}
    return json.dumps({"nodes": nodes, "heads": [[len(nodes) - 1, 0]], **attrs})


def variables(*names):
    return [node("null", name) for name in names]


def test_an_old_multiplier_moves_to_its_input():
    dense = node("FullyConnected", "fc", range(3), attr={"num_hidden": "2", "weight_lr_mult": "3", "wd_mult": "0"})
    notes = sym.load_json(graph(*variables("data", "w", "b"), dense, version=903)).attr_dict()
    assert notes["w"] == {"__lr_mult__": "3"} and "b" not in notes
    assert notes["fc"]["__wd_mult__"] == "0" and "weight_lr_mult" not in notes["fc"]


@pytest.mark.parametrize(("version", "init"), [(903, '["one", {}]'), (904, None)])
def test_old_inputs_get_their_initializers(version, init):
    text = graph(*variables("data", "g", "b", "mean", "var"), node("CuDNNBatchNorm", "bn", range(5)), version=version)
    assert sym.load_json(text).get_internals()["var"].attr("__init__") == init


@pytest.mark.parametrize(("version", "wanted"), [(904, [2]), (905, [1, 0])])
def test_the_old_last_axis_of_argmax_is_no_axis(version, wanted):
    net = sym.load_json(graph(*variables("x"), node("argmax", "a", [0], attr={"axis": "-1"}), version=version))
    assert net.eval(x=nd.array([[0, 1], [5, 2]]))[0].asnumpy().tolist() == wanted


def test_an_imported_block_deduces_the_batch_size_of_a_state(tmp_path):
    options = {"state_size": 3, "num_layers": 1, "mode": "gru"}
    net = sym.RNN(sym.var("data"), sym.var("weights"), sym.zeros((1, 0, 3)), **options)
    weights = nd.random.normal(shape=63)
    mx.model.save_checkpoint(tmp_path / "gru", 0, net, {"weights": weights}, {})
    block = gluon.SymbolBlock.imports(tmp_path / "gru-symbol.json", "data", tmp_path / "gru-0000.params")
    for batch in (4, 5):
        x = nd.random.normal(shape=(6, batch, 2))
        wanted = nd.RNN(x, weights, nd.zeros((1, batch, 3)), **options)
        np.testing.assert_allclose(block(x).asnumpy(), wanted.asnumpy(), atol=1e-6)


def test_all_unknown_operators_are_listed_at_once():
    inner = json.loads(graph(*variables("y"), node("Inner", "c", [0])))
    nodes = node("Proposal_v3", "a", [0]), node("_npi_tril", "t", [1]), node("Crop2", "b", [2], subgraphs=[inner])
    with pytest.raises(mx.MXNetError, match=r"'Crop2' \(in 'b'\), 'Inner' \(in 'c'\), 'Proposal_v3' \(in 'a'\)\. Such"):
        sym.load_json(graph(*variables("x"), *nodes))
    with pytest.raises(mx.MXNetError, match="before it was quantized"):
        sym.load_json(graph(*variables("x"), node("_sg_mkldnn_conv", "a", [0])))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "it is empty"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 5\n", "Git LFS pointer"),
        (b"\n<!DOCTYPE html><title>404</title>", "web page"),
        (gzip.compress(b"{}", mtime=0), "gzip"),
        (pickle.dumps({}), "pickle"),
        (b'{"nodes": [\n{"op": "nu', "line 2 column 8.*cut short"),
        (b'{"name": "caf\xe9"}', "not text in UTF-8"),
        (b'{"hidden_size": 768}', "not a whole symbol file"),
        (b"[" * 101 + b"]" * 101, "101 deep, and the limit is 100"),
        (b'{"a":' * 10**6, "1,000,000 deep"),
        (graph(*variables("x"), node("split", "s", [0], attrs={"num_outputs": str(2**40)})).encode(), "65,536 outputs"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, contents, cause):
    (tmp_path / "net.json").write_bytes(contents)
    with pytest.raises(mx.MXNetError, match=f"net.json.*{cause}"):
        sym.load(tmp_path / "net.json")


def test_a_file_past_the_limit_is_refused(tmp_path):
    with open(tmp_path / "net.json", "wb") as file:
        file.truncate(json_text.MAX_BYTES + 1)
    with pytest.raises(mx.MXNetError, match="larger than 64 MiB"):
        sym.load(tmp_path / "net.json")


def test_brackets_in_names_are_no_nesting():
    name = '\\"' + "[{" * 200 + "\\"
    assert sym.load_json(sym.var(name).tojson()).name == name


@pytest.mark.parametrize("api", [1, 2])
def test_swapped_arguments_are_named(tmp_path, api):
    mx.set_api(api)
    net = gluon.nn.Dense(2)
    net.initialize()
    net.hybridize()
    net(mx.np.ones((1, 3)))
    symbol_file, params_file = net.export(tmp_path / "net")
    with pytest.raises(mx.MXNetError, match=r"0000\.params.*order of the arguments"):
        gluon.SymbolBlock.imports(params_file, "data", symbol_file)
    with pytest.raises(mx.MXNetError, match=r"symbol\.json.*Pass the \.params"):
        net.load_parameters(symbol_file)
    for path in (symbol_file, params_file):
        with pytest.raises(mx.MXNetError, match=r"the \.states file goes here"):
            gluon.Trainer(net.collect_params(), "sgd").load_states(path)


@pytest.mark.parametrize("name", ["<b>x</b>", '"]; evil [image="a', "back\\", "\\N"])
def test_names_stay_text_in_a_plot(name):
    source = mx.viz.plot_network(sym.var(name) + 1, title=name).source
    quoted = name.replace("\\", "\\\\").replace('"', '\\"')
    assert f'label="{quoted}"' in source and f'digraph "{quoted}" {{' in source


def test_names_stay_text_in_a_trace(tmp_path):
    name = '"}], </script>\n\\'
    mx.profiler.set_config(filename=str(tmp_path / "trace.json"), profile_all=True)
    mx.profiler.set_state("run")
    try:
        sym.FullyConnected(sym.var("x"), num_hidden=2, name=name).simple_bind(mx.cpu(), x=(1, 2)).forward()
    finally:
        mx.profiler.dump()
        mx.profiler.set_state("stop")
    events = json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    assert f"FullyConnected {name!r}" in {event["name"] for event in events}
