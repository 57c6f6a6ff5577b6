"""The functions that pick or combine operators: against NumPy, hybridized, and as saved graphs."""

import json

import numpy as onp
import pytest

import gluonic as mx
from gluonic import autograd, gluon, np, npx, sym

X = onp.array([[3.0, -1.0, 0.0, 2.5], [0.5, 4.0, -1.0, 1.5], [2.0, 0.0, 6.0, -3.0]])

# Each takes the module, NumPy or ours, and the matrix.
CALLS = {
    "reshape": lambda np, x: (np.reshape(x, (2, -1), order="F"), np.ravel(x, "F"), np.expand_dims(x, (-1, 1))),
    "like": lambda np, x: (np.zeros_like(x, "int8"), np.ones_like(x), np.full_like(x, x[0]), np.full((2, 4), x[0])),
    "ranges": lambda np, x: (
        np.linspace(x[0], x[1], 3, axis=1),
        np.logspace(x[0], 1, 2),
        np.linspace(-2, 1, 5, dtype=int),
    ),
    "meshgrid": lambda np, x: (
        *np.meshgrid(x[0], x[:, 0], x[0, 0]),
        *np.meshgrid(x[0], x[1], sparse=True, indexing="ij"),
    ),
    "joins": lambda np, x: (
        np.append(x, [1, 2]),
        np.stack([x, x], -1),
        np.vstack([x, x[0]]),
        np.concatenate([x, x], 1),
    ),
    "splits": lambda np, x: (*np.split(x, 1), *np.array_split(x, 3, 1), *np.hsplit(x, [1, -1]), *np.vsplit(x, 3)),
    "repeats": lambda np, x: (np.repeat(x, 2), np.repeat(x, [1, 0, 2], 0), np.resize(x, (2, 7)), np.fliplr(x)),
    "pad": lambda np, x: (np.pad(x, 1, constant_values=2), np.pad(x, ((1, 0), (0, 2)), "mean")),
    "take": lambda np, x: (np.take(x, [-1, 5]), np.take(x, 7, 1, mode="wrap"), np.take_along_axis(x, np.argsort(x), 1)),
    "insert": lambda np, x: (np.insert(x, 1, 9, 0), np.insert(x, [2, 0], 7.5), np.insert(x, slice(2), x[0], 0)),
    "delete": lambda np, x: (np.delete(x, slice(1, 3), 1), np.delete(x, [0, -1]), np.delete(x, x[0] > 0, 1)),
    "triangles": lambda np, x: (
        *np.triu_indices_from(x, 1),
        *np.tril_indices_from(x, -1),
        *np.diag_indices_from(x[:, :3]),
    ),
    "searching": lambda np, x: (*np.nonzero(x), np.flatnonzero(x), np.argwhere(x > 2), np.sort(x, 0, kind="stable")),
    "unravel": lambda np, x: np.unravel_index(np.argmax(x, 1) + 4, (2, 6), order="F"),
    "unique": lambda np, x: (np.unique(x) * 2, *np.unique(x, return_counts=True), np.bincount(np.argmax(x, 0))),
    "flips": lambda np, x: (np.flipud(x), *np.triu_indices(3, 1, 4), *np.broadcast_arrays(x, x[:, :1])),
    "differences": lambda np, x: (np.diff(x, prepend=0, append=x[:, :1]), np.ediff1d(x, [1, 2], 3), np.diff(x > 0)),
    "interp": lambda np, x: (np.interp(x, [0, 1, 3], [5, 7, -1], right=9), np.interp(0.5, [0, 1, 2, 3], x[0])),
    "histogram": lambda np, x: (*np.histogram(x, 3, (-1, 5), weights=x + 1), *np.histogram(x, [0, 1, 4], density=True)),
    "products": lambda np, x: (np.inner(x, x), np.outer(x, x[0]), np.vdot(x, x), np.tensordot(x, x, (0, 0))),
    "einsum": lambda np, x: (np.einsum(x, [0, 1], x, [2, 1], [2, 0]), np.einsum("ab,cb,cd,ed,ef,af", *[x] * 6)),
    "cross": lambda np, x: np.cross(x, x[::-1], axis=0),
    "chains": lambda np, x: (
        np.linalg.multi_dot([x[0], x.T, x]),
        *(np.linalg.matrix_power(x[:, :3], n) for n in (0, 5, -2)),
    ),
    "norms": lambda np, x: (
        np.linalg.norm(x),
        np.linalg.norm(x, "nuc"),
        *(np.linalg.cond(x[:, 1:], p) for p in (None, 1)),
    ),
    "solvers": lambda np, x: (np.linalg.pinv(x, 0.6), np.linalg.matrix_rank(x, 4), np.linalg.qr(x, "r")),
}


class Calling(gluon.HybridBlock):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def forward(self, x):
        return self.call(np, x)


class CallingOnSymbols(gluon.HybridBlock):
    def __init__(self, call):
        super().__init__()
        self.call = call

    def hybrid_forward(self, F, x):
        return self.call(F.np, x)


def assert_close(got, wanted):
    pairs = zip(got, wanted, strict=True) if isinstance(got, list | tuple) else [(got, wanted)]
    for ours, theirs in pairs:
        assert ours.shape == onp.shape(theirs)
        onp.testing.assert_allclose(ours.asnumpy(), theirs, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("name", CALLS)
@pytest.mark.filterwarnings("ignore:gluonic can read")
def test_like_numpy_however_it_runs(name, tmp_path):
    call, x = CALLS[name], np.array(X, dtype="float64")
    wanted = call(onp, X)
    assert_close(call(np, x), wanted)
    for block in (CallingOnSymbols(call), Calling(call)):
        block.hybridize()
        assert_close(block(x), wanted)
    graph, parameters = block.export(tmp_path / "model")
    assert_close(gluon.SymbolBlock.imports(graph, "data", parameters)(x), wanted)


def test_default_dtypes():
    def dtypes():
        made = np.eye(2), np.linspace(0, 1), np.hanning(3), np.random.rand(), np.arange(2), np.full(1, True)
        return [array.dtype.name for array in made]

    assert dtypes() == ["float32"] * 5 + ["bool"]
    with npx.np_default_dtype():
        assert dtypes() == ["float64"] * 4 + ["int64", "bool"]
    assert np.linalg.inv(np.eye(2, dtype=int)).dtype == "float32"


def test_either_generation_of_parameters():
    x = np.array(X)
    assert_close(np.sort(x, 1, True), -onp.sort(-X))
    assert_close(np.argsort(x, 1, "mergesort"), onp.argsort(X))
    assert np.empty_like(x, "int8", mx.cpu(), "C", False, (2,)).shape == np.empty_like(x, None, "C", False, 2).shape


@pytest.mark.parametrize("level", [1, 2])
def test_large_integers_are_exact(level):
    mx.set_api(level)
    wanted = [2**60, 2**60 + 1, 2**60 + 2]
    assert np.arange(2**60, 2**60 + 3, dtype="int64").tolist() == wanted
    assert np.linspace(2**60, 2**60 + 2, 3, dtype="int64").tolist() == wanted


def test_arrays_serve_as_attributes():
    sizes = np.array([2, 6], dtype="int32")
    assert np.reshape(X, sizes).shape == np.zeros(sizes).shape == (2, 6)
    assert np.random.randint(sizes[0], 3) == 2


def test_fill_diagonal_writes_in_place():
    x = np.zeros((3, 2))
    np.fill_diagonal(x, [1, 2])
    assert x.tolist() == [[1, 0], [0, 2], [0, 0]]


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: np.split(x, 2), ValueError, "no 2 equal parts"),
        (lambda x: np.concatenate([]), ValueError, "at least one"),
        (lambda x: np.take(x, [12]), IndexError, "out of range"),
        (lambda x: np.take(x, [-13]), IndexError, "out of range"),
        (lambda x: np.insert(x, [0, 13], 1), IndexError, "out of range"),
        (lambda x: np.insert(x, [0, -13], 1), IndexError, "out of range"),
        (lambda x: np.delete(x, [12]), IndexError, "out of range"),
        (lambda x: np.unravel_index([12], x.shape)[0], ValueError, "out of range"),
        (lambda x: np.pad(x, 1, "edge", constant_values=1), ValueError, "takes no constant_values"),
        (lambda x: np.histogram(x, [3, 1, 2])[0], ValueError, "must ascend"),
        (lambda x: npx.index_add(x, np.array([3]), x[0]), IndexError, "out of range"),
        (lambda x: x * npx.constraint_check(x > 0, "x must be positive"), ValueError, "x must be positive"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=message):
        call(np.array(X)).asnumpy()


def test_gradient_through_a_size_that_depends_on_the_data():
    block = Calling(lambda np, x: np.unique(x) * 2)
    block.hybridize()
    for data, gradient in (([3, 1, 3], [2, 2, 0]), ([1, 2, 3], [2, 2, 2])):
        x = np.array(data, dtype="float32")
        x.attach_grad()
        with autograd.record():
            y = block(x)
        y.backward()
        assert x.grad.tolist() == gradient


@pytest.mark.parametrize(
    ("op", "attrs", "wanted"),
    [
        ("Custom", {"op_type": "resize_fallback", "new_shape": "(2, 2)"}, [[1, 2], [5, 1]]),
        ("Custom", {"op_type": "unravel_index_fallback", "shape": "(2, 3)"}, [[0, 0, 1], [1, 2, 2]]),
        ("Custom", {"op_type": "empty_like_fallback", "shape": "(0,)", "dtype": "None"}, []),
        ("_npi_concatenate", {"axis": "None", "num_args": "1"}, [1, 2, 5]),
        ("_npi_pad", {"constant_value": "7", "mode": "constant", "pad_width": "((1, 0),)"}, [7, 1, 2, 5]),
        ("_npi_norm", {"axis": "None", "flag": "-1", "keepdims": "0", "ord": "1"}, 8),
        ("_npi_delete", {"axis": "0", "int_ind": "None", "start": "0", "step": "1", "stop": "2"}, [5]),
    ],
)
def test_nodes_as_mxnet_writes_them(op, attrs, wanted):
    nodes = [{"op": "null", "name": "x", "inputs": []}, {"op": op, "name": "y", "attrs": attrs, "inputs": [[0, 0, 0]]}]
    graph = sym.load_json(json.dumps({"nodes": nodes, "heads": [[1, 0, 0]]}))
    assert sym.load_json(graph.tojson()).eval(x=np.array([1, 2, 5]))[0].tolist() == wanted


def test_npx_takes_the_parameters_of_both_generations():
    x, images = np.array(X, dtype="float32"), np.arange(16).reshape(1, 1, 4, 4)
    wanted = X @ X.T + X[:, 0]
    assert_close(npx.fully_connected(x=x, weight=x, bias=x[:, 0]), wanted)
    assert_close(npx.fully_connected(data=x, weight=x, bias=x[:, 0], num_hidden=3), wanted)
    assert_close(npx.embedding(np.array([2, 0]), x), X[[2, 0]])
    assert_close(npx.one_hot(data=np.array([1]), depth=2), [[0, 1]])
    for arguments in (("wrap", True), (True, "wrap")):
        assert_close(npx.pick(x, np.array([4, 5, 6]), 1, *arguments), [[3], [4], [6]])
    assert_close(npx.pooling(images, (2, 2), (2, 2), (0, 0), "avg"), [[[[2.5, 4.5], [10.5, 12.5]]]])
    assert_close(npx.pooling(images, (4, 4), "avg"), [[[[7.5]]]])
    assert npx.softmax(x, None, -1, None, "float64").dtype == npx.softmax(x, None, -1, None, False, "float64").dtype
    assert_close(npx.log_softmax(x, -1, 2.0), npx.log_softmax(x / 2).asnumpy())
    lengths = np.array([1, 2, 4], dtype="int32")
    assert_close(np.exp(npx.log_softmax(x, length=lengths)), npx.softmax(x, lengths).asnumpy())


def test_names_that_one_numpy_or_another_lacks():
    x, flat = np.array(X), X.ravel()
    assert_close((np.msort(x), np.linalg.matrix_transpose(x)), (onp.sort(X, 0), X.T))
    products = np.linalg.vecdot(x[0], x[1]), np.linalg.outer(x[0], x[1]), np.linalg.matrix_norm(x)
    assert_close(products, (X[0] @ X[1], onp.outer(X[0], X[1]), onp.linalg.norm(X)))
    values, *rest = onp.unique(flat, return_index=True, return_inverse=True, return_counts=True)
    assert_close(np.unique_all(x.ravel()), (values, *rest))
    assert_close((np.unique_values(x), *np.unique_inverse(x.ravel())), (values, values, rest[1]))


@pytest.mark.parametrize("hybridize", [False, True])
@pytest.mark.parametrize("name", ["dot", "matmul"])
@pytest.mark.parametrize(
    ("declared", "is_left", "deduced"), [((0, 2), False, (5, 2)), ((0,), False, (5,)), ((2, 0), True, (2, 3))]
)
def test_products_deduce_the_inner_size_of_a_deferred_weight(name, declared, is_left, deduced, hybridize):
    class Product(mx.gluon.HybridBlock):
        def __init__(self):
            super().__init__()
            self.weight = self.params.get("weight", shape=declared, allow_deferred_init=True)

        def hybrid_forward(self, F, x, weight):
            return getattr(F.np, name)(*((weight, x) if is_left else (x, weight)))

    net = Product()
    net.initialize()
    net.hybridize(hybridize)
    net(np.ones((3, 5)))
    assert net.weight.shape == deduced
