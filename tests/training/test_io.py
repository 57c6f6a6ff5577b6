import numpy as np
import pytest

import gluonic as mx
from gluonic import gluon, io, nd
from gluonic.base import MXNetError


def one_pass(batches):
    seen = [(batch.data[0].tolist(), batch.pad) for batch in batches]
    batches.reset()
    return seen


@pytest.mark.parametrize(
    ("handling", "first", "second"),
    [
        ("pad", [([0, 1, 2], 0), ([3, 4, 0], 1)], [([0, 1, 2], 0), ([3, 4, 0], 1)]),
        ("discard", [([0, 1, 2], 0)], [([0, 1, 2], 0)]),
        ("roll_over", [([0, 1, 2], 0)], [([3, 4, 0], 2), ([1, 2, 3], 0)]),
    ],
)
def test_the_last_batch(handling, first, second):
    batches = io.NDArrayIter(np.arange(5), batch_size=3, last_batch_handle=handling)
    assert (one_pass(batches), one_pass(batches)) == (first, second)


def test_a_shuffle_keeps_samples_whole_and_follows_the_seed():
    def orders():
        mx.random.seed(1)
        rows = nd.arange(8).reshape((8, 1))
        batches = io.NDArrayIter({"b": rows.tostype("csr"), "a": -rows}, rows, 8, True, "discard")
        assert [(desc.name, desc.shape) for desc in batches.provide_data] == [("a", (8, 1)), ("b", (8, 1))]
        for _ in range(2):
            (negated, sparse), (labels,) = batches.next().data, batches.getlabel()
            assert (sparse.stype, sparse.tolist(), (-negated).tolist()) == ("csr", labels.tolist(), labels.tolist())
            yield labels.tolist()
            batches.reset()

    first, second = orders()
    assert sorted(first) == sorted(second) != first != second == list(orders())[1]


def test_arrays_of_different_lengths_are_named():
    with pytest.raises(ValueError, match="'data': 3, 'softmax_label': 2"):
        io.NDArrayIter(np.ones(3), np.ones(2))
    with pytest.warns(UserWarning, match="'data': 2, 'softmax_label': 3"):
        assert [batch.label[0].item() for batch in io.NDArrayIter(np.ones(2), np.arange(3))] == [0, 1]


def test_resizing_goes_round():
    batches = io.ResizeIter(io.NDArrayIter(np.arange(2)), 3, reset_internal=False)
    assert [value for _ in range(2) for (value,), _ in one_pass(batches)] == [0, 1, 0, 1, 0, 1]


def test_prefetching_joins_and_renames():
    sources = [io.NDArrayIter(sign * np.arange(3), batch_size=2) for sign in (1, -1)]
    batches = io.PrefetchingIter(sources, [{"data": "up"}, {"data": "down"}])
    assert [desc.name for desc in batches.provide_data] == ["up", "down"]
    assert [array.tolist() for array in batches.next().data] == [[0, 1], [0, -1]]
    batches.reset()
    assert one_pass(batches) == [([0, 1], 0), ([2, 0], 1)]


def test_prefetching_passes_failures_on():
    source = io.NDArrayIter(np.arange(2))
    source.getdata = lambda: 1 / 0
    with pytest.raises(ZeroDivisionError):
        io.PrefetchingIter(source).next()
    with pytest.raises(MXNetError, match="do not end together"):
        list(io.PrefetchingIter([io.NDArrayIter(np.arange(count)) for count in (1, 2)]))


def test_a_data_loader_as_an_iterator():
    loader = gluon.data.DataLoader(gluon.data.ArrayDataset(nd.arange(1, 4), nd.arange(3)), 2)
    batches = mx.contrib.io.DataLoaderIter(loader)
    assert one_pass(batches) == one_pass(batches) == [([1, 2], 0), ([3, 0], 1)]
