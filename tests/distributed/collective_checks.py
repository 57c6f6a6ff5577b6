"""Horovod's operations and the stores' own. Every rank runs each `check_` function."""

import json
import math
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
import gluonic.horovod as hvd
from gluonic import nd

hvd.init()
RANK, SIZE = hvd.rank(), hvd.size()
TOTAL = SIZE * (SIZE + 1) // 2  # of RANK + 1


def check_the_ranks_know_each_other():
    assert hvd.allgather_object((RANK, hvd.local_rank())) == [(rank, rank) for rank in range(SIZE)]
    assert (hvd.local_size(), hvd.cross_rank(), hvd.cross_size(), hvd.is_homogeneous()) == (SIZE, 0, 1, True)
    assert hvd.broadcast_object({"from": RANK}, SIZE - 1) == {"from": SIZE - 1}


def check_allreduce_in_each_dtype_and_way():
    for dtype in ("float32", "float64", "float16", "bfloat16", "int32", "int64", "uint8"):
        own = nd.full((2, 5), 2 * (RANK + 1), dtype=dtype)
        wanted = {hvd.Sum: 2 * TOTAL, hvd.Average: SIZE + 1, hvd.Min: 2, hvd.Max: 2 * SIZE}
        for op, value in {**wanted, hvd.Product: 2**SIZE * math.factorial(SIZE)}.items():
            result = hvd.allreduce(own, op=op)
            assert (result.dtype, set(result.astype("float32").asnumpy().flat)) == (own.dtype, {value})
        assert hvd.allreduce_(own, average=False, prescale_factor=0.5, postscale_factor=3) is own
        assert set(own.astype("float32").asnumpy().flat) == {3 * TOTAL}
    huge = nd.array([2**60 + 1], dtype="int64")
    assert hvd.allreduce(huge).tolist() == huge.tolist()
    assert isinstance(hvd.allreduce(mx.np.array(1.0)), mx.np.ndarray)


def check_a_group_spans_buckets_layouts_and_storage():
    pictures = nd.array(np.arange(24).reshape(1, 2, 3, 4))
    convolved = nd.Convolution(pictures, nd.eye(2).reshape(2, 2, 1, 1), kernel=(1, 1), num_filter=2, no_bias=True)
    rows = nd.sparse.row_sparse_array((np.ones((2, 2), "f"), [0, RANK + 1]), shape=(5, 2))
    sizes = 3, 1_500_000, 0, 70_000, 7
    others = [nd.full(size, RANK + 1) for size in sizes]
    hvd.grouped_allreduce_([convolved if RANK else pictures.copy(), rows, *others], average=False)
    assert [set(np.unique(array.asnumpy())) for array in others] == [{TOTAL} if size else set() for size in sizes]
    assert not RANK or convolved.tolist() == (pictures * SIZE).tolist()
    assert (rows.indices.tolist(), rows.data[:, 0].tolist()) == ([*range(SIZE + 1)], [SIZE] + [1] * SIZE)


def check_rows_are_gathered_dealt_and_scattered():
    gathered = hvd.allgather(nd.full((RANK, 2), RANK, dtype="int8"))
    assert gathered.tolist() == [[rank] * 2 for rank in range(SIZE) for _ in range(rank)]
    assert hvd.alltoall(nd.arange(SIZE) + 10 * RANK).tolist() == [RANK + 10 * rank for rank in range(SIZE)]
    rows, counts = hvd.alltoall(nd.full((TOTAL, 2), RANK), nd.arange(SIZE) + 1)
    assert (rows[:, 0].tolist(), counts.tolist()) == (np.repeat(range(SIZE), RANK + 1).tolist(), [RANK + 1] * SIZE)
    share = hvd.reducescatter(nd.arange(SIZE + 1) * (RANK + 1), hvd.Sum)
    assert share.tolist() == ([(RANK + 1) * TOTAL] if RANK else [0, TOTAL])
    own = nd.full(3, RANK)
    assert (hvd.broadcast(own, SIZE - 1).tolist(), own.tolist()) == ([SIZE - 1] * 3, [RANK] * 3)


def check_a_process_set_works_alone():
    if SIZE == 1:
        return
    later = hvd.add_process_set(range(1, SIZE))
    assert (later.size(), later.rank(), later.included()) == (SIZE - 1, RANK - 1, RANK > 0)
    if RANK:
        assert hvd.allreduce(nd.array([RANK + 1]), op=hvd.Sum, process_set=later).tolist() == [TOTAL - 1]
        assert hvd.broadcast(nd.array([RANK]), SIZE - 1, process_set=later).tolist() == [SIZE - 1]
    else:
        with pytest.raises(ValueError, match="does not include rank 0"):
            hvd.allreduce(nd.ones(1), process_set=later)
    assert (hvd.remove_process_set(later), later.size()) == (True, None)


def check_every_rank_is_shown_a_disagreement():
    if SIZE == 1:
        return
    for call, views in [
        (lambda odd: hvd.allreduce(nd.ones(2 + odd), name="w"), [r"'w', float32 of shape \(2\)", r".*\(3\)"]),
        (lambda odd: hvd.allreduce(nd.ones(2), name="ab"[odd]), ["'a'", "'b'"]),
        (lambda odd: hvd.allgather(nd.ones(2, dtype=["f4", "i4"][odd])), [".*float32", ".*int32"]),
        (lambda odd: hvd.broadcast(nd.ones(2), 0) if odd else hvd.allreduce(nd.ones(2)), ["allreduce", "broadcast"]),
    ]:
        with pytest.raises(mx.MXNetError, match=r"(?s)disagree.*ranks? 0[, 2]*: {}.*rank 1: {}".format(*views)):
            call(RANK == 1)
    with pytest.raises(ValueError, match="rank 1 cannot split"):
        hvd.alltoall(nd.ones(SIZE + (RANK == 1)))
    assert hvd.allreduce(nd.ones(1)).tolist() == [1]


def check_bad_arguments():
    for call, cause in [
        (lambda: hvd.allreduce(nd.ones(1), op=hvd.Adasum), "cannot do"),
        (lambda: hvd.allreduce(nd.ones(1), True, op=hvd.Sum), "not both"),
        (lambda: hvd.allreduce([1]), "takes arrays"),
        (lambda: hvd.allreduce(nd.ones(1, dtype=bool)), "use dense numbers"),
        (lambda: hvd.broadcast(nd.ones(1), SIZE), "not among the ranks"),
        (lambda: hvd.add_process_set([SIZE]), "must be different ranks"),
    ]:
        with pytest.raises(mx.MXNetError, match=cause):
            call()


def check_a_synchronous_store():
    store, out = mx.kv.create("dist_sync"), nd.zeros((3, 2))
    assert (store.rank, store.num_workers, store.type) == (RANK, SIZE, "dist_sync")
    store.init("w", nd.full((3, 2), RANK + 7))
    store.pull("w", out)
    assert out[0].tolist() == [7, 7]
    pushed = [nd.full((3, 2), RANK + 1)] * 2
    store.pushpull("w", pushed, out)
    assert (out[0].tolist(), pushed[0][0].tolist()) == ([2 * TOTAL] * 2, [RANK + 1] * 2)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    store.push("w", nd.sparse.row_sparse_array((np.ones((1, 2), "f"), [1]), shape=(3, 2)))
    store.row_sparse_pull("w", rows := nd.sparse.zeros("row_sparse", (3, 2)), row_ids=nd.array([1]))
    assert rows.asnumpy()[:, 0].tolist() == [0, 2 * TOTAL - SIZE, 0]


def check_horovod_as_a_store():
    store, out = mx.kv.create("horovod"), nd.zeros(2)
    store.broadcast(0, nd.full(2, RANK + 7), out)
    assert (out.tolist(), store.local_rank) == ([7, 7], RANK)
    store.pushpull(0, out)
    assert out.tolist() == [7 * SIZE] * 2


def check_compression_keeps_what_it_drops():
    for kind in ("dist_sync", "dist_async"):
        store, out = mx.kv.create(kind), nd.zeros(11)
        store.set_gradient_compression({"type": "2bit", "threshold": 2})
        store.init(0, out)
        store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
        for _ in range(3):
            store.push(0, nd.array([1, -1, 9, 0] + [0.5] * 7))
        store._barrier()
        store.pull(0, out)
        assert (out / -SIZE).tolist() == [2, -2, 6] + [0] * 8


def check_an_asynchronous_store_applies_each_push_and_saves_all_states():
    store, keys, outs = mx.kv.create("dist_async"), list("abcd"), [nd.zeros((4, 2)) for _ in range(4)]
    store.init(keys, outs)
    store.set_optimizer(mx.optimizer.SGD(learning_rate=1))
    for _ in range(RANK + 1):
        store.push(keys, [nd.ones((4, 2))] * 4)
    store._barrier()
    store.row_sparse_pull("b", rows := nd.sparse.zeros("row_sparse", (4, 2)), row_ids=nd.array([2, 2]))
    store.pull(keys, outs)
    assert {value for out in outs for value in out.asnumpy().flat} == {-TOTAL}
    assert rows.asnumpy()[:, 0].tolist() == [0, 0, -TOTAL, 0]

    store.set_optimizer(mx.optimizer.Adam())
    store.push(keys, [nd.ones((4, 2))] * 4)
    store._barrier()
    if RANK == 0:
        store.save_optimizer_states("async.states", dump_optimizer=True)
    store._barrier()
    store.load_optimizer_states("async.states")
    assert sorted(store._updater.states) == keys
    assert store._updater.optimizer._index_update_count == dict.fromkeys(keys, SIZE)


def check_the_timeline():
    hvd.start_timeline("timeline.json")
    hvd.allreduce(nd.ones(1))
    hvd.stop_timeline()
    if RANK == 0:
        names = [event["name"] for event in json.loads(Path("timeline.json").read_text())]
        assert names == ["waiting for allreduce", "allreduce"]
