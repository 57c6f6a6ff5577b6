"""The workloads in PyTorch, with its fused optimizers: plain, in `channels_last`, and under `torch.compile`."""

import functools
import gzip
from collections.abc import Callable
from pathlib import Path
from typing import Any

import operators
import torch
import torch._dynamo  # the first optimizer would import it, and its size is no part of training
import torch._inductor.config
import workloads as spec
from torch import nn
from torch.nn import functional

_device = torch.device("cpu")


def use_gpu() -> None:
    global _device
    _device = torch.zeros(1, device="cuda").device
    torch.backends.cudnn.benchmark = True


def conv_norm(inputs: int, outputs: int, kernel: int, stride: int = 1, groups: int = 1) -> list[nn.Module]:
    return [nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False), nn.BatchNorm2d(outputs)]


def relu() -> nn.Module:
    return nn.ReLU(inplace=True)


def mlp(classes: int) -> nn.Module:
    return nn.Sequential(nn.Linear(784, 256), relu(), nn.Linear(256, 128), relu(), nn.Linear(128, classes))


def cnn(classes: int, bias: bool = True) -> nn.Module:
    net = nn.Sequential()
    for inputs, outputs in ((1, 32), (32, 64)):
        convolution = nn.Conv2d(inputs, outputs, 3, padding=1, bias=bias)
        net.extend([convolution, nn.BatchNorm2d(outputs), relu(), nn.MaxPool2d(2)])
    return net.extend([nn.Flatten(), nn.Linear(64 * 7 * 7, 128), relu(), nn.Linear(128, classes)])


class Residual(nn.Module):
    def __init__(self, inputs: int, width: int, outputs: int, stride: int) -> None:
        super().__init__()
        if outputs == width:
            self.body = nn.Sequential(*conv_norm(inputs, width, 3, stride), relu(), *conv_norm(width, outputs, 3))
        else:
            self.body = nn.Sequential(*conv_norm(inputs, width, 1, stride), relu(), *conv_norm(width, width, 3), relu())
            self.body.extend(conv_norm(width, outputs, 1))
        projects = (inputs, stride) != (outputs, 1)
        self.shortcut = nn.Sequential(*conv_norm(inputs, outputs, 1, stride)) if projects else nn.Identity()

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.body(x).add_(self.shortcut(x)).relu_()


def pooled_head(inputs: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(inputs, classes)]


def resnet(depth: int, classes: int) -> nn.Module:
    net, inputs = nn.Sequential(*conv_norm(3, 64, 7, 2), relu(), nn.MaxPool2d(3, 2, 1)), 64
    for width, stride in spec.resnet_units(depth):
        outputs = width if depth < 50 else 4 * width
        net.append(Residual(inputs, width, outputs, stride))
        inputs = outputs
    return net.extend(pooled_head(inputs, classes))


def mobilenet(classes: int) -> nn.Module:
    net, inputs = nn.Sequential(*conv_norm(3, 32, 3, 2), relu()), 32
    for outputs, stride in spec.MOBILENET_STAGES:
        net.extend([*conv_norm(inputs, inputs, 3, stride, inputs), relu(), *conv_norm(inputs, outputs, 1), relu()])
        inputs = outputs
    return net.extend(pooled_head(inputs, classes))


class SequenceClassifier(nn.Module):
    def __init__(self, body: nn.Module, summarize: Callable[[Any], torch.Tensor], classes: int) -> None:
        super().__init__()
        self.body, self.summarize, self.head = body, summarize, nn.Linear(spec.WIDTH, classes)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return self.head(self.summarize(self.body(x)))


def lstm(classes: int) -> nn.Module:
    body = nn.LSTM(spec.WIDTH, spec.WIDTH, spec.LSTM_LAYERS, batch_first=True)
    return SequenceClassifier(body, lambda out: out[0][:, -1], classes)


def encoder(classes: int) -> nn.Module:
    layers = (
        nn.TransformerEncoderLayer(spec.WIDTH, spec.HEADS, spec.FEED_FORWARD, 0.0, "gelu", batch_first=True)
        for _ in range(spec.ENCODER_LAYERS)
    )
    return SequenceClassifier(nn.Sequential(*layers), lambda out: out.mean(1), classes)


NETWORKS: dict[str, Callable[[int], nn.Module]] = {
    **{build.__name__: build for build in (mlp, cnn, mobilenet, lstm, encoder)},
    **{f"resnet{depth}": functools.partial(resnet, depth) for depth in spec.RESNET_DEPTHS},
}


def prepare_operator(entry: operators.Entry, shapes: operators.Shapes) -> spec.Job:
    inputs = [torch.empty(shape).uniform_(0.1, 1).requires_grad_(entry.has_gradient) for shape in shapes]
    indices = [torch.arange(shapes[0][0]) % entry.indices_below] if entry.indices_below else []
    if not entry.has_gradient:
        return spec.Job(lambda: entry.in_torch(torch, *inputs))
    seed = torch.ones_like(entry.in_torch(torch, *inputs, *indices))
    return spec.Job(lambda: torch.autograd.grad(entry.in_torch(torch, *inputs, *indices), inputs, seed))


def prepare(workload: str, variant: str) -> spec.Job:
    if _device.type == "cpu":
        return prepare_on_any_device(workload, variant)
    with _device:  # only here, as a default device slows every call
        step = prepare_on_any_device(workload, variant).step
    if workload == "sgemm" or workload.endswith("_infer"):  # Gluon's wait for each result too
        return spec.Job(lambda: (step(), torch.cuda.synchronize()))
    return spec.Job(step, torch.cuda.synchronize)


def prepare_on_any_device(workload: str, variant: str, wrap: Callable[[Any], Any] = lambda net: net) -> spec.Job:
    torch.manual_seed(0)
    if operator := operators.parse(workload):
        return prepare_operator(*operator)
    model = spec.MODELS.get(workload)
    has_images = model is not None and len(model.input_shape) == 4
    is_compiled = variant == "torch.compile"
    if (variant == "torch channels_last" and not has_images) or (is_compiled and (not model or "eager" in workload)):
        raise spec.NotApplicableError
    if "int8" in workload:
        raise spec.NotApplicableError
    if model is None:
        a, b = torch.rand((2, spec.SMALL_SIZE) if workload == "small_add" else (2, spec.MATRIX_SIDE, spec.MATRIX_SIDE))
        return spec.Job((lambda: a + b) if workload == "small_add" else (lambda: a @ b))

    net, x = wrap(NETWORKS[model.network](model.classes)), torch.randn(model.input_shape)
    if has_images and variant != "torch":
        net, x = net.to(memory_format=torch.channels_last), x.to(memory_format=torch.channels_last)
    if is_compiled:
        torch.compiler.reset()  # or the last workload's shapes would make it compile this one's as dynamic
        torch._inductor.config.freezing = workload.endswith("_infer")  # folds BatchNorm, and packs weights once
    if workload.endswith("_infer"):
        net.eval()
        forward = torch.compile(net) if is_compiled else net
        return spec.Job(torch.inference_mode()(lambda: forward(x)))

    labels = torch.randint(model.classes, (len(x),))
    optimizer = torch.optim.SGD(net.parameters(), spec.LEARNING_RATE, spec.MOMENTUM, fused=True)

    def compute_loss() -> torch.Tensor:
        return functional.cross_entropy(net(x), labels)

    loss = torch.autocast(_device.type, torch.bfloat16)(compute_loss) if "bfloat16" in workload else compute_loss
    loss = torch.compile(loss) if is_compiled else loss

    def step() -> None:
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()

    return spec.Job(step)


def prepare_demo(settings: dict[str, Any]) -> Callable[[], object]:
    """Return the demo's training and test, on the same data, kept as bytes as the demo keeps them."""

    def read(name: str, header_bytes: int) -> torch.Tensor:
        contents = gzip.decompress(Path(settings["folder"], f"{name}-ubyte.gz").read_bytes())
        return torch.frombuffer(bytearray(contents), dtype=torch.uint8, offset=header_bytes)

    def demo() -> None:
        images, test_images = (read(f"{part}-images-idx3", 16).view(-1, 1, 28, 28) for part in ("train", "t10k"))
        labels, net = read("train-labels-idx1", 8), cnn(10, bias=False)
        optimizer = torch.optim.Adam(net.parameters(), settings["rate"], fused=True)
        for _ in range(settings["epochs"]):
            for batch in torch.randperm(len(labels)).split(settings["batch_size"]):
                optimizer.zero_grad()
                functional.cross_entropy(net(images[batch] / 255), labels[batch].long()).backward()
                optimizer.step()
        net.eval()
        with torch.inference_mode():
            for batch in test_images.split(settings["batch_size"]):
                net(batch / 255)

    return demo
