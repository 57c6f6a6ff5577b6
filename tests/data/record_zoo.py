"""Record a real MXNet's model zoo, into the folder beside this file that is named after its version.

Run it as `record_mxnet.py` is run. Given a folder and names of models, it saves their weights and outputs there.
"""

import hashlib
import json
import re
import sys
from pathlib import Path

import numpy as np
from mxnet.gluon.model_zoo import model_store, vision

import mxnet as mx
from mxnet import autograd, gluon

MODELS = sorted(model_store._model_sha1)
CLASSES = 10


def array(values):
    return (mx.np if mx.is_np_array() else mx.nd).array(values, dtype="float32")


def pictures(name, count=1):
    """Return small pictures where the network takes any size."""
    side = 299 if "inception" in name else 224 if name.startswith(("dense", "squeeze")) else 64
    return array(np.random.RandomState(0).uniform(-1, 1, (count, 3, side, side)))


def with_known_weights(net, x):
    """Draw weights that keep the signal's size from layer to layer, so that the output depends on every one."""
    net.initialize(mx.init.Zero())
    net(x)
    pool = np.random.RandomState(1).uniform(-1, 1, 1_000_003).astype("float32")
    for seed, (path, parameter) in enumerate(net._collect_params_with_prefix().items()):
        start, size = seed * 7919 % len(pool), int(np.prod(parameter.shape))
        noise = pool.take(np.arange(start, start + size), mode="wrap").reshape(parameter.shape)
        if path.endswith("weight"):
            parameter.set_data(array(noise * np.sqrt(4 / noise[0].size)))
        else:
            parameter.set_data(array(noise / 4 + path.endswith(("gamma", "var"))))
    return net


def digest(value):
    return hashlib.sha1(json.dumps(value).encode()).hexdigest()[:10]


def structure(name):
    """Return digests of all that files and libraries know a network by. The whole would take megabytes."""
    with mx.name.NameManager():
        net = vision.get_model(name)
        parameters = net.collect_params()
        seen = {
            "repr": repr(net),
            "parameters": [(key, each.shape, each.grad_req) for key, each in parameters.items()],
            "initializers": [
                getattr(each.init, "dumps", lambda init=each.init: init)() for each in parameters.values()
            ],
            "paths": list(net._collect_params_with_prefix()),
        }
        if mx.is_np_array():  # 2.0's convolutions forget their in_channels until the first call
            seen["repr"] = re.sub(r"Conv2D\(-?\d+", "Conv2D(", seen["repr"])
            seen["parameters"] = [(key, (shape[0], *shape[2:]), request) for key, shape, request in seen["parameters"]]
        else:
            seen["nodes"] = net(mx.sym.var("data")).get_internals().list_outputs()
    return {aspect: digest(value) for aspect, value in seen.items()}


def known_model(name):
    return with_known_weights(vision.get_model(name, classes=CLASSES), pictures(name))


def resnet_losses(hybridize=False):
    x, labels = pictures("resnet18_v1", 8), array(np.arange(8))
    net, losses = known_model("resnet18_v1"), []
    net.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.001, "momentum": 0.9, "wd": 1e-4})
    for _ in range(5):
        with autograd.record():
            loss = gluon.loss.SoftmaxCELoss()(net(x), labels)
        loss.backward()
        trainer.step(8)
        losses.append(round(float(loss.asnumpy().mean()), 7))
    return losses


def record(folder):
    recorded = {"resnet losses": resnet_losses()}
    for name in MODELS:
        scores = known_model(name)(pictures(name)).asnumpy().ravel()
        recorded[name] = {"structure": structure(name), "scores": [float(f"{score:.6g}") for score in scores]}
    lines = (f"{json.dumps(name)}: {json.dumps(seen)}" for name, seen in recorded.items())
    (folder / "zoo.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


def save_files(folder, name):
    net = known_model(name)
    net.hybridize()
    np.save(folder / f"{name}.npy", net(pictures(name)).asnumpy())
    net.save_parameters(str(folder / f"{name}.params"))
    net.export(str(folder / name))


if __name__ == "__main__":
    assert "gluonic" not in sys.modules, "run this with a real MXNet, outside the checkout"
    for model in sys.argv[2:]:
        save_files(Path(sys.argv[1]), model)
    if len(sys.argv) == 1:
        record(Path(__file__).with_name(f"mxnet-{mx.__version__}".replace("beta", "b")))
