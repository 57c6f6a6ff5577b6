"""What is measured: the names of the workloads, and the sizes that every contender must use."""

from collections.abc import Callable
from typing import NamedTuple

TIMED = (
    "small_add",
    "sgemm",
    "mlp_eager",
    "mlp_train",
    "cnn_train",
    "resnet18_train",
    "lstm_train",
    "encoder_train",
    "resnet50_infer",
    "mobilenet_infer",
)
MEMORY = "demo_memory"
OPERATORS = "operators"
NUMPY_FUNCTIONS = "numpy_functions"

SMALL_SIZE = 16
MATRIX_SIDE = 2048
LEARNING_RATE, MOMENTUM = 0.01, 0.9
WIDTH, HEADS, FEED_FORWARD, ENCODER_LAYERS, LSTM_LAYERS = 256, 4, 1024, 4, 2
RESNET_DEPTHS = {18: (2, 2, 2, 2), 50: (3, 4, 6, 3)}
# The output channels and the stride of each depthwise-separable convolution.
MOBILENET_STAGES = ((64, 1), (128, 2), (128, 1), (256, 2), (256, 1), (512, 2), *[(512, 1)] * 5, (1024, 2), (1024, 1))


class Model(NamedTuple):
    network: str
    input_shape: tuple[int, ...]
    classes: int


MODELS = {
    "mlp_eager": Model("mlp", (64, 784), 10),
    "mlp_train": Model("mlp", (64, 784), 10),
    "cnn_train": Model("cnn", (128, 1, 28, 28), 10),
    "resnet18_train": Model("resnet18", (8, 3, 224, 224), 1000),
    "lstm_train": Model("lstm", (32, 35, WIDTH), 10),
    "encoder_train": Model("encoder", (8, 128, WIDTH), 10),
    "resnet50_infer": Model("resnet50", (1, 3, 224, 224), 1000),
    "mobilenet_infer": Model("mobilenet", (1, 3, 224, 224), 1000),
}


class Job(NamedTuple):
    step: Callable[[], object]
    wait: Callable[[], object] = lambda: None  # returns once the steps so far have really been computed


class NotApplicableError(Exception):
    """A contender has no entry in a workload, as NumPy has none in training."""


def resnet_units(depth: int) -> list[tuple[int, int]]:
    """Return the width of the 3x3 convolution and the stride of each residual unit."""
    stages = enumerate(RESNET_DEPTHS[depth])
    return [(64 << stage, 2 if stage and not unit else 1) for stage, units in stages for unit in range(units)]
