import hypothesis.extra.numpy as numpy_strategies
import numpy as onp
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gluonic as mx
from gluonic import autograd, gluon, nd, np
from gluonic._operators import subscripts

quick = settings(max_examples=150, derandomize=True, deadline=None, database=None)


@st.composite
def shapes_and_keys(draw):
    shape = draw(numpy_strategies.array_shapes(min_dims=0, max_dims=4, min_side=0, max_side=4))
    key = draw(numpy_strategies.basic_indices(shape, allow_newaxis=True))
    key = list(key) if isinstance(key, tuple) else [key]
    for place, item in enumerate(key):
        if isinstance(item, int) and draw(st.booleans()):  # any array of this index is as valid as the index
            key[place] = onp.array([item, 0] if draw(st.booleans()) else [[item], [-1], [item]])
    return shape, tuple(key)


def numbered(shape):
    return onp.arange(onp.prod(shape, dtype=int), dtype="f4").reshape(shape)


class Indexer(gluon.HybridBlock):
    def __init__(self, key):
        super().__init__()
        self.key = key

    def hybrid_forward(self, F, x):
        return x[self.key]


@quick
@given(shapes_and_keys(), st.booleans())
def test_reading_and_its_gradient(shape_and_key, hybridized):
    shape, key = shape_and_key
    host = numbered(shape)
    x = np.array(host)
    assert_array_equal(x[key].asnumpy(), host[key])
    block = Indexer(key)
    block.hybridize(hybridized)
    x.attach_grad()
    with autograd.record():
        picked = block(x)
    picked.backward()
    assert picked.shape == host[key].shape
    assert_array_equal(picked.asnumpy(), host[key])
    counts = onp.bincount(onp.ravel(host[key]).astype(int), minlength=host.size)
    assert_array_equal(x.grad.asnumpy(), counts.reshape(shape))


@quick
@given(shapes_and_keys(), st.sampled_from(["number", "array", "host"]))
def test_writing(shape_and_key, kind):
    shape, key = shape_and_key
    host = numbered(shape)
    x = np.array(host)
    value = -1 - numbered(host[key].shape)
    host[key] = -1 if kind == "number" else value
    x[key] = {"number": -1, "array": np.array(value), "host": value}[kind]
    assert_array_equal(x.asnumpy(), host)


def test_arrays_of_indices_broadcast():
    host = numbered((2, 4, 3))
    rows, columns = onp.array([[0], [1]], "int32"), onp.array([[0, 1, 2], [3, 2, 1]], "int32")
    assert_array_equal(np.array(host)[np.array(rows), np.array(columns)].asnumpy(), host[rows, columns])
    assert_array_equal(nd.array(host)[nd.array(rows), :, [2, 0]].asnumpy(), host[rows, :, [2, 0]])


def test_masks():
    host = numbered((2, 3, 4))
    x = np.array(host)
    for key in (host % 5 == 0, (slice(None), [True, False, True]), (..., host[0] > 4), (1, host[0] > 4)):
        assert_array_equal(x[key].asnumpy(), host[key])
    x[x > 3] = 0
    assert x.sum().item() == 6


@pytest.mark.parametrize(
    "key", [3, -4, (0, 0, 0), (..., ...), [0, 3], 1.5, "a", True, [True, False], ([0, 1], [0, 1, 0])], ids=repr
)
def test_bad_keys_raise_index_errors(key):
    x = nd.zeros((3, 2))
    with pytest.raises(IndexError):
        x[key]
    with pytest.raises(IndexError):
        x[key] = 1


def test_an_index_array_is_checked_on_each_axis():
    with pytest.raises(IndexError, match=r"\(3, 2\)"):
        nd.zeros((3, 2))[nd.array([0]), nd.array([2])].wait_to_read()


def test_a_value_that_does_not_fit_is_refused():
    with pytest.raises(mx.MXNetError, match=r"\(3,\) to \(2,\)"):
        nd.zeros((3, 2))[0] = nd.ones(3)


def test_one_plan_serves_every_offset():
    x = nd.arange(77).reshape(7, 11)
    before = len(subscripts.read_window._executables)
    assert [x[::-2, column][0].item() for column in range(11)] == list(range(66, 77))
    assert len(subscripts.read_window._executables) <= before + 1


def test_writing_a_recorded_value_passes_its_gradient():
    value = nd.array([1, 2])
    value.attach_grad()
    with autograd.record():
        x = nd.ones((2, 2))
        x[:, 1] = value * 3
        total = x * x
    total.backward()
    assert value.grad.tolist() == [18, 36]
