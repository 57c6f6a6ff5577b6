"""Automatic names for symbols and blocks."""

from __future__ import annotations

from collections import Counter
from typing import Any, ClassVar

from gluonic._base.scopes import HasScopes, ScopeStack


class NameManager(metaclass=HasScopes):
    """Names what has no name after its kind and a count: `relu0`, `relu1`. `with manager:` starts afresh."""

    current: ClassVar[Any]

    def __init__(self) -> None:
        self._counter: Counter[str] = Counter()

    def get(self, name: str | None, hint: str) -> str:
        if name:
            return name
        self._counter[hint] += 1
        return f"{hint}{self._counter[hint] - 1}"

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


_scopes = NameManager.current = ScopeStack(NameManager)


def current() -> NameManager:
    """Return this thread's name manager."""
    return _scopes.stack[-1]
