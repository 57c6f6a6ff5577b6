"""What the text formats share: numbered lines, headings, cells and numbers."""

import csv
import io
import itertools
import os
import re
import warnings
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, lookalike, path_advice

MAX_LINE_CHARACTERS = 1 << 26
MAX_HEADINGS = 10
OVERFLOWS = {"float16": 65520, "bfloat16": 2**128 - 2**119, "float32": 2**128 - 2**103, "float64": float("inf")}
NUMBER = re.compile(r"[-+]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[-+]?\d{1,4})?|nan|inf(?:inity)?)", re.IGNORECASE | re.ASCII)
_VALUE = re.compile(
    r"[-+(\u2212$€£]*\.?\d[-\d.,%:/)]*(e[-+]?\d+)?|[-+]?(nan|inf|infinity)|n/?a|null|none|\?", re.IGNORECASE
)
# What a spreadsheet shows for a number that it lacks, or has no room for. It is no comment.
_FAILED_CELL = re.compile(r"#(DIV/0!|N/A|NAME\?|NULL!|NUM!|REF!|VALUE!|#+(?=[,;\t][-\d]))")
_FILLERS = ' \t\r\n,;"'  # a spreadsheet's empty row has nothing else


def error(path: FilePath, line: int, cause: str, column: int | None = None) -> MXNetError:
    place = f"line {line}" if column is None else f"line {line}, column {column}"
    return MXNetError(f"Cannot read '{os.fspath(path)}', {place}: {cause}")


def quoted(text: str) -> str:
    text = text.strip()
    return repr(text if len(text) <= 40 else f"{text[:40]}...")


def files_of(path: FilePath) -> list[str]:
    """Return a file, a folder's files, or those of a list with semicolons."""
    path = os.fspath(path)
    if os.path.isdir(path):
        found = sorted(entry.path for entry in os.scandir(path) if entry.is_file() and entry.name[0] != ".")
        return found or [path]
    return [path] if os.path.exists(path) or not path.strip(";") else [part for part in path.split(";") if part]


def lines(path: FilePath) -> Iterator[tuple[int, str]]:
    """Yield each line that is not blank, with its number. Bytes outside UTF-8 pass, as they do in file names."""
    try:
        with open(path, "rb") as raw:
            start = raw.peek(64)[:64]
            is_wide = start.startswith((b"\xff\xfe", b"\xfe\xff"))  # a spreadsheet's "Unicode text"
            if cause := lookalike(start) or (not is_wide and b"\0" in start and "it is not text. Check the path."):
                raise MXNetError(f"Cannot read '{os.fspath(path)}': {cause}")
            encoding, errors = ("utf-16", "replace") if is_wide else ("utf-8-sig", "surrogateescape")
            with io.TextIOWrapper(raw, encoding, errors) as file:
                for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS), ""), 1):
                    if len(line) == MAX_LINE_CHARACTERS:
                        raise error(path, number, f"a line must have under {MAX_LINE_CHARACTERS:,} characters.")
                    if line.lstrip(_FILLERS):
                        yield number, line.rstrip("\n")
    except OSError as failure:
        raise MXNetError(f"Cannot read '{os.fspath(path)}': {failure.strerror}. {path_advice(path)}") from None


def rows(path: FilePath) -> Iterator[tuple[int, str]]:
    """Yield the lines of a table, less its comments, and the titles and header above it, of which it warns."""
    remaining = ((number, line) for number, line in lines(path) if line[0] != "#" or _FAILED_CELL.match(line))
    headings: list[tuple[int, str]] = []
    for row in remaining:
        if not _is_heading(row[1]):
            for number, line in headings:
                message = f"'{os.fspath(path)}': line {number} looks like a header, and is skipped: {quoted(line)}."
                warnings.warn(message, stacklevel=2)
            yield from itertools.chain([row], remaining)
            return
        headings.append(row)
        if len(headings) > MAX_HEADINGS:
            break
    if headings:
        raise error(path, headings[0][0], f"{quoted(headings[0][1])} looks like a header, but no numbers follow it.")


def _is_heading(line: str) -> bool:
    words = [*re.split("[,;\t]", line), *line.split(maxsplit=1)[:1]]
    return not _FAILED_CELL.match(line) and not any(_VALUE.fullmatch(word.strip(_FILLERS)) for word in words)


def cells(line: str, separator: str | None) -> list[str]:
    """Split at a separator, or for None at any space. Quotes around a cell go, and so do empty cells at the end."""
    if '"' not in line:
        found = line.split(separator)
    else:
        try:
            found = next(csv.reader([line], delimiter=separator or " ", skipinitialspace=True, strict=True))
        except csv.Error:  # the quotes are then part of a cell
            found = line.split(separator)
    found = [cell.strip() for cell in found]
    while found and not found[-1]:
        found.pop()
    return found


def number(cell: str, dtype: np.dtype[Any]) -> int | float:
    """Return what a cell says, or raise a ValueError with the cause and the fix."""
    if not cell:
        raise ValueError("the cell is empty. Put a number there.")
    if not NUMBER.fullmatch(cell):
        raise ValueError(f"{quoted(cell)} is not a number. Write it plainly, as in -1200.5.")
    if dtype.kind in "iu":
        exact = Decimal(cell)
        if not (exact.is_finite() and np.iinfo(dtype).min <= exact <= np.iinfo(dtype).max and exact == int(exact)):
            raise ValueError(f"{quoted(cell)} is no integer that {dtype} can hold. Choose another dtype.")
        return int(exact)
    value = float(cell)
    if abs(value) >= OVERFLOWS[dtype.name] and "inf" not in cell.lower():
        raise ValueError(f"{quoted(cell)} is too large for {dtype}. Scale the data, or choose another dtype.")
    return value
