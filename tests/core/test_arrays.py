import copy
import pickle

import ml_dtypes
import numpy as onp
import pytest
from numpy.testing import assert_array_equal

import gluonic as mx
from gluonic import autograd, nd, np, npx
from gluonic._base import dtypes


@pytest.mark.parametrize("dtype", dtypes.ALL, ids=str)
def test_every_dtype_holds_computes_and_pickles(dtype):
    host = onp.array([[0, 1, 1], [1, 0, 1]]).astype(dtype)
    x = nd.array(host, dtype=dtype)
    assert x.dtype is dtype.type
    for result in (
        x.T.T,
        x * x,
        nd.maximum(x, x),
        x[:, ::-1][:, ::-1],
        pickle.loads(pickle.dumps(x)),
        copy.deepcopy(x),
    ):
        assert result.dtype is dtype.type
        assert_array_equal(result.asnumpy(), host)
    for other in dtypes.ALL:
        assert_array_equal(x.astype(other).asnumpy(), host.astype(float).astype(other))


def test_default_dtypes():
    assert nd.array(onp.arange(3)).dtype is onp.float32
    assert nd.array(nd.zeros(1, dtype="int8")).dtype is onp.int8
    assert np.array([1]).dtype == np.arange(2).dtype == np.full(1, 2).dtype == onp.float32
    assert np.array(onp.ones(1)).dtype == onp.float64
    mx.set_api(2)
    assert np.array(onp.ones(1)).dtype == onp.float32
    assert np.full(1, 2).dtype == onp.int64
    assert nd.zeros(1, dtype=onp.dtype([("bfloat16", "u2")])).dtype is ml_dtypes.bfloat16


def test_large_integers_do_not_pass_through_floats():
    assert nd.array([2**63 - 1, 1], dtype="int64").tolist() == [2**63 - 1, 1]
    assert nd.array([2**64 - 1, 1], dtype="uint64").tolist() == [2**64 - 1, 1]
    assert (nd.array([2**60], dtype="int64") + (2**60 + 1)).item() == 2**61 + 1
    assert nd.array([123456789], dtype="int32").floor().item() == 123456789
    assert nd.full(1, 2**62 + 1, dtype="int64").item() == 2**62 + 1


@pytest.mark.parametrize("source", [["a"], [[1], [1, 2]], [None], [1j], {"a": 1}])
def test_what_is_no_array_of_numbers_is_refused(source):
    with pytest.raises(mx.MXNetError, match="Cannot make an array"):
        nd.array(source)


def test_awkward_numpy_sources():
    host = onp.arange(12, dtype=">f4").reshape(3, 4)[::-1, ::2]
    host.flags.writeable = False
    assert_array_equal(nd.array(host).asnumpy(), host)
    assert_array_equal(np.array(host).asnumpy(), host)
    assert nd.array([nd.ones(2), nd.zeros(2)]).tolist() == [[1, 1], [0, 0]]


def shares(make, flavour=nd):
    base = flavour.zeros((3, 4))
    derived = make(base)
    base[:] = 1
    return bool(derived.sum())


@pytest.mark.parametrize("flavour", [nd, np])
def test_aliasing(flavour):
    for make in (
        lambda x: x[1],
        lambda x: x[1:2],
        lambda x: x[1, 1:3],
        lambda x: x[1, 2],
        lambda x: x[None],
        lambda x: x.detach(),
        lambda x: x.as_in_context(mx.cpu()),
        lambda x: x.astype("float32", copy=False),
        lambda x: x.as_np_ndarray().as_nd_ndarray(),
    ):
        assert shares(make, flavour)
    for make in (
        lambda x: x[:, 1],
        lambda x: x[::2],
        lambda x: x.T,
        lambda x: x.flatten(),
        lambda x: x.expand_dims(0),
        lambda x: x.astype("float32"),
        lambda x: x.copy(),
        lambda x: nd.reshape(x, (4, 3)),
    ):
        assert not shares(make, flavour)
    assert shares(lambda x: x.reshape(4, 3), flavour) == (flavour is nd)


def test_a_channels_last_array_behaves_as_any_other():
    host = onp.arange(24, dtype="f4").reshape(2, 3, 2, 2)
    x = nd.array(host.transpose(0, 2, 3, 1)).transpose((0, 3, 1, 2))
    twin = x.detach()
    x += 1
    row = x[1]
    row[:] = 0
    twin[0, 1] *= 2
    host += 1
    host[1] = 0
    host[0, 1] *= 2
    for array in (x, twin, x + 0):
        assert_array_equal(array.asnumpy(), host)


@pytest.mark.parametrize("size", [8, 300_000])
def test_overlapping_writes_read_the_old_values(size):
    def shuffle_about(x, read):
        x[1:] = read(x[:-1])
        x[:-1] += read(x[1:])
        x[::-1] = read(x)
        x[::2] = read(x[: size // 2])
        return x

    result = shuffle_about(nd.arange(size), lambda view: view)
    assert_array_equal(result.asnumpy(), shuffle_about(onp.arange(size, dtype="f4"), onp.copy))


def test_in_place_keeps_the_array_and_its_dtype():
    x = same = nd.array([1, 2], dtype="int32")
    x += nd.array([0.5, 1.5])
    assert x is same
    assert x.tolist() == [1, 3]
    with pytest.raises(mx.MXNetError, match=r"\(3, 2\).*\(2,\)"):
        x += nd.ones((3, 2))


def test_out_may_be_an_input_that_is_read_out_of_order():
    host = onp.arange(9, dtype="f4").reshape(3, 3)
    x = nd.array(host)
    assert_array_equal(nd.dot(x, x, out=x).asnumpy(), host @ host)
    assert_array_equal(nd.broadcast_add(x, x[0], out=x).asnumpy(), host @ host + (host @ host)[0])


def test_nd_casts_a_scalar_to_the_arrays_dtype():
    x = nd.array([3, 2, -7], dtype="int32")
    assert (x * 0.5).tolist() == [0, 0, 0]
    assert (x == 2.5).tolist() == [0, 1, 0]
    assert (x / 2).tolist() == [1, 1, -3]
    assert (x % 2).tolist() == [1, 0, 1]
    assert (x % 0).tolist() == (x / 0).tolist() == [0, 0, 0]
    assert (x // 2).tolist() == [1, 1, -4]


def test_np_scalars_and_mixed_dtypes():
    squares = np.array([4, 9], dtype="int32")
    assert (squares**0.5).tolist() == [2, 3]
    assert (squares * 0.5).tolist() == [2, 4.5]
    assert (squares / 2).dtype == np.sqrt(squares).dtype == squares.mean().dtype == onp.float32
    assert (np.array([True], dtype=bool) + 1).dtype == onp.int64
    assert (np.array([255], dtype="uint8") < 300).item()
    quotient = np.array([7], dtype="float64") / np.array([2])
    assert (quotient.dtype, quotient.item()) == (onp.float64, 3.5)


@pytest.mark.parametrize(
    ("first", "second", "result"),
    [
        ("f2", "f4", "f4"),
        ("i8", "f2", "f2"),
        ("?", "i4", "i4"),
        ("i1", "u1", "i2"),
        ("f8", "f4", "f8"),
        ("bfloat16", "f2", "f4"),
    ],
)
def test_operands_are_promoted_and_gradients_keep_their_dtypes(first, second, result):
    a, b = np.array([1, 0], dtype=first), np.array([[3], [2]], dtype=second)
    b.attach_grad()
    with autograd.record():
        difference = a - b
    difference.backward()
    assert difference.dtype == result
    assert difference.tolist() == [[-2, -3], [-1, -2]]
    assert (b.grad.dtype, b.grad.shape) == (b.dtype, b.shape)


def test_ranks_compare_by_value_with_a_float_quota():
    mask = nd.array([7, 8], dtype="int32") < nd.array([7.5, 7.5])
    assert nd.where(nd.zeros(2) + mask, nd.ones(2), nd.zeros(2)).tolist() == [1, 0]
    assert not (np.array([2**24 + 1], dtype="int32") == np.array([2**24])).item()


def test_nan_and_infinity_travel():
    assert np.array([onp.inf, 1, 2]).sum().item() == onp.inf
    with_nan = np.array([1, onp.nan, 5])
    assert np.argmax(with_nan).item() == np.argmin(with_nan).item() == 1
    for result in (with_nan.max(), npx.relu(with_nan)[1], nd.Pooling(nd.array([[[onp.nan, 1, -1]]]), kernel=3)):
        assert onp.isnan(result.item())


def test_halves_round_as_in_mxnet():
    x = nd.array([-1.5, -0.5, 0.5, 1.5, 2.5])
    assert x.round().tolist() == [-2, -1, 1, 2, 3]
    assert x.rint().tolist() == [-2, -1, 0, 1, 2]


def test_flavours_mix_and_np_wins():
    assert type(nd.ones(2) + np.ones(2)) is type(np.exp(nd.ones(2))) is type(nd.exp(np.ones(2))) is np.ndarray
    assert type(onp.ones(2) + nd.ones(2)) is nd.NDArray
    assert (onp.float32(2) * np.ones(2)).tolist() == np.add([1, 1], 1).tolist() == [2, 2]
    assert nd.ones(3).sum().shape == nd.ones(3)[0].shape == (1,)
    assert np.ones(3).sum().shape == np.ones(3)[0].shape == ()
    assert np.max(np.ones((2, 3)), 0, True).shape == np.sum(np.ones((2, 3)), 0, None, None, True).shape == (1, 3)


def test_functions_that_take_numbers_or_arrays():
    x = nd.array([1, 4])
    assert nd.maximum(2, x).tolist() == [2, 4]
    assert nd.lesser(2, x).tolist() == (x > 2).tolist() == [0, 1]
    assert nd.subtract(5, x).tolist() == [4, 1]
    assert nd.power(2, 3) == 8
    assert np.where(x > 2, x, -1).tolist() == [-1, 4]
    assert np.where(np.array([1, 0]), onp.inf, 0).tolist() == [onp.inf, 0]
    assert np.concatenate([x, [[2]]], axis=None).tolist() == [1, 4, 2]
    assert np.stack([x, x], 1).swapaxes(0, 1).tolist() == [[1, 4], [1, 4]]


def test_text():
    assert repr(nd.zeros((1, 2), mx.cpu(1))) == "\n[[0. 0.]]\n<NDArray 1x2 @cpu(1)>"
    assert repr(np.array([[1.5], [2]])) == "array([[1.5],\n       [2. ]])"
    assert repr(np.array([1], dtype="int64")) == "array([1], dtype=int64)"
    assert f"{np.array(0.256):.1f} {np.ones(2)}" == "0.3 [1. 1.]"


def test_conversion_to_python():
    assert (float(nd.array([1.5])), int(nd.array([[2]])), bool(nd.zeros(1)), len(nd.ones((4, 2)))) == (1.5, 2, False, 4)
    assert [row.tolist() for row in nd.arange(4).reshape(2, 2)] == [[0, 1], [2, 3]]
    assert "abc"[np.array(1, dtype="int32")] == "b"
    with pytest.raises(ValueError, match="ambiguous"):
        bool(nd.ones(2))


def test_contexts():
    with mx.cpu(1):
        x = nd.ones(2)
        assert nd.array([1]).context == np.ones(1).device == mx.cpu(1)
    assert (x + 1).context == pickle.loads(pickle.dumps(x)).context == mx.cpu(1)
    assert x.as_in_context(mx.cpu_pinned()).context == mx.Context("cpu_pinned")
    assert nd.ones(1).context == mx.current_context() == mx.Device("cpu", 0)
    with pytest.raises(mx.MXNetError, match="device type"):
        mx.Context("tpu")


def test_sizes_past_the_limits_are_refused():
    for make in (nd.zeros, nd.empty, lambda shape: nd.random.uniform(shape=shape)):
        for shape in ((2**40, 2**40), (2**50,), (1,) * 33, (-1,)):
            with pytest.raises(mx.MXNetError):
                make(shape)
    assert nd.ones(2).sum().item() == 2


def test_an_argument_of_the_wrong_kind_is_named():
    with pytest.raises(mx.MXNetError, match=r"relu.*array"):
        nd.relu(onp.ones(3))
    with pytest.raises(mx.MXNetError, match="dot: rhs must be an array, not None"):
        nd.dot(nd.ones(3))
    with pytest.raises(TypeError):
        nd.ones(3) + "text"
    with pytest.raises(mx.MXNetError, match="no data"):
        nd.NDArray(None) + 1


def test_save_and_load(tmp_path):
    arrays = {"a": nd.arange(3), "b": np.array(2, dtype="int8")}
    for save in (nd.save, npx.save, lambda path, data: npx.savez(path, **data)):
        save(tmp_path / "arrays", arrays)
        assert {key: array.tolist() for key, array in nd.load(tmp_path / "arrays").items()} == {"a": [0, 1, 2], "b": 2}
    mx.set_api(2)
    npx.save(tmp_path / "one", arrays["a"])
    assert npx.load(tmp_path / "one").tolist() == onp.load(tmp_path / "one").tolist() == [0, 1, 2]
    with pytest.raises(TypeError, match="save takes"):
        nd.save(tmp_path / "arrays", [onp.ones(1)])


def test_features_tell_the_truth():
    features = mx.runtime.Features()
    assert not features.is_enabled("cuda")
    assert features.is_enabled("INT64_TENSOR_SIZE")
    assert [feature.name for feature in mx.runtime.feature_list()] == list(features)


@pytest.mark.full
def test_more_elements_than_int32_can_count():
    x = nd.zeros((2, 2**30 + 8), dtype="int8")
    x[1, -1] = 5
    x += 1
    assert x[:, -2:].tolist() == [[1, 1], [1, 6]]
    assert x.T[-1].tolist() == nd.take(x.reshape(-1), nd.array([0, 2**31 + 15], dtype="int64")).tolist() == [1, 6]
