"""The functions that pick or combine tensor operators, and failures that depend on the data."""

import numpy as np
import pytest

import gluonic as mx
from gluonic import autograd, nd


def test_topk_gives_float32_indices_by_default():
    found = nd.array([[1, 9, 4]], dtype="int8").topk(k=2)
    assert (found.dtype, found.tolist()) == (np.float32, [[1, 2]])


def test_nan_sorts_as_the_largest():
    assert nd.array([np.nan, 1, np.inf], dtype="float16").argsort().tolist() == [1, 2, 0]


def test_moveaxis():
    assert nd.moveaxis(nd.ones((2, 3, 4, 5)), [0, -1], [2, 0]).shape == (5, 3, 2, 4)
    for source, destination in ((2, 0), ([0, 0], [0, 1]), (0, [0, 1])):
        with pytest.raises(ValueError, match="distinct axes"):
            nd.moveaxis(nd.ones((2, 3)), source, destination)


def test_split_v2_and_concatenate():
    x = nd.arange(6)
    assert [part.tolist() for part in x.split_v2((1, 4))] == [[0], [1, 2, 3], [4, 5]]
    assert nd.concatenate(nd.split_v2(x, 3)).tolist() == x.tolist()
    assert nd.concatenate([x], always_copy=False) is x
    with pytest.raises(ValueError, match="4 equal parts"):
        nd.split_v2(x, 4)


def test_creation():
    assert nd.eye(2, 3, 1, dtype="int32").tolist() == [[0, 1, 0], [0, 0, 1]]
    assert nd.linspace(0, 1, 3).tolist() == [0, 0.5, 1]
    assert nd.arange(1.5, 7, 2.5, dtype="int32").tolist() == [1, 3, 5]
    assert [part.tolist() for part in nd.histogram(nd.array([0, 1, 1, np.nan]), 2, (0, 1))] == [[1, 2], [0, 0.5, 1]]


def test_writes_in_place():
    x, y = nd.zeros((2, 3)), nd.zeros(2)
    nd.onehot_encode(nd.array([2, 0]), x)
    x.slice_assign(nd.array([[7, 8]]), (0, 0), (1, 2), ()).slice_assign_scalar(5, (1, 2), (2, 3), ())
    nd._internal._set_value(3, out=y)
    assert (x.tolist(), y.tolist()) == ([[7, 8, 1], [1, 0, 5]], [3, 3])
    nd.reset_arrays(x, y, num_arrays=2)
    assert not x.asnumpy().any() and not y.asnumpy().any()


def test_tests_for_overflow():
    x, verdict = nd.array([1, np.nan, -np.inf], dtype="float16"), nd.ones(1)
    found = [getattr(nd.contrib, name)(x).tolist() for name in ("isfinite", "isnan", "isinf")]
    assert found == np.eye(3).tolist()
    for array, expected in ((x[:1], 1), (x, 0), (x[:1], 0)):
        assert nd.multi_all_finite(array, init_output=False, out=verdict).item() == expected


def test_amp_multicast_leaves_integers_alone():
    arrays = [nd.ones(1, dtype=dtype) for dtype in ("f2", "f4", "i4")]
    for cast_narrow, common in ((False, np.float32), (True, np.float16)):
        results = nd.amp_multicast(*arrays, num_outputs=3, cast_narrow=cast_narrow)
        assert [result.dtype for result in results] == [common, common, np.int32]


@pytest.mark.parametrize(
    "call",
    [
        lambda x: nd.gather_nd(x, nd.array([[0], [2]])),
        lambda x: nd.scatter_nd(x, nd.array([[0, -4]]), shape=(3, 2)),
        lambda x: nd.SequenceLast(x, nd.array([0, 1]), use_sequence_length=True),
        lambda x: nd.SequenceReverse(x, nd.array([1, 3]), use_sequence_length=True),
    ],
)
def test_an_index_out_of_range_raises(call):
    with pytest.raises(IndexError, match="out of range"):
        call(nd.ones((2, 2))).wait_to_read()


def test_drop_grad():
    x, y = nd.ones(2), nd.ones(2)
    x.attach_grad(), y.attach_grad()
    x.drop_grad()
    with autograd.record():
        (3 * x * y).backward()
    assert (x.grad, y.grad.tolist()) == (None, [3, 3])


def tensor():
    return [nd.array([1, 2]), nd.array([0.5, -1]), nd.zeros(2), nd.zeros(2)]


@pytest.mark.parametrize("kind", ["adamw", "adabelief"])
def test_a_scale_that_reports_an_overflow_skips_the_step(kind):
    for scale in (0, np.nan, np.inf):
        arrays = tensor()
        getattr(nd.contrib, f"{kind}_update")(*arrays, scale, lr=0.1, eta=1, wd=0.1, out=arrays[0])
        assert [x.tolist() for x in arrays] == [x.tolist() for x in tensor()]


def test_the_forms_of_adamw_agree():
    expected = nd.contrib.adamw_update(*tensor(), 0.5, 0.1, 0.9, wd=0.2)
    weight, *others = tensor()
    lists = [[x] for x in (weight.astype("float16"), *others, weight)]
    nd.contrib.multi_mp_adamw_update(*lists, nd.array([0.5]), [0.1], [0.2], [0.9], out=lists[0])
    assert weight.tolist() == expected.tolist() != [1, 2]
    assert lists[0][0].tolist() == expected.astype("float16").tolist()
    with pytest.raises(TypeError, match="rescale_grad"):
        nd.contrib.adamw_update(*tensor(), lr=0.1, eta=1)


def test_lamb_at_once_equals_its_two_phases():
    weight, *others = tensor()
    direction = nd.lamb_update_phase1(weight, *others, t=2, wd=0.1)
    expected = nd.lamb_update_phase2(weight, direction, weight.norm(), direction.norm(), lr=0.3)
    found = nd.contrib.multi_lamb_update(*([x] for x in tensor()), step_count=[2], lrs=[0.3], wds=[0.1])
    np.testing.assert_allclose(found.asnumpy(), expected.asnumpy(), rtol=1e-6)


def test_rmsprop_takes_either_name_of_its_decay():
    results = [nd.rmsprop_update(*tensor()[:3], lr=0.1, **{name: 0.5}).tolist() for name in ("gamma1", "rho")]
    assert results[0] == results[1] != nd.rmsprop_update(*tensor()[:3], lr=0.1).tolist()
    with pytest.raises(mx.MXNetError, match="one setting"):
        nd.rmsprop_update(*tensor()[:3], lr=0.1, gamma1=0.5, rho=0.5)


def test_none_is_an_axis_of_its_own():
    x = nd.array([[4, 1], [3, 2]])
    assert nd.sort(x, None).tolist() == [1, 2, 3, 4]
    assert nd.concat(x, x[0], dim=None).tolist() == [4, 1, 3, 2, 4, 1]


def test_numpy_vectors_serve_as_attributes():
    assert nd.ones((1, 2)).broadcast_to(shape=np.array([3, 2])).shape == (3, 2)
    assert nd.multi_sgd_update(nd.ones(1), nd.ones(1), lrs=np.array([0.5]), wds=np.zeros(1)).item() == 0.5


def test_a_pickled_state_restores_into_an_array_of_its_type():
    x = nd.zeros(2)
    x.__setstate__(nd.ones(2).__reduce__()[2])
    assert x.tolist() == [1, 1]


def test_a_constant_takes_its_open_sizes_from_its_users():
    state = mx.sym.FullyConnected(mx.sym.ones((0, 3)), num_hidden=2, name="h2h")
    total = state + mx.sym.var("x")
    assert total.infer_shape(x=(5, 2))[0] == [(2, 3), (2,), (5, 2)]
    executor = total.bind(mx.cpu(), [nd.ones((2, 3)), nd.zeros(2), nd.ones((5, 2))])
    assert executor.forward()[0].tolist() == [[4, 4]] * 5
    counted = mx.sym.arange(1, step=0.1, infer_range=True) + mx.sym.var("x")
    np.testing.assert_allclose(counted.eval(x=nd.zeros(3))[0].asnumpy(), [1, 1.1, 1.2])
    assert mx.sym.zeros((0, 3)).eval()[0].shape == (0, 3)
