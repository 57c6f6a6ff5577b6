import concurrent.futures
import sys

import numpy as np
import pytest

import gluonic as mx
from gluonic import nd
from gluonic._ext import engine, isa, pool

threaded_only = pytest.mark.skipif(engine.is_naive(), reason="the naive engine raises at the call")
ENGINES = ["ThreadedEnginePerDevice", "NaiveEngine"]


def failing():
    return nd.take(nd.ones((3, 2)), nd.array([5]), mode="raise")


def test_reads_and_writes_keep_program_order():
    large, small = nd.zeros(300_000), nd.zeros(1)
    snapshots = []
    for _ in range(600):  # more than the queue holds, with tiny launches that could overtake the large ones
        large += small
        small += 1
        snapshots.append(large[:1] + 0)
    assert [snapshot.item() for snapshot in snapshots] == [n * (n + 1) / 2 for n in range(600)]


def test_host_data_never_lands_in_memory_that_queued_work_uses():
    totals = [nd.array(np.full(100_000, turn)).exp().log().mean() for turn in range(40)]
    assert [round(total.item()) for total in totals] == list(range(40))


@threaded_only
def test_a_failure_reaches_only_what_depends_on_it():
    bad, line = failing(), failing.__code__.co_firstlineno + 1
    derived, unrelated = bad * 2, nd.ones(2) * 2
    assert unrelated.tolist() == [2, 2]
    for array in (derived, bad, bad):
        with pytest.raises(mx.MXNetError, match=rf"(?s)take.*\(3, 2\).*test_engine.py, line {line}"):
            array.asnumpy()
    nd.waitall()
    derived[0, 0] = 1
    with pytest.raises(IndexError):
        derived.wait_to_read()
    derived[:] = 1
    assert derived.tolist() == [[1, 1]]


@threaded_only
def test_waitall_raises_an_unseen_failure_once():
    failing()
    with pytest.raises(mx.MXNetError, match="take"):
        nd.waitall()
    nd.waitall()
    assert (nd.ones((1, 2)) + nd.empty((1, 2)).zeros_like()).tolist() == [[1, 1]]


def test_the_naive_engine_raises_at_the_call(run_python):
    program = "from gluonic import nd; nd.take(nd.ones(2), nd.array([5]), mode='raise')"
    assert "out of range" in run_python(program, check=False, MXNET_ENGINE_TYPE="NaiveEngine")


def test_a_missing_gpu_harms_nothing_else():
    for use in (
        lambda gpu: nd.ones(3, ctx=gpu),
        lambda gpu: nd.array([1], ctx=gpu),
        lambda gpu: nd.ones(3).copyto(gpu),
        lambda gpu: mx.np.ones(3).to_device(gpu),
        lambda gpu: nd.random.uniform(ctx=gpu),
        lambda gpu: mx.random.seed(0, ctx=gpu),
    ):
        with pytest.raises(mx.MXNetError, match=r"gpu\(99\)"):
            use(mx.gpu(99))
        mx.random.seed(0)
        assert (nd.ones(1) + 1).item() == 2
        nd.waitall()


def test_threads_share_the_engine():
    shared = nd.ones((64, 64)).transpose().reshape(4, 16, 8, 8).transpose((0, 3, 1, 2))

    def work(number):
        total = nd.zeros((64, 64))
        for _ in range(100):
            total += nd.dot(shared.reshape(64, 64), nd.full((64, 64), number))
        return total.mean().item()

    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    try:
        with concurrent.futures.ThreadPoolExecutor(4) as threads:
            assert list(threads.map(work, range(8))) == [6400 * number for number in range(8)]
    finally:
        sys.setswitchinterval(interval)


def test_modes_belong_to_their_thread():
    with mx.autograd.record(), mx.np_shape(), mx.cpu(3), concurrent.futures.ThreadPoolExecutor(1) as threads:
        seen = threads.submit(lambda: (mx.autograd.is_recording(), mx.is_np_shape(), mx.current_context())).result()
    assert seen == (False, False, mx.cpu(0))


@pytest.mark.parametrize("engine_type", ENGINES)
def test_a_forked_child_sees_finished_work_and_computes(run_python, engine_type):
    program = """
        import os
        import gluonic as mx
        mx.random.seed(1)
        x = mx.nd.ones((300, 300))
        for _ in range(2):
            for _ in range(20):
                x = mx.nd.dot(x, x) / 300
            if os.fork() == 0:
                print(mx.nd.dot(x, x).mean().item(), mx.nd.random.uniform().item(), flush=True)
                os._exit(0)
            assert os.wait()[1] == 0
        print(mx.nd.dot(x, x).mean().item(), mx.nd.random.uniform().item())
    """
    rows = [line.split() for line in run_python(program, MXNET_ENGINE_TYPE=engine_type).splitlines()]
    assert [row[0] for row in rows] == ["300.0"] * 3
    assert len({row[1] for row in rows}) == 3


def test_a_signal_interrupts_a_wait_and_exit_does_not_wait(run_python):
    program = """
        import signal
        from gluonic import nd
        x = nd.ones((2000, 2000), dtype="float64")
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        try:
            signal.setitimer(signal.ITIMER_REAL, 0.2)
            for _ in range(100_000):  # hours of work
                x = nd.dot(x, x)
            nd.waitall()
        except KeyboardInterrupt:
            print("interrupted")
    """
    assert run_python(program, MXNET_ENGINE_TYPE=ENGINES[0]) == "interrupted"


@pytest.mark.parametrize("source", ["a + a", "nd.array(host)"])
def test_running_ahead_costs_bounded_memory(source):
    mx.cpu().empty_cache()
    before = sum(pool.statistics())
    scope = {"nd": nd, "a": nd.ones(1_000_000), "host": np.full(1_000_000, 2, "f4")}
    total, peak = nd.zeros(1_000_000), 0
    for _ in range(300):
        total = eval(source, scope) / 8 + total
        peak = max(peak, sum(pool.statistics()))
    assert total[0].item() == 75
    arrays = 5 * 4 << 20  # live at once. The pool may keep twice that, and 64 MiB, of the 3,600 MB that pass through
    assert peak - before < 3 * arrays + (64 << 20)


def test_memory_goes_back_to_the_pool_and_the_system():
    mx.cpu().empty_cache()
    live = pool.statistics()[0]
    x = nd.ones(1_000_000)
    assert pool.statistics()[0] >= live + 4_000_000
    del x
    assert pool.statistics()[0] <= live
    mx.cpu().empty_cache()
    assert pool.statistics()[1] == 0


def test_poisoned_memory_is_nan(run_python):
    assert run_python("from gluonic import nd; print(nd.empty(2).tolist())", GLUONIC_POISON_MEMORY="1") == "[nan, nan]"


def test_seeds():
    def draws(seed):
        mx.random.seed(seed)
        return nd.random.normal(shape=3).tolist() + mx.np.random.randint(10**9, size=2).tolist()

    assert draws(1) == draws(1) != draws(2)
    assert nd.random.uniform().item() != nd.random.uniform().item()
    assert nd.random.normal(3, 0, shape=2).tolist() == [3, 3]
    assert nd.random.uniform(out=nd.empty((2, 3), dtype="float16")).shape == (2, 3)
    with pytest.raises(mx.MXNetError, match="scale"):
        nd.random.normal(0, -1).asnumpy()


def test_runs_differ_without_a_seed(run_python):
    program = "from gluonic import nd; print(nd.random.uniform(shape=4).tolist())"
    assert run_python(program) != run_python(program)


TRAINING = """
    import hashlib
    import gluonic as mx
    from gluonic import autograd, gluon, nd
    from gluonic.gluon import nn

    mx.random.seed(3)
    net = nn.HybridSequential()
    for channels in (32, 64):
        net.add(nn.Conv2D(channels, 3, padding=1), nn.BatchNorm(), nn.Activation("relu"), nn.MaxPool2D())
    net.add(nn.Dense(128, "relu"), nn.Dropout(0.3), nn.Dense(10))
    net.initialize(mx.init.Xavier())
    net.hybridize()
    trainer, loss = gluon.Trainer(net.collect_params(), "adam"), gluon.loss.SoftmaxCrossEntropyLoss()
    data = gluon.data.ArrayDataset(nd.random.uniform(shape=(200, 1, 28, 28)), nd.random.randint(0, 10, 200))
    for images, labels in gluon.data.DataLoader(data, 64, shuffle=True):
        with autograd.record():
            losses = loss(net(images), labels)
        losses.backward()
        trainer.step(len(images))
    weights = [parameter.data().asnumpy() for parameter in net.collect_params().values()]
    assert all(abs(weight).sum() < 1e6 for weight in weights)
    print(hashlib.sha256(b"".join(weight.tobytes() for weight in weights)).hexdigest())
"""


@pytest.mark.parametrize("instruction_set", isa.USABLE)
def test_training_is_bit_identical_across_engines_and_threads(run_python, instruction_set):
    settings = [{"MXNET_ENGINE_TYPE": kind, "OMP_NUM_THREADS": threads} for kind in ENGINES for threads in "12"]
    settings.append({"OMP_NUM_THREADS": "5", "GLUONIC_POISON_MEMORY": "1"})
    assert len({run_python(TRAINING, GLUONIC_ISA=instruction_set, **variables) for variables in settings}) == 1


@pytest.mark.parametrize(
    "variable", ["MXNET_ENGINE_TYPE", "GLUONIC_ISA", "GLUONIC_API", "GLUONIC_POISON_MEMORY", "OMP_NUM_THREADS"]
)
def test_a_bad_setting_is_named(run_python, variable):
    assert f"{variable} is 'other'" in run_python("from gluonic import nd", check=False, **{variable: "other"})


def test_api_2_turns_the_np_flags_on(run_python):
    assert run_python("import gluonic as mx; print(mx.is_np_array(), mx.is_np_shape())", GLUONIC_API="2") == "True True"
    with pytest.raises(mx.MXNetError, match="set_api"):
        mx.set_api(3)


def test_one_report_covers_the_repeats_of_a_failure():
    with pytest.raises(mx.MXNetError, match="scale"):
        [nd.random.normal(0, -1) for _ in range(3)][-1].asnumpy()
    nd.waitall()
