"""The zoo is what `tests/data/record_zoo.py` saw in the real MXNets. The default run takes a sample."""

import json
import os
import runpy
import subprocess
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon
from gluonic.gluon.model_zoo import vision

DATA = Path(__file__).parents[1] / "data"
SCRIPT = runpy.run_path(str(DATA / "record_zoo.py"))
RECORDED = {
    api: json.loads((DATA / f"mxnet-{name}/zoo.json").read_text()) for api, name in [(1, "1.9.1"), (2, "2.0.0b1")]
}
SMALLEST = (
    "alexnet densenet121 inceptionv3 mobilenet0.25 mobilenetv2_0.25 resnet50_v1 resnet18_v2 squeezenet1.1 vgg11_bn"
)


def models(quick):
    marks = {name: () if name in quick.split() else pytest.mark.full for name in SCRIPT["MODELS"]}
    return pytest.mark.parametrize("name", [pytest.param(name, marks=mark) for name, mark in marks.items()])


def assert_close(ours, theirs, tolerance):
    """Compare in proportion to the whole: an element near 0 is the difference of large terms."""
    assert np.linalg.norm(ours - theirs) <= tolerance * np.linalg.norm(theirs) != 0


@pytest.mark.parametrize("api", RECORDED)
@models(SMALLEST)
def test_names_and_structure_are_mxnets(name, api):
    mx.set_api(api)
    assert SCRIPT["structure"](name) == RECORDED[api][name]["structure"]


@pytest.mark.parametrize("api", RECORDED)
@models("squeezenet1.1")
def test_predictions_are_mxnets(name, api):
    mx.set_api(api)
    scores = SCRIPT["known_model"](name)(SCRIPT["pictures"](name))
    assert_close(scores.asnumpy().ravel(), RECORDED[api][name]["scores"], 1e-4)


def scores_hybridized_or_not(net, x, is_training):
    """Check that hybridizing changes neither scores nor gradients, and return the scores."""
    learned, results = [each for each in net.collect_params().values() if each.grad_req != "null"], []
    for hybridize in (False, True):
        net.hybridize(hybridize)
        mx.random.seed(0)
        with autograd.record(is_training):
            scores = net(x)
        scores.backward(mx.nd.arange(scores.size).reshape(scores.shape), train_mode=is_training)
        results.append((scores.asnumpy(), np.concatenate([each.grad().asnumpy().ravel() for each in learned])))
    (scores, gradients), (hybridized_scores, hybridized_gradients) = results
    assert_close(hybridized_scores, scores, 1e-4)
    assert_close(hybridized_gradients, gradients, 1e-3)
    return scores


@pytest.mark.full
@pytest.mark.parametrize("name", SMALLEST.split())
def test_hybridizing_changes_no_training_step(name):
    net = SCRIPT["known_model"](name)
    for bias in net.collect_params(".*bias").values():  # BatchNorm takes it in, and so few samples amplify the rounding
        bias.set_data(mx.nd.zeros(bias.shape))
    scores_hybridized_or_not(net, SCRIPT["pictures"](name, 2), is_training=True)


@models("mobilenetv2_0.25")
def test_hybridizing_and_exporting_change_neither_outputs_nor_gradients(tmp_path, name):
    net, x = SCRIPT["known_model"](name), SCRIPT["pictures"](name, 2)
    scores = scores_hybridized_or_not(net, x, is_training=False)
    symbol_file, params_file = net.export(tmp_path / "model")
    assert_close(gluon.SymbolBlock.imports(symbol_file, "data", params_file)(x).asnumpy(), scores, 1e-4)
    os.unlink(params_file)  # pytest keeps its folders, and the zoo takes gigabytes


@pytest.mark.parametrize(
    ("api", "hybridize"),
    [(1, True), *(pytest.param(*run, marks=pytest.mark.full) for run in [(1, False), (2, False), (2, True)])],
)
def test_resnet_trains_as_in_mxnet(api, hybridize):
    mx.set_api(api)
    ours, theirs = SCRIPT["resnet_losses"](hybridize), RECORDED[api]["resnet losses"]
    assert ours[0] == pytest.approx(theirs[0], abs=1e-4)
    assert ours == pytest.approx(theirs, abs=1e-2)


@pytest.mark.skipif("MXNET_PYTHON" not in os.environ, reason="MXNET_PYTHON is not set")
@models("resnet18_v1")
def test_files_of_a_real_mxnet_load_and_predict_the_same(tmp_path, name):
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    command = [os.environ["MXNET_PYTHON"], DATA / "record_zoo.py", tmp_path, name]
    subprocess.run(command, cwd=tmp_path, env=environment, check=True)
    for file in (tmp_path / f"{name}.params", tmp_path / f"{name}-0000.params"):  # saved, and exported
        with mx.name.NameManager():  # 1.9.1 exports under the prefix of its first network
            net = vision.get_model(name, classes=SCRIPT["CLASSES"])
        net.load_parameters(file)
        assert_close(net(SCRIPT["pictures"](name)).asnumpy(), np.load(tmp_path / f"{name}.npy"), 1e-4)
        file.unlink()


def test_a_custom_resnet_may_keep_its_channels_while_it_shrinks():
    net = vision.ResNetV2(vision.BasicBlockV2, [1, 1], [4, 4, 4], classes=3, thumbnail=True)
    net.initialize()
    assert net(mx.nd.ones((2, 1, 4, 4))).shape == (2, 3)


def test_the_paths_that_libraries_import_are_there():
    from mxnet.gluon.contrib.cnn.conv_layers import DeformableConvolution
    from mxnet.gluon.contrib.nn.basic_layers import SyncBatchNorm
    from mxnet.gluon.model_zoo.vision.alexnet import AlexNet
    from mxnet.gluon.model_zoo.vision.inception import make_aux
    from mxnet.gluon.nn.basic_layers import LayerNorm

    assert [DeformableConvolution, SyncBatchNorm] == [gluon.nn.DeformableConvolution, gluon.nn.SyncBatchNorm]
    assert [AlexNet, LayerNorm] == [gluon.model_zoo.vision.AlexNet, gluon.nn.LayerNorm]
    assert callable(vision.alexnet)
    auxiliary = make_aux(3)
    auxiliary.initialize()
    assert auxiliary(mx.nd.ones((1, 2, 17, 17))).shape == (1, 3)


def test_the_zoo_is_loaded_only_when_it_is_named(run_python):
    loaded = run_python("import sys, gluonic.gluon; print(*sys.modules)").split()
    assert not {"gluonic.gluon.model_zoo", "gluonic.gluon.contrib.nn"} & set(loaded)


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: vision.get_model("resnet18"), "'resnet18'.*resnet18_v1"),
        (lambda: vision.get_resnet(0, 18), "version is 0"),
        (lambda: vision.get_vgg(12), "num_layers is 12: use one of 11, 13"),
        (lambda: vision.SqueezeNet(1.1), "version is 1.1: use one of '1.0'"),
        (lambda: vision.MobileNetV2(0.01), "multiplier"),
        (lambda: vision.ResNetV1(vision.BasicBlockV1, [1], [4]), "channels needs 2"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises(ValueError, match=cause):
        make()
