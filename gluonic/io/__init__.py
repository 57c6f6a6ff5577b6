"""Iterators over batches, for `Module`."""

from gluonic.io.base import DataBatch, DataDesc, DataIter
from gluonic.io.detection import ImageDetRecordIter
from gluonic.io.images import (
    ImageRecordInt8Iter,
    ImageRecordIter,
    ImageRecordIter_v1,
    ImageRecordUInt8Iter,
    ImageRecordUInt8Iter_v1,
)
from gluonic.io.memory import NDArrayIter
from gluonic.io.sources import MXDataIter
from gluonic.io.tables import CSVIter, LibSVMIter, MNISTIter
from gluonic.io.wrappers import PrefetchingIter, ResizeIter

__all__ = [
    "CSVIter",
    "DataBatch",
    "DataDesc",
    "DataIter",
    "ImageDetRecordIter",
    "ImageRecordInt8Iter",
    "ImageRecordIter",
    "ImageRecordIter_v1",
    "ImageRecordUInt8Iter",
    "ImageRecordUInt8Iter_v1",
    "LibSVMIter",
    "MNISTIter",
    "MXDataIter",
    "NDArrayIter",
    "PrefetchingIter",
    "ResizeIter",
]
