"""Automatic names for symbols and blocks."""

from __future__ import annotations

from collections import Counter

from gluonic._base.scopes import ScopeStack


class NameManager:
    """Names what has no name after its kind and a count: `relu0`, `relu1`. `with manager:` starts afresh."""

    def __init__(self) -> None:
        self._counter: Counter[str] = Counter()

    def get(self, name: str | None, hint: str) -> str:
        if name:
            return name
        self._counter[hint] += 1
        return f"{hint}{self._counter[hint] - 1}"

    @staticmethod
    def current() -> NameManager:
        return current()

    def __enter__(self) -> NameManager:
        _scopes.stack.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _scopes.stack.pop()


class Prefix(NameManager):
    """A name manager that puts a prefix before every name."""

    def __init__(self, prefix: str) -> None:
        super().__init__()
        self._prefix = prefix

    def get(self, name: str | None, hint: str) -> str:
        return self._prefix + super().get(name, hint)


_scopes = ScopeStack(NameManager)


def current() -> NameManager:
    """Return this thread's name manager."""
    return _scopes.stack[-1]
