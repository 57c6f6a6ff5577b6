"""Residual networks.

V1 is from He et al., "Deep residual learning for image recognition" (2015). V2 normalizes and rectifies before each
convolution, as in their "Identity mappings in deep residual networks" (2016).

A block's `downsample` gives its shortcut a convolution, which it needs to change the size or the channels.
"""

from collections.abc import Sequence
from typing import Any

from gluonic._base.files import FilePath
from gluonic.gluon import nn
from gluonic.gluon.model_zoo.vision._common import Classifier, chain, chosen, relu, stem, with_weights

__all__ = [
    "BasicBlockV1",
    "BasicBlockV2",
    "BottleneckV1",
    "BottleneckV2",
    "ResNetV1",
    "ResNetV2",
    "get_resnet",
    "resnet18_v1",
    "resnet18_v2",
    "resnet34_v1",
    "resnet34_v2",
    "resnet50_v1",
    "resnet50_v2",
    "resnet101_v1",
    "resnet101_v2",
    "resnet152_v1",
    "resnet152_v2",
]


def _conv3x3(channels: int, stride: int, in_channels: int) -> nn.Conv2D:
    return nn.Conv2D(channels, 3, stride, 1, use_bias=False, in_channels=in_channels)


def _projection(channels: int, stride: int, in_channels: int) -> nn.Conv2D:
    return nn.Conv2D(channels, 1, stride, use_bias=False, in_channels=in_channels)


class BasicBlockV1(nn.HybridBlock):
    """Two 3x3 convolutions beside a shortcut."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.body = chain(_conv3x3(channels, stride, in_channels), nn.BatchNorm(), relu())
        self.body.add(_conv3x3(channels, 1, channels), nn.BatchNorm())
        self.downsample = chain(_projection(channels, stride, in_channels), nn.BatchNorm()) if downsample else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        out, shortcut = self.body(x), x if self.downsample is None else self.downsample(x)
        return F.Activation(shortcut + out, act_type="relu")


class BottleneckV1(nn.HybridBlock):
    """A 3x3 convolution on a quarter of the channels, between two 1x1 convolutions, beside a shortcut."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        narrow = channels // 4
        self.body = chain(nn.Conv2D(narrow, 1, stride), nn.BatchNorm(), relu())
        self.body.add(_conv3x3(narrow, 1, narrow), nn.BatchNorm(), relu())
        self.body.add(nn.Conv2D(channels, 1), nn.BatchNorm())
        self.downsample = chain(_projection(channels, stride, in_channels), nn.BatchNorm()) if downsample else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        out, shortcut = self.body(x), x if self.downsample is None else self.downsample(x)
        return F.Activation(out + shortcut, act_type="relu")


class BasicBlockV2(nn.HybridBlock):
    """Two 3x3 convolutions beside a shortcut."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.bn1, self.conv1 = nn.BatchNorm(), _conv3x3(channels, stride, in_channels)
        self.bn2, self.conv2 = nn.BatchNorm(), _conv3x3(channels, 1, channels)
        self.downsample = _projection(channels, stride, in_channels) if downsample else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        active = F.Activation(self.bn1(x), act_type="relu")
        out = self.conv2(F.Activation(self.bn2(self.conv1(active)), act_type="relu"))
        return out + (x if self.downsample is None else self.downsample(active))


class BottleneckV2(nn.HybridBlock):
    """A 3x3 convolution on a quarter of the channels, between two 1x1 convolutions, beside a shortcut."""

    def __init__(
        self, channels: int, stride: int, downsample: bool = False, in_channels: int = 0, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        narrow = channels // 4
        self.bn1, self.conv1 = nn.BatchNorm(), nn.Conv2D(narrow, 1, use_bias=False)
        self.bn2, self.conv2 = nn.BatchNorm(), _conv3x3(narrow, stride, narrow)
        self.bn3, self.conv3 = nn.BatchNorm(), nn.Conv2D(channels, 1, use_bias=False)
        self.downsample = _projection(channels, stride, in_channels) if downsample else None

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        active = F.Activation(self.bn1(x), act_type="relu")
        out = self.conv2(F.Activation(self.bn2(self.conv1(active)), act_type="relu"))
        out = self.conv3(F.Activation(self.bn3(out), act_type="relu"))
        return out + (x if self.downsample is None else self.downsample(active))


class _ResNet(Classifier):
    """`channels` has the stem's, then each stage's. With `thumbnail` the stem keeps the size, for small pictures."""

    def _trunk(self, block: Any, layers: Sequence[int], channels: Sequence[int], thumbnail: bool) -> list[nn.Block]:
        if len(channels) != len(layers) + 1:
            raise ValueError(f"{type(self).__name__}: layers is {layers}, so channels needs {len(layers) + 1} numbers.")
        trunk: list[nn.Block] = [_conv3x3(channels[0], 1, 0)] if thumbnail else stem(channels[0])
        for stage, count in enumerate(layers, 1):
            stride = 1 if stage == 1 else 2
            trunk.append(self._make_layer(block, count, channels[stage], stride, stage, channels[stage - 1]))
        return trunk

    def _make_layer(
        self, block: Any, layers: int, channels: int, stride: int, stage_index: int, in_channels: int = 0
    ) -> nn.HybridSequential:
        stage = chain(prefix=f"stage{stage_index}_")
        downsample = channels != in_channels or stride != 1
        with stage.name_scope():
            stage.add(block(channels, stride, downsample, in_channels=in_channels, prefix=""))
            stage.add(*(block(channels, 1, False, in_channels=channels, prefix="") for _ in range(layers - 1)))
        return stage


class ResNetV1(_ResNet):
    """Stages of `layers[i]` blocks, such as `BasicBlockV1` or `BottleneckV1`."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(*self._trunk(block, layers, channels, thumbnail), nn.GlobalAvgPool2D())
            self.output = nn.Dense(classes, in_units=channels[-1])


class ResNetV2(_ResNet):
    """Stages of `layers[i]` blocks, such as `BasicBlockV2` or `BottleneckV2`."""

    def __init__(
        self,
        block: Any,
        layers: Sequence[int],
        channels: Sequence[int],
        classes: int = 1000,
        thumbnail: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(
                nn.BatchNorm(scale=False, center=False), *self._trunk(block, layers, channels, thumbnail)
            )
            self.features.add(nn.BatchNorm(), relu(), nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes, in_units=channels[-1])


_NARROW, _WIDE = [64, 64, 128, 256, 512], [64, 256, 512, 1024, 2048]
resnet_spec = {
    18: ("basic_block", [2, 2, 2, 2], _NARROW),
    34: ("basic_block", [3, 4, 6, 3], _NARROW),
    50: ("bottle_neck", [3, 4, 6, 3], _WIDE),
    101: ("bottle_neck", [3, 4, 23, 3], _WIDE),
    152: ("bottle_neck", [3, 8, 36, 3], _WIDE),
}
resnet_net_versions: list[Any] = [ResNetV1, ResNetV2]
resnet_block_versions: list[dict[str, Any]] = [
    {"basic_block": BasicBlockV1, "bottle_neck": BottleneckV1},
    {"basic_block": BasicBlockV2, "bottle_neck": BottleneckV2},
]


def get_resnet(
    version: int,
    num_layers: int,
    pretrained: bool = False,
    ctx: Any = None,
    root: FilePath | None = None,
    *,
    device: Any = None,
    **kwargs: Any,
) -> Classifier:
    """Build the ResNet of version 1 or 2 with 18, 34, 50, 101 or 152 layers."""
    index = chosen({1: 0, 2: 1}, "version", version)
    kind, layers, channels = chosen(resnet_spec, "num_layers", num_layers)
    net = resnet_net_versions[index](resnet_block_versions[index][kind], layers, channels, **kwargs)
    return with_weights(net, f"resnet{num_layers}_v{version}", pretrained, ctx, device, root)


def resnet18_v1(**kwargs: Any) -> Classifier:
    """Build ResNet-18 V1."""
    return get_resnet(1, 18, **kwargs)


def resnet34_v1(**kwargs: Any) -> Classifier:
    """Build ResNet-34 V1."""
    return get_resnet(1, 34, **kwargs)


def resnet50_v1(**kwargs: Any) -> Classifier:
    """Build ResNet-50 V1."""
    return get_resnet(1, 50, **kwargs)


def resnet101_v1(**kwargs: Any) -> Classifier:
    """Build ResNet-101 V1."""
    return get_resnet(1, 101, **kwargs)


def resnet152_v1(**kwargs: Any) -> Classifier:
    """Build ResNet-152 V1."""
    return get_resnet(1, 152, **kwargs)


def resnet18_v2(**kwargs: Any) -> Classifier:
    """Build ResNet-18 V2."""
    return get_resnet(2, 18, **kwargs)


def resnet34_v2(**kwargs: Any) -> Classifier:
    """Build ResNet-34 V2."""
    return get_resnet(2, 34, **kwargs)


def resnet50_v2(**kwargs: Any) -> Classifier:
    """Build ResNet-50 V2."""
    return get_resnet(2, 50, **kwargs)


def resnet101_v2(**kwargs: Any) -> Classifier:
    """Build ResNet-101 V2."""
    return get_resnet(2, 101, **kwargs)


def resnet152_v2(**kwargs: Any) -> Classifier:
    """Build ResNet-152 V2."""
    return get_resnet(2, 152, **kwargs)
