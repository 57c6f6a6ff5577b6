import os
import stat

import pytest

from gluonic._base.errors import MXNetError
from gluonic._base.files import atomic_write


def write(path, contents):
    with atomic_write(path) as file:
        file.write(contents)


def test_an_interrupted_write_leaves_the_old_file_and_no_litter(tmp_path):
    write(tmp_path / "file", b"old")
    with pytest.raises(KeyboardInterrupt), atomic_write(tmp_path / "file") as file:
        file.write(b"new")
        raise KeyboardInterrupt
    assert [(path.name, path.read_bytes()) for path in tmp_path.iterdir()] == [("file", b"old")]


def test_permissions_are_the_usual_ones_or_those_of_the_old_file(tmp_path):
    (tmp_path / "ordinary").touch()
    write(tmp_path / "file", b"")
    assert (tmp_path / "file").stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    (tmp_path / "file").chmod(0o600)
    write(tmp_path / "file", b"")
    assert stat.S_IMODE((tmp_path / "file").stat().st_mode) == 0o600


def test_a_link_is_followed(tmp_path):
    (tmp_path / "link").symlink_to("target")
    write(tmp_path / "link", b"new")
    assert (tmp_path / "link").is_symlink()
    assert (tmp_path / "target").read_bytes() == b"new"


def test_a_pipe_is_written_to_not_replaced(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with open(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(tmp_path / "pipe", b"through")
        assert reader.read() == b"through"


def test_errors_name_the_path(tmp_path):
    with pytest.raises(MXNetError, match=r"absent/file.*Create its folder"):
        write(tmp_path / "absent" / "file", b"")
    with pytest.raises(MXNetError, match="Is a directory"):
        write(tmp_path, b"")
