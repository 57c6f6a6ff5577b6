"""Stores that sum arrays over devices and ranks, and share the result."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic.kvstore.base import KVStoreBase, TestStore, create
from gluonic.kvstore.distributed import Horovod
from gluonic.kvstore.kvstore import KVStore

__all__ = ["Horovod", "KVStore", "KVStoreBase", "TestStore", "create"]

__getattr__ = _lazy_attributes(__name__, {})
