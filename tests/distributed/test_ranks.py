"""Jobs under a real mpiexec."""

import re

import pytest

from gluonic import autograd, gluon, nd
from gluonic._ext import engine
from gluonic._ext.array import last_turn, memory_in_turn

RUN_CHECKS = """
import {0}
for name, check in vars({0}).items():
    if name.startswith("check_"):
        check()
print("done")
"""


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("module", ["collective_checks", "training_checks"])
def test_checks(launch, module, ranks):
    job = launch(ranks, RUN_CHECKS.format(module), PYTHONWARNINGS="error::UserWarning")
    assert (job.returncode, job.stdout.count("done")) == (0, ranks), job.stderr


@pytest.mark.parametrize("module", ["collective_checks", "training_checks"])
def test_without_a_launcher_it_is_a_job_of_one_that_needs_no_mpi(run_python, module, request):
    start = f"import sys; sys.modules['mpi4py'] = None; sys.path.append({str(request.path.parent)!r})"
    assert run_python(start + RUN_CHECKS.format(module)) == "done"


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("1 / 0", "(?s)Rank 1 failed.*ZeroDivisionError"),
        ("os.kill(os.getpid(), 9)", "(?i)killed|signal 9"),
        ("sys.exit()", "allreduce of 'w'.*rank 1 ended before this"),
    ],
)
def test_a_lost_rank_ends_the_job_with_the_cause(launch, fault, cause):
    job = launch(2, f"hvd.init()\nif hvd.rank(): {fault}\nhvd.allreduce(nd.ones(1), name='w')")
    assert job.returncode != 0
    assert re.search(cause, job.stdout + job.stderr)


def test_a_stall_names_the_missing_rank_and_the_job_goes_on(launch):
    program = """
    import warnings
    hvd.init()
    warnings.showwarning = lambda message, *_: (print(message, flush=True), open("warned", "w").close())
    while hvd.rank() == 1 and not os.path.exists("warned"):
        time.sleep(0.05)
    print(hvd.allreduce(nd.ones(1), name="w").tolist())
    """
    job = launch(3, program, HOROVOD_STALL_CHECK_TIME_SECONDS="1")
    assert re.search(r"Rank [02] is stalled in allreduce of 'w'.*waiting for ranks? ([02], )?1", job.stdout)
    assert (job.returncode, job.stdout.count("[1.0]")) == (0, 3)


def test_a_rank_that_has_ended_still_serves_its_keys(launch):
    program = """
    store, outs = mx.kv.create("dist_async"), [nd.zeros(2), nd.zeros(2)]
    store.init([0, 1], outs)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    if store.rank:
        time.sleep(0.5)
        store.pushpull([0, 1], [nd.ones(2)] * 2, outs)
        print([out.tolist() for out in outs])
    """
    job = launch(2, program)
    assert (job.returncode, job.stdout.strip()) == (0, "[[-1.0, -1.0], [-1.0, -1.0]]"), job.stderr


def test_ranks_share_the_cores_and_may_fork_loaders(launch, monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    program = """
    from gluonic._base import settings
    hvd.init()
    shard = mx.gluon.data.ArrayDataset(list(range(8))).shard(hvd.size(), hvd.rank())
    seen = hvd.allgather(nd.concat(*mx.gluon.data.DataLoader(shard, 2, num_workers=1), dim=0))
    shared = settings.thread_count()
    del os.environ["MPI_LOCALNRANKS"]
    print(seen.tolist() == list(range(8)) and shared == max(settings.thread_count() // 2, 1))
    """
    job = launch(2, program)
    assert job.stdout.count("True") == 2, job.stdout + job.stderr


def test_the_old_launcher_and_a_missing_mpi_are_explained(run_python):
    program = "import sys, gluonic as mx; sys.modules['mpi4py'] = None; mx.kv.create('dist_sync')"
    assert "mpiexec -n WORKERS" in run_python(program, check=False, DMLC_ROLE="server")
    assert "`mpi` extra" in run_python(program, check=False, PMI_SIZE="2")


def test_the_demo_trains_on_two_ranks(launch, tmp_path):
    job = launch(2, ["-m", "gluonic", "demo", "--epochs", 1, "--output", tmp_path / "model"])
    assert (job.returncode, job.stdout.count("on 2 ranks")) == (0, 1), job.stderr
    assert float(re.search(r"accuracy: ([\d.]+)%", job.stdout)[1]) > 70
    assert len(list((tmp_path / "model").iterdir())) == 2


def test_a_stores_thread_need_not_wait_for_the_queue():
    weight, big = nd.ones(100_000), nd.ones((1000, 1000))
    nd.waitall()
    queued = [nd.dot(big, big) for _ in range(4)]
    engine.skip_the_queue(True)
    try:
        stepped = weight * 3 + 1
    finally:
        engine.skip_the_queue(False)
    assert (last_turn(stepped), stepped[-1].item(), queued[-1][0, 0].item()) == (0, 4, 1000)


def test_gradients_are_free_in_the_order_in_which_backward_ends_them():
    net, x = gluon.nn.HybridSequential(), nd.ones((64, 300))
    net.add(*(gluon.nn.Dense(300, use_bias=False) for _ in range(3)))
    net.initialize()
    net.hybridize()
    for delay in (0, 8):  # the first round makes the plans, and in the second the engine is busy with other work
        with autograd.record():
            loss = net(x)
        nd.waitall()
        for _ in range(delay):
            nd.dot(nd.ones((1000, 1000)), nd.ones((1000, 1000)))
        loss.backward()
        grads = [layer.weight.grad() for layer in net]
        first, middle, last = map(last_turn, grads)
        early = memory_in_turn(grads[-1]).view("f4").copy()
        assert early.tolist() == grads[-1].asnumpy().ravel().tolist()
    if not last:
        pytest.skip("the engine was not behind")
    assert last < middle < first
