"""Writing a file so that nobody ever sees half of it, and naming a file that is not what it should be."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterable, Iterator
from typing import BinaryIO, TypeAlias

from gluonic._base.errors import MXNetError

FilePath: TypeAlias = str | os.PathLike[str]

_LOOKALIKES = (
    (b"<", "it is a web page, perhaps left by a failed download. Download the file again."),
    (b"version https://git-lfs", "it is a Git LFS pointer. Fetch the real file with `git lfs pull`."),
    (b"\x1f\x8b", "it is compressed with gzip. Unpack it first."),
    (b"BZh9", "it is compressed with bzip2. Unpack it first."),
    (b"\xfd7zXZ", "it is compressed with xz. Unpack it first."),
    (b"PK\x03\x04", "it is a zip archive, or a spreadsheet. Unpack it, or save it as text."),
    (b"#\xd7\xce", "it is a RecordIO file. Check the order of the arguments."),  # after a byte that looks blank
)


def lookalike(start: bytes, others: Iterable[tuple[bytes, str]] = ()) -> str | None:
    """Say what a file is and what to do, if its first bytes are those of one that people pass by mistake."""
    start = start.removeprefix(b"\xef\xbb\xbf").lstrip()
    return next((advice for prefix, advice in (*others, *_LOOKALIKES) if start.startswith(prefix)), None)


def path_advice(path: FilePath, otherwise: str = "Check the path.") -> str:
    """Say what to do about a path that could not be opened."""
    if str(path).lower().startswith(("s3://", "hdfs://", "viewfs://")):
        return "gluonic does not offer paths on S3 or HDFS: use a local copy, or mount the store as a folder."
    return otherwise


@contextlib.contextmanager
def atomic_write(path: FilePath) -> Iterator[BinaryIO]:
    """Give a binary file that takes the place of `path` once the block ends without an error.

    A file that was there keeps its permissions, and a symbolic link keeps pointing where it did.
    """
    try:
        if os.path.exists(path) and not os.path.isfile(path):  # a pipe or device has no contents to replace
            with open(path, "wb") as stream:
                yield stream
        else:
            yield from _write_then_rename(os.path.realpath(path))
    except OSError as error:
        missing_folder = isinstance(error, FileNotFoundError)
        fix = "Create its folder first." if missing_folder else "Choose another path, or make this one writable."
        raise MXNetError(
            f"Cannot write '{os.fspath(path)}': {error.strerror or error}. {path_advice(path, fix)}"
        ) from error


def _write_then_rename(target: str) -> Iterator[BinaryIO]:
    replaces = os.path.exists(target)
    if replaces and not os.access(target, os.W_OK):  # renaming over it would succeed all the same
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES))
    temporary = os.path.join(os.path.dirname(target), f".gluonic-{os.urandom(8).hex()}.tmp")
    try:
        with open(temporary, "xb") as file:
            if replaces:
                os.chmod(temporary, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(temporary, target)
    except BaseException:
        with contextlib.suppress(OSError):
            os.unlink(temporary)
        raise
