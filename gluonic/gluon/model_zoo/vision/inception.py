"""Inception v3, from Szegedy et al., "Rethinking the Inception architecture for computer vision" (2015)."""

from collections.abc import Callable
from typing import Any

from gluonic._base.files import FilePath
from gluonic.gluon import nn
from gluonic.gluon.model_zoo.vision._common import Classifier, branches, chain, relu, with_weights

__all__ = ["Inception3", "inception_v3"]

_Branches = list[list[nn.Block]]
_ROW7, _COLUMN7 = (1, 7), (7, 1)


def _unit(channels: int, size: Any, stride: int = 1, padding: Any = 0) -> nn.Block:
    return chain(nn.Conv2D(channels, size, stride, padding, use_bias=False), nn.BatchNorm(epsilon=0.001), relu())


def _same(channels: int, size: int | tuple[int, int] = 1) -> nn.Block:
    """A unit that keeps the picture's size."""
    return _unit(channels, size, padding=size // 2 if isinstance(size, int) else (size[0] // 2, size[1] // 2))


def _halving(channels: int) -> nn.Block:
    return _unit(channels, 3, stride=2)


def _pooled(channels: int) -> list[nn.Block]:
    return [nn.AvgPool2D(3, 1, 1), _same(channels)]


def _forked(*trunk: nn.Block) -> list[nn.Block]:
    return [chain(*trunk), branches(chain(_same(384, (1, 3))), chain(_same(384, (3, 1))))]


def _module_a(pooled: int) -> _Branches:
    return [[_same(64)], [_same(48), _same(64, 5)], [_same(64), _same(96, 3), _same(96, 3)], _pooled(pooled)]


def _module_b() -> _Branches:
    return [[_halving(384)], [_same(64), _same(96, 3), _halving(96)], [nn.MaxPool2D(3, 2)]]


def _module_c(inner: int) -> _Branches:
    return [
        [_same(192)],
        [_same(inner), _same(inner, _ROW7), _same(192, _COLUMN7)],
        [_same(inner), _same(inner, _COLUMN7), _same(inner, _ROW7), _same(inner, _COLUMN7), _same(192, _ROW7)],
        _pooled(192),
    ]


def _module_d() -> _Branches:
    return [
        [_same(192), _halving(320)],
        [_same(192), _same(192, _ROW7), _same(192, _COLUMN7), _halving(192)],
        [nn.MaxPool2D(3, 2)],
    ]


def _module_e() -> _Branches:
    return [[_same(320)], _forked(_same(384)), _forked(_same(448), _same(384, 3)), _pooled(192)]


def _named(prefix: str, make: Callable[..., _Branches], *sizes: int) -> nn.Block:
    module = branches(prefix=prefix)
    with module.name_scope():
        module.add(*(chain(*layers) for layers in make(*sizes)))
    return module


def make_aux(classes: int) -> nn.Block:
    """Build the paper's auxiliary classifier, for the output of module C4. `Inception3` does without it."""
    return chain(nn.AvgPool2D(5, 3), _unit(128, 1), _unit(768, 5), nn.Flatten(), nn.Dense(classes))


class Inception3(Classifier):
    """Modules of parallel branches, for pictures of 299x299."""

    def __init__(self, classes: int = 1000, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        with self.name_scope():
            self.features = chain(
                *(_halving(32), _unit(32, 3), _same(64, 3), nn.MaxPool2D(3, 2)),
                *(_same(80), _unit(192, 3), nn.MaxPool2D(3, 2)),
                *(_named(f"A{number}_", _module_a, pooled) for number, pooled in enumerate((32, 64, 64), 1)),
                _named("B_", _module_b),
                *(_named(f"C{number}_", _module_c, inner) for number, inner in enumerate((128, 160, 160, 192), 1)),
                _named("D_", _module_d),
                *(_named(f"E{number}_", _module_e) for number in (1, 2)),
                nn.AvgPool2D(8),
                nn.Dropout(0.5),
            )
            self.output = nn.Dense(classes)


def inception_v3(
    pretrained: bool = False, ctx: Any = None, root: FilePath | None = None, *, device: Any = None, **kwargs: Any
) -> Inception3:
    """Build Inception v3."""
    return with_weights(Inception3(**kwargs), "inceptionv3", pretrained, ctx, device, root)
