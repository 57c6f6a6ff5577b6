"""Data sets of images, `batchify`, and `gluonic im2rec`."""

import io
import struct
import tarfile

import numpy as np
import pytest

from gluonic import MXNetError, recordio
from gluonic.__main__ import main
from gluonic.gluon.data import DataLoader, batchify, vision


def assert_holds(dataset, pictures, labels):
    np.testing.assert_array_equal([dataset[n][0].asnumpy() for n in range(len(dataset))], pictures)
    assert [float(dataset[n][1]) for n in range(len(dataset))] == labels


def test_a_folder_for_each_class(library, folder, pictures):
    for name in ("notes.txt", ".DS_Store", "._0.png"):
        (folder / "cats" / name).touch()
    with pytest.warns(UserWarning, match=r"no image in a class's folder: [^,]*notes\.txt\.$"):
        dataset = vision.ImageFolderDataset(folder)
    assert dataset.synsets == ["cats", "chiens é"]
    assert_holds(dataset, pictures, [0, 0, 0, 0, 1, 1, 1])


def test_records_and_lists(pack, folder, pictures):
    assert_holds(vision.ImageRecordDataset(pack(pictures)["path_imgrec"]), pictures, list(range(7)))
    assert_holds(vision.ImageListDataset(folder, [[5, "cats/1 a.PNG"]]), pictures[1:2], [5])


def test_mnist_files_in_the_root_are_used(tmp_path, pictures):
    (tmp_path / "t10k-images-idx3-ubyte").write_bytes(struct.pack(">4I", 0x803, 7, 12, 16) + pictures[..., 0].tobytes())
    (tmp_path / "t10k-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 7) + bytes(range(7)))
    assert_holds(vision.FashionMNIST(tmp_path, train=False), pictures[..., :1], list(range(7)))


def test_an_archive_unpacks_only_inside_its_folder(tmp_path):
    root, rows = tmp_path / "a" / "root", np.random.randint(0, 10, (2, 1 + 3 * 32 * 32), np.uint8)
    root.mkdir(parents=True)
    with tarfile.open(root / "cifar-10-binary.tar.gz", "w:gz") as archive:
        link = tarfile.TarInfo("test_batch.bin")
        link.type, link.linkname = tarfile.SYMTYPE, "../linked"
        archive.addfile(link)
        for name in ("../outside", f"{tmp_path}/absolute", "../../test_batch.bin"):
            member = tarfile.TarInfo(name)
            member.size = rows.size
            archive.addfile(member, io.BytesIO(rows.tobytes()))
    wanted = rows[:, 1:].reshape(2, 3, 32, 32).transpose(0, 2, 3, 1)
    assert_holds(vision.CIFAR10(root, train=False), wanted, rows[:, 0].tolist())
    assert {path for path in tmp_path.rglob("*") if not path.is_dir()} == set(root.iterdir())
    (root / "test_batch.bin").write_bytes(bytes(100))
    with pytest.raises(MXNetError, match=r"test_batch\.bin.*100 bytes"):
        vision.CIFAR10(root, train=False)


@pytest.mark.parametrize("num_workers", [0, 1])
def test_each_part_of_a_sample_is_joined_its_own_way(num_workers):
    samples = [([1, 2, 3], 0.5, [7], "a"), ([4], 1.5, [8, 9], "b")]
    join = batchify.Group(batchify.Pad(-1, round_to=2), batchify.Stack(), batchify.Append(), batchify.AsList())
    ((padded, stacked, appended, listed),) = DataLoader(samples, 2, batchify_fn=join, num_workers=num_workers)
    assert padded.asnumpy().tolist() == [[1, 2, 3, -1], [4, -1, -1, -1]]
    assert stacked.asnumpy().tolist() == [0.5, 1.5] and listed == ["a", "b"]
    assert [array.asnumpy().tolist() for array in appended] == [[[7]], [[8, 9]]]


@pytest.fixture
def im2rec(tmp_path, folder):
    return lambda *options: main(["im2rec", str(tmp_path / "set"), str(folder), *options])


@pytest.mark.parametrize("options", [["--pass-through"], ["--encoding", ".png"]])
def test_im2rec_packs_a_folder(library, tmp_path, im2rec, pictures, options):
    assert im2rec("--list", "--recursive", "--no-shuffle") == im2rec(*options) == 0
    assert (tmp_path / "set.lst").read_text("utf-8").splitlines()[4] == "4\t1.000000\tchiens é/4 a.PNG"
    assert_holds(vision.ImageRecordDataset(tmp_path / "set.rec"), pictures, [0, 0, 0, 0, 1, 1, 1])


def test_im2rec_splits_resizes_and_crops(tmp_path, im2rec):
    assert im2rec("--list", "--recursive", "--train-ratio", "0.5", "--test-ratio", "0.2") == 0
    assert im2rec("--resize", "6", "--center-crop", "--color", "0") == 0
    readers = [recordio.MXRecordIO(tmp_path / f"set_{part}.rec", "r") for part in ("train", "val", "test")]
    parts = [list(map(recordio.unpack_img, iter(reader.read, None))) for reader in readers]
    assert list(map(len, parts)) == [3, 3, 1]
    assert sorted((header.id, picture.shape) for part in parts for header, picture in part) == [
        (n, (6, 6)) for n in range(7)
    ]


def test_im2rec_stops_at_a_bad_image_unless_told_to_skip_it(tmp_path, folder, im2rec, capsys):
    (folder / "cats" / "2 a.bmp").write_text("<html>")
    assert im2rec() == 1 and "make one with --list" in capsys.readouterr().err
    assert im2rec("--list") == 1 and "add --recursive" in capsys.readouterr().err
    assert im2rec("--list", "--recursive", "--no-shuffle") == 0
    assert im2rec() == 1 and "line 3" in capsys.readouterr().err and not (tmp_path / "set.rec").exists()
    assert im2rec("--skip-bad") == 0 and "web page" in capsys.readouterr().err
    assert len(vision.ImageRecordDataset(tmp_path / "set.rec")) == 6
