"""Keys of every kind against NumPy: reading, writing and gradients, imperative, hybridized and exported."""

import numpy as onp
import pytest
from drawing import DTYPES, Applied, any_shape, hybridized, in_any_layout, pick, values
from numpy.testing import assert_array_equal

import gluonic as mx
from gluonic import autograd, gluon, np, sym


def any_key(rng, shape):
    """Return a valid key. At most one item is a mask, and the arrays of indices have one element beside it."""
    key, axis, has_mask = [], 0, rng.random() < 0.6
    index_shapes, wants_mask = [(), (1,), (2, 1)] if has_mask else [(), (3,), (2, 1)], has_mask
    while axis < len(shape) or wants_mask:
        kind, size = rng.integers(6), shape[axis] if axis < len(shape) else None
        if wants_mask and (kind == 0 or size is None):
            covered = shape[axis : axis + rng.integers(len(shape) - axis + 1)]
            key.append(onp.asarray(rng.random(covered) < 0.6))
            axis, wants_mask = axis + len(covered), False
        elif kind == 1:
            key.append(None)
        else:
            bounds = [pick(rng, [None, int(rng.integers(-size - 1, size + 2))]) for _ in range(2)]
            item = slice(*bounds, pick(rng, [None, 2, -1, -3]))
            if kind == 2 and size:
                item = onp.asarray(rng.integers(-size, size, pick(rng, index_shapes)))
            key.append(int(rng.integers(-size, size)) if kind == 3 and size else item)
            axis += 1
    slices = [place for place, item in enumerate(key) if isinstance(item, slice)]
    if slices and rng.random() < 0.3:
        key[pick(rng, slices)] = ...
    return tuple(key)


def cases(seed, count=120):
    """Yield data, a key, the key's arrays as ours, and a function that puts such arrays in the key."""
    rng = onp.random.default_rng(seed)
    for _ in range(count):
        host = values(rng, any_shape(rng), pick(rng, DTYPES))
        key = any_key(rng, host.shape)
        places = [place for place, item in enumerate(key) if isinstance(item, onp.ndarray) and rng.random() < 0.8]

        def filled(arrays, key=key, places=places):
            given = dict(zip(places, arrays, strict=True))
            return tuple(given.get(place, item) for place, item in enumerate(key))

        yield rng, host, key, [np.array(key[place]) for place in places], filled


def test_reading(seed):
    for rng, host, key, arrays, filled in cases(seed):
        block = hybridized(lambda np, x, *arrays, filled=filled: x[filled(arrays)])
        for result in (in_any_layout(rng, host)[filled(arrays)], block(in_any_layout(rng, host), *arrays)):
            assert (result.shape, result.dtype) == (host[key].shape, host.dtype), key
            assert_array_equal(result.asnumpy(), host[key])


def assigned(x, key, value):
    x = x.copy()
    x[key] = value
    return x


def test_writing_and_its_gradients(seed):
    for rng, host, key, arrays, filled in cases(seed, 80):
        host = host.astype("f4")
        value = 100 + onp.arange(host[key].size, dtype="f4").reshape(host[key].shape)
        expected = assigned(host, key, value)
        assert_array_equal(assigned(np.array(host), filled(arrays), 7).asnumpy(), assigned(host, key, 7))

        def written(np, x, value, *arrays, filled=filled):
            with autograd.pause():
                target = np.zeros_like(x) + x.detach()
            target[filled(arrays)] = value
            return target + 0 * x[filled(arrays)].sum()

        for block in (Applied(written), hybridized(written)):
            x, given = in_any_layout(rng, host), np.array(value)
            given.attach_grad()
            with autograd.record():
                result = block(x, given, *arrays)
            result.backward()
            assert_array_equal(result.asnumpy(), expected)
            assert_array_equal(given.grad.asnumpy(), onp.isin(value, expected))


def test_the_gradient_of_reading_counts_the_reads(seed):
    for _, host, key, arrays, filled in cases(seed, 60):
        numbered = onp.arange(host.size).reshape(host.shape)
        x = np.zeros(host.shape)
        x.attach_grad()
        with autograd.record():
            picked = hybridized(lambda np, x, *arrays, filled=filled: x[filled(arrays)])(x, *arrays)
        picked.backward()
        assert_array_equal(x.grad.asnumpy().ravel(), onp.bincount(numbered[key].ravel(), minlength=host.size))


def selections(np, x):
    positive = x[x > 0]
    doubled = positive * 2
    large = doubled[doubled > 2]
    y = x + 0
    y[y < 0] = 0
    return positive[..., None], large[::-1], doubled[[0, -1]], y


@pytest.mark.filterwarnings("ignore:gluonic can read")
def test_shapes_that_depend_on_the_data_survive_export(tmp_path):
    block = hybridized(selections)
    block(np.array([[1, -2], [3, 4]]))
    block.export(str(tmp_path / "model"))
    imported = gluon.SymbolBlock.imports(
        str(tmp_path / "model-symbol.json"), ["data"], str(tmp_path / "model-0000.params")
    )
    for host in (onp.array([[5, -1], [-1, 1]], "f4"), onp.array([[-1, 2, 9]], "f4")):
        for function in (block, imported):
            for result, expected in zip(function(np.array(host)), selections(onp, host), strict=True):
                assert result.tolist() == expected.tolist()


def test_a_plain_symbol_is_indexed_as_an_array():
    x, rows = (sym.var(name).as_np_ndarray() for name in ("x", "rows"))
    host = onp.arange(24, dtype="f4").reshape(2, 3, 4)
    for key, expected in ((1, host[1]), ((..., -1), host[..., -1]), ((rows, slice(1, None)), host[[1, 0], 1:])):
        (result,) = x[key].eval(x=np.array(host), rows=np.array([1, 0]))
        assert_array_equal(result.asnumpy(), expected)


def test_a_graph_saved_with_a_resolved_key_still_runs():
    symbol = sym._internal._gluonic_index(sym.var("x"), sym.var("rows"), pattern="('array', (0, 2, 1))")
    assert symbol.eval(x=mx.nd.eye(2), rows=mx.nd.array([1]))[0].tolist() == [[0, 1]]


def test_single_bools_add_an_axis():
    x = np.ones(2)
    assert (x[True].shape, x[False].shape, x[np.array(True, bool), 0].shape) == ((1, 2), (0, 2), (1,))


@pytest.mark.parametrize("shape", [(3,), (2, 2), (2, 3, 1)])
def test_a_mask_must_fit(shape):
    x, mask = np.zeros((2, 3)), np.ones(shape, bool)
    with pytest.raises(IndexError, match=r"\(2, 3\)"):
        x[mask]
    with pytest.raises(IndexError, match=r"\(2, 3\)"):
        x[mask] = 1
