"""The array's methods and operators, its text, and the functions that describe it."""

import math
import operator

import numpy as onp
import pytest
from drawing import hybridized
from numpy.testing import assert_allclose

import gluonic as mx
from gluonic import autograd, np

HOST = onp.array([[3, 1, 2], [6, 5, 9]], "int32")
EXPRESSIONS = """
    x & 6; 6 & x; x | x[0]; [1, 2, 4] | x; x ^ HOST; HOST ^ x; x << 2; 2 << x; x >> 1; 999 >> x; ~x; -x; +x; abs(-x)
    x @ x.T; HOST.T @ x; x @ [1, 2, 3]; x + HOST; HOST - x; x * [1, 2, 3]; HOST < x; divmod(x, 4)[0]; divmod(7, x)[1]
    x.all(0); x.any(); x.argmax(1); x.argmin(); x.max(0); x.min(axis=1, keepdims=True); x.sum(); x.prod(0); x.mean(1)
    x.std(); x.var(0, ddof=1); x.cumsum(1); x.cumprod(); (x / 7).round(1); x.dot(x.T); x.trace(); x.argsort()
    x.nonzero()[1]; x.take([0, 4]); x.diagonal(); x.ravel(); x.repeat(2, 0); x[None].squeeze(); x.swapaxes(0, 1)
    x.clip(2, 5); x.astype("f8"); x.copy(); x.reshape(3, 2); x.reshape([-1]); x.flatten(); x.transpose(1, 0)
"""


@pytest.mark.parametrize("expression", [each.strip() for each in EXPRESSIONS.strip().replace("\n", ";").split(";")])
def test_methods_and_operators_agree_with_numpy(expression):
    def evaluate(np, x):
        return eval(expression, {"x": x, "HOST": HOST})

    expected = evaluate(onp, HOST)
    for result in (evaluate(np, np.array(HOST)), hybridized(evaluate)(np.array(HOST))):
        assert (type(result), result.shape) == (np.ndarray, expected.shape)
        assert_allclose(result.asnumpy(), expected, rtol=1e-6)


def test_methods_that_differ_from_numpy():
    x = np.array([[2.5, -0.5]])
    assert (x.sort().tolist(), x.tile(2).shape, x.mT.shape, x.ptp().item()) == ([[-0.5, 2.5]], (1, 4), (2, 1), 3)
    rounded = [function(x).tolist() for function in (round, math.floor, math.ceil, math.trunc)]
    assert rounded == [[[2, 0]], [[2, -1]], [[3, 0]], [[2, 0]]]
    assert (x.itemsize, x.nbytes, 2.5 in x, 1 in x, None in x) == (4, 8, True, False, False)
    x.reshape_view(2, 1).fill(4)
    assert x.tolist() == [[4, 4]]


@pytest.mark.parametrize("name", ["iand", "ior", "ixor", "ilshift", "irshift", "ifloordiv", "ipow", "imatmul"])
def test_in_place_operators(name):
    host = HOST[:, :2]
    x = np.array(host)
    assert getattr(operator, name)(x, np.array(host)) is x
    assert x.tolist() == getattr(operator, f"__{name[1:]}__")(host, host).tolist()


@pytest.mark.filterwarnings("ignore:Creating an ndarray from ragged")  # NumPy 1.23
def test_refusals():
    x = np.ones(2)
    for call, error in (
        (lambda: x & x, mx.MXNetError),
        (lambda: -(x > 0), mx.MXNetError),
        (lambda: x & "text", TypeError),
        (lambda: x.mT, ValueError),
        (lambda: x.copy(order="F"), NotImplementedError),
        (lambda: np.empty(2, order="F"), NotImplementedError),
        (lambda: x.astype("int32", casting="safe"), TypeError),
        (lambda: f"{x:.2f}", TypeError),
        (lambda: x.__array_namespace__("1999.01"), ValueError),
        (lambda: np.asarray([1], copy=False), ValueError),
        (lambda: np.sin(["a"]), TypeError),
        (lambda: np.sin([[1], [1, 2]]), ValueError),
    ):
        with pytest.raises(error):
            call()


def test_text():
    shown = np.array(1.5), np.array([1], "int8"), np.zeros((0, 3)), np.array([0, 1]) > 0, np.ones(1, "bfloat16")
    assert [*map(repr, shown)] == [
        "array(1.5)",
        "array([1], dtype=int8)",
        "array([], shape=(0, 3))",
        "array([False,  True])",
        "array([1], dtype=bfloat16)",
    ]
    assert f"{shown[0]:.2f} {shown[1]}" == "1.50 [1]"
    with onp.printoptions():
        np.set_printoptions(precision=2)
        assert repr(np.array([np.pi])) == "array([3.14])"


def test_copies_and_conversions():
    x = np.ones(2)
    assert np.asarray(x) is np.asarray(x, copy=False) is x.astype("f4", copy=False) is x.astype("f4", False) is x
    assert not any(np.may_share_memory(x, copy) for copy in (np.array(x), np.asarray(x, copy=True), np.copy(x)))
    assert (np.asarray(2**40).item(), np.asarray([1]).dtype, x.__array_namespace__()) == (2**40, np.float32, np)


@pytest.mark.parametrize("is_hybridized", [False, True])
def test_an_array_made_of_arrays_keeps_their_gradients(is_hybridized):
    block = hybridized(lambda np, x: np.array([[x[0], 1], [x[1] * 2, x[0]]]).sum() + np.max([x, 3 * np.array(x)]))
    block.hybridize(is_hybridized)
    x = np.array([1, 2])
    x.attach_grad()
    with autograd.record():
        total = block(x)
    total.backward()
    assert (total.item(), x.grad.tolist()) == (13, [2, 5])


def test_type_functions():
    half = np.ones(1, "float16")
    assert (np.finfo(half).max, np.finfo("bfloat16").eps, np.iinfo(np.int8).min) == (65504, 2**-7, -128)
    assert (np.can_cast(half, "f4"), np.can_cast("i4", "f4"), np.promote_types("i1", "u1")) == (True, False, np.int16)
    results = [np.result_type(*given) for given in ((half, "i8"), (half, 2.5), ("i1", 2), ("i1", 2.5), (bool, 1))]
    assert results == [np.float16, np.float16, np.int8, np.float64, np.int64]
    with pytest.raises(TypeError, match="uint64"):
        np.result_type("u8", "i1")
    assert (np.shape([[1, 2]]), np.ndim(half), np.size(np.ones((2, 3))), np.size([[1, 2]], 0)) == ((1, 2), 1, 6, 1)
    assert (mx.sym.np.pi, mx.sym.np.float32, np.dtype("f4"), np.bool) == (math.pi, onp.float32, "float32", onp.bool_)


def test_shared_memory():
    x = np.zeros((3, 4))
    assert [np.shares_memory(x[0, 1:3], other) for other in (x, x[0, 2:], x[0, 3:], x[:, 1])] == [1, 1, 0, 0]
    assert [mx.np._internal.share_memory(x[0], other).item() for other in (x, x[1])] == [True, False]


def test_genfromtxt(tmp_path):
    (tmp_path / "table.csv").write_text("\ufeff1,2\n\n3,\n", encoding="utf-8")
    table = np.genfromtxt(tmp_path / "table.csv", delimiter=",", filling_values=9, device=mx.cpu(1))
    assert (table.tolist(), table.dtype, table.device) == ([[1, 2], [3, 9]], np.float64, mx.cpu(1))
    with pytest.raises(TypeError, match="no names"):
        np.genfromtxt(["a b", "1 2"], names=True)
