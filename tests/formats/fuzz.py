"""gluonic's own parsers on hostile bytes: each must give a result or an MXNetError.

`python tests/formats/fuzz.py TARGET -max_total_time=60` fuzzes one with atheris. `test_fuzz.py` is the quick version.
"""

import contextlib
import sys
import tempfile
import warnings
from pathlib import Path

if __name__ == "__main__":
    import atheris

    instrumented = atheris.instrument_imports(include=["gluonic"])
else:
    instrumented = contextlib.nullcontext()

with instrumented:
    import gluonic as mx
    from gluonic import io, nd, recordio, sym
    from gluonic._formats import records, tables


def read_records(path):
    with recordio.MXRecordIO(path, "r") as reader:
        return [recordio.unpack(record) for record in iter(reader.read, None)]


def write_records(path):
    with recordio.MXRecordIO(path, "w") as writer:
        for label, payload in ((1, b"abcde"), ([1, 2], records.MAGIC * 2 + b"x"), (2, b"")):
            writer.write(recordio.pack((0, label, 7, 0), payload))


def write_symbol(path):
    x = sym.BatchNorm(sym.Convolution(sym.var("x", shape=(1, 2, 4, 4)), kernel=(3, 3), num_filter=2))
    sums, _ = sym.contrib.foreach(lambda row, state: (row + state, state), sym.split(x, 2)[1], sym.var("start"))
    sums.save(path)


def arrays():
    return {"a": nd.ones((2, 3)), "b": nd.eye(2).tostype("csr"), "c": nd.eye(2).tostype("row_sparse")}


def text(contents):
    return lambda path: path.write_text(contents)


# By name: what writes a good file, and what reads one.
TARGETS = {
    "params": (lambda path: nd.save(path, arrays()), nd.load),
    "npz": (lambda path: mx.npx.savez(path, **arrays()), nd.load),
    "json": (write_symbol, lambda path: sym.load(path).tojson()),
    "recordio": (write_records, read_records),
    "index": (text("0\t0\n1\t40\n"), lambda path: list(records.read_index(path))),
    "csv": (
        text('a,b,c\n1,2.5,-3e2\n"4",5,6,\n'),
        lambda path: list(io.CSVIter(data_csv=path, data_shape=3, batch_size=2, dtype="float16")),
    ),
    "integer-csv": (
        text("1;2;3\n40;5e1;-6\n"),
        lambda path: list(io.CSVIter(data_csv=path, data_shape=3, batch_size=2, dtype="int8")),
    ),
    "libsvm": (
        text("1 0:0.5 3:-1e3 # note\n-1 qid:2 2:7\n"),
        lambda path: list(io.LibSVMIter(data_libsvm=path, data_shape=4, batch_size=2, dtype="float16")),
    ),
    "lst": (text('0\t1.0\ta b.jpg\n1,2,3,"c.png"\n'), tables.image_list),
}


def is_read(target, path, contents):
    path.write_bytes(contents)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        warnings.simplefilter("ignore", UserWarning)
        try:
            TARGETS[target][1](path)
        except mx.MXNetError:
            return False
    return True


if __name__ == "__main__":
    _, chosen, *options = sys.argv
    with tempfile.TemporaryDirectory() as corpus, tempfile.NamedTemporaryFile() as scratch:
        TARGETS[chosen][0](Path(corpus, "good"))
        atheris.Setup([__file__, corpus, *options], lambda contents: is_read(chosen, Path(scratch.name), contents))
        atheris.Fuzz()
