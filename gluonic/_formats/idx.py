"""The idx files in which MNIST and its relatives come."""

import gzip
import math
import os
import struct
import zlib
from typing import IO, cast

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, lookalike
from gluonic._formats.reader import DAMAGED, FormatError, HostArray, Reader

MAX_BYTES = 2**31
RANKS = {"images": 3, "labels": 1}
_UNSIGNED_BYTES = b"\0\0\x08"
_GZIP = b"\x1f\x8b"


def read_examples(images_path: FilePath, labels_path: FilePath) -> tuple[HostArray, HostArray]:
    """Return images of shape (count, height, width), and their labels, both uint8."""
    images, labels = read_idx(images_path, "images"), read_idx(labels_path, "labels")
    if len(images) != len(labels):
        raise MXNetError(
            f"'{images_path}' has {len(images):,} images, but '{labels_path}' has {len(labels):,} labels: "
            "take both files from one data set."
        )
    return images, labels


def read_idx(path: FilePath, kind: str) -> HostArray:
    """Read a file of 'images' or 'labels'. Its first bytes, not its name, tell whether it is gzipped."""
    try:
        with open(path, "rb") as file:
            if not file.peek(len(_GZIP)).startswith(_GZIP):
                return _parse(Reader(file, os.path.getsize(path)), file, kind)
            with gzip.open(file) as unpacked:  # its length shows only at its end
                stream = cast(IO[bytes], unpacked)
                return _parse(Reader(stream, 2 * MAX_BYTES), stream, kind)
    except FormatError as error:
        raise MXNetError(f"Cannot read '{path}': {error}") from None
    except (gzip.BadGzipFile, zlib.error, EOFError) as error:
        raise MXNetError(f"Cannot unpack '{path}': {error}. {DAMAGED}") from None
    except OSError as error:
        raise MXNetError(f"Cannot read '{path}': {error.strerror}. Check the path, and its permissions.") from None


def _parse(reader: Reader, stream: IO[bytes], kind: str) -> HostArray:
    rank = RANKS[kind]
    start, expected = reader.take(4, "the header"), _UNSIGNED_BYTES + bytes([rank])
    if start != expected:
        if advice := lookalike(start + stream.read(60)):
            raise FormatError(advice)
        raise FormatError(
            f"an idx file of {kind} starts with the bytes {expected.hex(' ')}, but this one with {start.hex(' ')}. "
            "Check that it is the right file, and that it downloaded properly."
        )
    shape = struct.unpack(f">{rank}I", reader.take(4 * rank, "the header"))
    if not 0 < math.prod(shape) <= MAX_BYTES:
        raise FormatError(f"it claims the shape {shape}, but must hold from 1 byte to 2 GiB. Use another file.")
    array = reader.array(shape, np.dtype(np.uint8), f"the array of {kind}")
    if stream.read(16).strip():  # reaching the end also makes gzip verify its checksum
        raise FormatError(f"it goes on past the {shape[0]:,} {kind} that its header announces. {DAMAGED}")
    return array
