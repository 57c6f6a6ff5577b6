"""Data sets, the order in which to visit them, and loading them in batches."""

from gluonic.gluon.data.dataloader import DataLoader
from gluonic.gluon.data.dataset import ArrayDataset, Dataset, SimpleDataset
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
    "Sampler",
    "SequentialSampler",
    "SimpleDataset",
]
