"""The layers that 1.9.1 has here, some under other names than in `gluon.nn`."""

from typing import Any

from gluonic import ndarray as nd
from gluonic._base.dtypes import as_dtype
from gluonic.gluon.base_block import Block
from gluonic.gluon.nn import (
    Concatenate,
    HybridConcatenate,
    Identity,
    PixelShuffle1D,
    PixelShuffle2D,
    PixelShuffle3D,
    SyncBatchNorm,
)
from gluonic.gluon.nn._common import _declare

__all__ = [
    "Concurrent",
    "HybridConcurrent",
    "Identity",
    "PixelShuffle1D",
    "PixelShuffle2D",
    "PixelShuffle3D",
    "SparseEmbedding",
    "SyncBatchNorm",
]


class Concurrent(Concatenate):
    """`nn.Concatenate`, with the name from which 1.9.1 makes its prefix."""


class HybridConcurrent(HybridConcatenate):
    """`nn.HybridConcatenate`, with the name from which 1.9.1 makes its prefix."""


class SparseEmbedding(Block):
    """An `nn.Embedding` whose table is row-sparse, like its gradient: a call fetches only the rows that it needs."""

    def __init__(
        self, input_dim: int, output_dim: int, dtype: Any = "float32", weight_initializer: Any = None, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self._kwargs = {"input_dim": input_dim, "output_dim": output_dim, "dtype": dtype, "sparse_grad": True}
        storage = {"stype": "row_sparse", "grad_stype": "row_sparse"}
        self.weight = _declare(self, "weight", (input_dim, output_dim), weight_initializer, dtype=dtype, **storage)

    def cast(self, dtype: Any) -> None:
        self._kwargs["dtype"] = as_dtype(dtype).name
        super().cast(dtype)

    def forward(self, x: Any) -> Any:
        return nd.Embedding(x, self.weight.row_sparse_data(x), name="fwd", **self._kwargs)

    def __repr__(self) -> str:
        return "{}({input_dim} -> {output_dim}, {dtype})".format(type(self).__name__, **self._kwargs)
