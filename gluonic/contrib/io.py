"""A Gluon `DataLoader` as an iterator for `Module`."""

from typing import Any

from gluonic import ndarray as nd
from gluonic.io.base import BatchIter, DataBatch, DataDesc

__all__ = ["DataLoaderIter"]


class DataLoaderIter(BatchIter):
    """Takes a loader of pairs of data and labels. Both become `dtype`, and zeros pad a short batch."""

    def __init__(
        self, loader: Any, data_name: str = "data", label_name: str = "softmax_label", dtype: Any = "float32"
    ) -> None:
        self._loader, self.dtype = loader, dtype
        first = next(iter(loader), None)
        if not isinstance(first, list | tuple) or len(first) != 2:
            raise ValueError("DataLoaderIter needs a loader that has batches, each a pair of data and labels.")
        super().__init__(len(first[0]))
        self.provide_data = [DataDesc(data_name, first[0].shape, dtype)]
        self.provide_label = [DataDesc(label_name, first[1].shape, dtype)]
        self.reset()

    def reset(self) -> None:
        self._batches = iter(self._loader)

    def _next_batch(self) -> Any:
        if (pair := next(self._batches, None)) is None:
            return None
        pad = self.batch_size - len(pair[0])
        data, label = (array.as_nd_ndarray().astype(self.dtype) for array in pair)
        if pad:
            data, label = (
                nd.concat(x, nd.zeros((pad, *x.shape[1:]), x.context, self.dtype), dim=0) for x in (data, label)
            )
        return DataBatch([data], [label], pad)
