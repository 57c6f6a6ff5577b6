"""Downloading the data sets and models that MXNet's examples use."""

import bz2
import gzip
import shutil
import urllib.parse
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from gluonic._base.downloads import fetch
from gluonic._base.files import FilePath, atomic_write
from gluonic._formats.idx import read_idx
from gluonic.io import MNISTIter

__all__ = [
    "download",
    "download_model",
    "get_bz2_data",
    "get_cifar10",
    "get_mnist",
    "get_mnist_iterator",
    "get_mnist_pkl",
    "get_mnist_ubyte",
    "get_zip_data",
]

SITE = "http://data.mxnet.io"
_MNIST = {
    "train_data": "train-images-idx3-ubyte",
    "train_label": "train-labels-idx1-ubyte",
    "test_data": "t10k-images-idx3-ubyte",
    "test_label": "t10k-labels-idx1-ubyte",
}
_MODELS = {  # name -> the prefix of its files, and their epoch
    "imagenet1k-inception-bn": ("imagenet/inception-bn/Inception-BN", 126),
    **{f"imagenet1k-resnet-{n}": (f"imagenet/resnet/{n}-layers/resnet-{n}", 0) for n in (18, 34, 50, 101, 152)},
    **{f"imagenet1k-resnext-{n}": (f"imagenet/resnext/{n}-layers/resnext-{n}", 0) for n in (50, 101)},
}


def download(
    url: str, fname: FilePath | None = None, dirname: FilePath | None = None, overwrite: bool = False, retries: int = 5
) -> str:
    """Download to `dirname/fname`, unless that exists, and return the path. `fname` defaults to the URL's own."""
    path = Path(dirname or "", fname or urllib.parse.urlsplit(url).path.rpartition("/")[2] or "index.html")
    fetch(url, path, overwrite, retries=retries)
    return str(path)


def download_model(
    model_name: str, dst_dir: FilePath = "./", meta_info: Mapping[str, Mapping[str, str]] | None = None
) -> tuple[Any, int]:
    """Download a checkpoint, and return its prefix and epoch, or `(None, 0)` for an unknown name.

    `meta_info` maps names to the URLs of their 'symbol' and 'params', in place of MXNet's ImageNet models.
    """
    if meta_info is None:
        stems = {name: (f"{SITE}/models/{stem}", epoch) for name, (stem, epoch) in _MODELS.items()}
        meta_info = {n: {"symbol": f"{s}-symbol.json", "params": f"{s}-{e:04}.params"} for n, (s, e) in stems.items()}
    if model_name not in meta_info:
        return None, 0
    download(meta_info[model_name]["symbol"], f"{model_name}-symbol.json", dst_dir)
    download(meta_info[model_name]["params"], f"{model_name}-0000.params", dst_dir)
    return str(Path(dst_dir, model_name)), 0


def get_zip_data(data_dir: FilePath, url: str, data_origin_name: str) -> None:
    """Download a zip file as `data_origin_name`, and unpack it, both in `data_dir`."""
    with zipfile.ZipFile(download(url, data_origin_name, data_dir)) as archive:
        archive.extractall(data_dir)


def get_bz2_data(data_dir: FilePath, data_name: str, url: str, data_origin_name: str) -> None:
    """Download a bz2 file, and unpack it as `data_name` in `data_dir`, unless that exists."""
    if not (target := Path(data_dir, data_name)).exists():
        packed = Path(download(url, data_origin_name, data_dir))
        with bz2.open(packed) as source, atomic_write(target) as file:
            shutil.copyfileobj(source, file)
        packed.unlink()


def _mnist_file(name: str, path: FilePath) -> str:
    return download(f"{SITE}/data/mnist/{name}.gz", dirname=path)


def get_mnist(path: FilePath = "data") -> dict[str, np.ndarray]:
    """Return MNIST's 'train_data', 'train_label', 'test_data' and 'test_label'. Images are (N, 1, 28, 28) in [0, 1]."""
    arrays = {key: read_idx(Path(_mnist_file(name, path)), name.split("-")[1]) for key, name in _MNIST.items()}
    return {key: a[:, None] / np.float32(255) if "data" in key else a.astype(np.int8) for key, a in arrays.items()}


def get_mnist_ubyte(path: FilePath = "data") -> None:
    """Put MNIST's four IDX files, unpacked, in a folder."""
    for name in _MNIST.values():
        if not Path(path, name).exists():
            with gzip.open(_mnist_file(name, path)) as source, atomic_write(Path(path, name)) as file:
                shutil.copyfileobj(source, file)


def get_mnist_pkl() -> None:
    """Download the pickled MNIST to `data/mnist.pkl.gz`."""
    download(f"{SITE}/mxnet/data/mnist.pkl.gz", dirname="data")


def get_cifar10(path: FilePath = "data") -> None:
    """Put CIFAR-10's RecordIO files in the folder `cifar` below `path`."""
    if not all(Path(path, "cifar", name).exists() for name in ("train.rec", "test.rec", "train.lst", "test.lst")):
        get_zip_data(path, f"{SITE}/mxnet/data/cifar10.zip", "cifar10.zip")


def get_mnist_iterator(
    batch_size: int, input_shape: Sequence[int], num_parts: int = 1, part_index: int = 0, path: FilePath = "data"
) -> tuple[Any, Any]:
    """Return an `io.MNISTIter` over the training set, and one over the test set."""
    get_mnist_ubyte(path)
    options = {"batch_size": batch_size, "flat": len(input_shape) != 3, "num_parts": num_parts}
    train, test = (
        {"image": str(Path(path, _MNIST[f"{part}_data"])), "label": str(Path(path, _MNIST[f"{part}_label"]))}
        for part in ("train", "test")
    )
    return MNISTIter(**train, **options, part_index=part_index), MNISTIter(**test, **options, part_index=part_index)
