"""Tokens and their numbers."""

from collections.abc import Mapping, Sequence
from typing import Any

from gluonic._base.errors import MXNetValueError

__all__ = ["Vocabulary"]


class TextError(MXNetValueError, AssertionError):
    """Arguments, or a file of vectors, that make no sense. MXNet asserted, and programs catch that."""


class Vocabulary:
    """Numbers `unknown_token` 0, then `reserved_tokens`, then the counter's tokens from the most frequent.

    Of the counter's, it takes at most `most_freq_count`, each seen at least `min_freq` times. Ties go in sorted order.
    """

    def __init__(
        self,
        counter: Mapping[Any, int] | None = None,
        most_freq_count: int | None = None,
        min_freq: int = 1,
        unknown_token: Any = "<unk>",
        reserved_tokens: Sequence[Any] | None = None,
    ) -> None:
        special = [unknown_token, *(reserved_tokens or ())]
        if min_freq < 1:
            raise TextError(f"Vocabulary: min_freq is {min_freq}: it must be at least 1.")
        if len(set(special)) < len(special):
            raise TextError(f"Vocabulary: the unknown token and the reserved ones must all differ, but are {special}.")
        self._unknown_token = unknown_token
        self._reserved_tokens = None if reserved_tokens is None else list(reserved_tokens)
        counts = counter or {}
        frequent = sorted((-counts[token], token) for token in counts.keys() - special if counts[token] >= min_freq)
        self._index([*special, *(token for _, token in frequent[:most_freq_count])])

    def _index(self, tokens: list[Any]) -> None:
        self._idx_to_token, self._token_to_idx = tokens, {token: index for index, token in enumerate(tokens)}

    def __len__(self) -> int:
        return len(self._idx_to_token)

    @property
    def token_to_idx(self) -> dict[Any, int]:
        """Each token's number."""
        return self._token_to_idx

    @property
    def idx_to_token(self) -> list[Any]:
        """The tokens, in the order of their numbers."""
        return self._idx_to_token

    @property
    def unknown_token(self) -> Any:
        """The token that stands for all that have no number."""
        return self._unknown_token

    @property
    def reserved_tokens(self) -> list[Any] | None:
        """The tokens that have a number, however rare they are."""
        return self._reserved_tokens

    def to_indices(self, tokens: Any) -> Any:
        """Return a token's number, or a list for a list."""
        if isinstance(tokens, list):
            return [self._token_to_idx.get(token, 0) for token in tokens]
        return self._token_to_idx.get(tokens, 0)

    def to_tokens(self, indices: Any) -> Any:
        """Return a number's token, or a list for a list."""
        if isinstance(indices, list):
            return [self.to_tokens(index) for index in indices]
        if not (hasattr(indices, "__index__") and 0 <= indices < len(self)):
            raise ValueError(f"The tokens are numbered from 0 to {len(self) - 1}, so there is none for {indices!r}.")
        return self._idx_to_token[indices]
