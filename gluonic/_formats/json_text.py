"""JSON from files that may be anything. Its size and nesting are checked before it is parsed."""

import json
import os
from typing import Any

import numpy as np

from gluonic._base.files import FilePath, lookalike, path_advice
from gluonic._formats import binary, npy
from gluonic._formats.reader import DAMAGED, FormatError

MAX_BYTES = 1 << 26
MAX_DEPTH = 100

_SWAPPED = "it holds arrays, as a .params file does. Check the order of the arguments: the .json file goes here."
_LOOKALIKES = (
    (binary.MAGIC, _SWAPPED),
    (npy.NPY_MAGIC, _SWAPPED),
    (b"PK\x03\x04", "it is a zip archive, perhaps a .params file. Unpack it, or check the order of the arguments."),
    (b"\x80", "it is a Python pickle, such as a trainer's states. Pass the .json file here."),
)
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'"[]{}'))


def read(path: FilePath) -> Any:
    try:
        with open(path, "rb") as file:
            start = file.peek(64)[:64]
            _check(start, os.fstat(file.fileno()).st_size)
            return parse(file.read(MAX_BYTES + 1))  # a pipe tells no size
    except OSError as error:
        raise FormatError(f"{error.strerror}. {path_advice(path)}") from None


def parse(text: str | bytes) -> Any:
    data = text.encode(errors="surrogatepass") if isinstance(text, str) else bytes(text)
    _check(data[:64], len(data))
    try:
        text = data.decode(json.detect_encoding(data), "surrogatepass")
    except UnicodeError as error:
        raise FormatError(f"it is not text in UTF-8 ({error}). Save it in that encoding.") from None
    if not text.strip():
        raise FormatError(f"it is empty. {DAMAGED}")
    if (depth := _depth(text)) > MAX_DEPTH:
        raise FormatError(
            f"its brackets nest {depth:,} deep, and the limit is {MAX_DEPTH}. Check that it is a model's."
        )
    try:
        return json.loads(text)
    except ValueError as error:  # which gives the line and the column
        raise FormatError(f"it is not whole JSON ({error}). {DAMAGED}") from None


def _check(start: bytes, size: int) -> None:
    if advice := lookalike(start, _LOOKALIKES):
        raise FormatError(advice)
    if size > MAX_BYTES:
        raise FormatError(f"it is larger than {MAX_BYTES >> 20} MiB, the limit for JSON. Check that it is a model's.")


def _depth(text: str) -> int:
    unescaped = text.encode(errors="replace").replace(b"\\\\", b"").replace(b'\\"', b"")
    marks = np.frombuffer(unescaped.translate(None, _NOT_STRUCTURE), np.uint8)
    is_quote = marks == ord('"')
    brackets = marks[~(is_quote | np.logical_xor.accumulate(is_quote))]
    steps = np.where((brackets == ord("[")) | (brackets == ord("{")), np.int8(1), np.int8(-1))
    return int(np.cumsum(steps, dtype=np.int32).max(initial=0))
