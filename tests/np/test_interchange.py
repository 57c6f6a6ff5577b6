"""NumPy's protocols, odd inputs, and the functions that NumPy computes for us."""

import copy
import functools
import pickle

import numpy as onp
import pytest
from drawing import DTYPES, hybridized
from numpy.testing import assert_allclose, assert_array_equal

import gluonic as mx
from gluonic import autograd, np, numpy_dispatch_protocol
from gluonic.numpy import _protocols

HOST = onp.array([[3, 1, 2], [6, 5, 9]], "f4")


def test_numpy_functions_run_ours_and_keep_the_gradient():
    x = np.array(HOST)
    x.attach_grad()
    with autograd.record():
        total = onp.sum(onp.concatenate([onp.float64(2) * onp.square(x), HOST - x]))
    total.backward()
    assert (type(total), total.dtype) == (np.ndarray, np.float32)
    assert_array_equal(x.grad.asnumpy(), 4 * HOST - 1)


def test_each_function_that_mxnet_dispatches_is_dispatched():
    mx.set_api(2)
    for name in numpy_dispatch_protocol._NUMPY_ARRAY_FUNCTION_LIST:
        ours, theirs = (functools.reduce(lambda a, b: vars(a).get(b), name.split("."), top) for top in (np, onp))
        assert ours is not None
        assert theirs is None or isinstance(theirs, onp.ufunc) or _protocols._counterpart(np.ndarray._family, theirs), (
            name
        )
    for name in numpy_dispatch_protocol._NUMPY_ARRAY_UFUNC_LIST:
        x, ufunc = np.ones((2, 2), "int32"), getattr(onp, name)
        block = hybridized(lambda np, x, ufunc=ufunc: ufunc(*[x] * ufunc.nin))  # a fallback would raise here
        assert_array_equal(block(x).asnumpy(), getattr(np, name)(*[x] * ufunc.nin).asnumpy())


def test_other_numpy_functions_run_on_copies():
    x = np.array(HOST)
    assert onp.add.reduce(x).tolist() == [9, 6, 11]
    assert type(onp.nextafter(x, 0)) is np.ndarray
    assert onp.linalg.svd(x)[2].shape == (3, 3)
    assert_allclose(onp.fft.fft(x), onp.fft.fft(HOST))
    assert onp.var(x, where=HOST > 5) == 2.25


def test_what_numpy_writes_is_not_lost():
    x, host = np.zeros(3), onp.ones(3)
    host += x + 1
    onp.copyto(x, host)
    onp.add.at(x, [0, 0], 1)
    assert (type(host), x.tolist()) == (onp.ndarray, [4, 2, 2])
    assert onp.negative(host, out=x) is x
    assert onp.nanmax(HOST, axis=0, out=x) is np.nanmax(HOST, 0, x) is x
    assert x.tolist() == [6, 5, 9]


class Column:
    """What a pandas column offers: a dtype, and `__array__`."""

    dtype = onp.dtype("int64")

    def __array__(self, dtype=None, copy=None):
        return onp.array([1, 2, 3], dtype)


def read_only(array):
    array.flags.writeable = False
    return array


@pytest.mark.parametrize(
    "source",
    [
        [1, 2, 3],
        range(1, 4),
        [onp.float16(1), onp.int8(2), np.array(3)],
        onp.array([3, 0, 2, 0, 1])[::-2],
        onp.array([1, 2, 3], ">f4"),
        read_only(onp.array([1, 2, 3], "u2")),
        onp.frombuffer(bytes([0, 1, 0, 2, 0, 3, 0]), "<i2", offset=1),
        onp.array([1, 2.0, 3], object),
        Column(),
    ],
    ids=lambda source: type(source).__name__,
)
def test_odd_inputs(source):
    x = np.zeros(3)
    x[:] = source
    results = x, np.array(source), np.abs(source), np.zeros(3) + source, np.arange(4)[np.asarray(source)]
    assert [result.tolist() for result in results] == [[1, 2, 3]] * 5


def test_pandas_columns():
    frame = pytest.importorskip("pandas").DataFrame({"count": [1, 2], "price": [0.5, None]}, index=[7, 3])
    assert_array_equal(np.array(frame).asnumpy(), [[1, 0.5], [2, onp.nan]])
    assert (np.ones(2) * frame["count"]).tolist() == np.array(frame["count"].astype("Int64")).tolist() == [1, 2]
    assert np.ones(2)[frame["price"] > 0].tolist() == [1]


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize("shape", [(), (0, 2), (2, 3)])
def test_pickle_and_copy(dtype, shape):
    x = np.ones(shape, dtype)
    for twin in (pickle.loads(pickle.dumps(x)), copy.copy(x), copy.deepcopy(x), np.array(onp.asarray(x))):
        assert (type(twin), twin.shape, twin.dtype, twin.tolist()) == (np.ndarray, shape, dtype, x.tolist())
        assert not np.shares_memory(twin, x)


def test_dlpack_shares_memory_both_ways():
    host = HOST.copy()
    x = np.from_dlpack(host)
    x += 1
    assert_array_equal(onp.from_dlpack(x), HOST + 1)
    assert onp.shares_memory(host, x) and onp.shares_memory(host, onp.from_dlpack(x))
    for unfit in (host.T, read_only(HOST.copy())):
        assert np.from_dlpack(unfit).tolist() == unfit.tolist()
        with pytest.raises(ValueError, match="shared"):
            np.from_dlpack(unfit, copy=False)


ROW = HOST[0]
CALLS = {
    "apply_along_axis": (onp.cumsum, 0, HOST),
    "apply_over_axes": (onp.sum, HOST, [0]),
    "argpartition": (ROW, 1),
    "array_equal": (ROW, ROW),
    "array_equiv": (ROW, HOST),
    "choose": (onp.array([0, 1, 0]), HOST),
    "compress": ([True, False], HOST, 0),
    "correlate": (ROW, HOST[1]),
    "digitize": (ROW, [1.5, 2.5]),
    "extract": (HOST > 2, HOST),
    "heaviside": (ROW - 2, 0.5),
    "histogram2d": (ROW, HOST[1]),
    "ix_": ([0, 1], onp.array([2])),
    "min_scalar_type": (300,),
    "nanpercentile": (HOST, 30),
    "nanquantile": (HOST, 0.3),
    "packbits": (HOST > 2,),
    "partition": (ROW, 1),
    "piecewise": (ROW, [ROW > 1], [5, 7]),
    "polyfit": (ROW, HOST[1], 1),
    "searchsorted": (onp.sort(ROW), HOST),
    "select": ([HOST > 2], [HOST]),
    "unpackbits": (ROW.astype("u1"),),
    **dict.fromkeys(("intersect1d", "isin", "setdiff1d", "setxor1d", "union1d"), (ROW, ROW + 1)),
    **dict.fromkeys(("polyadd", "polydiv", "polymul", "polysub"), (HOST[1], ROW[:2])),
    **dict.fromkeys(("poly", "polyint", "trim_zeros", "vander"), (ROW,)),
    "roots": (onp.array([1.0, -3, 2]),),
}
GONE_FROM_NUMPY = {
    "in1d": ((HOST, [1, 9]), [False, True, False, False, False, True]),
    "pmt": ((onp.array([0, 0.1]), 2, 210), [-105, -121]),
    "trapz": ((ROW,), 3.5),
}


def leaves(result):
    return [leaf for item in result for leaf in leaves(item)] if isinstance(result, tuple | list) else [result]


@pytest.mark.parametrize("name", np.fallback.__all__)
def test_fallback(name):
    arguments, expected = GONE_FROM_NUMPY.get(name) or (CALLS.get(name, (HOST,)), None)
    expected = getattr(onp, name)(*arguments) if expected is None else onp.asarray(expected)[()]
    result = getattr(np, name)(*(np.array(x) if isinstance(x, onp.ndarray) else x for x in arguments))
    for found, wanted in zip(leaves(result), leaves(expected), strict=True):
        assert isinstance(found, np.ndarray) == isinstance(wanted, onp.ndarray)
        assert found == wanted if isinstance(wanted, onp.dtype) else onp.allclose(onp.asarray(found), wanted)


@pytest.mark.parametrize("function", [np.cov, onp.cov, onp.add.accumulate])
def test_a_fallback_never_drops_a_gradient(function):
    x = np.array(HOST)
    x.attach_grad()
    with autograd.record():
        assert function(x.detach()).ndim == 2
        with pytest.raises(mx.MXNetError, match="would drop the gradient"):
            function(x)
    with pytest.raises(mx.MXNetError, match="do not hybridize"):
        hybridized(lambda np, x: function(x))(x)
