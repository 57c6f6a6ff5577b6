"""A data set of images, its augmentation and a `DataLoader`, in one call."""

import inspect
import warnings
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from gluonic._base.files import FilePath
from gluonic._imaging import boxes, colour, geometry
from gluonic.gluon.base_block import Block
from gluonic.gluon.contrib.data.vision.transforms import bbox
from gluonic.gluon.data import DataLoader, Dataset, batchify
from gluonic.gluon.data.vision import ImageListDataset, ImageRecordDataset, transforms
from gluonic.ndarray._pictures import array_of

__all__ = [
    "BboxLabelTransform",
    "ImageBboxDataLoader",
    "ImageDataLoader",
    "create_bbox_augment",
    "create_image_augment",
]

_LOADER_OPTIONS = [name for name in inspect.signature(DataLoader).parameters if name not in ("dataset", "batch_size")]


def _colour_steps(mean: Any, std: Any, jitter: Sequence[float], pca_noise: float, rand_gray: float) -> list[Any]:
    mean = np.divide(colour.IMAGENET_MEAN, 255) if mean is True else mean
    std = np.divide(colour.IMAGENET_STD, 255) if std is True else std
    steps: list[Any] = [transforms.RandomColorJitter(*jitter)] if any(jitter) else []
    if pca_noise > 0:
        steps.append(transforms.RandomLighting(pca_noise))
    if rand_gray > 0:
        steps.append(transforms.RandomGray(rand_gray))
    steps.append(transforms.ToTensor())
    if mean is not None or std is not None:
        steps.append(transforms.Normalize(0 if mean is None else mean, 1 if std is None else std))
    return steps


def create_image_augment(
    data_shape: Sequence[int],
    resize: int = 0,
    rand_crop: bool = False,
    rand_resize: bool = False,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    hue: float = 0,
    pca_noise: float = 0,
    rand_gray: float = 0,
    inter_method: int = 2,
    dtype: Any = "float32",
) -> Block:
    """Return the usual steps from an image to a tensor. `mean` and `std` apply from 0 to 1, and True is ImageNet's."""
    crop = (
        transforms.RandomResizedCrop if rand_resize else transforms.RandomCrop if rand_crop else transforms.CenterCrop
    )
    steps: list[Any] = [transforms.Resize(resize, interpolation=inter_method)] if resize > 0 else []
    steps.append(crop((data_shape[2], data_shape[1]), interpolation=inter_method))
    if rand_mirror:
        steps.append(transforms.RandomFlipLeftRight())
    steps += _colour_steps(mean, std, (brightness, contrast, saturation, hue), pca_noise, rand_gray)
    return transforms.HybridCompose([*steps, transforms.Cast(dtype)])


def create_bbox_augment(
    data_shape: Sequence[int],
    rand_crop: float = 0,
    rand_pad: float = 0,
    rand_gray: float = 0,
    rand_mirror: bool = False,
    mean: Any = None,
    std: Any = None,
    brightness: float = 0,
    contrast: float = 0,
    saturation: float = 0,
    pca_noise: float = 0,
    hue: float = 0,
    inter_method: int = 2,
    max_aspect_ratio: float = 2,
    area_range: Sequence[float] = (0.3, 3.0),
    max_attempts: int = 50,
    pad_val: Any = (127, 127, 127),
    dtype: Any = "float32",
) -> Block:
    """Return the same for an image and its boxes. `area_range` has the least scale and the greatest."""
    steps: list[Any] = []
    if rand_crop > 0:
        options = area_range[0], 1, max_aspect_ratio, None, max_attempts
        steps.append(bbox.ImageBboxRandomCropWithConstraints(rand_crop, *options))
    if rand_mirror:
        steps.append(bbox.ImageBboxRandomFlipLeftRight())
    if rand_pad > 0:
        steps.append(bbox.ImageBboxRandomExpand(rand_pad, area_range[1], pad_val))
    steps.append(bbox.ImageBboxResize(data_shape[2], data_shape[1], inter_method))
    steps += _colour_steps(mean, std, (brightness, contrast, saturation, hue), pca_noise, rand_gray)
    return transforms.Compose([*steps, transforms.Cast(dtype)])


class BboxLabelTransform(Block):
    """Turns `ImageDetIter`'s flat label into rows of (left, top, right, bottom, class, ...), in pixels."""

    def __init__(self, coord_normalized: bool = True) -> None:
        super().__init__()
        self._coord_normalized = coord_normalized

    def forward(self, img: Any, label: Any) -> tuple[Any, Any]:
        objects = boxes.split_label(label)[1]
        objects[:, :5] = np.roll(objects[:, :5], -1, axis=1)
        if self._coord_normalized:
            objects[:, :4] *= geometry.size_of(img) * 2
        return img, array_of(objects[boxes.areas(objects) > 0], img)


class _ImageLoader:
    _iter: DataLoader

    def __iter__(self) -> Iterator[Any]:
        return iter(self._iter)

    def __len__(self) -> int:
        return len(self._iter)

    def _dataset(self, path_imgrec: Any, listed: Any, path_root: FilePath, num_parts: int, part_index: int) -> Dataset:
        if bool(path_imgrec) == bool(listed):
            raise ValueError(f"{type(self).__name__} needs either a path_imgrec, or a path_imglist or imglist.")
        dataset = ImageRecordDataset(path_imgrec) if path_imgrec else ImageListDataset(path_root, listed)
        return dataset.shard(num_parts, part_index)

    def _sorted_out(
        self,
        aug_list: Any,
        create: Callable[..., Block],
        data_shape: Sequence[int],
        dtype: Any,
        options: dict[str, Any],
    ) -> tuple[Any, dict[str, Any]]:
        """Return the augmenter, and the options that are the `DataLoader`'s."""
        loading = {name: options.pop(name) for name in _LOADER_OPTIONS if name in options}
        if aug_list is None:
            return create(data_shape, dtype=dtype, **options), loading
        if options:
            warnings.warn(
                f"{type(self).__name__} has an aug_list, so {', '.join(options)} has no effect.", stacklevel=3
            )
        return transforms.Compose(aug_list) if isinstance(aug_list, list | tuple) else aug_list, loading


class ImageDataLoader(_ImageLoader):
    """Loads a RecordIO file, or listed images. Other keywords go to `DataLoader`, or to `create_image_augment`."""

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: FilePath | None = None,
        path_imglist: FilePath | None = None,
        path_root: FilePath = ".",
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: Any = None,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        dataset = self._dataset(path_imgrec, path_imglist or imglist, path_root, num_parts, part_index)
        augmenter, loading = self._sorted_out(aug_list, create_image_augment, data_shape, dtype, kwargs)
        self._iter = DataLoader(dataset.transform_first(augmenter), batch_size, **loading)


class ImageBboxDataLoader(_ImageLoader):
    """The same with boxes, which rows of -1 fill up. Other keywords go to `DataLoader`, or to `create_bbox_augment`."""

    def __init__(
        self,
        batch_size: int,
        data_shape: Sequence[int],
        path_imgrec: FilePath | None = None,
        path_imglist: FilePath | None = None,
        path_root: FilePath = ".",
        part_index: int = 0,
        num_parts: int = 1,
        aug_list: Any = None,
        imglist: Any = None,
        coord_normalized: bool = True,
        dtype: Any = "float32",
        **kwargs: Any,
    ) -> None:
        dataset = self._dataset(path_imgrec, path_imglist or imglist, path_root, num_parts, part_index)
        augmenter, loading = self._sorted_out(aug_list, create_bbox_augment, data_shape, dtype, kwargs)
        loading["batchify_fn"] = loading.get("batchify_fn") or batchify.Group(batchify.Stack(), batchify.Pad(val=-1))
        dataset = dataset.transform(BboxLabelTransform(coord_normalized)).transform(augmenter)
        self._iter = DataLoader(dataset, batch_size, **loading)
