"""Optimizer states as MXNet stores them: a pickle, of which only the expected classes are loaded."""

import contextlib
import importlib
import io
import pickle
import pickletools
import sys
from collections.abc import Iterator
from typing import Any

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, lookalike
from gluonic._formats import binary
from gluonic.lr_scheduler import LRScheduler
from gluonic.ndarray.ndarray import NDArray
from gluonic.optimizer.base import Optimizer

_PROTOCOL = 3  # the last one that spells out each class path in place, where it can be replaced
_OURS = (Optimizer, LRScheduler, NDArray)
# The module in which to find a class, by the start of its path after `mxnet.` or `gluonic.`.
_HOMES = {
    "optimizer.contrib": "optimizer.contrib",
    "optimizer": "optimizer",
    "ndarray.sparse": "ndarray.sparse",
    "ndarray": "ndarray.ndarray",
    "numpy": "numpy",
}
_LOOKALIKES = [
    (start, "it is a model's .params or .json file. Check the order of the arguments: the .states file goes here.")
    for start in (binary.MAGIC, b"PK\x03\x04", b"{")
]
_PLAIN = {
    *(("builtins", name) for name in ["bytearray", "bytes", "complex", "frozenset", "range", "set"]),
    ("collections", "OrderedDict"),
    ("numpy", "dtype"),
}


def _home(module: str) -> str | None:
    """Return the module, below `gluonic`, for a path of gluonic's or of either MXNet's."""
    package, _, path = module.partition(".")
    if package not in ("mxnet", "gluonic"):
        return None
    return next((home for start, home in _HOMES.items() if f"{path}.".startswith(f"{start}.")), path)


def _class_paths(pickled: bytes) -> Iterator[tuple[int, str, str]]:
    for opcode, argument, position in pickletools.genops(pickled):
        if opcode.name == "GLOBAL":
            module, name = str(argument).split(" ")
            yield position or 0, module, name


class _Pickler(pickle.Pickler):
    def reducer_override(self, item: Any) -> Any:
        """Leave out an array's device: a state moves to that of its weight."""
        if not isinstance(item, NDArray):
            return NotImplemented
        kind, arguments, state = item.as_nd_ndarray().__reduce__()
        return kind, arguments, {"handle": state["handle"]}


def _pickled(contents: Any) -> bytes:
    buffer = io.BytesIO()
    _Pickler(buffer, _PROTOCOL).dump(contents)
    return buffer.getvalue()


def dumps(contents: Any, generation: int) -> bytes:
    """Pickle under the class paths of a generation of MXNet, so that files do not depend on gluonic's layout."""
    try:
        pickled = _pickled(contents)
    except (pickle.PicklingError, AttributeError, TypeError) as error:
        raise MXNetError(
            f"Cannot save the optimizer: {error}. Define its class and its scheduler at the top level of a module."
        ) from error
    pieces, done, whole = [], 0, memoryview(pickled)
    for position, module, name in _class_paths(pickled):
        if (home := _home(module)) is not None:
            if home == "optimizer":
                is_old = generation == 1 or name in ("Optimizer", "Test", "LBSGD", "ccSGD")
                home += ".optimizer" if is_old else "." + name.lower().replace("adamw", "adamW")
            pieces += [whole[done : position + 1], memoryview(f"mxnet.{home}".encode())]
            done = position + 1 + len(module)
    return b"".join([*pieces, whole[done:]])


def _numpy_scalar(dtype: np.dtype, data: bytes | str) -> Any:
    return np.frombuffer(data.encode("latin1") if isinstance(data, str) else data, dtype)[0]


_STAND_INS = {
    ("_codecs", "encode"): lambda text, encoding: text.encode("latin1"),  # how protocol 2 spells bytes
    ("numpy.core.multiarray", "scalar"): _numpy_scalar,
    ("numpy._core.multiarray", "scalar"): _numpy_scalar,
}


class _Unpickler(pickle.Unpickler):
    def __init__(self, pickled: bytes, present: Optimizer) -> None:
        super().__init__(io.BytesIO(pickled), encoding="latin1")
        self._present = present

    def find_class(self, module: str, name: str) -> Any:
        module = "builtins" if module == "__builtin__" else module
        if (module, name) in _STAND_INS:
            return _STAND_INS[module, name]
        home = _home(module)
        if home in ("lr_scheduler", *_HOMES.values()):
            importlib.import_module(f"gluonic.{home}")
        found = getattr(sys.modules.get(module if home is None else f"gluonic.{home}"), name, None)
        if (module, name) in _PLAIN or (isinstance(found, type) and issubclass(found, _OURS)):
            return found
        if self._is_in_use(module, name):
            return super().find_class(module, name)
        raise pickle.UnpicklingError(
            f"it refers to {module}.{name}. For safety, only arrays, optimizers and schedulers that are already "
            "imported are loaded, and whatever else the present optimizer holds"
        )

    def _is_in_use(self, module: str, name: str) -> bool:
        """A scheduler may be any callable. A program that resumes has given its optimizer one of the same kind."""
        with contextlib.suppress(pickle.PicklingError, AttributeError, TypeError):
            return any(path[1:] == (module, name) for path in _class_paths(_pickled(self._present)))
        return False


def loads(pickled: bytes, present: Optimizer, source: str) -> tuple[dict[Any, Any], Optimizer | None]:
    """Return the states by index, and the optimizer if it was saved too."""
    if advice := lookalike(bytes(pickled[:64]), _LOOKALIKES):
        raise MXNetError(f"Cannot load optimizer states from {source}: {advice}")
    try:
        contents = _Unpickler(pickled, present).load()
    except Exception as error:  # a damaged pickle raises nearly anything
        raise MXNetError(f"Cannot load optimizer states from {source}: {str(error).rstrip('.')}.") from error
    states, optimizer = contents if isinstance(contents, tuple) and len(contents) == 2 else (contents, None)
    if not (isinstance(states, dict) and isinstance(optimizer, Optimizer | None)):
        raise MXNetError(f"Cannot load optimizer states from {source}: it holds a {type(contents).__name__}.")
    return states, optimizer


def read(fname: FilePath) -> bytes:
    try:
        with open(fname, "rb") as file:
            return file.read()
    except OSError as error:
        raise MXNetError(f"Cannot load optimizer states from '{fname}': {error.strerror}.") from error
