"""Which store a training loop uses, and whether the optimizer runs in it."""

import os
from collections.abc import Sequence
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic.kvstore.asynchronous import AsyncStore
from gluonic.kvstore.base import SYNCHRONOUS, KVStoreBase, check_name, create, is_built_in
from gluonic.kvstore.distributed import InStep
from gluonic.kvstore.kvstore import KVStore


def check_store(kvstore: Any) -> None:
    """Refuse a bad `kvstore=` argument at once, rather than at the first step."""
    if isinstance(kvstore, str) and kvstore:
        check_name(kvstore)
    elif kvstore and not isinstance(kvstore, KVStoreBase):
        raise MXNetError(f"kvstore is {kvstore!r}: give a store, a store's name, or None.")


def chosen_store(kvstore: Any, is_needed: bool) -> Any:
    """Return the store that an argument names. One machine needs none, unless there is something to combine."""
    check_store(kvstore)
    if not kvstore or (is_built_in(kvstore) and not is_needed):
        return None
    return create(kvstore) if isinstance(kvstore, str) else kvstore


def is_in_step(kvstore: Any) -> bool:
    """Whether a store, or the one of a name, belongs to a synchronous job."""
    return kvstore.lower() in (*SYNCHRONOUS, "horovod") if isinstance(kvstore, str) else isinstance(kvstore, InStep)


def pushpull_all(store: Any, keys: Sequence[Any], values: Sequence[Any], outs: Sequence[Any]) -> None:
    """Our own stores take all keys in one call, and so in few messages."""
    if not isinstance(store, KVStore):
        for number, (key, value, out) in enumerate(zip(keys, values, outs, strict=True)):
            store.pushpull(key, value, out=out, priority=-(key if isinstance(key, int) else number))
    elif keys:
        store.pushpull(keys, values, out=outs)


def updates_by_default(store: KVStoreBase) -> bool:
    if isinstance(store, AsyncStore):
        return True
    return store.is_capable(KVStoreBase.OPTIMIZER) and os.environ.get("MXNET_UPDATE_ON_KVSTORE", "1").strip() != "0"
