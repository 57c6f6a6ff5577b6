"""Word vectors from text files: a token on each line, and then its numbers."""

import codecs
import shutil
import warnings
import zipfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, ClassVar, TypeVar

import numpy as np

from gluonic import ndarray as nd
from gluonic import registry
from gluonic._base import downloads
from gluonic._base.files import FilePath, atomic_write
from gluonic.base import data_dir
from gluonic.contrib.text.vocab import TextError, Vocabulary
from gluonic.ndarray.ndarray import NDArray
from gluonic.util import is_np_array

__all__ = [
    "CompositeEmbedding",
    "CustomEmbedding",
    "FastText",
    "GloVe",
    "create",
    "get_pretrained_file_names",
    "register",
]

_Class = TypeVar("_Class", bound=type)


class _TokenEmbedding(Vocabulary):
    """A vocabulary with a vector for each token. The keywords are those of `Vocabulary`."""

    pretrained_file_name_sha1: ClassVar[dict[str, str]] = {}
    pretrained_archive_name_sha1: ClassVar[dict[str, str]] = {}
    _idx_to_vec: NDArray

    @property
    def vec_len(self) -> int:
        """The length of a vector."""
        return self._idx_to_vec.shape[1]

    @property
    def idx_to_vec(self) -> NDArray:
        """The vectors, as a matrix with a row for each token."""
        return _in_flavour(self._idx_to_vec)

    def get_vecs_by_tokens(self, tokens: Any, lower_case_backup: bool = False) -> NDArray:
        """Return a token's vector, or a matrix for a list. `lower_case_backup` tries an unknown one in lower case."""
        given = tokens if isinstance(tokens, list) else [tokens]
        spelled = [token.lower() if lower_case_backup and token not in self._token_to_idx else token for token in given]
        rows = nd.take(self._idx_to_vec, nd.array(self.to_indices(spelled), dtype=np.int64))
        return _in_flavour(rows if isinstance(tokens, list) else rows[0])

    def update_token_vectors(self, tokens: Any, new_vectors: NDArray) -> None:
        """Set the vector of a token, or of each in a list."""
        given = tokens if isinstance(tokens, list) else [tokens]
        rows = new_vectors.as_nd_ndarray().reshape((1, -1)) if new_vectors.ndim == 1 else new_vectors.as_nd_ndarray()
        if rows.shape != (len(given), self.vec_len):
            raise TextError(f"The vectors have shape {new_vectors.shape}, but must have {len(given), self.vec_len}.")
        if unknown := [token for token in given if token not in self._token_to_idx]:
            raise ValueError(
                f"{unknown} have no vectors. To set that of all unknown tokens, name {self.unknown_token!r}."
            )
        self._idx_to_vec[nd.array(self.to_indices(given), dtype=np.int64)] = rows

    def _load_embedding(
        self,
        pretrained_file_path: FilePath,
        elem_delim: str,
        init_unknown_vec: Callable[..., Any],
        encoding: str = "utf8",
    ) -> None:
        """Add the file's tokens. Earlier ones that the file lacks get the unknown one's vector."""
        path = Path(pretrained_file_path).expanduser()
        found: dict[str, np.ndarray] = {}
        for token, vector in _entries(path, elem_delim, encoding):
            if found.setdefault(token, vector) is not vector:
                warnings.warn(f"'{path}' has {token!r} more than once: its first vector is kept.", stacklevel=3)
        if not found:
            raise TextError(f"'{path}' has no vectors.")
        unknown = found.get(self.unknown_token)
        if unknown is None:
            unknown = np.asarray(init_unknown_vec(shape=vector.size), np.float32)
        self._index(list(dict.fromkeys([*self._idx_to_token, *found])))
        self._idx_to_vec = nd.array(np.stack([found.get(token, unknown) for token in self._idx_to_token]))

    def _follow(self, vocabulary: Vocabulary, embeddings: Sequence["_TokenEmbedding"]) -> None:
        """Take a vocabulary's tokens, each with its vectors in all the embeddings, end to end."""
        tokens = list(vocabulary.idx_to_token)
        parts = [
            nd.take(each._idx_to_vec, nd.array([0, *each.to_indices(tokens[1:])], dtype=np.int64))
            for each in embeddings
        ]
        self._idx_to_vec = nd.concat(*parts, dim=1)
        self._unknown_token, self._reserved_tokens = vocabulary.unknown_token, vocabulary.reserved_tokens
        self._index(tokens)

    @classmethod
    def _check_pretrained_file_names(cls, pretrained_file_name: str) -> None:
        if pretrained_file_name not in cls.pretrained_file_name_sha1:
            raise KeyError(
                f"{cls.__name__} has no file {pretrained_file_name!r}: get_pretrained_file_names lists them."
            )

    @classmethod
    def _get_download_file_name(cls, pretrained_file_name: str) -> str:
        """Return the name of the archive that holds a file, or that of the file if it comes as it is."""
        archives = cls.pretrained_archive_name_sha1
        return next((name for name in archives if pretrained_file_name.startswith(name[:-3])), pretrained_file_name)

    @classmethod
    def _get_pretrained_file(cls, embedding_root: FilePath, pretrained_file_name: str) -> str:
        path = Path(embedding_root, cls.__name__.lower(), pretrained_file_name).expanduser()
        if not (path.exists() and downloads.check_sha1(path, cls.pretrained_file_name_sha1[path.name])):
            served = cls._get_download_file_name(path.name)
            url = downloads.repository_file_url(f"gluon/embeddings/{cls.__name__.lower()}", served)
            checksums = cls.pretrained_archive_name_sha1 | cls.pretrained_file_name_sha1
            downloads.fetch(url, path.with_name(served), sha1_hash=checksums[served])
            if served != path.name:
                with (
                    zipfile.ZipFile(path.with_name(served)) as archive,
                    archive.open(path.name) as source,
                    atomic_write(path) as file,
                ):
                    shutil.copyfileobj(source, file)
        return str(path)


def _in_flavour(array: NDArray) -> NDArray:
    return array.as_np_ndarray() if is_np_array() else array


def _entries(path: Path, delimiter: str, encoding: str) -> Iterator[tuple[str, np.ndarray]]:
    """Yield each token and its vector. Blank lines are skipped, and a first one with the count and the length."""
    if not path.is_file():
        raise ValueError(f"There is no file of vectors at '{path}'.")
    length, may_be_title = None, True
    with open(path, encoding="utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding) as file:
        for number, line in enumerate(file, 1):
            if not line.strip(" \t\r\n"):
                continue
            token, *fields = line.rstrip(" \t\r\n").removesuffix(delimiter).split(delimiter)
            is_title, may_be_title = may_be_title and len(fields) == 1 and (token + fields[0]).isdecimal(), False
            if is_title:
                continue
            length = length or len(fields)
            try:
                if not fields or len(fields) != length:
                    raise ValueError(f"{token!r} has {len(fields)} numbers, not {length or 'one or more'}")
                vector = np.array(fields, np.float32)
            except ValueError as error:
                raise TextError(f"'{path}', line {number}: {error}. Is {delimiter!r} the right elem_delim?") from None
            yield token, vector


def register(embedding_cls: _Class) -> _Class:
    """Decorate a subclass of embedding, so that `create` knows it by its name."""
    return registry.get_register_func(_TokenEmbedding, "embedding")(embedding_cls)


def _registered(embedding_name: str) -> Any:
    known = registry.get_registry(_TokenEmbedding)
    if embedding_name.lower() not in known:
        raise KeyError(f"There is no embedding {embedding_name!r}: use one of {', '.join(known)}.")
    return known[embedding_name.lower()]


def create(embedding_name: str, **kwargs: Any) -> Any:
    """Make a registered embedding, such as 'glove' or 'fasttext'."""
    return _registered(embedding_name)(**kwargs)


def get_pretrained_file_names(embedding_name: str | None = None) -> Any:
    """Return the names of an embedding's published files, or a dict with those of each embedding."""
    if embedding_name is None:
        return {name: get_pretrained_file_names(name) for name in registry.get_registry(_TokenEmbedding)}
    return list(_registered(embedding_name).pretrained_file_name_sha1)


class CustomEmbedding(_TokenEmbedding):
    """The vectors in a file, for its own tokens or for those of `vocabulary`.

    `init_unknown_vec(shape=...)` makes the unknown token's vector, unless the file has it.
    """

    def __init__(
        self,
        pretrained_file_path: FilePath,
        elem_delim: str = " ",
        encoding: str = "utf8",
        init_unknown_vec: Callable[..., Any] = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self._load_embedding(pretrained_file_path, elem_delim, init_unknown_vec, encoding)
        if vocabulary is not None:
            self._follow(vocabulary, [self])


class _Published(CustomEmbedding):
    _DEFAULT_FILE: ClassVar[str]

    def __init__(
        self,
        pretrained_file_name: str | None = None,
        embedding_root: FilePath | None = None,
        init_unknown_vec: Callable[..., Any] = nd.zeros,
        vocabulary: Vocabulary | None = None,
        **kwargs: Any,
    ) -> None:
        name = pretrained_file_name or self._DEFAULT_FILE
        self._check_pretrained_file_names(name)
        path = self._get_pretrained_file(embedding_root or Path(data_dir(), "embeddings"), name)
        super().__init__(path, init_unknown_vec=init_unknown_vec, vocabulary=vocabulary, **kwargs)


def _checksums(family: str, of_archives: bool) -> dict[str, str]:
    rows = map(str.split, Path(__file__).with_name(f"{family}.sha1").read_text().splitlines())
    return {name: checksum for checksum, name in rows if name.endswith(".zip") == of_archives}


@register
class GloVe(_Published):
    """Stanford's GloVe vectors, by default `glove.840B.300d.txt`. They are kept in `embeddings`, below `MXNET_HOME`."""

    _DEFAULT_FILE = "glove.840B.300d.txt"
    pretrained_archive_name_sha1 = _checksums("glove", of_archives=True)
    pretrained_file_name_sha1 = _checksums("glove", of_archives=False)


@register
class FastText(_Published):
    """fastText's vectors, by default `wiki.simple.vec`. They are kept in `embeddings`, below `MXNET_HOME`."""

    _DEFAULT_FILE = "wiki.simple.vec"
    pretrained_archive_name_sha1 = _checksums("fasttext", of_archives=True)
    pretrained_file_name_sha1 = _checksums("fasttext", of_archives=False)

    @classmethod
    def _get_download_file_name(cls, pretrained_file_name: str) -> str:
        return pretrained_file_name.removesuffix(".vec") + ".zip"


class CompositeEmbedding(_TokenEmbedding):
    """For each token of a vocabulary, its vectors in one embedding or a list of them, end to end."""

    def __init__(self, vocabulary: Vocabulary, token_embeddings: Any) -> None:
        self._follow(vocabulary, token_embeddings if isinstance(token_embeddings, list | tuple) else [token_embeddings])
