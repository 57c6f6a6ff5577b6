"""The WikiText corpora of Merity et al., which are under the Creative Commons Attribution-ShareAlike licence."""

import itertools
import os
import shutil
import warnings
import zipfile
from collections import Counter
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar

import numpy as np

from gluonic import ndarray as nd
from gluonic._base import downloads
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write
from gluonic.base import data_dir
from gluonic.contrib.text.vocab import Vocabulary
from gluonic.gluon.data.dataset import Dataset

__all__ = ["WikiText2", "WikiText103"]

_END_OF_LINE = "<eos>"
_FILES = {"train": "wiki.train.tokens", "validation": "wiki.valid.tokens", "test": "wiki.test.tokens"}


class _WikiText(Dataset):
    """Samples are `seq_len` token numbers, and the same moved on by one. `vocab` defaults to the segment's own."""

    _namespace: ClassVar[str]
    _archive_sha1: ClassVar[str]
    _segment_sha1: ClassVar[dict[str, str]]

    def __init__(
        self, root: FilePath | None = None, segment: str = "train", vocab: Vocabulary | None = None, seq_len: int = 35
    ) -> None:
        if segment not in _FILES:
            raise ValueError(f"{type(self).__name__}: segment is {segment!r}: use one of {', '.join(_FILES)}.")
        if seq_len < 1:
            raise ValueError(f"{type(self).__name__}: seq_len is {seq_len}: it must be at least 1.")
        folder = Path(data_dir(), "datasets", self._namespace) if root is None else Path(root).expanduser()
        path = folder / _FILES[segment]
        if not path.exists():
            self._unpack(path)
        if not downloads.check_sha1(path, self._segment_sha1[segment]):
            warnings.warn(f"'{path}' is not the published {self._namespace}. Delete it to fetch that.", stacklevel=2)

        self._counter = Counter(itertools.chain.from_iterable(_lines(path)))
        self._vocab = Vocabulary(self._counter, reserved_tokens=[_END_OF_LINE]) if vocab is None else vocab
        lines = (self._vocab.to_indices([*words, _END_OF_LINE]) for words in _lines(path))
        numbers = np.fromiter(itertools.chain.from_iterable(lines), np.int32)
        if len(numbers) <= seq_len:
            raise MXNetError(f"'{path}' has {len(numbers)} tokens, too few for one sample with a seq_len of {seq_len}.")
        used = (len(numbers) - 1) // seq_len * seq_len
        self._data, self._label = (
            nd.array(numbers[start : start + used].reshape(-1, seq_len), dtype=np.int32) for start in (0, 1)
        )

    @property
    def vocabulary(self) -> Vocabulary:
        return self._vocab

    @property
    def frequencies(self) -> Counter[str]:
        """How often each token occurs in this segment."""
        return self._counter

    def __getitem__(self, idx: Any) -> Any:
        return self._data[idx], self._label[idx]

    def __len__(self) -> int:
        return len(self._label)

    def _unpack(self, path: Path) -> None:
        """Take one file from the archive beside it, which is downloaded if need be."""
        archive = path.with_name(f"{self._namespace}-v1.zip")
        url = downloads.repository_file_url(f"gluon/dataset/{self._namespace}", archive.name)
        downloads.fetch(url, archive, sha1_hash=self._archive_sha1)
        with zipfile.ZipFile(archive) as zipped:
            member = next(name for name in zipped.namelist() if PurePosixPath(name).name == path.name)
            with zipped.open(member) as source, atomic_write(path) as target:
                shutil.copyfileobj(source, target)


def _lines(path: Path) -> Iterator[list[str]]:
    """Yield the words of each line that has any. The larger corpus would take gigabytes as one list."""
    try:
        with open(path, encoding="utf-8-sig") as file:
            yield from filter(None, map(str.split, file))
    except UnicodeDecodeError as error:
        raise MXNetError(
            f"'{os.fspath(path)}' is not UTF-8 text ({error.reason}). Delete it to fetch it anew."
        ) from None


class WikiText2(_WikiText):
    """Two million words of Wikipedia articles. `root` defaults to `datasets/wikitext-2` in `MXNET_HOME`."""

    _namespace = "wikitext-2"
    _archive_sha1 = "3c914d17d80b1459be871a5039ac23e752a53cbe"
    _segment_sha1: ClassVar[dict[str, str]] = {
        "train": "863f29c46ef9d167fff4940ec821195882fe29d1",
        "validation": "0418625c8b4da6e4b5c7a0b9e78d4ae8f7ee5422",
        "test": "c7b8ce0aa086fb34dab808c5c49224211eb2b172",
    }


class WikiText103(_WikiText):
    """103 million words of Wikipedia articles. `root` defaults to `datasets/wikitext-103` in `MXNET_HOME`."""

    _namespace = "wikitext-103"
    _archive_sha1 = "0aec09a7537b58d4bb65362fee27650eeaba625a"
    _segment_sha1: ClassVar[dict[str, str]] = {
        "train": "b7497e2dfe77e72cfef5e3dbc61b7b53712ac211",
        "validation": "c326ac59dc587676d58c422eb8a03e119582f92b",
        "test": "8a5befc548865cec54ed4273cf87dbbad60d1e47",
    }
