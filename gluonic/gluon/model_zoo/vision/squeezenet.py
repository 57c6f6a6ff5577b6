"""SqueezeNet, from Iandola et al. (2016). Version 1.1 pools earlier, and computes less."""

from typing import Any

from gluonic._base.files import FilePath
from gluonic.gluon import nn
from gluonic.gluon.model_zoo.vision._common import Classifier, branches, chain, chosen, relu, with_weights

__all__ = ["SqueezeNet", "squeezenet1_0", "squeezenet1_1"]

# the first convolution's channels and size, then the squeezed channels of each fire module, from pooling to pooling
_VERSIONS = {
    "1.0": (96, 7, [[16, 16, 32], [32, 48, 48, 64], [64]]),
    "1.1": (64, 3, [[16, 16], [32, 32], [48, 48, 64, 64]]),
}


def _conv(channels: int, size: int) -> nn.Block:
    return chain(nn.Conv2D(channels, size, padding=size // 2), relu())


def _make_fire(squeeze_channels: int, expand1x1_channels: int, expand3x3_channels: int) -> nn.Block:
    return chain(_conv(squeeze_channels, 1), branches(_conv(expand1x1_channels, 1), _conv(expand3x3_channels, 3)))


class SqueezeNet(Classifier):
    """Eight modules that squeeze the channels and expand them again. `version` is '1.0' or '1.1'."""

    def __init__(self, version: str, classes: int = 1000, **kwargs: Any) -> None:
        channels, size, stages = chosen(_VERSIONS, "version", version)
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(nn.Conv2D(channels, size, strides=2), relu())
            for stage in stages:
                self.features.add(nn.MaxPool2D(3, 2, ceil_mode=True))
                self.features.add(*(_make_fire(squeezed, 4 * squeezed, 4 * squeezed) for squeezed in stage))
            self.features.add(nn.Dropout(0.5))
            self.output = chain(nn.Conv2D(classes, 1), relu(), nn.AvgPool2D(13), nn.Flatten())


def get_squeezenet(
    version: str,
    pretrained: bool = False,
    ctx: Any = None,
    root: FilePath | None = None,
    *,
    device: Any = None,
    **kwargs: Any,
) -> SqueezeNet:
    """Build SqueezeNet '1.0' or '1.1'."""
    return with_weights(SqueezeNet(version, **kwargs), f"squeezenet{version}", pretrained, ctx, device, root)


def squeezenet1_0(**kwargs: Any) -> SqueezeNet:
    """Build SqueezeNet 1.0."""
    return get_squeezenet("1.0", **kwargs)


def squeezenet1_1(**kwargs: Any) -> SqueezeNet:
    """Build SqueezeNet 1.1."""
    return get_squeezenet("1.1", **kwargs)
