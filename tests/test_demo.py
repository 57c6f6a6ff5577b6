import gzip
import re
import struct

import numpy as np
import pytest

import gluonic
from gluonic.__main__ import main
from gluonic.demo import _command, _idx

LABELS = np.arange(40, dtype="u1") % 2
IMAGES = np.broadcast_to(255 * LABELS[:, None, None], (40, 6, 8))  # dark or bright, as the label says


def idx(array):
    return bytes([0, 0, 8, array.ndim]) + struct.pack(f">{array.ndim}I", *array.shape) + array.tobytes()


def write_data(folder, name="{part}-{kind}-idx{rank}-ubyte", test="t10k", pack=bytes):
    for part in ("train", test):
        for kind, array in (("images", IMAGES), ("labels", LABELS)):
            path = folder / name.format(part=part, kind=kind, rank=array.ndim)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(pack(idx(array)))
    return folder


def accuracy(output):
    return float(re.search(r"test accuracy: ([\d.]+)%", output)[1])


def assert_refused(capsys, arguments, cause):
    assert main(["demo", *map(str, arguments)]) == 1
    assert re.fullmatch(rf"gluonic: error: .*{cause}.*\n", capsys.readouterr().err)


def test_the_sample_is_balanced():
    for examples, each in zip(_idx.read_folder(_command.SAMPLE), (500, 100), strict=True):
        assert examples.images.shape == (10 * each, 1, 28, 28)
        assert np.bincount(examples.labels).tolist() == [each] * 10


def test_the_default_demo_reaches_85_percent_and_leaves_nothing(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert main(["demo", "--int8"]) == 0
    output = capsys.readouterr().out
    assert accuracy(output) >= 85
    assert float(re.search(r"8-bit integers: ([\d.]+)%", output)[1]) == pytest.approx(accuracy(output), abs=1)
    assert "images per second" in output
    assert "the same predictions on all 1,000" in output
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("half", ["float16", "bfloat16"])
def test_mixed_precision_learns_other_weights(capsys, tmp_path, half):
    arguments = ["demo", "--data", str(write_data(tmp_path / "data")), "--batch-size", "7", "--epochs", "8", "--output"]
    assert main([*arguments, str(tmp_path / "half"), "--amp", half]) == 0
    assert accuracy(capsys.readouterr().out) == 100
    assert main([*arguments, str(tmp_path / "full")]) == 0
    mixed, plain = (gluonic.nd.load(tmp_path / name / "classifier-0000.params") for name in ("half", "full"))
    assert all(array.dtype == np.float32 for array in mixed.values())
    assert not np.array_equal(next(iter(mixed.values())).asnumpy(), next(iter(plain.values())).asnumpy())


@pytest.mark.full
def test_mixed_precision_ends_within_a_point_of_float32(capsys):
    accuracies = []
    for options in ([], ["--amp", "float16"], ["--amp", "bfloat16"]):
        assert main(["demo", *options]) == 0
        accuracies.append(accuracy(capsys.readouterr().out))
    assert accuracies[1:] == pytest.approx([accuracies[0]] * 2, abs=1)


def test_a_seeded_model_repeats_and_is_never_overwritten(capsys, tmp_path):
    arguments = ["--data", write_data(tmp_path / "data"), "--batch-size", 7, "--epochs", 8, "--output"]
    models = []
    for folder, seed in (("a", 1), ("b", 1), ("c", 2)):
        assert main(["demo", *map(str, [*arguments, tmp_path / folder, "--seed", seed])]) == 0
        assert accuracy(capsys.readouterr().out) == 100
        models.append([array.asnumpy().tolist() for array in load(tmp_path / folder).values()])
    assert models[0] == models[1] != models[2]
    assert_refused(capsys, [*arguments, tmp_path / "a"], "already exists")


def load(folder):
    return gluonic.nd.load(str(folder / "classifier-0000.params"))


@pytest.mark.parametrize(
    "variant",
    [
        {"name": "{part}-{kind}-idx{rank}-ubyte.gz", "pack": gzip.compress},
        {"name": "{part}-{kind}-idx{rank}-ubyte.gz"},  # a browser unpacked it, and kept the name
        {"name": "{part}-{kind}.idx{rank}-ubyte", "pack": gzip.compress},
        {"name": "emnist-digits-{part}-{kind}-idx{rank}-ubyte", "test": "TEST"},
        {"name": "FashionMNIST/raw/{part}-{kind}-idx{rank}-ubyte"},
        {"name": "{part}-{kind}-idx{rank}-ubyte/{part}-{kind}-idx{rank}-ubyte"},
        {"pack": lambda contents: contents + b"\r\n"},
    ],
)
def test_ordinary_variants_read_like_the_clean_files(tmp_path, variant):
    for examples in _idx.read_folder(write_data(tmp_path, **variant)):
        assert np.array_equal(examples.images[:, 0], IMAGES)
        assert np.array_equal(examples.labels, LABELS)


def test_a_file_beside_its_archive_is_fine_but_two_data_sets_are_not(capsys, tmp_path):
    write_data(write_data(tmp_path), "{part}-{kind}-idx{rank}-ubyte.gz", pack=gzip.compress)
    assert len(_idx.read_folder(tmp_path)[0].labels) == 40
    write_data(tmp_path, "other-{part}-{kind}-idx{rank}-ubyte")
    assert_refused(capsys, ["--data", tmp_path], "keep one data set")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "cut short"),
        (idx(IMAGES)[:-1], "cut short"),
        (gzip.compress(idx(IMAGES)[:-1]), "cut short"),
        (gzip.compress(idx(IMAGES))[:-3], "cut short"),
        (idx(IMAGES) + b"more", "goes on past"),
        (idx(LABELS), "starts with the bytes 00 00 08 03"),
        (b"<html>Not found</html>", "web page"),
        (idx(IMAGES[:0]), "claims the shape"),
        (bytes([0, 0, 8, 3]) + b"\xff" * 12, "2 GiB"),
        (idx(IMAGES[:3]), "3 images.*40 labels"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_in_one_line(capsys, tmp_path, contents, cause):
    (write_data(tmp_path) / "train-images-idx3-ubyte").write_bytes(contents)
    assert_refused(capsys, ["--data", tmp_path], f"train-images-idx3-ubyte.*{cause}")


def test_bad_folders_are_named_in_one_line(capsys, tmp_path):
    assert_refused(capsys, ["--data", tmp_path / "absent"], "absent' is not a folder")
    assert_refused(capsys, ["--data", tmp_path], "has no train-images-idx3-ubyte")
    images = write_data(tmp_path) / "t10k-images-idx3-ubyte"
    assert_refused(capsys, ["--data", tmp_path, "--output", images], "Cannot write in")
    images.write_bytes(idx(IMAGES[:, 1:]))
    assert_refused(capsys, ["--data", tmp_path], "must have one size")


@pytest.mark.parametrize(
    ("arguments", "status", "message"),
    [
        (["--version"], 0, f"gluonic {gluonic.__version__}"),
        ([], 2, "required: command"),
        (["demo", "--epochs", "0"], 2, "--epochs: '0' is not a whole number"),
    ],
)
def test_the_command_line(capsys, arguments, status, message):
    with pytest.raises(SystemExit) as caught:
        main(arguments)
    assert caught.value.code == status
    assert message in "".join(capsys.readouterr())
