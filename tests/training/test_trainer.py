import copy

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd, optimizer
from gluonic.base import MXNetError
from gluonic.gluon import nn
from gluonic.gluon.utils import clip_global_norm, split_and_load, split_data


def ones(name="w", ctx=None, **kwargs):
    parameter = gluon.Parameter(name, shape=1, init="ones", **kwargs)
    parameter.initialize(ctx=ctx)
    return parameter


def set_gradients_to_one(*parameters, ctx=None):
    with autograd.record():
        outs = [parameter.data(ctx) + 0 for parameter in parameters]
    autograd.backward(outs)


def test_a_stale_gradient_stops_the_whole_step_unless_ignored():
    used, unused = ones("used"), ones("unused")
    trainer = gluon.Trainer([used, unused, ones("frozen", grad_req="null")], "sgd", {"learning_rate": 0.5, "wd": 1})
    set_gradients_to_one(used)
    with pytest.raises(UserWarning, match="'unused' on cpu"):
        trainer.step(1)
    assert used.data().item() == 1
    trainer.step(2, ignore_stale_grad=True)
    assert (used.data().item(), unused.data().item()) == (0.25, 1)
    with pytest.raises(UserWarning, match="'used'"):
        trainer.step(1)


@pytest.mark.parametrize("name", ["sgd", "adam"])
@pytest.mark.parametrize("hybridize", [False, True])
def test_two_devices_train_like_one(name, hybridize):
    x, results = nd.random.normal(shape=(4, 3)), []
    for devices in ([mx.cpu()], [mx.cpu(0), mx.cpu(1)]):
        mx.random.seed(1)
        net = nn.Dense(2, "tanh")
        net.initialize(ctx=devices)
        net.hybridize(hybridize)
        trainer = gluon.Trainer(net.collect_params(), name)
        for _ in range(3):
            with autograd.record():
                outs = [net(part) for part in split_and_load(x, devices)]
            autograd.backward(outs)
            trainer.step(4)
        results += [array.asnumpy() for array in net.weight.list_data()]
    np.testing.assert_allclose(results[1], results[0], rtol=1e-5)
    assert np.array_equal(results[1], results[2])


def test_an_idle_device_adds_no_old_gradient_and_keeps_in_step():
    weight = ones(ctx=[mx.cpu(0), mx.cpu(1)])
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1})
    for _ in range(2):
        set_gradients_to_one(weight, ctx=mx.cpu(0))
        trainer.step(1, ignore_stale_grad=True)
    assert [array.item() for array in weight.list_data()] == [-1, -1]


def test_gradients_can_be_changed_between_the_halves_of_a_step():
    weight = ones()
    trainer = gluon.Trainer({"a": weight, "again": weight}, "sgd")
    trainer.set_learning_rate(0.5)
    set_gradients_to_one(weight)
    trainer.allreduce_grads()
    weight.grad()[:] = 4
    trainer.update(1)
    assert (weight.data().item(), trainer.learning_rate) == (-1, 0.5)


def test_a_copied_trainer_goes_on_like_the_original():
    weight = ones(lr_mult=3)
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1, "momentum": 0.5})
    set_gradients_to_one(weight)
    trainer.step(1)
    for parameter, each in (copy.deepcopy((weight, trainer)), (weight, trainer)):
        set_gradients_to_one(parameter)
        each.step(1)
        assert parameter.data().item() == 1 - 3 - 4.5


def test_a_trainer_follows_reinitialized_and_np_parameters():
    weight = ones()
    trainer = gluon.Trainer([weight], "sgd", {"learning_rate": 1})
    weight.initialize(mx.init.Constant(5), force_reinit=True)
    mx.npx.set_np()
    for expected in (4, 3):
        set_gradients_to_one(weight)
        trainer.step(1)
        assert weight.data().item() == expected


@pytest.mark.parametrize("name", ["sgd", "adam"])
@pytest.mark.parametrize(("multi_precision", "expected"), [(False, 1), (True, 0.998)])
def test_multi_precision_keeps_steps_too_small_for_float16(name, multi_precision, expected):
    half, single = ones("half", dtype="float16"), ones("single")
    trainer = gluon.Trainer([half, single], name, {"learning_rate": 1e-4, "multi_precision": multi_precision})
    for _ in range(20):
        set_gradients_to_one(half, single)
        trainer.step(1)
    assert half.data().item() == np.float16(expected)
    assert single.data().item() == pytest.approx(0.998, abs=1e-5)


class OneAtATime(optimizer.Optimizer):
    def update(self, index, weight, grad, state):
        self._update_count(index)
        weight[:] -= 2 * self._get_lr(index) * grad


class AllAtOnce(optimizer.Optimizer):
    def step(self, indices, weights, grads, states):
        for weight, grad, lr in zip(weights, grads, self._get_lrs(indices), strict=True):
            weight[:] -= 2 * lr * grad


class OldStyleSGD(optimizer.SGD):
    def update(self, index, weight, grad, state):
        super().update(index, weight, 2 * grad, state)


class NewStyleSGD(optimizer.SGD):
    def update(self, indices, weights, grads, states):
        super().update(indices, weights, [2 * grad for grad in grads], states)


@pytest.mark.parametrize("api", [1, 2])
@pytest.mark.parametrize("subclass", [OneAtATime, AllAtOnce, OldStyleSGD, NewStyleSGD])
def test_subclasses_of_either_generation_are_called(subclass, api):
    mx.set_api(api)
    weights = [ones("a"), ones("b", lr_mult=2)]
    optimizer.register(subclass)
    set_gradients_to_one(*weights)
    gluon.Trainer(weights, subclass.__name__, {"learning_rate": 0.25}).step(1)
    assert [weight.data().item() for weight in weights] == [0.5, 0]


@pytest.mark.parametrize(("api", "lr", "momentum", "bias_decay"), [(1, 0.01, 0.5, 0), (2, 0.5, 0, 1)])
def test_each_generation_has_its_defaults(api, lr, momentum, bias_decay):
    mx.set_api(api)
    sgd = optimizer.SGD(0.5, wd=1, param_idx2name={0: "a_weight", 1: "a_bias"})
    assert (sgd.learning_rate, sgd.momentum, sgd._get_wds([0, 1])) == (lr, momentum, [1, bias_decay])


def test_a_scheduler_owns_the_rate():
    schedule = mx.lr_scheduler.FactorScheduler(1, base_lr=0.5)
    assert optimizer.SGD(lr_scheduler=schedule).learning_rate == 0.5
    with pytest.warns(UserWarning, match="replaces the scheduler's base_lr"):
        adam = optimizer.Adam(lr_scheduler=schedule)
    assert adam.learning_rate == 0.001
    with pytest.raises(UserWarning, match="lr_scheduler decides"):
        adam.set_learning_rate(1)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"optimizer": "sdg"}, ValueError, "'sdg'.*sgd"),
        ({"optimizer_params": {"lr": 1}}, TypeError, "'lr'"),
        ({"params": [nd.ones(1)]}, ValueError, "NDArray"),
        ({"kvstore": "byteps"}, MXNetError, "byteps.*dist_sync"),
        ({"compression_params": {"type": "3bit"}}, MXNetError, "compress"),
    ],
)
def test_bad_arguments_are_named(arguments, error, cause):
    with pytest.raises(error, match=cause):
        gluon.Trainer(**{"params": [], "optimizer": "sgd", **arguments})


def test_split_data():
    data = nd.arange(10).reshape((2, 5))
    parts = split_data(data, 3, batch_axis=1, even_split=False)
    assert [part[0].asnumpy().tolist() for part in parts] == [[0, 1], [2, 3], [4]]
    with pytest.raises(ValueError, match="even_split=False"):
        split_data(data, 3)


@pytest.mark.parametrize(("limit", "scale"), [(1, 0.2), (10, 1)])
def test_clip_global_norm(limit, scale):
    arrays = [nd.array([[3]]), mx.np.array(4.0)]
    assert clip_global_norm(arrays, limit) == 5
    assert [array.item() for array in arrays] == pytest.approx([3 * scale, 4 * scale])


def test_clip_global_norm_warns_of_nan():
    with pytest.warns(UserWarning, match="norm is nan"):
        clip_global_norm([nd.array([np.nan])], 1)


def test_clip_global_norm_keeps_a_gradient_sparse():
    rows = nd.array([[0, 0], [3, 4]]).tostype("row_sparse")
    assert clip_global_norm([rows], 1) == 5
    assert (rows.indices.tolist(), rows.data.tolist()) == ([1], [pytest.approx([0.6, 0.8])])


@pytest.mark.parametrize("name", ["nadam", "lbsgd"])
@pytest.mark.parametrize(
    ("kvstore", "in_store"),
    [
        ("device", True),
        ("local", False),
        (None, None),
        ("teststore", None),
        (mx.kv.create, True),
        (mx.kv.create, False),
    ],
)
def test_every_store_gives_the_same_weights_and_resumes(kvstore, in_store, name, tmp_path):
    def run(devices, kvstore, stops):
        weight, options = ones(ctx=devices), {"batch_scale": 2, "momentum": 0.5} if name == "lbsgd" else {}
        for step in range(4):
            if step == 0 or (step == 1 and stops):
                store = kvstore() if callable(kvstore) else kvstore
                trainer = gluon.Trainer([weight], name, options, store, update_on_kvstore=in_store)
                if step:
                    trainer.load_states(tmp_path / "states")
            if step == 2:
                weight.set_data(nd.array([3]))
            for device in devices:
                set_gradients_to_one(weight, ctx=device)
            trainer.step(len(devices))
            trainer.save_states(tmp_path / "states")
        return [array.item() for array in weight.list_data()]

    assert run([mx.cpu(0), mx.cpu(1)], kvstore, stops=True) == 2 * run([mx.cpu()], None, stops=False) != [3, 3]


def test_a_given_store_that_updates_takes_no_half_steps():
    trainer = gluon.Trainer([ones()], "sgd", kvstore=mx.kv.create(), update_on_kvstore=True)
    with pytest.raises(AssertionError, match="update_on_kvstore=False"):
        trainer.allreduce_grads()


def test_compressed_gradients_carry_their_error_over():
    weight, seen = ones(ctx=[mx.cpu(0), mx.cpu(1)]), []
    trainer = gluon.Trainer(
        [weight], "sgd", {"learning_rate": 1}, compression_params={"type": "2bit", "threshold": 1.5}
    )
    for _ in range(3):
        for device in weight.list_ctx():
            set_gradients_to_one(weight, ctx=device)
        trainer.step(1)
        seen.append(weight.data(mx.cpu(1)).item())
    assert seen == [1, -2, -5]


def test_a_sparse_parameter_trains_on_two_devices():
    table = gluon.Parameter("table", shape=(3, 2), init="ones", stype="row_sparse", grad_stype="row_sparse")
    table.initialize(ctx=[mx.cpu(0), mx.cpu(1)])
    trainer = gluon.Trainer([table], "sgd", {"learning_rate": 1, "wd": 0.5})
    for row, device in enumerate(table.list_ctx()):
        with autograd.record():
            ids = nd.array([row], device)
            out = nd.Embedding(ids, table.row_sparse_data(ids), input_dim=3, output_dim=2, sparse_grad=True)
        out.backward()
    trainer.step(1)
    assert [rows.asnumpy()[:, 0].tolist() for rows in table.list_row_sparse_data(nd.arange(3))] == [[-0.5, -0.5, 1]] * 2


def test_a_store_that_took_a_whole_step_takes_no_half_steps():
    weight = ones(ctx=[mx.cpu(0), mx.cpu(1)])
    trainer = gluon.Trainer([weight], "sgd")
    for device in weight.list_ctx():
        set_gradients_to_one(weight, ctx=device)
    trainer.step(1)
    with pytest.raises(AssertionError, match="update_on_kvstore=False"):
        trainer.update(1)


@pytest.mark.parametrize(("writer", "reader"), [(1, 2), (2, 1)])
def test_training_resumes_from_the_other_generations_states(tmp_path, writer, reader):
    def built(api):
        mx.set_api(api)
        with mx.name.NameManager():
            net = gluon.nn.HybridSequential()
            net.add(gluon.rnn.LSTM(3, bidirectional=True), gluon.nn.LayerNorm(), gluon.nn.Dense(6, flatten=False))
        net.initialize(mx.init.Normal(0.5))
        net.hybridize()
        return net, gluon.Trainer(net.collect_params(), "adam", {"learning_rate": 0.1})

    def step(net, trainer):
        with autograd.record():
            out = net(mx.np.linspace(-1, 1, 16).reshape(4, 2, 2))
            loss = (out * out).sum()
        loss.backward()
        trainer.step(1)
        return out.asnumpy()

    def save(net, trainer):
        net.save_parameters(tmp_path / "net.params")
        trainer.save_states(tmp_path / "net.states")

    net, trainer = built(writer)
    step(net, trainer)
    save(net, trainer)
    for wanted in [step(net, trainer) for _ in range(3)]:  # the later rounds read what the reader itself saved
        net, trainer = built(reader)
        net.load_parameters(tmp_path / "net.params")
        with pytest.warns(UserWarning, match=f"API {writer}, so the recurrent layers"):
            trainer.load_states(tmp_path / "net.states")
        assert hasattr(net[0], "rnn_param") == (writer == 2)
        np.testing.assert_allclose(step(net, trainer), wanted, atol=1e-4)
        save(net, trainer)
