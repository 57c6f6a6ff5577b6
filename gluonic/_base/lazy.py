"""Modules that are imported when they are first named, which keeps `import gluonic` quick."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any

from gluonic._base.advice import missing_attribute


def lazy_attributes(module: str, targets: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module's `__getattr__`, and have `dir` list the targets. Any other name gets advice.

    A target is a module, or `module:attribute`, below `gluonic`.
    """
    members = vars(sys.modules[module])
    members["__dir__"] = lambda: sorted({*members, *targets})

    def __getattr__(name: str) -> Any:
        if name == "__all__":  # without it, `help` leaves out all that the module gathers from others
            return [member for member in members if not member.startswith("_")]
        if name not in targets:
            raise missing_attribute(module, name)
        path, _, attribute = targets[name].partition(":")
        found = importlib.import_module(f"gluonic.{path}")
        members[name] = found = getattr(found, attribute) if attribute else found
        return found

    return __getattr__
