"""N ranks with batches of B, beside one with N x B. Every rank runs each `check_` function."""

import itertools
import time

import numpy as np

import gluonic as mx
import gluonic.horovod as hvd
from gluonic import amp, autograd, gluon, nd, sym
from gluonic.gluon import nn

hvd.init()
RANK, SIZE, BATCH, STEPS = hvd.rank(), hvd.size(), 4, 4
DRAWS = np.random.default_rng(0)
IMAGES = DRAWS.standard_normal((STEPS, SIZE * BATCH, 2, 6, 6), np.float32)
LABELS = DRAWS.integers(0, 3, (STEPS, SIZE * BATCH)).astype(np.float32)
OWN, ALL = slice(RANK * BATCH, (RANK + 1) * BATCH), slice(None)
SGD = {"learning_rate": 0.1, "momentum": 0.9, "wd": 0.01}


def network(seed, norm=None, hybrid=True):
    mx.random.seed(seed)
    net = nn.HybridSequential()
    net.add(nn.Conv2D(4, 3, use_bias=False), *([norm()] if norm else []), nn.Activation("tanh"), nn.Dense(3))
    net.initialize(mx.init.Xavier())
    net.hybridize(hybrid)
    return net


def values(net):
    return [parameter.data().asnumpy() for parameter in net.collect_params().values()]


def train(net, trainer, part, divisor, steps=range(STEPS)):
    for step in steps:
        with autograd.record():
            loss = gluon.loss.SoftmaxCrossEntropyLoss()(net(nd.array(IMAGES[step, part])), nd.array(LABELS[step, part]))
        loss.backward()
        trainer.step(divisor)
    return values(net)


def alone(norm=None):
    net = network(0, norm)
    return train(net, gluon.Trainer(net.collect_params(), "sgd", SGD), ALL, SIZE * BATCH)


def assert_close(got, wanted, tolerance=1e-5):
    for ours, theirs in zip(got, wanted, strict=True):
        np.testing.assert_allclose(ours, theirs, rtol=0, atol=tolerance)
    assert len(set(hvd.allgather_object(b"".join(each.tobytes() for each in got)))) == 1


def with_horovod(make_trainer, norm=None, hybrid=True):
    net = network(RANK, norm, hybrid)
    hvd.broadcast_parameters(net.collect_params())
    return net, make_trainer(net.collect_params())


def wrapping(params):
    return gluon.Trainer(params, hvd.DistributedOptimizer(mx.optimizer.SGD(**SGD), gradient_predivide_factor=2))


def check_gluon_by_horovod():
    wanted = alone()
    for options, tolerance in [
        ({}, 1e-5),
        ({"gradient_predivide_factor": 4}, 1e-5),
        ({"compression": hvd.Compression.fp16}, 1e-3),
    ]:
        pair = with_horovod(lambda params, options=options: hvd.DistributedTrainer(params, "sgd", SGD, **options))
        assert_close(train(*pair, OWN, BATCH), wanted, tolerance)
    assert_close(train(*with_horovod(wrapping), OWN, BATCH), wanted)


def check_gluon_by_stores():
    wanted = alone()
    for kind, in_store in [
        ("dist_sync", None),
        ("dist_device_sync", False),
        (mx.kv.create("dist_sync"), True),
        ("horovod", None),
    ]:
        net = network(RANK)
        trainer = gluon.Trainer(net.collect_params(), "sgd", SGD, kind, update_on_kvstore=in_store)
        assert_close(train(net, trainer, OWN, SIZE * BATCH), wanted)


def check_module():
    def fitted(part, kvstore, wrap=None):
        graph = sym.SoftmaxOutput(sym.FullyConnected(sym.var("data"), num_hidden=3, name="dense"), name="softmax")
        data = mx.io.NDArrayIter(np.concatenate(IMAGES[:, part]), LABELS[:, part].ravel(), len(LABELS[0, part]))
        module = mx.mod.Module(graph)
        module.bind(data.provide_data, data.provide_label)
        mx.random.seed(RANK * (part is OWN))
        module.init_params(mx.init.Xavier())
        options = {"optimizer_params": SGD}
        if wrap:
            hvd.broadcast_parameters((parameters := module.get_params())[0])
            module.set_params(*parameters)
            options = {"optimizer": wrap(mx.optimizer.SGD(rescale_grad=1 / BATCH, **SGD))}
            options["optimizer"].set_wd_mult({"dense_bias": 0})
        module.fit(data, kvstore=kvstore, num_epoch=1, **options)
        return [array.asnumpy() for _, array in sorted(module.get_params()[0].items())]

    wanted = fitted(ALL, "local")
    for arguments in [("dist_sync",), ("horovod",), (None, hvd.DistributedOptimizer)]:
        assert_close(fitted(OWN, *arguments), wanted)
    assert all(np.isfinite(each).all() and each.any() for each in fitted(OWN, "dist_async"))


def check_batch_norm_across_ranks():
    wanted = alone(nn.BatchNorm)
    for hybrid in (False, True):
        pair = with_horovod(lambda params: hvd.DistributedTrainer(params, "sgd", SGD), nn.SyncBatchNorm, hybrid)
        assert_close(train(*pair, OWN, BATCH), wanted)


def check_deferred_parameters_take_the_roots_values():
    for level, hybrid in itertools.product((2, 1), (False, True)):
        mx.set_api(level)
        weights = []
        for seed in (0, RANK):
            mx.random.seed(seed)
            layer = nn.Conv2D(10, 2)
            layer.initialize()
            layer.hybridize(hybrid)
            if weights:
                hvd.broadcast_parameters(layer.collect_params(), root_rank=0)
            weights.append([layer(nd.ones((5, 4, 10, 10))).asnumpy(), *values(layer)])
        assert_close(*weights, 0)


def check_a_job_resumes_with_nothing_lost():
    for make in (lambda params: hvd.DistributedTrainer(params, "sgd", SGD), wrapping):
        net, trainer = with_horovod(make)
        train(net, trainer, OWN, BATCH, range(2))
        if RANK == 0:
            net.save_parameters("net.params")
            trainer.save_states("net.states")
        wanted = train(net, trainer, OWN, BATCH, range(2, STEPS))
        (net := network(9)).load_parameters("net.params")
        (trainer := make(net.collect_params())).load_states("net.states")
        assert_close(train(net, trainer, OWN, BATCH, range(2, STEPS)), wanted, 0)


def check_all_ranks_skip_a_step_that_overflows_on_one():
    net, trainer = with_horovod(lambda params: hvd.DistributedTrainer(params, "sgd", SGD))
    amp.init_trainer(trainer)
    net(nd.array(IMAGES[0]))
    before = values(net)
    with autograd.record(), amp.autocast():
        loss = net(nd.array(IMAGES[0, OWN])).astype("float32") * (1e9 if RANK == SIZE - 1 else 1e-6)
    with amp.scale_loss(loss, trainer) as scaled:
        scaled.backward()
    trainer.step(BATCH)
    assert_close(values(net), before, 0)
    assert trainer._amp_loss_scaler.loss_scale == 2**15


def check_sparse_and_unused_gradients():
    table, spare, unused = nn.Embedding(6, 2, sparse_grad=True), *(nn.Dense(1, in_units=1) for _ in range(2))
    params = [parameter for block in (table, spare, unused) for parameter in block.collect_params().values()]
    for parameter in params:
        parameter.initialize(mx.init.One())
    trainer = gluon.Trainer(params, "sgd", {"learning_rate": 1, "wd": 0.5}, "dist_sync")
    with autograd.record():
        loss = table(nd.array([0, RANK + 1])).sum() + (spare(nd.ones((1, 1))).sum() if RANK == SIZE - 1 else 0)
    loss.backward()
    trainer.step(1, ignore_stale_grad=True)
    assert table.weight.grad().indices.tolist() == [*range(SIZE + 1)]
    assert table.weight.data()[: SIZE + 1, 0].tolist() == [0.5 - SIZE] + [-0.5] * SIZE
    assert (spare.weight.data().item(), unused.weight.data().item()) == (-0.5, 1)


def check_a_sparse_weight():
    for kind in ("dist_sync", "dist_async"):
        table = gluon.Parameter("table", shape=(6, 2), stype="row_sparse", grad_stype="row_sparse")
        table.initialize(mx.init.Constant(RANK + 1))
        trainer, rows = gluon.Trainer([table], "sgd", {"learning_rate": 1}, kind), nd.array([RANK])
        for _ in range(2):
            with autograd.record():
                loss = nd.Embedding(rows, table.row_sparse_data(rows), 6, 2, sparse_grad=True)
            loss.backward()
            trainer.step(1)
        column = table.row_sparse_data(nd.arange(6)).asnumpy()[:, 0].tolist()
        assert (column[RANK], column[SIZE:]) == (-1, [1] * (6 - SIZE))
        assert kind == "dist_async" or column[:SIZE] == [-1] * SIZE  # otherwise they are as last pulled


def check_asynchronous_ranks_of_any_pace_converge():
    truth, draws = np.float32([[1, -2, 3]]), np.random.default_rng(RANK)
    net = nn.Dense(1)
    net.initialize()
    store = mx.kv.create("dist_async")
    trainer = gluon.Trainer(net.collect_params(), "sgd", {"learning_rate": 0.1}, store)
    for step in range(100 if RANK == SIZE - 1 else 5 + 20 * RANK):
        x = nd.array(draws.standard_normal((8 + 8 * RANK, 3)))
        with autograd.record():
            loss = gluon.loss.L2Loss()(net(x), nd.dot(x, nd.array(truth.T)) + 4)
        loss.backward()
        trainer.step(len(x))
        time.sleep(0.05 * (RANK == 0 < SIZE - 1 and step < 3))
    store._barrier()
    store.pull([0, 1], [net.bias.data(), net.weight.data()])
    assert_close(values(net), [truth, [4]], 0.01)
