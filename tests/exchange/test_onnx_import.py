"""Models that gluonic did not write, beside ONNX Runtime and ONNX's own test cases."""

import warnings

import numpy as np
import onnx
import pytest
from onnx import numpy_helper, parser
from runtimes import assert_agree, draw, in_gluonic, in_onnx_runtime

import gluonic as mx
from gluonic import autograd, nd


def saved(folder, text, opset=17, **weights):
    model = parser.parse_model(f'<ir_version: 8, opset_import: ["": {opset}]> graph {text}')
    model.graph.initializer.extend(numpy_helper.from_array(np.asarray(x), name) for name, x in weights.items())
    onnx.save(model, folder / "model.onnx")
    return folder / "model.onnx"


IMAGES = "(float[n, 2, h, w] x) => (float[?, ?, ?, ?] y)"
LAYERS = [
    'y = Conv <auto_pad = "SAME_LOWER", strides = [2, 2]> (x, kernel)',
    "y = Conv <pads = [0, 1, 2, 0], dilations = [2, 1]> (x, kernel)",
    "y = ConvTranspose <pads = [0, 1, 1, 0], strides = [2, 2]> (x, kernel)",
    "y = MaxPool <kernel_shape = [2, 2], strides = [3, 3], ceil_mode = 1> (x)",
    "y = MaxPool <kernel_shape = [2, 3], dilations = [2, 1], pads = [1, 0, 0, 1]> (x)",
    'y = AveragePool <kernel_shape = [3, 3], strides = [2, 2], auto_pad = "SAME_UPPER"> (x)',
    'y = Resize <mode = "cubic"> (x, "", scales)',
    'y = Resize <mode = "linear"> (x, "", scales)',
    'y = Resize (x, "", scales)',
    'y = Pad <mode = "reflect"> (x, pads)',
    "y = HardSwish (x)",  # by ONNX's definition of it
    "s = Shape (x) \n half = Div (s, two) \n y = Slice (x, half, s)",
    "s = Shape <start = 3> (x) \n f = Cast <to = 1> (s) \n root = Sqrt (f) \n y = Div (x, root)",
    "s = Shape <end = 1> (x) \n t = Concat <axis = 0> (s, rest) \n y = Reshape (x, t)",
]


@pytest.mark.parametrize("nodes", LAYERS)
def test_a_layer_at_sizes_that_the_file_leaves_open(nodes, tmp_path):
    constants = {"scales": np.float32([1, 1, 1.5, 0.75]), "pads": [0, 0, 2, -1, 0, 0, 1, 2], "rest": [1, -1, 2]}
    path = saved(tmp_path, f"{IMAGES} {{ {nodes} }}", kernel=draw(2, 2, 3, 3), two=2, **constants)
    symbol, arguments, _ = mx.onnx.import_model(path)
    symbol = mx.sym.load_json(symbol.tojson())
    for x in draw(1, 2, 8, 8), draw(3, 2, 9, 12):
        assert_agree(in_gluonic(lambda x: symbol.eval(x=x, **arguments), x), in_onnx_runtime(path, x))


@pytest.mark.parametrize(
    ("cell", "gates"),
    [
        ('LSTM <hidden_size = 3, direction = "reverse">', 4),
        ("GRU <hidden_size = 3>", 3),
        ("GRU <hidden_size = 3, linear_before_reset = 1>", 3),
        ('RNN <hidden_size = 3, activations = ["Relu"]>', 1),
    ],
)
def test_recurrent_layers(cell, gates, tmp_path):
    text = f"(float[t, n, 2] x) => (float[t, 1, n, 3] y, float[1, n, 3] h) {{ y, h = {cell} (x, w, r, b) }}"
    path = saved(tmp_path, text, w=draw(1, 3 * gates, 2), r=draw(1, 3 * gates, 3), b=draw(1, 6 * gates))
    x = draw(5, 4, 2)
    assert_agree(in_gluonic(mx.onnx.import_to_gluon(path), x), in_onnx_runtime(path, x))


def test_layers_become_mxnets_own_and_can_be_trained(tmp_path):
    text = """(float[n, 2, 4, 4] x) => (float[n, 3] y) {
        c = Conv (x, kernel)
        variance = Identity (gamma)
        normal = BatchNormalization (c, gamma, beta, mean, variance)
        flat = Flatten (normal)
        [classifier] y = Gemm <transB = 1> (flat, weight)
    }"""
    vectors = {"gamma": np.ones(2, np.float32), "beta": draw(2), "mean": draw(2)}
    path = saved(tmp_path, text, 11, kernel=draw(2, 2, 3, 3), weight=draw(3, 8), **vectors)
    symbol, arguments, states = mx.contrib.onnx.import_model(path)
    assert (list(arguments), list(states)) == (["kernel", "gamma", "beta", "weight"], ["mean", "variance"])
    assert all(f'"{op}"' in symbol.tojson() for op in ("Convolution", "BatchNorm", "Flatten", "FullyConnected"))
    assert symbol.name == "y"
    net = mx.contrib.onnx.import_to_gluon(path, mx.cpu())
    with autograd.record():
        loss = net(nd.array(draw(4, 2, 4, 4))).square().sum()
    loss.backward()
    assert all(net.params[name].grad().asnumpy().any() for name in arguments)


def test_all_offending_operators_are_listed(tmp_path):
    text = """(float[2, 4, 1] x, int64[2] shape) => (float[?] y, float[?, ?] z) {
        spectrum = DFT (x)
        again = Relu (spectrum)
        y = com.example.Mystery (again)
        z = Reshape (x, shape)
    }"""
    with pytest.raises(mx.MXNetError) as caught:
        mx.onnx.import_model(saved(tmp_path, text))
    assert str(caught.value).splitlines()[1:] == [
        "  DFT ('spectrum'): gluonic has nothing like it.",
        "  Mystery ('y'): gluonic has nothing like it.",
        "  Reshape ('z'): its shape must follow from constants and shapes.",
    ]


@pytest.mark.parametrize(
    ("contents", "message"),
    [
        (b"", "holds no whole graph"),
        (b"<!DOCTYPE html>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1", "Git LFS pointer"),
        (b'{"nodes": []}', "it is JSON"),
        (None, "No such file"),
    ],
)
def test_other_files_are_named(contents, message, tmp_path):
    if contents is not None:
        (tmp_path / "model.onnx").write_bytes(contents)
    with pytest.raises(mx.MXNetError, match=f"model.onnx.*{message}"):
        mx.onnx.import_model(tmp_path / "model.onnx")


def test_a_damaged_file_loads_or_is_refused(tmp_path):
    path = saved(tmp_path, f"{IMAGES} {{ {LAYERS[1]} }}", kernel=draw(2, 2, 1, 1))
    whole, refusals = path.read_bytes(), 0
    for place in range(len(whole)):
        for contents in whole[:place], whole[:place] + np.random.bytes(1) + whole[place + 1 :]:
            path.write_bytes(contents)
            try:
                mx.onnx.import_model(path)
            except mx.MXNetError:
                refusals += 1
    assert len(whole) <= refusals < 2 * len(whole)


# Cases that import, but give other results: MXNet's remainder of x / 0 is 0, and it has no maximum of nothing.
DIFFERENT = (
    "bernoulli",  # random
    "3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",  # ONNX Runtime disagrees with it too
    "mod_float_edge_cases",
    "max_empty_set",
    "min_empty_set",
    "log_sum_exp_empty_set",
)


def result_of_case(case, path):
    """Import a case. If an input must be constant, as a shape must, make weights of all but the first, or of all."""
    inputs, outputs = ([numpy_helper.to_array(x) if hasattr(x, "dims") else x for x in xs] for xs in case.data_sets[0])
    for fed in len(inputs), 1, 0:
        model = onnx.ModelProto.FromString(case.model.SerializeToString())
        for value, array in list(zip(model.graph.input, inputs, strict=True))[fed:]:
            model.graph.initializer.append(numpy_helper.from_array(np.asarray(array), value.name))
        onnx.save(model, path)
        try:
            symbol, arguments, states = mx.onnx.import_model(path)
        except mx.MXNetError as error:
            if "must follow from constants" in str(error):
                continue
            break
        pairs = zip(model.graph.input, map(np.asarray, inputs), strict=True)
        given = {value.name: nd.array(x, dtype=x.dtype) for value, x in pairs} | arguments | states
        groups = ({name: given[name] for name in x} for x in (symbol.list_arguments(), symbol.list_auxiliary_states()))
        return symbol.bind(mx.cpu(), next(groups), grad_req="null", aux_states=next(groups)).forward(), outputs
    return None


@pytest.mark.full
def test_onnxs_own_cases_are_refused_or_right(tmp_path):
    from onnx.backend.test.case.node import collect_testcases

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        cases = [case for case in collect_testcases(None) if "expanded" not in case.name]
    right = 0
    for case in cases:
        if not any(word in case.name for word in DIFFERENT) and (pair := result_of_case(case, tmp_path / "model.onnx")):
            for got, wanted in zip(pair[0], map(np.asarray, pair[1]), strict=True):
                assert (got.shape, got.asnumpy().dtype) == (wanted.shape, wanted.dtype), case.name
                tolerance = {"rtol": 1e-3 if wanted.itemsize > 2 else 2e-2, "atol": 1e-5, "err_msg": case.name}
                np.testing.assert_allclose(got.asnumpy().astype(float), wanted.astype(float), **tolerance)
            right += 1
    print(f"{right} of {len(cases)} cases")
    assert right > 0.65 * len(cases)
