"""Writing a file so that nobody ever sees half of it."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import BinaryIO, TypeAlias

from gluonic._base.errors import MXNetError

FilePath: TypeAlias = str | os.PathLike[str]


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
        raise MXNetError(f"Cannot write '{os.fspath(path)}': {error.strerror or error}. {fix}") from error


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
