"""CSV, LibSVM and image lists, read a row at a time, so that a file may be larger than memory."""

import itertools
import re
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gluonic._base.files import FilePath
from gluonic._formats import text
from gluonic._formats.reader import HostArray

_BLOCK_CELLS = 1 << 16
_FLOAT32, _FLOAT64, _UINT64 = map(np.dtype, ("float32", "float64", "uint64"))
_PLAIN_PAIRS = re.compile(r"(?:[ \t]+\d{1,18}:[-+.\deE]+)*[ \t]*", re.ASCII)


def csv_rows(path: FilePath, width: int, dtype: np.dtype[Any]) -> Iterator[HostArray]:
    """Yield rows of `width` numbers. The first row shows the separator: a semicolon, a tab, a comma or spaces."""
    rows = text.rows(path)
    if (first := next(rows, None)) is None:
        return
    rows, separator = itertools.chain([first], rows), _separator_of(first[1])
    while block := list(itertools.islice(rows, _BLOCK_CELLS // width + 1)):
        numbers = _plain_block([line for _, line in block], separator, width, dtype)
        if numbers is None:
            numbers = np.array([_csv_row(path, *row, separator, width, dtype) for row in block], dtype)
        yield from numbers


def _separator_of(line: str) -> str | None:
    line = re.sub(",\\s+", ",", line.strip())
    return next((separator for separator in ";\t," if separator in line), None)


def _plain_block(lines: list[str], separator: str | None, width: int, dtype: np.dtype[Any]) -> HostArray | None:
    """Parse at NumPy's speed. Return None for all that needs a closer look."""
    try:
        numbers = np.loadtxt(lines, _FLOAT64, comments=None, delimiter=separator, ndmin=2)
    except ValueError:
        return None
    if numbers.shape != (len(lines), width):
        return None
    with np.errstate(all="ignore"):
        converted = numbers.astype(dtype)
    if dtype.kind in "iu":
        return converted if (converted == numbers).all() and np.abs(numbers).max() < 2**53 else None
    return None if np.isinf(converted).any() else converted


def _csv_row(path: FilePath, number: int, line: str, separator: str | None, width: int, dtype: Any) -> list[Any]:
    cells = text.cells(line, separator)
    if separator and len(cells) < width <= line.count(separator) + 1:
        cells.append("")
    values = _numbers(path, number, cells, dtype)
    if len(values) != width:
        raise text.error(path, number, f"it has {len(values)} numbers, but the shape takes {width}. Mend one of them.")
    return values


def _numbers(path: FilePath, number: int, cells: list[str], dtype: Any, first_column: int = 1) -> list[Any]:
    values = []
    for column, cell in enumerate(cells, first_column):
        try:
            values.append(text.number(cell, dtype))
        except ValueError as error:
            raise text.error(path, number, str(error), column) from None
    return values


class SparseRow(NamedTuple):
    label: float
    indices: list[int]  # rising
    values: list[float]


def libsvm_row(path: FilePath, number: int, line: str, width: int, dtype: Any = _FLOAT32) -> SparseRow:
    """Parse `label [qid:n] index:value ... [# comment]`."""
    row = _plain_libsvm_row(line, text.OVERFLOWS[dtype.name]) or _careful_libsvm_row(path, number, line, dtype)
    if row.indices != sorted(set(row.indices)):
        pairs = sorted(zip(row.indices, row.values, strict=True))
        if repeated := [a for (a, _), (b, _) in itertools.pairwise(pairs) if a == b]:
            raise text.error(path, number, f"the index {repeated[0]} occurs twice. Give each feature one value.")
        row = SparseRow(row.label, [index for index, _ in pairs], [value for _, value in pairs])
    if row.indices and (last := row.indices[-1]) >= width:
        cause = f"the index {last} is outside the shape ({width},). Indices count from 0: make the shape larger."
        raise text.error(path, number, cause)
    return row


def _plain_libsvm_row(line: str, limit: float) -> SparseRow | None:
    label = text.NUMBER.match(line)
    if not (label and _PLAIN_PAIRS.fullmatch(line, label.end())):
        return None
    words = line.replace(":", " ").split()
    try:
        values = list(map(float, words[::2]))
    except ValueError:
        return None
    return SparseRow(values[0], list(map(int, words[1::2])), values[1:]) if sum(map(abs, values)) < limit else None


def _careful_libsvm_row(path: FilePath, number: int, line: str, dtype: Any) -> SparseRow:
    # A comma separates only where a pair follows it, or nothing does: elsewhere it could be part of a number.
    words = re.sub(r'[;"]|,(?=\s*"?\d+:|\s*$)', " ", line.partition("#")[0]).split()
    if not words or ":" in words[0]:  # a label with a weight cannot be told from a feature
        raise text.error(path, number, "it does not start with a plain label. Put one there, without a weight.")
    (label,) = _numbers(path, number, words[:1], dtype)
    row = SparseRow(label, [], [])
    for column, word in enumerate(words[1:], 2):
        index, colon, value = word.partition(":")
        if index == "qid":
            continue
        if not (colon and index.isascii() and index.isdecimal() and len(index) <= 18):
            cause = f"{text.quoted(word)} is not index:value, with an index from 0. Check that the file is LibSVM."
            raise text.error(path, number, cause, column)
        row.indices.append(int(index))
        row.values.extend(_numbers(path, number, [value], dtype, column))
    return row


class ListedImage(NamedTuple):
    key: int
    labels: list[float]
    path: str
    line: int


def image_list(path: FilePath) -> list[ListedImage]:
    """Read a .lst file: on each line an index, one or more labels, and a path."""
    found: dict[int, ListedImage] = {}
    for number, line in text.rows(path):
        cells = _listed_cells(line)
        if len(cells) < 3 or (text.NUMBER.fullmatch(cells[-1]) and "." in cells[-1]):
            cause = f"{text.quoted(line)} is not an index, labels and a path. Put all three, with tabs between."
            raise text.error(path, number, cause)
        (key,) = _numbers(path, number, cells[:1], _UINT64)
        if key in found:
            raise text.error(path, number, f"line {found[key].line} has the index {key} too. Give each image its own.")
        found[key] = ListedImage(key, _numbers(path, number, cells[1:-1], _FLOAT64, 2), cells[-1], number)
    return list(found.values())


def _listed_cells(line: str) -> list[str]:
    """What follows the index is the separator, since a path may hold any of them."""
    after_index = re.match(r"\s*[^\s,;]* *([\t,;])", line)
    if after_index:
        return text.cells(line, after_index[1])
    words = line.split()
    count = sum(1 for _ in itertools.takewhile(lambda word: text.NUMBER.fullmatch(word.strip('"')), words[:-1]))
    return [cell.strip('"') for cell in line.strip().split(maxsplit=count)]
