"""Ways of joining samples into a batch. `use_shared_mem` is a hint: batches from workers always travel that way."""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic.gluon.data.dataloader import _from_host, default_batchify_fn
from gluonic.ndarray.ndarray import NDArray

__all__ = ["Append", "AsList", "Group", "Pad", "Stack"]


class _Batchify:
    def __mx_handle__(self) -> Any:
        """Return what stands for MXNet's compiled twin of this object, which is the object itself."""
        return self


def _on_host(sample: Any) -> np.ndarray[Any, Any]:
    return sample.asnumpy() if isinstance(sample, NDArray) else np.asarray(sample)


class Stack(_Batchify):
    """Stacks samples of one shape along a new first axis. Tuples and lists give a batch for each of their parts."""

    def __init__(self, use_shared_mem: bool = False) -> None:
        pass

    def __call__(self, data: Sequence[Any]) -> Any:
        if isinstance(data[0], tuple | list):
            return [self(parts) for parts in zip(*data, strict=True)]
        return default_batchify_fn(data)


class Pad(_Batchify):
    """Stacks samples after extending each axis with `val` to the longest, rounded up to a multiple of `round_to`."""

    def __init__(
        self, val: float | None = None, dtype: Any = None, round_to: int | None = None, use_shared_mem: bool = False
    ) -> None:
        if round_to is not None and round_to < 1:
            raise ValueError(f"Pad: round_to is {round_to}: it must be at least 1.")
        if val is None:
            warnings.warn("Pad has no val, and pads with 0. Say so, or give the padding token's number.", stacklevel=2)
        self._pad_val, self._dtype, self._round_to = val or 0, dtype, round_to or 1

    def __call__(self, data: Sequence[Any]) -> Any:
        if isinstance(data[0], tuple):
            raise NotImplementedError("Pad takes arrays or lists of numbers: for samples of several parts, use Group.")
        samples = [_on_host(sample) for sample in data]
        if len({sample.ndim for sample in samples}) > 1:
            raise MXNetError(f"Pad needs samples of one rank, but their shapes are {[s.shape for s in samples]}.")
        sizes = zip(*(sample.shape for sample in samples), strict=True)
        shape = [-(-max(each) // self._round_to) * self._round_to for each in sizes]
        dtype = self._dtype or np.result_type(
            *{sample.dtype for sample in samples if sample.size} or [samples[0].dtype]
        )
        batch = np.full((len(samples), *shape), self._pad_val, dtype)
        for row, sample in enumerate(samples):
            corner: Any = (row, *map(slice, sample.shape))
            batch[corner] = sample
        return _from_host(batch)


class Append(_Batchify):
    """Returns a list of arrays of any shapes, with `expand` each a batch of one. Lists of numbers become float32."""

    def __init__(self, expand: bool = True, batch_axis: int = 0, use_shared_mem: bool = False) -> None:
        self._expand, self._batch_axis = expand, batch_axis

    def __call__(self, data: Sequence[Any]) -> list[NDArray]:
        arrays = [
            x if isinstance(x, NDArray) else _from_host(np.asarray(x, getattr(x, "dtype", np.float32))) for x in data
        ]
        return [array.expand_dims(self._batch_axis) for array in arrays] if self._expand else arrays


class AsList(_Batchify):
    """Returns the samples as they are, in a list: for text and other things that are no arrays."""

    def __call__(self, data: Sequence[Any]) -> list[Any]:
        return list(data)


class Group(_Batchify):
    """Joins each part of the samples with its own function. Give the functions one by one, or in a list."""

    def __init__(self, fn: Any, *args: Callable[..., Any]) -> None:
        self._fn = (*fn, *args) if isinstance(fn, list | tuple) else (fn, *args)
        if not all(map(callable, self._fn)):
            raise TypeError(f"Group takes functions, not {self._fn}.")

    def __call__(self, data: Sequence[Any]) -> tuple[Any, ...]:
        if wrong := [len(sample) for sample in data if len(sample) != len(self._fn)]:
            raise MXNetError(f"Group has {len(self._fn)} functions, but a sample has {wrong[0]} parts.")
        return tuple(fn(list(parts)) for fn, parts in zip(self._fn, zip(*data, strict=True), strict=True))
