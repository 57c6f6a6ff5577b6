"""`gluonic inspect`, `predict` and `convert`."""

import shutil

import numpy as np
import pytest
from PIL import Image
from runtimes import assert_agree, draw, in_gluonic, in_onnx_runtime

import gluonic as mx
from gluonic import nd, sym
from gluonic.__main__ import main
from gluonic._model_commands import convert
from gluonic.gluon import nn


@pytest.fixture
def command(tmp_path, monkeypatch, capsys):
    """Run a command line in the test's folder. Return what it prints, or if it is to fail its error."""
    monkeypatch.chdir(tmp_path)

    def run(line, fails=False):
        assert main(line.split()) == fails, capsys.readouterr().err
        printed = capsys.readouterr()
        return " ".join((printed.err if fails else printed.out).split())

    return run


@pytest.fixture
def net(command):
    """Exported as net, at epochs 2 and 10. It takes images of 12 by 12."""
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Dense(3))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    net(nd.ones((1, 3, 12, 12)))
    net.export("net", 2)
    net[2].bias.set_data(nd.array([0, 50, 0]))
    net.export("net", 10)
    return net


@pytest.mark.parametrize("model", ["net", "net-symbol.json", "net-0010.params", "."])
def test_inspect(model, net, command):
    text = command(f"inspect {model}")
    assert "conv0_fwd Convolution (1, 4, 10, 10) 112 21,600" in text
    assert "File net-0010.params Written by MXNet 1.9.1 Input data float32 (1, 3, 12, 12), assumed" in text
    assert text.endswith("Layers 3 Parameters 1,331 in 5,324 bytes FLOPs 24,000 in products and convolutions")


def test_inspect_with_options(net, command, tmp_path):
    text = command("inspect net --epoch 2 --shape data=5x3x12x12 --plot graph.dot")
    assert "net-0002.params" in text and "FLOPs 120,000" in text
    assert "4x10x10" in (tmp_path / "graph.dot").read_text()


def test_inspect_one_file_alone(net, command, tmp_path):
    net.save_parameters("net.params")
    assert "0.weight float32 (4, 3, 3, 3) 108" in command("inspect net.params")
    sym.FullyConnected(sym.var("in\x1b[2Jput"), num_hidden=2).save("bare.json")
    assert r"Input in\x1b[2Jput ?: --shape gives it" in command("inspect bare.json")
    assert "Parameters 12 in" in command("inspect bare.json --shape 1,5")


def test_predict_on_images_and_arrays(net, command, tmp_path):
    pixels = np.random.randint(256, size=(12, 20, 3), dtype=np.uint8)
    Image.fromarray(pixels).save("wide.png")
    middle = ((pixels[:, 4:16] - 100.0) / (2, 3, 4))[..., ::-1].transpose(2, 0, 1).astype(np.float32)
    np.save("middle.npy", middle)
    (tmp_path / "names.txt").write_text("\ufeffcat\r\nhot dog\r\n\r\nbird\r\n")
    command("predict net wide.png middle.npy --mean 100 --std 2,3,4 --bgr --output scores.npz")
    assert_agree(list(np.load("scores.npz").values()), in_gluonic(net, middle[None]) * 2)
    assert command("predict net wide.png --labels names.txt --top 1").endswith("hot dog")


def test_predict_with_several_inputs_and_a_label(command):
    output = sym.LinearRegressionOutput(sym.var("a") - sym.var("b") * sym.var("weight"), name="out")
    mx.model.save_checkpoint("pair", 0, output, {"weight": nd.full((1, 1), 2)}, {})
    np.save("one.npy", [[1]])
    np.save("five.npy", [[5]])
    assert command("predict pair five.npy one.npy").endswith("out_output (1, 1): 3")
    assert command("predict pair b=five.npy one.npy").endswith("-9")
    assert "also takes b" in command("predict pair one.npy", fails=True)


def test_convert_to_onnx_and_use_the_result(net, command):
    text = command("convert net out.onnx")
    assert "data: float32 (any, 3, 12, 12)" in text and "agrees within" in text
    x = draw(5, 3, 12, 12)
    np.save("x.npy", x)
    assert_agree(in_onnx_runtime("out.onnx", x), in_gluonic(net, x))
    command("predict out.onnx x.npy --output scores.safetensors")
    assert_agree([each.asnumpy() for each in nd.load("scores.safetensors").values()], in_gluonic(net, x))
    assert "Written by gluonic" in command("inspect out.onnx")
    assert command("convert net out.onnx --static --no-check --shape 2,3,12,12").endswith("float32 (2, 3, 12, 12)")


def test_convert_fixes_a_batch_size_that_the_model_does(command):
    mx.model.save_checkpoint("fixed", 0, sym.var("x").reshape((6,)) + sym.var("y"), {"y": nd.ones(6)}, {})
    assert "x: float32 (2, 3) ONNX Runtime" in command("convert fixed out.onnx --shape 2,3")
    assert "cannot be dynamic" in command("convert fixed out.onnx --shape 2,3 --dynamic 0", fails=True)


def test_convert_reports_a_difference(net, command, monkeypatch):
    run = convert.Model.run
    monkeypatch.setattr(convert.Model, "run", lambda *args: [output * 1.001 for output in run(*args)])
    assert "differs from gluonic by 1.0e-03" in command("convert net out.onnx", fails=True)


def test_convert_to_safetensors(net, command):
    command("convert net-0010.params net-0011.safetensors")
    copy = mx.gluon.SymbolBlock.imports("net-symbol.json", "data", "net-0011.safetensors")
    x = draw(1, 3, 12, 12)
    assert_agree(in_gluonic(copy, x), in_gluonic(net, x))
    assert "File net-0011.safetensors" in command("inspect net")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("inspect nothing", "no 'nothing-symbol.json'"),
        ("inspect net --epoch 3", "The epochs there are: 2, 10"),
        ("inspect net --shape 1,3,13,13", "weight has shape (3, 400), expected (3, 484)"),
        ("inspect net --shape image=1,3", "inputs, which are data"),
        ("inspect net --plot graph.doc", "ends in one of .svg"),
        ("inspect page.params", "a web page"),
        ("inspect net --params net-symbol.json", "it is JSON"),
        ("inspect net --params other.params", "lacks 8 of the parameters"),
        ("predict net missing.png", "missing.png"),
        ("predict net page.params", "a web page"),
        ("predict net x.npy", "weight has shape"),
        ("predict other.params x.npy", "no -symbol.json of its own"),
        ("predict lone.json x.npy", "Name one with --params"),
        ("convert out.onnx net", "The order is: convert MODEL OUT"),
        ("convert net out.onnx --dynamic 4", "has shape (1, 3, 12, 12)"),
        ("convert other.safetensors other.safetensors", "is the model itself"),
    ],
)
def test_mistakes_are_named(line, message, net, command, tmp_path):
    (tmp_path / "page.params").write_text("<html>Not found</html>")
    for name in "other.params", "other.safetensors":
        nd.save(name, {"x": nd.ones(1)})
    np.save("x.npy", draw(1, 3, 5, 5))
    shutil.copy("net-symbol.json", "lone.json")
    assert message in command(line, fails=True)
