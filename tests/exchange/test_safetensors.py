import json
import struct
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
from gluonic import nd, npx
from gluonic._base import dtypes
from gluonic.gluon import nn

DATA = Path(__file__).parents[1] / "data"


def contents(header, data=b""):
    text = header if isinstance(header, bytes) else json.dumps(header).encode()
    return struct.pack("<Q", len(text)) + text + data


def entry(dtype="F32", shape=(1,), span=(0, 4)):
    return {"dtype": dtype, "shape": shape, "data_offsets": span}


def test_a_file_of_the_safetensors_library():
    """Written by `safetensors.numpy.save_file` 0.8, with metadata."""
    loaded = nd.load(DATA / "library.safetensors")
    described = {name: (str(x.asnumpy().dtype), x.tolist()) for name, x in loaded.items()}
    assert described == {
        "größe": ("float16", [[1, 2], [3, 4]]),
        "count": ("int64", 7),
        "flags": ("bool", [True, False]),
    }


@pytest.mark.parametrize("save", [nd.save, npx.save, lambda path, arrays: npx.savez(path, **arrays)])
@pytest.mark.parametrize("api", [1, 2])
def test_every_dtype_and_shape_comes_back_in_order(save, api, tmp_path):
    mx.set_api(api)
    arrays = {name: mx.np.arange(3).astype(name) for name in dtypes.NAMES}
    arrays |= {"scalar": mx.np.array(2.5), "empty": mx.np.zeros((0, 3)), "turned": mx.np.arange(6).reshape(2, 3).T}
    save(tmp_path / "arrays.SafeTensors", arrays)
    (length,) = struct.unpack("<Q", (whole := (tmp_path / "arrays.SafeTensors").read_bytes())[:8])
    for name, stated in json.loads(whole[8 : 8 + length]).items():
        assert (8 + length + stated["data_offsets"][0]) % arrays[name].asnumpy().itemsize == 0
    for loaded in npx.load((tmp_path / "arrays.SafeTensors").rename(tmp_path / "any.bin")), nd.load_frombuffer(whole):
        assert [(k, x.asnumpy().dtype, x.shape, x.tolist()) for k, x in loaded.items()] == [
            (k, x.asnumpy().dtype, x.shape, x.tolist()) for k, x in arrays.items()
        ]


def test_parameters(tmp_path):
    first, second = nn.Dense(3, in_units=2), nn.Dense(3)
    first.initialize()
    first.save_parameters(tmp_path / "net.safetensors")
    assert (tmp_path / "net.safetensors").read_bytes()[8:].startswith(b'{"weight":{"dtype":"F32","shape":[3,2]')
    second.load_parameters(tmp_path / "net.safetensors")
    assert second.weight.data().tolist() == first.weight.data().tolist()


def test_a_header_as_long_as_the_binary_formats_magic():
    assert nd.load_frombuffer(contents(json.dumps({"x": entry()}).encode().ljust(0x112), bytes(4)))["x"].tolist() == [0]


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        (lambda: [nd.ones(1)], "only named arrays"),
        (lambda: {"__metadata__": nd.ones(1)}, "cannot hold the name"),
        (lambda: {"x": nd.ones((1, 1)).tostype("csr")}, "only dense arrays"),
    ],
)
def test_what_cannot_be_saved_leaves_the_old_file(arrays, message, tmp_path):
    (tmp_path / "x.safetensors").write_text("old")
    with pytest.raises(mx.MXNetError, match=message):
        nd.save(tmp_path / "x.safetensors", arrays())
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize(
    ("damaged", "message"),
    [
        (contents({"x": entry()}, bytes(3)), "needs 4 bytes, but only 3"),
        (contents({"x": entry()}, bytes(5)), "1 bytes follow"),
        (contents({"x": entry()})[:20], "header needs"),
        (contents({"x": entry(shape=[2**40], span=[0, 2**42])}), "needs 4,398,046,511,104 bytes"),
        (contents({"x": entry(), "y": entry()}, bytes(8)), "claims the bytes"),
        (contents({"x": entry(shape=[-1])}), "malformed"),
        (contents({"x": entry("F8_E4M3")}), "'F8_E4M3', which MXNet lacks"),
        (contents(b'{"x":' + b"[" * 100_000), "malformed"),
        (contents(b'{"x":1,"x":2}'), "malformed"),
        (struct.pack("<Q", 2**31) + b"{", "over 100,000,000"),
    ],
    ids=range(10),
)
def test_a_damaged_file_is_named(damaged, message, tmp_path):
    (tmp_path / "x.safetensors").write_bytes(damaged)
    with pytest.raises(mx.MXNetError, match=f"x.safetensors.*{message}"):
        nd.load(tmp_path / "x.safetensors")


def test_any_changed_byte_is_read_or_refused():
    whole, refusals = (DATA / "library.safetensors").read_bytes(), 0
    for place in range(len(whole)):
        try:
            nd.load_frombuffer(whole[:place] + np.random.bytes(1) + whole[place + 1 :])
        except mx.MXNetError:
            refusals += 1
    assert refusals > len(whole) / 2
