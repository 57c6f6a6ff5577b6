"""DenseNet, from Huang et al., "Densely connected convolutional networks" (2016)."""

from collections.abc import Sequence
from typing import Any

from gluonic._base.files import FilePath
from gluonic.gluon import nn
from gluonic.gluon.model_zoo.vision._common import Classifier, branches, chain, chosen, relu, stem, with_weights

__all__ = ["DenseNet", "densenet121", "densenet161", "densenet169", "densenet201"]

# the stem's channels, the growth rate, and the layers of each stage
densenet_spec = {
    121: (64, 32, [6, 12, 24, 16]),
    161: (96, 48, [6, 12, 36, 24]),
    169: (64, 32, [6, 12, 32, 32]),
    201: (64, 32, [6, 12, 48, 32]),
}


def _activated_conv(channels: int, size: int) -> list[nn.Block]:
    return [nn.BatchNorm(), relu(), nn.Conv2D(channels, size, padding=size // 2, use_bias=False)]


def _make_dense_layer(growth_rate: int, bn_size: int, dropout: float) -> nn.Block:
    new_channels = chain(*_activated_conv(bn_size * growth_rate, 1), *_activated_conv(growth_rate, 3))
    if dropout:
        new_channels.add(nn.Dropout(dropout))
    return branches(nn.Identity(), new_channels)


def _make_dense_block(num_layers: int, bn_size: int, growth_rate: int, dropout: float, stage_index: int) -> nn.Block:
    stage = chain(prefix=f"stage{stage_index}_")
    with stage.name_scope():
        stage.add(*(_make_dense_layer(growth_rate, bn_size, dropout) for _ in range(num_layers)))
    return stage


def _make_transition(num_output_features: int) -> nn.Block:
    return chain(*_activated_conv(num_output_features, 1), nn.AvgPool2D())


class DenseNet(Classifier):
    """Stages of `block_config[i]` layers. Each adds `growth_rate` channels, by way of `bn_size` times as many."""

    def __init__(
        self,
        num_init_features: int,
        growth_rate: int,
        block_config: Sequence[int],
        bn_size: int = 4,
        dropout: float = 0,
        classes: int = 1000,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features, channels = chain(*stem(num_init_features)), num_init_features
            for stage, count in enumerate(block_config, 1):
                self.features.add(_make_dense_block(count, bn_size, growth_rate, dropout, stage))
                if stage < len(block_config):
                    channels = (channels + count * growth_rate) // 2
                    self.features.add(_make_transition(channels))
            self.features.add(nn.BatchNorm(), relu(), nn.AvgPool2D(7), nn.Flatten())
            self.output = nn.Dense(classes)


def get_densenet(
    num_layers: int,
    pretrained: bool = False,
    ctx: Any = None,
    root: FilePath | None = None,
    *,
    device: Any = None,
    **kwargs: Any,
) -> DenseNet:
    """Build the DenseNet of 121, 161, 169 or 201 layers."""
    net = DenseNet(*chosen(densenet_spec, "num_layers", num_layers), **kwargs)
    return with_weights(net, f"densenet{num_layers}", pretrained, ctx, device, root)


def densenet121(**kwargs: Any) -> DenseNet:
    """Build DenseNet-121."""
    return get_densenet(121, **kwargs)


def densenet161(**kwargs: Any) -> DenseNet:
    """Build DenseNet-161."""
    return get_densenet(161, **kwargs)


def densenet169(**kwargs: Any) -> DenseNet:
    """Build DenseNet-169."""
    return get_densenet(169, **kwargs)


def densenet201(**kwargs: Any) -> DenseNet:
    """Build DenseNet-201."""
    return get_densenet(201, **kwargs)
