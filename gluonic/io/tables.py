"""Batches from CSV, LibSVM and MNIST's files."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._formats import idx, tables, text
from gluonic._formats.sparse import HostSparse
from gluonic._operators.attributes import Count
from gluonic.io.sources import Pending, Sharded, Source, iterator_of, seed_or_drawn
from gluonic.ndarray._pictures import array_of
from gluonic.ndarray.sparse._array import from_host

__all__ = ["CSVIter", "LibSVMIter", "MNISTIter"]

_NO_FILE = "NULL"


def _paired(data: Iterator[Any], labels: Iterator[Any], data_path: str, label_path: str) -> Iterator[tuple[Any, Any]]:
    for count, (row, label) in enumerate(itertools.zip_longest(data, labels)):
        if row is None or label is None:
            short, long = (data_path, label_path) if row is None else (label_path, data_path)
            raise MXNetError(f"'{short}' ends after {count:,} rows, but '{long}' goes on: give one label for each row.")
        yield row, label


@dataclasses.dataclass(kw_only=True, eq=False)
class _CSV(Source):
    """Iterate over a file of numbers, or a folder of them. Each row is a sample of `data_shape`.

    The rows of `label_csv` are the labels, which without it are 0.
    """

    data_csv: str
    data_shape: tuple[Count, ...]
    label_csv: str = _NO_FILE
    label_shape: tuple[Count, ...] = (1,)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.data_dtype == dtypes.bool_:
            raise MXNetError("dtype is bool: choose one of numbers.")

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return self.data_shape, () if self.label_shape == (1,) else self.label_shape

    def samples(self, epoch: int) -> Iterator[Any]:
        data = self._rows(self.data_csv, self.data_shape)
        if self.label_csv == _NO_FILE:
            return enumerate(zip(data, itertools.repeat(np.zeros(self.label_shape))))
        return enumerate(_paired(data, self._rows(self.label_csv, self.label_shape), self.data_csv, self.label_csv))

    def start(self, samples: list[Any]) -> Pending:
        index, pairs = zip(*samples, strict=True)
        parts = zip(zip(*pairs, strict=True), self.shapes(), strict=True)
        data, label = (np.array(rows, self.data_dtype).reshape(-1, *shape) for rows, shape in parts)
        return Pending(lambda: (array_of(data), array_of(label), index))

    def _rows(self, path: str, shape: tuple[int, ...]) -> Iterator[Any]:
        for file in text.files_of(path):
            yield from tables.csv_rows(file, math.prod(shape), self.data_dtype)


@dataclasses.dataclass(kw_only=True, eq=False)
class _LibSVM(Sharded):
    """Iterate over a LibSVM file, or a folder of them, in csr batches. Indices count from 0.

    The labels are those that start the lines, or else the csr rows of `label_libsvm`.
    """

    data_libsvm: str
    data_shape: tuple[Count, ...]
    label_libsvm: str = _NO_FILE
    label_shape: tuple[Count, ...] = (1,)

    def __post_init__(self) -> None:
        super().__post_init__()
        self._has_label_file = self.label_libsvm != _NO_FILE
        if len(self.data_shape) != 1 or len(self.label_shape) != 1 or (self.label_shape[0] > 1) != self._has_label_file:
            raise MXNetError(
                f"data_shape is {self.data_shape} and label_shape {self.label_shape}: each has one size, and the "
                "label's is above 1 if, and only if, there is a label_libsvm."
            )
        if not dtypes.is_float(self.data_dtype):
            raise MXNetError(f"dtype is {self.data_dtype}: choose a floating-point one.")
        is_whole = self.num_parts == 1 and self.part_index == 0
        self._part = slice(0, None) if is_whole else self.part(sum(1 for _ in _lines(self.data_libsvm)))

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return self.data_shape, self.label_shape if self._has_label_file else ()

    def samples(self, epoch: int) -> Iterator[Any]:
        pairs: Iterator[Any] = zip(_lines(self.data_libsvm), itertools.repeat(None))
        if self._has_label_file:
            pairs = _paired(_lines(self.data_libsvm), _lines(self.label_libsvm), self.data_libsvm, self.label_libsvm)
        return itertools.islice(enumerate(pairs), self._part.start, self._part.stop)

    def start(self, samples: list[Any]) -> Pending:
        rows = [self._parsed(line, self.data_shape[0]) for _, (line, _) in samples]
        if self._has_label_file:
            width = self.label_shape[0]
            label = self._csr([self._parsed(line, width) for _, (_, line) in samples], width)
        else:
            label = array_of(np.array([row.label for row in rows], self.label_dtype))
        batch = self._csr(rows, self.data_shape[0]), label, [number for number, _ in samples]
        return Pending(lambda: batch)

    def _parsed(self, line: tuple[str, int, str], width: int) -> tables.SparseRow:
        return tables.libsvm_row(*line, width, self.data_dtype)

    def _csr(self, rows: Sequence[tables.SparseRow], width: int) -> Any:
        values = np.array([value for row in rows for value in row.values], self.data_dtype)
        indices = np.array([index for row in rows for index in row.indices], np.int64)
        starts = np.cumsum([0, *(len(row.indices) for row in rows)], dtype=np.int64)
        return from_host(HostSparse("csr", (len(rows), width), values, indices, starts), None)


def _lines(path: str) -> Iterator[tuple[str, int, str]]:
    return ((file, number, line) for file in text.files_of(path) for number, line in text.rows(file))


@dataclasses.dataclass(kw_only=True, eq=False)
class _MNIST(Sharded):
    """Iterate over MNIST's idx files, plain or gzipped. Pixels are divided by 256, and a short last batch is dropped.

    `shuffle` chooses one order for all passes. With `flat` an image is a vector, else (1, height, width).
    """

    image: str = "./train-images-idx3-ubyte"
    label: str = "./train-labels-idx1-ubyte"
    batch_size: Count = 128
    shuffle: bool = True
    flat: bool = False
    seed: int | None = None
    silent: bool = False  # nothing is printed in any case

    keeps_last_batch = False

    def __post_init__(self) -> None:
        super().__post_init__()
        if not dtypes.is_float(self.data_dtype):
            raise MXNetError(f"dtype is {self.data_dtype}, but the pixels lie below 1: choose a floating-point one.")
        self._images, self._labels = idx.read_examples(self.image, self.label)
        self._order = np.arange(len(self._labels))[self.part(len(self._labels))]
        if self.shuffle:
            np.random.default_rng(seed_or_drawn(self.seed)).shuffle(self._order)

    def shapes(self) -> tuple[tuple[int, ...], tuple[int, ...]]:
        return (self._images[0].size,) if self.flat else (1, *self._images.shape[1:]), ()

    def samples(self, epoch: int) -> Iterator[Any]:
        return iter(self._order.tolist())

    def start(self, samples: list[Any]) -> Pending:
        data = (self._images[samples] / np.float32(256)).astype(self.data_dtype).reshape(-1, *self.shapes()[0])
        return Pending(lambda: (array_of(data), array_of(self._labels[samples].astype(self.label_dtype)), samples))


CSVIter = iterator_of("CSVIter", _CSV)
LibSVMIter = iterator_of("LibSVMIter", _LibSVM)
MNISTIter = iterator_of("MNISTIter", _MNIST)
