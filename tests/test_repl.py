"""What someone at a prompt or in a notebook sees: reprs, completion, help, advice, tracebacks and the report."""

import importlib
import inspect
import json
import pydoc
import shutil
import sys
import traceback
from html.parser import HTMLParser

import pytest

import gluonic as mx
import mxnet
from gluonic import gluon, nd, np, sym
from gluonic.__main__ import main

MARKUP = '<script>alert("&")</script>'


class Page(HTMLParser):
    def __init__(self, shown):
        super().__init__()
        self.tags, self.texts = set(), []
        self.feed(shown._repr_html_())

    def handle_starttag(self, tag, attrs):
        self.tags.add(tag)

    def handle_data(self, data):
        self.texts.append(data.strip())


def test_reprs_are_mxnets():
    assert repr(nd.ones((1, 2))) == "\n[[1. 1.]]\n<NDArray 1x2 @cpu(0)>"
    assert repr(nd.ones((1, 2)).tostype("csr")) == "\n<CSRNDArray 1x2 @cpu(0)>"
    assert repr(np.arange(2, dtype="int32")) == "array([0, 1], dtype=int32)"
    assert repr(sym.Group([sym.var("a"), sym.var("b")])) == "<Symbol group [a, b]>"


def test_blocks_and_parameters_in_a_notebook():
    net = gluon.nn.HybridSequential(prefix=MARKUP)
    net.register_child(gluon.nn.Dense(3, in_units=400, prefix=MARKUP), MARKUP)
    net.add(gluon.nn.Dense(2))
    assert "not initialized" in Page(net.collect_params()).texts
    net.initialize()
    block, parameters, weight = map(Page, (net, net.collect_params(), net[0].weight))
    assert {MARKUP, "Dense(400 -> 3, linear)", "weight (3, 400), bias (3,)", "1,203"} <= {*block.texts}
    assert {"1,205 values, and 1 of the shapes still unknown", "deferred to the first call"} <= {*parameters.texts}
    assert {f"{MARKUP}weight", "(3, 400)", "float32", "on cpu(0)"} <= {*weight.texts}
    assert "script" not in block.tags | parameters.tags | weight.tags


@pytest.mark.parametrize("lacking", [None, "the package", "the program"])
def test_a_symbol_in_a_notebook_is_a_picture_or_else_a_table(monkeypatch, lacking):
    if lacking == "the package":
        monkeypatch.setitem(sys.modules, "graphviz", None)
    elif lacking == "the program":
        monkeypatch.setenv("PATH", "")
    elif not shutil.which("dot"):
        pytest.skip("Graphviz is not installed")
    page = Page(sym.FullyConnected(sym.var(MARKUP), num_hidden=2, name=MARKUP + "2"))
    assert page.tags & {"table", "svg", "script"} == {"table" if lacking else "svg"}
    assert {MARKUP, "FullyConnected"} <= {*page.texts}


def test_completion_knows_what_is_not_loaded_yet(run_python):
    program = """
        import mxnet as mx
        print("gluon" in dir(mx), "model_zoo" in dir(mx.gluon), "text" in dir(mx.contrib), "pi" in dir(mx.sym.np))
    """
    assert run_python(program) == "True True True True"


@pytest.mark.parametrize(
    ("function", "start"),
    [
        (np.sum, "a axis dtype out keepdims"),
        (np.nansum, "a axis dtype out keepdims"),
        (np.ones(1).max, "axis out keepdims"),
        (np.ones(1).take, "indices axis"),
        (np.cov, "m y rowvar"),
        (mx.npx.pooling, "data kernel"),
        (nd.contrib.adamw_update, "weight grad mean var rescale_grad lr eta"),
        (mx.optimizer.Adam, "learning_rate beta1 beta2 epsilon"),
    ],
)
def test_signatures_name_the_parameters(function, start):
    assert " ".join(inspect.signature(function).parameters).startswith(start)


def test_an_optimizers_signature_follows_the_api_and_its_subclass():
    class Own(mx.optimizer.SGD):
        def __init__(self, own): ...

    assert list(inspect.signature(Own).parameters) == ["own"]
    assert next(iter(inspect.signature(mx.optimizer.SGD).parameters)) == "momentum"
    mx.set_api(2)
    assert next(iter(inspect.signature(mx.optimizer.SGD).parameters)) == "learning_rate"


def test_help_on_a_namespace_lists_its_operators():
    assert "softsign(data=None" in pydoc.render_doc(nd, renderer=pydoc.plaintext)


def graph_of(operator):
    nodes = [{"op": "null", "name": "x", "inputs": []}, {"op": operator, "name": "y", "inputs": [[0, 0, 0]]}]
    return sym.load_json(json.dumps({"nodes": nodes, "arg_nodes": [0], "heads": [[1, 0, 0]]}))


@pytest.mark.parametrize(
    ("slip", "meant"),
    [
        (lambda: mxnet.glon, "gluon"),
        (lambda: nd.fully_connected, "FullyConnected"),
        (lambda: sym.contrib.box_nsm, "box_nms"),
        (lambda: np.concatinate, "concatenate"),
        (lambda: sym.np.linalg.nrom, "norm"),
        (lambda: gluon.nn.Conv2d, "Conv2D"),
        (lambda: nd.Pooling(nd.ones(1), kernal=2), "kernel"),
        (lambda: nd.Activation(nd.ones(1), "rleu"), "relu"),
        (lambda: mx.optimizer.create("adma"), "adam"),
        (lambda: graph_of("sigmiod"), "sigmoid"),
    ],
)
def test_did_you_mean(slip, meant):
    with pytest.raises((AttributeError, ValueError, mx.MXNetError), match=f"Did you mean '{meant}'"):
        slip()


@pytest.mark.parametrize(("slip", "meant"), [("nd.ones(1).asnunpy", "asnumpy"), ("nd.onse", "ones")])
def test_the_interpreter_shows_one_suggestion(run_python, slip, meant):
    message = run_python(f"from gluonic import nd\n{slip}", check=False)
    assert message.count("Did you mean") == 1 and f"'{meant}'?" in message


@pytest.mark.parametrize(
    ("touch", "error", "alternative"),
    [
        ("mx.kvstore.KVStoreServer", AttributeError, "dist_sync"),
        ("from mxnet.kvstore import BytePS", ImportError, "horovod"),
        ("mx.kv.create('byteps')", mx.MXNetError, "horovod"),
        ("mx.library.load('ops.so')", AttributeError, "CustomOp"),
        ("from mxnet import libinfo", ImportError, "Features"),
        ("import mxnet.contrib.tensorrt", ImportError, "onnx"),
        ("from gluonic.contrib import tensorrt", ImportError, "onnx"),
        ("mx.sym.var('x').optimize_for('TensorRT')", mx.MXNetError, "onnx"),
        ("mx.nd._internal._sg_onednn_conv", AttributeError, "quantize_net"),
        ("graph_of('_sg_mkldnn_conv')", mx.MXNetError, "quantize_net"),
        ("mx.npx.intgemm_fully_connected", AttributeError, "quantize_net"),
        ("mx.nd.contrib.dgl_subgraph", AttributeError, "DGL"),
        ("mx.np.npv", AttributeError, "numpy-financial"),
        ("mx.nd.load('s3://bucket/net.params')", mx.MXNetError, "local copy"),
        ("mx.recordio.MXRecordIO('hdfs://data/train.rec', 'r')", mx.MXNetError, "local copy"),
    ],
)
def test_what_is_not_offered_names_the_alternative(touch, error, alternative):
    with pytest.raises(error, match=f"does not offer .*{alternative}"):
        exec(touch, {"mx": mxnet, "graph_of": graph_of})


class Mismatched(gluon.HybridBlock):
    def forward(self, x):
        return nd.dot(x, x)


def frames_of(mistake):
    with pytest.raises(mx.MXNetError) as caught:
        mistake()
    frames = traceback.extract_tb(caught.tb)
    ours = [frame.name for frame in frames if frame.filename == __file__]
    return ours, len(frames) - len(ours)


def hybridized(block):
    block.hybridize()
    return block


@pytest.mark.parametrize(
    "mistake",
    [
        lambda: nd.ones(2) + nd.ones(3),
        lambda: nd.dot(nd.ones(2), nd.ones(3)),
        lambda: np.concatenate([np.ones((2, 3)), np.ones(2)]),
        lambda: hybridized(Mismatched())(nd.ones((2, 3))),
        lambda: sym.dot(sym.var("a"), sym.var("b")).simple_bind(mx.cpu(), a=(2,), b=(3,)),
    ],
)
def test_tracebacks_are_short(monkeypatch, mistake):
    assert frames_of(mistake)[1] <= 2
    monkeypatch.setenv("GLUONIC_TRACEBACK", "full")
    assert frames_of(mistake)[1] > 5


def test_a_short_traceback_keeps_the_programs_frames():
    net = gluon.nn.Sequential()
    net.add(Mismatched())
    assert frames_of(lambda: net(nd.ones((2, 3)))) == (["frames_of", "<lambda>", "forward"], 1)


@pytest.mark.parametrize(("feature", "module"), [("OPENCV", "cv2"), ("DIST_KVSTORE", "mpi4py"), ("ONNX", "onnx")])
def test_features_follow_what_is_installed(monkeypatch, feature, module):
    assert mx.runtime.Features().is_enabled(feature) == (importlib.util.find_spec(module) is not None)
    monkeypatch.setitem(sys.modules, module, None)
    assert not mx.runtime.Features().is_enabled(feature)


def test_diagnose_hides_credentials_and_survives_a_failing_part(monkeypatch, capsys):
    monkeypatch.setenv("MXNET_GLUON_REPO", "file://me:hunter2@/models?token=hunter2")
    monkeypatch.setenv("HOROVOD_SECRET_KEY", "hunter2")
    monkeypatch.setenv("GLUONIC_IMAGE_LIBRARY", "neither")
    assert main(["diagnose"]) == 0
    report = capsys.readouterr().out
    assert "MXNET_GLUON_REPO=file://***@/models?***" in report and "hunter2" not in report
    assert "Features   failed" in report
    assert f"gluonic    {mx.__version__}" in report and "numpy " in report and report.endswith("are right\n")


@pytest.mark.parametrize(("place", "winner"), [("0", "Apache MXNet"), ("len(sys.path)", "gluonic")])
def test_with_a_real_mxnet_the_user_is_told_which_wins(tmp_path, run_python, place, winner):
    (tmp_path / "site" / "mxnet").mkdir(parents=True)
    (tmp_path / "site" / "mxnet" / "__init__.py").touch()
    program = f"import sys, warnings; warnings.simplefilter('error'); sys.path.insert({place}, 'site'); import gluonic"
    assert f"`import mxnet` gives {winner} (" in run_python(program, check=False)
