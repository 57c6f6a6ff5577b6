"""Sentences as numbers, and in batches of like length."""

import bisect
import itertools
import logging
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic.io.base import BatchIter, DataBatch, DataDesc
from gluonic.random import host_generator

__all__ = ["BucketSentenceIter", "encode_sentences"]


def encode_sentences(
    sentences: Iterable[Iterable[Any]],
    vocab: dict[Any, int] | None = None,
    invalid_label: int = -1,
    invalid_key: Any = "\n",
    start_label: int = 0,
    unknown_token: Any = None,
) -> tuple[list[list[int]], dict[Any, int]]:
    """Return each word's number, and the vocabulary.

    Without `vocab`, words are numbered from `start_label` as they come. With it, a new word is `unknown_token`.
    """
    is_open = vocab is None
    known = {invalid_key: invalid_label} if vocab is None else vocab
    taken = {invalid_label, *known.values()}
    free = (number for number in itertools.count(start_label) if number not in taken)

    def number_of(word: Any) -> int:
        if word not in known and not is_open:
            if unknown_token is None:
                raise ValueError(f"{word!r} is not in the vocabulary: pass an unknown_token to stand for such words.")
            word = unknown_token
        if word not in known:
            known[word] = next(free)
        return known[word]

    return [[number_of(word) for word in sentence] for sentence in sentences], known


class BucketSentenceIter(BatchIter):
    """Shuffled batches for a language model: sentences padded to their bucket's length, with the next words as labels.

    `buckets` defaults to the lengths that fill a batch. Longer sentences, and those that fill no batch, are left out.
    """

    def __init__(
        self,
        sentences: Sequence[Sequence[int]],
        batch_size: int,
        buckets: Sequence[int] | None = None,
        invalid_label: int = -1,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        layout: str = "NT",
    ) -> None:
        if layout not in ("NT", "TN"):
            raise ValueError(f"BucketSentenceIter: layout is {layout!r}: use 'NT' or 'TN'.")
        super().__init__(batch_size)
        lengths = sorted(
            buckets or (n for n, count in Counter(map(len, sentences)).items() if n and count >= batch_size)
        )
        members: list[list[Any]] = [[] for _ in range(len(lengths) + 1)]
        for sentence in sentences:
            members[bisect.bisect_left(lengths, len(sentence))].append(sentence)
        if too_long := members.pop():
            logging.warning("Left out %d sentences that are longer than the largest bucket.", len(too_long))
        self.buckets = [length for length, own in zip(lengths, members, strict=True) if own]
        if not self.buckets:
            raise ValueError(f"BucketSentenceIter: no sentence fits the buckets {lengths}: give longer ones.")
        self.data = [
            np.array([[*sentence, *[invalid_label] * (length - len(sentence))] for sentence in own], dtype)
            for length, own in zip(self.buckets, filter(None, members), strict=True)
        ]
        self.invalid_label, self.data_name, self.label_name = invalid_label, data_name, label_name
        self.dtype, self.layout, self.major_axis = dtype, layout, layout.index("N")
        self.default_bucket_key = self.buckets[-1]
        self.provide_data, self.provide_label = self._described(self.default_bucket_key)
        self.idx = [
            (i, start) for i, rows in enumerate(self.data) for start in range(0, len(rows) - batch_size + 1, batch_size)
        ]
        self.reset()

    def _described(self, length: int) -> list[list[DataDesc]]:
        shape = (length, self.batch_size) if self.major_axis else (self.batch_size, length)
        return [[DataDesc(name, shape, layout=self.layout)] for name in (self.data_name, self.label_name)]

    def reset(self) -> None:
        self.curr_idx, generator = 0, host_generator()
        generator.shuffle(self.idx)
        for rows in self.data:
            generator.shuffle(rows)

    def _next_batch(self) -> Any:
        if self.curr_idx == len(self.idx):
            return None
        bucket, start = self.idx[self.curr_idx]
        self.curr_idx += 1
        words = self.data[bucket][start : start + self.batch_size]
        following = np.pad(words[:, 1:], ((0, 0), (0, 1)), constant_values=self.invalid_label)
        data, labels = ([nd.array(x.T if self.major_axis else x, dtype=self.dtype)] for x in (words, following))
        return DataBatch(data, labels, 0, None, self.buckets[bucket], *self._described(self.buckets[bucket]))
