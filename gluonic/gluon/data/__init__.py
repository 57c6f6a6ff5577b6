"""Data sets, the order in which to visit them, and loading them in batches."""

from gluonic._base.lazy import lazy_attributes as _lazy_attributes
from gluonic.gluon.data.dataloader import DataLoader
from gluonic.gluon.data.dataset import ArrayDataset, Dataset, RecordFileDataset, SimpleDataset
from gluonic.gluon.data.sampler import (
    BatchSampler,
    FilterSampler,
    IntervalSampler,
    RandomSampler,
    Sampler,
    SequentialSampler,
)

__all__ = [
    "ArrayDataset",
    "BatchSampler",
    "DataLoader",
    "Dataset",
    "FilterSampler",
    "IntervalSampler",
    "RandomSampler",
    "RecordFileDataset",
    "Sampler",
    "SequentialSampler",
    "SimpleDataset",
]

__getattr__ = _lazy_attributes(__name__, {name: f"gluon.data.{name}" for name in ("batchify", "vision")})
