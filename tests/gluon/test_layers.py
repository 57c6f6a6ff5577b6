import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd
from gluonic.gluon import nn

both_modes = pytest.mark.parametrize("hybridize", [False, True])


def ready(block, hybridize=False):
    block.initialize()
    block.hybridize(hybridize)
    return block


@pytest.mark.parametrize("flavour", ["nd", "np"])
@pytest.mark.parametrize(
    ("make", "shapes"),
    [
        (lambda: nn.Dense(3, "relu"), [(2, 2, 3)]),
        (lambda: nn.Conv1D(2, 2, layout="NWC"), [(2, 4, 3)]),
        (lambda: nn.Conv2D(4, 3, padding=1, groups=2, activation="tanh"), [(2, 2, 4, 4)]),
        (nn.BatchNorm, [(4, 3, 2)]),
        (nn.MaxPool2D, [(1, 2, 4, 4)]),
        (nn.GlobalAvgPool3D, [(1, 2, 2, 2, 2)]),
        (nn.Flatten, [(2, 2, 2)]),
        (lambda: nn.HybridLambda("tanh"), [(2,)]),
        (lambda: nn.PReLU(in_channels=3), [(2, 3, 2)]),
        (lambda: nn.Swish(2), [(2, 3)]),
        (nn.BatchNormReLU, [(4, 3)]),
        (nn.SyncBatchNorm, [(4, 3)]),
        (lambda: nn.InstanceNorm(-1), [(2, 3, 2)]),
        (nn.LayerNorm, [(2, 3)]),
        (lambda: nn.GroupNorm(2), [(2, 4, 3)]),
        (lambda: nn.Conv2DTranspose(4, 2, 2, groups=2, layout="NHWC"), [(1, 2, 2, 6)]),
        (lambda: nn.PixelShuffle3D(2), [(1, 8, 1, 2, 1)]),
        (lambda: nn.ModulatedDeformableConvolution(2, 2, offset_weight_initializer="uniform"), [(1, 2, 3, 3)]),
        (gluon.loss.KLDivLoss, [(2, 3), (2, 3)]),
        (lambda: gluon.loss.PoissonNLLLoss(from_logits=False, compute_full=True), [(2, 3), (2, 3)]),
        (gluon.loss.CTCLoss, [(2, 4, 3), (2, 1)]),
        (gluon.loss.TripletLoss, [(2, 3), (2, 3), (2, 3), (2,)]),
        (gluon.loss.CosineEmbeddingLoss, [(2, 3), (2, 3), (2,)]),
        (gluon.loss.SDMLLoss, [(3, 2), (3, 2)]),
        (gluon.loss.L1Loss, [(2, 3), (2, 3)]),
        (gluon.loss.L2Loss, [(3,), (3,)]),
        (lambda: gluon.loss.HuberLoss(0.2), [(2, 3), (2, 3)]),
        (gluon.loss.HingeLoss, [(2, 3), (2, 3)]),
        (gluon.loss.SigmoidBCELoss, [(2, 3), (2, 3), (2, 1), (1, 3)]),
        (gluon.loss.SoftmaxCELoss, [(2, 3), (2,)]),
    ],
)
def test_hybridizing_changes_neither_outputs_nor_gradients(make, shapes, flavour):
    block, results = ready(make()), []
    inputs = [nd.random.uniform(shape=shape) for shape in shapes]
    inputs = [each.as_np_ndarray() for each in inputs] if flavour == "np" else inputs
    inputs[0].attach_grad()
    for hybridize in (False, True):
        block.hybridize(hybridize)
        with autograd.record():
            out = block(*inputs)
        out.backward(nd.arange(out.size).reshape(out.shape))
        assert type(out) is type(inputs[0])
        results.append((out.asnumpy(), inputs[0].grad.asnumpy()))
    for imperative, hybridized in zip(*results, strict=True):
        np.testing.assert_allclose(hybridized, imperative, rtol=1e-5, atol=1e-6)


@both_modes
def test_a_layer_takes_an_nd_array_under_api_2(hybridize):
    mx.set_api(2)
    layer = ready(nn.Conv2D(5, 2), hybridize)
    assert layer(nd.ones((3, 4, 7, 6))).shape == (3, 5, 6, 5)
    assert layer.weight.shape == (5, 4, 2, 2)


@both_modes
def test_the_forward_pass_moves_the_running_statistics_once(hybridize):
    layer = ready(nn.BatchNorm(), hybridize)
    with autograd.record():
        out = layer(nd.array([[1], [5]]))
    for _ in range(2):
        assert [layer.running_mean.data().item(), layer.running_var.data().item()] == pytest.approx([0.3, 1.3])
        out.backward(retain_graph=True)


@both_modes
def test_float64_goes_into_a_float32_layer(hybridize):
    layer, x = ready(nn.Dense(2), hybridize), np.arange(6.0).reshape(2, 3)
    with autograd.record():
        out = layer(nd.array(x, dtype="float64"))
    out.backward()
    np.testing.assert_allclose(out.asnumpy(), x @ layer.weight.data().asnumpy().T, rtol=1e-6)
    assert layer.weight.grad().dtype == np.float32
    assert layer.weight.grad().asnumpy().tolist() == [[3, 5, 7]] * 2


def test_editing_batch_norms_kwargs_freezes_it():
    layer = ready(nn.BatchNorm())
    layer._kwargs["use_global_stats"] = True
    with autograd.record():
        out = layer(nd.array([[1], [5]]))
    assert out.asnumpy().ravel().tolist() == pytest.approx([1, 5], rel=1e-4)
    assert layer.running_mean.data().item() == 0


@both_modes
def test_a_network_cast_to_float16_keeps_batch_norm_in_float32(hybridize):
    net = nn.HybridSequential()
    net.add(nn.Embedding(3, 2), nn.Dense(2), nn.BatchNorm())
    ready(net, hybridize).cast("float16")
    assert net(nd.array([0, 2])).dtype == net[1].weight.data().dtype == np.float16
    assert net[2].gamma.data().dtype == np.float32


@both_modes
def test_dropout_acts_only_in_training(hybridize):
    layer, x = ready(nn.Dropout(0.5, axes=(1,)), hybridize), nd.ones((64, 3))
    assert np.array_equal(layer(x).asnumpy(), x.asnumpy())
    with autograd.train_mode():
        assert {tuple(row) for row in layer(x).asnumpy().tolist()} == {(0, 0, 0), (2, 2, 2)}


@both_modes
@pytest.mark.parametrize("function", ["relu", lambda F, x: F.relu(x), lambda x: (x + abs(x)) / 2])
def test_hybrid_lambda_takes_both_generations_functions(function, hybridize):
    assert ready(nn.HybridLambda(function), hybridize)(nd.array([-1, 2])).asnumpy().tolist() == [0, 2]


@pytest.mark.parametrize(("api", "received"), [(1, ([1, 2],)), (2, (1, 2))])
def test_sequential_hands_on_several_outputs_as_its_generation_did(api, received):
    mx.set_api(api)
    net = nn.Sequential()
    net.add(nn.Lambda(lambda x: [x, x + 1]), nn.Lambda(lambda *inputs: {"inputs": inputs}))
    assert net(1) == {"inputs": received}


def test_sigmoid_cross_entropy_is_right_at_zero_and_at_extremes():
    pred = nd.array([0, 200, -200])
    pred.attach_grad()
    with autograd.record():
        loss = gluon.loss.SigmoidBCELoss()(pred, nd.array([1, 0, 0]))
    loss.backward()
    assert loss.asnumpy().tolist() == pytest.approx([np.log(2), 200, 0])
    assert pred.grad.asnumpy().tolist() == pytest.approx([-0.5, 1, 0])


@both_modes
def test_a_network_mixes_blocks_of_both_styles(hybridize):
    class Old(gluon.HybridBlock):
        def __init__(self, inner):
            super().__init__()
            self.inner, self.gain = inner, self.params.get("gain", shape=(1,), init=mx.init.Constant(3))

        def hybrid_forward(self, F, x, gain):
            return F.broadcast_mul(self.inner(x), gain)

    class New(gluon.HybridBlock):
        def __init__(self, inner):
            super().__init__()
            self.inner, self.shift = inner, gluon.Parameter(shape=(-1,), init="ones", allow_deferred_init=True)

        def infer_shape(self, x):
            self.shift.shape = (x.shape[-1],)

        def forward(self, x):
            return self.inner(mx.np.add(x, self.shift.data()))

    net = ready(Old(New(Old(nn.Conv2D(1, 2, weight_initializer="ones")))), hybridize)
    with autograd.record():
        out = net(nd.ones((1, 3, 2, 2)))
    out.backward()
    assert out.asnumpy().tolist() == [[[[2 * 12 * 9]]]]
    assert net.inner.shift.grad().asnumpy().tolist() == [6 * 9] * 2
    assert net.gain.grad().item() == 2 * 12 * 3


@both_modes
@pytest.mark.parametrize(("flavour", "length"), [(nd, 2), (mx.np, 6)])
def test_group_norms_scale_follows_the_first_input_or_a_file(tmp_path, flavour, length, hybridize):
    layer = ready(nn.GroupNorm(2, gamma_initializer="uniform"), hybridize)
    x = nd.random.normal(shape=(2, 6, 3))
    out = layer(flavour.array(x.asnumpy()))
    assert layer.gamma.shape == (length,)
    layer.save_parameters(tmp_path / "saved")
    for reader in (nd, mx.np):
        loaded = nn.GroupNorm(2)
        loaded.load_parameters(tmp_path / "saved")
        np.testing.assert_allclose(loaded(reader.array(x.asnumpy())).asnumpy(), out.asnumpy(), atol=1e-6)


def test_group_norm_can_be_read_saved_and_shared_before_its_first_call(tmp_path):
    layer = ready(nn.GroupNorm(3))
    assert layer.gamma.data().asnumpy().tolist() == [1, 1, 1]
    layer.save_parameters(tmp_path / "saved")
    assert nd.load(tmp_path / "saved")["beta"].shape == (3,)
    assert nn.GroupNorm(3, params=layer.params).gamma is layer.gamma


def test_modulated_convolution_moves_and_scales_its_taps():
    layer, x = ready(nn.ModulatedDeformableConvolution(2, 1, use_bias=False)), nd.random.normal(shape=(1, 3, 2, 4))
    plain = layer(x).asnumpy()
    weight = layer.deformable_conv_weight.data().asnumpy()[..., 0, 0]
    np.testing.assert_allclose(plain, np.einsum("oc,nchw->nohw", weight, x.asnumpy()), atol=1e-6)
    layer.offset_bias.set_data([0, 1, np.log(3)])  # one step to the right, and a scale of 2 * 3/4
    np.testing.assert_allclose(layer(x).asnumpy()[..., :-1], 1.5 * plain[..., 1:], atol=1e-6)
    assert [name.split("0_")[1] for name in layer.params] == ["deformable_conv_weight", "offset_weight", "offset_bias"]
    assert (layer.pre_infer_weight(), layer.pre_infer_offset_weight()) == ((2, -1, 1, 1), (3, -1, 1, 1))


@pytest.mark.parametrize("kind", [nn.Concatenate, gluon.contrib.nn.HybridConcurrent])
def test_a_slice_of_branches_keeps_their_axis(kind):
    net = kind(axis=0)
    net.add(nn.Identity(), nn.LeakyReLU(2), nn.LeakyReLU(3))
    assert net[1:](-nd.ones((1, 1))).asnumpy().tolist() == [[-2], [-3]]


def test_sparse_embedding_trains_only_the_rows_that_it_used():
    layer = ready(gluon.contrib.nn.SparseEmbedding(4, 1, weight_initializer="ones"))
    trainer = gluon.Trainer(layer.collect_params(), "sgd", {"learning_rate": 1})
    with autograd.record():
        out = layer(nd.array([1, 3, 3]))
    out.backward()
    assert layer.weight.grad().indices.asnumpy().tolist() == [1, 3]
    trainer.step(1)
    assert layer(nd.arange(4)).asnumpy().ravel().tolist() == [1, 0, 1, -1]


def test_sync_batch_norm_refuses_to_train_on_several_devices():
    layer = ready(nn.SyncBatchNorm(num_devices=2))
    assert layer(nd.ones((2, 3))).shape == (2, 3)
    with autograd.record(), pytest.raises(mx.MXNetError, match="2 devices"):
        layer(nd.ones((2, 3)))


@pytest.mark.parametrize(
    ("loss", "others", "expected"),
    [
        (gluon.loss.PoissonNLLLoss(compute_full=True), [[[0, 1]]], 1),
        (gluon.loss.CosineEmbeddingLoss(), [[[1, 2]], [1]], 1),
        (gluon.loss.SDMLLoss(0), [[[1, 2]]], 0),
        (gluon.loss.KLDivLoss(), [[[0, 1]]], 0),
        (gluon.loss.LogisticLoss(), [[[-1, 1]]], np.log(2)),
    ],
)
def test_losses_and_their_gradients_are_finite_at_zeros_and_for_one_sample(loss, others, expected):
    pred = nd.zeros((1, 2))
    pred.attach_grad()
    with autograd.record():
        out = loss(pred, *map(nd.array, others))
    out.backward()
    assert out.item() == pytest.approx(expected)
    assert np.isfinite(pred.grad.asnumpy()).all()


@both_modes
@pytest.mark.parametrize("name", ["L1", "L2", "Huber", "Hinge", "SquaredHinge", "Logistic", "SigmoidBCE", "PoissonNLL"])
def test_np_labels_may_be_integers(name, hybridize):
    loss, pred = ready(getattr(gluon.loss, f"{name}Loss")(), hybridize), mx.np.random.normal(size=(2, 2))
    outputs = [loss(pred, mx.np.array([[1, 0], [0, 1]], dtype=dtype)) for dtype in ("int64", "float32")]
    assert outputs[0].dtype == np.float32
    np.testing.assert_allclose(*(out.asnumpy() for out in outputs), rtol=1e-6)


def test_sdml_obeys_its_weight():
    x1, x2 = nd.random.normal(shape=(2, 3, 2))
    plain, tripled = (gluon.loss.SDMLLoss(weight=weight)(x1, x2).asnumpy() for weight in (1, 3))
    np.testing.assert_allclose(tripled, 3 * plain, rtol=1e-5)


def test_helpers_for_custom_losses_take_both_generations_arguments():
    loss, weights = mx.np.ones((2, 2)), mx.np.array([[1], [2]])
    old, new = gluon.loss._apply_weighting(nd, loss, 3, weights), gluon.loss._apply_weighting(loss, 3, weights)
    assert gluon.loss._batch_mean(old, 0).tolist() == [3, 6]
    assert gluon.loss._batch_sum(new, 0).tolist() == [6, 12]


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: nn.Conv2D(4, (3, 3, 3)), "Conv2D: kernel_size"),
        (lambda: nn.Conv2D(4, 3, groups=0), "Conv2D: groups"),
        (lambda: nn.MaxPool1D(layout="NCHW"), "MaxPool1D: layout"),
        (lambda: nn.GroupNorm(num_groups=0), "GroupNorm: num_groups"),
        (lambda: nn.Conv1DTranspose(2, 2, output_padding=(1, 1)), "Conv1DTranspose: output_padding"),
        (lambda: nn.PixelShuffle2D(0), "PixelShuffle2D: factor"),
        (lambda: nn.ReflectionPad2D((1, 1)), "ReflectionPad2D: padding"),
        (lambda: nn.DeformableConvolution(2, layout="NHWC"), "DeformableConvolution.*layout"),
        (lambda: nn.Concatenate()(nd.ones(1)), "Concatenate has no outputs"),
        (lambda: gluon.loss.CTCLoss("CTN"), "CTCLoss: layout"),
        (lambda: gluon.loss.LogisticLoss(label_format="01"), "LogisticLoss: label_format"),
        (lambda: gluon.loss.SDMLLoss(2), "SDMLLoss: smoothing_parameter"),
        (lambda: nn.Dropout(1.5), "Dropout: rate"),
        (lambda: nn.Lambda("no_such_operator"), "no_such_operator"),
        (lambda: nn.Dense(2, activaton="relu"), "activaton"),
    ],
)
def test_bad_arguments_are_named(make, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        make()
