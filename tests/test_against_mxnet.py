"""gluonic beside the real MXNet 1.9.1. These run only where MXNET_PYTHON names a Python that has it."""

import os
import subprocess
import textwrap

import numpy as np
import pytest

from gluonic import nd

pytestmark = pytest.mark.skipif("MXNET_PYTHON" not in os.environ, reason="MXNET_PYTHON is not set")


def in_mxnet(program, folder):
    prelude = "import mxnet as mx, sys\nfrom mxnet import autograd, gluon, nd\nassert 'gluonic' not in sys.modules\n"
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    command = [os.environ["MXNET_PYTHON"], "-c", prelude + textwrap.dedent(program)]
    result = subprocess.run(command, cwd=folder, env=environment, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


TRAIN_AND_EXPORT = """
    net = gluon.nn.HybridSequential()
    for channels in (16, 32):
        net.add(gluon.nn.Conv2D(channels, 3, padding=1), gluon.nn.BatchNorm())
        net.add(gluon.nn.Activation("relu"), gluon.nn.MaxPool2D())
    net.add(gluon.nn.Dense(32, "relu"), gluon.nn.Dropout(0.2), gluon.nn.Dense(10))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    trainer, x = gluon.Trainer(net.collect_params(), "adam"), nd.random.uniform(shape=(16, 1, 28, 28))
    for _ in range(20):
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), nd.arange(16) % 10)
        loss.backward()
        trainer.step(16)
    nd.save("first", [x, net(x)])
    net.export("model")
"""
IMPORT_AND_PREDICT = """
    net = gluon.SymbolBlock.imports("model-symbol.json", "data", "model-0000.params")
    nd.save("second", [net(nd.load("first")[0])])
"""


@pytest.mark.parametrize("exporter", ["gluonic", "mxnet"])
def test_each_loads_the_others_model(tmp_path, run_python, exporter):
    def in_gluonic(program, folder):
        run_python("import gluonic as mx\nfrom gluonic import autograd, gluon, nd\n" + textwrap.dedent(program))

    first, second = (in_gluonic, in_mxnet) if exporter == "gluonic" else (in_mxnet, in_gluonic)
    first(TRAIN_AND_EXPORT, tmp_path)
    second(IMPORT_AND_PREDICT, tmp_path)
    exported, imported = nd.load(tmp_path / "first")[1], nd.load(tmp_path / "second")[0]
    np.testing.assert_allclose(imported.asnumpy(), exported.asnumpy(), rtol=0, atol=1e-4)
