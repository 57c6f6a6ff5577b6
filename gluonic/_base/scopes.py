"""Objects that a `with` block makes current, in its own thread."""

import threading
from collections.abc import Callable
from typing import Any, Generic, TypeVar

_Item = TypeVar("_Item")


class ScopeStack(threading.local, Generic[_Item]):
    """Each thread's stack starts with an item from `make_default`. As a class attribute, it reads as the top item."""

    def __init__(self, make_default: Callable[[], _Item]) -> None:
        self.stack = [make_default()]

    def __get__(self, instance: object, owner: type) -> _Item:
        return self.stack[-1]


class HasScopes(type):
    """Makes assigning to such an attribute, as in `NameManager.current = manager`, replace this thread's top item."""

    def __setattr__(cls, name: str, value: Any) -> None:
        scopes = next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), None)
        if isinstance(scopes, ScopeStack):
            scopes.stack[-1] = value
        else:
            super().__setattr__(name, value)
