"""Layer 1: the compiled modules. Engine, arrays, dispatch, tape and kernels."""

import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path


def _is_built(folder: Path) -> bool:
    return any((folder / f"team{suffix}").exists() for suffix in EXTENSION_SUFFIXES)


def _build_inputs(folder: Path) -> dict[Path, bytes]:
    patterns = ("_ext/**/*.pyx", "_ext/**/*.pxd", "_ext/**/*.[ch]", "_primitives/scalar_table.py")
    package = folder.parent
    return {path.relative_to(package): path.read_bytes() for pattern in patterns for path in package.glob(pattern)}


def _installed_build(checkout: Path) -> Path:
    """Find the modules that `pip install .` built, for a Python started inside the checkout, which shadows them."""
    for entry in sys.path:
        folder = Path(entry, "gluonic", "_ext")
        if _is_built(folder) and _build_inputs(folder) == _build_inputs(checkout):
            return folder
    raise ImportError(
        f"gluonic's compiled modules are missing or older than the sources in {checkout}. "
        f"Run `pip install .` in {checkout.parents[1]}, or `pip install -e .` to work on the sources."
    )


if not _is_built(Path(__file__).parent):
    __path__ = [str(_installed_build(Path(__file__).parent))]
