"""`ImageIter`: batches of images that Python augments, in steps that a subclass can replace."""

import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic import recordio
from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic._formats import records, tables
from gluonic._imaging import codec
from gluonic.image._augmenters import CreateAugmenter
from gluonic.io.base import DataBatch, DataDesc, DataIter
from gluonic.ndarray._pictures import array_of, imdecode
from gluonic.ndarray.ndarray import NDArray
from gluonic.random import augmentation_generator
from gluonic.util import is_np_array


def labelled_paths(imglist: Any) -> dict[Any, tuple[np.ndarray[Any, Any], str]]:
    """Return labels and a path by key, from a .lst file, or from items of [label or labels ..., path]."""
    if isinstance(imglist, str | os.PathLike):
        return {image.key: (np.array(image.labels), image.path) for image in tables.image_list(imglist)}
    found = {}
    for number, item in enumerate(imglist, 1):
        if isinstance(item, str) or len(item) < 2 or not isinstance(item[-1], str | os.PathLike):
            raise ValueError(f"Item {number} of imglist is {item!r}: give one or more labels, then a path.")
        found[str(number)] = np.ravel(item[0] if len(item) == 2 else item[:-1]), os.fspath(item[-1])
    return found


class ImageIter(DataIter):
    """Iterates over a RecordIO file, or over the files below `path_root` that `path_imglist` or `imglist` names.

    Beside a RecordIO file, a list chooses the records by their keys, and gives their labels. The other keywords go to
    `CreateAugmenter`, unless there is an `aug_list`. `dtype` is the labels'. `last_batch_handle` is `NDArrayIter`'s.
    """

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        label_width: int = 1,
        path_imgrec: FilePath | None = None,
        path_imglist: FilePath | None = None,
        path_root: FilePath | None = None,
        path_imgidx: FilePath | None = None,
        shuffle: bool = False,
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: list[Any] | None = None,
        imglist: Any = None,
        data_name: str = "data",
        label_name: str = "softmax_label",
        dtype: Any = "float32",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(batch_size)
        name, listed = type(self).__name__, path_imglist or imglist
        if not (path_imgrec or listed):
            raise ValueError(f"{name} needs a path_imgrec, a path_imglist or an imglist.")
        if (
            batch_size < 1
            or last_batch_handle not in ("pad", "discard", "roll_over")
            or not 0 <= part_index < num_parts
        ):
            raise ValueError(
                f"{name}: give a positive batch_size, a part_index below num_parts, and 'pad', 'discard' or "
                f"'roll_over', not {batch_size}, {part_index} of {num_parts}, and {last_batch_handle!r}."
            )
        if aug_list is not None and kwargs:
            warnings.warn(f"{name} has an aug_list, so {', '.join(kwargs)} has no effect.", stacklevel=2)
        self.check_data_shape(data_shape)
        self.data_shape, self.label_width, self._dtype = tuple(data_shape), label_width, dtypes.as_dtype(dtype)
        self.path_root, self.shuffle, self.last_batch_handle = path_root, shuffle, last_batch_handle
        self.auglist = self._default_augmenters(data_shape, **kwargs) if aug_list is None else aug_list
        label_shape = (batch_size, label_width) if label_width > 1 else (batch_size,)
        self.provide_data = [DataDesc(data_name, (batch_size, *data_shape))]
        self.provide_label = [DataDesc(label_name, label_shape, self._dtype.type)]
        self.imglist: Any = None
        if listed:
            pairs = labelled_paths(listed).items()
            self.imglist = {key: (nd.array(labels, dtype=dtype), path) for key, (labels, path) in pairs}
        self.imgrec: Any = None
        self.seq: Any = None if self.imglist is None else list(self.imglist)
        if path_imgrec:
            self._open_records(path_imgrec, path_imgidx, needs_keys=bool(shuffle or num_parts > 1 or listed))
        if self.seq is not None:
            size = len(self.seq) // num_parts  # all parts have as many batches
            self.seq = self.seq[part_index * size : (part_index + 1) * size]
        self.num_image = None if self.seq is None else len(self.seq)
        self._carried: list[tuple[Any, Any]] = []
        self.reset()

    _default_augmenters: Any = staticmethod(CreateAugmenter)

    def _open_records(self, path: FilePath, index_path: FilePath | None, needs_keys: bool) -> None:
        if index_path:
            self.imgrec = recordio.MXIndexedRecordIO(index_path, path, "r")
        elif needs_keys:
            self.imgrec = recordio._ScannedRecordIO(path, by_id=self.imglist is not None)
        else:
            self.imgrec = recordio.MXRecordIO(path, "r")
            return
        self.imgidx = list(self.imgrec.keys)
        if self.seq is None:
            self.seq = self.imgidx
        elif missing := [key for key in self.seq if key not in self.imgrec.idx]:
            raise MXNetError(f"The list has the index {missing[0]!r}, but '{os.fspath(path)}' has no such record.")

    def reset(self) -> None:
        """Start a new pass. Samples that roll over come first."""
        if self.shuffle:
            augmentation_generator().shuffle(self.seq)
        self._rewind()
        self._is_spent = False

    def hard_reset(self) -> None:
        """Start a new pass, and forget the samples that would roll over."""
        self._carried = []
        self.reset()

    def next_sample(self) -> tuple[Any, bytes]:
        """Return the next label and encoded image, or raise StopIteration."""
        if self.seq is None:
            self._where = self.imgrec._source.describe(self.imgrec.tell())
            if (record := self.imgrec.read()) is None:
                raise StopIteration
            header, encoded = records.unpack(record, self._where)
            return header.label, encoded
        if self.cur >= len(self.seq):
            raise StopIteration
        key = self.seq[self.cur]
        self.cur += 1
        if self.imgrec is None:
            label, path = self.imglist[key]
            self._where = f"'{path}'"
            return label, self.read_image(path)
        self._where = f"record {key} of '{self.imgrec.uri}'"
        header, encoded = records.unpack(self.imgrec.read_idx(key), self._where)
        return header.label if self.imglist is None else self.imglist[key][0], encoded

    def next(self) -> DataBatch:
        carried = self._carried if not self._is_spent else []
        samples = [] if self._is_spent else self._filled(carried)
        if len(samples) == self.batch_size:
            self._carried = []
            return self._batch_of(samples, self.batch_size - len(carried) if carried else 0)
        if not self._is_spent and self.last_batch_handle == "roll_over":
            self._carried = samples
        self._is_spent = True
        if not samples or self.last_batch_handle != "pad":
            raise StopIteration
        pad = self.batch_size - len(samples)
        self._rewind()
        samples = self._filled(samples)
        return self._batch_of((samples * self.batch_size)[: self.batch_size], pad)

    def check_data_shape(self, data_shape: Sequence[int]) -> None:
        """Raise ValueError unless the shape is (3, height, width)."""
        if len(data_shape) != 3 or data_shape[0] != 3:
            raise ValueError(f"{type(self).__name__}: data_shape is {data_shape}: give (3, height, width).")

    def check_valid_image(self, data: Any) -> None:
        """Raise RuntimeError to leave a decoded image out."""
        if not len(data.shape):
            raise RuntimeError("the image has no axes")

    def read_image(self, fname: str) -> bytes:
        """Return the bytes of a file below `path_root`."""
        return codec.read_bytes(os.path.join(self.path_root or "", fname))

    def imdecode(self, s: bytes) -> Any:
        """Decode an image."""
        try:
            return imdecode(s)
        except MXNetError as error:
            raise MXNetError(str(error).replace("the buffer", self._where, 1)) from None

    def augmentation_transform(self, data: Any) -> Any:
        """Apply the augmenters."""
        for augmenter in self.auglist:
            data = augmenter(data)
        return data

    def postprocess_data(self, datum: Any) -> Any:
        """Move the channels first."""
        return nd.transpose(datum, axes=(2, 0, 1))

    _where = "the image"

    def _rewind(self) -> None:
        self.cur = 0
        if self.imgrec is not None:
            self.imgrec.reset()

    def _filled(self, samples: list[tuple[Any, Any]]) -> list[tuple[Any, Any]]:
        """Return the samples and the next ones, up to a batch or to the end."""
        samples = list(samples)
        while len(samples) < self.batch_size:
            try:
                label, encoded = self.next_sample()
            except StopIteration:
                break
            image = self.imdecode(encoded)
            try:
                self.check_valid_image(image)
            except RuntimeError as error:
                warnings.warn(f"{type(self).__name__} leaves out {self._where}: {error}", stacklevel=3)
                continue
            image, label = self._augmented(image, label.asnumpy() if isinstance(label, NDArray) else np.asarray(label))
            planes = self.postprocess_data(image)
            if planes.shape != self.data_shape:
                raise MXNetError(
                    f"The augmenters give {self._where} the shape {planes.shape}, but data_shape is {self.data_shape}. "
                    "Crop or resize to that."
                )
            samples.append((planes.astype("float32", copy=False), label))
        return samples

    def _augmented(self, image: Any, label: Any) -> tuple[Any, Any]:
        if label.size != self.label_width:
            raise MXNetError(f"There are {label.size} labels for {self._where}, but label_width is {self.label_width}.")
        return self.augmentation_transform(image), label.reshape(self.provide_label[0][1][1:])

    def _batch_of(self, samples: list[tuple[Any, Any]], pad: int) -> DataBatch:
        images, labels = zip(*samples, strict=True)
        data = nd.stack(*images)
        return DataBatch(
            [data.as_np_ndarray() if is_np_array() else data], [array_of(np.array(labels, self._dtype))], pad
        )
