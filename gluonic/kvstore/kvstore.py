"""The store for the devices of one machine."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gluonic import autograd
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic.kvstore._compression import Compression
from gluonic.kvstore.base import OneWorker, copy_to_all, listed, summed
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer import Optimizer, Updater

__all__ = ["KVStore"]


class KVStore(OneWorker):
    """Holds an array for each key. Keys are all integers, or all strings.

    A method takes one key with an array or a list of them, one from each device, or a list of keys with a list of
    those. `priority` is a hint: jobs run in the order of the calls.
    """

    def __init__(self, handle: str = "local") -> None:
        self._type = handle
        self._values: dict[Any, NDArray] = {}
        self._updater: Any = None
        self._compression: Compression | None = None

    @property
    def type(self) -> str:
        return self._type

    @staticmethod
    def is_capable(capability: str) -> bool:
        return OneWorker._knows(capability)

    def init(self, key: Any, value: Any) -> None:
        """Store a copy of the first value under a new key."""
        given = self._by_key("init", key, value, are_new=True)
        with autograd.pause():
            self._values.update({each: arrays[0].detach().as_nd_ndarray().copy() for each, arrays in given.items()})

    def push(self, key: Any, value: Any, priority: int = 0) -> None:
        """Sum the values. With an optimizer the sum is a gradient for the stored array, and otherwise replaces it."""
        given = self._by_key("push", key, value)
        with autograd.pause():
            self._apply(list(given), self._sums(given))

    def _sums(self, given: dict[Any, list[NDArray]]) -> list[NDArray]:
        return [self._sum(each, arrays).detach().as_nd_ndarray() for each, arrays in given.items()]

    def _apply(self, keys: list[Any], sums: list[NDArray]) -> None:
        with autograd.pause():
            stored = [self._values[each] for each in keys]
            sums = [total.as_in_context(array.context) for total, array in zip(sums, stored, strict=True)]
            if isinstance(self._updater, Updater):
                self._updater(keys, sums, stored)
            elif self._updater is not None:
                for arguments in zip(keys, sums, stored, strict=True):
                    self._updater(*arguments)
            else:
                for total, array in zip(sums, stored, strict=True):
                    total.copyto(array)

    def pull(self, key: Any, out: Any = None, priority: int = 0, ignore_sparse: bool = True) -> None:
        """Copy the stored array to `out`. With `ignore_sparse`, sparse arrays in `out` stay as they are."""
        for each, targets in self._by_key("pull", key, out).items():
            copy_to_all(self._values[each], [x for x in targets if x.stype == "default" or not ignore_sparse])

    def row_sparse_pull(self, key: Any, out: Any = None, priority: int = 0, row_ids: Any = None) -> None:
        """Copy some rows to row-sparse arrays. `row_ids` is one array for all of `out`, or has one for each."""
        targets = self._by_key("row_sparse_pull", key, out)
        if isinstance(row_ids, NDArray) or (len(listed(row_ids)) == 1 and isinstance(listed(row_ids)[0], NDArray)):
            wanted = {each: listed(row_ids) * len(arrays) for each, arrays in targets.items()}
        else:
            wanted = _grouped("row_sparse_pull", key, row_ids)
        for each, arrays in targets.items():
            if len(arrays) != len(wanted[each]) or any(array.stype != "row_sparse" for array in arrays):
                raise MXNetError(f"row_sparse_pull of {each!r}: out must be row_sparse arrays, each with its row_ids.")
        self._refresh_rows(wanted)
        with autograd.pause():
            for each, arrays in targets.items():
                stored = self._values[each]
                stored = stored if stored.stype == "row_sparse" else stored.tostype("row_sparse")
                for array, rows in zip(arrays, wanted[each], strict=True):
                    stored.retain(rows.as_nd_ndarray().reshape(-1).as_in_context(stored.context)).copyto(array)

    def _refresh_rows(self, wanted: dict[Any, list[NDArray]]) -> None:
        """Bring these rows of the stored arrays up to date, as they always are in one process."""

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """`init`, and then `pull`."""
        self.init(key, value)
        self.pull(key, out, ignore_sparse=False)

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """`push`, and then `pull` into `out`, or else into `value`."""
        self.push(key, value)
        self.pull(key, value if out is None else out, ignore_sparse=False)

    def set_gradient_compression(self, compression_params: Mapping[str, Any]) -> None:
        """Round what each device pushes: `{'type': '2bit', 'threshold': 0.5}`, or the type '1bit'."""
        self._compression = Compression(compression_params)

    def set_optimizer(self, optimizer: Optimizer) -> None:
        self._set_updater(Updater(optimizer))

    def save_optimizer_states(self, fname: FilePath, dump_optimizer: bool = False) -> None:
        self._own_updater()._save(fname, dump_optimizer)

    def load_optimizer_states(self, fname: FilePath) -> None:
        self._own_updater()._load(fname)

    def _own_updater(self) -> Updater:
        if not isinstance(self._updater, Updater):
            raise MXNetError("This store has no optimizer states: call set_optimizer first.")
        return self._updater

    def _set_updater(self, updater: Callable[[Any, NDArray, NDArray], Any]) -> None:
        """Have `push` call `updater(key, sum, stored)`, which changes the stored array in place."""
        self._updater = updater

    def _barrier(self) -> None:
        """Wait for the other workers, of which there are none."""

    def _sum(self, key: Any, arrays: Sequence[NDArray]) -> NDArray:
        if self._compression is not None:
            arrays = [self._compression((key, slot), array) for slot, array in enumerate(arrays)]
        return summed(arrays)

    def _by_key(self, method: str, key: Any, value: Any, are_new: bool = False) -> dict[Any, list[NDArray]]:
        """Group the arrays, and check all of them before anything changes."""
        grouped = _grouped(method, key, value)
        first = next(iter(self._values or grouped), None)
        for each, arrays in grouped.items():
            if isinstance(each, str) != isinstance(first, str):
                raise MXNetError(
                    f"{method}: a store's keys are all integers or all strings, unlike {first!r} and {each!r}."
                )
            if (each in self._values) == are_new:
                raise MXNetError(f"{method}: the key {each!r} {'is taken' if are_new else 'needs init first'}.")
            shape = self._values.get(each, arrays[0]).shape
            if others := {array.shape for array in arrays} - {shape}:
                raise MXNetError(f"{method}: the key {each!r} has shape {shape}, but an array has {others.pop()}.")
        return grouped


def _grouped(method: str, key: Any, value: Any) -> dict[Any, list[NDArray]]:
    keys, values = (key, listed(value)) if isinstance(key, list | tuple) else ([key], [value])
    if len(keys) != len(values):
        raise MXNetError(f"{method} got {len(keys)} keys, but {len(values)} values.")
    grouped: dict[Any, list[NDArray]] = {}
    for each, arrays in zip(keys, map(listed, values), strict=True):
        if not (isinstance(each, str | int | np.integer) and arrays and all(isinstance(x, NDArray) for x in arrays)):
            raise MXNetError(f"{method} takes integers or strings as keys, and arrays for each: {each!r} has {arrays}.")
        grouped.setdefault(each if isinstance(each, str) else int(each), []).extend(arrays)
    return grouped
