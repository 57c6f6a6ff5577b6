"""VGG, from Simonyan and Zisserman, "Very deep convolutional networks for large-scale image recognition" (2014)."""

from collections.abc import Sequence
from typing import Any

from gluonic._base.files import FilePath
from gluonic.gluon import nn
from gluonic.gluon.model_zoo.vision._common import Classifier, chain, chosen, relu, with_weights
from gluonic.initializer import Xavier

__all__ = ["VGG", "get_vgg", "vgg11", "vgg11_bn", "vgg13", "vgg13_bn", "vgg16", "vgg16_bn", "vgg19", "vgg19_bn"]

_FILTERS = [64, 128, 256, 512, 512]
vgg_spec = {
    11: ([1, 1, 2, 2, 2], _FILTERS),
    13: ([2, 2, 2, 2, 2], _FILTERS),
    16: ([2, 2, 3, 3, 3], _FILTERS),
    19: ([2, 2, 4, 4, 4], _FILTERS),
}


class VGG(Classifier):
    """Stages of `layers[i]` convolutions with `filters[i]` channels, then three dense layers."""

    def __init__(
        self,
        layers: Sequence[int],
        filters: Sequence[int],
        classes: int = 1000,
        batch_norm: bool = False,
        **kwargs: Any,
    ) -> None:
        if len(layers) != len(filters):
            raise ValueError(f"VGG: layers is {layers} and filters {filters}: give both one number for each stage.")
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain()
            for count, channels in zip(layers, filters, strict=True):
                for _ in range(count):
                    self.features.add(
                        nn.Conv2D(channels, 3, padding=1, weight_initializer=Xavier("gaussian", "out", 2))
                    )
                    if batch_norm:
                        self.features.add(nn.BatchNorm())
                    self.features.add(relu())
                self.features.add(nn.MaxPool2D())
            for _ in range(2):
                self.features.add(nn.Dense(4096, "relu", weight_initializer="normal"), nn.Dropout(0.5))
            self.output = nn.Dense(classes, weight_initializer="normal")


def get_vgg(
    num_layers: int,
    pretrained: bool = False,
    ctx: Any = None,
    root: FilePath | None = None,
    *,
    device: Any = None,
    **kwargs: Any,
) -> VGG:
    """Build the VGG of 11, 13, 16 or 19 layers."""
    net = VGG(*chosen(vgg_spec, "num_layers", num_layers), **kwargs)
    name = f"vgg{num_layers}_bn" if kwargs.get("batch_norm") else f"vgg{num_layers}"
    return with_weights(net, name, pretrained, ctx, device, root)


def vgg11(**kwargs: Any) -> VGG:
    """Build VGG-11."""
    return get_vgg(11, **kwargs)


def vgg11_bn(**kwargs: Any) -> VGG:
    """Build VGG-11 with batch normalization."""
    return get_vgg(11, batch_norm=True, **kwargs)


def vgg13(**kwargs: Any) -> VGG:
    """Build VGG-13."""
    return get_vgg(13, **kwargs)


def vgg13_bn(**kwargs: Any) -> VGG:
    """Build VGG-13 with batch normalization."""
    return get_vgg(13, batch_norm=True, **kwargs)


def vgg16(**kwargs: Any) -> VGG:
    """Build VGG-16."""
    return get_vgg(16, **kwargs)


def vgg16_bn(**kwargs: Any) -> VGG:
    """Build VGG-16 with batch normalization."""
    return get_vgg(16, batch_norm=True, **kwargs)


def vgg19(**kwargs: Any) -> VGG:
    """Build VGG-19."""
    return get_vgg(19, **kwargs)


def vgg19_bn(**kwargs: Any) -> VGG:
    """Build VGG-19 with batch normalization."""
    return get_vgg(19, batch_norm=True, **kwargs)
