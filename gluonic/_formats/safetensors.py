"""The safetensors format: the length of a JSON header, the header, and then the arrays' bytes without gaps."""

import json
import math
import struct
from collections.abc import Mapping
from typing import IO, Any

import numpy as np

from gluonic._base import dtypes
from gluonic._formats.reader import DAMAGED, FormatError, HostArray, Reader

SUFFIX = ".safetensors"
METADATA = "__metadata__"  # the one key that names no array

_MAX_HEADER_BYTES = 100_000_000  # the format's own limit
_DTYPES = {
    **{f"F{bits}": f"float{bits}" for bits in (16, 32, 64)},
    **{f"I{bits}": f"int{bits}" for bits in (8, 16, 32, 64)},
    **{f"U{bits}": f"uint{bits}" for bits in (8, 16, 32, 64)},
    "BF16": "bfloat16",
    "BOOL": "bool",
}
_CODES = {name: code for code, name in _DTYPES.items()}


def is_start(start: bytes) -> bool:
    """The format has no magic number, but no other has a small length and then a brace."""
    return start[4:9] == b"\0\0\0\0{"


def write_file(file: IO[bytes], arrays: Mapping[str, HostArray]) -> None:
    widest_first = sorted(arrays, key=lambda name: -arrays[name].itemsize)  # which aligns each to its element
    spans, end = {}, 0
    for name in widest_first:
        spans[name] = end, (end := end + arrays[name].nbytes)
    header = {
        name: {"dtype": _CODES[array.dtype.name], "shape": array.shape, "data_offsets": spans[name]}
        for name, array in arrays.items()
    }
    text = json.dumps(header, separators=(",", ":")).encode()
    text += b" " * (-len(text) % 8)
    file.write(struct.pack("<Q", len(text)) + text)
    for name in widest_first:
        file.write(np.ascontiguousarray(arrays[name]).reshape(-1).view(np.uint8).data)


def read_file(reader: Reader) -> dict[str, Any]:
    entries = _read_header(reader)
    arrays, position = dict.fromkeys(entries), 0
    for name, (span, shape, dtype) in sorted(entries.items(), key=lambda item: item[1][0]):
        end = position + math.prod(shape) * dtype.itemsize
        if span != (position, end):
            raise FormatError(f"array {name!r} claims the bytes {span}, where {(position, end)} are due. {DAMAGED}")
        array = reader.array(shape, dtype, f"array {name!r}")
        arrays[name], position = array.view(np.uint8).astype(bool) if dtype == dtypes.bool_ else array, end
    if reader.remaining:
        raise FormatError(f"{reader.remaining:,} bytes follow its last array. {DAMAGED}")
    return arrays


def _read_header(reader: Reader) -> dict[str, tuple[tuple[int, ...], tuple[int, ...], dtypes.DType]]:
    """Return each array's span of bytes, shape and dtype."""
    (length,) = reader.fields("Q", "its safetensors header")
    if length > _MAX_HEADER_BYTES:
        raise FormatError(f"its safetensors header claims {length:,} bytes, over {_MAX_HEADER_BYTES:,}. {DAMAGED}")
    text = reader.take(length, "its safetensors header")
    try:
        header = json.loads(text.decode(), object_pairs_hook=_without_repeats)
        header.pop(METADATA, None)
        return {
            name: (_counts(entry["data_offsets"]), _counts(entry["shape"]), _dtype(name, entry["dtype"]))
            for name, entry in header.items()
        }
    except (ValueError, TypeError, KeyError, RecursionError):
        raise FormatError(f"its safetensors header is malformed. {DAMAGED}") from None


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError
    return found


def _counts(numbers: Any) -> tuple[int, ...]:
    if not isinstance(numbers, list) or not all(type(number) is int and 0 <= number < 2**63 for number in numbers):
        raise ValueError
    return tuple(numbers[:64])  # more axes than that are refused all the same, but would take long to multiply


def _dtype(name: str, code: str) -> dtypes.DType:
    if code not in _DTYPES:
        raise FormatError(f"array {name!r} has the dtype {code!r}, which MXNet lacks. Convert it to float16 first.")
    return dtypes.as_dtype(_DTYPES[code])
