import logging
import math
import re
import shutil
from pathlib import Path

import numpy
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import gluonic as mx
from gluonic import autograd, gluon
from gluonic.gluon import nn
from gluonic.gluon.contrib import estimator as est

DATA = Path(__file__).parents[1] / "data"
FEATURES = numpy.cos(numpy.arange(40, dtype="float32")).reshape(10, 4)
LABELS = numpy.arange(10, dtype="float32") % 3


def loader(**options):
    """Three batches."""
    return gluon.data.DataLoader(gluon.data.ArrayDataset(FEATURES, LABELS), **{"batch_size": 4, **options})


def network(**place):
    net = nn.HybridSequential(prefix="net_")
    with net.name_scope():
        net.add(nn.Dense(3, in_units=4))
    net.initialize(mx.init.Constant(numpy.sin(numpy.arange(12)).reshape(3, 4)), **place)
    net.hybridize()
    return net, gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})


def estimator(devices=None, **options):
    net, trainer = network(ctx=devices)
    return est.Estimator(net, gluon.loss.SoftmaxCrossEntropyLoss(), trainer=trainer, **options)


def weights(net):
    return net[0].weight.data(mx.cpu()).asnumpy()


class Spy(est.TrainBegin, est.EpochBegin, est.BatchBegin, est.BatchEnd, est.EpochEnd, est.TrainEnd):
    def __init__(self):
        self.seen = []
        for event in ("train_begin", "epoch_begin", "batch_begin", "batch_end", "epoch_end", "train_end"):
            setattr(self, event, lambda estimator, event=event, **details: self.seen.append((event, *details)))


class Scripted(mx.metric.EvalMetric):
    """Has the next of its scores in each epoch."""

    def __init__(self, name, scores):
        self.scores = iter(scores)
        super().__init__(name)

    def update(self, labels, preds):
        if not self.num_inst:
            self.sum_metric, self.num_inst = next(self.scores), 1


@pytest.mark.parametrize("devices", [None, [mx.cpu(0), mx.cpu(1)]])
@pytest.mark.parametrize(("api", "loss_name"), [(1, "softmaxcrossentropyloss"), (2, "SoftmaxCrossEntropyLoss")])
def test_fit_is_the_usual_loop(api, loss_name, devices):
    mx.set_api(api)
    (net, trainer), loss = network(), gluon.loss.SoftmaxCrossEntropyLoss()
    for data, label in [*loader(), *loader()]:
        with autograd.record():
            losses = loss(net(data), label)
        losses.backward()
        trainer.step(len(data))
    model = estimator(devices, **{"context" if api == 1 else "device": devices})
    model.fit(loader(), loader(), epochs=2)
    assert model.context == model.device == (devices or [mx.cpu()])
    assert_allclose(weights(model.net), weights(net), rtol=1e-4)
    data, label = next(iter(loader(batch_size=10)))
    assert dict(metric.get() for metric in model.val_metrics) == {
        "validation accuracy": numpy.mean(net(data).asnumpy().argmax(1) == LABELS),
        f"validation {loss_name}": pytest.approx(loss(net(data), label).mean().item(), rel=1e-4),
    }


def test_events_and_their_keywords():
    spy, model = Spy(), estimator()
    handlers = [spy]
    model.fit(loader(), batches=4, event_handlers=handlers)
    batch = [("batch_begin", "batch"), ("batch_end", "batch", "pred", "label", "loss")]
    epochs = [("epoch_begin",), *batch * 3, ("epoch_end",)], [("epoch_begin",), *batch, ("epoch_end",)]
    assert spy.seen == [("train_begin",), *epochs[0], *epochs[1], ("train_end",)] and handlers == [spy]
    spy.seen.clear()
    model.evaluate(loader(), event_handlers=spy)
    assert spy.seen == epochs[0]


def test_handlers_replace_the_defaults_of_their_class():
    class Frozen(est.GradientUpdateHandler):
        def batch_end(self, estimator, **details):
            pass

    model, calls = estimator(), []
    validation = est.ValidationHandler(loader(), lambda **given: calls.append(given), epoch_period=2, batch_period=4)
    model.fit(loader(), loader(), 9, [Frozen(), validation, est.StoppingHandler(max_epoch=3)])
    assert_array_equal(weights(model.net), weights(network()[0]))
    assert len(calls) == 1 + 2 and math.isnan(model.val_metrics[0].get()[1])


def test_a_batch_processor_and_a_network_for_validation():
    class Negating(est.BatchProcessor):
        def evaluate_batch(self, estimator, val_batch, batch_axis=0):
            return super().evaluate_batch(estimator, [-val_batch[0], val_batch[0]], batch_axis)

    model = estimator(
        val_net=nn.Activation("relu"),
        val_loss=gluon.loss.L1Loss(),
        val_metrics=gluon.metric.create(["loss", "mae"]),
        batch_processor=Negating(),
    )
    model.evaluate(loader())
    expected = numpy.abs(numpy.maximum(-FEATURES, 0) - FEATURES).mean()
    assert_allclose([metric.get()[1] for metric in model.val_metrics], [expected] * 2, rtol=1e-6)


def test_only_the_waiting_parameters_are_initialized():
    net, _ = network()
    net.add(nn.Dense(2))
    with pytest.warns(UserWarning, match="No trainer specified"):
        model = est.Estimator(net, gluon.loss.L2Loss(), initializer=mx.init.One())
    net(mx.nd.ones((1, 4)))
    assert_array_equal(weights(net), weights(network()[0]))
    assert (net[1].weight.data() == 1).asnumpy().all() and model.trainer.learning_rate == 0.001
    with pytest.warns(UserWarning, match="already fully initialized"):
        estimator(initializer=mx.init.One())


def test_the_log(capsys, tmp_path):
    model = estimator(train_metrics=gluon.metric.F1(class_type="multiclass", average=None))
    model.logger.addHandler(file := logging.FileHandler(tmp_path / "log"))
    model.fit(loader(), loader(), 1, est.LoggingHandler(2, model.train_metrics))
    file.close()
    log = capsys.readouterr().out
    assert log == (tmp_path / "log").read_text()
    assert re.sub(r"[\d.]+s\b", "T", re.sub(r"f1: \[.*\]", "f1", log)).splitlines() == [
        "Training begin: 1 epochs of Adam, at learning rate 0.1",
        "[Epoch 0] Begin, current learning rate: 0.1",
        "[Epoch 0][Batch 0][Samples 4] time/interval: T training f1",
        "[Epoch 0][Batch 2][Samples 10] time/interval: T training f1",
        "[Validation] Finished in T, validation f1",
        "[Epoch 0] Finished in T, training f1",
        "Train finished: 1 epochs in T, training f1",
    ]


@pytest.mark.parametrize(
    ("name", "scores", "options", "epochs"),
    [
        ("accuracy", [1, 2, 2, 3], {}, 3),
        ("error", [3, 2, 1, 2, 0], {}, 4),
        ("mape", [1, 2, 3], {}, 2),
        ("error", [1, 2, 1, 3], {"mode": "max"}, 3),
        ("error", [3, 4, 2, 4, 4, 0], {"patience": 2}, 5),
        ("error", [3, 2, 1.9, 0], {"min_delta": 0.5}, 3),
        ("error", [3, 2], {"baseline": 1}, 1),
        ("error", [3, math.nan, 0], {}, 2),
    ],
)
def test_early_stopping(name, scores, options, epochs):
    model = estimator(train_metrics=Scripted(name, scores))
    stopping = est.EarlyStoppingHandler(model.train_metrics[0], **options)
    model.fit(loader(), epochs=len(scores), event_handlers=stopping)
    assert (stopping.current_epoch, stopping.stopped_epoch) == (epochs, epochs - 1)


def test_a_monitor_without_data_warns():
    model = estimator()
    with pytest.warns(RuntimeWarning, match="fit needs val_data"):
        model.fit(loader(), epochs=2, event_handlers=est.EarlyStoppingHandler(model.val_metrics[0]))


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def checkpoint_files(*places):
    return [f"model-{place}{ending}" for place in places for ending in (".params", ".progress", ".states")]


class PowerCut(est.BatchBegin):
    def __init__(self, batches):
        self.left = batches

    def batch_begin(self, estimator, **details):
        self.left -= 1
        if self.left < 0:
            raise KeyboardInterrupt


@pytest.mark.parametrize("length", [{"epochs": 4}, {"batches": 11}])
@pytest.mark.parametrize(
    ("periods", "done"),
    [({}, 7), ({"epoch_period": None, "batch_period": 2}, 6), ({"batch_period": 1}, 3), ({"batch_period": 1}, 4)],
)
def test_an_interrupted_training_ends_as_an_unbroken_one(tmp_path, length, periods, done):
    def train(folder, *handlers):
        model = estimator()
        saving = est.CheckpointHandler(tmp_path / folder, max_checkpoints=2, resume_from_checkpoint=True, **periods)
        model.fit(loader(), event_handlers=[saving, *handlers], **length)
        return weights(model.net), names_in(tmp_path / folder)

    with pytest.raises(KeyboardInterrupt):
        train("broken", PowerCut(done))
    numpy.testing.assert_equal(train("broken"), train("whole"))


@pytest.mark.parametrize("first", [3, 4])
def test_a_training_by_batches_can_be_extended(tmp_path, first):
    straight = estimator()
    straight.fit(loader(), batches=8)
    for batches in (first, 8):
        model = estimator()
        model.fit(
            loader(), batches=batches, event_handlers=est.CheckpointHandler(tmp_path, resume_from_checkpoint=True)
        )
    assert_array_equal(weights(model.net), weights(straight.net))
    with pytest.raises(ValueError, match="has had 8 batches, and fit was asked for 8"):
        model.fit(loader(), batches=8, event_handlers=est.CheckpointHandler(tmp_path, resume_from_checkpoint=True))


def test_the_best_checkpoint_outlasts_a_resumption(tmp_path):
    for scores, epochs in (([3, 1], 2), ([2], 3)):
        model = estimator(train_metrics=Scripted("error", scores))
        saving = est.CheckpointHandler(
            tmp_path, "model", model.train_metrics[0], 1, True, max_checkpoints=2, resume_from_checkpoint=True
        )
        model.fit(loader(), epochs=epochs, event_handlers=saving)
    kept = checkpoint_files("epoch1batch6", "epoch2batch9")
    assert names_in(tmp_path) == ["model-best.params", "model-best.states", *kept, "model-symbol.json"]
    best, second = (mx.nd.load(tmp_path / f"model-{name}.params")["0.weight"] for name in ("best", "epoch1batch6"))
    assert_array_equal(best.asnumpy(), second.asnumpy())


def test_a_failed_save_spoils_nothing(tmp_path, monkeypatch):
    model = estimator()
    model.fit(loader(), epochs=1, event_handlers=est.CheckpointHandler(tmp_path))
    before = {path: path.read_bytes() for path in tmp_path.glob("model-epoch*")}
    monkeypatch.setattr(model.trainer, "save_states", lambda path: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        model.fit(loader(), epochs=1, event_handlers=est.CheckpointHandler(tmp_path))
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.suffix != ".json"} == before


@pytest.mark.parametrize("has_progress", [True, False])
def test_resuming_from_saved_files_passes_over_strangers(tmp_path, has_progress):
    """MXNet writes no `.progress`."""
    shutil.copytree(DATA / "checkpoint", tmp_path, dirs_exist_ok=True)
    if not has_progress:
        (tmp_path / "model-epoch0batch3.progress").unlink()
    for name in ("model-epoch7batch24.params", "model2-epoch8batch27.params", "model2-epoch8batch27.states"):
        (tmp_path / name).write_bytes(b"unfinished, or another model's")
    straight, model = estimator(), estimator()
    straight.fit(loader(), epochs=2)
    model.fit(loader(), epochs=2, event_handlers=est.CheckpointHandler(tmp_path, resume_from_checkpoint=True))
    assert model.max_epoch == 1
    assert_allclose(weights(model.net), weights(straight.net), rtol=1e-5)


@pytest.mark.parametrize("text", ["", "[]", '{"epochs": -1, "batches": 3, "batches_into_epoch": 0, "best": {}}'])
def test_damaged_progress_is_named(tmp_path, text):
    shutil.copytree(DATA / "checkpoint", tmp_path, dirs_exist_ok=True)
    (tmp_path / "model-epoch0batch3.progress").write_text(text)
    with pytest.raises(mx.MXNetError, match=r"batch3\.progress' is damaged"):
        estimator().fit(loader(), epochs=2, event_handlers=est.CheckpointHandler(tmp_path, resume_from_checkpoint=True))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: est.Estimator(network()[0], "mse"), "loss is 'mse'"),
        (lambda: est.Estimator(network()[0], gluon.loss.L2Loss(), trainer="sgd"), "trainer is 'sgd'"),
        (lambda: estimator(train_metrics="acc"), "metric objects"),
        (lambda: estimator(device="cpu"), "devices such as"),
        (lambda: estimator(batch_processor=3), "fit_batch and evaluate_batch"),
        (lambda: estimator().fit([FEATURES], epochs=1), "train_data must be a gluon.data.DataLoader"),
        (lambda: estimator().fit(loader(), [FEATURES], 1), "val_data must be"),
        (lambda: estimator().fit(loader()), "exactly one"),
        (lambda: estimator().fit(loader(), epochs=1, batches=1), "exactly one"),
        (lambda: estimator().fit(loader(), epochs=-1), "epochs is -1"),
        (lambda: estimator().fit(loader(), batches=2.5), "batches is 2.5"),
        (lambda: estimator().fit(loader(batch_size=11, last_batch="discard"), batches=1), "gave no batch"),
        (lambda: estimator().fit(gluon.data.DataLoader(FEATURES, 4), epochs=1), "data and labels"),
        (lambda: estimator().fit(loader(), None, 1, [print]), "inherit from events"),
        (lambda: estimator().fit(loader(), None, 1, est.LoggingHandler(1, mx.metric.MAE())), "nothing updates"),
        (lambda: est.LoggingHandler(0), "log_interval is 0"),
        (lambda: est.EarlyStoppingHandler("accuracy"), "monitor is 'accuracy'"),
        (lambda: est.CheckpointHandler(".", save_best=True), "monitor is None"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_an_unusable_device():
    with pytest.raises(AssertionError, match=r"gpu\(100\)"):
        estimator(device=[mx.cpu(), mx.gpu(100)])
