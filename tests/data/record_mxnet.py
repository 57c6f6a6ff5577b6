"""Record what a real MXNet does, into the folder beside this file that is named after its version.

Run it with the Python of MXNet 1.9.1, and with that of 2.0.0b1, from outside the checkout. The tests run the same
observations on gluonic, and compare.
"""

import contextlib
import json
import sys
from pathlib import Path

import numpy as np
from mxnet.gluon import nn

import mxnet as mx
from mxnet import autograd, gluon

OBSERVATIONS = {}


def observation(function):
    OBSERVATIONS[function.__name__] = function
    return function


def is_version_2():
    return mx.__version__.startswith("2")


def array(values, dtype="float32"):
    return (mx.np if is_version_2() else mx.nd).array(values, dtype=dtype)


def noise(*shape, seed=0):
    return array(np.random.RandomState(seed).uniform(-1, 1, shape))


def scope(block):
    return contextlib.nullcontext() if is_version_2() else block.name_scope()


def convnet():
    net = nn.HybridSequential()
    with scope(net):
        net.add(nn.Conv2D(3, 3, activation="tanh", use_bias=False), nn.BatchNorm(), nn.LeakyReLU(0.1), nn.AvgPool2D())
        net.add(nn.Flatten(), nn.Dense(5, "relu"), nn.Dense(4))
    return net


def with_known_weights(net, x):
    net.initialize()
    net(x)
    for seed, parameter in enumerate(net.collect_params().values()):
        if parameter.grad_req != "null":
            parameter.set_data(noise(*parameter.shape, seed=seed))
    return net


def values(parameters):
    return {key: parameter.data().asnumpy().ravel().tolist() for key, parameter in parameters.items()}


def moved(name, old_name=None):
    """Return a layer's class that 2.0 moved out of `contrib`."""
    if is_version_2():
        return getattr(nn, name)
    return getattr(gluon.contrib.cnn if "Deformable" in name else gluon.contrib.nn, old_name or name)


def side_by_side():
    net = moved("HybridConcatenate", "HybridConcurrent")(axis=1)
    with scope(net):
        net.add(moved("Identity")(), nn.ELU(), nn.Conv1D(2, 1))
    return net


def further_layers():
    """Return layers, each with the shape of an input."""
    cases = [
        (nn.PReLU(), (2, 3)),
        (nn.PReLU(in_channels=3), (2, 3, 2)),
        (nn.ELU(0.5), (2, 3)),
        (nn.SELU(), (2, 3)),
        (nn.GELU(), (2, 3)),
        (nn.Swish(2), (2, 3)),
        (moved("SyncBatchNorm")(num_devices=1, center=False), (4, 2, 2)),
        (nn.BatchNormReLU(), (2, 8, 2, 1)),
        (nn.InstanceNorm(), (2, 2, 3)),
        (nn.InstanceNorm(-1, center=False, scale=True), (2, 3, 3)),
        (nn.LayerNorm(center=False), (2, 2, 3)),
        (nn.LayerNorm(1, 0.1, in_channels=3), (2, 3, 2)),
        (nn.GroupNorm(2), (2, 4, 2)),
        (nn.ReflectionPad2D(1), (1, 1, 3, 2)),
        (nn.ReflectionPad2D((0, 0, 0, 0, 1, 2, 0, 1)), (1, 1, 3, 2)),
        (nn.Conv1DTranspose(2, 3, 2, 1, 1, use_bias=False), (2, 3, 2)),
        (nn.Conv2DTranspose(2, 2, dilation=2, activation="tanh"), (1, 3, 2, 2)),
        (moved("PixelShuffle1D")(2), (1, 4, 2)),
        (moved("PixelShuffle2D")((2, 3)), (1, 12, 2, 1)),
        (moved("PixelShuffle3D")((2, 3, 2)), (1, 12, 1, 2, 2)),
        (side_by_side(), (2, 2, 2)),
        (moved("DeformableConvolution")(2, 2, groups=2, activation="tanh"), (2, 4, 3, 3)),
    ]
    if is_version_2():
        return [*cases, (nn.SiLU(), (2, 3)), (nn.GroupNorm(2, scale=False, in_channels=4), (2, 4, 2))]
    return [*cases, (nn.Conv3DTranspose(2, 2, in_channels=2, groups=2), (1, 2, 1, 2, 1))]


def rounded(x):
    return np.round(x.asnumpy().astype("float64"), 7).tolist()


@observation
def further_layers_by_name():
    seen = []
    for layer, shape in further_layers():
        layer.initialize()
        layer(noise(*shape))
        seen += [[key, each.shape, each.grad_req] for key, each in layer.collect_params().items()]
        seen.append(repr(layer).partition("key=")[0])  # 2.0 draws SyncBatchNorm's key at random
    return seen


@observation
def further_layers_by_value():
    results = []
    for layer, shape in further_layers():
        x = noise(*shape, seed=9)
        with_known_weights(layer, x)
        x.attach_grad()
        with autograd.record():
            out = layer(x)
        out.backward(noise(*out.shape, seed=3))
        has_wrong_gradient = isinstance(layer, nn.SELU)  # in both MXNets, below 0
        results.append([rounded(out), has_wrong_gradient or rounded(x.grad)])
    return results


@observation
def reprs():
    layers = [
        convnet(),
        nn.Sequential(),
        nn.Dense(3, use_bias=False, in_units=2),
        nn.Dropout(0.5),
        nn.Embedding(4, 3),
        nn.Lambda("tanh"),
        nn.HybridLambda("tanh"),
        nn.BatchNorm(scale=False, in_channels=3),
        nn.Conv1D(3, 2, 2),
        nn.Conv3D(4, 3, padding=1, dilation=2, groups=2),
        nn.MaxPool1D(3, 2, 1, "NWC", True),
        nn.MaxPool2D(3, 2, 1, "NHWC", True),
        nn.MaxPool3D(3, 2, 1, True),
        nn.AvgPool1D(3, 2, 1, "NWC", True),
        nn.AvgPool2D(3, 2, 1, True),
        nn.GlobalAvgPool2D(),
        nn.GlobalMaxPool3D(),
        gluon.loss.L2Loss(),
        gluon.loss.SoftmaxCELoss(),
    ]
    return [repr(layer) for layer in layers] + [repr(layers[0].collect_params()), repr(layers[0][1:3])]


@observation
def names():
    outer = nn.HybridSequential()
    with scope(outer):
        outer.add(convnet(), nn.Dense(2), convnet())
    outer.add(nn.Dense(2), nn.Embedding(2, 2))
    if not is_version_2():
        with outer.name_scope():
            unnamed, named = nn.HybridSequential(prefix=""), nn.HybridSequential(prefix="stage_")
            for container in (unnamed, named):
                with container.name_scope():
                    container.add(nn.Dense(2), nn.Conv1D(2, 2, prefix="first_"))
            twin = nn.HybridSequential(params=named.collect_params())
            with twin.name_scope():
                twin.add(nn.Dense(2), nn.Dense(3))
        outer.add(unnamed, named, twin)
    parameters = outer.collect_params()
    return {
        "keys": list(parameters),
        "names": [parameter.name for parameter in parameters.values()],
        "paths": list(outer._collect_params_with_prefix()),
        "selected": list(outer.collect_params(".*gamma|.*bias")),
        "frozen": [key for key, parameter in parameters.items() if parameter.grad_req == "null"],
        "nodes": is_version_2() or convnet()(mx.sym.var("data")).get_internals().list_outputs(),
    }


@observation
def layers():
    cases = [
        (nn.Dense(3, flatten=False), (2, 2, 4)),
        (nn.Conv1D(4, 2, strides=2, padding=1, groups=2), (1, 2, 5)),
        (nn.Conv2D(2, (2, 3), dilation=(2, 1)), (1, 2, 4, 4)),
        (nn.Conv3D(2, 2), (1, 1, 3, 2, 3)),
        (nn.MaxPool1D(3, 2, 1), (1, 2, 6)),
        (nn.MaxPool2D(ceil_mode=True), (1, 1, 5, 3)),
        (nn.AvgPool2D(3, 2, 1, count_include_pad=False), (1, 1, 4, 4)),
        (nn.AvgPool3D(), (1, 1, 2, 4, 2)),
        (nn.GlobalAvgPool1D(), (2, 2, 3)),
        (nn.GlobalMaxPool2D(), (1, 2, 3, 3)),
        (nn.BatchNorm(axis=-1), (2, 2, 3)),
        (nn.Embedding(3, 2), (2, 2)),
        (nn.Dropout(0), (2, 2)),
    ]
    outputs = []
    for layer, shape in cases:
        x = array([[0, 2], [1, 1]]) if isinstance(layer, nn.Embedding) else noise(*shape, seed=9)
        outputs.append(with_known_weights(layer, x)(x).asnumpy().tolist())
    return outputs


@observation
def losses():
    loss, target, weights = gluon.loss, noise(3, 4, seed=1), abs(noise(3, 1, seed=2))
    chances = abs(target)
    cases = [
        (loss.L1Loss(), [target]),
        (loss.L2Loss(weight=3), [target.reshape((12,)), weights]),
        (loss.L2Loss(batch_axis=1), [target]),
        (loss.HuberLoss(rho=0.5), [target]),
        (loss.HingeLoss(margin=0.3), [target / chances]),
        (loss.SigmoidBCELoss(), [chances, weights]),
        (loss.SigmoidBCELoss(), [chances, weights, abs(noise(1, 4, seed=3))]),
        (loss.SigmoidBCELoss(from_sigmoid=True), [chances]),
        (loss.SoftmaxCELoss(weight=2), [array([0, 3, 1]), weights]),
        (loss.SoftmaxCELoss(sparse_label=False), [chances]),
        (loss.SoftmaxCELoss(from_logits=True), [array([0, 3, 1])]),
        (loss.SquaredHingeLoss(0.5, 2), [target / chances, weights]),
        (loss.LogisticLoss(), [target / chances]),
        (loss.LogisticLoss(2, 1, "binary"), [chances, weights]),
        (loss.KLDivLoss(), [chances]),
        (loss.KLDivLoss(False, 0, 2), [chances, weights]),
        (loss.PoissonNLLLoss(), [chances]),
        (loss.PoissonNLLLoss(2, compute_full=is_version_2()), [chances * 4, weights]),  # 1.9.1 cannot record it
        (loss.TripletLoss(0.5, 2), [target, noise(3, 4, seed=4)]),
        (loss.CosineEmbeddingLoss(), [target, array([1, -1, -1])]),
        (loss.CosineEmbeddingLoss(2, margin=-0.5), [target, array([-1, 0, 1]), weights]),
        (loss.SDMLLoss(0.6), [target]),
    ]
    results = []
    for function, arguments in cases:
        pred = abs(noise(3, 4)) if getattr(function, "_from_sigmoid", False) else noise(3, 4)
        pred.attach_grad()
        with autograd.record():
            out = function(pred, *arguments)
        out.backward()
        results.append([out.asnumpy().tolist(), pred.grad.asnumpy().tolist()])
    return results


@observation
def ctc():
    labels, results = array([[1, 0, -1], [2, 2, 0]]), []
    cases = [
        (gluon.loss.CTCLoss(), (2, 5, 4), [labels]),
        (gluon.loss.CTCLoss("TNC", "TN", 2), (5, 2, 4), [labels.T, array([3, 5])]),
        (gluon.loss.CTCLoss(), (2, 5, 4), [abs(labels), array([4, 5]), array([1, 2]), array([2, 3])]),
    ]
    for function, shape, arguments in cases:
        pred = noise(*shape)
        pred.attach_grad()
        with autograd.record():
            out = function(pred, *arguments)
        out.backward()
        results.append([repr(function), rounded(out), rounded(pred.grad)])
    return results


@observation
def training():
    common = {"wd": 0.1, "clip_gradient": 0.2}
    schedule = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.05)
    cases = [
        ("sgd", {}),
        ("sgd", {"momentum": 0.9, "learning_rate": 0.05, "lr_scheduler": schedule, **common}),
        ("adam", {}),
        ("adam", {"learning_rate": 0.01, "beta1": 0.8, "rescale_grad": 2, **common}),
    ]
    x, labels, results = noise(6, 2, 6, 6), array([0, 1, 2, 3, 0, 1]), []
    for optimizer, options in cases:
        net = with_known_weights(convnet(), x)
        net[-1].weight.lr_mult, net[-1].bias.wd_mult = 0.5, 0
        trainer = gluon.Trainer(net.collect_params(), optimizer, options)
        for _ in range(5):
            with autograd.record():
                loss = gluon.loss.SoftmaxCELoss()(net(x), labels)
            loss.backward()
            trainer.step(6)
        results.append([loss.asnumpy().tolist(), list(values(net[-1].collect_params()).values())])
    return results


@observation
def schedules():
    module = mx.lr_scheduler
    cases = [
        module.FactorScheduler(2, 0.5, 0.03, 0.1, 2, 0.01),
        module.MultiFactorScheduler([2, 4], 0.5, 0.1),
        module.PolyScheduler(6, 0.1, 2, 0.01, 2, 0.02, "constant"),
        module.CosineScheduler(6, 0.1, 0.01, 2),
    ]
    return [[schedule(update) for update in range(9)] for schedule in cases]


@observation
def metrics():
    module = gluon.metric if is_version_2() else mx.metric
    classifying = [module.create(["acc", "ce"]), module.TopKAccuracy(2), module.Loss()]
    if is_version_2():
        classifying.append(module.CrossEntropy(ignore_label=1, from_logits=True))
    regressing = [module.create(name) for name in ("mae", "mse", "rmse")]
    for size in (5, 2):
        for metric in classifying:
            metric.update([array(np.arange(size) % 3)], [abs(noise(size, 3, seed=size))])
        for metric in regressing:
            metric.update([noise(size, 3)], [noise(size, 3, seed=size)])
    return [[name, float(value)] for metric in classifying + regressing for name, value in metric.get_name_value()]


def observe(name):
    with mx.name.NameManager():  # starts the prefixes' counters from 0
        return OBSERVATIONS[name]()


def write_files(folder):
    counting = np.arange(6).reshape(2, 3)
    names = ("float32", "float64", "float16", "uint8", "int8", "int32", "int64")
    mx.nd.save(str(folder / "dtypes.nd"), {name: mx.nd.array(counting, dtype=name) for name in names})
    mx.nd.save(str(folder / "list.nd"), [mx.nd.array(counting), mx.nd.ones(1)])
    if not is_version_2():
        mx.nd.save(str(folder / "sparse.nd"), [mx.nd.array(counting).tostype("csr")])
    with mx.np_shape(True):
        mx.nd.save(str(folder / "shapes.nd"), {"scalar": mx.nd.ones(()), "empty": mx.nd.ones((0, 3))})
    x = noise(2, 2, 6, 6)
    with mx.name.NameManager():
        net = with_known_weights(convnet(), x)
    net.save_parameters(str(folder / "convnet.params"))
    np.save(folder / "convnet-output.npy", net(x).asnumpy())


if __name__ == "__main__":
    assert "gluonic" not in sys.modules, "run this with a real MXNet, outside the checkout"
    destination = Path(__file__).with_name(f"mxnet-{mx.__version__}".replace("beta", "b"))
    destination.mkdir(exist_ok=True)
    write_files(destination)
    lines = (f"{json.dumps(name)}: {json.dumps(observe(name))}" for name in OBSERVATIONS)
    (destination / "observed.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")
