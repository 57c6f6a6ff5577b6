"""AlexNet, as in Krizhevsky, "One weird trick for parallelizing convolutional neural networks" (2014)."""

from typing import Any

from gluonic._base.files import FilePath
from gluonic.gluon import nn
from gluonic.gluon.model_zoo.vision._common import Classifier, chain, with_weights

__all__ = ["AlexNet", "alexnet"]


class AlexNet(Classifier):
    """Five convolutions and three dense layers."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(
                nn.Conv2D(64, 11, strides=4, padding=2, activation="relu"),
                nn.MaxPool2D(3, 2),
                nn.Conv2D(192, 5, padding=2, activation="relu"),
                nn.MaxPool2D(3, 2),
                *(nn.Conv2D(channels, 3, padding=1, activation="relu") for channels in (384, 256, 256)),
                nn.MaxPool2D(3, 2),
                nn.Flatten(),
            )
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu"), nn.Dropout(0.5))
            self.output = nn.Dense(classes)


def alexnet(
    pretrained: bool = False, ctx: Any = None, root: FilePath | None = None, *, device: Any = None, **kwargs: Any
) -> AlexNet:
    """Build AlexNet."""
    return with_weights(AlexNet(**kwargs), "alexnet", pretrained, ctx, device, root)
