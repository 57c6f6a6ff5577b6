"""Iterators over batches, for `Module`."""

from gluonic.io.base import DataBatch, DataDesc, DataIter
from gluonic.io.memory import NDArrayIter
from gluonic.io.wrappers import PrefetchingIter, ResizeIter

__all__ = ["DataBatch", "DataDesc", "DataIter", "NDArrayIter", "PrefetchingIter", "ResizeIter"]
