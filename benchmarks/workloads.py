"""What is measured: the names of the workloads, and the sizes that every contender must use."""

import re
from collections.abc import Callable
from typing import NamedTuple

TIMED = (
    "small_add",
    "sgemm",
    "mlp_eager",
    "mlp_train",
    "cnn_train",
    "resnet18_train",
    "resnet18_eager",
    "lstm_train",
    "encoder_train",
    "resnet50_infer",
    "mobilenet_infer",
)
LOW_PRECISION = ("encoder_bfloat16_train", "resnet50_int8_infer")  # to compare with the same in float32
MEMORY = ("demo_memory", "resnet18_memory", "resnet18_bfloat16_memory")
ZOO = "zoo"
OPERATORS = "operators"
NUMPY_FUNCTIONS = "numpy_functions"

SMALL_SIZE = 16
MATRIX_SIDE = 2048
LEARNING_RATE, MOMENTUM = 0.01, 0.9
WIDTH, HEADS, FEED_FORWARD, ENCODER_LAYERS, LSTM_LAYERS = 256, 4, 1024, 4, 2
RESNET_DEPTHS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}
# The output channels and the stride of each depthwise-separable convolution.
MOBILENET_STAGES = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1))


ZOO_NETWORKS = (
    *("alexnet", "inceptionv3", "squeezenet1.0", "squeezenet1.1"),
    *(f"densenet{depth}" for depth in (121, 161, 169, 201)),
    *(f"mobilenet{version}{width}" for version in ("", "v2_") for width in (0.25, 0.5, 0.75, 1.0)),
    *(f"resnet{depth}_v{version}" for version in (1, 2) for depth in (18, 34, 50, 101, 152)),
    *(f"vgg{depth}{norm}" for norm in ("", "_bn") for depth in (11, 13, 16, 19)),
)


class Model(NamedTuple):
    network: str
    input_shape: tuple[int, ...]
    classes: int


MODELS = {
    "mlp_eager": Model("mlp", (64, 784), 10),
    "mlp_train": Model("mlp", (64, 784), 10),
    "cnn_train": Model("cnn", (128, 1, 28, 28), 10),
    "resnet18_train": Model("resnet18", (8, 3, 224, 224), 1000),
    "resnet18_eager": Model("resnet18", (8, 3, 224, 224), 1000),
    "resnet18_memory": Model("resnet18", (32, 3, 224, 224), 1000),
    "lstm_train": Model("lstm", (32, 35, WIDTH), 10),
    "encoder_train": Model("encoder", (8, 128, WIDTH), 10),
    "resnet50_infer": Model("resnet50", (1, 3, 224, 224), 1000),
    "mobilenet_infer": Model("mobilenet", (1, 3, 224, 224), 1000),
}
MODELS |= {name: MODELS[re.sub("_bfloat16|_int8", "", name)] for name in (*LOW_PRECISION, MEMORY[-1])}


ZOO_BATCHES = (1, 16)
ZOO_LEARNING_RATE = 1e-6  # so that no network diverges, and is timed on NaN


def model_of(workload: str) -> Model | None:
    """Besides those of MODELS, a workload may be zoo/NETWORK/BATCH_infer or zoo/NETWORK/BATCH_train."""
    if not workload.startswith(f"{ZOO}/"):
        return MODELS.get(workload)
    _, network, batch = workload.rpartition("_")[0].split("/")
    side = 299 if network == "inceptionv3" else 224
    return Model(network, (int(batch), 3, side, side), 1000)


class Job(NamedTuple):
    step: Callable[[], object]
    wait: Callable[[], object] = lambda: None  # returns once the steps so far have really been computed


class NotApplicableError(Exception):
    """A contender has no entry in a workload, as NumPy has none in training."""


def resnet_units(depth: int) -> list[tuple[int, int]]:
    """Return the width of the 3x3 convolution and the stride of each residual unit."""
    stages = enumerate(RESNET_DEPTHS[depth])
    return [(64 << stage, 2 if stage and not unit else 1) for stage, units in stages for unit in range(units)]
