"""Sparse arrays must give what dense ones do. Warnings are errors, so no case here falls back to dense unasked."""

import copy
import pickle
from pathlib import Path

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, gluon, nd, sym
from gluonic.ndarray import sparse
from gluonic.ndarray.sparse import _dispatch

DATA = Path(__file__).parents[1] / "data"
CSR, ROWS, DENSE = "csr", "row_sparse", "default"
both = pytest.mark.parametrize("stype", [CSR, ROWS])


def drawn(shape, stype, density=0.5, seed=0, dtype="float64"):
    rng = np.random.default_rng(seed)
    mask_shape = (shape[0], *(1,) * (len(shape) - 1)) if stype == ROWS else shape
    values = rng.uniform(0.2, 0.9, shape) * (stype == DENSE or rng.random(mask_shape) < density)
    return nd.array(values, dtype=dtype).tostype(stype)


def assert_close(got, wanted):
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(got.asnumpy(), wanted.asnumpy(), rtol=1e-6, atol=1e-9)


def of(*stypes, shape=(6, 5)):
    return [(stype, shape) for stype in stypes]


def embed(weight):
    return nd.Embedding(nd.array([[4, 0], [4, 9]]), weight, input_dim=6, output_dim=5, sparse_grad=True)


# name: the function, its inputs, and the result's storage type
CASES = {
    "unary": (nd.tanh, of(CSR), CSR),
    "scaled": (lambda x: x * 3 / 2, of(ROWS), ROWS),
    "shifted": (lambda x: x + 1, of(CSR), DENSE),
    "compared": (lambda x: (x > 0.5) * x, of(CSR), CSR),
    "clip": (lambda x: x.clip(-1, 0.5), of(ROWS), ROWS),
    "add": (nd.add_n, of(CSR, CSR, CSR), CSR),
    "subtract": (nd.elemwise_sub, of(ROWS, ROWS, shape=(6, 2, 3)), ROWS),
    "add dense": (nd.broadcast_add, of(CSR, DENSE), DENSE),
    "multiply": (nd.elemwise_mul, of(CSR, CSR), CSR),
    "multiply dense": (nd.elemwise_mul, of(DENSE, ROWS), ROWS),
    "scale columns": (nd.broadcast_mul, [(CSR, (6, 5)), (DENSE, (5,))], CSR),
    "divide rows": (nd.broadcast_div, [(CSR, (6, 5)), (DENSE, (6, 1))], CSR),
    "scale rows": (nd.broadcast_mul, [(ROWS, (6, 5)), (DENSE, (6, 1))], ROWS),
    "sum": (nd.sum, of(CSR), DENSE),
    "column sums": (lambda x: x.sum(axis=0), of(CSR), DENSE),
    "row means": (lambda x: x.mean(axis=1, keepdims=True), of(ROWS), DENSE),
    "norm": (lambda x: x.norm() * 1, [(ROWS, (20, 2))], DENSE),
    "square sum": (lambda x: nd._internal._square_sum(x, axis=1, keepdims=True), of(ROWS), ROWS),
    "to rows": (lambda x: x.tostype(ROWS), of(CSR), ROWS),
    "retain": (lambda x: sparse.retain(x, nd.array([5, 0, 2, 2])), of(ROWS), ROWS),
    "slice": (lambda x: x[1:5, 1:4], of(CSR), CSR),
    "slice backwards": (lambda x: x[::-2], of(CSR), CSR),
    "take": (lambda x: x.take(nd.array([3, 3, 9, 0])), of(CSR), CSR),
    "concat": (lambda *x: nd.concat(*x, dim=0), of(CSR, CSR), CSR),
    "dot": (nd.dot, [(CSR, (6, 5)), (DENSE, (5, 3))], DENSE),
    "dot vector": (nd.dot, [(CSR, (6, 5)), (DENSE, (5,))], DENSE),
    "dot rows": (nd.dot, [(CSR, (6, 5)), (ROWS, (5, 3))], DENSE),
    "dot transposed": (lambda a, b: nd.dot(a, b, transpose_a=True), of(CSR, DENSE), ROWS),
    "dot on the right": (nd.dot, [(DENSE, (3, 6)), (CSR, (6, 5))], CSR),
    "dot on the right, transposed": (lambda a, b: nd.dot(a, b, transpose_b=True), of(DENSE, CSR), DENSE),
    "dot in bands": (nd.dot, [(CSR, (300, 200)), (DENSE, (200, 70))], DENSE),
    "affine": (lambda x, w: nd.FullyConnected(x, w, num_hidden=6), of(CSR, ROWS), DENSE),
    "embedding": (embed, of(ROWS), DENSE),
}


@pytest.mark.parametrize("density", [0, 0.5, 1])
@pytest.mark.parametrize("name", CASES)
def test_value_and_gradients_equal_the_dense_ones(name, density):
    function, inputs, result_stype = CASES[name]
    arrays = [drawn(shape, stype, density, seed) for seed, (stype, shape) in enumerate(inputs)]
    twins = [array.tostype(DENSE) for array in arrays]
    assert function(*arrays).stype == result_stype
    assert_close(function(*arrays), function(*twins))
    for given in (arrays, twins):
        for array in given:
            array.attach_grad()
        with autograd.record():
            result = function(*given)
        result.backward(drawn(result.shape, DENSE))
    for array, twin in zip(arrays, twins, strict=True):
        assert array.grad.stype == array.stype
        assert_close(array.grad, twin.grad)


def test_second_gradients_pass_through_a_product():
    found = []
    for matrix in (drawn((4, 3), CSR), drawn((4, 3), CSR).tostype(DENSE)):
        weight = drawn((3, 2), DENSE)
        weight.attach_grad()
        with autograd.record():
            penalty = autograd.grad(nd.dot(matrix, weight).square(), [weight], create_graph=True)[0].square()
        penalty.backward()
        found.append(weight.grad)
    assert_close(*found)


def test_a_huge_matrix_is_never_made_dense():
    size = 10**9
    x = sparse.csr_matrix(([2, 3], ([1, 0], [size - 1, 7])), shape=(2, size))
    table = nd.dot(abs(x + x)[0:2], nd.ones((2, 4)), transpose_a=True)
    assert (table.indices.tolist(), table.data[:, 0].tolist()) == ([7, size - 1], [6, 4])
    assert nd.dot(x, table).tolist() == [[18] * 4, [8] * 4]
    assert nd.contrib.getnnz(x, axis=1).tolist() == [1, 1]


def test_other_operators_warn_once(monkeypatch):
    monkeypatch.setattr(_dispatch, "_warned", set())
    x = drawn((3, 4), CSR)
    with pytest.warns(sparse.StorageFallbackWarning, match=r"exp .*\(csr\)"):
        nd.exp(x)
    assert_close(nd.exp(x), nd.exp(x.tostype(DENSE)))


@both
def test_writes_reach_twins_but_not_copies(stype):
    x = drawn((4, 3), stype)
    twin, kept, before = x.detach(), copy.deepcopy(x), x.tostype(DENSE)
    x *= 2
    assert_close(twin, before * 2)
    assert_close(kept, before)
    nd.ones((4, 3), out=x)
    assert (x.stype, x.dtype, x.data.size) == (stype, np.float64, 12)
    x[:] = 0
    assert twin.data.size == 0


def test_parts_out_of_order_are_added_up():
    x = sparse.csr_matrix(([1, 2, 3], [2, 0, 2], [0, 3, 3]), shape=(2, 3))
    assert (x.indices.tolist(), x.tolist()) == ([2, 0, 2], [[2, 0, 4], [0, 0, 0]])
    x.check_format(full_check=False)
    with pytest.raises(mx.MXNetError, match="ascend"):
        x.check_format()


@pytest.mark.parametrize(
    ("indices", "indptr", "cause"),
    [
        ([0, 3], [0, 1, 2], "outside"),
        ([0, -1], [0, 1, 2], "outside"),
        ([0, 1], [0, 5, 2], "indptr"),
        ([0], [0, 1, 1], "fit"),
    ],
)
def test_malformed_parts_raise_when_used(indices, indptr, cause):
    x = sparse.csr_matrix(([1, 2], indices, indptr), shape=(2, 3))
    for use in (x.check_format, x.asnumpy, lambda: nd.dot(x, nd.ones(3))):
        with pytest.raises(mx.MXNetError, match=cause):
            use()


def test_bad_arguments():
    with pytest.raises(IndexError, match=r"retain.*out of range"):
        drawn((3, 2), ROWS).retain(nd.array([3]))
    with pytest.raises(mx.MXNetError, match=r"dot.*\(3, 2\)"):
        nd.dot(drawn((3, 2), CSR), nd.ones((3, 2)))
    with pytest.raises(ValueError, match="two axes"):
        nd.ones(3).tostype(CSR)


def test_scipy():
    scipy_sparse = pytest.importorskip("scipy.sparse")
    matrix = scipy_sparse.random(5, 7, 0.3, "csc", random_state=0)
    x = nd.array(matrix)
    assert (x.stype, x.dtype) == (CSR, np.float64)
    assert (x.asscipy() != matrix).nnz == 0


@both
@pytest.mark.parametrize("density", [0, 0.5])
@pytest.mark.parametrize("save", [nd.save, lambda path, arrays: mx.npx.savez(path, **arrays)], ids=["binary", "npz"])
def test_files_and_pickles(tmp_path, stype, density, save):
    x = drawn((5, 4), stype, density, dtype="float16")
    save(tmp_path / "file", {"x": x, "y": nd.ones(2)})
    loaded = nd.load(tmp_path / "file")
    assert set(loaded) == {"x", "y"}
    for result in (loaded["x"], pickle.loads(pickle.dumps(x))):
        assert result.stype == stype
        assert_close(result, x)


def test_a_file_in_which_mxnet_misstated_the_number_of_values(tmp_path):
    original = DATA / "mxnet-1.9.1" / "sparse.nd"
    assert nd.load(original)[0].tolist() == [[0, 1, 2], [3, 4, 5]]
    (tmp_path / "bad").write_bytes(original.read_bytes()[:-16] + b"\x7f" * 8 + bytes(8))
    with pytest.raises(mx.MXNetError, match=r"bad.*indices run"):
        nd.load(tmp_path / "bad")


UPDATES = {
    "sgd_mom_update": (1, {"momentum": 0.9, "wd": 0.1}),
    "adam_update": (2, {"wd": 0.1}),
    "_sparse_adagrad_update": (1, {}),
}


@pytest.mark.parametrize("name", UPDATES)
@pytest.mark.parametrize(("stype", "density"), [(DENSE, 1), (ROWS, 1), (ROWS, 0.4)])
def test_a_lazy_step_changes_only_the_stored_rows(name, stype, density):
    count, attrs = UPDATES[name]
    update, grad = getattr(nd, name, sparse.adagrad_update), drawn((8, 3), ROWS, seed=9)
    arrays = [drawn((8, 3), stype, density, seed) for seed in range(1 + count)]
    before, dense = ([array.tostype(DENSE) for array in arrays] for _ in range(2))
    update(arrays[0], grad, *arrays[1:], lr=0.5, out=arrays[0], **attrs)
    update(dense[0], grad.tostype(DENSE), *dense[1:], lr=0.5, out=dense[0], **attrs)
    for got, new, old in zip(arrays, dense, before, strict=True):
        assert_close(got, nd.where(grad.tostype(DENSE), new, old))


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("lazy", [False, True])
@pytest.mark.parametrize("optimizer", ["sgd", "adam"])
def test_training_a_sparse_embedding(hybridize, lazy, optimizer):
    net = gluon.nn.HybridSequential()
    net.add(gluon.nn.Embedding(10, 3, sparse_grad=True), gluon.nn.Dense(2))
    net.initialize(mx.init.One())
    net.hybridize(hybridize)
    trainer = gluon.Trainer(net.collect_params(), optimizer, {"wd": 0.1, "lazy_update": lazy})
    with autograd.record():
        loss = net(nd.array([7, 2, 7])) + net(nd.array([2, 2, 3]))
    loss.backward()
    trainer.step(3)
    grad = net[0].weight.grad()
    assert (grad.indices.tolist(), grad.data[:, 0].tolist()) == ([2, 3, 7], [6, 2, 4])
    assert np.flatnonzero(net[0].weight.data().asnumpy()[:, 0] < 1).tolist() == ([2, 3, 7] if lazy else [*range(10)])
    assert net[1].weight.data().max().item() < 1


def test_a_row_sparse_parameter(tmp_path):
    params = gluon.ParameterDict()
    weight = params.get("w", shape=(4, 2), stype=ROWS, grad_stype=ROWS, init="ones")
    params.initialize()
    with autograd.record():
        loss = nd.dot(nd.array([[0, 1, 0, 0]]).tostype(CSR), weight.row_sparse_data(nd.array([1, 2])))
    loss.backward()
    gluon.Trainer(params, "sgd", {"learning_rate": 0.25}).step(1)
    params.save(tmp_path / "w")
    (saved,) = nd.load(tmp_path / "w").values()
    assert (saved.stype, saved.asnumpy()[:, 0].tolist()) == (ROWS, [1, 0.75, 1, 1])


def test_an_executor_deduces_a_row_sparse_gradient():
    graph = sym.sparse.dot(sym.var("x", stype=CSR), sym.var("w", shape=(4, 2)))
    executor = graph.simple_bind(mx.cpu(), grad_req={"w": "write"}, x=(1, 4))
    executor.forward(True, x=nd.array([[0, 0, 3, 0]]))
    executor.backward()
    assert (executor.grad_dict["w"].indices.tolist(), executor.grad_dict["w"].data.tolist()) == ([2], [[3, 3]])


def test_edge_id_tells_a_stored_zero_from_no_edge():
    graph = nd.sparse.csr_matrix(([0, 5, 7], [1, 0, 2], [0, 1, 3]), shape=(2, 3))
    found = nd.contrib.edge_id(graph, nd.array([0, 0, 1, 1, 2, -1]), nd.array([1, 0, 2, 3, 0, 0]))
    assert found.tolist() == [0, -1, 7, -1, -1, -1]
