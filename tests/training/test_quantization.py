"""Converting models to 8 bits."""

import numpy as np
import pytest

import gluonic as mx
from gluonic import gluon, nd, sym
from gluonic.contrib import quantization
from gluonic.gluon import nn

DRAWS = np.random.default_rng(0)
IMAGES = DRAWS.standard_normal((16, 3, 12, 12), np.float32)


class Residual(nn.HybridBlock):
    def __init__(self):
        super().__init__()
        self.main, self.side, self.norm = nn.Conv2D(8, 3, padding=1, prefix="main_"), nn.Conv2D(8, 1), nn.BatchNorm()

    def hybrid_forward(self, F, x):
        return F.relu(self.norm(self.main(x)) + self.side(x))


@pytest.fixture
def net():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(8, 3, activation="relu", prefix="first_"), Residual(), nn.Conv2D(8, 3, groups=8, prefix="thin_"))
    net.add(nn.Dense(5, prefix="head_"))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    net(nd.array(IMAGES))
    for name, parameter in net.collect_params().items():
        if not name.endswith("weight"):
            parameter.set_data(nd.random.uniform(0.2, 1, parameter.shape))
    return net


@pytest.fixture
def model(net, tmp_path):
    net.export(tmp_path / "net")
    return mx.model.load_checkpoint(str(tmp_path / "net"), 0)


def error(got, net):
    wanted = net(nd.array(IMAGES)).asnumpy()
    return np.abs(got.asnumpy() - wanted).max() / np.abs(wanted).max()


def run(symbol, arg_params, aux_params, monitor=None):
    executor = symbol.bind(mx.cpu(), {**arg_params, "data": nd.array(IMAGES)}, aux_states=aux_params, grad_req="null")
    if monitor:
        executor.set_monitor_callback(monitor, monitor_all=True)
    return executor.forward()[0]


def quantized_layers(symbol):
    names = symbol.get_internals().list_outputs()
    return [name.split("_")[1] for name in names if name.startswith("quantized_") and name.endswith("_min_output")]


def ranges(symbol):
    found = ((name, attrs) for name, attrs in symbol.attr_dict().items() if "min_calib_range" in attrs)
    return {name: (float(attrs["min_calib_range"]), float(attrs["max_calib_range"])) for name, attrs in found}


@pytest.mark.parametrize("mode", ["none", "naive", "entropy"])
@pytest.mark.parametrize("granularity", ["tensor-wise", "channel-wise"])
def test_a_block_keeps_its_results_through_a_file(net, mode, granularity, tmp_path):
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(IMAGES, np.zeros(16)), 8)
    quantized = quantization.quantize_net(net, calib_data=loader, calib_mode=mode, quantize_granularity=granularity)
    got = quantized(nd.array(IMAGES))
    assert 0 < error(got, net) < (0.05 if mode == "entropy" else 0.03)  # which clips the largest values
    weights = [each.data() for name, each in quantized.collect_params().items() if name.endswith("weight_quantize")]
    assert [weight.dtype for weight in weights] == [np.int8] * 5
    files = quantized.export(tmp_path / "int8")
    assert gluon.SymbolBlock.imports(files[0], "data", files[1])(nd.array(IMAGES)).tolist() == got.tolist()


def test_a_model_is_calibrated_on_the_examples_asked_for(net, model):
    data = mx.io.NDArrayIter(np.concatenate([IMAGES, 50 * IMAGES]), np.zeros(32), 8)
    quantized = quantization.quantize_model(*model, calib_mode="naive", calib_data=data, num_calib_examples=16)
    assert error(run(*quantized), net) < 0.03
    assert len(ranges(quantized[0])) == 2  # the two branches share theirs
    assert {"first", "thin"}.isdisjoint(quantized_layers(quantized[0]))  # which would gain no time
    assert {"first_weight", "main_weight_quantize"} <= quantized[1].keys() and "main_weight" not in quantized[1]
    everything = quantization.quantize_model(*model, calib_mode="naive", calib_data=data)
    assert error(run(*everything), net) > 2 * error(run(*quantized), net)


def test_a_module_binds_a_quantized_model(net, model):
    symbol, *parameters = quantization.quantize_model(*model, calib_mode="none", quantize_mode="full")
    module = mx.mod.Module(symbol, label_names=None)
    module.bind([("data", IMAGES.shape)], for_training=False)
    module.set_params(*parameters)
    assert error(module.predict(mx.io.NDArrayIter(IMAGES, batch_size=16)), net) < 0.03


def test_layers_are_excluded_by_name_pattern_and_operator(net):
    def layers(**exclusions):
        return quantized_layers(quantization.quantize_net(net, data_shapes=[IMAGES.shape], **exclusions)._symbol)

    assert {"first", "main", "thin", "head"} <= set(layers())
    assert {"first", "main", "thin"}.isdisjoint(layers(exclude_layers=["first_fwd"], exclude_layers_match=["in_"]))
    assert layers(exclude_operators=["Convolution"]) == ["head"]


def test_calibration_in_two_steps(net, model):
    symbol, _, _, collector = quantization.quantize_graph(*model, calib_mode="naive", quantized_dtype="auto")
    with pytest.raises(ValueError, match="no range for first_fwd_data"):
        quantization.calib_graph(symbol, *model[1:], collector)
    run(*model, monitor=collector.collect)
    calibrated = quantization.calib_graph(symbol, *model[1:], collector)
    assert ranges(calibrated[0])["first_fwd_data_quantize"] == pytest.approx((IMAGES.min(), IMAGES.max()))
    assert error(run(*calibrated), net) < 0.03
    assert ranges(symbol) == {}


def test_a_users_collector_sets_the_ranges(net):
    class Fixed(quantization.CalibrationCollector):
        def collect(self, name, op_name, arr):
            self.min_max_dict[name] = -5, 5

    options = {"calib_data": [IMAGES], "calib_mode": "custom", "LayerOutputCollector": Fixed()}
    assert set(ranges(quantization.quantize_net(net, **options)._symbol).values()) == {(-5, 5)}


def test_entropy_clips_outliers_however_late_they_come():
    values = [np.abs(DRAWS.standard_normal((200, 500))) * scale for scale in (0.01, 1, 1)]
    values[2][0, 0] = 300
    graph = sym.FullyConnected(sym.var("data"), num_hidden=1, no_bias=True, name="dense")
    quantized = quantization.quantize_model(graph, {"dense_weight": nd.ones((1, 500))}, {}, calib_data=values)
    assert 3 < ranges(quantized[0])["dense_data_quantize"][1] < 30


def test_a_growing_histogram_loses_nothing_and_stays_small():
    histogram = *np.histogram([-1, 0.5], 101, (-1, 1)), -1, 0.5, 1
    for value in (3, 2, 1e4, 1e12):
        histogram = quantization.combine_histogram(histogram, np.array([value]), value, value, value)
    counts, edges, *ends = histogram
    assert (counts.sum(), len(counts) % 2, ends[:2], edges[-1]) == (6, 1, [-1, 1e12], ends[2])
    assert len(counts) < 40000


def test_api_2_has_its_own_order_of_arguments(net, model):
    mx.set_api(2)
    try:
        quantized = quantization.quantize_net(net, "auto", "full", "channel-wise", calib_data=[IMAGES])
        assert isinstance(quantized(mx.np.array(IMAGES)), mx.np.ndarray)
        assert {each.shape for name, each in quantized.collect_params().items() if "_max" in name} == {(8,), (5,)}
        symbol, *_ = quantization.quantize_model(*model, ["data"], mx.cpu(), ["head_fwd"], None, "none")
        assert "head" not in quantized_layers(symbol)
        symbol, *_, collector = quantization.quantize_graph(*model, calib_mode="naive")
        block = gluon.SymbolBlock(model[0], sym.var("data"))
        block.load_dict(model[1] | model[2])
        block.register_op_hook(collector.collect, monitor_all=True)
        block(mx.np.array(IMAGES))
        assert len(ranges(quantization.calib_graph(symbol, *model[1:], collector)[0])) == 4
    finally:
        mx.set_api(1)


def test_uint8_warns_of_negative_inputs(net):
    with pytest.warns(UserWarning, match="negative values of (first|head)_fwd_data"):
        quantization.quantize_net(net, "uint8", calib_data=[IMAGES], calib_mode="naive")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({}, "at least one batch"),
        ({"calib_mode": "kl"}, "calib_mode is 'kl'"),
        ({"calib_mode": "custom"}, "go together"),
        ({"excluded_sym_names": ["nothing"]}, "cannot exclude nothing"),
        ({"excluded_op_names": ["Conv"]}, "no operator named 'Conv'"),
        ({"calib_data": [IMAGES], "data_names": ["x"]}, "no array for data"),
        ({"calib_data": [IMAGES * np.inf]}, "NaN or infinity in"),
    ],
)
def test_mistakes_are_named(model, options, cause):
    with pytest.raises(mx.MXNetError, match=cause):
        quantization.quantize_model(*model, **options)
