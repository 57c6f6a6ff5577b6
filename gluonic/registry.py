"""Creating optimizers, initializers and metrics by name."""

import json
import warnings
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar

from gluonic._base.advice import did_you_mean

__all__ = ["get_alias_func", "get_create_func", "get_register_func", "get_registry"]

_Class = TypeVar("_Class", bound=type)
_classes: defaultdict[type, dict[str, type]] = defaultdict(dict)


def get_registry(base_class: type) -> dict[str, type]:
    """Return the registered subclasses of `base_class`, by lower-case name."""
    return dict(_classes[base_class])


def get_register_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Return a class decorator that registers a subclass, under its own name or under `name`."""

    def register(klass: _Class, name: str | None = None) -> _Class:
        """Register a subclass, so that it can be created by its own name or by `name`."""
        if not issubclass(klass, base_class):
            raise TypeError(f"Cannot register {klass.__name__} as a {nickname}: derive it from {base_class.__name__}.")
        key = (name or klass.__name__).lower()
        previous = _classes[base_class].get(key, klass)
        if previous is not klass:
            warnings.warn(f"The {nickname} {key!r} now means {klass}, in place of {previous}.", stacklevel=2)
        _classes[base_class][key] = klass
        return klass

    return register


def get_alias_func(base_class: type, nickname: str) -> Callable[..., Callable[[_Class], _Class]]:
    """Return `alias(*names)`, a class decorator that registers a subclass under further names."""
    register = get_register_func(base_class, nickname)

    def alias(*names: str) -> Callable[[_Class], _Class]:
        """Return a class decorator that registers a subclass under further names."""

        def decorate(klass: _Class) -> _Class:
            for name in names:
                register(klass, name)
            return klass

        return decorate

    return alias


def get_create_func(base_class: type, nickname: str) -> Callable[..., Any]:
    """Return `create(spec, *args, **kwargs)`.

    `spec` is an instance, a registered name, a dict of keywords with the name under the key `nickname`, or the JSON of
    that dict or of `[name, keywords]`.
    """

    def create(*args: Any, **kwargs: Any) -> Any:
        """Return an instance, given one, a registered name with the arguments, a dict or JSON."""
        if not args and nickname not in kwargs:
            raise TypeError(f"Say which {nickname} to create: pass its name first, or as {nickname}=.")
        spec, *rest = args or [kwargs.pop(nickname)]
        if isinstance(spec, base_class):
            if rest or kwargs:
                raise TypeError(f"{spec} is already a {nickname}: give the arguments to its constructor instead.")
            return spec
        if isinstance(spec, str) and spec.startswith(("[", "{")):
            spec = json.loads(spec)
            if isinstance(spec, list):
                spec = {nickname: spec[0], **spec[1]}
        if isinstance(spec, dict):
            keywords = {**spec, **kwargs}
            return create(keywords.pop(nickname, None), *rest, **keywords)
        known = _classes[base_class]
        if not isinstance(spec, str) or spec.lower() not in known:
            choices, question = ", ".join(sorted(known)), did_you_mean(spec, known)
            raise ValueError(f"Unknown {nickname} {spec!r}: pass an instance, or one of {choices}.{question}")
        return known[spec.lower()](*rest, **kwargs)

    return create
