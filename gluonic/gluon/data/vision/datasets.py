"""Data sets of images. A sample is uint8 of (height, width, channels) and its label, or `transform` of the two."""

import os
import shutil
import tarfile
import warnings
import zlib
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, TypeAlias

import numpy as np

from gluonic._base import downloads
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write, lookalike
from gluonic._formats import idx, records
from gluonic._formats.reader import DAMAGED, HostArray
from gluonic._imaging import codec
from gluonic.base import data_dir
from gluonic.gluon.data.dataset import Dataset, RecordFileDataset, _DownloadedDataset
from gluonic.image._iterator import labelled_paths
from gluonic.ndarray._pictures import array_of, imread

__all__ = [
    "CIFAR10",
    "CIFAR100",
    "MNIST",
    "FashionMNIST",
    "ImageFolderDataset",
    "ImageListDataset",
    "ImageRecordDataset",
]

Transform: TypeAlias = Callable[[Any, Any], Any] | None


class _Published(_DownloadedDataset):
    """Files that are in `root` already are used as they are."""

    _namespace: ClassVar[str]

    def __init__(self, root: FilePath | None = None, train: bool = True, transform: Transform = None) -> None:
        self._train = train
        super().__init__(os.path.join(data_dir(), "datasets", self._namespace) if root is None else root, transform)

    def _get_data(self) -> None:
        images, labels = self._read()
        self._data, self._label = array_of(images), labels.astype(np.int32)

    def _read(self) -> tuple[HostArray, HostArray]:
        raise NotImplementedError

    def _downloaded(self, name: str, sha1: str) -> Path:
        path = Path(self._root, name)
        if not path.exists():
            downloads.fetch(
                downloads.repository_file_url(f"gluon/dataset/{self._namespace}", name), path, sha1_hash=sha1
            )
        return path


class MNIST(_Published):
    """The handwritten digits of LeCun, Cortes and Burges. `root` defaults to `datasets/mnist` in `MXNET_HOME`."""

    _namespace = "mnist"
    _sha1: ClassVar[dict[str, str]] = {
        "train-images-idx3-ubyte": "6c95f4b05d2bf285e1bfb0e7960c31bd3b3f8a7d",
        "train-labels-idx1-ubyte": "2a80914081dc54586dbdf242f9805a6b8d2a15fc",
        "t10k-images-idx3-ubyte": "c3a25af1f52dad7f726cce8cacb138654b760d48",
        "t10k-labels-idx1-ubyte": "763e7fa3757d93b0cdec073cef058b2004252c17",
    }

    def _read(self) -> tuple[HostArray, HostArray]:
        names = [name for name in self._sha1 if name.startswith("train" if self._train else "t10k")]
        unpacked = [Path(self._root, name) for name in names]
        paths = [
            path if path.is_file() else self._downloaded(f"{path.name}.gz", self._sha1[path.name]) for path in unpacked
        ]
        images, labels = idx.read_examples(*paths)
        return images[..., np.newaxis], labels


class FashionMNIST(MNIST):
    """Zalando Research's pictures of clothes. `root` defaults to `datasets/fashion-mnist` in `MXNET_HOME`."""

    _namespace = "fashion-mnist"
    _sha1: ClassVar[dict[str, str]] = {
        "train-images-idx3-ubyte": "0cf37b0d40ed5169c6b3aba31069a9770ac9043d",
        "train-labels-idx1-ubyte": "236021d52f1e40852b06a4c3008d8de8aef1e40b",
        "t10k-images-idx3-ubyte": "626ed6a7c06dd17c0eec72fa3be1740f146a2863",
        "t10k-labels-idx1-ubyte": "17f9ab60e7257a1620f4ad76bbbaf857c3920701",
    }


class CIFAR10(_Published):
    """Krizhevsky's small pictures in ten classes. `root` defaults to `datasets/cifar10` in `MXNET_HOME`."""

    _namespace = "cifar10"
    _archive = "cifar-10-binary.tar.gz", "fab780a1e191a7eda0f345501ccd62d20f7ed891"
    _files: ClassVar[tuple[list[str], ...]] = ["test_batch.bin"], [f"data_batch_{n}.bin" for n in range(1, 6)]
    _label_bytes, _chosen_label = 1, 0

    def _read(self) -> tuple[HostArray, HostArray]:
        paths = [Path(self._root, name) for name in self._files[bool(self._train)]]
        if missing := {path.name for path in paths if not path.exists()}:
            self._unpack(missing)
        rows = np.concatenate([self._rows(path) for path in paths])
        return rows[:, self._label_bytes :].reshape(-1, 3, 32, 32).transpose(0, 2, 3, 1), rows[:, self._chosen_label]

    def _rows(self, path: Path) -> HostArray:
        data, width = codec.read_bytes(path), self._label_bytes + 3 * 32 * 32
        if not data or len(data) % width:
            cause = lookalike(data[:64]) or f"it has {len(data):,} bytes, and each image takes {width:,}. {DAMAGED}"
            raise MXNetError(f"Cannot read '{path}': {cause}")
        return np.frombuffer(data, np.uint8).reshape(-1, width)

    def _unpack(self, missing: set[str]) -> None:
        """Take files from the archive by their bare names, so that none can land outside `root`."""
        path = self._downloaded(*self._archive)
        try:
            with tarfile.open(path) as archive:
                for member in archive:
                    if (name := PurePosixPath(member.name).name) in missing and member.isfile():
                        source: Any = archive.extractfile(member)
                        with atomic_write(Path(self._root, name)) as target:
                            shutil.copyfileobj(source, target)
                        missing.remove(name)
        except (tarfile.TarError, OSError, EOFError, zlib.error):
            raise MXNetError(
                f"Cannot unpack '{path}': it is cut short or damaged. Delete it to fetch it anew."
            ) from None
        if missing:
            raise MXNetError(f"'{path}' has no {min(missing)}. Delete it to fetch the right archive.")


class CIFAR100(CIFAR10):
    """The same in 20 classes, or with `fine_label` in 100. `root` defaults to `datasets/cifar100` in `MXNET_HOME`."""

    _namespace = "cifar100"
    _archive = "cifar-100-binary.tar.gz", "a0bb982c76b83111308126cc779a992fa506b90b"
    _files = ["test.bin"], ["train.bin"]
    _label_bytes = 2

    def __init__(
        self, root: FilePath | None = None, fine_label: bool = False, train: bool = True, transform: Transform = None
    ) -> None:
        self._chosen_label = int(fine_label)
        super().__init__(root, train, transform)


class ImageRecordDataset(RecordFileDataset):
    """The images of a RecordIO file. `flag` is 1 for colour and 0 for grey."""

    def __init__(self, filename: FilePath, flag: int = 1, transform: Transform = None) -> None:
        super().__init__(filename)
        self._flag, self._transform = flag, transform

    def __getitem__(self, idx: Any) -> Any:
        source = f"record {idx} of '{self.filename}'"
        header, encoded = records.unpack(memoryview(super().__getitem__(idx)), source)
        sample = array_of(codec.decode(encoded, self._flag, True, source)), header.label
        return self._transform(*sample) if self._transform else sample


class ImageFolderDataset(Dataset):
    """The images in the folders of `root`, a folder to a class. `flag` is 1 for colour and 0 for grey.

    `synsets` has the classes' names, in the order of their numbers, and `items` each image's path and number.
    """

    def __init__(self, root: FilePath, flag: int = 1, transform: Transform = None) -> None:
        self._root, self._flag, self._transform = os.path.expanduser(root), flag, transform
        self._exts = list(codec.SUFFIXES)
        self._list_images(self._root)

    def __getitem__(self, idx: Any) -> Any:
        path, label = self.items[idx]
        image = imread(path, self._flag)
        return self._transform(image, label) if self._transform else (image, label)

    def __len__(self) -> int:
        return len(self.items)

    def _list_images(self, root: str) -> None:
        self.synsets: list[str] = []
        self.items: list[tuple[str, int]] = []
        left_out = []
        for folder in _entries(root):
            if not folder.is_dir():
                left_out.append(folder)
                continue
            for file in _entries(folder.path):
                # macOS leaves a "._name" beside each file that it copies.
                if file.name.lower().endswith(tuple(self._exts)) and not file.name.startswith("._") and file.is_file():
                    self.items.append((file.path, len(self.synsets)))
                else:
                    left_out.append(file)
            self.synsets.append(folder.name)
        if shown := [entry.path for entry in left_out if not entry.name.startswith(".")]:
            more = f" and {len(shown) - 3:,} more" if len(shown) > 3 else ""
            message = (
                f"ImageFolderDataset leaves out what is no image in a class's folder: {', '.join(shown[:3])}{more}."
            )
            warnings.warn(message, stacklevel=3)


def _entries(folder: str) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        return sorted(entries, key=lambda entry: entry.name)


class ImageListDataset(Dataset):
    """The images below `root` that a .lst file names, or items of [label or labels ..., path]. A label is a vector."""

    def __init__(self, root: FilePath = ".", imglist: Any = None, flag: int = 1) -> None:
        if imglist is None:
            raise ValueError("ImageListDataset needs an imglist: a list, or the path of a .lst file.")
        self._root, self._flag = os.path.expanduser(root), flag
        if isinstance(imglist, str | os.PathLike) and not os.path.exists(imglist):
            imglist = os.path.join(self._root, imglist)
        self._items = list(labelled_paths(imglist).values())

    def __getitem__(self, idx: Any) -> Any:
        labels, path = self._items[idx]
        return imread(os.path.join(self._root, path), self._flag), array_of(labels.astype(np.float32))

    def __len__(self) -> int:
        return len(self._items)
