import json
import logging
import pickle
import re
import runpy
import sys
import types
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
from gluonic import io, nd, sym
from gluonic.base import MXNetError
from gluonic.contrib.svrg_optimization.svrg_module import SVRGModule

DATA = Path(__file__).parents[1] / "data"
RECORDED = json.loads((DATA / "mxnet-1.9.1" / "training.json").read_text())["module"]
SCRIPT = runpy.run_path(str(DATA / "record_training.py"))
new_module, train_module = SCRIPT["new_module"], SCRIPT["train_module"]
TWO = [mx.cpu(0), mx.cpu(1)]
X = np.random.RandomState(0).uniform(-1, 1, (42, 4)).astype("float32")
Y = (X[:, 0] > X[:, 1]).astype("float32")
SHAPES = [("data", (8, 4))], [("softmax_label", (8,))]


def scores(name="fc"):
    return sym.FullyConnected(sym.var("data"), num_hidden=2, name=name)


def classifier():
    return sym.SoftmaxOutput(scores(), name="softmax")


def values(module):
    return {name: array.tolist() for arrays in module.get_params() for name, array in arrays.items()}


def fitted(module, epochs=2, **options):
    mx.random.seed(1)
    module.fit(io.NDArrayIter(X, Y, 8), num_epoch=epochs, optimizer_params={"learning_rate": 1}, **options)
    return module


@pytest.mark.parametrize("in_store", ["0", "1"])
@pytest.mark.parametrize("options", [{}, {"context": TWO}, {"context": TWO, "work_load_list": [3, 1]}], ids=str)
def test_five_steps_follow_mxnet(options, in_store, monkeypatch):
    monkeypatch.setenv("MXNET_UPDATE_ON_KVSTORE", in_store)
    np.testing.assert_allclose(train_module(new_module(**options), 5), RECORDED, rtol=1e-4)


@pytest.mark.parametrize("context", [mx.cpu(), TWO])
def test_training_resumes_from_the_checkpoint_that_mxnet_saved(context):
    module = mx.mod.Module.load(DATA / "mxnet-1.9.1" / "module", 2, load_optimizer_states=True, context=context)
    module.bind(*SHAPES)
    module.init_optimizer(optimizer_params={"learning_rate": 0.3, "momentum": 0.9, "wd": 0.05})
    np.testing.assert_allclose(train_module(module, 3), RECORDED[2:], rtol=1e-4)


@pytest.mark.parametrize(("context", "kvstore"), [(mx.cpu(), "local"), (TWO, "local"), (TWO, None)])
def test_stopping_and_resuming_changes_no_bit(context, kvstore, tmp_path):
    straight = new_module(context=context)
    straight.init_optimizer(kvstore, "adam", force_init=True)
    train_module(straight, 2)
    straight.save_checkpoint(tmp_path / "net", 1, save_optimizer_states=True)
    resumed = mx.mod.Module.load(tmp_path / "net", 1, load_optimizer_states=True, context=context)
    resumed.bind(*SHAPES)
    resumed.init_optimizer(kvstore, "adam", {"learning_rate": 0.01, "begin_num_update": 2})
    assert train_module(resumed, 3) == train_module(straight, 3)
    assert values(resumed) == values(straight)


def test_fit_logs_and_calls_back(tmp_path, caplog):
    caplog.set_level(logging.INFO)
    batch_end = [mx.callback.Speedometer(8, 2), mx.callback.log_train_metric(4), mx.callback.ProgressBar(6, 6)]
    module = mx.mod.Module(classifier())
    epoch_end = [
        mx.callback.do_checkpoint(tmp_path / "a", 2),
        mx.callback.module_checkpoint(module, tmp_path / "b", 2, True),
    ]
    fitted(module, 3, eval_data=io.NDArrayIter(X, Y, 6), batch_end_callback=batch_end, epoch_end_callback=epoch_end)
    assert {path.name for path in tmp_path.glob("*-0*")} == {"a-0002.params", "b-0002.params", "b-0002.states"}
    for line in (
        r"Epoch\[1\] Batch \[2-4\]\tSpeed: .* samples/sec\taccuracy=",
        r"\[===---\] 50%",
        r"Iter\[0\] Batch\[4\] Train-",
    ):
        assert re.search(line, caplog.text)
    assert float(re.search(r"Epoch\[2\] Validation-accuracy=(.*)", caplog.text)[1]) > 0.9


def test_predictions_leave_the_padding_out_and_take_any_batch_size():
    module = fitted(mx.mod.Module(classifier(), context=TWO))
    whole = module.predict(X).asnumpy()
    np.testing.assert_allclose(module.predict(io.NDArrayIter(X, batch_size=16)).asnumpy(), whole, rtol=1e-5)
    assert module.score(io.NDArrayIter(X, Y, 6), "acc") == [("accuracy", (whole.argmax(1) == Y).mean())]
    before = values(module)
    module.bind(SHAPES[0], for_training=False, force_rebind=True)
    assert (values(module), module.output_shapes) == (before, [("softmax_output", (8, 2))])


def test_parameters_that_do_not_fit_are_all_named_and_change_nothing():
    module = new_module()
    before = values(module)
    with pytest.raises(MXNetError, match=r"fc1_bias has shape \(1,\).*fc2_weight is missing"):
        module.set_params({"fc1_weight": nd.zeros((6, 4)), "fc1_bias": nd.zeros(1)}, {})
    with pytest.raises(ValueError, match="fc3_bias"):
        module.set_params({"fc3_bias": nd.zeros(1)}, {}, allow_missing=True)
    module.set_params({"fc2_bias": nd.zeros(3)}, {}, allow_missing=True)
    assert values(module) == {**before, "fc2_bias": [0, 0, 0]}


def test_mistakes_are_named():
    with pytest.raises(MXNetError, match=r"call bind\(\) first"):
        mx.mod.Module(classifier()).init_params()
    with pytest.raises(ValueError, match="no argument 'x'"):
        mx.mod.Module(classifier(), ["x"])
    with pytest.raises(ValueError, match="labels of zero"):
        mx.mod.Module(classifier()).bind(SHAPES[0], [("label", (8,))])


def test_fixed_parameters_stay_and_running_statistics_are_averaged():
    net = sym.SoftmaxOutput(sym.BatchNorm(sym.var("data"), momentum=0, fix_gamma=False, name="bn"), name="softmax")
    module = mx.mod.Module(net, context=TWO, fixed_param_names=["bn_gamma"])
    module.fit(io.NDArrayIter(X, Y, 42), num_epoch=1)
    assert (values(module)["bn_gamma"], 0 in values(module)["bn_beta"]) == ([1] * 4, False)
    np.testing.assert_allclose(values(module)["bn_moving_mean"], X.mean(0), atol=1e-6)


def test_groups_place_arrays_on_their_devices():
    with mx.AttrScope(ctx_group="first"):
        hidden = scores()
    executor = (hidden + sym.var("other")).simple_bind(mx.cpu(), group2ctx={"first": mx.cpu(1)}, data=(1, 4))
    assert [array.context.device_id for array in executor.arg_arrays] == [1, 1, 1, 0]


def test_buckets_share_parameters_optimizer_state_and_states(tmp_path):
    def sym_gen(key):
        a, b = (sym.var(name, shape=(1,), init=mx.init.One()) for name in "ab")
        out = sym.broadcast_mul(sym.var("data") + sym.var("state"), a + b if key == 2 else b)
        return sym.make_loss(out), ["data"], None

    module = mx.mod.BucketingModule(sym_gen, 2, state_names=["state"])
    module.bind([("data", (1,))])
    module.init_params()
    module.init_optimizer(optimizer_params={"learning_rate": 1, "momentum": 0.5})
    for key in (2, 1):
        module.set_states(value=1)
        module.forward_backward(io.DataBatch([nd.ones(1)], bucket_key=key, provide_data=[("data", (1,))]))
        module.update()
    module.save_checkpoint(tmp_path / "net", 1)
    assert values(mx.mod.BucketingModule.load(tmp_path / "net", 1, sym_gen, 2)) == {"a": [-1], "b": [-4]}


def test_a_sequence_with_a_python_loss_trains_like_one_symbol():
    def gradient(scores, labels):
        return nd.softmax(scores) - nd.one_hot(labels, 2)

    chain = mx.mod.SequentialModule().add(mx.mod.Module(scores(), label_names=None))
    chain.add(mx.mod.PythonLossModule(grad_func=gradient), take_labels=True, auto_wiring=True)
    ours, whole = values(fitted(chain)), values(fitted(mx.mod.Module(classifier())))
    np.testing.assert_allclose(ours["fc_weight"], whole["fc_weight"], rtol=1e-4)


def test_feed_forward(tmp_path):
    model = mx.model.FeedForward.create(
        classifier(), X, Y, TWO, 10, 3, numpy_batch_size=16, learning_rate=1, eval_data=(X, Y)
    )
    model.save(tmp_path / "net")
    outputs, data, _ = model.predict(X, return_data=True)
    assert np.array_equal(data, X)
    assert model.score(io.NDArrayIter(X, Y, 6)) == (outputs.argmax(1) == Y).mean() > 0.9
    for twin in (mx.model.FeedForward.load(tmp_path / "net", 10), pickle.loads(pickle.dumps(model))):
        np.testing.assert_allclose(twin.predict(X), outputs, rtol=1e-5)


def test_executor_manager():
    net, batches = classifier(), io.NDArrayIter(X, Y, 8)
    manager = mx.executor_manager.DataParallelExecutorManager(
        net, TWO, batches, net.list_arguments(), ["fc_weight", "fc_bias"], []
    )
    manager.load_data_batch(batches.next())
    manager.forward(is_train=True)
    manager.backward()
    assert [grad[1].item() for grad in manager.grad_arrays[1]] == [(0.5 - half).sum() for half in (Y[:4], Y[4:8])]


def test_a_monitor_sees_outputs_gradients_and_arguments():
    module, monitor = new_module(), mx.mon.Monitor(2, nd.sum, "fc2", sort=True)
    module.install_monitor(monitor)
    seen = []
    for expected in RECORDED[:2]:
        monitor.tic()
        assert train_module(module, 1) == pytest.approx([expected], rel=1e-4)
        seen.append({name: float(text) for _, name, text in monitor.toc()})
    names = "backward_output0 backward_output1 backward_output2 bias output weight"
    assert [list(each) for each in seen] == [[f"fc2_{name}" for name in names.split()], []]
    assert seen[0]["fc2_backward_output2"] == pytest.approx(0, abs=1e-5)


def test_a_monitor_sees_the_zero_gradient_of_a_label():
    module, monitor = new_module(), mx.mon.Monitor(1, pattern="softmax_backward")
    module.install_monitor(monitor)
    monitor.tic()
    train_module(module, 1)
    assert [(name[-1], float(text) > 0) for _, name, text in monitor.toc()] == [("0", True), ("1", False)]


@pytest.mark.parametrize("context", [mx.cpu(), TWO])
def test_svrg_reaches_the_least_squares_fit_that_sgd_only_circles(context):
    net = sym.LinearRegressionOutput(
        sym.FullyConnected(sym.var("data"), num_hidden=1, no_bias=True, name="fc"), name="softmax"
    )
    module = SVRGModule(net, context=context, update_freq=1)
    module.fit(io.NDArrayIter(X, Y, 6), eval_metric="mse", num_epoch=25, optimizer_params={"learning_rate": 0.5})
    np.testing.assert_allclose(values(module)["fc_weight"][0], np.linalg.lstsq(X, Y, rcond=None)[0], atol=1e-4)


def test_notebook_tables():
    pytest.importorskip("pandas")
    log = mx.notebook.callback.PandasLogger(8, frequent=3)
    fitted(mx.mod.Module(classifier()), eval_data=io.NDArrayIter(X, Y, 8), **mx.notebook.callback.args_wrapper(log))
    assert log.train_df["minibatch_count"].tolist() == [0, 3, 0, 3]
    assert (len(log.epoch_df), log.eval_df["accuracy"][1] > 0.8) == (2, True)


def test_notebook_charts():
    pytest.importorskip("bokeh")
    pytest.importorskip("IPython")
    curve, series = (
        mx.notebook.callback.LiveLearningCurve("accuracy", frequent=3),
        mx.notebook.callback.LiveTimeSeries(),
    )
    fitted(mx.mod.Module(classifier()), eval_data=io.NDArrayIter(X, Y, 8), **curve.callback_args())
    series.update_chart_data(5)
    assert [len(line.data_source.data["y"]) for line in curve.fig.renderers + series.fig.renderers] == [4, 2, 1]


def test_scores_reach_tensorboard(monkeypatch):
    written = []
    writer = types.SimpleNamespace(add_scalar=lambda name, value, step: written.append((name, step)))
    monkeypatch.setitem(sys.modules, "tensorboardX", types.SimpleNamespace(SummaryWriter=lambda folder: writer))
    callback = mx.contrib.tensorboard.LogMetricsCallback("logs", "test")
    fitted(mx.mod.Module(classifier()), eval_data=io.NDArrayIter(X, Y, 8), eval_end_callback=callback)
    assert written == [("test-accuracy", 0), ("test-accuracy", 1)]
