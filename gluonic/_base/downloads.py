"""Fetching a file over HTTP. It appears under its name only once it is whole and has the right checksum."""

import contextlib
import hashlib
import os
import time
from collections.abc import Generator
from pathlib import Path
from typing import BinaryIO

from gluonic._base.errors import MXNetError
from gluonic._base.files import FilePath, atomic_write

_DEFAULT_REPOSITORY = "https://apache-mxnet.s3-accelerate.dualstack.amazonaws.com/"
_CHUNK_BYTES = 1 << 18
_TIMEOUT_SECONDS = 60
_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 0.05, 5
_PASSING_REFUSALS = (408, 429)  # among the statuses below 500


class _TransferError(Exception):
    """One attempt failed. It is no OSError, which `atomic_write` would report as the disk's."""

    def __init__(self, cause: object, is_final: bool = False) -> None:
        super().__init__(str(cause))
        self.is_final = is_final


def repository_url() -> str:
    """Return the address of the published models and data, which `MXNET_GLUON_REPO` overrules."""
    return (os.environ.get("MXNET_GLUON_REPO") or _DEFAULT_REPOSITORY).rstrip("/") + "/"


def repository_file_url(namespace: str, filename: str) -> str:
    return f"{repository_url()}{namespace}/{filename}"


def check_sha1(filename: FilePath, sha1_hash: str) -> bool:
    """Return whether a file's SHA-1, in hexadecimal digits, is `sha1_hash`."""
    digest = hashlib.sha1(usedforsecurity=False)
    with open(filename, "rb") as file:
        while chunk := file.read(_CHUNK_BYTES):
            digest.update(chunk)
    return digest.hexdigest() == sha1_hash.lower()


def fetch(
    url: str,
    path: Path,
    overwrite: bool = False,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
) -> None:
    """Download to `path`, unless a file with the right checksum is there."""
    if retries < 0:
        raise ValueError(f"retries must not be negative, but is {retries}.")
    if not overwrite and path.exists() and (not sha1_hash or check_sha1(path, sha1_hash)):
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    for attempt in range(retries + 1):
        try:
            with atomic_write(path) as file:
                _transfer(url, file, path.name, sha1_hash, verify_ssl)
            return
        except _TransferError as error:
            if error.is_final or attempt == retries:
                fix = f"Fetch it some other way, and put it at '{path}'."
                raise MXNetError(f"Cannot download {url}: {error}. {fix}") from error
        time.sleep(min(_FIRST_PAUSE_SECONDS * 2**attempt, _LONGEST_PAUSE_SECONDS))


def _transfer(url: str, file: BinaryIO, name: str, sha1_hash: str | None, verify_ssl: bool) -> None:
    digest = hashlib.sha1(usedforsecurity=False)
    with contextlib.closing(_chunks(url, name, verify_ssl)) as chunks:
        for chunk in chunks:
            file.write(chunk)
            digest.update(chunk)
    if sha1_hash and digest.hexdigest() != sha1_hash.lower():
        raise _TransferError(f"its SHA-1 is {digest.hexdigest()}, but should be {sha1_hash}")


def _chunks(url: str, name: str, verify_ssl: bool) -> Generator[bytes, None, None]:
    import urllib.request

    import requests
    from tqdm import tqdm

    try:
        if url.startswith(("file:", "ftp:")):
            with urllib.request.urlopen(url, timeout=_TIMEOUT_SECONDS) as source:
                yield from iter(lambda: source.read(_CHUNK_BYTES), b"")
            return
        with requests.get(url, stream=True, verify=verify_ssl, timeout=_TIMEOUT_SECONDS) as response:
            if (status := response.status_code) != 200:
                is_final = status < 500 and status not in _PASSING_REFUSALS
                raise _TransferError(f"the server answered {status} {response.reason}", is_final)
            size = response.headers.get("Content-Length", "")
            total = int(size) if size.isdecimal() else None
            with tqdm(desc=name, total=total, unit="B", unit_scale=True, disable=None) as bar:
                for chunk in response.iter_content(_CHUNK_BYTES):
                    bar.update(len(chunk))
                    yield chunk
            if missing := getattr(response.raw, "length_remaining", None):  # urllib3 raises for this only from 2.0
                raise _TransferError(f"the connection closed {missing} bytes early")
    except OSError as error:  # as all the errors of requests are; those about the URL are also ValueErrors
        raise _TransferError(error, is_final=isinstance(error, ValueError)) from error
