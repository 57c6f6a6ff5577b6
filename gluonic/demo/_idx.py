"""Finding the four idx files of a data set like MNIST."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._formats.idx import RANKS, read_examples
from gluonic._formats.reader import HostArray

_MIN_SIDE = 4  # the network halves each side twice
_PREFIXES = {"train": "train", "t10k": "(t10k|test)"}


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
    images, labels = read_examples(*(_find(folder, part, kind) for kind in RANKS))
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
    raise MXNetError(f"'{folder}' has no {part}-{kind}-idx{RANKS[kind]}-ubyte, plain or gzipped: put it there.")
