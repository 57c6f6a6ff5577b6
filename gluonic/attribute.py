"""Attributes that a scope gives to every symbol made in it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, ClassVar

from gluonic._base.scopes import HasScopes, ScopeStack


class AttrScope(metaclass=HasScopes):
    """`with AttrScope(group="a"):` adds those attributes to new symbols. Scopes nest, and belong to their thread."""

    current: ClassVar[Any]

    def __init__(self, **kwargs: str) -> None:
        if not all(isinstance(value, str) for value in kwargs.values()):
            raise ValueError(f"Attributes must be strings, but got {kwargs}.")
        self._attr = kwargs

    def get(self, attr: Mapping[str, str] | None) -> dict[str, str]:
        """Return the scope's attributes, overridden by a symbol's own."""
        return {**self._attr, **(attr or {})}

    def __enter__(self) -> AttrScope:
        self._attr = current().get(self._attr)
        _scopes.stack.append(self)
        return self

    def __exit__(self, *exception: object) -> None:
        _scopes.stack.pop()


_scopes = AttrScope.current = ScopeStack(AttrScope)


def current() -> AttrScope:
    """Return this thread's innermost scope."""
    return _scopes.stack[-1]
