"""Which `mxnet` an import gives, where Apache MXNet is installed beside gluonic's module of that name."""

import sys
import warnings
from importlib.machinery import PathFinder


def _providers() -> list[tuple[str, bool]]:
    """Return each `mxnet` on the path in order, and whether it is a package, as the real one is and ours is not."""
    specs = (PathFinder.find_spec("mxnet", [entry]) for entry in sys.path)
    return [(spec.origin, spec.submodule_search_locations is not None) for spec in specs if spec and spec.origin]


def conflict() -> str | None:
    """Say what `import mxnet` gives, if a real MXNet is installed."""
    providers = _providers()
    real = next((origin.removesuffix("/__init__.py") for origin, is_package in providers if is_package), None)
    if real is None:
        return None
    if providers[0][1]:
        return (
            f"`import mxnet` gives Apache MXNet ({real}), not gluonic. Write `import gluonic as mx`, or uninstall "
            "MXNet to run programs on gluonic unchanged."
        )
    return f"`import mxnet` gives gluonic ({providers[0][0]}), which comes before Apache MXNet ({real}) on the path."


def warn_of_conflict() -> None:
    if message := conflict():
        warnings.warn(message, stacklevel=3)
