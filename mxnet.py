"""gluonic under MXNet's name: `mxnet.X` is the very same module object as `gluonic.X`.

This is one file, not a package, so that installing it never overwrites a file of a real MXNet.
"""

import importlib as _importlib
import importlib.machinery as _machinery
import importlib.util as _util
import sys as _sys
import typing as _typing
from types import ModuleType as _Module
from typing import Any as _Any

import gluonic as _gluonic
from gluonic._base.advice import missing_attribute as _missing_attribute

if _typing.TYPE_CHECKING:  # for editors
    from gluonic import *  # noqa: F403

__path__: list[str] = []  # lets the import system ask for submodules

_VERSIONS = {1: "1.9.1", 2: "2.0.0"}

# MXNet's module paths that are others in gluonic. An entry also covers the paths below it.
_MOVED = {
    "nd": "ndarray",
    "sym": "symbol",
    "np": "numpy",
    "npx": "numpy_extension",
    "img": "image",
    "init": "initializer",
    "kv": "kvstore",
    "mod": "module",
    "mon": "monitor",
    "rnd": "random",
    "viz": "visualization",
    "device": "context",
    "ndarray.numpy": "numpy",
    "symbol.numpy._symbol": "symbol.numpy",
    "ndarray.numpy_extension": "numpy_extension",
    "contrib.amp": "amp",
    "amp.lists.symbol": "amp.lists.symbol_fp16",
    "contrib.nd": "contrib.ndarray",
    "contrib.sym": "contrib.symbol",
    "io.io": "io",
    "image.image": "image",
    "image.detection": "image",
    "gluon.data.vision.transforms.image": "gluon.data.vision.transforms",
    "gluon.contrib.data.vision.transforms.bbox.bbox": "gluon.contrib.data.vision.transforms.bbox",
    "optimizer.optimizer": "optimizer",
}
_OPTIMIZER_MODULES = "adabelief adadelta adamW adamax dcasgd ftml ftrl lamb lans lars nadam nag rmsprop sgld signum"
_MOVED.update({f"optimizer.{name}": "optimizer" for name in _OPTIMIZER_MODULES.split()})


def _native_name(name: str) -> str:
    path = name.removeprefix("mxnet.")
    for old, new in _MOVED.items():
        if f"{path}.".startswith(f"{old}."):
            path = new + path.removeprefix(old)
    return f"gluonic.{path}"


def _list_loaded_modules() -> None:
    """MXNet imports all its modules at once, so programs expect them in `sys.modules` without naming each."""
    for native, module in list(_sys.modules.items()):
        name = native.replace("gluonic", "mxnet", 1)
        if native.startswith("gluonic.") and "._" not in native and _native_name(name) == native:
            _sys.modules.setdefault(name, module)


class _AliasImporter:
    """Answers an import of `mxnet.X` with gluonic's module."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> _machinery.ModuleSpec | None:
        native = _util.find_spec(_native_name(name)) if name.startswith("mxnet.") else None
        if native is None:
            return None
        loader: _Any = self
        return _machinery.ModuleSpec(name, loader, origin=native.origin)

    def create_module(self, spec: _machinery.ModuleSpec) -> None:
        """Let Python make a stand-in. Given the real module here, it would overwrite that module's `__spec__`."""

    def exec_module(self, stand_in: _Module) -> None:
        # The import statement returns whatever it finds in sys.modules afterwards.
        native = _sys.modules[stand_in.__name__] = _importlib.import_module(_native_name(stand_in.__name__))
        # A first import of `vision.alexnet` would put that module in the place of the function of the same name.
        for name, value in list(vars(native).items()):
            if (hidden := _sys.modules.get(f"{native.__name__}.{name}", value)) is not value:
                _sys.modules[f"{stand_in.__name__}.{name}"] = hidden
        _list_loaded_modules()


def __getattr__(name: str) -> _Any:
    if name == "__version__":  # libraries read it as the API level
        return _VERSIONS[_importlib.import_module("gluonic.util").api_level()]
    try:
        value = getattr(_gluonic, _MOVED.get(name, name))
    except AttributeError as error:
        if error.obj is not _gluonic and error.obj is not None:  # a failure inside the module that was being imported
            raise
        raise _missing_attribute("gluonic", name, shown_as="mxnet") from None
    globals()[name] = value
    _list_loaded_modules()
    return value


def __dir__() -> list[str]:
    return dir(_gluonic)


# First, or the ordinary finder would load gluonic's files a second time under the other name.
_sys.meta_path.insert(0, _AliasImporter())
