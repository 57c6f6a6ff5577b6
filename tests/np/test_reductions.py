"""Reductions and statistics against NumPy's, over random shapes, axes, strides and dtypes."""

import warnings

import numpy as onp
import pytest
from drawing import DTYPES, FLOATS, any_shape, assert_matches, in_any_layout, pick, through_strides, values

import gluonic as mx
from gluonic import autograd, np
from gluonic._base.dtypes import bool_, float16, float32, float64, int8, int64, working

EXAMPLES = 20
TOTALS = ["sum", "prod", "product", "nansum", "nanprod"]
EXTREMES = ["max", "min", "amax", "amin", "ptp"]
AVERAGES = ["mean", "average", "var", "std", "median", "percentile", "quantile"]
LOGICAL = ["all", "any", "alltrue", "sometrue"]
RUNNING = ["cumsum", "cumprod", "nancumsum", "nancumprod"]
POSITIONS = ["argmax", "argmin"]
REDUCTIONS = [*TOTALS, *EXTREMES, *AVERAGES, *LOGICAL, *RUNNING, *POSITIONS, "count_nonzero"]
RENAMED = {"product": "prod", "alltrue": "all", "sometrue": "any"}


def result_dtype(name, dtype):
    if name in LOGICAL:
        return bool_
    if name in AVERAGES:
        return dtype if dtype in FLOATS else float32
    if "cumprod" in name and dtype not in FLOATS:
        return working(dtype)
    return int64 if name in (*POSITIONS, "count_nonzero") or (dtype == bool_ and name not in EXTREMES) else dtype


def any_arguments(rng, name, ndim):
    axes = [None, *range(-ndim, ndim)]
    if name in RUNNING:
        return {"axis": pick(rng, axes)}
    if name not in POSITIONS and ndim:
        axes += [tuple(rng.permutation(ndim)[: rng.integers(1, ndim + 1)].tolist())] * ndim
    arguments = {"axis": pick(rng, axes), "keepdims": bool(rng.integers(2))}
    if name in ("percentile", "quantile"):
        q = rng.uniform(0, 100 if name == "percentile" else 1, pick(rng, [None, 3]))
        arguments |= {"q": q, "method": pick(rng, ["linear", "lower", "higher", "midpoint", "nearest"])}
    return arguments | ({"ddof": int(rng.integers(2))} if name in ("var", "std") else {})


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reduction(name, seed):
    rng = onp.random.default_rng([seed, REDUCTIONS.index(name)])
    for _ in range(EXAMPLES):
        shape = any_shape(rng, fewest=name in (*EXTREMES, *POSITIONS, *AVERAGES))
        dtype = pick(rng, DTYPES[name == "ptp" :])
        x = values(rng, shape, dtype, *((0.99, 1.01) if "prod" in name and dtype in FLOATS else ()))
        if dtype in FLOATS and x.size and rng.random() < 0.2:
            x.flat[rng.integers(x.size)] = onp.nan
        arguments, wide = any_arguments(rng, name, x.ndim), float64 if name in AVERAGES else working(dtype)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            expected = getattr(onp, RENAMED.get(name, name))(
                x.astype(float64 if dtype in FLOATS else wide), **arguments
            )
        if "cumsum" in name and dtype == float16:
            expected = getattr(onp, name)(x, **arguments)
        terms = x.size / max(onp.size(expected), 1) if name not in RUNNING else x.size
        # Each term brings a rounding, in float32 at least. A sum's are relative to its terms, which may cancel.
        units = 4 + terms * ("prod" in name) * (dtype.itemsize > 2)
        scale = 9 * terms if "sum" in name else 9 * (name in AVERAGES)
        for result in (
            getattr(np, name)(in_any_layout(rng, x), **arguments),
            through_strides(lambda np, a, given=arguments: getattr(np, name)(a, **given), [x]),
        ):
            assert_matches(result, expected, result_dtype(name, dtype), units, scale)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("sum", {"where": [True, False, True], "initial": 5}),
        ("prod", {"where": [True, False, True]}),
        ("mean", {"where": [True, False, True], "keepdims": True}),
        ("max", {"where": [False, False, True], "initial": 4}),
        ("all", {"where": [False, True, True]}),
        ("any", {"where": [True, False, False]}),
        ("sum", {"dtype": "int8"}),
        ("average", {"weights": [1, 2, 5]}),
    ],
)
def test_numpy_arguments(name, options):
    host = onp.array([[0, 2.5, 3], [100, 90, 6]], float32)
    expected = getattr(onp, name)(host, axis=1, **options)
    out = np.empty(expected.shape, expected.dtype)
    assert getattr(np, name)(np.array(host), axis=1, out=out, **options) is out
    onp.testing.assert_allclose(out.asnumpy(), expected, rtol=1e-6)


def test_both_orders_of_arguments():
    x = np.ones((2, 3))
    assert np.max(x, 0, True).shape == np.max(x, 0, None, True).shape == (1, 3)
    assert np.sum(x, 1, None, True, 5).tolist() == np.sum(x, 1, None, None, True, 5).tolist() == [[8], [8]]
    assert x.std(correction=1).item() == x.std(ddof=1).item() == 0


def test_empty_and_0d_arrays():
    empty = np.zeros((2, 0))
    assert np.max(empty, axis=1, initial=-1).tolist() == [-1, -1]
    assert np.isnan(np.mean(empty)).item() and np.isnan(np.median(empty, axis=1)).all().item()
    assert (np.sum(np.array(3), axis=0).item(), np.argmax(np.array(3), axis=-1).item()) == (3, 0)
    with pytest.raises(mx.MXNetError, match="no elements"):
        np.max(empty)


def test_sums_round_once():
    assert np.ones(5000, float16).sum().item() == 5000
    assert np.array([1e4 + 1, -1e4]).sum(dtype=float16).item() == 1
    assert np.array([100, 100], int8).mean().item() == 100


def test_running_sums_in_float16_are_numpys():
    host = onp.random.uniform(-1, 3, (3000, 2)).astype(float16)
    onp.testing.assert_array_equal(np.cumsum(np.array(host), 0).asnumpy(), host.cumsum(0))
    assert np.cumsum(np.ones(3000, float16), dtype=float32)[-1].item() == 3000


def test_quantiles_out_of_range_are_refused():
    with pytest.raises(ValueError, match="between 0 and 1"):
        np.quantile(np.ones(3), 1.5)
    with pytest.raises(mx.MXNetError, match="between 0 and 100"):
        np.percentile(np.ones(3), np.array([50, 101])).wait_to_read()


def test_the_gradient_of_cumprod_is_right_at_zeros():
    x = np.array([2, 0, 3, 4])
    x.attach_grad()
    with autograd.record():
        products = np.cumprod(x)
    products.backward()
    assert x.grad.tolist() == [1, 2 + 6 + 24, 0, 0]
