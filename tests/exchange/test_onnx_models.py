"""Whole networks: to ONNX, run there, and back."""

import numpy as np
import onnx
import pytest
from runtimes import assert_agree, draw, in_gluonic, in_onnx_runtime, operators_of

import gluonic as mx
from gluonic import gluon, nd, npx, sym
from gluonic.gluon import nn
from gluonic.gluon.model_zoo import vision

FAMILIES = """alexnet densenet121 inceptionv3 mobilenet1.0 mobilenetv2_1.0 resnet18_v1 resnet50_v1 resnet18_v2
    resnet50_v2 squeezenet1.0 vgg11 vgg11_bn"""


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model.onnx"


def export_block(net, path, arrays, **options):
    net.initialize(mx.init.Xavier(magnitude=4))
    net.hybridize()
    in_gluonic(net, *arrays)
    for name, parameter in net.collect_params().items():  # so that no term is 0 or 1
        if name.endswith(("bias", "beta", "gamma", "running_mean", "running_var")):
            parameter.set_data(parameter.data() + nd.random.uniform(-0.2, 0.2, parameter.shape))
    net.export(path.with_name("net"))
    files = path.with_name("net-symbol.json"), path.with_name("net-0000.params")
    assert mx.onnx.export_model(*files, [x.shape for x in arrays], [x.dtype for x in arrays], path, **options) == path


def assert_round_trip(function, path, *arrays):
    expected = in_gluonic(function, *arrays)
    assert_agree(in_onnx_runtime(path, *arrays), expected)
    assert_agree(in_gluonic(mx.onnx.import_to_gluon(path), *arrays), expected)


def as_block(symbol, *inputs):
    return gluon.SymbolBlock(symbol, [sym.var(name) for name in inputs])


@pytest.mark.parametrize(
    "name", ["squeezenet1.1", "mobilenetv2_0.25", *(pytest.param(x, marks=pytest.mark.full) for x in FAMILIES.split())]
)
def test_zoo(name, path):
    side = 299 if name == "inceptionv3" else 224
    net = vision.get_model(name)
    export_block(net, path, [draw(1, 3, side, side)], dynamic=True)
    assert_round_trip(net, path, draw(2, 3, side, side))
    layers = "Conv BatchNormalization Relu Clip Add Concat MaxPool AveragePool GlobalAveragePool Flatten Gemm"
    assert set(operators_of(path)) <= set(layers.split())


@pytest.mark.parametrize("layer", [gluon.rnn.LSTM, gluon.rnn.GRU, gluon.rnn.RNN])
def test_recurrent_layers_stay_whole_and_take_any_length(layer, path):
    net = nn.HybridSequential()
    net.add(nn.Embedding(20, 6), layer(7, 2, bidirectional=True, layout="NTC"), nn.Dense(4, flatten=False))
    export_block(net, path, [np.ones((2, 5), np.int32)], dynamic=True, dynamic_input_shapes=[("batch", "time")])
    assert operators_of(path).count(layer.__name__) == 2
    assert [axis.dim_param for axis in onnx.load(path).graph.output[0].type.tensor_type.shape.dim] == [
        "batch",
        "time",
        "",
    ]
    for shape in (1, 1), (3, 11):
        assert_round_trip(net, path, np.random.randint(20, size=shape, dtype=np.int32))


class Encoder(nn.HybridBlock):
    """A layer of BERT, as GluonNLP writes it."""

    def __init__(self):
        super().__init__()
        self.positions = self.params.get("positions", shape=(40, 16))
        self.qkv, self.mix = nn.Dense(48, flatten=False), nn.Dense(16, flatten=False)
        self.mlp = nn.HybridSequential()
        self.mlp.add(nn.LayerNorm(), nn.Dense(32, flatten=False), nn.GELU(), nn.Dense(16, flatten=False))

    def hybrid_forward(self, F, x, lengths, positions):
        x = F.broadcast_add(x, F.slice_like(positions, x, axes=0).expand_dims(1))
        qkv = self.qkv(x)
        scores = F.contrib.interleaved_matmul_selfatt_qk(qkv, heads=4)
        each_row = F.broadcast_like(F.repeat(lengths, 4).expand_dims(1), scores.sum(2))
        weights = F.softmax(scores, each_row.astype("int32"), use_length=True)
        x = x + self.mix(F.contrib.interleaved_matmul_selfatt_valatt(qkv, weights, heads=4))
        return x + self.mlp(x)


def test_a_transformer_encoder_takes_any_batch_and_length(path):
    net, patterns = Encoder(), [(None, None, 16), (None,)]
    export_block(net, path, [draw(3, 3, 16), np.ones(3, np.float32)], dynamic=True, dynamic_input_shapes=patterns)
    for length, batch in (1, 1), (7, 2), (40, 5):
        assert_round_trip(
            net, path, draw(length, batch, 16), np.random.randint(1, length + 1, batch).astype(np.float32)
        )


class Pyramid(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.down, self.up = nn.Conv2D(4, 3, 2, 1), nn.Conv2DTranspose(3, 4, 2, 1)

    def hybrid_forward(self, F, x):
        small = self.down(x)
        large = F.slice_like(self.up(small), x, axes=(2, 3)) + x
        nearest = F.UpSampling(small, scale=2, sample_type="nearest")
        return F.concat(large.flatten(), nearest.flatten()), F.contrib.BilinearResize2D(small, x, mode="like").mean(2)


def test_height_and_width_vary_apart(path):
    net = Pyramid()
    export_block(net, path, [draw(1, 3, 8, 8)], dynamic=True, dynamic_input_shapes=[(None, 3, None, None)])
    for shape in (1, 3, 8, 8), (2, 3, 5, 12):
        assert_round_trip(net, path, draw(*shape))


def test_a_block_on_np_arrays(path):
    class Attention(nn.HybridBlock):
        def __init__(self):
            super().__init__()
            self.project = nn.Dense(8, flatten=False)

        def forward(self, x):
            heads = npx.reshape(self.project(x), (-2, -2, 2, 4))
            scores = mx.np.einsum("bqhd,bkhd->bhqk", heads, heads)
            weights = npx.masked_softmax(scores, mx.np.tril(mx.np.ones_like(scores)) > 0)
            return mx.np.matmul(weights, heads.swapaxes(1, 2))[:, :, -1], x[:, 1::2].std(axis=1), x.sum()

    mx.set_api(2)
    net, x = Attention(), draw(3, 5, 6)
    net.initialize()
    net.hybridize()
    net(mx.np.array(x[:1]))
    mx.onnx.export_model(*net.export(path.with_name("net")), [(1, 5, 6)], onnx_file_path=path, dynamic=True)
    assert_round_trip(lambda array: net(array.as_np_ndarray()), path, x)


def test_detections(path):
    boxes = sym.contrib.box_nms(sym.var("rows"), 0.3, 0.2, topk=20, id_index=0)
    mx.onnx.export_model(boxes, {}, [(1, 30, 6)], onnx_file_path=path, dynamic=True)
    corners = np.random.rand(3, 30, 2)
    rows = np.dstack([np.random.randint(3, size=(3, 30)), np.random.rand(3, 30), corners, corners + 0.5])
    assert_round_trip(as_block(boxes, "rows"), path, rows.astype(np.float32))


@pytest.mark.parametrize("start", [-100, 0, 100])
def test_control_flow(start, path):
    x, state = sym.var("x"), sym.var("state")
    rows, last = sym.contrib.foreach(lambda row, total: (sym.tanh(row + total), total + row), x, state)
    steps, (grown,) = sym.contrib.while_loop(
        lambda v: v.mean() < 3, lambda v: (v * 2, [v + 1]), [last], max_iterations=6
    )
    chosen = sym.contrib.cond(state.sum() > 1, lambda: grown * 2, lambda: grown - state)
    outputs = sym.Group([rows, steps, chosen])
    patterns = {"x": (None, None), "state": (None,)}
    mx.onnx.export_model(outputs, {}, {"x": (4, 3), "state": (3,)}, "float32", path, False, True, patterns)
    assert {"Scan", "Loop", "If"} <= set(operators_of(path))
    assert_round_trip(as_block(outputs, "x", "state"), path, draw(5, 2) / 4, np.full(2, start, np.float32))


def classifier():
    symbol = sym.SoftmaxOutput(sym.FullyConnected(sym.var("data"), num_hidden=300, name="fc"), name="softmax")
    return symbol, {"arg:fc_weight": nd.array(draw(300, 4)), "fc_bias": nd.array(draw(300))}


@pytest.mark.parametrize("shapes", [[(2, 4)], (2, 4), [(2, 4), (2,)], {"data": (2, 4)}])
def test_a_label_is_no_input(shapes, path):
    mx.contrib.onnx.export_model(*classifier(), input_shape=shapes, input_type=np.float32, onnx_file_path=path)
    assert operators_of(path) == ["Gemm", "Softmax"]
    described = {"input_tensor_data": [("data", (2, 4), 1)], "output_tensor_data": [("softmax", (2, 300))]}
    assert mx.contrib.onnx.get_model_metadata(path) == described


def test_a_large_model_keeps_its_weights_in_a_second_file(path, capsys):
    symbol, parameters = classifier()
    mx.onnx.export_model(
        symbol, [parameters, {}], [(2, 4)], "float32", path, True, run_shape_inference=True, large_model=True
    )
    assert "Gemm(data, fc_weight, fc_bias)" in capsys.readouterr().out
    assert onnx.load(path).graph.value_info and path.stat().st_size < 1000
    assert_round_trip(
        lambda x: nd.softmax(nd.FullyConnected(x, *parameters.values(), num_hidden=300)), path, draw(2, 4)
    )
    path.with_name("model.onnx.data").unlink()
    with pytest.raises(mx.MXNetError, match="its weights must be in a file beside it"):
        mx.onnx.import_model(path)


def test_all_offending_operators_are_listed_and_nothing_is_written(path):
    x = sym.var("x")
    masked = sym.contrib.boolean_mask(sym.gammaln(sym.gammaln(x, name="first")), sym.var("mask"))
    outputs = sym.Group([sym.linalg.potrf(masked), sym.contrib.AdaptiveAvgPooling2D(sym.var("images"), 3)])
    shapes = {"x": (3, 3), "mask": (3,), "images": (1, 1, 6, 6)}
    with pytest.raises(mx.MXNetError) as caught:
        mx.onnx.export_model(outputs, {}, shapes, "float32", path, False, True, shapes | {"images": (1, 1, None, 6)})
    lines = [line.split()[0] for line in str(caught.value).splitlines()[1:]]
    assert lines == ["gammaln", "_contrib_boolean_mask", "_linalg_potrf", "_contrib_AdaptiveAvgPooling2D"]
    assert "'first' and 1 more" in str(caught.value) and not path.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "in_shapes must describe the model's 1 inputs: data"),
        ({"in_shapes": [(2, 5)]}, r"weight has shape \(300, 4\), expected \(300, 5\)"),
        ({"in_shapes": [(None, 4)]}, "Mark the axes that vary in dynamic_input_shapes"),
        ({"in_shapes": [(2, 4)], "dynamic_input_shapes": [(None, 4)]}, "dynamic is not True"),
        ({"in_shapes": [(2, 4)], "dynamic": True, "dynamic_input_shapes": [(None, 5)]}, "does not fit"),
        ({"in_shapes": [(2, 4)], "dynamic": True, "dynamic_input_shapes": [(2, None)]}, "axis 1 of 'data' cannot be"),
    ],
)
def test_bad_arguments(options, message, path):
    with pytest.raises(mx.MXNetError, match=message):
        mx.onnx.export_model(*classifier(), onnx_file_path=path, **options)


@pytest.mark.parametrize("function", [sym.squeeze, sym.diag])
def test_an_operator_that_treats_the_given_size_apart_is_not_made_dynamic(function, path):
    with pytest.raises(mx.MXNetError, match="cannot follow the dynamic axes"):
        mx.onnx.export_model(function(sym.var("x")), {}, [(1, 3)], onnx_file_path=path, dynamic=True)


def test_a_custom_operator_needs_an_equivalent(path):
    @mx.operator.register("scaled_for_onnx")
    class Scaled(mx.operator.CustomOpProp):
        def __init__(self, by):
            super().__init__()

    symbol = sym.Custom(sym.var("x"), op_type="scaled_for_onnx", by=3)
    with pytest.raises(mx.MXNetError, match=r"Custom scaled_for_onnx .* custom_operators"):
        mx.onnx.export_model(symbol, {}, [(2,)], onnx_file_path=path)
    equivalents = {"scaled_for_onnx": lambda x, by: x * float(by)}
    mx.onnx.export_model(symbol, {}, [(2,)], onnx_file_path=path, custom_operators=equivalents)
    assert_round_trip(lambda x: x * 3, path, draw(2))


def test_without_the_package_onnx(run_python):
    program = "import sys, gluonic as mx; sys.modules['onnx'] = None; mx.contrib.onnx.import_model('model.onnx')"
    assert "run `pip install onnx`" in run_python(program, check=False)
