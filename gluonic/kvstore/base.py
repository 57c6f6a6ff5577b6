"""What a store must offer a trainer, and the registry of stores."""

from __future__ import annotations

import builtins
from collections.abc import Sequence
from typing import Any, ClassVar, TypeVar

from gluonic import autograd, registry
from gluonic import ndarray as nd
from gluonic._base.advice import not_offered
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic.ndarray.ndarray import NDArray

__all__ = ["KVStoreBase", "TestStore", "create"]

_Class = TypeVar("_Class", bound=type)
_ONE_MACHINE = ("local", "device", "nccl")  # also with an ending, such as local_allreduce_cpu
SYNCHRONOUS, ASYNCHRONOUS = (
    ("dist", "dist_sync", "dist_device_sync", "dist_sync_device"),
    ("dist_async", "dist_async_device"),
)


class KVStoreBase:
    """The base of stores. A subclass decorated with `KVStoreBase.register` can be created by its name."""

    OPTIMIZER = "optimizer"
    kv_registry: ClassVar[dict[str, builtins.type]]

    @staticmethod
    def register(klass: _Class) -> _Class:
        """Decorate a subclass, so that `create` and a trainer's `kvstore=` take its name."""
        return _register(klass)

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        """Copy the first worker's `value` to `out`, an array or a list of them, on every worker."""
        raise self._lacks("broadcast")

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        """Sum `value`, an array or a list of them, over all workers, into `out` or else into `value`."""
        raise self._lacks("pushpull")

    @staticmethod
    def is_capable(capability: str) -> bool:
        """Whether the store has a capability. The only one is `OPTIMIZER`: it can update weights."""
        raise NotImplementedError("A store must define is_capable(capability).")

    def set_optimizer(self, optimizer: Any) -> None:
        """Have the store take what is pushed for a gradient, and update its own value with an optimizer."""
        raise self._lacks("set_optimizer")

    def save_optimizer_states(self, fname: FilePath, dump_optimizer: bool = False) -> None:
        """Write the optimizer's states, and with `dump_optimizer` the optimizer too."""
        raise self._lacks("save_optimizer_states")

    def load_optimizer_states(self, fname: FilePath) -> None:
        """Read what `save_optimizer_states` wrote."""
        raise self._lacks("load_optimizer_states")

    @property
    def type(self) -> str:
        """The name by which the store was created."""
        raise self._lacks("type")

    @property
    def rank(self) -> int:
        """This worker's number."""
        raise self._lacks("rank")

    @property
    def num_workers(self) -> int:
        """The number of workers."""
        raise self._lacks("num_workers")

    def _lacks(self, name: str) -> NotImplementedError:
        return NotImplementedError(f"{self.__class__.__name__} does not offer {name}.")


_register = registry.get_register_func(KVStoreBase, "kvstore")
KVStoreBase.kv_registry = registry._classes[KVStoreBase]


class OneWorker(KVStoreBase):
    @property
    def rank(self) -> int:
        return 0

    @property
    def num_workers(self) -> int:
        return 1

    @staticmethod
    def _knows(capability: str) -> bool:
        if capability.lower() != KVStoreBase.OPTIMIZER:
            raise MXNetError(f"There is no capability {capability!r}: the only one is {KVStoreBase.OPTIMIZER!r}.")
        return True


@KVStoreBase.register
class TestStore(OneWorker):
    """The least that a store can be: it keeps nothing, and has no optimizer."""

    __test__ = False  # no test case, whatever a test runner makes of the name

    def broadcast(self, key: Any, value: Any, out: Any, priority: int = 0) -> None:
        copy_to_all(listed(value)[0], listed(out))

    def pushpull(self, key: Any, value: Any, out: Any = None, priority: int = 0) -> None:
        copy_to_all(summed(listed(value)), listed(value if out is None else out))

    @staticmethod
    def is_capable(capability: str) -> bool:
        return not OneWorker._knows(capability)

    @property
    def type(self) -> str:
        return "teststore"


def create(name: str = "local") -> Any:
    """Return a new store: 'local' or 'device' for one process; 'dist_sync', 'dist_device_sync', 'dist_async' or
    'horovod' for the ranks of an MPI job; or one that has been registered.
    """
    from gluonic.kvstore.asynchronous import AsyncStore
    from gluonic.kvstore.distributed import SyncStore
    from gluonic.kvstore.kvstore import KVStore

    if not isinstance(name, str):
        raise TypeError(f"A store is created by its name, not by {name!r}.")
    if name.lower() in KVStoreBase.kv_registry:
        return KVStoreBase.kv_registry[name.lower()]()
    check_name(name)
    name = name.lower()
    return (SyncStore if name in SYNCHRONOUS else AsyncStore if name in ASYNCHRONOUS else KVStore)(name)


def is_built_in(name: Any) -> bool:
    """Whether `create` would make a `KVStore` of this name."""
    known = KVStoreBase.kv_registry
    return isinstance(name, str) and name.lower() not in known and name.lower().partition("_")[0] in _ONE_MACHINE


def check_name(name: str) -> None:
    if not (is_built_in(name) or name.lower() in (*SYNCHRONOUS, *ASYNCHRONOUS, *KVStoreBase.kv_registry)):
        choices = ", ".join(["local", "device", "dist_sync", "dist_async", *KVStoreBase.kv_registry])
        raise MXNetError(not_offered(name) or f"kvstore {name!r}: there is no such store. Use {choices}.")


def listed(arrays: Any) -> list[Any]:
    return list(arrays) if isinstance(arrays, list | tuple) else [arrays]


def summed(arrays: Sequence[NDArray]) -> NDArray:
    """Return the sum, on the first array's device. It is row-sparse if all are, and may be the only array itself."""
    if len(arrays) == 1:
        return arrays[0]
    with autograd.pause():
        if len({array.stype for array in arrays}) > 1:
            arrays = [array.tostype("default") for array in arrays]
        return nd.add_n(*(array.as_in_context(arrays[0].context) for array in arrays))


def copy_to_all(source: NDArray, targets: Sequence[NDArray]) -> None:
    with autograd.pause():
        for target in targets:
            if target is not source:
                source.copyto(target)
