"""Reading the idx files in which MNIST and its relatives come."""

import gzip
import math
import re
import struct
import zlib
from pathlib import Path
from typing import IO, NamedTuple, cast

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._formats.reader import DAMAGED, FormatError, HostArray, Reader

MAX_BYTES = 2**31
_MIN_SIDE = 4  # the network halves each side twice
_UNSIGNED_BYTES = b"\0\0\x08"
_GZIP = b"\x1f\x8b"
_PREFIXES = {"train": "train", "t10k": "(t10k|test)"}
_RANKS = {"images": 3, "labels": 1}


class Examples(NamedTuple):
    images: HostArray  # uint8, of shape (count, 1, height, width)
    labels: HostArray  # uint8, of shape (count,)


def read_folder(folder: Path) -> tuple[Examples, Examples]:
    """Return the training and the test examples from the four idx files in or just below a folder."""
    if not folder.is_dir():
        raise MXNetError(f"'{folder}' is not a folder: pass the one that holds the four idx files.")
    train, test = (_read_examples(folder, part) for part in _PREFIXES)
    sizes = train.images.shape[2:], test.images.shape[2:]
    if sizes[0] != sizes[1] or min(sizes[0]) < _MIN_SIDE:
        raise MXNetError(
            f"In '{folder}', training images have the size {sizes[0]} and test images {sizes[1]}: "
            f"they must have one size, of at least {_MIN_SIDE} pixels a side."
        )
    return train, test


def _read_examples(folder: Path, part: str) -> Examples:
    paths = {kind: _find(folder, part, kind) for kind in _RANKS}
    images, labels = (read_idx(path, kind) for kind, path in paths.items())
    if len(images) != len(labels):
        raise MXNetError(
            f"'{paths['images']}' has {len(images):,} images, but '{paths['labels']}' has {len(labels):,} labels: "
            "take both files from one data set."
        )
    return Examples(images[:, np.newaxis], labels)


def _find(folder: Path, part: str, kind: str) -> Path:
    """Find a file under any of its usual names. Archives and other libraries put it up to two folders down."""
    name = re.compile(rf"(\w.*[-_.])?{_PREFIXES[part]}[-_.]{kind}([-_.]idx\d([-_.]ubyte)?)?(\.gz)?", re.IGNORECASE)
    for depth in ("*", "*/*", "*/*/*"):
        found = sorted(path for path in folder.glob(depth) if name.fullmatch(path.name) and path.is_file())
        # A file beside its own unpacked copy is no second candidate.
        if len({re.sub(r"\.gz$|[-_.]", "", str(path).lower()) for path in found}) > 1:
            raise MXNetError(f"Both '{found[0]}' and '{found[-1]}' could be meant: keep one data set in the folder.")
        if found:
            return found[0]
    raise MXNetError(f"'{folder}' has no {part}-{kind}-idx{_RANKS[kind]}-ubyte, plain or gzipped: put it there.")


def read_idx(path: Path, kind: str) -> HostArray:
    """Read a file of 'images' or 'labels'. Its first bytes, not its name, tell whether it is gzipped."""
    try:
        with path.open("rb") as file:
            if not file.peek(len(_GZIP)).startswith(_GZIP):
                return _parse(Reader(file, path.stat().st_size), file, kind)
            with gzip.open(file) as unpacked:  # its length shows only at its end
                stream = cast(IO[bytes], unpacked)
                return _parse(Reader(stream, 2 * MAX_BYTES), stream, kind)
    except FormatError as error:
        raise MXNetError(f"Cannot read '{path}': {error}") from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise MXNetError(f"Cannot unpack '{path}': {error}. {DAMAGED}") from None
    except OSError as error:
        raise MXNetError(f"Cannot read '{path}': {error.strerror}. Check its permissions.") from None


def _parse(reader: Reader, stream: IO[bytes], kind: str) -> HostArray:
    rank = _RANKS[kind]
    start, expected = reader.take(4, "the header"), _UNSIGNED_BYTES + bytes([rank])
    if start != expected:
        raise FormatError(
            f"an idx file of {kind} starts with the bytes {expected.hex(' ')}, but this one with {start.hex(' ')}. "
            "Check that it is the right file, and that it downloaded properly."
        )
    shape = struct.unpack(f">{rank}I", reader.take(4 * rank, "the header"))
    if not 0 < math.prod(shape) <= MAX_BYTES:
        raise FormatError(f"it claims the shape {shape}, and the demo takes from 1 byte to 2 GiB. Use another file.")
    array = reader.array(shape, np.dtype(np.uint8), f"the array of {kind}")
    if stream.read(16).strip():  # reaching the end also makes gzip verify its checksum
        raise FormatError(f"it goes on past the {shape[0]:,} {kind} that its header announces. {DAMAGED}")
    return array
