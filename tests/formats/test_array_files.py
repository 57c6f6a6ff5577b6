import io
import struct
import zipfile
from pathlib import Path

import numpy as np
import pytest

from gluonic._base import dtypes
from gluonic._base.errors import MXNetError
from gluonic._formats import arrays

DATA = Path(__file__).parents[1] / "data"
VERSIONS = ["mxnet-1.9.1", "mxnet-2.0.0b1"]
COUNTING = np.arange(6).reshape(2, 3)
AWKWARD = {
    **{dtype.name: COUNTING.astype(dtype) for dtype in dtypes.ALL},
    "scalar": np.array(2.5, "f4"),
    "empty": np.zeros((0, 3), "i4"),
    "strided": np.arange(24.0).reshape(4, 6).T[::2],
    "层/0.wéight ": np.ones(1, "f4"),
}


def assert_same(loaded, expected):
    assert list(loaded) == list(expected)
    for name, array in expected.items():
        assert (loaded[name].dtype, loaded[name].shape) == (array.dtype, array.shape)
        assert np.array_equal(loaded[name], array)


def binary_file(*records):
    return struct.pack("<3Q", 0x112, 0, len(records)) + b"".join(records) + struct.pack("<Q", 0)


def zipped(members, compression=zipfile.ZIP_STORED):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return stream.getvalue()


def npy_file(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


@pytest.mark.parametrize("version", VERSIONS)
def test_reads_what_mxnet_wrote(version):
    names = ("float32", "float64", "float16", "uint8", "int8", "int32", "int64")
    assert_same(arrays.load(DATA / version / "dtypes.nd"), {name: COUNTING.astype(name) for name in names})
    assert_same(
        arrays.load(DATA / version / "shapes.nd"), {"scalar": np.ones((), "f4"), "empty": np.ones((0, 3), "f4")}
    )
    assert [array.tolist() for array in arrays.load(DATA / version / "list.nd")] == [COUNTING.tolist(), [1]]


def test_both_generations_parameter_files_hold_the_same():
    old, new = (arrays.load(DATA / version / "convnet.params") for version in VERSIONS)
    assert_same(new, old)


@pytest.mark.parametrize(("name", "np_shape"), [("dtypes.nd", False), ("list.nd", False), ("shapes.nd", True)])
def test_writes_the_bytes_that_mxnet_writes(tmp_path, name, np_shape):
    original = DATA / VERSIONS[0] / name
    arrays.save(tmp_path / name, arrays.load(original), np_shape=np_shape)
    assert (tmp_path / name).read_bytes() == original.read_bytes()


@pytest.mark.parametrize("save", [arrays.save, arrays.save_npz])
def test_round_trip(tmp_path, save):
    save(tmp_path / "file", AWKWARD)
    assert_same(arrays.load(tmp_path / "file"), AWKWARD)
    assert_same(arrays.loads((tmp_path / "file").read_bytes()), AWKWARD)


@pytest.mark.parametrize("name", AWKWARD)
def test_single_arrays_round_trip(tmp_path, name):
    arrays.save_npy(tmp_path / "file", AWKWARD[name])
    (from_npy,) = arrays.load(tmp_path / "file")
    from_record = arrays.decode_record(arrays.encode_record(AWKWARD[name]))
    assert_same({0: from_npy, 1: from_record}, {0: AWKWARD[name], 1: AWKWARD[name]})


@pytest.mark.parametrize("np_shape", [False, True])
def test_null_arrays_round_trip(tmp_path, np_shape):
    arrays.save(tmp_path / "file", [None, COUNTING], np_shape=np_shape)
    null, array = arrays.load(tmp_path / "file")
    assert null is None
    assert np.array_equal(array, COUNTING)


def test_reads_the_older_records():
    rest = struct.pack("<3i2f", 2, 1, 0, 1.5, 2.5)  # saved from gpu(1)
    oldest, with_64_bit_sizes = struct.pack("<3I", 2, 1, 2), struct.pack("<Ii2q", 0xF993FAC8, 2, 2, 1)
    first, null, second = arrays.loads(binary_file(oldest + rest, struct.pack("<I", 0), with_64_bit_sizes + rest))
    assert (first.tolist(), null, second.tolist()) == ([[1.5, 2.5]], None, [[1.5], [2.5]])


def test_numpy_reads_our_npz(tmp_path):
    arrays.save_npz(tmp_path / "file", {"a": COUNTING})
    with np.load(tmp_path / "file") as loaded:
        assert np.array_equal(loaded["a"], COUNTING)


def test_reads_ordinary_variants_of_an_npz():
    members = {
        "fortran.npy": npy_file(np.asfortranarray(COUNTING)),
        "big-endian.npy": npy_file(COUNTING.astype(">f4")),
        "__MACOSX/._fortran.npy": b"clutter",
    }
    loaded = arrays.loads(zipped(members, zipfile.ZIP_DEFLATED))
    assert_same(loaded, {"fortran": COUNTING, "big-endian": COUNTING.astype("f4")})


@pytest.mark.parametrize("save", [arrays.save, arrays.save_npz])
def test_every_truncation_is_refused_and_no_changed_byte_crashes(tmp_path, save):
    save(tmp_path / "file", {"a": COUNTING.astype("f4"), "b": np.ones(1)})
    whole = (tmp_path / "file").read_bytes()
    for position in range(len(whole)):
        with pytest.raises(MXNetError, match="cut short or damaged"):
            arrays.loads(whole[:position])
        for flip in (1, 0x80, 0xFF):
            try:
                arrays.loads(whole[:position] + bytes([whole[position] ^ flip]) + whole[position + 1 :])
            except MXNetError as error:
                assert str(error).startswith("Cannot load the buffer")


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "only 0 bytes"),
        (b'\xef\xbb\xbf\n{"nodes": []}', "JSON"),
        (b"<!DOCTYPE html>", "web page"),
        (b"version https://git-lfs.github.com/spec/v1", "git lfs pull"),
        (b"\x1f\x8b\x08\0\0\0\0\0", "gzip"),
        (b"something else entirely", "unlike any array file"),
        (struct.pack("<3Q", 0x112, 0, 2**60), "claims 1,152,921,504,606,846,976 arrays"),
        (binary_file(struct.pack("<I2i2q3i", 0xF993FAC9, 0, 2, 2**40, 2**40, 1, 0, 0)), "only 8 are left"),
        (binary_file(struct.pack("<I2iq3i", 0xF993FAC9, 0, 1, 1, 1, 0, 77)), "dtype code 77"),
        (npy_file(np.ones(1)).replace(b"(1,), }" + b" " * 12, b"(1000000000000,), }"), "8,000,000,000,000 bytes"),
        (npy_file(np.array([{}], object)), "object"),
        (zipped({"model/data.pkl": b""}), "not an npz"),
        (zipped({"a/format.npy": npy_file(np.array(b"coo")), "a/indices.npy": b""}), "unknown sparse format"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_files_are_named_with_the_cause(tmp_path, contents, cause):
    (tmp_path / "bad.params").write_bytes(contents)
    with pytest.raises(MXNetError, match=rf"bad\.params.*{cause}"):
        arrays.load(tmp_path / "bad.params")


def test_a_missing_file_and_a_folder_are_named(tmp_path):
    with pytest.raises(MXNetError, match=r"absent.*No such file"):
        arrays.load(tmp_path / "absent")
    with pytest.raises(MXNetError, match="Is a directory"):
        arrays.load(tmp_path)


@pytest.mark.parametrize("save", [arrays.save, arrays.save_npz])
@pytest.mark.parametrize(("contents", "cause"), [({1: COUNTING}, "strings as keys"), ({"a": 1j * COUNTING}, "complex")])
def test_what_cannot_be_saved_leaves_no_file(tmp_path, save, contents, cause):
    with pytest.raises(MXNetError, match=cause):
        save(tmp_path / "file", contents)
    assert not list(tmp_path.iterdir())
