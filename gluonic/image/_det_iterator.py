"""`ImageDetIter`: batches of images and their objects."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath
from gluonic._formats import records
from gluonic._imaging import boxes
from gluonic._imaging.colour import IMAGENET_MEAN, IMAGENET_STD
from gluonic._imaging.libraries import opencv
from gluonic.image._det_augmenters import CreateDetAugmenter
from gluonic.image._iterator import ImageIter
from gluonic.io.base import DataDesc
from gluonic.ndarray.ndarray import NDArray
from gluonic.random import augmentation_generator


class ImageDetIter(ImageIter):
    """An `ImageIter` whose labels are objects, in batches of (batch, most objects, their length) that -1 fills.

    A stored label is the header's length, an object's length, the rest of the header, then the objects: each a class,
    (left, top, right, bottom) from 0 to 1, and anything more. Objects without area are dropped.
    """

    _default_augmenters: Any = staticmethod(CreateDetAugmenter)

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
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
        label_name: str = "label",
        last_batch_handle: str = "pad",
        **kwargs: Any,
    ) -> None:
        super().__init__(
            batch_size,
            data_shape,
            1,
            path_imgrec,
            path_imglist,
            path_root,
            path_imgidx,
            shuffle,
            part_index,
            num_parts,
            aug_list,
            imglist,
            data_name,
            label_name,
            last_batch_handle=last_batch_handle,
            **kwargs,
        )
        shapes = [self._parse_label(label).shape for label in self._all_labels()] or [(0, 5)]
        if len(widths := {width for _, width in shapes}) > 1:
            raise MXNetError(f"ImageDetIter: objects have {sorted(widths)} numbers: give them all as many.")
        self.label_shape: tuple[int, ...] = max(max(shapes)[0], 1), *widths
        self.provide_label = [DataDesc(label_name, (batch_size, *self.label_shape), self._dtype.type)]

    def reshape(self, data_shape: Sequence[int] | None = None, label_shape: Sequence[int] | None = None) -> None:
        """Change a sample's shapes. The augmenters must give the new `data_shape`."""
        if data_shape is not None:
            self.check_data_shape(data_shape)
            self.data_shape = tuple(data_shape)
            self.provide_data = [DataDesc(self.provide_data[0][0], (self.batch_size, *data_shape))]
        if label_shape is not None:
            self.check_label_shape(label_shape)
            self.label_shape = tuple(label_shape)
            self.provide_label = [DataDesc(self.provide_label[0][0], (self.batch_size, *label_shape), self._dtype.type)]

    def check_label_shape(self, label_shape: Sequence[int]) -> None:
        """Raise ValueError unless the shape has room for as many objects as now, of the same length."""
        if len(label_shape) != 2 or label_shape[0] < self.label_shape[0] or label_shape[1] != self.label_shape[1]:
            raise ValueError(
                f"The labels' shape is {self.label_shape}, and may only gain rows: it cannot be {label_shape}."
            )

    def sync_label_shape(self, it: ImageDetIter, verbose: bool = False) -> ImageDetIter:
        """Give this iterator and another room for as many objects, and return the other."""
        shape = max(self.label_shape[0], it.label_shape[0]), self.label_shape[1]
        for iterator in (it, self):
            iterator.reshape(label_shape=shape)
        if verbose:
            logging.info("The labels of both iterators have the shape %s.", shape)
        return it

    def augmentation_transform(self, data: Any, label: Any) -> tuple[Any, Any]:  # type: ignore[override]
        """Apply the augmenters."""
        for augmenter in self.auglist:
            data, label = augmenter(data, label)
        return data, label

    def draw_next(
        self,
        color: Sequence[int] | None = None,
        thickness: int = 2,
        mean: Any = None,
        std: Any = None,
        clip: bool = True,
        waitKey: int | None = None,
        window_name: str = "draw_next",
        id2labels: Mapping[int, str] | None = None,
    ) -> Iterator[np.ndarray[Any, Any]]:
        """Yield the remaining images, augmented, in BGR with their boxes drawn. `mean` and `std` are undone.

        With `waitKey`, OpenCV also shows each for so many milliseconds.
        """
        from PIL import Image, ImageDraw

        if waitKey is not None and not opencv():
            raise MXNetError("draw_next needs OpenCV for a window: install opencv-python, or leave waitKey unset.")
        mean, std = IMAGENET_MEAN if mean is True else mean, IMAGENET_STD if std is True else std
        while True:
            try:
                label, encoded = self.next_sample()
            except StopIteration:
                return
            image, objects = self.augmentation_transform(self.imdecode(encoded), self._parse_label(label))
            pixels = image.asnumpy() * _numbers(std, 1) + _numbers(mean, 0)
            canvas = Image.fromarray((np.clip(pixels, 0, 255) if clip else pixels).astype(np.uint8)[..., ::-1])
            pen = ImageDraw.Draw(canvas)
            for kind, *corners in objects[:, :5] * (1, *canvas.size, *canvas.size):
                ink = tuple(int(level) for level in color or augmentation_generator().choices(range(256), k=3))
                pen.rectangle(corners, outline=ink, width=thickness)
                if id2labels and int(kind) in id2labels:
                    pen.text((corners[0] + thickness + 2, corners[1] + thickness), str(id2labels[int(kind)]), ink)
            if waitKey is not None:
                opencv().imshow(window_name, np.array(canvas))
                opencv().waitKey(waitKey)
            yield np.array(canvas)

    def _all_labels(self) -> Iterator[Any]:
        if self.imglist is not None:
            yield from (self.imglist[key][0] for key in self.seq)
            return
        file = self.imgrec._source
        for offset in file.offsets() if self.seq is None else sorted(self.imgrec.idx[key] for key in self.seq):
            yield records.unpack(file.read(offset)[0], file.describe(offset))[0].label

    def _parse_label(self, label: Any) -> np.ndarray[Any, Any]:
        objects = boxes.split_label(label)[1]
        return objects[boxes.areas(objects[:, 1:5]) > 0]

    def _augmented(self, image: Any, label: Any) -> tuple[Any, Any]:
        image, objects = self.augmentation_transform(image, self._parse_label(label))
        if len(objects) > self.label_shape[0]:
            raise MXNetError(f"The augmenters give {self._where} {len(objects)} objects: make room with reshape().")
        rows = np.full(self.label_shape, -1, np.float32)
        rows[: len(objects)] = objects
        return image, rows


def _numbers(values: Any, default: float) -> Any:
    return default if values is None else values.asnumpy() if isinstance(values, NDArray) else np.asarray(values)
