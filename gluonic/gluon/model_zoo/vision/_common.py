"""What the architectures share. Their children's order and nesting decide the keys of weight files."""

from collections.abc import Mapping
from typing import Any, TypeVar

from gluonic._base.context import cpu, one_device
from gluonic._base.files import FilePath
from gluonic.gluon import nn
from gluonic.gluon.contrib.nn import HybridConcurrent
from gluonic.gluon.model_zoo import model_store
from gluonic.util import api_level

_Net = TypeVar("_Net", bound=nn.HybridBlock)
_Spec = TypeVar("_Spec")


class Classifier(nn.HybridBlock):
    """A network in two parts, so that fine-tuning can keep `features` and replace `output`."""

    features: Any
    output: Any

    def hybrid_forward(self, F: Any, x: Any) -> Any:
        return self.output(self.features(x))


def chain(*blocks: nn.Block, prefix: str = "") -> nn.HybridSequential:
    """Run blocks in turn. Without a prefix, the chain leaves no trace in their names."""
    net = nn.HybridSequential(prefix=prefix)
    net.add(*blocks)
    return net


def branches(*blocks: nn.Block, prefix: str = "") -> nn.HybridConcatenate:
    """Run blocks side by side, and join their channels."""
    net = (HybridConcurrent if api_level() == 1 else nn.HybridConcatenate)(axis=1, prefix=prefix)
    net.add(*blocks)
    return net


def relu() -> nn.Activation:
    return nn.Activation("relu")


def stem(channels: int) -> list[nn.Block]:
    """The first layers of ResNet and DenseNet, which shrink a picture fourfold."""
    return [nn.Conv2D(channels, 7, 2, 3, use_bias=False), nn.BatchNorm(), relu(), nn.MaxPool2D(3, 2, 1)]


def chosen(specs: Mapping[Any, _Spec], argument: str, key: Any) -> _Spec:
    if key not in specs:
        raise ValueError(f"{argument} is {key!r}: use one of {', '.join(map(repr, specs))}.")
    return specs[key]


def with_weights(net: _Net, name: str, pretrained: bool, ctx: Any, device: Any, root: FilePath | None) -> _Net:
    """Load the weights that were published under `name`, if `pretrained`."""
    if pretrained:
        net.load_parameters(model_store.get_model_file(name, root), ctx=one_device(ctx, device) or cpu())
    return net
