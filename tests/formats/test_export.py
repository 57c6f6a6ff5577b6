"""What a real MXNet needs of an exported model. With MXNET_PYTHON or MXNET2_PYTHON set, it runs each one too."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
from gluonic import gluon, nd, sym
from gluonic._graph.portability import UNKNOWN_OPERATORS
from gluonic._operators.registry import OPERATORS, load_numpy_operators

PYTHONS = {1: os.environ.get("MXNET_PYTHON"), 2: os.environ.get("MXNET2_PYTHON")}
SHAPE = 3, 4


class Calling(gluon.HybridBlock):
    def __init__(self, function):
        super().__init__()
        self.function, self.dense, self.norm = (
            function,
            gluon.nn.Dense(2, in_units=4),
            gluon.nn.LayerNorm(in_channels=4),
        )
        self.groups = gluon.nn.GroupNorm(2, in_channels=4)

    def forward(self, x, y):
        return self.function(self, x, y)


def joined(x, y):
    return nd.concat(x, y, dim=0) if type(x) is nd.NDArray else mx.np.concatenate([x, y])


def chosen(x, y):
    return (nd if type(x) is nd.NDArray else mx.np).where(y > 1, x, y)


# By name: a function, the dtypes of its two inputs, and how many casts it takes.
CASES = {
    "broadcast": (lambda net, x, y: x * y[0] + x[:, 1:2] / (y[-1, 2] + 1), "float32 float32", 0),
    "add": (lambda net, x, y: x + y - x, "int32 float32", 1),
    "power": (lambda net, x, y: x**y, "float16 float32", 1),
    "compare": (lambda net, x, y: (x > y) * y, "uint8 float64", None),
    "concat": (lambda net, x, y: joined(x, y), "float16 float64", 1),
    "where": (lambda net, x, y: chosen(x, y), "int32 float32", 1),
    "dense": (lambda net, x, y: net.dense(x) + net.dense(y), "float64 float16", 4),
    "layer norm": (lambda net, x, y: net.norm(x) + y, "float16 float16", 2),
    "loss": (lambda net, x, y: gluon.loss.HuberLoss()(x, y), "float32 float32", None),
    "rows": (lambda net, x, y: x[y] + x[:, y - 2].sum(), "float32 int32", 0),
}


def exported(folder, name, function, dtypes, api, is_np):
    mx.set_api(api)
    with mx.np_shape(is_np), mx.util.np_array(is_np):
        net = Calling(function)
        net.initialize(mx.init.Normal(1))
        net.hybridize()
        inputs = [nd.array(np.random.uniform(0, 3, SHAPE), dtype=dtype) for dtype in dtypes.split()]
        result = net(*(x.as_np_ndarray() if is_np else x for x in inputs))
        for number, x in enumerate(inputs):
            np.save(folder / f"{name}-data{number}.npy", x.asnumpy())
        return net.export(folder / name), inputs, result.asnumpy()


def operators_in(path):
    return [node["op"] for node in json.loads(Path(path).read_text())["nodes"]]


@pytest.mark.parametrize(("api", "is_np"), [(1, False), (2, True)])
@pytest.mark.parametrize("name", CASES)
def test_casts_and_broadcasts_are_spelled_out(tmp_path, name, api, is_np):
    function, dtypes, casts = CASES[name]
    (symbol_file, params_file), inputs, wanted = exported(tmp_path, name, function, dtypes, api, is_np)
    operators = operators_in(symbol_file)
    assert casts in (None, operators.count("Cast")) and not any(name.startswith("elemwise") for name in operators)
    got = gluon.SymbolBlock.imports(symbol_file, ["data0", "data1"], params_file)(*inputs).asnumpy()
    assert got.dtype == wanted.dtype
    np.testing.assert_allclose(got, wanted, rtol=1e-6)


IN_MXNET = """
import sys, numpy as np, mxnet as mx
mx.set_np_shape(sys.argv[1] == "True")
for name in sys.argv[2:]:
    saved = mx.npx.load(f"{name}-0000.params") if mx.__version__ > "2" else mx.nd.load(f"{name}-0000.params")
    arrays = {key[4:]: value.as_nd_ndarray() for key, value in (saved or {}).items()}
    for key in ("data0", "data1"):
        data = np.load(f"{name}-{key}.npy")
        arrays[key] = mx.nd.array(data, dtype=data.dtype)
    net = mx.sym.load(f"{name}-symbol.json")
    np.save(f"{name}-result.npy", mx.nd.CachedOp(net)(*map(arrays.get, net.list_inputs())).asnumpy())
"""


@pytest.mark.parametrize(("api", "is_np"), [(1, False), (1, True), (2, True)])
def test_mxnet_runs_the_exports(tmp_path, api, is_np):
    if not PYTHONS[api]:
        pytest.skip("no real MXNet is named")
    wanted = {name: exported(tmp_path, name, *case[:2], api, is_np)[2] for name, case in CASES.items()}
    environment = {key: value for key, value in os.environ.items() if key != "PYTHONPATH"}
    subprocess.run([PYTHONS[api], "-c", IN_MXNET, str(is_np), *CASES], cwd=tmp_path, env=environment, check=True)
    for name, result in wanted.items():
        got = np.load(tmp_path / f"{name}-result.npy")
        assert got.dtype == result.dtype, name
        np.testing.assert_allclose(got, result, rtol=2e-3 if got.dtype == np.float16 else 1e-5, atol=1e-6, err_msg=name)


@pytest.mark.parametrize(
    ("api", "function", "words"),
    [
        (1, lambda net, x, y: mx.np.fmax(x, mx.np.triu(y)), r"1\.9\.1 lacks _npi_fmax \(in .*_npi_triu.*GLUONIC_API=2"),
        (1, lambda net, x, y: mx.npx.activation(x + y, act_type="mish"), "Activation with act_type=mish"),
        (1, lambda net, x, y: (x + y).astype("uint16"), "Cast with dtype=uint16"),
        (1, lambda net, x, y: net.groups(x + y), "GroupNorm with a gamma for each channel"),
        (2, lambda net, x, y: mx.np.cumprod(x + y), r"2\.0 lacks _npi_cumprod \(in '\w+'\)\.$"),
    ],
)
def test_what_mxnet_cannot_read_is_named_and_still_saved(tmp_path, api, function, words):
    with pytest.warns(UserWarning, match=f"net-symbol.json.*{words}"):
        files, inputs, wanted = exported(tmp_path, "net", function, "float32 float32", api, True)
    got = gluon.SymbolBlock.imports(files[0], ["data0", "data1"], files[1])(*inputs)
    np.testing.assert_array_equal(got.asnumpy(), wanted)


@pytest.mark.parametrize(("api", "name"), [(1, "_sample_multinomial"), (2, "_sample_categorical")])
def test_an_operator_is_saved_under_its_generations_name(tmp_path, api, name):
    mx.set_api(api)
    x = sym.var("x")
    sym.Group([sym.sample_categorical(x), sym.sample_multinomial(x)]).save(tmp_path / "net.json")
    assert operators_in(tmp_path / "net.json") == ["null", name, name]


def test_the_lists_of_unknown_operators_are_current():
    load_numpy_operators()
    names = {operator.name for operator in OPERATORS.values()}
    own = {name for name in names if name.startswith("_gluonic")}
    assert all(own <= unknown <= names for unknown in UNKNOWN_OPERATORS.values())
