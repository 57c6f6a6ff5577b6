"""The parameters that `help` shows for a function that sorts its own `*args` and `**kwargs`."""

from collections.abc import Callable, Iterable, Mapping
from inspect import Parameter, Signature
from typing import Any


def signature_of(required: Iterable[str], defaults: Mapping[str, Any]) -> Signature:
    """Return a signature of these positional parameters, which takes further keywords."""
    named = {**dict.fromkeys(required, Parameter.empty), **defaults}
    listed = (Parameter(name, Parameter.POSITIONAL_OR_KEYWORD, default=default) for name, default in named.items())
    return Signature([*listed, Parameter("kwargs", Parameter.VAR_KEYWORD)])


def show_parameters(function: Callable[..., Any], required: Iterable[str], defaults: Mapping[str, Any]) -> None:
    vars(function)["__signature__"] = signature_of(required, defaults)
