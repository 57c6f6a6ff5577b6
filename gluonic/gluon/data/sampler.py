"""Orders in which to visit a data set."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from gluonic.random import host_generator

__all__ = ["BatchSampler", "FilterSampler", "IntervalSampler", "RandomSampler", "Sampler", "SequentialSampler"]


class Sampler:
    """The base of samplers: something with a length that yields indices."""

    def __iter__(self) -> Iterator[Any]:
        raise NotImplementedError(f"{type(self).__name__} must define __iter__().")

    def __len__(self) -> int:
        raise _NoLengthError(f"{type(self).__name__} must define __len__().")


class _NoLengthError(NotImplementedError, TypeError):
    """Being a TypeError lets `list(sampler)`, which asks for the length first, do without one."""


class _Counted(Sampler):
    def __init__(self, length: int) -> None:
        self._length = length

    def __len__(self) -> int:
        return self._length


class SequentialSampler(_Counted):
    """Yields `length` indices in order, from `start`."""

    def __init__(self, length: int, start: int = 0) -> None:
        super().__init__(length)
        self._start = start

    def __iter__(self) -> Iterator[int]:
        return iter(range(self._start, self._start + self._length))


class RandomSampler(_Counted):
    """Yields the indices below `length`, in a new order each time. gluonic's seed repeats it, and so does NumPy's."""

    def __iter__(self) -> Iterator[int]:
        return iter(host_generator().permutation(self._length).tolist())


class IntervalSampler(Sampler):
    """Yields every `interval`-th index from 0, and with `rollover` then those from 1, from 2, and so on."""

    def __init__(self, length: int, interval: int, rollover: bool = True) -> None:
        if not 0 < interval <= length:
            raise ValueError(f"IntervalSampler: interval is {interval}: it must lie between 1 and length, {length}.")
        self._passes = [range(start, length, interval) for start in range(interval if rollover else 1)]

    def __iter__(self) -> Iterator[int]:
        return itertools.chain.from_iterable(self._passes)

    def __len__(self) -> int:
        return sum(map(len, self._passes))


class FilterSampler(Sampler):
    """Yields the indices of the samples for which `fn(sample)` is true."""

    def __init__(self, fn: Callable[[Any], Any], dataset: Any) -> None:
        self._indices = [index for index in range(len(dataset)) if fn(dataset[index])]

    def __iter__(self) -> Iterator[int]:
        return iter(self._indices)

    def __len__(self) -> int:
        return len(self._indices)


class BatchSampler(Sampler):
    """Yields another sampler's indices in lists of `batch_size`.

    `last_batch` says what becomes of a shorter last list: 'keep' it, 'discard' it, or 'rollover' to the next pass.
    """

    def __init__(self, sampler: Sampler | Iterable[int], batch_size: int, last_batch: str = "keep") -> None:
        if batch_size < 1:
            raise ValueError(f"batch_size is {batch_size}: it must be at least 1.")
        if last_batch not in ("keep", "discard", "rollover"):
            raise ValueError(f"last_batch is {last_batch!r}: use 'keep', 'discard' or 'rollover'.")
        self._sampler: Any = sampler
        self._batch_size = batch_size
        self._last_batch = last_batch
        self._prev: list[int] = []  # what the last pass left over

    def __iter__(self) -> Iterator[list[int]]:
        indices = itertools.chain(self._prev, self._sampler)
        self._prev = []
        while batch := list(itertools.islice(indices, self._batch_size)):
            if len(batch) == self._batch_size or self._last_batch == "keep":
                yield batch
            elif self._last_batch == "rollover":
                self._prev = batch

    def __len__(self) -> int:
        whole, rest = divmod(len(self._prev) + len(self._sampler), self._batch_size)
        return whole + (rest > 0 and self._last_batch == "keep")
