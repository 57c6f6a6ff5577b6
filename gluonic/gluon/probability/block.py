"""Blocks that gather terms of the loss as they run, such as the divergence of a latent variable from its prior."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

from gluonic.gluon.hybrid_block import HybridBlock
from gluonic.gluon.nn import HybridSequential


class _Collected(NamedTuple):
    """What a decorated `forward` returns. The losses are outputs, so that a compiled graph computes them too."""

    output: Any
    losses: list[Any]


class StochasticBlock(HybridBlock):
    """A block whose `forward`, decorated with `collectLoss`, calls `add_loss`. After a call, `losses` holds them."""

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self._losses: list[Any] = []
        self._gathering: list[Any] | None = None

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_losses": []}  # they belong to a call, and those of a trace have no data

    @staticmethod
    def collectLoss(func: Callable[..., Any]) -> Callable[..., Any]:
        """Decorate `forward` or `hybrid_forward`, so that it may call `add_loss`."""

        @functools.wraps(func)
        def collecting(self: "StochasticBlock", *args: Any, **kwargs: Any) -> _Collected:
            losses: list[Any] = []
            outer, self._gathering = self._gathering, losses
            try:
                return _Collected(func(self, *args, **kwargs), losses)
            finally:
                self._gathering = outer

        return collecting

    def add_loss(self, loss: Any) -> None:
        if self._gathering is None:
            raise self._undecorated()
        self._gathering.append(loss)

    @property
    def losses(self) -> list[Any]:
        """What the latest call added, in order."""
        return self._losses

    def _run(self, *args: Any, **kwargs: Any) -> Any:
        result = super()._run(*args, **kwargs)
        if not isinstance(result, _Collected):
            raise self._undecorated()
        self._losses = result.losses
        return result.output

    def _undecorated(self) -> ValueError:
        return ValueError(f"{type(self).__name__} must decorate its forward() with @StochasticBlock.collectLoss.")


class StochasticSequential(StochasticBlock, HybridSequential):
    """Runs its children in order. `losses` has a list for each one that is a `StochasticBlock`."""

    @StochasticBlock.collectLoss
    def forward(self, x: Any, *args: Any) -> Any:
        for block in self._children.values():
            out = block(x, *args)
            x, *args = out if isinstance(out, list | tuple) else [out]  # type: ignore[assignment]
            if isinstance(block, StochasticBlock):
                self.add_loss(block.losses)
        return (x, *args) if args else x
