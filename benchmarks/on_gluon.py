"""The workloads as ordinary Gluon programs. The one source runs on gluonic and on MXNet 1.9.1."""

import functools
import math
from collections.abc import Callable
from typing import Any

import operators
import workloads as spec
from mxnet.gluon import nn

import mxnet as mx
from mxnet import autograd, gluon, nd


def use_gpu() -> None:
    mx.gpu().__enter__()
    nd.zeros(1).wait_to_read()


def chain(*blocks: Any) -> Any:
    net = nn.HybridSequential()
    net.add(*blocks)
    return net


def conv_norm(channels: int, kernel: int, stride: int = 1, groups: int = 1) -> list[Any]:
    return [nn.Conv2D(channels, kernel, stride, kernel // 2, groups=groups, use_bias=False), nn.BatchNorm()]


def relu() -> Any:
    return nn.Activation("relu")


def mlp(classes: int) -> Any:
    return chain(nn.Dense(256, "relu"), nn.Dense(128, "relu"), nn.Dense(classes))


def cnn(classes: int) -> Any:
    net = nn.HybridSequential()
    for channels in (32, 64):
        net.add(nn.Conv2D(channels, 3, padding=1), nn.BatchNorm(), relu(), nn.MaxPool2D(2))
    net.add(nn.Dense(128, "relu"), nn.Dense(classes))
    return net


class Residual(nn.HybridBlock):
    def __init__(self, inputs: int, width: int, outputs: int, stride: int) -> None:
        super().__init__()
        if outputs == width:
            self.body = chain(*conv_norm(width, 3, stride), relu(), *conv_norm(outputs, 3))
        else:
            self.body = chain(*conv_norm(width, 1, stride), relu(), *conv_norm(width, 3), relu())
            self.body.add(*conv_norm(outputs, 1))
        self.shortcut = chain(*conv_norm(outputs, 1, stride)) if (inputs, stride) != (outputs, 1) else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.Activation(self.body(x) + (x if self.shortcut is None else self.shortcut(x)), act_type="relu")


def resnet(depth: int, classes: int) -> Any:
    net, inputs = chain(*conv_norm(64, 7, 2), relu(), nn.MaxPool2D(3, 2, 1)), 64
    for width, stride in spec.resnet_units(depth):
        outputs = width if depth < 50 else 4 * width
        net.add(Residual(inputs, width, outputs, stride))
        inputs = outputs
    net.add(nn.GlobalAvgPool2D(), nn.Dense(classes))
    return net


def mobilenet(classes: int) -> Any:
    net, inputs = chain(*conv_norm(32, 3, 2), relu()), 32
    for outputs, stride in spec.MOBILENET_STAGES:
        net.add(*conv_norm(inputs, 3, stride, groups=inputs), relu(), *conv_norm(outputs, 1), relu())
        inputs = outputs
    net.add(nn.GlobalAvgPool2D(), nn.Dense(classes))
    return net


def lstm(classes: int) -> Any:
    last_step = nn.HybridLambda(lambda F, x: F.slice_axis(x, axis=1, begin=-1, end=None))
    return chain(gluon.rnn.LSTM(spec.WIDTH, spec.LSTM_LAYERS, layout="NTC"), last_step, nn.Dense(classes))


class EncoderLayer(nn.HybridBlock):
    def __init__(self) -> None:
        super().__init__()
        dense = functools.partial(nn.Dense, flatten=False)
        self.project, self.mix = dense(3 * spec.WIDTH), dense(spec.WIDTH)
        self.attention_norm, self.output_norm = nn.LayerNorm(), nn.LayerNorm()
        self.feed_forward = chain(dense(spec.FEED_FORWARD), nn.GELU(), dense(spec.WIDTH))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        query, key, value = (
            part.reshape((0, 0, spec.HEADS, -1)).transpose((0, 2, 1, 3)).reshape((-3, 0, 0))
            for part in F.split(self.project(x), num_outputs=3, axis=2)
        )
        attention = F.softmax(F.batch_dot(query, key, transpose_b=True) / math.sqrt(spec.WIDTH // spec.HEADS))
        heads = F.batch_dot(attention, value).reshape((-4, -1, spec.HEADS, 0, 0))
        x = self.attention_norm(x + self.mix(heads.transpose((0, 2, 1, 3)).reshape((0, 0, -1))))
        return self.output_norm(x + self.feed_forward(x))


def encoder(classes: int) -> Any:
    layers = [EncoderLayer() for _ in range(spec.ENCODER_LAYERS)]
    return chain(*layers, nn.HybridLambda(lambda F, x: F.mean(x, axis=1)), nn.Dense(classes))


NETWORKS: dict[str, Callable[[int], Any]] = {
    "resnet18": functools.partial(resnet, 18),
    "resnet50": functools.partial(resnet, 50),
    **{build.__name__: build for build in (mlp, cnn, mobilenet, lstm, encoder)},
}


def prepare_operator(entry: operators.Entry, shapes: operators.Shapes) -> spec.Job:
    inputs = [nd.random.uniform(0.1, 1, shape) for shape in shapes]
    indices = [nd.arange(shapes[0][0]) % entry.indices_below] if entry.indices_below else []
    if not entry.has_gradient:
        return spec.Job(lambda: entry.in_mxnet(nd, *inputs), nd.waitall)
    seed = nd.ones_like(entry.in_mxnet(nd, *inputs, *indices))
    for array in inputs:
        array.attach_grad()

    def step() -> None:
        with autograd.record():
            out = entry.in_mxnet(nd, *inputs, *indices)
        out.backward(seed)

    return spec.Job(step, nd.waitall)


def prepare(workload: str, variant: str, trainer_class: Any = gluon.Trainer) -> spec.Job:
    mx.random.seed(0)
    if not workload.startswith(spec.ZOO) and (operator := operators.parse(workload)):
        return prepare_operator(*operator)
    if workload == "small_add":
        a, b = (nd.random.uniform(shape=spec.SMALL_SIZE) for _ in range(2))
        return spec.Job(lambda: a + b, nd.waitall)
    if workload == "sgemm":
        a, b = (nd.random.uniform(shape=(spec.MATRIX_SIDE, spec.MATRIX_SIDE)) for _ in range(2))
        return spec.Job(lambda: nd.dot(a, b).wait_to_read())
    if variant != "gluonic" and ("bfloat16" in workload or "int8" in workload):
        raise spec.NotApplicableError
    model = spec.model_of(workload)
    build = NETWORKS.get(model.network) or functools.partial(gluon.model_zoo.vision.get_model, model.network)
    net, x = build(classes=model.classes), nd.random.normal(shape=model.input_shape)
    net.initialize(mx.init.Xavier())
    loss = gluon.loss.SoftmaxCrossEntropyLoss()
    if not workload.endswith("_eager"):
        for block in (net, loss):
            block.hybridize(static_alloc=True, static_shape=True)
    if "int8" in workload:
        net = mx.contrib.quantization.quantize_net(net, calib_data=[x], calib_mode="naive")
    if workload.endswith("_infer"):
        if variant == "mxnet" and x.context == mx.cpu():
            net(x)
            net.optimize_for(x, backend="MKLDNN", static_alloc=True, static_shape=True)
        return spec.Job(lambda: net(x).wait_to_read())

    batch_size = len(x)
    labels = nd.random.randint(0, model.classes, shape=batch_size).astype("float32")
    rate = spec.LEARNING_RATE if model.network in NETWORKS else spec.ZOO_LEARNING_RATE
    options = {"learning_rate": rate, "momentum": spec.MOMENTUM}
    trainer = trainer_class(net.collect_params(), "sgd", options)

    def step() -> None:
        with autograd.record():
            losses = loss(net(x), labels)
        losses.backward()
        trainer.step(batch_size)

    def step_in_bfloat16() -> None:
        with mx.amp.autocast("bfloat16"):
            step()

    return spec.Job(step_in_bfloat16 if "bfloat16" in workload else step, nd.waitall)


def prepare_demo(settings: dict[str, Any]) -> Callable[[], object]:
    """Import all that the demo needs, fill in `settings` for its peer, and return the demo itself."""
    from gluonic.__main__ import main
    from gluonic.demo import _command, _train

    settings.update(
        folder=str(_command.SAMPLE), epochs=_command.EPOCHS, batch_size=_command.BATCH_SIZE, rate=_train.LEARNING_RATE
    )

    def demo() -> None:
        if main(["demo"]):
            raise RuntimeError("the demo failed")

    return demo
