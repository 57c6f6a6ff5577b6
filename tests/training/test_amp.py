"""Mixed precision: the rule at each call, and training with a scaled loss."""

import threading

import numpy as np
import pytest

import gluonic as mx
from gluonic import amp, autograd, gluon, nd, sym
from gluonic.gluon import nn

HALVES = pytest.mark.parametrize("half", ["float16", "bfloat16"])


def kind(array):
    return np.dtype(array.dtype).name


def dense(x):
    return nd.FullyConnected(x, nd.ones((2, x.shape[1])), no_bias=True, num_hidden=2)


@HALVES
def test_each_class_of_operator(half):
    x = nd.ones((2, 2))
    assert kind(dense(x)) == "float32"  # so that a plan is cached
    with amp.autocast(half):
        low = dense(x)
        assert {kind(y) for y in (low, low.relu(), low + low, low * 2, low.T, nd.dot(low, low))} == {half}
        wide = low + x, low.sum(), low.exp(), low.softmax(), nd.concat(low, x), nd.Activation(low, act_type="softrelu")
        assert {kind(y) for y in wide} == {"float32"}
        assert kind(nd.FullyConnected(*[x.astype("float64")] * 2, no_bias=True, num_hidden=2)) == "float64"
        assert kind(x.astype("int32").sum()) == "int32"
        assert kind(mx.np.concatenate([low.as_np_ndarray(), x.as_np_ndarray()])) == "float32"
        assert (low * 100).square().sum().item() == 160000
    assert kind(dense(x)) == "float32"


@HALVES
def test_indices_and_boxes_stay_exact(half):
    scores = nd.one_hot(nd.array([4099]), 5000).astype(half)
    with amp.autocast(half, ["Embedding", "take"], fp32_ops=[]):
        assert scores.argmax(1).item() == scores.topk().item() == scores.argsort()[0, -1].item() == 4099
        assert nd.contrib.arange_like(scores)[0, 4099].item() == 4099
        assert nd.take(scores[0], nd.array([4099])).item() == 1
        found = nd.Embedding(nd.array([4099]), scores.T.astype("float32"), input_dim=5000, output_dim=1)
        assert (found.item(), kind(found)) == (1, half)
        anchors = nd.contrib.MultiBoxPrior(nd.ones((1, 1, 3, 3), dtype=half))
        assert kind(anchors) == kind(nd.contrib.box_iou(*[anchors.astype(half)] * 2)) == "float32"


def test_lists_replace_the_defaults():
    x = nd.ones((2, 2))
    with amp.autocast(target_precision_ops=["softmax"]):
        assert (kind(x.softmax()), kind(dense(x)), kind(dense(x.softmax()))) == ("float16", "float32", "float16")
    with amp.autocast(fp32_ops=["FullyConnected"]):
        assert (kind(dense(x.astype("float16"))), kind(x.astype("float16").exp())) == ("float32", "float16")
    with amp.autocast(conditional_fp32_ops=[("FullyConnected", "no_bias", ["True"])]):
        assert (kind(dense(x)), kind(nd.FullyConnected(x, x, x[0], num_hidden=2))) == ("float32", "float16")


def test_an_edited_default_list_counts(monkeypatch):
    monkeypatch.setattr(amp.lists.symbol_fp16, "FP32_FUNCS", ["relu"])
    with amp.autocast():
        assert [kind(f(dense(nd.ones((2, 2))))) for f in (nd.relu, nd.softmax)] == ["float32", "float16"]


@HALVES
def test_every_operator_is_in_one_list(half):
    getters = amp.list_lp16_ops, amp.list_lp16_fp32_ops, amp.list_fp32_ops, amp.list_widest_type_cast
    names = [name for get in getters for name in get(half)] + [row[0] for row in amp.list_conditional_fp32_ops(half)]
    assert sorted(names) == sorted(mx.operator.get_all_registered_operators_grouped())
    assert "SoftmaxOutput" in amp.list_loss_output_functions(half)
    assert "gamma" in amp.list_lp16_use_fp32_params("bfloat16")["BatchNorm"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"target_dtype": "float32"}, "'float16' or 'bfloat16'"),
        ({"target_dtype": "fp16"}, "'float16' or 'bfloat16'"),
        ({"fp32_ops": "softmax"}, "list of names"),
        ({"fp32_ops": ["Dense"]}, "no operator named 'Dense'"),
        ({"target_precision_ops": ["argmax"]}, "argmax must stay in float32"),
        ({"target_precision_ops": ["concat"], "fp32_ops": ["Concat"]}, "Concat cannot be both"),
        ({"conditional_fp32_ops": [("Activation", "act_type", "relu")]}, "a condition is"),
        ({"conditional_fp32_ops": [("Activation", "kind", ["relu"])]}, "no attribute 'kind'"),
        ({"conditional_fp32_ops": [("Activation", "act_type", ["rleu"])]}, "rleu"),
    ],
)
def test_bad_settings_are_refused(options, message):
    with pytest.raises(ValueError, match=message):
        amp.init(**options)
    assert not amp.amp._amp_initialized


def test_a_scope_is_for_its_own_thread_and_nests():
    found = []
    with amp.autocast():
        thread = threading.Thread(target=lambda: found.append(dense(nd.ones((1, 1)))))
        thread.start(), thread.join()
        found += [amp.autocast(enabled=False)(dense)(nd.ones((1, 1))), dense(nd.ones((1, 1)))]
    assert [*map(kind, found)] == ["float32", "float32", "float16"]


def test_init_is_for_all_threads_under_mxnets_names(run_python):
    program = """
        import concurrent.futures, mxnet as mx, mxnet.amp, gluonic.contrib.amp
        from mxnet.contrib.amp import amp
        from mxnet.contrib.amp.lists import symbol_fp16
        assert mx.contrib.amp.init is mx.amp.init is amp.init and amp.lists.symbol_fp16 is symbol_fp16
        amp.init()
        run = lambda: mx.nd.FullyConnected(*[mx.nd.ones((1, 1))] * 2, num_hidden=1, no_bias=True).dtype.__name__
        print(amp._amp_initialized, concurrent.futures.ThreadPoolExecutor().submit(run).result())
    """
    assert run_python(program) == "True float16"


def test_sparse_calls_and_updated_inputs_keep_their_dtypes():
    weight, momentum = nd.ones(2, dtype="float16"), nd.zeros(2, dtype="float16")
    with amp.autocast(target_precision_ops=["dot"], fp32_ops=["sgd_mom_update"]):
        assert nd.dot(nd.array([[2049]]).tostype("csr"), nd.ones((1, 1))).item() == 2049
        nd.sgd_mom_update(weight, weight, momentum, lr=0.5, out=weight)
    assert (weight[0].item(), momentum[0].item(), kind(momentum)) == (0.5, -0.5, "float16")


def network():
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D(), nn.Dense(3))
    net.initialize(mx.init.Xavier())
    return net


def train(net, trainer, x, steps=1, scaled=True):
    for _ in range(steps):
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(x), nd.arange(len(x)) % 3)
            if scaled:
                with amp.scale_loss([loss], trainer) as losses:
                    autograd.backward(losses)
            else:
                loss.backward()
        trainer.step(len(x))
    return loss.mean().item()


@HALVES
@pytest.mark.parametrize("hybridized", [False, True])
def test_training_follows_float32(half, hybridized):
    x, losses = nd.random.normal(shape=(6, 2, 6, 6)), []
    for enabled in (False, True):
        mx.random.seed(1), np.random.seed(1)
        net = network()
        net.hybridize(hybridized)
        trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.05})
        amp.init_trainer(trainer)
        trainer._amp_loss_scaler._loss_scale = 256.0  # at which no step is skipped
        with amp.autocast(half, enabled=enabled):
            losses.append([train(net, trainer, x, steps, enabled) for steps in (1, 10)])
            assert kind(net(x)) == (half if enabled else "float32")
        assert kind(net(x)) == "float32"
        assert {kind(parameter.data()) for parameter in net.collect_params().values()} == {"float32"}
    assert losses[0][1] < losses[0][0] / 2
    np.testing.assert_allclose(*losses, rtol=0.03)


def scaled_trainer(*params, **options):
    for parameter in params:
        parameter.initialize(mx.init.One(), options.pop("ctx", None))
    trainer = gluon.Trainer(params, "sgd", {"learning_rate": 0.5, "momentum": 0.9}, **options)
    amp.init_trainer(trainer)
    return trainer


def backward(trainer, loss_of):
    with autograd.record(), amp.scale_loss(loss_of(), trainer) as loss:
        autograd.backward(loss)


@pytest.mark.parametrize("fault", [np.inf, np.nan])
@pytest.mark.parametrize("store", [None, True, False, "apart"])
def test_an_overflow_skips_the_step_and_halves_the_scale(fault, store):
    weight = gluon.Parameter("weight", shape=(1,))
    options = {"kvstore": mx.kv.create("local")} if store == "apart" else {"update_on_kvstore": store}
    trainer = scaled_trainer(weight, ctx=[mx.cpu(0), mx.cpu(1)], **options)
    for factor, value, updates in ((fault, 1, 0), (1, 0, 1)):
        backward(trainer, lambda factor=factor: [weight.data(mx.cpu(0)) * 1, weight.data(mx.cpu(1)) * factor])
        trainer.step(1)
        assert [copy.item() for copy in weight.list_data()] == [value, value]
        assert (trainer._amp_loss_scaler.loss_scale, trainer.optimizer.num_update) == (2**15, updates)


def test_an_old_overflow_in_an_unused_parameter_does_not_stop_training():
    used, unused = (gluon.Parameter(name, shape=(1,)) for name in "ab")
    trainer = scaled_trainer(used, unused)
    for loss_of in (lambda: used.data() + unused.data() * np.inf, lambda: used.data() * 1):
        backward(trainer, loss_of)
        trainer.step(1, ignore_stale_grad=True)
    assert used.data().item() == 0.5


def test_the_scale_grows_after_2000_clean_steps_and_is_bounded():
    scaler, scales = amp.loss_scaler.LossScaler(), []
    for _ in range(20000):
        scaler.has_overflow([])
        scales.append(scaler.loss_scale)
    assert (scales[1998], scales[1999], scales[-1]) == (2**16, 2**17, 2**24)
    weight = gluon.Parameter("weight", shape=(1,))
    weight.initialize()
    weight.grad()[:] = np.nan
    assert all(scaler.has_overflow([weight]) for _ in range(50))
    assert scaler.loss_scale == 2**-14


@pytest.mark.parametrize("grad_stype", ["default", "row_sparse"])
def test_unscale_gives_true_gradients_once(grad_stype):
    weight = gluon.Parameter("weight", shape=(1, 1), grad_stype=grad_stype)
    trainer = scaled_trainer(weight)
    backward(trainer, lambda: weight.data() * 3)
    assert weight.grad().asnumpy().item() == 3 * 2**16
    amp.unscale(trainer), amp.unscale(trainer)
    assert weight.grad().asnumpy().item() == 3
    trainer.step(1)
    assert weight.data().item() == -0.5


@pytest.mark.parametrize("hybridized", [False, True])
def test_a_loss_output_is_not_scaled_away(hybridized):
    weight, head = gluon.Parameter("weight", shape=(1, 1)), nn.HybridLambda(lambda F, x: F.MakeLoss(x * 2))
    head.hybridize(hybridized)
    trainer = scaled_trainer(weight)
    backward(trainer, lambda: head(weight.data()))
    trainer.step(1)
    assert weight.data().item() == 0


def test_misuse_of_the_trainer_is_refused():
    trainer = gluon.Trainer([], "sgd")
    with pytest.raises(AssertionError, match="init_trainer"):
        amp.unscale(trainer)
    with pytest.raises(TypeError, match="takes a gluon"):
        amp.init_trainer(trainer.optimizer)
    amp.init_trainer(trainer)
    with pytest.raises(mx.MXNetError, match="takes an array"), amp.scale_loss(1.0, trainer):
        pass


def test_a_symbol_keeps_the_policy_that_it_was_composed_under():
    plain = sym.FullyConnected(sym.var("data"), num_hidden=2)
    with amp.autocast():
        mixed = sym.FullyConnected(sym.FullyConnected(sym.var("data"), num_hidden=2), num_hidden=2)
        loaded = sym.load_json(plain.tojson())
        assert [kind(s.simple_bind(mx.cpu(), data=(1, 3)).forward()[0]) for s in (plain, loaded)] == ["float32"] * 2
    for graph, wanted in ((mixed, "float16"), *((sym.load_json(mixed.tojson(r)), f"float{16 << r}") for r in (0, 1))):
        executor = graph.simple_bind(mx.cpu(), data=(1, 3))
        assert ({*map(kind, executor.arg_arrays)}, kind(executor.forward()[0])) == ({"float32"}, wanted)
