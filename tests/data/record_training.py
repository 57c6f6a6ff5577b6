"""Record how a real MXNet trains, into the folder beside this file that is named after its version.

Run it as `record_mxnet.py` is run. The tests make the same runs on gluonic, and compare.
"""

import json
import sys
from pathlib import Path

import numpy as np

import mxnet as mx
from mxnet import autograd, gluon

TUNED = {"wd": 0.05, "clip_gradient": 0.3, "rescale_grad": 2.0}
# For each optimizer, the settings of its runs besides one with the defaults. Each also gets those of TUNED.
COMMON = {
    "sgd": [{"momentum": 0.9}],
    "nag": [{"momentum": 0.8}, {"momentum": 0.0}],
    "signum": [{"wd_lh": 0.5}, {"momentum": 0.0}],
    "lars": [{"momentum": 0.9, "eta": 0.1, "learning_rate": 0.5}],
    "dcasgd": [{"lamda": 50.0, "learning_rate": 0.2}],
    "adam": [{"learning_rate": 0.02, "beta1": 0.8}],
    "adamax": [{"learning_rate": 0.02, "beta2": 0.9}],
    "nadam": [{"learning_rate": 0.02, "schedule_decay": 0.1}],
    "ftml": [{"beta1": 0.7}],
    "lamb": [{"learning_rate": 0.02, "lower_bound": 0.6, "upper_bound": 1.0}, {"bias_correction": False}],
    "adagrad": [{"learning_rate": 0.1}],
    "adadelta": [{"rho": 0.8, "epsilon": 1e-3}],
    "rmsprop": [{"epsilon": 1e-3, "clip_weights": 0.4}, {"centered": True, "epsilon": 1e-3}],
    "ftrl": [{"lamda1": 0.1, "beta": 0.5}],
    "groupadagrad": [{"learning_rate": 0.1, "wd": 0.0}],
    "test": [],
}
OWN = {
    "1": {
        "ccsgd": [],
        "lbsgd": [{"momentum": 0.9}, {"warmup_strategy": "lars"}],
    },
    "2": {
        "dcasgd": [{"lamda": 50.0, "momentum": 0.5}],
        "adamw": [{"learning_rate": 0.02, "wd": 1.0}, {"correct_bias": False}],
        "adabelief": [{"learning_rate": 0.02, "wd": 1.0}, {"correct_bias": False}],
        "lans": [{"learning_rate": 0.02, "lower_bound": 0.6, "upper_bound": 1.0}],
    },
}
# name -> the optimizer, its settings and the weights' dtype, for the runs whose states are saved half-way
SAVED = {
    "adam": ("adam", {"learning_rate": 0.02}, "float32"),
    "half": ("sgd", {"learning_rate": 0.02, "momentum": 0.9, "multi_precision": True}, "float16"),
    "centred": ("rmsprop", {"learning_rate": 0.02, "centered": True, "epsilon": 1e-3}, "float32"),
}


def runs(generation):
    for name, variants in {**COMMON, **OWN[generation]}.items():
        yield name, {}
        yield from ((name, {**TUNED, **variant}) for variant in variants)


def noise(*shape, seed=0):
    return np.random.RandomState(seed).uniform(-1, 1, shape).astype("float32")


def new_weights(dtype="float32"):
    weights = [gluon.Parameter(f"w{i}", shape=shape, dtype=dtype) for i, shape in enumerate([(4, 5), (5, 3), (1, 3)])]
    for seed, weight in enumerate(weights):
        weight.initialize(mx.init.Constant(noise(*weight.shape, seed=seed) / 2))
    weights[1].lr_mult, weights[2].wd_mult = 0.5, 0
    return weights


def train(weights, trainer, steps):
    """Fit a network of two layers to noise, and return the losses."""
    array, tanh = (mx.np.array, mx.np.tanh) if mx.is_np_array() else (mx.nd.array, mx.nd.tanh)
    dot = mx.np.dot if mx.is_np_array() else mx.nd.dot
    x, y, losses = array(noise(8, 4, seed=7)), array(noise(8, 3, seed=8)), []
    for _ in range(steps):
        with autograd.record():
            first, second, bias = (weight.data().astype("float32") for weight in weights)
            error = dot(tanh(dot(x, first)), second) + bias - y
            loss = (error * error).sum()
        loss.backward()
        trainer.step(8)
        losses.append(round(float(loss.asnumpy().sum()) / 8, 7))
    return losses


def losses_of(name, options):
    weights = new_weights()
    return train(weights, gluon.Trainer(weights, name, options), 20)


def saved_run(name):
    optimizer, options, dtype = SAVED[name]
    schedule = mx.lr_scheduler.FactorScheduler(2, 0.8, base_lr=options["learning_rate"])
    weights = new_weights(dtype)
    return weights, gluon.Trainer(weights, optimizer, {**options, "lr_scheduler": schedule})


def new_module(**options):
    hidden = mx.sym.FullyConnected(mx.sym.var("data"), num_hidden=6, name="fc1")
    scores = mx.sym.FullyConnected(mx.sym.Activation(hidden, act_type="relu"), num_hidden=3, name="fc2")
    module = mx.mod.Module(mx.sym.SoftmaxOutput(scores, name="softmax"), **options)
    module.bind([("data", (8, 4))], [("softmax_label", (8,))])
    shapes = {"fc1_weight": (6, 4), "fc1_bias": (6,), "fc2_weight": (3, 6), "fc2_bias": (3,)}
    module.set_params({name: mx.nd.array(noise(*shape)) for name, shape in shapes.items()}, {})
    module.init_optimizer(optimizer_params={"learning_rate": 0.3, "momentum": 0.9, "wd": 0.05})
    return module


def train_module(module, steps):
    batch, losses = mx.io.DataBatch([mx.nd.array(noise(8, 4, seed=7))], [mx.nd.arange(8) % 3]), []
    for _ in range(steps):
        module.forward_backward(batch)
        module.update()
        metric = mx.metric.CrossEntropy()
        module.update_metric(metric, batch.label)
        losses.append(round(float(metric.get()[1]), 7))
    return losses


def record(folder):
    generation = mx.__version__[0]
    recorded = {json.dumps(run): losses_of(*run) for run in runs(generation)}
    for name in SAVED:
        weights, trainer = saved_run(name)
        train(weights, trainer, 3)
        trainer.save_states(str(folder / f"{name}.states"))
        values = [weight.data().asnumpy().tolist() for weight in weights]
        recorded[name] = {"weights": values, "losses": train(weights, trainer, 5)}
    if generation == "1":
        recorded["module"] = train_module(new_module(), 5)
        module = new_module(context=[mx.cpu(0), mx.cpu(1)])
        train_module(module, 2)
        module.save_checkpoint(str(folder / "module"), 2, save_optimizer_states=True)
    lines = (f"{json.dumps(name)}: {json.dumps(numbers)}" for name, numbers in recorded.items())
    (folder / "training.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    assert "gluonic" not in sys.modules, "run this with a real MXNet, outside the checkout"
    record(Path(__file__).with_name(f"mxnet-{mx.__version__}".replace("beta", "b")))
