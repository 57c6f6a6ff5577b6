import pytest

import gluonic as mx
from gluonic import nd
from gluonic.base import MXNetError


@pytest.fixture
def store():
    store = mx.kv.create("device")
    store.init(["a", "b"], [nd.ones((3, 1)), nd.ones((3, 1)).tostype("row_sparse")])
    return store


def pulled(store, key):
    out = nd.empty((3, 1), mx.cpu(1))
    store.pull(key, out)
    return out.asnumpy().ravel().tolist()


@pytest.mark.parametrize("stype", ["default", "row_sparse"])
def test_a_push_replaces_the_value_with_the_sum(store, stype):
    parts = [nd.array([[1], [0], [2]], mx.cpu(i)).tostype(stype) for i in range(2)]
    store.push(["a", "b"], [parts, parts[0]])
    parts[0][:] = 0
    assert (pulled(store, "a"), pulled(store, "b")) == ([2, 0, 4], [1, 0, 2])


def test_an_optimizer_takes_a_push_for_a_gradient(store, tmp_path):
    store.set_optimizer(mx.optimizer.SGD(0.5, learning_rate=1))
    store.push("b", nd.array([[1], [0], [2]]).tostype("row_sparse"))
    store.save_optimizer_states(tmp_path / "states", dump_optimizer=True)
    store.set_optimizer(mx.optimizer.Adam())
    store.load_optimizer_states(tmp_path / "states")
    store.push("b", nd.array([[1], [0], [0]]).tostype("row_sparse"))
    assert pulled(store, "b") == [-1.5, 1, -1]


def test_sparse_arrays_are_pulled_by_rows(store):
    outs = [nd.zeros((3, 1), stype="row_sparse") for _ in range(2)]
    store.pull("b", outs)
    assert outs[0].indices.size == 0
    store.row_sparse_pull("b", outs, row_ids=[nd.array([2, 0, 2]), nd.array([[1]])])
    assert [out.indices.tolist() for out in outs] == [[0, 2], [1]]


@pytest.mark.parametrize(
    ("kind", "expected"), [("2bit", [[0, -0.5, 0.5], [0.5, -0.5, 0.5]]), ("1bit", [[-1, -1, 1], [1, -1, 1]])]
)
def test_compression(store, kind, expected):
    store.set_gradient_compression({"type": kind, "threshold": 0.5})
    for values in expected:
        store.push("a", nd.array([[0.3], [-0.5], [2]]))
        assert pulled(store, "a") == values


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda store: store.init("a", nd.ones(1)), "'a' is taken"),
        (lambda store: store.init(1, nd.ones(1)), "all integers or all strings"),
        (lambda store: store.push(["a", "c"], [nd.zeros((3, 1))] * 2), "'c' needs init"),
        (lambda store: store.push("a", nd.ones(3)), r"\(3, 1\).*\(3,\)"),
        (lambda store: store.row_sparse_pull("b", nd.ones((3, 1)), row_ids=nd.ones(1)), "must be row_sparse"),
        (lambda store: mx.kv.create("lokal"), "no such store"),
    ],
)
def test_a_bad_call_changes_nothing(store, call, cause):
    with pytest.raises(MXNetError, match=cause):
        call(store)
    assert pulled(store, "a") == [1, 1, 1]
