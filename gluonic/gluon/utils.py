"""Helpers for training loops, and downloads."""

from __future__ import annotations

import itertools
import math
import os
import urllib.parse
import warnings
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from gluonic import autograd
from gluonic import ndarray as nd
from gluonic._base import downloads
from gluonic._base.context import Context
from gluonic._base.downloads import check_sha1
from gluonic._base.dtypes import as_dtype, float64
from gluonic._base.files import FilePath
from gluonic._formats.rnn import Packing
from gluonic.ndarray.ndarray import NDArray
from gluonic.util import is_np_array, is_np_shape

__all__ = [
    "HookHandle",
    "check_sha1",
    "clip_global_norm",
    "download",
    "replace_file",
    "shape_is_known",
    "split_and_load",
    "split_data",
    "split_rnn_params",
]

_get_repo_url, _get_repo_file_url = downloads.repository_url, downloads.repository_file_url


class HookHandle:
    """Removes a hook from its block: on `detach()`, or at the end of a `with` statement."""

    def __init__(self) -> None:
        self._hooks: dict[Any, Callable[..., Any]] | None = None

    def attach(self, hooks_dict: dict[Any, Callable[..., Any]], hook: Callable[..., Any]) -> HookHandle:
        if self._hooks is not None:
            raise ValueError("This HookHandle already has a hook: make one handle for each.")
        self._hooks = hooks_dict
        hooks_dict[self] = hook
        return self

    def detach(self) -> None:
        if self._hooks is not None:
            self._hooks.pop(self, None)

    def __enter__(self) -> HookHandle:
        return self

    def __exit__(self, *exception: object) -> None:
        self.detach()


def split_data(data: NDArray, num_slice: int, batch_axis: int = 0, even_split: bool = True) -> list[NDArray]:
    """Cut a batch into `num_slice` parts. Without `even_split`, the first parts may be one sample longer."""
    if num_slice < 1:
        raise ValueError(f"Cannot split data into {num_slice} slices: ask for at least one.")
    size, longer = divmod(data.shape[batch_axis], num_slice)
    if even_split and longer:
        raise ValueError(
            f"Cannot split data of shape {data.shape} into {num_slice} equal slices along axis {batch_axis}: "
            f"use a batch size that is a multiple of {num_slice}, or pass even_split=False."
        )
    edges = (number * size + min(number, longer) for number in range(num_slice + 1))
    leading = (slice(None),) * (batch_axis % data.ndim)
    return [data[(*leading, slice(start, stop))] for start, stop in itertools.pairwise(edges)]


def split_and_load(
    data: Any, ctx_list: Sequence[Context], batch_axis: int = 0, even_split: bool = True
) -> list[NDArray]:
    """Cut a batch into one part for each device, and put each part there."""
    if not isinstance(data, NDArray):
        data = _in_current_flavour(nd.array(data))
    parts = [data] if len(ctx_list) == 1 else split_data(data, len(ctx_list), batch_axis, even_split)
    return [part.as_in_context(ctx) for part, ctx in zip(parts, ctx_list, strict=True)]


def clip_global_norm(arrays: Sequence[NDArray], max_norm: float, check_isfinite: bool = True) -> float | NDArray:
    """Scale the arrays in place so that their joint 2-norm is at most `max_norm`, and return the norm they had.

    With `check_isfinite` the norm is a float, and a warning tells if it is not finite. Without, it is an array, and
    the call does not wait for the engine.
    """
    if not arrays:
        raise ValueError("clip_global_norm got no arrays: pass the gradients to clip.")
    ctx = arrays[0].context
    wide = "float64" if any(as_dtype(array.dtype) == float64 for array in arrays) else "float32"
    with autograd.pause():
        stored = (array if array.stype == "default" else array.data for array in arrays)
        squares = [nd.sum(nd.square(array.astype(wide, copy=False))).reshape((1,)) for array in stored]
        norm = nd.sqrt(nd.add_n(*(square.as_in_context(ctx) for square in squares)))
        scale = nd.clip(max_norm / (norm + 1e-8), 0, 1)
        for array in arrays:
            array *= scale.as_in_context(array.context) if array.ndim else scale.as_np_ndarray()[0]
    if not check_isfinite:
        return norm
    value = float(norm.asnumpy()[0])
    if not math.isfinite(value):
        warnings.warn(f"clip_global_norm: the norm is {value}, so the clipped arrays are meaningless.", stacklevel=2)
    return value


def shape_is_known(shape: Sequence[int] | None) -> bool:
    """Whether a shape has no unknown size: 0 marks one, or -1 under `np_shape`, where an empty shape is a scalar's."""
    if shape is None:
        return False
    return all(size >= 0 for size in shape) if is_np_shape() else len(shape) > 0 and all(size > 0 for size in shape)


def split_rnn_params(
    param: NDArray,
    mode: str,
    num_layers: int,
    input_size: int,
    hidden_size: int,
    bidirectional: bool = False,
    projection_size: int | None = None,
) -> dict[str, NDArray]:
    """Cut a recurrent layer's vector of parameters into `l0_i2h_weight` and the others."""
    return Packing(mode, num_layers, hidden_size, bidirectional, projection_size).split(param, input_size)


def download(
    url: str,
    path: FilePath | None = None,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> str:
    """Download to a file or into a folder, by default the current one, and return the file's path.

    A file that is there already stays, unless `overwrite` is set or its checksum is not `sha1_hash`.
    """
    target = "" if path is None else os.path.expanduser(path)
    if not target or os.path.isdir(target) or target.endswith(os.sep):
        name = urllib.parse.urlsplit(url).path.rpartition("/")[2]
        if name in ("", ".", ".."):
            raise ValueError(f"{url} does not end in a file name: give one as path=.")
        target = os.path.join(target, name)
    if not verify_ssl:
        warnings.warn("Unverified HTTPS request: with verify_ssl=False, anyone may pose as the server.", stacklevel=2)
    downloads.fetch(url, Path(target), overwrite, sha1_hash, retries, verify_ssl)
    return target


def replace_file(src: FilePath, dst: FilePath) -> None:
    """Rename `src` to `dst`, atomically replacing any file there."""
    os.replace(src, dst)


def _in_current_flavour(array: NDArray) -> NDArray:
    return array.as_np_ndarray() if is_np_array() else array
