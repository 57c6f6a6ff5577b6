"""What the iterators over files share: their options, their passes, and the filling of the last batch."""

import collections
import dataclasses
import inspect
import itertools
import os
import warnings
from collections.abc import Callable, Iterator
from typing import Any, Literal, NamedTuple, get_type_hints

import numpy as np

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._operators.attributes import Count, parser_for
from gluonic.io.base import BatchIter, DataBatch, DataDesc
from gluonic.ndarray.ndarray import NDArray
from gluonic.random import host_generator

__all__ = ["MXDataIter"]


class Pending(NamedTuple):
    """A batch that is being made. `result` waits for its data, its labels and the numbers of its samples."""

    result: Callable[[], tuple[NDArray, NDArray, Any]]
    cancel: Callable[[], Any] = lambda: None


@dataclasses.dataclass(kw_only=True, eq=False)
class Source:
    """The samples of some files. Its fields are an iterator's options, which are parsed like an operator's."""

    batch_size: Count
    round_batch: bool = True
    dtype: dtypes.DType | None = None
    prefetch_buffer: int = 4
    ctx: Literal["cpu", "cpu_pinned", "gpu"] = "gpu"  # with `device_id`, a hint of where the batches will go
    device_id: int = -1

    keeps_last_batch = True
    batches_ahead = 0

    def __post_init__(self) -> None:
        self.data_dtype = dtypes.float32 if self.dtype is None else self.dtype
        self.label_dtype = self.data_dtype

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        """Return the shapes of one sample's data and label."""
        raise NotImplementedError

    def samples(self, epoch: int) -> Iterator[Any]:
        """Yield one pass over the samples, in whatever form `start` takes."""
        raise NotImplementedError

    def start(self, samples: list[Any]) -> Pending:
        raise NotImplementedError


@dataclasses.dataclass(kw_only=True, eq=False)
class Sharded(Source):
    num_parts: Count = 1
    part_index: int = 0

    def part(self, count: int) -> slice:
        """Return this iterator's run of the samples. The first runs may be one sample longer."""
        if not 0 <= self.part_index < self.num_parts:
            raise MXNetError(f"part_index is {self.part_index}, but {self.num_parts} parts are numbered from 0.")
        size, longer = divmod(count, self.num_parts)
        start = self.part_index * size + min(self.part_index, longer)
        return slice(start, start + size + (self.part_index < longer))


def seed_or_drawn(seed: int | None) -> int:
    return int(host_generator().integers(2**32)) if seed is None else seed % 2**32


class MXDataIter(BatchIter):
    """The iterator that `CSVIter`, `ImageRecordIter` and their like return.

    The last batch is filled with the first samples of the next pass, which with `round_batch` starts after them.
    """

    def __init__(
        self, handle: Source, data_name: str = "data", label_name: str = "softmax_label", **kwargs: Any
    ) -> None:
        if kwargs or not isinstance(handle, Source):
            raise TypeError("An MXDataIter is made by a function such as CSVIter or ImageRecordIter: call that.")
        super().__init__(handle.batch_size)
        self.handle, self._epoch, self._borrowed, self._repeats = handle, 0, 0, False
        data_shape, label_shape = ((self.batch_size, *shape) for shape in handle.shapes())
        self.provide_data = [DataDesc(data_name, data_shape, handle.data_dtype.type)]
        self.provide_label = [DataDesc(label_name, label_shape, handle.label_dtype.type)]
        self._start_pass()
        if not self._ahead:
            raise MXNetError(
                f"There are too few samples for a batch of {self.batch_size}. Check the file and its parts."
            )

    def reset(self) -> None:
        for pending, _ in self._ahead:
            pending.cancel()
        self._epoch += self.current_batch is not None or not self._ahead  # a second reset in a row changes nothing
        self.current_batch = None
        self._start_pass()

    def debug_skip_load(self) -> None:
        """Repeat the next batch for ever, which times a training loop without its input."""
        self._repeats = True

    def getdata(self) -> Any:
        """Return the current batch's input: one array, not a list."""
        return self._current().data[0]

    def getlabel(self) -> Any:
        """Return the current batch's labels: one array, not a list."""
        return self._current().label[0]

    def getitems(self) -> list[Any]:
        """Return the current batch's input and labels."""
        return [self.getdata(), self.getlabel()]

    def __len__(self) -> int:
        """Always 0, which is MXNet's word for unknown: a file is not read ahead to count its batches."""
        return 0

    def __bool__(self) -> bool:
        return True

    def _current(self) -> DataBatch:
        if self.current_batch is None and not self.iter_next():  # MXNet has the first batch ready from the start
            raise MXNetError("The iterator is past its last batch: call reset().")
        return self.current_batch

    def _start_pass(self) -> None:
        self._owner = os.getpid()
        self._batches = _batches(self.handle, self._epoch, self._borrowed)
        self._ahead: collections.deque[tuple[Pending, int]] = collections.deque()
        self._read_ahead(max(self.handle.batches_ahead, 1))

    def _read_ahead(self, count: int) -> None:
        for samples, pad in itertools.islice(self._batches, max(count - len(self._ahead), 0)):
            self._ahead.append((self.handle.start(samples), pad))

    def _next_batch(self) -> Any:
        if self._repeats and self.current_batch is not None:
            return self.current_batch
        if self._owner != os.getpid():
            raise MXNetError("This iterator was started in another process: make a new one here, or call reset().")
        self._read_ahead(self.handle.batches_ahead + 1)
        if not self._ahead:
            return None
        pending, pad = self._ahead.popleft()
        self._borrowed = pad if self.handle.round_batch else 0
        data, label, index = pending.result()
        return DataBatch([data], [label], pad, np.asarray(index, np.uint64))


def _batches(source: Source, epoch: int, skipped: int) -> Iterator[tuple[list[Any], int]]:
    samples = source.samples(epoch)
    given = list(itertools.islice(samples, skipped))
    batch = list(itertools.islice(samples, source.batch_size)) or given  # there may be fewer than one batch's worth
    while len(batch) == source.batch_size:
        yield batch, 0
        batch = list(itertools.islice(samples, source.batch_size))
    if batch and source.keeps_last_batch:
        pad = source.batch_size - len(batch)
        yield [*batch, *itertools.islice(itertools.cycle(source.samples(epoch + 1)), pad)], pad


def iterator_of(name: str, kind: type[Source], **presets: Any) -> Callable[..., MXDataIter]:
    """Return the public function for a kind of source."""
    fields = {field.name: field.default for field in dataclasses.fields(kind)} | presets

    def create(*, data_name: str = "data", label_name: str = "softmax_label", **given: Any) -> MXDataIter:
        # MXNet passes over what it does not know, and programs have come to carry such leftovers.
        if unknown := sorted(given.keys() - fields.keys()):
            warnings.warn(f"{name} has no option {', '.join(unknown)}, which has no effect.", stacklevel=2)
        try:
            annotations = get_type_hints(kind, include_extras=True)
            values = {key: default if given.get(key) is None else given[key] for key, default in fields.items()}
            options = {key: _parsed(key, annotations[key], value) for key, value in values.items()}
            return MXDataIter(kind(**options), data_name, label_name)
        except MXNetError as error:
            raise MXNetError(f"{name}: {error}") from None

    own = list(inspect.signature(create).parameters.values())[:-1]
    keywords = [
        inspect.Parameter(key, own[0].KEYWORD_ONLY, default=own[0].empty if default is dataclasses.MISSING else default)
        for key, default in fields.items()
    ]
    create.__signature__ = inspect.Signature([*keywords, *own])  # type: ignore[attr-defined]
    create.__name__, create.__qualname__, create.__module__, create.__doc__ = name, name, "gluonic.io", kind.__doc__
    return create


def _parsed(name: str, annotation: Any, value: Any) -> Any:
    parse, wanted = parser_for(annotation)
    if value is dataclasses.MISSING:
        raise MXNetError(f"it needs the option {name}, {wanted}.")
    try:
        return parse(value)
    except (TypeError, ValueError, OverflowError):
        raise MXNetError(f"{name} must be {wanted}, not {value!r}.") from None
