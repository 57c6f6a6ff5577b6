"""What the iterators over records of images share: their order, their threads, and normalizing."""

import dataclasses
import functools
import os
from collections.abc import Iterator, Sequence
from concurrent import futures
from random import Random
from typing import Any

import numpy as np

from gluonic import ndarray as nd
from gluonic._base import dtypes, settings
from gluonic._base.context import Context
from gluonic._base.errors import MXNetError
from gluonic._formats import arrays, records, tables, text
from gluonic._imaging import codec, colour, geometry
from gluonic._imaging.libraries import Picture
from gluonic._operators.attributes import Count
from gluonic.io.sources import Pending, Sharded, seed_or_drawn
from gluonic.ndarray._sharing import numpy_view
from gluonic.util import is_np_array


@dataclasses.dataclass(kw_only=True, eq=False)
class ImageRecords(Sharded):
    """A subclass defines `_fill`. Each sample has a generator of its own, so the threads do not affect the result."""

    path_imgrec: str
    data_shape: tuple[Count, ...]
    path_imgidx: str = ""
    path_imglist: str = ""
    shuffle: bool = False
    seed: int | None = None
    seed_aug: int | None = None
    shuffle_chunk_size: int = 0  # a hint: the whole part is always shuffled
    shuffle_chunk_seed: int = 0
    preprocess_threads: Count = 4
    verbose: bool = True  # nothing is printed in any case
    resize: int = -1
    inter_method: int = geometry.LINEAR
    mean_img: str = ""
    mean_r: float = 0
    mean_g: float = 0
    mean_b: float = 0
    mean_a: float = 0
    std_r: float = 1
    std_g: float = 1
    std_b: float = 1
    std_a: float = 1
    scale: float = 1

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.data_shape) != 3 or self.data_shape[0] not in (1, 3, 4):
            raise MXNetError(f"data_shape is {self.data_shape}: give (channels, height, width), of 1, 3 or 4 channels.")
        if self.inter_method not in (*range(5), geometry.AUTOMATIC, geometry.RANDOM):
            raise MXNetError(f"inter_method is {self.inter_method}: use 0 to 4, 9 (by the sizes) or 10 (at random).")
        if not (dtypes.is_float(self.data_dtype) or self.data_dtype.name in ("uint8", "int8")):
            raise MXNetError(f"dtype is {self.data_dtype}: choose uint8, int8 or a floating-point one.")
        self.label_dtype, self.batches_ahead = dtypes.float32, max(self.prefetch_buffer, 0)
        self._size = self.data_shape[2], self.data_shape[1]
        self._order_seed = seed_or_drawn(self.seed)
        self._augmentation_seed = self._order_seed if self.seed_aug is None else self.seed_aug % 2**32
        self._threads = min(self.preprocess_threads, settings.usable_cores())
        self._find_records()
        self._prepare()
        self._prepare_normalizing()

    def samples(self, epoch: int) -> Iterator[Any]:
        order = np.arange(len(self._places))[self._part]
        if self.shuffle:
            np.random.default_rng([self._order_seed, self.shuffle_chunk_seed % 2**32, epoch]).shuffle(order)
        return ((int(number), epoch) for number in order)

    def start(self, samples: list[Any]) -> Pending:
        kinds = zip(self.shapes(), (self.data_dtype, self.label_dtype), strict=True)
        batch = [nd.empty((len(samples), *shape), Context("cpu"), dtype) for shape, dtype in kinds]
        data, labels = (numpy_view(array).view(array._dtype) for array in batch)
        ids = np.empty(len(samples), np.uint64)

        def load(rows: range) -> None:
            for row in rows:
                number, epoch = samples[row]
                ids[row] = self._load(number, epoch, data[row], labels[row : row + 1].reshape(-1))

        pool = _pool(self._threads, os.getpid())
        shares = [pool.submit(load, range(first, len(samples), self._threads)) for first in range(self._threads)]

        def result() -> Any:
            for share in shares:
                share.result()
            return *(array.as_np_ndarray() if is_np_array() else array for array in batch), ids

        return Pending(result, lambda: [share.cancel() for share in shares])

    def _prepare(self) -> None:
        """Check the subclass's options, once the records are found."""

    def _fill(self, picture: Picture, labels: Any, generator: Random, planes: Picture, label_row: Picture) -> None:
        """Augment one sample, and write it into its rows of the batch."""
        raise NotImplementedError

    def _find_records(self) -> None:
        paths = text.files_of(self.path_imgrec)
        if os.path.isdir(self.path_imgrec):
            paths = [path for path in paths if not path.lower().endswith((".idx", ".lst"))]
        if self.path_imgidx and len(paths) != 1:
            raise MXNetError(f"path_imgidx is the index of one file, but '{self.path_imgrec}' has {len(paths)}.")
        self._files = [records.RecordFile(path) for path in paths]
        if self.path_imgidx:
            offsets = sorted({offset for _, offset in records.read_index(self.path_imgidx)})
            if offsets and not 0 <= offsets[0] <= offsets[-1] < self._files[0].size:
                raise MXNetError(
                    f"'{self.path_imgidx}' points outside '{paths[0]}'. That is cut short, or the index is another's."
                )
            places = [(0, offset) for offset in offsets]
        else:
            places = [(number, offset) for number, file in enumerate(self._files) for offset in file.offsets()]
        self._places, self._part = np.array(places, np.int64), self.part(len(places))
        listed = tables.image_list(self.path_imglist) if self.path_imglist else ()
        self._listed_labels = {image.key: image.labels for image in listed}

    def _record(self, number: int) -> tuple[int, Picture, memoryview, str]:
        """Return a record's id, its labels, its encoded image, and where it lies."""
        file, offset = self._places[number].tolist()
        source = self._files[file].describe(offset)
        header, encoded = records.unpack(memoryview(self._files[file].read(offset)[0]), source)
        if self.path_imglist and header.id not in self._listed_labels:
            raise MXNetError(f"'{self.path_imglist}' has no line with the index {header.id}, the id of {source}.")
        return (
            header.id,
            np.array(self._listed_labels.get(header.id, header.label), np.float32, ndmin=1),
            encoded,
            source,
        )

    def _load(self, number: int, epoch: int, planes: Picture, label_row: Picture) -> int:
        record_id, labels, encoded, source = self._record(number)
        channels = self.data_shape[0]
        picture = codec.decode(encoded, {1: codec.GREY, 3: codec.COLOUR, 4: codec.UNCHANGED}[channels], True, source)
        if picture.shape[2] != channels or picture.dtype != np.uint8:
            raise MXNetError(f"data_shape asks for 4 channels of 8 bits, but {source} lacks them. Ask for 3.")
        generator = Random(self._augmentation_seed << 96 | epoch << 48 | number)
        if self.resize > 0:
            picture = self._resized(
                picture, geometry.with_short_side(geometry.size_of(picture), self.resize), generator
            )
        try:
            self._fill(picture, labels, generator, planes, label_row)
        except MXNetError as error:
            raise MXNetError(f"Cannot use {source}: {error}") from None
        return record_id

    def _resized(self, picture: Picture, size: Sequence[int], generator: Random) -> Picture:
        method = geometry.interpolation(self.inter_method, geometry.size_of(picture), size, generator)
        return geometry.resized(picture, size, method)

    def _prepare_normalizing(self) -> None:
        self._mean_image: Picture | None = None
        if self.mean_img and not os.path.exists(self.mean_img):
            self._set_levels((0,) * 4, (1,) * 4, 1, dtypes.float32)
            arrays.save(self.mean_img, {"mean_img": self._average()})
        if self.mean_img:
            loaded = arrays.load(self.mean_img)
            found: Any = next(iter(loaded.values() if isinstance(loaded, dict) else loaded), None)
            if not isinstance(found, np.ndarray) or found.shape != self.data_shape:
                raise MXNetError(f"'{self.mean_img}' has no array of shape {self.data_shape}. Delete it for a new one.")
            self._mean_image = found.astype(np.float32)
        means = (0,) * 4 if self.mean_img else (self.mean_r, self.mean_g, self.mean_b, self.mean_a)
        self._set_levels(means, (self.std_r, self.std_g, self.std_b, self.std_a), self.scale, self.data_dtype)

    def _set_levels(self, means: Sequence[float], stds: Sequence[float], scale: float, dtype: dtypes.DType) -> None:
        channels = self.data_shape[0]
        self._means = np.array(means[:channels], np.float32)[:, np.newaxis]
        self._gains = np.array([scale / (std or 1) for std in stds[:channels]], np.float32)[:, np.newaxis]
        if not dtypes.is_float(dtype):  # as in MXNet, uint8 is the pixels themselves, and int8 only loses the mean
            self._gains = np.ones_like(self._gains)
            self._means = self._means if dtype.name == "int8" else np.zeros_like(self._means)
        self._table = geometry.as_dtype((colour.LEVELS - self._means) * self._gains, dtype)

    def _write(
        self, picture: Picture, planes: Picture, mirrors: bool = False, contrast: float = 1, illumination: float = 0
    ) -> None:
        """Write `((picture - mean) * contrast + illumination) * scale / std`."""
        if self._mean_image is not None and planes.dtype != np.uint8:
            centred = picture.transpose(2, 0, 1) - self._mean_image[:, : picture.shape[0], : picture.shape[1]]
            values = (centred * contrast + illumination) * self._gains[..., np.newaxis]
            planes[...] = geometry.as_dtype(values[..., ::-1] if mirrors else values, planes.dtype)
            return
        table = self._table
        if contrast != 1 or illumination:
            table = geometry.as_dtype(
                ((colour.LEVELS - self._means) * contrast + illumination) * self._gains, table.dtype
            )
        colour.planes_of(picture[:, ::-1] if mirrors else picture, table, planes)

    def _average(self) -> Picture:
        """Return the mean of all the augmented images, of every part, so that each would write the same."""
        total, planes = np.zeros(self.data_shape), np.empty(self.data_shape, np.float32)
        for number in range(len(self._places)):
            self._load(number, 0, planes, np.empty(self.shapes()[1] or 1, np.float32))
            total += planes
        if not len(self._places):
            raise MXNetError(f"'{self.path_imgrec}' has no records, and so no mean image.")
        return (total / len(self._places)).astype(np.float32)


@functools.cache
def _pool(threads: int, process: int) -> futures.ThreadPoolExecutor:
    """Iterators share their threads. A forked process has none of them, and needs its own."""
    return futures.ThreadPoolExecutor(threads, "gluonic-decode")
