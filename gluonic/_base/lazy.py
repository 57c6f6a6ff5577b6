"""Modules that are imported when they are first named, which keeps `import gluonic` quick."""

import importlib
import sys
from collections.abc import Callable, Mapping
from typing import Any


def lazy_attributes(module: str, targets: Mapping[str, str]) -> Callable[[str], Any]:
    """Return a module's `__getattr__`. A target is a module, or `module:attribute`, below `gluonic`."""

    def __getattr__(name: str) -> Any:
        if name not in targets:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        path, _, attribute = targets[name].partition(":")
        found = importlib.import_module(f"gluonic.{path}")
        found = getattr(found, attribute) if attribute else found
        setattr(sys.modules[module], name, found)
        return found

    return __getattr__
