import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest

from gluonic import MXNetError, recordio
from gluonic.gluon.data import RecordFileDataset

MAGIC = struct.pack("<I", 0xCED7230A)
PAYLOADS = [b"", b"abcde", MAGIC, b"1234" + MAGIC + MAGIC + b"z", b"x" + MAGIC]
RECORDED = Path(__file__).parents[1] / "data" / "mxnet-1.9.1" / "payloads"  # by MXNet, from what `write` writes


def write(prefix):
    with recordio.MXIndexedRecordIO(f"{prefix}.idx", f"{prefix}.rec", "w") as writer:
        for key, payload in enumerate(PAYLOADS):
            writer.write_idx(10 - key, payload)
        writer.write_idx(0, recordio.pack(recordio.IRHeader(0, [1.5, 2], 3, 4), b"image"))


def test_writes_the_bytes_that_mxnet_writes(tmp_path):
    write(tmp_path / "ours")
    for suffix in (".rec", ".idx"):
        assert (tmp_path / "ours").with_suffix(suffix).read_bytes() == RECORDED.with_suffix(suffix).read_bytes()


def test_reads_what_mxnet_wrote():
    reader = recordio.MXIndexedRecordIO(f"{RECORDED}.idx", f"{RECORDED}.rec", "r")
    *records, last = iter(reader.read, None)
    assert records == PAYLOADS == [reader.read_idx(key) for key in (10, 9, 8, 7, 6)]
    header, image = recordio.unpack(last)
    assert (header.flag, header.label.tolist(), header.id, header.id2, image) == (2, [1.5, 2], 3, 4, b"image")
    reader.seek(9)
    assert pickle.loads(pickle.dumps(reader)).read() == reader.read() == b"abcde"


def test_a_data_set_needs_no_index(tmp_path):
    write(tmp_path / "set")
    with_index = list(RecordFileDataset(tmp_path / "set.rec"))
    (tmp_path / "set.idx").unlink()
    assert list(RecordFileDataset(tmp_path / "set.rec")) == with_index and with_index[:-1] == PAYLOADS


def test_a_failed_writer_leaves_the_old_files(tmp_path):
    write(tmp_path / "set")
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with (
        pytest.raises(KeyboardInterrupt),
        recordio.MXIndexedRecordIO(tmp_path / "set.idx", tmp_path / "set.rec", "w") as writer,
    ):
        writer.write_idx(0, b"new")
        raise KeyboardInterrupt
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_writer_that_is_never_closed_keeps_its_records(tmp_path, run_python):
    run_python("import gluonic as mx\nwriter = mx.recordio.MXRecordIO('open.rec', 'w')\nwriter.write(b'kept')")
    assert recordio.MXRecordIO(tmp_path / "open.rec", "r").read() == b"kept"


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (MAGIC + struct.pack("<I", 2**29 - 1) + b"abcd", "needs 536,870,911 bytes, but only 4"),
        (MAGIC + struct.pack("<I", 1 << 29), "ends too soon"),
        (MAGIC + struct.pack("<I", 3 << 29), "out of order"),
        (MAGIC + bytes(4) + b"garbage!", "no record starts at byte 8"),
        (b"version https://git-lfs.github.com/spec/v1\n", "Git LFS"),
        (b"<html>", "web page"),
    ],
)
def test_a_bad_file_is_named_with_the_cause(tmp_path, contents, cause):
    (tmp_path / "bad.rec").write_bytes(contents)
    with pytest.raises(MXNetError, match=f"bad.rec.*{cause}"):
        list(iter(recordio.MXRecordIO(tmp_path / "bad.rec", "r").read, None))


def test_swapped_paths_and_a_pipe_are_refused(tmp_path):
    with pytest.raises(MXNetError, match=r"looks like an \.idx"):
        recordio.MXIndexedRecordIO(f"{RECORDED}.rec", f"{RECORDED}.idx", "r")
    with pytest.raises(MXNetError, match="order of the arguments"):
        recordio.MXIndexedRecordIO(f"{RECORDED}.rec", f"{RECORDED}.rec", "r")
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(MXNetError, match="on a disk"):
        recordio.MXRecordIO(tmp_path / "pipe", "r")


def test_images_are_packed_in_opencvs_order(library, pictures):
    for picture in (pictures[0], pictures[0, ..., 0]):
        header, again = recordio.unpack_img(recordio.pack_img((0, 4, 1, 0), picture, img_fmt=".png"))
        assert header.label == 4
        np.testing.assert_array_equal(again, picture)
