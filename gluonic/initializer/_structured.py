"""Initializers that know what a parameter's axes, or its parts, stand for."""

import math
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic._formats.rnn import Packing
from gluonic.initializer._base import InitDesc, Initializer, Uniform, create, register
from gluonic.ndarray.ndarray import NDArray


@register
class Orthogonal(Initializer):
    """`scale` times a matrix with orthonormal rows or columns, from 'uniform' or 'normal' draws.

    All axes after the first count as one.
    """

    def __init__(self, scale: float = 1.414, rand_type: str = "uniform") -> None:
        if rand_type not in ("uniform", "normal"):
            raise ValueError(f"Orthogonal: rand_type is {rand_type!r}: use 'uniform' or 'normal'.")
        super().__init__(scale=scale, rand_type=rand_type)
        self.scale = scale
        self.rand_type = rand_type

    def _init_weight(self, name: str, arr: NDArray) -> None:
        shape = arr.shape[0], math.prod(arr.shape[1:])
        draws = nd.random.uniform(-1, 1, shape) if self.rand_type == "uniform" else nd.random.normal(0, 1, shape)
        left, _, right = np.linalg.svd(draws.asnumpy().astype(np.float64), full_matrices=False)
        arr[...] = (self.scale * left @ right).reshape(arr.shape)


@register
class Bilinear(Initializer):
    """The kernel with which a transposed convolution upsamples bilinearly, in the last two axes."""

    def __init__(self) -> None:
        super().__init__()

    def _init_weight(self, name: str, arr: NDArray) -> None:
        if arr.ndim < 2:
            raise ValueError(f"Bilinear needs a kernel's two axes, but '{name}' has shape {arr.shape}.")
        factor = math.ceil(arr.shape[-1] / 2)
        centre = (2 * factor - 1 - factor % 2) / (2 * factor)
        rows, columns = (1 - abs(np.arange(size) / factor - centre) for size in arr.shape[-2:])
        arr[...] = np.broadcast_to(np.outer(rows, columns), arr.shape)


@register
class LSTMBias(Initializer):
    """Zeros, except for `forget_bias` in the second quarter, which is the forget gate's."""

    def __init__(self, forget_bias: float = 1.0) -> None:
        super().__init__(forget_bias=forget_bias)
        self.forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        units = arr.shape[0] // 4
        arr[...] = 0
        arr[units : 2 * units] = self.forget_bias


def _as_text(init: Any) -> str | None:
    return init if init is None or isinstance(init, str) else init.dumps()


def _outer(desc: str, inner: Initializer) -> Initializer:
    """Return the initializer that was called on the whole network."""
    outer = getattr(desc, "global_init", None)
    return Uniform() if outer is None or isinstance(outer, type(inner)) else outer


@register
class FusedRNN(Initializer):
    """Fills a `FusedRNNCell`'s vector gate by gate with `init`, or else the network's initializer, as 1.9.1 did."""

    def __init__(
        self,
        init: Any,
        num_hidden: int,
        num_layers: int,
        mode: str,
        bidirectional: bool = False,
        forget_bias: float = 1.0,
    ) -> None:
        sizes = {"num_hidden": num_hidden, "num_layers": num_layers, "mode": mode, "bidirectional": bidirectional}
        super().__init__(init=_as_text(init), **sizes, forget_bias=forget_bias)
        self._init = None if init is None else create(init)
        self._packing = Packing(mode, num_layers, num_hidden, bidirectional)
        self._forget_bias = forget_bias

    def _init_weight(self, name: str, arr: NDArray) -> None:
        fill = self._init or _outer(name, self)
        for part, view in self._packing.split_by_gate(arr.as_nd_ndarray()).items():
            if part.endswith("_f_bias"):
                view[...] = self._forget_bias
            else:
                fill(InitDesc(part, global_init=fill), view)


@register
class RNNFused(Initializer):
    """Fills a recurrent layer's vector, with an initializer for each kind of part. The default is the network's."""

    def __init__(
        self,
        mode: str,
        num_layers: int,
        state_size: int,
        bidirectional: bool = False,
        projection_size: int | None = None,
        i2h_weight_initializer: Any = None,
        h2h_weight_initializer: Any = None,
        i2h_bias_initializer: Any = None,
        h2h_bias_initializer: Any = None,
        h2r_weight_initializer: Any = None,
    ) -> None:
        self._by_kind = {
            "i2h_weight": i2h_weight_initializer,
            "h2h_weight": h2h_weight_initializer,
            "i2h_bias": i2h_bias_initializer,
            "h2h_bias": h2h_bias_initializer,
            "h2r_weight": h2r_weight_initializer,
        }
        sizes = {"num_layers": num_layers, "state_size": state_size, "bidirectional": bidirectional}
        given = {f"{kind}_initializer": _as_text(init) for kind, init in self._by_kind.items()}
        super().__init__(mode=mode, **sizes, projection_size=projection_size, **given)
        self._packing = Packing(mode, num_layers, state_size, bidirectional, projection_size)
        self._default: Any = None

    def set_initializer(self, init: Any) -> None:
        """Choose the initializer for the parts that have none of their own."""
        self._default = init

    def _init_weight(self, name: str, arr: NDArray) -> None:
        for part, view in self._packing.split(arr.as_nd_ndarray()).items():
            fill = create(self._by_kind[part.partition("_")[2]] or self._default or _outer(name, self))
            fill._init_weight(InitDesc(f"{name}_{part}"), view.as_np_ndarray() if arr._family.is_np else view)
