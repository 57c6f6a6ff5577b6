"""The folder of published weights, which fills itself from the repository."""

import hashlib
import os
import tempfile
import warnings
import zipfile
import zlib
from pathlib import Path, PurePosixPath

from gluonic._base import downloads
from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write
from gluonic.base import data_dir

__all__ = ["get_model_file", "purge", "short_hash"]

_DOWNLOADS_OF_A_BAD_ARCHIVE = 3  # broken connections are retried besides
_CHUNK_BYTES = 1 << 20

# The checksums of the files that Apache MXNet published. Libraries add their own models to this dict.
_model_sha1 = {
    "alexnet": "44335d1f0046b328243b32a26a4fbd62d9057b45",
    "densenet121": "f27dbf2dbd5ce9a80b102d89c7483342cd33cb31",
    "densenet161": "b6c8a95717e3e761bd88d145f4d0a214aaa515dc",
    "densenet169": "2603f878403c6aa5a71a124c4a3307143d6820e9",
    "densenet201": "1cdbc116bc3a1b65832b18cf53e1cb8e7da017eb",
    "inceptionv3": "ed47ec45a937b656fcc94dabde85495bbef5ba1f",
    "mobilenet0.25": "9f83e440996887baf91a6aff1cccc1c903a64274",
    "mobilenet0.5": "8e9d539cc66aa5efa71c4b6af983b936ab8701c3",
    "mobilenet0.75": "529b2c7f4934e6cb851155b22c96c9ab0a7c4dc2",
    "mobilenet1.0": "6b8c5106c730e8750bcd82ceb75220a3351157cd",
    "mobilenetv2_0.25": "ae8f9392789b04822cbb1d98c27283fc5f8aa0a7",
    "mobilenetv2_0.5": "aabd26cd335379fcb72ae6c8fac45a70eab11785",
    "mobilenetv2_0.75": "e2be7b72a79fe4a750d1dd415afedf01c3ea818d",
    "mobilenetv2_1.0": "36da4ff1867abccd32b29592d79fc753bca5a215",
    "resnet101_v1": "d988c13d6159779e907140a638c56f229634cb02",
    "resnet101_v2": "18e93e4f48947e002547f50eabbcc9c83e516aa6",
    "resnet152_v1": "671c637a14387ab9e2654eafd0d493d86b1c8579",
    "resnet152_v2": "f2695542de38cf7e71ed58f02893d82bb409415e",
    "resnet18_v1": "a0666292f0a30ff61f857b0b66efc0228eb6a54b",
    "resnet18_v2": "a81db45fd7b7a2d12ab97cd88ef0a5ac48b8f657",
    "resnet34_v1": "48216ba99a8b1005d75c0f3a0c422301a0473233",
    "resnet34_v2": "9d6b80bbc35169de6b6edecffdd6047c56fdd322",
    "resnet50_v1": "0aee57f96768c0a2d5b23a6ec91eb08dfb0a45ce",
    "resnet50_v2": "ecdde35339c1aadbec4f547857078e734a76fb49",
    "squeezenet1.0": "264ba4970a0cc87a4f15c96e25246a1307caf523",
    "squeezenet1.1": "33ba0f93753c83d86e1eb397f38a667eaf2e9376",
    "vgg11": "dd221b160977f36a53f464cb54648d227c707a05",
    "vgg11_bn": "ee79a8098a91fbe05b7a973fed2017a6117723a8",
    "vgg13": "6bc5de58a05a5e2e7f493e2d75a580d83efde38c",
    "vgg13_bn": "7d97a06c3c7a1aecc88b6e7385c2b373a249e95e",
    "vgg16": "e660d4569ccb679ec68f1fd3cce07a387252a90a",
    "vgg16_bn": "7f01cf050d357127a73826045c245041b0df7363",
    "vgg19": "ad2f660d101905472b83590b59708b71ea22b2e5",
    "vgg19_bn": "f360b758e856f1074a85abd5fd873ed1d98297c3",
}


class _BadArchiveError(Exception):
    """An archive does not hold the published file."""


def short_hash(name: str) -> str:
    """Return the start of the checksum of a model's weights, which is part of their file's name."""
    if name not in _model_sha1:
        raise ValueError(f"There are no published weights for {name!r}. There are for {', '.join(_model_sha1)}.")
    return _model_sha1[name][:8]


def get_model_file(name: str, root: FilePath | None = None) -> str:
    """Return the path of a model's weights in `root`, by default `$MXNET_HOME/models`.

    If they are not there, they are unpacked from the published archive: one that lies in `root`, or else a download.
    """
    path = _folder(root) / f"{name}-{short_hash(name)}.params"
    sha1, archive = _model_sha1[name], path.with_suffix(".zip")
    if path.is_file():
        if downloads.check_sha1(path, sha1):
            return str(path)
        warnings.warn(f"'{path}' is not the published file, whose SHA-1 is {sha1}: fetching that.", stacklevel=2)
    if archive.is_file():
        try:
            _unpack(archive, path, sha1)
            return str(path)
        except _BadArchiveError as error:
            warnings.warn(f"'{archive}' is of no use, since {error}: downloading another.", stacklevel=2)
    _download(path, sha1)
    return str(path)


def purge(root: FilePath | None = None) -> None:
    """Delete every `.params` file in `root`, by default `$MXNET_HOME/models`."""
    for path in _folder(root).glob("*.params"):
        path.unlink(missing_ok=True)


def _folder(root: FilePath | None) -> Path:
    return Path(os.path.expanduser(os.path.join(data_dir(), "models") if root is None else root))


def _download(path: Path, sha1: str) -> None:
    name = path.with_suffix(".zip").name
    url = downloads.repository_file_url("gluon/models", name)
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        private = tempfile.TemporaryDirectory(dir=path.parent, prefix=".")  # other processes may be downloading too
    except OSError as error:
        fix = "Pass another root, or set MXNET_HOME."
        raise MXNetError(f"Cannot keep weights in '{path.parent}': {error.strerror}. {fix}") from error
    with private as folder:
        archive = Path(folder, name)
        for _ in range(_DOWNLOADS_OF_A_BAD_ARCHIVE):
            try:
                downloads.fetch(url, archive, overwrite=True)
                _unpack(archive, path, sha1)
                return
            except _BadArchiveError as error:
                cause: BaseException = error
            except MXNetError as error:  # its own advice names the private folder
                cause = error.__cause__ or error
                break
    raise MXNetError(
        f"Cannot download {url}: {cause}. Fetch it some other way, and put it in '{path.parent}', as it is or "
        f"unpacked to '{path}'. Or point MXNET_GLUON_REPO at a mirror."
    ) from cause


def _unpack(archive: Path, path: Path, sha1: str) -> None:
    """Copy the member that is named like `path` there, if it has the right checksum."""
    try:
        with zipfile.ZipFile(archive) as members:
            member = next((each for each in members.namelist() if PurePosixPath(each).name == path.name), None)
            if member is None:
                raise _BadArchiveError(f"it holds no {path.name}")
            digest = hashlib.sha1(usedforsecurity=False)
            with members.open(member) as source, atomic_write(path) as file:
                while chunk := source.read(_CHUNK_BYTES):
                    digest.update(chunk)
                    file.write(chunk)
                if digest.hexdigest() != sha1.lower():
                    raise _BadArchiveError(f"the SHA-1 of its {path.name} is {digest.hexdigest()}, not {sha1}")
    except (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError) as error:
        raise _BadArchiveError(f"it cannot be read as a zip archive ({error})") from error
