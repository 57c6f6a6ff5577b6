"""Which store a training loop uses, and whether the optimizer runs in it."""

import os
from typing import Any

from gluonic._base.errors import MXNetError
from gluonic.kvstore.base import KVStoreBase, check_name, create, is_built_in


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


def updates_by_default(store: KVStoreBase) -> bool:
    return store.is_capable(KVStoreBase.OPTIMIZER) and os.environ.get("MXNET_UPDATE_ON_KVSTORE", "1").strip() != "0"
