"""MobileNet, from Howard et al. (2017), and MobileNetV2, from Sandler et al. (2018).

`multiplier` scales the channels of the layers.
"""

from typing import Any

from gluonic._base.files import FilePath
from gluonic.gluon import nn
from gluonic.gluon.model_zoo.vision._common import Classifier, chain, relu, with_weights

__all__ = [
    "MobileNet",
    "MobileNetV2",
    "get_mobilenet",
    "get_mobilenet_v2",
    "mobilenet0_5",
    "mobilenet0_25",
    "mobilenet0_75",
    "mobilenet1_0",
    "mobilenet_v2_0_5",
    "mobilenet_v2_0_25",
    "mobilenet_v2_0_75",
    "mobilenet_v2_1_0",
]

# each stage's channels, blocks and first stride, and for V2 the factor by which its blocks widen their input
_V1_STAGES = [(64, 1, 1), (128, 2, 2), (256, 2, 2), (512, 6, 2), (1024, 2, 2)]
_V2_STAGES = [(16, 1, 1, 1), (24, 2, 2, 6), (32, 3, 2, 6), (64, 4, 2, 6), (96, 3, 1, 6), (160, 3, 2, 6), (320, 1, 1, 6)]


def _normalized_conv(channels: int, size: int = 1, stride: int = 1, groups: int = 1) -> list[nn.Block]:
    return [nn.Conv2D(channels, size, stride, size // 2, groups=groups, use_bias=False), nn.BatchNorm()]


class RELU6(nn.HybridBlock):
    """Clips to between 0 and 6."""

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.clip(x, 0, 6, name="relu6")


class LinearBottleneck(nn.HybridBlock):
    """Widens `t` times, convolves each channel alone, and narrows. If the shape stays, the input is added."""

    def __init__(self, in_channels: int, channels: int, t: int, stride: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.use_shortcut = stride == 1 and in_channels == channels
        wide = in_channels * t
        with self.name_scope():
            self.out = nn.HybridSequential()
            self.out.add(*_normalized_conv(wide), RELU6(), *_normalized_conv(wide, 3, stride, groups=wide), RELU6())
            self.out.add(*_normalized_conv(channels))

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return F.elemwise_add(self.out(x), x) if self.use_shortcut else self.out(x)


class MobileNet(Classifier):
    """Convolutions of each channel alone, in turn with 1x1 convolutions."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        width = _scaled(32, multiplier)
        with self.name_scope():
            self.features = chain(*_normalized_conv(width, 3, 2), relu())
            for channels, count, first_stride in _V1_STAGES:
                for stride in [first_stride] + [1] * (count - 1):
                    self.features.add(*_normalized_conv(width, 3, stride, groups=width), relu())
                    width = _scaled(channels, multiplier)
                    self.features.add(*_normalized_conv(width), relu())
            self.features.add(nn.GlobalAvgPool2D(), nn.Flatten())
            self.output = nn.Dense(classes)


class MobileNetV2(Classifier):
    """Seventeen `LinearBottleneck`s."""

    def __init__(self, multiplier: float = 1.0, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        width = _scaled(32, multiplier)
        with self.name_scope():
            self.features, self.output = chain(prefix="features_"), chain(prefix="output_")
        with self.features.name_scope():
            self.features.add(*_normalized_conv(width, 3, 2), RELU6())
            for channels, count, first_stride, widening in _V2_STAGES:
                for stride in [first_stride] + [1] * (count - 1):
                    before, width = width, _scaled(channels, multiplier)
                    self.features.add(LinearBottleneck(before, width, widening, stride))
            self.features.add(*_normalized_conv(_scaled(1280, max(multiplier, 1))), RELU6(), nn.GlobalAvgPool2D())
        with self.output.name_scope():
            self.output.add(nn.Conv2D(classes, 1, use_bias=False, prefix="pred_"), nn.Flatten())


def _scaled(channels: int, multiplier: float) -> int:
    if channels * multiplier < 1:
        raise ValueError(f"multiplier is {multiplier}, which leaves a layer no channels: use {1 / channels} or more.")
    return int(channels * multiplier)


def get_mobilenet(
    multiplier: float,
    pretrained: bool = False,
    ctx: Any = None,
    root: FilePath | None = None,
    *,
    device: Any = None,
    **kwargs: Any,
) -> MobileNet:
    """Build MobileNet. There are weights for multipliers of 1, 0.75, 0.5 and 0.25."""
    return with_weights(MobileNet(multiplier, **kwargs), f"mobilenet{float(multiplier)}", pretrained, ctx, device, root)


def get_mobilenet_v2(
    multiplier: float,
    pretrained: bool = False,
    ctx: Any = None,
    root: FilePath | None = None,
    *,
    device: Any = None,
    **kwargs: Any,
) -> MobileNetV2:
    """Build MobileNetV2. There are weights for multipliers of 1, 0.75, 0.5 and 0.25."""
    net = MobileNetV2(multiplier, **kwargs)
    return with_weights(net, f"mobilenetv2_{float(multiplier)}", pretrained, ctx, device, root)


def mobilenet1_0(**kwargs: Any) -> MobileNet:
    """Build MobileNet with a multiplier of 1.0."""
    return get_mobilenet(1.0, **kwargs)


def mobilenet0_75(**kwargs: Any) -> MobileNet:
    """Build MobileNet with a multiplier of 0.75."""
    return get_mobilenet(0.75, **kwargs)


def mobilenet0_5(**kwargs: Any) -> MobileNet:
    """Build MobileNet with a multiplier of 0.5."""
    return get_mobilenet(0.5, **kwargs)


def mobilenet0_25(**kwargs: Any) -> MobileNet:
    """Build MobileNet with a multiplier of 0.25."""
    return get_mobilenet(0.25, **kwargs)


def mobilenet_v2_1_0(**kwargs: Any) -> MobileNetV2:
    """Build MobileNetV2 with a multiplier of 1.0."""
    return get_mobilenet_v2(1.0, **kwargs)


def mobilenet_v2_0_75(**kwargs: Any) -> MobileNetV2:
    """Build MobileNetV2 with a multiplier of 0.75."""
    return get_mobilenet_v2(0.75, **kwargs)


def mobilenet_v2_0_5(**kwargs: Any) -> MobileNetV2:
    """Build MobileNetV2 with a multiplier of 0.5."""
    return get_mobilenet_v2(0.5, **kwargs)


def mobilenet_v2_0_25(**kwargs: Any) -> MobileNetV2:
    """Build MobileNetV2 with a multiplier of 0.25."""
    return get_mobilenet_v2(0.25, **kwargs)
