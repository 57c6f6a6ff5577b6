import multiprocessing
import os
import signal
import threading

import numpy as np
import pytest

import gluonic as mx
from gluonic import nd
from gluonic.base import MXNetError
from gluonic.gluon import data
from gluonic.gluon.data import ArrayDataset, DataLoader, SimpleDataset

WORKERS = [{"num_workers": 2}, {"num_workers": 2, "thread_pool": True}]
with_workers = pytest.mark.parametrize("workers", WORKERS, ids=["processes", "threads"])


def described(batch):
    if isinstance(batch, list):
        return [described(part) for part in batch]
    return type(batch), np.dtype(batch.dtype), batch.asnumpy().tolist()


def as_lists(loader):
    return [batch.asnumpy().tolist() for batch in loader]


def test_data_sets_compose():
    pairs = ArrayDataset(range(7), "abcdefg")
    assert list(pairs.filter(lambda pair: pair[0] % 2).transform_first(str).take(2)) == [("1", "b"), ("3", "d")]
    assert list(pairs.transform(lambda count, letter: count * letter, lazy=False).shard(3, 1)) == ["ddd", "eeee"]
    assert list(SimpleDataset("abcde").sample(data.IntervalSampler(5, 2))) == list("acebd")
    with pytest.raises(ValueError, match=r"\[2, 1\]"):
        ArrayDataset([1, 2], [1])


@pytest.mark.parametrize(
    ("last_batch", "passes"),
    [
        ("keep", [[[0, 1], [2]], [[0, 1], [2]]]),
        ("discard", [[[0, 1]], [[0, 1]]]),
        ("rollover", [[[0, 1]], [[2, 0], [1, 2]]]),
    ],
)
def test_last_batch(last_batch, passes):
    loader = DataLoader(range(3), 2, last_batch=last_batch)
    for expected in passes:
        assert len(loader) == len(expected)
        assert as_lists(loader) == expected


@pytest.mark.parametrize("api", [1, 2])
@pytest.mark.parametrize("workers", [{}, *WORKERS])
def test_whole_batches_equal_stacked_samples(workers, api):
    mx.set_api(api)
    columns = nd.arange(10).reshape((5, 2)), nd.arange(5), np.arange(5.0), np.arange(10, dtype="u1").reshape(5, 1, 2)
    arrays, order = ArrayDataset(*columns), [[4, 0, -2], [1]]
    fast, slow = (list(DataLoader(each, batch_sampler=order, **workers)) for each in (arrays, SimpleDataset(arrays)))
    assert described(fast) == described(slow)
    kind = mx.np.ndarray if api == 2 else nd.NDArray
    assert described(fast[1][:3]) == [(kind, "f4", [[2, 3]]), (kind, "f4", [1]), (kind, "f8", [1])]


def test_a_subclass_keeps_its_getitem():
    class Doubled(ArrayDataset):
        def __getitem__(self, idx):
            return 2 * super().__getitem__(idx)

    assert as_lists(DataLoader(Doubled(np.arange(3)), 3)) == [[0, 2, 4]]


@pytest.mark.parametrize("column", [np.ones((2, 1)), nd.ones((2, 1))])
def test_changing_a_batch_spares_the_data_and_a_bad_index_is_refused(column):
    for batch in DataLoader(ArrayDataset(column), 2):
        batch[:] = 0
    assert as_lists(DataLoader(ArrayDataset(column), 2)) == [[[1], [1]]]
    with pytest.raises(IndexError, match="2 samples"):
        list(DataLoader(ArrayDataset(column), 1, sampler=[2]))


@pytest.mark.parametrize("reseed", [mx.random.seed, np.random.seed])
def test_either_seed_repeats_the_shuffle(reseed):
    loader, orders = DataLoader(range(32), 32, shuffle=True), []
    for _ in range(2):
        reseed(1)
        orders += [as_lists(loader)[0], as_lists(loader)[0]]
    assert orders[0] == orders[2] != orders[1] == orders[3]
    assert sorted(orders[0]) == list(range(32))


def test_worker_processes_draw_different_numbers_that_a_seed_repeats():
    dataset = SimpleDataset(range(4)).transform(lambda _: [np.random.rand(), nd.random.uniform().item()])
    passes = []
    for _ in range(2):
        mx.random.seed(1)
        passes.append(as_lists(DataLoader(dataset, 1, num_workers=2)))
    assert passes[0] == passes[1]
    assert len(set(np.ravel(passes[0]))) == 8


@pytest.mark.parametrize(
    ("die", "how"),
    [(lambda: os.kill(os.getpid(), signal.SIGKILL), "signal 9.*memory"), (lambda: os._exit(3), "with 3")],
)
def test_a_dead_worker_is_reported(die, how):
    dataset = SimpleDataset(range(16)).transform(lambda index: die() if index == 5 else index)
    with pytest.raises(RuntimeError, match=f"worker 1 died.*{how}"):
        list(DataLoader(dataset, 4, num_workers=2))
    assert not multiprocessing.active_children()


@with_workers
def test_a_workers_exception_reaches_the_caller(workers):
    with pytest.raises(ZeroDivisionError):
        list(DataLoader(SimpleDataset([1, 0]).transform(lambda number: 1 // number), 1, **workers))


@with_workers
def test_a_stuck_worker_times_out(workers):
    release = threading.Event()
    with pytest.raises(MXNetError, match="timeout="):
        list(DataLoader(SimpleDataset([1]).transform(lambda _: release.wait()), 1, timeout=0.05, **workers))
    release.set()


def test_large_batches_do_not_clog_the_pipes_and_leaving_early_ends_the_workers():
    for number, batch in enumerate(DataLoader(ArrayDataset(np.arange(600_000)), 150_000, num_workers=1)):
        assert batch[0].item() == number * 150_000
        if number == 2:
            break
    assert not multiprocessing.active_children()


def test_pinned_batches():
    (batch,) = DataLoader([(1, 2)], 1, pin_memory=True)
    assert [part.context for part in batch] == [mx.cpu_pinned()] * 2


@pytest.mark.parametrize("samples", [["a", "b"], [[1], [1, 2]]])
def test_samples_that_cannot_be_stacked_are_explained(samples):
    with pytest.raises(MXNetError, match="batchify_fn"):
        list(DataLoader(samples, 2))


@pytest.mark.parametrize(
    "arguments",
    [{}, {"batch_size": 0}, {"batch_size": 1, "shuffle": True, "sampler": [0]}, {"batch_size": 1, "batch_sampler": []}],
)
def test_contradictory_arguments_are_refused(arguments):
    with pytest.raises(ValueError, match=r"batch_size|shuffle"):
        DataLoader([1], **arguments)
