"""Stores that sum arrays over devices, and share the result."""

from gluonic.kvstore.base import KVStoreBase, TestStore, create
from gluonic.kvstore.kvstore import KVStore

__all__ = ["KVStore", "KVStoreBase", "TestStore", "create"]
