"""CSV, LibSVM, image lists and MNIST's files: their ordinary variants, and their faults."""

import gzip
import struct

import numpy as np
import pytest

from gluonic import MXNetError, io
from gluonic._formats import tables

CSV, ROWS = "1.5,-6,1200.5\n0,3,4\n", [[1.5, -6, 1200.5], [0, 3, 4]]
LIBSVM = "1 0:1.5 1:-6 2:1200.5\n-1 1:3 2:4\n"
LST = "0\t1.5\tcats/a b.jpg\n7\t2\tdogs/é.jpg\n"


def read_csv(path, **options):
    batches = io.CSVIter(data_csv=path, data_shape=3, batch_size=1, **options)
    return [batch.data[0].asnumpy()[0].tolist() for batch in batches]


def read_libsvm(path):
    batches = io.LibSVMIter(data_libsvm=path, data_shape=3, batch_size=1)
    return [(batch.label[0].item(), batch.data[0].asnumpy()[0].tolist()) for batch in batches]


def read_list(path):
    return [image[:3] for image in tables.image_list(path)]


FORMATS = {
    "csv": (read_csv, CSV, ",", ROWS),
    "libsvm": (read_libsvm, LIBSVM, " ", [(1, ROWS[0]), (-1, ROWS[1])]),
    "lst": (read_list, LST, "\t", [(0, [1.5], "cats/a b.jpg"), (7, [2], "dogs/é.jpg")]),
}
VARIANTS = {
    "clean": lambda text, separator: text,
    "crlf": lambda text, separator: text.replace("\n", "\r\n"),
    "cr": lambda text, separator: text.replace("\n", "\r"),
    "no final newline": lambda text, separator: text.rstrip(),
    "trailing separator": lambda text, separator: text.replace("\n", f"{separator}\n"),
    "bom": lambda text, separator: f"\ufeff{text}",
    "utf-16": lambda text, separator: text.encode("utf-16"),
    "blank rows": lambda text, separator: "\n" + text.replace("\n", f"\n\n{separator * 2}\n"),
    "comment": lambda text, separator: f"# made in 2019\n{text}",
    "quoted": lambda text, separator: "".join(
        '"' + row.replace(separator, f'"{separator}"') + '"\n' for row in text.splitlines()
    ),
    "semicolons": lambda text, separator: text.replace(separator, ";"),
    "commas": lambda text, separator: text.replace(separator, ", "),
    "tabs": lambda text, separator: text.replace(separator, "\t"),
    "spaces": lambda text, separator: text.replace(separator, " "),
}


@pytest.fixture
def file_of(tmp_path):
    def write(contents, name="données.txt"):
        (tmp_path / name).write_bytes(contents.encode() if isinstance(contents, str) else contents)
        return tmp_path / name

    return write


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("kind", FORMATS)
def test_a_variant_reads_like_the_clean_file(file_of, kind, variant):
    read, text, separator, wanted = FORMATS[kind]
    assert read(file_of(VARIANTS[variant](text, separator))) == wanted


@pytest.mark.parametrize("kind", FORMATS)
def test_a_header_is_skipped_with_a_warning(file_of, kind):
    read, text, separator, wanted = FORMATS[kind]
    with pytest.warns(UserWarning, match="line 1 looks like a header"):
        assert read(file_of(f"first{separator}second{separator}third\n{text}")) == wanted


@pytest.mark.parametrize(
    ("kind", "row", "cause"),
    [
        ("csv", "1,,3", ", column 2: the cell is empty"),
        ("csv", "1,2,", ", column 3: the cell is empty"),
        ("csv", "6-,2,3", ", column 1: '6-' is not a number"),
        ("csv", '1,"1,200.5",3', ", column 2: '1,200.5' is not a number"),
        ("csv", "#DIV/0!,2,3", ", column 1: '#DIV/0!' is not a number"),
        ("csv", "####,2,3", ", column 1: '####' is not a number"),
        ("csv", "1,2,1e39", ", column 3: '1e39' is too large"),
        ("csv", "1,2", ": it has 2 numbers, but the shape takes 3"),
        ("libsvm", "1 0:", ", column 2: the cell is empty"),
        ("libsvm", "1 0:1,5", ", column 2: '1,5' is not a number"),
        ("libsvm", "#N/A 0:1", ": it does not start with a plain label"),
        ("libsvm", "1 3:1", ": the index 3 is outside"),
        ("libsvm", "1 1:1 1:2", ": the index 1 occurs twice"),
        ("lst", "1\t\ta.jpg", ", column 2: the cell is empty"),
        ("lst", "1\ta.jpg", ": '1.*' is not an index, labels and a path"),
        ("lst", "7\t1\ta.jpg", ": line 2 has the index 7 too"),
    ],
)
def test_a_bad_row_is_named_with_the_cause(file_of, kind, row, cause):
    read, text, *_ = FORMATS[kind]
    with pytest.raises(MXNetError, match=f"données.txt', line 3{cause}"):
        read(file_of(f"{text}{row}\n"))


@pytest.mark.parametrize(
    ("contents", "cause"),
    [("", "too few samples"), ("<html>", "web page"), (gzip.compress(b"1"), "gzip"), (bytes(9), "not text")],
    ids=["empty", "html", "gzip", "binary"],
)
@pytest.mark.parametrize("read", [read_csv, read_libsvm])
def test_another_kind_of_file_is_named(file_of, read, contents, cause):
    with pytest.raises(MXNetError, match=cause):
        read(file_of(contents))


def test_integers_are_exact(file_of):
    assert read_csv(file_of(f"{2**62 + 1},-1,1e3"), dtype="int64") == [[2**62 + 1, -1, 1000]]
    with pytest.raises(MXNetError, match=r"'1\.5' is no integer"):
        read_csv(file_of(CSV), dtype="int32")


@pytest.mark.parametrize(("round_batch", "second"), [(True, [[1, 2, 3], [4, 0, 1]]), (False, [[0, 1, 2], [3, 4, 0]])])
def test_the_last_batch_borrows_from_the_next_pass(file_of, round_batch, second):
    path = file_of("0\n1\n2\n3\n4\n")
    batches = io.CSVIter(data_csv=path, label_csv=path, data_shape=1, batch_size=3, round_batch=round_batch)
    assert [(batch.label[0].asnumpy().tolist(), batch.pad) for batch in batches] == [([0, 1, 2], 0), ([3, 4, 0], 1)]
    batches.reset()
    assert [batch.data[0].asnumpy().ravel().tolist() for batch in batches] == second


def test_labels_of_another_length_are_refused(file_of):
    with pytest.raises(MXNetError, match="labels' ends after 1 rows"):
        read_csv(file_of(CSV), label_csv=file_of("1\n", "labels"))


def test_parts_cover_a_libsvm_file_once(file_of):
    options = {"data_libsvm": file_of("".join(f"{n} 0:1\n" for n in range(7))), "data_shape": 1, "batch_size": 1}
    parts = [[b.label[0].item() for b in io.LibSVMIter(**options, num_parts=3, part_index=n)] for n in range(3)]
    assert parts == [[0, 1, 2], [3, 4], [5, 6]]
    with pytest.raises(MXNetError, match="part_index is 3"):
        io.LibSVMIter(**options, num_parts=3, part_index=3)


def test_mnist_keeps_images_with_their_labels(file_of):
    pixels = np.arange(5, dtype=np.uint8).repeat(6).tobytes()
    image = file_of(gzip.compress(struct.pack(">4I", 0x803, 5, 2, 3) + pixels), "images")
    label = file_of(struct.pack(">2I", 0x801, 5) + bytes(range(5)), "labels")
    batches = list(io.MNISTIter(image=image, label=label, batch_size=2, seed=1))
    assert [batch.data[0].shape for batch in batches] == [(2, 1, 2, 3)] * 2
    for batch in batches:
        np.testing.assert_array_equal(batch.data[0].asnumpy()[:, 0, 1, 2] * 256, batch.label[0].asnumpy())
    with pytest.raises(MXNetError, match="idx file of images starts with"):
        io.MNISTIter(image=label, label=image)


def test_options_are_checked(file_of):
    with pytest.warns(UserWarning, match="no option shufle"):
        read_csv(file_of(CSV), shufle=True)
    with pytest.raises(MXNetError, match="CSVIter: it needs the option data_shape"):
        io.CSVIter(data_csv=file_of(CSV), batch_size=1)
