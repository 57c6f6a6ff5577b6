"""What the records' small cases cannot show: large sizes, odd data, and the deduction of shapes."""

import numpy as np
import pytest
import records_detection
import records_layers
import records_resampling

import gluonic as mx
from gluonic import autograd, nd, sym

RNG = np.random.default_rng(0)


def drawn(*shapes):
    return [nd.array(RNG.uniform(-0.5, 0.5, shape)) for shape in shapes]


def with_gradients(function, arrays):
    for array in arrays:
        array.attach_grad()
    with autograd.record():
        out = function(*arrays)
    out.backward(nd.sin(nd.arange(out.size)).reshape(out.shape).astype(out.dtype))
    return [x.asnumpy() for x in (out, *(array.grad for array in arrays))]


def assert_agree(first, second, arrays, tolerance):
    """The second function runs in float64."""
    wanted = with_gradients(second, [array.astype(float) for array in arrays])
    for a, b in zip(with_gradients(first, arrays), wanted, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * abs(b).max())


def test_a_wide_lstm_equals_the_unrolled_one():
    units, how = 150, {"mode": "lstm", "state_size": 150, "num_layers": 1}
    x, weights, *states = drawn((4, 19, 5), 4 * units * (units + 7), (1, 19, units), (1, 19, units))
    unrolled = {"lstm_state_clip_min": -99, "lstm_state_clip_max": 99}
    assert_agree(
        lambda *a: nd.RNN(*a, **how), lambda *a: nd.RNN(*a, **how, **unrolled), [x, weights / 4, *states], 1e-5
    )


@pytest.mark.parametrize("shape", [(700, 33), (3, 5000)])
def test_fused_layer_norm_equals_the_composite(shape):
    x, *parameters = drawn(shape, shape[1], shape[1])
    assert_agree(nd.LayerNorm, lambda *a: nd.LayerNorm(*a, output_mean_var=True)[0], [x + 3, *parameters], 1e-5)


def test_a_large_resize_has_the_transposed_gradient():
    (x,) = drawn((1, 40, 50, 60))
    out, gradient = with_gradients(lambda x: nd.contrib.BilinearResize2D(x, height=90, width=70), [x])
    rows, columns = (records_resampling.tents(np.linspace(0, old - 1, new), old) for old, new in ((50, 90), (60, 70)))
    np.testing.assert_allclose(out, rows @ x.asnumpy() @ columns.T, atol=1e-6)
    np.testing.assert_allclose(gradient, rows.T @ np.sin(np.arange(out.size)).reshape(out.shape) @ columns, atol=1e-5)


def test_suppression_among_many_boxes():
    rows = RNG.uniform(0, 1, (2, 150, 6))
    rows[..., 0], how = rows[..., 0].round(), {"id_index": 0, "in_format": "center", "overlap_thresh": 0.3}
    got = nd.contrib.box_nms(nd.array(rows, dtype=float), **how)
    np.testing.assert_array_equal(got.asnumpy(), records_detection.box_nms(rows, **how))


def test_rnn_drops_out_between_layers_only():
    x, one, two, state = drawn((3, 2, 4), 40, 80, (2, 2, 4))
    how = {"mode": "rnn_tanh", "state_size": 4}
    with autograd.train_mode():
        alone = [nd.RNN(x, one, state[:1], num_layers=1, p=p, **how).asnumpy() for p in (0, 1)]
        cut_off = [nd.RNN(data, two, state, num_layers=2, p=1, **how).asnumpy() for data in (x, 2 * x)]
    np.testing.assert_array_equal(*alone)
    np.testing.assert_array_equal(*cut_off)


def test_nan_in_the_padding_reaches_nothing():
    x, weights, state = drawn((3, 1, 4), 120, (1, 1, 4))
    x[2], length = np.nan, nd.array([2])
    how = {"mode": "gru", "state_size": 4, "num_layers": 1, "use_sequence_length": True}
    results = with_gradients(lambda x, weights: nd.RNN(x, weights, state, length, **how), [x, weights])
    results += with_gradients(lambda x: nd.ctc_loss(x, nd.array([[1]]), length, use_data_lengths=True), [x])
    assert all(np.isfinite(result).all() for result in results)


def test_ctc_of_a_long_sequence_does_not_underflow():
    loss = nd.ctc_loss(nd.zeros((2000, 1, 5)), nd.array([[3]]))
    assert loss.asscalar() == pytest.approx(2000 * np.log(5) - np.log(2000 * 2001 / 2), rel=1e-6)


@pytest.mark.parametrize(
    "call",
    [
        lambda: nd.ctc_loss(nd.ones((3, 2, 4)), nd.array([[4], [1]])),
        lambda: nd.contrib.index_copy(nd.ones((2, 2)), nd.array([-1]), nd.ones((1, 2))),
        lambda: nd.contrib.count_sketch(nd.ones((1, 2)), nd.array([0, 3]), nd.ones(2), out_dim=3),
    ],
)
def test_an_index_out_of_range_is_an_error(call):
    with pytest.raises(mx.MXNetError, match=r"outside|out of range"):
        call().asnumpy()


@pytest.mark.parametrize("odd", [np.nan, np.inf, -1e30, 1e30])
def test_absurd_regions_read_nothing(odd):
    images, rois = nd.ones((1, 4, 3, 3)), nd.array([[odd, 0, 0, 2, 2], [1, 0, 0, 2, 2], [0, odd, odd, odd, odd]])
    for pooled in (
        nd.ROIPooling(images, rois, (2, 2), 1),
        nd.contrib.ROIAlign(images, rois, (2, 2), 1),
        nd.contrib.ROIAlign(images, rois[1:], (2, 2), 1, position_sensitive=True),
        nd.contrib.PSROIPooling(images, rois[1:], 1, 1, 2),
    ):
        assert not pooled.asnumpy().any()


def test_pooling_to_an_output_size():
    (x,) = drawn((2, 5, 7, 3))
    got = nd.Pooling(x, pool_type="avg", output_size=(2, 3), layout="NHWC").asnumpy()
    wanted = records_resampling.adaptive_pooling(x.asnumpy().transpose(0, 3, 1, 2), (2, 3))
    np.testing.assert_allclose(got, wanted.transpose(0, 2, 3, 1), atol=1e-6)


def test_a_matrix_of_slopes_covers_samples_and_channels():
    gamma = nd.array([[1, 2, 3], [4, 5, 6]])
    out = nd.LeakyReLU(-nd.ones((2, 3, 2, 3)), gamma, act_type="prelu")
    np.testing.assert_array_equal(out.asnumpy()[..., 1, 2], -gamma.asnumpy())


@pytest.mark.parametrize(
    ("name", "attrs", "shapes"),
    [
        ("SoftmaxOutput", {"multi_output": True}, [(2, 30)]),
        ("SoftmaxOutput", {"preserve_shape": True}, [(2, 4, 5)]),
        ("LinearRegressionOutput", {}, [(2, 4, 5, 6)]),
        ("GroupNorm", {"num_groups": 2}, [(2,), (2,)]),
        ("UpSampling", {"scale": 3, "sample_type": "bilinear", "num_filter": 4}, [(4, 1, 5, 5)]),
        ("UpSampling", {"scale": 3, "sample_type": "nearest"}, []),
        ("Deconvolution", {"kernel": (2, 3), "num_filter": 6, "num_group": 2}, [(4, 3, 2, 3)]),
        ("SpatialTransformer", {**records_resampling.AFFINE, "sampler_type": "bilinear"}, [(2, 6)]),
    ],
)
def test_deduced_shapes(name, attrs, shapes):
    symbol = sym.load_json(getattr(sym, name)(sym.var("data"), **attrs).tojson())
    assert symbol.infer_shape(data=(2, 4, 5, 6))[0][1:] == shapes


def test_rnn_deduces_its_parameters_and_states():
    symbol = sym.RNN(sym.var("data"), mode="lstm", state_size=3, num_layers=2, bidirectional=True)
    assert symbol.infer_shape(data=(3, 2, 2))[0] == list(records_layers.rnn_case("lstm", 2, bidirectional=True).inputs)
