import json
import os
import pickle
import pickletools
import runpy
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
from gluonic import gluon, nd, optimizer
from gluonic.base import MXNetError

DATA = Path(__file__).parents[1] / "data"
FOLDERS = {1: DATA / "mxnet-1.9.1", 2: DATA / "mxnet-2.0.0b1"}
RECORDED = {api: json.loads((folder / "training.json").read_text()) for api, folder in FOLDERS.items()}
SCRIPT = runpy.run_path(str(DATA / "record_training.py"))
new_weights, train = SCRIPT["new_weights"], SCRIPT["train"]
NAMES = sorted(name for name, kind in optimizer.Optimizer.opt_registry.items() if kind._is_fused)


def values(weights):
    return [weight.data().asnumpy().tolist() for weight in weights]


def with_state(name, **options):
    has_momentum = hasattr(optimizer.create(name), "momentum")
    return optimizer.create(name, **options, **{"momentum": 0.5} if has_momentum else {})


@pytest.mark.parametrize(("api", "run"), [(api, run) for api in FOLDERS for run in SCRIPT["runs"](str(api))], ids=str)
def test_twenty_steps_follow_mxnet(api, run):
    mx.set_api(api)
    np.testing.assert_allclose(SCRIPT["losses_of"](*run), RECORDED[api][json.dumps(run)], rtol=1e-4)


@pytest.mark.parametrize("api", FOLDERS)
@pytest.mark.parametrize("name", SCRIPT["SAVED"])
def test_training_resumes_from_the_states_that_mxnet_saved(name, api):
    mx.set_api(api)
    weights, _ = SCRIPT["saved_run"](name)
    for weight, saved in zip(weights, RECORDED[api][name]["weights"], strict=True):
        weight.set_data(np.array(saved))
    trainer = gluon.Trainer(weights, "signum")
    trainer.load_states(FOLDERS[api] / f"{name}.states")
    np.testing.assert_allclose(train(weights, trainer, 5), RECORDED[api][name]["losses"], rtol=1e-4)


@pytest.mark.parametrize(("writer", "api"), [(1, 2), (2, 1)])
@pytest.mark.parametrize("name", SCRIPT["SAVED"])
def test_the_other_generations_states_load_with_a_warning(name, writer, api):
    mx.set_api(api)
    weights, trainer = SCRIPT["saved_run"](name)
    for weight, saved in zip(weights, RECORDED[writer][name]["weights"], strict=True):
        weight.set_data(np.array(saved))
    with pytest.warns(UserWarning, match=f"GLUONIC_API={writer}"):
        trainer.load_states(FOLDERS[writer] / f"{name}.states")
    np.testing.assert_allclose(train(weights, trainer, 5), RECORDED[writer][name]["losses"], rtol=1e-4)


@pytest.mark.parametrize("name", NAMES)
def test_stopping_and_resuming_changes_no_bit(name, tmp_path):
    def start(weights):
        schedule = mx.lr_scheduler.FactorScheduler(2, 0.5, base_lr=0.01)
        return weights, gluon.Trainer(weights, with_state(name, learning_rate=0.01, lr_scheduler=schedule))

    straight = start(new_weights())
    train(*straight, 3)
    straight[1].save_states(tmp_path / "states")
    resumed = start(new_weights())
    resumed[1].load_states(tmp_path / "states")
    for old, new in zip(straight[0], resumed[0], strict=True):
        new.set_data(old.data())
    for run in (straight, resumed):
        mx.random.seed(1)
        train(*run, 3)
    assert values(resumed[0]) == values(straight[0])


@pytest.mark.parametrize("name", NAMES)
def test_masters_take_the_steps_of_float32_weights(name):
    half, single = (nd.array([[1, 2], [3, 4]], dtype=dtype) for dtype in ("float16", "float32"))
    for weight in (half, single):
        update = optimizer.get_updater(with_state(name, multi_precision=True))
        mx.random.seed(1)
        for _ in range(3):
            update(0, nd.array([[0.5, -1], [2, 0]], dtype=weight.dtype), weight)
    assert half.tolist() == single.astype("float16").tolist()


@pytest.mark.parametrize("name", NAMES)
def test_a_sparse_gradient_updates_its_rows_and_if_lazy_no_others(name):
    grad, results = nd.array([[0.5, -1], [0, 0], [2, 1]]), []
    for stype in ("default", "row_sparse"):
        weights, chosen = [nd.ones((3, 2)), nd.ones((3, 2))], with_state(name, wd=0.1 * (name != "groupadagrad"))
        mx.random.seed(1)
        optimizer.get_updater(chosen)([0, 1], [grad.tostype(stype), grad], weights)
        results.append(np.array([weight.asnumpy() for weight in weights]))
    if chosen.lazy_update:
        results[0][0, 1] = 1
    np.testing.assert_allclose(results[1], results[0], rtol=1e-6)


def test_sgld_adds_noise_whose_variance_is_the_rate():
    weight = nd.ones(20000)
    optimizer.get_updater(optimizer.SGLD(learning_rate=0.04, wd=1))(0, 4 * nd.ones_like(weight), weight)
    assert (weight.asnumpy().mean(), weight.asnumpy().var()) == pytest.approx((0.9, 0.04), rel=0.03)


def test_lbsgd_averages_gradients_and_warms_up():
    weight, seen = nd.zeros(1), []
    update = optimizer.get_updater(
        optimizer.LBSGD(learning_rate=1, batch_scale=2, warmup_epochs=1, updates_per_epoch=4)
    )
    for grad in (1, 3, 5, 7):
        update(0, nd.array([grad]), weight)
        seen.append(weight.item())
    assert seen == [0, -3, -3, -15]


def test_lars_spares_biases_and_corrects_momentum_for_a_new_rate():
    lars = optimizer.LARS(0.5, learning_rate=1, param_idx2name={0: "a_bias"})
    weight, update = nd.zeros(1), optimizer.get_updater(lars)
    update(0, nd.ones(1), weight)
    lars.set_learning_rate(0.5)
    update(0, nd.ones(1), weight)
    assert weight.item() == -1 - 0.25 - 0.5


def test_either_generations_keywords_name_one_setting():
    rmsprop = optimizer.RMSProp(gamma1=0.5, momentum=0.25)
    rmsprop.gamma2 *= 2
    assert (rmsprop.rho, rmsprop.momentum, optimizer.AdaGrad(eps=0.5).epsilon) == (0.5, 0.5, 0.5)
    with pytest.raises(TypeError, match="rho twice"):
        optimizer.RMSProp(gamma1=0.5, rho=0.5)


@pytest.mark.parametrize(("api", "path"), [(1, "mxnet.optimizer.optimizer NAG"), (2, "mxnet.optimizer.nag NAG")])
def test_saved_states_name_mxnets_classes(api, path):
    mx.set_api(api)
    update = optimizer.get_updater(with_state("nag"))
    update(0, nd.ones(1), nd.ones(1))
    saved = update.get_states(dump_optimizer=True)
    paths = {argument for opcode, argument, _ in pickletools.genops(saved) if opcode.name == "GLOBAL"}
    assert paths == {path, "mxnet.ndarray.ndarray NDArray", "builtins bytearray"}
    assert type(pickle.loads(saved)[1]) is optimizer.NAG


class Halving:
    def __call__(self, num_update):
        return 0.5**num_update


def test_a_foreign_scheduler_loads_only_where_one_of_its_kind_is_in_use():
    saved = optimizer.get_updater(optimizer.SGD(lr_scheduler=Halving(), begin_num_update=2)).get_states(True)
    with pytest.raises(MXNetError, match=r"refers to .*Halving"):
        optimizer.get_updater(optimizer.SGD()).set_states(saved)
    update = optimizer.get_updater(optimizer.SGD(lr_scheduler=Halving()))
    update.set_states(saved)
    assert update.optimizer.learning_rate == 0.25


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (pickle.dumps(os.getcwd), "refers to posix.getcwd"),
        (pickle.dumps(nd.save), "refers to gluonic"),
        (pickle.dumps([1]), "holds a list"),
        ((FOLDERS[1] / "adam.states").read_bytes()[:200], "Cannot load"),
        ((FOLDERS[1] / "adam.states").read_bytes(), r"0 has shape \(5, 3\), but .* \(4, 5\).*no parameter 2"),
    ],
    ids=range(5),
)
def test_a_file_that_does_not_fit_changes_nothing(contents, cause, tmp_path):
    trainer = gluon.Trainer(new_weights()[1:], "sgd")
    (tmp_path / "states").write_bytes(contents)
    with pytest.raises(MXNetError, match=cause):
        trainer.load_states(tmp_path / "states")
    assert (type(trainer.optimizer), trainer._updaters[0].states) == (optimizer.SGD, {})


@pytest.mark.parametrize("method", ["update", "update_multi_precision"])
def test_an_update_takes_either_generations_keywords(method):
    update, weight = getattr(optimizer.SGD(learning_rate=0.25), method), nd.ones(1)
    update(index=0, weight=weight, grad=nd.ones(1), state=None)
    update([0], weights=[weight], grads=[nd.ones(1)], states=[None])
    assert weight.asscalar() == 0.5
